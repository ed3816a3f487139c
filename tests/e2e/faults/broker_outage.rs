//! While Kafka is away, the publisher keeps what Kafka does not have.

use std::time::Duration;

use walrace_tests::{PrivateStack, Rig, Store, eventually, throughout};

/// Longer than the 20 seconds of silence after which the publisher cuts capture off, and shorter than the 30 after which
/// a delivery fails.
const BLOCKED: Duration = Duration::from_secs(24);

#[test]
fn the_slot_stays_behind_changes_that_kafka_has_not_committed() {
    let stack = PrivateStack::start();
    let rig = rig_on(&stack);
    let services = rig.start_live();

    stack.stop_kafka();
    rig.publisher.sql("INSERT INTO entry VALUES (0)");
    let first_commit_end = rig.publisher.lsn();
    rig.publisher.sql(&(1..=100).map(|n| format!("INSERT INTO entry VALUES ({n});")).collect::<String>());
    // This moves the position that keepalives report past the pending transactions.
    rig.publisher.sql("INSERT INTO unpublished SELECT generate_series(1, 10000)");
    let is_held = || rig.slot_is(&format!("confirmed_flush_lsn < '{first_commit_end}'"));
    eventually("the deliveries fail", || {
        let failed = services.capture.metric("walrace_capture_errors_total") > Some(0.0);
        assert!(is_held(), "the slot let go of unsent changes");
        failed
    });

    services.capture.kill();
    stack.start_kafka();
    rig.spawn(&["capture"]);
    rig.assert_same();
}

#[test]
fn a_blocked_capture_keeps_answering_the_publisher_and_carries_on() {
    let stack = PrivateStack::start();
    let rig = rig_on(&stack);
    let services = rig.start_live();

    stack.stop_kafka();
    // More than the buffers on the way hold, so the publisher's requests for a reply queue behind rows.
    rig.publisher.sql("INSERT INTO entry SELECT g, repeat(md5(g::text), 50) FROM generate_series(1, 80000) g");
    throughout(BLOCKED, "both services stay up", || services.capture.is_running() && services.apply.is_running());
    stack.start_kafka();

    rig.wait();
    assert_eq!(rig.subscriber.sql("SELECT count(*), count(DISTINCT n) FROM entry"), "80000|80000");
    assert!(!stack.publisher_log().contains("replication timeout"), "the publisher cut capture off");
}

fn rig_on(stack: &PrivateStack) -> Rig {
    let rig = Rig::on(stack.servers(), "").storing_in(Store::Kafka);
    rig.publisher.sql(
        "CREATE TABLE entry(n int, filler text);
         CREATE TABLE unpublished(n int);
         CREATE PUBLICATION p FOR TABLE entry;",
    );
    rig
}
