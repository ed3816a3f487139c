//! The campaign behind `make soak`: every fault in every phase, on real servers, until a number of faults is reached.
//!
//! An [`episode`] replicates the [`bank`] and some [`drawn`] tables to several [`subscribers`], and a second database to
//! its [`twin`], in the [`variant`] that its seed chooses. Each step has a [`fault`] in a [`phase`], beside migrations and
//! an operator's [`action`]. Most of a fault's time is spent waiting, so several episodes run at once, each on a [`site`]
//! of its own. The seed cannot fix the timing.
//!
//! Whatever finds a fault in Walrace panics, which fails that episode.

mod action;
mod arguments;
mod bank;
mod brokers;
mod drawn;
mod episode;
mod fault;
mod phase;
mod plan;
mod repeating;
mod report;
mod site;
mod subscribers;
mod topics;
mod twin;
mod variant;
mod watch;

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
use crate::phase::Phase;
use crate::plan::{Plan, Step};
use crate::report::Report;
use crate::site::Site;
use crate::variant::Variant;

fn main() -> ExitCode {
    if std::env::args().any(|word| word == "-h" || word == "--help") {
        println!("{}", arguments::usage());
        return ExitCode::SUCCESS;
    }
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
    let self_test = Mutex::new(None);
    thread::scope(|scope| {
        for number in 0..arguments.sites {
            let (brokers, plans, report, self_test) = (&brokers, &plans, &report, &self_test);
            scope.spawn(move || {
                let site = serve(number, brokers, plans, report);
                // The first site to fall idle does it.
                if let Ok(mut caught) = self_test.try_lock() {
                    caught.get_or_insert_with(|| double_a_row(site.unwrap_or_else(|| Site::start(number, brokers))));
                }
            });
        }
    });
    let (report, caught) = (report.into_inner().unwrap(), self_test.into_inner().unwrap().unwrap_or_default());
    println!("Seed {}, {} minutes.\n\n{report}", arguments.seed, began.elapsed().as_secs().div_ceil(60));
    println!("With a row doubled on purpose, the campaign said: {caught}");
    if report.is_clean() && caught.contains("ledger") { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Plays episodes until there are no more. Returns the site, unless a failure has left it in an unknown state.
fn serve<'a>(
    number: usize,
    brokers: &'a Brokers,
    plans: &Mutex<impl Iterator<Item = Plan>>,
    report: &Mutex<Report>,
) -> Option<Site<'a>> {
    let mut site = None;
    while let Some(plan) = { plans.lock().unwrap().next() } {
        interrupt::check();
        let played = findings(|| {
            let site = site.get_or_insert_with(|| Site::start(number, brokers));
            let mut episode = Episode::begin(site, plan.number, plan.variant.clone());
            for step in &plan.steps {
                let outcome = episode.step(step);
                report.lock().unwrap().add_step(step, outcome);
            }
            episode.finish()
        });
        match played {
            Ok(tally) => report.lock().unwrap().add_episode(&plan.variant, tally),
            Err(finding) => {
                eprintln!("FAILED: {plan:?}: {finding}");
                report.lock().unwrap().failures.push(format!("episode {}: {finding}", plan.number));
                site = None;
            }
        }
    }
    site
}

/// A campaign that cannot fail proves nothing. Returns what it found.
fn double_a_row(mut site: Site<'_>) -> String {
    eprintln!("Doubling a row on purpose. A failure must follow.");
    let played = findings(|| {
        let mut episode = Episode::begin(&mut site, 0, Variant::plain());
        episode.step(&Step { fault: Fault::KillCapture, phase: Phase::FirstCopy, action: None });
        episode.double_a_row();
        episode.finish()
    });
    played.err().unwrap_or_else(|| "nothing".to_owned())
}

fn findings<T>(play: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(play)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        text.unwrap_or("see the panic above").to_owned()
    })
}
