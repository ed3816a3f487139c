//! What happens to a change that the subscriber's rows or columns do not take.

use walrace_tests::{Rig, assert_same_tables, eventually};

use crate::modes::Modes;

const TABLE: &str = "CREATE TABLE t(id int PRIMARY KEY, v text);";
const ROWS: &str = "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');";
const DRIFT: &str = "DELETE FROM t WHERE id IN (1, 2); INSERT INTO t VALUES (5, 'local')";
const THREE_CONFLICTS: &str = "
    BEGIN;
    INSERT INTO t VALUES (4, 'd'), (5, 'e'), (6, 'f');
    UPDATE t SET v = 'changed' WHERE id IN (1, 3);
    DELETE FROM t WHERE id = 2;
    COMMIT;
    INSERT INTO t VALUES (7, 'g')";
const ALL_ROWS: &str = "SELECT string_agg(t::text, ' ' ORDER BY t) FROM t";

#[test]
fn a_skip_is_recorded_after_its_table_was_dropped() {
    let mut rig = Rig::new(&format!("{TABLE} {ROWS}"));
    rig.config.set("subscriptions.s", "on_conflict", "skip");
    rig.start_live();
    rig.subscriber.sql("DROP TABLE walrace.skipped; DELETE FROM t WHERE id = 1");
    rig.publisher.sql("DELETE FROM t WHERE id = 1");
    rig.wait();
    assert_eq!(rig.subscriber.sql("SELECT op FROM walrace.skipped"), "delete");
}

#[test]
fn a_stop_commits_all_before_it_and_resume_retries_or_skips() {
    let mut rig = Rig::new(TABLE);
    let other = rig.add_subscriber("other", "p");
    rig.start_live().apply.kill();
    rig.subscriber.sql("INSERT INTO t VALUES (12, 'local'), (15, 'local')");
    let inserts = (1..=20).map(|id| format!("INSERT INTO t VALUES ({id}, 'secret'), (-{id}, 'secret');"));
    rig.publisher.sql(&inserts.collect::<String>());
    let apply = rig.spawn(&["apply"]);
    let arrived = || rig.subscriber.sql("SELECT count(*) FROM t WHERE v = 'secret'");

    let stop = rig.try_wait(&["s"]).exits(1).says(&["public.t", "record", "walrace resume s"]).stderr;
    assert_eq!(arrived(), "22");
    rig.try_wait(&["other"]).exits(0);
    assert_same_tables(&rig.publisher, "p", &other);

    rig.subscriber.sql("DELETE FROM t WHERE id = 12");
    rig.run(&["resume", "s"]).exits(0);
    let next = rig.try_wait(&["s"]).exits(1).stderr;
    assert_ne!(lsn_to_skip(&next), lsn_to_skip(&stop));
    assert_eq!(arrived(), "28");

    rig.run(&["resume", "s", "--skip", lsn_to_skip(&next)]).exits(0);
    rig.wait();
    assert_eq!(arrived(), "38");
    let skipped = rig.subscriber.sql("SELECT lsn, op, after->>'id', after->>'v' FROM walrace.skipped ORDER BY id");
    assert_eq!(skipped, format!("{0}|insert|15|secret\n{0}|insert|-15|secret", lsn_to_skip(&next)));
    assert!(apply.is_running() && !rig.logs().contains("secret"));
}

#[test]
fn overwrite_makes_the_publishers_row_win() {
    let (rig, modes) = start(&format!("{TABLE}{ROWS}"), TABLE, "overwrite");
    modes.sql(DRIFT);
    rig.publisher.sql(THREE_CONFLICTS);
    modes.assert_same(&rig, &["t"]);
}

#[test]
fn skip_passes_over_the_conflicting_changes_and_records_them() {
    let (rig, modes) = start(&format!("{TABLE}{ROWS}"), TABLE, "skip");
    modes.sql(DRIFT);
    rig.publisher.sql(THREE_CONFLICTS);
    modes.assert_rows(&rig, ALL_ROWS, "(3,changed) (4,d) (5,local) (6,f) (7,g)");
    let skipped = "SELECT table_name, op, coalesce(after, before)->>'id', after->>'v' FROM walrace.skipped ORDER BY op";
    modes.assert_rows(&rig, skipped, "t|delete|2|<null>\nt|insert|5|e\nt|update|1|changed");
}

#[test]
fn skip_passes_over_only_the_update_that_collides() {
    let table = "CREATE TABLE t(id int PRIMARY KEY, u int UNIQUE);";
    let (rig, modes) = start(&format!("{table} INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)"), table, "skip");
    modes.sql("INSERT INTO t VALUES (9, 12)");
    rig.publisher.sql("UPDATE t SET u = u + 10");
    modes.assert_rows(&rig, ALL_ROWS, "(1,11) (2,2) (3,13) (9,12)");
}

