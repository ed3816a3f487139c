//! The real driver of apply, against a publisher, a log and a subscriber in memory.
//!
//! A run has one thread and a clock that jumps to the next timer. Every delay and fault is drawn from its seed, so a seed
//! repeats exactly. `simulate FIRST COUNT` runs that many seeds, and `simulate SEED` runs one and shows apply's log.

mod capture;
mod log;
mod model;
mod run;
mod subscriber;
mod world;

use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use self::world::Sabotage;

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|number| number.parse()).collect();
    let (first, count) = match numbers.as_deref() {
        Ok(&[first, count]) => (first, count),
        Ok(&[seed]) => {
            tracing_subscriber::fmt().without_time().init();
            (seed, 1)
        }
        _ => {
            eprintln!("usage: simulate SEED, or simulate FIRST COUNT");
            return ExitCode::from(2);
        }
    };
    match first_failure(first, count, None) {
        None => println!("{count} seeds passed"),
        Some((seed, failure)) => {
            eprintln!("seed {seed} failed: {failure}\nrun it again with: make simulate SEEDS={seed}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

/// Spreads the seeds over the cores.
fn first_failure(first: u64, count: u64, sabotage: Option<Sabotage>) -> Option<(u64, String)> {
    let (next, end) = (AtomicU64::new(first), first.saturating_add(count));
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let failure = seeds.take_while(|seed| *seed < end).find_map(|seed| {
            let outcome = std::panic::catch_unwind(|| run::run(seed, sabotage));
            outcome.unwrap_or_else(|_| Err("it panicked".to_owned())).err().map(|failure| (seed, failure))
        });
        next.fetch_max(end, Ordering::Relaxed);
        failure
    };
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().filter_map(|worker| worker.join().expect("a worker catches panics")).min()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_repeats_exactly() {
        for seed in 0..20 {
            assert_eq!(run::run(seed, None).unwrap(), run::run(seed, None).unwrap(), "seed {seed}");
        }
    }

    #[test]
    fn writers_overlap_in_many_seeds() {
        let overlapping = (0..400).filter(|seed| run::run(*seed, None).unwrap().2 > 0).count();
        assert!(overlapping >= 10, "in {overlapping}");
    }

    #[test]
    fn a_log_or_subscriber_that_breaks_its_contract_is_caught() {
        for sabotage in [Sabotage::NoFencing, Sabotage::TornCommit, Sabotage::LostRecord] {
            assert!(first_failure(0, 2000, Some(sabotage)).is_some(), "{sabotage:?} went unnoticed");
        }
    }
}
