//! Kafka as a store, and the Kafka clients that a Kafka subscriber needs too.

mod bookmark;
mod client;
mod cluster;
mod compacted;
mod keyed;
mod membership;
mod partition;
mod producer;
mod properties;
mod provision;
mod tokens;
mod topics;
mod transactions;
mod writers;

use std::time::Duration;

use async_trait::async_trait;
use walrace_event::Offset;

use self::bookmark::Bookmarks;
pub use self::client::Kafka;
pub use self::cluster::Cluster;
pub use self::keyed::{Incoming, OpenFrom};
pub use self::membership::Membership;
use self::partition::PartitionReader;
pub use self::provision::{Layout, Settings, collision_name};
pub use self::topics::TopicSettings;
use self::transactions::Identity;
pub use self::transactions::{Outgoing, Transactions};
use self::writers::{ControlAppender, LogTransactions, SnapshotAppender};
use crate::error::Error;
use crate::names::{Topic, Topics};
use crate::store::{Appender, Consumer, Extent, Hold, Latest, Store, Writer};

/// One publication's topics on one cluster.
pub struct KafkaStore {
    cluster: Cluster,
    topics: Topics,
    settings: TopicSettings,
    bookmarks: Bookmarks,
}

impl KafkaStore {
    pub(crate) fn new(kafka: &Kafka, topics: Topics, settings: TopicSettings) -> Result<Self, Error> {
        let cluster = Cluster::new(kafka, &topics[Topic::Log])?;
        Ok(Self { bookmarks: Bookmarks::new(cluster.clone(), &topics[Topic::Log]), cluster, topics, settings })
    }

    pub fn settings(&self) -> &TopicSettings {
        &self.settings
    }

    pub fn transactional_id(&self) -> String {
        format!("{}.capture", &self.topics[Topic::Log])
    }

    /// The consumer group that readers name. They assign their own partition and never join it.
    pub fn group(&self) -> &str {
        self.cluster.group()
    }
}

#[async_trait]
impl Store for KafkaStore {
    async fn prepare(&self) -> Result<usize, Error> {
        self.provide_all().await
    }

    async fn delete(&self) -> Result<Vec<String>, Error> {
        self.cluster.delete(&Topic::ALL.map(|topic| &self.topics[topic])).await
    }

    async fn retention(&self) -> Result<Option<Duration>, Error> {
        let log = &self.topics[Topic::Log];
        let settings = self.cluster.settings(log).await?.ok_or_else(|| Error::NoTopic { topic: log.to_owned() })?;
        Ok(settings.number("retention.ms").map(Duration::from_millis))
    }

    fn extent(&self, topic: Topic) -> Result<Extent, Error> {
        self.cluster.extent(&self.topics[topic])
    }

    fn consumer(&self, topic: Topic, from: Offset, _: Option<Hold>, ahead: usize) -> Result<Box<dyn Consumer>, Error> {
        let mut reader = PartitionReader::connect(self.cluster.clone(), &self.topics[topic], Some(ahead))?;
        reader.start(from)?;
        Ok(Box::new(reader))
    }

    fn appender(&self, topic: Topic, largest_message: usize) -> Result<Box<dyn Appender>, Error> {
        let (kafka, name) = (self.cluster.kafka(), &self.topics[topic]);
        Ok(match topic {
            Topic::Control => Box::new(ControlAppender::new(kafka, name, largest_message)?),
            _ => Box::new(SnapshotAppender::new(kafka, name, largest_message)?),
        })
    }

    fn fence(&self, largest_message: usize, shared_keys: &'static [&'static str]) -> Result<Box<dyn Writer>, Error> {
        let transactions = Transactions::fence(Identity {
            cluster: self.cluster.clone(),
            id: self.transactional_id(),
            state_topic: self.topics[Topic::State].to_owned(),
            shared_keys,
            largest_message,
            settings: &[],
        })?;
        Ok(Box::new(LogTransactions::new(transactions, &self.topics[Topic::Log])))
    }

    fn read_state(&self) -> Result<Latest, Error> {
        self.cluster.read_latest(&self.topics[Topic::State])
    }

    fn put_state(&self, key: &str, value: &[u8]) -> Result<(), Error> {
        self.cluster.append(&self.topics[Topic::State], key, value)
    }

    fn set_bookmark(&self, subscription: &str, needed: Offset) -> Result<(), Error> {
        self.bookmarks.set(subscription, needed)
    }

    async fn delete_bookmark(&self, subscription: &str) -> Result<(), Error> {
        self.bookmarks.delete(subscription).await
    }
}
