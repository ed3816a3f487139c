//! A `resync` of a table that keeps what the publisher does not.

use walrace_tests::Rig;

use crate::engines::{Engine, Subscriber};

on_engines! {
    [postgres: Postgres, sqlite: Sqlite, mariadb: MariaDb]
    an_archive_gets_the_changes_that_come_before_its_new_copy,
    a_change_that_an_archive_cannot_take_costs_it_none_of_the_later_ones,
}

on_engines! {
    [postgres: Postgres, sqlite: Sqlite, mariadb: MariaDb, clickhouse: ClickHouse]
    an_archive_that_was_dropped_is_made_again_for_the_changes_before_its_new_copy,
}

const ARCHIVE: &str = "
    CREATE TABLE t(id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0);
    CREATE PUBLICATION p FOR TABLE t WITH (publish = 'insert, update')";

fn an_archive_gets_the_changes_that_come_before_its_new_copy(engine: Engine) {
    for tables in [&["t"][..], &[]] {
        let mut rig = Rig::new(ARCHIVE);
        let db = Subscriber::of(engine, &mut rig, "");
        rig.start_live();
        db.sql("DELETE FROM t WHERE id = 1");
        rig.publisher.sql("UPDATE t SET n = 1");
        rig.assert_stops(&["public.t"]);
        rig.publisher.sql("INSERT INTO t VALUES (3, 3); DELETE FROM t WHERE id > 1; ALTER TABLE t RENAME TO u");
        rig.run(&[&["resync", "s", "--yes"], tables].concat()).exits(0);
        rig.wait();
        assert_eq!(db.sql("SELECT id, n FROM u ORDER BY id"), "1|1 2|1 3|3");
    }
}

fn a_change_that_an_archive_cannot_take_costs_it_none_of_the_later_ones(engine: Engine) {
    let mut rig = Rig::new(ARCHIVE);
    let db = Subscriber::of(engine, &mut rig, "CREATE TABLE t(id int PRIMARY KEY, n int CHECK (n >= 0))");
    rig.start_live();
    rig.publisher.sql("INSERT INTO t VALUES (4, -1)");
    rig.assert_stops(&["public.t"]);
    rig.publisher.sql("INSERT INTO t VALUES (3, 3); DELETE FROM t WHERE id > 2; UPDATE t SET n = 1");
    rig.run(&["resync", "s", "--yes"]).exits(0);
    let said = rig.try_wait(&[]).exits(1).stderr;
    assert!(!said.contains("or recopy"), "{said}");
    let lsn = said.split("--skip ").nth(1).and_then(|rest| rest.split_whitespace().next()).expect(&said);
    rig.run(&["resume", "s", "--skip", lsn]).exits(0);
    rig.wait();
    assert_eq!(db.sql("SELECT id, n FROM t ORDER BY id"), "1|1 2|1 3|3");
}

fn an_archive_that_was_dropped_is_made_again_for_the_changes_before_its_new_copy(engine: Engine) {
    let mut rig = Rig::new(ARCHIVE);
    let db = Subscriber::of(engine, &mut rig, "");
    rig.start_live();
    db.sql("DROP TABLE t");
    rig.publisher.sql("INSERT INTO t VALUES (3, 3); DELETE FROM t WHERE id = 3");
    rig.assert_stops(&["public.t"]);
    rig.run(&["resync", "s", "--yes"]).exits(0);
    rig.wait();
    assert_eq!(db.sql("SELECT id, n FROM t ORDER BY id"), "1|0 2|0 3|3");
}

#[test]
fn a_stop_of_another_table_costs_an_archive_none_of_its_changes() {
    let rig =
        Rig::new(&format!("CREATE TABLE other(id int PRIMARY KEY); {ARCHIVE}; ALTER PUBLICATION p ADD TABLE other"));
    rig.start_live().apply.kill();
    rig.subscriber.sql(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;
         CREATE CONSTRAINT TRIGGER refuse AFTER INSERT ON other INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse();
         ALTER TABLE other ENABLE ALWAYS TRIGGER refuse",
    );
    rig.publisher.sql("INSERT INTO other VALUES (1); INSERT INTO t VALUES (3, 3); DELETE FROM t WHERE id = 3");
    rig.run(&["resync", "s", "t", "--yes"]).exits(0);
    rig.spawn(&["apply"]);
    rig.assert_stops(&["walrace resume s"]);
    rig.subscriber.sql("DROP TRIGGER refuse ON other");
    rig.run(&["resume", "s"]).exits(0);
    rig.wait();
    assert_eq!(rig.subscriber.count("t"), 3);
}
