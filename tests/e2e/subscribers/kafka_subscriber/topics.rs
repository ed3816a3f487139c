//! Which topic a table gets, what Kafka makes of it, and the keys in it.

use std::fs;

use walrace_tests::{Rig, Signal, eventually};

use super::{SETTINGS, assert_events, into_kafka, records, values};
use crate::ONE_ROW;

#[test]
fn the_first_batches_to_a_new_topic_all_arrive() {
    let table = |n| format!("CREATE TABLE t{n}(id int PRIMARY KEY); INSERT INTO t{n} SELECT generate_series(1, 20);");
    let mut rig = into_kafka(&(0..24).map(table).collect::<String>(), "json-schemaless");
    for (name, value) in [("batch.num.messages", "1"), ("linger.ms", "0"), ("retry.backoff.ms", "1")] {
        rig.config.set(&format!("{SETTINGS}.properties"), name, value);
    }
    rig.start_live();
    for n in 0..24 {
        let ids: Vec<_> = values(&rig, &format!("t{n}"), 1).iter().map(|value| value["after"]["id"].as_i64()).collect();
        assert_eq!(ids, (1..=20).map(Some).collect::<Vec<_>>(), "t{n}");
    }
}

#[test]
fn a_topic_stays_with_its_table_across_a_restart_and_a_rename() {
    let mut rig =
        into_kafka(r#"CREATE TABLE "订单"(id int PRIMARY KEY); INSERT INTO "订单" VALUES (1)"#, "json-schemaless");
    let apply = rig.start_live().apply;
    rig.publisher.sql(r#"ALTER TABLE "订单" RENAME TO "发票"; INSERT INTO "发票" VALUES (2)"#);
    rig.wait();
    apply.end(Signal::Term).exits(0);

    rig.publisher.sql(r#"CREATE TABLE "客户"(id int PRIMARY KEY); INSERT INTO "客户" VALUES (1)"#);
    let words = ["客户", "发票", "would both be written to topic"];
    assert_check_finds(&rig, &words);
    let apply = rig.spawn(&["apply"]);
    rig.assert_stops(&words);
    apply.end(Signal::Term).exits(0);

    rig.config.set("subscriptions.s", "mapping", "m.toml");
    fs::write(rig.folder().join("m.toml"), "unlisted = 'copy'\n[[table]]\nsource = '\"客户\"'\ntarget = 't'").unwrap();
    rig.run(&["check"]).exits(0);
    rig.spawn(&["apply"]).await_metric("walrace_apply_connected", 1);
    assert_events(&rig, "r1");
    assert!(values(&rig, "__", 2).iter().all(|value| value["source"]["table"] != "客户"));
}

#[test]
fn tables_share_a_topic_that_leaves_out_what_their_names_differ_in() {
    let setup = "CREATE SCHEMA a; CREATE TABLE a.t(id int PRIMARY KEY); INSERT INTO a.t VALUES (2);";
    let mut rig = into_kafka(&format!("{setup} {ONE_ROW}"), "json-schemaless");
    rig.config.set(SETTINGS, "topic", "{server}.public.{table}");
    rig.publish();
    assert_check_finds(&rig, &["their keys could collide", "disjoint_keys"]);
    rig.config.set(SETTINGS, "disjoint_keys", "true");
    rig.start_live();
    rig.run(&["check"]).exits(0);
    assert_eq!(values(&rig, "t", 2).len(), 2);
}

#[test]
fn a_topic_that_kafka_will_never_create_is_a_stop() {
    let setup =
        "CREATE SCHEMA a; CREATE TABLE a.b_c AS SELECT 1 id; CREATE SCHEMA a_b; CREATE TABLE a_b.c AS SELECT 1 id;
                 ALTER TABLE a.b_c ADD PRIMARY KEY (id); ALTER TABLE a_b.c ADD PRIMARY KEY (id)";
    let mut rig = into_kafka(setup, "json-schemaless");
    rig.publish();
    rig.spawn(&["capture"]);
    let long = format!("{{server}}.{}.{{table}}", "x".repeat(240));
    for (key, value, cause) in [
        ("topic", &*long, "longer than 249"),
        ("topic", "{server}.{schema}.{table}", "takes . and _ for the same"),
        ("replication_factor", "7", "replication factor"),
    ] {
        rig.run(&["teardown", "--subscription", "s", "--yes"]).exits(0);
        eventually("its own topics go", || rig.kafka.topics(&format!("{}.s.", rig.name)).is_empty());
        rig.config.set(SETTINGS, key, value);
        assert_check_finds(&rig, &[cause]);
        let apply = rig.spawn(&["apply"]);
        rig.assert_stops(&[cause]);
        apply.end(Signal::Term).exits(0);
    }
}

#[test]
fn small_records_reach_a_topic_with_a_small_limit_even_if_it_is_lowered() {
    let rig = into_kafka("CREATE TABLE t(id int PRIMARY KEY, v text)", "json-schemaless");
    let topic = format!("{}.public.t", rig.name);
    rig.kafka.create_topic(&topic, 1, &[("max.message.bytes", "100000")]);
    rig.start_live();
    // Hashes hardly compress.
    let insert = |first: u32| {
        rig.publisher.sql(&format!(
            "INSERT INTO t SELECT i, (SELECT string_agg(md5(i || '/' || j), '') FROM generate_series(1, 100) j)
             FROM generate_series({first}, {first} + 299) i"
        ));
        rig.wait();
    };
    insert(1);
    rig.kafka.configure(&topic, &[("max.message.bytes", "10000")]);
    insert(301);
    let ids: Vec<_> = values(&rig, "t", 600).iter().map(|value| value["after"]["id"].as_i64()).collect();
    assert_eq!(ids, (1..=600).map(Some).collect::<Vec<_>>());
}

#[test]
fn a_key_keeps_its_bytes_when_a_default_or_an_enum_changes() {
    let rig = into_kafka(
        r"CREATE TYPE mood AS ENUM ('calm');
          CREATE TABLE t(id text DEFAULT U&'\+01F600', mood mood, n int, PRIMARY KEY (id, mood));
          INSERT INTO t VALUES (E'a\x1f', 'calm', 0)",
        "json",
    );
    let apply = rig.start_live().apply;
    rig.publisher.sql("ALTER TABLE t ALTER id SET DEFAULT 'other'; ALTER TYPE mood ADD VALUE 'glad'");
    rig.wait();
    rig.publisher.sql("UPDATE t SET n = 1");
    rig.wait();
    apply.end(Signal::Term).exits(0);
    rig.spawn(&["apply"]);
    rig.publisher.sql("UPDATE t SET n = 2");

    let records = records(&rig.kafka, &format!("{}.public.t", rig.name), 3);
    let key = records[0].key.as_ref().unwrap();
    assert!(records.iter().all(|record| record.key.as_ref() == Some(key)), "{records:#?}");
    assert!(key.contains(r#""default":"\uD83D\uDE00""#) && key.contains(r#""id":"a\u001F""#), "{key}");
    assert!(records[2].value.as_ref().unwrap().contains("calm,glad"));
}

#[test]
fn a_change_that_gives_rows_other_keys_is_a_stop() {
    let rig = into_kafka(
        "CREATE TABLE t(id int PRIMARY KEY, v text NOT NULL); INSERT INTO t VALUES (1, 'a')",
        "json-schemaless",
    );
    rig.start_live();
    rig.publisher.sql("ALTER TABLE t RENAME v TO w; UPDATE t SET w = 'b'");
    rig.wait();
    for change in ["RENAME id TO n", "DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (n, w)"] {
        rig.publisher.sql(&format!("ALTER TABLE t {change}"));
        rig.assert_stops(&["public.t", "old keys", "walrace resume s"]);
        rig.run(&["resume", "s"]).exits(0);
        rig.publisher.sql("UPDATE t SET w = w");
        rig.wait();
    }
    let keys: Vec<_> =
        records(&rig.kafka, &format!("{}.public.t", rig.name), 4).into_iter().flat_map(|it| it.key).collect();
    assert_eq!(keys, [r#"{"id":1}"#, r#"{"id":1}"#, r#"{"n":1}"#, r#"{"n":1,"w":"b"}"#]);
}

#[test]
fn a_renamed_table_is_copied_into_its_new_topic() {
    let rig = into_kafka("CREATE TABLE old(id int PRIMARY KEY); INSERT INTO old VALUES (1)", "json-schemaless");
    rig.start_live();
    rig.publisher
        .sql("BEGIN; INSERT INTO old VALUES (2); ALTER TABLE old RENAME TO t; INSERT INTO t VALUES (3); COMMIT");
    assert_events(&rig, "c3 r1 r2 r3");
    assert_eq!(values(&rig, "old", 2).len(), 2);
}

#[test]
fn a_topic_with_rows_that_nothing_follows_is_not_taken_up_unasked() {
    let renamed_back = ["ALTER TABLE t RENAME TO u", "DELETE FROM u; ALTER TABLE u RENAME TO t"];
    for steps in [["DROP TABLE t", "CREATE TABLE t(id int PRIMARY KEY, v text)"], renamed_back] {
        let rig = into_kafka(ONE_ROW, "json-schemaless");
        rig.start_live();
        rig.publisher.sql(steps[0]);
        rig.wait();
        rig.publisher.sql(steps[1]);
        rig.assert_stops(&["public.t", "dropped or renamed", "walrace resync s public.t"]);
        rig.run(&["resync", "s", "public.t", "--yes"]).exits(0);
        rig.publisher.sql("INSERT INTO t VALUES (2)");
        rig.wait();
    }
}

#[test]
fn quote_all_identifiers_changes_no_type() {
    let rig = into_kafka("CREATE TABLE t(id int PRIMARY KEY, a text, b date, c jsonb)", "json-schemaless");
    rig.publisher.sql(r#"ALTER DATABASE :"DBNAME" SET quote_all_identifiers = on"#);
    let insert = |id: u32| rig.publisher.sql(&format!("INSERT INTO t VALUES ({id}, 'a', '1970-01-03', '[]')"));
    insert(1);
    rig.start_live();
    insert(2);
    for (id, value) in (1..).zip(values(&rig, "t", 2)) {
        assert_eq!(value["after"], serde_json::json!({"id": id, "a": "a", "b": 2, "c": "[]"}));
    }
}

#[track_caller]
pub(crate) fn assert_check_finds(rig: &Rig, words: &[&str]) {
    let found = rig.run(&["check"]).exits(1).stdout;
    assert!(words.iter().all(|word| found.contains(word)), "{found}");
}

#[test]
fn a_compacted_topic_is_not_left_with_a_placeholder_for_a_large_value() {
    let setup = "CREATE TABLE t(id int PRIMARY KEY, n int, big text); ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
                 INSERT INTO t VALUES (1, 0, repeat('x', 9000))";
    let mut rig = into_kafka(setup, "json-schemaless");
    rig.config.append(SETTINGS, "topic_config = { 'cleanup.policy' = 'compact' }");
    rig.publish();
    rig.run(&["check"]).exits(0).prints(&["will be a stop", "REPLICA IDENTITY FULL"]);
    let apply = rig.start_live().apply;
    let last_value = |rig: &Rig, count| values(rig, "t", count).pop().unwrap()["after"]["big"].as_str().unwrap().len();
    rig.publisher.sql("UPDATE t SET n = 1");
    rig.assert_stops(&["public.t", "REPLICA IDENTITY FULL", "walrace resync s public.t"]);
    assert_eq!(last_value(&rig, 1), 9000);

    rig.run(&["resync", "s", "t", "--yes"]).exits(0);
    assert_events(&rig, "r1 u1 r1");
    assert_eq!(last_value(&rig, 3), 9000);

    apply.end(Signal::Term).exits(0);
    rig.config.set(SETTINGS, "placeholders", "true");
    rig.spawn(&["apply"]);
    rig.publisher.sql("UPDATE t SET n = 2");
    assert_events(&rig, "r1 u1 r1 u1");
    assert_eq!(last_value(&rig, 4), "__debezium_unavailable_value".len());
}

/// `t` and `u` each have a large value, and a compacted topic.
fn with_two_large_values() -> Rig {
    let setup = "CREATE TABLE t(id int PRIMARY KEY, n int, big text); ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
                 INSERT INTO t VALUES (1, 0, repeat('x', 9000));
                 CREATE TABLE u(LIKE t INCLUDING ALL); INSERT INTO u TABLE t";
    let mut rig = into_kafka(setup, "json-schemaless");
    rig.config.append(SETTINGS, "topic_config = { 'cleanup.policy' = 'compact' }");
    rig
}

#[test]
fn a_new_copy_of_one_table_lets_no_placeholder_into_the_compacted_topic_of_another() {
    let rig = with_two_large_values();
    rig.start_live();
    rig.run(&["pause", "s"]).exits(0);
    rig.publisher.sql("BEGIN; UPDATE t SET n = 1; UPDATE u SET n = 1; COMMIT");
    rig.run(&["resync", "s", "t", "--yes"]).exits(0);
    rig.run(&["resync", "s", "u", "--where", "id = 2", "--yes"]).exits(0);
    rig.run(&["resume", "s"]).exits(0);
    rig.assert_stops(&["public.u", "REPLICA IDENTITY FULL"]);

    rig.run(&["resync", "s", "u", "--yes"]).exits(0);
    rig.run(&["wait"]).exits(0);
    for table in ["t", "u"] {
        assert_eq!(values(&rig, table, 3)[2]["after"]["big"].as_str().unwrap().len(), 9000);
    }
}

#[test]
fn overwriting_conflicts_lets_no_placeholder_into_a_compacted_topic() {
    let mut rig = with_two_large_values();
    rig.config.set("subscriptions.s", "on_conflict", "overwrite");
    rig.start_live();
    rig.publisher.sql("UPDATE t SET n = 1");
    rig.assert_stops(&["public.t", "REPLICA IDENTITY FULL"]);
}

#[test]
fn a_topic_that_is_made_compacted_while_apply_runs_is_noticed() {
    let setup = "CREATE TABLE t(id int PRIMARY KEY, n int, big text); ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
                 INSERT INTO t VALUES (1, 0, repeat('x', 9000))";
    for (lines, cause) in [
        ("", "would keep the placeholder"),
        ("drop = ['big']\ncolumns = { id = 'id % 10' }", "two rows could have one key"),
    ] {
        let mut rig = into_kafka(setup, "json-schemaless");
        rig.set_mapping(&format!("[[table]]\nsource = 't'\n{lines}"));
        rig.start_live();
        let takes_an_update = || {
            rig.publisher.sql("UPDATE t SET n = n + 1");
            rig.run(&["wait"]).status.success()
        };
        assert!(takes_an_update());
        rig.kafka.configure(&format!("{}.public.t", rig.name), &[("cleanup.policy", "compact")]);
        eventually("apply stops", || !takes_an_update());
        rig.assert_stops(&["public.t", cause]);
    }
}

#[test]
fn a_topic_that_has_placeholders_is_copied_again_once_it_is_made_compacted() {
    let setup = "CREATE TABLE t(id int PRIMARY KEY, n int, big text); ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
                 INSERT INTO t VALUES (1, 0, repeat('x', 9000))";
    let rig = into_kafka(setup, "json-schemaless");
    let apply = rig.start_live().apply;
    rig.publisher.sql("UPDATE t SET n = 1");
    rig.wait();
    apply.end(Signal::Term).exits(0);
    rig.kafka.configure(&format!("{}.public.t", rig.name), &[("cleanup.policy", "compact")]);
    rig.spawn(&["apply"]);
    rig.assert_stops(&["would keep the placeholder", "walrace resync s public.t"]);

    rig.run(&["resync", "s", "t", "--yes"]).exits(0);
    assert_events(&rig, "r1 u1 r1");
    rig.wait();
    assert_eq!(values(&rig, "t", 3)[2]["after"]["big"].as_str().unwrap().len(), 9000);
}

#[test]
fn check_finds_keys_that_compaction_could_merge() {
    let mut rig = into_kafka(ONE_ROW, "json-schemaless");
    rig.config.append(SETTINGS, "topic_config = { 'cleanup.policy' = 'compact' }");
    rig.set_mapping("[[table]]\nsource = 't'\ncolumns = { id = 'id % 10' }");
    rig.publish();
    assert_check_finds(&rig, &["two rows could have one key"]);
}
