//! Each change lands on its own row, whatever the replica identity and however the subscriber's table differs.

use walrace_tests::{Rig, assert_same_query, eventually};

use crate::modes::Modes;

#[test]
fn every_replica_identity_finds_its_row() {
    let tables = "
        CREATE TABLE toasted(id text PRIMARY KEY, n int);
        ALTER TABLE toasted ALTER id SET STORAGE EXTERNAL;
        CREATE TYPE pair AS (x int, y int);
        CREATE TABLE nulls(a int, b int, c pair);
        CREATE TABLE twins(a int, b int);
        CREATE TABLE loose(j json, d numeric, i interval, b box, f float8);
        CREATE TABLE indexed(id int PRIMARY KEY, code text NOT NULL UNIQUE);
        CREATE TABLE nothing(a int);
        CREATE TABLE counted(id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, a int, b int GENERATED ALWAYS AS (a * 2) STORED);
        CREATE TABLE numbered(id int PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY, a int);";
    let mut rig = Rig::new(tables);
    rig.publisher.sql(
        "ALTER TABLE nulls REPLICA IDENTITY FULL;
         ALTER TABLE twins REPLICA IDENTITY FULL;
         ALTER TABLE loose REPLICA IDENTITY FULL;
         ALTER TABLE indexed REPLICA IDENTITY USING INDEX indexed_code_key;
         ALTER TABLE nothing REPLICA IDENTITY NOTHING;
         INSERT INTO toasted VALUES (repeat('k', 2500), 0), (repeat('l', 2500), 0);
         INSERT INTO nulls VALUES (1, NULL, NULL), (1, NULL, '(,)'), (NULL, NULL, NULL);
         INSERT INTO twins SELECT 7, 7 FROM generate_series(1, 5);
         INSERT INTO loose VALUES ('{}', 1.0, '1 day', '(0,0),(1,4)', 0), ('{}', 1.00, '1 day', '(0,0),(1,4)', 0),
             ('{}', 1.0, '24 hours', '(0,0),(1,4)', 0), ('{}', 1.0, '1 day', '(0,0),(2,2)', 0),
             ('{ }', 1.0, '1 day', '(0,0),(1,4)', 0), ('{}', 1.0, '1 day', '(0,0),(1,4)', '-0');
         INSERT INTO indexed VALUES (1, 'a'), (2, 'b'), (3, 'c');
         INSERT INTO counted(a) VALUES (1), (2);
         INSERT INTO numbered(id) VALUES (1), (2)",
    );
    let modes = Modes::all(&mut rig, tables, "");
    rig.start_live();
    rig.publisher.sql(
        "UPDATE toasted SET n = 1 WHERE id LIKE 'k%';
         UPDATE toasted SET n = n + 1;
         UPDATE nulls SET a = 2 WHERE c::text = '(,)';
         DELETE FROM nulls WHERE a IS NULL;
         DELETE FROM twins WHERE ctid IN (SELECT ctid FROM twins LIMIT 2);
         UPDATE twins SET b = 8 WHERE ctid IN (SELECT ctid FROM twins LIMIT 2);
         DELETE FROM loose WHERE scale(d) = 2 OR i::text = '24:00:00' OR width(b) = 2;
         UPDATE loose SET d = 2 WHERE j::text = '{ }' OR f::text = '-0';
         UPDATE indexed SET id = id + 10;
         UPDATE indexed SET code = 'z' WHERE code = 'b';
         DELETE FROM indexed WHERE code = 'c';
         INSERT INTO nothing VALUES (1), (1);
         UPDATE counted SET a = a + 1;
         UPDATE counted SET id = DEFAULT WHERE id = 1;
         UPDATE numbered SET a = 1 WHERE id = 1;
         UPDATE numbered SET n = DEFAULT WHERE id = 2",
    );
    modes.assert_same(&rig, &["toasted", "nulls", "twins", "loose", "indexed", "nothing", "counted", "numbered"]);
}

