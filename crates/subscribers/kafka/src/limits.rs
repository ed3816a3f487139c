//! Keeping batches within each topic's `max.message.bytes`, so that only a record that is too large by itself is a stop.

use std::error::Error as _;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use walrace_distribution::Error;
use walrace_distribution::kafka::{Settings, Transactions};
use walrace_event::Problem;

use super::KafkaSubscriber;

/// Kafka's default.
const USUAL_LIMIT: usize = 1_048_588;

/// What the topics whose settings the login may not read are taken to allow. Refusals lower it, for every session.
#[derive(Clone)]
pub struct AssumedLimit(Arc<AtomicUsize>);

impl Default for AssumedLimit {
    fn default() -> Self {
        Self(Arc::new(USUAL_LIMIT.into()))
    }
}

impl KafkaSubscriber {
    pub(super) async fn learn_limit(&mut self, topic: &str) -> Result<(), Problem> {
        let limit = self.cluster.settings(topic).await?.as_ref().and_then(Settings::largest_message);
        self.limits.insert(topic.to_owned(), limit);
        let limit = self.or_assumed(limit);
        if let Some(lease) = &mut self.lease {
            lease.transactions.limit_batches(topic, limit);
        }
        Ok(())
    }

    pub(super) fn apply_limits(&self, transactions: &mut Transactions) {
        self.limits.iter().for_each(|(topic, limit)| transactions.limit_batches(topic, self.or_assumed(*limit)));
    }

    pub(super) async fn unless_refused<T>(&mut self, outcome: Result<T, Problem>) -> Result<T, Problem> {
        match outcome {
            Err(problem) => Err(self.refusal(problem).await),
            outcome => outcome,
        }
    }

    /// Makes a stop of an error that no retry would mend. It may concern any record of the transaction.
    pub(super) async fn refusal(&mut self, problem: Problem) -> Problem {
        let Some(error) = problem.source().and_then(|it| it.downcast_ref::<Error>()) else { return problem };
        if error.is_too_large() {
            match self.may_fit_in_smaller_batches().await {
                Ok(true) => {
                    return Problem::unavailable(format!("{error}; its records go in smaller batches from now on"));
                }
                Ok(false) => {}
                Err(error) => return error,
            }
        }
        match error {
            Error::Unfit { topic, problem, remedy } => Problem::setup(format!("topic {topic} {problem}"), &**remedy),
            Error::Forbidden { topic } => {
                Problem::setup(format!("Kafka's ACLs do not let this login create topic {topic}"), "grant Create on it")
            }
            error if error.is_too_large() => Problem::setup(
                error.to_string(),
                "raise the topic's max.message.bytes, up to 16 MiB, or drop the large column in a mapping",
            ),
            error if error.is_refused_record() => Problem::setup(
                format!("{error}; a compacted topic refuses a record with no key"),
                "give a table that has none a `key` in a mapping, or set its topic's cleanup.policy to delete; \
                 for a truncate that no tombstones stand for, set truncates = false",
            ),
            _ => problem,
        }
    }

    /// The next session reads the limits afresh.
    async fn may_fit_in_smaller_batches(&mut self) -> Result<bool, Problem> {
        let (topics, known): (Vec<_>, Vec<_>) = self.limits.iter().map(|(topic, limit)| (&**topic, *limit)).unzip();
        let present = self.cluster.settings_of(&topics).await?;
        if present.iter().map(|settings| settings.as_ref()?.largest_message()).ne(known.iter().copied()) {
            return Ok(true);
        }
        let (assumed, largest) = (self.or_assumed(None), self.lease()?.transactions.largest_record());
        let can_shrink = known.contains(&None) && largest < assumed;
        if can_shrink {
            self.topics.assumed_limit.0.store(largest.max(assumed / 4), Relaxed);
        }
        Ok(can_shrink)
    }

    fn or_assumed(&self, limit: Option<usize>) -> usize {
        limit.unwrap_or_else(|| self.topics.assumed_limit.0.load(Relaxed))
    }
}
