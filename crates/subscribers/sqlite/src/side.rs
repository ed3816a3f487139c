//! Side tables, and SQLite's pieces of the statements that use them.

use async_trait::async_trait;
use walrace_event::Problem;
use walrace_plan::{Feed, Lookup, Place, TargetColumn};
use walrace_sql::{Database, MOVED, SideTables, TextRow, join, list, reconcile};
use walrace_subscriber::Differences;

use super::describe::BINARY;
use super::find::{exactly, same};
use super::syntax::quote;
use super::{DIALECT, ROW, SqliteEngine, blocking};

#[async_trait]
impl SideTables for SqliteEngine {
    async fn open_side(&mut self, feed: &Feed, side: Place) -> Result<(), Problem> {
        let (table, parked) = (self.table(feed, side), side == Place::Parked);
        let columns: Vec<&TargetColumn> = match parked {
            true => feed.target.stored_columns().collect(),
            false => feed.written.iter().map(|&at| feed.column(at)).collect(),
        };
        // The same affinities, so that values compare as they do in the target, and none of its constraints.
        let columns = join(columns, "", |column| format!(", {} {}", quote(&column.name), column.base_type));
        let mark = if parked { format!(", {}", quote(MOVED)) } else { String::new() };
        blocking(|| {
            self.run(&format!("DROP TABLE IF EXISTS {table}"))?;
            self.run(&format!("CREATE TABLE {table} ({ROW} INTEGER PRIMARY KEY{columns}{mark})"))?;
            Ok(())
        })?;
        if parked { self.index_side(feed, side).await } else { Ok(()) }
    }

    /// The index compares bytes, whatever the collation of the target's.
    async fn index_side(&mut self, feed: &Feed, side: Place) -> Result<(), Problem> {
        let Some(index) = feed.side_index(side) else { return Ok(()) };
        let (table, kind) = (self.table(feed, side), if index.unique { "UNIQUE INDEX" } else { "INDEX" });
        let bare = table.rsplit('.').next().unwrap_or_default();
        let columns = list(&index.columns, |(name, _)| quote(name));
        self.run_for(feed, &format!("CREATE {kind} IF NOT EXISTS {table}_key ON {bare} ({columns})")).await.map(drop)
    }

    async fn run_for(&mut self, _feed: &Feed, sql: &str) -> Result<u64, Problem> {
        blocking(|| self.run(sql))
    }

    async fn select_text(&mut self, sql: &str) -> Result<Vec<TextRow>, Problem> {
        self.query(sql, &[]).await
    }

    async fn reconcile_keyless(&mut self, feed: &Feed, delete: bool) -> Result<Differences, Problem> {
        let access = blocking(|| self.access(feed, Place::Target))?;
        let address: Vec<_> = access.address.iter().map(|(name, _)| format!("t.{name} COLLATE {BINARY}")).collect();
        reconcile::by_address(self, feed, &address, &[format!("t.{ROW}")], delete).await
    }

    fn table_sql(&mut self, feed: &Feed, place: Place) -> String {
        self.table(feed, place)
    }

    fn insert_sql(&mut self, feed: &Feed, place: Place, columns: &[String]) -> Result<String, Problem> {
        let or_abort = blocking(|| self.access(feed, place))?.or_abort;
        Ok(format!("INSERT{or_abort} INTO {} ({})", self.table(feed, place), columns.join(", ")))
    }

    fn update_sql(&mut self, feed: &Feed, columns: &[String], condition: &str) -> Result<String, Problem> {
        let or_abort = blocking(|| self.access(feed, Place::Target))?.or_abort;
        let (target, stage) = (self.table(feed, Place::Target), self.table(feed, Place::Stage));
        let assignments = list(columns, |name| format!("{name} = s.{name}"));
        Ok(format!("UPDATE{or_abort} {target} AS t SET {assignments} FROM {stage} s WHERE {condition}"))
    }

    fn same_key_sql(&self, feed: &Feed, key: &Lookup) -> String {
        join(&key.columns, " AND ", |(at, collation)| {
            let name = quote(&feed.column(*at).name);
            same(&format!("t.{name}"), &format!("s.{name}"), collation)
        })
    }

    fn differs_sql(&self, feed: &Feed, columns: &[usize]) -> String {
        let [ours, theirs] = ["t", "s"].map(|table| DIALECT.names_in(table, feed, columns));
        format!("({}) IS NOT ({})", exactly(&ours), theirs.join(", "))
    }

    fn image_sql(&self, feed: &Feed) -> Vec<String> {
        DIALECT.names_in("t", feed, &feed.written).iter().map(|name| format!("{name} COLLATE {BINARY}")).collect()
    }

    fn sample_sql(&self, table: &str, feed: &Feed, columns: &[usize]) -> String {
        let shown = |name: &String| {
            format!("iif(typeof({name}) = 'blob', hex(substr({name}, 1, 100)), ifnull(substr({name}, 1, 200), ''))")
        };
        let names = DIALECT.names_in(table, feed, columns);
        format!("substr('(' || {} || ')', 1, 200)", join(names.iter().take(100), " || ',' || ", shown))
    }
}
