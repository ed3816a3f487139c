//! Side tables, and PostgreSQL's pieces of the statements that use them.

use async_trait::async_trait;
use tokio_postgres::SimpleQueryMessage;
use walrace_event::Problem;
use walrace_plan::{Feed, Lookup, Place};
use walrace_postgres::quote_ident;
use walrace_sql::{MOVED, SideTables, TextRow, has_own_columns, join, list, reconcile};
use walrace_subscriber::Differences;

use super::client::problem;
use super::statement::{as_text, collation, same_key};
use super::{DIALECT, PostgresEngine, column_list, runs_users_code, scope};

#[async_trait]
impl SideTables for PostgresEngine {
    async fn open_side(&mut self, feed: &Feed, side: Place) -> Result<(), Problem> {
        let table = self.table(feed, side);
        let columns = match side {
            Place::Parked => {
                // A parked insert has no value for the subscriber's own columns, which a domain may not allow.
                let stored = feed.target.stored_columns();
                let plain = stored.map(|column| format!("{}::{}", quote_ident(&column.name), column.base_type));
                plain.chain(has_own_columns(feed).then(|| format!("NULL::boolean AS {}", quote_ident(MOVED)))).collect()
            }
            _ => DIALECT.names(feed, &feed.written),
        };
        self.run(&format!("DROP TABLE IF EXISTS {table}")).await?;
        self.run(&format!(
            "CREATE TABLE {table} AS SELECT {} FROM {} WITH NO DATA",
            columns.join(", "),
            scope(&feed.target)
        ))
        .await?;
        if side == Place::Parked && self.create_side_index(feed, side).await? {
            self.unanalyzed.push(feed.id);
        }
        Ok(())
    }

    async fn index_side(&mut self, feed: &Feed, side: Place) -> Result<(), Problem> {
        self.create_side_index(feed, side).await?;
        self.run(&format!("ANALYZE {}", self.table(feed, side))).await
    }

    async fn run_for(&mut self, feed: &Feed, sql: &str) -> Result<u64, Problem> {
        self.note_duplicates(feed, None).await?;
        self.with_users_path(runs_users_code(feed), self.client.execute_typed(sql, &[])).await
    }

    async fn select_text(&mut self, sql: &str) -> Result<Vec<TextRow>, Problem> {
        let text = |message| match message {
            SimpleQueryMessage::Row(row) => Some((0..row.len()).map(|at| row.get(at).map(str::to_owned)).collect()),
            _ => None,
        };
        Ok(self.client.simple_query(sql).await.map_err(problem)?.into_iter().filter_map(text).collect())
    }

    async fn reconcile_keyless(&mut self, feed: &Feed, delete: bool) -> Result<Differences, Problem> {
        // A ctid alone repeats across partitions.
        let address = ["t.tableoid", "t.ctid"].map(str::to_owned);
        reconcile::by_address(self, feed, &address, &address, delete).await
    }

    fn table_sql(&mut self, feed: &Feed, place: Place) -> String {
        self.scope(feed, place)
    }

    fn insert_sql(&mut self, feed: &Feed, place: Place, columns: &[String]) -> Result<String, Problem> {
        Ok(format!("INSERT INTO {}{} OVERRIDING SYSTEM VALUE", self.table(feed, place), column_list(columns)))
    }

    fn update_sql(&mut self, feed: &Feed, columns: &[String], condition: &str) -> Result<String, Problem> {
        let (assignments, stage) = (list(columns, |name| format!("{name} = s.{name}")), self.table(feed, Place::Stage));
        Ok(format!("UPDATE {} t SET {assignments} FROM {stage} s WHERE {condition}", scope(&feed.target)))
    }

    fn same_key_sql(&self, feed: &Feed, key: &Lookup) -> String {
        join(&key.columns, " AND ", |(at, how)| {
            let column = feed.column(*at);
            same_key(column, how, &format!("s.{}", quote_ident(&column.name)))
        })
    }

    fn differs_sql(&self, feed: &Feed, columns: &[usize]) -> String {
        ["t", "s"].map(|table| as_text(&DIALECT.names_in(table, feed, columns))).join(" <> ")
    }

    fn image_sql(&self, feed: &Feed) -> Vec<String> {
        vec![as_text(&DIALECT.names_in("t", feed, &feed.written))]
    }

    fn sample_sql(&self, table: &str, feed: &Feed, columns: &[usize]) -> String {
        format!("left({}, 200)", as_text(&DIALECT.names_in(table, feed, columns)))
    }
}

impl PostgresEngine {
    /// False if the feed has no index to give it.
    async fn create_side_index(&self, feed: &Feed, side: Place) -> Result<bool, Problem> {
        let Some(index) = feed.side_index(side) else { return Ok(false) };
        let (table, kind) = (self.table(feed, side), if index.unique { "UNIQUE INDEX" } else { "INDEX" });
        let columns: Vec<_> =
            index.columns.iter().map(|(name, how)| format!("{} {}", quote_ident(name), collation(how))).collect();
        let method = if index.hashed { "hash" } else { "btree" };
        self.run(&format!("CREATE {kind} ON {table} USING {method} ({})", columns.join(", "))).await.map(|()| true)
    }
}
