//! Transactions, and Walrace's own tables.

use std::fs::{self, File};

use async_trait::async_trait;
use rusqlite::{OpenFlags, OptionalExtension, params};
use walrace_event::Timestamp;

use super::fault::of_file;
use super::files::{OpenFile, beside};
use super::{Sqlite, blocking, open};
use crate::Error;
use crate::error::Rejection;
use crate::subscriber::flat::BOOKS;
use crate::subscriber::skipped::{SkippedRow, skipped_rows};
use crate::subscriber::{Books, Skip, Stamp, Stamped, Stored};

/// SQLITE_MAX_LENGTH.
const MOST_ROW_BYTES: usize = 1_000_000_000;

#[async_trait]
impl Books for Sqlite {
    async fn try_lease(&mut self) -> Result<bool, Error> {
        if self.lease.is_none() {
            self.lease = blocking(|| self.register().and_then(|id| self.take_lease(id)))?;
        }
        Ok(self.lease.is_some())
    }

    async fn is_leased(&mut self) -> Result<bool, Error> {
        blocking(|| self.id()?.map_or(Ok(false), |id| self.is_lease_taken(id)))
    }

    async fn stored(&mut self) -> Result<Stored, Error> {
        const SQL: &str = "SELECT NULL, progress FROM walrace_subscription WHERE name = ?1 \
                           UNION ALL SELECT key, value FROM walrace_ledger WHERE subscription = ?1";
        let stored = blocking(|| {
            if self.id()?.is_none() {
                return Ok::<_, Error>(Stored::default());
            }
            let mut statement = self.db.prepare_cached(SQL)?;
            let rows = statement.query_map([&self.subscription], |row| Ok((row.get(0)?, row.get(1)?)))?;
            Ok(rows.collect::<Result<_, _>>()?)
        })?;
        self.owners.recall(&stored);
        Ok(stored)
    }

