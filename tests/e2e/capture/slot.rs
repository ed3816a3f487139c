//! The slot holds no more WAL than it must, and holds up no commit.

use walrace_tests::{Cluster, Rig, Signal, Stack, eventually};

use crate::ONE_ROW;

#[test]
fn an_idle_publication_releases_wal_and_restarts_cleanly() {
    let rig = Rig::with_kafka(ONE_ROW);
    let capture = rig.start_live().capture;
    let neighbour = rig.create_database(&rig.publisher, "neighbour", "");
    neighbour.sql("CREATE TABLE noise AS SELECT generate_series(1, 100000) AS n");
    let lsn = neighbour.lsn();

    eventually("the slot passes the noise", || rig.slot_is(&format!("confirmed_flush_lsn >= '{lsn}'")));
    eventually("the slot releases its WAL", || {
        // The restart position moves only to a record of the running transactions, which a checkpoint writes.
        neighbour.sql("INSERT INTO noise VALUES (0); CHECKPOINT");
        rig.slot_is(&format!("restart_lsn >= '{lsn}'"))
    });

    // Had the slot moved before Kafka knew, it would now look as if someone else had advanced it.
    capture.kill();
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    rig.spawn(&["capture"]);
    rig.assert_same();
}

#[test]
fn an_absent_subscriber_holds_no_wal() {
    let rig = Rig::new(ONE_ROW);
    rig.start_live().apply.end(Signal::Term).exits(0);
    rig.publisher.sql("INSERT INTO t SELECT generate_series(2, 1000)");
    let lsn = rig.publisher.lsn();
    eventually("the slot passes the rows", || rig.slot_is(&format!("confirmed_flush_lsn >= '{lsn}'")));

    rig.spawn(&["apply"]);
    rig.assert_same();
}

#[test]
fn capture_leaves_the_place_of_synchronous_standby_to_a_real_one() {
    let cluster = Cluster::start();
    let rig = Rig::on(Stack { publisher: cluster.server(), ..Stack::shared() }, "");
    rig.publisher.sql(&format!("{ONE_ROW} CREATE PUBLICATION p FOR TABLE t WITH (publish = 'insert')"));
    rig.start_live();
    let standby = cluster.start_receiver();
    rig.publisher.sql("ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()");
    eventually("the real standby is the synchronous one", || {
        rig.publisher.sql("SET synchronous_commit = local; INSERT INTO t SELECT max(id) + 1 FROM t");
        rig.publisher.sql("SELECT application_name FROM pg_stat_replication WHERE sync_state = 'sync'")
            == "pg_receivewal"
    });
    assert!(rig.run(&["check"]).exits(0).text().contains("synchronous_standby_names"));

    // The stream brings this transaction while it is still hidden. A table that is no mirror would stop at a doubt.
    standby.signal(Signal::Stop);
    let migration =
        rig.publisher.background("BEGIN; ALTER TABLE t ADD n int DEFAULT 5; INSERT INTO t VALUES (0); COMMIT");
    eventually("capture waits for the commit to show", || {
        rig.publisher.holds(
            "SELECT count(*) > 0 FROM pg_stat_activity
             WHERE application_name = 'walrace catalog' AND query LIKE '%pg_stat_replication%'",
        )
    });
    standby.signal(Signal::Cont);
    migration.finish().exits(0);
    rig.assert_same();
    rig.publisher.sql("ALTER SYSTEM RESET synchronous_standby_names; SELECT pg_reload_conf()");
}
