//! A ClickHouse subscriber: its backlogs beside PostgreSQL's, its delay under a steady load, and what its views cost.

use std::thread::sleep;
use std::time::{Duration, Instant};

use walrace_tests::{ClickHouse, Load, Rig, Signal, eventually};

use crate::command::Cost;
use crate::race::{UNHURRIED, in_rotation, progress, tidy};
use crate::sample::Sample;
use crate::{latency, subscribers, workload};

pub(crate) const NAME: &str = "clickhouse";
pub(crate) const SUBSCRIBERS: [(&str, &str); 2] = [("s", "PostgreSQL"), ("clickhouse", "ClickHouse")];
pub(crate) const BACKLOGS: [&str; 2] = ["Inserts", "Updates"];
pub(crate) const STATES: [&str; 2] = ["While rows are updated", "At rest, merged to one part"];
/// The scanned table has this many times the rows of a backlog.
pub(crate) const SCANNED: u64 = 5;
/// Each look takes the server a good part of a core.
const LOOK_EVERY: Duration = Duration::from_millis(50);
const SCANS: usize = 15;

pub(crate) struct Turn {
    /// For each of the backlogs, the cost to each of the subscribers.
    pub(crate) backlogs: Vec<Vec<Cost>>,
    pub(crate) copy: Cost,
    pub(crate) milliseconds: Vec<f64>,
    /// For each of the states, the milliseconds of a scan through the view, and of one of its base with `FINAL`.
    pub(crate) scans: [[f64; 2]; 2],
}

pub(crate) fn run(rows: u64, number: usize) -> Turn {
    let backlogs = backlogs(rows, number);
    let (mut rig, db) = site();
    rig.config.remove("subscriptions.s");
    rig.publisher.sql(&format!("{UNHURRIED} {}", workload::insert_backlog(SCANNED * rows)));
    tidy(&rig.publisher);
    progress("copying");
    let (began, services) = (Instant::now(), rig.start_live());
    let copy = Cost { seconds: began.elapsed().as_secs_f64(), peak_bytes: services.apply.peak_memory() };
    let (base, recent) = (db.stored("orders", "base"), db.stored("orders", "recent"));
    let await_fold = || {
        eventually("the recent changes are dropped", || {
            sleep(Duration::from_secs(1));
            rig.wait();
            db.sql(&format!("SELECT count() FROM {recent}")) == "0\n"
        })
    };
    await_fold();

    progress("probing");
    let script = format!("\\set id random(1, {})\nUPDATE orders SET total = total + 1 WHERE id = :id;", SCANNED * rows);
    let load = Load::at_rate(&rig.publisher, latency::RATE - latency::RATE / 10, 600, &script);
    let newest = || {
        sleep(LOOK_EVERY);
        db.sql("SELECT max(id) FROM sentinel").trim().parse().unwrap()
    };
    // Long enough to take in a fold.
    let milliseconds = latency::probe(&rig.publisher, 5 * latency::LOAD, newest);
    progress("scanning");
    let total = db.sql(&format!("DESCRIBE {base}")).lines().nth(3).unwrap().split('|').next().unwrap().to_owned();
    let queries =
        ["SELECT sum(total) FROM orders".to_owned(), format!("SELECT sum({total}) FROM {base} FINAL WHERE _op < 3")];
    let busy = scan(&db, &queries);
    load.stop();
    await_fold();
    db.sql(&format!("OPTIMIZE TABLE {base} FINAL"));
    let scans = [busy, scan(&db, &queries)];
    assert_eq!(
        db.sql("SELECT toDecimalString(sum(total), 2) FROM orders").trim(),
        rig.publisher.sql("SELECT sum(total) FROM orders")
    );
    rig.kill();
    Turn { backlogs, copy, milliseconds, scans }
}

fn site() -> (Rig, ClickHouse) {
    let mut rig = Rig::with_kafka(&format!("{} CREATE TABLE sentinel (id int PRIMARY KEY);", workload::ORDERS));
    let db = ClickHouse::create(&rig.name);
    rig.config.set("subscriptions.clickhouse", "publication", "p");
    rig.config.set("subscriptions.clickhouse", "url", &db.url());
    (rig, db)
}

fn backlogs(rows: u64, number: usize) -> Vec<Vec<Cost>> {
    let (rig, db) = site();
    let services = rig.start_live();
    services.apply.end(Signal::Term).exits(0);
    let drain = |script: String| {
        progress("capturing a backlog");
        subscribers::capture_backlog(&rig, &script);
        in_rotation(SUBSCRIBERS.len(), number, |index| {
            for database in [&rig.publisher, &rig.subscriber] {
                tidy(database);
                database.sql("CHECKPOINT");
            }
            let sentinels = format!("{}\n", rig.publisher.count("sentinel"));
            let has_shown = || index == 0 || db.sql("SELECT count() FROM sentinel") == sentinels;
            subscribers::drain(&rig, &services.capture, SUBSCRIBERS[index], rows, has_shown)
        })
    };
    [workload::insert_backlog(rows), workload::update_backlog(rows)].map(drain).into()
}

/// The two take turns.
fn scan(db: &ClickHouse, queries: &[String; 2]) -> [f64; 2] {
    let time = |query: &String| {
        let began = Instant::now();
        db.sql(query);
        began.elapsed().as_secs_f64() * 1e3
    };
    let times: Vec<_> = (0..SCANS).map(|_| queries.each_ref().map(time)).collect();
    [0, 1].map(|at| Sample::of(times.iter().map(|pair| pair[at])).median())
}
