//! The promises that every engine keeps, written once and run against each.

use std::fs;

use walrace_tests::{Rig, eventually};

use crate::bank;
use crate::engines::{Engine, Subscriber};

macro_rules! on_engines {
    ($engines:tt $($scenario:ident,)*) => {
        $(on_engines!(@one $scenario $engines);)*
    };
    (@one $scenario:ident [$($test:ident: $engine:ident),*]) => {
        mod $scenario {$(
            #[test]
            fn $test() {
                super::$scenario(super::Engine::$engine);
            }
        )*}
    };
}

mod readers;
mod restores;
mod resyncs;
mod rewording;
mod shapes;

on_engines! {
    [postgres: Postgres, sqlite: Sqlite, mariadb: MariaDb, clickhouse: ClickHouse]
    transactions_arrive_whole_and_once_through_crashes,
    random_changes_and_migrations_end_equal,
}

// These write to the subscriber's tables, which in ClickHouse only Walrace can.
on_engines! {
    [postgres: Postgres, sqlite: Sqlite, mariadb: MariaDb]
    a_row_is_not_mistaken_for_one_that_takes_over_its_identity,
    a_stale_epoch_commits_nothing,
    conflicts_follow_the_policy,
    a_renamed_label_can_be_followed_by_hand,
    statements_see_each_change_once_and_in_order,
    planted_differences_are_found_and_mended,
}

fn transactions_arrive_whole_and_once_through_crashes(engine: Engine) {
    let mut rig = Rig::new(bank::TABLES);
    let db = Subscriber::of(engine, &mut rig, "");
    let load = bank::start_transfers(&rig);
    for _ in 0..3 {
        rig.kill();
        rig.start_live();
        let target = rig.publisher.count("ledger") + 200;
        eventually("new transfers arrive", || {
            assert!(matches!(&*db.sql(bank::BALANCED), "t" | "1"), "a state that the publisher never had");
            db.sql("SELECT count(*) FROM ledger").parse::<u64>().unwrap() >= target
        });
    }
    rig.run(&["verify", "s"]).exits(0);
    assert_eq!(rig.run(&["cutover", "s"]).exits(1).says(&["still being written"]).stdout, "");
    load.stop();
    db.assert_same(&rig, "SELECT count(*), sum(payer * amount) FROM ledger");
    db.assert_same(&rig, "SELECT id, balance FROM account ORDER BY id");
}

/// The subscriber's unique keys are immediate where the engine has no other kind, and small batches cut the larger
/// transactions into parts.
fn random_changes_and_migrations_end_equal(engine: Engine) {
    let mut random = crate::seeded();
    let mut rig = Rig::new(
        "CREATE TABLE t(id int PRIMARY KEY, u int UNIQUE DEFERRABLE, n int NOT NULL, big text, c0 int);
         ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
         CREATE TABLE bag(a int, b text); ALTER TABLE bag REPLICA IDENTITY FULL;
         INSERT INTO t SELECT g, g, 0, repeat(md5(g::text), 100), g FROM generate_series(1, 40) g;",
    );
    rig.config.set("subscriptions.s", "batch_size", "8KiB");
    let db = Subscriber::of(engine, &mut rig, "");
    rig.start_live();
    let mut column = 0;
    for migration in 0..6 {
        let mut script = String::new();
        for _ in 0..25 {
            let (m, r) = (random.u32(2..6), random.u32(0..3));
            script += &match random.u32(0..10) {
                0 => "UPDATE t SET u = u + 1;".to_owned(),
                1 => "UPDATE t SET u = (SELECT min(u) + max(u) FROM t) - u;".to_owned(),
                2 => format!("UPDATE t SET n = n + 1 WHERE id % {m} = {r};"),
                3 => {
                    format!("UPDATE t SET id = id + (SELECT max(id) FROM t) WHERE id = (SELECT min(id) FROM t) + {r};")
                }
                4 => "INSERT INTO t (id, u, n, big) SELECT max(id) + 1, max(u) + 1, 0, 'small' FROM t;".to_owned(),
                5 => format!("DELETE FROM t WHERE id = (SELECT min(id) + {m} FROM t);"),
                6 => format!("INSERT INTO bag SELECT g % {m}, nullif(g % 2, 0) FROM generate_series(1, 20) g;"),
                7 => format!("UPDATE bag SET a = a + 1 WHERE ctid IN (SELECT ctid FROM bag LIMIT {m});"),
                8 => format!("DELETE FROM bag WHERE ctid IN (SELECT ctid FROM bag WHERE a = {r} LIMIT {m});"),
                _ if r == 0 => "BEGIN; TRUNCATE bag; INSERT INTO bag VALUES (1, 'x'), (1, 'x'); COMMIT;".to_owned(),
                _ => format!("UPDATE t SET c{column} = {m} WHERE id % 2 = 0;"),
            };
        }
        let old = column;
        column += u32::from(migration < 2);
        script += &match migration {
            0 => format!("ALTER TABLE t RENAME c{old} TO c{column};"),
            1 => format!("ALTER TABLE t DROP c{old}, ADD c{column} int DEFAULT 7;"),
            2 => format!("ALTER TABLE t ALTER c{column} TYPE bigint USING c{column} * 10000000000;"),
            3 => "ALTER TABLE t ALTER n DROP NOT NULL; UPDATE t SET n = NULL WHERE id % 5 = 0;".to_owned(),
            4 => "ALTER TABLE t ADD lucky int DEFAULT random() * 1000;".to_owned(),
            _ => "ALTER TABLE bag RENAME TO sack; INSERT INTO sack VALUES (0, 'last');".to_owned(),
        };
        rig.publisher.sql(&script);
        db.assert_same(&rig, &format!("SELECT id, u, n, length(big), c{column} FROM t ORDER BY id"));
    }
    db.assert_same(&rig, "SELECT sum(id * lucky) FROM t");
    db.assert_same(&rig, "SELECT a, count(*), count(b) FROM sack GROUP BY a ORDER BY a");
    rig.run(&["verify", "s"]).exits(0);
}

