//! Transactions, and Walrace's own tables in the schema `walrace`.

use async_trait::async_trait;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_util::sync::CancellationToken;
use walrace_event::Inflow;
use walrace_postgres::quote_ident;

use super::Postgres;
use super::lease::{BOOKS_LOCK, KEY_LOCK, Lease};
use crate::Error;
use crate::subscriber::{Books, Skip, Stamp, Stamped, Stored};

#[async_trait]
impl Books for Postgres {
    async fn try_lease(&mut self) -> Result<bool, Error> {
        if matches!(self.lease, Lease::None) {
            self.refuse_unfinished_restore().await?;
            let id = self.register().await?;
            self.lease = Lease::seek(&self.server, id).await?;
        }
        let taken = self.lease.try_take(&self.client).await?;
        if taken {
            const SQL: &str = "SELECT progress FROM walrace.subscription WHERE name = $1";
            self.progress = self.client.query_one(SQL, &[&self.subscription]).await?.get(0);
        }
        Ok(taken)
    }

    fn lease_lost(&self) -> Option<CancellationToken> {
        self.lease.lost()
    }

    async fn is_leased(&mut self) -> Result<bool, Error> {
        match self.id().await? {
            Some(id) => Lease::is_taken(&self.client, id).await,
            None => Ok(false),
        }
    }

    async fn stored(&mut self) -> Result<Stored, Error> {
        const SQL: &str = "SELECT NULL, progress FROM walrace.subscription WHERE name = $1 \
                           UNION ALL SELECT key, value FROM walrace.ledger WHERE subscription = $1";
        if !self.has_books().await? {
            return Ok(Stored::default());
        }
        Ok(self.client.query(SQL, &[&self.subscription]).await?.iter().map(|row| (row.get(0), row.get(1))).collect())
    }

    async fn entries_of_others(&mut self, key: &str, lock: bool) -> Result<Vec<(String, String)>, Error> {
        const SQL: &str = "SELECT name, value FROM walrace.subscription, \
                           LATERAL (SELECT value FROM walrace.ledger WHERE (subscription, key) = (name, $2) LIMIT 1) entry \
                           WHERE name <> $1";
        if lock {
            let key = [(&key as _, Type::TEXT)];
            self.client.execute_typed(&format!("SELECT pg_advisory_xact_lock({KEY_LOCK}, hashtext($1))"), &key).await?;
        } else if !self.has_books().await? {
            return Ok(Vec::new());
        }
        let rows = self.client.query_typed(SQL, &[(&self.subscription, Type::TEXT), (&key, Type::TEXT)]).await?;
        Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
    }

    async fn announce(&mut self, inflows: &[Inflow]) -> Result<(), Error> {
        self.write_inflows(inflows).await
    }

    async fn obstacle(&mut self) -> Result<Option<String>, Error> {
        match self.id().await? {
            Some(id) => self.writers_obstacle(id).await,
            None => Ok(None),
        }
    }

    async fn stamps(&mut self, tables: &[(Stamped, Option<String>)]) -> Result<Vec<Option<Stamp>>, Error> {
        self.read_stamps(tables).await
    }

    async fn begin(&mut self) -> Result<(), Error> {
        Ok(self.client.batch_execute("BEGIN; SET CONSTRAINTS ALL DEFERRED").await?)
    }

