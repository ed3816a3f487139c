//! Creating tables and side tables, and advancing counters.

use async_trait::async_trait;
use walrace_event::{Table, TableId};

use super::sql::{self, MOVED, list, quote, stored_columns, table_name};
use super::{Mysql, fault, layout};
use crate::evolve::Alteration;
use crate::feed::Feed;
use crate::subscriber::{Place, Tables, Target, TargetColumn, TargetIndex, TargetName};
use crate::{Counter, Error};

#[async_trait]
impl Tables for Mysql {
    async fn describe(&mut self, name: &TargetName) -> Result<Option<Target>, Error> {
        self.read_target(name).await
    }

    async fn obstacles(&mut self, missing: &[&Table]) -> Result<Vec<Error>, Error> {
        self.find_obstacles(missing).await
    }

    async fn exists(&mut self, name: &TargetName) -> Result<bool, Error> {
        Ok(self.storage(&table_name(name)).await?.is_some())
    }

    async fn has_rows(&mut self, target: &Target) -> Result<bool, Error> {
        let table = table_name(&target.name);
        // Only the writer sees what it has not committed.
        let connection = if self.has_touched(&table) { &mut self.writer } else { &mut self.aside };
        Ok(connection.first::<u8>(&format!("SELECT 1 FROM {} LIMIT 1", quote(&table)), vec![]).await?.is_some())
    }

    /// With its indexes, which could not be added in the transaction that ends the load.
    async fn create(&mut self, table: &Table) -> Result<(), Error> {
        let sql = layout::create(table, self.collation().await?)?;
        self.run_ddl(&table_name(&TargetName::of(table)), &sql).await
    }

    /// Only a key that changed while the table was being reloaded can be missing.
    async fn create_indexes(&mut self, table: &Table) -> Result<(), Error> {
        let Some(target) = self.read_target(&TargetName::of(table)).await? else { return Ok(()) };
        let additions: Vec<_> = layout::indexes(table).cloned().map(Alteration::AddIndex).collect();
        for sql in self.spell(&target, table, &additions, false).await? {
            self.run_ddl_soon(&table_name(&target.name), sql).await?;
        }
        Ok(())
    }

    /// On a connection of its own, so that whatever it sets goes with it.
    async fn run_script(&mut self, script: &str) -> Result<(), Error> {
        self.lease.epoch()?;
        self.server.connect().await?.run(script).await.map(drop)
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
        let (name, index) = (self.name(feed, side), side_index(feed, side));
        let definition = |column: &TargetColumn| {
            // A unique index with no NULLs is the one that InnoDB stores the rows in.
            let in_key = index
                .as_ref()
                .is_some_and(|index| index.unique && index.columns.iter().any(|part| part.0 == column.name));
            format!("{} {} {}NULL", quote(&column.name), column.bare_type, if in_key { "NOT " } else { "" })
        };
        let mut parts: Vec<_> = match side {
            Place::Parked => stored_columns(feed).map(definition).chain([format!("{MOVED} BOOL")]).collect(),
            _ => feed.written.iter().map(|&at| definition(feed.column(at))).collect(),
        };
        parts.extend(index.map(|index| {
            let columns = list(&index.columns, |(name, prefix)| quote(name) + prefix);
            format!("{}KEY ({columns})", if index.unique { "UNIQUE " } else { "" })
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
        self.run_ddl(&name, &format!("CREATE TABLE {table} ({}) ENGINE = InnoDB", parts.join(", "))).await
    }

    async fn drop_stages(&mut self, table: TableId) -> Result<(), Error> {
        for stage in self.tables_named(&format!("walrace_stage_{}_{table}_", self.lease.id())).await? {
            self.run_ddl_soon(&stage, format!("DROP TABLE IF EXISTS {}", quote(&stage))).await?;
        }
        Ok(())
    }

    async fn adopt_scratch(&mut self, feed: &Feed) -> Result<Target, Error> {
        let name = TargetName { schema: "public".to_owned(), name: self.name(feed, Place::Scratch) };
        let index = side_index(feed, Place::Scratch);
        let in_key =
            |name: &str| index.iter().any(|index| index.unique && index.columns.iter().any(|part| part.0 == name));
        let columns = feed.written.iter().map(|&at| feed.column(at).clone());
        let columns = columns.map(|column| TargetColumn { guarded: in_key(&column.name), ..column }).collect();
        Ok(Target {
            name,
            partitioned: false,
            columns,
            indexes: index.into_iter().collect(),
            triggered: false,
            is_postgres: false,
        })
    }

    async fn advance(&mut self, counters: &[Counter]) -> Result<Vec<String>, Error> {
        let mut lines = Vec::new();
        for counter in counters.iter().filter(|counter| counter.ascending) {
            for (schema, name, column) in &counter.columns {
                let table = table_name(&TargetName { schema: schema.clone(), name: name.clone() });
                let Some(now) = self.counter(&table, column).await? else { continue };
                let next = u64::try_from(counter.value).map_or(now, |last| now.max(last + 1));
                if next > now {
                    self.aside.run(&format!("ALTER TABLE {} AUTO_INCREMENT = {next}", quote(&table))).await?;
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
        Err(fault::rejected(crate::error::Rejection::Other, "Walrace needs MariaDB 10.6 or MySQL 8.0.17, or later"))
    }
}

/// A copy of the index that the feed finds rows by. Only a parked table may repeat a key.
fn side_index(feed: &Feed, side: Place) -> Option<TargetIndex> {
    let index = feed.index.as_ref().filter(|index| sql::indexed(feed, Some(index)).is_some())?;
    let columns = index.columns.iter().map(|(at, prefix)| (feed.column(*at).name.clone(), prefix.clone())).collect();
    Some(TargetIndex {
        columns,
        primary: false,
        unique: feed.key().is_some() && side != Place::Parked,
        deferrable: false,
    })
}
