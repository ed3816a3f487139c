//! Which transactions have written to which tables, as far as this session's stream has shown. This only ever serves as
//! evidence that a change is harmless, so forgetting it costs a doubt at worst.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use walrace_event::TableId;

use crate::catalog::{Reading, Visibility};

const WRITES_KEPT: usize = 1 << 17;

#[derive(Default)]
pub(super) struct Activity {
    /// By transaction, so that the oldest is the first to be forgotten.
    writes: BTreeSet<(u32, TableId)>,
    last_write: HashMap<TableId, u32>,
    last_truncate: HashMap<TableId, u32>,
    /// The tables whose last change was a truncate.
    emptied: HashSet<TableId>,
    /// The tables that have had a relation message. Nothing else shows a write to a partition, since its changes carry
    /// the root's name.
    named: HashSet<TableId>,
    /// The last transaction in which a partition was announced before a change under its root's name.
    last_announcement: HashMap<TableId, u32>,
    /// The first transaction to write to a table that was empty, or to a new partition.
    first_write: HashMap<TableId, u32>,
    /// Those links of a new partition that were their tables' first, at some time after that write.
    first_links: HashMap<TableId, Vec<u32>>,
    /// By a label's id and the transaction that last wrote it: the marker of the first reading to show that.
    labels_shown: HashMap<(u32, u32), u32>,
    /// The last reading was this session's, so no write since has been missed.
    is_whole: bool,
}

impl Activity {
    pub(super) fn note_write(&mut self, table: TableId, xid: u32) {
        if self.writes.len() == WRITES_KEPT {
            self.writes.pop_first();
        }
        self.writes.insert((xid, table));
        self.last_write.insert(table, xid);
        self.emptied.remove(&table);
    }

    pub(super) fn note_truncate(&mut self, table: TableId, xid: u32) {
        self.last_truncate.insert(table, xid);
        self.emptied.insert(table);
    }

    pub(super) fn note_name(&mut self, table: TableId) {
        self.named.insert(table);
    }

    pub(super) fn note_announcement(&mut self, leaf: TableId, xid: u32) {
        self.last_announcement.insert(leaf, xid);
    }

    pub(super) fn note_first_write(&mut self, leaf: TableId, xid: u32) {
        self.first_write.insert(leaf, xid);
    }

    pub(super) fn note_first_links(&mut self, leaf: TableId, links: Vec<u32>) {
        self.first_links.insert(leaf, links);
    }

    pub(super) fn note_labels(&mut self, reading: &Reading, marker: u32) {
        let shown = |version| (version, self.labels_shown.get(&version).copied().unwrap_or(marker));
        self.labels_shown = reading.changed_labels().map(shown).collect();
    }

    /// Forgets what a reading has accounted for.
    pub(super) fn forget_before(&mut self, horizon: u32) {
        let is_recent = |_: &TableId, xid: &mut u32| !Visibility::precedes(*xid, horizon);
        self.writes.retain(|(xid, _)| !Visibility::precedes(*xid, horizon));
        self.last_write.retain(is_recent);
        self.last_truncate.retain(is_recent);
        self.emptied.retain(|table| self.last_truncate.contains_key(table));
        self.last_announcement.retain(is_recent);
        self.first_write.retain(is_recent);
        self.first_links.retain(|leaf, _| self.first_write.contains_key(leaf));
        self.is_whole = true;
    }

    /// Whether a reading showed this version of a label before transaction `xid` began to write.
    pub(super) fn was_shown_before(&self, version: (u32, u32), xid: u32) -> bool {
        self.labels_shown.get(&version).is_some_and(|marker| !Visibility::precedes(xid, *marker))
    }

    pub(super) fn wrote(&self, table: TableId, xid: u32) -> bool {
        self.writes.contains(&(xid, table))
    }

    pub(super) fn may_have_written(&self, table: TableId) -> bool {
        !self.is_whole || self.last_write.contains_key(&table)
    }

    pub(super) fn last_write(&self, table: TableId) -> Option<u32> {
        self.last_write.get(&table).copied()
    }

    pub(super) fn last_truncate(&self, table: TableId) -> Option<u32> {
        self.last_truncate.get(&table).copied()
    }

    pub(super) fn is_emptied(&self, table: TableId) -> bool {
        self.emptied.contains(&table)
    }

    pub(super) fn is_named(&self, table: TableId) -> bool {
        self.named.contains(&table)
    }

    pub(super) fn last_announcement(&self, leaf: TableId) -> Option<u32> {
        self.last_announcement.get(&leaf).copied()
    }

    pub(super) fn first_write(&self, leaf: TableId) -> Option<u32> {
        self.first_write.get(&leaf).copied()
    }

    pub(super) fn is_first_link(&self, leaf: TableId, link: u32) -> bool {
        self.first_links.get(&leaf).is_some_and(|links| links.contains(&link))
    }
}
