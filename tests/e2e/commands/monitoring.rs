//! Metrics, health checks and logs.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use serde_json::Value;
use walrace_tests::{Cluster, Rig, Services, Signal, Store, eventually, listening_port};

use crate::ONE_ROW;

#[test]
fn metrics_count_rows_and_tables() {
    let rig = Rig::with_kafka(ONE_ROW);
    let Services { capture, apply } = rig.start_live();
    // Each step is applied before the next, so that none is folded into another.
    for (op, rows, statement) in [
        ("insert", 5, "INSERT INTO t SELECT generate_series(2, 6)"),
        ("update", 3, "UPDATE t SET v = 'changed' WHERE id <= 3"),
        ("delete", 2, "DELETE FROM t WHERE id >= 5"),
    ] {
        rig.publisher.sql(statement);
        rig.wait();
        capture.await_metric(&format!(r#"walrace_capture_rows_total{{publication="p",op="{op}"}}"#), rows);
        apply.await_metric(&format!(r#"walrace_apply_rows_total{{subscription="s",op="{op}"}}"#), rows);
    }
    capture.await_metric(r#"walrace_capture_snapshot_rows_total{publication="p"}"#, 1);
    capture.await_metric(r#"walrace_capture_active{publication="p"}"#, 1);
    apply.await_metric(r#"walrace_apply_snapshot_rows_total{subscription="s"}"#, 1);
    apply.await_metric(r#"walrace_apply_active{subscription="s"}"#, 1);
    apply.await_metric(r#"walrace_apply_stopped{subscription="s"}"#, 0);
    apply.await_metric(r#"walrace_apply_tables{subscription="s",state="live"}"#, 1);
    apply.await_metric(r#"walrace_apply_tables{subscription="s"}"#, 1);
    apply.await_metric("walrace_apply_batch_rows_sum", 10);
}

#[test]
fn a_stopped_subscription_is_ready_while_its_figures_show_it_falling_behind() {
    let mut rig = Rig::with_kafka(ONE_ROW);
    rig.config.set("kafka.topics", "retention", "1h");
    let Services { capture, apply } = rig.start_live();
    rig.subscriber.sql("DELETE FROM t");
    rig.publisher.sql("UPDATE t SET v = 'conflict'");
    apply.await_metric("walrace_apply_stopped", 1);
    assert_eq!(apply.get("/readyz").status, 200);

    let position = apply.metric("walrace_apply_position_timestamp_seconds");
    let left = || apply.metric("walrace_apply_retention_left_seconds").unwrap();
    eventually("retention is known", || (3000.0..3600.0).contains(&left()));
    let before = left();
    eventually("retention runs down", || left() < before);
    assert_eq!(apply.metric("walrace_apply_position_timestamp_seconds"), position);
    eventually("the log moves on", || capture.metric("walrace_capture_position_timestamp_seconds") > position);
    eventually("the slot is measured", || capture.metric("walrace_capture_wal_held_bytes") > Some(0.0));
}

#[test]
fn working_services_are_healthy_and_ready() {
    let rig = Rig::with_kafka(ONE_ROW);
    let Services { capture, apply } = rig.start_live();
    for service in [capture, apply] {
        eventually("the service is ready", || service.get("/readyz").status == 200);
        assert_eq!(service.get("/healthz").status, 200);
        assert_eq!(service.get("/metrics").status, 200);
        assert_eq!(service.get("/elsewhere").status, 404);
    }
}

#[test]
fn idle_connections_are_few_and_short_and_keep_no_probe_out() {
    let rig = Rig::with_kafka("");
    let apply = rig.spawn(&["apply"]);
    assert_eq!(apply.get("/healthz").status, 200);
    let port = listening_port(apply.pid()).unwrap();
    let connect = |_| {
        let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        socket.write_all(b"GET /metrics HTTP/1.1\r\n").unwrap();
        socket
    };
    let idle: Vec<_> = (0..120).map(connect).collect();
    assert_eq!(apply.get("/metrics").status, 200);
    let is_open =
        |mut socket: &TcpStream| socket.read(&mut [0]).is_err_and(|it| it.kind() == std::io::ErrorKind::WouldBlock);
    idle.iter().for_each(|socket| socket.set_nonblocking(true).unwrap());
    assert!(idle.iter().filter(|socket| is_open(socket)).count() <= 32);
    eventually("the rest are closed in time", || !idle.iter().any(is_open));
}

#[test]
fn a_service_that_cannot_connect_is_alive_but_not_ready() {
    let mut rig = Rig::with_kafka(ONE_ROW);
    rig.config.set("publisher", "url", rig.publisher.named("no_such_database").url());
    let capture = rig.spawn(&["capture"]);
    capture.await_log(&["does not exist"]);
    assert_eq!(capture.get("/healthz").status, 200);
    assert_eq!(capture.get("/readyz").status, 503);
}

#[test]
fn json_logs_have_one_object_on_each_line() {
    let rig = Rig::with_kafka(ONE_ROW);
    rig.publish();
    let service = rig.spawn(&["run", "--log-format", "json"]);
    rig.assert_same();
    let output = service.end(Signal::Term).exits(0).says(&[&rig.slot()]);
    assert_eq!(output.stdout, "");
    for line in output.stderr.lines() {
        assert!(serde_json::from_str::<Value>(line).is_ok_and(|entry| entry.is_object()), "{line}");
    }
}

#[test]
fn logs_hold_no_row_values_even_when_the_server_quotes_them() {
    let mut rig =
        Rig::with_kafka("CREATE TABLE person(name text PRIMARY KEY); INSERT INTO person VALUES ('private-copied')");
    let typed = rig.add_subscriber("typed", "p");
    let apply = rig.start_live().apply;
    rig.publisher.sql("INSERT INTO person VALUES ('private-streamed'); DELETE FROM person");
    rig.wait();

    // PostgreSQL quotes a duplicate key in an error's detail, and unreadable input in the message itself.
    rig.subscriber.sql("INSERT INTO person VALUES ('private-conflict')");
    typed.sql("ALTER TABLE person ALTER name TYPE int USING 0");
    rig.publisher.sql("INSERT INTO person VALUES ('private-conflict')");
    apply.await_metric("walrace_apply_stopped", 2);
    rig.assert_stops(&["person"]);
    assert!(!rig.logs().contains("private-"));
}

#[test]
fn a_capture_that_hears_nothing_does_not_pass_for_current() {
    let cluster = Cluster::start();
    cluster.server().sql("ALTER SYSTEM SET max_slot_wal_keep_size = '1GB'; SELECT pg_reload_conf()");
    let rig = Rig::on(cluster.servers(), "").storing_in(Store::Kafka);
    rig.publisher.sql(ONE_ROW);
    let Services { capture, apply } = rig.start_live();
    eventually("the slot's room is known", || {
        capture.metric("walrace_capture_wal_left_bytes").is_some_and(|left| (1e9..2e9).contains(&left))
    });
    capture.end(Signal::Term).exits(0);
    let stopped: f64 = rig.publisher.sql("SELECT extract(epoch FROM now())").parse().unwrap();

    // No poll can commit its message while this lock is held, and nothing else is written.
    let lock = rig.publisher.session();
    lock.execute("BEGIN; LOCK pg_attrdef");
    let capture = rig.spawn(&["capture"]);
    let position = || capture.metric("walrace_capture_position_timestamp_seconds").filter(|time| !time.is_nan());
    eventually("its first heartbeat is committed", || position().is_some());
    assert!(position() < Some(stopped));
    lock.execute("COMMIT");
    rig.wait();
    eventually("apply is current", || apply.metric("walrace_apply_position_timestamp_seconds") > Some(stopped));
}