/// The subscriber has no key on `id`, so it would let two rows share one for a moment.
fn a_row_is_not_mistaken_for_one_that_takes_over_its_identity(engine: Engine) {
    let mut rig = Rig::new(
        "CREATE TABLE t(id int PRIMARY KEY, u int UNIQUE, v text);
         INSERT INTO t VALUES (0, 0, 'gone'), (1, 1, 'follows'), (2, 2, 'leads');",
    );
    let db = Subscriber::of(engine, &mut rig, "CREATE TABLE t(id int, u int UNIQUE, v text, own int)");
    rig.start_live();
    rig.publisher.sql("DELETE FROM t WHERE id = 0");
    rig.wait();
    // With room at the table's start, a scan meets an updated row before the others.
    db.sql(if engine == Engine::Postgres { "VACUUM t" } else { "" });
    rig.publisher.sql("BEGIN; UPDATE t SET id = 3, u = 3 WHERE id = 2; UPDATE t SET id = 2 WHERE id = 1; COMMIT");
    db.assert_same(&rig, "SELECT id, u, v FROM t ORDER BY id");
}

/// As if another instance had taken the lease while this one's connections stayed up.
fn a_stale_epoch_commits_nothing(engine: Engine) {
    let mut rig = Rig::new("CREATE TABLE entry(n int)");
    let db = Subscriber::of(engine, &mut rig, "");
    let apply = rig.start_live().apply;
    let books = if engine == Engine::Postgres { "walrace.subscription" } else { "walrace_subscription" };
    db.sql(&format!("UPDATE {books} SET epoch = epoch + 1"));
    rig.publisher.sql("INSERT INTO entry VALUES (1)");
    apply.await_log(&["another instance has taken"]);
    db.assert_same(&rig, "SELECT n FROM entry");
}

fn a_renamed_label_can_be_followed_by_hand(engine: Engine) {
    let mut rig = Rig::new(
        "CREATE TYPE mood AS ENUM ('sad', 'fine'); CREATE TABLE t(id int PRIMARY KEY, m mood); INSERT INTO t VALUES (1, 'sad')",
    );
    rig.config.set("subscriptions.s", "on_schema_change", "stop");
    let db = Subscriber::of(engine, &mut rig, "");
    rig.start_live();
    rig.publisher.sql("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'");
    let stop = rig.try_wait(&[]).exits(1).says(&["on_schema_change"]).stderr;
    db.sql(&stop.lines().filter(|line| line.ends_with(';')).collect::<String>());
    rig.run(&["resume", "s"]).exits(0);
    db.assert_same(&rig, "SELECT id, m FROM t");
}

fn conflicts_follow_the_policy(engine: Engine) {
    let mut rig = Rig::new("CREATE TABLE t(id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b');");
    let db = Subscriber::of(engine, &mut rig, "");
    let mut apply = rig.start_live().apply;
    db.sql("INSERT INTO t VALUES (4, 'local'), (6, 'local'); DELETE FROM t WHERE id < 3");
    rig.publisher
        .sql("INSERT INTO t VALUES (3, 'c'); INSERT INTO t VALUES (4, 'd'); UPDATE t SET v = 'A' WHERE id = 1");
    rig.assert_stops(&["public.t", "source transaction"]);
    let rows = || db.sql("SELECT id, v FROM t ORDER BY id");
    assert_eq!(rows(), "3|c 4|local 6|local");

    for (policy, changes, wanted) in [
        ("overwrite", "", "1|A 3|c 4|d 6|local"),
        (
            "skip",
            "INSERT INTO t VALUES (5, 'e'), (6, 'f'); UPDATE t SET v = 'B' WHERE id = 2",
            "1|A 3|c 4|d 5|e 6|local",
        ),
    ] {
        apply.kill();
        rig.config.set("subscriptions.s", "on_conflict", policy);
        apply = rig.spawn(&["apply"]);
        rig.publisher.sql(changes);
        rig.wait();
        assert_eq!(rows(), wanted, "{policy}");
    }
    let skipped = if engine == Engine::Postgres { "walrace.skipped" } else { "walrace_skipped" };
    assert_eq!(db.sql(&format!("SELECT op FROM {skipped} ORDER BY id")), "insert update");
}

