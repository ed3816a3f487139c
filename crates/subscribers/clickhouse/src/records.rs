//! The ledger's entries and the skipped changes. Each is a table like a user's, so it commits with the rows.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use walrace_event::{Column, Identity, Index, IndexKind, Lsn, Problem, Table, Value};
use walrace_plan::skipped::Recorded;
use walrace_plan::{Skip, TargetName};
use walrace_sql::list;

use crate::layout::{Layout, Operation};
use crate::queries::Reading;
use crate::session::Session;
use crate::sql::{literal, quote};
use crate::versions::Visible;

const SKIPPED: [(&str, &str); 9] = [
    ("id", "bigint"),
    ("lsn", "text"),
    ("commit_time", "text"),
    ("schema_name", "text"),
    ("table_name", "text"),
    ("op", "text"),
    ("reason", "text"),
    ("before", "text"),
    ("after", "text"),
];

impl Session {
    pub(crate) fn records_name(&self) -> String {
        self.server.own("records")
    }

    pub(crate) async fn provide_records(&mut self) -> Result<(), Problem> {
        self.provide(&self.records_name(), &[("key", "text"), ("value", "text")]).await.map(drop)
    }

    pub(crate) async fn read_records(&mut self, visible: &Visible) -> Result<Vec<(String, String)>, Problem> {
        let layout = self.layout(&self.records_name()).await?;
        let sql = format!("SELECT key, value FROM ({}) ORDER BY key", self.by_name(&layout, visible));
        self.server.rows(&sql).await
    }

    /// A query for the keys that start so. `None` while the first holder of the lease has yet to make the table.
    pub(crate) async fn record_keys_sql(&mut self, visible: &Visible, start: &str) -> Result<Option<String>, Problem> {
        let Some(layout) = self.find_layout(&self.records_name()).await? else { return Ok(None) };
        Ok(Some(format!(
            "SELECT key FROM ({}) WHERE startsWith(key, {})",
            self.by_name(&layout, visible),
            literal(start)
        )))
    }

    /// One with no value is removed.
    pub(crate) async fn write_records(&mut self, records: &[(String, Option<String>)]) -> Result<(), Problem> {
        let layout = self.layout(&self.records_name()).await?;
        for (key, value) in records {
            let operation = if value.is_some() { Operation::Update } else { Operation::Delete };
            self.put(&layout, operation, &[text(key), text(value.as_deref().unwrap_or_default())]).await?;
        }
        Ok(())
    }

    pub(crate) async fn add_skips(&mut self, skips: &[Skip]) -> Result<(), Problem> {
        let layout = self.provide(&self.skipped_name(), &SKIPPED).await?;
        let visible = self.visible().await?;
        let reading = Reading::new(&self.server, &layout, &visible);
        let ids = reading.every_version(&format!("{} AS id", layout.fields[0].stored), "1");
        let last: i64 = self.server.value(&format!("SELECT max(id) FROM ({ids})")).await?;
        for (id, Skip { lsn, commit_time, table, op, before, after, reason }) in (last + 1..).zip(skips) {
            let recorded = Recorded {
                id,
                continued_in: Vec::new(),
                lsn: *lsn,
                commit_time: format!("{commit_time:#}"),
                table: TargetName { schema: table.schema.clone(), name: table.name.clone() },
                op: (*op).to_owned(),
                before: before.clone(),
                after: after.clone(),
                reason: reason.clone(),
            };
            self.put(&layout, Operation::Insert, &skipped_row(&recorded, reason)).await?;
        }
        Ok(())
    }

    pub(crate) async fn list_skips(&mut self, after: i64, most: usize) -> Result<Vec<Recorded>, Problem> {
        type Row = (i64, Lsn, String, String, String, String, String, String, String);
        let recorded = |(id, lsn, commit_time, schema, name, op, reason, before, after): Row| {
            let [before, after] = [before, after].map(|row| serde_json::from_str(&row).ok());
            let table = TargetName { schema, name };
            Recorded { id, continued_in: Vec::new(), lsn, commit_time, table, op, before, after, reason }
        };
        let rows = self.query_skips("*", &format!("WHERE id > {after} ORDER BY id LIMIT {most}")).await?;
        Ok(rows.into_iter().map(recorded).collect())
    }

