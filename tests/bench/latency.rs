//! How long a commit takes to show on the subscriber under a steady load, and what the services cost when it stops.
//!
//! A tenth of the transactions are probes. They commit on a fixed schedule, whether or not earlier ones have arrived,
//! so a stall counts for as long as it lasts.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use walrace_tests::{Database, Load, patience};

use crate::peer::Peer;
use crate::race::{self, assert_same_data, progress, tidy};
use crate::workload::{self, Workload};

pub(crate) const NAME: &str = "latency";
pub(crate) const RATE: u32 = 1000;
const PROBE_EVERY: Duration = Duration::from_millis(10);
const WARM_UP: Duration = Duration::from_secs(2);
pub(crate) const LOAD: Duration = Duration::from_secs(15);
const IDLE: Duration = Duration::from_secs(15);
const LOOK_EVERY: Duration = Duration::from_millis(1);

/// One peer's part of a run.
pub(crate) struct Turn {
    /// From each probe's commit to its being seen.
    pub(crate) milliseconds: Vec<f64>,
    pub(crate) transactions_per_second: f64,
    /// The share of a core that each process takes afterwards.
    pub(crate) idle: Vec<(&'static str, f64)>,
}

/// Returns the turns in the order of the workload's entrants. Each has fresh databases, as a load cannot be replayed.
pub(crate) fn run(workload: &Workload, number: usize) -> Vec<Turn> {
    race::in_rotation(workload.entrants.len(), number, |index| {
        let (entrant, (rig, subscribers)) = (&workload.entrants[index], race::set_up(workload));
        let mut peer = (entrant.join)(&rig, &subscribers, workload);
        peer.start();
        peer.await_live();
        let subscriber = peer.subscribers()[0].clone();
        for database in [&rig.publisher, &subscriber] {
            tidy(database);
            database.sql("CHECKPOINT");
        }

        progress(&format!("{}: probing", entrant.name));
        let script = workload::pgbench_script(rig.publisher.count("pgbench_branches"));
        let load = Load::at_rate(&rig.publisher, RATE - RATE / 10, 2 * LOAD.as_secs() as u32, &script);
        sleep(WARM_UP);
        let (began, before) = (Instant::now(), rig.publisher.count("pgbench_history"));
        let watcher = subscriber.session();
        let newest = || watcher.value("SELECT max(id) FROM sentinel").map_or(0, |id| id.parse().unwrap());
        let milliseconds = probe(&rig.publisher, LOAD, newest);
        let transactions = rig.publisher.count("pgbench_history") - before + milliseconds.len() as u64;
        let transactions_per_second = transactions as f64 / began.elapsed().as_secs_f64();
        load.stop();

        rig.publisher.sql("INSERT INTO sentinel VALUES (0)");
        walrace_tests::eventually("the last commit shows", || {
            subscriber.holds("SELECT true FROM sentinel WHERE id = 0")
        });
        assert_same_data(&rig.publisher, &subscriber);
        let idle = idle(peer.as_ref());
        peer.stop();
        Turn { milliseconds, transactions_per_second, idle }
    })
}

/// `newest` asks the subscriber for its last probe.
pub(crate) fn probe(publisher: &Database, time: Duration, newest: impl Fn() -> usize) -> Vec<f64> {
    let probes = (time.as_millis() / PROBE_EVERY.as_millis()) as u32;
    let writer = publisher.session();
    thread::scope(|scope| {
        let writing = scope.spawn(move || {
            let began = Instant::now();
            let commit = |id| {
                sleep((began + PROBE_EVERY * id).saturating_duration_since(Instant::now()));
                writer.execute(&format!("INSERT INTO sentinel VALUES ({id})"));
                Instant::now()
            };
            (1..=probes).map(commit).collect::<Vec<_>>()
        });
        let (mut seen, deadline) = (Vec::new(), Instant::now() + patience());
        while seen.len() < probes as usize {
            assert!(Instant::now() < deadline, "timed out waiting for the probes");
            sleep(LOOK_EVERY);
            seen.resize(newest(), Instant::now());
        }
        let delays = seen.into_iter().zip(writing.join().unwrap());
        delays.map(|(seen, committed)| seen.saturating_duration_since(committed).as_secs_f64() * 1e3).collect()
    })
}

fn idle(peer: &dyn Peer) -> Vec<(&'static str, f64)> {
    let before = race::usage(peer);
    if !before.is_empty() {
        progress("idling");
        sleep(IDLE);
    }
    let spent = race::usage(peer).into_iter().zip(before);
    spent.map(|(after, before)| (after.name, (after.cpu_seconds - before.cpu_seconds) / IDLE.as_secs_f64())).collect()
}
