//! What the log has said of each table so far, and which records bring it up to date. No I/O.
//!
//! There are two sources. A relation message comes at exactly the right place in the stream, but has only names and
//! types. A reading of the catalog has everything, but was taken shortly before its place in the stream.

mod activity;
mod doubt;
mod first_row;
mod gained_rows;
mod hidden_routes;
mod labels;
mod lost_rows;
mod new_file;
mod old_values;
mod partitions;
mod places;
mod relation;
mod replacement;
mod replay;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use walrace_distribution::CatalogCounts;
use walrace_event::{Ancestor, Body, JOINED, Table, TableId, Upstream};
use walrace_postgres::pgoutput::Relation;
use walrace_schema::{GainedRows, LostRows};

use self::activity::Activity;
use self::doubt::{Comparison, Evidence};
use self::first_row::FirstRow;
pub(crate) use self::labels::LabelWatch;
use self::labels::{FormerLabel, NewNames};
use crate::catalog::{PlacesByType, Published, Reading, Storage, TableLookup, VersionStamps};
use crate::fact::fact;
use crate::probe::{Probes, RowDigest};

pub(crate) struct Baseline {
    tables: BTreeMap<TableId, LoggedTable>,
    /// The tables that the stream has changed here, each with the transaction that did. A reading that cannot see that
    /// transaction is too old for the table.
    observed: HashMap<TableId, u32>,
    changed: BTreeSet<TableId>,
    activity: Activity,
    horizon: Option<u32>,
    /// What the server's statistics should come to, if readings have seen every change to a publication's members.
    expected_counts: Option<[CatalogCounts; 2]>,
}

/// Kept in the state topic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LoggedTable {
    table: Arc<Table>,
    column_types: Vec<(u32, i32)>,
    /// As of the last reading. A table that only the stream has shown has none.
    #[serde(rename = "marks")]
    stamps: Option<VersionStamps>,
    /// The table's leaves that are known to hold no row.
    #[serde(default)]
    empty: BTreeSet<TableId>,
    /// The first row of each leaf that the stream has written to, and no reading has seen yet.
    #[serde(default)]
    first_rows: BTreeMap<TableId, FirstRow>,
    /// Some leaf's bounds have been erased since the last reading. Only the first erasure is stored at once, so after a
    /// restart no leaf's bounds are trusted.
    #[serde(default)]
    has_erased_bounds: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    former_labels: Vec<FormerLabel>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    new_names: NewNames,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    label_places: PlacesByType,
    /// Transactions below this were open at the last reading, and may have been prepared before a crash or failover.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replayed_below: Option<u32>,
    /// The stream has brought this transaction's truncate, and no reading has seen it yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    truncated_by: Option<u32>,
}

#[derive(Debug, Default)]
pub(crate) struct Update {
    pub(crate) records: Vec<Body>,
    /// The reading was too old for some table, so another is needed.
    pub(crate) stale: bool,
    /// A partition may have been attached or detached.
    pub(crate) repartitioned: bool,
}

impl Baseline {
    pub(crate) fn new(
        mut tables: BTreeMap<TableId, LoggedTable>,
        horizon: Option<u32>,
        expected_counts: Option<[CatalogCounts; 2]>,
    ) -> Self {
        let unsure = tables.values_mut().filter(|known| known.has_erased_bounds).flat_map(|known| &mut known.stamps);
        unsure.flat_map(|stamps| &mut stamps.storage).for_each(|storage| storage.bounds.clear());
        let (observed, changed, activity) = Default::default();
        Self { tables, observed, changed, activity, horizon, expected_counts }
    }

    /// The definition of a table that the baseline `describes`, or has just observed.
    pub(crate) fn table(&self, table: TableId) -> &Table {
        &self.tables[&table].table
    }

    /// As the log last gave them.
    pub(crate) fn definitions(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tables.values().map(|known| &known.table)
    }

    pub(crate) fn describes(&self, relation: &Relation) -> bool {
        self.tables.get(&relation.id).is_some_and(|known| relation::matches(relation, known))
    }

