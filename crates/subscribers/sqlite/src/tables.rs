//! Creating, altering and emptying tables, and advancing counters.

use async_trait::async_trait;
use walrace_event::{ColumnName, Counter, Index, IndexKind, Problem, Table, TableId};
use walrace_plan::diff::{Alteration, is_wanted};
use walrace_plan::ledger::{Stamped, TableStamp};
use walrace_plan::{Feed, Place, Target, TargetName};
use walrace_sql::{Database, PLACEHOLDER, SideTables, flat_name, list, name_clash, reconcile, state};
use walrace_subscriber::{Differences, Indexes, Tables, Views};

use super::cell::declared_type;
use super::describe::{StoredIndex, StoredTable};
use super::error::Error;
use super::syntax::{quote, tokens};
use super::{SqliteEngine, blocking, qualified};

#[async_trait]
impl Tables for SqliteEngine {
    async fn describe(&mut self, name: &TargetName) -> Result<Option<Target>, Problem> {
        blocking(|| self.read_target(name))
    }

    async fn exists(&mut self, name: &TargetName) -> Result<bool, Problem> {
        blocking(|| self.has_table(name))
    }

    fn indexes(&mut self) -> Option<&mut dyn Indexes> {
        Some(self)
    }

    fn views(&mut self) -> Option<&mut dyn Views> {
        Some(self)
    }

    async fn has_rows(&mut self, target: &Target) -> Result<bool, Problem> {
        blocking(|| self.finds(&format!("SELECT 1 FROM {}", qualified(&target.name)), []))
    }

    async fn create(&mut self, table: &Table) -> Result<(), Problem> {
        self.access.clear();
        blocking(|| self.run(&create_table_sql(table)?).map(drop))
    }

    async fn create_indexes(&mut self, table: &Table) -> Result<(), Problem> {
        blocking(|| {
            let mut layout = self.layout(&TargetName::of(table))?;
            for (at, index) in table.indexes.iter().enumerate().filter(|(_, index)| is_wanted(index, table)) {
                // Reading a layout scans the whole schema, and is needed only to find an index that was just made.
                if table.indexes[..at].iter().any(|earlier| earlier.columns.first() == index.columns.first()) {
                    layout = self.layout(&TargetName::of(table))?;
                }
                if let Some(sql) = self.index_sql(&layout, index)? {
                    self.run(&sql)?;
                }
            }
            Ok(())
        })
    }

    async fn run_script(&mut self, script: &str) -> Result<(), Problem> {
        self.access.clear();
        blocking(|| self.restricted(|db| Ok(db.execute_batch(script)?)))
    }

    async fn alter(
        &mut self,
        target: &Target,
        table: &Table,
        alterations: &[Alteration],
        run: bool,
    ) -> Result<Vec<String>, Problem> {
        self.access.clear();
        blocking(|| self.alter_table(&target.name, table, alterations, run))
    }

    /// Walrace's statements go by unique indexes, which need no statistics. Its readers' queries gain from them.
    async fn analyze(&mut self, name: &TargetName) -> Result<(), Problem> {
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

    async fn truncate(&mut self, targets: &[&Target]) -> Result<(), Problem> {
        blocking(|| {
            targets
                .iter()
                .try_for_each(|target| self.run(&format!("DELETE FROM {}", qualified(&target.name))).map(drop))
        })
    }

    async fn restart_counters(&mut self, target: &Target) -> Result<(), Problem> {
        blocking(|| {
            let table = self.layout(&target.name)?;
            if tokens(&table.sql).iter().any(|token| token.is("AUTOINCREMENT")) {
                self.db.execute("DELETE FROM main.sqlite_sequence WHERE name = ?1", [&table.name])?;
            }
            Ok::<_, Error>(())
        })
    }

    async fn open_stage(&mut self, feed: &Feed) -> Result<(), Problem> {
        self.open_side(feed, Place::Stage).await
    }

    async fn reconcile(&mut self, feed: &Feed, delete: bool) -> Result<Differences, Problem> {
        reconcile::with_stage(self, feed, delete).await
    }

    async fn drop_stages(&mut self, table: TableId) -> Result<(), Problem> {
        state::drop_stages(self, table).await
    }

    async fn stamps(&mut self, tables: &[(Stamped, Option<String>)]) -> Result<Vec<Option<TableStamp>>, Problem> {
        blocking(|| self.read_stamps(tables))
    }

    /// A transaction shuts out every other writer from its start, so there is nothing more to lock.
    async fn entries_of_others(&mut self, key: &str, _lock: bool) -> Result<Vec<(String, String)>, Problem> {
        state::entries_of_others(self, key).await
    }

    async fn advance(&mut self, counters: &[Counter]) -> Result<Vec<String>, Problem> {
        let mut lines = Vec::new();
        self.begin().await?;
        for counter in counters.iter().filter(|counter| counter.ascending) {
            for ColumnName { schema, table, column } in &counter.columns {
                let name = TargetName { schema: schema.clone(), name: table.clone() };
                lines.extend(blocking(|| self.raise_counter(&self.layout(&name)?, column, counter.value))?);
            }
        }
        self.commit(true).await.map(|()| lines)
    }
}

impl SqliteEngine {
    pub(super) fn find_obstacles(&self, missing: &[&Table]) -> Result<Vec<Problem>, Error> {
        let mut obstacles: Vec<_> =
            missing.iter().filter_map(|table| create_table_sql(table).err().map(Problem::from)).collect();
        let targets: Vec<_> = missing.iter().map(|table| TargetName::of(table)).collect();
        let mut owners = std::collections::HashMap::new();
        for name in &targets {
            let owner = *owners.entry(flat_name(name).to_ascii_lowercase()).or_insert(name);
            obstacles
                .extend((owner != name).then(|| name_clash(name, &format!("which differs only in case from {owner}"))));
        }
        let file = self.path.display();
        if self.path.parent().is_some_and(|folder| !folder.is_dir()) {
            obstacles.push(Problem::setup(format!("the folder of {file} does not exist"), "create it"));
        } else if self.db.is_readonly("main")? {
            obstacles.push(Problem::setup(
                format!("{file} is read-only"),
                "let Walrace's user write to it and to its folder",
            ));
        }
        Ok(obstacles)
    }

    /// `None` if the table has the index already, or if it has no counterpart here.
    pub(super) fn index_sql(&self, table: &StoredTable, index: &Index) -> Result<Option<String>, Error> {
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
        let columns = list(&index.columns, |column| quote(column));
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
fn create_table_sql(table: &Table) -> Result<String, Error> {
    let mut seen = std::collections::HashSet::new();
    if let Some(twin) = table.carried().find(|column| !seen.insert(column.name.to_ascii_lowercase())) {
        let problem =
            format!("column {} of {table} differs only in case from another, which SQLite forbids", quote(&twin.name));
        return Err(Problem::setup(problem, "rename it in a mapping").into());
    }
    if seen.is_empty() {
        return Ok(format!("CREATE TABLE {} ({PLACEHOLDER} INTEGER) STRICT", qualified(&TargetName::of(table))));
    }
    let columns = list(table.carried(), |column| {
        format!(
            "{} {}{}",
            quote(&column.name),
            declared_type(column, true),
            if column.not_null { " NOT NULL" } else { "" }
        )
    });
    Ok(format!("CREATE TABLE {} ({columns}) STRICT", qualified(&TargetName::of(table))))
}
