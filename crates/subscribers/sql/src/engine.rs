//! What a SQL engine has to supply.

use std::str::FromStr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use tokio_util::sync::CancellationToken;
use walrace_event::{Code, Op, Problem, Table, TableId, Timestamp, Value};
use walrace_plan::ledger::Stored;
use walrace_plan::{Edit, Feed, Found, Lookup, Place};
use walrace_subscriber::{Differences, Savepoints, Tables, fenced};
use walrace_transform::Statement;

use crate::dialect::Dialect;

pub trait Engine: Database + Rows + SideTables + Tables + Savepoints {}

impl<T: Database + Rows + SideTables + Tables + Savepoints> Engine for T {}

/// A query's row, with each value as text.
pub type TextRow = Vec<Option<String>>;

/// The subscription's row in the bookkeeping, as far as this connection knows it.
#[derive(Clone, Default)]
pub struct Bookkeeping {
    pub subscription: String,
    /// Zero until the lease is sought.
    pub id: i32,
    /// Once it holds the lease.
    pub(crate) epoch: Option<i64>,
    /// As it was when the lease was taken, or as the last commit wrote it, on any connection under the lease.
    pub(crate) progress: Arc<Mutex<String>>,
}

/// Transactions, the lease's lock, and statements on Walrace's own tables.
#[async_trait]
pub trait Database: Send {
    fn dialect(&self) -> &'static Dialect;
    fn bookkeeping(&mut self) -> &mut Bookkeeping;
    /// Each `?` takes a value, as the type that its place calls for. Returns how many rows it found.
    async fn execute(&mut self, sql: &str, values: &[Option<&str>]) -> Result<u64, Problem>;
    async fn query(&mut self, sql: &str, values: &[Option<&str>]) -> Result<Vec<TextRow>, Problem>;
    /// The most bytes that one statement may carry.
    fn most_bytes(&self) -> usize;
    /// Walrace's own tables whose names go on like this after the dialect's prefix, as statements name them.
    async fn own_tables(&mut self, start: &str) -> Result<Vec<String>, Problem>;
    /// What would keep Walrace from creating its bookkeeping and these tables.
    async fn obstacles(&mut self, new: &[&Table]) -> Result<Vec<Problem>, Problem>;

    async fn has_bookkeeping(&mut self) -> Result<bool, Problem>;
    /// Creates whichever of the tables may be created, and the subscription's row unless it `has_row`.
    async fn register(&mut self, has_row: bool) -> Result<(), Problem>;
    /// Is shown the ledger whenever that has been read.
    fn note_ledger(&mut self, _stored: &Stored) {}

    /// Takes the lock that chooses the lease's holder, if it is free, and ends what the last holder left running.
    async fn try_lock(&mut self, id: i32) -> Result<bool, Problem>;
    async fn is_locked(&mut self, id: i32) -> Result<bool, Problem>;
    /// Fails if the lock has been lost.
    fn require_lock(&self) -> Result<(), Problem> {
        if self.lock_lost().is_some_and(|lost| lost.is_cancelled()) { Err(fenced()) } else { Ok(()) }
    }
    /// Fires when it is, if the lock has a connection.
    fn lock_lost(&self) -> Option<CancellationToken> {
        None
    }
    /// What the lock's holder is waiting for, if that can be seen.
    async fn holders_obstacle(&mut self, _id: i32) -> Result<Option<String>, Problem> {
        Ok(None)
    }

    /// As in `Subscriber`.
    async fn extra_writer(&mut self, _number: usize) -> Result<Option<Box<dyn Engine>>, Problem> {
        Ok(None)
    }
    async fn close(&mut self) -> Result<(), Problem> {
        Ok(())
    }

    async fn begin(&mut self) -> Result<(), Problem>;
    /// As in `Comparison`.
    async fn begin_frozen(&mut self) -> Result<(), Problem>;
    async fn commit(&mut self, durable: bool) -> Result<(), Problem>;
    /// Does nothing outside a transaction. Parked rows go with it.
    async fn rollback(&mut self) -> Result<(), Problem>;
    /// Begins a transaction that may drop Walrace's tables, during which no other subscription can register.
    async fn begin_removal(&mut self) -> Result<(), Problem>;
    /// Commits it, and removes what only this engine keeps for the subscription.
    async fn end_removal(&mut self, id: i32) -> Result<(), Problem>;
}

