//! The log is a public format.

use serde_json::json;
use walrace_tests::{Rig, eventually, python};

#[test]
fn any_avro_library_reads_the_log_with_the_schema_file_alone() {
    let rig = Rig::with_kafka(
        "CREATE TABLE doc(id int8 PRIMARY KEY, ok bool, f float8, b bytea, n numeric, body text);
         ALTER TABLE doc ALTER body SET STORAGE EXTERNAL;",
    );
    rig.start_live();
    rig.publisher.sql(
        r"BEGIN;
          INSERT INTO doc VALUES (9007199254740993, true, 0.5, '\x00ff', 1.50, repeat('x', 9000));
          UPDATE doc SET id = 2, n = NULL;
          COMMIT;
          DELETE FROM doc;
          TRUNCATE doc;",
    );

    let records = rig.kafka.read_log(&rig.topic()).read_through("Truncate");
    for (sequence, record) in records.iter().enumerate() {
        assert_eq!(record.fields["sequence"], sequence);
        assert_eq!(record.fields["generation"], records[0].fields["generation"]);
    }
    let first = |kind: &str| records.iter().position(|record| record.kind == kind).expect(kind);
    assert!(first("Table") < first("Change"), "a table's definition comes before its rows");
    assert_eq!(records[first("Truncate")].fields["body"]["tables"][0]["name"], "doc");

    let changes: Vec<_> =
        records.iter().filter(|record| record.kind == "Change").map(|record| &record.fields).collect();
    let [insert, update, delete] = changes[..] else { panic!("{changes:?}") };
    assert_eq!([&insert["last"], &update["last"], &delete["last"]], [false, true, true]);
    assert_eq!((&insert["lsn"], &insert["xid"]), (&update["lsn"], &update["xid"]));
    assert!(update["lsn"].as_i64() < delete["lsn"].as_i64());

    let [insert, update, delete] = [insert, update, delete].map(|change| &change["body"]);
    assert_eq!([&insert["op"], &update["op"], &delete["op"]], ["insert", "update", "delete"]);
    assert_eq!([&insert["table"]["schema"], &insert["table"]["name"]], ["public", "doc"]);
    let id = 9_007_199_254_740_993_i64;
    let row = json!({"id": id, "ok": true, "f": 0.5, "b": [0, 255], "n": "1.50", "body": "x".repeat(9000)});
    assert_eq!(insert["after"], row);
    assert_eq!(update["before"], json!({"id": id}));
    assert_eq!(update["after"], json!({"id": 2, "ok": true, "f": 0.5, "b": [0, 255], "n": null}));
    assert_eq!(update["unchanged"], json!(["body"]));
    assert_eq!((&delete["before"], &delete["after"]), (&json!({"id": 2}), &json!(null)));
}

#[test]
fn a_definition_with_facts_is_read_with_the_second_schema_file() {
    let rig = Rig::with_kafka(
        "CREATE TABLE a(id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE b PARTITION OF a DEFAULT",
    );
    rig.start_live();
    let records = rig.kafka.read_log(&rig.topic()).read_through("Table");
    let facts = &records.last().unwrap().fields["body"]["facts"];
    let ancestors: serde_json::Value = facts["ancestors"].as_str().unwrap().parse().unwrap();
    assert_eq!(ancestors, json!([{"schema": "public", "name": "a", "columns": null}]));
}

#[test]
fn the_python_consumer_prints_whole_transactions() {
    // A table that inherits has facts, so its definition is in the second version.
    let rig = Rig::with_kafka(
        "CREATE TABLE doc(id int PRIMARY KEY, body text, raw bytea); CREATE TABLE a(); CREATE TABLE b() INHERITS (a)",
    );
    rig.start_live();
    rig.publisher.sql(
        r"BEGIN;
          INSERT INTO doc VALUES (1, repeat('x', 2500000), '\x00ff');
          UPDATE doc SET raw = NULL;
          COMMIT;
          TRUNCATE doc;",
    );

    let consumer = python("docs/consumer.py", &[&rig.kafka.brokers, &rig.topic(), "schemas/event.avsc"]);
    eventually("it prints two transactions", || {
        assert!(consumer.is_running(), "{}", consumer.stderr());
        consumer.stdout().matches('\n').count() == 2
    });
    let lines: Vec<serde_json::Value> = consumer.stdout().lines().map(|line| line.parse().unwrap()).collect();
    let [insert, update] = [0, 1].map(|at| &lines[0]["changes"][at]["Change"]);
    assert_eq!(insert["after"], json!({"id": 1, "body": "x".repeat(2_500_000), "raw": "00ff"}));
    assert_eq!((&update["after"], &update["unchanged"]), (&json!({"id": 1, "raw": null}), &json!(["body"])));
    assert_eq!(lines[1]["changes"][0]["Truncate"]["tables"][0]["name"], "doc");
}
