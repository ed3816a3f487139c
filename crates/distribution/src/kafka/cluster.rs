//! Looking up and deleting topics, for the store and the Kafka subscriber alike.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::BaseRecord;
use walrace_event::Offset;

use super::client::{Client, Context, Kafka, REQUEST_TIMEOUT, Tracked};
use crate::error::is_unknown_topic;
use crate::store::LARGEST_MESSAGE;
use crate::{Error, Extent, blocking};

/// A request for offsets keeps to the leader that it began with, even a dead one, so it is made again after this long.
const WATERMARKS_TIMEOUT: Duration = Duration::from_secs(3);

/// Clones share a connection. The methods that are not `async` block.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    kafka: Kafka,
    group: String,
    /// Asks for metadata and offsets. It sees open transactions, which the readers do not.
    probe: Client<BaseConsumer<Context>>,
    context: Context,
}

impl Cluster {
    /// Does not wait for the brokers. `group` is the consumer group that its readers name.
    pub fn new(kafka: &Kafka, group: &str) -> Result<Self, Error> {
        let context = Context::default();
        let probe = kafka.client(&[("isolation.level", "read_uncommitted")], context.clone())?;
        Ok(Self(Arc::new(Shared { kafka: kafka.clone(), group: group.to_owned(), probe, context })))
    }

    /// `None` if there is no such topic.
    pub fn partitions(&self, topic: &str) -> Result<Option<usize>, Error> {
        let metadata = self.0.probe.fetch_metadata(Some(topic), REQUEST_TIMEOUT);
        let metadata = metadata.map_err(|cause| self.failed("reach Kafka".to_owned(), cause))?;
        let Some(found) = metadata.topics().first() else { return Ok(None) };
        match found.error().map(RDKafkaErrorCode::from) {
            None => Ok(Some(found.partitions().len())),
            code if is_unknown_topic(code) => Ok(None),
            Some(code) => Err(self.failed(format!("look up topic {topic}"), KafkaError::MetadataFetch(code))),
        }
    }

    /// Every topic that the login may see.
    pub fn topics(&self) -> Result<Vec<String>, Error> {
        let metadata = self.0.probe.fetch_metadata(None, REQUEST_TIMEOUT);
        let metadata = metadata.map_err(|cause| self.failed("reach Kafka".to_owned(), cause))?;
        Ok(metadata.topics().iter().map(|topic| topic.name().to_owned()).collect())
    }

    /// Of the topic's first partition.
    pub fn extent(&self, topic: &str) -> Result<Extent, Error> {
        self.extent_of(topic, 0)
    }

    /// Only the partition's leader answers.
    pub(super) fn extent_of(&self, topic: &str, partition: i32) -> Result<Extent, Error> {
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        loop {
            self.partitions(topic)?.ok_or_else(|| Error::NoTopic { topic: topic.to_owned() })?;
            match self.0.probe.fetch_watermarks(topic, partition, WATERMARKS_TIMEOUT) {
                Ok((start, end)) => return Ok(Extent { start: Offset(start), end: Offset(end) }),
                Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(25)),
                Err(cause) => return Err(self.failed(format!("read the offsets of topic {topic}"), cause)),
            }
        }
    }

    /// Returns the names of the topics that were there.
    pub async fn delete(&self, topics: &[&str]) -> Result<Vec<String>, Error> {
        // If no broker answers, this fails with the reason, where the admin request would only time out.
        self.partitions_async(topics[0]).await?;
        let (results, mut deleted) = (self.admin()?.delete_topics(topics, &options()).await, Vec::new());
        for result in results.map_err(|cause| self.failed("delete topics".to_owned(), cause))? {
            match result {
                Ok(topic) => deleted.push(topic),
                Err((_, RDKafkaErrorCode::UnknownTopicOrPartition)) => {}
                Err((topic, code)) => {
                    return Err(self.failed(format!("delete topic {topic}"), KafkaError::AdminOp(code)));
                }
            }
        }
        Ok(deleted)
    }

    /// Writes one record to the first partition, outside any transaction.
    pub fn append(&self, topic: &str, key: &str, value: &[u8]) -> Result<(), Error> {
        let producer = self.kafka().producer(LARGEST_MESSAGE, &[])?;
        producer.send(BaseRecord::with_opaque_to(topic, Tracked::NONE).key(key).payload(value))?;
        producer.flush(REQUEST_TIMEOUT)
    }

    pub(super) fn group(&self) -> &str {
        &self.0.group
    }

    pub fn group_has_members(&self) -> Result<bool, Error> {
        let groups = self.0.probe.fetch_group_list(Some(self.group()), REQUEST_TIMEOUT);
        let groups = groups.map_err(|cause| self.failed(format!("describe group {}", self.group()), cause))?;
        Ok(groups.groups().iter().any(|group| !matches!(group.state(), "Empty" | "Dead")))
    }

    pub(super) async fn partitions_async(&self, topic: &str) -> Result<Option<usize>, Error> {
        let (this, topic) = (self.clone(), topic.to_owned());
        blocking(move || this.partitions(&topic)).await
    }

    pub(super) fn kafka(&self) -> &Kafka {
        &self.0.kafka
    }

    pub(super) fn admin(&self) -> Result<Client<AdminClient<Context>>, Error> {
        self.0.kafka.client(&[], self.0.context.clone())
    }

    pub(super) fn failed(&self, action: String, cause: KafkaError) -> Error {
        // The reasons wait in the client's queue until it is polled.
        while self.0.probe.poll(Duration::from_millis(1)).is_some() {}
        self.0.context.failed(action, cause)
    }
}

pub(super) fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(REQUEST_TIMEOUT)).operation_timeout(Some(REQUEST_TIMEOUT))
}
