//! Creating, altering and emptying tables.

use async_trait::async_trait;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use walrace_event::{Column, Counter, IndexKind, Inflow, Problem, Table, TableId, Upstream, UserType};
use walrace_plan::diff::{Alteration, is_wanted};
use walrace_plan::ledger::{Stamped, TableStamp};
use walrace_plan::{Feed, Place, Target, TargetName};
use walrace_postgres::quote_ident;
use walrace_sql::{SideTables, reconcile, state};
use walrace_subscriber::{Differences, Indexes, Partitions, Schemas, Tables};

use super::client::sql_state;
use super::lease::KEY_LOCK;
use super::{PostgresEngine, qualified, scope};

#[async_trait]
impl Tables for PostgresEngine {
    async fn describe(&mut self, name: &TargetName) -> Result<Option<Target>, Problem> {
        self.read_target(name).await
    }

    async fn describe_all(&mut self, names: &[TargetName]) -> Result<Vec<Target>, Problem> {
        self.read_targets(names).await
    }

    async fn captured_as(&mut self, name: &TargetName) -> Result<Vec<Upstream>, Problem> {
        self.read_captures(name).await
    }

    async fn unlogged(&mut self) -> Result<Vec<TargetName>, Problem> {
        const SQL: &str = "
            WITH RECURSIVE lost(id) AS (
                SELECT oid FROM pg_class WHERE relpersistence = 'u' AND relkind = 'r'
                UNION SELECT inhparent FROM lost JOIN pg_inherits ON inhrelid = id JOIN pg_class c ON c.oid = id AND relispartition
            )
            SELECT nspname::text, relname::text FROM lost JOIN pg_class c ON c.oid = id JOIN pg_namespace n ON n.oid = relnamespace";
        let rows = self.client.query_typed(SQL, &[]).await?;
        Ok(rows.iter().map(|row| TargetName { schema: row.get(0), name: row.get(1) }).collect())
    }

    async fn labels(&mut self, of: &UserType) -> Result<Option<Vec<String>>, Problem> {
        self.read_labels(of).await
    }

    fn schemas(&mut self) -> Option<&mut dyn Schemas> {
        Some(self)
    }

    fn indexes(&mut self) -> Option<&mut dyn Indexes> {
        Some(self)
    }

    fn partitions(&mut self) -> Option<&mut dyn Partitions> {
        Some(self)
    }

    async fn unalterable(&mut self, tables: &[TargetName]) -> Result<Vec<Problem>, Problem> {
        self.find_unalterable(tables).await
    }

    fn money_scale(&self) -> u8 {
        self.money_scale
    }

    async fn exists(&mut self, name: &TargetName) -> Result<bool, Problem> {
        self.has_relation(&name.schema, &name.name).await
    }

    async fn has_rows(&mut self, target: &Target) -> Result<bool, Problem> {
        Ok(!self.client.query_typed(&format!("SELECT FROM {} LIMIT 1", scope(target)), &[]).await?.is_empty())
    }

    async fn create(&mut self, table: &Table) -> Result<(), Problem> {
        for ddl in self.types_sql(table, &[]).await? {
            self.run_ddl(&ddl).await?;
        }
        if let Some(ddl) = self.schema_sql(&table.schema).await? {
            self.run_ddl(&ddl).await?;
        }
        let mut columns = Vec::new();
        for column in &table.columns {
            columns.push(self.column_sql(column).await?);
        }
        self.run(&format!("CREATE TABLE {} ({})", qualified(&TargetName::of(table)), columns.join(", "))).await
    }