    /// The message's names that the table's last definition lacks, or none if there is no such definition.
    pub(crate) fn new_column_names<'a>(&self, relation: &'a Relation) -> Vec<&'a str> {
        let Some(known) = self.tables.get(&relation.id) else { return Vec::new() };
        let names = relation.columns.iter().map(|column| &*column.name);
        names.filter(|name| known.table.carried().all(|column| column.name != *name)).collect()
    }

    pub(crate) fn has_partitions(&self) -> bool {
        self.tables.values().any(LoggedTable::involves_partitions)
    }

    /// Takes in a relation message from transaction `xid`, with the help of the catalog as it is now.
    pub(crate) fn observe(&mut self, relation: &Relation, present: &TableLookup, xid: u32) -> Vec<Body> {
        let last = self.tables.get(&relation.id);
        let (known, certain) = relation::merge(relation, last, present, xid);
        let is_ambiguous =
            last.is_some_and(|last| replacement::is_possible(relation, last, &known.table, present, xid));
        if !is_ambiguous && self.describes(relation) {
            return Vec::new();
        }
        let mut records = vec![Body::Definition(known.table.clone())];
        if last.is_some() && !certain || is_ambiguous {
            let reason = match present.is_before_commit {
                true => "its columns changed in a transaction that was still waiting for a synchronous standby",
                false => "its columns changed more than once before capture could look",
            };
            records.push(doubt(&known.table, reason));
        }
        self.observed.insert(relation.id, xid);
        self.changed.insert(relation.id);
        self.tables.insert(relation.id, known);
        records
    }

    /// Takes in the table's present ancestors, before a change by transaction `xid`. A lost ancestor can wait for the
    /// next reading, but a new one may decide how a mapping masks that change.
    pub(crate) fn observe_ancestors(
        &mut self,
        table: TableId,
        ancestors: Option<&[Ancestor]>,
        xid: u32,
    ) -> Option<Body> {
        let known = self.tables.get_mut(&table)?;
        let Some(ancestors) = ancestors else {
            let reason = "it may have gained a parent or other columns in a transaction that was still waiting for a synchronous standby";
            return Some(doubt(&known.table, reason));
        };
        let is_known = |now: &Ancestor| {
            known.table.facts.ancestors.iter().any(|last| (&last.schema, &last.name) == (&now.schema, &now.name))
        };
        if ancestors.iter().all(is_known) {
            return None;
        }
        Arc::make_mut(&mut known.table).facts.ancestors = ancestors.to_vec();
        self.observed.insert(table, xid);
        self.changed.insert(table);
        Some(Body::Definition(known.table.clone()))
    }

    /// Takes in further sources of a table's rows, which transaction `xid` has announced.
    pub(crate) fn observe_upstream(
        &mut self,
        table: TableId,
        mut upstream: BTreeSet<Upstream>,
        xid: u32,
    ) -> Option<Body> {
        let known = self.tables.get_mut(&table)?;
        upstream.extend(known.table.facts.upstream.iter().cloned());
        if upstream.len() == known.table.facts.upstream.len() {
            return None;
        }
        Arc::make_mut(&mut known.table).facts.upstream = upstream.into_iter().collect();
        self.observed.insert(table, xid);
        self.changed.insert(table);
        Some(Body::Definition(known.table.clone()))
    }

    /// For a table that the baseline `describes`.
    pub(crate) fn label_watch(&self, table: TableId) -> LabelWatch {
        LabelWatch::of(&self.tables[&table])
    }

    /// Notes that transaction `xid` wrote a label of the enum `of` under a name that the last reading lacks.
    pub(crate) fn observe_label(&mut self, table: TableId, of: u32, name: String, xid: u32) {
        if self.tables.get_mut(&table).is_some_and(|known| labels::note(&mut known.new_names, of, name, xid)) {
            self.changed.insert(table);
        }
    }

    /// Whether `observe_row` needs to hear of the table's changes.
    pub(crate) fn watches_rows_of(&self, root: TableId) -> bool {
        self.tables.get(&root).is_some_and(|known| !known.first_rows.is_empty())
    }

    pub(crate) fn observe_row(&mut self, root: TableId, xid: u32, old: Option<RowDigest>, new: Option<RowDigest>) {
        for first in self.tables.get_mut(&root).into_iter().flat_map(|known| known.first_rows.values_mut()) {
            if first.observe(xid, old, new) {
                self.changed.insert(root);
            }
        }
    }

    /// Notes a relation message, which comes before the first change to a table or partition.
    pub(crate) fn observe_name(&mut self, table: TableId) {
        self.activity.note_name(table);
    }

    /// Notes that transaction `xid` changes rows of the table.
    pub(crate) fn observe_write(&mut self, table: TableId, xid: u32) {
        self.activity.note_write(table, xid);
        if self.tables.get_mut(&table).is_some_and(|known| known.empty.remove(&table)) {
            self.activity.note_first_write(table, xid);
            self.changed.insert(table);
        }
    }

    pub(crate) fn observe_truncate(&mut self, table: TableId, xid: u32) {
        self.activity.note_truncate(table, xid);
        if self.tables.get_mut(&table).is_some_and(|known| known.truncated_by.replace(xid).is_none()) {
            self.changed.insert(table);
        }
    }

    /// Notes a partition that has rows in the log, so that the next reading raises a doubt if it has gone. Returns whether
    /// the partition is new.
    pub(crate) fn observe_leaf(&mut self, root: TableId, leaf: TableId, xid: u32, row: Option<RowDigest>) -> bool {
        let has_leaf = |stamps: &VersionStamps| stamps.storage.iter().any(|storage| storage.table == leaf);
        let Some(known) = self.tables.get_mut(&root) else { return false };
        self.activity.note_announcement(leaf, xid);
        if known.erase_bounds(leaf) && !std::mem::replace(&mut known.has_erased_bounds, true) {
            self.changed.insert(root);
        }
        if known.empty.remove(&leaf) {
            self.activity.note_first_write(leaf, xid);
            self.changed.insert(root);
        }
        match &mut known.stamps {
            Some(stamps) if has_leaf(stamps) => return false,
            Some(stamps) => {
                stamps.storage.push(Storage { table: leaf, filenode: Storage::UNKNOWN_FILE, ..Storage::default() });
                known.first_rows.extend(row.map(|digest| (leaf, FirstRow::WrittenOnce { xid, digest })));
                self.activity.note_first_write(leaf, xid);
                self.observed.insert(root, xid);
                self.changed.insert(root);
            }
            None => {}
        }
        // The leaf's changes used to go under another table's name, so that table has left the publication.
        for (id, known) in self.tables.iter_mut().filter(|(id, _)| **id != root) {
            if let Some(stamps) = known.stamps.as_mut().filter(|stamps| has_leaf(stamps)) {
                stamps.routes.clear();
                self.observed.insert(*id, xid);
                self.changed.insert(*id);
            }
        }
        true
    }

    /// Notes links of a new partition that are known to be the first that their tables have had.
    pub(crate) fn observe_first_links(&mut self, leaf: TableId, links: Vec<u32>) {
        self.activity.note_first_links(leaf, links);
    }

    /// Takes in a reading of the catalog, whose place in the stream is that of transaction `marker`.
    pub(crate) fn compare(&mut self, reading: &Reading, probes: &Probes, marker: u32) -> Update {
        self.observed.retain(|_, xid| !reading.visibility.sees(*xid));
        let mut update = Update { stale: !self.observed.is_empty(), ..Update::default() };
        // Removals come first, because another table may be taking over the name.
        let gone =
            |id: &TableId, _: &mut LoggedTable| !reading.tables.contains_key(id) && !self.observed.contains_key(id);
        for (id, known) in self.tables.extract_if(.., gone) {
            update.records.push(Body::Removed(Box::new(known.table.table_name())));
            update.repartitioned |= known.involves_partitions();
            self.changed.insert(id);
        }
        // A reading that is too old for some table must neither account for a change to the members nor raise its
        // doubt.
        let hidden = match update.stale {
            true => Default::default(),
            false => hidden_routes::find(&mut self.expected_counts, &reading.members),
        };
        let evidence = Evidence { reading, probes, marker, activity: &self.activity, horizon: self.horizon, hidden };
        for (id, now) in reading.tables.iter().filter(|(id, _)| !self.observed.contains_key(id)) {
            let last = self.tables.get(id);
            let is_changed = |last: &LoggedTable| {
                last.table != now.table
                    || last.stamps.as_ref() != Some(&now.stamps)
                    || !last.new_names.is_empty()
                    || last.former_labels.iter().any(|label| label.has_lapsed(&reading.visibility))
                    || last.replayed_below != replay::still_open_below(Some(last), now, reading)
            };
            if last.is_none_or(is_changed) || hidden.overlaps(now.overridable_by) {
                let known = update.advance_table(last, now, &evidence);
                self.tables.insert(*id, known);
                self.changed.insert(*id);
            }
        }
        self.activity.note_labels(reading, marker);
        if !update.stale {
            self.activity.forget_before(*self.horizon.insert(reading.visibility.horizon()));
        }
        update
    }

    /// The last reading that was recent enough for every table saw all the transactions below this.
    pub(crate) fn horizon(&self) -> Option<u32> {
        self.horizon
    }

    pub(crate) fn expected_counts(&self) -> Option<[CatalogCounts; 2]> {
        self.expected_counts
    }

    pub(crate) fn stamps(&self) -> impl Iterator<Item = (TableId, &VersionStamps)> {
        self.tables.iter().filter_map(|(id, known)| Some((*id, known.stamps.as_ref()?)))
    }

    pub(crate) fn schema_of(&self, table: TableId) -> Option<&str> {
        self.tables.get(&table).map(|known| &*known.table.schema)
    }

    /// The tables to store or forget since the last call.
    pub(crate) fn take_changed(&mut self) -> Vec<(TableId, Option<LoggedTable>)> {
        std::mem::take(&mut self.changed).into_iter().map(|id| (id, self.tables.get(&id).cloned())).collect()
    }
}

