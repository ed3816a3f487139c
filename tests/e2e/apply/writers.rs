//! Several writers drain a backlog, and transactions stay whole and in order.

use walrace_tests::{Cluster, Rig, Service, Signal, assert_same_query, eventually};

use crate::engines::{Engine, Subscriber};

const OVERLAPPED: &str = "walrace_apply_overlapped_batches_total";
const FALLBACKS: &str = "walrace_apply_writer_fallbacks_total";
const NUMBERS: &str = "CREATE TABLE t(id int PRIMARY KEY, v int)";

/// Each number is a transaction of its own.
fn each(numbers: &str, statements: &str) -> String {
    format!("SET synchronous_commit = off; DO $$ BEGIN FOR n IN {numbers} LOOP {statements}; COMMIT; END LOOP; END $$")
}

/// Leaves capture running, and a backlog of many batches in the log.
fn back_up(rig: &mut Rig, backlog: &str) {
    rig.config.set("subscriptions.s", "batch_size", "32KiB");
    rig.start_live().apply.end(Signal::Term).exits(0);
    rig.publisher.sql(backlog);
    let end = rig.publisher.lsn();
    eventually("the backlog is in the log", || rig.slot_is(&format!("confirmed_flush_lsn >= '{end}'")));
}

/// How many batches overlapped, and how often that failed.
fn drain(rig: &Rig) -> (f64, f64) {
    let apply = rig.spawn(&["apply"]);
    rig.wait();
    counts(&apply)
}

fn counts(apply: &Service) -> (f64, f64) {
    (apply.metric(OVERLAPPED).unwrap(), apply.metric(FALLBACKS).unwrap())
}

/// It has connections and origins to spare, whatever other tests do.
fn private(setup: &str) -> (Rig, Cluster) {
    let cluster = Cluster::start();
    let rig = Rig::on(cluster.servers(), "");
    rig.publisher.sql(setup);
    (rig, cluster)
}

/// Keys and unique values pass from row to row, from one transaction to the next, and sums show a torn one.
fn values_move_between_batches(engine: Engine) -> (f64, f64) {
    let (mut rig, _cluster) = private(
        "CREATE TABLE badge(id int PRIMARY KEY, code int UNIQUE, uses int NOT NULL);
         INSERT INTO badge SELECT g, g, 0 FROM generate_series(1, 2000) g;
         CREATE TABLE gap(id int PRIMARY KEY, code int, uses int); INSERT INTO gap VALUES (1, 0, 0);
         CREATE TABLE seat(id int PRIMARY KEY, v int); INSERT INTO seat SELECT g, 0 FROM generate_series(1, 500) g;
         CREATE TABLE entry(v int); ALTER TABLE entry REPLICA IDENTITY FULL",
    );
    let subscriber = Subscriber::of(engine, &mut rig, "SELECT 1");
    let statements = "
        DECLARE k int := 1 + n * 37 % 2000; old int; free int := (SELECT code FROM gap);
        BEGIN
          IF n % 5 = 0 THEN
            DELETE FROM badge WHERE id = k RETURNING code INTO old;
            INSERT INTO badge VALUES (k, free, 0);
          ELSE
            old := (SELECT code FROM badge WHERE id = k);
            UPDATE badge SET code = free WHERE id = k;
          END IF;
          UPDATE badge SET uses = uses + 1 WHERE id = 1 + n * 91 % 2000;
          UPDATE gap SET code = old, uses = uses + 1;
          UPDATE seat SET id = -id WHERE id IN (1 + n % 500, -1 - n % 500);
          INSERT INTO entry VALUES (1), (0);
          DELETE FROM entry WHERE n % 200 = 0 AND v = 0;
        END";
    back_up(&mut rig, &each("1..3000", statements));

    let apply = rig.spawn(&["apply"]);
    let whole = "SELECT uses, (SELECT count(*) FROM entry WHERE v = 1) - uses, \
                 (SELECT count(DISTINCT code) + sum(code) FROM badge) + code FROM gap";
    eventually("the backlog is applied", || {
        let seen = subscriber.sql(whole);
        assert!(seen.ends_with("|0|2003000"), "the publisher never had {seen}");
        seen.starts_with("3000|")
    });
    for query in ["badge ORDER BY id", "seat ORDER BY id", "gap", "entry ORDER BY v"] {
        subscriber.assert_same(&rig, &format!("SELECT * FROM {query}"));
    }
    counts(&apply)
}

