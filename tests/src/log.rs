//! Reading the log as a stranger would: with a Kafka client, an Avro library and the schema file, and no code of ours.

use std::fs;
use std::time::{Duration, Instant};

use apache_avro::types::Value as Avro;
use apache_avro::{GenericSingleObjectReader, Schema};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::Value;

use crate::repository;
use crate::wait::patience;

/// Sees only what Kafka has committed.
pub struct LogReader {
    consumer: BaseConsumer,
    /// One for each version of the format.
    decoders: [GenericSingleObjectReader; 2],
    kinds: Vec<String>,
}

#[derive(Debug)]
pub struct Record {
    /// The name of the body's type in the schema, such as `Change`.
    pub kind: String,
    pub fields: Value,
}

impl LogReader {
    pub(crate) fn open(mut config: ClientConfig, topic: &str) -> Self {
        config.set("group.id", format!("{topic}.test")).set("enable.auto.commit", "false");
        config.set("isolation.level", "read_committed").set("fetch.wait.max.ms", "20");
        let consumer: BaseConsumer = config.create().unwrap();
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_offset(topic, 0, Offset::Beginning).unwrap();
        consumer.assign(&partitions).unwrap();

        let schemas = ["event.avsc", "event.v2.avsc"]
            .map(|file| fs::read_to_string(repository().join("schemas").join(file)).unwrap());
        let decoder = |schema: &String| {
            GenericSingleObjectReader::builder().schema(Schema::parse_str(schema).unwrap()).build().unwrap()
        };
        Self { consumer, decoders: schemas.each_ref().map(decoder), kinds: body_kinds(&schemas[1]) }
    }

    /// Reads on, up to and including the next record of this kind.
    #[track_caller]
    pub fn read_through(&mut self, kind: &str) -> Vec<Record> {
        let deadline = Instant::now() + patience();
        let mut records: Vec<Record> = Vec::new();
        while records.last().is_none_or(|record| record.kind != kind) {
            assert!(Instant::now() < deadline, "no {kind} came in {} records of the log", records.len());
            if let Some(message) = self.consumer.poll(Duration::from_millis(100)) {
                records.push(self.decode(message.unwrap().payload().expect("a record has a value")));
            }
        }
        records
    }

    fn decode(&self, payload: &[u8]) -> Record {
        let read = |decoder: &GenericSingleObjectReader| {
            let mut rest = payload;
            decoder.read_value(&mut rest).ok().map(|value| (value, rest))
        };
        let (value, rest) = self.decoders.iter().find_map(read).expect("a schema file reads the record");
        assert!(rest.is_empty(), "bytes follow the Avro value");
        let Avro::Record(fields) = &value else { panic!("an event is a record") };
        let Some((_, Avro::Union(branch, _))) = fields.iter().find(|(name, _)| name == "body") else {
            panic!("an event has a body")
        };
        Record { kind: self.kinds[*branch as usize].clone(), fields: value.try_into().unwrap() }
    }
}

fn body_kinds(schema: &str) -> Vec<String> {
    let schema: Value = serde_json::from_str(schema).unwrap();
    let body = schema["fields"].as_array().unwrap().iter().find(|field| field["name"] == "body").unwrap();
    body["type"].as_array().unwrap().iter().map(|branch| branch["name"].as_str().unwrap().to_owned()).collect()
}
