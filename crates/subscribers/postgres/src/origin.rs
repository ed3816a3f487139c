//! Marking the lease holder's writes with a replication origin, so that a publication of this database can leave them out.
//!
//! The origin is only a mark, and the position stays in the bookkeeping. So apply works without one, where its role may not
//! use origins or the server has no room for another.

use std::time::Duration;

use tokio_postgres::error::SqlState;
use walrace_event::Problem;
use walrace_postgres::quote_literal;

use super::PostgresEngine;
use super::client::sql_state;

/// Logical decoding takes a marked transaction's commit time from here, and would otherwise show an earlier one's.
pub(super) const SET_COMMIT_TIME: &str =
    "SELECT pg_catalog.pg_replication_origin_xact_setup('0/0', pg_catalog.clock_timestamp())";

/// A backend that is ending gives up its origin a moment after its locks.
const TRIES: u32 = 50;
const PAUSE: Duration = Duration::from_millis(100);

impl PostgresEngine {
    /// Call outside a transaction, once the last holder's connection has ended. False if the writes stay unmarked.
    pub(super) async fn take_origin(&self, id: i32) -> Result<bool, Problem> {
        const MAY: &str = "
            SELECT bool_and(has_function_privilege(('pg_replication_origin_' || name)::regproc, 'EXECUTE'))
            FROM unnest('{create, session_setup, xact_setup}'::text[]) name";
        if !self.client.query_one(MAY, &[]).await?.get::<_, bool>(0) {
            return Ok(false);
        }
        self.drop_orphans().await?;
        let name = self.origin_name(id).await?;
        self.drop_origins(&format!("{name}_")).await?;
        match self.mark_with(&name).await {
            Ok(()) => Ok(true),
            Err(error) if is_lack_of_room(&error) => {
                let setting = self.origins_setting();
                tracing::warn!(
                    "its writes are not marked, since the subscriber has no room for another replication origin; \
                     if origin = \"none\" is to leave them out, raise {setting} there"
                );
                Ok(false)
            }
            Err(error) if sql_state(&error) == Some(&SqlState::OBJECT_IN_USE) => {
                Err(Problem::unavailable(format!("another connection is using the replication origin {name}")))
            }
            Err(error) => Err(error),
        }
    }

    pub(super) async fn mark_with(&self, name: &str) -> Result<(), Problem> {
        let create = format!(
            "SELECT pg_replication_origin_create('{name}')
             WHERE NOT EXISTS (SELECT FROM pg_replication_origin WHERE roname = '{name}')"
        );
        self.client.batch_execute(&create).await?;
        self.run_when_free(&format!("SELECT pg_replication_origin_session_setup('{name}'); {SET_COMMIT_TIME}")).await
    }

    /// Otherwise no slot can read the database's changes, here or on a standby, until a restart has ended this connection.
    pub(super) async fn may_be_decoded(&self) -> Result<bool, Problem> {
        let level: String = self.client.query_one("SHOW wal_level", &[]).await?.get(0);
        Ok(level == "logical" || self.client.version() > 18)
    }

    /// Fails unless an extra writer could take one and give it back, and leave enough for a native subscription to begin.
    pub(super) async fn require_spare_origin(&self) -> Result<(), Problem> {
        const SQL: &str = "
            SELECT count(*) + 3 < current_setting($1)::int,
                   has_function_privilege('pg_replication_origin_drop'::regproc, 'EXECUTE')
                   AND has_function_privilege('pg_replication_origin_session_reset'::regproc, 'EXECUTE')
            FROM pg_replication_origin";
        let setting = self.origins_setting();
        let row = self.client.query_one(SQL, &[&setting]).await?;
        match (row.get(0), row.get(1)) {
            (true, true) => Ok(()),
            (false, _) => {
                Err(Problem::setup("the subscriber has no replication origin to spare", format!("raise {setting}")))
            }
            (_, false) => Err(Problem::setup(
                "the role could not give a replication origin back",
                "grant it EXECUTE on pg_replication_origin_drop and pg_replication_origin_session_reset",
            )),
        }
    }

    /// Drops those whose names begin like this regular expression.
    pub(super) async fn drop_origins(&self, start: &str) -> Result<(), Problem> {
        for row in
            self.client.query("SELECT roname FROM pg_replication_origin WHERE roname ~ ('^' || $1)", &[&start]).await?
        {
            let name = quote_literal(row.get(0));
            let sql =
                format!("SELECT pg_replication_origin_drop(roname) FROM pg_replication_origin WHERE roname = {name}");
            if let Err(error) = self.run_when_free(&sql).await {
                tracing::warn!(
                    "{error}; on the subscriber, as a role that may: SELECT pg_replication_origin_drop({name});"
                );
            }
        }
        Ok(())
    }

    fn origins_setting(&self) -> &'static str {
        if self.client.version() < 18 { "max_replication_slots" } else { "max_active_replication_origins" }
    }

    /// Origins belong to the cluster, and outlive their database. Each takes one of the few places that it has for them.
    async fn drop_orphans(&self) -> Result<(), Problem> {
        const SQL: &str = "
            SELECT roname FROM pg_replication_origin
            WHERE roname ~ '^walrace(_[0-9]+){2,3}$' AND split_part(roname, '_', 2) NOT IN (SELECT oid::text FROM pg_database)
              AND has_function_privilege('pg_replication_origin_drop'::regproc, 'EXECUTE')";
        for orphan in self.client.query(SQL, &[]).await? {
            // Another subscription may have come first.
            _ = self.client.query("SELECT pg_replication_origin_drop($1)", &[&orphan.get::<_, &str>(0)]).await;
        }
        Ok(())
    }

    pub(super) async fn origin_name(&self, id: i32) -> Result<String, Problem> {
        let database =
            self.client.query_one("SELECT oid FROM pg_database WHERE datname = current_database()", &[]).await?;
        Ok(format!("walrace_{}_{id}", database.get::<_, u32>(0)))
    }

    async fn run_when_free(&self, sql: &str) -> Result<(), Problem> {
        for _ in 1..TRIES {
            match self.client.batch_execute(sql).await {
                Err(error) if sql_state(&error) == Some(&SqlState::OBJECT_IN_USE) => tokio::time::sleep(PAUSE).await,
                ran => return ran,
            }
        }
        self.client.batch_execute(sql).await
    }
}

fn is_lack_of_room(error: &Problem) -> bool {
    const CODES: [SqlState; 3] = [
        SqlState::CONFIGURATION_LIMIT_EXCEEDED,
        SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE,
        SqlState::PROGRAM_LIMIT_EXCEEDED,
    ];
    sql_state(error).is_some_and(|code| CODES.contains(code))
}
