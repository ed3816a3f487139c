//! Creating tables and side tables.

use async_trait::async_trait;
use walrace_event::{Column, Counter, IndexKind, Table, TableId, Upstream};
use walrace_postgres::quote_ident;

use super::statement::{MOVED, collation, has_own_columns};
use super::{Postgres, names, qualified, scope};
use crate::Error;
use crate::evolve::{Alteration, is_wanted};
use crate::feed::Feed;
use crate::subscriber::{Place, Tables, Target, TargetName};

#[async_trait]
impl Tables for Postgres {
    async fn describe(&mut self, name: &TargetName) -> Result<Option<Target>, Error> {
        self.read_target(name).await
    }

    async fn captured_as(&mut self, name: &TargetName) -> Result<Vec<Upstream>, Error> {
        self.read_captures(name).await
    }

    async fn unlogged(&mut self) -> Result<Vec<TargetName>, Error> {
        const SQL: &str = "
            WITH RECURSIVE lost(id) AS (
                SELECT oid FROM pg_class WHERE relpersistence = 'u' AND relkind = 'r'
                UNION SELECT inhparent FROM lost JOIN pg_inherits ON inhrelid = id JOIN pg_class c ON c.oid = id AND relispartition
            )
            SELECT nspname::text, relname::text FROM lost JOIN pg_class c ON c.oid = id JOIN pg_namespace n ON n.oid = relnamespace";
        let rows = self.client.query_typed(SQL, &[]).await?;
        Ok(rows.iter().map(|row| TargetName { schema: row.get(0), name: row.get(1) }).collect())
    }

    fn money_scale(&self) -> u8 {
        self.money_scale
    }

    async fn obstacles(&mut self, missing: &[&Table]) -> Result<Vec<Error>, Error> {
        self.find_obstacles(missing).await
    }

    async fn exists(&mut self, name: &TargetName) -> Result<bool, Error> {
        self.has_relation(&name.schema, &name.name).await
    }

    async fn has_rows(&mut self, target: &Target) -> Result<bool, Error> {
        Ok(!self.client.query_typed(&format!("SELECT FROM {} LIMIT 1", scope(target)), &[]).await?.is_empty())
    }

    async fn create(&mut self, table: &Table) -> Result<(), Error> {
        for ddl in self.spell_types(table, &[]).await? {
            self.run_ddl(&ddl).await?;
        }
        if let Some(ddl) = self.spell_schema(&table.schema).await? {
            self.run_ddl(&ddl).await?;
        }
        let mut columns = Vec::new();
        for column in &table.columns {
            columns.push(self.column_sql(column).await?);
        }
        self.run(&format!("CREATE TABLE {} ({})", qualified(&TargetName::of(table)), columns.join(", "))).await
    }

    async fn create_indexes(&mut self, table: &Table) -> Result<(), Error> {
        let name = TargetName::of(table);
        for index in table.indexes.iter().filter(|index| is_wanted(index, table)) {
            let Some(sql) = self.spell_index(&name, index).await? else { continue };
            // One that needs a function or extension which the subscriber lacks is no reason to go without the rows.
            match self.run_briefly(&sql, true).await.err() {
                Some(error) if error.is_transient() => return Err(self.name_holder(error, &name).await),
                Some(error) if index.kind == IndexKind::Primary => return Err(error),
                Some(error) => tracing::warn!(table = %name, index = index.name, "left out an index: {error}"),
                None => {}
            }
        }
        Ok(())
    }

    async fn run_script(&mut self, script: &str) -> Result<(), Error> {
        // A function's body cannot end the transaction, as a COMMIT in the script itself could.
        let block = format!("BEGIN EXECUTE {}; END", walrace_postgres::quote_literal(script));
        self.with_users_path(true, self.run(&format!("DO {}", walrace_postgres::quote_literal(&block)))).await
    }

    async fn alter(
        &mut self,
        target: &Target,
        table: &Table,
        alterations: &[Alteration],
        run: bool,
    ) -> Result<Vec<String>, Error> {
        let mut statements = Vec::new();
        self.prepared.clear();
        self.refuse_duplicates().await?;
        for alteration in alterations {
            for ddl in self.spell(target, table, alteration).await? {
                if run && let Err(error) = self.run_ddl(&ddl).await {
                    return Err(self.name_holder(error, &target.name).await);
                }
                statements.push(ddl.into_sql());
            }
        }
        Ok(statements)
    }

