//! What only a MySQL or MariaDB subscriber has to mind.

mod restores;
mod servers;

use walrace_tests::{MariaDb, Rig, eventually};

use crate::engines::{Engine, Subscriber};

const KEYED: &str = "CREATE TABLE t(id int PRIMARY KEY, v text);";

#[test]
fn batches_bounded_updates_and_repair_work_with_and_without_a_key() {
    let mut rig = Rig::new(
        "CREATE TABLE t(id int PRIMARY KEY, u int UNIQUE, k text UNIQUE, big text, n numeric, at timestamptz, b bytea);
         ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
         CREATE SCHEMA app; CREATE TABLE app.bag(a int, v text, f real); ALTER TABLE app.bag REPLICA IDENTITY FULL;
         INSERT INTO t SELECT n, n, 'k' || n, repeat('é', 2000), n / 8.0, now(), '\\x00ff' FROM generate_series(1, 2000) n;
         INSERT INTO app.bag SELECT n % 50, nullif(n % 3, 0), 0.1 FROM generate_series(1, 600) n;",
    );
    rig.config.set("subscriptions.s", "batch_size", "64KiB");
    let db = Subscriber::of(Engine::MariaDb, &mut rig, "");
    rig.start_live().apply.kill();
    rig.spawn(&["apply"]);
    for change in [
        "UPDATE t SET n = n + 1; DELETE FROM t WHERE id % 7 = 0",
        "BEGIN; UPDATE t SET u = -u; UPDATE t SET u = 1 - u; UPDATE t SET n = 0 WHERE id < 900; DELETE FROM t WHERE id < 50; COMMIT",
        "BEGIN; UPDATE t SET u = -u WHERE id < 70; UPDATE t SET u = -u - 1 WHERE id < 70; COMMIT",
        "INSERT INTO t (id, k) VALUES (0, 'K100'), (-1, 'k100 '); UPDATE t SET id = -2 WHERE id = 100",
        "DELETE FROM app.bag WHERE ctid IN (SELECT ctid FROM app.bag LIMIT 200); UPDATE app.bag SET a = a + 1 WHERE a < 20",
        "UPDATE app.bag SET v = 'one' WHERE ctid = (SELECT min(ctid) FROM app.bag)",
    ] {
        rig.publisher.sql(change);
        rig.wait();
    }
    let totals = "SELECT count(*), sum(id * u), sum(char_length(big)) FROM t";
    assert_eq!(db.sql(totals), rig.publisher.sql(totals));
    rig.run(&["verify", "s"]).exits(0);

    db.sql(
        "DELETE FROM t WHERE id = 101; UPDATE t SET k = 'K102' WHERE id = 102; UPDATE t SET n = 5 WHERE id = 103;
         INSERT INTO t (id) VALUES (9999); DELETE FROM app__bag WHERE a = 30 LIMIT 2;
         INSERT INTO app__bag SELECT * FROM app__bag WHERE a = 31 LIMIT 1",
    );
    let report = rig.run(&["verify", "s"]).exits(3).text();
    assert!(["(101)", "(102)", "(103)", "(9999)", "(30,", "(31,"].iter().all(|key| report.contains(key)), "{report}");
    rig.run(&["verify", "s", "--repair"]).exits(0);
    assert_eq!(db.sql("SELECT count(*) FROM app__bag; SHOW TABLES LIKE 'walrace_stage%'"), "400");
}

