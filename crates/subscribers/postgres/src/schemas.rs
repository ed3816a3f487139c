//! Reading and changing the subscriber's schema, beyond the columns of its targets.

use async_trait::async_trait;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use walrace_event::Problem;
use walrace_plan::{Feed, Place};
use walrace_postgres::schema::{self, Request};
use walrace_postgres::{quote_literal, quote_qualified};
use walrace_schema::{ConcurrentIndex, Schema};
use walrace_sql::{SideTables, list};
use walrace_subscriber::{Background, Savepoints, Schemas};

use super::client::sql_state;
use super::locks::BRIEFLY;
use super::statement::as_text;
use super::{DIALECT, PostgresEngine};

/// An index on a table of up to this many bytes takes no longer to build than a batch does to write.
const SMALL_TABLE: i64 = 2 << 20;
/// A table, or each of its partitions, with the condition on a row whose stored values its expressions no longer give.
const STALE_ROWS: &str = "\
    SELECT attrelid::regclass::text, string_agg(format('%I::text COLLATE \"C\" IS DISTINCT FROM (%s)::%s::text', \
           attname, pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod)), ' OR ') \
    FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) JOIN pg_class c ON c.oid = attrelid \
    WHERE attgenerated = 's' AND relkind = 'r' \
      AND attrelid IN (SELECT relid FROM pg_partition_tree($1::regclass) UNION SELECT $1::regclass) GROUP BY 1";

#[async_trait]
impl Schemas for PostgresEngine {
    fn version(&self) -> u32 {
        self.client.version()
    }

    async fn read(&mut self, relations: Option<&[(String, String)]>) -> Result<Schema, Problem> {
        const SQL: &str = "
            SELECT ARRAY(
                SELECT c.oid FROM unnest($1::text[], $2::text[]) asked(schema, name)
                JOIN pg_namespace n ON n.nspname = asked.schema::name
                JOIN pg_class c ON (c.relname, c.relnamespace) = (asked.name::name, n.oid))";
        let (schemas, names): (Vec<_>, Vec<_>) = relations.into_iter().flatten().cloned().unzip();
        let tables: Vec<u32> = self.client.query_one(SQL, &[&schemas, &names]).await?.get(0);
        self.client.batch_execute(BRIEFLY).await?;
        let read = schema::read(&self.client, &Request { tables: relations.map(|_| &*tables), locked: &[] }).await;
        // That lets go of the locks that printing took.
        self.end_savepoint(false).await?;
        let mut schema = read.map_err(|error| locked_out(error.into()))?;
        schema::add_inherited_keys(&self.client, &mut schema).await?;
        Ok(schema)
    }

    async fn memberships(&mut self, roles: &[&str]) -> Result<Vec<(String, String)>, Problem> {
        const SQL: &str = "SELECT member.rolname::text, held.rolname::text FROM pg_roles member, pg_roles held \
                           WHERE member.rolname = ANY ($1::text[]) AND pg_has_role(member.oid, held.oid, 'USAGE')";
        Ok(self.client.query(SQL, &[&roles]).await?.iter().map(|row| (row.get(0), row.get(1))).collect())
    }

    async fn run_together(&mut self, statements: &[String]) -> Result<(), Problem> {
        self.prepared.clear();
        self.refuse_duplicates().await?;
        // A function's body may name what comes after it, as in a dump.
        self.client.batch_execute(&format!("{BRIEFLY}; SET LOCAL check_function_bodies = off")).await?;
        let all = async {
            for sql in statements {
                self.run(sql).await?;
            }
            Ok(())
        };
        // Checks and indexes may call functions of the user's.
        match self.with_users_path(true, all).await {
            Ok(()) => self.client.batch_execute("SET LOCAL lock_timeout = 0; RELEASE attempt").await,
            Err(error) => self.end_savepoint(false).await.and(Err(locked_out(error))),
        }
    }

    async fn index_builder(&mut self, index: &ConcurrentIndex) -> Result<Option<Background>, Problem> {
        const SQL: &str = "SELECT pg_relation_size(to_regclass($1)) > $3, \
                           EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass($2) AND NOT indisvalid)";
        let [table, name] = [&index.table, &index.built.name].map(|name| quote_qualified(&index.schema, name));
        let row = self.client.query_one(SQL, &[&table, &name, &SMALL_TABLE]).await?;
        let (is_large, is_half_built) = (row.get::<_, Option<bool>>(0) == Some(true), row.get(1));
        let (server, create) = (self.server.clone(), index.sql.clone());
        let build = async move {
            let client = super::open(&server).await?;
            client.batch_execute("SET search_path TO DEFAULT; SET client_connection_check_interval = '1s'").await?;
            if is_half_built {
                client.execute_typed(&format!("DROP INDEX CONCURRENTLY IF EXISTS {name}"), &[]).await?;
            }
            client.execute_typed(&create, &[]).await.map(drop)
        };
        Ok((is_large || is_half_built).then(|| Box::pin(build) as _))
    }

    async fn generate_again(&mut self, feed: &Feed, whole: &Feed) -> Result<(), Problem> {
        // The server computes a column again only if one that it reads is assigned.
        let assignable: Vec<_> = feed.written.iter().copied().filter(|at| !feed.column(*at).fixed).collect();
        if assignable.is_empty() {
            return Ok(());
        }
        let same = list(DIALECT.names(feed, &assignable), |name| format!("{name} = t.{name}"));
        let [ours, theirs] = ["t", "s"].map(|table| as_text(&DIALECT.names_in(table, feed, &feed.written)));
        let (name, stage) = (&feed.target.name, self.table(whole, Place::Stage));
        let name = quote_qualified(&name.schema, &name.name);
        for leaf in self.client.query_typed(STALE_ROWS, &[(&name, Type::TEXT)]).await? {
            let (leaf, is_stale): (&str, &str) = (leaf.get(0), leaf.get(1));
            let sql = format!(
                "UPDATE ONLY {leaf} t SET {same} WHERE ({is_stale}) AND {ours} IN (SELECT {theirs} FROM {stage} s)"
            );
            self.run_for(feed, &sql).await?;
        }
        Ok(())
    }

    async fn keep_up(&mut self, sequences: &[(String, String, i64)]) -> Result<Vec<usize>, Problem> {
        let mut refused = Vec::new();
        for (at, (schema, name, value)) in sequences.iter().enumerate() {
            let name = quote_qualified(schema, name);
            // After RESTART the stored value is the next one. The new one outlasts the rollback, and the lock does not.
            let sql = format!(
                "{BRIEFLY}; SELECT setval(seqrelid, {value}) FROM {name}, pg_sequence WHERE seqrelid = {}::regclass \
                 AND sign(seqincrement) * (({value})::numeric - last_value) >= is_called::int; ROLLBACK TO attempt; RELEASE attempt",
                quote_literal(&name)
            );
            if let Err(error) = self.client.batch_execute(&sql).await {
                self.end_savepoint(false).await?;
                match locked_out(error) {
                    error if error.is_transient() => return Err(error),
                    _ => refused.push(at),
                }
            }
        }
        Ok(refused)
    }
}

fn locked_out(error: Problem) -> Problem {
    match sql_state(&error) {
        Some(&SqlState::LOCK_NOT_AVAILABLE) => Problem::unavailable("waiting for a lock on the subscriber"),
        _ => error,
    }
}
