//! `pause`, and the `resume` that ends it.

use std::time::Duration;

use walrace_tests::{Rig, Signal, eventually, throughout};

use crate::ONE_ROW;
use crate::engines::{Engine, Subscriber};
use crate::subscribers::kafka_subscriber::{assert_events, into_kafka};

#[test]
fn a_pause_holds_one_subscription_across_a_crash_and_a_standby_and_shows_its_retention() {
    let mut rig = Rig::with_kafka(ONE_ROW);
    let other = rig.add_subscriber("other", "p");
    let apply = rig.start_live().apply;
    rig.run(&["pause", "s"]).exits(0).prints(&["is paused", "retention has", "left"]);
    apply.await_metric(r#"walrace_apply_paused{subscription="s"}"#, 1);
    let standby = rig.spawn(&["apply"]);
    apply.kill();
    rig.publisher.sql("INSERT INTO t VALUES (2)");
    rig.try_wait(&["other"]).exits(0);
    standby.await_metric(r#"walrace_apply_paused{subscription="s"}"#, 1);
    rig.assert_stops(&["is paused", "walrace resume s"]);
    assert_eq!((rig.subscriber.count("t"), other.count("t"), standby.get("/readyz").status), (1, 2, 200));
    rig.run(&["status", "s"]).exits(0).prints(&["apply paused", "since", "retention"]);
    assert_eq!(rig.status_of("s")["state"], "paused");

    rig.run(&["resume", "s"]).exits(0).prints(&["will go on"]);
    rig.assert_same();
    standby.await_metric("walrace_apply_paused", 0);
}

#[test]
fn a_pause_that_is_ordered_while_apply_is_down_holds_from_its_start_and_outlasts_a_resync() {
    for engine in [Engine::Postgres, Engine::Sqlite, Engine::MariaDb, Engine::ClickHouse] {
        let mut rig = Rig::new(ONE_ROW);
        let subscriber = Subscriber::of(engine, &mut rig, "SELECT 1");
        rig.start_live().apply.end(Signal::Term).exits(0);
        rig.publisher.sql("INSERT INTO t VALUES (2)");
        rig.run(&["pause", "s"]).exits(0).prints(&["of changes left"]);
        assert_eq!(rig.status_of("s")["state"], "paused");
        rig.run(&["resync", "s", "--yes"]).exits(0).prints(&["it is paused"]);
        rig.spawn(&["apply"]).await_metric("walrace_apply_paused", 1);
        throughout(Duration::from_secs(1), "nothing is written", || subscriber.sql("SELECT count(*) FROM t") == "1");
        rig.run(&["resume", "s"]).exits(0);
        subscriber.assert_same(&rig, "SELECT id FROM t ORDER BY id");
    }
}

#[test]
fn a_topic_gets_nothing_during_a_pause_and_everything_after_it() {
    let rig = into_kafka(ONE_ROW, "json-schemaless");
    rig.start_live();
    rig.run(&["pause", "s"]).exits(0);
    rig.publisher.sql("INSERT INTO t VALUES (2)");
    rig.assert_stops(&["is paused"]);
    assert_eq!(rig.kafka.read(&format!("{}.public.t", rig.name)).len(), 1);
    rig.run(&["resume", "s"]).exits(0);
    assert_events(&rig, "r1 c2");
}

#[test]
fn ending_a_pause_accepts_no_doubt_that_is_behind_it() {
    let mut rig = Rig::new(ONE_ROW);
    rig.config.set("subscriptions.s", "on_doubt", "stop");
    rig.start_live();
    rig.publisher.sql("ALTER TABLE t ALTER v TYPE text USING upper(v)");
    rig.assert_stops(&["may differ"]);
    rig.run(&["pause", "s"]).exits(0);
    assert_eq!(rig.status_of("s")["problem"]["code"], "doubt");
    rig.run(&["resume", "s"]).exits(0);
    rig.assert_stops(&["may differ"]);
}

#[test]
fn a_pause_does_not_claim_to_hold_while_a_batch_is_being_written() {
    let rig = Rig::new(ONE_ROW);
    rig.start_live();
    let lock = rig.subscriber.session();
    lock.execute("BEGIN; SELECT FROM t FOR UPDATE");
    rig.publisher.sql("UPDATE t SET v = 'late'");
    eventually("apply waits for the lock", || rig.status_of("s")["waiting"].is_string());
    rig.run(&["pause", "s", "--timeout", "1s"]).exits(1).says(&["still writing"]);
    assert_eq!(rig.status_of("s")["state"], "running");
    lock.execute("COMMIT");
    eventually("it pauses", || rig.status_of("s")["state"] == "paused");
}
