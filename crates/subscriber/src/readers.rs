//! What a subscriber has for its readers' sake. No row waits for any of it, and no lasting failure here is a stop.

use async_trait::async_trait;
use walrace_event::{Index, Problem, Table};
use walrace_plan::{Target, TargetName, View};

/// Each is called in a transaction that has written nothing, and returns whether it changed the table.
#[async_trait]
pub trait Indexes: Send {
    /// Does nothing if the engine has no counterpart of it. It changes no column.
    async fn add_index(&mut self, target: &Target, table: &Table, index: &Index) -> Result<bool, Problem>;
    /// Drops the copy of an index, if it is still there. A column that the table has lost has an empty name.
    async fn drop_index(&mut self, target: &Target, index: &Index) -> Result<bool, Problem>;
}

/// For an engine without partitions. It knows its own views by a mark, and touches no other object.
#[async_trait]
pub trait Views: Send {
    /// Makes these the subscription's views, or without `run` only looks. Returns a problem for each that is not so.
    async fn set_views(&mut self, views: &[View], run: bool) -> Result<Vec<Problem>, Problem>;
    /// Makes way for a table. False if the name is not that of one of the subscription's views.
    async fn drop_view(&mut self, name: &TargetName) -> Result<bool, Problem>;
}

/// For an engine with partitions.
#[async_trait]
pub trait Partitions: Send {
    /// The tables whose rows show through `parent`, or `None` if that is no table. It does not look below the `known`.
    async fn parts_of(&mut self, parent: &TargetName, known: &[TargetName])
    -> Result<Option<Vec<TargetName>>, Problem>;
}
