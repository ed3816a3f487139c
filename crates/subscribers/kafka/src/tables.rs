//! Making ready what a mapped table's records need: an encoder, its schemas in the registry, and a topic.

use std::sync::Arc;

use walrace_debezium::{Encoder, Frames, Outbox};
use walrace_event::{Code, Identity, Problem, Remedy, Table, quote_qualified};
use walrace_plan::{Feed, TargetName};

use super::{KafkaSubscriber, blocking, provenance};

/// It holds for as long as the table's definition stays the same.
pub(super) struct OpenTable {
    definitions: [Arc<Table>; 2],
    pub(super) output: Output,
}

pub(super) enum Output {
    /// `source` names the table in each record's headers.
    Rows {
        topic: String,
        encoder: Box<Encoder>,
        source: Vec<u8>,
        /// Compaction would keep a record with a placeholder, and delete the one that has the value.
        needs_whole_rows: bool,
    },
    Events(Box<Outbox>),
}

impl KafkaSubscriber {
    pub(super) async fn open(&mut self, feed: &Feed) -> Result<(), Problem> {
        let definitions = [&feed.source, &feed.table];
        match self.open_tables.get_mut(&feed.id) {
            Some(open) if Arc::ptr_eq(&open.definitions[1], &feed.table) => {}
            Some(open) if open.definitions.each_ref() == definitions => open.definitions = definitions.map(Arc::clone),
            _ => {
                let context = || format!("cannot open the topic of {}", feed.source);
                let output = self.output(feed).await.map_err(|error| error.in_table(feed.id.table, context()))?;
                self.open_tables.insert(feed.id, OpenTable { definitions: definitions.map(Arc::clone), output });
            }
        }
        Ok(())
    }

    pub(super) async fn encoder(&mut self, feed: &Feed) -> Result<Encoder, Problem> {
        let database = self.database().await?;
        Encoder::new(&self.topics.format, &database, &feed.table).map_err(|error| unencodable(feed, &error))
    }

    pub(super) async fn database(&mut self) -> Result<String, Problem> {
        if self.database.is_none() {
            self.database = self.distribution.read_state().await?.database;
        }
        Ok(self.database.clone().unwrap_or_default())
    }

    /// Whether the topic exists. Fails if it is Walrace's own.
    pub(super) async fn look_up(&self, topic: &str) -> Result<bool, Problem> {
        let exists = self.cluster.has_topic(topic).await?;
        if exists || self.is_named_as_own(topic) {
            self.require_foreign(topic)?;
        }
        Ok(exists)
    }

    /// `holds_rows` says that only each key's last record counts.
    pub(super) async fn provide(&mut self, topic: &str, exists: bool, holds_rows: bool) -> Result<(), Problem> {
        if !exists {
            self.cluster.provide(topic, &self.topics.layout(holds_rows)).await?;
        }
        self.learn_limit(topic).await
    }

    pub(super) fn register(&self, topic: &str, frames: &mut Frames) -> Result<(), Problem> {
        let Some(registry) = &self.topics.registry else { return Ok(()) };
        blocking(|| frames.register(|part, schema| registry.register(topic, part, schema)))
    }

    /// If the login may not read a topic's settings, it is taken to have those that Walrace would give it.
    pub(super) async fn is_compacted(&self, table: &Table) -> Result<bool, Problem> {
        let settings = self.cluster.settings(&self.topics.name(&TargetName::of(table))).await?;
        let wanted = || self.topics.topic_config.iter().find(|it| it.0 == "cleanup.policy").map(|it| &*it.1);
        Ok(settings
            .as_ref()
            .map_or_else(wanted, |it| it.get("cleanup.policy"))
            .is_some_and(|it| it.contains("compact")))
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

    /// Compaction keeps one record for each key, so of two rows with the same key it would lose one.
    async fn require_distinct_keys(&self, feed: &Feed, topic: &str) -> Result<(), Problem> {
        let (key, projection) = (Encoder::key_of(&feed.table), &feed.projection);
        let why = match () {
            _ if key.is_empty() || self.topics.disjoint_keys => return Ok(()),
            _ if !projection.has_unique_key => "no immediate unique index covers its `key`",
            _ if key.iter().any(|at| projection.derives(*at)) => "the mapping computes a column of its key",
            _ if Encoder::has_lossy_key(&self.topics.format, &feed.table) => {
                "the format loses a part of its key's values"
            }
            _ => return Ok(()),
        };
        if !self.is_compacted(&feed.table).await? {
            return Ok(());
        }
        Err(Problem::setup(
            format!("topic {topic} is compacted, and two rows could have one key, as {why}"),
            "in a mapping, give it a `key` that tells its rows apart; or, if no two ever have one key, set disjoint_keys = true",
        ))
    }

    async fn output(&mut self, feed: &Feed) -> Result<Output, Problem> {
        if let Some(outbox) = self.topics.outbox.as_ref().filter(|_| feed.is_outbox) {
            let events = Outbox::new(&self.topics.format, &outbox.settings, &feed.table);
            return Ok(Output::Events(events.map_err(|error| unencodable(feed, &error))?.into()));
        }
        let topic = self.topics.name(&TargetName::of(&feed.table));
        self.topics.require_no_notices(&topic)?;
        self.require_distinct_keys(feed, &topic).await?;
        let (exists, mut encoder) = (self.look_up(&topic).await?, self.encoder(feed).await?);
        self.claim_topic(feed, &topic, exists)?;
        self.keep_key_schema(&feed.table, &mut encoder, exists)?;
        self.register(&topic, &mut encoder.frames)?;
        let has_key = !Encoder::key_of(&feed.table).is_empty();
        self.provide(&topic, exists, has_key).await?;
        let may_lack_values = feed.source.identity != Identity::Full && feed.source.carried().any(|it| it.toastable);
        let needs_whole_rows =
            has_key && may_lack_values && !self.topics.placeholders && self.is_compacted(&feed.table).await?;
        let source = provenance::source(&self.name, &feed.source);
        Ok(Output::Rows { topic, encoder: encoder.into(), source, needs_whole_rows })
    }
}

pub(super) fn unencodable(feed: &Feed, error: &walrace_debezium::Error) -> Problem {
    let cause = format!("cannot write {} in Debezium's format: {error}", feed.source);
    Problem::of_table(feed.id.table, Code::Rejected, cause)
}

/// It is a conflict, so that the changes which come before a new copy of the table pass.
pub(super) fn lacks_value(feed: &Feed, topic: &str) -> Problem {
    let cause = format!(
        "an update of {} left out a large value that did not change, and compaction of topic {topic} would keep the \
         placeholder and delete the value",
        feed.source
    );
    let table = quote_qualified(&feed.source.schema, &feed.source.name);
    Problem::of_table(feed.id.table, Code::Conflict, cause)
        .with_remedy(Remedy::mend(format!("on the publisher, ALTER TABLE {table} REPLICA IDENTITY FULL; then recopy")))
        .with_remedy(Remedy::new("or accept it", "set placeholders = true for the subscription"))
}
