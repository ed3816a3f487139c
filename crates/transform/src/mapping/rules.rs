//! Which rules hold for a table's columns. Like entries, they fail closed.

use std::collections::BTreeSet;
use std::fmt::Display;

use walrace_event::{Column, Table};

use super::Mapping;
use crate::{MappingError, Rule, Ruled};

const COPY_OR_MASK: &str = "add a rule for that column; one with value = \"value\" copies it as it is";

impl Mapping {
    pub fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    pub fn has_rule_for(&self, table: &Table, column: &Column) -> bool {
        self.rule_for(table, column).is_some()
    }

    pub fn has_masking_rule(&self) -> bool {
        self.rules.iter().any(Rule::masks)
    }

    pub fn masks(&self, table: &Table, column: &Column) -> bool {
        self.rule_for(table, column).is_some_and(Rule::masks)
    }

    pub fn masks_by_rule(&self, table: &Table) -> bool {
        self.rules_of(table).into_iter().flatten().any(Rule::masks)
    }

    /// How many of the table's feeds have no `new_columns`, and so withhold a later column that no rule matches.
    pub fn withholding_feeds(&self, table: &Table) -> usize {
        let entries = self.entries_in_effect(table);
        entries.iter().filter(|entry| entry.new_columns.is_none()).count() + usize::from(entries.is_empty())
    }

    /// The table's columns that rules match. They are to be remembered, for the two checks below.
    pub fn ruled(&self, table: &Table) -> Vec<Ruled> {
        let matched = |column: &Column| {
            let rules = self.rules.iter().filter(|rule| rule.matches(table, column));
            rules.map(|rule| (column.number, rule.name())).collect::<Vec<_>>()
        };
        table.columns.iter().flat_map(matched).collect()
    }

    /// Fails if a column has escaped every rule by getting another name, or by its table's getting one.
    pub fn require_still_ruled(&self, table: &Table, earlier: &[Ruled]) -> Result<(), MappingError> {
        for (number, name) in earlier.iter().filter(|(number, _)| *number != 0) {
            let column = table.columns.iter().find(|it| it.number == *number && self.rule_for(table, it).is_none());
            if let Some((column, rule)) = column.zip(self.rules.iter().find(|rule| rule.name() == *name)) {
                let problem = format!(
                    "until a rename or a detach, this rule matched a column that is now {:?} of {table}",
                    column.name
                );
                return Err(rule.pattern.origin.error(problem).help(COPY_OR_MASK));
            }
        }
        Ok(())
    }

    /// Fails if a column is masked in `other`, whose columns were `ruled` so, and has no rule in this table.
    pub fn require_ruled_like(
        &self,
        table: &Table,
        other: &impl Display,
        ruled: &BTreeSet<Ruled>,
    ) -> Result<(), MappingError> {
        let masks = |rule: &&Rule| rule.masks() && ruled.iter().any(|(_, name)| *name == rule.name());
        for rule in self.rules.iter().filter(masks) {
            let escapes = |column: &&Column| rule.matches_name(column) && self.rule_for(table, column).is_none();
            if let Some(column) = table.columns.iter().find(escapes) {
                let problem =
                    format!("{table} has the columns of {other}, and this rule would not mask its {:?}", column.name);
                return Err(rule.pattern.origin.error(problem).help(COPY_OR_MASK));
            }
        }
        Ok(())
    }

    /// Fails if a rule matches no column of the `published` tables, and never has: it may be misspelt.
    pub fn require_rules_match<'a>(
        &self,
        published: &[&Table],
        earlier: impl Iterator<Item = &'a Ruled> + Clone,
    ) -> Result<(), MappingError> {
        let is_unmatched = |rule: &&Rule| {
            let name = rule.name();
            !rule.optional
                && earlier.clone().all(|ruled| ruled.1 != name)
                && !published.iter().any(|table| table.columns.iter().any(|column| rule.matches(table, column)))
        };
        let Some(rule) = self.rules.iter().find(is_unmatched) else { return Ok(()) };
        let error = rule.pattern.origin.error("this rule matches no published column");
        Err(error.help("correct it or remove it; if the column is yet to come, add optional = true"))
    }

    /// Whether a column that is in both definitions has another rule in the later one, as after a rename.
    pub fn masks_more(&self, old: &Table, new: &Table) -> bool {
        let text = |table: &Table, column: &Column| {
            self.rule_for(table, column).map(|rule| rule.value.as_ref().map(|it| &it.value))
        };
        let differs = |later: &Column| {
            let (Some(now), Some(earlier)) =
                (text(new, later), old.columns.iter().find(|it| it.number == later.number))
            else {
                return false;
            };
            text(old, earlier) != Some(now)
        };
        self.has_rules() && new.columns.iter().any(differs)
    }

    /// For each column that rows carry, the first rule that matches it.
    pub(super) fn rules_of(&self, table: &Table) -> Vec<Option<&Rule>> {
        table.carried().map(|column| self.rule_for(table, column)).collect()
    }

    fn rule_for(&self, table: &Table, column: &Column) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.matches(table, column))
    }
}
