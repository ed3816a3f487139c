//! `walrace teardown` removes what Walrace made, and nothing else.

use walrace_tests::{Database, Rig, Signal, assert_same_tables, eventually};

use crate::ONE_ROW;

const ALL: &[&str] = &["teardown", "--all", "--yes"];

#[test]
fn removes_slot_topics_and_bookkeeping_but_no_user_data() {
    let rig = Rig::with_kafka(ONE_ROW);
    replicate_and_stop(&rig);
    rig.run(ALL).exits(0);

    assert!(!rig.slot_is("true"));
    eventually("the topics are gone", || rig.kafka.topics(&rig.name).is_empty());
    assert!(!has_bookkeeping(&rig.subscriber));
    assert_same_tables(&rig.publisher, "p", &rig.subscriber);
    assert_eq!(rig.subscriber.count("t"), 1);
    rig.run(ALL).exits(0);
}

#[test]
fn the_same_name_can_start_afresh_afterwards() {
    let mut rig = Rig::with_kafka(ONE_ROW);
    replicate_and_stop(&rig);
    rig.run(ALL).exits(0);

    rig.publisher.sql("INSERT INTO t VALUES (2, 'in between')");
    rig.config.set("subscriptions.s", "initial", "truncate");
    rig.start();
    rig.assert_same();
}

#[test]
fn without_consent_it_only_prints_its_plan() {
    let rig = Rig::with_kafka(ONE_ROW);
    replicate_and_stop(&rig);
    let plan = rig.run(&["teardown", "--all"]).exits(1).text();
    assert!([&rig.slot(), &rig.topic(), "--yes"].iter().all(|word| plan.contains(word)), "{plan}");
    assert_untouched(&rig);
}

#[test]
fn refuses_while_a_service_runs() {
    let rig = Rig::with_kafka(ONE_ROW);
    let services = rig.start_live();
    rig.run(ALL).exits(1);
    assert_untouched(&rig);

    services.capture.end(Signal::Term).exits(0);
    rig.await_free_slot();
    rig.run(ALL).exits(1);
    assert_untouched(&rig);

    rig.spawn(&["capture"]);
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    rig.assert_same();
}

#[test]
fn removing_one_subscription_leaves_the_others() {
    let mut rig = Rig::with_kafka(ONE_ROW);
    let leaving = rig.add_subscriber("leaving", "p");
    replicate_and_stop(&rig);
    rig.run(&["teardown", "--subscription", "leaving", "--yes"]).exits(0);
    assert!(!has_bookkeeping(&leaving));
    assert_eq!(leaving.count("t"), 1);

    rig.config.remove("subscriptions.leaving");
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    rig.start();
    rig.assert_same();
}

fn replicate_and_stop(rig: &Rig) {
    let services = rig.start_live();
    services.apply.end(Signal::Term).exits(0);
    services.capture.end(Signal::Term).exits(0);
    rig.await_free_slot();
}

#[track_caller]
fn assert_untouched(rig: &Rig) {
    assert!(rig.slot_is("true"));
    assert_eq!(rig.kafka.topics(&rig.name).len(), 4);
    assert!(has_bookkeeping(&rig.subscriber));
}

fn has_bookkeeping(subscriber: &Database) -> bool {
    subscriber.holds("SELECT to_regnamespace('walrace') IS NOT NULL")
}

#[test]
fn it_needs_no_mapping_and_status_shows_the_rest_without_one() {
    let mut rig = Rig::with_kafka(crate::ONE_ROW);
    rig.start_live();
    rig.kill();
    rig.config.set("subscriptions.s", "mapping", "deleted.toml");
    let status = rig.run(&["status"]).exits(0).stdout;
    assert!(status.contains(&rig.slot()) && status.contains("deleted.toml"), "{status}");
    rig.run(&["teardown", "--all", "--yes"]).exits(0);
    assert!(!rig.slot_is("true"));
}
