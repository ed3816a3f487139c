//! Later indexes, keys that move, and views under partitioned tables' names.

use walrace_tests::Rig;

use crate::engines::{Engine, Subscriber};

on_engines! {
    [mapped_postgres: Postgres, sqlite: Sqlite, mariadb: MariaDb]
    indexes_come_and_go,
    a_key_moves_to_another_column,
    a_key_moves_while_nothing_runs,
    a_key_moves_to_a_column_that_is_added_and_filled_in_the_same_transaction,
    an_archive_gets_no_later_unique_index,
    an_index_that_cannot_be_built_is_no_stop,
    a_subscription_with_no_record_of_indexes_gains_them,
}

on_engines! {
    [sqlite: Sqlite, mariadb: MariaDb]
    a_view_follows_partitions_and_their_columns,
    a_view_takes_no_name_of_the_users_and_gives_way_to_a_table,
    generated_columns_of_ones_own_are_compared,
}

on_engines! {
    [sqlite: Sqlite]
    a_view_may_have_many_partitions,
}

on_engines! {
    [mariadb: MariaDb]
    a_later_unique_index_does_not_limit_text,
    a_reader_delays_an_index_and_not_the_rows,
}

const SALES: &str = "
    CREATE TABLE sale(id int PRIMARY KEY, v int, note text) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF sale FOR VALUES FROM (0) TO (10);
    CREATE TABLE high PARTITION OF sale FOR VALUES FROM (10) TO (20) PARTITION BY LIST (id);
    CREATE TABLE eleven PARTITION OF high FOR VALUES IN (11);
    INSERT INTO sale VALUES (1, 1, 'a'), (11, 2, 'b');";

/// Table `t`, which on PostgreSQL goes through a mapping.
fn started(engine: Engine, setup: &str) -> (Rig, Subscriber) {
    let mut rig = Rig::new(setup);
    if engine == Engine::Postgres {
        rig.set_mapping("[[table]]\nsource = \"public.t\"\nwhere = \"true\"");
    }
    let db = Subscriber::of(engine, &mut rig, "");
    rig.start_live();
    (rig, db)
}

/// Waits. Each index of `t` is its columns, after a `!` if it is unique.
#[track_caller]
fn indexes(rig: &Rig, db: &Subscriber) -> String {
    rig.wait();
    let found = db.sql(match db {
        Subscriber::ClickHouse(_) => unreachable!("it has no indexes"),
        Subscriber::Postgres(_) => {
            "SELECT concat(CASE WHEN indisunique THEN '!' END, string_agg(attname, ',' ORDER BY attnum)) FROM pg_index
             JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
             WHERE indrelid = 't'::regclass GROUP BY indexrelid, indisunique"
        }
        Subscriber::Sqlite(_) => {
            "SELECT iif(i.\"unique\", '!', '') || group_concat(c.name)
             FROM pragma_index_list('t') i, pragma_index_info(i.name) c GROUP BY i.name"
        }
        Subscriber::MariaDb(_) => {
            "SELECT CONCAT(IF(non_unique, '', '!'), GROUP_CONCAT(column_name ORDER BY seq_in_index))
             FROM information_schema.statistics WHERE table_schema = DATABASE() AND table_name = 't' GROUP BY index_name, non_unique"
        }
    });
    let mut found: Vec<_> = found.split(' ').collect();
    found.sort_unstable();
    found.join(" ")
}

#[track_caller]
fn assert_not_copied_again(rig: &Rig) {
    assert!(!rig.logs().contains("reconcil"), "{}", rig.logs());
}