#[test]
fn schema_changes_are_followed_and_counters_advanced() {
    let mut rig = Rig::new(
        "CREATE TYPE mood AS ENUM ('ok', 'so so'); CREATE TABLE own(id serial PRIMARY KEY); SELECT setval('own_id_seq', 41);
         CREATE TABLE t(id int PRIMARY KEY, a text NOT NULL, b text, n int UNIQUE, m mood, ms mood[]);
         INSERT INTO t VALUES (1, 'a', 'b', 1, 'ok', '{ok,so so,ok}');",
    );
    let db = Subscriber::of(Engine::MariaDb, &mut rig, "CREATE TABLE own(id int AUTO_INCREMENT PRIMARY KEY)");
    rig.start_live();
    for change in [
        "ALTER TABLE t ADD c text DEFAULT 'it''s 🦭', ADD d numeric(5,2) DEFAULT 1.5, ALTER a DROP NOT NULL",
        "BEGIN; ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b; COMMIT",
        "ALTER TABLE t DROP CONSTRAINT t_n_key, ALTER n TYPE bigint",
        "ALTER TYPE mood RENAME VALUE 'ok' TO 'all, right'",
        "BEGIN; UPDATE t SET n = 2; ALTER TABLE t DROP d; UPDATE t SET n = 5000000000; COMMIT",
        "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (a)",
    ] {
        rig.publisher.sql(&format!("{change}; UPDATE t SET id = id + 1"));
        rig.wait();
        rig.run(&["verify", "s"]).exits(0);
    }
    assert_eq!(db.sql("SELECT a, b, c, n, m FROM t"), "b|a|it's 🦭|5000000000|all, right");
    rig.run(&["cutover", "s"]).exits(0);
    assert_eq!(db.sql("INSERT INTO own VALUES (); SELECT id >= 42 FROM own"), "1");
    db.sql("DELETE FROM own; ALTER TABLE own AUTO_INCREMENT = 900");
    rig.run(&["cutover", "s", "--quiet", "100ms"]).exits(0);
    assert_eq!(db.sql("INSERT INTO own VALUES (); SELECT id FROM own"), "900");
}

#[test]
fn a_loose_collation_never_finds_the_wrong_row() {
    let mut rig = Rig::new("CREATE TABLE t(k text PRIMARY KEY, v int); INSERT INTO t VALUES ('secret', 1), ('b', 1);");
    let db = Subscriber::of(Engine::MariaDb, &mut rig, "CREATE TABLE t(k varchar(20) PRIMARY KEY, v int)");
    rig.start_live();
    rig.run(&["check"]).exits(0);
    db.sql("UPDATE t SET k = 'B' WHERE k = 'b'");
    rig.publisher.sql("UPDATE t SET v = 2 WHERE k = 'b'");
    rig.assert_stops(&["no row to update"]);
    db.sql("UPDATE t SET k = 'b' WHERE k = 'B'");
    rig.run(&["resume", "s"]).exits(0);
    rig.publisher.sql("INSERT INTO t VALUES ('secret ', 3)");
    rig.assert_stops(&["Duplicate entry", "PRIMARY"]);
    assert_eq!(db.sql("SELECT * FROM t ORDER BY k"), "b|2 secret|1");
    assert!(!rig.logs().contains("secret"));
}

#[test]
fn a_value_that_would_change_is_a_stop() {
    let mut rig = Rig::new("CREATE TABLE t(n numeric, f float8, d date, at timestamp, c text, big text);");
    let db = Subscriber::of(
        Engine::MariaDb,
        &mut rig,
        "CREATE TABLE t(n decimal(5,2), f float, d date, at datetime, c char(3), big longtext)",
    );
    rig.start_live();
    for (column, value) in
        [("n", "1.005"), ("f", "0.1"), ("d", "'0044-03-15 BC'"), ("at", "'2026-01-01 00:00:00.5'"), ("c", "'a '")]
    {
        rig.publisher.sql(&format!("INSERT INTO t ({column}) VALUES ({value})"));
        let stop = rig.try_wait(&[]).exits(1).says(&[&format!("column `{column}`"), "mapping"]).stderr;
        let lsn = stop.split_once("--skip ").unwrap().1.split_whitespace().next().unwrap();
        rig.run(&["resume", "s", "--skip", lsn]).exits(0);
    }
    // Together they exceed a packet, and then one does alone.
    let packet = db.sql("SELECT @@max_allowed_packet");
    rig.publisher.sql(&format!("INSERT INTO t (big) SELECT repeat('x', {packet} / 3 + 1) FROM generate_series(1, 3)"));
    rig.publisher.sql(&format!("INSERT INTO t (big) VALUES (repeat('x', {packet} + 1))"));
    rig.assert_stops(&["SET GLOBAL max_allowed_packet"]);
    assert_eq!(db.sql("SELECT count(*) FROM t; SELECT count(*) FROM walrace_skipped"), "3 5");
}

