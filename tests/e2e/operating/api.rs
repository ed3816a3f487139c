//! Who may call the API, and what a process that runs a part of the deployment sees of the rest.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use walrace_tests::{Load, Proxy, Response, Rig, Service, Services, eventually, request, throughout};

use crate::ONE_ROW;

pub(super) const TOKEN: &str = "0123456789abcdef-token";

pub(super) fn call(service: &Service, action: &str, body: &str) -> Response {
    request(service.port(), action, &[&format!("Authorization: Bearer {TOKEN}")], body)
}

#[test]
fn without_a_token_it_only_reads_shows_no_values_and_answers_only_to_a_local_name() {
    let rig = Rig::new(ONE_ROW);
    let apply = rig.start_live().apply;
    let status = |action: &str, header: &str| request(apply.port(), action, &[header], "").status;
    for path in ["GET /", "GET /api/status", "GET /api/overview", "GET /api/subscriptions/s"] {
        for host in ["localhost:1", "LOCALHOST", "127.0.0.2", "[::1]:9464"] {
            assert_eq!(status(path, &format!("Host: {host}")), 200, "{path} as {host}");
        }
        for header in ["Host: example.test", "Host: localhost.example.test", "Host:", "X-Forwarded-For: 192.0.2.1"] {
            assert_eq!(status(path, header), 403, "{path} with {header}");
        }
    }
    assert_eq!(status("GET /api/status", "Sec-Fetch-Site: cross-site"), 403);
    let actions =
        ["pause", "resume", "resync", "verify", "skipped/retry"].map(|it| format!("POST /api/subscriptions/s/{it}"));
    for action in
        actions.iter().map(String::as_str).chain(["GET /api/subscriptions/s/skipped", "GET /api/publications/p/log"])
    {
        assert_eq!(status(action, "Authorization: Bearer anything"), 403, "{action}");
    }
    assert_eq!(status("GET /metrics", "Host: example.test"), 200);
    let page = apply.get("/");
    assert!(
        page.head.contains("frame-ancestors 'none'") && !page.head.contains("access-control-allow"),
        "{}",
        page.head
    );
}

#[test]
fn with_a_token_only_probes_and_metrics_are_open_and_the_token_can_be_rotated() {
    let mut rig = Rig::new(ONE_ROW);
    let file = rig.folder().join("token");
    fs::write(&file, format!("\u{feff}{TOKEN}\r\n")).unwrap();
    rig.config.set("http", "token", "${file:token}");
    rig.publish();
    let apply = rig.spawn_reloading(&["run"]);
    for path in ["/", "/api/status", "/api/elsewhere", &format!("/api/status?token={TOKEN}")] {
        assert_eq!(apply.get(path).status, 401, "{path}");
    }
    for wrong in ["Bearer", "Bearer wrong", &format!("Basic {TOKEN}"), &format!("Bearer {TOKEN}x")] {
        assert_eq!(request(apply.port(), "GET /api/status", &[&format!("Authorization: {wrong}")], "").status, 401);
    }
    rig.wait();
    assert_eq!(["/metrics", "/healthz", "/readyz"].map(|path| apply.get(path).status), [200; 3]);
    assert_eq!(["GET /", "GET /api/status"].map(|action| call(&apply, action, "").status), [200; 2]);

    fs::write(rig.folder().join("walrace.toml"), "[").unwrap();
    apply.await_metric("walrace_reload_failed", 1);
    fs::write(&file, "another-token-of-some-length").unwrap();
    eventually("the old token is refused", || call(&apply, "GET /api/status", "").status == 401);
    rig.save_config();
    fs::write(&file, "").unwrap();
    apply.await_log(&["the token is empty"]);
    assert_eq!(apply.get("/api/status").status, 401);
    assert!(!rig.logs().contains(TOKEN));
}

#[test]
fn a_resync_runs_only_the_plan_that_was_confirmed() {
    let mut rig = Rig::new(ONE_ROW);
    rig.config.set("http", "token", TOKEN);
    let apply = rig.start_live().apply;
    rig.subscriber.sql("INSERT INTO t VALUES (9, 'extra')");
    let resync = |body: Value| call(&apply, "POST /api/subscriptions/s/resync", &body.to_string());
    let plan = resync(json!({"dry_run": true})).json();
    assert!(plan.to_string().contains("deleting rows that only the subscriber has"), "{plan}");
    rig.publisher.sql("CREATE TABLE later(id int PRIMARY KEY)");
    rig.wait();
    assert_eq!([resync(plan), resync(json!({"dryrun": true})), resync(json!([]))].map(|it| it.status), [409, 400, 400]);
    rig.wait();
    assert_eq!(rig.subscriber.count("t"), 2);
    assert_eq!(resync(resync(json!({"dry_run": true})).json()).status, 202);
    rig.assert_same();
}

