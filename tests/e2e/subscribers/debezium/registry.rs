//! Avro, with Apicurio's registry and Confluent's Python deserializer.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use walrace_tests::{Process, Rig, eventually, put_json, python, repository};

use super::{ROWS, TABLES};
use crate::ONE_ROW;
use crate::subscribers::kafka_subscriber::{into_kafka, records};

const API: &str = "/apis/ccompat/v6";

struct Registry {
    port: u16,
    _process: Process,
    _folder: TempDir,
}

impl Registry {
    fn start(rig: &mut Rig) -> Self {
        let folder = TempDir::new().unwrap();
        let process = Process::spawn(Command::new(repository().join("deploy/local/registry")).arg(folder.path()), "");
        let port = || process.stdout().split_once("http://127.0.0.1:")?.1.split_once('\n')?.0.trim().parse().ok();
        eventually("the registry listens", || {
            assert!(process.is_running(), "{}", process.finish());
            port().is_some()
        });
        let registry = Self { port: port().unwrap(), _process: process, _folder: folder };
        rig.config.set("subscriptions.s.kafka", "registry", &registry.url());
        registry
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}{API}", self.port)
    }

    fn require(&self, subject: &str, level: &str) {
        let response = put_json(self.port, &format!("{API}/config/{subject}"), &json!({"compatibility": level}));
        assert_eq!(response.status, 200, "{}", response.body);
    }

    /// Each record's key and value.
    fn read(&self, rig: &Rig, table: &str, count: usize) -> Vec<Value> {
        let topic = format!("{}.public.{table}", rig.name);
        let arguments = [rig.kafka.brokers.as_str(), &self.url(), &topic, &count.to_string()];
        let output = python("tests/debezium/read_avro.py", &arguments).finish().exits(0);
        output.stdout.lines().map(|line| line.parse().unwrap()).collect()
    }
}

#[test]
fn confluents_deserializer_reads_what_the_json_holds() {
    let mut rig = into_kafka(&format!("{TABLES}\\set base 0\n{ROWS}"), "avro");
    let registry = Registry::start(&mut rig);
    rig.config.set("subscriptions.j", "publication", "p");
    rig.config.set("subscriptions.j", "url", &format!("kafka://{}", rig.kafka.brokers));
    rig.config.set("subscriptions.j.kafka", "format", "json-schemaless");
    rig.config.set("subscriptions.j.kafka", "topic", "{server}.json.{table}");
    rig.start_live();
    rig.publisher.sql(include_str!("../../../debezium/changes.sql"));
    rig.wait();

    for table in rig.publisher.sql("SELECT tablename FROM pg_publication_tables").lines() {
        let expected = records(&rig.kafka, &format!("{}.json.{table}", rig.name), 2);
        let read = registry.read(&rig, table, expected.len());
        assert_eq!(read.len(), expected.len(), "{table}");
        for (avro, json) in read.iter().zip(expected) {
            assert_eq!(avro[0], json.key.as_deref().unwrap_or("null").parse::<Value>().unwrap(), "{table}");
            for member in ["op", "before", "after"] {
                assert_eq!(narrowed(&avro[1][member]), narrowed(&json.json()[member]), "{table}");
            }
        }
    }
}

/// Python widens a float, and JSON holds its shortest digits.
fn narrowed(row: &Value) -> Value {
    let mut row = row.clone();
    if let Some(single) = row.get("single").and_then(Value::as_f64) {
        row["single"] = json!(single as f32);
    }
    row
}

#[test]
fn new_columns_are_new_versions_and_an_incompatible_one_is_a_stop() {
    let mut rig = into_kafka(ONE_ROW, "avro");
    let registry = Registry::start(&mut rig);
    rig.start_live();
    let subject = format!("{}.public.t-value", rig.name);
    registry.require(&subject, "BACKWARD");
    rig.publisher.sql(r#"ALTER TABLE t ADD "2nd size" int; INSERT INTO t VALUES (2, 'a', 5)"#);
    rig.wait();

    rig.publisher.sql(r#"ALTER TABLE t DROP v, ADD v int; INSERT INTO t VALUES (3, 6, 7)"#);
    rig.assert_stops(&["incompatible", &subject]);
    registry.require(&subject, "NONE");
    rig.run(&["resume", "s"]).exits(0);
    rig.wait();
    let rows: Vec<_> = registry.read(&rig, "t", 3).iter().map(|record| record[1]["after"].clone()).collect();
    let expected =
        json!([{"id": 1, "v": "copied"}, {"id": 2, "v": "a", "_2nd_size": 5}, {"id": 3, "_2nd_size": 6, "v": 7}]);
    assert_eq!(json!(rows), expected);
}

/// Apicurio can check a password only with an identity server, so this registry is a stand-in.
#[test]
fn a_password_is_sent_and_never_shown() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = std::thread::spawn(move || {
        for mut socket in listener.incoming().take(2).map(Result::unwrap) {
            let head: Vec<_> =
                BufReader::new(&socket).lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
            // me:p@ss
            let status = if head.iter().any(|line| line.ends_with(": Basic bWU6cEBzcw==")) { 200 } else { 401 };
            write!(socket, "HTTP/1.1 {status} X\r\nContent-Length: 2\r\nConnection: close\r\n\r\n[]").unwrap();
        }
    });
    let mut rig = into_kafka(ONE_ROW, "avro");
    rig.publish();
    rig.config.set("subscriptions.s.kafka", "registry", &format!("http://me:p%40ss@{address}"));
    rig.run(&["check"]).exits(0);
    rig.config.set("subscriptions.s.kafka", "registry", &format!("http://me:hunter2@{address}"));
    let refused = rig.run(&["check"]).exits(1).text();
    assert!(refused.contains("user and password") && !refused.contains("hunter2"), "{refused}");
    server.join().unwrap();
}
