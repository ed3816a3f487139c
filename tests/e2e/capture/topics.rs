//! Topics are created, or checked if they exist.

use std::thread::sleep;
use std::time::Duration;

use walrace_tests::{Rig, Signal, eventually};

use crate::subscribers::kafka_subscriber::assert_check_finds;
use crate::{ONE_ROW, bank};

#[test]
fn a_publication_gets_four_topics() {
    let rig = Rig::with_kafka(ONE_ROW);
    rig.start_live();
    let wanted = ["", ".control", ".snapshots", ".state"].map(|suffix| rig.topic() + suffix);
    assert_eq!(rig.kafka.topics(&rig.name), wanted);
}

#[test]
fn a_log_with_two_partitions_is_refused() {
    assert_refused(2, &[], "partitions");
}

#[test]
fn a_compacted_log_is_refused() {
    assert_refused(1, &[("cleanup.policy", "compact")], "compact");
}

#[track_caller]
fn assert_refused(partitions: i32, settings: &[(&str, &str)], reason: &str) {
    let rig = Rig::with_kafka(ONE_ROW);
    rig.kafka.create_topic(&rig.topic(), partitions, settings);
    let capture = rig.start().capture;
    rig.assert_stops(&["topic", &rig.topic(), reason]);
    capture.await_log(&[reason]);
    assert!(capture.is_running());
}

#[test]
fn rows_are_cut_to_fit_topics_that_take_only_small_messages() {
    let rig = Rig::with_kafka("CREATE TABLE doc(id int PRIMARY KEY, body bytea)");
    for suffix in ["", ".snapshots"] {
        rig.kafka.create_topic(&(rig.topic() + suffix), 1, &[("max.message.bytes", "32768")]);
    }
    // Hashes do not compress. Many small rows test the batches, and the large ones lie on both sides of the limit.
    let insert_from = |first: u32| {
        rig.publisher.sql(&format!(
            "INSERT INTO doc
             SELECT {first} + n, (SELECT string_agg(sha256((n || '/' || g)::bytea), '') FROM generate_series(1, hashes) g)
             FROM unnest(array_fill(4, '{{2000}}') || '{{900,950,1000,1024,1050,10000}}') WITH ORDINALITY u(hashes, n)"
        ))
    };
    insert_from(0);
    rig.start_live();
    insert_from(10_000);
    rig.assert_same();
}

#[test]
fn a_definition_that_no_message_can_hold_is_a_stop() {
    let columns: String = (0..300).map(|n| format!(", column_{n} int")).collect();
    let rig = Rig::with_kafka(&format!("CREATE TABLE wide(id int PRIMARY KEY{columns})"));
    rig.kafka.create_topic(&rig.topic(), 1, &[("max.message.bytes", "32768")]);
    rig.start().capture.await_log(&["stopped", "describe the table", "max.message.bytes"]);
}

#[test]
fn a_topic_that_kafka_will_never_create_stops_capture() {
    let mut rig = Rig::with_kafka(ONE_ROW);
    rig.publish();
    rig.config.set("kafka.topics", "replication_factor", "7");
    assert_check_finds(&rig, &[&rig.topic(), "replication factor"]);
    rig.spawn(&["capture"]).await_log(&["stopped", "replication factor"]);

    rig.config.remove("kafka.topics");
    let other = format!("{}_p", rig.name);
    rig.kafka.create_topic(&other, 1, &[]);
    assert_check_finds(&rig, &[&other, "for the same"]);
    rig.spawn(&["capture"]).await_log(&["stopped", &other]);
}

#[test]
fn segments_close_well_within_the_retention() {
    let mut rig = Rig::with_kafka(ONE_ROW);
    rig.publish();
    rig.config.set("kafka.topics", "snapshot_retention", "2h");
    let settings = |suffix: &str| rig.kafka.settings(&(rig.topic() + suffix));
    rig.kafka.create_topic(&rig.topic(), 1, &[("retention.ms", "3600000"), ("max.message.bytes", "500000")]);
    let remedy = format!("--topic {} --add-config segment.ms=900000", rig.topic());
    assert!(rig.run(&["check"]).exits(0).stdout.contains(&remedy));

    rig.start_live();
    eventually("the log is put right", || settings("")["segment.ms"] == "900000");
    let log = settings("");
    assert_eq!([&log["retention.ms"], &log["max.message.bytes"]], ["3600000", "500000"]);
    assert_eq!(settings(".snapshots")["segment.ms"], "1800000");
    assert_eq!(settings(".state")["segment.bytes"], "52428800");
}

#[test]
fn a_state_with_a_long_past_is_written_again_at_its_end() {
    let rig = Rig::with_kafka(ONE_ROW);
    let (mut capture, state) = (rig.start_live().capture, rig.topic() + ".state");
    let count =
        |prefix| rig.kafka.read(&state).iter().filter(|it| it.key.as_ref().unwrap().starts_with(prefix)).count();
    let mut restart = |meanwhile: &dyn Fn()| {
        capture.end(Signal::Term).exits(0);
        meanwhile();
        capture = rig.spawn(&["capture"]);
        rig.publisher.sql("INSERT INTO t SELECT max(id) + 1 FROM t");
        rig.assert_same();
    };
    let tables = count("table/");
    restart(&|| rig.kafka.abort_records(&state, 20_000));
    restart(&|| {});
    assert_eq!((count("table/"), count("claim")), (tables + 1, 1));

    // Apply follows a reset only if it finds the claim, which stays behind when the rest is written again.
    rig.kill();
    rig.await_free_slot();
    rig.run(&["reset", "p", "--yes"]).exits(0);
    rig.kafka.abort_records(&state, 20_000);
    rig.spawn(&["capture"]).await_metric("walrace_capture_active", 1);
    eventually("the new log knows the table", || count("table/") > tables + 2);
    rig.publisher.sql("DELETE FROM t WHERE id = 1");
    rig.spawn(&["apply"]).await_log(&["the publication was reset"]);
    rig.assert_same();
}

#[test]
fn a_commit_that_may_have_been_sent_twice_is_followed_by_a_new_fence() {
    let rig = Rig::with_kafka(bank::TABLES);
    rig.publish();
    let capture = rig.spawn(&["capture", "--log-level", "debug"]);
    rig.spawn(&["apply"]);
    rig.wait();
    let transfers = bank::start_transfers(&rig);
    // To capture, a commit that it was frozen in took as long as one that was sent again.
    eventually("a pause falls within a commit", || {
        capture.signal(Signal::Stop);
        sleep(Duration::from_millis(400));
        capture.signal(Signal::Cont);
        sleep(Duration::from_millis(100));
        capture.stderr().contains("fencing again")
    });
    transfers.stop();
    rig.assert_same();
}

#[test]
fn a_reserved_property_is_refused_under_another_spelling() {
    let mut rig = Rig::with_kafka("");
    rig.config.set("kafka.properties", "topic.auto.offset.reset", "latest");
    rig.run(&["check", "--offline"]).exits(2).says(&["guarantees"]);
}