fn indexes_come_and_go(engine: Engine) {
    let (rig, db) = started(
        engine,
        "CREATE TABLE t(id int PRIMARY KEY, a int, b int, c varchar(9), d int); CREATE INDEX first ON t(a);
         INSERT INTO t VALUES (1, 1, 1, 'x', 1), (2, 2, 2, 'y', 2)",
    );
    db.sql("CREATE INDEX own ON t(d)");
    rig.publisher.sql(
        "BEGIN; UPDATE t SET a = 7; CREATE UNIQUE INDEX once ON t(b); CREATE INDEX two ON t(a, c); COMMIT;
         CREATE INDEX ON t(lower(c)); CREATE INDEX ON t(c) WHERE a > 0;",
    );
    assert_eq!(indexes(&rig, &db), "!b !id a a,c d");
    rig.publisher.sql("ALTER INDEX two RENAME TO pair; ALTER TABLE t RENAME b TO e; UPDATE t SET e = e + 10");
    assert_eq!(indexes(&rig, &db), "!e !id a a,c d");
    rig.publisher.sql("ALTER TABLE t ALTER c TYPE text; INSERT INTO t VALUES (3, 3, 3, repeat('z', 999), 3)");
    assert_eq!(indexes(&rig, &db), "!e !id a a,c d");
    rig.publisher.sql("DROP INDEX first, once; ALTER TABLE t DROP c");
    assert_eq!(indexes(&rig, &db), "!id d");
    rig.publisher.sql("UPDATE t SET e = 0");
    db.assert_same(&rig, "SELECT * FROM t ORDER BY id");
    assert_not_copied_again(&rig);
}

fn a_key_moves_to_another_column(engine: Engine) {
    move_key(engine, false);
}

fn a_key_moves_while_nothing_runs(engine: Engine) {
    move_key(engine, true);
}

fn a_key_moves_to_a_column_that_is_added_and_filled_in_the_same_transaction(engine: Engine) {
    let (rig, db) = started(engine, "CREATE TABLE t(id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 2)");
    rig.publisher.sql(
        "BEGIN; ALTER TABLE t ADD wide bigint; UPDATE t SET wide = id + 10;
         ALTER TABLE t DROP CONSTRAINT t_pkey, ALTER id DROP NOT NULL;
         ALTER TABLE t RENAME id TO narrow; ALTER TABLE t RENAME wide TO id; ALTER TABLE t ADD PRIMARY KEY (id); COMMIT;
         UPDATE t SET v = v + 1, narrow = 7; INSERT INTO t(id, v) VALUES (5000000000, 3)",
    );
    db.assert_same(&rig, "SELECT id, narrow, v FROM t ORDER BY id");
    assert_eq!(indexes(&rig, &db), "!id");
}

fn move_key(engine: Engine, is_down: bool) {
    let (rig, db) = started(engine, "CREATE TABLE t(id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 2)");
    rig.publisher.sql("ALTER TABLE t ADD wide bigint; UPDATE t SET wide = id; CREATE UNIQUE INDEX next ON t(wide)");
    assert_eq!(indexes(&rig, &db), "!id !wide");
    is_down.then(|| rig.kill());
    rig.publisher.sql(
        "BEGIN; ALTER TABLE t DROP CONSTRAINT t_pkey, ALTER id DROP NOT NULL;
         ALTER TABLE t RENAME id TO narrow; ALTER TABLE t RENAME wide TO id;
         ALTER TABLE t ADD CONSTRAINT t_pkey PRIMARY KEY USING INDEX next; COMMIT;",
    );
    (!is_down).then(|| rig.wait());
    rig.publisher.sql("UPDATE t SET v = v + 1, narrow = 7; INSERT INTO t(id, v) VALUES (5000000000, 3)");
    is_down.then(|| rig.start());
    db.assert_same(&rig, "SELECT id, narrow, v FROM t ORDER BY id");
    let found = indexes(&rig, &db);
    assert!(found.split(' ').all(|index| index == "!id"), "{found}");
    rig.publisher.sql("ALTER TABLE t DROP narrow; DELETE FROM t WHERE id = 1");
    db.assert_same(&rig, "SELECT id, v FROM t ORDER BY id");
    assert_not_copied_again(&rig);
}

