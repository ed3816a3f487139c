//! `RESTART IDENTITY`. It is a step of its own, since a truncate may have to be a DELETE.

use tokio_postgres::error::SqlState;
use walrace_event::Problem;
use walrace_plan::Target;

use super::client::sql_state;
use super::{PostgresEngine, qualified};

const OWNED: &str = "
    SELECT s.oid::regclass::text, pg_has_role(s.relowner, 'USAGE'), has_sequence_privilege(s.oid, 'UPDATE'), seqstart
    FROM pg_sequence JOIN pg_class s ON s.oid = seqrelid
    JOIN pg_depend d ON (d.classid, d.objid, d.refclassid) = ('pg_class'::regclass, seqrelid, 'pg_class'::regclass)
    WHERE d.deptype IN ('a', 'i')
      AND d.refobjid IN (SELECT to_regclass($1) UNION SELECT relid FROM pg_partition_tree(to_regclass($1)))";

impl PostgresEngine {
    pub(super) async fn restart_sequences(&mut self, target: &Target) -> Result<(), Problem> {
        // `has_sequence_privilege` fails for other relations, so it is asked only in the select list.
        for row in self.client.query(OWNED, &[&qualified(&target.name)]).await? {
            let (sequence, is_owner, may_set, start): (&str, bool, bool, i64) =
                (row.get(0), row.get(1), row.get(2), row.get(3));
            // Unlike `setval`, this is undone with the transaction.
            if is_owner {
                match self.run_briefly(&format!("ALTER SEQUENCE {sequence} RESTART"), false).await {
                    Err(error) if sql_state(&error) == Some(&SqlState::LOCK_NOT_AVAILABLE) => {}
                    restarted => {
                        restarted?;
                        continue;
                    }
                }
            }
            if may_set {
                self.client.query("SELECT setval($1::text::regclass, $2, false)", &[&sequence, &start]).await?;
            } else {
                tracing::warn!(
                    "the sequence {sequence} was not restarted; on the subscriber, give the role UPDATE on it"
                );
            }
        }
        Ok(())
    }
}
