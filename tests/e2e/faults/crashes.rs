//! After `kill -9`, nothing is lost and nothing comes twice. The tables have no keys, so a repeat would show.

use std::thread::sleep;
use std::time::Duration;

use walrace_tests::{Rig, assert_same_query, eventually};

use crate::bank;

#[test]
fn a_transaction_that_began_before_the_checkpoint_still_arrives() {
    let rig = Rig::with_kafka("CREATE TABLE entry(n int)");
    rig.start_live();
    let early = rig.publisher.session();
    early.execute("BEGIN; INSERT INTO entry VALUES (1)");
    rig.publisher.sql("INSERT INTO entry VALUES (2)");
    rig.assert_same();

    rig.kill();
    early.execute("COMMIT");
    rig.start();
    rig.assert_same();
    assert_eq!(rig.subscriber.count("entry"), 2);
}

#[test]
fn rows_that_share_an_lsn_arrive_once() {
    let rig = Rig::with_kafka("CREATE TABLE entry(n int)");
    let mut capture = rig.start_live().capture;
    let writer = rig.publisher.session();
    // The pauses spread the crashes from before the rows are read to after they are acknowledged.
    for pause in [0, 2, 10, 50, 250] {
        rig.publisher.sql("COPY entry FROM STDIN;\n1\n2\n3\n\\.\n");
        writer.execute("INSERT INTO entry VALUES (4)");
        sleep(Duration::from_millis(pause));
        capture.kill();
        capture = rig.spawn(&["capture"]);
        rig.assert_same();
    }
}

#[test]
fn either_service_may_crash_under_load() {
    let rig = Rig::with_kafka(bank::TABLES);
    let mut services = rig.start_live();
    let transfers = bank::start_transfers(&rig);
    for _ in 0..3 {
        services.capture.kill();
        services.capture = rig.spawn(&["capture"]);
        bank::assert_flows(&rig, &rig.subscriber);
        services.apply.kill();
        services.apply = rig.spawn(&["apply"]);
        bank::assert_flows(&rig, &rig.subscriber);
    }
    transfers.stop();
    rig.assert_same();
}

#[test]
fn a_half_published_transaction_is_abandoned_and_sent_again_whole() {
    let rig =
        Rig::with_kafka("CREATE TABLE entry(n int, filler text); ALTER TABLE entry ALTER filler SET STORAGE PLAIN");
    let services = rig.start_live();
    let mut log = rig.kafka.read_log(&rig.topic());

    // About four times what capture puts in one Kafka transaction, so its first rows show long before its last.
    rig.publisher.sql("INSERT INTO entry SELECT g, repeat(md5(g::text), 160) FROM generate_series(1, 50000) g");
    log.read_through("Change");
    services.capture.kill();
    assert_eq!(rig.subscriber.count("entry"), 0);

    rig.spawn(&["capture"]);
    let abandoned = log.read_through("Abandon");
    assert!(abandoned.iter().filter(|record| record.kind == "Change").all(|record| record.fields["last"] == false));
    rig.wait();
    assert_same_query(&rig.publisher, &rig.subscriber, "SELECT n, hashtext(filler) FROM entry");
}

/// A crash of the publisher can move the slot back. The new connection then sees the table as it was before.
#[test]
fn a_partition_stays_published_when_its_attachment_is_read_again() {
    let rig = Rig::with_kafka(
        "CREATE TABLE m(id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE m1(LIKE m INCLUDING ALL);
         CREATE PUBLICATION p FOR TABLE m WITH (publish_via_partition_root)",
    );
    let (capture, slot) = (rig.start_live().capture, rig.slot());
    rig.publisher.sql(&format!(
        "SELECT pg_copy_logical_replication_slot('{slot}', '{slot}_old');
         INSERT INTO m1 VALUES (1);
         ALTER TABLE m ATTACH PARTITION m1 DEFAULT"
    ));
    rig.assert_same();
    capture.kill();
    let drop = format!("SELECT pg_drop_replication_slot('{slot}')");
    eventually("the slot is free", || rig.publisher.try_sql(&drop).is_ok());
    rig.publisher.sql(&format!(
        "SELECT pg_copy_logical_replication_slot('{slot}_old', '{slot}');
         SELECT pg_drop_replication_slot('{slot}_old');
         INSERT INTO m VALUES (2)"
    ));
    rig.spawn(&["capture"]);
    rig.assert_same();
}
