//! Which entries hold for a table.
//!
//! Its own come first, then those that name its nearest listed ancestor, and only then the patterns that match it or an
//! ancestor. So rows which are masked under one name do not come through in the clear under another.

use std::borrow::Cow;

use walrace_event::{Ancestor, Table};

use super::Mapping;
use crate::{Action, Entry, MappingError, Name, Target, wildcard};

impl Mapping {
    /// The ancestor whose entries the table takes. A parent by inheritance counts only if the table is copied anyway.
    pub fn listed_ancestor<'a>(&self, table: &'a Table) -> Option<&'a Ancestor> {
        if table.facts.ancestors.is_empty() || self.names(&table.schema, &table.name) {
            return None;
        }
        let named = self.ancestors(table).find(|it| self.names(&it.schema, &it.name));
        named.or_else(|| self.ancestors(table).filter(|it| self.lists(&it.schema, &it.name)).last())
    }

    /// Whether an entry names this source, or has a pattern that matches it.
    pub fn lists(&self, schema: &str, name: &str) -> bool {
        self.entries.iter().any(|entry| entry.takes(schema, name))
    }

    /// Whether an entry names this very source.
    pub fn names(&self, schema: &str, name: &str) -> bool {
        !self.entries_naming(schema, name).is_empty()
    }

    /// What the tables that should have this one's columns have in common: an ancestor's name, or a pattern.
    pub fn family(&self, table: &Table) -> Option<Name> {
        let is_uniform =
            |entry: &&Entry| matches!(entry.target, Target::Table(_)) || !entry.source.value.1.contains('*');
        let pattern = self.entries_in_effect(table).into_iter().filter(|entry| entry.is_pattern).find(is_uniform);
        let ancestor = || self.listed_ancestor(table).map(|it| (it.schema.clone(), it.name.clone()));
        pattern.map(|entry| entry.source.value.clone()).or_else(ancestor)
    }

    pub(super) fn entries_in_effect(&self, table: &Table) -> Vec<&Entry> {
        let (schema, name) =
            self.listed_ancestor(table).map_or((&table.schema, &table.name), |it| (&it.schema, &it.name));
        let named = self.entries_naming(schema, name);
        if !named.is_empty() {
            return named;
        }
        let takes = |entry: &&Entry| {
            entry.takes(&table.schema, &table.name) || self.ancestors(table).any(|it| entry.takes(&it.schema, &it.name))
        };
        self.entries.iter().filter(takes).collect()
    }

    /// A table keeps its own name, unless the entry names a target, merges partitions, or has SQL that may name its source.
    pub(super) fn adapt<'a>(&self, entry: &'a Entry, table: &Table) -> Cow<'a, Entry> {
        let has_sql = entry.create.is_some() || entry.on.all().iter().any(|on| matches!(on.1, Action::Statements(_)));
        if !matches!(entry.target, Target::Same) || has_sql && !entry.is_pattern {
            return Cow::Borrowed(entry);
        }
        let is_root =
            |it: &&Ancestor| entry.merges_partitions && it.columns.is_none() && entry.takes(&it.schema, &it.name);
        let root = table.facts.ancestors.iter().rfind(is_root).map(|it| (it.schema.clone(), it.name.clone()));
        let target = Target::Table(root.unwrap_or_else(|| (table.schema.clone(), table.name.clone())));
        Cow::Owned(Entry { target, ..entry.clone() })
    }

    /// Refuses a table with two listed ancestors, since the entry of one could copy a column that the other masks.
    pub(super) fn require_one_parent(&self, table: &Table) -> Result<(), MappingError> {
        let mut listed =
            table.facts.ancestors.iter().flat_map(|it| self.entries_naming(&it.schema, &it.name).into_iter().take(1));
        let Some(second) = listed.nth(1) else { return Ok(()) };
        let error =
            second.source.origin.error(format!("{table} inherits from this table, and from another that is listed"));
        Err(error.help("give it an entry of its own"))
    }

    /// Refuses two different patterns that send a table to one target, for the same reason.
    pub(super) fn require_one_pattern(&self, table: &Table) -> Result<(), MappingError> {
        let entries: Vec<_> = self.entries_in_effect(table).into_iter().map(|entry| self.adapt(entry, table)).collect();
        for (at, entry) in entries.iter().enumerate() {
            let is_rival =
                |it: &&Cow<'_, Entry>| it.source.value != entry.source.value && it.target() == entry.target();
            if let Some(first) = entries[..at].iter().find(is_rival).filter(|_| entry.target().is_some()) {
                let problem = format!("{table} matches this pattern, and the one at {}", first.source.origin);
                return Err(entry
                    .source
                    .origin
                    .error(problem)
                    .help("give it an entry of its own, or narrow one of them"));
            }
        }
        Ok(())
    }

    fn ancestors<'a>(&self, table: &'a Table) -> impl Iterator<Item = &'a Ancestor> {
        let is_copied = self.covers_unlisted() || self.lists(&table.schema, &table.name);
        table.facts.ancestors.iter().filter(move |ancestor| ancestor.columns.is_none() || is_copied)
    }

    fn entries_naming(&self, schema: &str, name: &str) -> Vec<&Entry> {
        self.entries.iter().filter(|entry| !entry.is_pattern && entry.takes(schema, name)).collect()
    }
}

impl Entry {
    pub(super) fn takes(&self, schema: &str, name: &str) -> bool {
        match self.is_pattern {
            true => wildcard::matches_name(&self.source.value, schema, name),
            false => self.source.value.0 == schema && self.source.value.1 == name,
        }
    }
}