#[test]
fn a_table_without_transactions_is_refused() {
    let mut rig = Rig::new(KEYED);
    let _db = Subscriber::of(Engine::MariaDb, &mut rig, "CREATE TABLE t(id int PRIMARY KEY, v text) ENGINE = MyISAM");
    rig.start();
    rig.assert_stops(&["MyISAM", "ALTER TABLE `t` ENGINE = InnoDB"]);
}

#[test]
fn a_procedure_cannot_commit() {
    let mut rig = Rig::new(KEYED);
    let db = Subscriber::of(
        Engine::MariaDb,
        &mut rig,
        "CREATE TABLE t(id int PRIMARY KEY, v text);\nDELIMITER //\n\
         CREATE PROCEDURE put(n int) BEGIN INSERT INTO t VALUES (n, ''); IF n = 3 THEN CREATE TABLE x(n int); END IF; END //",
    );
    std::fs::write(rig.folder().join("m.toml"), "[[table]]\nsource = 't'\n[table.on]\ninsert = 'CALL put(:id)'")
        .unwrap();
    rig.config.set("subscriptions.s", "mapping", "m.toml");
    rig.start_live();
    rig.publisher.sql("INSERT INTO t VALUES (1); INSERT INTO t VALUES (2), (3)");
    rig.assert_stops(&["m.toml", "would end the transaction"]);
    assert_eq!(db.sql("SELECT id FROM t"), "1");
}

#[test]
fn two_tables_are_not_flattened_into_one() {
    let mut rig = Rig::new(
        "CREATE SCHEMA sales; CREATE TABLE sales.orders(id int PRIMARY KEY); CREATE TABLE sales__orders(id int PRIMARY KEY)",
    );
    let _db = Subscriber::of(Engine::MariaDb, &mut rig, "");
    rig.start();
    rig.assert_stops(&["would be called", "sales__orders", "another `target`"]);
}

#[test]
fn check_prints_each_grant_that_is_missing() {
    let server;
    let mut rig = Rig::new(KEYED);
    let name = rig.name.clone();
    server = MariaDb::create(&name);
    server.sql(&format!("CREATE USER {name} IDENTIFIED BY '{name}'; GRANT SELECT ON {name}.* TO {name}"));
    let place = server.url().split_once('@').unwrap().1.to_owned();
    rig.config.set("subscriptions.s", "url", &format!("mysql://{name}:{name}@{place}"));
    rig.publish();
    for _ in 0..if server.sql("SELECT 0 /*!80029 + 1 */").trim() == "1" { 2 } else { 1 } {
        let report = rig.run(&["check"]).exits(1).text();
        let grant = report.split_once("on the subscriber, ").expect(&report).1.split_once(';').unwrap().0;
        server.sql(grant);
    }
    rig.run(&["check"]).exits(0);
    server.sql(&format!("DROP USER {name}"));
}

/// MySQL hides them from such a user, and MariaDB does not.
#[test]
fn triggers_miss_no_change_for_want_of_the_right_to_see_them() {
    let server;
    let mut rig = Rig::new(KEYED);
    let name = rig.name.clone();
    server = MariaDb::create(&name);
    server.sql(&format!(
        "CREATE TABLE t(id int PRIMARY KEY, v text); CREATE TABLE audit(v text);
         CREATE TRIGGER audit AFTER UPDATE ON t FOR EACH ROW INSERT INTO audit VALUES (NEW.v);
         CREATE USER {name} IDENTIFIED BY '{name}'; /*!80029 GRANT SESSION_VARIABLES_ADMIN ON *.* TO {name} */;
         GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, INDEX, CREATE TEMPORARY TABLES ON {name}.* TO {name}"
    ));
    let place = server.url().split_once('@').unwrap().1.to_owned();
    rig.config.set("subscriptions.s", "url", &format!("mysql://{name}:{name}@{place}"));
    rig.publisher.sql("CREATE TABLE plain(id int PRIMARY KEY)");
    let apply = rig.start().apply;
    if server.sql("SELECT 0 /*!80000 + 1 */").trim() == "1" {
        rig.assert_stops(&["has triggers", "GRANT TRIGGER"]);
        assert!(rig.run(&["check"]).exits(1).text().contains("has triggers"));
        // A role's rights are in no table of information_schema.
        server.sql(&format!(
            "CREATE ROLE {name}_r; GRANT TRIGGER ON {name}.* TO {name}_r; GRANT {name}_r TO {name};
             SET DEFAULT ROLE ALL TO {name}"
        ));
        apply.kill();
        rig.run(&["resume", "s"]).exits(0);
        rig.spawn(&["apply"]);
    }
    rig.wait();
    rig.publisher.sql("BEGIN; INSERT INTO t VALUES (1, 'a'); UPDATE t SET v = 'b'; UPDATE t SET v = 'c'; COMMIT");
    rig.wait();
    assert_eq!(server.sql("SELECT v FROM audit ORDER BY v"), "b\nc\n");
    server.sql(&format!("DROP USER {name}; DROP ROLE IF EXISTS {name}_r"));
}

