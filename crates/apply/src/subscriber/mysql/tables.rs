//! Creating tables and side tables, and advancing counters.

use async_trait::async_trait;
use walrace_event::{ColumnName, Counter, Table, TableId};

use super::ddl::SHORT_WAIT;
use super::sql::{MOVED, ROW_KEY, STORAGE, list, quote};
use super::{Mysql, layout};
use crate::Error;
use crate::error::Rejection;
use crate::evolve::Alteration;
use crate::feed::Feed;
use crate::subscriber::flat::flat_name;
use crate::subscriber::{Place, Tables, Target, TargetColumn, TargetName};

#[async_trait]
impl Tables for Mysql {
    async fn describe(&mut self, name: &TargetName) -> Result<Option<Target>, Error> {
        self.read_target(name).await
    }

    async fn obstacles(&mut self, missing: &[&Table]) -> Result<Vec<Error>, Error> {
        self.find_obstacles(missing).await
    }

    async fn exists(&mut self, name: &TargetName) -> Result<bool, Error> {
        Ok(self.claim(name).await?.is_some())
    }

    async fn has_rows(&mut self, target: &Target) -> Result<bool, Error> {
        let table = flat_name(&target.name);
        // Only the writer sees what it has not committed.
        let connection = if self.has_touched(&table) { &mut self.writer } else { &mut self.aside };
        Ok(connection.first::<u8>(&format!("SELECT 1 FROM {} LIMIT 1", quote(&table)), vec![]).await?.is_some())
    }

    /// With its indexes, which could not be added in the transaction that ends the load.
    async fn create(&mut self, table: &Table) -> Result<(), Error> {
        if table.columns.len() > layout::MOST_VARCHARS {
            self.try_out(table).await?;
        }
        let (name, definition) = (flat_name(&TargetName::of(table)), self.table_definition(table).await?);
        self.run_ddl(&name, &format!("CREATE TABLE {} {definition}", quote(&name))).await
    }

    /// Only a key that changed while the table was being reloaded can be missing.
    async fn create_indexes(&mut self, table: &Table) -> Result<(), Error> {
        let Some(target) = self.read_target(&TargetName::of(table)).await? else { return Ok(()) };
        let additions: Vec<_> = layout::indexes(table).cloned().map(Alteration::AddIndex).collect();
        for sql in self.spell(&target, table, &additions, false).await? {
            self.run_ddl_soon(&flat_name(&target.name), sql).await?;
        }
        Ok(())
    }

    /// On a connection of its own, so that whatever it sets goes with it.
    async fn run_script(&mut self, script: &str) -> Result<(), Error> {
        self.require_lease().await?;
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
    ) -> Result<Vec<String>, Error> {
        self.follow(target, table, alterations, run).await
    }

    /// InnoDB does so by itself once a tenth of the rows have changed.
    async fn analyze(&mut self, _name: &TargetName) -> Result<(), Error> {
        Ok(())
    }

    async fn open_side(&mut self, feed: &Feed, side: Place) -> Result<(), Error> {
        let (name, index) = (self.name(feed, side), feed.side_index(side));
        let definition = |column: &TargetColumn| {
            let in_key = index.as_ref().is_some_and(|index| index.has_unique(&column.name));
            format!("{} {} {}NULL", quote(&column.name), column.bare_type, if in_key { "NOT " } else { "" })
        };
        let mut parts: Vec<_> = match side {
            Place::Parked => feed.target.stored_columns().map(definition).chain([format!("{MOVED} BOOL")]).collect(),
            _ => feed.written.iter().map(|&at| definition(feed.column(at))).collect(),
        };
        if !index.as_ref().is_some_and(|index| index.unique) {
            parts.push(ROW_KEY.to_owned());
        }
        parts.extend(index.map(|index| {
            let columns = list(&index.columns, |(name, prefix)| quote(name) + prefix);
            format!("{}KEY ({columns})", if index.unique { "PRIMARY " } else { "" })
        }));
        if let Some(transaction) = &mut self.transaction {
            transaction.afterwards.retain(|(table, _)| *table != name);
            transaction.parked.extend((side == Place::Parked).then(|| name.clone()));
        }
        let table = quote(&name);
        if side != Place::Stage {
            return self.writer.temporary(&table, &parts, "").await.map(drop);
        }
        self.run_ddl(&name, &format!("DROP TABLE IF EXISTS {table}")).await?;
        self.run_ddl(&name, &format!("CREATE TABLE {table} ({}) {STORAGE}", parts.join(", "))).await
    }

    async fn drop_stages(&mut self, table: TableId) -> Result<(), Error> {
        for stage in self.tables_named(&format!("walrace_stage_{}_{table}_", self.lease.id())).await? {
            self.run_ddl_soon(&stage, format!("DROP TABLE IF EXISTS {}", quote(&stage))).await?;
        }
        Ok(())
    }

    async fn adopt_scratch(&mut self, feed: &Feed) -> Result<TargetName, Error> {
        Ok(TargetName { schema: "public".to_owned(), name: self.name(feed, Place::Scratch) })
    }

    async fn advance(&mut self, counters: &[Counter]) -> Result<Vec<String>, Error> {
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

impl Mysql {
    /// The one under which only the same text is equal: binary, and with no padding.
    pub(super) async fn collation(&mut self) -> Result<&'static str, Error> {
        for name in ["utf8mb4_nopad_bin", "utf8mb4_0900_bin"] {
            let sql = "SELECT 1 FROM information_schema.collations WHERE collation_name = ?";
            if self.aside.first::<u8>(sql, vec![name.into()]).await?.is_some() {
                return Ok(name);
            }
        }
        Err(Error::rejected(Rejection::Other, "Walrace needs MariaDB 10.6 or MySQL 8.0.17, or later"))
    }
}
