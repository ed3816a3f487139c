//! Readings of the catalog while a migration holds its locks. Each test has its own cluster, since an open transaction
//! holds back every new slot of a server.

use std::time::Duration;

use walrace_tests::{Cluster, Rig, Stack, eventually, throughout};

const TABLES: &str = "
    CREATE TABLE t(id int PRIMARY KEY, email varchar(50)); CREATE UNIQUE INDEX t_email ON t (email);
    CREATE TABLE other(id int PRIMARY KEY); INSERT INTO t VALUES (1, 'a');";

#[test]
fn a_migration_holds_up_no_other_table_and_loses_no_index() {
    let cluster = Cluster::start();
    let rig = rig_on(&cluster);
    rig.start_live();
    let migration = rig.publisher.session();
    migration.execute("BEGIN; ALTER TABLE t ALTER email TYPE varchar(200) USING email || '!'");
    rig.publisher.sql("INSERT INTO other VALUES (1); ALTER TABLE other ADD n int DEFAULT 7");
    rig.wait();
    assert_eq!(rig.subscriber.sql("TABLE other"), "1|7");
    migration.execute("COMMIT");
    eventually("the rewrite arrives unasked", || rig.subscriber.sql("SELECT email FROM t") == "a!");
    assert!(rig.subscriber.holds("SELECT to_regclass('t_email') IS NOT NULL"));
}

#[test]
fn a_first_reading_names_the_lock_that_it_does_not_queue_for() {
    let cluster = Cluster::start();
    let rig = rig_on(&cluster);
    rig.start_live().capture.kill();
    let migration = rig.publisher.session();
    let pid = migration.value("BEGIN; ALTER TABLE t ALTER email TYPE varchar(200); SELECT pg_backend_pid()").unwrap();
    rig.spawn(&["capture"]);
    rig.assert_times_out(&["exclusive lock on public.t", &format!("pid {pid} ")]);
    throughout(Duration::from_secs(1), "nobody waits for a lock", || {
        rig.publisher.holds("SELECT bool_and(granted) FROM pg_locks")
    });
    migration.execute("COMMIT");
    rig.assert_same();
    assert!(rig.subscriber.holds("SELECT to_regclass('t_email') IS NOT NULL"));
}

fn rig_on(cluster: &Cluster) -> Rig {
    let rig = Rig::on(Stack { publisher: cluster.server(), ..Stack::shared() }, "");
    rig.publisher.sql(TABLES);
    rig
}
