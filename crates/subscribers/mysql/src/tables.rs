//! Creating, altering and emptying tables, and advancing counters.

use async_trait::async_trait;
use walrace_event::{Code, ColumnName, Counter, Problem, Table, TableId};
use walrace_plan::diff::Alteration;
use walrace_plan::ledger::{Stamped, TableStamp};
use walrace_plan::{Feed, Place, Target, TargetName};
use walrace_sql::{SideTables, flat_name, reconcile, state};
use walrace_subscriber::{Differences, Indexes, Tables, Views};

use super::ddl::SHORT_WAIT;
use super::lease::await_lock;
use super::quote;
use super::{MysqlEngine, layout};

#[async_trait]
impl Tables for MysqlEngine {
    async fn describe(&mut self, name: &TargetName) -> Result<Option<Target>, Problem> {
        self.read_target(name).await
    }

    async fn exists(&mut self, name: &TargetName) -> Result<bool, Problem> {
        Ok(self.claim(name).await?.is_some())
    }

    fn indexes(&mut self) -> Option<&mut dyn Indexes> {
        Some(self)
    }

    fn views(&mut self) -> Option<&mut dyn Views> {
        Some(self)
    }

    async fn has_rows(&mut self, target: &Target) -> Result<bool, Problem> {
        let table = flat_name(&target.name);
        // Only the writer sees what it has not committed.
        let connection = if self.has_touched(&table) { &mut self.writer } else { &mut self.catalog };
        Ok(connection.first::<u8>(&format!("SELECT 1 FROM {} LIMIT 1", quote(&table)), vec![]).await?.is_some())
    }

    /// With its indexes, which could not be added in the transaction that ends the load.
    async fn create(&mut self, table: &Table) -> Result<(), Problem> {
        if table.columns.len() > layout::MOST_VARCHARS {
            self.dry_run(table).await?;
        }
        let (name, definition) = (flat_name(&TargetName::of(table)), self.table_definition(table).await?);
        self.run_ddl(&name, &format!("CREATE TABLE {} {definition}", quote(&name))).await
    }

    /// Only a key that changed while the table was being reloaded can be missing.
    async fn create_indexes(&mut self, table: &Table) -> Result<(), Problem> {
        let Some(target) = self.read_target(&TargetName::of(table)).await? else { return Ok(()) };
        let additions: Vec<_> = layout::indexes(table).cloned().map(Alteration::AddIndex).collect();
        for sql in self.alteration_sql(&target, table, &additions, false).await? {
            self.run_ddl_soon(&flat_name(&target.name), sql).await?;
        }
        Ok(())
    }

    /// On a connection of its own, so that whatever it sets goes with it.
    async fn run_script(&mut self, script: &str) -> Result<(), Problem> {
        state::require_lease(self).await?;
        let mut connection = self.server.connect().await?;
        connection.run(SHORT_WAIT).await?;
        connection.run(script).await.map(drop)
    }

    async fn alter(
        &mut self,
        target: &Target,
        table: &Table,
        alterations: &[Alteration],
        run: bool,
    ) -> Result<Vec<String>, Problem> {
        self.alter_table(target, table, alterations, run).await
    }

    /// InnoDB does so by itself once a tenth of the rows have changed.
    async fn analyze(&mut self, _name: &TargetName) -> Result<(), Problem> {
        Ok(())
    }

    /// TRUNCATE would commit.
    async fn truncate(&mut self, targets: &[&Target]) -> Result<(), Problem> {
        for target in targets {
            let table = self.touch(flat_name(&target.name), target.triggered);
            self.writer.run(&format!("DELETE FROM {table}")).await?;
        }
        Ok(())
    }

    async fn restart_counters(&mut self, target: &Target) -> Result<(), Problem> {
        let table = flat_name(&target.name);
        if !self.has_users_counter(&table).await? {
            return Ok(());
        }
        // After the commit, the server takes this to mean one more than the highest value that the table has by then.
        self.note_counter_soon(&table).await?;
        self.run_ddl_soon(&table, format!("ALTER TABLE {} AUTO_INCREMENT = 1", quote(&table))).await
    }

    async fn open_stage(&mut self, feed: &Feed) -> Result<(), Problem> {
        self.open_side(feed, Place::Stage).await
    }

    async fn reconcile(&mut self, feed: &Feed, delete: bool) -> Result<Differences, Problem> {
        reconcile::with_stage(self, feed, delete).await
    }

    async fn drop_stages(&mut self, table: TableId) -> Result<(), Problem> {
        for stage in self.tables_named(&format!("walrace_{}", self.bookkeeping.stages_of(table))).await? {
            self.run_ddl_soon(&stage, format!("DROP TABLE IF EXISTS {}", quote(&stage))).await?;
        }
        Ok(())
    }

    async fn stamps(&mut self, tables: &[(Stamped, Option<String>)]) -> Result<Vec<Option<TableStamp>>, Problem> {
        self.read_stamps(tables).await
    }

    async fn entries_of_others(&mut self, key: &str, lock: bool) -> Result<Vec<(String, String)>, Problem> {
        let entry = crc32fast::hash(key.as_bytes());
        if lock && self.transaction.as_mut().is_some_and(|transaction| transaction.locked_entries.insert(entry)) {
            await_lock(&mut self.writer, "entry", entry).await?;
        }
        state::entries_of_others(self, key).await
    }

    async fn advance(&mut self, counters: &[Counter]) -> Result<Vec<String>, Problem> {
        let mut lines = Vec::new();
        for counter in counters.iter().filter(|counter| counter.ascending) {
            for ColumnName { schema, table, column } in &counter.columns {
                let table = flat_name(&TargetName { schema: schema.clone(), name: table.clone() });
                let Some(now) = self.counter(&table, column).await? else { continue };
                let next = u64::try_from(counter.value).map_or(now, |last| now.max(last + 1));
                if next > now {
                    self.note_counter(&table, next).await?;
                    self.run_commands_ddl(&table, &format!("ALTER TABLE {} AUTO_INCREMENT = {next}", quote(&table)))
                        .await?;
                }
                lines.push(format!("AUTO_INCREMENT of {table} is at {next}"));
            }
        }
        Ok(lines)
    }
}

impl MysqlEngine {
    /// The one under which only the same text is equal: binary, and with no padding.
    pub(super) async fn collation(&mut self) -> Result<&'static str, Problem> {
        for name in ["utf8mb4_nopad_bin", "utf8mb4_0900_bin"] {
            let sql = "SELECT 1 FROM information_schema.collations WHERE collation_name = ?";
            if self.catalog.first::<u8>(sql, vec![name.into()]).await?.is_some() {
                return Ok(name);
            }
        }
        Err(Problem::new(Code::Rejected, "Walrace needs MariaDB 10.6 or MySQL 8.0.17, or later"))
    }
}
