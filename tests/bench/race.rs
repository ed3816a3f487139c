//! One run of one workload, on fresh databases.
//!
//! Every peer gets the same rows and the same WAL, has the servers to itself, and is held to the same test: a query
//! on its subscriber. Starting up is part of its time. Work that one turn leaves behind (dirty pages, dead rows) is
//! finished before the next, and the order rotates between runs in case any remains.

use std::thread::sleep;
use std::time::{Duration, Instant};

use walrace_tests::{Database, Rig, Session, assert_same_query, patience};

use crate::command::Cost;
use crate::peer::{self, Peer};
use crate::workload::{Timed, Workload};
use crate::{cpu, interrupt};

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// Asking after a peer's health costs more than a poll does.
const POLLS_PER_HEALTH_CHECK: u32 = 100;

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

/// Returns the turns in the order of [`peer::ALL`].
pub(crate) fn run(workload: &Workload, number: usize) -> Vec<Turn> {
    let Workload { tables, rows, indexes, timed, .. } = workload;
    let sentinel = if matches!(timed, Timed::Backlog(_)) { "CREATE TABLE sentinel (id int PRIMARY KEY);" } else { "" };
    progress("filling the publisher");
    let rig = Rig::new(&format!("{UNHURRIED} {tables} {sentinel} {rows} {indexes}"));
    rig.publish();
    tidy(&rig.publisher);
    let schema = format!("{tables} {sentinel} {indexes}");
    let mut peers: Vec<_> = peer::ALL.iter().map(|entrant| (entrant.join)(&rig, &schema)).collect();

    let finish = match timed {
        Timed::FirstCopy(finish) => finish.clone(),
        Timed::Backlog(script) => {
            for (entrant, peer) in peer::ALL.iter().zip(&mut peers) {
                progress(&format!("{}: first copy", entrant.name));
                make_first_copy(peer.as_mut());
            }
            progress("writing the backlog");
            rig.publisher.sql(&format!("{UNHURRIED} SET synchronous_commit = off; {script}"));
            rig.publisher.sql("INSERT INTO sentinel VALUES (1)");
            tidy(&rig.publisher);
            vec!["SELECT true FROM sentinel".to_owned()]
        }
    };

    let first = number % peers.len();
    let mut turns = Vec::new();
    for index in (first..peers.len()).chain(0..first) {
        let (name, peer) = (peer::ALL[index].name, peers[index].as_mut());
        progress(&format!("{name}: timing"));
        let mut turn = take_turn(&rig.publisher, peer, &finish);
        progress(&format!("{name}: {:.2} s; comparing the data", turn.seconds));
        tidy(peer.subscriber());
        assert_same_data(&rig.publisher, peer.subscriber());
        if matches!(timed, Timed::FirstCopy(_)) {
            turn.verify = peer.verify();
        }
        turns.push(turn);
    }
    turns.rotate_right(first);
    turns
}

fn make_first_copy(peer: &mut dyn Peer) {
    peer.start();
    peer.await_live();
    peer.stop();
    tidy(peer.subscriber());
}

/// Stops the peer as soon as the clock does, so that comparing the data also checks the finishing test.
fn take_turn(publisher: &Database, peer: &mut dyn Peer, finish: &[String]) -> Turn {
    for server in [publisher, peer.subscriber()] {
        server.sql("CHECKPOINT");
    }
    let watcher = peer.subscriber().session();
    let before = cpu::SERVERS.map(|server| server.seconds());
    let began = peer.start();
    for query in finish {
        await_true(&watcher, query, peer);
    }
    let seconds = began.elapsed().as_secs_f64();

    peer.assert_running();
    let servers = cpu::SERVERS.iter().zip(before).map(|(server, before)| Some(server.seconds()? - before?)).collect();
    let processes = peer.processes().into_iter().map(|(name, process)| Usage {
        name,
        cpu_seconds: cpu::seconds(process.pid()).expect("the process is running"),
        peak_bytes: process.peak_memory(),
    });
    let turn = Turn { seconds, servers, processes: processes.collect(), verify: None };
    peer.stop();
    turn
}

fn await_true(watcher: &Session, query: &str, peer: &dyn Peer) {
    let deadline = Instant::now() + patience();
    let mut polls = 0;
    while watcher.value(query).as_deref() != Some("t") {
        interrupt::check();
        assert!(Instant::now() < deadline, "timed out waiting for: {query}");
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
fn assert_same_data(publisher: &Database, subscriber: &Database) {
    let tables = publisher.sql("SELECT format('%I.%I', schemaname, tablename) FROM pg_publication_tables");
    assert!(!tables.is_empty(), "the publication has no tables");
    for table in tables.lines() {
        let digest = format!("{UNHURRIED} SELECT count(*), sum(hashtextextended(t::text, 0)) FROM {table} t");
        assert_same_query(publisher, subscriber, &digest);
    }
}

pub(crate) fn progress(step: &str) {
    interrupt::check();
    eprintln!("  {step}");
}
