//! The benchmark behind `make bench`: Walrace beside its peers, on the same servers and the same data.
//!
//! It reports speed and asserts nothing about it, but fails if a subscriber ends up unlike the publisher.
//! To add a workload, extend [`workload::ALL`]; to add a peer, [`peer`]. The method is in [`race`].
//! [`latency`] has a steady load in place of a backlog, and [`subscribers`] compares Walrace's kinds of subscriber.
//! [`clickhouse`] has that subscriber's own measures, and [`handover`] times a standby.

mod arguments;
mod chart;
mod clickhouse;
mod command;
mod cpu;
mod handover;
mod latency;
mod machine;
mod peer;
mod race;
mod report;
mod sample;
mod subscribers;
mod workload;

use std::process::ExitCode;
use std::time::Duration;

use walrace_tests::interrupt;

use crate::arguments::Arguments;
use crate::peer::{EMBEDDED, NATIVE, WALRACE};
use crate::report::Results;
use crate::workload::Workload;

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
    println!(
        "{}\n\nRuns of each workload: {}. Times are the median (least-most), CPU is the median in seconds, and memory is \
         the highest resident peak.",
        machine::describe(),
        arguments.runs
    );
    let mut all = Vec::new();
    for recipe in workload::ALL.iter().filter(|recipe| arguments.wants(recipe.name)) {
        let workload = (recipe.build)(arguments.changes);
        let runs = repeat(recipe.name, arguments.runs, |run| race::run(&workload, run));
        all.push(Results { name: recipe.name, workload, runs });
    }
    if !all.is_empty() {
        println!("\n{}\n\n{}", report::races(&all), report::stages(&all));
    }
    if let Some(path) = &arguments.chart {
        std::fs::write(path, chart::draw(&all)).expect("the chart can be written");
    }
    if arguments.wants(latency::NAME) {
        let workload = Workload { entrants: &[NATIVE, EMBEDDED, WALRACE], ..workload::pgbench(arguments.changes) };
        let runs = repeat(latency::NAME, arguments.runs, |run| latency::run(&workload, run));
        println!("\n{}", report::latency(&workload, &runs));
    }
    if arguments.wants(subscribers::NAME) {
        let runs = repeat(subscribers::NAME, arguments.runs, |run| subscribers::run(arguments.changes, run));
        println!("\n{}", report::subscribers(&runs, arguments.changes));
    }
    if arguments.wants(clickhouse::NAME) {
        let runs = repeat(clickhouse::NAME, arguments.runs, |run| clickhouse::run(arguments.changes, run));
        println!("\n{}", report::clickhouse(&runs, arguments.changes));
    }
    if arguments.wants(handover::NAME) {
        println!("\n{}", report::handover(&repeat(handover::NAME, arguments.runs, |_| handover::run())));
    }
}

fn repeat<T>(name: &str, runs: usize, run: impl Fn(usize) -> T) -> Vec<T> {
    let announced = (0..runs).inspect(|number| eprintln!("{name}, run {} of {runs}", number + 1));
    announced.map(run).collect()
}
