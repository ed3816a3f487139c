//! Marking the lease holder's writes with a replication origin, so that a publication of this database can leave them out.
//!
//! The origin is only a mark, and the position stays in the bookkeeping. So apply works without one, where its role may not
//! use origins or the server has no room for another.

use std::time::Duration;

use tokio_postgres::error::SqlState;
use walrace_event::Problem;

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
        let create = format!(
            "SELECT pg_replication_origin_create('{name}')
             WHERE NOT EXISTS (SELECT FROM pg_replication_origin WHERE roname = '{name}')"
        );
        let take = format!("SELECT pg_replication_origin_session_setup('{name}'); {SET_COMMIT_TIME}");
        let taken = async {
            self.client.batch_execute(&create).await?;
            self.run_when_free(&take).await
        };
        match taken.await {
            Ok(()) => Ok(true),
            Err(error) if is_lack_of_room(&error) => {
                let setting =
                    if self.client.version() < 18 { "max_replication_slots" } else { "max_active_replication_origins" };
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

    pub(super) async fn drop_origin(&self, id: i32) -> Result<(), Problem> {
        let name = self.origin_name(id).await?;
        let sql =
            format!("SELECT pg_replication_origin_drop(roname) FROM pg_replication_origin WHERE roname = '{name}'");
        if self.client.query_opt("SELECT FROM pg_replication_origin WHERE roname = $1", &[&name]).await?.is_some()
            && let Err(error) = self.run_when_free(&sql).await
        {
            tracing::warn!(
                "{error}; on the subscriber, as a role that may: SELECT pg_replication_origin_drop('{name}');"
            );
        }
        Ok(())
    }

    /// Origins belong to the cluster, and outlive their database. Each takes one of the few places that it has for them.
    async fn drop_orphans(&self) -> Result<(), Problem> {
        const SQL: &str = "
            SELECT roname FROM pg_replication_origin
            WHERE roname ~ '^walrace_[0-9]+_[0-9]+$' AND split_part(roname, '_', 2) NOT IN (SELECT oid::text FROM pg_database)
              AND has_function_privilege('pg_replication_origin_drop'::regproc, 'EXECUTE')";
        for orphan in self.client.query(SQL, &[]).await? {
            // Another subscription may have come first.
            _ = self.client.query("SELECT pg_replication_origin_drop($1)", &[&orphan.get::<_, &str>(0)]).await;
        }
        Ok(())
    }

    async fn origin_name(&self, id: i32) -> Result<String, Problem> {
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