    /// A transaction shuts out every other writer from its start, so there is nothing more to lock.
    async fn entries_of_others(&mut self, key: &str, _lock: bool) -> Result<Vec<(String, String)>, Error> {
        const SQL: &str = "SELECT s.name, l.value FROM walrace_subscription s CROSS JOIN walrace_ledger l \
                           ON l.subscription = s.name AND l.key = ?1 WHERE s.name <> ?2 ORDER BY s.name";
        blocking(|| {
            if !self.has_own_table("walrace_subscription")? {
                return Ok(Vec::new());
            }
            let mut statement = self.db.prepare_cached(SQL)?;
            let rows = statement.query_map([key, &self.subscription], |row| Ok((row.get(0)?, row.get(1)?)))?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    async fn stamps(&mut self, tables: &[(Stamped, Option<String>)]) -> Result<Vec<Option<Stamp>>, Error> {
        blocking(|| self.read_stamps(tables))
    }

    async fn begin(&mut self) -> Result<(), Error> {
        Ok(blocking(|| self.db.execute_batch("BEGIN IMMEDIATE"))?)
    }

    async fn begin_frozen(&mut self) -> Result<(), Error> {
        // The view is taken at the first read.
        Ok(blocking(|| self.db.execute_batch("BEGIN; SELECT count(*) FROM main.sqlite_schema"))?)
    }

    async fn commit(&mut self, changes: &Stored, durable: bool) -> Result<(), Error> {
        const PROGRESS: &str = "UPDATE walrace_subscription SET progress = ?1 WHERE name = ?2 AND id = ?3 AND epoch = ?4 AND progress IS ?5";
        const PUT: &str = "INSERT OR REPLACE INTO walrace_ledger VALUES (?1, ?2, ?3)";
        const REMOVE: &str = "DELETE FROM walrace_ledger WHERE subscription = ?1 AND key = ?2";
        blocking(|| {
            self.require_transaction()?;
            let (name, lease) = (&self.subscription, self.lease.as_ref().ok_or(Error::Fenced)?);
            let values = params![changes.progress, name, lease.id, lease.epoch, lease.progress];
            if self.db.prepare_cached(PROGRESS)?.execute(values)? != 1 {
                return Err(Error::Fenced);
            }
            for (key, value) in &changes.entries {
                match value {
                    Some(value) => self.db.prepare_cached(PUT)?.execute([name, key, value])?,
                    None => self.db.prepare_cached(REMOVE)?.execute([name, key])?,
                };
            }
            self.require_same_files()?;
            self.db.execute_batch("COMMIT")?;
            self.lease.iter_mut().for_each(|lease| lease.progress.clone_from(&changes.progress));
            if durable { self.sync_log() } else { Ok(()) }
        })
    }

    async fn rollback(&mut self) -> Result<(), Error> {
        self.access.clear();
        if self.db.is_autocommit() { Ok(()) } else { Ok(blocking(|| self.db.execute_batch("ROLLBACK"))?) }
    }

    async fn savepoint(&mut self) -> Result<(), Error> {
        Ok(blocking(|| self.db.execute_batch("SAVEPOINT attempt"))?)
    }

    async fn end_savepoint(&mut self, keep: bool) -> Result<(), Error> {
        self.require_transaction()?;
        let sql = if keep { "RELEASE attempt" } else { "ROLLBACK TO attempt; RELEASE attempt" };
        Ok(blocking(|| self.db.execute_batch(sql))?)
    }

    async fn place_order(&mut self, order: &str) -> Result<(), Error> {
        const SQL: &str = "INSERT INTO walrace_orders (subscription, body) VALUES (?1, ?2)";
        blocking(|| {
            if self.id()?.is_none() {
                return Err(Error::never_ran());
            }
            self.durably(|| Ok(self.db.execute(SQL, [&self.subscription, order]).map(drop)?))
        })
    }

    async fn has_orders(&mut self) -> Result<bool, Error> {
        const HELD: &str = "SELECT 1 FROM walrace_subscription WHERE id = ?1 AND epoch = ?2 AND progress IS ?3";
        blocking(|| {
            self.require_same_files()?;
            match &self.lease {
                Some(lease) if self.finds(HELD, params![lease.id, lease.epoch, lease.progress])? => {
                    self.finds("SELECT 1 FROM walrace_orders WHERE subscription = ?1", [&self.subscription])
                }
                _ => Err(Error::Fenced),
            }
        })
    }

    async fn take_orders(&mut self) -> Result<Vec<String>, Error> {
        blocking(|| {
            let name = [&self.subscription];
            let orders = self.strings("SELECT body FROM walrace_orders WHERE subscription = ?1 ORDER BY id", name)?;
            self.db.execute("DELETE FROM walrace_orders WHERE subscription = ?1", name)?;
            Ok(orders)
        })
    }

    async fn record_skips(&mut self, skips: &[Skip]) -> Result<(), Error> {
        const SQL: &str = r#"
            INSERT INTO walrace_skipped (subscription, lsn, commit_time, schema_name, table_name, op, "before", "after", reason)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"#;
        blocking(|| {
            let mut statement = self.db.prepare_cached(SQL)?;
            for row in skips.iter().flat_map(|skip| skipped_rows(skip, MOST_ROW_BYTES)) {
                let SkippedRow { skip: Skip { lsn, commit_time, table, .. }, op, before, after, reason } = row;
                let (name, lsn, time) = (&self.subscription, lsn.to_string(), time_text(*commit_time));
                statement.execute(params![name, lsn, time, table.schema, table.name, op, before, after, reason])?;
            }
            Ok(())
        })
    }

    async fn forget(&mut self) -> Result<(), Error> {
        blocking(|| {
            let Some(id) = self.id()? else { return Ok(()) };
            self.durably(|| {
                self.drop_stages_named(&format!("walrace_stage_{id}_"))?;
                self.run(&format!("DROP TABLE IF EXISTS {}", super::stamps::marker(id)))?;
                for rows in ["subscription WHERE name", "ledger WHERE subscription", "orders WHERE subscription"] {
                    self.db.execute(&format!("DELETE FROM walrace_{rows} = ?1"), [&self.subscription])?;
                }
                if !self.finds("SELECT 1 FROM walrace_subscription", [])? {
                    // Skipped changes are the user's data, and may be the only copy.
                    let has_skips = self.finds("SELECT 1 FROM walrace_skipped", [])?;
                    for table in BOOKS.iter().filter(|table| !has_skips || **table != "walrace_skipped") {
                        self.run(&format!("DROP TABLE {table}"))?;
                    }
                }
                Ok(())
            })?;
            // One that stays behind does no harm.
            _ = fs::remove_file(self.lock_path(id));
            Ok(())
        })
    }
}

impl Sqlite {
    /// For a command's own write. Apply may hold the file for a whole batch and take it again at once, so a command
    /// has to try for longer.
    pub(super) fn durably<T>(&self, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.db.execute_batch("PRAGMA synchronous = FULL; PRAGMA busy_timeout = 60000; BEGIN IMMEDIATE")?;
        let done = work().and_then(|done| Ok(self.db.execute_batch("COMMIT").map(|()| done)?));
        if !self.db.is_autocommit() {
            self.db.execute_batch("ROLLBACK")?;
        }
        done
    }

    /// Creates the file and the tables if they are missing, and returns the subscription's id in them.
    fn register(&mut self) -> Result<i64, Error> {
        if self.db.path().is_some_and(str::is_empty) {
            self.db = open(&self.path, OpenFlags::SQLITE_OPEN_CREATE, &self.restricted)?;
            self.file = OpenFile::at(self.path.clone());
        }
        self.require_same_files()?;
        // In any other mode readers and the writer shut each other out.
        if self.db.query_row("PRAGMA main.journal_mode = WAL", [], |row| row.get::<_, String>(0))? != "wal" {
            let problem = format!("{} cannot be put in WAL mode", self.path.display());
            return Err(Error::unfit(problem, "keep it on a local file system"));
        }
        // An empty ledger beside an old position would be a false one, so that table alone is never made anew.
        let [_, ledger, orders, skipped] = BOOKS.map(|table| self.has_own_table(table));
        if self.id()?.is_none() || ledger? && !(orders? && skipped?) {
            self.db.execute_batch(concat!("BEGIN IMMEDIATE;", include_str!("books.sql")))?;
            self.db.execute("INSERT OR IGNORE INTO walrace_subscription (name) VALUES (?1)", [&self.subscription])?;
            self.db.execute_batch("COMMIT")?;
        }
        self.logs = OpenFile::logs_of(&self.path);
        self.id()?.ok_or(Error::Fenced)
    }

    fn has_own_table(&self, table: &str) -> Result<bool, Error> {
        self.finds("SELECT 1 FROM main.sqlite_schema WHERE name = ?1", [table])
    }

    fn id(&self) -> Result<Option<i64>, Error> {
        if !self.has_own_table("walrace_subscription")? {
            return Ok(None);
        }
        let sql = "SELECT id FROM walrace_subscription WHERE name = ?1";
        Ok(self.db.query_row(sql, [&self.subscription], |row| row.get(0)).optional()?)
    }

    /// RAISE(ROLLBACK) and OR ROLLBACK end the transaction as they fail. Whatever followed would commit by itself.
    fn require_transaction(&self) -> Result<(), Error> {
        if self.db.is_autocommit() {
            let problem =
                "a trigger or a mapping's statement rolled the transaction back; make it use ABORT, not ROLLBACK";
            return Err(Error::rejected(Rejection::Other, problem));
        }
        Ok(())
    }

    /// `PRAGMA synchronous` cannot change once a transaction has begun. SQLite holds no lock on the log's file, so
    /// closing another handle to it releases none.
    fn sync_log(&self) -> Result<(), Error> {
        let path = beside(&self.path, "-wal");
        File::open(&path).and_then(|log| log.sync_data()).map_err(|error| of_file(&path, &error))
    }
}

/// Laid out as a column's timestamps are.
pub(super) fn time_text(time: Timestamp) -> String {
    format!("{time:#}").replace('T', " ").replace('Z', "+00:00")
}
