//! Managing a broker's topics behind Walrace's back.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, AlterConfig, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::stack::script;
use crate::{Keyed, LogReader, Process, eventually, keyed};

const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Kafka {
    pub brokers: String,
}

/// Topics of one partition.
pub struct TopicEnds {
    consumer: BaseConsumer,
    topics: Vec<String>,
}

impl TopicEnds {
    pub fn sum(&self) -> u64 {
        self.topics.iter().map(|topic| self.consumer.fetch_watermarks(topic, 0, TIMEOUT).unwrap().1 as u64).sum()
    }
}

impl Kafka {
    pub fn new(brokers: String) -> Self {
        Self { brokers }
    }

    /// The topics whose names start with `prefix`, sorted.
    pub fn topics(&self, prefix: &str) -> Vec<String> {
        self.try_topics(prefix).expect("Kafka answers")
    }

    pub fn create_topic(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        let topic = settings.iter().fold(topic, |topic, (key, value)| topic.set(key, value));
        block_on(self.admin().create_topics([&topic], &options())).unwrap().remove(0).unwrap();
        eventually("the broker lists the new topic", || self.has_topic(name));
    }

    pub fn delete_topic(&self, name: &str) {
        block_on(self.admin().delete_topics(&[name], &options())).unwrap().remove(0).unwrap();
        eventually("the broker forgets the topic", || !self.has_topic(name));
    }

    /// Deletes every record that a topic has now, as retention would in time.
    pub fn delete_records(&self, topic: &str) {
        self.delete_records_before(topic, Offset::End);
    }

    /// The same, but for those at its last `count` offsets.
    pub fn delete_records_but(&self, topic: &str, count: u64) {
        let end = self.watch_ends(vec![topic.to_owned()]).sum();
        self.delete_records_before(topic, Offset::Offset((end - count) as i64));
    }

    /// Whether its own or the broker's defaults.
    pub fn settings(&self, topic: &str) -> BTreeMap<String, String> {
        let described = block_on(self.admin().describe_configs([&ResourceSpecifier::Topic(topic)], &options()));
        let entries = described.unwrap().remove(0).unwrap().entries;
        entries.into_iter().map(|entry| (entry.name, entry.value.unwrap_or_default())).collect()
    }

    /// Replaces all of a topic's own settings.
    pub fn configure(&self, topic: &str, settings: &[(&str, &str)]) {
        let change =
            AlterConfig { specifier: ResourceSpecifier::Topic(topic), entries: settings.iter().copied().collect() };
        block_on(self.admin().alter_configs([&change], &options())).unwrap();
        eventually("the broker has the settings", || {
            let present = self.settings(topic);
            settings.iter().all(|(name, value)| present[*name] == *value)
        });
    }

    /// Uses up offsets of the first partition with records that no reader is given, as transactions' markers do.
    pub fn abort_records(&self, topic: &str, count: usize) {
        self.leave_open(topic, topic, count).abort_transaction(TIMEOUT).unwrap();
    }

    /// Writes records to the first partition, in a transaction of this id that does not end by itself.
    pub fn leave_open(&self, id: &str, topic: &str, count: usize) -> BaseProducer {
        let mut config = self.client_config();
        let producer: BaseProducer =
            config.set("transactional.id", id).set("transaction.timeout.ms", "900000").create().unwrap();
        producer.init_transactions(TIMEOUT).and_then(|()| producer.begin_transaction()).unwrap();
        (0..count).for_each(|_| producer.send(BaseRecord::to(topic).partition(0).key("aborted").payload("")).unwrap());
        producer.flush(TIMEOUT).unwrap();
        producer
    }

    fn delete_records_before(&self, topic: &str, offset: Offset) {
        let mut ends = TopicPartitionList::new();
        ends.add_partition_offset(topic, 0, offset).unwrap();
        let starts = block_on(self.admin().delete_records(&ends, &options())).unwrap();
        starts.elements().iter().for_each(|partition| partition.error().unwrap());
    }

    /// Runs one of Kafka's own tools on the shared broker, as in `kafka-acls.sh --list`.
    #[track_caller]
    pub fn tool(command: &str) -> String {
        Self::start_tool(command).finish().exits(0).stdout
    }

    pub fn start_tool(command: &str) -> Process {
        Process::spawn(script().arg("kafka-run").args(command.split_whitespace()), "")
    }

    /// Of the first partition. `None` while the broker that is asked knows of none.
    pub fn leader(&self, topic: &str) -> Option<usize> {
        let metadata = self.admin().inner().fetch_metadata(Some(topic), TIMEOUT).ok()?;
        metadata.topics().first()?.partitions().first()?.leader().try_into().ok()
    }

    pub fn is_fully_replicated(&self) -> bool {
        self.admin().inner().fetch_metadata(None, TIMEOUT).is_ok_and(|metadata| {
            let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
            partitions.all(|partition| partition.isr().len() == partition.replicas().len())
        })
    }

    /// Adds a record to the first partition, as a stranger might.
    pub fn append(&self, topic: &str, key: &str, value: &[u8]) {
        let producer: BaseProducer = self.client_config().create().unwrap();
        producer.send(BaseRecord::to(topic).partition(0).key(key).payload(value)).unwrap();
        producer.flush(TIMEOUT).unwrap();
    }

    pub fn watch_ends(&self, topics: Vec<String>) -> TopicEnds {
        TopicEnds { consumer: self.client_config().create().unwrap(), topics }
    }

    /// Every committed record that the topic has now, partition by partition. None if there is no such topic.
    pub fn read(&self, topic: &str) -> Vec<Keyed> {
        keyed::read(self.client_config(), topic, TIMEOUT)
    }

    /// Reads a publication's log from its start.
    pub fn read_log(&self, topic: &str) -> LogReader {
        LogReader::open(self.client_config(), topic)
    }

    pub fn delete_topics(&self, prefix: &str) -> KafkaResult<()> {
        let topics = self.try_topics(prefix)?;
        let topics: Vec<_> = topics.iter().map(String::as_str).collect();
        if !topics.is_empty() {
            block_on(self.admin().delete_topics(&topics, &options()))?;
        }
        Ok(())
    }

    fn has_topic(&self, name: &str) -> bool {
        self.topics(name).iter().any(|topic| topic == name)
    }

    fn try_topics(&self, prefix: &str) -> KafkaResult<Vec<String>> {
        let metadata = self.admin().inner().fetch_metadata(None, TIMEOUT)?;
        let names = metadata.topics().iter().map(|topic| topic.name());
        let mut names: Vec<_> = names.filter(|name| name.starts_with(prefix)).map(str::to_owned).collect();
        names.sort();
        Ok(names)
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client_config().create().unwrap()
    }

    fn client_config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.brokers);
        config
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT))
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}
