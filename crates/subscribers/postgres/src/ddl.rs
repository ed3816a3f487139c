//! Running DDL.

use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use walrace_event::{Code, Problem};
use walrace_schema::labels::Change;

use super::PostgresEngine;
use super::client::sql_state;

/// One statement, and how to run it.
pub(super) enum Ddl {
    Plain(String),
    /// An `ADD VALUE` for the enum with this quoted name.
    NewLabel {
        of: String,
        change: Change,
    },
    /// It has to convert or check the rows that are there. If it cannot, the second is run, if there is one.
    OverRows(String, Option<String>),
}

impl PostgresEngine {
    pub(super) async fn run_ddl(&mut self, ddl: &Ddl) -> Result<(), Problem> {
        let (sql, otherwise) = match ddl {
            Ddl::Plain(sql) => return self.run_briefly(sql, false).await,
            Ddl::NewLabel { of, change } => return self.add_label(of, change).await,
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

    /// A label cannot be used by the transaction that adds it, so another connection does that. It knows the type by the
    /// name that it had before the open transaction.
    async fn add_label(&mut self, of: &str, change: &Change) -> Result<(), Problem> {
        const NAME: &str = "SELECT format('%s.%I', typnamespace::regnamespace, typname) FROM pg_type WHERE oid = $1";
        let id: u32 = self.client.query_one("SELECT $1::text::regtype::oid", &[&of]).await?.get(0);
        let apart = super::open(&self.server).await?;
        let Some(committed) = apart.query_typed(NAME, &[(&id, Type::OID)]).await?.pop() else {
            // The open transaction has created the type.
            return self.run_briefly(&change.sql(of), false).await;
        };
        // The lock that it waits for may be the open transaction's own, in a deadlock that the server cannot see.
        apart.batch_execute("SET lock_timeout = '2s'; SET synchronous_commit TO DEFAULT").await?;
        match apart.execute_typed(&change.sql(committed.get(0)), &[]).await {
            Err(error) if sql_state(&error) == Some(&SqlState::LOCK_NOT_AVAILABLE) => {
                Err(Problem::new(Code::InUse, "an open transaction has altered one of its types"))
            }
            ran => ran.map(drop),
        }
    }
}

impl Ddl {
    pub(super) fn into_sql(self) -> String {
        match self {
            Self::Plain(sql) | Self::OverRows(sql, _) => sql,
            Self::NewLabel { of, change } => change.sql(&of),
        }
    }
}
