//! A backup that is restored while apply runs.

use std::fs;
use std::path::Path;

use walrace_tests::Rig;

use crate::engines::{Engine, Subscriber};

#[test]
fn what_a_backup_lacks_is_applied_again() {
    survives(|db, _, backup| {
        let tables = ["t", "walrace_ledger", "walrace_subscription"];
        let copies = tables
            .map(|table| format!("DELETE FROM main.{table}; INSERT INTO main.{table} SELECT * FROM old.{table};"));
        db.sql(&format!("ATTACH '{}' AS old; BEGIN IMMEDIATE; {} COMMIT", backup.display(), copies.concat()));
    });
}

#[test]
fn a_backup_from_before_the_first_copy_is_filled_again() {
    survives(|db, _, _| {
        let tables = ["t", "walrace_ledger", "walrace_orders", "walrace_skipped", "walrace_subscription"];
        db.sql(&format!("BEGIN IMMEDIATE; {} COMMIT", tables.map(|table| format!("DROP TABLE {table};")).concat()));
    });
}

#[test]
fn a_file_that_takes_the_place_of_the_old_one_is_followed() {
    survives(|_, file, backup| fs::rename(backup, file).unwrap());
}

#[test]
fn a_deleted_file_is_made_again() {
    survives(|_, file, _| fs::remove_file(file).unwrap());
}

#[test]
fn a_table_that_takes_the_name_of_another_is_a_stop_but_vacuum_is_not() {
    let mut rig = Rig::new("CREATE TABLE t(n int); INSERT INTO t VALUES (0)");
    let db = Subscriber::of(Engine::Sqlite, &mut rig, "CREATE TABLE gone(n int); CREATE TABLE older(n INTEGER)");
    rig.start_live();
    db.sql("DROP TABLE gone; VACUUM");
    rig.wait();
    db.sql("BEGIN IMMEDIATE; ALTER TABLE t RENAME TO aside; ALTER TABLE older RENAME TO t; COMMIT");
    rig.assert_stops(&["replaced public.t"]);
}

/// `restore` is given the subscriber's file and an earlier copy of it.
fn survives(restore: impl Fn(&Subscriber, &Path, &Path)) {
    let mut rig = Rig::new("CREATE TABLE t(n int); INSERT INTO t VALUES (0)");
    let db = Subscriber::of(Engine::Sqlite, &mut rig, "");
    rig.start_live();
    let (file, backup) = (rig.folder().join("s.db"), rig.folder().join("backup.db"));
    db.sql(&format!("VACUUM INTO '{}'", backup.display()));
    rig.publisher.sql("INSERT INTO t SELECT generate_series(1, 5000)");
    rig.wait();
    // Otherwise the old log alone would hold all that the backup lacks.
    db.sql("PRAGMA wal_checkpoint(TRUNCATE)");
    restore(&db, &file, &backup);
    rig.publisher.sql("INSERT INTO t VALUES (-1)");
    db.assert_same(&rig, "SELECT count(*), sum(n) FROM t");
    assert_eq!(db.sql("PRAGMA integrity_check"), "ok");
}