/// A keyless table is matched by every value. MySQL's JSON is a type of its own, where MariaDB's is text.
#[test]
fn each_type_arrives_and_finds_its_row_again() {
    let mut rig = Rig::new(
        r#"CREATE TYPE mood AS ENUM ('ok', 'so so');
           CREATE TABLE made AS SELECT n AS id, true AS b, 0.1::real AS r, 1e300::float8 AS f, 1.50::numeric(5,2) AS d,
               -0.000001 AS u, date '0001-01-01' AS day, time '24:00' AS t, timestamp '2026-03-29 02:30:00.5' AS at,
               timestamptz '2026-03-29 02:30+02' AS tz, md5('')::uuid AS uid, 'é 🦭 '::varchar(9) AS v, 'a'::char(3) AS c,
               '\x00ff'::bytea AS raw, '{"b": [1.0], "a": "🦭"}'::json AS j, interval '1 day' AS i, '{1,NULL}'::int[] AS a,
               'so so'::mood AS m, B'101' AS bits
           FROM generate_series(1, 40) n;
           CREATE TABLE own AS SELECT id, b, r, d, day, at, tz, c, raw, j, m, bits FROM made;
           CREATE TABLE keyed AS TABLE own; ALTER TABLE keyed ADD PRIMARY KEY (id);
           ALTER TABLE made REPLICA IDENTITY FULL; ALTER TABLE own REPLICA IDENTITY FULL;"#,
    );
    let db = Subscriber::of(
        Engine::MariaDb,
        &mut rig,
        "CREATE TABLE own(id int unsigned, b bit(1), r float, d decimal(6,3), day date, at datetime(1), tz timestamp NULL,
             c char(3), raw varbinary(9), j json, m enum('ok', 'so so'), bits bit(3));
         CREATE TABLE keyed LIKE own; ALTER TABLE keyed ADD PRIMARY KEY (id)",
    );
    rig.start_live();
    for change in
        ["UPDATE % SET d = 2 WHERE id = 1", "UPDATE % SET id = id + 100 WHERE id > 9", "DELETE FROM % WHERE id > 110"]
    {
        rig.publisher.sql(&["made", "own", "keyed"].map(|table| change.replace('%', table)).join(";"));
        rig.wait();
    }
    rig.run(&["verify", "s"]).exits(0);
    assert_eq!(
        db.sql("SELECT b, r, d, day, t, at, tz, hex(v), hex(raw), i, a, m FROM made WHERE id = 1"),
        "1|0.1|2.00|0001-01-01|24:00:00.000000|2026-03-29 02:30:00.500000|2026-03-29 00:30:00.000000|C3A920F09FA6AD20|00FF|1 day|{1,NULL}|so so",
    );
    db.sql(r#"UPDATE own SET j = '{"a": 1}' WHERE id = 2; UPDATE keyed SET j = '{"a": 1}' WHERE id = 2"#);
    rig.run(&["verify", "s"]).exits(3);
    rig.run(&["verify", "s", "--repair"]).exits(0);
    assert_eq!(
        db.sql("SELECT count(*), sum(json_extract(j, '$.b[0]')) FROM own JOIN (SELECT id FROM keyed) k USING (id)"),
        "10|10"
    );
}

