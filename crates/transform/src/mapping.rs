//! A subscription's whole mapping.
//!
//! A table with no entry of its own takes that of its nearest listed ancestor, so that rows which are masked under one
//! name do not come through in the clear under another.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use walrace_event::{Ancestor, Table};

use crate::{Action, Entry, MappingError, Name, Projection, Secrets, Target, bind, fingerprint};

#[derive(Clone)]
pub struct Mapping {
    unlisted: Unlisted,
    entries: Vec<Entry>,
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
        Self { unlisted: Unlisted::Copy, entries: Vec::new(), secrets: Secrets::new() }
    }

    /// Checks all that can be checked without the tables. `read_secret` gives a secret's value, or says why it cannot.
    pub fn new(
        unlisted: Unlisted,
        entries: Vec<Entry>,
        read_secret: impl Fn(&str) -> Result<String, String>,
    ) -> Result<Self, MappingError> {
        let mut secrets = Secrets::new();
        for entry in &entries {
            entry.check()?;
            for written in entry.expressions() {
                for name in written.expression()?.secrets() {
                    let value = read_secret(&name).map_err(|problem| written.origin.error(problem))?;
                    secrets.insert(name, value);
                }
            }
        }
        Ok(Self { unlisted, entries, secrets })
    }

    /// Whether the subscriber gets anything of this source.
    pub fn covers(&self, table: &Table) -> bool {
        self.covers_unlisted() || self.has_entry_for(table)
    }

    /// Whether it has an entry, its own or an ancestor's.
    pub fn has_entry_for(&self, table: &Table) -> bool {
        !self.entries_in_effect(table).is_empty()
    }

    /// The ancestor whose entries the table takes. A parent by inheritance counts only under `unlisted = "copy"`.
    pub fn listed_ancestor<'a>(&self, table: &'a Table) -> Option<&'a Ancestor> {
        let counts = |ancestor: &&Ancestor| {
            (ancestor.columns.is_none() || self.covers_unlisted()) && self.lists(&ancestor.schema, &ancestor.name)
        };
        table.facts.ancestors.iter().find(counts).filter(|_| !self.lists(&table.schema, &table.name))
    }

    /// Whether it covers the tables that it does not list.
    pub fn covers_unlisted(&self) -> bool {
        self.unlisted == Unlisted::Copy
    }

    /// Whether an entry names this source.
    pub fn lists(&self, schema: &str, name: &str) -> bool {
        !self.entries_of(schema, name).is_empty()
    }

    /// Whether an entry for this source holds back or replaces any of its rows or values.
    pub fn hides_some_of(&self, schema: &str, name: &str) -> bool {
        self.entries_of(schema, name)
            .iter()
            .any(|entry| !entry.selection.admits_all() || entry.expressions().next().is_some())
    }

    /// The sources that entries name, each once, in the file's order.
    pub fn sources(&self) -> Vec<Name> {
        let mut seen = HashSet::new();
        self.entries.iter().map(|entry| &entry.source.value).filter(|source| seen.insert(*source)).cloned().collect()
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

    /// Whether several entries feed this target.
    pub fn shares_target(&self, schema: &str, name: &str) -> bool {
        self.entries.iter().filter_map(Entry::target).filter(|target| target.0 == schema && target.1 == name).count()
            > 1
    }

    /// A hash of all that decides this source's rows on the subscriber. Empty for a table that is copied as it is.
    pub fn fingerprint(&self, table: &Table) -> String {
        if self.copies_unlisted(table) {
            return String::new();
        }
        fingerprint::of(&self.entries_in_effect(table), &self.secrets)
    }

    /// One projection for each entry of this source. `known` has the number and name of each column that the source
    /// had when this mapping was first bound to it.
    pub fn bind(&self, table: &Arc<Table>, known: &[(i32, String)]) -> Result<Vec<Projection>, MappingError> {
        if self.copies_unlisted(table) {
            return Ok(vec![Projection::identity(table)]);
        }
        let mut known = known.to_vec();
        if let Some(inherited) = self.listed_ancestor(table).and_then(|parent| parent.columns.as_ref()) {
            self.require_one_parent(table)?;
            let is_own = |(number, _): &(i32, String)| {
                table.columns.iter().any(|column| column.number == *number && !inherited.contains(&column.name))
            };
            known.retain(|column| !is_own(column));
        }
        let entries = self.entries_in_effect(table).into_iter();
        entries.map(|entry| bind::bind(&self.adapt(entry, table), table, &known, &self.secrets)).collect()
    }

    /// Fails if an entry that changes something matches none of the `published` tables while others are copied as they
    /// are: the table that it was meant for may be among those. `was_matched` excuses a source that has gone.
    pub fn require_matches<'a>(
        &self,
        published: impl Iterator<Item = &'a Table>,
        was_matched: impl Fn(&Name) -> bool,
    ) -> Result<(), MappingError> {
        let (mut names, mut copies_some) = (HashSet::new(), false);
        for table in published {
            names.insert((&table.schema, &table.name));
            names.extend(table.facts.ancestors.iter().map(|ancestor| (&ancestor.schema, &ancestor.name)));
            copies_some = copies_some || self.copies_unlisted(table);
        }
        let is_unmatched = |entry: &&Entry| {
            let source = &entry.source.value;
            let is_excused = entry.optional || names.contains(&(&source.0, &source.1)) || was_matched(source);
            !is_excused && !fingerprint::of(&[entry], &self.secrets).is_empty()
        };
        let Some(entry) = self.entries.iter().find(is_unmatched).filter(|_| copies_some) else { return Ok(()) };
        let error = entry
            .source
            .origin
            .error("this entry matches no published table, and unlisted tables are copied as they are");
        Err(error.help("correct its source or remove it; if the table is yet to come, add optional = true"))
    }

    fn copies_unlisted(&self, table: &Table) -> bool {
        self.covers_unlisted() && !self.has_entry_for(table)
    }

    fn entries_in_effect(&self, table: &Table) -> Vec<&Entry> {
        match self.listed_ancestor(table) {
            Some(ancestor) => self.entries_of(&ancestor.schema, &ancestor.name),
            None => self.entries_of(&table.schema, &table.name),
        }
    }

    /// Under an ancestor's entry a table keeps its own name, unless that entry names a target or has SQL that may.
    fn adapt<'a>(&self, entry: &'a Entry, table: &Table) -> Cow<'a, Entry> {
        let has_sql = entry.create.is_some() || entry.on.all().iter().any(|on| matches!(on.1, Action::Statements(_)));
        if self.listed_ancestor(table).is_none() || has_sql || entry.target() != Some(&entry.source.value) {
            return Cow::Borrowed(entry);
        }
        Cow::Owned(Entry { target: Target::Table((table.schema.clone(), table.name.clone())), ..entry.clone() })
    }

    /// Refuses a table with two listed ancestors, since the entry of one could copy a column that the other masks.
    fn require_one_parent(&self, table: &Table) -> Result<(), MappingError> {
        let mut listed =
            table.facts.ancestors.iter().flat_map(|it| self.entries_of(&it.schema, &it.name).into_iter().take(1));
        let Some(second) = listed.nth(1) else { return Ok(()) };
        let error =
            second.source.origin.error(format!("{table} inherits from this table, and from another that is listed"));
        Err(error.help("give it an entry of its own"))
    }

    fn entries_of(&self, schema: &str, name: &str) -> Vec<&Entry> {
        self.entries.iter().filter(|entry| entry.source.value.0 == schema && entry.source.value.1 == name).collect()
    }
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