#[test]
fn skip_keeps_an_insert_that_collides_only_for_a_moment() {
    let (rig, modes) = start(
        "CREATE TABLE t(id int PRIMARY KEY, u int UNIQUE DEFERRABLE INITIALLY DEFERRED); INSERT INTO t VALUES (1, 1), (2, 2)",
        "CREATE TABLE t(id int PRIMARY KEY, u int UNIQUE)",
        "skip",
    );
    modes.sql("DELETE FROM t WHERE id = 2");
    rig.publisher.sql("BEGIN; INSERT INTO t VALUES (3, 1); DELETE FROM t WHERE id < 3; COMMIT");
    modes.assert_rows(&rig, ALL_ROWS, "(3,1)");
}

#[test]
fn overwrite_loses_no_row_of_a_shifted_key() {
    let setup = "CREATE TABLE t(id int PRIMARY KEY DEFERRABLE, v text); ALTER TABLE t REPLICA IDENTITY FULL;";
    let (rig, modes) = start(&format!("{setup}{ROWS}"), TABLE, "overwrite");
    modes.sql("INSERT INTO t VALUES (9, 'local')");
    rig.publisher.sql("BEGIN; UPDATE t SET id = id + 1; INSERT INTO t VALUES (9, 'i'); COMMIT");
    modes.assert_same(&rig, &["t"]);
}

#[test]
fn a_shifted_key_loses_no_row_when_truncates_are_not_published() {
    let setup = "CREATE TABLE t(id int PRIMARY KEY DEFERRABLE, v text); ALTER TABLE t REPLICA IDENTITY FULL;";
    let (rig, modes) = start(&format!("{setup}{ROWS}{}", publishing("insert, update, delete")), TABLE, "stop");
    rig.publisher.sql("UPDATE t SET id = id + 1");
    modes.assert_same(&rig, &["t"]);
}

#[test]
fn a_deferred_collision_applies_when_truncates_are_not_published() {
    let setup = "CREATE TABLE t(id int PRIMARY KEY, v text UNIQUE DEFERRABLE INITIALLY DEFERRED);";
    let (rig, modes) = start(
        &format!("{setup}{ROWS}{}", publishing("insert, update, delete")),
        "CREATE TABLE t(id int PRIMARY KEY, v text UNIQUE)",
        "stop",
    );
    rig.publisher.sql(
        "BEGIN;
         UPDATE t SET v = 'b' WHERE id = 1;
         DELETE FROM t WHERE id = 3;
         INSERT INTO t VALUES (3, 'again');
         UPDATE t SET v = 'a' WHERE id = 2;
         COMMIT",
    );
    modes.assert_same(&rig, &["t"]);
}

#[test]
fn a_key_inserted_again_replaces_the_row_whose_delete_was_not_published() {
    let (rig, modes) = start(&format!("{TABLE}{ROWS}{}", publishing("insert, update")), TABLE, "stop");
    rig.publisher.sql(
        "DELETE FROM t WHERE id < 3;
         INSERT INTO t VALUES (1, 'again');
         BEGIN; INSERT INTO t VALUES (4, 'd'); DELETE FROM t WHERE id = 4; INSERT INTO t VALUES (4, 'again'); COMMIT;
         TRUNCATE t;
         INSERT INTO t VALUES (5, 'e');
         UPDATE t SET id = 3",
    );
    modes.assert_rows(&rig, ALL_ROWS, "(1,again) (2,b) (3,e) (4,again)");
}

#[test]
fn a_row_whose_insert_was_not_published_is_not_missed() {
    let (rig, modes) = start(&format!("{TABLE}{ROWS}{}", publishing("update, delete")), TABLE, "stop");
    rig.publisher
        .sql("INSERT INTO t VALUES (4, 'd'), (5, 'e'); UPDATE t SET v = 'x'; DELETE FROM t WHERE id IN (1, 4)");
    modes.assert_rows(&rig, ALL_ROWS, "(2,x) (3,x)");
}

#[test]
fn a_key_inserted_again_conflicts_where_only_inserts_are_published() {
    let rig = Rig::new(&format!("{TABLE}{ROWS}{}", publishing("insert")));
    rig.start_live();
    rig.publisher.sql("DELETE FROM t; INSERT INTO t VALUES (4, 'd'); INSERT INTO t VALUES (1, 'again')");
    rig.assert_stops(&["public.t"]);
    assert_eq!(rig.subscriber.sql(ALL_ROWS), "(1,a) (2,b) (3,c) (4,d)");
}

#[test]
fn a_misfit_stops_the_copy_and_the_stream_under_every_policy() {
    let mut rig = Rig::new(
        "CREATE TABLE t(id int PRIMARY KEY, copied numeric, streamed numeric); INSERT INTO t VALUES (1, 1.25, 1)",
    );
    let subscribers = ["stop", "overwrite", "skip"].map(|policy| (policy, rig.add_subscriber(policy, "p")));
    rig.config.remove("subscriptions.s");
    for (policy, subscriber) in &subscribers {
        rig.config.set(&format!("subscriptions.{policy}"), "on_conflict", policy);
        subscriber.sql("CREATE TABLE t(id int PRIMARY KEY, copied numeric(4, 1), streamed numeric(4, 1))");
    }
    rig.start();
    for column in ["copied", "streamed"] {
        for (policy, subscriber) in &subscribers {
            rig.try_wait(&[policy]).exits(1).says(&["does not fit", column]);
            assert_eq!(subscriber.sql(&format!("SELECT count(*) FROM t WHERE {column} > 1")), "0");
            subscriber.sql(&format!("ALTER TABLE t ALTER {column} TYPE numeric"));
            rig.run(&["resume", policy]).exits(0);
        }
        rig.wait();
        rig.publisher.sql("UPDATE t SET streamed = 1.25");
    }
    subscribers.iter().for_each(|(_, subscriber)| assert_same_tables(&rig.publisher, "p", subscriber));
}

