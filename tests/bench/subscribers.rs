//! One backlog of inserts, captured once and then drained by each kind of subscriber in turn.
//!
//! The backlog is in Kafka before any clock starts, so the times are apply's alone, starting up included.

use std::fs;
use std::time::Instant;

use walrace_tests::{MariaDb, Process, Rig, Signal, eventually};

use crate::command::{self, Cost};

use crate::race::{UNHURRIED, in_rotation, progress, tidy};
use crate::{interrupt, workload};

pub(crate) const NAME: &str = "subscribers";

/// Each subscription with its label. The report compares them all with the first.
pub(crate) const ALL: [(&str, &str); 5] = [
    ("s", "PostgreSQL"),
    ("replaced", "PostgreSQL, five expressions that replace columns"),
    ("widened", "PostgreSQL, five expressions of which three add columns"),
    ("sqlite", "SQLite"),
    ("mariadb", "MariaDB"),
];

/// The second mapping also gives the subscriber half as many values again to read and store.
const MAPPINGS: [(&str, [&str; 3]); 2] =
    [("replaced", ["total", "placed", "customer"]), ("widened", ["gross", "placed_on", "band"])];

/// A secret comes only from the environment, and any key hashes as fast, so this borrows a variable that is always set.
fn mapping([price, day, band]: [&str; 3]) -> String {
    format!(
        r#"unlisted = "copy"
        [[table]]
        source = "orders"
        [table.columns]
        note = "hmac_sha256(note, secret('PATH'))"
        status = "upper(status)"
        {price} = "round(total * 1.19, 2)"
        {day} = "date_trunc('day', placed)"
        {band} = "CASE WHEN total >= 500 THEN 'large' ELSE 'small' END""#
    )
}

/// Returns apply's costs in the order of [`ALL`].
pub(crate) fn run(rows: u64, number: usize) -> Vec<Cost> {
    // Declared before the rig, so that it is dropped after an apply that may hold its locks has been killed.
    let mariadb;
    let mut rig = Rig::with_kafka(&format!(
        "{} ALTER TABLE orders REPLICA IDENTITY FULL; CREATE TABLE sentinel (id int PRIMARY KEY);",
        workload::ORDERS
    ));
    mariadb = MariaDb::create(&rig.name);
    let mut databases = vec![rig.publisher.clone(), rig.subscriber.clone()];
    for (name, columns) in MAPPINGS {
        databases.push(rig.add_subscriber(name, "p"));
        fs::write(rig.folder().join(format!("{name}.toml")), mapping(columns)).unwrap();
        rig.config.set(&format!("subscriptions.{name}"), "mapping", &format!("{name}.toml"));
    }
    for (name, url) in [("sqlite", "sqlite:orders.db"), ("mariadb", &mariadb.url())] {
        rig.config.set(&format!("subscriptions.{name}"), "publication", "p");
        rig.config.set(&format!("subscriptions.{name}"), "url", url);
    }

    progress("creating the tables");
    let services = rig.start_live();
    services.apply.end(Signal::Term).exits(0);
    progress("capturing the backlog");
    capture_backlog(&rig, &workload::insert_backlog(rows));

    in_rotation(ALL.len(), number, |index| {
        for database in &databases {
            tidy(database);
            database.sql("CHECKPOINT");
        }
        drain(&rig, &services.capture, ALL[index], rows, || true)
    })
}

/// Capture confirms only what Kafka holds, so a slot that has passed the sentinel has the whole backlog there.
pub(crate) fn capture_backlog(rig: &Rig, script: &str) {
    rig.publisher.sql(&format!("{UNHURRIED} SET synchronous_commit = off; {script}"));
    let end =
        rig.publisher.sql("INSERT INTO sentinel SELECT count(*) FROM sentinel RETURNING pg_current_wal_insert_lsn()");
    eventually("the backlog is in Kafka", || {
        interrupt::check();
        rig.slot_is(&format!("confirmed_flush_lsn >= '{end}'"))
    });
}

/// The metric counts what the subscriber has committed. One that defers its commits is also asked whether all `has_shown`.
pub(crate) fn drain(
    rig: &Rig,
    capture: &Process,
    (name, label): (&str, &str),
    rows: u64,
    has_shown: impl Fn() -> bool,
) -> Cost {
    progress(&format!("{label}: timing"));
    let (began, apply) = (Instant::now(), rig.spawn(&["apply", name]));
    apply.await_metric("walrace_apply_rows_total", rows + 1);
    eventually("the last row shows", has_shown);
    let cost = Cost { seconds: began.elapsed().as_secs_f64(), peak_bytes: apply.peak_memory() };
    progress(&format!("{label}: {:.2} s; verifying", cost.seconds));
    command::measure(rig, &["verify", name], &[capture, &apply]);
    apply.end(Signal::Term).exits(0);
    cost
}
