//! Comparing the subscriber's schema with the publisher's, for commands.

use walrace_event::{Problem, TableId};
use walrace_plan::ledger::Ledger;
use walrace_schema::{Comparison, Difference, Schema};

use super::schemas;
use crate::Subscription;

pub struct SchemaDifferences {
    pub differences: Vec<Difference>,
    /// What was not compared, each with the reason.
    pub left_out: Vec<String>,
}

impl Subscription {
    /// What the subscriber lacks of the publisher's schema, or has otherwise. With no `tables`, for all that it follows.
    pub async fn compare_schema(&self, publisher: &Schema, tables: &[TableId]) -> Result<SchemaDifferences, Problem> {
        let mut db = self.connect().await?;
        let ledger = self.own_ledger(&mut *db).await?;
        self.compare_schema_by(&ledger, publisher, tables).await
    }

    pub(crate) async fn compare_schema_by(
        &self,
        ledger: &Ledger,
        publisher: &Schema,
        tables: &[TableId],
    ) -> Result<SchemaDifferences, Problem> {
        let mut db = self.connect().await?;
        if schemas(&mut *db).is_none() {
            let left_out = vec!["the schema, since the subscriber is not PostgreSQL".to_owned()];
            return Ok(SchemaDifferences { differences: Vec::new(), left_out });
        }
        let rules = ledger.rules(&self.settings);
        let meant = rules.published.iter().filter(|(id, _)| tables.is_empty() || tables.contains(id));
        let (unchanged, mapped): (Vec<_>, Vec<_>) = meant.partition(|(_, table)| table.is_unchanged);
        db.state().begin().await?;
        let subscriber = match schemas(&mut *db) {
            Some(db) => db.read(None).await?,
            None => Schema::new(),
        };
        db.state().rollback().await?;
        let [unchanged, excluded] =
            [&unchanged, &mapped].map(|tables| tables.iter().map(|it| *it.0).collect::<Vec<_>>());
        let comparison = Comparison {
            publisher,
            subscriber: &subscriber,
            tables: &unchanged,
            excluded: &excluded,
            scope: self.settings.schema,
            entries: ledger.objects(),
        };
        let mapped =
            excluded.iter().map(|id| ledger.definition(*id)).filter(|table| self.settings.mapping.covers(table));
        let left_out = mapped.map(|table| format!("the schema of {table}, which is mapped or has other sources"));
        Ok(SchemaDifferences { differences: comparison.differences(), left_out: left_out.collect() })
    }
}
