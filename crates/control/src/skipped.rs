//! The changes that a subscription has passed over.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use walrace_event::{Action, Code, Lsn, Problem, Remedy};
use walrace_plan::skipped::Recorded;

use crate::{Deployment, Error};

/// Its JSON is a documented format.
#[derive(Serialize)]
pub struct SkippedChange {
    pub id: i64,
    pub lsn: Lsn,
    pub commit_time: String,
    pub table: String,
    pub op: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
    pub reason: String,
}

impl Deployment {
    /// Up to `most`, oldest first, after the one with this id.
    pub async fn skipped(&self, name: &str, after: i64, most: usize) -> Result<Vec<SkippedChange>, Error> {
        let subscription = self.unmapped_subscription(name)?;
        let change = |Recorded { id, lsn, commit_time, table, op, before, after, reason, .. }| SkippedChange {
            id,
            lsn,
            commit_time,
            table: table.to_string(),
            op,
            before,
            after,
            reason,
        };
        Ok(subscription.skipped(after, most).await?.into_iter().map(change).collect())
    }

    /// Removes the record of those up to the one with this id. It may be their only copy.
    pub async fn clear_skipped(&self, name: &str, last: i64) -> Result<(), Error> {
        Ok(self.unmapped_subscription(name)?.clear_skipped(last).await?)
    }

    /// Returns whether apply has tried within `limit`. Those that are still recorded after that say why.
    pub async fn retry_skipped(&self, name: &str, limit: Duration) -> Result<bool, Error> {
        let subscription = self.subscription(name)?;
        if !subscription.settings.capabilities.has_tables {
            let cause = "a topic's skipped changes would come after newer ones, and undo them";
            return Err(Problem::setup(cause, Action::resync(name, [])).into());
        }
        let status = subscription.status().await?;
        if status.paused.is_some() || status.is_pausing {
            let paused = Problem::new(Code::Paused, format!("subscription \"{name}\" is paused"));
            return Err(paused.with_remedy(Remedy::new("first", Action::resume(name))).into());
        } else if !status.running {
            return Err(Problem::setup(format!("subscription \"{name}\" is not running"), "start apply").into());
        }
        subscription.retry_skipped().await?;
        Ok(tokio::time::timeout(limit, subscription.await_orders()).await.ok().transpose()?.is_some())
    }
}
