//! The benchmark behind `make bench`: Walrace beside its peers, on the same servers and the same data.
//!
//! It reports speed and asserts nothing about it, but fails if a subscriber ends up unlike the publisher.
//! To add a workload, extend [`workload::ALL`]; to add a peer, [`peer::ALL`]. The method is in [`race`].
//! [`subscribers`] stands apart: it compares Walrace's kinds of subscriber with each other.

mod arguments;
mod command;
mod cpu;
mod interrupt;
mod machine;
mod mariadb;
mod peer;
mod race;
mod report;
mod subscribers;
mod workload;

use std::process::ExitCode;
use std::time::Duration;

use crate::arguments::Arguments;
use crate::report::Results;

fn main() -> ExitCode {
    let words: Vec<_> = std::env::args().skip(1).collect();
    if words.iter().any(|word| word == "-h" || word == "--help") {
        println!("{}", arguments::usage());
        return ExitCode::SUCCESS;
    }
    match Arguments::parse(&words) {
        Ok(arguments) => {
            run(&arguments);
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}\n\n{}", arguments::usage());
            ExitCode::from(2)
        }
    }
}

fn run(arguments: &Arguments) {
    interrupt::catch();
    // A thousand changes a second is a hang, not a result.
    walrace_tests::set_default_patience(Duration::from_secs(90 + arguments.changes / 1000));
    println!("{}", machine::describe());
    let mut all = Vec::new();
    for recipe in &arguments.workloads {
        let workload = (recipe.build)(arguments.changes);
        let runs = (0..arguments.runs).map(|run| {
            eprintln!("{}, run {} of {}", recipe.name, run + 1, arguments.runs);
            race::run(&workload, run)
        });
        all.push(Results { name: recipe.name, runs: runs.collect(), summary: workload.summary });
    }
    if !all.is_empty() {
        println!("\n{}", report::markdown(&all, arguments.runs));
    }
    if arguments.subscribers {
        let runs = (0..arguments.runs).map(|run| {
            eprintln!("{}, run {} of {}", subscribers::NAME, run + 1, arguments.runs);
            subscribers::run(arguments.changes, run)
        });
        println!("\n{}", report::subscribers(&runs.collect::<Vec<_>>(), arguments.changes));
    }
}
