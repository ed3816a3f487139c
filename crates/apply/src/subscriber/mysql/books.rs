//! Transactions, and Walrace's own tables.

use async_trait::async_trait;
use mysql_async::Value as Parameter;
use tokio_util::sync::CancellationToken;

use super::calls::datetime;
use super::lease::{AS_LEFT, Lease, await_lock, unlock};
use super::sql::quote;
use super::{Mysql, Transaction, fault};
use crate::Error;
use crate::subscriber::flat::BOOKS;
use crate::subscriber::skipped::{SkippedRow, skipped_rows};
use crate::subscriber::{Books, Skip, Stamp, Stamped, Stored};

#[async_trait]
impl Books for Mysql {
    async fn try_lease(&mut self) -> Result<bool, Error> {
        self.take_lease().await
    }

    fn lease_lost(&self) -> Option<CancellationToken> {
        self.lease.lost()
    }

    async fn is_leased(&mut self) -> Result<bool, Error> {
        match self.id().await? {
            Some(id) => Lease::is_taken(&mut self.aside, id).await,
            None => Ok(false),
        }
    }

    async fn stored(&mut self) -> Result<Stored, Error> {
        const SQL: &str = "SELECT NULL, progress FROM walrace_subscription WHERE name = ? \
                           UNION ALL SELECT entry, value FROM walrace_ledger WHERE subscription = ?";
        if !self.has_books().await? {
            return Ok(Stored::default());
        }
        let stored = self.writer.all(SQL, vec![self.who(), self.who()]).await?.into_iter().collect();
        self.owners.recall(&stored);
        Ok(stored)
    }

    async fn entries_of_others(&mut self, key: &str, lock: bool) -> Result<Vec<(String, String)>, Error> {
        const SQL: &str = "SELECT s.name, l.value FROM walrace_subscription s STRAIGHT_JOIN walrace_ledger l \
                           ON l.subscription = s.name AND l.entry = ? WHERE s.name <> ? ORDER BY s.name";
        let entry = crc32fast::hash(key.as_bytes());
        if lock && self.transaction.as_mut().is_some_and(|transaction| transaction.locked_entries.insert(entry)) {
            await_lock(&mut self.writer, "entry", entry).await?;
        }
        if !self.has_books().await? {
            return Ok(Vec::new());
        }
        self.writer.all(SQL, vec![key.into(), self.who()]).await
    }

    async fn stamps(&mut self, tables: &[(Stamped, Option<String>)]) -> Result<Vec<Option<Stamp>>, Error> {
        self.read_stamps(tables).await
    }

    async fn begin(&mut self) -> Result<(), Error> {
        if self.transaction.is_none() {
            self.writer.run(&format!("XA START {}", self.xid())).await?;
            self.transaction = Some(Transaction::default());
        }
        Ok(())
    }

    async fn begin_frozen(&mut self) -> Result<(), Error> {
        self.writer
            .run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT")
            .await?;
        self.transaction = Some(Transaction { frozen: true, ..Transaction::default() });
        Ok(())
    }

    /// How durable a commit is, is a setting of the whole server.
    async fn commit(&mut self, changes: &Stored, _durable: bool) -> Result<(), Error> {
        let sql = format!("UPDATE walrace_subscription SET progress = ? WHERE {AS_LEFT}");
        let values = [vec![changes.progress.as_deref().into()], self.as_left()?].concat();
        if self.writer.execute(&sql, values).await? != 1 {
            return Err(Error::Fenced);
        }
        for (key, value) in &changes.entries {
            let (sql, value) = match value {
                Some(value) => ("REPLACE INTO walrace_ledger VALUES (?, ?, ?)", Some(value.into())),
                None => ("DELETE FROM walrace_ledger WHERE subscription = ? AND entry = ?", None),
            };
            self.writer.execute(sql, [self.who(), key.into()].into_iter().chain(value).collect()).await?;
        }
        self.writer.run(&format!("XA END {0}; XA COMMIT {0} ONE PHASE", self.xid())).await?;
        self.lease.note_commit(changes.progress.as_ref());
        let transaction = self.transaction.take().unwrap_or_default();
        self.unlock_entries(&transaction).await?;
        for (table, sql) in transaction.afterwards {
            if let Err(error) = self.run_ddl_patiently(&table, &sql).await {
                tracing::warn!(table, "run this on the subscriber: {sql}; it failed with: {error}");
            }
        }
        Ok(())
    }

