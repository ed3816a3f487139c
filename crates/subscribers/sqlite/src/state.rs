//! Transactions, and Walrace's own tables.

use std::fs::{self, File};

use async_trait::async_trait;
use rusqlite::types::ValueRef;
use rusqlite::{OpenFlags, params_from_iter};
use walrace_event::{Code, Problem, Table};
use walrace_plan::ledger::Stored;
use walrace_sql::{BOOKKEEPING, Bookkeeping, Database, Dialect, TextRow};
use walrace_subscriber::Savepoints;

use super::error::{Error, of_file};
use super::files::{OpenFile, beside};
use super::lease::{self, lock_path};
use super::stamps::marker;
use super::syntax::quote;
use super::{DIALECT, SqliteEngine, blocking, open};

/// SQLITE_MAX_LENGTH.
const MOST_ROW_BYTES: usize = 1_000_000_000;

#[async_trait]
impl Database for SqliteEngine {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn bookkeeping(&mut self) -> &mut Bookkeeping {
        &mut self.bookkeeping
    }

    async fn execute(&mut self, sql: &str, values: &[Option<&str>]) -> Result<u64, Problem> {
        self.require_transaction()?;
        blocking(|| Ok(self.db.prepare_cached(sql)?.execute(params_from_iter(values))? as u64))
    }

