//! Mapped tables' later indexes, and what a parent shows.

use async_trait::async_trait;
use walrace_event::{Index, IndexKind, Problem, Table};
use walrace_plan::diff::Alteration;
use walrace_plan::{Target, TargetName};
use walrace_postgres::{quote_ident, quote_qualified};
use walrace_subscriber::{Indexes, Partitions, Tables};

use super::{PostgresEngine, qualified};

#[async_trait]
impl Indexes for PostgresEngine {
    async fn add_index(&mut self, target: &Target, table: &Table, index: &Index) -> Result<bool, Problem> {
        if self.find_copy(&target.name, index).await?.is_some() {
            return Ok(false);
        }
        Ok(!self.alter(target, table, &[Alteration::AddIndex(index.clone())], true).await?.is_empty())
    }

    async fn drop_index(&mut self, target: &Target, index: &Index) -> Result<bool, Problem> {
        let sql = match self.find_copy(&target.name, index).await? {
            Some((name, true)) => {
                format!("ALTER TABLE {} DROP CONSTRAINT {}", qualified(&target.name), quote_ident(&name))
            }
            Some((name, false)) => format!("DROP INDEX {}", quote_qualified(&target.name.schema, &name)),
            None => return Ok(false),
        };
        match self.run_briefly(&sql, false).await {
            Ok(()) => Ok(true),
            Err(error) => Err(self.name_holder(error, &target.name).await),
        }
    }
}

#[async_trait]
impl Partitions for PostgresEngine {
    async fn parts_of(
        &mut self,
        parent: &TargetName,
        known: &[TargetName],
    ) -> Result<Option<Vec<TargetName>>, Problem> {
        const SQL: &str = "
            WITH RECURSIVE relation AS NOT MATERIALIZED (
                SELECT c.oid, nspname::text, relname::text, relkind,
                       (nspname::text, relname::text) IN (SELECT * FROM unnest($3::text[], $4::text[])) AS known
                FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            ), tree AS (
                SELECT * FROM relation WHERE (nspname, relname) = ($1, $2) AND relkind IN ('r', 'p')
                UNION
                SELECT r.* FROM tree JOIN pg_inherits ON inhparent = tree.oid AND NOT inhdetachpending
                JOIN relation r ON r.oid = inhrelid WHERE NOT tree.known
            )
            SELECT nspname, relname, known OR relkind <> 'p' FROM tree ORDER BY 1, 2";
        let (schemas, names): (Vec<_>, Vec<_>) = known.iter().map(|it| (it.schema.as_str(), it.name.as_str())).unzip();
        let rows = self.client.query(SQL, &[&parent.schema, &parent.name, &schemas, &names]).await?;
        let parts = rows.iter().filter(|row| row.get(2)).map(|row| TargetName { schema: row.get(0), name: row.get(1) });
        Ok((!rows.is_empty()).then(|| parts.collect()))
    }
}

impl PostgresEngine {
    /// Its name, and whether a constraint owns it. One whose name was taken has the name that the server chose.
    async fn find_copy(&self, table: &TargetName, index: &Index) -> Result<Option<(String, bool)>, Problem> {
        const SQL: &str = "
            SELECT x.relname::text, EXISTS (SELECT FROM pg_constraint WHERE (conrelid, conindid) = (i.indrelid, x.oid) AND contype <> 'f')
            FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid JOIN pg_am a ON a.oid = x.relam
            WHERE i.indrelid = to_regclass($1) AND NOT i.indisprimary AND (i.indisunique OR i.indisexclusion) = $4 AND CASE
                WHEN $3::text[] = '{}' THEN x.relname = $2 OR x.relname ~ '_idx[0-9]*$' AND right(pg_get_indexdef(x.oid), length($5)) = $5
                ELSE (x.relname = $2 OR x.relname ~ '_(idx|key|excl)[0-9]*$' AND ($4 OR starts_with($5 || ' ', 'USING ' || a.amname || ' ')))
                    AND i.indpred IS NULL AND $3 = ARRAY(
                        SELECT attname::text FROM unnest(i.indkey[0:i.indnkeyatts - 1]) WITH ORDINALITY part(number, place)
                        LEFT JOIN pg_attribute ON (attrelid, attnum) = (i.indrelid, number) ORDER BY place)
            END
            ORDER BY x.relname <> $2 LIMIT 1";
        let (table, unique) = (qualified(table), index.kind != IndexKind::Plain);
        let row = self.client.query_opt(SQL, &[&table, &index.name, &index.columns, &unique, &index.sql]).await?;
        Ok(row.map(|row| (row.get(0), row.get(1))))
    }
}
