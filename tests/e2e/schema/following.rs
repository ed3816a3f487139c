//! What follows the publisher's schema, what does not, and who may use it. `tests/cases` has more.

use walrace_tests::{Rig, eventually};

use crate::ONE_ROW;

#[test]
fn code_is_not_copied_by_default_and_check_and_status_say_so() {
    let rig = Rig::new(
        "CREATE FUNCTION secret_rule(int) RETURNS bool IMMUTABLE LANGUAGE sql RETURN $1 <> 4711;
         CREATE TABLE t(id int PRIMARY KEY CONSTRAINT allowed CHECK (secret_rule(id)), at timestamptz DEFAULT now())",
    );
    rig.publish();
    let said = rig.run(&["check"]).exits(0).stdout;
    assert!(said.contains("allowed") && said.contains("is not copied"), "{said}");
    rig.start_live();
    let said = rig.run(&["status"]).stdout;
    assert!(said.contains("not copied") && said.contains("allowed") && said.contains("schema = \"all\""), "{said}");
    assert_eq!(rig.subscriber.sql("SELECT count(*) FROM pg_proc WHERE proname = 'secret_rule'"), "0");
    assert!(rig.subscriber.holds("INSERT INTO t VALUES (4711) RETURNING at IS NOT NULL"));
    assert_eq!(rig.subscriber.sql("SELECT count(*) FROM walrace.ledger WHERE value LIKE '%<> 4711%'"), "0");
    rig.run(&["cutover", "s", "--quiet", "100ms"]).exits(1).says(&["allowed", "--accept-schema"]);
    rig.run(&["cutover", "s", "--quiet", "100ms", "--accept-schema"]).exits(0);
}

#[test]
fn a_subscription_that_turns_to_the_whole_schema_gains_it_without_a_copy() {
    let mut rig = Rig::new(&format!("{ONE_ROW} CREATE VIEW v AS TABLE t; CREATE TABLE u(id int REFERENCES t)"));
    rig.start_live().apply.kill();
    rig.config.set("subscriptions.s", "schema", "all");
    let apply = rig.spawn(&["apply"]);
    rig.assert_same_schema();
    assert!(!apply.stderr().contains("rows="), "{}", apply.stderr());
}

#[test]
fn a_function_that_cannot_get_its_owner_is_closed_and_one_that_can_has_its_grants() {
    let mut rig = Rig::new(ONE_ROW);
    rig.create_role(&rig.publisher, "");
    rig.publisher.sql(&format!(
        "CREATE FUNCTION theirs() RETURNS int SECURITY DEFINER LANGUAGE sql RETURN 1; ALTER FUNCTION theirs OWNER TO {};
         CREATE FUNCTION ours() RETURNS int SECURITY DEFINER LANGUAGE sql RETURN 1; GRANT SELECT ON t TO pg_monitor",
        rig.name
    ));
    rig.config.set("subscriptions.s", "schema", "all");
    rig.start_live();
    let rights = "SELECT has_function_privilege('pg_monitor', 'theirs()', 'EXECUTE'), \
                  has_function_privilege('pg_monitor', 'ours()', 'EXECUTE'), has_table_privilege('pg_monitor', 't', 'SELECT')";
    assert_eq!(rig.subscriber.sql(rights), "f|t|t");
    assert!(rig.run(&["status"]).stdout.contains("theirs"));
    assert!(rig.run(&["verify", "s"]).exits(3).stdout.contains("does not belong to"));
}

#[test]
fn a_users_view_is_rebuilt_with_its_grants_and_one_on_a_dropped_column_is_named() {
    let rig = Rig::new("CREATE TABLE t(id int PRIMARY KEY, a varchar(5), b int)");
    rig.start_live();
    rig.subscriber.sql(
        "CREATE VIEW names AS SELECT a FROM t; CREATE VIEW more_names AS TABLE names; CREATE VIEW numbers AS SELECT b FROM t;
         GRANT SELECT ON more_names TO pg_monitor; COMMENT ON VIEW names IS 'mine';
         ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO pg_monitor",
    );
    rig.publisher.sql("ALTER TABLE t ALTER a TYPE text; INSERT INTO t VALUES (1, 'a longer name', 1)");
    rig.wait();
    let rebuilt = "SELECT a, has_table_privilege('pg_monitor', 'more_names', 'SELECT'), obj_description('names'::regclass) FROM more_names";
    assert_eq!(rig.subscriber.sql(rebuilt), "a longer name|t|mine");
    assert!(!rig.subscriber.holds("SELECT has_table_privilege('pg_monitor', 'names', 'SELECT')"));
    rig.publisher.sql("ALTER TABLE t DROP b");
    rig.assert_stops(&["view public.numbers"]);
    rig.subscriber.sql("DROP VIEW numbers");
    rig.run(&["resume", "s"]).exits(0);
    rig.assert_same();
}

