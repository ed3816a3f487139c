//! The WAL does not say which of a transaction's commands wrote a catalog row, so a crash of the publisher loses that.

use walrace_tests::{Cluster, Rig, Stack};

const ROOT: &str = "
    CREATE TYPE unused AS ENUM ('a');
    CREATE TABLE m(id int PRIMARY KEY) PARTITION BY RANGE (id);
    CREATE TABLE m1 PARTITION OF m FOR VALUES FROM (0) TO (10);
    INSERT INTO m VALUES (1);
    CREATE PUBLICATION p FOR TABLE m WITH (publish_via_partition_root)";
const NEW_PARTITION: &str = "CREATE TABLE m2 PARTITION OF m FOR VALUES FROM (10) TO (20)";
const ATTACH: &str = "
    CREATE TABLE m2(LIKE m INCLUDING ALL); INSERT INTO m2 VALUES (11);
    ALTER TABLE m ATTACH PARTITION m2 FOR VALUES FROM (10) TO (20)";

/// The publisher crashes after the transactions, and before capture has seen them. Returns whether it doubts a partition.
fn assert_follows_after_a_crash(transactions: &[&str]) -> bool {
    let mut cluster = Cluster::start();
    let rig = Rig::on(cluster.servers(), "");
    rig.publisher.sql(ROOT);
    rig.start_live();
    rig.kill();
    for transaction in transactions {
        rig.publisher.sql(&format!("BEGIN; {transaction}; COMMIT"));
    }
    cluster.crash();
    cluster.resume();
    rig.start();
    rig.assert_same();
    rig.tail(&[]).iter().any(|event| event.to_string().contains("a partition was attached"))
}

#[test]
fn a_partition_that_one_transaction_made_filled_and_attached_is_copied() {
    assert!(assert_follows_after_a_crash(&[ATTACH]));
}

#[test]
fn labels_that_one_transaction_made_used_and_swapped_are_followed() {
    assert_follows_after_a_crash(&[
        "CREATE TYPE e AS ENUM ('a', 'b'); ALTER TABLE m ADD label e; UPDATE m SET label = 'a';
         ALTER TYPE e RENAME VALUE 'a' TO 'c'; ALTER TYPE e RENAME VALUE 'b' TO 'a'; ALTER TYPE e RENAME VALUE 'c' TO 'b'",
    ]);
}

#[test]
fn a_new_partition_that_the_stream_fills_needs_no_copy() {
    assert!(!assert_follows_after_a_crash(&[NEW_PARTITION, "INSERT INTO m VALUES (11)"]));
}

#[test]
fn a_new_empty_partition_needs_a_copy_only_where_the_stream_may_withhold_its_rows() {
    assert_eq!(assert_follows_after_a_crash(&[NEW_PARTITION]), Stack::shared().publisher.version() < 15);
}

/// The transaction is prepared before the crash, and committed after capture has read the recovered catalog.
fn assert_follows_when_prepared(transaction: &str) {
    let mut cluster = Cluster::start_with_prepared_transactions();
    let rig = Rig::on(cluster.servers(), "");
    rig.publisher.sql(ROOT);
    rig.start_live();
    rig.kill();
    rig.publisher.sql(&format!("BEGIN; {transaction}; PREPARE TRANSACTION 'ddl'"));
    cluster.crash();
    cluster.resume();
    rig.start();
    rig.wait();
    // What capture knows of the crash must have been stored.
    rig.kill();
    rig.publisher.sql("COMMIT PREPARED 'ddl'");
    rig.start();
    rig.assert_same();
}

#[test]
fn a_partition_that_a_prepared_transaction_attached_is_copied() {
    assert_follows_when_prepared(ATTACH);
}

#[test]
fn a_partition_that_a_prepared_subtransaction_attached_is_copied() {
    assert_follows_when_prepared(&format!("SAVEPOINT s; {ATTACH}; RELEASE s"));
}
