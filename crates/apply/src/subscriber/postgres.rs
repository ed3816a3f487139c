//! A PostgreSQL subscriber.

mod alter;
mod books;
mod deferred;
mod describe;
mod fit;
mod flow;
mod input;
mod lease;
mod locks;
mod reconcile;
mod rows;
mod sequences;
mod stamps;
mod statement;
mod tables;

use std::collections::{BTreeSet, HashMap};

use tokio_postgres::Statement;
use walrace_postgres::{Connection, Server, quote_ident, quote_qualified};

use self::lease::Lease;
use super::{Place, Target, TargetName};
use crate::Error;
use crate::feed::{Feed, FeedId};
use crate::money::USUAL_SCALE;

/// Commits need not wait for the disk, since the position is in them. A batch reaches its rows by index however many
/// there are, and a join of a whole table with a batch must fit in memory.
const SETTINGS: &str = "SET synchronous_commit = off; SET random_page_cost = 1.1; SET work_mem = '32MB'; \
    SET max_parallel_workers_per_gather = 0; SET default_transaction_isolation = 'read committed'; \
    SET default_transaction_read_only = off; SET client_min_messages = warning";

pub(super) struct Postgres {
    server: Server,
    client: Connection,
    subscription: String,
    /// Foreign keys and ordinary triggers are off.
    is_replica: bool,
    lease: Lease,
    /// The progress as it was when the lease was taken, or as this connection has committed it since.
    progress: Option<String>,
    /// The targets whose constraints, defaults or indexes call functions of the user's.
    calling: BTreeSet<TargetName>,
    money_scale: u8,
    suspects: Vec<deferred::Suspect>,
    /// For ordered changes. Set-based statements are planned afresh, for the size of their batch.
    prepared: HashMap<String, Statement>,
    /// Parked tables that have no statistics yet.
    unanalyzed: Vec<FeedId>,
}

impl Postgres {
    pub(super) async fn connect(server: &Server, subscription: &str) -> Result<Self, Error> {
        let client = open(server).await?;
        let money_scale = client.unusual_money_scale().await?;
        // Without the right, tables that need it are refused one by one, and the others work.
        let is_replica = match client.batch_execute("SET session_replication_role = replica").await.map_err(Error::from)
        {
            Err(error) if error.is_transient() => return Err(error),
            switched => switched.is_ok(),
        };
        Ok(Self {
            server: server.clone(),
            client,
            subscription: subscription.to_owned(),
            is_replica,
            lease: Lease::default(),
            progress: None,
            calling: BTreeSet::new(),
            suspects: Vec::new(),
            money_scale: money_scale.unwrap_or(USUAL_SCALE),
            prepared: HashMap::new(),
            unanalyzed: Vec::new(),
        })
    }

    /// The table at `place`, as INSERT and COPY name it.
    fn table(&self, feed: &Feed, place: Place) -> String {
        match place {
            Place::Target => qualified(&feed.target.name),
            Place::Parked => format!("pg_temp.walrace_parked_{}", feed.suffix()),
            Place::Scratch => format!("pg_temp.walrace_scratch_{}", feed.suffix()),
            Place::Stage => format!("walrace.stage_{}_{}", self.lease.id(), feed.suffix()),
        }
    }

    /// The same, as other statements name it.
    fn scope(&self, feed: &Feed, place: Place) -> String {
        if place == Place::Target { scope(&feed.target) } else { self.table(feed, place) }
    }

    /// Whether writing a feed's rows, to its target or to a side table, can run code of the user's.
    fn runs_users_code(&self, feed: &Feed) -> bool {
        feed.target.triggered || self.calling.contains(&TargetName::of(&feed.table))
    }

    /// Users' code expects the search path of its role. Walrace's own statements run under a pinned one.
    async fn with_users_path<T, E>(&self, wanted: bool, work: impl Future<Output = Result<T, E>>) -> Result<T, Error>
    where
        Error: From<E>,
    {
        if !wanted {
            return Ok(work.await?);
        }
        self.loosen_path().await?;
        let done = work.await;
        // In a transaction that has failed this fails too, and the rollback pins the path.
        let pinned = self.pin_path().await;
        Ok(done?).and_then(|done| pinned.map(|()| done))
    }

    async fn loosen_path(&self) -> Result<(), Error> {
        Ok(self.client.batch_execute("SET search_path TO DEFAULT").await?)
    }

    async fn pin_path(&self) -> Result<(), Error> {
        Ok(self.client.batch_execute("SET search_path TO pg_catalog").await?)
    }
}

async fn open(server: &Server) -> Result<Connection, Error> {
    let client = server.connect("walrace apply").await?;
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

/// The quoted names of a row's columns.
fn names(feed: &Feed, columns: &[usize]) -> Vec<String> {
    columns.iter().map(|&at| quote_ident(&feed.column(at).name)).collect()
}

/// ` (a, b)`, or nothing for a table with no columns.
fn column_list(names: &[String]) -> String {
    if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) }
}