#[test]
fn a_schema_change_behind_a_long_report_lets_other_readers_pass() {
    let mut rig = Rig::new(crate::ONE_ROW);
    let db = Subscriber::of(Engine::MariaDb, &mut rig, "");
    let Subscriber::MariaDb(server) = &db else { unreachable!() };
    rig.start_live();
    let lock = format!("'{} report'", rig.name);
    let _report = server.background(&format!("BEGIN; SELECT count(*) FROM t; DO GET_LOCK({lock}, 0); DO SLEEP(300)"));
    let holder = || db.sql(&format!("SELECT IS_USED_LOCK({lock})"));
    eventually("the report has begun", || holder() != "NULL");

    rig.publisher.sql("ALTER TABLE t ADD n int; INSERT INTO t VALUES (2, 'later', 2)");
    let waiting = "SELECT count(*) FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'ALTER%'";
    eventually("the change waits for the report", || db.sql(waiting) == "1");
    assert_eq!(db.sql("SET lock_wait_timeout = 8; SELECT count(*) FROM t"), "1");
    rig.assert_times_out(&["waits for a lock on table t", &format!("connection {} of user", holder())]);
    db.sql(&format!("KILL {}", holder()));
    db.assert_same(&rig, "SELECT id, n FROM t ORDER BY id");
}

#[test]
fn a_table_is_still_walraces_own_after_its_first_load_failed() {
    let mut rig =
        Rig::new("CREATE TABLE t(id int PRIMARY KEY, f float8 NOT NULL UNIQUE); INSERT INTO t VALUES (1, 'NaN')");
    let db = Subscriber::of(Engine::MariaDb, &mut rig, "");
    rig.start();
    rig.assert_stops(&["not a finite number"]);
    rig.publisher.sql("UPDATE t SET f = 1");
    rig.run(&["resume", "s"]).exits(0);
    rig.wait();
    rig.publisher
        .sql("ALTER TABLE t DROP CONSTRAINT t_f_key, ALTER f DROP NOT NULL; INSERT INTO t VALUES (2, 1), (3, NULL)");
    db.assert_same(&rig, "SELECT id, f FROM t ORDER BY id");
}

#[test]
fn a_table_that_is_too_wide_is_refused_beforehand() {
    let columns = |count, kind| (0..count).map(|n| format!("c{n} {kind}")).collect::<Vec<_>>().join(", ");
    let mut rig = Rig::new(&format!(
        "CREATE TABLE many({}); CREATE TABLE bulky({}); ALTER TABLE many REPLICA IDENTITY FULL; ALTER TABLE bulky REPLICA IDENTITY FULL",
        columns(1100, "bool"),
        columns(400, "numeric")
    ));
    let _db = Subscriber::of(Engine::MariaDb, &mut rig, "");
    rig.publish();
    let report = rig.run(&["check"]).exits(1).text();
    let refusals = ["public.many is 1100 columns wide", "public.bulky, which is 400 columns wide", "two targets"];
    assert!(refusals.iter().all(|words| report.contains(words)), "{report}");
    let apply = rig.start().apply;
    apply.await_log(&refusals);
    rig.assert_stops(&["columns wide"]);
}

#[test]
fn a_url_that_asks_for_verification_gets_it() {
    let mut rig = Rig::new(KEYED);
    let db = MariaDb::create(&rig.name);
    rig.publish();
    // No public authority vouches for the stack's certificate.
    for (parameters, status, words) in [
        ("verify_ca=true", 1, "certificate"),
        ("verify_identity=true", 1, "certificate"),
        ("verify_ca=true&require_ssl=false", 2, "require_ssl=false would prevent"),
    ] {
        rig.config.set("subscriptions.s", "url", &format!("{}?{parameters}", db.url()));
        let report = rig.run(&["check"]).exits(status).text();
        assert!(report.contains(words), "{report}");
    }
}
