//! What differs between subscribers. Planning, bounded updates and conflicts are written once, above these traits.

mod domain;
mod flat;
mod kafka;
mod mysql;
mod postgres;
mod pulse;
mod skipped;
mod sqlite;
mod stamp;
mod target;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tokio_util::sync::CancellationToken;
use walrace_distribution::Distribution;
use walrace_event::{Counter, Inflow, Lsn, Op, Table, TableId, TableName, Timestamp, Upstream, Value};
use walrace_postgres::Server;
use walrace_transform::Statement;

pub use self::kafka::{Registry, Topics};
pub(crate) use self::stamp::{Stamp, Stamped};
pub(crate) use self::target::{Target, TargetColumn, TargetIndex, TargetName};
use crate::evolve::Alteration;
use crate::feed::Feed;
use crate::plan::{Edit, Step};
use crate::{Differences, Error};

/// Where a subscription writes.
#[derive(Clone, Debug)]
pub struct Destination(Engine);

#[derive(Clone, Debug)]
enum Engine {
    Postgres(Box<Server>),
    Mysql(mysql::Server),
    Sqlite(PathBuf),
    Kafka(Arc<Topics>),
}

impl Destination {
    /// Relative paths in the URL start at `folder`.
    pub fn parse(url: &str, folder: &Path) -> Result<Self, Error> {
        if mysql::Server::accepts(url) {
            return Ok(Self(Engine::Mysql(mysql::Server::parse(url, folder)?)));
        }
        if let Some(path) = url.strip_prefix("sqlite:") {
            return Ok(Self(Engine::Sqlite(sqlite::parse(path, folder)?)));
        }
        if url.split_once("://").is_some_and(|(scheme, _)| is_foreign(scheme)) {
            let remedy = "start it with postgres://, mysql:// or sqlite:, or in the configuration with kafka://";
            return Err(Error::unfit("this is not the URL of a database that Walrace can write to", remedy));
        }
        Ok(Self(Engine::Postgres(Box::new(Server::parse(url)?.relative_to(folder)))))
    }

    pub fn kafka(topics: Topics) -> Self {
        Self(Engine::Kafka(Arc::new(topics)))
    }

    /// Whether it passes changes on, and keeps no rows.
    pub fn is_journal(&self) -> bool {
        matches!(self.0, Engine::Kafka(_))
    }

    pub fn postgres(&self) -> Option<&Server> {
        if let Engine::Postgres(server) = &self.0 { Some(server) } else { None }
    }

    pub(crate) fn start_lsn(&self) -> Option<Lsn> {
        if let Engine::Kafka(topics) = &self.0 { topics.start_lsn } else { None }
    }

    /// `subscription` is the name under which its bookkeeping is kept.
    pub(crate) async fn connect(&self, subscription: &str, log: &Distribution) -> Result<Box<dyn Subscriber>, Error> {
        match &self.0 {
            Engine::Postgres(server) => Ok(Box::new(postgres::Postgres::connect(server, subscription).await?)),
            Engine::Mysql(server) => Ok(Box::new(mysql::Mysql::connect(server, subscription).await?)),
            Engine::Sqlite(path) => Ok(Box::new(sqlite::Sqlite::connect(path, subscription)?)),
            Engine::Kafka(topics) => Ok(Box::new(kafka::KafkaSubscriber::connect(topics, subscription, log)?)),
        }
    }
}

fn is_foreign(scheme: &str) -> bool {
    !scheme.contains('=') && !scheme.to_ascii_lowercase().starts_with("postgres")
}

/// Without its password.
impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Engine::Postgres(server) => server.fmt(f),
            Engine::Mysql(server) => server.fmt(f),
            Engine::Sqlite(path) => write!(f, "sqlite:{}", path.display()),
            Engine::Kafka(topics) => write!(f, "{topics:?}"),
        }
    }
}

pub(crate) trait Subscriber: Books + Tables + Rows + Send {}

impl<T: Books + Tables + Rows + Send> Subscriber for T {}

/// The lease, transactions, and the subscription's own records.
#[async_trait]
pub(crate) trait Books {
    /// Takes the lease if it is free, and shuts out its last holder. It is held until the subscriber is dropped.
    async fn try_lease(&mut self) -> Result<bool, Error>;
    async fn is_leased(&mut self) -> Result<bool, Error>;
    /// Fires if the lease's connection ends or falls silent. An engine whose every call is bounded has no need of it.
    fn lease_lost(&self) -> Option<CancellationToken> {
        None
    }
    /// Needs no lease, and creates nothing.
    async fn stored(&mut self) -> Result<Stored, Error>;

