//! One workload through real Debezium and through a Kafka subscriber, compared field by field. `make test-debezium`
//! runs this module. What is set aside here is what docs/replacing-debezium.md lists under "Differences".

mod registry;
mod shapes;
mod takeover;

use std::collections::BTreeSet;

use serde_json::{Value, json};
use walrace_tests::{Debezium, Keyed, eventually};

use crate::subscribers::kafka_subscriber::{into_kafka, records};

const TABLES: &str = include_str!("../../debezium/tables.sql");
const ROWS: &str = include_str!("../../debezium/rows.sql");

#[test]
fn with_schemas_and_the_default_modes() {
    compare("json", "precise", "adaptive");
}

#[test]
fn with_decimals_as_text_and_connects_times() {
    compare("json", "string", "connect");
}

#[test]
fn without_schemas_with_doubles_and_microseconds() {
    compare("json-schemaless", "double", "adaptive_time_microseconds");
}

fn compare(format: &str, decimals: &str, times: &str) {
    let mut rig = into_kafka(&format!("{TABLES}\\set base 0\n{ROWS}"), format);
    let schemas = format == "json";
    let debezium = Debezium::configure(
        &rig,
        "dbz",
        &format!(
            "decimal.handling.mode={decimals}
             time.precision.mode={times}
             include.unknown.datatypes=true
             skipped.operations=none
             topic.creation.default.partitions=5
             key.converter=org.apache.kafka.connect.json.JsonConverter
             key.converter.schemas.enable={schemas}
             value.converter=org.apache.kafka.connect.json.JsonConverter
             value.converter.schemas.enable={schemas}
             value.converter.replace.null.with.default=false"
        ),
    );
    let ours = format!("{}.ours.{{table}}", rig.name);
    let settings = [("decimal_mode", decimals), ("time_mode", times), ("partitions", "5"), ("topic", &ours)];
    for (key, value) in settings.into_iter().chain([("server_name", debezium.name.as_str())]) {
        rig.config.set("subscriptions.s.kafka", key, value);
    }
    rig.start_live();
    let connect = debezium.start();
    eventually("Debezium has made its snapshot", || {
        assert!(connect.is_running() && !connect.stderr().contains("Task threw"), "{}", connect.stderr());
        connect.stderr().contains("Processing messages")
    });
    rig.publisher.sql(&format!("\\set base 100\n{ROWS}{}", include_str!("../../debezium/changes.sql")));
    rig.publisher.sql("CREATE TABLE last (id int); INSERT INTO last VALUES (1)");
    rig.wait();
    records(&rig.kafka, &format!("{}.public.last", debezium.name), 1);

    let mut differences = BTreeSet::new();
    for table in rig.publisher.sql("SELECT tablename FROM pg_publication_tables WHERE tablename <> 'last'").lines() {
        let ours = records(&rig.kafka, &ours.replace("{table}", table), 1);
        let theirs = records(&rig.kafka, &format!("{}.public.{table}", debezium.name), ours.len());
        let [ours, theirs] = [ours, theirs].map(|records| comparable(&records, schemas));
        differ(table, &ours, &theirs, &mut differences);
    }
    assert!(differences.is_empty(), "{}", differences.into_iter().collect::<Vec<_>>().join("\n"));
}

fn comparable(records: &[Keyed], schemas: bool) -> Value {
    let mut all = Vec::new();
    for record in records {
        let mut value = record.json();
        let mut order = None;
        if let Some(payload) =
            if schemas { value.get_mut("payload") } else { Some(&mut value) }.filter(|it| !it.is_null())
        {
            // Records with no key may be in any partition.
            order = record.key.is_none().then(|| (payload["op"] != "r", payload["source"]["lsn"].as_i64()));
            set_aside(payload);
        }
        let headers: Vec<_> = record.headers.iter().filter(|it| is_shared_header(&it.0)).collect();
        let partition = record.key.as_ref().map(|_| record.partition);
        // The key is compared as text too, since its bytes are what a partition and compaction go by.
        let key = record.key.as_ref().map(|key| json!({"text": key, "parsed": key.parse::<Value>().unwrap()}));
        all.push((order, json!({"partition": partition, "key": key, "headers": headers, "value": value})));
    }
    all.sort_by_key(|(order, _)| *order);
    all.into_iter().map(|(_, record)| record).collect()
}

fn is_shared_header(name: &str) -> bool {
    !name.starts_with("__debezium.context.") && !name.starts_with("__walrace.")
}

/// Leaves only the type of each clock, version and position.
fn set_aside(payload: &mut Value) {
    let blank = |value: &mut Value| *value = json!([value.is_string(), value.is_i64()]);
    ["ts_ms", "ts_us", "ts_ns"].iter().for_each(|clock| payload.get_mut(clock).into_iter().for_each(blank));
    for row in ["before", "after"] {
        // An hstore's members are in the order of a Java hash map.
        if let Some(tags) = payload.pointer_mut(&format!("/{row}/tags")).filter(|tags| tags.is_string()) {
            *tags = tags.as_str().unwrap().parse().unwrap();
            tags.sort_all_objects();
        }
    }
    let source = &mut payload["source"];
    // It is the schema's default, which the converter fills in unless told to keep nulls, as it is here.
    if source["snapshot"].is_null() {
        source["snapshot"] = json!("false");
    }
    ["version", "sequence"].iter().for_each(|name| blank(&mut source[name]));
    // A message outside any transaction has no commit to take its time from.
    if source["snapshot"] == "false" && source["txId"].is_null() {
        ["ts_ms", "ts_us", "ts_ns"].iter().for_each(|name| blank(&mut source[name]));
    }
    if source["snapshot"] != "false" {
        ["ts_ms", "ts_us", "ts_ns", "lsn"].iter().for_each(|name| blank(&mut source[name]));
        (source["snapshot"], source["txId"]) = (json!("true"), Value::Null);
    }
}

fn differ(path: &str, ours: &Value, theirs: &Value, found: &mut BTreeSet<String>) {
    match (ours, theirs) {
        (Value::Object(ours), Value::Object(theirs)) if ours.keys().eq(theirs.keys()) => {
            let path = ours.get("field").map_or(path.to_owned(), |field| format!("{path}[{field}]"));
            ours.iter().for_each(|(name, ours)| differ(&format!("{path}.{name}"), ours, &theirs[name], found));
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            ours.iter().zip(theirs).for_each(|(ours, theirs)| differ(path, ours, theirs, found));
        }
        _ => {
            // As text, since the order of members counts.
            let (ours, theirs) = (ours.to_string(), theirs.to_string());
            found.extend((ours != theirs).then(|| format!("{path}: ours {ours:.300}, Debezium's {theirs:.300}")));
        }
    }
}
