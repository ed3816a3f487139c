//! The lock that chooses the lease's holder: a named one, on a connection that the server ends if it falls silent.

use walrace_event::Problem;
use walrace_sql::{Owners, SILENCE_ALLOWED, SessionLock, require_spare_connection, state};
use walrace_subscriber::MOST_WRITERS;

use super::MysqlEngine;
use super::connection::Connection;

impl MysqlEngine {
    pub(super) async fn take_lock(&mut self, id: u32) -> Result<bool, Problem> {
        let mut connection = match std::mem::take(&mut self.lock) {
            SessionLock::Sought(connection) => connection,
            _ => self.server.connect().await?,
        };
        connection.run(&format!("SET SESSION wait_timeout = {}", SILENCE_ALLOWED.as_secs())).await?;
        if !lock(&mut connection, "lease", id, 0).await? {
            self.lock = SessionLock::Sought(connection);
            return Ok(false);
        }
        self.lock = SessionLock::held(connection, |it| Box::pin(async { it.run("DO 0").await.is_ok() }));
        // The last holder may be frozen with rows locked, or its DDL may have outlived it. If its user is another, so
        // that it cannot be ended, this waits for it.
        for (role, connection) in [("writer", &mut self.writer), ("ddl", &mut self.catalog)] {
            if let Some(stale) = holder(connection, role, id).await? {
                _ = connection.run(&format!("KILL {stale}")).await;
            }
            await_lock(connection, role, id).await?;
        }
        let extras = (1..=MOST_WRITERS).map(|number| format!("SELECT IS_USED_LOCK({})", name(&extra_role(number), id)));
        for stale in
            self.catalog.query::<Option<u64>>(&extras.collect::<Vec<_>>().join(" UNION ")).await?.iter().flatten()
        {
            _ = self.catalog.run(&format!("KILL {stale}")).await;
        }
        Ok(true)
    }

    /// Another connection under the lease, if that leaves the server and the account enough.
    pub(super) async fn open_extra(&mut self, number: usize) -> Result<Self, Problem> {
        const FREE: &str = "SELECT CAST(@@max_connections * 0.9 AS SIGNED), NULLIF(CAST(@@max_user_connections AS SIGNED), 0) - COUNT(*) \
                            FROM information_schema.processlist WHERE user = SUBSTRING_INDEX(USER(), '@', 1)";
        let used = self.catalog.first::<(String, i64)>("SHOW GLOBAL STATUS LIKE 'Threads_connected'", vec![]).await?;
        let (most, of_account) = self.catalog.first::<(i64, Option<i64>)>(FREE, vec![]).await?.unwrap_or_default();
        require_spare_connection((most - used.map_or(0, |used| used.1)).min(of_account.unwrap_or(most)))?;
        let mut extra = Self {
            server: self.server.clone(),
            writer: self.server.connect().await?,
            catalog: Connection::NONE,
            bookkeeping: self.bookkeeping.clone(),
            lock: self.lock.shared(),
            transaction: None,
            owners: Owners::new(false),
            sees_triggers: false,
        };
        // By this lock the lease's next holder finds and ends it.
        let is_free = lock(&mut extra.writer, &extra_role(number), self.bookkeeping.id.cast_unsigned(), 1).await?;
        state::require_lease(&mut extra).await?;
        is_free.then_some(extra).ok_or_else(|| Problem::unavailable("an earlier one has yet to end"))
    }
}

fn extra_role(number: usize) -> String {
    format!("extra {number}")
}

pub(super) async fn await_lock(connection: &mut Connection, role: &str, id: u32) -> Result<(), Problem> {
    let late =
        || Problem::unavailable(format!("another connection has held Walrace's {role} lock for a minute; end it"));
    lock(connection, role, id, 60).await?.then_some(()).ok_or_else(late)
}

async fn lock(connection: &mut Connection, role: &str, id: u32, seconds: u32) -> Result<bool, Problem> {
    let sql = format!("SELECT GET_LOCK({}, {seconds}) <=> 1", name(role, id));
    Ok(connection.first(&sql, vec![]).await? == Some(true))
}

pub(super) async fn unlock(connection: &mut Connection, role: &str, id: u32) -> Result<(), Problem> {
    connection.run(&format!("DO RELEASE_LOCK({})", name(role, id))).await.map(drop)
}

pub(super) async fn holder(connection: &mut Connection, role: &str, id: u32) -> Result<Option<u64>, Problem> {
    Ok(connection.first(&format!("SELECT IS_USED_LOCK({})", name(role, id)), vec![]).await?.flatten())
}

/// Names are shared by the whole server, and have at most 64 characters.
fn name(role: &str, id: u32) -> String {
    format!("CONCAT('walrace {role} {id} ', LEFT(SHA2(DATABASE(), 256), 32))")
}
