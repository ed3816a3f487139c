//! What the log has said of each table so far, and which records bring it up to date. No I/O.
//!
//! News comes from two sides. A relation message is exact about its place in the stream, and says little. A reading of
//! the catalog says everything, about a moment shortly before its place in the stream.

mod activity;
mod doubt;
mod relation;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use walrace_event::{Body, Table, TableId};
use walrace_postgres::pgoutput::Relation;

use self::activity::Activity;
use self::doubt::{Comparison, Evidence};
use crate::catalog::{Glimpse, Marks, Published, Reading, Storage};
use crate::probe::Probes;

const UNKNOWN_FILE: u32 = 0;

pub(crate) struct Baseline {
    tables: BTreeMap<TableId, Known>,
    /// Tables that a relation message changed, with its transaction. A reading that cannot see it is older news.
    observed: HashMap<TableId, u32>,
    changed: BTreeSet<TableId>,
    activity: Activity,
    horizon: Option<u32>,
}

/// Kept in the state topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Known {
    table: Arc<Table>,
    column_types: Vec<(u32, i32)>,
    /// As of the last reading. A table that only the stream has shown has none.
    marks: Option<Marks>,
    /// Its leaves that are known to hold no row.
    #[serde(default)]
    empty: BTreeSet<TableId>,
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
    pub(crate) fn new(tables: BTreeMap<TableId, Known>, horizon: Option<u32>) -> Self {
        Self { tables, observed: HashMap::new(), changed: BTreeSet::new(), activity: Activity::default(), horizon }
    }

    /// The definition of a table that the baseline `describes`, or has just observed.
    pub(crate) fn table(&self, table: TableId) -> &Table {
        &self.tables[&table].table
    }

    pub(crate) fn describes(&self, relation: &Relation) -> bool {
        self.tables.get(&relation.id).is_some_and(|known| relation::matches(relation, known))
    }

    pub(crate) fn has_partitions(&self) -> bool {
        self.tables.values().any(Known::involves_partitions)
    }

    /// Takes in a relation message from transaction `xid`, with the help of the catalog as it is now.
    pub(crate) fn observe(&mut self, relation: &Relation, present: &Glimpse, xid: u32) -> Vec<Body> {
        let last = self.tables.get(&relation.id);
        let (known, certain) = relation::merge(relation, last, present, xid);
        let mut records = vec![Body::Definition(known.table.clone())];
        if last.is_some() && !certain {
            let reason = match present.too_early {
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

    /// Notes a relation message, which comes before the first change to a table or partition.
    pub(crate) fn observe_name(&mut self, table: TableId) {
        self.activity.note_name(table);
    }

    /// Notes that transaction `xid` changes rows of the table.
    pub(crate) fn observe_write(&mut self, table: TableId, xid: u32) {
        self.activity.note_write(table, xid);
        if self.tables.get_mut(&table).is_some_and(|known| known.empty.remove(&table)) {
            self.changed.insert(table);
        }
    }

    pub(crate) fn observe_truncate(&mut self, table: TableId, xid: u32) {
        self.activity.note_truncate(table, xid);
    }

    /// Notes a partition that has rows in the log, so that it is missed if it has gone by the next reading.
    pub(crate) fn observe_leaf(&mut self, root: TableId, leaf: TableId, xid: u32) {
        let has_leaf = |marks: &Marks| marks.storage.iter().any(|storage| storage.table == leaf);
        let Some(known) = self.tables.get_mut(&root) else { return };
        if known.empty.remove(&leaf) {
            self.activity.note_first_write(leaf, xid);
            self.changed.insert(root);
        }
        match &mut known.marks {
            Some(marks) if has_leaf(marks) => return,
            Some(marks) => {
                marks.storage.push(Storage { table: leaf, filenode: UNKNOWN_FILE, ..Storage::default() });
                self.activity.note_first_write(leaf, xid);
                self.observed.insert(root, xid);
                self.changed.insert(root);
            }
            None => {}
        }
        // Its changes went under another name than before, so the table that had them has left the publication.
        for (id, known) in self.tables.iter_mut().filter(|(id, _)| **id != root) {
            if let Some(marks) = known.marks.as_mut().filter(|marks| has_leaf(marks)) {
                marks.routes.clear();
                self.observed.insert(*id, xid);
                self.changed.insert(*id);
            }
        }
    }

    /// Takes in a reading of the catalog.
    pub(crate) fn compare(&mut self, reading: &Reading, probes: &Probes) -> Update {
        self.observed.retain(|_, xid| !reading.visibility.sees(*xid));
        let mut update = Update { stale: !self.observed.is_empty(), ..Update::default() };
        // Removals come first, because another table may be taking over the name.
        let gone = |id: &TableId, _: &mut Known| !reading.tables.contains_key(id) && !self.observed.contains_key(id);
        for (id, known) in self.tables.extract_if(.., gone) {
            update.records.push(Body::Removed(Box::new(known.table.table_name())));
            update.repartitioned |= known.involves_partitions();
            self.changed.insert(id);
        }
        let evidence = Evidence { reading, probes, activity: &self.activity, horizon: self.horizon };
        for (id, now) in reading.tables.iter().filter(|(id, _)| !self.observed.contains_key(id)) {
            let last = self.tables.get(id);
            if last.is_none_or(|last| last.table != now.table || last.marks.as_ref() != Some(&now.marks)) {
                let known = update.bring_up(last, now, &evidence);
                self.tables.insert(*id, known);
                self.changed.insert(*id);
            }
        }
        if !update.stale {
            self.activity.forget_before(*self.horizon.insert(reading.visibility.horizon()));
        }
        update
    }

    /// Every table is as a reading had it that saw all the transactions below this.
    pub(crate) fn horizon(&self) -> Option<u32> {
        self.horizon
    }

    pub(crate) fn marks(&self) -> impl Iterator<Item = (TableId, &Marks)> {
        self.tables.iter().filter_map(|(id, known)| Some((*id, known.marks.as_ref()?)))
    }

    pub(crate) fn schema_of(&self, table: TableId) -> Option<&str> {
        self.tables.get(&table).map(|known| &*known.table.schema)
    }

    /// The tables to store or forget since the last call.
    pub(crate) fn take_changed(&mut self) -> Vec<(TableId, Option<Known>)> {
        std::mem::take(&mut self.changed).into_iter().map(|id| (id, self.tables.get(&id).cloned())).collect()
    }
}

impl Update {
    /// Adds the records that take one table from `last` to `now`.
    fn bring_up(&mut self, last: Option<&Known>, now: &Published, evidence: &Evidence<'_>) -> Known {
        let comparison = last.and_then(|last| Some(Comparison { evidence, last, before: last.marks.as_ref()?, now }));
        let table =
            comparison.as_ref().and_then(Comparison::with_old_values).map_or_else(|| now.table.clone(), Arc::new);
        if last.is_none_or(|last| last.table != table) {
            self.records.push(Body::Definition(table.clone()));
        }
        let mut empty = evidence.empty_leaves(now, last);
        let reason = match &comparison {
            Some(comparison) => comparison.reason_to_doubt().inspect(|_| empty.clear()),
            // Every snapshot follows a reading, so a subscriber that has copied the table passes over this.
            None => Some("it joined the publication, with any rows that it had"),
        };
        self.records.extend(reason.map(|reason| doubt(&table, reason)));
        self.repartitioned |= reason.is_some() && now.marks.involve_partitions(table.id)
            || comparison.is_some_and(|comparison| comparison.is_repartitioned());
        Known { table, column_types: now.column_types.clone(), marks: Some(now.marks.clone()), empty }
    }
}

impl Known {
    fn involves_partitions(&self) -> bool {
        self.marks.as_ref().is_some_and(|marks| marks.involve_partitions(self.table.id))
    }
}

fn doubt(table: &Table, reason: &str) -> Body {
    Body::Doubt { table: Box::new(table.table_name()), reason: reason.to_owned() }
}
