//! Topics are created, or checked if they exist.

use walrace_tests::Rig;

use crate::ONE_ROW;

#[test]
fn a_publication_gets_four_topics() {
    let rig = Rig::new(ONE_ROW);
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
    let rig = Rig::new(ONE_ROW);
    rig.kafka.create_topic(&rig.topic(), partitions, settings);
    let capture = rig.start().capture;
    rig.assert_stops(&["topic", &rig.topic(), reason]);
    capture.await_log(&[reason]);
    assert!(capture.is_running());
}

#[test]
fn rows_are_cut_to_fit_topics_that_take_only_small_messages() {
    let rig = Rig::new("CREATE TABLE doc(id int PRIMARY KEY, body bytea)");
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
    let rig = Rig::new(&format!("CREATE TABLE wide(id int PRIMARY KEY{columns})"));
    rig.kafka.create_topic(&rig.topic(), 1, &[("max.message.bytes", "32768")]);
    rig.start().capture.await_log(&["stopped", "describe the table", "max.message.bytes"]);
}
