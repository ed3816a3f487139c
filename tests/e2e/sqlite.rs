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
