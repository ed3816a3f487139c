//! Avro, with Apicurio's registry and Confluent's Python deserializer.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use walrace_tests::{Mock, Process, Rig, eventually, put_json, python, repository};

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

#[test]
fn a_topic_of_several_versions_is_verified_and_events_get_their_schemas() {
    let outbox =
        "CREATE TABLE outbox(id int PRIMARY KEY, aggregatetype text, aggregateid text NOT NULL, payload jsonb)";
    let mut rig = into_kafka(&format!("{ONE_ROW} {outbox}"), "avro");
    let registry = Registry::start(&mut rig);
    let settings =
        "transactions = true\noutbox = { table = 'outbox', topic = '{server}.public.{route}', expand_json = true }";
    rig.config.append("subscriptions.s.kafka", settings);
    rig.start_live();
    rig.publisher.sql(r#"ALTER TABLE t ADD w int; INSERT INTO t VALUES (2, 'a', 5); INSERT INTO outbox VALUES (1, 'o', '7', '{"a": {"b": [1]}}')"#);
    rig.run(&["verify", "s"]).exits(0);
    assert_eq!(registry.read(&rig, "o", 1), [json!(["7", {"a": {"b": [1]}}])]);
    rig.publisher.sql("ALTER TABLE t ADD filled int DEFAULT 1");
    assert!(rig.run(&["verify", "s"]).exits(3).stdout.contains("2 different"));
    rig.run(&["verify", "s", "--repair"]).exits(0);
}

/// Apicurio can check a login only with an identity server, so this registry is a stand-in.
#[test]
fn a_login_is_sent_and_never_shown_and_refusals_are_told_apart() {
    // me:p@ss
    let logins = [(": Basic bWU6cEBzcw==\r", 200), (": Bearer good\r", 200), (": Bearer hunter2-weak\r", 403)];
    let status = move |request: &str| logins.iter().find(|(login, _)| request.contains(login)).map_or(401, |it| it.1);
    let registry = Mock::start(move |request| (status(request), "[]".to_owned()));
    let mut rig = into_kafka(ONE_ROW, "avro");
    rig.publish();
    let attempts = [
        ("", None, "it wants a login"),
        ("me:p%40ss@", None, ""),
        ("me:hunter2@", None, "refuses the user and password"),
        ("", Some("good"), ""),
        ("", Some("hunter2"), "refuses `registry_token`"),
        ("", Some("hunter2-weak"), "lacks the right"),
    ];
    for (login, token, words) in attempts {
        rig.config.set("subscriptions.s.kafka", "registry", &format!("http://{login}{}", registry.address));
        token.iter().for_each(|token| rig.config.set("subscriptions.s.kafka", "registry_token", token));
        let text = rig.run(&["check"]).exits((!words.is_empty()).into()).text();
        assert!(text.contains(words) && !text.contains("hunter2"), "{text}");
    }
}
