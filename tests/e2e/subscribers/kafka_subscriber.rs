//! A subscription into keyed topics. Its format is checked against Debezium's own in `debezium`.

mod books;
mod topics;
mod verify;

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};
use walrace_tests::{Kafka, PrivateStack, Rig, Signal, eventually};

pub(crate) use self::topics::assert_check_finds;
use crate::{ONE_ROW, bank};

const SETTINGS: &str = "subscriptions.s.kafka";

/// Points subscription `s` at the rig's own Kafka.
pub(crate) fn into_kafka(setup: &str, format: &str) -> Rig {
    let mut rig = Rig::with_kafka(setup);
    rig.config.set("subscriptions.s", "url", &format!("kafka://{}", rig.kafka.brokers));
    rig.config.set(SETTINGS, "format", format);
    rig
}

/// Waits for at least `count` records, since a commit shows a moment after it is answered.
pub(crate) fn records(kafka: &Kafka, topic: &str, count: usize) -> Vec<walrace_tests::Keyed> {
    let mut records = Vec::new();
    eventually(&format!("{topic} has {count} records"), || {
        records = kafka.read(topic);
        records.len() >= count
    });
    records
}

fn values(rig: &Rig, table: &str, count: usize) -> Vec<Value> {
    records(&rig.kafka, &format!("{}.public.{table}", rig.name), count).iter().map(|record| record.json()).collect()
}

/// Checks the operation and id of each record of table `t`.
#[track_caller]
pub(crate) fn assert_events(rig: &Rig, expected: &str) {
    rig.wait();
    let event = |value: &Value| match value["op"].as_str() {
        None => "tombstone".to_owned(),
        Some("t") => "t".to_owned(),
        Some(op) => format!("{op}{}", value[if op == "d" { "before" } else { "after" }]["id"]),
    };
    let events: Vec<_> = values(rig, "t", expected.split(' ').count()).iter().map(event).collect();
    assert_eq!(events.join(" "), expected);
}

#[test]
fn every_change_is_seen_once_through_crashes_and_a_frozen_instance() {
    let mut rig = into_kafka(bank::TABLES, "json-schemaless");
    rig.config.set(SETTINGS, "partitions", "3");
    let transfers = bank::start_transfers(&rig);
    let mut services = rig.start_live();
    for signal in [Signal::Kill, Signal::Stop, Signal::Term, Signal::Kill] {
        let standby = rig.spawn(&["apply"]);
        standby.await_metric("walrace_apply_connected", 1);
        assert_eq!(standby.metric("walrace_apply_active"), Some(0.0));
        services.apply.signal(signal);
        services.capture.kill();
        services.capture = rig.spawn(&["capture"]);
        eventually("the standby writes", || standby.metric("walrace_apply_rows_total") > Some(0.0));
        if matches!(signal, Signal::Stop) {
            services.apply.signal(Signal::Cont);
            services.apply.await_metric("walrace_apply_active", 0);
            services.apply.end(Signal::Term);
        }
        services.apply = standby;
    }
    transfers.stop();
    rig.wait();

    let expected = rig.publisher.sql("SELECT payer, payee, amount FROM ledger");
    let mut expected: Vec<_> = expected.lines().collect();
    let ledger = values(&rig, "ledger", expected.len());
    let line = |row: &Value| format!("{}|{}|{}", row["payer"], row["payee"], row["amount"]);
    let mut seen: Vec<_> = ledger.iter().map(|value| line(&value["after"])).collect();
    seen.sort();
    expected.sort();
    assert!(seen == expected, "{} ledger records for {} rows", seen.len(), expected.len());

    let count = 10_000 + 2 * ledger.iter().filter(|value| value["op"] == "c").count();
    let accounts = values(&rig, "account", count);
    assert_eq!(accounts.len(), count);
    let last: BTreeMap<_, _> =
        accounts.iter().map(|it| (it["after"]["id"].as_i64(), &it["after"]["balance"])).collect();
    let balances: Vec<_> = last.values().map(ToString::to_string).collect();
    assert!(balances.join("\n") == rig.publisher.sql("SELECT balance FROM account ORDER BY id"));
}