    /// What the subscriber's other subscriptions have stored under this key of their ledgers, each with its name. Needs no
    /// lease, and creates nothing. With `lock`, which is for use in a transaction, it sees all that is committed, and
    /// any other subscription that asks for the same key with `lock` waits until that transaction has ended.
    async fn entries_of_others(&mut self, key: &str, lock: bool) -> Result<Vec<(String, String)>, Error>;

    /// Tells a capture of the subscriber's database where its tables' rows come from, within the open transaction.
    async fn announce(&mut self, _inflows: &[Inflow]) -> Result<(), Error> {
        Ok(())
    }

    /// What the holder of the lease is waiting for on the subscriber, if that can be seen from outside.
    async fn obstacle(&mut self) -> Result<Option<String>, Error> {
        Ok(None)
    }

    /// Each table's stamp, or `None` if it is missing, given the one that it had. A table that had none is accepted as it
    /// is. For use in a transaction.
    async fn stamps(&mut self, tables: &[(Stamped, Option<String>)]) -> Result<Vec<Option<Stamp>>, Error> {
        Ok(tables.iter().map(|_| None).collect())
    }

    async fn begin(&mut self) -> Result<(), Error>;
    /// Begins a transaction, without the lease, that sees the bookkeeping and every target as they are at one moment,
    /// writes only to scratch tables, and holds up no writer. It ends with `rollback`.
    async fn begin_frozen(&mut self) -> Result<(), Error>;
    /// Commits with `changes`, unless the lease has passed on. A commit that is not `durable` may be lost in a crash,
    /// position and all, and is then applied again.
    async fn commit(&mut self, changes: &Stored, durable: bool) -> Result<(), Error>;
    /// Does nothing outside a transaction. Parked rows go with it.
    async fn rollback(&mut self) -> Result<(), Error>;
    async fn savepoint(&mut self) -> Result<(), Error>;
    /// Ends the newest savepoint, and undoes its work unless told to `keep` it.
    async fn end_savepoint(&mut self, keep: bool) -> Result<(), Error>;

    /// Needs no lease.
    async fn place_order(&mut self, order: &str) -> Result<(), Error>;
    /// Fails with `Fenced` if the lease is lost.
    async fn has_orders(&mut self) -> Result<bool, Error>;
    /// Removes the orders, oldest first, within the open transaction.
    async fn take_orders(&mut self) -> Result<Vec<String>, Error>;
    async fn record_skips(&mut self, skips: &[Skip]) -> Result<(), Error>;
    /// Removes all that Walrace keeps for this subscription, and nothing of the user's.
    async fn forget(&mut self) -> Result<(), Error>;
}

/// DDL. It is asked for inside transactions. An engine whose DDL commits runs it on another connection, and fails with
/// `Rejection::InUse` if the open transaction has touched the table.
#[async_trait]
pub(crate) trait Tables {
    /// Fails if the table is there but Walrace cannot write to it as it must.
    async fn describe(&mut self, name: &TargetName) -> Result<Option<Target>, Error>;
    /// Each way in which a capture of the subscriber's database might read the rows that are written to this table.
    async fn captured_as(&mut self, _name: &TargetName) -> Result<Vec<Upstream>, Error> {
        Ok(Vec::new())
    }

    /// The tables that a crash of the subscriber empties.
    async fn unlogged(&mut self) -> Result<Vec<TargetName>, Error> {
        Ok(Vec::new())
    }

    /// The decimal places that the subscriber's users take `money` to have.
    fn money_scale(&self) -> u8 {
        crate::money::USUAL_SCALE
    }

    /// What would keep Walrace from creating its bookkeeping and these tables.
    async fn obstacles(&mut self, missing: &[&Table]) -> Result<Vec<Error>, Error>;
    async fn exists(&mut self, name: &TargetName) -> Result<bool, Error>;
    async fn has_rows(&mut self, target: &Target) -> Result<bool, Error>;
    /// With its schema and types. The indexes may wait for `create_indexes`, which follows the load.
    async fn create(&mut self, table: &Table) -> Result<(), Error>;
    async fn create_indexes(&mut self, table: &Table) -> Result<(), Error>;
    /// Runs a mapping's `create` script, which may have several statements.
    async fn run_script(&mut self, script: &str) -> Result<(), Error>;
    /// Returns the DDL that makes these alterations, having run it if told to `run` it. `table` is what they lead to.
    async fn alter(
        &mut self,
        target: &Target,
        table: &Table,
        alterations: &[Alteration],
        run: bool,
    ) -> Result<Vec<String>, Error>;
    /// Tells the engine that the table's size has changed a great deal.
    async fn analyze(&mut self, name: &TargetName) -> Result<(), Error>;

    /// Makes an empty side table, in place of any that was there.
    async fn open_side(&mut self, feed: &Feed, side: Place) -> Result<(), Error>;
    /// Drops the stages of all of a table's feeds, now or as the transaction commits.
    async fn drop_stages(&mut self, table: TableId) -> Result<(), Error>;
    /// Gives a loaded scratch table the feed's side index, so that changes can be applied to it. Returns its name.
    async fn adopt_scratch(&mut self, feed: &Feed) -> Result<TargetName, Error>;