#[test]
fn a_process_with_one_login_shows_the_whole_deployment() {
    let tables: String = (0..600).map(|n| format!("CREATE TABLE a_table_with_a_long_name_{n}();")).collect();
    let mut rig = Rig::with_kafka(&format!("{ONE_ROW} {tables}"));
    rig.config.set("http", "token", TOKEN);
    rig.config.set("publisher", "url", "${PUBLISHER}");
    rig.config.set("subscriptions.s", "url", "${SUBSCRIBER}");
    rig.publish();
    rig.environment = vec![("PUBLISHER", rig.publisher.url().to_owned())];
    let capture = rig.spawn(&["capture"]);
    rig.environment = vec![("SUBSCRIBER", rig.subscriber.url().to_owned())];
    let (apply, _standby) = (rig.spawn(&["apply"]), rig.spawn(&["apply"]));
    rig.wait();
    rig.publisher.sql("INSERT INTO t VALUES (2)");
    rig.wait();
    rig.subscriber.sql("DELETE FROM t");
    rig.publisher.sql("UPDATE t SET v = 'lost'");
    rig.assert_stops(&["no row to update"]);

    let own = rig.status_of("s");
    for service in [&capture, &apply] {
        let mut seen = Value::Null;
        eventually("every part has answered", || {
            seen = call(service, "GET /api/subscriptions/s", "").json();
            seen["publication"]["slot"]["active"] == true && seen["activity"]["tables"]["public.t"].is_array()
        });
        assert_eq!((&seen["subscription"]["error"], &seen["subscription"]["tables"]), (&own["error"], &own["tables"]));
    }
    let refusal = call(&capture, "POST /api/subscriptions/s/pause", "");
    assert!(refusal.status == 409 && refusal.body.contains("SUBSCRIBER"), "{}", refusal.body);
}

#[test]
fn viewers_share_one_reading_of_the_servers_and_without_them_there_is_none() {
    let rig = Rig::new(ONE_ROW);
    let Services { capture, apply } = rig.start_live();
    let port = capture.port();
    apply.kill();
    let sample = || walrace_tests::get(port, "/api/overview").json()["about"]["time"].take();
    // The first reading waits for this lock, and the others for that reading.
    let lock = rig.subscriber.session();
    lock.execute("BEGIN; LOCK walrace.ledger");
    let waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'walrace.ledger'::regclass
                   AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
    let readers = || rig.subscriber.sql(waiting).parse::<u32>().unwrap();
    throughout(Duration::from_secs(3), "nothing reads the status unasked", || readers() == 0);
    let samples =
        std::thread::scope(|scope| [(); 10].map(|()| scope.spawn(sample)).map(|viewer| viewer.join().unwrap()));
    assert!(samples.iter().all(|time| *time == samples[0]), "{samples:?}");
    assert!(readers() <= 1);
}

#[test]
fn a_backlog_has_a_time_to_catch_up_and_the_busy_table_a_series() {
    let mut rig = Rig::new(&format!("{ONE_ROW} CREATE TABLE idle(id int PRIMARY KEY); CREATE SEQUENCE n START 2"));
    let proxy = Proxy::before(rig.subscriber.url());
    proxy.set_round_trip(Duration::from_millis(10));
    rig.config.set("subscriptions.s", "url", &proxy.reroute(rig.subscriber.url()));
    rig.config.append("subscriptions.s", "batch_size = 1\nwriters = 1");
    let apply = rig.start_live().apply;
    eventually("it is level", || rig.status_of("s")["catch_up_seconds"] == 0.0);
    let load = Load::start(&rig.publisher, 60, "INSERT INTO t VALUES (nextval('n'))");
    eventually("there is a backlog", || rig.publisher.count("t") > 5000);
    load.stop();
    eventually("it is gaining", || rig.status_of("s")["catch_up_seconds"].as_f64() > Some(10.0));
    rig.run(&["status"]).exits(0).prints(&["catch-up   in about", "rows/s"]);
    assert!(apply.metric(r#"walrace_apply_table_rows_total{subscription="s",table="public.t"}"#) > Some(0.0));
    assert_eq!(apply.metric(r#"walrace_apply_table_rows_total{table="public.idle"}"#), None);
}
