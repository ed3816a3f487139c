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
    assert_eq!([&insert["first"], &update["first"], &delete["first"]], [true, false, true]);
    let lsns = [&insert["change_lsn"], &update["change_lsn"], &update["lsn"]].map(|lsn| lsn.as_i64().unwrap());
    assert!(records[0].fields["lsn"].as_i64().unwrap() < lsns[0] && lsns[0] < lsns[1] && lsns[1] < lsns[2], "{lsns:?}");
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
fn a_definition_has_facts_as_json() {
    let rig = Rig::with_kafka(
        "CREATE TABLE a(id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE b PARTITION OF a DEFAULT",
    );
    rig.start_live();
    let records = rig.kafka.read_log(&rig.topic()).read_through("Table");
    let facts = &records.last().unwrap().fields["body"]["facts"];
    let ancestors: serde_json::Value = facts["ancestors"].as_str().unwrap().parse().unwrap();
    let id: u32 = rig.publisher.sql("SELECT 'a'::regclass::oid").trim().parse().unwrap();
    assert_eq!(ancestors, json!([{"id": id, "schema": "public", "name": "a", "columns": null, "keyed": true}]));
}

#[test]
fn the_python_consumer_prints_whole_transactions() {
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

    rig.publisher.sql("ALTER TABLE doc ALTER id TYPE float8; INSERT INTO doc VALUES ('NaN')");

    let consumer = python("docs/consumer.py", &[&rig.kafka.brokers, &rig.topic(), "schemas/event.avsc"]);
    eventually("it prints the doubt and the last row", || {
        assert!(consumer.is_running(), "{}", consumer.stderr());
        let printed = consumer.stdout();
        printed.contains("rewrote its rows") && printed.contains(r#"{"id": "NaN""#) && printed.ends_with('\n')
    });
    let mut lines: Vec<serde_json::Value> = consumer.stdout().lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(lines.remove(0)["changes"][0]["Doubt"]["table"]["name"], "doc");
    let [insert, update] = [0, 1].map(|at| &lines[0]["changes"][at]["Change"]);
    assert_eq!(insert["after"], json!({"id": 1, "body": "x".repeat(2_500_000), "raw": "00ff"}));
    assert_eq!((&update["after"], &update["unchanged"]), (&json!({"id": 1, "raw": null}), &json!(["body"])));
    assert_eq!(lines[1]["changes"][0]["Truncate"]["tables"][0]["name"], "doc");
}

#[test]
fn listed_messages_enter_the_log_once_and_in_their_place() {
    let mut rig = Rig::new(crate::ONE_ROW);
    rig.config.append("publications.p", "messages = ['audit']");
    rig.start_live();
    rig.publisher.sql(
        "BEGIN; SELECT pg_logical_emit_message(false, 'audit', 'lone'), pg_logical_emit_message(true, 'audit', 'undone'); ROLLBACK;
         BEGIN; INSERT INTO t VALUES (2); SELECT pg_logical_emit_message(true, 'audit', 'within'); COMMIT;
         SELECT pg_logical_emit_message(true, 'unlisted', ''), pg_logical_emit_message(false, 'audit', '\\xff'::bytea)",
    );
    rig.assert_same();
    rig.kill();
    rig.start_live();
    let log = rig.tail(&[]);
    let messages: Vec<_> = log.iter().filter(|event| event["kind"] == "message").collect();
    let shown: Vec<_> =
        messages.iter().map(|it| json!([it["content"], it["transactional"], it["first"], it["last"]])).collect();
    let wanted = json!([["lone", false, true, true], ["within", true, false, true], ["\\xff", false, true, true]]);
    assert_eq!(json!(shown), wanted);
    assert!(rig.run(&["tail", "p"]).exits(0).stdout.contains("message audit  'within'"));
}

#[test]
fn walraces_own_messages_stay_out_of_the_log() {
    let mut rig = Rig::new(crate::ONE_ROW);
    rig.config.set("publications.p", "messages", "*");
    rig.start_live();
    rig.publisher.sql("SELECT pg_logical_emit_message(false, 'walrace', ''), pg_logical_emit_message(true, 'any', '')");
    rig.wait();
    let log = rig.tail(&[]);
    assert_eq!(log.iter().filter_map(|event| event["prefix"].as_str()).collect::<Vec<_>>(), ["any"]);
    rig.config.set("publications.p", "messages", "walrace");
    rig.run(&["capture"]).exits(2).says(&["Walrace's own"]);
}

#[test]
fn definitions_are_repeated_within_the_retention_and_change_nothing() {
    let mut rig = Rig::with_kafka(crate::ONE_ROW);
    rig.config.set("kafka.topics", "retention", "20s");
    rig.start_live();
    let mut log = rig.kafka.read_log(&rig.topic());
    let [first, again] = [(); 2].map(|()| log.read_through("Table").pop().unwrap().fields);
    assert_eq!((&again["body"], &again["xid"]), (&first["body"], &json!(0)));
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    rig.assert_same();
    assert_eq!(rig.logs().matches("snapshot written").count(), 1);
}