    async fn create_indexes(&mut self, table: &Table) -> Result<(), Problem> {
        let name = TargetName::of(table);
        for index in table.indexes.iter().filter(|index| is_wanted(index, table)) {
            let Some(sql) = self.index_sql(&name, index).await? else { continue };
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

    async fn run_script(&mut self, script: &str) -> Result<(), Problem> {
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
    ) -> Result<Vec<String>, Problem> {
        let mut statements = Vec::new();
        self.prepared.clear();
        self.refuse_duplicates().await?;
        for alteration in alterations {
            for ddl in self.alteration_sql(target, table, alteration).await? {
                if run && let Err(error) = self.run_ddl(&ddl).await {
                    return Err(self.name_holder(error, &target.name).await);
                }
                statements.push(ddl.into_sql());
            }
        }
        Ok(statements)
    }

    async fn analyze(&mut self, name: &TargetName) -> Result<(), Problem> {
        // The planner needs only a rough picture now, and autovacuum draws a better one soon.
        let sql = format!("SET LOCAL default_statistics_target = 10; ANALYZE (SKIP_LOCKED) {}", qualified(name));
        // Indexes may call functions of the user's.
        self.with_users_path(true, self.client.batch_execute(&sql)).await
    }

    async fn truncate(&mut self, targets: &[&Target]) -> Result<(), Problem> {
        let triggered = targets.iter().any(|target| target.triggered);
        let scopes: Vec<_> = targets.iter().map(|target| scope(target)).collect();
        // A table outside the set refers to one in it, or the role may only delete, or triggers are pending, or somebody
        // is reading.
        let refused = [
            SqlState::FEATURE_NOT_SUPPORTED,
            SqlState::INSUFFICIENT_PRIVILEGE,
            SqlState::OBJECT_IN_USE,
            SqlState::LOCK_NOT_AVAILABLE,
        ];
        match self.run_briefly(&format!("TRUNCATE {}", scopes.join(", ")), triggered).await {
            Err(error) if sql_state(&error).is_some_and(|code| refused.contains(code)) => {}
            truncated => return truncated,
        }
        for scope in scopes {
            self.with_users_path(triggered, self.run(&format!("DELETE FROM {scope}"))).await?;
        }
        Ok(())
    }

    async fn restart_counters(&mut self, target: &Target) -> Result<(), Problem> {
        self.restart_sequences(target).await
    }

    async fn delete_where(&mut self, target: &Target, condition: &str) -> Result<bool, Problem> {
        let sql = format!("DELETE FROM {} WHERE {condition}", scope(target));
        self.with_users_path(target.triggered, self.run(&sql)).await.map(|()| true)
    }

    async fn open_stage(&mut self, feed: &Feed) -> Result<(), Problem> {
        self.open_side(feed, Place::Stage).await
    }

    async fn reconcile(&mut self, feed: &Feed, delete: bool) -> Result<Differences, Problem> {
        let done = reconcile::with_stage(self, feed, delete).await?;
        self.refuse_duplicates().await.map(|()| done)
    }

    async fn drop_stages(&mut self, table: TableId) -> Result<(), Problem> {
        state::drop_stages(self, table).await
    }

    async fn stamps(&mut self, tables: &[(Stamped, Option<String>)]) -> Result<Vec<Option<TableStamp>>, Problem> {
        self.read_stamps(tables).await
    }

    fn drops_before_restoring(&self) -> bool {
        true
    }

    async fn entries_of_others(&mut self, key: &str, lock: bool) -> Result<Vec<(String, String)>, Problem> {
        if lock {
            let sql = format!("SELECT pg_advisory_xact_lock({KEY_LOCK}, hashtext($1))");
            self.client.execute_typed(&sql, &[(&key, Type::TEXT)]).await?;
        }
        state::entries_of_others(self, key).await
    }

    fn marks_writes(&self) -> bool {
        self.has_origin
    }

    async fn announce(&mut self, inflows: &[Inflow]) -> Result<(), Problem> {
        self.write_inflows(inflows).await
    }

    async fn advance(&mut self, counters: &[Counter]) -> Result<Vec<String>, Problem> {
        self.client.batch_execute("SET synchronous_commit TO DEFAULT").await?;
        let mut lines = Vec::new();
        for counter in counters {
            lines.extend(self.advance_sequences(counter).await?);
        }
        Ok(lines)
    }
}

impl PostgresEngine {
    /// Runs one statement. Parts of it come from the log, and the extended protocol lets them add no second one.
    pub(super) async fn run(&self, sql: &str) -> Result<(), Problem> {
        self.client.execute_typed(sql, &[]).await.map(drop)
    }

    pub(super) async fn has_relation(&self, schema: &str, name: &str) -> Result<bool, Problem> {
        const SQL: &str =
            "SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE (nspname, relname) = ($1, $2)";
        Ok(!self.client.query_typed(SQL, &[(&schema, Type::NAME), (&name, Type::NAME)]).await?.is_empty())
    }

    /// Defaults are left out: every row arrives whole, and they would need the publisher's sequences and functions.
    pub(super) async fn column_sql(&self, column: &Column) -> Result<String, Problem> {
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
