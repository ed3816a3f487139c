//! Bringing the subscriber's counters up, so that it can take the application's writes.

use std::sync::Arc;

use walrace_event::{ColumnName, Counter, Problem, Table};

use crate::{Subscription, tables};

impl Subscription {
    /// Returns a line about each counter of the subscriber that stands for one of these.
    pub async fn advance_counters(&self, mut counters: Vec<Counter>) -> Result<Vec<String>, Problem> {
        let mut db = self.connect().await?;
        let ledger = self.own_ledger(&mut *db).await?;
        for counter in &mut counters {
            let mut columns = Vec::new();
            for ColumnName { schema, table, column } in &counter.columns {
                let named = |source: &&Arc<Table>| (&source.schema, &source.name) == (schema, table);
                let Some(source) = ledger.tables().map(|tracked| &tracked.definition).find(named) else { continue };
                let number = source.columns.iter().find(|ours| ours.name == *column).map(|ours| ours.number);
                for mapped in
                    ledger.map_table(&self.settings, source)?.into_iter().filter(|mapped| mapped.projection.has_target)
                {
                    let output = &mapped.projection.output;
                    let theirs = output.columns.iter().find(|theirs| Some(theirs.number) == number);
                    columns.extend(theirs.map(|theirs| ColumnName {
                        schema: output.schema.clone(),
                        table: output.name.clone(),
                        column: theirs.name.clone(),
                    }));
                }
            }
            counter.columns = columns;
        }
        tables(&mut *db)?.advance(&counters).await
    }
}
