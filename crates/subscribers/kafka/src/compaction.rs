//! What a compacted topic would lose, since it keeps only each key's last record.

use walrace_debezium::Encoder;
use walrace_event::{Code, Problem, Remedy, Table, quote_qualified};
use walrace_plan::{Feed, TargetName};

use super::KafkaSubscriber;

impl KafkaSubscriber {
    /// If the login may not read a topic's settings, it is taken to have those that Walrace would give it.
    pub(super) async fn is_compacted(&self, table: &Table) -> Result<bool, Problem> {
        let settings = self.cluster.settings(&self.topics.name(&TargetName::of(table))).await?;
        let wanted = || self.topics.topic_config.iter().find(|it| it.0 == "cleanup.policy").map(|it| &*it.1);
        Ok(settings
            .as_ref()
            .map_or_else(wanted, |it| it.get("cleanup.policy"))
            .is_some_and(|it| it.contains("compact")))
    }

    /// Of two rows with the same key it would lose one.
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
        // A root's identity need not be its partitions', so only the change itself can tell for sure.
        let may_lack_values = feed.source.carried().any(|it| it.toastable);
        let has_rows = !feed.is_outbox && !Encoder::key_of(&feed.table).is_empty();
        Ok(may_lack_values && has_rows && !self.topics.placeholders && self.is_compacted(&feed.table).await?)
    }
}

/// It is a conflict, so that the changes which come before a new copy of the table pass.
pub(super) fn lacks_value(feed: &Feed, topic: &str) -> Problem {
    let cause = format!(
        "an update of {} left out a large value that did not change, and compaction of topic {topic} would keep the \
         placeholder and delete the value",
        feed.source
    );
    with_remedies(Problem::of_table(feed.id.table, Code::Conflict, cause), feed, "; then recopy")
}

pub(super) fn may_lack_value(feed: &Feed) -> Problem {
    let cause =
        format!("{} has a compacted topic, so an update that leaves a large value alone will be a stop", feed.source);
    with_remedies(Problem::new(Code::Setup, cause), feed, "")
}

fn with_remedies(problem: Problem, feed: &Feed, then: &str) -> Problem {
    let table = quote_qualified(&feed.source.schema, &feed.source.name);
    problem
        .with_remedy(Remedy::mend(format!("on the publisher, ALTER TABLE {table} REPLICA IDENTITY FULL{then}")))
        .with_remedy(Remedy::new("or accept it", "set placeholders = true for the subscription"))
}
