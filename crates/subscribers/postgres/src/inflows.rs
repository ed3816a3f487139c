//! Where rows that are written to this database go next, if it is a publisher too, and where they came from.

use tokio_postgres::error::SqlState;
use walrace_event::{Inflow, Problem, Upstream};
use walrace_plan::{TargetName, ledger};
use walrace_postgres::quote_literal;

use super::PostgresEngine;
use super::client::sql_state;

impl PostgresEngine {
    /// A table may be published as itself, as an ancestor or as its partitions.
    pub(super) async fn read_captures(&self, target: &TargetName) -> Result<Vec<Upstream>, Problem> {
        const SLOTS: &str = "SELECT slot_name::text FROM pg_replication_slots WHERE database = current_database()";
        const FAMILY: &str = "
            WITH RECURSIVE own AS (
                SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE (nspname, relname) = ($1, $2)
            ), partition AS (
                SELECT inhrelid, inhparent FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid AND relispartition
            ), below(id) AS (
                TABLE own UNION SELECT inhrelid FROM below JOIN partition ON inhparent = id
            ), above(id) AS (
                TABLE own UNION SELECT inhparent FROM above JOIN partition ON inhrelid = id
            )
            SELECT (SELECT system_identifier FROM pg_control_system()), schema::text, name::text FROM (
                SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                WHERE c.oid IN (TABLE below UNION TABLE above)
                UNION SELECT $1, $2
            ) AS family(schema, name)";
        let slots = self.client.query_typed(SLOTS, &[]).await?;
        let mut captures = Vec::new();
        if !slots.is_empty() {
            for row in self.client.query(FAMILY, &[&target.schema, &target.name]).await? {
                let system = row.get::<_, i64>(0).cast_unsigned();
                captures.extend(slots.iter().map(|slot| Upstream {
                    system,
                    slot: slot.get(0),
                    schema: row.get(1),
                    name: row.get(2),
                }));
            }
        }
        Ok(captures)
    }

    /// In a comment, since capture's role need not have any right to the schema `walrace`.
    pub(super) async fn write_inflows(&self, inflows: &[Inflow]) -> Result<(), Problem> {
        let (view, wanted) = (format!("walrace.inflow_{}", self.bookkeeping.id), ledger::json(&inflows));
        let found = self.client.query_one("SELECT obj_description(to_regclass($1), 'pg_class')", &[&view]).await?;
        if found.get::<_, Option<&str>>(0).unwrap_or("[]") == wanted {
            return Ok(());
        }
        let (comment, (prefix, content)) = (quote_literal(&wanted), Inflow::MESSAGE);
        let mut sql = format!("CREATE OR REPLACE VIEW {view} AS SELECT; COMMENT ON VIEW {view} IS {comment}");
        if !self.read_captures(&TargetName::default()).await?.is_empty() {
            sql += &format!("; SELECT pg_logical_emit_message(true, '{prefix}', '{content}')");
        }
        self.client.batch_execute(&sql).await.map_err(|error| match sql_state(&error) {
            Some(&SqlState::INSUFFICIENT_PRIVILEGE) => Problem::setup(
                format!("its role may not make or alter the view {view}, or call pg_logical_emit_message"),
                "on the subscriber, give the role CREATE on the schema walrace and EXECUTE on that function, and drop that view if another role owns it",
            ),
            _ => error,
        })
    }
}
