//! A transaction that stays open can act after one with a higher id, and after a reading that could not see it.

use walrace_tests::{Cluster, Rig, Stack};

use super::{await_waiter, open_transaction};

const ROOT: &str = "
    CREATE TABLE m(id int PRIMARY KEY) PARTITION BY RANGE (id);
    CREATE TABLE m1 PARTITION OF m FOR VALUES FROM (0) TO (10);
    CREATE TABLE m2 PARTITION OF m FOR VALUES FROM (10) TO (20);
    INSERT INTO m VALUES (1);";

const THROUGH_ROOT: &str = "CREATE PUBLICATION p FOR TABLE m WITH (publish_via_partition_root)";
const NEW_PARTITION: &str = "CREATE TABLE m3 PARTITION OF m FOR VALUES FROM (20) TO (30)";
const ATTACH: &str = "ALTER TABLE m ATTACH PARTITION m3 FOR VALUES FROM (20) TO (30)";

/// While capture is down, a transaction takes its id after the first `history`, and runs `last` after the others.
fn assert_follows_an_older_transaction(schema: &str, history: &[&str], last: &str) {
    let rig = Rig::new(schema);
    rig.start_live();
    rig.kill();
    rig.publisher.sql(history[0]);
    let older = open_transaction(&rig.publisher, "SELECT pg_current_xact_id()");
    for statements in &history[1..] {
        rig.publisher.sql(statements);
    }
    older.execute(&format!("{last}; COMMIT"));
    rig.start();
    rig.assert_same();
}

#[test]
fn a_new_partition_that_an_older_transaction_truncates_loses_its_rows() {
    let history = [NEW_PARTITION, "INSERT INTO m VALUES (21), (23)"];
    assert_follows_an_older_transaction(&format!("{ROOT} {THROUGH_ROOT}"), &history, "TRUNCATE m3");
}

#[test]
fn a_new_partition_that_an_older_transaction_changes_while_it_is_detached_is_copied() {
    assert_follows_an_older_transaction(
        &format!("{ROOT} {THROUGH_ROOT}"),
        &[NEW_PARTITION, "INSERT INTO m VALUES (21), (23)"],
        &format!("ALTER TABLE m DETACH PARTITION m3; DELETE FROM m3 WHERE id = 23; {ATTACH}"),
    );
}

#[test]
fn a_new_partition_that_an_older_transaction_only_attaches_again_is_copied() {
    let history = [
        NEW_PARTITION,
        "INSERT INTO m VALUES (21), (23)",
        "ALTER TABLE m DETACH PARTITION m3; DELETE FROM m3 WHERE id = 23",
        "VACUUM pg_inherits",
    ];
    assert_follows_an_older_transaction(&format!("{ROOT} {THROUGH_ROOT}"), &history, ATTACH);
}

#[test]
fn a_new_partitions_parent_that_an_older_transaction_only_attaches_again_is_copied() {
    let history = [
        &format!("{NEW_PARTITION} PARTITION BY RANGE (id); CREATE TABLE m3a PARTITION OF m3 DEFAULT"),
        "INSERT INTO m VALUES (21), (23)",
        "ALTER TABLE m DETACH PARTITION m3; DELETE FROM m3 WHERE id = 23",
    ];
    assert_follows_an_older_transaction(&format!("{ROOT} {THROUGH_ROOT}"), &history, ATTACH);
}

#[test]
fn an_older_transactions_row_does_not_excuse_a_table_that_was_emptied_while_unlogged() {
    assert_follows_an_older_transaction(
        "CREATE TABLE t(id int PRIMARY KEY); INSERT INTO t VALUES (1); CREATE PUBLICATION p FOR ALL TABLES",
        &["", "ALTER TABLE t SET UNLOGGED; DELETE FROM t; ALTER TABLE t SET LOGGED"],
        "INSERT INTO t VALUES (2)",
    );
}

#[test]
fn an_older_transactions_row_does_not_hide_a_rewrite() {
    assert_follows_an_older_transaction(
        "CREATE TABLE t(id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1); CREATE PUBLICATION p FOR TABLE t",
        &["", "ALTER TABLE t ALTER v TYPE int USING v * 100"],
        "INSERT INTO t VALUES (2, 200)",
    );
}

#[test]
fn an_older_transactions_row_does_not_hide_a_partitions_unlogged_load() {
    let load =
        "BEGIN; TRUNCATE m; ALTER TABLE m1 SET UNLOGGED; INSERT INTO m VALUES (2); ALTER TABLE m1 SET LOGGED; COMMIT";
    assert_follows_an_older_transaction(&format!("{ROOT} {THROUGH_ROOT}"), &["", load], "INSERT INTO m VALUES (4)");
}

#[test]
fn a_column_that_an_older_transaction_replaces_after_a_rename_loses_its_values() {
    assert_follows_an_older_transaction(
        "CREATE TABLE t(id int PRIMARY KEY, a int); CREATE PUBLICATION p FOR TABLE t",
        &["", "ALTER TABLE t RENAME a TO b", "INSERT INTO t VALUES (1, 1)"],
        "ALTER TABLE t DROP b, ADD b int",
    );
}

