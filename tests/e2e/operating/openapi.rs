//! `schemas/openapi.json` against the running API. An answer may have no field that the file lacks.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use walrace_tests::{Rig, eventually, python, repository, request};

use super::api::{TOKEN, call};
use crate::ONE_ROW;

#[test]
fn every_route_is_documented_and_answers_as_documented() {
    let mut rig = Rig::with_kafka(ONE_ROW);
    rig.config.set("http", "token", TOKEN);
    rig.config.set("subscriptions.s", "on_doubt", "continue");
    let apply = rig.start_live().apply;
    let mut exchanges = Vec::new();
    let mut ask = |action: &str, body: Value| {
        let answer = call(&apply, action, &if body.is_null() { String::new() } else { body.to_string() });
        exchanges.push(json!({"action": action, "request": body, "status": answer.status, "body": answer.json()}));
        (answer.status, answer.json())
    };
    assert_eq!(ask("POST /api/subscriptions/s/verify", Value::Null).0, 202);
    eventually("it is verified", || {
        ask("GET /api/status", Value::Null).1["subscriptions"][0]["last_verification"]["equal"] == true
    });
    rig.publisher.sql("ALTER TABLE t ADD w int; UPDATE t SET w = 1");
    rig.wait();
    rig.subscriber.sql("DELETE FROM t");
    rig.publisher.sql("UPDATE t SET v = 'lost'");
    rig.assert_stops(&["no row to update"]);
    let problem = rig.status_of("s")["problem"].take();
    eventually("the stop is sampled", || {
        ask("GET /api/overview", Value::Null).1["subscriptions"][0]["state"] == "stopped"
    });
    eventually("it has a history", || {
        ask("GET /api/subscriptions/s", Value::Null).1["activity"]["history"][0].is_array()
    });
    let transaction = format!("GET /api/publications/p/log?lsn={}", problem["lsn"].as_str().unwrap());
    assert_eq!(ask(&transaction, Value::Null).1["records"][0]["sequence"], problem["record"]);
    for (action, body, status) in [
        ("GET /api/publications/p/log", Value::Null, 200),
        ("GET /api/publications/p/log?lsn=x", Value::Null, 400),
        ("GET /api/publications/q/log", Value::Null, 404),
        ("GET /api/subscriptions/none", Value::Null, 404),
        ("POST /api/subscriptions/s/verify", Value::Null, 409),
        ("POST /api/subscriptions/s/resume", json!({"skip": "0/1"}), 409),
        ("POST /api/subscriptions/s/resume", json!({"skip": problem["lsn"], "record": problem["record"]}), 202),
    ] {
        assert_eq!(ask(action, body).0, status, "{action}");
    }
    rig.wait();
    assert_eq!(ask("GET /api/subscriptions/s/skipped", Value::Null).1["changes"][0]["after"]["v"], "lost");
    for (action, body, status) in [
        ("POST /api/subscriptions/s/skipped/retry", Value::Null, 200),
        ("POST /api/subscriptions/s/resync", json!({"tables": ["none"]}), 400),
        ("POST /api/subscriptions/s/resync", json!({"tables": ["t"], "dry_run": true}), 200),
        ("POST /api/subscriptions/s/pause", Value::Null, 200),
        ("POST /api/subscriptions/s/resync", Value::Null, 202),
        ("GET /api/status", Value::Null, 200),
    ] {
        assert_eq!(ask(action, body).0, status, "{action}");
    }
    let refusal = request(apply.port(), "GET /api/status", &[], "");
    exchanges
        .push(json!({"action": "GET /api/status", "request": null, "status": refusal.status, "body": refusal.json()}));

    let file = NamedTempFile::new().unwrap();
    fs::write(&file, json!(exchanges).to_string()).unwrap();
    python("tests/api/conforms.py", &["schemas/openapi.json", file.path().to_str().unwrap()]).finish().exits(0);

    let read = |path: &str| fs::read_to_string(repository().join(path)).unwrap();
    let (source, document) =
        (read("crates/cli/src/http/api.rs"), read("schemas/openapi.json").parse::<Value>().unwrap());
    let routes = source.split(".route(\"").skip(1).map(|rest| format!("/api{}", rest.split('"').next().unwrap()));
    assert_eq!(routes.collect::<BTreeSet<_>>(), document["paths"].as_object().unwrap().keys().cloned().collect());
}
