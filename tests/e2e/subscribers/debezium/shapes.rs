//! Debezium's transforms and its other topics. One worker runs a connector for each shape, beside a subscription for each.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use walrace_tests::{Debezium, Keyed, Rig, eventually};

use super::{differ, is_shared_header, set_aside};
use crate::subscribers::kafka_subscriber::records;

const TABLES: &str = "
    CREATE TABLE item(id int PRIMARY KEY, name text NOT NULL, raw bytea, price numeric(6, 2));
    ALTER TABLE item ALTER raw SET STORAGE EXTERNAL;
    CREATE TABLE outbox(id uuid PRIMARY KEY, aggregatetype text NOT NULL, aggregateid text, type text, payload jsonb, n int);
    INSERT INTO item VALUES (1, 'copied', '\\x00fbff', 1.5);
    INSERT INTO outbox VALUES (gen_random_uuid(), 'order', '1', 'copied', '{\"n\": 1}', 1)";

const CHANGES: &str = r#"
    BEGIN;
    INSERT INTO item VALUES (2, 'é', NULL, NULL), (3, 'large', repeat('x', 9000)::bytea, 0);
    INSERT INTO outbox VALUES
        (gen_random_uuid(), 'order', '7', 'made', '{"a": [{"x": 1}, {"x": 2}], "b": {"c": 1.5, "d": true}, "l": 3000000000, "z": null}', 2),
        (gen_random_uuid(), 'order', NULL, NULL, NULL, NULL);
    DELETE FROM outbox;
    SELECT pg_logical_emit_message(true, 'audit', 'within');
    UPDATE item SET name = 'renamed';
    COMMIT;
    SELECT pg_logical_emit_message(false, 'audit', '\x00ff'::bytea);
    UPDATE item SET id = 20 WHERE id = 2;
    DELETE FROM item WHERE id = 1"#;

const UNWRAP: &str = "table.include.list=public.item
    transforms=t
    transforms.t.type=io.debezium.transforms.ExtractNewRecordState
    transforms.t.replace.null.with.default=false
    transforms.t.";
const ROUTE: &str = "table.include.list=public.outbox
    transforms=t
    transforms.t.type=io.debezium.transforms.outbox.EventRouter
    transforms.t.table.json.payload.null.behavior=optional_bytes
    transforms.t.route.topic.replacement=PREFIX.${routedByValue}
    transforms.t.";
const ITEMS: &[&str] = &["public.item"];

/// Each connector's own settings, and the topics to compare. Walrace's settings are what `init` makes of them.
fn shapes() -> Vec<(String, &'static [&'static str])> {
    let schemaless = "key.converter.schemas.enable=false\nvalue.converter.schemas.enable=false";
    vec![
        (
            format!(
                "{UNWRAP}delete.tombstone.handling.mode=delete-to-tombstone\ntransforms.t.add.headers=op,table\nbinary.handling.mode=hex"
            ),
            ITEMS,
        ),
        (
            format!(
                "{UNWRAP}delete.tombstone.handling.mode=rewrite-with-tombstone
                 transforms.t.add.fields=op,source.ts_ms,lsn,db:origin,total_order
                 transforms.t.add.headers=op,txId
                 transforms.t.add.headers.prefix=h_
                 provide.transaction.metadata=true
                 binary.handling.mode=base64-url-safe"
            ),
            ITEMS,
        ),
        (format!("{UNWRAP}delete.tombstone.handling.mode=drop\nbinary.handling.mode=base64\n{schemaless}"), ITEMS),
        (format!("{ROUTE}table.fields.additional.placement=type:header:kind,n:header"), &["order"]),
        (
            format!(
                "{ROUTE}table.expand.json.payload=true\ntransforms.t.table.fields.additional.placement=type:envelope"
            ),
            &["order"],
        ),
        (
            format!(
                "{ROUTE}table.expand.json.payload=true
                 transforms.t.route.tombstone.on.empty.payload=true
                 {schemaless}
                 key.converter=org.apache.kafka.connect.storage.StringConverter"
            ),
            &["order"],
        ),
        (
            "provide.transaction.metadata=true\nheartbeat.interval.ms=1000\ntopic.heartbeat.prefix=PREFIX.beat"
                .to_owned(),
            &["public.item", "public.outbox", "message", "transaction"],
        ),
    ]
}