fn statements_see_each_change_once_and_in_order(engine: Engine) {
    let mut rig = Rig::new(
        "CREATE TABLE t(pk int PRIMARY KEY, uq int UNIQUE DEFERRABLE, rg int); ALTER TABLE t REPLICA IDENTITY FULL;
         INSERT INTO t VALUES (1, 1, 1), (2, 2, 1), (3, 9, -1);",
    );
    let db = Subscriber::of(
        engine,
        &mut rig,
        "CREATE TABLE t(pk int PRIMARY KEY, uq int UNIQUE); CREATE TABLE calls(n int, what varchar(9), pk int)",
    );
    let note = |row| format!("INSERT INTO calls SELECT count(*), :meta.op, {row} FROM calls");
    let mapping = format!(
        "[[table]]\nsource = 't'\nwhere = 'rg > 0'\ndrop = ['rg']\n[table.on]\n\
         insert = ['INSERT INTO t VALUES (:pk, :uq)', '{}']\n\
         update = ['UPDATE t SET uq = :uq WHERE pk = :old.pk', '{}']\n\
         delete = ['DELETE FROM t WHERE pk = :old.pk', '{}']",
        note(":pk"),
        note(":pk"),
        note(":old.pk"),
    );
    fs::write(rig.folder().join("mapping.toml"), mapping).unwrap();
    rig.config.set("subscriptions.s", "mapping", "mapping.toml");
    rig.start_live().apply.kill();
    rig.publisher.sql(
        "UPDATE t SET uq = uq + 1 WHERE pk < 3; UPDATE t SET uq = 5 WHERE pk = 2; UPDATE t SET rg = 1 WHERE pk = 3",
    );
    rig.spawn(&["apply"]);
    rig.wait();
    assert_eq!(
        db.sql("SELECT what, pk FROM calls ORDER BY n"),
        "insert|1 insert|2 delete|1 delete|2 insert|1 insert|2 update|2 insert|3"
    );
    db.assert_same(&rig, "SELECT pk, uq FROM t ORDER BY pk");
}

fn planted_differences_are_found_and_mended(engine: Engine) {
    let mut rig = Rig::new(
        "CREATE TABLE t(id int PRIMARY KEY, u int UNIQUE, v text, n numeric(8,2), at timestamptz, b bytea, ok bool, f float8);
         INSERT INTO t SELECT g, g, 'é' || g, g / 4.0, now(), '\\x00ff', g % 2 = 0, g / 3.0 FROM generate_series(1, 50) g;
         CREATE TABLE bag(a int); ALTER TABLE bag REPLICA IDENTITY FULL; INSERT INTO bag VALUES (1), (1), (2), (NULL);",
    );
    rig.config.set("subscriptions.s", "batch_size", "1");
    let db = Subscriber::of(engine, &mut rig, "");
    rig.start_live();
    rig.run(&["verify", "s"]).exits(0);
    db.sql(
        "DELETE FROM t WHERE id = 1; INSERT INTO t (id) VALUES (99); UPDATE t SET v = 'É2' WHERE id = 2;
         UPDATE t SET u = 1 WHERE id = 3; DELETE FROM bag WHERE a IS NULL; INSERT INTO bag VALUES (1)",
    );
    let report: serde_json::Value = serde_json::from_str(&rig.run(&["verify", "s", "--json"]).exits(3).stdout).unwrap();
    let counts =
        |table: &serde_json::Value| ["missing", "extra", "different"].map(|kind| table[kind]["rows"].as_u64().unwrap());
    assert_eq!(report["tables"].as_array().unwrap().iter().map(counts).collect::<Vec<_>>(), [[1, 1, 2], [1, 1, 0]]);
    rig.run(&["verify", "s", "--repair"]).exits(0);
    db.assert_same(&rig, "SELECT id, u, v, round(n * 100) FROM t ORDER BY id");
    db.assert_same(&rig, "SELECT count(*), count(a), sum(a) FROM bag");
}