#[test]
fn no_edit_comes_too_soon_on_postgres() {
    let (overlapped, fallbacks) = values_move_between_batches(Engine::Postgres);
    assert!(overlapped > 10.0 && fallbacks == 0.0, "{overlapped} overlapped, {fallbacks} fallbacks");
}

/// Its gap locks may rightly make writers give way.
#[test]
fn transactions_stay_whole_on_mariadb() {
    assert!(values_move_between_batches(Engine::MariaDb).0 > 0.0);
}

#[test]
fn one_writer_is_used_if_told_so_or_if_the_role_has_no_connections_to_spare() {
    let (mut rig, _cluster) = private(NUMBERS);
    let role = rig.create_role(&rig.subscriber, "CONNECTION LIMIT 5");
    rig.subscriber.sql(&format!("GRANT ALL ON DATABASE {0}_s TO {0}; GRANT ALL ON SCHEMA public TO {0}", rig.name));
    rig.config.set("subscriptions.s", "url", role.url());
    back_up(&mut rig, &each("1..1000", "INSERT INTO t VALUES (n, n)"));
    assert_eq!(drain(&rig), (0.0, 0.0));
    assert_eq!(rig.logs().matches("no connection to spare").count(), 1);

    rig.kill();
    rig.subscriber.sql(&format!("ALTER ROLE {} CONNECTION LIMIT -1", rig.name));
    rig.config.append("subscriptions.s", "writers = 1");
    back_up(&mut rig, &each("1..1000", "UPDATE t SET v = 0 WHERE id = n"));
    assert_eq!(drain(&rig), (0.0, 0.0));
    rig.assert_same();
}

#[test]
fn a_deadlock_through_the_order_of_commits_is_broken() {
    let (mut rig, _cluster) = private(NUMBERS);
    // Row 500 is held up until a later batch has the lock that it then needs.
    rig.subscriber.sql(&format!(
        "CREATE FUNCTION gate(id int) RETURNS bool LANGUAGE sql AS $$
           SELECT pg_sleep(1) WHERE id = 500; SELECT pg_advisory_xact_lock(1) WHERE id IN (500, 650); SELECT true $$;
         {NUMBERS}; ALTER TABLE t ADD CHECK (gate(id))"
    ));
    back_up(&mut rig, &each("1..1500", "INSERT INTO t VALUES (n, n)"));
    assert_eq!(drain(&rig).1, 1.0);
    rig.assert_same();
}

#[test]
fn a_conflict_stops_at_its_own_transaction_with_nothing_later_committed() {
    let (mut rig, _cluster) = private(&format!("{NUMBERS}; INSERT INTO t SELECT generate_series(1, 1500), 0"));
    back_up(&mut rig, &each("1..1500", "UPDATE t SET v = 1 WHERE id = n"));
    rig.subscriber.sql("DELETE FROM t WHERE id = 777");
    let apply = rig.spawn(&["apply"]);
    rig.assert_stops(&["no row to update"]);
    assert_eq!(rig.subscriber.sql("SELECT count(*), max(id) FROM t WHERE v = 1"), "776|776");
    assert!(counts(&apply).1 > 0.0);
}

