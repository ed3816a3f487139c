//! A SQLite subscriber.
//!
//! The library is synchronous, so every call into it goes through `blocking`. There is no round trip to save: a batch is
//! one transaction of prepared statements, row by row.

mod alter;
mod cell;
mod describe;
mod error;
mod files;
mod find;
mod lease;
mod readers;
mod rebuild;
mod relabel;
mod rows;
mod side;
mod stamps;
mod state;
mod syntax;
mod tables;

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Connection, OpenFlags, Params};
use walrace_event::Problem;
use walrace_plan::{Capabilities, Feed, FeedId, Place, TargetName};
use walrace_sql::{Bookkeeping, Dialect, Owners, SqlSubscriber, flat_name};
use walrace_subscriber::{Connector, Subscriber};

use self::describe::Access;
use self::error::Error;
use self::files::OpenFile;
use self::syntax::quote;

/// How long to wait for another writer before starting over.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// Each set of unchanged columns makes another statement, so there is no natural limit.
const MOST_PREPARED: usize = 500;
/// Commits need not wait for the disk, since the position is in them. Side tables and sorts spill to files.
const SETTINGS: &str = "PRAGMA foreign_keys = OFF; PRAGMA synchronous = NORMAL; PRAGMA temp_store = FILE; \
    PRAGMA cache_size = -32768; PRAGMA journal_size_limit = 67108864; PRAGMA analysis_limit = 1000";

/// The schema of a target that is a scratch table. No schema of PostgreSQL has an empty name.
const TEMPORARY: &str = "";
/// A side table's own key.
const ROW: &str = "\"walrace row\"";

const DIALECT: Dialect = Dialect {
    quote,
    own_prefix: "walrace_",
    key_column: "key",
    exact_progress: "progress",
    utc: "+00:00",
    text_type: "TEXT",
    temporary_schema: TEMPORARY,
    drop_temporary: "DROP TABLE",
    delete_from: "DELETE FROM",
};

pub struct Sqlite(PathBuf);

struct SqliteEngine {
    path: PathBuf,
    /// An empty database in memory stands for a file that is not there, until the lease is sought.
    db: Connection,
    file: Option<OpenFile>,
    /// Known once the lease is sought.
    logs: Vec<OpenFile>,
    bookkeeping: Bookkeeping,
    /// The lease's file, while this holds its lock.
    lock: Option<File>,
    /// A transaction has begun, and Walrace has not ended it.
    has_begun: bool,
    /// The SQL that is being run is a mapping's.
    restricted: Arc<AtomicBool>,
    /// For each target that has been written to.
    access: BTreeMap<TargetName, Arc<Access>>,
    /// For a table with no key, the row id after which its next rows are sought first.
    search_from: BTreeMap<FeedId, i64>,
    owners: Owners,
}

impl Sqlite {
    /// `path` is what follows `sqlite:` in a URL. If it is relative, it starts at `folder`.
    pub fn parse(path: &str, folder: &Path) -> Result<Self, Problem> {
        let path = path.strip_prefix("//").unwrap_or(path);
        if path.is_empty() || path == ":memory:" || path.contains('?') {
            return Err(Problem::setup(
                "a SQLite URL names a file, and has no options",
                "write it like sqlite:reporting.db",
            ));
        }
        // SQLite would read a relative path that starts with `file:` as a URI.
        Ok(Self(std::path::absolute(folder.join(path)).unwrap_or_else(|_| folder.join(path))))
    }
}

impl fmt::Display for Sqlite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sqlite:{}", self.0.display())
    }
}

#[async_trait]
impl Connector for Sqlite {
    fn capabilities(&self) -> Capabilities {
        Capabilities::TABLES
    }

    async fn connect(&self, subscription: &str) -> Result<Box<dyn Subscriber>, Problem> {
        SqliteEngine::connect(&self.0, subscription).map(SqlSubscriber::boxed)
    }
}

impl SqliteEngine {
    fn connect(path: &Path, subscription: &str) -> Result<Self, Problem> {
        let restricted = Arc::default();
        let db = blocking(|| match path.try_exists() {
            Ok(false) => Ok(Connection::open_in_memory()?),
            _ => open(path, OpenFlags::empty(), &restricted),
        })?;
        Ok(Self {
            path: path.to_owned(),
            file: OpenFile::at(path.to_owned()),
            logs: Vec::new(),
            db,
            bookkeeping: Bookkeeping::new(subscription),
            lock: None,
            has_begun: false,
            search_from: BTreeMap::new(),
            restricted,
            access: BTreeMap::new(),
            owners: Owners::default(),
        })
    }

    fn table(&self, feed: &Feed, place: Place) -> String {
        match place {
            Place::Target => qualified(&feed.target.name),
            Place::Stage => format!("main.walrace_{}", self.bookkeeping.side_name(feed, place)),
            Place::Parked | Place::Scratch => format!("temp.{}", self.bookkeeping.side_name(feed, place)),
        }
    }

    /// Runs one statement that is not worth keeping, and returns the number of rows that it wrote.
    fn run(&self, sql: &str) -> Result<u64, Error> {
        Ok(self.db.execute(sql, [])? as u64)
    }

    fn finds(&self, sql: &str, parameters: impl Params) -> Result<bool, Error> {
        Ok(self.db.prepare_cached(sql)?.exists(parameters)?)
    }

    fn strings(&self, sql: &str, parameters: impl Params) -> Result<Vec<String>, Error> {
        Ok(self.db.prepare_cached(sql)?.query_map(parameters, |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// Runs a mapping's SQL, which may neither end the transaction nor change the connection.
    fn restricted<T>(&self, work: impl FnOnce(&Connection) -> Result<T, Error>) -> Result<T, Error> {
        self.restricted.store(true, Ordering::Relaxed);
        let done = work(&self.db);
        self.restricted.store(false, Ordering::Relaxed);
        done
    }
}

fn open(path: &Path, flags: OpenFlags, restricted: &Arc<AtomicBool>) -> Result<Connection, Error> {
    let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(MOST_PREPARED);
    // Otherwise the quoted name of a column that has gone is read as a string.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    db.execute_batch(SETTINGS)?;
    let restricted = restricted.clone();
    db.authorizer(Some(move |context: AuthContext<'_>| match context.action {
        // A full-text index that a statement feeds asks for these by itself.
        AuthAction::Pragma { pragma_value: None, .. } => Authorization::Allow,
        AuthAction::Transaction { .. }
        | AuthAction::Savepoint { .. }
        | AuthAction::Pragma { .. }
        | AuthAction::Attach { .. }
            if restricted.load(Ordering::Relaxed) =>
        {
            Authorization::Deny
        }
        _ => Authorization::Allow,
    }))?;
    Ok(db)
}

fn qualified(name: &TargetName) -> String {
    format!("{}.{}", if name.schema == TEMPORARY { "temp" } else { "main" }, quote(&flat_name(name)))
}

fn blocking<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Problem> {
    Ok(tokio::task::block_in_place(work)?)
}
