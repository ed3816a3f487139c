//! Passing changes on, in order.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use walrace_debezium::{Encoder, Origin, Record};
use walrace_distribution::kafka::Outgoing;
use walrace_event::{Code, Problem, Sequence, Table, Timestamp};
use walrace_plan::{Edit, Feed, Place, Stamp, Step, TargetName, snapshot};
use walrace_subscriber::{Continuity, Part, State, Subscriber, Written, fenced};
use walrace_transform::Handler;

use super::{KafkaSubscriber, blocking};

/// One mapped table's topic, for as long as its definition stays the same.
pub(super) struct OpenTopic {
    table: Arc<Table>,
    topic: String,
    encoder: Encoder,
}

#[async_trait]
impl Subscriber for KafkaSubscriber {
    fn state(&mut self) -> &mut dyn State {
        self
    }

    async fn write(&mut self, part: Part) -> Result<Written, Problem> {
        self.append(&part.steps, part.stamp).await.map(|()| Written::default())
    }

    async fn load(&mut self, feed: &Arc<Feed>, _place: Place, chunks: &[Bytes], stamp: Stamp) -> Result<(), Problem> {
        for chunk in chunks {
            self.append(&snapshot::steps(feed, chunk, stamp)?, stamp).await?;
        }
        Ok(())
    }

    async fn obstacles(&mut self, new: &[&Table]) -> Result<Vec<Problem>, Problem> {
        self.find_obstacles(new).await
    }

    fn continuity(&self, old: &Table, new: &Table) -> Continuity {
        if self.topics.name(&TargetName::of(old)) != self.topics.name(&TargetName::of(new)) {
            Continuity::Moved
        } else if Encoder::keeps_keys(&self.topics.format, old, new) {
            Continuity::Kept
        } else {
            Continuity::Rekeyed
        }
    }
}

impl KafkaSubscriber {
    /// `newest` is for edits that were folded, and so have no stamp of their own.
    async fn append(&mut self, steps: &[Step], newest: Stamp) -> Result<(), Problem> {
        let mut changes: Vec<(&Arc<Feed>, Option<&Edit>, Stamp)> = Vec::with_capacity(steps.len());
        for step in steps {
            match step {
                Step::Ordered { feed, edit, stamp, .. } => changes.push((feed, Some(edit), *stamp)),
                Step::Truncate(feeds, stamp, _) => {
                    let wanted =
                        |feed: &&Arc<Feed>| self.topics.truncates && !matches!(feed.truncation(), Handler::Skip);
                    changes.extend(feeds.iter().filter(wanted).map(|feed| (feed, None, *stamp)));
                }
                Step::Net(feed, net) => {
                    let edits = net.deletes.iter().chain(&net.updates).chain(&net.inserts);
                    changes.extend(edits.map(|edit| (feed, Some(edit), newest)));
                }
                // Its updates follow one by one.
                Step::Run(..) => {}
            }
        }
        // A new definition is a barrier, so each feed has one definition in these steps.
        for (feed, ..) in &changes {
            match self.open_topics.get_mut(&feed.id) {
                Some(open) if Arc::ptr_eq(&open.table, &feed.table) => {}
                Some(open) if open.table == feed.table => open.table = feed.table.clone(),
                _ => self.open(feed).await.map_err(|error| {
                    error.in_table(feed.id.table, format!("cannot open the topic of {}", feed.source))
                })?,
            }
        }
        match blocking(|| changes.into_iter().try_for_each(|(feed, edit, stamp)| self.send(feed, edit, stamp))) {
            Ok(()) => Ok(()),
            Err(error) => Err(self.refusal(error).await),
        }
    }

    async fn open(&mut self, feed: &Feed) -> Result<(), Problem> {
        if self.database.is_none() {
            self.database = self.distribution.read_state().await?.database;
        }
        let (database, topic) =
            (self.database.clone().unwrap_or_default(), self.topics.name(&TargetName::of(&feed.table)));
        let exists = self.cluster.has_topic(&topic).await?;
        if exists || self.is_named_as_own(&topic) {
            self.require_foreign(&topic)?;
        }
        let mut encoder =
            Encoder::new(&self.topics.format, &database, &feed.table).map_err(|it| unencodable(feed, &it))?;
        self.claim_topic(feed, &topic, exists)?;
        self.keep_key_schema(&feed.table, &mut encoder, exists)?;
        if let Some(registry) = &self.topics.registry {
            let subject =
                |part| format!("{topic}-{}", if part == walrace_debezium::Part::Key { "key" } else { "value" });
            blocking(|| encoder.register(|part, schema| registry.register(&subject(part), schema)))?;
        }
        if !exists {
            self.cluster.provide(&topic, &self.topics.layout()).await?;
        }
        self.learn_limit(&topic).await?;
        self.open_topics.insert(feed.id, OpenTopic { table: feed.table.clone(), topic, encoder });
        Ok(())
    }

    pub(super) fn require_foreign(&self, topic: &str) -> Result<(), Problem> {
        if self.is_named_as_own(topic) || blocking(|| self.cluster.is_reserved(topic))? {
            let problem = format!("{topic} is one of Walrace's own topics");
            return Err(Problem::setup(problem, "set another `server_name` or `topic`"));
        }
        Ok(())
    }

    pub(super) fn is_named_as_own(&self, topic: &str) -> bool {
        topic.starts_with(&format!("{}.", self.name))
    }

    /// With no edit, a truncate.
    fn send(&mut self, feed: &Feed, edit: Option<&Edit>, stamp: Stamp) -> Result<(), Problem> {
        let (OpenTopic { topic, encoder, .. }, lease) = (&self.open_topics[&feed.id], &mut self.lease);
        // Only a snapshot's rows come from no transaction.
        let change = (stamp.xid != 0).then_some((stamp.xid, stamp.record));
        let origin = Origin { lsn: stamp.lsn, time: stamp.commit_time, change, now: Timestamp::now() };
        let records = match edit {
            Some(edit) => encoder.change(edit.op, &edit.old, &edit.new, &origin).map_err(|it| unencodable(feed, &it)),
            None => Ok(vec![encoder.truncate(&origin)]),
        };
        let at = |error: Problem| if stamp.record == Sequence(0) { error } else { error.at_record(stamp.record) };
        for Record { key, value, header } in records.map_err(at)? {
            let header = header.as_ref().map(|(name, value)| (*name, value.as_slice()));
            let record = Outgoing { key: key.as_deref(), value: value.as_deref(), header };
            lease.as_mut().ok_or_else(fenced)?.transactions.send(topic, record)?;
        }
        Ok(())
    }
}

fn unencodable(feed: &Feed, error: &walrace_debezium::Error) -> Problem {
    Problem::of_table(
        feed.id.table,
        Code::Rejected,
        format!("cannot write {} in Debezium's format: {error}", feed.source),
    )
}
