//! The size limit.

use std::fs;

use walrace_tests::{Rig, Signal, assert_same_query, eventually, sqlite};

use super::embedded;
use crate::subscribers::kafka_subscriber::records;

const LIMIT: u64 = 2 << 20;
const DIGEST: &str = "SELECT count(*), sum(hashtext(id || filler)) FROM t";

fn limited() -> Rig {
    let mut rig = embedded("CREATE TABLE t(id serial PRIMARY KEY, filler text)");
    rig.config.set("embedded", "max_size", &LIMIT.to_string());
    rig
}

/// In one transaction.
fn insert(rig: &Rig, bytes: u64) {
    let rows = bytes / 1600;
    rig.publisher
        .sql(&format!("INSERT INTO t(filler) SELECT repeat(md5(g::text), 50) FROM generate_series(1, {rows}) g"));
}

/// The file does not shrink by so little, so this is the most that it has held.
fn size(rig: &Rig) -> u64 {
    fs::metadata(rig.log_file()).unwrap().len()
}

fn assert_same(rig: &Rig) {
    rig.wait();
    assert_same_query(&rig.publisher, &rig.subscriber, DIGEST);
}

#[test]
fn a_laggard_stops_and_the_others_go_on() {
    let mut rig = limited();
    let other = rig.add_subscriber("other", "p");
    rig.publish();
    rig.spawn(&["capture"]);
    rig.spawn(&["apply", "other"]);
    let laggard = rig.spawn(&["apply", "s"]);
    rig.wait();

    laggard.end(Signal::Term);
    insert(&rig, LIMIT / 2);
    let laggard = rig.spawn(&["apply", "s"]);
    assert_same(&rig);

    laggard.end(Signal::Term);
    let before = rig.subscriber.count("t");
    for _ in 0..10 {
        insert(&rig, LIMIT / 3);
        rig.try_wait(&["other"]).exits(0);
    }
    assert_same_query(&rig.publisher, &other, DIGEST);
    assert!(size(&rig) < 2 * LIMIT, "{}", size(&rig));

    rig.spawn(&["apply", "s"]);
    rig.try_wait(&["s"]).exits(1).says(&["retention has passed it", "walrace resync s"]);
    assert_eq!(rig.subscriber.count("t"), before);
    rig.run(&["resync", "s", "--yes"]).exits(0);
    assert_same(&rig);
}

#[test]
fn one_transaction_may_exceed_it() {
    let rig = limited();
    rig.start_live().apply.end(Signal::Term);
    insert(&rig, 4 * LIMIT);
    for _ in 0..3 {
        insert(&rig, LIMIT / 8);
    }
    let committed = rig.publisher.sql("SELECT pg_current_wal_lsn()");
    eventually("the log has it all", || rig.slot_is(&format!("confirmed_flush_lsn >= '{}'", committed.trim())));
    rig.spawn(&["apply"]);
    assert_same(&rig);
}

#[test]
fn a_larger_snapshot_waits_for_its_readers() {
    let mut rig = limited();
    let other = rig.add_subscriber("other", "p");
    insert(&rig, 12 * LIMIT);
    rig.start();
    assert_same(&rig);
    assert_same_query(&rig.publisher, &other, DIGEST);
    rig.run(&["verify", "s"]).exits(0);
    assert!(size(&rig) < 2 * LIMIT, "{}", size(&rig));
    assert!(!rig.logs().contains("ended early"), "{}", rig.logs());
}

/// It sends no row of a table until it has seen the table's end, and so reads the snapshot twice.
#[test]
fn a_kafka_subscribers_snapshot_may_exceed_it() {
    let mut rig = limited();
    rig.config.set("subscriptions.s", "url", &format!("kafka://{}", rig.kafka.brokers));
    insert(&rig, 4 * LIMIT);
    rig.start_live();
    let rows = rig.publisher.count("t") as usize;
    assert_eq!(records(&rig.kafka, &format!("{}.public.t", rig.name), rows).len(), rows);
}

#[test]
fn old_changes_go_only_once_every_subscription_has_passed_them() {
    let rig = embedded("CREATE TABLE t(id serial PRIMARY KEY, filler text)");
    let (services, file) = (rig.start_live(), rig.log_file());
    let has = |text: &str| rig.run(&["tail", "p"]).stdout.contains(text);
    rig.publisher.sql("INSERT INTO t(filler) VALUES ('applied')");
    rig.wait();
    let applied = sqlite(&file, "SELECT max(end) FROM topics WHERE kind = 0").unwrap();
    let has_passed = format!("SELECT needed >= {applied} FROM bookmarks");
    eventually("its bookmark is set", || sqlite(&file, &has_passed).unwrap().trim() == "1");
    services.apply.kill();
    rig.publisher.sql("INSERT INTO t(filler) VALUES ('needed')");
    eventually("the log has both", || has("applied") && has("needed"));

    sqlite(&file, "UPDATE packs SET written = 0").unwrap();
    eventually("the applied change goes", || {
        rig.publisher.sql("INSERT INTO t(filler) VALUES ('later')");
        !has("applied")
    });
    rig.spawn(&["apply"]);
    assert_same(&rig);
}
