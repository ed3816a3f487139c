//! What only a SQLite subscriber has to mind.

mod restores;

use walrace_tests::Rig;

use crate::engines::{Engine, Subscriber};

#[test]
fn a_value_that_would_change_is_a_stop() {
    let mut rig =
        Rig::new("CREATE TABLE t(id int PRIMARY KEY, code text, f float8); INSERT INTO t VALUES (1, '7', 'Infinity');");
    let db = Subscriber::of(Engine::Sqlite, &mut rig, "CREATE TABLE t(id INTEGER PRIMARY KEY, code INTEGER, f REAL)");
    rig.start_live();
    for (row, column) in [("(2, '007', 0)", "code"), ("(3, '8', 'NaN')", "f")] {
        rig.publisher.sql(&format!("INSERT INTO t VALUES {row}"));
        let stop = rig.run(&["wait"]).exits(1).says(&[column, "mapping"]).stderr;
        let lsn = stop.split("--skip ").nth(1).unwrap().split_whitespace().next().unwrap();
        rig.run(&["resume", "s", "--skip", lsn]).exits(0);
    }
    rig.wait();
    assert_eq!(db.sql("SELECT * FROM t; SELECT count(*) FROM walrace_skipped"), "1|7|inf 2");
}

#[test]
fn a_replace_clause_loses_no_row_and_cutover_raises_the_counter() {
    let mut rig = Rig::new(
        "CREATE TABLE t(id serial PRIMARY KEY, v text); INSERT INTO t (v) VALUES ('a'); SELECT setval('t_id_seq', 50);",
    );
    let table =
        "CREATE TABLE t(id INTEGER PRIMARY KEY AUTOINCREMENT, v TEXT COLLATE NOCASE UNIQUE ON CONFLICT REPLACE)";
    let db = Subscriber::of(Engine::Sqlite, &mut rig, table);
    rig.start_live();
    rig.run(&["cutover", "s", "--quiet", "100ms"]).exits(0);
    assert_eq!(db.sql("SELECT seq FROM sqlite_sequence WHERE name = 't'"), "50");
    db.sql("UPDATE sqlite_sequence SET seq = 900");
    rig.run(&["cutover", "s", "--quiet", "100ms"]).exits(0);
    assert_eq!(db.sql("SELECT seq FROM sqlite_sequence WHERE name = 't'"), "900");
    rig.publisher.sql("INSERT INTO t (v) VALUES ('A')");
    rig.assert_stops(&["public.t"]);
    assert_eq!(db.sql("SELECT * FROM t"), "1|a");
}

#[test]
fn a_remedy_is_not_given_in_another_engines_sql() {
    let mut rig = Rig::new(crate::ONE_ROW);
    rig.publish();
    Subscriber::of(Engine::Sqlite, &mut rig, "CREATE TABLE t(id INTEGER PRIMARY KEY)");
    let report = rig.run(&["check"]).exits(1).stdout;
    assert!(report.contains("add it, with a type that holds text") && !report.contains("ALTER TABLE"), "{report}");
}

#[test]
fn decimals_compare_as_numbers_and_keep_every_digit() {
    let mut rig = Rig::new(
        "CREATE TABLE t(id numeric PRIMARY KEY, price numeric(15,2), whole numeric(18), wide numeric(40,2));
         CREATE TABLE own(id int PRIMARY KEY);
         INSERT INTO t VALUES (2.50, 2.99, 9, 2.99), (10, 9999999999999.99, 999999999999999999, 11), (11, 12, 10, -1);
         ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO own VALUES (1);",
    );
    let db = Subscriber::of(Engine::Sqlite, &mut rig, "CREATE TABLE own(id INTEGER PRIMARY KEY)");
    rig.start_live();
    for column in ["id", "price", "whole", "wide"] {
        db.assert_same(&rig, &format!("SELECT count(*) FROM t WHERE {column} > 9.5"));
    }
    let long = "12345678901234567890123.45";
    rig.publisher.sql(&format!(
        "ALTER TABLE t ALTER price TYPE numeric(30,2); ALTER TABLE own ADD n numeric DEFAULT {long};
         UPDATE t SET wide = {long} WHERE id = 2.5; UPDATE t SET price = 'NaN' WHERE id = 11"
    ));
    rig.wait();
    assert_eq!(
        db.sql("SELECT * FROM t ORDER BY price; SELECT n FROM own"),
        format!("2.5|2.99|9|{long} 10|9999999999999.99|999999999999999999|11 11|NaN|10|-1 {long}")
    );
    rig.publisher.sql("ALTER TABLE t ALTER wide TYPE text; DELETE FROM t WHERE id = 10");
    db.assert_same(&rig, "SELECT wide FROM t ORDER BY id");
    rig.run(&["verify", "s"]).exits(0);
}

#[test]
fn a_statement_finds_the_row_of_a_decimal_key() {
    let mut rig =
        Rig::new("CREATE TABLE t(id numeric PRIMARY KEY, v text); INSERT INTO t VALUES (1.50, 'here'), (20, 'here')");
    let db = Subscriber::of(Engine::Sqlite, &mut rig, "");
    let mapping = "[[table]]\nsource = 't'\n[table.on]\ndelete = \"UPDATE t SET v = 'gone' WHERE id = :old.id\"";
    std::fs::write(rig.folder().join("m.toml"), mapping).unwrap();
    rig.config.set("subscriptions.s", "mapping", "m.toml");
    rig.start_live();
    rig.publisher.sql("DELETE FROM t WHERE id = 1.5");
    rig.wait();
    assert_eq!(db.sql("SELECT * FROM t ORDER BY id"), "1.5|gone 20|here");
}
