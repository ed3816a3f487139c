//! What the log has said of each table so far, and which records bring it up to date. No I/O.
//!
//! News comes from two sides. A relation message is exact about its place in the stream, and says little. A reading of
//! the catalog says everything, about a moment shortly before its place in the stream.

mod relation;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use walrace_event::{Body, Table, TableId};
use walrace_postgres::pgoutput::Relation;

use crate::catalog::{Glimpse, Marks, Published, Reading, Storage};

const UNKNOWN_FILE: u32 = 0;

pub(crate) struct Baseline {
    tables: BTreeMap<TableId, Known>,
    /// Tables that a relation message changed, with its transaction. A reading that cannot see it is older news.
    observed: HashMap<TableId, u32>,
    changed: BTreeSet<TableId>,
}

/// Kept in the state topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Known {
    table: Arc<Table>,
    column_types: Vec<(u32, i32)>,
    /// As of the last reading. A table that only the stream has shown has none.
    marks: Option<Marks>,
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
    pub(crate) fn new(tables: BTreeMap<TableId, Known>) -> Self {
        Self { tables, observed: HashMap::new(), changed: BTreeSet::new() }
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
            records.push(doubt(&known.table, "its columns changed more than once before capture could look"));
        }
        self.observed.insert(relation.id, xid);
        self.changed.insert(relation.id);
        self.tables.insert(relation.id, known);
        records
    }

    /// Notes a partition that has rows in the log, so that it is missed if it has gone by the next reading.
    pub(crate) fn observe_leaf(&mut self, root: TableId, leaf: TableId, xid: u32) {
        let marks = self.tables.get_mut(&root).and_then(|known| known.marks.as_mut());
        if let Some(marks) = marks.filter(|marks| marks.storage.iter().all(|storage| storage.table != leaf)) {
            marks.storage.push(Storage { table: leaf, filenode: UNKNOWN_FILE, attached_by: None });
            self.observed.insert(root, xid);
            self.changed.insert(root);
        }
    }

    /// Takes in a reading of the catalog.
    pub(crate) fn compare(&mut self, reading: &Reading) -> Update {
        self.observed.retain(|_, xid| !reading.visibility.sees(*xid));
        let mut update = Update { stale: !self.observed.is_empty(), ..Update::default() };
        // Removals come first, because another table may be taking over the name.
        let gone = |id: &TableId, _: &mut Known| !reading.tables.contains_key(id) && !self.observed.contains_key(id);
        for (id, known) in self.tables.extract_if(.., gone) {
            update.records.push(Body::Removed(Box::new(known.table.table_name())));
            update.repartitioned |= known.involves_partitions();
            self.changed.insert(id);
        }
        for (id, now) in reading.tables.iter().filter(|(id, _)| !self.observed.contains_key(id)) {
            let last = self.tables.get(id);
            if last.is_some_and(|last| last.table == now.table && last.marks.as_ref() == Some(&now.marks)) {
                continue;
            }
            if last.is_none_or(|last| last.table != now.table) {
                update.records.push(Body::Definition(now.table.clone()));
            }
            if let Some(reason) = reason_to_doubt(last, now) {
                update.records.push(doubt(&now.table, reason));
                update.repartitioned |= now.marks.involve_partitions(*id);
            }
            let marks = Some(now.marks.clone());
            self.tables.insert(*id, Known { table: now.table.clone(), column_types: now.column_types.clone(), marks });
            self.changed.insert(*id);
        }
        update
    }

    /// The tables to store or forget since the last call.
    pub(crate) fn take_changed(&mut self) -> Vec<(TableId, Option<Known>)> {
        std::mem::take(&mut self.changed).into_iter().map(|id| (id, self.tables.get(&id).cloned())).collect()
    }
}

impl Known {
    fn involves_partitions(&self) -> bool {
        self.marks.as_ref().is_some_and(|marks| marks.involve_partitions(self.table.id))
    }
}

fn reason_to_doubt(last: Option<&Known>, now: &Published) -> Option<&'static str> {
    // Every snapshot follows a reading, so a subscriber that has copied the table passes over this.
    let Some((last, before)) = last.and_then(|last| Some((&last.table, last.marks.as_ref()?))) else {
        return Some("it joined the publication, with any rows that it had");
    };
    let after = &now.marks;
    if !before.routes.iter().any(|route| after.routes.contains(route)) || last.row_filter != now.table.row_filter {
        return Some("it left the publication and joined again, or its row filter or column list changed");
    }
    if last.defect.is_some() && now.table.defect.is_none() {
        return Some("a partition's replica identity was too narrow");
    }
    let earlier: HashMap<_, _> = before.storage.iter().map(|storage| (storage.table, storage)).collect();
    let pairs = || after.storage.iter().map(|storage| (earlier.get(&storage.table), storage));
    let refiled = pairs()
        .any(|(before, after)| before.is_some_and(|before| ![UNKNOWN_FILE, after.filenode].contains(&before.filenode)));
    // A new file alone is VACUUM FULL, or a TRUNCATE that the stream reports.
    if refiled && after.columns.iter().any(|column| !before.columns.contains(column)) {
        return Some("ALTER TABLE rewrote its rows");
    }
    if !now.partitioned {
        return None;
    }
    if pairs().filter(|(before, _)| before.is_some()).count() < earlier.len() {
        return Some("a partition was detached or dropped");
    }
    if pairs()
        .any(|(before, after)| after.attached_by.is_some() && before.is_none_or(|b| b.attached_by != after.attached_by))
    {
        return Some("a partition was attached");
    }
    refiled.then_some("a partition was truncated or rewritten")
}

fn doubt(table: &Table, reason: &str) -> Body {
    Body::Doubt { table: Box::new(table.table_name()), reason: reason.to_owned() }
}
