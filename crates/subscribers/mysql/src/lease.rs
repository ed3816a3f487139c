//! The lock that chooses the lease's holder: a named one, on a connection that the server ends if it falls silent.

use walrace_event::Problem;
use walrace_sql::{SILENCE_ALLOWED, SessionLock};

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
        Ok(true)
    }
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
