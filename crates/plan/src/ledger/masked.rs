//! The columns that a table gains once a rule masks one of its own. A migration may fill them from that one, so they are
//! withheld until the mapping says what to do with them.

use std::collections::BTreeSet;
use std::sync::Arc;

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

    fn knows(&self, name: &str) -> bool {
        self.had_name(name) || self.withheld.contains(name)
    }

    /// Whether a table with these columns has all of this one's, or none but this one's.
    fn is_like(&self, names: &BTreeSet<String>) -> bool {
        self.withheld.is_subset(names) && self.first.iter().all(|known| names.contains(&known.1))
            || names.iter().all(|name| self.knows(name))
    }

    /// Whether the table begins with this one's columns, as after `LIKE` or `SELECT *`, and a rule masks one of those.
    fn is_start_of(&self, table: &Table, mapping: &Mapping) -> bool {
        let start = table.columns.iter().take_while(|column| self.knows(&column.name));
        let shared: Vec<_> = start.filter(|column| self.had_name(&column.name)).collect();
        shared.len() == self.first.len() && shared.iter().any(|column| mapping.masks(table, column))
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

    /// Takes a table's next definition. If that brings its first masked column, the new ones behind it came later.
    pub fn redefine(&mut self, mapping: &Mapping, new: &Arc<Table>) {
        let is_copied = self.table(new.id).is_some_and(|tracked| tracked.mapping.is_some());
        if is_copied && self.masked(new).is_none() && mapping.masks_by_rule(new) {
            let (old, mut early) = (self.definition(new.id), Table::clone(new));
            let first_masked = new.columns.iter().position(|column| mapping.masks(new, column));
            let later = early.columns.split_off(first_masked.map_or(0, |at| at + 1));
            let is_old =
                |column: &Column| old.columns.iter().any(|it| is_same_column(&(it.number, it.name.clone()), column));
            early.columns.extend(later.into_iter().filter(is_old));
            self.set_masked(new, self.as_masked(&early, mapping));
        }
        self.update(new.id, |tracked| tracked.definition = new.clone());
    }

    pub(super) fn remember_masking(&mut self, table: &Table, mapping: &Mapping) {
        self.set_masked(table, mapping.has_masking_rule().then(|| self.as_masked(table, mapping)).flatten());
    }

    fn set_masked(&mut self, table: &Table, masked: Option<Masked>) {
        if masked.is_some() || self.masked.contains_key(&table.id) {
            self.will_change(Key::Masked(table.id));
            self.masked.remove(&table.id);
            self.masked.extend(masked.map(|masked| (table.id, masked)));
        }
    }

    fn as_masked(&self, table: &Table, mapping: &Mapping) -> Option<Masked> {
        let own = self.masked(table);
        let takes_after_others = own.is_none() && !self.is_in(table.id, Phase::has_snapshot);
        let suspect = if takes_after_others { self.withheld_elsewhere(table, mapping) } else { BTreeSet::new() };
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

    /// The table's columns that are withheld from a table like it, or that came late to those which it may be made from.
    fn withheld_elsewhere(&self, table: &Table, mapping: &Mapping) -> BTreeSet<String> {
        let names = column_names(table);
        let late = |origins: Vec<&Masked>| {
            let is_late = |name: &&String| !origins.is_empty() && !origins.iter().any(|it| it.had_name(name));
            names.iter().filter(is_late).collect::<Vec<_>>()
        };
        let kin = |ancestor: &Ancestor| {
            let name = name_of(ancestor);
            self.masked.values().filter(|it| it.name == name || it.ancestors.contains(&name)).collect::<Vec<_>>()
        };
        let inherited = table.facts.ancestors.iter().flat_map(|ancestor| {
            let is_shared = |name: &&String| ancestor.columns.as_ref().is_none_or(|its| its.contains(name));
            late(kin(ancestor)).into_iter().filter(is_shared)
        });
        // A migration may rebuild a table under its name, or beside it with more columns.
        let (name, is_new) = (TargetName::of(table), self.table(table.id).is_some_and(|tracked| !tracked.initial));
        let bearers = self.bearers(&name);
        let namesakes = self.masked.iter().filter(|(id, it)| it.name == name || bearers.contains(id)).map(|it| it.1);
        let namesakes: Vec<_> = namesakes.collect();
        let may_be_shadow = is_new && table.facts.ancestors.iter().all(|it| kin(it).is_empty());
        let models = self.masked.values().filter(|it| may_be_shadow && it.is_start_of(table, mapping)).collect();
        let alike = self.masked.values().filter(|it| !it.withheld.is_empty() && it.is_like(&names));
        let withheld = alike.chain(namesakes.iter().copied()).flat_map(|it| &it.withheld);
        withheld.chain(inherited).chain(late(namesakes.clone())).chain(late(models)).cloned().collect()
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