/// Rows are laid out by `feed.table`. A value that the engine cannot hold exactly is an error.
#[async_trait]
pub trait Rows: Send {
    /// One step's worth of edits, never none. Returns how many rows it found and wrote, changed or not.
    async fn write_edits(
        &mut self,
        feed: &Feed,
        place: Place,
        operation: Operation,
        edits: &[Edit],
    ) -> Result<u64, Problem>;
    /// Looks up each edit's old row, and compares its guarded columns with the new row, if the edit has one.
    async fn probe(&mut self, feed: &Feed, place: Place, edits: &[Edit]) -> Result<Vec<Found>, Problem>;
    /// `write_edits` for each, in order. Returns each one's count, or the first that failed.
    async fn write_sets(&mut self, sets: &[Set<'_>]) -> Result<Vec<u64>, (usize, Problem)> {
        let mut counts = Vec::new();
        for (at, Set { feed, operation, edits }) in sets.iter().enumerate() {
            counts.push(self.write_edits(feed, Place::Target, *operation, edits).await.map_err(|error| (at, error))?);
        }
        Ok(counts)
    }
    /// The same for `probe`.
    async fn probe_sets(&mut self, sets: &[Set<'_>]) -> Result<Vec<Vec<Found>>, (usize, Problem)> {
        self.probe_each(sets).await
    }
    /// The same, one after another.
    async fn probe_each(&mut self, sets: &[Set<'_>]) -> Result<Vec<Vec<Found>>, (usize, Problem)> {
        let mut found = Vec::new();
        for (at, set) in sets.iter().enumerate() {
            found.push(self.probe(set.feed, Place::Target, set.edits).await.map_err(|error| (at, error))?);
        }
        Ok(found)
    }
    /// Single statements in order, without waiting for each. Returns each one's count, or the first that failed.
    async fn replay(&mut self, statements: &[Replay<'_>]) -> Result<Vec<u64>, (usize, Problem)>;
    /// Inserts a snapshot's COPY text as it is, if the engine can. False if it has to be parsed and written instead.
    async fn load_text(&mut self, _feed: &Feed, _place: Place, _chunks: &[Bytes]) -> Result<bool, Problem> {
        Ok(false)
    }
}

/// Side tables, and the pieces of the statements that go between a target `t` and a side table `s`.
#[async_trait]
pub trait SideTables {
    /// Makes an empty one, in place of any that was there.
    async fn open_side(&mut self, feed: &Feed, side: Place) -> Result<(), Problem>;
    /// Gives a loaded one the feed's side index and statistics, unless it has had them from the start.
    async fn index_side(&mut self, _feed: &Feed, _side: Place) -> Result<(), Problem> {
        Ok(())
    }
    /// Runs a statement that may write to the feed's target. Returns how many rows it found.
    async fn run_for(&mut self, feed: &Feed, sql: &str) -> Result<u64, Problem>;
    async fn select_text(&mut self, sql: &str) -> Result<Vec<TextRow>, Problem>;
    /// Makes a target that has no key hold each row as often as the stage does, or without `delete` at least as often.
    async fn reconcile_keyless(&mut self, feed: &Feed, delete: bool) -> Result<Differences, Problem>;

    /// As FROM names it.
    fn table_sql(&mut self, feed: &Feed, place: Place) -> String;
    /// All of an INSERT that comes before its query.
    fn insert_sql(&mut self, feed: &Feed, place: Place, columns: &[String]) -> Result<String, Problem>;
    /// Gives these columns of the target the stage's values, in the pairs of rows that meet the condition.
    fn update_sql(&mut self, feed: &Feed, columns: &[String], condition: &str) -> Result<String, Problem>;
    /// True if `t` and `s` have the very same key. It can use the key's index.
    fn same_key_sql(&self, feed: &Feed, key: &Lookup) -> String;
    /// True unless `t` and `s` have the very same values in these columns, NULLs included.
    fn differs_sql(&self, feed: &Feed, columns: &[usize]) -> String;
    /// Values by which rows of `t` can be grouped, and which are equal only if all that is written is the same.
    fn image_sql(&self, feed: &Feed) -> Vec<String>;
    /// The start of these values of a row of `table`, for people to read.
    fn sample_sql(&self, table: &str, feed: &Feed, columns: &[usize]) -> String;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Insert,
    Update,
    Delete,
    /// Deletes all the old rows from the target, then inserts all the new ones, built on the old, into the given place.
    Move,
}

/// Inserts into a target, or deletes or plain updates of one that has a key.
pub struct Set<'a> {
    pub feed: &'a Feed,
    pub operation: Operation,
    pub edits: &'a [Edit],
}

pub enum Replay<'a> {
    /// An insert, or an update or delete of a target that has a key.
    Edit(&'a Feed, &'a Edit),
    /// A mapping's statement, with one argument for each of its parts that is not SQL. It must not end the transaction.
    Call(&'a Feed, &'a Statement, &'a [Argument]),
}

#[derive(Clone, Debug)]
pub enum Argument {
    /// The value of this column of `feed.table`, known.
    Column(usize, Value),
    Text(String),
    Time(Timestamp),
    Names(Vec<String>),
}

impl Bookkeeping {
    pub fn new(subscription: &str) -> Self {
        Self { subscription: subscription.to_owned(), ..Self::default() }
    }

    pub(crate) fn progress(&self) -> MutexGuard<'_, String> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A stage's name goes after the dialect's prefix. The others are temporary tables.
    pub fn side_name(&self, feed: &Feed, side: Place) -> String {
        match side {
            Place::Parked => format!("walrace_parked_{}", feed.suffix()),
            Place::Scratch => format!("walrace_scratch_{}", feed.suffix()),
            _ => format!("stage_{}_{}", self.id, feed.suffix()),
        }
    }

    /// How the names of the stages of a table's feeds start.
    pub fn stages_of(&self, table: TableId) -> String {
        format!("stage_{}_{table}_", self.id)
    }
}

impl Operation {
    pub fn of(op: Op) -> Self {
        [Self::Insert, Self::Update, Self::Delete][op as usize]
    }
}

/// An extra writer leaves a few of the `free` ones to the application, and to Walrace's commands.
pub fn require_spare_connection(free: i64) -> Result<(), Problem> {
    const LEFT_FREE: i64 = 4;
    let lack =
        || Problem::setup("the subscriber has no connection to spare", "raise the server's or the login's limit");
    (free > LEFT_FREE).then_some(()).ok_or_else(lack)
}

pub(crate) fn number<T: FromStr>(row: &TextRow, at: usize) -> Result<T, Problem> {
    let parsed = row.get(at).and_then(|text| text.as_ref()?.parse().ok());
    parsed.ok_or_else(|| Problem::new(Code::Rejected, "the subscriber's answer has an unexpected form"))
}
