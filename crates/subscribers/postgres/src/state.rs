//! Transactions, and Walrace's own tables in the schema `walrace`.

use async_trait::async_trait;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_util::sync::CancellationToken;
use walrace_event::{Problem, Table};
use walrace_postgres::quote_ident;
use walrace_sql::{Bookkeeping, Database, Dialect, Engine, TextRow};
use walrace_subscriber::{Savepoints, fenced};

use super::client::{problem, sql_state};
use super::input::Parameter;
use super::lease::{BOOKKEEPING_LOCK, HOLDERS, LEASE_LOCK};
use super::origin::SET_COMMIT_TIME;
use super::{DIALECT, PostgresEngine};

#[async_trait]
impl Database for PostgresEngine {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn bookkeeping(&mut self) -> &mut Bookkeeping {
        &mut self.bookkeeping
    }

    async fn execute(&mut self, sql: &str, values: &[Option<&str>]) -> Result<u64, Problem> {
        let (statement, values) = self.bind(sql, values).await?;
        self.client.execute_raw(&statement, values).await.map_err(problem).map_err(during_restore)
    }

    async fn query(&mut self, sql: &str, values: &[Option<&str>]) -> Result<Vec<TextRow>, Problem> {
        let (statement, values) = self.bind(sql, values).await?;
        let values: Vec<_> = values.iter().map(|value| value as _).collect();
        let text = |row: &tokio_postgres::Row, at: usize| match *row.columns()[at].type_() {
            Type::INT4 => row.try_get(at).map(|number: i32| Some(number.to_string())),
            Type::INT8 => row.try_get(at).map(|number: i64| Some(number.to_string())),
            _ => row.try_get(at),
        };
        let rows = self.client.query(&statement, &values).await.map_err(during_restore)?;
        rows.iter().map(|row| (0..row.len()).map(|at| text(row, at).map_err(problem)).collect()).collect()
    }

    /// The protocol's own limit is far above that of a value.
    fn most_bytes(&self) -> usize {
        usize::MAX
    }

    async fn own_tables(&mut self, start: &str) -> Result<Vec<String>, Problem> {
        const SQL: &str = "SELECT oid::regclass::text FROM pg_class \
                           WHERE relnamespace = 'walrace'::regnamespace AND relkind = 'r' AND starts_with(relname, $1)";
        Ok(self.client.query(SQL, &[&start]).await?.iter().map(|row| row.get(0)).collect())
    }

    async fn obstacles(&mut self, new: &[&Table]) -> Result<Vec<Problem>, Problem> {
        self.find_obstacles(new).await
    }

    async fn has_bookkeeping(&mut self) -> Result<bool, Problem> {
        self.has_relation("walrace", "subscription").await
    }

    async fn register(&mut self, has_row: bool) -> Result<(), Problem> {
        self.refuse_unfinished_restore().await?;
        let is_complete = has_row && self.has_relation("walrace", "skipped").await?;
        match if is_complete { Ok(()) } else { self.create_bookkeeping().await } {
            Err(error) if sql_state(&error) == Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
                self.rollback().await?;
                Err(self.lacks_bookkeeping().await?)
            }
            registered => registered,
        }
    }

    async fn try_lock(&mut self, id: i32) -> Result<bool, Problem> {
        self.take_lock(id).await
    }

    async fn is_locked(&mut self, id: i32) -> Result<bool, Problem> {
        Ok(self.client.query_one(&format!("SELECT count(*) > 0 {HOLDERS}"), &[&LEASE_LOCK, &id]).await?.get(0))
    }

    fn lock_lost(&self) -> Option<CancellationToken> {
        self.lock.lost()
    }

    async fn holders_obstacle(&mut self, id: i32) -> Result<Option<String>, Problem> {
        self.writers_obstacle(id).await
    }

    async fn extra_writer(&mut self, number: usize) -> Result<Option<Box<dyn Engine>>, Problem> {
        Ok(Some(Box::new(self.open_extra(number).await?)))
    }

    async fn close(&mut self) -> Result<(), Problem> {
        self.close_extra().await
    }

    async fn begin(&mut self) -> Result<(), Problem> {
        self.searches.clear();
        self.client.batch_execute("BEGIN; SET CONSTRAINTS ALL DEFERRED").await
    }

    async fn begin_frozen(&mut self) -> Result<(), Problem> {
        self.client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ").await
    }

    async fn commit(&mut self, durable: bool) -> Result<(), Problem> {
        self.refuse_duplicates().await?;
        let durability = if durable { "SET LOCAL synchronous_commit TO DEFAULT; " } else { "" };
        let time = if self.has_origin { SET_COMMIT_TIME } else { "" };
        // Deferred triggers run now, and expect their role's search path.
        self.client.batch_execute(&format!("{time}; {durability}SET LOCAL search_path TO DEFAULT; COMMIT")).await
    }

    async fn rollback(&mut self) -> Result<(), Problem> {
        // A prepared statement may be what failed, after its table was altered.
        self.prepared.clear();
        self.deferred_checks.clear();
        self.client.batch_execute("ROLLBACK").await
    }

    async fn begin_removal(&mut self) -> Result<(), Problem> {
        self.begin_exclusive().await
    }

    async fn end_removal(&mut self, id: i32) -> Result<(), Problem> {
        self.run(&format!("DROP VIEW IF EXISTS walrace.inflow_{id}")).await?;
        self.commit(true).await?;
        // This fails, as it should, if the schema holds anything or is someone else's.
        _ = self.client.batch_execute("DROP SCHEMA walrace").await;
        self.drop_origins(&format!("{}(_|$)", self.origin_name(id).await?)).await
    }
}