    /// Makes the counters give values beyond the publisher's, and never lowers one. Returns a line about each.
    async fn advance(&mut self, counters: &[Counter]) -> Result<Vec<String>, Error>;
}

/// Rows are laid out by `feed.table`. A value that the engine cannot hold exactly is an error.
#[async_trait]
pub(crate) trait Rows {
    /// A subscriber that keeps no rows takes a plan's steps as they are.
    fn journal(&mut self) -> Option<&mut dyn Journal> {
        None
    }
    /// One step's worth of edits, never none. Returns how many rows it found and wrote, changed or not.
    async fn write(&mut self, feed: &Feed, place: Place, action: Action, edits: &[Edit]) -> Result<u64, Error>;
    /// Looks up each edit's old row, and compares its guarded columns with the new row, if the edit has one.
    async fn probe(&mut self, feed: &Feed, place: Place, edits: &[Edit]) -> Result<Vec<Found>, Error>;
    /// Single statements in order, without waiting for each. Returns each one's count, or the first that failed.
    async fn replay(&mut self, statements: &[Replay<'_>]) -> Result<Vec<u64>, (usize, Error)>;
    /// Empties the tables, and no others.
    async fn truncate(&mut self, targets: &[&Target]) -> Result<(), Error>;
    /// Inserts a snapshot's COPY text as it is, if the engine can. False if it has to be parsed and written instead.
    async fn load_text(&mut self, _feed: &Feed, _place: Place, _chunks: &[Bytes]) -> Result<bool, Error> {
        Ok(false)
    }
    /// Inserts the parked rows into the target, and drops their side table.
    async fn unpark(&mut self, feed: &Feed) -> Result<(), Error>;
    /// Writes to the target only what differs from the stage. Rows that the stage lacks go only if told to `delete`.
    async fn reconcile(&mut self, feed: &Feed, delete: bool) -> Result<Differences, Error>;
    /// How the target differs from the scratch table, with up to `samples` keys of each kind.
    async fn compare(&mut self, feed: &Feed, samples: usize) -> Result<Differences, Error>;
}

#[async_trait]
pub(crate) trait Journal: Send {
    async fn append(&mut self, steps: Vec<Step>) -> Result<(), Error>;
}

/// A subscription's bookkeeping, or a change to it. An entry with no value is to be removed.
#[derive(Debug, Default)]
pub(crate) struct Stored {
    pub(crate) progress: Option<String>,
    pub(crate) entries: Vec<(String, Option<String>)>,
}

/// A change that was passed over.
pub(crate) struct Skip {
    pub(crate) lsn: Lsn,
    pub(crate) commit_time: Timestamp,
    pub(crate) table: TableName,
    pub(crate) op: &'static str,
    pub(crate) before: Option<serde_json::Value>,
    pub(crate) after: Option<serde_json::Value>,
    pub(crate) reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Target,
    /// Rows that wait for the end of a transaction which is written in parts. They may share a key, so they are found
    /// by their whole identity. Temporary.
    Parked,
    /// A snapshot's rows, on their way to being reconciled. It survives a restart.
    Stage,
    /// A snapshot's rows, for `verify` to compare. Temporary, and written outside any transaction.
    Scratch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Insert,
    Update,
    Delete,
    /// Deletes all the old rows from the target, then inserts all the new ones, built on the old, into the given place.
    Move,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Found {
    Missing,
    /// The edit changes no guarded column.
    Still,
    Moving,
}

pub(crate) enum Replay<'a> {
    /// An insert, or an update or delete of a target that has a key.
    Edit(&'a Feed, &'a Edit),
    /// A mapping's statement, with one argument for each of its parts that is not SQL. It must not end the transaction.
    Call(&'a Feed, &'a Statement, &'a [Argument]),
}

#[derive(Clone, Debug)]
pub(crate) enum Argument {
    /// The value of this column of `feed.table`, known.
    Column(usize, Value),
    Text(String),
    Time(Timestamp),
    Names(Vec<String>),
}

/// From rows of a key and a value, in which the progress has no key.
impl FromIterator<(Option<String>, Option<String>)> for Stored {
    fn from_iter<T: IntoIterator<Item = (Option<String>, Option<String>)>>(rows: T) -> Self {
        let mut stored = Self::default();
        for (key, value) in rows {
            match key {
                None => stored.progress = value,
                Some(key) => stored.entries.push((key, value)),
            }
        }
        stored
    }
}

impl Action {
    pub(crate) fn of(op: Op) -> Self {
        [Self::Insert, Self::Update, Self::Delete][op as usize]
    }
}
