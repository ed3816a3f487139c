//! Passing changes on, in order.

use std::sync::Arc;

use async_trait::async_trait;
use walrace_debezium::{Encoder, Origin, Part, Record};
use walrace_distribution::kafka::Outgoing;
use walrace_event::{Sequence, Table, Timestamp};
use walrace_transform::Handler;

use super::{KafkaSubscriber, blocking};
use crate::Error;
use crate::error::Rejection;
use crate::feed::Feed;
use crate::plan::{Edit, Stamp, Step};
use crate::subscriber::{Journal, TargetName};

/// One mapped table's topic, for as long as its definition stays the same.
pub(super) struct Channel {
    table: Arc<Table>,
    topic: String,
    encoder: Encoder,
}

#[async_trait]
impl Journal for KafkaSubscriber {
    async fn append(&mut self, steps: Vec<Step>) -> Result<(), Error> {
        let mut changes: Vec<(&Arc<Feed>, Option<&Edit>, Stamp)> = Vec::with_capacity(steps.len());
        for step in &steps {
            match step {
                Step::Ordered { feed, edit, stamp, .. } => changes.push((feed, Some(edit), *stamp)),
                Step::Truncate(feeds, stamp) => {
                    let wanted =
                        |feed: &&Arc<Feed>| self.topics.truncates && !matches!(feed.truncation(), Handler::Skip);
                    changes.extend(feeds.iter().filter(wanted).map(|feed| (feed, None, *stamp)));
                }
                Step::Net(..) | Step::Run(..) => unreachable!("a journal's feeds are ordered, and have no unique keys"),
            }
        }
        // A new definition is a barrier, so each feed has one definition in these steps.
        for (feed, ..) in &changes {
            match self.channels.get_mut(&feed.id) {
                Some(channel) if Arc::ptr_eq(&channel.table, &feed.table) => {}
                Some(channel) if channel.table == feed.table => channel.table = feed.table.clone(),
                _ => self.open(feed).await.map_err(|error| blame(feed, error))?,
            }
        }
        match blocking(|| changes.into_iter().try_for_each(|(feed, edit, stamp)| self.send(feed, edit, stamp))) {
            Ok(()) => Ok(()),
            Err(error) => Err(self.refusal(error).await),
        }
    }
}

impl KafkaSubscriber {
    async fn open(&mut self, feed: &Feed) -> Result<(), Error> {
        if self.database.is_none() {
            self.database = self.distribution.read_state().await?.database;
        }
        let (database, topic) =
            (self.database.clone().unwrap_or_default(), self.topics.name(&TargetName::of(&feed.table)));
        let exists = self.cluster.has_topic(&topic).await?;
        if exists || self.is_named_as_own(&topic) {
            self.require_foreign(&topic)?;
        }
        let mut encoder = Encoder::new(&self.topics.format, &database, &feed.table).map_err(|it| misfit(feed, &it))?;
        self.claim_topic(feed, &topic, exists)?;
        self.keep_key_schema(&feed.table, &mut encoder, exists)?;
        if let Some(registry) = &self.topics.registry {
            let subject = |part| format!("{topic}-{}", if part == Part::Key { "key" } else { "value" });
            blocking(|| encoder.register(|part, schema| registry.register(&subject(part), schema)))?;
        }
        if !exists {
            self.cluster.provide(&topic, &self.topics.layout()).await?;
        }
        self.learn_limit(&topic).await?;
        self.channels.insert(feed.id, Channel { table: feed.table.clone(), topic, encoder });
        Ok(())
    }

    pub(super) fn require_foreign(&self, topic: &str) -> Result<(), Error> {
        if self.is_named_as_own(topic) || blocking(|| self.cluster.is_reserved(topic))? {
            let problem = format!("{topic} is one of Walrace's own topics");
            return Err(Error::unfit(problem, "set another `server_name` or `topic`"));
        }
        Ok(())
    }

    pub(super) fn is_named_as_own(&self, topic: &str) -> bool {
        topic.starts_with(&format!("{}.", self.name))
    }

    /// With no edit, a truncate.
    fn send(&mut self, feed: &Feed, edit: Option<&Edit>, stamp: Stamp) -> Result<(), Error> {
        let (Channel { topic, encoder, .. }, tenure) = (&self.channels[&feed.id], &mut self.tenure);
        // Only a snapshot's rows come from no transaction.
        let change = (stamp.xid != 0).then_some((stamp.xid, stamp.record));
        let origin = Origin { lsn: stamp.lsn, time: stamp.commit_time, change, now: Timestamp::now() };
        let records = match edit {
            Some(edit) => encoder.change(edit.op, &edit.old, &edit.new, &origin).map_err(|it| misfit(feed, &it)),
            None => Ok(vec![encoder.truncate(&origin)]),
        };
        let at = |error: Error| if stamp.record == Sequence(0) { error } else { error.at_record(stamp.record) };
        for Record { key, value, header } in records.map_err(at)? {
            let header = header.as_ref().map(|(name, value)| (*name, value.as_slice()));
            let record = Outgoing { key: key.as_deref(), value: value.as_deref(), header };
            tenure.as_mut().ok_or(Error::Fenced)?.transactions.send(topic, record)?;
        }
        Ok(())
    }
}

fn misfit(feed: &Feed, error: &walrace_debezium::Error) -> Error {
    Error::row(feed.id.table, Rejection::Other, format!("cannot write {} in Debezium's format: {error}", feed.source))
}

fn blame(feed: &Feed, error: Error) -> Error {
    error.in_table(feed.id.table, format!("cannot open the topic of {}", feed.source))
}
