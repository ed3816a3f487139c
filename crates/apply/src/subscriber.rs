//! What differs between SQL engines. Planning, bounded updates and conflicts are written once, above this trait.

mod postgres;

use std::fmt;
use std::path::Path;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use walrace_event::{Lsn, Op, Table, TableId, TableName, Timestamp};
use walrace_postgres::Server;

use crate::Error;
use crate::feed::Feed;
use crate::plan::Edit;

/// Where a subscription writes.
#[derive(Clone, Debug)]
pub struct Destination(Server);

impl Destination {
    /// Relative paths in the URL start at `folder`.
    pub fn parse(url: &str, folder: &Path) -> Result<Self, Error> {
        Ok(Self(Server::parse(url)?.relative_to(folder)))
    }

    /// `subscription` is the name under which its bookkeeping is kept.
    pub(crate) async fn connect(&self, subscription: &str) -> Result<Box<dyn Subscriber>, Error> {
        Ok(Box::new(postgres::Postgres::connect(&self.0, subscription).await?))
    }
}

/// Without its password.
impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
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
    /// Needs no lease, and creates nothing.
    async fn stored(&mut self) -> Result<Stored, Error>;

    async fn begin(&mut self) -> Result<(), Error>;
    /// Commits with `changes`, unless the lease has passed on. A commit that is not `durable` may be lost in a crash,
    /// position and all, and is then applied again.
    async fn commit(&mut self, changes: &Stored, durable: bool) -> Result<(), Error>;
    async fn rollback(&mut self) -> Result<(), Error>;
    async fn savepoint(&mut self) -> Result<(), Error>;
    /// Ends the newest savepoint, and undoes its work unless told to `keep` it.
    async fn end_savepoint(&mut self, keep: bool) -> Result<(), Error>;

    async fn place_order(&mut self, order: &str) -> Result<(), Error>;
    async fn has_orders(&mut self) -> Result<bool, Error>;
    /// Removes the orders, oldest first, within the open transaction.
    async fn take_orders(&mut self) -> Result<Vec<String>, Error>;
    async fn record_skips(&mut self, skips: &[Skip]) -> Result<(), Error>;
    /// Removes all that Walrace keeps for this subscription, and nothing of the user's.
    async fn forget(&mut self) -> Result<(), Error>;
}

#[async_trait]
pub(crate) trait Tables {
    /// Fails if the table is there but Walrace cannot write to it as it must.
    async fn describe(&mut self, name: &TargetName) -> Result<Option<Target>, Error>;
    /// What would keep Walrace from creating its bookkeeping and these tables.
    async fn obstacles(&mut self, missing: &[&Table]) -> Result<Vec<Error>, Error>;
    async fn exists(&mut self, name: &TargetName) -> Result<bool, Error>;
    async fn has_rows(&mut self, target: &Target) -> Result<bool, Error>;
    /// With its schema and types, and without indexes.
    async fn create(&mut self, name: &TargetName, table: &Table) -> Result<(), Error>;
    async fn create_indexes(&mut self, name: &TargetName, table: &Table) -> Result<(), Error>;
    async fn rename(&mut self, from: &TargetName, to: &TargetName) -> Result<(), Error>;
    /// Tells the engine that the table's size has changed a great deal.
    async fn analyze(&mut self, name: &TargetName) -> Result<(), Error>;
    /// Makes an empty side table, in place of any that was there.
    async fn open_side(&mut self, feed: &Feed, side: Place) -> Result<(), Error>;
    async fn drop_stage(&mut self, table: TableId) -> Result<(), Error>;
}

#[async_trait]
pub(crate) trait Rows {
    /// One statement's worth of edits. Returns how many rows it changed.
    async fn write(&mut self, feed: &Feed, place: Place, action: Action, edits: &[Edit]) -> Result<u64, Error>;
    /// Looks up each edit's old row, and compares its guarded columns with the new row, if the edit has one.
    async fn probe(&mut self, feed: &Feed, place: Place, edits: &[Edit]) -> Result<Vec<Found>, Error>;
    /// Single-row statements in order, without waiting for each. Returns each one's count, or the first that failed.
    async fn replay(&mut self, edits: &[(&Feed, &Edit)]) -> Result<Vec<u64>, (usize, Error)>;
    /// Empties the tables, and no others.
    async fn truncate(&mut self, targets: &[&Target]) -> Result<(), Error>;
    /// Inserts rows of a snapshot. Returns how many there were.
    async fn load(&mut self, feed: &Feed, place: Place, chunks: &[Bytes]) -> Result<u64, Error>;
    /// Inserts the parked rows into the target, and drops their side table.
    async fn unpark(&mut self, feed: &Feed) -> Result<(), Error>;
    /// Writes to the target only what differs from the stage. Rows that the stage lacks go only if told to `delete`.
    async fn reconcile(&mut self, feed: &Feed, delete: bool) -> Result<Reconciled, Error>;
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
    /// Rows that wait for the end of a transaction which is written in parts.
    Parked,
    /// A snapshot's rows, on their way to being reconciled.
    Stage,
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

#[derive(Debug, Default)]
pub(crate) struct Reconciled {
    pub(crate) inserted: u64,
    pub(crate) updated: u64,
    pub(crate) deleted: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TargetName {
    pub(crate) schema: String,
    pub(crate) name: String,
}

/// A subscriber table.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub(crate) name: TargetName,
    pub(crate) partitioned: bool,
    pub(crate) columns: Vec<TargetColumn>,
    /// The indexes on plain columns that cover every row, the primary key first.
    pub(crate) indexes: Vec<TargetIndex>,
    /// Triggers fire for replicated changes.
    pub(crate) triggered: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct TargetColumn {
    pub(crate) name: String,
    /// The type as declared, as declared without its modifier, and with domains resolved.
    pub(crate) type_name: String,
    pub(crate) bare_type: String,
    pub(crate) base_type: String,
    pub(crate) not_null: bool,
    pub(crate) has_default: bool,
    pub(crate) generated: bool,
    /// An insert may give it a value and an update may not.
    pub(crate) fixed: bool,
    /// A change to it can collide with another row's value.
    pub(crate) guarded: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct TargetIndex {
    /// Each column's name, and the equality operator that the index serves.
    pub(crate) columns: Vec<(String, String)>,
    pub(crate) primary: bool,
    pub(crate) unique: bool,
    /// It may hold duplicates until the transaction ends.
    pub(crate) deferrable: bool,
}

impl TargetName {
    /// The table that a published table feeds.
    pub(crate) fn of(table: &Table) -> Self {
        Self { schema: table.schema.clone(), name: table.name.clone() }
    }
}

impl fmt::Display for TargetName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        TableName { id: 0, schema: self.schema.clone(), name: self.name.clone() }.fmt(f)
    }
}

impl Action {
    pub(crate) fn of(op: Op) -> Self {
        [Self::Insert, Self::Update, Self::Delete][op as usize]
    }
}
