//! Running DDL.

use tokio_postgres::error::SqlState;
use walrace_event::{Code, Problem};

use super::PostgresEngine;
use super::client::sql_state;

/// One statement, and how to run it.
pub(super) enum Ddl {
    Plain(String),
    /// A new enum label cannot be used by the transaction that adds it.
    Apart(String),
    /// It has to convert or check the rows that are there. If it cannot, the second is run, if there is one.
    OverRows(String, Option<String>),
}

impl PostgresEngine {
    pub(super) async fn run_ddl(&mut self, ddl: &Ddl) -> Result<(), Problem> {
        let (sql, otherwise) = match ddl {
            Ddl::Plain(sql) => return self.run_briefly(sql, false).await,
            Ddl::Apart(sql) => return self.run_apart(sql).await,
            Ddl::OverRows(sql, otherwise) => (sql, otherwise),
        };
        let is_about_rows = |code: &SqlState| {
            matches!(&code.code()[..2], "22" | "23")
                || [SqlState::CANNOT_COERCE, SqlState::DATATYPE_MISMATCH].contains(code)
        };
        // Checks and indexes may call functions of the user's.
        match self.run_briefly(sql, true).await {
            Err(error) if sql_state(&error).is_some_and(is_about_rows) => match otherwise {
                Some(sql) => self.run_briefly(sql, true).await,
                None => Err(Problem::new(Code::InUse, error.to_string())),
            },
            ran => ran,
        }
    }

    /// The lock that it waits for may be the open transaction's own, in a deadlock that the server cannot see.
    async fn run_apart(&self, sql: &str) -> Result<(), Problem> {
        let apart = super::open(&self.server).await?;
        apart.batch_execute("SET lock_timeout = '2s'; SET synchronous_commit TO DEFAULT").await?;
        match apart.execute_typed(sql, &[]).await {
            Err(error) if sql_state(&error) == Some(&SqlState::LOCK_NOT_AVAILABLE) => {
                Err(Problem::new(Code::InUse, "an open transaction has altered one of its types"))
            }
            ran => ran.map(drop),
        }
    }
}

impl Ddl {
    pub(super) fn into_sql(self) -> String {
        let (Self::Plain(sql) | Self::Apart(sql) | Self::OverRows(sql, _)) = self;
        sql
    }
}