    async fn begin_frozen(&mut self) -> Result<(), Error> {
        Ok(self.client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ").await?)
    }

    async fn commit(&mut self, changes: &Stored, durable: bool) -> Result<(), Error> {
        const ENTRIES: &str = "
            WITH entry AS (SELECT * FROM unnest($2, $3) AS entry(key, value)), removed AS (
                DELETE FROM walrace.ledger WHERE subscription = $1 AND key IN (SELECT key FROM entry WHERE value IS NULL)
            )
            INSERT INTO walrace.ledger SELECT $1, key, value FROM entry WHERE value IS NOT NULL
            ON CONFLICT (subscription, key) DO UPDATE SET value = excluded.value";
        // A restored backup has an earlier progress, and may have the same epoch.
        const PROGRESS: &str = "UPDATE walrace.subscription SET progress = $1 \
                                WHERE name = $2 AND id = $3 AND epoch = $4 AND progress IS NOT DISTINCT FROM $5";
        self.refuse_duplicates().await?;
        let (name, id, epoch) = (self.subscription.clone(), self.lease.id(), self.lease.epoch()?);
        let progress = self.prepare(PROGRESS).await.map_err(lost_books)?;
        let updated = self.client.execute(&progress, &[&changes.progress, &name, &id, &epoch, &self.progress]).await;
        if updated.map_err(|error| lost_books(error.into()))? != 1 {
            return Err(Error::Fenced);
        }
        if !changes.entries.is_empty() {
            let (keys, values): (Vec<_>, Vec<_>) = changes.entries.iter().map(|(key, value)| (key, value)).unzip();
            self.client
                .execute_typed(ENTRIES, &[(&name, Type::TEXT), (&keys, Type::TEXT_ARRAY), (&values, Type::TEXT_ARRAY)])
                .await?;
        }
        // Deferred triggers run now.
        let durability = if durable { "SET LOCAL synchronous_commit TO DEFAULT; " } else { "" };
        self.client.batch_execute(&format!("{durability}SET LOCAL search_path TO DEFAULT; COMMIT")).await?;
        self.progress.clone_from(&changes.progress);
        Ok(())
    }

    async fn rollback(&mut self) -> Result<(), Error> {
        // A prepared statement may be what failed, after its table was altered.
        self.prepared.clear();
        self.suspects.clear();
        Ok(self.client.batch_execute("ROLLBACK").await?)
    }

    async fn savepoint(&mut self) -> Result<(), Error> {
        Ok(self.client.batch_execute("SAVEPOINT attempt").await?)
    }

    async fn end_savepoint(&mut self, keep: bool) -> Result<(), Error> {
        Ok(self
            .client
            .batch_execute(if keep { "RELEASE attempt" } else { "ROLLBACK TO attempt; RELEASE attempt" })
            .await?)
    }

    async fn place_order(&mut self, order: &str) -> Result<(), Error> {
        if self.id().await?.is_none() {
            return Err(Error::never_ran());
        }
        self.client.batch_execute("SET synchronous_commit TO DEFAULT").await?;
        self.client
            .execute("INSERT INTO walrace.orders (subscription, body) VALUES ($1, $2)", &[&self.subscription, &order])
            .await?;
        Ok(())
    }

    async fn has_orders(&mut self) -> Result<bool, Error> {
        const SQL: &str = "SELECT EXISTS (SELECT FROM walrace.orders WHERE subscription = $1) FROM walrace.subscription \
                           WHERE name = $1 AND epoch = $2 AND progress IS NOT DISTINCT FROM $3";
        let (epoch, statement) = (self.lease.epoch()?, self.prepare(SQL).await.map_err(lost_books)?);
        let found = self.client.query_opt(&statement, &[&self.subscription, &epoch, &self.progress]).await;
        Ok(found.map_err(|error| lost_books(error.into()))?.ok_or(Error::Fenced)?.get(0))
    }

    async fn take_orders(&mut self) -> Result<Vec<String>, Error> {
        const SQL: &str = "WITH taken AS (DELETE FROM walrace.orders WHERE subscription = $1 RETURNING id, body) \
                           SELECT body FROM taken ORDER BY id";
        Ok(self.client.query(SQL, &[&self.subscription]).await?.iter().map(|row| row.get(0)).collect())
    }

    async fn record_skips(&mut self, skips: &[Skip]) -> Result<(), Error> {
        const SQL: &str = "
            INSERT INTO walrace.skipped (subscription, lsn, commit_time, schema_name, table_name, op, before, after, reason)
            SELECT $1, * FROM jsonb_to_recordset($2) AS skip(
                lsn pg_lsn, commit_time timestamptz, schema text, name text, op text, before jsonb, after jsonb, reason text)";
        for some in skips.chunks(1000) {
            let object = |skip: &Skip| {
                serde_json::json!({
                    "lsn": skip.lsn, "commit_time": format!("{:#}", skip.commit_time), "schema": skip.table.schema,
                    "name": skip.table.name, "op": skip.op, "before": skip.before, "after": skip.after, "reason": skip.reason,
                })
            };
            let objects: serde_json::Value = some.iter().map(object).collect();
            self.client.execute_typed(SQL, &[(&self.subscription, Type::TEXT), (&objects, Type::JSONB)]).await?;
        }
        Ok(())
    }

    async fn forget(&mut self) -> Result<(), Error> {
        let Some(id) = self.id().await? else { return Ok(()) };
        let client = &self.client;
        client
            .batch_execute(&format!(
                "BEGIN; SET LOCAL synchronous_commit TO DEFAULT; SELECT pg_advisory_xact_lock({BOOKS_LOCK}, 0)"
            ))
            .await?;
        self.drop_stages_named(&format!("stage_{id}_")).await?;
        self.run(&format!("DROP VIEW IF EXISTS walrace.inflow_{id}")).await?;
        for rows in ["subscription WHERE name", "ledger WHERE subscription", "orders WHERE subscription"] {
            client.execute(&format!("DELETE FROM walrace.{rows} = $1"), &[&self.subscription]).await?;
        }
        // Skipped changes are the user's data, and may be the only copy.
        let left = "SELECT EXISTS (SELECT FROM walrace.subscription), EXISTS (SELECT FROM walrace.skipped)";
        let left = client.query_one(left, &[]).await?;
        if !left.get::<_, bool>(0) {
            let skipped = if left.get(1) { "" } else { ", walrace.skipped" };
            client
                .batch_execute(&format!("DROP TABLE walrace.subscription, walrace.ledger, walrace.orders{skipped}"))
                .await?;
        }
        client.batch_execute("COMMIT").await?;
        // This fails, as it should, if the schema holds anything or is someone else's.
        _ = client.batch_execute("DROP SCHEMA walrace").await;
        Ok(())
    }
}

impl Postgres {
    /// Creates the tables if they are missing, and returns the subscription's id in them.
    async fn register(&mut self) -> Result<i32, Error> {
        if let Some(id) = self.id().await? {
            return Ok(id);
        }
        let registered = async {
            self.client.batch_execute(&format!("BEGIN; SELECT pg_advisory_xact_lock({BOOKS_LOCK}, 0)")).await?;
            // CREATE SCHEMA IF NOT EXISTS wants the right to create one even when it is there.
            if !self.has_schema("walrace").await? {
                self.client.batch_execute("CREATE SCHEMA walrace").await?;
            }
            if !self.has_books().await? {
                self.client.batch_execute(include_str!("books.sql")).await?;
            }
            self.client
                .execute(
                    "INSERT INTO walrace.subscription (name) VALUES ($1) ON CONFLICT DO NOTHING",
                    &[&self.subscription],
                )
                .await?;
            self.client.batch_execute("COMMIT").await?;
            self.id().await?.ok_or(Error::Fenced)
        };
        match registered.await {
            Err(Error::Postgres(error)) if error.code() == Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
                self.rollback().await?;
                Err(self.lacks_books().await?)
            }
            registered => registered,
        }
    }

