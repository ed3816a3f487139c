//! Types and tables that MySQL and SQLite have no direct counterpart of.

use walrace_tests::Rig;

use crate::engines::{Engine, Subscriber};

on_engines! {
    [sqlite: Sqlite, mariadb: MariaDb]
    a_domain_counts_as_its_base_type,
    a_renamed_label_is_followed_inside_a_composite,
    a_value_that_does_not_fit_spoils_only_its_own_comparison,
    a_table_may_have_no_columns,
    the_widest_table_works_by_every_path,
}

fn a_domain_counts_as_its_base_type(engine: Engine) {
    let mut rig = Rig::new(
        r"CREATE DOMAIN amount AS int; CREATE DOMAIN flag AS bool; CREATE DOMAIN ratio AS float8; CREATE DOMAIN raw AS bytea;
          CREATE TABLE t(id amount PRIMARY KEY, ok flag, r ratio, b raw); CREATE TABLE own(id amount PRIMARY KEY, ok flag);
          INSERT INTO t VALUES (9, true, 9.5, '\x00ff'), (10, false, 10.5, '\x'); INSERT INTO own VALUES (1, true);",
    );
    let db = Subscriber::of(engine, &mut rig, "CREATE TABLE own(id varchar(9) PRIMARY KEY, ok text)");
    rig.start_live();
    rig.publisher
        .sql("ALTER TABLE t ADD seen flag DEFAULT true; UPDATE t SET id = 11 WHERE id = 10; UPDATE own SET id = 2");
    db.assert_same(&rig, "SELECT max(id), max(r), sum(length(b)) FROM t");
    assert_eq!(db.sql("SELECT id, seen FROM t WHERE ok; SELECT * FROM own"), "9|1 2|t");
    rig.run(&["verify", "s"]).exits(0);
}

fn a_renamed_label_is_followed_inside_a_composite(engine: Engine) {
    let mut rig = Rig::new(
        "CREATE TYPE mood AS ENUM ('sad', 'fine'); CREATE TYPE entry AS (m mood, note text);
         CREATE TABLE t(id int PRIMARY KEY, e entry, es entry[]);
         INSERT INTO t VALUES (1, '(sad,sad)', ARRAY['(sad,x)'::entry]);",
    );
    let db = Subscriber::of(engine, &mut rig, "");
    rig.start_live();
    rig.publisher.sql("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'");
    db.assert_same(&rig, "SELECT e, es FROM t");
}

fn a_value_that_does_not_fit_spoils_only_its_own_comparison(engine: Engine) {
    let mut rig = Rig::new(
        "CREATE TABLE a(id int PRIMARY KEY, v float8); INSERT INTO a VALUES (1, 1), (2, 'NaN');
         CREATE TABLE b(id int PRIMARY KEY); INSERT INTO b VALUES (4711);",
    );
    rig.config.set("subscriptions.s", "initial", "none");
    let _db = Subscriber::of(engine, &mut rig, "");
    rig.start_live();
    let report = rig.run(&["verify", "s", "a", "b"]).exits(3).text();
    assert!(report.contains("in a mapping") && report.contains("(4711)"), "{report}");
}

fn a_table_may_have_no_columns(engine: Engine) {
    let mut rig = Rig::new(
        "CREATE TABLE t(id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b');
         CREATE TABLE bare(); INSERT INTO bare SELECT FROM generate_series(1, 30); ALTER TABLE bare REPLICA IDENTITY FULL;",
    );
    let db = Subscriber::of(engine, &mut rig, "");
    rig.start_live();
    let counts = "SELECT (SELECT count(*) FROM t), (SELECT count(*) FROM bare)";
    rig.publisher.sql(
        "ALTER TABLE t DROP id, DROP v; INSERT INTO t DEFAULT VALUES;
         DELETE FROM bare WHERE ctid IN (SELECT ctid FROM bare LIMIT 20)",
    );
    db.assert_same(&rig, counts);
    db.sql("DELETE FROM t; INSERT INTO bare SELECT * FROM bare");
    rig.run(&["verify", "s"]).exits(3);
    rig.run(&["verify", "s", "--repair"]).exits(0);
    db.assert_same(&rig, counts);
    for change in ["ADD n int DEFAULT 7", "DROP n, ADD m int DEFAULT 8"] {
        rig.publisher.sql(&format!("ALTER TABLE t {change}; INSERT INTO t DEFAULT VALUES"));
        db.assert_same(&rig, "SELECT * FROM t");
    }
}

/// Some columns have large values, which an update leaves out.
fn the_widest_table_works_by_every_path(engine: Engine) {
    let width = if engine == Engine::Sqlite { 1597 } else { 1009 };
    let each = |step, spell: fn(usize) -> String| (0..width).step_by(step).map(spell).collect::<String>();
    let columns = each(1, |n| format!(", c{n} {}", if n % 2 == 0 { "text" } else { "smallint" }));
    let mut rig = Rig::new(&format!(
        "CREATE TABLE t(id int PRIMARY KEY, u int UNIQUE DEFERRABLE, v int{columns}); ALTER TABLE t ALTER v SET NOT NULL{};
         INSERT INTO t (id, u, v{}) SELECT g, g, 0{} FROM generate_series(1, 14) g;
         CREATE TABLE bag AS TABLE t; CREATE TABLE indexed AS TABLE t; CREATE INDEX ON indexed (u);
         ALTER TABLE bag REPLICA IDENTITY FULL; ALTER TABLE indexed REPLICA IDENTITY FULL;",
        each(100, |n| format!(", ALTER c{n} SET STORAGE EXTERNAL")),
        each(100, |n| format!(", c{n}")),
        each(100, |_| ", repeat('x', 2100)".to_owned()),
    ));
    let db = Subscriber::of(engine, &mut rig, "");
    rig.publish();
    rig.run(&["check"]).exits(0);
    let apply = rig.start_live().apply;
    let on_all = |sql: &str| ["t", "bag", "indexed"].map(|table| sql.replace('%', table)).join(";");
    let changes =
        on_all("UPDATE % SET v = v + 1; UPDATE % SET u = u + 1; DELETE FROM % WHERE id = (SELECT min(id) FROM %)");
    rig.publisher.sql(&changes);
    rig.wait();
    // Smaller batches make it park the rows of a bounded update.
    apply.kill();
    rig.config.set("subscriptions.s", "batch_size", "256KiB");
    rig.spawn(&["apply"]);
    rig.publisher.sql("UPDATE t SET u = u + 1");
    rig.wait();
    db.sql(&on_all("UPDATE % SET c1 = 1 WHERE id = 5; UPDATE % SET u = 0 WHERE id = 6; DELETE FROM % WHERE id = 7"));
    rig.run(&["verify", "s", "--repair"]).exits(0);
    for table in ["t", "bag", "indexed"] {
        db.assert_same(&rig, &format!("SELECT id, u, v, length(c1000), coalesce(c1, 0) FROM {table} ORDER BY id"));
    }
}
