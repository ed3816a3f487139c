//! Reading a keyed topic as any `read_committed` consumer would.

use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::Headers;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::Value;

use crate::patience;

/// Bytes that are not UTF-8 are not kept exactly.
#[derive(Clone, Debug)]
pub struct Keyed {
    pub partition: i32,
    pub key: Option<String>,
    pub value: Option<String>,
    pub headers: Vec<(String, String)>,
}

impl Keyed {
    /// The value as JSON, which is null for a tombstone.
    pub fn json(&self) -> Value {
        self.value.as_ref().map_or(Value::Null, |value| value.parse().expect(value))
    }
}

pub(crate) fn read(mut config: ClientConfig, topic: &str, timeout: Duration) -> Vec<Keyed> {
    config.set("group.id", format!("{topic}.test")).set("enable.auto.commit", "false");
    config.set("isolation.level", "read_committed").set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10");
    let consumer: BaseConsumer = config.create().unwrap();
    let mut partitions = TopicPartitionList::new();
    for partition in consumer.fetch_metadata(Some(topic), timeout).unwrap().topics()[0].partitions() {
        partitions.add_partition_offset(topic, partition.id(), Offset::Beginning).unwrap();
    }
    consumer.assign(&partitions).unwrap();

    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let (mut records, mut ended, deadline) = (Vec::new(), Vec::new(), Instant::now() + patience());
    while (0..partitions.count() as i32).any(|partition| !ended.contains(&partition)) {
        assert!(Instant::now() < deadline, "topic {topic} did not end");
        match consumer.poll(Duration::from_millis(100)) {
            None => {}
            Some(Err(KafkaError::PartitionEOF(partition))) => ended.push(partition),
            // The client goes on with the other brokers.
            Some(Err(error)) => eprintln!("while reading {topic}: {error}"),
            Some(Ok(message)) => {
                let headers = message.headers().into_iter().flat_map(Headers::iter);
                records.push(Keyed {
                    partition: message.partition(),
                    key: message.key().map(text),
                    value: message.payload().map(text),
                    headers: headers.map(|it| (it.key.to_owned(), text(it.value.unwrap_or_default()))).collect(),
                });
            }
        }
    }
    records.sort_by_key(|record| record.partition);
    records
}
