//! What would not stop a subscription now, and yet is worth mending.

use std::collections::BTreeSet;
use std::sync::Arc;

use walrace_event::{Problem, Table};
use walrace_plan::{Feed, OnSchemaChange, TargetName, View};

use crate::Subscription;

impl Subscription {
    /// Changes nothing.
    pub async fn warnings(&self, published: &[Arc<Table>]) -> Result<Vec<Problem>, Problem> {
        let mut db = self.connect().await?;
        let ledger = self.own_ledger(&mut *db).await?;
        let mut warnings = Vec::new();
        if let Some(stream) = db.stream() {
            let mapped = published.iter().flat_map(|table| ledger.map_table(&self.settings, table)).flatten();
            for feed in mapped.flat_map(|mapped| Feed::bind(&mapped, None)).collect::<Vec<_>>() {
                warnings.extend(stream.hazard(&feed).await?);
            }
        }
        let Some(tables) = db.tables() else { return Ok(warnings) };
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
