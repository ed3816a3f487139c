//! Reading topics back, to compare them and to send tombstones.

use std::collections::BTreeMap;

use walrace_tests::{Load, Signal};

use super::{SETTINGS, into_kafka, records};
use crate::ONE_ROW;

#[test]
fn a_topic_is_compared_under_load_and_a_strangers_records_are_repaired() {
    let mut rig = into_kafka(
        "CREATE TABLE t(id int PRIMARY KEY, v int); INSERT INTO t SELECT g, 0 FROM generate_series(1, 50) g",
        "json-schemaless",
    );
    rig.config.append(SETTINGS, "shape = 'flat'\nadd_fields = ['lsn']\npartitions = 1");
    rig.start_live();
    let churn = r"\set id random(10, 99)
        INSERT INTO t VALUES (:id, 1) ON CONFLICT (id) DO UPDATE SET v = t.v + 1;
        DELETE FROM t WHERE id = 109 - :id;";
    let load = Load::start(&rig.publisher, 300, churn);
    (0..2).for_each(|_| _ = rig.run(&["verify", "s"]).exits(0));
    load.stop();

    let topic = format!("{}.public.t", rig.name);
    rig.kafka.append(&topic, r#"{"id":1}"#, br#"{"id":1,"v":7}"#);
    rig.kafka.append(&topic, r#"{"id":999}"#, br#"{"id":999}"#);
    rig.kafka.append(&topic, "another program's", b"");
    let found = rig.run(&["verify", "s"]).exits(3).text();
    for words in [r#"1 extra, such as {"id":999}"#, r#"1 different, such as {"id":1}"#, "1 of the keys in topic"] {
        assert!(found.contains(words), "{found}");
    }
    rig.run(&["verify", "s", "--repair"]).exits(0);
    let latest: BTreeMap<_, _> = rig.kafka.read(&topic).into_iter().map(|it| (it.key.unwrap(), it.value)).collect();
    assert!(latest[r#"{"id":999}"#].is_none() && latest["another program's"].is_some());
}

#[test]
fn two_publishers_feed_one_topic_and_neither_removes_the_others_rows() {
    let mut rig = into_kafka(ONE_ROW, "json-schemaless");
    let other = rig.create_database(&rig.publisher, "eu", "");
    other.sql("CREATE TABLE t(id int PRIMARY KEY, v text); INSERT INTO t VALUES (2, 'eu')");
    rig.config.set("publishers.eu", "url", other.url());
    rig.config.append("publications.p_eu", "publisher = 'eu'\nsource = 'p'");
    rig.config.append("subscriptions.eu", &format!("publication = 'p_eu'\nurl = 'kafka://{}'", rig.kafka.brokers));
    for section in [SETTINGS, "subscriptions.eu.kafka"] {
        rig.config.set(section, "format", "json-schemaless");
        rig.config.append(section, "shape = 'flat'\ntopic_config = { 'cleanup.policy' = 'compact' }");
    }
    rig.run(&["publication", "create", "p_eu", "t"]).exits(0);
    assert!(
        rig.run(&["publication", "list", "--publisher", "eu"])
            .exits(0)
            .stdout
            .starts_with("p: insert, update, delete, truncate\n")
    );
    rig.publish();
    let refusal = rig.run(&["check"]).text();
    assert!(refusal.contains("writes another publisher's rows to the same topics"), "{refusal}");
    [SETTINGS, "subscriptions.eu.kafka"].iter().for_each(|section| rig.config.set(section, "disjoint_keys", "true"));
    assert!(rig.run(&["check"]).exits(0).text().contains(&format!("{}_eu", rig.name)));
    let apply = rig.start_live().apply;
    rig.publisher.sql("TRUNCATE t");
    rig.run(&["resync", "s", "--yes"]).exits(0);
    rig.wait();
    rig.run(&["verify", "eu"]).exits(0);
    let records = records(&rig.kafka, &format!("{}.public.t", rig.name), 3);
    let gone: Vec<_> = records.iter().filter(|it| it.value.is_none()).map(|it| it.key.as_deref().unwrap()).collect();
    assert_eq!(gone, [r#"{"id":1}"#]);
    apply.end(Signal::Term).exits(0);
}

#[test]
fn a_change_that_was_open_at_a_snapshot_has_a_higher_lsn_than_its_copied_row() {
    let rig = into_kafka(ONE_ROW, "json-schemaless");
    rig.start_live();
    let load = Load::start(&rig.publisher, 300, "BEGIN;\nUPDATE t SET v = 'x';\nSELECT pg_sleep(0.05);\nEND;");
    for _ in 0..3 {
        rig.run(&["resync", "s", "--yes"]).exits(0);
        rig.wait();
    }
    load.stop();
    rig.wait();
    let values: Vec<_> = records(&rig.kafka, &format!("{}.public.t", rig.name), 5).iter().map(|it| it.json()).collect();
    assert_eq!(values.iter().filter(|value| value["op"] == "r").count(), 4);
    assert!(values.is_sorted_by(|a, b| a["source"]["lsn"].as_u64() < b["source"]["lsn"].as_u64()));
}
