//! The columns that a target computes, and a feed that holds the publisher's values of them, for `verify`.
//!
//! A generated column depends only on its row's other values. So a row of the target that has the written values of one
//! in a snapshot must have its generated values too, whenever it was written. A row that has changed since the snapshot
//! matches none, and raises no alarm.

use std::sync::Arc;

use bytes::Bytes;
use walrace_event::{Code, Column, Problem, Table, copy};
use walrace_transform::Mapping;

use crate::feed::Feed;
use crate::mapped::{FeedId, MappedTable};
use crate::target::TargetColumn;

/// Keeps its scratch table apart from those of the mapping's entries.
const FIRST_ENTRY: usize = 1_000_000;

/// The same feed, but writing what its target computes as well. `None` if the target computes none of the feed's
/// columns. If the projection is the identity, the feed takes rows that end with the values of the source's [`unsent`]
/// columns.
pub fn with_computed(feed: &Feed) -> Result<Option<Feed>, Problem> {
    let is_computed = |name: &str| feed.target.column(name).is_some_and(|theirs| theirs.generated);
    if !feed.table.columns.iter().any(|column| is_computed(&column.name)) {
        return Ok(None);
    }
    let (mut source, mut projection, mut target) = (feed.source.clone(), feed.projection.clone(), feed.target.clone());
    target
        .columns
        .iter_mut()
        .for_each(|theirs| theirs.generated &= feed.table.columns.iter().all(|it| it.name != theirs.name));
    if projection.is_identity() {
        let carried = unsent(&feed.table).map(|column| Column { generated: None, key: false, ..column.clone() });
        let columns = feed.table.carried().cloned().chain(carried).collect();
        source = Arc::new(Table { columns, ..Table::clone(&feed.table) });
        let bound = Mapping::identity().bind(&source, &[], &[]).ok().and_then(|mut all| all.pop());
        projection = Arc::new(bound.ok_or_else(|| Problem::new(Code::Rejected, "its columns cannot be mapped"))?);
        // A column counts as generated so that nothing is written to it.
        for column in unsent(&feed.table).filter(|column| !is_computed(&column.name)) {
            target.columns.retain(|theirs| theirs.name != column.name);
            target.columns.push(TargetColumn { name: column.name.clone(), generated: true, ..TargetColumn::default() });
        }
    }
    let id = FeedId { entry: FIRST_ENTRY + feed.id.entry, ..feed.id };
    let mapped = MappedTable::for_side_table(id, source, projection, feed.operations);
    Feed::bind(&mapped, Some(target)).map(Some)
}

/// The generated columns that the publication does not send.
pub fn unsent(table: &Table) -> impl Iterator<Item = &Column> {
    table.columns.iter().filter(|column| column.generated.is_some())
}

/// A snapshot's rows without the values of the [`unsent`] columns. `None` if they have none.
pub fn without_unsent(source: &Table, chunk: &Bytes) -> Option<Bytes> {
    let (carried, is_tab) = (source.carried().count(), |byte: &u8| *byte == b'\t');
    if carried == source.columns.len() {
        return None;
    }
    let mut rows = Vec::with_capacity(chunk.len());
    for row in copy::rows(chunk) {
        let last = carried.checked_sub(1)?;
        let (end, _) = row.iter().enumerate().filter(|(_, byte)| is_tab(byte)).nth(last)?;
        rows.extend_from_slice(&row[..end]);
        rows.push(b'\n');
    }
    Some(rows.into())
}
