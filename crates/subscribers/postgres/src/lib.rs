//! A PostgreSQL subscriber.

mod alter;
mod client;
mod copy;
mod ddl;
mod deferred;
mod describe;
mod extra;
mod huge;
mod inflows;
mod input;
mod lease;
mod locate;
mod locks;
mod origin;
mod prepared;
mod readers;
mod restart;
mod rights;
mod rounding;
mod rows;
mod schemas;
mod sequences;
mod sets;
mod side;
mod stamps;
mod state;
mod statement;
mod tables;
mod types;

use std::fmt;

use async_trait::async_trait;
use walrace_event::Problem;
use walrace_plan::money::USUAL_SCALE;
use walrace_plan::{Capabilities, Feed, FeedId, Place, Target, TargetName};
use walrace_postgres::{Server, quote_ident, quote_qualified};
use walrace_sql::{Bookkeeping, Dialect, SessionLock, SqlSubscriber};
use walrace_subscriber::{Connector, Subscriber};

use self::client::Client;

/// Commits need not wait for the disk, since the position is in them. A batch reaches its rows by index however many
/// there are, and a join of a whole table with a batch must fit in memory.
const SETTINGS: &str = "SET synchronous_commit = off; SET random_page_cost = 1.1; SET work_mem = '32MB'; \
    SET max_parallel_workers_per_gather = 0; SET default_transaction_isolation = 'read committed'; \
    SET default_transaction_read_only = off; SET client_min_messages = warning";

const LOOSEN_PATH: &str = "SET search_path TO DEFAULT";
const PIN_PATH: &str = "SET search_path TO pg_catalog";

const DIALECT: Dialect = Dialect {
    quote: quote_ident,
    own_prefix: "walrace.",
    key_column: "key",
    exact_progress: "progress",
    utc: "+00:00",
    text_type: "text",
    temporary_schema: "pg_temp",
    drop_temporary: "DROP TABLE",
    delete_from: "DELETE FROM",
};

pub struct Postgres(Server);

struct PostgresEngine {
    server: Server,
    client: Client,
    bookkeeping: Bookkeeping,
    /// Foreign keys and ordinary triggers are off.
    is_replica: bool,
    lock: SessionLock<Client>,
    /// Its writes are marked with a replication origin.
    has_origin: bool,
    /// The name of that origin, if this is an extra writer.
    extra_origin: Option<String>,
    money_scale: u8,
    deferred_checks: Vec<deferred::DeferredCheck>,
    prepared: prepared::Prepared,
    searches: locate::Searches,
    /// Parked tables that have no statistics yet.
    unanalyzed: Vec<FeedId>,
}

impl Postgres {
    pub fn new(server: Server) -> Self {
        Self(server)
    }
}

impl fmt::Display for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[async_trait]
impl Connector for Postgres {
    fn capabilities(&self) -> Capabilities {
        Capabilities::TABLES
    }

    async fn connect(&self, subscription: &str) -> Result<Box<dyn Subscriber>, Problem> {
        PostgresEngine::connect(&self.0, subscription).await.map(SqlSubscriber::boxed)
    }
}

impl PostgresEngine {
    async fn connect(server: &Server, subscription: &str) -> Result<Self, Problem> {
        let client = open(server).await?;
        let money_scale = client.unusual_money_scale().await?;
        // Without the right, tables that need it are refused one by one, and the others work.
        let is_replica = match client.batch_execute("SET session_replication_role = replica").await {
            Err(error) if error.is_transient() => return Err(error),
            switched => switched.is_ok(),
        };
        Ok(Self {
            server: server.clone(),
            client,
            bookkeeping: Bookkeeping::new(subscription),
            is_replica,
            lock: SessionLock::None,
            has_origin: false,
            extra_origin: None,
            deferred_checks: Vec::new(),
            money_scale: money_scale.unwrap_or(USUAL_SCALE),
            prepared: prepared::Prepared::default(),
            searches: locate::Searches::default(),
            unanalyzed: Vec::new(),
        })
    }

    /// The table at `place`, as INSERT and COPY name it.
    fn table(&self, feed: &Feed, place: Place) -> String {
        match place {
            Place::Target => qualified(&feed.target.name),
            Place::Stage => format!("walrace.{}", self.bookkeeping.side_name(feed, place)),
            Place::Parked | Place::Scratch => format!("pg_temp.{}", self.bookkeeping.side_name(feed, place)),
        }
    }

    /// The same, as other statements name it.
    fn scope(&self, feed: &Feed, place: Place) -> String {
        if place == Place::Target { scope(&feed.target) } else { self.table(feed, place) }
    }

    /// Users' code expects the search path of its role. Walrace's own statements run under a pinned one.
    async fn with_users_path<T>(
        &self,
        wanted: bool,
        work: impl Future<Output = Result<T, Problem>>,
    ) -> Result<T, Problem> {
        if !wanted {
            return work.await;
        }
        self.loosen_path().await?;
        let done = work.await;
        // In a transaction that has failed this fails too, and the rollback pins the path.
        let pinned = self.pin_path().await;
        done.and_then(|done| pinned.map(|()| done))
    }

    async fn loosen_path(&self) -> Result<(), Problem> {
        self.client.batch_execute(LOOSEN_PATH).await
    }

    async fn pin_path(&self) -> Result<(), Problem> {
        self.client.batch_execute(PIN_PATH).await
    }
}

/// Whether writing a feed's rows, to its target or to a side table, can run code of the user's.
fn runs_users_code(feed: &Feed) -> bool {
    feed.target.triggered || feed.target.calls_functions
}

async fn open(server: &Server) -> Result<Client, Problem> {
    let client = Client::open(server, "walrace apply").await?;
    client.batch_execute(SETTINGS).await?;
    Ok(client)
}

fn qualified(name: &TargetName) -> String {
    quote_qualified(&name.schema, &name.name)
}

/// Tables that inherit from the target have feeds of their own. Its partitions do not.
fn scope(target: &Target) -> String {
    format!("{}{}", if target.partitioned { "" } else { "ONLY " }, qualified(&target.name))
}

/// ` (a, b)`, or nothing for a table with no columns.
fn column_list(names: &[String]) -> String {
    if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) }
}
