//! What a connector's records and topics look like, as a Kafka subscriber's settings.

use toml::{Table, Value};

use super::Connector;

/// Debezium's name, Walrace's, and the values that both have.
const MODES: [(&str, &str, &[&str]); 3] = [
    ("decimal.handling.mode", "decimal_mode", &["precise", "double", "string"]),
    ("time.precision.mode", "time_mode", &["adaptive", "adaptive_time_microseconds", "connect"]),
    ("binary.handling.mode", "binary_mode", &["bytes", "base64", "base64-url-safe", "hex"]),
];
/// Settings that Walrace has only one value of.
const FIXED: [(&str, &str); 5] = [
    ("include.unknown.datatypes", "true"),
    ("hstore.handling.mode", "json"),
    ("interval.handling.mode", "numeric"),
    ("key.converter.replace.null.with.default", "false"),
    ("value.converter.replace.null.with.default", "false"),
];
const CREATION: &str = "topic.creation.default.";

pub(super) fn settings(connector: &mut Connector) -> Result<Table, String> {
    let prefix = connector.take_resolved("topic.prefix").or_else(|| connector.take_resolved("database.server.name"));
    let mut kafka = super::table([("server_name", prefix.ok_or("it has no topic.prefix")?.into())]);
    if connector.peek("database.server.name").is_some() {
        connector.note("database.server.name", "not needed");
    }
    let mut set = |key: &str, value: Option<Value>| kafka.extend(value.map(|value| (key.to_owned(), value)));
    for (theirs, ours, known) in MODES {
        let mode = connector.take(theirs).map(|mode| mode.to_lowercase());
        if mode.as_ref().is_some_and(|mode| !known.contains(&&**mode)) {
            connector.note(theirs, &format!("Walrace lacks that mode, and uses {}", known[0]));
        }
        set(ours, mode.filter(|mode| known.contains(&&**mode)).map(Value::from));
    }
    for (key, ours) in FIXED {
        if connector.take(key).is_some_and(|theirs| !theirs.eq_ignore_ascii_case(ours)) {
            connector.note(key, &format!("Walrace always does as for {ours}"));
        }
    }
    set("tombstones", connector.take_boolean("tombstones.on.delete").filter(|on| !on).map(Value::from));
    set("transactions", connector.take_boolean("provide.transaction.metadata").filter(|on| *on).map(Value::from));
    if let Some(every) = connector.peek("heartbeat.interval.ms").and_then(|it| it.parse::<u64>().ok()) {
        connector.take("heartbeat.interval.ms");
        if (1..1000).contains(&every) {
            connector.note("heartbeat.interval.ms", "heartbeats come at most once a second");
        }
        set("heartbeat", (every > 0).then(|| format!("{}ms", every.max(1000)).into()));
    }
    let prefix = connector.take("topic.heartbeat.prefix").or_else(|| connector.take("heartbeat.topics.prefix"));
    set("heartbeat_topic", prefix.map(|prefix| format!("{prefix}.{{server}}").into()));

    // A negative number stands for the broker's default.
    for (theirs, ours) in [("partitions", "partitions"), ("replication.factor", "replication_factor")] {
        let count = connector.take_resolved(&format!("{CREATION}{theirs}")).filter(|count| !count.starts_with('-'));
        set(ours, count.map(|count| count.parse::<i64>().map_or_else(|_| count.into(), Value::from)));
    }
    let config = connector.keys(CREATION).into_iter().filter(|key| !key.ends_with("clude"));
    let config: Table = config
        .filter_map(|key| Some((key[CREATION.len()..].to_owned(), connector.take_resolved(&key)?.into())))
        .collect();
    set("topic_config", (!config.is_empty()).then(|| config.into()));
    Ok(kafka)
}

/// The prefixes of the logical messages that it sends. Debezium sends all of them unless told otherwise.
pub(super) fn messages(connector: &mut Connector) -> Option<Vec<String>> {
    const ADVICE: &str = "list the prefixes that are wanted as the publication's `messages`, and set messages = true";
    let is_ours = |prefix: &String| prefix.starts_with("walrace");
    if let Some(excluded) = connector.take_list("message.prefix.exclude.list").filter(|all| !all.iter().all(is_ours)) {
        (!excluded.iter().any(|it| it == ".*")).then(|| connector.note("message.prefix.exclude.list", ADVICE));
        return None;
    }
    let Some(included) = connector.take_list("message.prefix.include.list") else { return Some(vec!["*".to_owned()]) };
    let prefixes: Vec<_> =
        included.iter().map(|it| if it == ".*" { "*".to_owned() } else { it.replace(r"\.", ".") }).collect();
    let is_plain = |it: &String| it == "*" || !it.contains(|letter| r"\*+?()[]{}|^$".contains(letter));
    if prefixes.iter().all(is_plain) {
        return Some(prefixes);
    }
    connector.note("message.prefix.include.list", ADVICE);
    None
}

/// Call once the transforms have been taken. An outbox's converters may write plain text.
pub(super) fn converters(connector: &mut Connector, kafka: &mut Table) {
    let mut formats = Vec::new();
    for (part, plain) in [("value", "plain_payload"), ("key", "plain_key")] {
        let key = format!("{part}.converter");
        let class = connector
            .take(&key)
            .or_else(|| connector.take(&format!("debezium.format.{part}")))
            .map(|it| it.to_lowercase());
        let has_schemas = connector.take_boolean(&format!("{key}.schemas.enable")).unwrap_or(true);
        let json = if has_schemas { "json" } else { "json-schemaless" };
        let is_plain =
            |class: &str| ["string", "bytearray", "binarydata", "bytebuffer"].iter().any(|it| class.contains(it));
        let format = match (class.as_deref(), kafka.get_mut("outbox").and_then(Value::as_table_mut)) {
            (None, _) => {
                let assumed = formats.first().copied().filter(|_| has_schemas).unwrap_or(json);
                connector.note(&key, &format!("that is the worker's, and is taken to be {assumed}; check `format`"));
                assumed
            }
            (Some(class), _) if class.ends_with("jsonconverter") || class == "json" => json,
            (Some(class), _) if class.ends_with("avroconverter") => "avro",
            (Some(class), Some(outbox)) if is_plain(class) => {
                outbox.insert(plain.into(), true.into());
                continue;
            }
            _ => {
                connector.note(&key, "Walrace writes only JSON and Avro");
                continue;
            }
        };
        if formats.first().is_some_and(|first| *first != format) {
            connector.note(&key, "keys have the format of the values");
        }
        formats.push(format);
    }
    kafka.insert("format".into(), formats.first().copied().unwrap_or("json").into());
    if formats.first() == Some(&"avro") {
        let [value, _] =
            ["value", "key"].map(|part| connector.take_resolved(&format!("{part}.converter.schema.registry.url")));
        let url = value.unwrap_or_else(|| {
            connector.note("value.converter.schema.registry.url", "it is read from the variable REGISTRY_URL now");
            "${REGISTRY_URL}".to_owned()
        });
        let (scheme, rest) =
            url.split_once("://").map_or(("", &*url), |(scheme, rest)| (&url[..scheme.len() + 3], rest));
        let place = rest.rsplit('@').next().unwrap_or_default();
        let first = place.split(',').next().unwrap_or_default();
        if first != rest {
            connector.note(
                "value.converter.schema.registry.url",
                "only one URL is written, without its login; add that to `registry`",
            );
        }
        kafka.insert("registry".into(), format!("{scheme}{first}").into());
    }
}
