//! A subscriber that passes changes on to topics, of which each key's last record stands for a row.

use std::sync::Arc;

use async_trait::async_trait;
use walrace_event::{Lsn, Problem, Sequence, Table, TableId};
use walrace_plan::Feed;
use walrace_plan::keys::KeySpace;

use crate::Differences;

/// Tables are as the mapping leaves them.
#[async_trait]
pub trait Stream: Send {
    /// `None` if its records have no keys that another table's could be mistaken for.
    fn key_space(&self, table: &Table) -> Option<KeySpace>;
    /// Whether a deleted row leaves its topic, so that this can mirror the table.
    fn has_tombstones(&self, table: &Table) -> bool;
    /// Whether the next batch would end with a heartbeat.
    fn awaits_heartbeat(&self) -> bool;
    /// Why the feed's first record would be refused. Changes nothing.
    async fn refusal(&mut self, feed: &Feed) -> Result<Option<Problem>, Problem>;
    /// Why a later one may be.
    async fn hazard(&mut self, feed: &Feed) -> Result<Option<Problem>, Problem>;
    /// Why a topic of this published table may lose a value that was sent since its last copy. It needs the lease.
    async fn loss(&mut self, source: &Table) -> Result<Option<Problem>, Problem>;
    /// Within the open transaction, sends a tombstone for each key of these feeds that the snapshot at the LSN did not
    /// bring. Returns the tables for which it may not, each with the reason.
    async fn sweep(&mut self, loads: &[(Arc<Feed>, Lsn)]) -> Result<Vec<(TableId, String)>, Problem>;

    /// Makes the feed an empty `Place::Scratch`, which takes a load, and then the writes of its redirected feed. None of
    /// what follows needs the lease.
    async fn open_scratch(&mut self, feed: &Feed) -> Result<(), Problem>;
    /// Reads the topics of the feeds that have a scratch place. They have every change before the record `settled`, and
    /// may have any later one.
    async fn read_back(&mut self, settled: Sequence) -> Result<(), Problem>;
    /// How what was read differs from the scratch place, with up to `samples` keys of each kind, and what is left out.
    async fn compare(&mut self, feed: &Feed, samples: usize) -> Result<(Differences, Vec<String>), Problem>;
}
