//! The lock that chooses the lease's holder: an advisory one, on a connection that the server ends if it falls silent.

use walrace_event::Problem;
use walrace_sql::{SILENCE_ALLOWED, SessionLock};

use super::PostgresEngine;
use super::client::Client;

/// The first halves of Walrace's advisory locks. The second is the subscription's id.
pub(super) const BOOKKEEPING_LOCK: i32 = 0x7761_6C00;
pub(super) const LEASE_LOCK: i32 = 0x7761_6C01;
pub(super) const WRITER_LOCK: i32 = 0x7761_6C02;
/// Its second half is a hash of a ledger's key.
pub(super) const KEY_LOCK: i32 = 0x7761_6C03;

pub(super) const HOLDERS: &str = "FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 2 \
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) \
    AND classid = $1::int4::oid AND objid = $2::int4::oid";

impl PostgresEngine {
    pub(super) async fn take_lock(&mut self, id: i32) -> Result<bool, Problem> {
        let connection = match std::mem::take(&mut self.lock) {
            SessionLock::Sought(connection) => connection,
            _ => Client::open(&self.server, "walrace lease").await?,
        };
        connection.batch_execute(&format!("SET idle_session_timeout = {}", SILENCE_ALLOWED.as_millis())).await?;
        if !connection.query_one("SELECT pg_try_advisory_lock($1, $2)", &[&LEASE_LOCK, &id]).await?.get::<_, bool>(0) {
            self.lock = SessionLock::Sought(connection);
            return Ok(false);
        }
        self.lock = SessionLock::held(connection, |it| Box::pin(async { it.batch_execute("").await.is_ok() }));
        // The last holder may be frozen inside a transaction, with rows locked. If its role is another, so that it
        // cannot be ended, the next statement waits for it.
        _ = self.client.query(&format!("SELECT pg_terminate_backend(pid) {HOLDERS}"), &[&WRITER_LOCK, &id]).await;
        // It is then shared, for the extra writers' sake.
        let calls =
            ["lock", "lock_shared", "unlock"].map(|call| format!("SELECT pg_advisory_{call}({WRITER_LOCK}, {id})"));
        self.client.batch_execute(&calls.join("; ")).await?;
        self.has_origin = self.has_origin || self.take_origin(id).await?;
        Ok(true)
    }
}
