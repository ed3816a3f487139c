//! A subscriber that is restored one table after another, or only in part.

use walrace_tests::{Rig, Services, eventually};

use crate::engines::{Engine, Subscriber};

const ROWS: &str = "SELECT (SELECT count(*) FROM t), (SELECT count(*) FROM u)";

on_engines! {
    [postgres: Postgres, sqlite: Sqlite, mariadb: MariaDb]
    a_table_from_a_backup_is_a_stop,
    bookkeeping_from_a_backup_is_a_stop,
    a_table_that_was_restored_while_apply_was_away_is_a_stop,
    a_restore_that_apply_met_halfway_is_replayed_once_it_is_over,
    altering_and_rebuilding_a_table_is_no_restore,
    a_quiet_table_that_has_gone_is_not_approved,
    a_resync_that_answers_an_unseen_restore_doubles_nothing,
}

fn a_table_from_a_backup_is_a_stop(engine: Engine) {
    let (rig, db, _) = ahead_of_a_backup(engine);
    restore(&db, "t");
    rig.publisher.sql("INSERT INTO t VALUES (3)");
    rig.assert_stops(&["replaced", "public.t", "walrace resync s"]);
    assert_eq!(db.sql(ROWS), "1|2");
    rig.run(&["resync", "s", "public.t", "--yes"]).exits(0);
    db.assert_same(&rig, ROWS);
}

fn bookkeeping_from_a_backup_is_a_stop(engine: Engine) {
    let (rig, db, _) = ahead_of_a_backup(engine);
    restore_bookkeeping(&db);
    rig.assert_stops(&["replaced", "Walrace's subscription table"]);
    assert_eq!(db.sql(ROWS), "2|2");
    rig.run(&["resync", "s", "--yes"]).exits(0);
    db.assert_same(&rig, ROWS);
}

fn a_table_that_was_restored_while_apply_was_away_is_a_stop(engine: Engine) {
    let (rig, db, services) = ahead_of_a_backup(engine);
    services.apply.kill();
    restore(&db, "u");
    rig.spawn(&["apply"]);
    rig.assert_stops(&["replaced", "public.u"]);
    db.sql("INSERT INTO u VALUES (2)");
    rig.run(&["resume", "s"]).exits(0);
    db.assert_same(&rig, ROWS);
}

fn a_restore_that_apply_met_halfway_is_replayed_once_it_is_over(engine: Engine) {
    let (rig, db, services) = ahead_of_a_backup(engine);
    restore(&db, "t");
    rig.publisher.sql("INSERT INTO t VALUES (3)");
    rig.assert_stops(&["replaced"]);
    restore_bookkeeping(&db);
    services.apply.kill();
    let apply = rig.spawn(&["apply"]);
    rig.assert_stops(&["replaced"]);
    restore(&db, "u");
    apply.kill();
    rig.spawn(&["apply"]).await_log(&["was restored from a backup"]);
    db.assert_same(&rig, ROWS);
}

fn a_resync_that_answers_an_unseen_restore_doubles_nothing(engine: Engine) {
    let (rig, db, services) = ahead_of_a_backup(engine);
    rig.publisher.sql("ALTER PUBLICATION p SET (publish = 'insert')");
    rig.wait();
    services.apply.kill();
    rig.publisher.sql("INSERT INTO t VALUES (3); INSERT INTO u VALUES (3); DELETE FROM u WHERE n = 3");
    restore(&db, "t");
    db.sql("INSERT INTO t VALUES (2), (3)");
    rig.run(&["resync", "s", "--yes"]).exits(0);
    rig.spawn(&["apply"]);
    rig.wait();
    assert_eq!(db.sql(ROWS), "3|3");
}

fn a_quiet_table_that_has_gone_is_not_approved(engine: Engine) {
    let (rig, db, _) = ahead_of_a_backup(engine);
    db.sql("DROP TABLE u");
    rig.assert_stops(&["has no table public.u", "walrace resync s public.u"]);
    rig.run(&["cutover", "s"]).exits(1).says(&["has no table public.u"]);
    rig.run(&["resync", "s", "public.u", "--yes"]).exits(0);
    db.assert_same(&rig, ROWS);
}

fn altering_and_rebuilding_a_table_is_no_restore(engine: Engine) {
    let (rig, db, _) = ahead_of_a_backup(engine);
    db.sql("ALTER TABLE t ADD COLUMN note int");
    db.sql(match engine {
        Engine::ClickHouse => unreachable!("only Walrace alters its tables"),
        Engine::Postgres => "VACUUM FULL t, u, walrace.subscription",
        Engine::Sqlite => "VACUUM",
        Engine::MariaDb => "OPTIMIZE TABLE u",
    });
    rig.publisher.sql("INSERT INTO t VALUES (3); INSERT INTO u VALUES (3)");
    db.assert_same(&rig, ROWS);
}

