//! Waiting for locks on the subscriber. Everyone queues behind a statement that waits for an exclusive one, so such a
//! statement waits only briefly, and the session tries again later.

use tokio_postgres::error::SqlState;
use walrace_event::Problem;
use walrace_plan::TargetName;
use walrace_subscriber::Savepoints;

use super::client::sql_state;
use super::lease::{HOLDERS, WRITER_LOCK};
use super::{PostgresEngine, qualified};

/// Longer than the usual `deadlock_timeout`, after which autovacuum gives way.
pub(super) const BRIEFLY: &str = "SAVEPOINT attempt; SET LOCAL lock_timeout = '1500ms'";

impl PostgresEngine {
    /// Runs a statement that locks tables. If it fails, the transaction goes on as if it had not been run.
    pub(super) async fn run_briefly(&mut self, sql: &str, users_path: bool) -> Result<(), Problem> {
        self.client.batch_execute(BRIEFLY).await?;
        match self.with_users_path(users_path, self.run(sql)).await {
            Ok(()) => Ok(self.client.batch_execute("SET LOCAL lock_timeout = 0; RELEASE attempt").await?),
            Err(error) => self.end_savepoint(false).await.and(Err(error)),
        }
    }

    /// If the error is that a lock on the table did not come, makes it say who has one.
    pub(super) async fn name_holder(&self, error: Problem, table: &TargetName) -> Problem {
        const SQL: &str = "
            SELECT string_agg(DISTINCT coalesce('pid ' || pid, 'a prepared transaction'), ', ') FROM pg_locks
            WHERE granted AND pid IS DISTINCT FROM pg_backend_pid()
              AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
              AND (relation = to_regclass($1) OR relation IN (SELECT inhrelid FROM pg_inherits WHERE inhparent = to_regclass($1)))";
        if sql_state(&error) != Some(&SqlState::LOCK_NOT_AVAILABLE) {
            return error;
        }
        let holders = self.client.query_one(SQL, &[&qualified(table)]).await.ok();
        let holders = holders.and_then(|row| row.get::<_, Option<String>>(0)).map(|pids| format!(", held by {pids}"));
        Problem::unavailable(format!("waiting for a lock on the subscriber's {table}{}", holders.unwrap_or_default()))
    }

    /// The lock that the writer of the subscription with this id waits for.
    pub(super) async fn writers_obstacle(&self, id: i32) -> Result<Option<String>, Problem> {
        let sql = format!(
            "SELECT format('waiting for a lock on the subscriber%s, held by pid %s', ', on ' || relation::regclass,
                           array_to_string(pg_blocking_pids(pid), ', '))
             FROM pg_locks WHERE NOT granted AND pid IN (SELECT pid {HOLDERS}) LIMIT 1"
        );
        Ok(self.client.query_opt(&sql, &[&WRITER_LOCK, &id]).await?.map(|row| row.get(0)))
    }
}
