//! A table's stamp is the second in which it was created, with hashes of its definition and of its circumstances.
//!
//! The server has nothing better to show a user without global rights. That time also moves with every ALTER TABLE, so
//! a table counts as replaced only if it was not merely rebuilt, and has a definition that it has had before.

use std::collections::HashMap;

use walrace_event::Problem;
use walrace_plan::ledger::{Stamped, TableStamp};
use walrace_sql::stamped_name;

use super::ddl::Patience;
use super::{MysqlEngine, quote};

/// Names in one query.
const CHUNK: usize = 1000;
/// Of one table's earlier definitions.
const MOST_FORMER: usize = 100;
/// Stands among them while Walrace alters the table, which may bring one of them back.
const ALTERING: &str = "altering";

impl MysqlEngine {
    pub(super) async fn read_stamps(
        &mut self,
        tables: &[(Stamped, Option<String>)],
    ) -> Result<Vec<Option<TableStamp>>, Problem> {
        let names: Vec<_> = tables.iter().map(|(table, _)| stamped_name(table)).collect();
        let mut created = HashMap::new();
        for names in names.chunks(CHUNK) {
            let sql = format!(
                "SELECT table_name, CAST(IFNULL(UNIX_TIMESTAMP(create_time), 0) AS SIGNED) FROM information_schema.tables \
                 WHERE table_schema = DATABASE() AND table_type <> 'VIEW' AND table_name IN ({})",
                vec!["?"; names.len()].join(", ")
            );
            let rows = self.catalog.all::<(String, i64)>(&sql, names.iter().map(Into::into).collect()).await?;
            created.extend(rows.into_iter().map(|(name, time)| (self.owners.fold(&name), time)));
        }
        let mut stamps = Vec::new();
        for (name, (_, known)) in names.iter().zip(tables) {
            let Some(&time) = created.get(&self.owners.fold(name)) else {
                stamps.push(None);
                continue;
            };
            let (value, replaced) = match known {
                Some(known) if known.starts_with(&format!("{time} ")) => (known.clone(), false),
                known => self.new_stamp(name, time, known.as_deref()).await?,
            };
            // One statement that renames several tables may run into the next second.
            stamps.push(Some(TableStamp { value, replaced, made: time..=time + 1 }));
        }
        Ok(stamps)
    }

    /// With whether the table is another than the one that had the `last` stamp.
    async fn new_stamp(&mut self, table: &str, time: i64, last: Option<&str>) -> Result<(String, bool), Problem> {
        let (definition, context) = (self.definition_hash(table).await?, self.context_hash(table).await?);
        let stamp = format!("{time} {definition} {context}");
        let last: Vec<_> = last.iter().flat_map(|last| last.split(' ')).collect();
        let [_, last_definition, last_context] = last[..] else { return Ok((stamp, false)) };
        let (former, is_same) = (self.former_hashes(table).await?, last_definition == definition);
        let is_back = former.contains(&definition) && !former.iter().any(|hash| hash == ALTERING);
        let is_old = if is_same { last_context == context } else { is_back };
        let replaced = is_old && !self.is_only_rebuilt(table).await?;
        if !is_same && !replaced {
            self.note_change(table, last_definition, &definition).await?;
        }
        Ok((stamp, replaced))
    }

    /// Runs an ALTER TABLE, and remembers the definition that it leaves behind.
    pub(super) async fn alter_noting(&mut self, table: &str, sql: &str, patience: Patience) -> Result<(), Problem> {
        let (before, former) = (self.definition_hash(table).await?, self.former_hashes(table).await?);
        self.store_former_hashes(table, &[vec![ALTERING.to_owned(), before.clone()], former].concat()).await?;
        let altered = self.run_leased_ddl(table, sql, patience).await;
        // It fails if the table has been renamed, and then a restore would not replace it.
        let present = self.definition_hash(table).await.unwrap_or_default();
        altered.and(self.note_change(table, &before, &present).await)
    }

