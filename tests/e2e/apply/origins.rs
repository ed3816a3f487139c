//! Apply marks its writes with a replication origin, and a publication can leave those out.

use walrace_tests::{Cluster, Database, Rig, eventually};

use crate::ONE_ROW;

const EVENTS: &str = "CREATE TABLE t(id int PRIMARY KEY, v text); CREATE TABLE events(v text);
    ALTER TABLE events REPLICA IDENTITY FULL; CREATE PUBLICATION p FOR TABLE t, events";

fn origins(server: &Database) -> u64 {
    server.count("pg_replication_origin")
}

fn rig_on(cluster: &Cluster, setup: &str) -> Rig {
    let rig = Rig::on(cluster.servers(), "");
    rig.publisher.sql(setup);
    rig
}

/// Each follows the other, with these values of `origin`.
fn pair(cluster: &Cluster, origins: [&str; 2]) -> [Rig; 2] {
    let mut rigs = [(); 2].map(|()| rig_on(cluster, EVENTS));
    let databases = rigs.each_ref().map(|rig| rig.publisher.clone());
    for (at, rig) in rigs.iter_mut().enumerate() {
        rig.config.add_subscription("s", "p", &databases[1 - at]);
        rig.config.set("publications.p", "origin", origins[at]);
    }
    rigs
}

#[test]
fn each_subscription_has_an_origin_which_a_standby_takes_over_and_teardown_drops() {
    let cluster = Cluster::start();
    let mut rig = rig_on(&cluster, ONE_ROW);
    let second = rig.add_subscriber("s2", "p");
    let first = rig.start_live().apply;
    assert_eq!(origins(&second), 2);
    rig.spawn(&["apply"]).await_log(&["standing by"]);
    rig.subscriber.sql("SELECT pg_create_logical_replication_slot('watch', 'test_decoding')");
    first.kill();
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    rig.assert_same();
    let changes = |only_local| {
        rig.subscriber.sql(&format!(
            "SELECT count(*) FROM pg_logical_slot_peek_changes('watch', NULL, NULL, 'only-local', '{only_local}')
              WHERE data LIKE 'table public.t:%'"
        ))
    };
    eventually("the write is flushed", || changes(false) == "1");
    assert_eq!(changes(true), "0");

    rig.kill();
    rig.run(&["teardown", "--subscription", "s2", "--yes"]).exits(0);
    assert_eq!(origins(&second), 1);
}

#[test]
fn apply_works_without_room_for_an_origin_and_makes_room_of_a_dropped_databases() {
    let cluster = Cluster::start();
    let rig = rig_on(&cluster, ONE_ROW);
    rig.subscriber.sql(
        "DO $$ BEGIN
           PERFORM pg_replication_origin_create('walrace_4000000000_1');
           PERFORM pg_replication_origin_advance('walrace_4000000000_1', '0/1');
           FOR n IN 1..1000 LOOP
             PERFORM pg_replication_origin_create('other' || n);
             BEGIN PERFORM pg_replication_origin_advance('other' || n, '0/1');
             EXCEPTION WHEN configuration_limit_exceeded THEN EXIT; END;
           END LOOP;
         END $$",
    );
    assert!(!rig.start_live().apply.stderr().contains("not marked"));

    let other = rig_on(&cluster, ONE_ROW);
    other.start_live().apply.await_log(&["not marked", "raise max_"]);
    other.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    other.assert_same();
}

#[test]
fn a_marked_transaction_has_its_origin_and_its_own_time_in_the_log() {
    let cluster = Cluster::start();
    let [mut first, second] = [(); 2].map(|()| rig_on(&cluster, EVENTS));
    first.config.add_subscription("s", "p", &second.publisher);
    first.start_live();
    second.start_live();
    let before = first.publisher.sql("SELECT now()");
    first.publisher.sql("INSERT INTO events VALUES ('passed on')");
    first.wait();
    second.assert_same();
    let log = second.tail(&[]);
    let at = log.iter().position(|event| event["kind"] == "insert").unwrap();
    let (origin, time) = (&log[at - 1], log[at]["commit_time"].as_str().unwrap());
    assert!(origin["name"].as_str().unwrap().starts_with("walrace_") && origin["first"] == true, "{origin}");
    assert!(first.publisher.holds(&format!("SELECT '{time}' BETWEEN '{before}' AND now()")), "{time}");
}

