//! A `resync` of a table that keeps what the publisher does not.

use walrace_tests::Rig;

use crate::engines::{Engine, Subscriber};

on_engines! {
    [postgres: Postgres, sqlite: Sqlite, mariadb: MariaDb]
    an_archive_gets_the_changes_that_come_before_its_new_copy,
    a_change_that_an_archive_cannot_take_does_not_hold_up_its_new_copy,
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

fn a_change_that_an_archive_cannot_take_does_not_hold_up_its_new_copy(engine: Engine) {
    let mut rig = Rig::new(ARCHIVE);
    let db = Subscriber::of(engine, &mut rig, "CREATE TABLE t(id int PRIMARY KEY, n int CHECK (n >= 0))");
    rig.start_live();
    rig.publisher.sql("UPDATE t SET n = -1");
    rig.assert_stops(&["public.t"]);
    rig.publisher.sql("UPDATE t SET n = 1");
    rig.run(&["resync", "s", "--yes"]).exits(0);
    db.assert_same(&rig, "SELECT id, n FROM t ORDER BY id");
}