#[test]
fn the_subscribers_table_may_be_wider_reordered_or_partitioned() {
    let mut rig = Rig::new(
        "CREATE TABLE wide(region int, id int, v varchar(3), d numeric(4, 1), PRIMARY KEY (region, id));
         INSERT INTO wide SELECT 1, g, 'abc', 1.5 FROM generate_series(1, 3) g;
         CREATE TABLE split(a int, b int);
         ALTER TABLE split REPLICA IDENTITY FULL;
         INSERT INTO split VALUES (1, 0), (2, 0), (1, 0), (2, 0)",
    );
    let tables = "
        CREATE TABLE wide(own serial, d numeric(9, 3), v text, id bigint PRIMARY KEY, region bigint,
                          twice bigint GENERATED ALWAYS AS (id * 2) STORED);
        CREATE TABLE split(a int, b int) PARTITION BY LIST (a);
        CREATE TABLE one PARTITION OF split FOR VALUES IN (1);
        CREATE TABLE two(b int, a int);
        ALTER TABLE split ATTACH PARTITION two FOR VALUES IN (2)";
    let modes = Modes::all(&mut rig, tables, "");
    rig.start_live();
    rig.publisher.sql(
        "UPDATE wide SET region = 2, d = 2.5 WHERE id = 1;
         BEGIN; INSERT INTO wide VALUES (9, 2, 'new', 0); DELETE FROM wide WHERE (region, id) = (1, 2); COMMIT;
         DELETE FROM split WHERE ctid = '(0,1)';
         UPDATE split SET a = 1, b = 1 WHERE ctid = '(0,2)'",
    );
    modes.assert_same(&rig, &["(SELECT region, id, v, trim_scale(d) FROM wide)", "split"]);
}

#[test]
fn a_table_without_a_key_is_not_scanned_for_each_row() {
    let rig = Rig::new(
        "CREATE TABLE f(a int, j json);
         ALTER TABLE f REPLICA IDENTITY FULL;
         INSERT INTO f SELECT g / 2, '{}' FROM generate_series(1, 10000) g",
    );
    rig.start_live();
    rig.publisher.sql("UPDATE f SET a = a + 1");
    rig.assert_same();
    // A backend reports its counts when it ends, at the latest.
    rig.kill();
    let counts = "FROM pg_stat_user_tables WHERE relname = 'f'";
    eventually("the counts are reported", || rig.subscriber.holds(&format!("SELECT n_tup_upd > 0 {counts}")));
    let scans: u64 = rig.subscriber.sql(&format!("SELECT seq_scan {counts}")).parse().unwrap();
    assert!(scans < 50, "{scans} scans");
}

#[test]
fn an_unfit_table_is_refused_with_a_fix_that_works() {
    let rig = Rig::new("CREATE TABLE t(id int PRIMARY KEY, code int, v text); INSERT INTO t VALUES (1, 1, 'copied')");
    rig.subscriber.sql("CREATE TABLE t(id int, code int PRIMARY KEY, own int NOT NULL)");
    rig.start();
    for problem in ["has no column", "is NOT NULL", "cannot supply any key"] {
        let refusal = rig.try_wait(&[]).exits(1).says(&[problem]).stderr;
        assert_eq!(rig.subscriber.count("t"), 0);
        rig.subscriber.sql(advised_statement(&refusal));
        rig.run(&["resume", "s"]).exits(0);
    }
    rig.wait();
    rig.publisher.sql("UPDATE t SET code = 2");
    rig.assert_same();
}

