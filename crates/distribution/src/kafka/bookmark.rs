//! Each subscription's offset in a consumer group, for the tools that watch lag. Walrace never reads it back.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use walrace_event::Offset;

use super::client::{Client, Context, discard};
use super::cluster::{Cluster, options};
use crate::error::Error;

pub(super) struct Bookmarks {
    cluster: Cluster,
    topic: String,
    /// By group.
    clients: Mutex<HashMap<String, Client<BaseConsumer<Context>>>>,
}

impl Bookmarks {
    pub(super) fn new(cluster: Cluster, topic: &str) -> Self {
        Self { cluster, topic: topic.to_owned(), clients: Mutex::default() }
    }

    pub(super) fn set(&self, subscription: &str, next: Offset) -> Result<(), Error> {
        let group = self.group_of(subscription);
        let settings = [("group.id", group.as_str()), ("enable.auto.commit", "false")];
        let kept = self.clients().remove(&group);
        let client = kept.map_or_else(|| self.cluster.kafka().client(&settings, Context::default()), Ok)?;
        // The client's reports pile up unless it is polled.
        while client.poll(Duration::ZERO).is_some() {}
        let mut offsets = TopicPartitionList::new();
        let committed = offsets
            .add_partition_offset(&self.topic, 0, rdkafka::Offset::Offset(next.0))
            .and_then(|()| client.commit(&offsets, CommitMode::Sync))
            .map_err(|cause| client.context().failed(format!("commit an offset to group {group}"), cause));
        self.clients().insert(group, client);
        committed
    }

    pub(super) async fn delete(&self, subscription: &str) -> Result<(), Error> {
        let group = self.group_of(subscription);
        let failed = |cause| self.cluster.failed(format!("delete group {group}"), cause);
        match self.cluster.admin()?.delete_groups(&[&group], &options()).await.map_err(failed)?.pop() {
            Some(Err((_, code))) if code != RDKafkaErrorCode::GroupIdNotFound => Err(failed(KafkaError::AdminOp(code))),
            _ => Ok(()),
        }
    }

    fn group_of(&self, subscription: &str) -> String {
        format!("{}.{subscription}", self.cluster.group())
    }

    fn clients(&self) -> MutexGuard<'_, HashMap<String, Client<BaseConsumer<Context>>>> {
        self.clients.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Bookmarks {
    fn drop(&mut self) {
        self.clients().drain().for_each(discard);
    }
}
