//! One backlog of inserts, captured once and then drained by each kind of subscriber in turn.
//!
//! The backlog is in Kafka before any clock starts, so the times are apply's alone, starting up included.

use std::fs;

use walrace_tests::{Process, Rig, Signal, eventually};

use crate::command::{self, Cost};
use crate::mariadb::MariaDb;
use crate::race::{UNHURRIED, progress, tidy};
use crate::{interrupt, workload};

pub(crate) const NAME: &str = "subscribers";

/// Each subscription with its label. The report compares them all with the first.
pub(crate) const ALL: [(&str, &str); 4] =
    [("s", "PostgreSQL"), ("mapped", "PostgreSQL, five expressions"), ("sqlite", "SQLite"), ("mariadb", "MariaDB")];

/// A secret comes only from the environment, and any key hashes as fast, so this borrows a variable that is always set.
const MAPPING: &str = r#"
[[table]]
source = "orders"

[table.columns]
note = "hmac_sha256(note, secret('PATH'))"
status = "upper(status)"
gross = "round(total * 1.19, 2)"
placed_on = "date_trunc('day', placed)"
band = "CASE WHEN total >= 500 THEN 'large' ELSE 'small' END"
"#;

/// Returns apply's costs in the order of [`ALL`].
pub(crate) fn run(rows: u64, number: usize) -> Vec<Cost> {
    // Declared before the rig, so that it is dropped after an apply that may hold its locks has been killed.
    let mariadb;
    let mut rig = Rig::new(&format!(
        "{} ALTER TABLE orders REPLICA IDENTITY FULL; CREATE TABLE sentinel (id int PRIMARY KEY);",
        workload::ORDERS
    ));
    mariadb = MariaDb::create(&rig.name);
    let mapped = rig.add_subscriber("mapped", "p");
    fs::write(rig.folder().join("mapping.toml"), MAPPING).unwrap();
    rig.config.set("subscriptions.mapped", "mapping", "mapping.toml");
    for (name, url) in [("sqlite", "sqlite:orders.db"), ("mariadb", &mariadb.url())] {
        rig.config.set(&format!("subscriptions.{name}"), "publication", "p");
        rig.config.set(&format!("subscriptions.{name}"), "url", url);
    }

    progress("creating the tables");
    let services = rig.start_live();
    services.apply.end(Signal::Term).exits(0);
    progress("capturing the backlog");
    capture_backlog(&rig, rows);

    let first = number % ALL.len();
    let mut costs = Vec::new();
    for index in (first..ALL.len()).chain(0..first) {
        for database in [&rig.publisher, &rig.subscriber, &mapped] {
            tidy(database);
            database.sql("CHECKPOINT");
        }
        costs.push(drain(&rig, &services.capture, ALL[index]));
    }
    costs.rotate_right(first);
    costs
}

/// Capture confirms only what Kafka holds, so a slot that has passed the sentinel has the whole backlog there.
fn capture_backlog(rig: &Rig, rows: u64) {
    rig.publisher.sql(&format!("{UNHURRIED} SET synchronous_commit = off; {}", workload::insert_backlog(rows)));
    let end = rig.publisher.sql("INSERT INTO sentinel VALUES (1) RETURNING pg_current_wal_insert_lsn()");
    eventually("the backlog is in Kafka", || {
        interrupt::check();
        rig.slot_is(&format!("confirmed_flush_lsn >= '{end}'"))
    });
}

fn drain(rig: &Rig, capture: &Process, (name, label): (&str, &str)) -> Cost {
    progress(&format!("{label}: timing"));
    let apply = rig.spawn(&["apply", name]);
    let seconds = command::measure(rig, &["wait", name], &[capture, &apply]).seconds;
    let peak_bytes = apply.peak_memory();
    progress(&format!("{label}: {seconds:.2} s; verifying"));
    command::measure(rig, &["verify", name], &[capture, &apply]);
    apply.end(Signal::Term).exits(0);
    Cost { seconds, peak_bytes }
}
