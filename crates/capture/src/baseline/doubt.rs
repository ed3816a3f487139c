//! Whether a table's rows may have changed between two readings with nothing in the stream. No I/O.
//!
//! A version stamp that changed is doubt, unless there is evidence that the change was harmless.

use std::collections::{BTreeSet, HashMap};

use walrace_event::{OPERATIONS_IN_DOUBT, TableId};

use super::LoggedTable;
use super::activity::Activity;
use crate::catalog::{Leaf, Published, Reading, Routes, Storage, VersionStamps};
use crate::probe::{LeafContents, OldestRow, Probes};

/// More transactions than can begin between a reading and its probes.
const XID_MARGIN: u32 = 1 << 26;

pub(super) const REWRITTEN: &str = "ALTER TABLE rewrote its rows";

/// What is known of the time since the last reading.
pub(super) struct Evidence<'a> {
    pub(super) reading: &'a Reading,
    pub(super) probes: &'a Probes,
    /// Every transaction that had written by the time of the reading is below this. The reading's `xmax` is no such
    /// bound, since it follows the last transaction to have ended.
    pub(super) marker: u32,
    pub(super) activity: &'a Activity,
    /// The last reading saw every transaction below this.
    pub(super) horizon: Option<u32>,
    /// The kinds of member that some publication gained and lost again between the readings.
    pub(super) hidden: Routes,
}

/// One table, at the last reading and now.
pub(super) struct Comparison<'a> {
    pub(super) evidence: &'a Evidence<'a>,
    pub(super) last: &'a LoggedTable,
    pub(super) before: &'a VersionStamps,
    pub(super) now: &'a Published,
}

impl Evidence<'_> {
    /// The leaves that hold no row at this place in the stream. A leaf with the same file and links as in `last` is not
    /// probed again.
    pub(super) fn empty_leaves(&self, now: &Published, last: Option<&LoggedTable>) -> BTreeSet<TableId> {
        let earlier = last.and_then(|last| last.stamps.as_ref()).map(by_leaf).unwrap_or_default();
        let is_empty = |storage: &&Storage| match earlier.get(&storage.table) {
            Some(before) if (before.filenode, &before.links) == (storage.filenode, &storage.links) => {
                last.is_some_and(|last| last.empty.contains(&storage.table))
            }
            _ => self.is_empty(now, storage.table),
        };
        // If inserts are not published, the stream would not show that a leaf has stopped being empty.
        let leaves = now.stamps.storage.iter().filter(|_| now.table.operations.insert);
        leaves.filter(is_empty).map(|storage| storage.table).collect()
    }

    pub(super) fn is_empty(&self, table: &Published, leaf: TableId) -> bool {
        let written_since = match table.partitioned {
            true => self.activity.is_named(leaf),
            false => self.activity.last_write(leaf).is_some_and(|xid| !self.reading.visibility.sees(xid)),
        };
        self.probes.contents.get(&leaf) == Some(&LeafContents::Empty) && !written_since
    }

    /// Whether the last reading may not have seen the transaction. A frozen row keeps its writer's id, which in time
    /// comes to look like one of the future.
    pub(super) fn is_recent(&self, xid: u32) -> bool {
        let age = |xid: u32| self.reading.visibility.xmax.wrapping_sub(xid);
        self.horizon.is_some_and(|horizon| age(xid) <= age(horizon))
    }

    pub(super) fn oldest_row(&self, leaf: TableId) -> Option<&OldestRow> {
        if let Some(LeafContents::Rows(oldest)) = self.probes.contents.get(&leaf) { Some(oldest) } else { None }
    }

    /// A row from before the last reading, which no rewrite or truncation since would have left.
    pub(super) fn surviving_row(&self, leaf: TableId) -> Option<&OldestRow> {
        let horizon = self.horizon?;
        let span = self.reading.visibility.xmax.wrapping_sub(horizon).saturating_add(XID_MARGIN);
        self.oldest_row(leaf).filter(|row| row.written_by.wrapping_sub(horizon) > span)
    }
}

impl Comparison<'_> {
    pub(super) fn reason_to_doubt(&self) -> Option<&'static str> {
        self.reason_besides(&BTreeSet::new())
    }

    /// A reason to doubt the table, leaving aside what happened to the `excused` leaves.
    pub(super) fn reason_besides(&self, excused: &BTreeSet<TableId>) -> Option<&'static str> {
        let (last, before, after) = (&self.last.table, self.before, &self.now.stamps);
        if before.publication.as_ref().is_some_and(|stamp| self.evidence.reading.publication.changed_unseen(stamp)) {
            return Some(OPERATIONS_IN_DOUBT);
        }
        let kept = before.routes.iter().filter(|route| after.routes.contains(route)).count();
        let replaced = kept < before.routes.len() && kept < after.routes.len();
        if kept == 0 || replaced || last.row_filter != self.now.table.row_filter {
            return Some("it left the publication and joined again, or its row filter or column list changed");
        }
        if self.evidence.hidden.overlaps(self.now.overridable_by) {
            return Some("a publication gained and lost a member unseen, which may have changed its row filter");
        }
        if last.defect.is_some() && self.now.table.defect.is_none() {
            return Some("its replica identity was too narrow, or a partition was outside the stream");
        }
        let is_reshaped =
            |(id, fields): &(u32, Vec<i32>)| after.composites.iter().any(|now| now.0 == *id && now.1 != *fields);
        if before.composites.iter().any(is_reshaped) {
            return Some("a composite type in its columns gained or lost an attribute");
        }
        let of_files = || if self.now.partitioned { self.partitions(excused) } else { self.own_file() };
        let reason = self.reason_to_doubt_labels().or_else(of_files);
        let lost = || self.added_columns().any(|column| self.lost_old_value(column));
        reason.or_else(|| lost().then_some("it was rewritten after a column was added, before capture could look"))
    }

    pub(super) fn with_new_file(&self) -> impl Iterator<Item = (&Storage, &Storage, &Leaf)> {
        let earlier = by_leaf(self.before);
        let pairs =
            self.now.storage().filter_map(move |(after, leaf)| Some((*earlier.get(&after.table)?, after, leaf)));
        pairs.filter(|(before, after, _)| ![Storage::UNKNOWN_FILE, after.filenode].contains(&before.filenode))
    }

    /// The transactions that wrote a column's catalog row since the last reading.
    pub(super) fn column_writers(&self) -> impl Iterator<Item = u32> {
        self.now.stamps.columns.iter().filter(|column| !self.before.columns.contains(column)).map(|(_, xid)| *xid)
    }
}

pub(super) fn by_leaf(stamps: &VersionStamps) -> HashMap<TableId, &Storage> {
    stamps.storage.iter().map(|storage| (storage.table, storage)).collect()
}