    async fn note_change(&mut self, table: &str, before: &str, present: &str) -> Result<(), Problem> {
        let mut former = self.former_hashes(table).await?;
        former.retain(|hash| hash != before && hash != ALTERING);
        former.insert(0, before.to_owned());
        former.retain(|hash| hash != present);
        former.truncate(MOST_FORMER);
        self.store_former_hashes(table, &former).await
    }

    async fn former_hashes(&mut self, table: &str) -> Result<Vec<String>, Problem> {
        const SQL: &str = "SELECT value FROM walrace_ledger WHERE subscription = '' AND entry = CONCAT('former ', ?)";
        let hashes = self.catalog.first::<String>(SQL, vec![table.into()]).await?.unwrap_or_default();
        Ok(hashes.split_whitespace().map(str::to_owned).collect())
    }

    async fn store_former_hashes(&mut self, table: &str, hashes: &[String]) -> Result<(), Problem> {
        const SQL: &str = "REPLACE INTO walrace_ledger VALUES ('', CONCAT('former ', ?), ?)";
        self.catalog.execute(SQL, vec![table.into(), hashes.join(" ").into()]).await.map(drop)
    }

    /// Call before setting a table's counter, which is an ALTER TABLE that would leave its definition as it was.
    pub(super) async fn note_counter(&mut self, table: &str, next: u64) -> Result<(), Problem> {
        let values = vec![table.into(), next.to_string().into()];
        self.catalog.execute("REPLACE INTO walrace_ledger VALUES ('', ?, ?)", values).await.map(drop)
    }

    /// The same, for a counter that is set after the commit.
    pub(super) async fn note_counter_soon(&mut self, table: &str) -> Result<(), Problem> {
        let entry: String = table.bytes().map(|byte| format!("{byte:02x}")).collect();
        self.run_ddl_soon(table, format!("REPLACE INTO walrace_ledger VALUES ('', X'{entry}', UUID())")).await
    }

    /// InnoDB remembers, while the server runs, whether a table has been written to. One that has rows all the same got
    /// them from OPTIMIZE TABLE or the like, and not from a dump.
    async fn is_only_rebuilt(&mut self, table: &str) -> Result<bool, Problem> {
        const UNWRITTEN: &str = "SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() \
            AND table_name = ? AND update_time IS NULL AND create_time > NOW() - INTERVAL ? SECOND";
        let uptime = self.catalog.first::<(String, u64)>("SHOW GLOBAL STATUS LIKE 'Uptime'", vec![]).await?;
        let values = vec![table.into(), uptime.map_or(0, |(_, seconds)| seconds).into()];
        // In this order, since a dump may be loading its first rows just now.
        Ok(self.catalog.first::<u8>(&format!("SELECT 1 FROM {} LIMIT 1", quote(table)), vec![]).await?.is_some()
            && self.catalog.first::<u8>(UNWRITTEN, values).await?.is_some())
    }

    async fn definition_hash(&mut self, table: &str) -> Result<String, Problem> {
        let shown = self.catalog.first(&format!("SHOW CREATE TABLE {}", quote(table)), vec![]).await?;
        let (_, definition): (Vec<u8>, Vec<u8>) = shown.unwrap_or_default();
        let (mut hash, words) = (crc32fast::Hasher::new(), definition.split(|byte| *byte == b' '));
        words.filter(|word| !word.starts_with(b"AUTO_INCREMENT=")).for_each(|word| hash.update(word));
        Ok(format!("{:08x}", hash.finalize()))
    }

    /// Of what else gives a table a new time: a replica that has taken over, or a counter that Walrace has set.
    async fn context_hash(&mut self, table: &str) -> Result<String, Problem> {
        const SQL: &str = "SELECT CONCAT_WS(' ', @@server_id, (SELECT value FROM walrace_ledger WHERE subscription = '' AND entry = ?))";
        let context = self.catalog.first::<Vec<u8>>(SQL, vec![table.into()]).await?.unwrap_or_default();
        Ok(format!("{:08x}", crc32fast::hash(&context)))
    }
}
