//! Whether a table's rows may have changed between two readings with nothing in the stream. No I/O.
//!
//! A version stamp that changed is doubt, unless there is evidence that the change was harmless.

use std::collections::{BTreeSet, HashMap, HashSet};

use walrace_event::{Column, OPERATIONS_IN_DOUBT, Table, TableId};

use super::LoggedTable;
use super::activity::Activity;
use crate::catalog::{Leaf, Published, Reading, Routes, Storage, VersionStamps, Visibility};
use crate::probe::{LeafContents, OldestRow, Probes};

/// More transactions than can begin between a reading and its probes.
const XID_MARGIN: u32 = 1 << 26;

const REWRITTEN: &str = "ALTER TABLE rewrote its rows";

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

    fn is_empty(&self, table: &Published, leaf: TableId) -> bool {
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

    fn oldest_row(&self, leaf: TableId) -> Option<&OldestRow> {
        if let Some(LeafContents::Rows(oldest)) = self.probes.contents.get(&leaf) { Some(oldest) } else { None }
    }

    /// A row from before the last reading, which no rewrite or truncation since would have left.
    fn surviving_row(&self, leaf: TableId) -> Option<&OldestRow> {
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

    /// The definition with the `missing_value` of its new columns taken from a probed row. A rewrite erases that value
    /// from the catalog. `None` if there is none to restore.
    pub(super) fn with_old_values(&self) -> Option<Table> {
        let mut table = None;
        for column in self.added_columns().filter(|column| self.logged(column).is_none()) {
            let Some(value @ Some(_)) = self.old_value(column) else { continue };
            let columns = &mut table.get_or_insert_with(|| Table::clone(&self.now.table)).columns;
            columns
                .iter_mut()
                .filter(|same| same.number == column.number)
                .for_each(|same| same.missing_value.clone_from(value));
        }
        table
    }

    /// Whether a partition came or went.
    pub(super) fn is_repartitioned(&self) -> bool {
        let (earlier, later) = (by_leaf(self.before), by_leaf(&self.now.stamps));
        let is_attached =
            |(storage, leaf): (&Storage, &Leaf)| self.is_attached(earlier.get(&storage.table).copied(), storage, leaf);
        earlier.keys().any(|leaf| !later.contains_key(leaf)) || self.now.storage().any(is_attached)
    }

    /// Whether the leaf may have come by `ATTACH PARTITION` since it was as `before`.
    fn is_attached(&self, before: Option<&Storage>, after: &Storage, leaf: &Leaf) -> bool {
        self.attachments(after, leaf).next().is_some() && before.is_none_or(|before| is_relinked(before, after))
    }

    /// The reason to doubt an ordinary table that has a new file.
    fn own_file(&self) -> Option<&'static str> {
        let (before, after, leaf) = self.with_new_file().next()?;
        let (operations, altered) = (self.now.table.operations, self.column_writers().next().is_some());
        // A table can be made unlogged and logged again, and that leaves no other trace in the catalog.
        let may_have_been_unlogged = !self.now.stamps.is_listed_by_name() && self.evidence.horizon.is_some();
        let harmless = match before.toast.zip(after.toast) {
            _ if !altered && !may_have_been_unlogged => true,
            Some((before, after)) => before == after,
            None => {
                self.is_truncated(before, after, leaf) && (operations.truncate || !altered)
                    || self.stream_explains_rows(leaf)
            }
        };
        let reason =
            if altered { REWRITTEN } else { "its rows were rewritten, and it may have been unlogged for a while" };
        (!harmless).then_some(reason)
    }

    /// Whether the leaf's new file is known to be one that `TRUNCATE` made.
    fn is_truncated(&self, before: &Storage, after: &Storage, leaf: &Leaf) -> bool {
        let is_streamed = self.now.table.operations.truncate && !self.now.partitioned;
        leaf.truncated
            && before.tablespace == after.tablespace
            && (!is_streamed || self.evidence.activity.may_have_truncated(after.table))
    }

    /// Whether an ordinary table's new file holds what the stream would have it hold.
    fn stream_explains_rows(&self, leaf: &Leaf) -> bool {
        let (Evidence { activity, probes, .. }, id) = (self.evidence, leaf.name.id);
        let operations = self.now.table.operations;
        let keeps_absent_rows = !operations.delete || !operations.truncate;
        let is_from_truncate = activity.last_truncate(id) == Some(leaf.written_by);
        match probes.contents.get(&id) {
            None => false,
            Some(LeafContents::Empty) => self.last.empty.contains(&id) || activity.is_emptied(id) || keeps_absent_rows,
            Some(_) if self.evidence.surviving_row(id).is_some() => true,
            Some(LeafContents::Rows(row)) if !activity.wrote(id, row.written_by) => false,
            // The transaction that made the file wrote the oldest row, as a rewrite would. Only a truncate excuses that.
            Some(LeafContents::Rows(row)) if row.written_by == leaf.written_by => {
                is_from_truncate && row.is_from_later_command && self.column_writers().next().is_none()
            }
            // Rewritten rows would begin the file. The row with the lowest id may have been written after them.
            Some(LeafContents::Rows(row)) => {
                let is_first_row = activity.first_write(id) == Some(row.written_by)
                    && row.is_from_first_command
                    && !self.may_be_replayed(row.written_by)
                    && (self.now.stamps.is_listed_by_name() || keeps_absent_rows);
                row.begins_file
                    && self.column_writers().all(|xid| xid == leaf.written_by)
                    && (is_first_row || is_from_truncate && !activity.wrote(id, leaf.written_by))
            }
        }
    }

    /// The reason to doubt a published root, given what happened to its leaves.
    fn partitions(&self, excused: &BTreeSet<TableId>) -> Option<&'static str> {
        let (earlier, later) = (by_leaf(self.before), by_leaf(&self.now.stamps));
        let was_empty = |leaf: &TableId| self.last.empty.contains(leaf);
        if earlier.keys().any(|leaf| !later.contains_key(leaf) && !was_empty(leaf) && !excused.contains(leaf)) {
            return Some("a partition was detached or dropped");
        }
        let known_links: HashSet<_> = self.before.storage.iter().flat_map(|storage| &storage.links).flatten().collect();
        let mut reason = None;
        for (after, leaf) in self.now.storage().filter(|(after, _)| !excused.contains(&after.table)) {
            let id = after.table;
            let before = earlier.get(&id).filter(|before| before.filenode != Storage::UNKNOWN_FILE);
            let is_truncated = before
                .map_or(leaf.truncated && after.tablespace == Some(0), |before| self.is_truncated(before, after, leaf));
            if self.may_be_truncated_in_place(after) && !self.was_truncated_with_root(leaf, is_truncated) {
                reason = Some("a partition may have been truncated by the transaction that created it");
            }
            let may_be_withheld =
                self.evidence.reading.server.overlooks_attach && self.is_attached(before.copied(), after, leaf);
            // `activity` does not survive a restart, but a stored first row still shows that the stream wrote to the
            // leaf.
            let is_empty =
                self.evidence.is_empty(self.now, id) && !self.last.first_rows.contains_key(&id) && !may_be_withheld;
            let attached = match before {
                Some(before) => is_relinked(before, after) && !(was_empty(&id) && is_empty),
                None if is_empty || self.is_filled_by_stream(after, leaf) => continue,
                None => self.attachments(after, leaf).any(|link| !known_links.contains(link)),
            };
            if attached {
                return Some("a partition was attached");
            }
            // A new table's filenode equals its OID, until it is truncated or rewritten.
            let harmless = after.filenode == before.map_or(id, |before| before.filenode)
                || was_empty(&id) && (is_empty || is_truncated)
                || self.evidence.surviving_row(id).is_some()
                || self.was_truncated_with_root(leaf, is_truncated);
            if !harmless {
                reason = Some("a partition was truncated or rewritten");
            }
        }
        // A new column's `missing_value` is taken from any of the leaves.
        let has_old_value =
            |column: &Column| column.number > self.before.last_column() && column.missing_value.is_some();
        let is_attached =
            |(after, leaf): (&Storage, &Leaf)| self.is_attached(earlier.get(&after.table).copied(), after, leaf);
        if self.now.table.carried().any(has_old_value) && self.now.storage().any(is_attached) {
            return Some("a column was added, and a partition attached that may have another default for it");
        }
        reason.map(|reason| if self.column_writers().next().is_some() { REWRITTEN } else { reason })
    }

    fn may_be_truncated_in_place(&self, leaf: &Storage) -> bool {
        let created_by = leaf.links.iter().flatten().last().copied();
        let found = self.evidence.probes.first_rows.get(&leaf.table);
        self.last.first_rows.get(&leaf.table).is_some_and(|first| !first.rules_out_truncate(created_by, found))
    }

    /// Whether the partition's file begins with the first row that the stream brought for it.
    fn is_filled_by_stream(&self, storage: &Storage, leaf: &Leaf) -> bool {
        self.evidence.oldest_row(leaf.name.id).is_some_and(|row| {
            let is_recent =
                |link: &&u32| self.evidence.horizon.is_none_or(|horizon| !Visibility::precedes(**link, horizon));
            let mut recent_links = self.attachments(storage, leaf).filter(is_recent);
            row.begins_file
                && self.evidence.activity.first_write(leaf.name.id) == Some(row.written_by)
                && recent_links.all(|link| Visibility::precedes(*link, row.written_by))
                && !self.may_have_been_away(leaf)
                && leaf.has_linked_file(storage)
                && row.written_by != leaf.written_by
                && self.column_writers().all(|xid| xid != row.written_by)
        })
    }

    /// Whether a link may be newer than a write through the root that has a higher id. Ids are given as transactions
    /// begin to write, so an older one may have gone on to detach the table and attach it again.
    pub(super) fn may_have_been_away(&self, leaf: &Leaf) -> bool {
        let is_known = |link: &u32| self.before.storage.iter().flat_map(|it| &it.links).any(|all| all.contains(link));
        let is_late = |link: &u32| leaf.late_adoptions.contains(link) || self.may_be_replayed(*link);
        leaf.adoptions.iter().any(|link| self.evidence.is_recent(*link) && is_late(link) && !is_known(link))
    }

    /// Whether a streamed truncate of the root explains the leaf's new file. Not if that transaction also wrote rows,
    /// since it could then have truncated the leaf alone, which the stream omits.
    fn was_truncated_with_root(&self, leaf: &Leaf, is_truncated: bool) -> bool {
        let (activity, root) = (self.evidence.activity, self.now.table.id);
        // On a busy server a truncate's files need not be numbered in a row, so `is_truncated` can miss it.
        let began_empty = is_truncated
            || self.evidence.probes.contents.get(&leaf.name.id) == Some(&LeafContents::Empty)
            || self
                .evidence
                .oldest_row(leaf.name.id)
                .is_some_and(|row| row.begins_file && activity.wrote(root, row.written_by));
        activity.last_truncate(root) == Some(leaf.written_by) && !activity.wrote(root, leaf.written_by) && began_empty
    }

    /// The columns that are new, and for which the catalog has no value of older rows.
    fn added_columns(&self) -> impl Iterator<Item = &Column> {
        let last = self.before.last_column();
        self.now.table.carried().filter(move |column| column.number > last && column.missing_value.is_none())
    }

    /// Whether the subscriber may have given older rows another value than they have.
    fn lost_old_value(&self, column: &Column) -> bool {
        let logged = self.logged(column).map(|logged| &logged.missing_value);
        match (self.old_value(column), logged) {
            (Some(value), logged) => logged.is_some_and(|logged| logged != value),
            (None, Some(Some(_))) => false,
            (None, _) => self.with_new_file().any(|(before, after, leaf)| {
                !self.is_truncated(before, after, leaf) && !self.last.empty.contains(&after.table)
            }),
        }
    }

    fn old_value(&self, column: &Column) -> Option<&Option<String>> {
        self.with_new_file()
            .find_map(|(_, after, _)| self.evidence.surviving_row(after.table)?.added.get(&column.number))
    }

    /// The column, if a relation message has brought it into the log already.
    fn logged(&self, column: &Column) -> Option<&Column> {
        self.last.table.columns.iter().find(|logged| logged.number == column.number)
    }

    fn with_new_file(&self) -> impl Iterator<Item = (&Storage, &Storage, &Leaf)> {
        let earlier = by_leaf(self.before);
        let pairs =
            self.now.storage().filter_map(move |(after, leaf)| Some((*earlier.get(&after.table)?, after, leaf)));
        pairs.filter(|(before, after, _)| ![Storage::UNKNOWN_FILE, after.filenode].contains(&before.filenode))
    }

    /// The transactions that wrote a column's catalog row since the last reading.
    fn column_writers(&self) -> impl Iterator<Item = u32> {
        self.now.stamps.columns.iter().filter(|column| !self.before.columns.contains(column)).map(|(_, xid)| *xid)
    }
}

pub(super) fn by_leaf(stamps: &VersionStamps) -> HashMap<TableId, &Storage> {
    stamps.storage.iter().map(|storage| (storage.table, storage)).collect()
}

/// Whether the partition, or an ancestor, was detached and attached again.
fn is_relinked(before: &Storage, after: &Storage) -> bool {
    match (&before.links, &after.links) {
        (Some(before), Some(after)) => before != after,
        (_, links) => {
            after.attached_by.is_some() && !links.iter().flatten().any(|link| Some(*link) == before.attached_by)
        }
    }
}
