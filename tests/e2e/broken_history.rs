//! When changes may be missing from the log, replication stops and says why.

use walrace_tests::{Rig, Signal};

use crate::ONE_ROW;

#[test]
fn a_recreated_slot_stops_capture() {
    let rig = stopped_with_an_unsent_row();
    let slot = rig.slot();
    rig.publisher.sql(&format!(
        "SELECT pg_drop_replication_slot('{slot}'); SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput');"
    ));
    assert_refuses(&rig, "slot");
}

#[test]
fn a_slot_advanced_by_hand_stops_capture() {
    let rig = stopped_with_an_unsent_row();
    rig.publisher.sql(&format!("SELECT pg_replication_slot_advance('{}', pg_current_wal_lsn())", rig.slot()));
    assert_refuses(&rig, "slot");
}

#[test]
fn a_dropped_slot_is_not_created_again() {
    let rig = stopped_with_an_unsent_row();
    rig.publisher.sql(&format!("SELECT pg_drop_replication_slot('{}')", rig.slot()));
    assert_refuses(&rig, "slot");
    assert!(!rig.slot_is("true"));
}

#[test]
fn a_recreated_log_topic_stops_capture() {
    let rig = stopped_with_an_unsent_row();
    rig.kafka.delete_topic(&rig.topic());
    rig.kafka.create_topic(&rig.topic(), 1, &[]);
    assert_refuses(&rig, "topic");
}

#[test]
fn a_slot_that_outlived_all_its_topics_stops_capture() {
    let rig = stopped_with_an_unsent_row();
    rig.kafka.topics(&rig.name).iter().for_each(|topic| rig.kafka.delete_topic(topic));
    assert_refuses(&rig, "topic");
}

fn stopped_with_an_unsent_row() -> Rig {
    let rig = Rig::new(ONE_ROW);
    let services = rig.start_live();
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    rig.assert_same();
    services.apply.end(Signal::Term).exits(0);
    services.capture.end(Signal::Term).exits(0);
    rig.await_free_slot();
    rig.publisher.sql("INSERT INTO t VALUES (3, 'unsent')");
    rig
}

#[track_caller]
fn assert_refuses(rig: &Rig, word: &str) {
    rig.publisher.sql("INSERT INTO t VALUES (4, 'after the gap')");
    let services = rig.start();
    rig.assert_stops(&[word]);
    services.capture.await_log(&[word]);
    assert!(services.capture.is_running());
    assert_eq!(rig.subscriber.sql("SELECT id FROM t ORDER BY id"), "1\n2");
}
