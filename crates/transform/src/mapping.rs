//! A subscription's whole mapping.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use walrace_event::Table;

use crate::{Entry, MappingError, Name, Projection, Secrets, bind, fingerprint};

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
    pub fn covers(&self, schema: &str, name: &str) -> bool {
        self.covers_unlisted() || self.lists(schema, name)
    }

    /// Whether it covers the tables that it does not list.
    pub fn covers_unlisted(&self) -> bool {
        self.unlisted == Unlisted::Copy
    }

    /// Whether an entry names this source.
    pub fn lists(&self, schema: &str, name: &str) -> bool {
        !self.entries_of(schema, name).is_empty()
    }

    /// The sources that entries name, each once, in the file's order.
    pub fn sources(&self) -> Vec<Name> {
        let mut seen = HashSet::new();
        self.entries.iter().map(|entry| &entry.source.value).filter(|source| seen.insert(*source)).cloned().collect()
    }

    /// The tables that this source feeds, in the order of its projections.
    pub fn targets(&self, schema: &str, name: &str) -> Vec<Name> {
        if self.copies_unlisted(schema, name) {
            return vec![(schema.to_owned(), name.to_owned())];
        }
        self.entries_of(schema, name).into_iter().filter_map(Entry::target).cloned().collect()
    }

    /// Whether several entries feed this target.
    pub fn shares_target(&self, schema: &str, name: &str) -> bool {
        self.entries.iter().filter_map(Entry::target).filter(|target| target.0 == schema && target.1 == name).count()
            > 1
    }

    /// A hash of all that decides this source's rows on the subscriber. Empty for a table that is copied as it is.
    pub fn fingerprint(&self, schema: &str, name: &str) -> String {
        if self.copies_unlisted(schema, name) {
            return String::new();
        }
        fingerprint::of(&self.entries_of(schema, name), &self.secrets)
    }

    /// One projection for each entry of this source. `known` has the number and name of each column that the source
    /// had when this mapping was first bound to it.
    pub fn bind(&self, table: &Arc<Table>, known: &[(i32, String)]) -> Result<Vec<Projection>, MappingError> {
        if self.copies_unlisted(&table.schema, &table.name) {
            return Ok(vec![Projection::identity(table)]);
        }
        let entries = self.entries_of(&table.schema, &table.name);
        entries.into_iter().map(|entry| bind::bind(entry, table, known, &self.secrets)).collect()
    }

    fn copies_unlisted(&self, schema: &str, name: &str) -> bool {
        self.unlisted == Unlisted::Copy && !self.lists(schema, name)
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