    async fn rollback(&mut self) -> Result<(), Error> {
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

    /// A savepoint replaces any other of its name, so they are numbered.
    async fn savepoint(&mut self) -> Result<(), Error> {
        let Some(transaction) = &mut self.transaction else { return Ok(()) };
        transaction.savepoints += 1;
        self.writer.run(&format!("SAVEPOINT walrace_{}", transaction.savepoints)).await.map(drop)
    }

    async fn end_savepoint(&mut self, keep: bool) -> Result<(), Error> {
        let Some(transaction) = &mut self.transaction else { return Ok(()) };
        let verb = if keep { "RELEASE" } else { "ROLLBACK TO" };
        let sql = format!("{verb} SAVEPOINT walrace_{}", transaction.savepoints);
        transaction.savepoints = transaction.savepoints.saturating_sub(1);
        self.writer.run(&sql).await.map(drop)
    }

    async fn place_order(&mut self, order: &str) -> Result<(), Error> {
        if self.id().await?.is_none() {
            return Err(Error::never_ran());
        }
        let sql = "INSERT INTO walrace_orders (subscription, body) VALUES (?, ?)";
        self.writer.execute(sql, vec![self.who(), order.into()]).await.map(drop)
    }

    async fn has_orders(&mut self) -> Result<bool, Error> {
        self.require_lease().await?;
        let sql = "SELECT 1 FROM walrace_orders WHERE subscription = ? LIMIT 1";
        Ok(self.writer.first::<u8>(sql, vec![self.who()]).await?.is_some())
    }

    async fn take_orders(&mut self) -> Result<Vec<String>, Error> {
        let (sql, mut orders) = ("SELECT id, body FROM walrace_orders WHERE subscription = ? ORDER BY id", Vec::new());
        for (id, body) in self.writer.all::<(u64, String)>(sql, vec![self.who()]).await? {
            self.writer.execute("DELETE FROM walrace_orders WHERE id = ?", vec![id.into()]).await?;
            orders.push(body);
        }
        Ok(orders)
    }

    async fn record_skips(&mut self, skips: &[Skip]) -> Result<(), Error> {
        const HEAD: &str = "INSERT INTO walrace_skipped \
                            (subscription, lsn, commit_time, schema_name, table_name, op, `before`, `after`, reason)";
        let (who, most_bytes) = (self.who(), self.writer.max_packet);
        let rows = (0..skips.len()).flat_map(|at| {
            let values = |SkippedRow { skip, op, before, after, reason }| {
                let (lsn, time) = (skip.lsn.to_string().into(), datetime(skip.commit_time));
                let (schema, table) = ((&skip.table.schema).into(), (&skip.table.name).into());
                Ok(vec![who.clone(), lsn, time, schema, table, op.into(), before.into(), after.into(), reason.into()])
            };
            skipped_rows(&skips[at], most_bytes).into_iter().map(values).collect::<Vec<_>>()
        });
        self.writer.insert(HEAD, rows).await.map(drop)
    }

    async fn forget(&mut self) -> Result<(), Error> {
        let Some(id) = self.id().await? else { return Ok(()) };
        self.lock_books().await?;
        for stage in self.tables_named(&format!("walrace_stage_{id}_")).await? {
            self.writer.run(&format!("DROP TABLE {}", quote(&stage))).await?;
        }
        self.writer.run("START TRANSACTION").await?;
        for rows in ["subscription WHERE name", "ledger WHERE subscription", "orders WHERE subscription"] {
            self.writer.execute(&format!("DELETE FROM walrace_{rows} = ?"), vec![self.who()]).await?;
        }
        self.writer.run("COMMIT").await?;
        // Skipped changes are the user's data, and may be the only copy.
        let left = "SELECT EXISTS (SELECT 1 FROM walrace_subscription), EXISTS (SELECT 1 FROM walrace_skipped)";
        if let Some((false, has_skips)) = self.writer.first(left, vec![]).await? {
            let skipped = if has_skips { "" } else { ", walrace_skipped" };
            self.writer
                .run(&format!("DROP TABLE walrace_subscription, walrace_ledger, walrace_orders{skipped}"))
                .await?;
        }
        unlock(&mut self.writer, "books", 0).await
    }
}

impl Mysql {
    /// Creates the tables if they are missing, and returns the subscription's id in them.
    pub(super) async fn register(&mut self) -> Result<u32, Error> {
        if let Some(id) = self.id().await?
            && !self.may_create_books().await?
        {
            return Ok(id);
        }
        self.lock_books().await?;
        if self.may_create_books().await? {
            match self.writer.try_run(include_str!("books.sql")).await {
                Err(error) if fault::is_denial(&error) => return Err(self.lacks_rights(&error).await?),
                created => created?,
            };
        }
        // A dump restores the ledger first. A row made now would be in the way of the one that it is about to insert.
        let orphans = "SELECT 1 FROM walrace_ledger WHERE subscription = ? LIMIT 1";
        if self.id().await?.is_none() && self.writer.first::<u8>(orphans, vec![self.who()]).await?.is_some() {
            return Err(Error::passing(
                "walrace_ledger has rows of this subscription and walrace_subscription has none; \
                 let the restore finish, or else delete those rows",
            ));
        }
        let sql = "INSERT INTO walrace_subscription (name) VALUES (?) ON DUPLICATE KEY UPDATE id = id";
        self.writer.execute(sql, vec![self.who()]).await?;
        unlock(&mut self.writer, "books", 0).await?;
        self.id().await?.ok_or(Error::Fenced)
    }

    pub(super) async fn has_books(&mut self) -> Result<bool, Error> {
        Ok(self.storage("walrace_subscription").await?.is_some())
    }

    /// Whether tables are missing that can be made anew. An empty ledger beside an old position would be a false one.
    async fn may_create_books(&mut self) -> Result<bool, Error> {
        let present = self.tables_named("walrace_").await?;
        let [subscription, ledger, orders, skipped] = BOOKS.map(|table| present.iter().any(|name| name == table));
        Ok(!subscription || ledger && !(orders && skipped))
    }

    async fn unlock_entries(&mut self, transaction: &Transaction) -> Result<(), Error> {
        for entry in &transaction.locked_entries {
            unlock(&mut self.writer, "entry", *entry).await?;
        }
        Ok(())
    }

    /// Keeps one subscription from dropping the tables while another joins them.
    async fn lock_books(&mut self) -> Result<(), Error> {
        await_lock(&mut self.writer, "books", 0).await
    }

    async fn id(&mut self) -> Result<Option<u32>, Error> {
        if !self.has_books().await? {
            return Ok(None);
        }
        self.aside.first("SELECT id FROM walrace_subscription WHERE name = ?", vec![self.who()]).await
    }

    pub(super) fn who(&self) -> Parameter {
        self.subscription.as_str().into()
    }

    /// No two open transactions of a server may share one.
    fn xid(&self) -> String {
        format!("'walrace {}'", self.writer.driver.id())
    }
}