#[test]
fn rows_flow_while_a_large_index_is_built_and_wait_waits_for_it() {
    let rig = Rig::new(
        "CREATE TABLE t(id int PRIMARY KEY, n int); INSERT INTO t SELECT i, i FROM generate_series(1, 100000) i",
    );
    rig.start_live();
    // An index that is built concurrently waits for every older snapshot.
    let report = rig.subscriber.session();
    report.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t");
    rig.publisher.sql("CREATE INDEX later ON t(n)");
    rig.assert_times_out(&["building index public.later"]);
    rig.publisher.sql("INSERT INTO t VALUES (0, 0)");
    eventually("the row arrives", || rig.subscriber.count("t") == 100_001);
    // A build that is cut short leaves an invalid index behind.
    rig.kill();
    report.execute("COMMIT");
    rig.start();
    rig.assert_same_schema();
    assert!(rig.subscriber.holds("SELECT bool_and(indisvalid) FROM pg_index"));
}

#[test]
fn nothing_but_a_new_table_gets_anything_while_schema_changes_are_left_to_the_operator() {
    let mut rig = Rig::new("CREATE TABLE t(id serial PRIMARY KEY, n int DEFAULT 1)");
    rig.config.set("subscriptions.s", "on_schema_change", "stop");
    rig.start();
    rig.assert_same_schema();
    rig.publisher.sql("CREATE INDEX later ON t(n); ALTER TABLE t ALTER n DROP DEFAULT");
    rig.wait();
    assert!(rig.subscriber.holds("INSERT INTO t DEFAULT VALUES RETURNING n = 1 AND to_regclass('later') IS NULL"));
    assert!(rig.run(&["status"]).stdout.contains("public.later: on_schema_change"));
    let said = rig.run(&["verify", "s", "--schema"]).exits(3).stdout;
    assert!(said.contains("public.t.n is still there") && said.contains("public.later is missing"), "{said}");
}

#[test]
fn cutover_refuses_only_an_owner_who_would_lose_rights() {
    let rig = Rig::new(ONE_ROW);
    rig.create_role(&rig.publisher, "");
    rig.create_role(&rig.subscriber, "");
    rig.publisher.sql(&format!("ALTER TABLE t OWNER TO {}", rig.name));
    rig.start_live();
    let cutover = || rig.run(&["cutover", "s", "--quiet", "100ms"]);
    cutover().exits(1).says(&[&format!("table public.t does not belong to {}", rig.name)]);
    rig.subscriber.sql(&format!("ALTER TABLE t OWNER TO pg_monitor; GRANT pg_monitor TO {}", rig.name));
    cutover().exits(0);
    rig.run(&["verify", "s", "--schema"]).exits(3);
}

#[test]
fn a_snapshot_waits_for_the_rows_that_have_an_enums_old_labels() {
    let rig = Rig::new("CREATE TYPE mood AS ENUM ('a', 'b'); CREATE TABLE t(id int PRIMARY KEY, m mood)");
    rig.start_live().apply.kill();
    rig.publisher.sql(
        "CREATE TABLE later(id int PRIMARY KEY, m mood); INSERT INTO later VALUES (1, 'a');
         ALTER TYPE mood ADD VALUE 'added'",
    );
    rig.await_in_log("added");
    rig.publisher.sql(
        "INSERT INTO t SELECT n, 'a' FROM generate_series(1, 100000) n; ALTER TABLE t ADD more int; INSERT INTO t VALUES (0, 'a');
         ALTER TYPE mood RENAME VALUE 'a' TO 'renamed'",
    );
    let apply = rig.spawn(&["apply"]);
    rig.assert_same();
    rig.assert_same_schema();
    assert!(!apply.stderr().contains("reconciling"), "{}", apply.stderr());
}

