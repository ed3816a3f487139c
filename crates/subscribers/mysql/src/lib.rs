//! A MySQL or MariaDB subscriber.
//!
//! Rows and the position commit together, in an XA transaction: inside one, the server refuses every statement that
//! would commit, whoever wrote it. DDL therefore runs on a second connection and commits by itself. A crash can leave
//! a table that is ahead of the position, but never rows that are.

mod alter;
mod calls;
mod connection;
mod convert;
mod ddl;
mod describe;
mod dry_run;
mod error;
mod kind;
mod layout;
mod lease;
mod matching;
mod readers;
mod rows;
mod settings;
mod side;
mod sql;
mod stamps;
mod state;
mod tables;

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use async_trait::async_trait;
use walrace_event::Problem;
use walrace_plan::{Capabilities, Feed, Place};
use walrace_sql::{Bookkeeping, Dialect, Owners, SessionLock, SqlSubscriber, flat_name};
use walrace_subscriber::{Connector, Subscriber};

use self::connection::{Connection, Server};

const DIALECT: Dialect = Dialect {
    quote,
    own_prefix: "walrace_",
    key_column: "entry",
    exact_progress: "CAST(progress AS BINARY)",
    utc: "",
    text_type: "CHAR",
    temporary_schema: "",
    drop_temporary: "DROP TEMPORARY TABLE",
    delete_from: "DELETE t FROM",
};

pub struct Mysql(Server);

struct MysqlEngine {
    server: Server,
    writer: Connection,
    /// For DDL, and for reads that would leave the writer's transaction with a lock that DDL waits for.
    catalog: Connection,
    bookkeeping: Bookkeeping,
    lock: SessionLock<Connection>,
    transaction: Option<Transaction>,
    owners: Owners,
    /// The user is known to have the right that this takes.
    sees_triggers: bool,
}

#[derive(Default)]
struct Transaction {
    /// It only reads real tables, and is no XA transaction.
    frozen: bool,
    savepoints: usize,
    /// The tables that it is known to hold a metadata lock on.
    touched: BTreeSet<String>,
    /// Triggers or a mapping's statements have run, and may have locked others.
    ran_users_code: bool,
    /// A rollback leaves temporary tables in place.
    parked: BTreeSet<String>,
    /// The named locks on keys of the ledger, which do not end with a transaction by themselves.
    locked_entries: BTreeSet<u32>,
    /// DDL that has to wait for the commit, and its table.
    afterwards: Vec<(String, String)>,
}

impl Mysql {
    pub fn accepts(url: &str) -> bool {
        url.starts_with("mysql://") || url.starts_with("mariadb://")
    }

    /// Relative paths in the URL start at `folder`.
    pub fn parse(url: &str, folder: &Path) -> Result<Self, Problem> {
        Server::parse(url, folder).map(Self)
    }
}

impl fmt::Display for Mysql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[async_trait]
impl Connector for Mysql {
    fn capabilities(&self) -> Capabilities {
        Capabilities::TABLES
    }

    async fn connect(&self, subscription: &str) -> Result<Box<dyn Subscriber>, Problem> {
        MysqlEngine::connect(&self.0, subscription).await.map(SqlSubscriber::boxed)
    }
}

impl MysqlEngine {
    async fn connect(server: &Server, subscription: &str) -> Result<Self, Problem> {
        let mut writer = server.connect().await?;
        writer.refuse_galera().await?;
        let owners = Owners::new(writer.folds_table_names().await?);
        Ok(Self {
            server: server.clone(),
            writer,
            catalog: server.connect().await?,
            bookkeeping: Bookkeeping::new(subscription),
            lock: SessionLock::None,
            transaction: None,
            owners,
            sees_triggers: false,
        })
    }

    /// Not quoted.
    fn name(&self, feed: &Feed, place: Place) -> String {
        match place {
            Place::Target => flat_name(&feed.target.name),
            Place::Stage => format!("walrace_{}", self.bookkeeping.side_name(feed, place)),
            Place::Parked | Place::Scratch => self.bookkeeping.side_name(feed, place),
        }
    }

    /// The quoted name of a table that the writer is about to use.
    fn table(&mut self, feed: &Feed, place: Place) -> String {
        self.touch(self.name(feed, place), feed.target.triggered)
    }

    fn touch(&mut self, name: String, triggered: bool) -> String {
        let quoted = quote(&name);
        if let Some(transaction) = &mut self.transaction {
            transaction.touched.insert(name);
            transaction.ran_users_code |= triggered;
        }
        quoted
    }

    fn has_touched(&self, table: &str) -> bool {
        self.transaction.as_ref().is_some_and(|transaction| transaction.touched.contains(table))
    }
}

fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}
