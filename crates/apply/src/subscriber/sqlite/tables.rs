//! Creating tables and side tables, and advancing counters.

use async_trait::async_trait;
use walrace_event::{ColumnName, Counter, Index, IndexKind, Table, TableId};

use super::cell::declared_type;
use super::describe::{StoredIndex, StoredTable};
use super::syntax::{quote, tokens};
use super::{MOVED, ROW, Sqlite, TEMPORARY, blocking, flat_name, list, qualified};
use crate::Error;
use crate::evolve::{Alteration, is_wanted};
use crate::feed::Feed;
use crate::subscriber::flat::{PLACEHOLDER, name_clash};
use crate::subscriber::{Place, Tables, Target, TargetColumn, TargetName};

#[async_trait]
impl Tables for Sqlite {
    async fn describe(&mut self, name: &TargetName) -> Result<Option<Target>, Error> {
        blocking(|| self.read_target(name))
    }

    async fn obstacles(&mut self, missing: &[&Table]) -> Result<Vec<Error>, Error> {
        let mut obstacles: Vec<_> = missing.iter().filter_map(|table| spell_table(table).err()).collect();
        let targets: Vec<_> = missing.iter().map(|table| TargetName::of(table)).collect();
        let mut owners = std::collections::HashMap::new();
        for name in &targets {
            let owner = *owners.entry(flat_name(name).to_ascii_lowercase()).or_insert(name);
            obstacles
                .extend((owner != name).then(|| name_clash(name, &format!("which differs only in case from {owner}"))));
        }
        let file = self.path.display();
        if blocking(|| self.path.parent().is_some_and(|folder| !folder.is_dir())) {
            obstacles.push(Error::unfit(format!("the folder of {file} does not exist"), "create it"));
        } else if self.db.is_readonly("main")? {
            obstacles
                .push(Error::unfit(format!("{file} is read-only"), "let Walrace's user write to it and to its folder"));
        }
        Ok(obstacles)
    }

    async fn exists(&mut self, name: &TargetName) -> Result<bool, Error> {
        blocking(|| self.has_table(name))
    }

    async fn has_rows(&mut self, target: &Target) -> Result<bool, Error> {
        blocking(|| self.finds(&format!("SELECT 1 FROM {}", qualified(&target.name)), []))
    }

    async fn create(&mut self, table: &Table) -> Result<(), Error> {
        self.access.clear();
        blocking(|| self.run(&spell_table(table)?).map(drop))
    }

    async fn create_indexes(&mut self, table: &Table) -> Result<(), Error> {
        blocking(|| {
            let mut layout = self.layout(&TargetName::of(table))?;
            for (at, index) in table.indexes.iter().enumerate().filter(|(_, index)| is_wanted(index, table)) {
                // Reading a layout scans the whole schema, and is needed only to find an index that was just made.
                if table.indexes[..at].iter().any(|earlier| earlier.columns.first() == index.columns.first()) {
                    layout = self.layout(&TargetName::of(table))?;
                }
                if let Some(sql) = self.spell_index(&layout, index)? {
                    self.run(&sql)?;
                }
            }
            Ok(())
        })
    }

    async fn run_script(&mut self, script: &str) -> Result<(), Error> {
        self.access.clear();
        blocking(|| self.restricted(|db| Ok(db.execute_batch(script)?)))
    }

    async fn alter(
        &mut self,
        target: &Target,
        table: &Table,
        alterations: &[Alteration],
        run: bool,
    ) -> Result<Vec<String>, Error> {
        self.access.clear();
        blocking(|| self.alter_table(&target.name, table, alterations, run))
    }

    /// Walrace's statements go by unique indexes, which need no statistics. Its readers' queries gain from them.
    async fn analyze(&mut self, name: &TargetName) -> Result<(), Error> {
        // Statistics of a tiny table would make the planner scan it for ever, however it grows.
        let is_large = format!("SELECT 1 FROM {} LIMIT 1 OFFSET 1000", qualified(name));
        blocking(|| {
            if self.finds(&is_large, [])? {
                self.run(&format!("ANALYZE {}", qualified(name))).map(drop)
            } else {
                Ok(())
            }
        })
    }

    async fn open_side(&mut self, feed: &Feed, side: Place) -> Result<(), Error> {
        let (table, parked) = (self.table(feed, side), side == Place::Parked);
        let columns: Vec<&TargetColumn> = match parked {
            true => feed.target.stored_columns().collect(),
            false => feed.written.iter().map(|&at| feed.column(at)).collect(),
        };
        // The same affinities, so that values compare as they do in the target, and none of its constraints.
        let columns = list(columns, "", |column| format!(", {} {}", quote(&column.name), column.base_type));
        let mark = if parked { format!(", {MOVED}") } else { String::new() };
        blocking(|| {
            self.run(&format!("DROP TABLE IF EXISTS {table}"))?;
            self.run(&format!("CREATE TABLE {table} ({ROW} INTEGER PRIMARY KEY{columns}{mark})"))?;
            if parked { self.index_side(feed, side) } else { Ok(()) }
        })
    }

    async fn drop_stages(&mut self, table: TableId) -> Result<(), Error> {
        blocking(|| self.drop_stages_named(&format!("{}{table}_", self.stage_prefix())))
    }

    async fn adopt_scratch(&mut self, feed: &Feed) -> Result<TargetName, Error> {
        blocking(|| self.index_side(feed, Place::Scratch))?;
        Ok(TargetName { schema: TEMPORARY.to_owned(), name: format!("walrace_scratch_{}", feed.suffix()) })
    }

