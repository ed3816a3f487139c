//! What a subscription remembers of the subscriber's tables.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use walrace_distribution::Source;
use walrace_event::{Column, Operations, Table};

use super::{Key, Ledger, json};
use crate::feed::Outlet;
use crate::subscriber::{Stamped, TargetName};

/// A subscriber table that this subscription has fed. It outlives the published table, and the generation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Claim {
    /// Walrace created the table.
    pub(crate) created: bool,
    /// It was created for a load, and its indexes are still to be built.
    pub(crate) lacks_indexes: bool,
    /// It was empty when a load began, and that load has not ended.
    pub(crate) half_loaded: bool,
    /// An operator asked for the whole subscription to be copied again, whatever this table holds.
    pub(crate) resync: bool,
    /// The operations that were published all along. If that is all of them, the table is a mirror.
    pub(crate) operations: Operations,
    /// The database that its rows come from.
    pub(crate) source: Option<Source>,
    /// It may hold rows that did not come from its present source. `None` until that has been looked into.
    pub(crate) foreign_rows: Option<bool>,
    /// Another subscription fed it too, when this one last looked.
    #[serde(default)]
    pub(crate) co_fed: bool,
    /// Tables that take an ancestor's entry feed it.
    #[serde(default)]
    pub(crate) merges_family: bool,
    /// The mapping has skipped a truncate, so keys that it holds may come again.
    #[serde(default)]
    pub(crate) truncate_skipped: bool,
    /// Columns that the publisher has dropped, and that it keeps under their names.
    #[serde(default)]
    retired: Vec<Column>,
    alignments: Vec<Alignment>,
    /// Tells it from another table that takes its name.
    stamp: Option<String>,
}

/// The layout that a target was last aligned with, for one mapping entry of one published table.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Alignment {
    source: TargetName,
    entry: usize,
    layout: Arc<Table>,
}

impl Ledger {
    pub(crate) fn claim(&self, target: &TargetName) -> Option<&Claim> {
        self.claims.get(target)
    }

    pub(crate) fn claimed(&self) -> Vec<TargetName> {
        self.claims.keys().cloned().collect()
    }

    /// Changes the claim on `target`, making one if there is none.
    pub(crate) fn update_claim(&mut self, target: &TargetName, change: impl FnOnce(&mut Claim)) {
        change(self.claims.entry(target.clone()).or_default());
        self.changed.insert(Key::Target(target.clone()));
    }

    pub(crate) fn stamp(&self, table: &Stamped) -> Option<&str> {
        match table {
            Stamped::Bookkeeping(name) => self.progress.stamps.get(*name).map(String::as_str),
            Stamped::Target(name) => self.claim(name)?.stamp.as_deref(),
        }
    }

    pub(crate) fn set_stamp(&mut self, table: &Stamped, stamp: Option<String>) {
        match (table, stamp) {
            (_, stamp) if self.stamp(table) == stamp.as_deref() => {}
            (Stamped::Bookkeeping(name), Some(stamp)) => _ = self.progress.stamps.insert((*name).to_owned(), stamp),
            (Stamped::Bookkeeping(name), None) => _ = self.progress.stamps.remove(*name),
            (Stamped::Target(name), stamp) => self.update_claim(name, |claim| claim.stamp = stamp),
        }
    }

    /// Accepts every table as it is.
    pub(crate) fn forget_stamps(&mut self) {
        self.progress.stamps.clear();
        self.claimed().into_iter().for_each(|name| self.set_stamp(&Stamped::Target(name), None));
    }

    pub(crate) fn release(&mut self, target: &TargetName) -> Option<Claim> {
        self.changed.insert(Key::Target(target.clone()));
        self.claims.remove(target)
    }
}

impl Claim {
    /// What every subscription stores its claim on `target` under.
    pub(crate) fn key(target: &TargetName) -> String {
        json(&Key::Target(target.clone()))
    }

    /// Whether any table's load into it has begun.
    pub(crate) fn is_fed(&self) -> bool {
        !self.alignments.is_empty()
    }

    /// Whether it is fed with this table's rows, under its own name or as part of a partitioned table.
    pub(crate) fn takes_rows_of(&self, table: &Table) -> bool {
        let is_part_of = |part: &Table, name: &TargetName| {
            part.facts
                .ancestors
                .iter()
                .any(|it| it.columns.is_none() && (&it.schema, &it.name) == (&name.schema, &name.name))
        };
        let name = TargetName::of(table);
        self.alignments
            .iter()
            .any(|it| it.source == name || is_part_of(table, &it.source) || is_part_of(&it.layout, &name))
    }

    /// The retired columns whose names this layout wants.
    pub(crate) fn returning(&self, layout: &Table) -> Vec<Column> {
        self.retired.iter().filter(|old| layout.columns.iter().any(|new| new.name == old.name)).cloned().collect()
    }

    /// Call when it has gone from one layout to another. A `mirror` has dropped what the new one lacks.
    pub(crate) fn note_retired(&mut self, before: &Table, after: &Table, mirror: bool) {
        let is_gone = |old: &Column| after.columns.iter().all(|new| new.number != old.number);
        self.retired.extend(before.columns.iter().filter(|old| !mirror && is_gone(old)).cloned());
        self.retired.retain(|old| before.id == after.id && after.columns.iter().all(|new| new.name != old.name));
    }

    pub(crate) fn layout(&self, outlet: &Outlet) -> Option<&Arc<Table>> {
        self.alignments.iter().find(|alignment| alignment.is_for(outlet)).map(|alignment| &alignment.layout)
    }

    pub(crate) fn set_layout(&mut self, outlet: &Outlet, layout: Arc<Table>) {
        self.alignments.retain(|alignment| !alignment.is_for(outlet));
        self.alignments.push(Alignment { source: TargetName::of(&outlet.source), entry: outlet.id.entry, layout });
    }
}

impl Alignment {
    /// A target that is not shared has one, whatever fed it before.
    fn is_for(&self, outlet: &Outlet) -> bool {
        let same_source = self.source == TargetName::of(&outlet.source) || self.layout.id == outlet.source.id;
        !outlet.shared || same_source && self.entry == outlet.id.entry
    }
}
