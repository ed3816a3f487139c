//! Transactions, and Walrace's own tables.

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;
use walrace_event::{Problem, Table};
use walrace_plan::ledger::Stored;
use walrace_sql::{BOOKKEEPING, Bookkeeping, Database, Dialect, Engine, TextRow};
use walrace_subscriber::Savepoints;

use super::connection::text_row;
use super::error::{is_denial, problem};
use super::lease::{await_lock, holder, unlock};
use super::quote;
use super::{DIALECT, MysqlEngine, Transaction};

/// The role of the lock that keeps one subscription from dropping the tables while another joins them.
const TABLES_LOCK: &str = "books";

#[async_trait]
impl Database for MysqlEngine {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn bookkeeping(&mut self) -> &mut Bookkeeping {
        &mut self.bookkeeping
    }

    async fn execute(&mut self, sql: &str, values: &[Option<&str>]) -> Result<u64, Problem> {
        self.writer.execute(sql, values.iter().map(|value| (*value).into()).collect()).await
    }

    async fn query(&mut self, sql: &str, values: &[Option<&str>]) -> Result<Vec<TextRow>, Problem> {
        let rows = self.writer.all(sql, values.iter().map(|value| (*value).into()).collect()).await?;
        Ok(rows.into_iter().map(text_row).collect())
    }

    fn most_bytes(&self) -> usize {
        self.writer.max_packet
    }

    async fn own_tables(&mut self, start: &str) -> Result<Vec<String>, Problem> {
        Ok(self.tables_named(&format!("walrace_{start}")).await?.iter().map(|name| quote(name)).collect())
    }

    async fn obstacles(&mut self, new: &[&Table]) -> Result<Vec<Problem>, Problem> {
        self.find_obstacles(new).await
    }

    async fn has_bookkeeping(&mut self) -> Result<bool, Problem> {
        Ok(self.storage("walrace_subscription").await?.is_some())
    }

    async fn register(&mut self, has_row: bool) -> Result<(), Problem> {
        const ORPHANS: &str = "SELECT 1 FROM walrace_ledger WHERE subscription = ? \
                               AND subscription NOT IN (SELECT name FROM walrace_subscription) LIMIT 1";
        const ADD: &str = "INSERT INTO walrace_subscription (name) VALUES (?) ON DUPLICATE KEY UPDATE id = id";
        if has_row && !self.may_create_bookkeeping().await? {
            return Ok(());
        }
        await_lock(&mut self.writer, TABLES_LOCK, 0).await?;
        if self.may_create_bookkeeping().await? {
            match self.writer.try_run(include_str!("bookkeeping.sql")).await {
                Err(error) if is_denial(&error) => return Err(self.lacks_rights(&error).await?),
                created => created.map_err(problem)?,
            };
        }
        // A dump restores the ledger first. A row made now would be in the way of the one that it is about to insert.
        let name = self.bookkeeping.subscription.clone();
        if !self.query(ORPHANS, &[Some(&name)]).await?.is_empty() {
            return Err(Problem::unavailable(
                "walrace_ledger has rows of this subscription and walrace_subscription has none; \
                 let the restore finish, or else delete those rows",
            ));
        }
        self.execute(ADD, &[Some(&name)]).await?;
        unlock(&mut self.writer, TABLES_LOCK, 0).await
    }

    fn note_ledger(&mut self, stored: &Stored) {
        self.owners.recall(stored);
    }

    async fn try_lock(&mut self, id: i32) -> Result<bool, Problem> {
        self.take_lock(id.cast_unsigned()).await
    }

    async fn is_locked(&mut self, id: i32) -> Result<bool, Problem> {
        Ok(holder(&mut self.catalog, "lease", id.cast_unsigned()).await?.is_some())
    }

    fn lock_lost(&self) -> Option<CancellationToken> {
        self.lock.lost()
    }

    async fn extra_writer(&mut self, number: usize) -> Result<Option<Box<dyn Engine>>, Problem> {
        Ok(Some(Box::new(self.open_extra(number).await?)))
    }

