//! A topic gets every change that the log has, once and in order, whenever its table is copied again.

use walrace_tests::{Cluster, Rig, Stack, Store, eventually};

use crate::ONE_ROW;
use crate::subscribers::kafka_subscriber::{assert_events, into_kafka};

#[test]
fn changes_made_while_it_was_stopped_come_before_the_new_copy() {
    for tables in [&["t"][..], &[]] {
        let rig = into_kafka(ONE_ROW, "json-schemaless");
        rig.start_live();
        rig.publisher.sql("ALTER TABLE t ALTER id TYPE bigint");
        rig.assert_stops(&["no mirror"]);
        rig.publisher
            .sql("INSERT INTO t VALUES (2, 'event'); DELETE FROM t; ALTER TABLE t ADD w int; INSERT INTO t VALUES (3)");
        rig.run(&[&["resync", "s", "--yes"], tables].concat()).exits(0);
        rig.wait();
        rig.publisher.sql("INSERT INTO t VALUES (4)");
        assert_events(&rig, "r1 c2 d1 tombstone d2 tombstone c3 r3 c4");
    }
}

#[test]
fn changes_made_while_the_snapshot_is_awaited_survive_a_crash() {
    let cluster = Cluster::start();
    let mut rig = Rig::on(Stack { publisher: cluster.server(), ..Stack::shared() }, "").storing_in(Store::Kafka);
    rig.publisher.sql(ONE_ROW);
    rig.config.set("subscriptions.s", "url", &format!("kafka://{}", rig.kafka.brokers));
    rig.config.set("subscriptions.s.kafka", "format", "json-schemaless");
    let capture = rig.start_live().capture;
    let writer = rig.publisher.session();
    writer.execute("BEGIN; INSERT INTO t VALUES (2)");
    rig.run(&["resync", "s", "t", "--yes"]).exits(0);
    eventually("the snapshot waits", || rig.publisher.count("pg_replication_slots") == 2);
    rig.publisher.sql("DELETE FROM t WHERE id = 1");
    capture.kill();
    writer.execute("COMMIT");
    rig.spawn(&["capture"]);
    assert_events(&rig, "r1 d1 tombstone c2 r2");
}

#[test]
fn a_refused_rename_before_a_first_copy_holds_up_no_other_table() {
    let mut rig = into_kafka(&format!("{ONE_ROW} CREATE TABLE late(id int PRIMARY KEY)"), "json-schemaless");
    rig.publisher.sql("CREATE PUBLICATION p FOR TABLE t");
    rig.set_mapping("[[table]]\nsource = 't'\n[[table]]\nsource = 'late'\noptional = true");
    let apply = rig.start_live().apply;
    apply.kill();
    rig.publisher.sql("ALTER PUBLICATION p ADD TABLE late; INSERT INTO late VALUES (1)");
    rig.kafka.read_log(&rig.topic()).read_through("Change");
    // No snapshot can begin until the table has its new name.
    let writer = rig.publisher.session();
    writer.execute("BEGIN; ALTER TABLE late RENAME TO later");
    rig.spawn(&["apply"]);
    eventually("it waits for a snapshot", || rig.run(&["status", "--tables"]).stdout.contains("pending"));
    writer.execute("COMMIT");
    rig.assert_stops(&["table public.late", "cannot be copied", "was renamed"]);
}

#[test]
fn a_log_that_retention_has_passed_is_given_up() {
    let rig = into_kafka(ONE_ROW, "json-schemaless");
    rig.start_live().apply.end(walrace_tests::Signal::Term).exits(0);
    rig.publisher.sql("INSERT INTO t VALUES (2)");
    rig.kafka.read_log(&rig.topic()).read_through("Change");
    rig.kafka.delete_records(&rig.topic());
    rig.spawn(&["apply"]);
    rig.assert_stops(&["retention has passed it"]);
    rig.run(&["resync", "s", "--yes"]).exits(0);
    assert_events(&rig, "r1 r1 r2");
}
