//! A subscription's whole mapping.

mod matching;
mod rules;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use walrace_event::Table;

use crate::{Entry, MappingError, Name, Projection, Rule, Secrets, Written, bind, fingerprint, wildcard};

#[derive(Clone)]
pub struct Mapping {
    unlisted: Unlisted,
    entries: Vec<Entry>,
    rules: Vec<Rule>,
    secrets: Secrets,
}

/// What becomes of a table that no entry names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unlisted {
    Skip,
    Copy,
}

impl Mapping {
    /// Copies every table as it is.
    pub fn identity() -> Self {
        Self { unlisted: Unlisted::Copy, entries: Vec::new(), rules: Vec::new(), secrets: Secrets::new() }
    }

    /// Checks all that can be checked without the tables. `read_secret` gives a secret's value, or says why it cannot.
    pub fn new(
        unlisted: Unlisted,
        entries: Vec<Entry>,
        rules: Vec<Rule>,
        read_secret: impl Fn(&str) -> Result<String, String>,
    ) -> Result<Self, MappingError> {
        let mut secrets = Secrets::new();
        entries.iter().try_for_each(Entry::check)?;
        rules.iter().try_for_each(Rule::check)?;
        for written in entries.iter().flat_map(Entry::expressions).chain(rules.iter().flat_map(|rule| &rule.value)) {
            for name in written.expression()?.secrets() {
                let value = read_secret(&name).map_err(|problem| written.origin.error(problem))?;
                secrets.insert(name, value);
            }
        }
        Ok(Self { unlisted, entries, rules, secrets })
    }

    /// Whether the subscriber gets anything of this source.
    pub fn covers(&self, table: &Table) -> bool {
        self.covers_unlisted() || self.has_entry_for(table)
    }

    /// Whether it has an entry, its own or an ancestor's.
    pub fn has_entry_for(&self, table: &Table) -> bool {
        !self.entries_in_effect(table).is_empty()
    }

    /// Whether it has an entry, or a column that a rule matches.
    pub fn speaks_of(&self, table: &Table) -> bool {
        self.has_entry_for(table) || self.rules_of(table).iter().any(Option::is_some)
    }

    /// Whether it covers the tables that it does not list.
    pub fn covers_unlisted(&self) -> bool {
        self.unlisted == Unlisted::Copy
    }

    /// Whether an entry for this source holds back or replaces any of its rows or values.
    pub fn hides_some_of(&self, schema: &str, name: &str) -> bool {
        self.entries.iter().any(|entry| entry.takes(schema, name) && hides_some(entry))
    }

    /// The same of any source, or by a rule.
    pub fn hides_anything(&self) -> bool {
        !self.rules.is_empty() || self.entries.iter().any(hides_some)
    }

    pub fn is_identity(&self) -> bool {
        self.covers_unlisted() && self.entries.is_empty() && self.rules.is_empty()
    }

    /// The sources that entries name, each once, in the file's order.
    pub fn sources(&self) -> Vec<Name> {
        let mut seen = HashSet::new();
        let named = self.entries.iter().filter(|entry| !entry.is_pattern);
        named.map(|entry| &entry.source.value).filter(|source| seen.insert(*source)).cloned().collect()
    }

    /// The sources and patterns that match none of the `published` tables.
    pub fn unmatched(&self, published: &[&Table]) -> Vec<Name> {
        let mut unmatched: Vec<_> = self.entries_lacking(published).map(|entry| entry.source.value.clone()).collect();
        unmatched.dedup();
        unmatched
    }

    /// The tables that this source feeds, in the order of its projections.
    pub fn targets(&self, table: &Table) -> Vec<Name> {
        if self.copies_unlisted(table) {
            return vec![(table.schema.clone(), table.name.clone())];
        }
        self.entries_in_effect(table)
            .into_iter()
            .filter_map(|entry| self.adapt(entry, table).target().cloned())
            .collect()
    }

    /// Whether an entry has a target of this name.
    pub fn is_target(&self, schema: &str, name: &str) -> bool {
        self.entries.iter().filter_map(Entry::target).any(|target| target.0 == schema && target.1 == name)
    }

    /// Whether a pattern takes the table, and gives all its tables that one's name as their target.
    pub fn matches_own_target(&self, table: &Table) -> bool {
        let is_own = |target: &Name| (&target.0, &target.1) == (&table.schema, &table.name);
        self.entries_in_effect(table).iter().any(|entry| entry.is_pattern && entry.target().is_some_and(is_own))
    }