#[test]
fn a_mariadb_table_that_is_restored_from_before_a_migration_is_a_stop() {
    for (on_publisher, on_subscriber) in
        [("CREATE INDEX ON t(n)", "DO 0"), ("ALTER TABLE t ADD m int", "DO 0"), ("", "CREATE INDEX own ON t(n)")]
    {
        let (rig, db, _) = ahead_of_a_backup(Engine::MariaDb);
        db.sql(&format!("CREATE TABLE t_then LIKE t; {on_subscriber}"));
        rig.publisher.sql(on_publisher);
        rig.wait();
        let then = db.sql("SELECT NOW()");
        eventually("a new table would have another time", || db.sql("SELECT NOW()") != then);
        db.sql("CREATE TABLE fresh LIKE t_then; INSERT INTO fresh SELECT * FROM t_backup; RENAME TABLE t TO lost, fresh TO t");
        rig.assert_stops(&["a restore or the like has replaced public.t"]);
    }
}

#[test]
fn a_mariadb_table_that_is_altered_once_its_dump_is_loaded_is_a_stop() {
    let (rig, db, services) = ahead_of_a_backup(Engine::MariaDb);
    services.apply.kill();
    db.sql(
        "CREATE TABLE fresh LIKE t; RENAME TABLE t TO lost, fresh TO t; INSERT INTO t SELECT * FROM t_backup;
         DO SLEEP(1.1); ALTER TABLE t ADD INDEX passing(n); ALTER TABLE t DROP INDEX passing",
    );
    rig.spawn(&["apply"]);
    rig.assert_stops(&["a restore or the like has replaced public.t"]);
}

#[test]
fn apply_does_not_begin_anew_in_a_database_that_a_restore_has_emptied() {
    let (rig, db, _) = ahead_of_a_backup(Engine::Postgres);
    db.sql("DROP TABLE t, u; DROP SCHEMA walrace CASCADE");
    rig.assert_stops(&["bookkeeping has gone"]);
    assert_eq!(db.sql("SELECT to_regclass('t'), to_regnamespace('walrace')"), "NULL|NULL");
}

#[test]
fn a_standby_does_not_begin_anew_in_a_database_that_a_restore_has_emptied() {
    let (rig, db, _) = ahead_of_a_backup(Engine::Postgres);
    let standby = rig.spawn(&["apply"]);
    standby.await_log(&["standing by"]);
    db.sql("DROP TABLE t, u; DROP SCHEMA walrace CASCADE");
    standby.await_log(&["bookkeeping has gone"]);
    assert_eq!(db.sql("SELECT to_regclass('t'), to_regnamespace('walrace')"), "NULL|NULL");
}

/// Each table has two rows, and the backup has one. With no keys, nothing else would notice a row too many or too few.
fn ahead_of_a_backup(engine: Engine) -> (Rig, Subscriber, Services) {
    let mut rig = Rig::new("CREATE TABLE t AS SELECT 1 AS n; CREATE TABLE u AS TABLE t");
    let db = Subscriber::of(engine, &mut rig, "");
    let services = rig.start_live();
    let [ledger, subscription] = bookkeeping(&db);
    let copy = |table: &str| format!("CREATE TABLE {table}_backup AS SELECT * FROM {table};");
    db.sql(&["t", "u", ledger, subscription].map(copy).concat());
    rig.publisher.sql("INSERT INTO t VALUES (2); INSERT INTO u VALUES (2)");
    rig.wait();
    if engine == Engine::MariaDb {
        let then = db.sql("SELECT NOW()");
        eventually("a new table would have another time", || db.sql("SELECT NOW()") != then);
    }
    (rig, db, services)
}

fn bookkeeping(db: &Subscriber) -> [&'static str; 2] {
    match db {
        Subscriber::Postgres(_) => ["walrace.ledger", "walrace.subscription"],
        _ => ["walrace_ledger", "walrace_subscription"],
    }
}

fn restore_bookkeeping(db: &Subscriber) {
    bookkeeping(db).into_iter().for_each(|table| restore(db, table));
}

/// Makes the table anew, as a dump does.
fn restore(db: &Subscriber, table: &str) {
    let name = table.trim_start_matches("walrace.");
    db.sql(&match db {
        Subscriber::ClickHouse(_) => unreachable!("only Walrace writes to its tables"),
        Subscriber::Postgres(_) => format!(
            "BEGIN; CREATE TABLE {table}_new (LIKE {table} INCLUDING ALL);
             INSERT INTO {table}_new OVERRIDING SYSTEM VALUE TABLE {table}_backup;
             DROP TABLE {table}; ALTER TABLE {table}_new RENAME TO {name}; COMMIT"
        ),
        Subscriber::MariaDb(_) => format!(
            "CREATE TABLE fresh LIKE {table}; INSERT INTO fresh SELECT * FROM {table}_backup;
             RENAME TABLE {table} TO lost, fresh TO {table}; DROP TABLE lost"
        ),
        Subscriber::Sqlite(_) => format!(
            "BEGIN IMMEDIATE; DROP TABLE {table}; {}; INSERT INTO {table} SELECT * FROM {table}_backup; COMMIT",
            db.sql(&format!("SELECT sql FROM sqlite_schema WHERE name = '{table}'"))
        ),
    });
}