#[async_trait]
impl Savepoints for PostgresEngine {
    async fn savepoint(&mut self) -> Result<(), Problem> {
        self.client.batch_execute("SAVEPOINT attempt").await
    }

    async fn end_savepoint(&mut self, keep: bool) -> Result<(), Problem> {
        self.searches.retain(|_, _| keep);
        self.client.batch_execute(if keep { "RELEASE attempt" } else { "ROLLBACK TO attempt; RELEASE attempt" }).await
    }
}

impl PostgresEngine {
    async fn bind(
        &mut self,
        sql: &str,
        values: &[Option<&str>],
    ) -> Result<(tokio_postgres::Statement, Vec<Parameter>), Problem> {
        let numbered = (1..=values.len()).fold(sql.to_owned(), |sql, n| sql.replacen('?', &format!("${n}"), 1));
        let statement = self.prepare(&numbered).await.map_err(during_restore)?;
        Ok((statement, values.iter().map(|value| Parameter::Text(value.map(Into::into))).collect()))
    }

    /// Keeps one subscription from dropping the tables while another joins them.
    async fn begin_exclusive(&self) -> Result<(), Problem> {
        self.client.batch_execute(&format!("BEGIN; SELECT pg_advisory_xact_lock({BOOKKEEPING_LOCK}, 0)")).await
    }

    async fn create_bookkeeping(&mut self) -> Result<(), Problem> {
        const ADD: &str = "INSERT INTO walrace.subscription (name) VALUES ($1) ON CONFLICT DO NOTHING";
        self.begin_exclusive().await?;
        // CREATE SCHEMA IF NOT EXISTS wants the right to create one even when it is there.
        if !self.has_schema("walrace").await? {
            self.client.batch_execute("CREATE SCHEMA walrace").await?;
        }
        if !self.has_bookkeeping().await? {
            self.client.batch_execute(include_str!("bookkeeping.sql")).await?;
        }
        // It outlasts the other tables, and is the user's to empty or drop.
        if !self.has_relation("walrace", "skipped").await? {
            self.client.batch_execute(include_str!("skipped.sql")).await?;
        }
        self.client.query(ADD, &[&self.bookkeeping.subscription]).await?;
        self.client.batch_execute("COMMIT").await
    }

    pub(super) async fn lacks_bookkeeping(&self) -> Result<Problem, Problem> {
        let role = self.role().await?;
        let remedy = match self.has_schema("walrace").await? {
            true => format!("on the subscriber, GRANT USAGE, CREATE ON SCHEMA walrace TO {role};"),
            false => format!("on the subscriber, CREATE SCHEMA walrace AUTHORIZATION {role};"),
        };
        Ok(Problem::setup(format!("role {role} may not create Walrace's bookkeeping tables"), remedy))
    }

    pub(super) async fn role(&self) -> Result<String, Problem> {
        Ok(quote_ident(self.client.query_one("SELECT current_user::text", &[]).await?.get(0)))
    }

    pub(super) async fn has_schema(&self, schema: &str) -> Result<bool, Problem> {
        Ok(self.client.query_opt("SELECT FROM pg_namespace WHERE nspname = $1", &[&schema]).await?.is_some())
    }
}

/// A restore drops the tables before it makes them again.
fn during_restore(error: Problem) -> Problem {
    if sql_state(&error) == Some(&SqlState::UNDEFINED_TABLE) { fenced() } else { error }
}
