//! What a compacted topic would lose, since it keeps only each key's last record.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use walrace_debezium::Encoder;
use walrace_event::{Code, Problem, Remedy, Table, TableId, Value, quote_qualified};
use walrace_plan::{Edit, Feed, TargetName};

use super::KafkaSubscriber;
use super::owners::placeholders_key;

/// A topic may be made compacted at any time. That also takes the records which it had before, so asking for each batch
/// would make nothing safer. The books remember which topics have placeholders.
const VERDICT_LIFE: Duration = Duration::from_secs(5);

/// What a topic's `cleanup.policy` was last found to mean for one feed, whose keys it allowed then.
#[derive(Clone, Copy)]
pub(super) struct Verdict {
    at: Instant,
    /// `None` until an update lacks a value.
    needs_whole_rows: Option<bool>,
}

impl KafkaSubscriber {
    /// Fails if compaction would lose a row or a value by this change.
    pub(super) async fn require_compactable(&mut self, feed: &Feed, edit: &Edit) -> Result<(), Problem> {
        let mut verdict = match self.verdicts.get(&feed.id).filter(|it| it.at.elapsed() < VERDICT_LIFE) {
            Some(verdict) => *verdict,
            None => {
                let renewed = self.require_distinct_keys(feed).await;
                renewed.map_err(|it| it.in_table(feed.id.table, format!("cannot send a change of {}", feed.source)))?
            }
        };
        if !edit.new.contains(&Value::Unchanged) || self.recopied.contains(&feed.id.table) {
            return Ok(());
        }
        if verdict.needs_whole_rows.is_none() {
            let needs_whole_rows = self.needs_whole_rows(feed).await?;
            if !needs_whole_rows && self.minds_placeholders(feed) {
                self.note_placeholder(feed)?;
            }
            verdict.needs_whole_rows = Some(needs_whole_rows);
            self.verdicts.insert(feed.id, verdict);
        }
        match verdict.needs_whole_rows {
            Some(true) => Err(lacks_value(feed, &self.topics.name(&TargetName::of(&feed.table)))),
            _ => Ok(()),
        }
    }

    fn note_placeholder(&mut self, feed: &Feed) -> Result<(), Problem> {
        let (key, topic) = (placeholders_key(feed.id.table), self.topics.name(&TargetName::of(&feed.table)));
        let lease = self.lease()?;
        let known = lease.entry(&key).into_iter().flat_map(|topics| topics.split_whitespace());
        let topics = Vec::from_iter(BTreeSet::from_iter(known.chain([&*topic]))).join(" ");
        lease.store(key, topics);
        Ok(())
    }

    /// Call once every row of the table has been sent again.
    pub(super) fn forget_placeholders(&mut self, table: TableId) -> Result<(), Problem> {
        self.verdicts.retain(|feed, _| feed.table != table);
        let (key, lease) = (placeholders_key(table), self.lease()?);
        if lease.entry(&key).is_some() {
            lease.store(key, String::new());
        }
        Ok(())
    }

    /// The refusal of a topic that got placeholders from this table, and has been made compacted since.
    pub(super) async fn compacted_placeholders(&mut self, source: &Table) -> Result<Option<Problem>, Problem> {
        let topics = self.lease()?.entry(&placeholders_key(source.id)).cloned().unwrap_or_default();
        for topic in topics.split_whitespace().filter(|_| !self.topics.placeholders) {
            if self.is_topic_compacted(topic).await? {
                return Ok(Some(with_remedies(Problem::new(Code::Setup, lost_value(source, topic)), source, "")));
            }
        }
        Ok(None)
    }

    /// Begins a new verdict.
    pub(super) async fn require_distinct_keys(&mut self, feed: &Feed) -> Result<Verdict, Problem> {
        if let Some(problem) = self.repeated_keys(feed).await? {
            return Err(problem);
        }
        let verdict = Verdict { at: Instant::now(), needs_whole_rows: None };
        self.verdicts.insert(feed.id, verdict);
        Ok(verdict)
    }

    pub(super) async fn is_compacted(&self, table: &Table) -> Result<bool, Problem> {
        self.is_topic_compacted(&self.topics.name(&TargetName::of(table))).await
    }

    /// If the login may not read a topic's settings, it is taken to have those that Walrace would give it.
    async fn is_topic_compacted(&self, topic: &str) -> Result<bool, Problem> {
        let settings = self.cluster.settings(topic).await?;
        let wanted = || self.topics.topic_config.iter().find(|it| it.0 == "cleanup.policy").map(|it| &*it.1);
        Ok(settings
            .as_ref()
            .map_or_else(wanted, |it| it.get("cleanup.policy"))
            .is_some_and(|it| it.contains("compact")))
    }

    /// The refusal of a compacted topic to a feed of which two rows could have one key.
    pub(super) async fn repeated_keys(&self, feed: &Feed) -> Result<Option<Problem>, Problem> {
        let (key, projection) = (Encoder::key_of(&feed.table), &feed.projection);
        let why = match () {
            _ if key.is_empty() || self.topics.disjoint_keys || feed.is_outbox => return Ok(None),
            _ if !projection.has_unique_key => "no immediate unique index covers its `key`",
            _ if key.iter().any(|at| projection.derives(*at)) => "the mapping computes a column of its key",
            _ if Encoder::has_lossy_key(&self.topics.format, &feed.table) => {
                "the format loses a part of its key's values"
            }
            _ => return Ok(None),
        };
        let topic = self.topics.name(&TargetName::of(&feed.table));
        Ok(self.is_compacted(&feed.table).await?.then(|| Problem::setup(
            format!("topic {topic} is compacted, and two rows could have one key, as {why}"),
            "in a mapping, give it a `key` that tells its rows apart; or, if no two ever have one key, set disjoint_keys = true",
        )))
    }

    /// Whether an update may leave a large value out, and its placeholder would be all that the topic keeps.
    pub(super) async fn needs_whole_rows(&self, feed: &Feed) -> Result<bool, Problem> {
        Ok(self.minds_placeholders(feed) && self.is_compacted(&feed.table).await?)
    }

    fn minds_placeholders(&self, feed: &Feed) -> bool {
        // A root's identity need not be its partitions', so only the change itself can tell for sure.
        let may_lack_values = feed.source.carried().any(|it| it.toastable);
        let has_rows = !feed.is_outbox && !Encoder::key_of(&feed.table).is_empty();
        may_lack_values && has_rows && !self.topics.placeholders
    }
}

/// It is a conflict, so that the changes which come before a new copy of the table pass.
fn lacks_value(feed: &Feed, topic: &str) -> Problem {
    let problem = Problem::of_table(feed.id.table, Code::Conflict, lost_value(&feed.source, topic));
    with_remedies(problem, &feed.source, "; then recopy")
}

fn lost_value(source: &Table, topic: &str) -> String {
    format!(
        "an update of {source} left out a large value that did not change, and compaction of topic {topic} would keep the \
         placeholder and delete the value"
    )
}

pub(super) fn may_lack_value(feed: &Feed) -> Problem {
    let cause =
        format!("{} has a compacted topic, so an update that leaves a large value alone will be a stop", feed.source);
    with_remedies(Problem::new(Code::Setup, cause), &feed.source, "")
}

fn with_remedies(problem: Problem, source: &Table, then: &str) -> Problem {
    let table = quote_qualified(&source.schema, &source.name);
    problem
        .with_remedy(Remedy::mend(format!("on the publisher, ALTER TABLE {table} REPLICA IDENTITY FULL{then}")))
        .with_remedy(Remedy::new("or accept it", "set placeholders = true for the subscription"))
}