#[test]
fn two_databases_follow_each_other_and_neither_loses_rows_to_a_doubt() {
    let cluster = Cluster::start();
    let [a, b] = &pair(&cluster, ["none", "none"]);
    let settle = || [a, b, a, b].into_iter().for_each(Rig::wait);
    a.start();
    b.start();
    settle();
    a.publisher.sql("INSERT INTO t VALUES (1, 'a'); INSERT INTO events VALUES ('a')");
    b.publisher.sql("INSERT INTO t VALUES (2, 'b'); INSERT INTO events VALUES ('b')");
    settle();
    b.publisher.sql("UPDATE t SET v = 'B' WHERE id = 1");
    settle();
    for rig in [a, b] {
        assert_eq!(rig.publisher.sql("TABLE t ORDER BY 1; TABLE events ORDER BY 1"), "1|B\n2|b\na\nb");
    }

    b.kill();
    b.publisher.sql("INSERT INTO t VALUES (3, 'not sent yet')");
    a.publisher.sql("ALTER TABLE t ALTER v TYPE text USING v || '!'");
    a.assert_stops(&["no mirror"]);
    assert_eq!(b.publisher.count("t"), 3);
    a.run(&["resume", "s"]).exits(0);
    a.publisher.sql("INSERT INTO t VALUES (3, 'the same key')");
    a.assert_stops(&["--skip"]);
}

#[test]
fn a_circle_is_refused_unless_both_publications_leave_marked_writes_out() {
    let cluster = Cluster::start();
    let [a, b] = &pair(&cluster, ["none", "any"]);
    a.start_live();
    b.start();
    b.assert_stops(&["go round", "origin = \"none\""]);
}

#[test]
fn a_circle_is_refused_to_a_role_that_may_not_mark_its_writes_until_it_may() {
    let cluster = Cluster::start();
    let [a, mut b] = pair(&cluster, ["none", "none"]);
    let role = b.create_role(&a.publisher, "");
    let name = b.name.clone();
    a.publisher
        .sql(&format!("GRANT ALL ON t, events TO {name}; GRANT CREATE ON DATABASE {}_publisher TO {name}", a.name));
    b.config.add_subscription("s", "p", &role);
    a.start_live();
    b.start();
    b.assert_stops(&["go round"]);

    b.kill();
    a.publisher.sql(&format!(
        "GRANT EXECUTE ON FUNCTION pg_replication_origin_create, pg_replication_origin_session_setup,
         pg_replication_origin_xact_setup, pg_replication_origin_drop TO {name}"
    ));
    b.start_live();
    b.publisher.sql("INSERT INTO events VALUES ('once')");
    [&b, &a, &b].into_iter().for_each(Rig::wait);
    assert_eq!([&a, &b].map(|rig| rig.publisher.count("events")), [1, 1]);
    // The role has rights in the other's database.
    drop(a);
}

#[test]
fn what_is_left_out_for_its_origin_raises_no_doubt() {
    let cluster = Cluster::start();
    let mut rig = rig_on(&cluster, ONE_ROW);
    rig.config.set("publications.p", "origin", "none");
    rig.config.append("publications.p", "messages = ['*']");
    rig.start_live();
    rig.publisher.sql(
        "SELECT pg_replication_origin_create('other'); SELECT pg_replication_origin_session_setup('other');
         TRUNCATE t; INSERT INTO t VALUES (2, 'replicated'); SELECT pg_logical_emit_message(true, 'a', 'b')",
    );
    rig.publisher.sql("INSERT INTO t VALUES (3, 'local')");
    rig.wait();
    rig.wait();
    assert_eq!(rig.subscriber.sql("TABLE t ORDER BY 1"), "1|copied\n3|local");
    let log = rig.tail(&[]);
    assert!(log.iter().all(|event| !["origin", "message", "truncate"].contains(&event["kind"].as_str().unwrap())));
}
