//! Later indexes, and the views that stand for partitioned tables.

use async_trait::async_trait;
use walrace_event::{Index, IndexKind, Problem, Table};
use walrace_plan::{Target, TargetName, View};
use walrace_sql::views::{self, MARK, ViewCatalog};
use walrace_subscriber::{Indexes, Views};

use super::describe::StoredIndex;
use super::error::Error;
use super::syntax::{quote, tokens};
use super::{SqliteEngine, blocking};

#[async_trait]
impl Indexes for SqliteEngine {
    async fn add_index(&mut self, target: &Target, _table: &Table, index: &Index) -> Result<bool, Problem> {
        blocking(|| match self.index_sql(&self.layout(&target.name)?, index)? {
            Some(sql) => self.run(&sql).map(|_| true),
            None => Ok(false),
        })
    }

    async fn drop_index(&mut self, target: &Target, index: &Index) -> Result<bool, Problem> {
        // Its name begins with the one that the table had then.
        let end = format!(":{}", index.name.trim_end_matches('_'));
        let is_copy =
            |stored: &&StoredIndex| stored.is_copy_of(index) && stored.name.trim_end_matches('_').ends_with(&end);
        let is_ordered = index.kind != IndexKind::Plain || index.sql.starts_with("USING btree");
        blocking(|| match self.layout(&target.name)?.indexes.iter().find(is_copy).filter(|_| is_ordered) {
            Some(stored) => self.run(&format!("DROP INDEX main.{}", quote(&stored.name))).map(|_| true),
            None => Ok(false),
        })
    }
}

#[async_trait]
impl Views for SqliteEngine {
    async fn set_views(&mut self, views: &[View], run: bool) -> Result<Vec<Problem>, Problem> {
        views::set(self, views, run).await
    }

    async fn drop_view(&mut self, name: &TargetName) -> Result<bool, Problem> {
        views::drop(self, name).await
    }
}

#[async_trait]
impl ViewCatalog for SqliteEngine {
    async fn marked_views(&mut self, only: Option<&str>) -> Result<Vec<(String, String)>, Problem> {
        blocking(|| self.read_marked_views(only))
    }

    async fn is_taken(&mut self, name: &str) -> Result<bool, Problem> {
        const SQL: &str = "SELECT 1 FROM main.sqlite_schema WHERE name = ?1 COLLATE NOCASE AND type <> 'trigger'";
        blocking(|| self.finds(SQL, [name]))
    }

    fn is_intact(&self, definition: &str, query: &str) -> bool {
        definition.ends_with(query)
    }

    async fn put_view(&mut self, name: &str, query: Option<&str>) -> Result<(), Problem> {
        blocking(|| {
            self.run(&format!("DROP VIEW IF EXISTS main.{}", quote(name)))?;
            query.iter().try_for_each(|query| self.run(&format!("CREATE VIEW {} AS {query}", quote(name))).map(drop))
        })
    }
}

impl SqliteEngine {
    /// SQLite drops no column that a view reads. So Walrace's views show NULL for it, until they are made again without it.
    pub(super) fn free_column_sql(&self, table: &str, column: &str) -> Result<Vec<String>, Error> {
        let mut statements = Vec::new();
        for (name, definition) in self.read_marked_views(None)? {
            if let Some(freed) = without_column(&definition, table, column) {
                statements.extend([format!("DROP VIEW {}", quote(&name)), freed]);
            }
        }
        Ok(statements)
    }

    fn read_marked_views(&self, only: Option<&str>) -> Result<Vec<(String, String)>, Error> {
        const SQL: &str = "SELECT name, sql FROM main.sqlite_schema \
                           WHERE type = 'view' AND instr(sql, ?1) AND (?2 IS NULL OR name = ?2 COLLATE NOCASE)";
        let mut statement = self.db.prepare_cached(SQL)?;
        let views = statement.query_map((MARK, only), |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(views.collect::<Result<_, _>>()?)
    }
}

/// `None` if the view does not read that column.
fn without_column(definition: &str, table: &str, column: &str) -> Option<String> {
    let tokens = tokens(definition);
    let from = tokens.windows(2).position(|pair| pair[0].is("FROM") && !pair[1].is("(") && pair[1].names(table))?;
    let select = tokens[..from].iter().rposition(|token| token.is("SELECT"))?;
    let read = tokens[select..from].windows(3).find(|parts| parts[1].is(".") && parts[2].names(column))?;
    Some(format!("{}NULL{}", &definition[..read[0].span.start], &definition[read[2].span.end..]))
}
