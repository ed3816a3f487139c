//! The subscription's own topics.

use walrace_tests::{Rig, Signal};

use super::{assert_check_finds, assert_events, into_kafka};
use crate::ONE_ROW;

fn own_topic(rig: &Rig, suffix: &str) -> String {
    format!("{}.s.apply.{suffix}", rig.name)
}

#[test]
fn a_cleanup_policy_that_would_lose_its_state_is_refused() {
    let rig = into_kafka(ONE_ROW, "json-schemaless");
    let (books, orders) = (own_topic(&rig, "books"), own_topic(&rig, "orders"));
    rig.kafka.create_topic(&books, 1, &[("cleanup.policy", "compact,delete")]);
    rig.kafka.create_topic(&orders, 1, &[("cleanup.policy", "compact")]);
    let apply = rig.start().apply;
    for (topic, policy) in [(orders, "delete"), (books, "compact")] {
        let remedy = format!("--topic {topic} --add-config cleanup.policy={policy}");
        assert_check_finds(&rig, &[&remedy]);
        apply.await_log(&[&remedy]);
        rig.assert_stops(&[&remedy]);
        rig.kafka.configure(&topic, &[("cleanup.policy", policy)]);
    }
    apply.await_metric("walrace_apply_active", 1);
    assert_events(&rig, "r1");
}

#[test]
fn books_that_have_lost_entries_are_refused() {
    let rig = into_kafka(ONE_ROW, "json-schemaless");
    let (apply, books) = (rig.start_live().apply, own_topic(&rig, "books"));
    rig.publisher.sql("INSERT INTO t VALUES (2, 'so that the last commit holds only the position')");
    rig.wait();
    apply.end(Signal::Term).exits(0);
    rig.kafka.configure(&books, &[("cleanup.policy", "delete")]);
    rig.kafka.delete_records_but(&books, 3);
    rig.kafka.configure(&books, &[("cleanup.policy", "compact")]);
    rig.spawn(&["apply"]);
    rig.assert_stops(&[&books, "has lost entries"]);
    assert_check_finds(&rig, &[&books, "has lost entries"]);
}

#[test]
fn an_order_that_expired_unseen_is_a_stop() {
    let rig = into_kafka(ONE_ROW, "json-schemaless");
    rig.start_live().apply.end(Signal::Term).exits(0);
    rig.run(&["resync", "s", "t", "--yes"]).exits(0);
    rig.kafka.delete_records(&own_topic(&rig, "orders"));
    rig.spawn(&["apply"]);
    rig.assert_stops(&["before it was carried out"]);
    rig.run(&["resync", "s", "t", "--yes"]).exits(0);
    assert_events(&rig, "r1 r1");
}

#[test]
fn books_with_a_long_past_are_written_again_at_their_end() {
    let rig = into_kafka(ONE_ROW, "json-schemaless");
    let books = own_topic(&rig, "books");
    rig.start_live().apply.end(Signal::Term).exits(0);
    let tables = || rig.kafka.read(&books).iter().filter(|it| it.key.as_ref().unwrap().contains("\"table\"")).count();
    let before = tables();
    rig.kafka.abort_records(&books, 20_000);
    for id in [2, 3] {
        rig.publisher.sql(&format!("INSERT INTO t VALUES ({id}, 'streamed')"));
        let apply = rig.spawn(&["apply"]);
        rig.wait();
        apply.end(Signal::Term).exits(0);
    }
    assert_eq!(tables(), before + 1);
    rig.spawn(&["apply"]);
    assert_events(&rig, "r1 c2 c3");
}

#[test]
fn a_long_transaction_that_a_dead_apply_left_open_holds_up_nobody() {
    let rig = into_kafka(ONE_ROW, "json-schemaless");
    rig.start_live().apply.end(Signal::Term).exits(0);
    let _dead = rig.kafka.leave_open(&format!("{}.s.apply", rig.name), &own_topic(&rig, "books"), 2000);
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    assert!(rig.run(&["status", "s"]).stdout.contains("1 live"));
    rig.spawn(&["apply"]);
    assert_events(&rig, "r1 c2");
}
