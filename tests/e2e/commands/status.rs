//! `status`.

use serde_json::Value;
use walrace_tests::{Rig, eventually};

use crate::ONE_ROW;

#[test]
fn status_shows_the_lag_of_the_hop_that_is_down() {
    let rig = Rig::with_kafka(ONE_ROW);
    let services = rig.start_live();
    assert_eq!(status(&rig)["subscriptions"][0]["tables"][0]["state"], "live");
    services.apply.kill();
    rig.publisher.sql("INSERT INTO t VALUES (2, 'waiting')");
    eventually("apply is seen to lag", || {
        let status = status(&rig);
        let (capture, apply) = (&status["publications"][0], &status["subscriptions"][0]);
        let positive = |key: &str| apply[key].as_f64() > Some(0.0);
        capture["state"] == "running"
            && apply["state"] == "not-running"
            && ["lag_bytes", "lag_seconds", "retention_left_seconds"].into_iter().all(positive)
    });
}

#[test]
fn status_gives_the_stop_of_capture_without_publisher_or_subscriber() {
    let mut rig = Rig::new(ONE_ROW);
    rig.start_live();
    rig.publisher.sql("DROP PUBLICATION p; INSERT INTO t VALUES (2, 'unpublished')");
    rig.config.remove("publisher");
    rig.config.set("subscriptions.s", "url", rig.subscriber.named(&format!("{}_missing", rig.name)).url());
    eventually("the stop is shown", || {
        status(&rig)["publications"][0]["error"].as_str().is_some_and(|error| error.contains("does not exist"))
    });
    assert_eq!(status(&rig)["subscriptions"][0]["state"], "unknown");
}

#[test]
fn status_gives_a_stop_as_data_beside_its_text() {
    let rig = Rig::new(ONE_ROW);
    rig.start_live().capture.kill();
    assert_eq!(status(&rig)["subscriptions"][0].get("problem"), Some(&Value::Null));
    rig.await_free_slot();
    rig.publisher.sql(&format!("SELECT pg_drop_replication_slot('{}')", rig.slot()));
    let capture = &status(&rig)["publications"][0];
    assert_eq!(capture["problem"]["code"], "broken_log");
    assert_eq!(capture["problem"]["remedies"][0]["text"], "walrace check");
    assert!(capture["error"].as_str().unwrap().ends_with("walrace check"));
}

#[test]
fn a_stopped_subscription_names_its_table_and_transaction_as_data() {
    let rig = Rig::new(ONE_ROW);
    rig.start_live();
    rig.subscriber.sql("DELETE FROM t");
    rig.publisher.sql("UPDATE t SET v = 'lost'");
    rig.assert_stops(&["public.t"]);
    let problem = &status(&rig)["subscriptions"][0]["problem"];
    assert_eq!([&problem["code"], &problem["table"]], ["conflict", "public.t"]);
    rig.run(&["resume", "s", "--skip", problem["lsn"].as_str().unwrap()]).exits(0);
    rig.wait();
}

fn status(rig: &Rig) -> Value {
    serde_json::from_str(&rig.run(&["status", "--json"]).exits(0).stdout).unwrap()
}