    pub(super) async fn lacks_books(&self) -> Result<Error, Error> {
        let role = self.role().await?;
        let remedy = match self.has_schema("walrace").await? {
            true => format!("on the subscriber, GRANT USAGE, CREATE ON SCHEMA walrace TO {role};"),
            false => format!("on the subscriber, CREATE SCHEMA walrace AUTHORIZATION {role};"),
        };
        Ok(Error::unfit(format!("role {role} may not create Walrace's bookkeeping tables"), remedy))
    }

    pub(super) async fn role(&self) -> Result<String, Error> {
        Ok(quote_ident(self.client.query_one("SELECT current_user::text", &[]).await?.get(0)))
    }

    pub(super) async fn has_schema(&self, schema: &str) -> Result<bool, Error> {
        Ok(self.client.query_opt("SELECT FROM pg_namespace WHERE nspname = $1", &[&schema]).await?.is_some())
    }

    pub(super) async fn has_books(&self) -> Result<bool, Error> {
        const SQL: &str = "SELECT FROM pg_tables WHERE (schemaname, tablename) = ('walrace', 'subscription')";
        Ok(self.client.query_opt(SQL, &[]).await?.is_some())
    }

    async fn id(&self) -> Result<Option<i32>, Error> {
        if !self.has_books().await? {
            return Ok(None);
        }
        let row =
            self.client.query_opt("SELECT id FROM walrace.subscription WHERE name = $1", &[&self.subscription]).await?;
        Ok(row.map(|row| row.get(0)))
    }
}

/// A restore drops the tables before it makes them again.
fn lost_books(error: Error) -> Error {
    match &error {
        Error::Postgres(cause) if cause.code() == Some(&SqlState::UNDEFINED_TABLE) => Error::Fenced,
        _ => error,
    }
}
