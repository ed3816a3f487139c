//! The tables, which all have the columns `k` and `v` and are named by their ids.

use async_trait::async_trait;
use walrace_event::{Counter, Problem, Table, TableId};
use walrace_plan::diff::Alteration;
use walrace_plan::ledger::{Stamped, TableStamp};
use walrace_plan::{Feed, Target, TargetColumn, TargetIndex, TargetName};
use walrace_subscriber::{Differences, Tables};

use super::Connection;
use crate::capture::has_key;
use crate::model::Rows;

fn id(name: &TargetName) -> TableId {
    name.name.parse().expect("tables are named by their ids")
}

#[async_trait]
impl Tables for Connection {
    async fn exists(&mut self, name: &TargetName) -> Result<bool, Problem> {
        self.step(1).await?;
        let has = |contents: &crate::model::Contents| contents.tables.contains_key(&id(name));
        Ok(self.views.last().map_or_else(|| has(&self.subscriber.world.state().database.contents), has))
    }

    async fn describe(&mut self, name: &TargetName) -> Result<Option<Target>, Problem> {
        let column =
            |name: &str| TargetColumn { name: name.to_owned(), not_null: true, exact: true, ..TargetColumn::default() };
        let key = TargetIndex {
            columns: vec![("k".to_owned(), String::new())],
            primary: true,
            unique: true,
            ..TargetIndex::default()
        };
        let (columns, indexes) = (["k", "v"].map(column).into(), Vec::from_iter(has_key(id(name)).then_some(key)));
        Ok(self.exists(name).await?.then(|| Target { name: name.clone(), columns, indexes, ..Target::default() }))
    }

    async fn describe_all(&mut self, names: &[TargetName]) -> Result<Vec<Target>, Problem> {
        let mut targets = Vec::new();
        for name in names {
            targets.extend(self.describe(name).await?);
        }
        Ok(targets)
    }

    async fn has_rows(&mut self, target: &Target) -> Result<bool, Problem> {
        Ok(!self.view().await?.tables[&id(&target.name)].is_empty())
    }

    async fn create(&mut self, table: &Table) -> Result<(), Problem> {
        self.view().await.map(|view| _ = view.tables.insert(table.id, Rows::new()))
    }

    async fn create_indexes(&mut self, _table: &Table) -> Result<(), Problem> {
        self.step(1).await
    }

    async fn run_script(&mut self, _script: &str) -> Result<(), Problem> {
        unreachable!("the simulator has no mappings")
    }

    async fn alter(&mut self, _: &Target, _: &Table, _: &[Alteration], _: bool) -> Result<Vec<String>, Problem> {
        unreachable!("the simulated tables keep their columns")
    }

    async fn truncate(&mut self, targets: &[&Target]) -> Result<(), Problem> {
        self.view().await?.tables.extend(targets.iter().map(|target| (id(&target.name), Rows::new())));
        Ok(())
    }

    async fn restart_counters(&mut self, _target: &Target) -> Result<(), Problem> {
        self.step(1).await
    }

    async fn analyze(&mut self, _name: &TargetName) -> Result<(), Problem> {
        self.step(1).await
    }

    async fn open_stage(&mut self, feed: &Feed) -> Result<(), Problem> {
        self.view().await.map(|view| _ = view.stages.insert(feed.id.table, Rows::new()))
    }

    async fn reconcile(&mut self, feed: &Feed, delete: bool) -> Result<Differences, Problem> {
        let view = self.view().await?;
        let (stage, rows) = (&view.stages[&feed.id.table], view.tables.entry(feed.id.table).or_default());
        rows.retain(|row| !delete && stage.iter().all(|staged| staged[0] != row[0]));
        rows.extend(stage);
        rows.sort_unstable();
        Ok(Differences::default())
    }

    async fn drop_stages(&mut self, table: TableId) -> Result<(), Problem> {
        self.view().await.map(|view| _ = view.stages.remove(&table))
    }

    async fn entries_of_others(&mut self, _key: &str, _lock: bool) -> Result<Vec<(String, String)>, Problem> {
        Ok(Vec::new())
    }

    async fn advance(&mut self, _counters: &[Counter]) -> Result<Vec<String>, Problem> {
        Ok(Vec::new())
    }

    /// No table is ever replaced.
    async fn stamps(&mut self, tables: &[(Stamped, Option<String>)]) -> Result<Vec<Option<TableStamp>>, Problem> {
        Ok(tables.iter().map(|_| Some(TableStamp { value: String::new(), replaced: false, made: 0..=0 })).collect())
    }
}