fn an_archive_gets_no_later_unique_index(engine: Engine) {
    let (rig, db) = started(
        engine,
        "CREATE TABLE t(id int PRIMARY KEY, a int, b int); CREATE PUBLICATION p FOR TABLE t WITH (publish = 'insert')",
    );
    rig.publisher.sql("CREATE UNIQUE INDEX ON t(a); CREATE INDEX ON t(b); INSERT INTO t VALUES (1, 1, 1)");
    assert_eq!(indexes(&rig, &db), "!id b");
    rig.publisher.sql("DELETE FROM t; INSERT INTO t VALUES (2, 1, 1)");
    rig.wait();
    assert_eq!(db.sql("SELECT count(*) FROM t"), "2");
}

fn an_index_that_cannot_be_built_is_no_stop(engine: Engine) {
    let (rig, db) = started(engine, "CREATE TABLE t(id int PRIMARY KEY, a int); INSERT INTO t VALUES (1, 1)");
    db.sql("INSERT INTO t VALUES (9, 1)");
    rig.publisher.sql("CREATE UNIQUE INDEX once ON t(a); INSERT INTO t VALUES (2, 2)");
    assert_eq!(indexes(&rig, &db), "!id");
    assert!(rig.run(&["check"]).exits(0).stdout.contains("public.t lacks the publisher's index once"));
    db.sql("DELETE FROM t WHERE id = 9");
    rig.kill();
    rig.start();
    assert_eq!(indexes(&rig, &db), "!a !id");
    assert!(!rig.run(&["check"]).exits(0).stdout.contains("lacks"));
}

/// The release followed the definitions, and built no later index. An index that the user drops stays dropped.
fn a_subscription_with_no_record_of_indexes_gains_them(engine: Engine) {
    let (rig, db) = started(engine, "CREATE TABLE t(id int PRIMARY KEY, a int); CREATE INDEX i ON t(a)");
    rig.kill();
    let (drop, forget) = match engine {
        Engine::ClickHouse => unreachable!("it has no indexes"),
        Engine::Postgres => ("DROP INDEX i", "walrace.ledger SET value = value::jsonb - 'indexes'"),
        Engine::Sqlite => ("DROP INDEX \"t:i\"", "walrace_ledger SET value = json_remove(value, '$.indexes')"),
        Engine::MariaDb => {
            ("DROP INDEX i ON t", "walrace_ledger SET value = JSON_REMOVE(value, '$.indexes') WHERE subscription <> ''")
        }
    };
    db.sql(drop);
    rig.start();
    assert_eq!(indexes(&rig, &db), "!id");
    rig.kill();
    db.sql(&format!("UPDATE {forget}"));
    rig.start();
    assert_eq!(indexes(&rig, &db), "!id a");
    assert_not_copied_again(&rig);
}

fn a_later_unique_index_does_not_limit_text(engine: Engine) {
    let (rig, db) = started(engine, "CREATE TABLE t(id int PRIMARY KEY, a text)");
    rig.publisher.sql("CREATE UNIQUE INDEX once ON t(a)");
    assert_eq!(indexes(&rig, &db), "!id a");
    rig.publisher.sql("INSERT INTO t VALUES (1, repeat('a', 2000)); DROP INDEX once");
    assert_eq!(indexes(&rig, &db), "!id");
    db.assert_same(&rig, "SELECT length(a) FROM t");
}

fn a_reader_delays_an_index_and_not_the_rows(engine: Engine) {
    let (rig, db) = started(engine, "CREATE TABLE t(id int PRIMARY KEY, a int); INSERT INTO t VALUES (1, 1)");
    let Subscriber::MariaDb(server) = &db else { unreachable!() };
    let reader = server.background("BEGIN; SELECT * FROM t; SELECT SLEEP(600);");
    let sleeper = "FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'SELECT SLEEP%'";
    walrace_tests::eventually("the reader has the table", || db.sql(&format!("SELECT count(*) {sleeper}")) == "1");
    rig.publisher.sql("CREATE INDEX ON t(a)");
    rig.assert_times_out(&["waits for a lock on table t"]);
    rig.publisher.sql("INSERT INTO t VALUES (2, 2)");
    walrace_tests::eventually("the row arrives", || db.sql("SELECT count(*) FROM t") == "2");
    db.sql(&format!("KILL {}", db.sql(&format!("SELECT id {sleeper}"))));
    drop(reader);
    assert_eq!(indexes(&rig, &db), "!id a");
}

