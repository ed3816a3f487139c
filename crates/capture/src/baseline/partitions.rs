//! Whether a published root may have gained or lost rows through what happened to its partitions. No I/O.

use std::collections::{BTreeSet, HashSet};

use walrace_event::{Column, TableId};

use super::doubt::{Comparison, REWRITTEN, by_leaf};
use crate::catalog::{Leaf, Storage, Visibility};
use crate::probe::LeafContents;

impl Comparison<'_> {
    /// Whether a partition came or went.
    pub(super) fn is_repartitioned(&self) -> bool {
        let later = by_leaf(&self.now.stamps);
        self.before.storage.iter().any(|leaf| !later.contains_key(&leaf.table)) || self.has_attached_leaf()
    }

    fn has_attached_leaf(&self) -> bool {
        let earlier = by_leaf(self.before);
        self.now.storage().any(|(after, leaf)| self.is_attached(earlier.get(&after.table).copied(), after, leaf))
    }

    /// Whether the leaf may have come by `ATTACH PARTITION` since it was as `before`.
    fn is_attached(&self, before: Option<&Storage>, after: &Storage, leaf: &Leaf) -> bool {
        self.attachments(after, leaf).next().is_some() && before.is_none_or(|before| is_relinked(before, after))
    }

    /// The reason to doubt a published root, given what happened to its leaves.
    pub(super) fn partitions(&self, excused: &BTreeSet<TableId>) -> Option<&'static str> {
        let (earlier, later) = (by_leaf(self.before), by_leaf(&self.now.stamps));
        let was_empty = |leaf: &TableId| self.last.empty.contains(leaf);
        if earlier.keys().any(|leaf| !later.contains_key(leaf) && !was_empty(leaf) && !excused.contains(leaf)) {
            return Some("a partition was detached or dropped");
        }
        let known_links = self.known_links();
        let mut reason = None;
        for (after, leaf) in self.now.storage().filter(|(after, _)| !excused.contains(&after.table)) {
            let id = after.table;
            let before = earlier.get(&id).filter(|before| before.filenode != Storage::UNKNOWN_FILE);
            let is_truncated = self.is_truncated(before.copied(), after, leaf);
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
                None if is_empty || self.is_filled_by_stream(after, leaf, &known_links) => continue,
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
        if self.now.table.carried().any(has_old_value) && self.has_attached_leaf() {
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
    fn is_filled_by_stream(&self, storage: &Storage, leaf: &Leaf, known_links: &HashSet<u32>) -> bool {
        self.evidence.oldest_row(leaf.name.id).is_some_and(|row| {
            // A frozen link keeps its writer's id, which cannot be compared with a recent one.
            let is_old = |link: u32| self.evidence.horizon.is_some() && !self.evidence.is_recent(link);
            row.begins_file
                && self.evidence.activity.first_write(leaf.name.id) == Some(row.written_by)
                && self
                    .attachments(storage, leaf)
                    .all(|link| is_old(*link) || Visibility::precedes(*link, row.written_by))
                && !self.may_have_been_away(leaf, known_links)
                && leaf.has_linked_file(storage)
                && row.written_by != leaf.written_by
                && self.column_writers().all(|xid| xid != row.written_by)
        })
    }

    /// Whether a link may be newer than a write through the root that has a higher id. Ids are given as transactions
    /// begin to write, so an older one may have gone on to attach the table again.
    pub(super) fn may_have_been_away(&self, leaf: &Leaf, known_links: &HashSet<u32>) -> bool {
        let is_first = |link: u32| self.evidence.activity.is_first_link(leaf.name.id, link);
        leaf.adoptions.iter().any(|link| !known_links.contains(link) && !is_first(*link))
    }

    /// The transactions that the last reading showed to have linked any of the table's partitions.
    pub(super) fn known_links(&self) -> HashSet<u32> {
        self.before.storage.iter().flat_map(|storage| &storage.links).flatten().copied().collect()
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
