//! The slot holds no more WAL than it must, and holds up no commit.

use walrace_tests::{Cluster, Process, Rig, Signal, Stack, eventually};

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

#[test]
fn no_commit_returns_on_the_word_of_capture_while_a_real_standby_lacks_it() {
    let cluster = Cluster::start();
    let rig = Rig::on(Stack { publisher: cluster.server(), ..Stack::shared() }, "");
    rig.publisher.sql(ONE_ROW);
    rig.start_live();
    // Under a quorum every client counts, whichever connected first.
    set_standby_names(&rig, "ANY 1 (*)");
    // With no standby, only capture can let it return.
    rig.publisher.sql("INSERT INTO t VALUES (2)");

    let standby = start_standby(&cluster, &rig);
    rig.publisher.sql("INSERT INTO t VALUES (3)");
    standby.signal(Signal::Stop);
    let commit = assert_commit_waits(&rig, 4);
    standby.signal(Signal::Cont);
    commit.finish().exits(0);
    let lsn = rig.publisher.lsn();
    eventually("the slot follows the standby", || rig.slot_is(&format!("confirmed_flush_lsn >= '{lsn}'")));

    standby.kill();
    eventually("the standby has gone", || rig.publisher.count("pg_stat_replication") == 1);
    let commit = assert_commit_waits(&rig, 5);
    set_standby_names(&rig, "");
    commit.finish().exits(0);
    rig.assert_same();
}

#[test]
fn capture_refuses_to_count_as_a_standby_beside_one_that_it_may_not_see() {
    let cluster = Cluster::start();
    let mut rig = Rig::on(Stack { publisher: cluster.server(), ..Stack::shared() }, "");
    rig.publisher.sql(ONE_ROW);
    let role = rig.create_role(&rig.publisher, "REPLICATION IN ROLE pg_read_all_data");
    rig.config.set("publisher", "url", role.url());
    rig.start_live();
    set_standby_names(&rig, "*");
    rig.publisher.sql("INSERT INTO t VALUES (2)");

    let _standby = start_standby(&cluster, &rig);
    let remedy = "GRANT pg_read_all_stats";
    assert!(rig.run(&["check"]).exits(1).stdout.contains(remedy));
    rig.assert_stops(&["synchronous_standby_names", remedy]);
    rig.publisher.sql(&format!("GRANT pg_read_all_stats TO {}; INSERT INTO t VALUES (3)", rig.name));
    rig.assert_same();
}

fn set_standby_names(rig: &Rig, names: &str) {
    // The rig's cleaning up must not wait for a standby.
    rig.publisher.sql(&format!(
        "SET synchronous_commit = local; ALTER DATABASE postgres SET synchronous_commit = local;
         ALTER SYSTEM SET synchronous_standby_names = '{names}'; SELECT pg_reload_conf()"
    ));
    eventually("the setting holds", || rig.publisher.sql("SHOW synchronous_standby_names") == names);
}

fn start_standby(cluster: &Cluster, rig: &Rig) -> Process {
    let standby = cluster.start_receiver();
    eventually("the standby streams", || {
        rig.publisher
            .holds("SELECT flush_lsn IS NOT NULL FROM pg_stat_replication WHERE application_name = 'pg_receivewal'")
    });
    // Capture looks at the standbys when it has something to confirm.
    let lsn = rig.publisher.sql("SELECT pg_logical_emit_message(true, 'test', '')");
    eventually("capture has seen it", || {
        rig.slot_is(&format!("confirmed_flush_lsn >= '{lsn}'")) || rig.slot_is("NOT active")
    });
    standby
}

/// Inserts a row, and checks that its commit still waits after capture has passed it on.
fn assert_commit_waits(rig: &Rig, id: u32) -> Process {
    let commit = rig.publisher.background(&format!("INSERT INTO t VALUES ({id})"));
    eventually("the row arrives", || rig.subscriber.holds(&format!("SELECT true FROM t WHERE id = {id}")));
    let now = rig.publisher.sql("SELECT now()");
    eventually("capture sends another status", || {
        rig.publisher.holds(&format!(
            "SELECT reply_time > '{now}' FROM pg_stat_replication WHERE application_name = 'walrace capture'"
        ))
    });
    assert_eq!(rig.publisher.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"), "1");
    commit
}