    async fn query(&mut self, sql: &str, values: &[Option<&str>]) -> Result<Vec<TextRow>, Problem> {
        let text = |value: ValueRef<'_>| match value {
            ValueRef::Integer(number) => Some(number.to_string()),
            other => other.as_bytes().ok().map(|bytes| String::from_utf8_lossy(bytes).into_owned()),
        };
        blocking(|| {
            let mut statement = self.db.prepare_cached(sql)?;
            let width = statement.column_count();
            let rows = statement
                .query_map(params_from_iter(values), |row| (0..width).map(|at| row.get_ref(at).map(text)).collect())?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    fn most_bytes(&self) -> usize {
        MOST_ROW_BYTES
    }

    async fn own_tables(&mut self, start: &str) -> Result<Vec<String>, Problem> {
        const SQL: &str =
            "SELECT name FROM main.sqlite_schema WHERE type = 'table' AND instr(name, 'walrace_' || ?1) = 1";
        Ok(blocking(|| self.strings(SQL, [start]))?.iter().map(|name| format!("main.{}", quote(name))).collect())
    }

    async fn obstacles(&mut self, new: &[&Table]) -> Result<Vec<Problem>, Problem> {
        blocking(|| self.find_obstacles(new))
    }

    async fn has_bookkeeping(&mut self) -> Result<bool, Problem> {
        blocking(|| self.has_own_table("walrace_subscription"))
    }

    async fn register(&mut self, has_row: bool) -> Result<(), Problem> {
        blocking(|| self.create_bookkeeping(has_row))
    }

    fn note_ledger(&mut self, stored: &Stored) {
        self.owners.recall(stored);
    }

    async fn try_lock(&mut self, id: i32) -> Result<bool, Problem> {
        self.lock = lease::try_lock(&lock_path(&self.path, id))?;
        Ok(self.lock.is_some())
    }

    async fn is_locked(&mut self, id: i32) -> Result<bool, Problem> {
        lease::is_locked(&lock_path(&self.path, id))
    }

    fn require_lock(&self) -> Result<(), Problem> {
        self.require_same_files()
    }

    async fn begin(&mut self) -> Result<(), Problem> {
        // Apply may hold the file for a whole batch and take it again at once, so a command has to try for longer.
        let settings = if self.lock.is_some() { "" } else { "PRAGMA synchronous = FULL; PRAGMA busy_timeout = 60000;" };
        blocking(|| Ok(self.db.execute_batch(&format!("{settings} BEGIN IMMEDIATE"))?))?;
        self.has_begun = true;
        Ok(())
    }

    async fn begin_frozen(&mut self) -> Result<(), Problem> {
        // The view is taken at the first read.
        blocking(|| Ok(self.db.execute_batch("BEGIN; SELECT count(*) FROM main.sqlite_schema")?))?;
        self.has_begun = true;
        Ok(())
    }

    async fn commit(&mut self, durable: bool) -> Result<(), Problem> {
        blocking(|| {
            self.db.execute_batch("COMMIT")?;
            self.has_begun = false;
            if durable && self.lock.is_some() {
                self.sync_log()?;
            }
            Ok(())
        })
    }

    async fn rollback(&mut self) -> Result<(), Problem> {
        self.access.clear();
        self.has_begun = false;
        if self.db.is_autocommit() { Ok(()) } else { blocking(|| Ok(self.db.execute_batch("ROLLBACK")?)) }
    }

    async fn begin_removal(&mut self) -> Result<(), Problem> {
        self.begin().await
    }

    async fn end_removal(&mut self, id: i32) -> Result<(), Problem> {
        self.execute(&format!("DROP TABLE IF EXISTS {}", marker(id)), &[]).await?;
        self.commit(true).await?;
        // One that stays behind does no harm.
        _ = fs::remove_file(lock_path(&self.path, id));
        Ok(())
    }
}

#[async_trait]
impl Savepoints for SqliteEngine {
    async fn savepoint(&mut self) -> Result<(), Problem> {
        blocking(|| Ok(self.db.execute_batch("SAVEPOINT attempt")?))
    }

    async fn end_savepoint(&mut self, keep: bool) -> Result<(), Problem> {
        self.require_transaction()?;
        let sql = if keep { "RELEASE attempt" } else { "ROLLBACK TO attempt; RELEASE attempt" };
        blocking(|| Ok(self.db.execute_batch(sql)?))
    }
}

impl SqliteEngine {
    /// With the file, if that is missing too.
    fn create_bookkeeping(&mut self, has_row: bool) -> Result<(), Error> {
        if self.db.path().is_some_and(str::is_empty) {
            self.db = open(&self.path, OpenFlags::SQLITE_OPEN_CREATE, &self.restricted)?;
            self.file = OpenFile::at(self.path.clone());
        }
        self.require_same_files()?;
        // In any other mode readers and the writer shut each other out.
        if self.db.query_row("PRAGMA main.journal_mode = WAL", [], |row| row.get::<_, String>(0))? != "wal" {
            let problem = format!("{} cannot be put in WAL mode", self.path.display());
            return Err(Problem::setup(problem, "keep it on a local file system").into());
        }
        // An empty ledger beside an old position would be a false one, so that table alone is never made anew.
        let [_, ledger, orders, skipped] = BOOKKEEPING.map(|table| self.has_own_table(table));
        if !has_row || ledger? && !(orders? && skipped?) {
            self.db.execute_batch(concat!("BEGIN IMMEDIATE;", include_str!("bookkeeping.sql")))?;
            self.db.execute(
                "INSERT OR IGNORE INTO walrace_subscription (name) VALUES (?1)",
                [&self.bookkeeping.subscription],
            )?;
            self.db.execute_batch("COMMIT")?;
        }
        self.logs = OpenFile::logs_of(&self.path);
        Ok(())
    }

    fn has_own_table(&self, table: &str) -> Result<bool, Error> {
        self.finds("SELECT 1 FROM main.sqlite_schema WHERE name = ?1", [table])
    }

    /// RAISE(ROLLBACK) and OR ROLLBACK end the transaction as they fail. Whatever followed would commit by itself.
    fn require_transaction(&self) -> Result<(), Problem> {
        if self.has_begun && self.db.is_autocommit() {
            let problem =
                "a trigger or a mapping's statement rolled the transaction back; make it use ABORT, not ROLLBACK";
            return Err(Problem::new(Code::Rejected, problem));
        }
        Ok(())
    }

    /// `PRAGMA synchronous` cannot change once a transaction has begun. SQLite holds no lock on the log's file, so
    /// closing another handle to it releases none.
    fn sync_log(&self) -> Result<(), Problem> {
        let path = beside(&self.path, "-wal");
        File::open(&path).and_then(|log| log.sync_data()).map_err(|error| of_file(&path, &error))
    }
}