#[test]
fn a_plain_role_is_enough_until_there_are_foreign_keys() {
    let mut rig = Rig::new(
        "CREATE TABLE t(id int PRIMARY KEY, u int UNIQUE DEFERRABLE); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)",
    );
    let (role, login) = (rig.name.clone(), rig.create_role(&rig.subscriber, ""));
    rig.config.set("subscriptions.s", "url", login.url());
    rig.config.append("subscriptions.s", "batch_size = 1");
    rig.subscriber.sql(&format!(
        "CREATE TABLE t(id int PRIMARY KEY, u int UNIQUE);
         GRANT SELECT, INSERT, UPDATE, DELETE ON t TO {role};
         CREATE SCHEMA walrace AUTHORIZATION {role}"
    ));
    rig.start_live();
    rig.publisher.sql("TRUNCATE t; INSERT INTO t VALUES (1, 1), (2, 2); UPDATE t SET u = u + 1");
    rig.assert_same();

    rig.subscriber.sql("CREATE TABLE child(id int REFERENCES t ON DELETE CASCADE); INSERT INTO child VALUES (1)");
    rig.publisher.sql("UPDATE t SET u = u + 1");
    let can_grant = rig.subscriber.version() >= 15;
    let advice = if can_grant { "GRANT SET ON PARAMETER session_replication_role" } else { "SUPERUSER" };
    let refusal = rig.try_wait(&[]).exits(1).says(&[advice]).stderr;
    rig.subscriber.sql(advised_statement(&refusal));
    let (resumed, waited) = (rig.run(&["resume", "s"]), rig.try_wait(&[]));
    // This right belongs to the server, and would keep the role from being dropped.
    can_grant.then(|| rig.subscriber.sql(&format!("REVOKE SET ON PARAMETER session_replication_role FROM {role}")));
    _ = (resumed.exits(0), waited.exits(0));
    rig.assert_same();
    assert_eq!(rig.subscriber.count("child"), 1);
}

#[test]
fn a_foreign_key_added_while_streaming_does_not_cost_child_rows() {
    let mut rig =
        Rig::new("CREATE TABLE t(id int PRIMARY KEY, u int UNIQUE DEFERRABLE); INSERT INTO t VALUES (1, 1), (2, 2)");
    let (role, login) = (rig.name.clone(), rig.create_role(&rig.subscriber, ""));
    rig.config.set("subscriptions.s", "url", login.url());
    rig.subscriber.sql(&format!(
        "CREATE TABLE t(id int PRIMARY KEY, u int UNIQUE);
         GRANT SELECT, INSERT, UPDATE, DELETE ON t TO {role};
         CREATE SCHEMA walrace AUTHORIZATION {role}"
    ));
    rig.start_live();
    // No `walrace wait` from here on: it makes apply read the subscriber's catalog again.
    rig.publisher.sql("INSERT INTO t VALUES (3, 3)");
    eventually("the insert arrives", || rig.subscriber.count("t") == 3);
    rig.subscriber.sql("CREATE TABLE child(id int REFERENCES t ON DELETE CASCADE); INSERT INTO child VALUES (1)");
    rig.publisher.sql("UPDATE t SET u = u + 1");
    rig.try_wait(&[]);
    assert_eq!(rig.subscriber.count("child"), 1, "a pair's delete cascaded");
}

#[test]
fn a_unique_index_added_while_streaming_is_respected() {
    let rig = Rig::new("CREATE TABLE t(id int PRIMARY KEY, u int); INSERT INTO t VALUES (1, 1), (2, 2)");
    rig.start_live();
    rig.publisher.sql("INSERT INTO t VALUES (3, 3)");
    eventually("the insert arrives", || rig.subscriber.count("t") == 3);
    rig.subscriber.sql("CREATE UNIQUE INDEX ON t(u)");
    rig.publisher.sql("UPDATE t SET u = u + 1");
    rig.assert_same();
}

#[track_caller]
fn advised_statement(refusal: &str) -> &str {
    let advice = refusal.split_once("on the subscriber, ").and_then(|(_, rest)| rest.split_once(';'));
    advice.expect(refusal).0
}

/// Statistics reach their views once the connections have ended.
fn scans(rig: &Rig, kind: &str) -> u64 {
    rig.kill();
    let others =
        "SELECT count(*) = 0 FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
    eventually("apply's connections end", || rig.subscriber.holds(others));
    let count = || rig.subscriber.sql(&format!("SELECT sum({kind}) FROM pg_stat_user_tables WHERE relname = 't'"));
    eventually("the statistics are in", || count() != "0");
    count().parse().unwrap()
}

#[test]
fn a_bulk_change_without_a_key_does_not_scan_the_table_for_each_part() {
    let mut rig = Rig::new(
        "CREATE TABLE t(a int, b text); ALTER TABLE t REPLICA IDENTITY FULL;
         INSERT INTO t SELECT CASE WHEN g % 3 = 0 THEN g % 2 ELSE g END, NULL FROM generate_series(1, 20000) g",
    );
    rig.config.set("subscriptions.s", "batch_size", "256KiB");
    rig.start_live();
    // The later statements meet rows that the earlier ones have written.
    rig.publisher.sql("BEGIN; UPDATE t SET b = 'x'; UPDATE t SET a = a + 1; DELETE FROM t WHERE a % 2 = 0; COMMIT");
    rig.assert_same();
    let scans = scans(&rig, "seq_scan");
    assert!(scans < 25, "{scans} scans, for some 70 parts");
}