#[test]
fn extra_writers_mark_their_writes_and_give_back_their_origins_and_connections() {
    let (mut rig, _cluster) = private(NUMBERS);
    back_up(&mut rig, &each("1..1500", "INSERT INTO t VALUES (n, n)"));
    rig.subscriber.sql("SELECT pg_create_logical_replication_slot('watch', 'test_decoding')");
    assert!(drain(&rig).0 > 0.0);
    let inserts = |only_local: bool| {
        let changes = format!("pg_logical_slot_peek_changes('watch', NULL, NULL, 'only-local', '{only_local}')");
        rig.subscriber.sql("CHECKPOINT");
        rig.subscriber.sql(&format!("SELECT count(*) FROM {changes} WHERE data LIKE 'table public.t:%'"))
    };
    assert_eq!([inserts(false), inserts(true)], ["1500", "0"]);
    let is_alone = "SELECT count(*) = 1 FROM pg_stat_activity WHERE application_name = 'walrace apply'";
    eventually("the extra writers go", || rig.subscriber.holds(is_alone));
    assert_eq!(rig.subscriber.count("pg_replication_origin"), 1);
}

#[test]
fn a_standby_ends_the_extra_writers_of_a_frozen_instance() {
    let (mut rig, _cluster) = private(NUMBERS);
    rig.subscriber.sql(&format!("{NUMBERS}; ALTER TABLE t ADD CHECK (pg_sleep(0.002) IS NOT NULL)"));
    back_up(&mut rig, &each("1..4000", "INSERT INTO t VALUES (n, n)"));
    let frozen = rig.spawn(&["apply"]);
    eventually("batches overlap", || frozen.metric(OVERLAPPED) > Some(2.0));
    frozen.signal(Signal::Stop);
    rig.subscriber
        .sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'walrace lease'");
    drain(&rig);
    frozen.signal(Signal::Cont);
    rig.assert_same();
}

#[test]
fn a_copy_loads_over_several_connections_and_resumes() {
    const TABLE: &str = "CREATE TABLE t(id int, v text)";
    let (mut rig, _cluster) =
        private(&format!("{TABLE}; INSERT INTO t SELECT g, repeat('x', 500) FROM generate_series(1, 60000) g"));
    rig.subscriber.sql(&format!("{TABLE}; ALTER TABLE t ADD CHECK (id % 20 > 0 OR pg_sleep(0.001) IS NOT NULL)"));
    rig.config.set("subscriptions.s", "batch_size", "1MiB");
    let apply = rig.start().apply;
    eventually("portions overlap", || apply.metric(OVERLAPPED) > Some(4.0));
    apply.kill();
    assert!(rig.subscriber.count("t") < 60_000);
    assert_eq!(drain(&rig).1, 0.0);
    rig.assert_same();
}

#[test]
fn a_large_table_gets_its_indexes_from_several_connections_and_they_follow() {
    let (rig, _cluster) = private(
        "CREATE TABLE t(id int PRIMARY KEY, a int, b int, c int UNIQUE);
         INSERT INTO t SELECT g, g, g, g FROM generate_series(1, 60000) g;
         CREATE INDEX by_a ON t(a); CREATE INDEX by_b ON t(b); CREATE INDEX by_sum ON t((a + b)) WHERE a > 5",
    );
    rig.subscriber.sql(
        "CREATE TABLE builder(pid int);
         CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.builder VALUES (pg_backend_pid()); END';
         CREATE EVENT TRIGGER note ON ddl_command_end WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION note();
         ALTER EVENT TRIGGER note ENABLE ALWAYS",
    );
    rig.start_live();
    assert!(rig.subscriber.holds("SELECT count(DISTINCT pid) >= 3 FROM builder"));
    rig.publisher.sql("DROP INDEX by_b; ALTER INDEX by_a RENAME TO on_a");
    rig.assert_same();
    assert_same_query(
        &rig.publisher,
        &rig.subscriber,
        "SELECT indexdef FROM pg_indexes WHERE tablename = 't' ORDER BY 1",
    );
}