    async fn begin(&mut self) -> Result<(), Problem> {
        if self.transaction.is_none() {
            self.writer.run(&format!("XA START {}", self.xid())).await?;
            self.transaction = Some(Transaction::default());
        }
        Ok(())
    }

    async fn begin_frozen(&mut self) -> Result<(), Problem> {
        self.writer
            .run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT")
            .await?;
        self.transaction = Some(Transaction { frozen: true, ..Transaction::default() });
        Ok(())
    }

    /// How durable a commit is, is a setting of the whole server.
    async fn commit(&mut self, _durable: bool) -> Result<(), Problem> {
        self.writer.run(&format!("XA END {0}; XA COMMIT {0} ONE PHASE", self.xid())).await?;
        let transaction = self.transaction.take().unwrap_or_default();
        self.unlock_entries(&transaction).await?;
        for (table, sql) in transaction.afterwards {
            if let Err(error) = self.run_ddl_patiently(&table, &sql).await {
                tracing::warn!(table, "run this on the subscriber: {sql}; it failed with: {error}");
            }
        }
        Ok(())
    }

    async fn rollback(&mut self) -> Result<(), Problem> {
        let Some(transaction) = self.transaction.take() else { return Ok(()) };
        if transaction.frozen {
            self.writer.run("ROLLBACK").await?;
        } else {
            // This fails if the server has given the transaction up already.
            _ = self.writer.run(&format!("XA END {}", self.xid())).await;
            self.writer.run(&format!("XA ROLLBACK {}", self.xid())).await?;
        }
        self.unlock_entries(&transaction).await?;
        for table in transaction.parked {
            self.writer.run(&format!("DROP TEMPORARY TABLE IF EXISTS {}", quote(&table))).await?;
        }
        Ok(())
    }

    /// DROP TABLE would be refused in an XA transaction. It commits this one.
    async fn begin_removal(&mut self) -> Result<(), Problem> {
        await_lock(&mut self.writer, TABLES_LOCK, 0).await?;
        self.writer.run("START TRANSACTION").await.map(drop)
    }

    async fn end_removal(&mut self, _id: i32) -> Result<(), Problem> {
        self.writer.run("COMMIT").await?;
        unlock(&mut self.writer, TABLES_LOCK, 0).await
    }
}

#[async_trait]
impl Savepoints for MysqlEngine {
    /// A savepoint replaces any other of its name, so they are numbered.
    async fn savepoint(&mut self) -> Result<(), Problem> {
        let Some(transaction) = &mut self.transaction else { return Ok(()) };
        transaction.savepoints += 1;
        self.writer.run(&format!("SAVEPOINT walrace_{}", transaction.savepoints)).await.map(drop)
    }

    async fn end_savepoint(&mut self, keep: bool) -> Result<(), Problem> {
        let Some(transaction) = &mut self.transaction else { return Ok(()) };
        let verb = if keep { "RELEASE" } else { "ROLLBACK TO" };
        let sql = format!("{verb} SAVEPOINT walrace_{}", transaction.savepoints);
        transaction.savepoints = transaction.savepoints.saturating_sub(1);
        self.writer.run(&sql).await.map(drop)
    }
}

impl MysqlEngine {
    /// Whether tables are missing that can be made anew. An empty ledger beside an old position would be a false one.
    async fn may_create_bookkeeping(&mut self) -> Result<bool, Problem> {
        let present = self.tables_named("walrace_").await?;
        let [subscription, ledger, orders, skipped] = BOOKKEEPING.map(|table| present.iter().any(|name| name == table));
        Ok(!subscription || ledger && !(orders && skipped))
    }

    async fn unlock_entries(&mut self, transaction: &Transaction) -> Result<(), Problem> {
        for entry in &transaction.locked_entries {
            unlock(&mut self.writer, "entry", *entry).await?;
        }
        Ok(())
    }

    /// No two open transactions of a server may share one.
    fn xid(&self) -> String {
        format!("'walrace {}'", self.writer.id())
    }
}