    async fn advance(&mut self, counters: &[Counter]) -> Result<Vec<String>, Error> {
        blocking(|| {
            self.durably(|| {
                let mut lines = Vec::new();
                for counter in counters.iter().filter(|counter| counter.ascending) {
                    for ColumnName { schema, table, column } in &counter.columns {
                        let name = TargetName { schema: schema.clone(), name: table.clone() };
                        lines.extend(self.raise_counter(&self.layout(&name)?, column, counter.value)?);
                    }
                }
                Ok(lines)
            })
        })
    }
}

impl Sqlite {
    pub(super) fn drop_stages_named(&self, prefix: &str) -> Result<(), Error> {
        const SQL: &str = "SELECT name FROM main.sqlite_schema WHERE type = 'table' AND instr(name, ?1) = 1";
        self.strings(SQL, [prefix])?
            .iter()
            .try_for_each(|stage| self.run(&format!("DROP TABLE main.{}", quote(stage))).map(drop))
    }

    /// The index compares bytes, whatever the collation of the target's.
    pub(super) fn index_side(&self, feed: &Feed, side: Place) -> Result<(), Error> {
        let Some(index) = feed.side_index(side) else { return Ok(()) };
        let (table, kind) = (self.table(feed, side), if index.unique { "UNIQUE INDEX" } else { "INDEX" });
        let bare = table.rsplit('.').next().unwrap_or_default();
        let columns = list(&index.columns, ", ", |(name, _)| quote(name));
        self.run(&format!("CREATE {kind} IF NOT EXISTS {table}_key ON {bare} ({columns})")).map(drop)
    }

    /// `None` if the table has the index already, or if it has no counterpart here.
    pub(super) fn spell_index(&self, table: &StoredTable, index: &Index) -> Result<Option<String>, Error> {
        let is_ordered = match index.kind {
            IndexKind::Primary | IndexKind::Unique => true,
            IndexKind::Plain => index.sql.starts_with("USING btree"),
            IndexKind::Exclusion => false,
        };
        let is_plain = !index.columns.is_empty() && index.columns.iter().all(|column| table.place(column).is_some());
        if !is_ordered || !is_plain || table.indexes.iter().any(|stored| stored.is_copy_of(index)) {
            return Ok(None);
        }
        // Indexes share one namespace with all tables, those that are yet to come included.
        let mut name = format!("{}:{}", table.name, index.name);
        while self.finds("SELECT 1 FROM main.sqlite_schema WHERE name = ?1 COLLATE NOCASE", [&name])? {
            name.push('_');
        }
        let kind = if index.kind == IndexKind::Plain { "INDEX" } else { "UNIQUE INDEX" };
        let columns = list(&index.columns, ", ", |column| quote(column));
        Ok(Some(format!("CREATE {kind} {} ON {} ({columns})", quote(&name), quote(&table.name))))
    }

    /// Only an INTEGER PRIMARY KEY makes its own values, and only with AUTOINCREMENT does it keep a counter.
    fn raise_counter(&self, table: &StoredTable, column: &str, value: i64) -> Result<Option<String>, Error> {
        const ADD: &str = "INSERT INTO main.sqlite_sequence SELECT ?1, 0 \
                           WHERE NOT EXISTS (SELECT 1 FROM main.sqlite_sequence WHERE name = ?1)";
        const RAISE: &str = "UPDATE main.sqlite_sequence SET seq = max(seq, ?2) WHERE name = ?1 RETURNING seq";
        let name = &table.name;
        if table.row_id.as_deref() != Some(column) {
            return Ok(None);
        }
        if !tokens(&table.sql).iter().any(|token| token.is("AUTOINCREMENT")) {
            return Ok(Some(format!("{name}.{column} has no AUTOINCREMENT, and goes on from its largest value")));
        }
        self.db.execute(ADD, [name])?;
        let now: i64 = self.db.query_row(RAISE, (name, value), |row| row.get(0))?;
        Ok(Some(format!("the counter of {name} is at {now}")))
    }
}

impl StoredIndex {
    pub(super) fn is_copy_of(&self, index: &Index) -> bool {
        let is_on_same = |columns: &Vec<(String, String)>| columns.iter().map(|column| &column.0).eq(&index.columns);
        self.unique == (index.kind != IndexKind::Plain) && self.columns.as_ref().is_some_and(is_on_same)
    }
}

/// Keys are left to `create_indexes`: SQLite can drop an index, and cannot drop a constraint.
fn spell_table(table: &Table) -> Result<String, Error> {
    let mut seen = std::collections::HashSet::new();
    if let Some(twin) = table.carried().find(|column| !seen.insert(column.name.to_ascii_lowercase())) {
        let problem =
            format!("column {} of {table} differs only in case from another, which SQLite forbids", quote(&twin.name));
        return Err(Error::unfit(problem, "rename it in a mapping"));
    }
    if seen.is_empty() {
        return Ok(format!("CREATE TABLE {} ({PLACEHOLDER} INTEGER) STRICT", qualified(&TargetName::of(table))));
    }
    let columns = list(table.carried(), ", ", |column| {
        format!(
            "{} {}{}",
            quote(&column.name),
            declared_type(column, true),
            if column.not_null { " NOT NULL" } else { "" }
        )
    });
    Ok(format!("CREATE TABLE {} ({columns}) STRICT", qualified(&TargetName::of(table))))
}
