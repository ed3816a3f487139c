//! Comparing the subscriber's schema with the publisher's, for commands.

use std::collections::BTreeSet;
use std::sync::Arc;

use walrace_event::{Problem, Table, TableId};
use walrace_plan::ledger::Ledger;
use walrace_schema::{Comparison, Difference, Schema, Scope};

use super::schemas;
use crate::Subscription;

#[derive(Default)]
pub struct SchemaDifferences {
    pub differences: Vec<Difference>,
    /// What was not compared, each with the reason.
    pub left_out: Vec<String>,
}

impl Subscription {
    /// What the subscriber lacks of the publisher's schema, or has otherwise. With no `tables`, for all that it follows.
    pub async fn compare_schema(&self, publisher: &Schema, tables: &[TableId]) -> Result<SchemaDifferences, Problem> {
        let ledger = self.own_ledger(&mut *self.connect().await?).await?;
        self.compare_by(&ledger, publisher, tables).await
    }

    /// The objects of these published tables that the subscriber lacks and will not get, each with the reason.
    pub async fn never_copied(
        &self,
        publisher: &Schema,
        published: &[Arc<Table>],
    ) -> Result<Vec<(String, String)>, Problem> {
        let mut ledger = self.own_ledger(&mut *self.connect().await?).await?;
        let mut found = ledger.rules(&self.settings).not_copied(ledger.objects());
        published.iter().for_each(|table| ledger.add(table.clone()));
        let differences = self.compare_by(&ledger, publisher, &[]).await?.differences;
        found.extend(differences.into_iter().filter_map(|it| Some((it.object, it.refusal?))));
        found.sort();
        found.dedup_by(|a, b| a.0 == b.0);
        Ok(found)
    }

    async fn compare_by(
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
        let owners = Vec::from_iter(BTreeSet::from_iter(publisher.values().filter_map(|it| it.owner.as_deref())));
        let (subscriber, memberships) = match schemas(&mut *db) {
            Some(db) => (db.read(None).await?, db.memberships(&owners).await?.into_iter().collect()),
            None => Default::default(),
        };
        db.state().rollback().await?;
        let [mut unchanged, excluded] =
            [&unchanged, &mapped].map(|tables| tables.iter().map(|it| *it.0).collect::<Vec<_>>());
        unchanged.extend(rules.bare_parents(ledger.objects()).into_iter().filter(|_| tables.is_empty()));
        let comparison = Comparison {
            publisher,
            subscriber: &subscriber,
            tables: &unchanged,
            excluded: &excluded,
            scope: if tables.is_empty() { self.settings.schema } else { Scope::Tables },
            entries: ledger.objects(),
            memberships: &memberships,
        };
        let mapped =
            excluded.iter().map(|id| ledger.definition(*id)).filter(|table| self.settings.mapping.covers(table));
        let left_out = mapped.map(|table| format!("the schema of {table}, which is mapped or has other sources"));
        Ok(SchemaDifferences { differences: comparison.differences(), left_out: left_out.collect() })
    }
}
