//! A subscription's offset in a consumer group, for the tools that watch lag. Walrace never reads it back.

use std::time::Duration;

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use walrace_event::Offset;

use crate::client::{Context, discard};
use crate::cluster::options;
use crate::{Distribution, Error, Topic};

pub struct Bookmark {
    /// `None` only while it is dropped.
    consumer: Option<BaseConsumer<Context>>,
    context: Context,
    topic: String,
    group: String,
}

impl Distribution {
    pub fn bookmark(&self, subscription: &str) -> Result<Bookmark, Error> {
        let (group, context) = (self.group_of(subscription), Context::default());
        let settings = [("group.id", group.as_str()), ("enable.auto.commit", "false")];
        let consumer = Some(self.kafka().client(&settings, context.clone())?);
        Ok(Bookmark { consumer, context, topic: self.topic(Topic::Log).to_owned(), group })
    }

    pub async fn delete_bookmark(&self, subscription: &str) -> Result<(), Error> {
        let group = self.group_of(subscription);
        let failed = |cause| self.cluster().failed(format!("delete group {group}"), cause);
        match self.cluster().admin()?.delete_groups(&[&group], &options()).await.map_err(failed)?.pop() {
            Some(Err((_, code))) if code != RDKafkaErrorCode::GroupIdNotFound => Err(failed(KafkaError::AdminOp(code))),
            _ => Ok(()),
        }
    }

    fn group_of(&self, subscription: &str) -> String {
        format!("{}.{subscription}", self.group())
    }
}

impl Bookmark {
    /// Blocks.
    pub fn set(&self, next: Offset) -> Result<(), Error> {
        let Some(consumer) = &self.consumer else { return Ok(()) };
        // The client's reports pile up unless it is polled.
        while consumer.poll(Duration::ZERO).is_some() {}
        let mut offsets = TopicPartitionList::new();
        offsets
            .add_partition_offset(&self.topic, 0, rdkafka::Offset::Offset(next.0))
            .and_then(|()| consumer.commit(&offsets, CommitMode::Sync))
            .map_err(|cause| self.context.failed(format!("commit an offset to group {}", self.group), cause))
    }
}

impl Drop for Bookmark {
    fn drop(&mut self) {
        discard(self.consumer.take());
    }
}
