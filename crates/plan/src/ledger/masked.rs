//! The columns that a table gains once a rule masks one of its own. A migration may fill them from that one, so they are
//! withheld until the mapping says what to do with them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use walrace_event::{Column, Table};
use walrace_transform::{Mapping, is_same_column};

use super::Ledger;
use super::columns::name_of;
use crate::target::TargetName;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Masked {
    /// The patterns of the rules that have masked its columns.
    rules: BTreeSet<String>,
    /// Those that it had when the first did, by number and present name.
    columns: Vec<(i32, String)>,
    /// Its ancestors, and the pattern that it shares with tables like it.
    families: BTreeSet<TargetName>,
}

impl Masked {
    /// The names of the later columns that no rule matches.
    pub(super) fn unruled(&self, table: &Table, mapping: &Mapping) -> Vec<String> {
        let is_later = |column: &&Column| !self.columns.iter().any(|known| is_same_column(known, column));
        let later = table.columns.iter().filter(is_later);
        later.filter(|column| !mapping.has_rule_for(table, column)).map(|column| column.name.clone()).collect()
    }
}

impl Ledger {
    /// `None` if the table has neither a masked column, nor one that is withheld for the sake of a dropped one.
    pub(super) fn masked(&self, table: &Table, mapping: &Mapping) -> Option<Masked> {
        if !mapping.has_rules() {
            return None;
        }
        let present = mapping.masking_rules(table);
        let in_force = |it: &&Masked| !present.is_empty() || it.rules.iter().any(|rule| mapping.masks_by(rule));
        let stored = self.first_columns.iter();
        let stored = stored.filter_map(|(name, it)| Some((name, it.table, it.masked.as_ref().filter(in_force)?)));
        let ancestors = table.facts.ancestors.iter().map(name_of);
        let families: BTreeSet<_> = ancestors.chain(mapping.family(table).map(TargetName::from)).collect();
        let own_name = TargetName::of(table);
        let own = stored.clone().find(|(_, id, _)| *id == table.id).map(|(.., it)| it);
        // A table with no record of its own goes by its relatives', or by that of the table whose name it has taken.
        let is_kin = |name: &TargetName, it: &Masked| {
            families.contains(name)
                || !families.is_disjoint(&it.families)
                || it.families.contains(&own_name)
                || *name == own_name && !present.is_empty()
        };
        let kin: Vec<_> = match own {
            Some(own) => vec![own],
            None => stored.filter(|(name, _, it)| is_kin(name, it)).map(|(.., it)| it).collect(),
        };
        let is_first = |column: &&Column| match own {
            Some(own) => own.columns.iter().any(|known| is_same_column(known, column)),
            None if kin.is_empty() || is_heirs_own(table, column) => true,
            None => kin.iter().flat_map(|it| &it.columns).any(|known| known.1 == column.name),
        };
        let columns = table.columns.iter().filter(is_first).map(|it| (it.number, it.name.clone())).collect();
        let rules = kin.iter().flat_map(|it| &it.rules).chain(&present).cloned().collect();
        Some(Masked { rules, columns, families })
            .filter(|masked| !present.is_empty() || !masked.unruled(table, mapping).is_empty())
    }

    /// Whether the table has an entry, or a column that a rule matches or has it withhold.
    pub fn is_spoken_of(&self, table: &Table, mapping: &Mapping) -> bool {
        mapping.speaks_of(table) || self.masked(table, mapping).is_some()
    }

    /// The mapping's own, unless a column is withheld for a rule that matches none any more. Removing that rule is a change.
    pub(super) fn fingerprint(&self, table: &Table, mapping: &Mapping) -> String {
        let withholds = mapping.masking_rules(table).is_empty() && self.masked(table, mapping).is_some();
        mapping.fingerprint(table) + if withholds { " withholding" } else { "" }
    }
}

fn is_heirs_own(table: &Table, column: &Column) -> bool {
    let lacks = |columns: &Vec<String>| !columns.contains(&column.name);
    let ancestors = &table.facts.ancestors;
    !ancestors.is_empty() && ancestors.iter().all(|it| it.columns.as_ref().is_some_and(lacks))
}
