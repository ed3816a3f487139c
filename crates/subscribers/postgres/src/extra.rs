//! More connections under one lease. They are a gain only, so they leave others what those might need.

use walrace_event::Problem;
use walrace_sql::{require_spare_connection, state};
use walrace_subscriber::fenced;

use super::PostgresEngine;
use super::lease::WRITER_LOCK;

/// How many connections are free: on the server, where a tenth are not counted, for the role, and for the database.
const FREE_CONNECTIONS: &str = "
    SELECT least(
        current_setting('max_connections')::int * 9 / 10 - current_setting('superuser_reserved_connections')::int
            - coalesce(current_setting('reserved_connections', true)::int, 0) - count(*),
        (SELECT nullif(rolconnlimit, -1) FROM pg_roles WHERE rolname = session_user) - count(*) FILTER (WHERE usename = session_user),
        (SELECT nullif(datconnlimit, -1) FROM pg_database WHERE datname = current_database())
            - count(*) FILTER (WHERE datname = current_database()))
    FROM pg_stat_activity WHERE datname IS NOT NULL";

impl PostgresEngine {
    pub(super) async fn open_extra(&mut self, number: usize) -> Result<Self, Problem> {
        let free: i64 = self.client.query_one(FREE_CONNECTIONS, &[]).await?.get(0);
        require_spare_connection(free)?;
        let needs_origin = self.has_origin && self.may_be_decoded().await?;
        if needs_origin {
            self.require_spare_origin().await?;
        }
        let mut extra = Self::connect(&self.server, &self.bookkeeping.subscription).await?;
        extra.bookkeeping = self.bookkeeping.clone();
        extra.lock = self.lock.shared();
        // By this lock the lease's next holder finds and ends it.
        const SHARE: &str = "SELECT pg_try_advisory_lock_shared($1, $2)";
        let is_ours: bool = extra.client.query_one(SHARE, &[&WRITER_LOCK, &self.bookkeeping.id]).await?.get(0);
        state::require_lease(&mut extra).await?;
        if !is_ours {
            return Err(fenced());
        } else if extra.is_replica != self.is_replica {
            return Err(Problem::setup(
                "the role's right to set session_replication_role has changed",
                "restart apply",
            ));
        }
        if needs_origin {
            let name = format!("{}_{number}", self.origin_name(self.bookkeeping.id).await?);
            if let Err(error) = extra.mark_with(&name).await {
                extra.drop_origins(&format!("{name}$")).await?;
                return Err(error);
            }
            (extra.has_origin, extra.extra_origin) = (true, Some(name));
        }
        Ok(extra)
    }

    pub(super) async fn close_extra(&mut self) -> Result<(), Problem> {
        let Some(name) = self.extra_origin.take() else { return Ok(()) };
        self.client.batch_execute("SELECT pg_replication_origin_session_reset()").await?;
        self.drop_origins(&format!("{name}$")).await
    }
}
