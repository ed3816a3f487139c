//! The steps of a case whose subscriber is Kafka.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::compare::assert_same_lines;
use crate::wait::{patience, poll};
use crate::{Keyed, Rig};

pub(super) fn subscribe(rig: &mut Rig, settings: &str) {
    rig.config.set("subscriptions.s", "url", &format!("kafka://{}", rig.kafka.brokers));
    if !settings.contains("format") {
        rig.config.set("subscriptions.s.kafka", "format", "json-schemaless");
    }
    rig.config.append("subscriptions.s.kafka", settings);
}

/// With `only_latest`, the last record of each key that is live, in the order of the keys.
pub(super) fn assert_records(rig: &Rig, suffix: &str, only_latest: bool, expected: &str) {
    rig.wait();
    let read = || {
        let mut records = rig.kafka.read(&format!("{}.{suffix}", rig.name));
        if only_latest {
            let latest: BTreeMap<_, _> = records.into_iter().map(|record| (record.key.clone(), record)).collect();
            records = latest.into_values().filter(|record| record.value.is_some()).collect();
        }
        records.iter().map(line).collect::<Vec<_>>().join("\n")
    };
    // A commit shows a moment after it is answered.
    let found = poll(patience() / 6, || Some(read()).filter(|found| found == expected)).unwrap_or_else(read);
    assert_same_lines(suffix, expected, &found);
}

/// The key, the value with an envelope cut down to its operation and row, and the headers that are not Walrace's own.
fn line(record: &Keyed) -> String {
    let bare = |text: &Option<String>| match text.as_ref().map(|text| (text, text.parse::<Value>())) {
        None => "-".to_owned(),
        Some((text, Err(_))) => text.clone(),
        Some((_, Ok(value))) => {
            let value = value.get("schema").and(value.get("payload")).unwrap_or(&value);
            match value.get("source").and(value["op"].as_str()) {
                Some("m") => format!("m{}", value["message"]),
                Some(op) => format!("{op}{}", value[if op == "d" { "before" } else { "after" }]),
                None => value.to_string(),
            }
        }
    };
    let headers = record.headers.iter().filter(|(name, _)| !name.starts_with("__walrace."));
    let words =
        [bare(&record.key), bare(&record.value)].into_iter().chain(headers.map(|(name, it)| format!("{name}={it}")));
    words.collect::<Vec<_>>().join(" ")
}
