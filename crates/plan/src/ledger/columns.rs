//! What a mapping's entry was written for, so that a later change on the publisher cannot slip past it.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use walrace_event::{Ancestor, Problem, Table, TableId};
use walrace_transform::{Mapping, MappingError, Ruled};

use super::{Key, Ledger};
use crate::target::TargetName;

/// Stands for an ancestor that is not published itself.
const NO_TABLE: TableId = 0;

/// A table's columns when a mapping first listed it. Any other column is new, and may have to be withheld.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct FirstColumns {
    table: TableId,
    /// The fingerprint of the mapping that last saw them.
    mapping: String,
    columns: Vec<(i32, String)>,
    /// Whose entry it took.
    ancestor: Option<Ancestor>,
    /// What its nearest ancestor was last called.
    parent: Option<TargetName>,
    /// The names of the columns that it last had.
    #[serde(default)]
    latest: BTreeSet<String>,
    /// The other tables that have had this name.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    predecessors: BTreeSet<TableId>,
    /// Its columns that rules have matched.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    ruled: BTreeSet<Ruled>,
}

impl FirstColumns {
    /// Whether the table has the very columns that this one last had. A former partition may have gained more since.
    fn are_those_of(&self, table: &Table) -> bool {
        let compared = if self.parent.is_some() { self.latest.len() } else { table.columns.len() };
        let names: BTreeSet<_> = table.columns.iter().take(compared).map(|column| &column.name).collect();
        !names.is_empty() && names.into_iter().eq(&self.latest)
    }
}

impl Ledger {
    /// The number and name of each of the table's columns that its mapping was written for.
    pub(super) fn known_columns(&self, source: &Table, mapping: &Mapping) -> Vec<(i32, String)> {
        let all = source.columns.iter().map(|column| (column.number, column.name.clone()));
        // A column that is new to the older tables of its family is new to this one too.
        let of_family = || self.first_columns.get(&mapping.family(source)?.into());
        match self.first_columns.get(&TargetName::of(source)).or_else(of_family) {
            Some(first) if first.table == source.id && first.mapping == mapping.entry_fingerprint(source) => {
                first.columns.clone()
            }
            // Whoever changed the mapping meant the columns by their present names.
            Some(first) if first.table == source.id => all
                .filter(|(number, name)| first.columns.iter().any(|known| known.0 == *number || known.1 == *name))
                .collect(),
            // It is another table, whose columns are numbered afresh.
            Some(first) => all.filter(|(_, name)| first.columns.iter().any(|known| known.1 == *name)).collect(),
            None => all.collect(),
        }
    }

    pub(super) fn remember_columns(&mut self, source: &Table, mapping: &Mapping) {
        let earlier = self.first_columns.get(&TargetName::of(source));
        let predecessors = earlier.into_iter().flat_map(|earlier| earlier.predecessors.iter().chain([&earlier.table]));
        let same = earlier.filter(|earlier| earlier.table == source.id);
        let first = FirstColumns {
            predecessors: predecessors.copied().filter(|id| ![source.id, NO_TABLE].contains(id)).collect(),
            table: source.id,
            columns: self.known_columns(source, mapping),
            mapping: mapping.entry_fingerprint(source),
            ancestor: mapping.listed_ancestor(source).cloned(),
            parent: source.facts.ancestors.first().map(name_of),
            latest: column_names(source),
            ruled: same.into_iter().flat_map(|it| it.ruled.clone()).chain(mapping.ruled(source)).collect(),
        };
        let family = mapping.family(source).map(TargetName::from).filter(|name| !self.first_columns.contains_key(name));
        let family = family.map(|name| (name, FirstColumns { table: NO_TABLE, ancestor: None, ..first.clone() }));
        for (name, first) in family.into_iter().chain([(TargetName::of(source), first)]) {
            self.will_change(Key::Source(name.clone()));
            self.first_columns.insert(name, first);
        }
    }

    /// The tables that have had this name while the mapping spoke of them.
    pub(super) fn bearers(&self, name: &TargetName) -> Vec<TableId> {
        self.first_columns
            .get(name)
            .into_iter()
            .flat_map(|it| it.predecessors.iter().chain([&it.table]))
            .copied()
            .collect()
    }

