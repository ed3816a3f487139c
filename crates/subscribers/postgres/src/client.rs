//! A connection whose errors are problems.

use std::error::Error as _;
use std::ops::Deref;

use futures_util::future::join3;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Row, Statement, ToStatement};
use walrace_event::Problem;
use walrace_postgres::{Connection, Error, Server};

/// To take it on, and to give it up.
pub(super) const KEEP_PLANS: [&str; 2] = ["SET plan_cache_mode = force_generic_plan", "RESET plan_cache_mode"];

type Values<'a> = &'a [&'a (dyn ToSql + Sync)];
type TypedValues<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

pub(super) struct Client(Connection);

impl Client {
    pub(super) async fn open(server: &Server, application: &str) -> Result<Self, Problem> {
        Ok(Self(server.connect(application).await?))
    }

    pub(super) async fn batch_execute(&self, sql: &str) -> Result<(), Problem> {
        self.0.batch_execute(sql).await.map_err(problem)
    }

    pub(super) async fn query(
        &self,
        sql: &(impl ToStatement + ?Sized),
        values: Values<'_>,
    ) -> Result<Vec<Row>, Problem> {
        self.0.query(sql, values).await.map_err(problem)
    }

    /// The server would plan a query of arrays anew each time that they are short.
    pub(super) async fn query_by_kept_plan(&self, query: &Statement, values: Values<'_>) -> Result<Vec<Row>, Problem> {
        let [keep, reset] = KEEP_PLANS.map(|sql| self.batch_execute(sql));
        let (kept, rows, reset) = join3(keep, self.query(query, values), reset).await;
        kept.and(rows).and_then(|rows| reset.map(|()| rows))
    }

    pub(super) async fn query_one(&self, sql: &str, values: Values<'_>) -> Result<Row, Problem> {
        self.0.query_one(sql, values).await.map_err(problem)
    }

    pub(super) async fn query_opt(
        &self,
        sql: &(impl ToStatement + ?Sized),
        values: Values<'_>,
    ) -> Result<Option<Row>, Problem> {
        self.0.query_opt(sql, values).await.map_err(problem)
    }

    pub(super) async fn query_typed(&self, sql: &str, values: TypedValues<'_>) -> Result<Vec<Row>, Problem> {
        self.0.query_typed(sql, values).await.map_err(problem)
    }

    pub(super) async fn execute_typed(&self, sql: &str, values: TypedValues<'_>) -> Result<u64, Problem> {
        self.0.execute_typed(sql, values).await.map_err(problem)
    }
}

impl Deref for Client {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

pub(super) fn problem(error: tokio_postgres::Error) -> Problem {
    Error::from(error).into()
}

/// The SQLSTATE, if the server reported it.
pub(super) fn sql_state(problem: &Problem) -> Option<&SqlState> {
    problem.source()?.downcast_ref::<Error>()?.code()
}