#[test]
fn a_partition_whose_writer_is_open_when_its_root_joins_does_not_count_as_empty() {
    let cluster = Cluster::start();
    let rig = Rig::on(cluster.servers(), "");
    rig.publisher.sql(&format!(
        "{ROOT} CREATE TABLE t(id int PRIMARY KEY); CREATE PUBLICATION p FOR TABLE t WITH (publish_via_partition_root)"
    ));
    rig.start_live();
    let writer = open_transaction(&rig.publisher, "INSERT INTO m VALUES (11)");
    rig.publisher.sql("ALTER PUBLICATION p ADD TABLE m");
    await_waiter(&rig.publisher, "transactionid");
    writer.execute("COMMIT");
    rig.assert_same();
    rig.publisher.sql("DROP TABLE m2");
    rig.assert_same();
}

#[test]
fn a_member_that_came_and_went_across_a_reading_is_found_after_a_crash() {
    let mut cluster = Cluster::start();
    let rig = Rig::on(cluster.servers(), "");
    let filter = if rig.publisher.version() >= 15 { "WHERE (id < 15)" } else { "" };
    rig.publisher.sql(&format!("{ROOT} CREATE PUBLICATION p FOR TABLE m"));
    rig.start_live();
    let open = open_transaction(
        &rig.publisher,
        &format!(
            "ALTER PUBLICATION p ADD TABLE m2 {filter}; INSERT INTO m VALUES (11), (19); ALTER PUBLICATION p DROP TABLE m2"
        ),
    );
    rig.wait();
    rig.kill();
    open.execute("COMMIT");
    cluster.crash();
    cluster.resume();
    rig.start();
    rig.assert_same();
}

/// On a publisher where nothing else takes a transaction id.
fn with_an_enum(cluster: &Cluster) -> Rig {
    let rig = Rig::on(Stack { publisher: cluster.server(), ..Stack::shared() }, "");
    rig.publisher.sql(
        "CREATE TYPE e AS ENUM ('a', 'b'); CREATE TABLE t(id int PRIMARY KEY, v e); CREATE PUBLICATION p FOR TABLE t",
    );
    rig.start_live();
    rig
}

#[test]
fn a_writer_above_the_readings_xmax_does_not_get_the_new_meaning_of_a_name() {
    let cluster = Cluster::start();
    let rig = with_an_enum(&cluster);
    rig.kill();
    let rename = open_transaction(&rig.publisher, "ALTER TYPE e RENAME VALUE 'a' TO 'a_old'");
    let writer = open_transaction(&rig.publisher, "INSERT INTO t VALUES (1, 'a')");
    rename.execute("COMMIT");
    rig.start();
    rig.wait();
    rig.publisher.sql("ALTER TYPE e ADD VALUE 'a'");
    rig.wait();
    writer.execute("COMMIT");
    rig.assert_same();
}

#[test]
fn a_writer_that_is_younger_than_a_rename_does_not_get_the_new_meaning_of_a_name() {
    let cluster = Cluster::start();
    let rig = with_an_enum(&cluster);
    rig.kill();
    rig.publisher.sql("ALTER TYPE e ADD VALUE 'x'");
    let rename = open_transaction(&rig.publisher, "ALTER TYPE e RENAME VALUE 'x' TO 'y'; ALTER TYPE e ADD VALUE 'x'");
    let writer = open_transaction(&rig.publisher, "INSERT INTO t VALUES (1, 'x')");
    rename.execute("COMMIT; SELECT pg_current_xact_id()");
    rig.start();
    rig.wait();
    writer.execute("COMMIT");
    rig.assert_same();
}

#[test]
fn cutover_refuses_while_a_prepared_transaction_may_bring_rows() {
    let cluster = Cluster::start_with_prepared_transactions();
    let rig = Rig::on(cluster.servers(), "");
    rig.publisher.sql(&format!(
        "{ROOT} CREATE TABLE loaded(LIKE m INCLUDING ALL);
         CREATE PUBLICATION p FOR TABLE m WITH (publish_via_partition_root)"
    ));
    rig.start_live();
    for (statements, status) in [
        ("CREATE TABLE n AS SELECT 1", 1),
        ("ALTER TABLE m ATTACH PARTITION loaded FOR VALUES FROM (20) TO (30)", 1),
        ("INSERT INTO m VALUES (2)", 1),
        ("TRUNCATE m1", 1),
        ("TABLE m; INSERT INTO loaded VALUES (21)", 0),
    ] {
        rig.publisher.sql(&format!("BEGIN; {statements}; PREPARE TRANSACTION 'open'"));
        let output = rig.run(&["cutover", "s", "--quiet", "100ms", "--accept-schema"]);
        rig.publisher.sql("ROLLBACK PREPARED 'open'");
        assert_eq!(output.exits(status).stderr.contains("still being written"), status == 1, "{statements}");
    }
}
