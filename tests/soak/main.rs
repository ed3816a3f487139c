//! The campaign behind `make soak`: every fault in every phase, on real servers, until a number of faults is reached.
//!
//! An [`episode`] replicates one [`workload`] to a subscriber of each kind, and injects faults while a [`checker`] looks
//! on. Most of a fault's time is spent waiting, so several episodes run at once, each on a [`site`] of its own.
//! The seed fixes the faults, their order and the workload. It cannot fix the timing.

mod arguments;
mod brokers;
mod checker;
mod episode;
mod fault;
mod phase;
mod plan;
mod report;
mod site;
mod workload;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use walrace_tests::{interrupt, set_default_patience};

use crate::arguments::Arguments;
use crate::brokers::Brokers;
use crate::episode::Episode;
use crate::fault::Fault;
use crate::plan::Plan;
use crate::report::Report;
use crate::site::Site;

fn main() -> ExitCode {
    let arguments = match Arguments::parse(std::env::args().skip(1)) {
        Ok(arguments) => arguments,
        Err(error) => {
            eprintln!("error: {error}\n\n{}", arguments::usage());
            return ExitCode::from(2);
        }
    };
    interrupt::catch();
    // A silent publisher alone takes two minutes to be given up.
    set_default_patience(Duration::from_mins(6));
    let (began, brokers) = (Instant::now(), Brokers::start(arguments.sites));
    let (plans, report) = (Mutex::new(plan::draw(&arguments).into_iter()), Mutex::new(Report::default()));
    thread::scope(|scope| {
        for number in 0..arguments.sites {
            let (brokers, plans, report) = (&brokers, &plans, &report);
            scope.spawn(move || serve(number, brokers, plans, report));
        }
    });
    let caught = catches_a_doubled_row(&mut Site::start(0, &brokers));
    let report = report.into_inner().unwrap();
    println!("Seed {}, {} minutes.\n\n{report}", arguments.seed, began.elapsed().as_secs().div_ceil(60));
    println!("With a row doubled on purpose, the checker said: {}", caught.as_deref().unwrap_or("nothing"));
    if report.is_clean() && caught.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn serve(number: usize, brokers: &Brokers, plans: &Mutex<impl Iterator<Item = Plan>>, report: &Mutex<Report>) {
    let mut site = None;
    while let Some(plan) = { plans.lock().unwrap().next() } {
        interrupt::check();
        let played = catch_unwind(AssertUnwindSafe(|| {
            let mut episode = Episode::begin(site.get_or_insert_with(|| Site::start(number, brokers)), plan.seed);
            for &(fault, phase) in &plan.steps {
                let outcome = episode.step(fault, phase);
                report.lock().unwrap().add(fault, outcome);
            }
            episode.finish()
        }));
        match played.unwrap_or_else(|_| Err("see the panic above".to_owned())) {
            Ok(looks) => report.lock().unwrap().looks += looks,
            Err(finding) => {
                eprintln!("FAILED: {plan:?}: {finding}");
                report.lock().unwrap().failures.push(format!("{plan:?}: {finding}"));
                site = None;
            }
        }
    }
}

/// A checker that cannot fail proves nothing.
fn catches_a_doubled_row(site: &mut Site<'_>) -> Option<String> {
    let mut episode = Episode::begin(site, 0);
    episode.step(Fault::KillCapture, phase::Phase::FirstCopy);
    episode.double_a_row();
    episode.step(Fault::KillApply, phase::Phase::CatchingUp);
    episode.finish().err()
}