    /// A table keeps the entry that it took from an ancestor when it is detached, or that ancestor is renamed. So do the
    /// tables that then join it.
    pub fn with_former_ancestor(&self, table: &Arc<Table>, mapping: &Mapping) -> Arc<Table> {
        let parent = table.facts.ancestors.first().map(name_of);
        let is_kin = |first: &&FirstColumns| first.table == table.id || parent.is_some() && first.parent == parent;
        let mut former = self.first_columns.values().filter(is_kin).filter_map(|first| first.ancestor.as_ref());
        match former.find(|former| mapping.lists(&former.schema, &former.name)) {
            Some(former) if !mapping.has_entry_for(table) => {
                let mut table = Table::clone(table);
                table.facts.ancestors.push(Ancestor { keyed: false, ..former.clone() });
                table.facts.has_former_ancestor = true;
                Arc::new(table)
            }
            _ => table.clone(),
        }
    }

    /// The masked source whose very columns an unlisted table has. It may be a partition of that, its root, or it under
    /// another name, and the catalog keeps no trace of which.
    pub(super) fn lookalike(&self, table: &Table, mapping: &Mapping) -> Option<TargetName> {
        let columns = column_names(table);
        self.masked_source(mapping, |first| {
            first.are_those_of(table)
                || first.columns.len() == columns.len() && first.columns.iter().all(|known| columns.contains(&known.1))
        })
    }

    /// Fails if it has the very columns of a table that a rule masks, and escapes that rule.
    pub(super) fn require_ruled_alike(&self, table: &Table, mapping: &Mapping) -> Result<(), Problem> {
        let mut alike =
            self.first_columns.iter().filter(|(_, first)| !first.ruled.is_empty() && first.are_those_of(table));
        alike.try_for_each(|(name, first)| mapping.require_ruled_like(table, name, &first.ruled)).map_err(to_edit)
    }

    /// The masked source whose entry this very table has had.
    pub(super) fn former_name(&self, table: TableId, mapping: &Mapping) -> Option<TargetName> {
        self.masked_source(mapping, |first| first.table == table || first.predecessors.contains(&table))
    }

    fn masked_source(&self, mapping: &Mapping, is_meant: impl Fn(&FirstColumns) -> bool) -> Option<TargetName> {
        let meant = self.first_columns.iter().filter(|(_, first)| is_meant(first));
        let mut listed = meant.map(|(name, first)| first.ancestor.as_ref().map_or(name.clone(), name_of));
        listed.find(|listed| mapping.hides_some_of(&listed.schema, &listed.name))
    }

    /// Fails if an entry matches none of the tracked tables and none of the `newer`, unless its table was there once and
    /// has gone.
    pub fn require_matches<'a>(
        &'a self,
        mapping: &Mapping,
        newer: impl IntoIterator<Item = &'a Table>,
    ) -> Result<(), Problem> {
        let tables: Vec<_> = self.tables().map(|tracked| &*tracked.definition).chain(newer).collect();
        let gone = self.first_columns.iter().filter(|(_, it)| it.table != NO_TABLE && self.table(it.table).is_none());
        let gone: Vec<_> = gone.map(|(name, _)| (&*name.schema, &*name.name)).collect();
        mapping.require_matches(&tables, &gone).map_err(to_edit)
    }

    /// Fails if a rule matches no column of the tracked tables, and never has.
    pub fn require_rules_match(&self, mapping: &Mapping) -> Result<(), Problem> {
        let tables: Vec<_> = self.tables().map(|tracked| &*tracked.definition).collect();
        mapping
            .require_rules_match(&tables, self.first_columns.values().flat_map(|first| &first.ruled))
            .map_err(to_edit)
    }

    /// Fails if a rename has taken one of the table's columns from its rule.
    pub(super) fn require_still_ruled(&self, source: &Table, mapping: &Mapping) -> Result<(), MappingError> {
        if !mapping.has_rules() {
            return Ok(());
        }
        let own = self.first_columns.values().filter(|first| first.table == source.id);
        mapping.require_still_ruled(source, &own.flat_map(|first| first.ruled.clone()).collect::<Vec<_>>())
    }
}

fn to_edit(error: MappingError) -> Problem {
    Problem::setup(error.to_string(), "edit the mapping")
}

pub(super) fn name_of(ancestor: &Ancestor) -> TargetName {
    TargetName { schema: ancestor.schema.clone(), name: ancestor.name.clone() }
}

pub(super) fn column_names(table: &Table) -> BTreeSet<String> {
    table.columns.iter().map(|column| column.name.clone()).collect()
}