    /// No rows, if nothing has ever been skipped.
    pub(crate) async fn query_skips<T: DeserializeOwned>(
        &mut self,
        columns: &str,
        rest: &str,
    ) -> Result<Vec<T>, Problem> {
        let Some(layout) = self.find_layout(&self.skipped_name()).await? else { return Ok(Vec::new()) };
        let visible = self.visible().await?;
        self.server.rows(&format!("SELECT {columns} FROM ({}) {rest}", self.by_name(&layout, &visible))).await
    }

    /// Within the open transaction. With no reason, it is removed.
    pub(crate) async fn amend_skip(&mut self, skip: &Recorded, reason: Option<&str>) -> Result<(), Problem> {
        let layout = self.provide(&self.skipped_name(), &SKIPPED).await?;
        match reason {
            Some(reason) => self.put(&layout, Operation::Update, &skipped_row(skip, reason)).await,
            None => {
                self.put(&layout, Operation::Delete, &skipped_row(&Recorded { id: skip.id, ..Recorded::default() }, ""))
                    .await
            }
        }
    }

    /// At once, which needs no lease.
    pub(crate) async fn erase_skip(&mut self, id: i64) -> Result<(), Problem> {
        let layout = self.layout(&self.skipped_name()).await?;
        for table in crate::catalog::find(&self.server, &[layout.recent(), layout.base()]).await? {
            let (table, column) = (self.server.table(&table.name), &layout.fields[0].stored);
            self.server
                .run(&format!("ALTER TABLE {table} DELETE WHERE {column} = {id} SETTINGS mutations_sync = 1"))
                .await?;
        }
        Ok(())
    }

    fn skipped_name(&self) -> String {
        format!("walrace_skipped_{}", self.server.subscription.replace('.', "_"))
    }

    /// The table's present rows, under their columns' own names.
    fn by_name(&self, layout: &Layout, visible: &Visible) -> String {
        let columns = list(&layout.fields, |field| format!("{} AS {}", field.stored, quote(&field.name)));
        format!("SELECT {columns} FROM ({})", Reading::new(&self.server, layout, visible).all())
    }

    /// Its first column is its key.
    async fn provide(&mut self, name: &str, columns: &[(&str, &str)]) -> Result<Arc<Layout>, Problem> {
        if self.find_layout(name).await?.is_none() {
            let column = |(name, kind): &(&str, &str)| Column {
                name: (*name).to_owned(),
                base_type: (*kind).to_owned(),
                not_null: true,
                ..Column::default()
            };
            let (key, (index_name, sql)) = (vec![columns[0].0.to_owned()], Default::default());
            let indexes =
                vec![Index { name: index_name, kind: IndexKind::Primary, columns: key, constraint: true, sql }];
            let table = Table {
                columns: columns.iter().map(column).collect(),
                indexes,
                identity: Identity::Nothing,
                ..Table::default()
            };
            self.make(name, Layout::new(&table, crate::catalog::fed(&self.server))).await?;
        }
        self.adopt(name).await
    }

    async fn put(&mut self, layout: &Arc<Layout>, operation: Operation, values: &[Value]) -> Result<(), Problem> {
        self.outbox.put_values(layout, values, self.versions.take(1)?, operation);
        self.outbox.flush_if_full().await
    }
}

fn skipped_row(skip: &Recorded, reason: &str) -> Vec<Value> {
    let [before, after] =
        [&skip.before, &skip.after].map(|row| row.as_ref().map(ToString::to_string).unwrap_or_default());
    let texts = [
        &*skip.lsn.to_string(),
        &skip.commit_time,
        &skip.table.schema,
        &skip.table.name,
        &skip.op,
        reason,
        &before,
        &after,
    ]
    .map(text);
    [Value::Long(skip.id)].into_iter().chain(texts).collect()
}

fn text(text: &str) -> Value {
    Value::Text(text.to_owned().into())
}