#[test]
fn a_mapping_shapes_the_topics_of_another_cluster() {
    let other = PrivateStack::start();
    let kafka = other.servers().kafka;
    let mut rig = into_kafka(ONE_ROW, "json-schemaless");
    rig.config.set("subscriptions.s", "url", &format!("kafka://{}", kafka.brokers));
    rig.config.set("subscriptions.s", "mapping", "m.toml");
    rig.config.set(SETTINGS, "topic", "cdc-{table}");
    let mapping = "[[table]]\nsource = 't'\ntarget = 'people'\nwhere = 'id < 10'\ncolumns = { v = 'upper(v)' }";
    fs::write(rig.folder().join("m.toml"), mapping).unwrap();
    rig.publisher.sql("ALTER TABLE t REPLICA IDENTITY FULL");
    rig.start_live();
    other.stop_kafka();
    rig.publisher.sql("INSERT INTO t VALUES (20, 'far'); UPDATE t SET id = 2 WHERE id = 20");
    other.start_kafka();

    let records = records(&kafka, "cdc-people", 2);
    let seen: Vec<_> = records.iter().map(|it| json!([it.key, it.json()["op"], it.json()["after"]["v"]])).collect();
    assert_eq!(seen, [json!([r#"{"id":1}"#, "r", "COPIED"]), json!([r#"{"id":2}"#, "c", "FAR"])]);
}

#[test]
fn start_lsn_takes_over_with_no_copy_and_the_columns_of_that_time() {
    let mut rig = into_kafka(ONE_ROW, "json-schemaless");
    rig.publish();
    let too_early = rig.publisher.lsn();
    rig.publisher.sql("INSERT INTO t VALUES (2, 'before the log')");
    rig.spawn(&["capture"]);
    eventually("capture has its topics", || rig.kafka.topics(&rig.topic()).len() == 4);
    rig.kafka.read_log(&rig.topic()).read_through("Table");
    rig.publisher.sql("INSERT INTO t VALUES (3, 'seen by Debezium')");
    let start = rig.publisher.lsn();
    rig.publisher
        .sql("INSERT INTO t VALUES (4, 'narrow'); ALTER TABLE t ADD w int; INSERT INTO t VALUES (5, 'wide', 1)");

    for (lsn, words) in [(too_early.as_str(), "the log begins later"), ("FFFF/0", "has reached only")] {
        rig.config.set(SETTINGS, "start_lsn", lsn);
        let apply = rig.spawn(&["apply"]);
        rig.assert_stops(&["start_lsn", words]);
        apply.end(Signal::Term).exits(0);
    }
    rig.config.set(SETTINGS, "start_lsn", &start);
    rig.spawn(&["apply"]);
    assert_events(&rig, "c4 c5");
    let rows: Vec<_> = values(&rig, "t", 2).iter().map(|value| value["after"].clone()).collect();
    assert_eq!(rows, [json!({"id": 4, "v": "narrow"}), json!({"id": 5, "v": "wide", "w": 1})]);
}

#[test]
fn what_a_topic_cannot_hold_is_a_stop_that_shows_nothing_of_its_transaction() {
    let rig = into_kafka("CREATE TABLE t(id int PRIMARY KEY, n numeric, a int[], v text)", "json-schemaless");
    rig.start_live();
    let misfits = [
        ("n", "'NaN'", "decimal_mode"),
        ("a", "'{{1},{2}}'", "several dimensions"),
        ("v", "(SELECT string_agg(md5(g::text), '') FROM generate_series(1, 60000) g)", "max.message.bytes"),
    ];
    for (id, (column, value, remedy)) in (1..).zip(misfits) {
        rig.publisher.sql(&format!(
            "INSERT INTO t(id) VALUES ({id}); INSERT INTO t(id, {column}) VALUES ({id}0, NULL), ({id}1, {value})"
        ));
        let stop = rig.run(&["wait", "--timeout", "1h"]).exits(1).says(&[remedy]).stderr;
        let lsn = stop.split_once("--skip ").expect(&stop).1.split_whitespace().next().unwrap();
        rig.run(&["resume", "s", "--skip", lsn]).exits(0);
        rig.wait();
    }
    assert_events(&rig, "c1 c2 c3");
    assert_eq!(records(&rig.kafka, &format!("{}.s.apply.skipped", rig.name), 6).len(), 6);
}

#[test]
fn a_takeover_misses_nothing_of_a_table_that_needs_a_second_try() {
    let mut rig = into_kafka(ONE_ROW, "json-schemaless");
    rig.publish();
    rig.spawn(&["capture"]).await_metric("walrace_capture_active", 1);
    rig.kafka.read_log(&rig.topic()).read_through("Table");
    rig.config.set(SETTINGS, "start_lsn", &rig.publisher.lsn());
    rig.config.set("subscriptions.s", "mapping", "m.toml");
    let start = |column: &str| {
        fs::write(rig.folder().join("m.toml"), format!("[[table]]\nsource = 't'\ndrop = ['{column}']")).unwrap();
        rig.spawn(&["apply"])
    };
    rig.publisher.sql("INSERT INTO t VALUES (2, 'before the first try')");
    let apply = start("misspelt");
    rig.assert_stops(&["misspelt"]);
    apply.end(Signal::Term).exits(0);
    rig.publisher.sql("INSERT INTO t VALUES (3, 'before the second')");
    start("v");
    assert_events(&rig, "c2 c3");
}

#[test]
fn a_copy_that_stops_sends_no_row_twice() {
    let rig = into_kafka(
        "CREATE TABLE t(id int PRIMARY KEY, n numeric); INSERT INTO t VALUES (1, 1), (2, 'NaN')",
        "json-schemaless",
    );
    rig.start();
    rig.assert_stops(&["NaN"]);
    rig.run(&["resume", "s"]).exits(0);
    rig.assert_stops(&["NaN"]);
    rig.publisher.sql("UPDATE t SET n = 2");
    rig.run(&["resync", "s", "t", "--yes"]).exits(0);
    assert_events(&rig, "r1 r2");
}

#[test]
fn a_deferrable_key_is_no_key_for_a_topic() {
    let rig = into_kafka(
        "CREATE TABLE t(id int PRIMARY KEY DEFERRABLE); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1), (2)",
        "json-schemaless",
    );
    rig.start_live();
    rig.publisher.sql("UPDATE t SET id = id + 1");
    assert_events(&rig, "r1 r2 u2 u3");
}

#[test]
fn a_table_is_not_written_into_one_of_walraces_own_topics() {
    let mut rig = into_kafka("CREATE TABLE p(id int); INSERT INTO p VALUES (1)", "json");
    rig.config.set(SETTINGS, "topic", "{server}.{table}");
    rig.start();
    rig.assert_stops(&[&rig.topic(), "one of Walrace's own"]);
}

#[test]
fn the_commands_serve_it_or_say_why_not() {
    let rig = into_kafka(ONE_ROW, "json-schemaless");
    rig.publish();
    rig.run(&["check"]).exits(0);
    let services = rig.start_live();
    assert!(rig.run(&["status"]).exits(0).stdout.contains("live"));
    rig.run(&["verify", "s"]).exits(0);
    for command in [&["verify", "s", "--schema"][..], &["cutover", "s"]] {
        rig.run(command).exits(2).says(&["needs a database"]);
    }
    rig.publisher.sql("UPDATE t SET id = 2; TRUNCATE t; INSERT INTO t VALUES (3, 'x')");
    assert_events(&rig, "r1 d1 tombstone c2 t c3");

    rig.publisher.sql("ALTER TABLE t ALTER v TYPE text USING v || '!'");
    rig.assert_stops(&["no mirror", "resync"]);
    rig.run(&["resync", "s", "t", "--yes"]).exits(0);
    assert_events(&rig, "r1 d1 tombstone c2 t c3 r3 tombstone");

    rig.run(&["teardown", "--subscription", "s", "--yes"]).exits(1).says(&["is running"]);
    services.apply.end(Signal::Term).exits(0);
    rig.run(&["teardown", "--subscription", "s", "--yes"]).exits(0);
    eventually("its own topics go", || rig.kafka.topics(&format!("{}.s.", rig.name)).is_empty());
    assert_eq!(values(&rig, "t", 8).len(), 8);
}

#[test]
fn mistakes_in_its_settings_are_found_on_load() {
    let mistakes = [
        (SETTINGS, "format", "avro", "needs a registry"),
        (SETTINGS, "registry", "http://me:hunter2@127.0.0.1:1", "only format"),
        (SETTINGS, "topic", "{tabel}", "{table}"),
        (SETTINGS, "deletes", "drop", "for flat records"),
        (SETTINGS, "add_fields", "lns", "expected a field"),
        (SETTINGS, "messages", "true", "its publication takes none"),
        ("subscriptions.s.kafka.outbox", "topic", "x", "missing key"),
        ("publications.p", "publisher", "eu", "no [publishers.NAME]"),
        (SETTINGS, "start_lsn", "12", "0/1A2B3C8"),
        ("subscriptions.s", "url", "kafka://me:hunter2@127.0.0.1:1", "credentials go in"),
        ("subscriptions.s", "url", "sqlite:s.db", "kafka://"),
    ];
    for (section, key, value, words) in mistakes {
        let mut rig = into_kafka("", "json");
        rig.config.set(section, key, value);
        assert!(!rig.run(&["check", "--offline"]).exits(2).says(&[words]).text().contains("hunter2"));
    }
}
