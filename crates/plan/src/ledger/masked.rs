//! The columns that a table gains once a rule masks one of its own. A migration may fill them from that one, so they are
//! withheld until the mapping says what to do with them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use walrace_event::{Ancestor, Column, Table};
use walrace_transform::{Mapping, is_same_column};

use super::columns::{column_names, name_of};
use super::{Key, Ledger, Phase};
use crate::target::TargetName;

/// A table that has a masked column, or withholds one for the sake of a masked column that has gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Masked {
    name: TargetName,
    ancestors: BTreeSet<TargetName>,
    /// The columns that it had when a rule first masked one, by number and present name.
    first: Vec<(i32, String)>,
    withheld: BTreeSet<String>,
}

impl Masked {
    fn had(&self, column: &Column) -> bool {
        self.first.iter().any(|known| is_same_column(known, column))
    }

    fn had_name(&self, name: &str) -> bool {
        self.first.iter().any(|known| known.1 == name)
    }
}

impl Ledger {
    /// The names of the table's later columns that no rule matches.
    pub(super) fn unruled(&self, table: &Table, mapping: &Mapping) -> Vec<String> {
        let Some(masked) = self.masked(table).filter(|_| mapping.has_masking_rule()) else { return Vec::new() };
        let later = table.columns.iter().filter(|column| !masked.had(column));
        later.filter(|column| !mapping.has_rule_for(table, column)).map(|column| column.name.clone()).collect()
    }

    /// Whether the table has an entry, a column that a rule matches, or one that is withheld.
    pub fn is_spoken_of(&self, table: &Table, mapping: &Mapping) -> bool {
        mapping.speaks_of(table) || self.masked(table).is_some()
    }

    /// The mapping's own, which does not tell whether unruled columns are withheld.
    pub(super) fn fingerprint(&self, table: &Table, mapping: &Mapping) -> String {
        match mapping.withholding_feeds(table) {
            feeds if feeds == 0 || self.unruled(table, mapping).is_empty() => mapping.fingerprint(table),
            feeds => format!("{}-{feeds}", mapping.fingerprint(table)),
        }
    }

    pub(super) fn remember_masking(&mut self, table: &Table, mapping: &Mapping) {
        let masked = mapping.has_masking_rule().then(|| self.as_masked(table, mapping)).flatten();
        if masked.is_some() || self.masked.contains_key(&table.id) {
            self.will_change(Key::Masked(table.id));
            self.masked.remove(&table.id);
            self.masked.extend(masked.map(|masked| (table.id, masked)));
        }
    }

    fn as_masked(&self, table: &Table, mapping: &Mapping) -> Option<Masked> {
        let own = self.masked(table);
        let takes_after_others = own.is_none() && !self.is_in(table.id, Phase::has_snapshot);
        let suspect = if takes_after_others { self.withheld_elsewhere(table) } else { BTreeSet::new() };
        let is_first = |column: &&Column| own.map_or(!suspect.contains(&column.name), |own| own.had(column));
        let (first, mut later): (Vec<_>, Vec<_>) = table.columns.iter().partition(is_first);
        later.retain(|column| !mapping.has_rule_for(table, column));
        let withholds = mapping.withholding_feeds(table) > 0;
        (mapping.masks_by_rule(table) || !later.is_empty()).then(|| Masked {
            name: TargetName::of(table),
            ancestors: table.facts.ancestors.iter().map(name_of).collect(),
            first: first.iter().map(|column| (column.number, column.name.clone())).collect(),
            withheld: later.iter().filter(|_| withholds).map(|column| column.name.clone()).collect(),
        })
    }

    /// The names that came late to the table's relatives, or are withheld from a table whose columns it has all of. It may
    /// be a backup of that table, its successor, or a partition to be.
    fn withheld_elsewhere(&self, table: &Table) -> BTreeSet<String> {
        let names = column_names(table);
        let is_alike =
            |it: &&Masked| it.withheld.is_subset(&names) && it.first.iter().all(|known| names.contains(&known.1));
        let alike = self.masked.values().filter(|it| !it.withheld.is_empty()).filter(is_alike);
        let late = |ancestor: &Ancestor| {
            let name = name_of(ancestor);
            let kin: Vec<_> =
                self.masked.values().filter(|it| it.name == name || it.ancestors.contains(&name)).collect();
            let is_shared = |name: &&String| ancestor.columns.as_ref().is_none_or(|its| its.contains(name));
            let is_late = |name: &&String| !kin.is_empty() && !kin.iter().any(|it| it.had_name(name));
            names.iter().filter(is_shared).filter(is_late).collect::<Vec<_>>()
        };
        alike.flat_map(|it| &it.withheld).chain(table.facts.ancestors.iter().flat_map(late)).cloned().collect()
    }

    /// After a reset, its id may be that of another cluster's table.
    fn masked(&self, table: &Table) -> Option<&Masked> {
        let is_followed = || self.table(table.id).is_some_and(|tracked| tracked.mapping.is_some());
        let fits =
            |(number, name): &(i32, String)| table.columns.iter().all(|it| it.number != *number || it.name == *name);
        let is_its = |it: &&Masked| is_followed() || it.name == TargetName::of(table) || it.first.iter().all(fits);
        self.masked.get(&table.id).filter(is_its)
    }
}
