//! Running DDL without holding up the subscriber's readers.
//!
//! DDL that waits for a table's lock makes every later reader wait behind it. So it waits a second at a time, and then
//! lets them pass.

use std::time::Duration;

use walrace_event::{Code, Problem};
use walrace_sql::state;

use super::settings::LOCK_WAIT;
use super::{MysqlEngine, error};

/// The least that the server allows, but for none at all.
pub(super) const SHORT_WAIT: &str = "SET SESSION lock_wait_timeout = 1";
const PAUSE: Duration = Duration::from_secs(1);

/// How many times a statement asks for its lock.
#[derive(Clone, Copy)]
pub(super) enum Patience {
    Once = 1,
    /// Before a lock whose holder is unknown is taken for the open transaction's own.
    InDoubt = 8,
    /// For a statement that a new session would not run again.
    Long = 30,
}

impl MysqlEngine {
    /// Fails with a transient error while someone else is using the table.
    pub(super) async fn run_ddl(&mut self, table: &str, sql: &str) -> Result<(), Problem> {
        self.run_leased_ddl(table, sql, Patience::Once).await
    }

    pub(super) async fn run_ddl_patiently(&mut self, table: &str, sql: &str) -> Result<(), Problem> {
        self.run_leased_ddl(table, sql, Patience::Long).await
    }

    /// Runs DDL after the commit, or now if no transaction is open. A crash may lose it.
    pub(super) async fn run_ddl_soon(&mut self, table: &str, sql: String) -> Result<(), Problem> {
        match &mut self.transaction {
            Some(transaction) => transaction.afterwards.push((table.to_owned(), sql)),
            None => self.run_ddl(table, &sql).await?,
        }
        Ok(())
    }

    /// For a command, which has no lease.
    pub(super) async fn run_commands_ddl(&mut self, table: &str, sql: &str) -> Result<(), Problem> {
        if self.try_ddl(sql, Patience::Long).await? { Ok(()) } else { Err(self.waiting_for(table).await) }
    }

    pub(super) async fn run_leased_ddl(&mut self, table: &str, sql: &str, patience: Patience) -> Result<(), Problem> {
        let in_use = || Problem::new(Code::InUse, format!("the open transaction has used table {table}"));
        state::require_lease(self).await?;
        if self.has_touched(table) {
            return Err(in_use());
        }
        if self.try_ddl(sql, patience).await? {
            return Ok(());
        }
        let may_block_itself = self.transaction.as_ref().is_some_and(|transaction| transaction.ran_users_code);
        if !may_block_itself || self.lock_holder(table).await.is_some() {
            return Err(self.waiting_for(table).await);
        }
        if self.try_ddl(sql, Patience::InDoubt).await? { Ok(()) } else { Err(in_use()) }
    }

    /// False if it never got its lock.
    async fn try_ddl(&mut self, sql: &str, patience: Patience) -> Result<bool, Problem> {
        self.catalog.require_room(&[sql.into()])?;
        for tries_left in (0..patience as u32).rev() {
            self.catalog.run(SHORT_WAIT).await?;
            let ran = self.catalog.try_run(sql).await;
            let restored = self.catalog.run(&format!("SET SESSION lock_wait_timeout = {LOCK_WAIT}")).await;
            match ran {
                Ok(_) => return restored.map(|_| true),
                Err(error) if error::code(&error) == Some(error::LOCK_TIMEOUT) => restored?,
                Err(error) if error::is_about_rows(&error) => {
                    return Err(Problem::new(Code::InUse, error::message(&error)));
                }
                Err(error) => return Err(error::problem(error)),
            };
            if tries_left > 0 {
                tokio::time::sleep(PAUSE).await;
            }
        }
        Ok(false)
    }

    /// It has no query's text, which may hold row values.
    async fn waiting_for(&mut self, table: &str) -> Problem {
        const OLDEST: &str = "SELECT p.id, p.user FROM information_schema.innodb_trx x \
            JOIN information_schema.processlist p ON p.id = x.trx_mysql_thread_id \
            WHERE p.db = DATABASE() AND p.id NOT IN (?, CONNECTION_ID()) ORDER BY x.trx_started LIMIT 1";
        let holder = match self.lock_holder(table).await {
            Some((id, user)) => format!("connection {id} of user {user} holds"),
            // This takes the PROCESS right.
            None => match self.catalog.first::<(u64, String)>(OLDEST, vec![self.writer.id().into()]).await {
                Ok(Some((id, user))) => {
                    format!(
                        "another connection holds; the oldest open transaction is in connection {id} of user {user}"
                    )
                }
                _ => "another connection holds, such as one with a long query or an open transaction".to_owned(),
            },
        };
        Problem::unavailable(format!("a schema change waits for a lock on table {table}, which {holder}"))
    }

    /// Only a server with the performance schema on can tell, and only to a user who may read it.
    async fn lock_holder(&mut self, table: &str) -> Option<(u64, String)> {
        const SQL: &str = "SELECT t.processlist_id, t.processlist_user FROM performance_schema.metadata_locks l \
            JOIN performance_schema.threads t ON t.thread_id = l.owner_thread_id \
            WHERE l.object_schema = DATABASE() AND l.object_name = ? AND l.lock_status = 'GRANTED' \
            AND t.processlist_id NOT IN (?, CONNECTION_ID()) ORDER BY t.processlist_time DESC LIMIT 1";
        self.catalog.first(SQL, vec![table.into(), self.writer.id().into()]).await.ok()?
    }
}