#[test]
fn flat_outbox_message_and_transaction_records_are_debeziums() {
    let mut rig = Rig::with_kafka(TABLES);
    rig.publish();
    rig.config.remove("subscriptions.s");
    rig.config.append("publications.p", "messages = '*'");
    let mut connectors = Vec::new();
    for (at, (settings, _)) in shapes().iter().enumerate() {
        let settings = format!(
            "key.converter=org.apache.kafka.connect.json.JsonConverter
             value.converter=org.apache.kafka.connect.json.JsonConverter
             value.converter.replace.null.with.default=false
             topic.creation.default.partitions=3
             message.prefix.exclude.list=walrace
             {}",
            settings.replace("PREFIX", &format!("{}_d{at}", rig.name))
        );
        connectors.push(Debezium::configure(&rig, &format!("d{at}"), &settings));
        subscribe_like(&mut rig, &connectors[at], &format!("s{at}"));
    }
    rig.start_live();
    let connect = Debezium::start_all(&connectors);
    eventually("Debezium has made its snapshots", || {
        assert!(connect.is_running() && !connect.stderr().contains("Task threw"), "{}", connect.stderr());
        connect.stderr().matches("Processing messages").count() == connectors.len()
    });
    rig.publisher.sql(CHANGES);
    rig.wait();

    let mut differences = BTreeSet::new();
    for (at, (connector, (_, topics))) in connectors.iter().zip(shapes()).enumerate() {
        for topic in topics {
            let ours = records(&rig.kafka, &format!("{}.{topic}", ours(&rig, connector)), 2);
            let (ours, mut theirs) = (comparable(&ours), Value::Null);
            eventually(&format!("Debezium has written as much to its {topic} in shape {at} as {ours}"), || {
                theirs = comparable(&rig.kafka.read(&format!("{}.{topic}", connector.name)));
                theirs.as_array().unwrap().len() >= ours.as_array().unwrap().len()
            });
            differ(&format!("{at} {topic}"), &ours, &theirs, &mut differences);
        }
    }
    let last = connectors.last().unwrap();
    let beats = [ours(&rig, last), last.name.clone()].map(|prefix| {
        let mut beat = records(&rig.kafka, &format!("{prefix}.beat.{prefix}"), 1).remove(0);
        beat.value = beat.value.map(|value| value.replace(|letter: char| letter.is_ascii_digit(), "1"));
        comparable(&[beat])
    });
    differ("heartbeat", &beats[0], &beats[1], &mut differences);
    // In base64, Debezium gives null for a large value that an update left alone.
    let lost = ["1 public.item.value.payload.raw", "2 public.item.value.raw"]
        .map(|field| format!(r#"{field}: ours "__debezium_unavailable_value", Debezium's null"#));
    assert_eq!(differences.into_iter().collect::<Vec<_>>().join("\n"), lost.join("\n"));
}

/// What the topics of the subscription that does a connector's work begin with.
fn ours(rig: &Rig, connector: &Debezium) -> String {
    connector.name.replace(&rig.name, &format!("{}_w", rig.name))
}

fn subscribe_like(rig: &mut Rig, connector: &Debezium, name: &str) {
    let file = format!("{name}.draft");
    let (path, url) = (connector.file().to_str().unwrap(), format!("kafka://{}", rig.kafka.brokers));
    rig.run(&["init", "--config", &file, "--from-debezium", path, "--subscription", name, "--to", &url]).exits(0);
    let draft: toml::Table = std::fs::read_to_string(rig.folder().join(file)).unwrap().parse().unwrap();
    let mut subscription = draft["subscriptions"][name].as_table().unwrap().clone();
    let kafka = subscription.remove("kafka").unwrap().to_string().replace(&connector.name, &ours(rig, connector));
    rig.config.append(&format!("subscriptions.{name}"), &format!("{subscription}kafka = {kafka}"));
}

fn comparable(records: &[Keyed]) -> Value {
    let mut all = Vec::new();
    for record in records {
        let text = |text: &Option<String>| text.as_ref().map(|text| text.replace("_w_d", "_d"));
        let (key, mut value) = (text(&record.key), text(&record.value).map_or(Value::Null, |it| it.parse().unwrap()));
        let payload = if value.get("schema").is_some() { &mut value["payload"] } else { &mut value };
        if payload.get("source").is_some() {
            set_aside(payload);
        }
        let is_bound = payload.get("status").is_some();
        // Debezium also bounds the transactions that it sends nothing of, and puts another LSN in each id.
        if is_bound && (payload["status"] == "BEGIN" && is_empty(records, payload) || payload["event_count"] == 0) {
            continue;
        }
        for pointer in ["/id", "/transaction/id"].into_iter().filter(|it| is_bound || *it != "/id") {
            payload.pointer_mut(pointer).into_iter().for_each(|id| *id = json!(xid(id)));
        }
        if let Some(tables) = payload.get_mut("data_collections").and_then(Value::as_array_mut) {
            // Debezium counts messages under the address of a Java object.
            for messages in tables.iter_mut().filter(|it| it.to_string().contains("LogicalDecodingMessageId@")) {
                messages["data_collection"] = json!("LOGICAL_DECODING_MESSAGE");
            }
            tables.sort_by_key(ToString::to_string);
        }
        let is_copied = payload.get("__op").is_some_and(|op| op == "r");
        for name in ["__source_ts_ms", "__lsn"].into_iter().filter(|_| is_copied) {
            payload[name] = json!(payload[name].is_i64());
        }
        let mut headers: Vec<_> =
            record.headers.iter().filter(|it| is_shared_header(&it.0) && !(is_copied && it.0 == "h_txId")).collect();
        // Debezium repeats the operation on a tombstone.
        headers.pop_if(|last| record.headers.iter().filter(|it| it == last).count() > 1);
        let order = (
            payload.get("id").filter(|_| is_bound).map(ToString::to_string),
            is_bound.then(|| payload["status"].to_string()),
        );
        // A key that names the server differs by that, and so does its partition.
        let partition = (record.key.as_ref()).filter(|key| !key.contains(".Key")).map(|_| record.partition);
        let place = (!is_bound).then(|| json!({"partition": partition, "key": key}));
        all.push((
            order,
            (record.key.is_none(), key.clone().filter(|_| !is_bound)),
            json!({"place": place, "headers": headers, "value": value}),
        ));
    }
    all.sort_by(|a, b| (&a.0, &a.1).cmp(&(&b.0, &b.1)));
    all.into_iter().map(|(.., record)| record).collect()
}

fn xid(id: &Value) -> &str {
    id.as_str().unwrap().split(':').next().unwrap()
}

/// Whether the transaction that this record begins has no END with events, as yet.
fn is_empty(records: &[Keyed], begin: &Value) -> bool {
    let mut bounds = records.iter().map(|record| record.json()["payload"].take());
    !bounds.any(|bound| xid(&bound["id"]) == xid(&begin["id"]) && bound["event_count"].as_i64() > Some(0))
}
