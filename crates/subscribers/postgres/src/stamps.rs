//! A table's stamp is its OID, with those of its partitions. No rewrite or ALTER changes them.

use std::collections::BTreeMap;

use tokio_postgres::types::Json;
use walrace_event::Problem;
use walrace_plan::ledger::{Stamped, TableStamp};

use super::PostgresEngine;

type Oids = (u32, BTreeMap<String, u32>);

impl PostgresEngine {
    pub(super) async fn read_stamps(
        &mut self,
        tables: &[(Stamped, Option<String>)],
    ) -> Result<Vec<Option<TableStamp>>, Problem> {
        let (schemas, names): (Vec<_>, Vec<_>) = tables
            .iter()
            .map(|(table, _)| match table {
                Stamped::Bookkeeping(name) => ("walrace", *name),
                Stamped::Target(target) => (target.schema.as_str(), target.name.as_str()),
            })
            .unzip();
        let statement = self.prepare(include_str!("stamps.sql")).await?;
        let rows = self.client.query_by_kept_plan(&statement, &[&schemas, &names]).await?;
        let stamps = rows.iter().zip(tables).map(|(row, (_, known))| {
            let (oid, made) = (row.get::<_, Option<u32>>(0)?, row.get::<_, Option<i64>>(1)?);
            let now: Oids = (oid, row.get::<_, Option<Json<_>>>(2).map(|json| json.0).unwrap_or_default());
            let known = known.as_ref().and_then(|known| serde_json::from_str::<Oids>(known).ok());
            // Partitions may come and go.
            let replaced = known.is_some_and(|(old, parts)| {
                old != oid || parts.iter().any(|(name, old)| now.1.get(name).is_some_and(|oid| oid != old))
            });
            Some(TableStamp { value: serde_json::json!(now).to_string(), replaced, made: made..=made })
        });
        Ok(stamps.collect())
    }

    /// A restore adds primary keys after it has loaded the rows.
    pub(super) async fn refuse_unfinished_restore(&self) -> Result<(), Problem> {
        const SQL: &str = "SELECT FROM pg_tables WHERE schemaname = 'walrace' \
                           AND tablename IN ('subscription', 'ledger') AND NOT hasindexes";
        if self.client.query(SQL, &[]).await?.is_empty() {
            return Ok(());
        }
        Err(Problem::unavailable(
            "the tables of schema walrace lack their primary keys, as they do until a restore is over",
        ))
    }
}
