//! One run of one workload, on fresh databases.
//!
//! Every peer gets the same rows and the same WAL, has the servers to itself, and is held to the same test: a query
//! on its subscribers, or a count of the changes that it has passed on. Work that one turn leaves behind (dirty pages,
//! dead rows) is finished before the next, and the order rotates between runs in case any remains.

use std::thread::sleep;
use std::time::{Duration, Instant};

use walrace_tests::{Database, Rig, assert_same_query, patience};

use crate::command::Cost;
use crate::peer::Peer;
use crate::workload::{Timed, Workload};
use crate::{cpu, interrupt};

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Asking after a peer's health costs more than a poll does.
const POLLS_PER_HEALTH_CHECK: u32 = 50;

/// The harness's limit on a statement is meant for tests.
pub(crate) const UNHURRIED: &str = "SET statement_timeout = 0;";

/// One peer's part of a run.
pub(crate) struct Turn {
    pub(crate) seconds: f64,
    /// CPU seconds, in the order of [`cpu::SERVERS`].
    pub(crate) servers: Vec<Option<f64>>,
    pub(crate) processes: Vec<Usage>,
    /// Only after a first copy.
    pub(crate) verify: Option<Cost>,
}

pub(crate) struct Usage {
    pub(crate) name: &'static str,
    pub(crate) cpu_seconds: f64,
    pub(crate) peak_bytes: u64,
}

/// Returns the turns in the order of the workload's entrants.
pub(crate) fn run(workload: &Workload, number: usize) -> Vec<Turn> {
    let (rig, subscribers) = set_up(workload);
    let mut peers: Vec<_> = workload.entrants.iter().map(|it| (it.join)(&rig, &subscribers, workload)).collect();
    if let Timed::Backlog { script, .. } = &workload.timed {
        for (entrant, peer) in workload.entrants.iter().zip(&mut peers) {
            progress(&format!("{}: first copy", entrant.name));
            peer.start();
            peer.await_live();
            peer.stop();
            for subscriber in peer.subscribers() {
                subscriber.sql(workload.handicap);
                tidy(subscriber);
            }
        }
        progress("writing the backlog");
        rig.publisher.sql(&format!("{UNHURRIED} SET synchronous_commit = off; {script}"));
        rig.publisher.sql("INSERT INTO sentinel VALUES (1)");
        tidy(&rig.publisher);
    }

    in_rotation(peers.len(), number, |index| {
        let (name, peer) = (workload.entrants[index].name, peers[index].as_mut());
        progress(&format!("{name}: timing"));
        let mut turn = take_turn(&rig, peer, &workload.timed);
        progress(&format!("{name}: {:.2} s; comparing the data", turn.seconds));
        for subscriber in peer.subscribers() {
            tidy(subscriber);
            assert_same_data(&rig.publisher, subscriber);
        }
        if matches!(workload.timed, Timed::FirstCopy(_)) {
            turn.verify = peer.verify();
        }
        turn
    })
}

/// Returns a rig whose publisher is filled, and the databases of its subscriptions.
pub(crate) fn set_up(workload: &Workload) -> (Rig, Vec<Database>) {
    let Workload { tables, rows, indexes, .. } = workload;
    progress("filling the publisher");
    let mut rig = Rig::with_kafka(&format!("{UNHURRIED} {tables} {} {rows} {indexes}", workload.sentinel()));
    rig.publish();
    tidy(&rig.publisher);
    let mut subscribers = vec![rig.subscriber.clone()];
    subscribers.extend((1..workload.subscribers).map(|number| rig.add_subscriber(&format!("s{number}"), "p")));
    (rig, subscribers)
}

/// Gives each of `count` a turn, starting with another in each run. The results are in the order of the indexes.
pub(crate) fn in_rotation<T>(count: usize, run: usize, turn: impl FnMut(usize) -> T) -> Vec<T> {
    let first = run % count;
    let mut results: Vec<_> = (first..count).chain(0..first).map(turn).collect();
    results.rotate_right(first);
    results
}

/// Stops the peer as soon as the clock does, so that comparing the data also checks the finishing test.
fn take_turn(rig: &Rig, peer: &mut dyn Peer, timed: &Timed) -> Turn {
    for server in [&rig.publisher, &rig.subscriber] {
        server.sql("CHECKPOINT");
    }
    let watchers: Vec<_> = peer.subscribers().iter().map(Database::session).collect();
    let before = cpu::SERVERS.map(|server| server.seconds());
    let began = peer.start();
    let holds = |query: &str| watchers.iter().all(|watcher| watcher.value(query).as_deref() == Some("t"));
    match timed {
        Timed::FirstCopy(queries) => queries.iter().for_each(|query| await_true(peer, || holds(query))),
        Timed::Backlog { changes, .. } if watchers.is_empty() => {
            await_true(peer, || peer.changes() > Some(*changes));
            assert_eq!(peer.changes(), Some(changes + 1), "each change and the sentinel are passed on once");
        }
        Timed::Backlog { .. } => await_true(peer, || holds("SELECT true FROM sentinel")),
    }
    let seconds = began.elapsed().as_secs_f64();

    peer.assert_running();
    let servers = cpu::SERVERS.iter().zip(before).map(|(server, before)| Some(server.seconds()? - before?)).collect();
    let turn = Turn { seconds, servers, processes: usage(peer), verify: None };
    peer.stop();
    turn
}

pub(crate) fn usage(peer: &dyn Peer) -> Vec<Usage> {
    let processes = peer.processes().into_iter().map(|(name, process)| Usage {
        name,
        cpu_seconds: cpu::seconds(process.pid()).expect("the process is running"),
        peak_bytes: process.peak_memory(),
    });
    processes.collect()
}

fn await_true(peer: &dyn Peer, finished: impl Fn() -> bool) {
    let deadline = Instant::now() + patience();
    let mut polls = 0;
    while !finished() {
        interrupt::check();
        assert!(Instant::now() < deadline, "timed out waiting for the peer to finish");
        polls += 1;
        if polls % POLLS_PER_HEALTH_CHECK == 0 {
            peer.assert_running();
        }
        sleep(POLL_INTERVAL);
    }
}

/// Otherwise autovacuum would do this during somebody's turn.
pub(crate) fn tidy(database: &Database) {
    database.sql(&format!("{UNHURRIED} VACUUM ANALYZE"));
}

/// By a count and a sum of hashes, as the tables are too large to bring here and sort.
pub(crate) fn assert_same_data(publisher: &Database, subscriber: &Database) {
    let tables = publisher.sql("SELECT format('%I.%I', schemaname, tablename) FROM pg_publication_tables");
    assert!(!tables.is_empty(), "the publication has no tables");
    for table in tables.lines() {
        let digest = format!("{UNHURRIED} SELECT count(*), sum(hash_record_extended(t, 0)) FROM {table} t");
        assert_same_query(publisher, subscriber, &digest);
    }
}

pub(crate) fn progress(step: &str) {
    interrupt::check();
    eprintln!("  {step}");
}