    /// Whether several entries feed this target, or one with a pattern does.
    pub fn shares_target(&self, schema: &str, name: &str) -> bool {
        let feeds = |entry: &&Entry| entry.target().is_some_and(|target| target.0 == schema && target.1 == name);
        self.entries.iter().filter(feeds).enumerate().any(|(at, entry)| at > 0 || entry.is_pattern)
    }

    /// A hash of all that decides this source's rows on the subscriber. Empty for a table that is copied as it is.
    pub fn fingerprint(&self, table: &Table) -> String {
        fingerprint::with_rules(self.entry_fingerprint(table), table, &self.rules_of(table), &self.secrets)
    }

    /// The same, but for the rules.
    pub fn entry_fingerprint(&self, table: &Table) -> String {
        if self.copies_unlisted(table) {
            return String::new();
        }
        fingerprint::of(&self.entries_in_effect(table), Some(table), &self.secrets)
    }

    /// One projection for each entry of this source. `known` has the number and name of each column that the source
    /// had when this mapping was first bound to it. The `unruled` ones are withheld, unless an entry says otherwise.
    pub fn bind(
        &self,
        table: &Arc<Table>,
        known: &[(i32, String)],
        unruled: &[String],
    ) -> Result<Vec<Projection>, MappingError> {
        let rules = self.rules_of(table);
        if self.copies_unlisted(table) {
            let rule = rules.iter().flatten().next().copied().or(self.rules.first().filter(|_| !unruled.is_empty()));
            let Some(rule) = rule else { return Ok(vec![Projection::identity(table)]) };
            let name = (table.schema.clone(), table.name.clone());
            let entry = Entry::new(Written { value: name, origin: rule.pattern.origin.clone() });
            return Ok(vec![bind::bind(&entry, &rules, table, known, unruled, &self.secrets)?]);
        }
        self.require_one_pattern(table)?;
        let mut known = known.to_vec();
        if let Some(inherited) = self.listed_ancestor(table).and_then(|parent| parent.columns.as_ref()) {
            self.require_one_parent(table)?;
            let is_own = |(number, _): &(i32, String)| {
                table.columns.iter().any(|column| column.number == *number && !inherited.contains(&column.name))
            };
            known.retain(|column| !is_own(column));
        }
        let entries = self.entries_in_effect(table).into_iter();
        entries
            .map(|entry| bind::bind(&self.adapt(entry, table), &rules, table, &known, unruled, &self.secrets))
            .collect()
    }

    /// Fails if an entry that changes something matches none of the `published` tables while others are copied as they
    /// are: the table that it was meant for may be among those. It is excused if it matches a source that has `gone`.
    pub fn require_matches(&self, published: &[&Table], gone: &[(&str, &str)]) -> Result<(), MappingError> {
        let is_suspect = |entry: &&Entry| {
            let is_excused = entry.optional || gone.iter().any(|(schema, name)| entry.takes(schema, name));
            !is_excused && !fingerprint::of(&[entry], None, &self.secrets).is_empty()
        };
        let suspect = self.entries_lacking(published).find(is_suspect);
        let Some(entry) = suspect.filter(|_| published.iter().any(|table| self.copies_unlisted(table))) else {
            return Ok(());
        };
        let error = entry
            .source
            .origin
            .error("this entry matches no published table, and unlisted tables are copied as they are");
        Err(error.help("correct its source or remove it; if the table is yet to come, add optional = true"))
    }

    fn entries_lacking(&self, published: &[&Table]) -> impl Iterator<Item = &Entry> {
        let names: HashSet<_> = published.iter().flat_map(|table| table.names()).collect();
        self.entries.iter().filter(move |entry| match (&entry.source.value, entry.is_pattern) {
            (pattern, true) => !published.iter().any(|table| wildcard::matches_family(pattern, table)),
            ((schema, name), false) => !names.contains(&(&**schema, &**name)),
        })
    }

    fn copies_unlisted(&self, table: &Table) -> bool {
        self.covers_unlisted() && !self.has_entry_for(table)
    }
}

fn hides_some(entry: &Entry) -> bool {
    !entry.selection.admits_all() || entry.expressions().next().is_some()
}

/// Leaves the secrets out.
impl fmt::Debug for Mapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mapping")
            .field("unlisted", &self.unlisted)
            .field("sources", &self.sources())
            .finish_non_exhaustive()
    }
}
