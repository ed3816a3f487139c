//! One Kafka cluster's topics, whatever they are for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::BaseRecord;
use walrace_event::{DecodeError, Offset};

use crate::client::{Context, REQUEST_TIMEOUT, discard};
use crate::error::is_unknown_topic;
use crate::tap::{POLL, Polled, Tap, Until};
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
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub start: Offset,
    pub end: Offset,
}

/// How to create a topic. `None` takes the broker's default.
pub struct Layout {
    pub partitions: Option<u16>,
    pub replication_factor: Option<u16>,
    pub settings: Vec<(&'static str, String)>,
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

    /// Of the topic's first partition.
    pub fn extent(&self, topic: &str) -> Result<Extent, Error> {
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        loop {
            self.partitions(topic)?.ok_or_else(|| Error::NoTopic { topic: topic.to_owned() })?;
            match self.0.probe.fetch_watermarks(topic, 0, ONE_LEADER) {
                Ok((start, end)) => return Ok(Extent { start: Offset(start), end: Offset(end) }),
                Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(100)),
                Err(cause) => return Err(self.failed(format!("read the offsets of topic {topic}"), cause)),
            }
        }
    }

    /// Creates the topic unless it is there, and returns once a broker knows it.
    pub async fn provide(&self, topic: &str, layout: &Layout) -> Result<(), Error> {
        if self.partitions_async(topic).await?.is_some() {
            return Ok(());
        }
        let [partitions, replicas] = [layout.partitions, layout.replication_factor].map(|it| it.map_or(-1, i32::from));
        let new = NewTopic::new(topic, partitions, TopicReplication::Fixed(replicas));
        let new = layout.settings.iter().fold(new, |new, (name, value)| new.set(name, value));
        let (admin, failed) = (self.admin()?, |cause| self.failed(format!("create topic {topic}"), cause));
        match admin.create_topics([&new], &options()).await.map_err(failed)?.pop() {
            Some(Err((_, RDKafkaErrorCode::TopicAlreadyExists))) => {}
            Some(Err((_, code))) => return Err(failed(KafkaError::AdminOp(code))),
            _ => tracing::info!(topic, "created topic"),
        }
        discard(admin);
        // A broker learns of a new topic a moment after the controller does.
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        while self.partitions_async(topic).await?.is_none() {
            if Instant::now() > deadline {
                return Err(failed(KafkaError::AdminOp(RDKafkaErrorCode::OperationTimedOut)));
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(())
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

    /// Gives `take` the offset, key and value of each committed record of the first partition, from `from` on. If
    /// `settled`, first waits until no transaction is open on it: after a fence, that is the whole truth.
    pub fn read_to_end(
        &self,
        topic: &str,
        from: Offset,
        settled: bool,
        mut take: impl FnMut(Offset, &[u8], Option<&[u8]>) -> Result<(), DecodeError>,
    ) -> Result<(), Error> {
        let Extent { start, end } = self.extent(topic)?;
        if start.max(from) >= end {
            return Ok(());
        }
        let until = if settled { Until::Settled(end) } else { Until::End };
        let mut tap = Tap::open(self.clone(), topic, start.max(from), until)?;
        let timed_out = KafkaError::MessageConsumption(RDKafkaErrorCode::OperationTimedOut);
        let mut deadline = Instant::now() + REQUEST_TIMEOUT;
        loop {
            let polled = tap.poll(POLL, |offset, message| {
                let taken = take(offset, message.key().unwrap_or_default(), message.payload());
                taken.map_err(|cause| Error::Record { topic: topic.to_owned(), offset, cause })
            });
            match polled? {
                Polled::End => break,
                Polled::Record => deadline = Instant::now() + REQUEST_TIMEOUT,
                Polled::Nothing if Instant::now() > deadline => return Err(tap.failed(timed_out)),
                Polled::Nothing => {}
            }
        }
        discard(tap);
        Ok(())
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