    async fn analyze(&mut self, name: &TargetName) -> Result<(), Error> {
        // The planner needs only a rough picture now, and autovacuum draws a better one soon.
        let sql = format!("SET LOCAL default_statistics_target = 10; ANALYZE (SKIP_LOCKED) {}", qualified(name));
        self.with_users_path(self.calling.contains(name), self.client.batch_execute(&sql)).await
    }

    async fn open_side(&mut self, feed: &Feed, side: Place) -> Result<(), Error> {
        let table = self.table(feed, side);
        let columns = match side {
            Place::Parked => {
                // A parked insert has no value for the subscriber's own columns, which a domain may not allow.
                let stored = feed.target.stored_columns();
                let plain = stored.map(|column| format!("{}::{}", quote_ident(&column.name), column.base_type));
                plain.chain(has_own_columns(feed).then(|| format!("NULL::boolean AS {MOVED}"))).collect()
            }
            _ => names(feed, &feed.written),
        };
        self.run(&format!("DROP TABLE IF EXISTS {table}")).await?;
        self.run(&format!(
            "CREATE TABLE {table} AS SELECT {} FROM {} WITH NO DATA",
            columns.join(", "),
            scope(&feed.target)
        ))
        .await?;
        if side == Place::Parked && self.index_side(feed, side).await? {
            self.unanalyzed.push(feed.id);
        }
        Ok(())
    }

    async fn drop_stages(&mut self, table: TableId) -> Result<(), Error> {
        self.drop_stages_named(&format!("stage_{}_{table}_", self.lease.id())).await
    }

    async fn adopt_scratch(&mut self, feed: &Feed) -> Result<TargetName, Error> {
        let name = TargetName { schema: "pg_temp".to_owned(), name: format!("walrace_scratch_{}", feed.suffix()) };
        self.index_side(feed, Place::Scratch).await?;
        self.run(&format!("ANALYZE {}", qualified(&name))).await.map(|()| name)
    }

    async fn advance(&mut self, counters: &[Counter]) -> Result<Vec<String>, Error> {
        self.client.batch_execute("SET synchronous_commit TO DEFAULT").await?;
        let mut lines = Vec::new();
        for counter in counters {
            lines.extend(self.advance_sequences(counter).await?);
        }
        Ok(lines)
    }
}

impl Postgres {
    /// Runs one statement. Parts of it come from the log, and the extended protocol lets them add no second one.
    pub(super) async fn run(&self, sql: &str) -> Result<(), Error> {
        Ok(self.client.execute_typed(sql, &[]).await.map(drop)?)
    }

    pub(super) async fn has_relation(&self, schema: &str, name: &str) -> Result<bool, Error> {
        const SQL: &str =
            "SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE (nspname, relname) = ($1, $2)";
        let text = tokio_postgres::types::Type::NAME;
        Ok(self.client.query_typed_opt(SQL, &[(&schema, text.clone()), (&name, text)]).await?.is_some())
    }

    pub(super) async fn drop_stages_named(&self, prefix: &str) -> Result<(), Error> {
        const SQL: &str = "SELECT oid::regclass::text FROM pg_class \
                           WHERE relnamespace = 'walrace'::regnamespace AND relkind = 'r' AND starts_with(relname, $1)";
        for stage in self.client.query(SQL, &[&prefix]).await? {
            self.run(&format!("DROP TABLE {}", stage.get::<_, &str>(0))).await?;
        }
        Ok(())
    }

    /// False if the feed has no index to give it.
    pub(super) async fn index_side(&self, feed: &Feed, side: Place) -> Result<bool, Error> {
        let Some(index) = feed.side_index(side) else { return Ok(false) };
        let (table, kind) = (self.table(feed, side), if index.unique { "UNIQUE INDEX" } else { "INDEX" });
        let columns: Vec<_> =
            index.columns.iter().map(|(name, how)| format!("{} {}", quote_ident(name), collation(how))).collect();
        self.run(&format!("CREATE {kind} ON {table} ({})", columns.join(", "))).await.map(|()| true)
    }

    /// Defaults are left out: every row arrives whole, and they would need the publisher's sequences and functions.
    pub(super) async fn column_sql(&self, column: &Column) -> Result<String, Error> {
        let mut sql = format!("{} {}", quote_ident(&column.name), column.type_name);
        if let Some(collation) = &column.collation
            && self.client.query_one("SELECT to_regcollation($1) IS NOT NULL", &[collation]).await?.get(0)
        {
            sql += &format!(" COLLATE {collation}");
        }
        if let Some(expression) = &column.generated {
            sql += &format!(" GENERATED ALWAYS AS ({expression}) STORED");
        }
        Ok(sql + if column.not_null { " NOT NULL" } else { "" })
    }
}