#[test]
fn no_value_is_cut_or_rounded() {
    assert_all_stop(&[
        ("text", "varchar(3)", "abcd"),
        ("text", "varchar(3)", "abc  "),
        ("text", "short", "abcd"),
        ("bigint", "int", "3000000000"),
        ("numeric", "int", "1.5"),
        ("float8", "real", "0.123456789012"),
        ("bigint", "float8", "9007199254740993"),
        ("numeric[]", "numeric(4, 1)[]", "{1.25}"),
        ("timestamp", "timestamp(0)", "2024-01-01 00:00:00.5"),
        ("timestamp", "date", "2024-01-01 12:00"),
        ("interval", "interval day", "1 day 1 hour"),
    ]);
}

#[test]
fn no_value_is_cut_or_rounded_inside_another_type() {
    assert_all_stop(&[
        ("numeric[]", "tenths[]", "{1.25}"),
        ("tsrange", "daterange", "[2024-01-01 12:00,2024-01-03 12:00)"),
        ("amount", "amount", "(1.25)"),
    ]);
}

/// Each entry is the publisher's type, the subscriber's, and a value that only the first can hold.
#[track_caller]
fn assert_all_stop(misfits: &[(&str, &str, &str)]) {
    let rig = Rig::new("CREATE TYPE amount AS (n numeric)");
    let mut ours = String::new();
    let mut theirs = String::from(
        "CREATE TYPE amount AS (n numeric(4, 1)); CREATE DOMAIN tenths AS numeric(4, 1); CREATE DOMAIN short AS varchar(3);",
    );
    for (at, (source, target, _)) in misfits.iter().enumerate() {
        ours += &format!("CREATE TABLE t{at}(v {source});");
        theirs += &format!("CREATE TABLE t{at}(v {target});");
    }
    _ = (rig.publisher.sql(&ours), rig.subscriber.sql(&theirs), rig.start_live());
    let mut taken = Vec::new();
    for (at, (source, target, value)) in misfits.iter().enumerate() {
        rig.publisher.sql(&format!("INSERT INTO t{at} VALUES ('{value}')"));
        let waited = rig.try_wait(&[]);
        if waited.status.success() {
            taken.push(format!("{source} {value} became {target} {}", rig.subscriber.sql(&format!("TABLE t{at}"))));
        } else {
            let stop = waited.says(&[&format!("public.t{at}")]).stderr;
            rig.run(&["resume", "s", "--skip", lsn_to_skip(&stop)]).exits(0);
        }
    }
    assert!(taken.is_empty(), "{taken:#?}");
}

#[track_caller]
fn start(publisher: &str, subscriber: &str, policy: &str) -> (Rig, Modes) {
    let mut rig = Rig::new(publisher);
    let modes = Modes::all(&mut rig, subscriber, &format!("on_conflict = \"{policy}\""));
    rig.start_live();
    (rig, modes)
}

fn publishing(operations: &str) -> String {
    format!("CREATE PUBLICATION p FOR ALL TABLES WITH (publish = '{operations}')")
}

#[track_caller]
fn lsn_to_skip(stop: &str) -> &str {
    stop.split_once("--skip ").and_then(|(_, rest)| rest.split_whitespace().next()).expect(stop)
}

#[test]
fn a_failure_before_or_at_a_bulk_insert_stops_with_its_own_cause() {
    let rig = Rig::new("CREATE TABLE a(id int PRIMARY KEY, v int); CREATE TABLE b(id int PRIMARY KEY, v int)");
    rig.start_live();
    rig.subscriber.sql("INSERT INTO a VALUES (1, 0)");
    rig.publisher.sql("BEGIN; INSERT INTO a VALUES (1, 1); INSERT INTO b SELECT generate_series(1, 500); COMMIT");
    rig.assert_stops(&["cannot insert into public.a", "duplicate key"]);
    assert!(!rig.logs().contains("trying again"), "{}", rig.logs());
    rig.subscriber.sql("DELETE FROM a");
    rig.run(&["resume", "s"]).exits(0);
    rig.assert_same();

    rig.publisher.sql("INSERT INTO b VALUES (0)");
    eventually("the table is in use", || rig.subscriber.count("b") == 501);
    rig.subscriber.sql("ALTER TABLE b DROP v");
    rig.publisher.sql("INSERT INTO b SELECT generate_series(501, 1000)");
    rig.assert_stops(&["public.b has no column"]);
}
