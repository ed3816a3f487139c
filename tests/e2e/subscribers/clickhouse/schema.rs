//! DDL on the publisher.

use super::Site;

const TABLE: &str =
    "CREATE TABLE t(id int PRIMARY KEY, a int NOT NULL, b text); INSERT INTO t VALUES (1, 1, 'x'), (2, 2, 'y')";
const ROWS: &str = "SELECT * FROM t ORDER BY 1";

#[test]
fn columns_change_in_place_with_no_new_copy() {
    let site = Site::live(TABLE, "");
    site.await_fold("t");
    let base = site.db.stored("t", "base");
    for migration in [
        "ALTER TABLE t ADD c numeric(20,10) DEFAULT 1234567890.0123456789; INSERT INTO t VALUES (3, 3, 'z', NULL)",
        "ALTER TABLE t RENAME id TO key; UPDATE t SET key = 4 WHERE key = 1",
        "BEGIN; ALTER TABLE t RENAME a TO tmp; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME tmp TO b; COMMIT",
        "ALTER TABLE t ALTER b DROP NOT NULL; UPDATE t SET b = NULL WHERE key = 2",
        "ALTER TABLE t DROP a; INSERT INTO t VALUES (5, 5)",
    ] {
        site.follows(migration, ROWS);
    }
    site.follows("ALTER TABLE t RENAME TO u; DELETE FROM u WHERE key = 5", "SELECT key, b, c FROM u ORDER BY key");
    assert_eq!(site.db.stored("u", "base"), base);
    site.verifies();
    site.assert_not_copied_again();
}

#[test]
fn a_key_is_retyped_replaced_and_dropped() {
    let site = Site::live(TABLE, "");
    for migration in [
        "ALTER TABLE t ALTER id TYPE bigint; INSERT INTO t VALUES (5000000000, 3, 'z')",
        "ALTER TABLE t ALTER id TYPE text USING 'k' || id; UPDATE t SET a = 4 WHERE id = 'k1'",
        "ALTER TABLE t ALTER id TYPE int USING a * 10, ALTER b TYPE int USING a; DELETE FROM t WHERE a = 2",
        "BEGIN; ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (a); INSERT INTO t VALUES (41, 9, 9); UPDATE t SET id = 40 WHERE a = 9; DELETE FROM t WHERE a = 4; COMMIT",
        "ALTER TABLE t DROP a, ADD serial serial PRIMARY KEY; UPDATE t SET b = 0",
        "ALTER TABLE t DROP serial, REPLICA IDENTITY FULL; INSERT INTO t TABLE t; DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t)",
    ] {
        site.follows(migration, ROWS);
    }
    site.verifies();
}

#[test]
fn an_enum_sorts_as_the_publishers_does_whatever_is_added() {
    let site = Site::live(
        "CREATE TYPE e AS ENUM ('z', 'a'); CREATE TABLE t(id e PRIMARY KEY, v e); INSERT INTO t VALUES ('z', 'a'), ('a', NULL)",
        "",
    );
    site.await_fold("t");
    let add = |n| format!("ALTER TYPE e ADD VALUE 'l{n}' AFTER 'z'; INSERT INTO t VALUES ('l{n}', 'l{n}');");
    site.follows(&add(0), ROWS);
    site.follows(&(1..12).map(add).collect::<String>(), ROWS);
    site.assert_not_copied_again();
    site.follows("ALTER TYPE e RENAME VALUE 'a' TO 'b'; UPDATE t SET v = 'b' WHERE id = 'b'", ROWS);
}

#[test]
fn a_view_follows_partitions_and_their_columns() {
    let site = Site::live(
        "CREATE TYPE e AS ENUM ('a', 'b'); CREATE TABLE sale(id int PRIMARY KEY, v int, e e) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF sale FOR VALUES FROM (0) TO (10); INSERT INTO sale VALUES (1, 1, 'b')",
        "",
    );
    for migration in [
        "ALTER TYPE e ADD VALUE 'c'; INSERT INTO sale VALUES (2, 2, 'c')",
        "CREATE TABLE high PARTITION OF sale FOR VALUES FROM (10) TO (20); UPDATE sale SET id = 12 WHERE id = 2",
        "ALTER TABLE sale ADD size int DEFAULT 4; ALTER TABLE sale RENAME v TO w",
        "ALTER TABLE sale ALTER w TYPE bigint; UPDATE sale SET w = 5000000000",
        "ALTER TABLE sale DETACH PARTITION low",
    ] {
        site.follows(migration, "SELECT * FROM sale ORDER BY id");
    }
}

#[test]
fn a_change_waits_for_consent_if_told_to() {
    let mut site = Site::new(TABLE, "");
    site.rig.config.set("subscriptions.s", "on_schema_change", "stop");
    site.rig.start_live();
    site.rig.publisher.sql("ALTER TABLE t DROP b");
    site.rig.assert_stops(&["only Walrace", "on_schema_change = \"follow\""]);
    site.rig.kill();
    site.rig.config.set("subscriptions.s", "on_schema_change", "follow");
    site.rig.start();
    site.follows("", ROWS);
}

#[test]
fn an_archive_keeps_a_dropped_columns_values_through_updates_and_copies() {
    let site = Site::live(&format!("{TABLE}; CREATE PUBLICATION p FOR TABLE t WITH (publish = 'insert, update')"), "");
    site.rig
        .publisher
        .sql("ALTER TABLE t DROP b; UPDATE t SET a = 5; DELETE FROM t; INSERT INTO t VALUES (2, 6), (3, 7)");
    site.rig.wait();
    assert_eq!(site.sql(ROWS), "1|5|x 2|6|NULL 3|7|NULL");
    site.rig.publisher.sql(
        "SET session_replication_role = replica; ALTER PUBLICATION p SET (publish = '');
        INSERT INTO t VALUES (1, 8); ALTER PUBLICATION p SET (publish = 'insert, update')",
    );
    site.rig.run(&["resync", "s", "--yes"]).exits(0);
    site.rig.wait();
    assert_eq!(site.sql(ROWS), "1|8|x 2|6|NULL 3|7|NULL");
}
