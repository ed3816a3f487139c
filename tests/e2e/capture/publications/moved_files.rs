//! `SET TABLESPACE` numbers a table's files as `TRUNCATE` does, but keeps the rows.

use walrace_tests::{Cluster, Rig};

#[test]
fn a_move_to_another_tablespace_hides_no_rewrite() {
    let cluster = Cluster::start();
    cluster.create_tablespace("other");
    let rig = Rig::on(cluster.servers(), "");
    rig.publisher.sql(
        "CREATE TABLE retyped(id int PRIMARY KEY, v int); INSERT INTO retyped VALUES (1, 1);
         CREATE TABLE widened(id int PRIMARY KEY, v text); INSERT INTO widened VALUES (1, 'a');
         CREATE TABLE m(id int PRIMARY KEY, v text) PARTITION BY RANGE (id); CREATE TABLE m1 PARTITION OF m DEFAULT;
         CREATE PUBLICATION p FOR TABLE retyped, widened, m WITH (publish_via_partition_root)",
    );
    rig.start_live();
    for statements in [
        "ALTER TABLE retyped ALTER v TYPE int USING v * 100;
         ALTER TABLE retyped SET TABLESPACE other; ALTER INDEX retyped_pkey SET TABLESPACE other",
        "UPDATE widened SET v = 'b'; ALTER TABLE widened ADD w int DEFAULT 7;
         VACUUM FULL widened; ALTER TABLE widened SET TABLESPACE other",
        "ALTER TABLE m1 SET UNLOGGED; INSERT INTO m VALUES (1); ALTER TABLE m1 SET LOGGED; ALTER TABLE m1 SET TABLESPACE other",
    ] {
        rig.kill();
        rig.publisher.sql(statements);
        rig.start();
        rig.assert_same();
    }
}

#[test]
fn a_move_to_another_tablespace_and_back_hides_no_rewrite() {
    let cluster = Cluster::start();
    cluster.create_tablespace("other");
    let rig = Rig::on(cluster.servers(), "");
    rig.publisher.sql(
        "CREATE TABLE t(id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1);
         CREATE TABLE m(id int PRIMARY KEY, v text) PARTITION BY RANGE (id); CREATE TABLE m1 PARTITION OF m DEFAULT;
         CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root)",
    );
    rig.start_live();
    for (table, history) in [
        ("t", &["ALTER TABLE t ALTER v TYPE int USING v * 100"][..]),
        ("t", &["ALTER TABLE t SET UNLOGGED; UPDATE t SET v = 2; ALTER TABLE t SET LOGGED"]),
        (
            "t",
            &[
                "TRUNCATE t",
                "INSERT INTO t VALUES (2, 2)",
                "ALTER TABLE t ALTER v TYPE int USING v * 100",
                "ALTER TABLE t ALTER v SET DEFAULT 0",
            ],
        ),
        ("t", &["TRUNCATE t", "ALTER TABLE t SET UNLOGGED; INSERT INTO t VALUES (3, 3); ALTER TABLE t SET LOGGED"]),
        ("m1", &["ALTER TABLE m1 SET UNLOGGED; INSERT INTO m VALUES (1); ALTER TABLE m1 SET LOGGED"]),
    ] {
        rig.kill();
        history.iter().for_each(|statements| _ = rig.publisher.sql(statements));
        for to in ["other", "pg_default"] {
            rig.publisher
                .sql(&format!("ALTER TABLE {table} SET TABLESPACE {to}; ALTER INDEX {table}_pkey SET TABLESPACE {to}"));
        }
        rig.start();
        rig.assert_same();
    }
}

/// On a publisher of its own, where no other test takes a number between those of a truncate's files.
#[test]
fn a_migration_that_truncates_and_reloads_stops_no_archive() {
    let cluster = Cluster::start();
    let rig = Rig::on(cluster.servers(), "");
    rig.publisher.sql(
        "CREATE TABLE t(id int PRIMARY KEY, a int NOT NULL); INSERT INTO t VALUES (1, 1);
         CREATE PUBLICATION p FOR TABLE t WITH (publish = 'insert, update, truncate')",
    );
    rig.start_live();
    let assert_follows = |migration: &str| {
        rig.kill();
        rig.publisher.sql(migration);
        rig.start();
        rig.assert_same();
    };
    assert_follows("TRUNCATE t; BEGIN; ALTER TABLE t ALTER a DROP NOT NULL; INSERT INTO t VALUES (2, NULL); COMMIT");
    assert_follows(
        "BEGIN; TRUNCATE t; SAVEPOINT s; ALTER TABLE t ADD b int; INSERT INTO t VALUES (3, 3, 3); RELEASE s; COMMIT;
         GRANT SELECT ON t TO public",
    );
    cluster.create_tablespace("other");
    assert_follows("BEGIN; TRUNCATE t; ALTER TABLE t ADD c int; INSERT INTO t VALUES (4, 4, 4, 4); COMMIT");
}
