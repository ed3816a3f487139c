//! Deferrable unique constraints. PostgreSQL enforces them with a trigger, which the replica role switches off.
//!
//! So each write looks whether its keys are now there twice. That may be so for a moment, and the table is then searched
//! whole before the commit.

use walrace_event::{Code, Problem, TableId, Value};
use walrace_plan::{Edit, Feed, TargetIndex};
use walrace_postgres::quote_ident;

use super::input::Input;
use super::statement::{parse, same_key};
use super::{PostgresEngine, scope};

/// A constraint that the open transaction may have broken.
#[derive(PartialEq)]
pub(super) struct DeferredCheck {
    table: TableId,
    problem: String,
    /// Gives a row if it has.
    query: String,
}

impl PostgresEngine {
    pub(super) fn unenforced<'a>(&self, feed: &'a Feed) -> Vec<&'a TargetIndex> {
        feed.target.indexes.iter().filter(|index| self.is_replica && index.unique && index.deferrable).collect()
    }

    /// Call after writing `edits` to the target, or with none after writing rows that are not at hand.
    pub(super) async fn note_duplicates(&mut self, feed: &Feed, edits: Option<&[&Edit]>) -> Result<(), Problem> {
        for index in self.unenforced(feed) {
            if let Some((sql, input)) = edits.and_then(|edits| duplicates_among(feed, index, edits))
                && self.select(feed, &sql, &input).await?.is_empty()
            {
                continue;
            }
            let key: Vec<_> = index.columns.iter().map(|(name, _)| quote_ident(name)).collect();
            let (key, name) = (key.join(", "), &feed.target.name);
            let check = DeferredCheck {
                table: feed.id.table,
                problem: format!(
                    "two rows of {name} would have the same ({key}), which a deferrable constraint forbids"
                ),
                query: format!(
                    "SELECT FROM {} WHERE ({key}) IS NOT NULL GROUP BY {key} HAVING count(*) > 1 LIMIT 1",
                    scope(&feed.target)
                ),
            };
            if !self.deferred_checks.contains(&check) {
                self.deferred_checks.push(check);
            }
        }
        Ok(())
    }

    /// Call before a commit, and before DDL.
    pub(super) async fn refuse_duplicates(&mut self) -> Result<(), Problem> {
        for DeferredCheck { table, problem, query } in std::mem::take(&mut self.deferred_checks) {
            if !self.client.query_typed(&query, &[]).await?.is_empty() {
                return Err(Problem::of_table(table, Code::Conflict, problem));
            }
        }
        Ok(())
    }
}

/// `None` if the edits do not have the whole key.
fn duplicates_among(feed: &Feed, index: &TargetIndex, edits: &[&Edit]) -> Option<(String, Input)> {
    let (mut input, mut conditions) = (Input::of_rows(edits.len()), Vec::new());
    for (name, how) in &index.columns {
        let at = feed.written.iter().copied().find(|&at| feed.column(at).name == *name)?;
        if edits.iter().any(|edit| edit.new[at] == Value::Unchanged) {
            return None;
        }
        let (column, value) = (feed.column(at), input.add(edits.iter().map(|edit| &edit.new[at])));
        conditions.push(same_key(column, how, &parse(&value, column, &column.bare_type)));
    }
    let (table, condition) = (scope(&feed.target), conditions.join(" AND "));
    let sql = format!(
        "SELECT FROM {} WHERE EXISTS (SELECT FROM {table} t WHERE {condition} OFFSET 1) LIMIT 1",
        input.relation()
    );
    Some((sql, input))
}