impl Update {
    /// Adds the records that take one table from `last` to `now`.
    fn advance_table(&mut self, last: Option<&LoggedTable>, now: &Published, evidence: &Evidence<'_>) -> LoggedTable {
        let comparison = last.and_then(|last| Some(Comparison { evidence, last, before: last.stamps.as_ref()?, now }));
        let table =
            comparison.as_ref().and_then(Comparison::with_old_values).map_or_else(|| now.table.clone(), Arc::new);
        if last.is_none_or(|last| last.table != table) {
            self.records.push(Body::Definition(table.clone()));
        }
        let mut empty = evidence.empty_leaves(now, last);
        let reason = match &comparison {
            Some(comparison) => comparison.reason_to_doubt().inspect(|_| match lost_rows::find(comparison, &empty) {
                Some(lost) => self.records.push(fact(LostRows::FACT, &lost)),
                None => {
                    self.records.extend(gained_rows::find(comparison).map(|gained| fact(GainedRows::FACT, &gained)));
                    empty.clear()
                }
            }),
            // Every snapshot follows a reading, so a subscriber that has copied the table passes over this.
            None => Some(JOINED),
        };
        self.records.extend(reason.map(|reason| doubt(&table, reason)));
        self.repartitioned |= reason.is_some() && now.stamps.involve_partitions(table.id)
            || comparison.as_ref().is_some_and(Comparison::is_repartitioned);
        let (column_types, mut stamps) = (now.column_types.clone(), now.stamps.clone());
        let is_unseen = |xid| !evidence.reading.visibility.sees(xid);
        for leaf in &mut stamps.storage {
            if evidence.activity.last_announcement(leaf.table).is_some_and(is_unseen) {
                leaf.bounds.clear();
            }
        }
        LoggedTable {
            table,
            column_types,
            stamps: Some(stamps),
            empty,
            former_labels: comparison.as_ref().map(Comparison::former_labels).unwrap_or_default(),
            new_names: comparison.as_ref().map(Comparison::names_to_keep).unwrap_or_default(),
            label_places: now.label_places.clone(),
            replayed_below: replay::still_open_below(last, now, evidence.reading),
            truncated_by: last.and_then(|last| last.truncated_by).filter(|xid| is_unseen(*xid)),
            ..LoggedTable::default()
        }
    }
}

impl LoggedTable {
    /// Returns whether the leaf had any bounds.
    fn erase_bounds(&mut self, leaf: TableId) -> bool {
        let storage = self.stamps.iter_mut().flat_map(|stamps| &mut stamps.storage).find(|it| it.table == leaf);
        storage.is_some_and(|storage| !std::mem::take(&mut storage.bounds).is_empty())
    }

    fn involves_partitions(&self) -> bool {
        self.stamps.as_ref().is_some_and(|stamps| stamps.involve_partitions(self.table.id))
    }
}

pub(crate) fn doubt(table: &Table, reason: &str) -> Body {
    Body::Doubt { table: Box::new(table.table_name()), reason: reason.to_owned() }
}