fn a_view_follows_partitions_and_their_columns(engine: Engine) {
    let (rig, db) = started(engine, SALES);
    db.assert_same(&rig, "SELECT id, v, note FROM high");
    db.sql("CREATE VIEW report AS SELECT count(id) AS sales FROM sale");
    for migration in [
        "CREATE TABLE more PARTITION OF sale FOR VALUES FROM (20) TO (30); INSERT INTO sale VALUES (21, 3, 'c')",
        "ALTER TABLE sale ADD size int DEFAULT 4; ALTER TABLE sale RENAME v TO w; UPDATE sale SET w = 5 WHERE id = 1",
        "ALTER TABLE sale DROP note",
        "ALTER TABLE sale ALTER w TYPE text",
        "ALTER TABLE low RENAME TO lowest",
        "ALTER TABLE sale DETACH PARTITION lowest",
        "DROP TABLE high",
    ] {
        println!("{migration}");
        rig.publisher.sql(migration);
        db.assert_same(&rig, "SELECT * FROM sale ORDER BY id");
    }
    assert_eq!(db.sql("SELECT * FROM report"), "1");
    assert!(!rig.run(&["verify", "s"]).exits(0).stdout.contains("not compared"));
    // The name is free again.
    db.sql("CREATE TABLE high(id int)");

    rig.kill();
    db.sql("DROP VIEW sale");
    assert!(rig.run(&["check"]).exits(0).stdout.contains("partitions of public.sale: it is missing"));
    rig.start();
    db.assert_same(&rig, "SELECT * FROM sale");
}

fn a_view_takes_no_name_of_the_users_and_gives_way_to_a_table(engine: Engine) {
    let mut rig = Rig::new(SALES);
    let db = Subscriber::of(engine, &mut rig, "CREATE VIEW high AS SELECT 'mine' AS id");
    rig.start_live();
    assert_eq!(db.sql("SELECT id FROM high"), "mine");
    assert!(rig.run(&["check"]).exits(0).stdout.contains("public.high: something else has its name"));
    assert!(rig.run(&["verify", "s"]).exits(0).stdout.contains("public.high: something else has its name"));
    rig.publisher.sql("DROP TABLE sale; CREATE TABLE sale(id int PRIMARY KEY); INSERT INTO sale VALUES (7)");
    db.assert_same(&rig, "SELECT * FROM sale");
    assert_eq!(db.sql("SELECT id FROM high"), "mine");
}

fn a_view_may_have_many_partitions(engine: Engine) {
    let (rig, db) = started(
        engine,
        "CREATE TABLE sale(id int, v int) PARTITION BY LIST (id);
         SELECT format('CREATE TABLE p%s PARTITION OF sale FOR VALUES IN (%1$s)', g) FROM generate_series(1, 510) g \\gexec
         INSERT INTO sale SELECT g, g FROM generate_series(1, 510) g",
    );
    db.assert_same(&rig, "SELECT count(*), sum(v) FROM sale");
}

fn generated_columns_of_ones_own_are_compared(engine: Engine) {
    let mut rig = Rig::new(
        "CREATE TABLE t(id int PRIMARY KEY, a int, b int GENERATED ALWAYS AS (abs(a)) STORED); INSERT INTO t VALUES (1, 1)",
    );
    let own = "CREATE TABLE t(id int PRIMARY KEY, a int, b int GENERATED ALWAYS AS (a) STORED)";
    let _db = Subscriber::of(engine, &mut rig, own);
    rig.start_live();
    assert!(!rig.run(&["verify", "s"]).exits(0).stdout.contains("left out"));
    rig.publisher.sql("INSERT INTO t VALUES (2, -2)");
    assert!(rig.run(&["verify", "s"]).exits(3).stdout.contains("1 different, such as (2)"));
}