#[test]
fn a_hash_index_finds_rows_whose_values_no_b_tree_could_hold() {
    const TABLE: &str = "CREATE TABLE t(a text, b int)";
    let rig = Rig::new(&format!(
        "{TABLE}; ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t SELECT g, g FROM generate_series(1, 5000) g;
         INSERT INTO t SELECT string_agg(md5(g::text), ''), 0 FROM generate_series(1, 1000) g"
    ));
    rig.subscriber.sql(&format!("{TABLE}; CREATE INDEX ON t USING hash (a)"));
    rig.start_live();
    rig.publisher.sql("UPDATE t SET b = -1 WHERE b = 0");
    rig.assert_same();
    rig.run(&["verify", "s"]).exits(0);
    assert!(scans(&rig, "idx_scan") > 0);
}

#[test]
fn a_huge_value_is_found_compared_and_moved_like_any_other() {
    let mut rig = Rig::new(
        "CREATE TABLE keyed(id int PRIMARY KEY, u int UNIQUE DEFERRABLE, raw bytea); INSERT INTO keyed VALUES (1, 1), (2, 2);
         CREATE TABLE loose(n int, words text); ALTER TABLE loose REPLICA IDENTITY FULL; INSERT INTO loose VALUES (1), (1)",
    );
    rig.config.set("subscriptions.s", "batch_size", "64MiB");
    rig.subscriber.sql("CREATE TABLE keyed(id int PRIMARY KEY, u int UNIQUE, raw bytea)");
    rig.start_live();
    for change in [
        "UPDATE keyed SET u = u + 1, raw = CASE id WHEN 1 THEN repeat('k', 9000000)::bytea END",
        "UPDATE loose SET words = repeat('l', 9000000) WHERE ctid = '(0,1)'",
        "UPDATE loose SET n = 2",
    ] {
        rig.publisher.sql(change);
        rig.wait();
    }
    let all = "SELECT id + u, md5(raw) FROM keyed UNION ALL SELECT n, md5(words) FROM loose ORDER BY 1, 2";
    assert_same_query(&rig.publisher, &rig.subscriber, all);
}

#[test]
fn values_that_are_sent_in_binary_or_in_pieces_stay_exact() {
    let rig = Rig::new(
        r"CREATE TABLE t(id bigint PRIMARY KEY, at timestamptz, plain timestamp, small smallint, yes bool, raw bytea, words text);
          CREATE TABLE edges(at timestamptz, n serial);
          INSERT INTO edges VALUES ('1999-12-31 23:59:59.999999'), ('0001-01-01'), ('9999-12-31 23:59:59'), ('0099-03-04 BC'),
            ('20000-01-01'), ('infinity'), ('-infinity'), ('2026-06-30 12:00:00.5'), (NULL)",
    );
    rig.start_live();
    rig.publisher.sql("INSERT INTO t(id) SELECT g FROM generate_series(9223372036854775000, 9223372036854775807) g");
    rig.assert_same();
    // Each in a batch of its own, since one that has no binary form takes the others with it.
    for n in 1..=9 {
        rig.publisher.sql(&format!(
            "UPDATE t SET (at, plain) = (SELECT at, at FROM edges WHERE n = {n}), small = -32768 + {n}, yes = {n} % 2 = 0, raw = '\\x005c'"
        ));
        rig.assert_same();
    }
    let large = r"convert_to(repeat(E'é\\\t', 400001), 'UTF8'), repeat(E'é\\\n', 400001)";
    for change in [
        format!("INSERT INTO t(id, raw, words) VALUES (1, {large})"),
        format!("UPDATE t SET (raw, words) = ({large}) WHERE id % 500 = 0"),
    ] {
        rig.publisher.sql(&change);
        rig.assert_same();
    }
}
