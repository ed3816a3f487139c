//! DDL that changes how rows read, and rewrites none.

use walrace_tests::Rig;

use crate::engines::{Engine, Subscriber};

on_engines! {
    [postgres: Postgres, sqlite: Sqlite, mariadb: MariaDb, clickhouse: ClickHouse]
    labels_may_take_each_others_names,
    a_new_label_may_lose_its_name_before_a_reading_sees_it,
    a_type_may_give_the_same_bytes_another_text,
}

on_engines! {
    [sqlite: Sqlite, mariadb: MariaDb, clickhouse: ClickHouse]
    a_label_may_be_written_under_a_passing_name,
}

const TABLES: &str = "
    CREATE TYPE e AS ENUM ('a', 'b'); CREATE TABLE t(id int PRIMARY KEY, e e); CREATE TABLE u(LIKE t INCLUDING ALL);
    INSERT INTO t VALUES (1, 'a'), (2, 'b'); INSERT INTO u TABLE t";
const ROWS: &str = "SELECT * FROM (SELECT id, e FROM t UNION ALL SELECT -id, e FROM u) AS together ORDER BY 1";

fn labels_may_take_each_others_names(engine: Engine) {
    let mut rig = Rig::new(TABLES);
    let db = Subscriber::of(engine, &mut rig, "");
    rig.start_live();
    let rename = |from, to| format!("ALTER TYPE e RENAME VALUE '{from}' TO '{to}';");
    let migrations = [
        rename("a", "z") + &rename("b", "a") + &rename("z", "b"),
        rename("a", "old") + "ALTER TYPE e ADD VALUE 'a';",
        rename("b", "c") + &rename("a", "b") + &rename("old", "a"),
    ];
    for (id, migration) in (3..).zip(migrations) {
        rig.publisher.sql(&format!("BEGIN; {migration} COMMIT; INSERT INTO t VALUES ({id}, 'a')"));
        db.assert_same(&rig, ROWS);
        if engine == Engine::Postgres {
            db.assert_same(&rig, "SELECT enum_range(NULL::e)");
        }
    }
}

fn a_label_may_be_written_under_a_passing_name(engine: Engine) {
    let mut rig = Rig::new(TABLES);
    let db = Subscriber::of(engine, &mut rig, "");
    rig.start_live();
    rig.publisher.sql(
        "BEGIN; ALTER TYPE e RENAME VALUE 'a' TO 'z'; INSERT INTO t VALUES (3, 'z');
         ALTER TYPE e RENAME VALUE 'z' TO 'a'; COMMIT",
    );
    db.assert_same(&rig, ROWS);
}

fn a_new_label_may_lose_its_name_before_a_reading_sees_it(engine: Engine) {
    let mut rig = Rig::new(TABLES);
    let db = Subscriber::of(engine, &mut rig, "");
    let mut capture = rig.start_live().capture;
    for (id, then) in [(3, ""), (4, "ALTER TYPE e ADD VALUE 'new'")] {
        capture.kill();
        rig.publisher.sql("ALTER TYPE e ADD VALUE 'new'");
        rig.publisher.sql(&format!("INSERT INTO t VALUES ({id}, 'new')"));
        rig.publisher.sql(&format!("ALTER TYPE e RENAME VALUE 'new' TO 'label {id}'; {then}"));
        capture = rig.spawn(&["capture"]);
        db.assert_same(&rig, ROWS);
    }
}

fn a_type_may_give_the_same_bytes_another_text(engine: Engine) {
    let mut rig = Rig::new(
        "CREATE TABLE t(id int PRIMARY KEY, address cidr, n oid); INSERT INTO t VALUES (1, '10.0.0.1/32', 4000000000)",
    );
    let db = Subscriber::of(engine, &mut rig, "");
    rig.start_live();
    for change in ["address TYPE inet", "n TYPE int"] {
        rig.publisher.sql(&format!("ALTER TABLE t ALTER {change}"));
        db.assert_same(&rig, "SELECT address, n FROM t");
    }
}

#[test]
fn labels_that_are_renumbered_are_no_doubt() {
    let rig = Rig::new(&format!("{TABLES}; CREATE PUBLICATION p FOR TABLE t WITH (publish = 'insert')"));
    rig.start_live();
    rig.publisher.sql(&(0..30).map(|n| format!("ALTER TYPE e ADD VALUE 'v{n}' BEFORE 'b';")).collect::<String>());
    Subscriber::Postgres(rig.subscriber.clone()).assert_same(&rig, "SELECT enum_range(NULL::e)");
}

#[test]
fn labels_that_are_added_and_used_at_once_are_no_doubt() {
    let rig = Rig::new(
        r#"CREATE TYPE e AS ENUM ('a', '', 'NULL', 'empty', '{"(x, y]\'); CREATE TYPE span AS RANGE (subtype = e);
         CREATE DOMAIN some_e AS e[]; CREATE TYPE pair AS (note text, e e, all_e some_e, span span);
         CREATE TABLE t(id serial PRIMARY KEY, e e, pairs pair[], spans span_multirange);
         CREATE PUBLICATION p FOR TABLE t WITH (publish = 'insert')"#,
    );
    let write = "INSERT INTO t(e, pairs, spans)
        SELECT e, ARRAY[(e || '?', e, ARRAY[[e], [NULL::e]], span(e, NULL))::pair, (NULL, NULL, '{}', 'empty')::pair],
            span_multirange(span(e, e, '[]'))
        FROM unnest(enum_range(NULL::e)) e";
    rig.start_live().capture.kill();
    for step in
        [write, "ALTER TYPE e ADD VALUE 'b'; ALTER TYPE e ADD VALUE 'c'", write, "ALTER TYPE e ADD VALUE 'd'", write]
    {
        rig.publisher.sql(step);
    }
    rig.publisher.sql(
        "BEGIN; CREATE TYPE size AS ENUM ('s', 'm'); ALTER TABLE t ADD size size; INSERT INTO t(size) VALUES ('s'), ('m'); COMMIT",
    );
    rig.spawn(&["capture"]);
    Subscriber::Postgres(rig.subscriber.clone()).assert_same(&rig, "SELECT * FROM t ORDER BY id");
}

/// Capture is down, so the first reading that has the label also has the type's next name.
#[test]
fn an_enum_of_the_subscribers_own_follows_labels_that_no_definition_showed_in_time() {
    for migration in [
        "ALTER TYPE e ADD VALUE 'c'; INSERT INTO t VALUES (3, 'c'); ALTER TYPE e RENAME TO f",
        "ALTER TYPE e RENAME VALUE 'b' TO 'c'; INSERT INTO t VALUES (3, 'c'); ALTER TYPE e RENAME VALUE 'c' TO 'd'",
    ] {
        let rig = Rig::new(TABLES);
        rig.subscriber.sql("CREATE TYPE e AS ENUM ('a', 'b', 'own')");
        rig.start_live().capture.kill();
        rig.publisher.sql(migration);
        rig.spawn(&["capture"]);
        rig.assert_same();
    }
}
