//! One Kafka cluster's topics, whatever they are for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::producer::BaseRecord;
use walrace_event::{DecodeError, Offset};

use crate::client::{Context, REQUEST_TIMEOUT, discard};
use crate::error::is_unknown_topic;
use crate::tap::{Tap, Until};
use crate::topics::LARGEST_MESSAGE;
use crate::{Error, Kafka, blocking};

/// A request for offsets keeps to the leader that it began with, even a dead one, so it is made again after this long.
const ONE_LEADER: Duration = Duration::from_secs(3);

/// Clones share a connection. The methods that are not `async` block.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    kafka: Kafka,
    group: String,
    /// Asks for metadata and offsets. It sees open transactions, which the readers do not.
    probe: BaseConsumer<Context>,
    context: Context,
}

/// The offsets that a partition holds: from `start`, up to but not including `end`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub start: Offset,
    pub end: Offset,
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
    pub(crate) fn extent_of(&self, topic: &str, partition: i32) -> Result<Extent, Error> {
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        loop {
            self.partitions(topic)?.ok_or_else(|| Error::NoTopic { topic: topic.to_owned() })?;
            match self.0.probe.fetch_watermarks(topic, partition, ONE_LEADER) {
                Ok((start, end)) => return Ok(Extent { start: Offset(start), end: Offset(end) }),
                Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(25)),
                Err(cause) => return Err(self.failed(format!("read the offsets of topic {topic}"), cause)),
            }
        }
    }

    /// Returns the names of the topics that were there.
    pub async fn delete(&self, topics: &[&str]) -> Result<Vec<String>, Error> {
        // This gives the reason if no broker answers.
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

    /// Gives `take` the offset and value of each committed record of the first partition, from `from` on. Returns what
    /// the partition held when the reading began.
    pub fn read_to_end(
        &self,
        topic: &str,
        from: Offset,
        mut take: impl FnMut(Offset, &[u8]) -> Result<(), DecodeError>,
    ) -> Result<Extent, Error> {
        self.scan(topic, from, false, |offset, message| {
            let taken = take(offset, message.payload().unwrap_or_default());
            taken.map_err(|cause| Error::Record { topic: topic.to_owned(), offset, cause })
        })
    }

    /// If `settled`, first waits until no transaction is open on the topic.
    pub(crate) fn scan(
        &self,
        topic: &str,
        from: Offset,
        settled: bool,
        mut take: impl FnMut(Offset, &BorrowedMessage<'_>) -> Result<(), Error>,
    ) -> Result<Extent, Error> {
        let extent @ Extent { start, end } = self.extent(topic)?;
        if start.max(from) < end {
            let until = if settled { Until::Settled(end) } else { Until::End };
            let mut tap = Tap::open(self.clone(), topic, start.max(from), until)?;
            tap.read_while(|offset, message| take(offset, message).map(|()| true))?;
            discard(tap);
        }
        Ok(extent)
    }

    /// Writes one record to the first partition, outside any transaction.
    pub fn append(&self, topic: &str, key: &str, value: &[u8]) -> Result<(), Error> {
        let producer = self.kafka().producer(LARGEST_MESSAGE, &[])?;
        producer.send(BaseRecord::with_opaque_to(topic, 0).key(key).payload(value))?;
        producer.flush(REQUEST_TIMEOUT)
    }

    pub(crate) fn group(&self) -> &str {
        &self.0.group
    }

    pub fn group_has_members(&self) -> Result<bool, Error> {
        let groups = self.0.probe.fetch_group_list(Some(self.group()), REQUEST_TIMEOUT);
        let groups = groups.map_err(|cause| self.failed(format!("describe group {}", self.group()), cause))?;
        Ok(groups.groups().iter().any(|group| !matches!(group.state(), "Empty" | "Dead")))
    }

    pub(crate) async fn partitions_async(&self, topic: &str) -> Result<Option<usize>, Error> {
        let (this, topic) = (self.clone(), topic.to_owned());
        blocking(move || this.partitions(&topic)).await
    }

    pub(crate) fn kafka(&self) -> &Kafka {
        &self.0.kafka
    }

    pub(crate) fn admin(&self) -> Result<AdminClient<Context>, Error> {
        self.0.kafka.client(&[], self.0.context.clone())
    }

    pub(crate) fn failed(&self, action: String, cause: KafkaError) -> Error {
        // The reasons wait in the client's queue until it is polled.
        while self.0.probe.poll(Duration::from_millis(1)).is_some() {}
        self.0.context.failed(action, cause)
    }
}

pub(crate) fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(REQUEST_TIMEOUT)).operation_timeout(Some(REQUEST_TIMEOUT))
}