#[test]
fn a_stop_while_capture_is_down_ends_once_a_reading_explains_it() {
    let rig = Rig::new("CREATE TABLE t(id int PRIMARY KEY, n int CONSTRAINT small CHECK (n < 10))");
    let services = rig.start_live();
    services.apply.kill();
    // A reading cannot be taken while a published table is locked.
    let locker = rig.publisher.session();
    rig.publisher.sql("CREATE TABLE busy(id int PRIMARY KEY)");
    locker.execute("BEGIN; LOCK busy");
    rig.publisher.sql("ALTER TABLE t DROP CONSTRAINT small; INSERT INTO t VALUES (1, 987654321)");
    rig.await_in_log("987654321");
    services.capture.kill();
    locker.execute("COMMIT");
    let apply = rig.spawn(&["apply"]);
    apply.await_log(&["stopped"]);
    rig.spawn(&["capture"]);
    eventually("the row arrives", || rig.subscriber.count("t") == 1);
}

#[test]
fn tables_that_are_dropped_between_their_snapshot_and_their_load_go_from_the_subscriber_too() {
    let mut rig = Rig::new(ONE_ROW);
    rig.config.set("subscriptions.s", "on_drop", "drop");
    // The server sends all four at once, and capture passes one on every two seconds.
    rig.config.append("publications.p.snapshot", "workers = 4\nmax_rate = 500");
    let capture = rig.start_live().capture;
    let create = ["a", "b", "c", "d"].map(|name| format!("CREATE TABLE {name} AS SELECT repeat('x', 1000) AS filler;"));
    rig.publisher.sql(&format!("BEGIN; {} COMMIT", create.concat()));
    eventually("the first is copied", || capture.metric("walrace_capture_snapshot_rows_total") > Some(1.0));
    rig.publisher.sql("DROP TABLE a, b, c, d");
    rig.assert_same_schema();
}

#[test]
fn tables_that_are_renamed_before_their_snapshot_and_dropped_before_their_load_go_too() {
    let mut rig = Rig::new(ONE_ROW);
    rig.config.set("subscriptions.s", "on_drop", "drop");
    rig.config.append("publications.p.snapshot", "workers = 4\nmax_rate = 500");
    let (capture, open) = (rig.start_live().capture, rig.publisher.session());
    open.execute("BEGIN; SELECT pg_current_xact_id()");
    let each = |sql: &str| format!("BEGIN; {} COMMIT", ["a", "b", "c", "d"].map(|it| sql.replace('$', it)).concat());
    rig.publisher.sql(&each("CREATE TABLE old_$ AS SELECT repeat('x', 1000) AS filler;"));
    rig.await_due("old_d");
    rig.publisher.sql(&each("ALTER TABLE old_$ RENAME TO $;"));
    open.execute("COMMIT");
    eventually("the first is copied", || capture.metric("walrace_capture_snapshot_rows_total") > Some(1.0));
    rig.publisher.sql("DROP TABLE a, b, c, d");
    rig.assert_same_schema();
}

#[test]
fn what_is_dropped_from_a_table_that_a_new_capture_found_locked_goes_from_the_subscriber_too() {
    let mut rig = Rig::new(&format!(
        "{ONE_ROW} CREATE PUBLICATION p FOR TABLE t; CREATE TABLE other(n int CONSTRAINT positive CHECK (n > 0))"
    ));
    rig.config.set("subscriptions.s", "schema", "all");
    rig.start_live();
    rig.kill();
    let migration = rig.publisher.session();
    migration.execute("BEGIN; ALTER TABLE other DROP CONSTRAINT positive");
    rig.start_live();
    migration.execute("COMMIT");
    rig.assert_same_schema();
}

#[test]
fn a_twin_admits_a_row_whose_check_was_dropped_while_capture_was_down() {
    let mut rig = Rig::new("CREATE TABLE t(id int PRIMARY KEY CONSTRAINT small CHECK (id < 10))");
    rig.config.set("subscriptions.s", "schema", "all");
    let services = rig.start_live();
    services.capture.kill();
    rig.publisher.sql("ALTER TABLE t DROP CONSTRAINT small; INSERT INTO t VALUES (10)");
    rig.spawn(&["capture"]);
    rig.assert_same();
    rig.assert_same_schema();
}
