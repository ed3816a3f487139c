//! What would not stop a subscription now, and yet is worth mending.

use std::collections::BTreeSet;
use std::sync::Arc;

use walrace_event::{Problem, Table};
use walrace_plan::{OnSchemaChange, TargetName, View};

use crate::Subscription;

impl Subscription {
    /// Changes nothing.
    pub async fn warnings(&self, published: &[Arc<Table>]) -> Result<Vec<Problem>, Problem> {
        let mut db = self.connect().await?;
        let ledger = self.own_ledger(&mut *db).await?;
        let (Some(tables), mut warnings) = (db.tables(), Vec::new()) else { return Ok(Vec::new()) };
        let fed = published.iter().flat_map(|table| TargetName::fed_by(table, &self.settings.mapping));
        let targets = Vec::from_iter(fed.collect::<BTreeSet<_>>());
        if self.settings.on_schema_change != OnSchemaChange::Stop {
            warnings.extend(tables.unalterable(&targets).await?);
        }
        for target in &targets {
            for (index, reason) in ledger.claim(target).iter().flat_map(|claim| claim.indexes.failures()) {
                let cause = format!("{target} lacks the publisher's index {index}: {reason}");
                warnings.push(Problem::setup(cause, "build it yourself, or remove the cause and restart apply"));
            }
        }
        if let Some(views) = tables.views() {
            warnings.extend(views.set_views(&View::all(&ledger, &self.settings), false).await?);
        }
        Ok(warnings)
    }
}
