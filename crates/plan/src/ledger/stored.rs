//! The ledger as the subscriber stores it, and its transactions, which mirror the subscriber's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use walrace_event::Problem;

use super::encoding::{Key, json, parse, unreadable};
use super::masked::Masked;
use super::{Claim, FirstColumns, Journal, Ledger, Progress, Tracked};
use crate::target::TargetName;

const FORMAT_VERSION: u32 = 1;

/// A subscription's bookkeeping, or a change to it. An entry with no value is to be removed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stored {
    pub progress: Option<String>,
    pub entries: Vec<(String, Option<String>)>,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Entry {
    Table(Tracked),
    Target(Claim),
    Source(FirstColumns),
    Masked(Masked),
    Object(walrace_schema::Entry),
    Journal(Journal),
}

/// The progress at some moment, and what each entry that has changed since was then.
#[derive(Debug, Default)]
pub(super) struct Savepoint {
    progress: Progress,
    entries: BTreeMap<Key, Option<Entry>>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    value: T,
}

impl Ledger {
    pub fn decode(stored: &Stored) -> Result<Self, Problem> {
        let mut ledger = Self::default();
        if let Some(progress) = &stored.progress {
            let Versioned { version: FORMAT_VERSION, value } = parse(progress)? else { return Err(unreadable()) };
            ledger.progress = value;
        }
        for (key, value) in &stored.entries {
            let Some(value) = value else { continue };
            match parse(key)? {
                Key::Table(id) => _ = ledger.tables.insert(id, parse(value)?),
                Key::Target(name) => _ = ledger.claims.insert(name, parse(value)?),
                Key::Source(name) => _ = ledger.first_columns.insert(name, parse(value)?),
                Key::Masked(id) => _ = ledger.masked.insert(id, parse(value)?),
                Key::Object(id) => _ = ledger.objects.insert(id, parse(value)?),
                Key::Journal => ledger.journal = parse(value)?,
            }
        }
        ledger.commit();
        Ok(ledger)
    }

    /// What to store: the progress, and the entries that changed since the last commit.
    pub fn changes(&self) -> Stored {
        let entries = self.committed.entries.keys().map(|key| (json(key), self.entry(key).as_ref().map(json)));
        let progress = json(&Versioned { version: FORMAT_VERSION, value: &self.progress });
        Stored { progress: Some(progress), entries: entries.collect() }
    }

    pub fn has_changed_entries(&self) -> bool {
        !self.committed.entries.is_empty()
    }

    /// Call once the subscriber has committed the changes.
    pub fn commit(&mut self) {
        self.committed = self.now();
    }

    pub fn rollback(&mut self) {
        while !self.savepoints.is_empty() {
            self.end_savepoint(false);
        }
        let committed = std::mem::take(&mut self.committed);
        self.restore(committed);
        self.commit();
    }

    pub fn savepoint(&mut self) {
        self.savepoints.push(self.now());
    }

    /// Ends the newest savepoint, and undoes its changes unless told to `keep` them.
    pub fn end_savepoint(&mut self, keep: bool) {
        let ended = self.savepoints.pop().expect("a savepoint is open");
        if !keep {
            return self.restore(ended);
        }
        let outer = self.savepoints.last_mut().unwrap_or(&mut self.committed);
        ended.entries.into_iter().for_each(|(key, before)| _ = outer.entries.entry(key).or_insert(before));
    }

    /// Call before any change to an entry.
    pub(super) fn will_change(&mut self, key: Key) {
        let before = self.entry(&key);
        self.savepoints.last_mut().unwrap_or(&mut self.committed).entries.entry(key).or_insert(before);
        self.revision += 1;
    }

    fn now(&self) -> Savepoint {
        Savepoint { progress: self.progress.clone(), entries: BTreeMap::new() }
    }

    fn entry(&self, key: &Key) -> Option<Entry> {
        match key {
            Key::Table(id) => self.tables.get(id).cloned().map(Entry::Table),
            Key::Target(name) => self.claims.get(name).cloned().map(Entry::Target),
            Key::Source(name) => self.first_columns.get(name).cloned().map(Entry::Source),
            Key::Masked(id) => self.masked.get(id).cloned().map(Entry::Masked),
            Key::Object(id) => self.objects.get(id).cloned().map(Entry::Object),
            Key::Journal => Some(Entry::Journal(self.journal.clone())),
        }
    }

    fn restore(&mut self, savepoint: Savepoint) {
        self.progress = savepoint.progress;
        self.revision += 1;
        for entry in savepoint.entries {
            match entry {
                (Key::Table(id), Some(Entry::Table(before))) => _ = self.tables.insert(id, before),
                (Key::Target(name), Some(Entry::Target(before))) => _ = self.claims.insert(name, before),
                (Key::Source(name), Some(Entry::Source(before))) => _ = self.first_columns.insert(name, before),
                (Key::Masked(id), Some(Entry::Masked(before))) => _ = self.masked.insert(id, before),
                (Key::Object(id), Some(Entry::Object(before))) => _ = self.objects.insert(id, before),
                (Key::Journal, Some(Entry::Journal(before))) => self.journal = before,
                (Key::Journal, _) => {}
                (Key::Object(id), _) => _ = self.objects.remove(&id),
                (Key::Masked(id), _) => _ = self.masked.remove(&id),
                (Key::Table(id), _) => _ = self.tables.remove(&id),
                (Key::Target(name), _) => _ = self.claims.remove(&name),
                (Key::Source(name), _) => _ = self.first_columns.remove(&name),
            }
        }
    }
}

impl Stored {
    /// The targets that it has a claim on.
    pub fn claimed_targets(&self) -> impl Iterator<Item = TargetName> {
        self.entries
            .iter()
            .filter_map(|(key, _)| if let Ok(Key::Target(name)) = parse(key) { Some(name) } else { None })
    }
}

/// From rows of a key and a value, in which the progress has no key.
impl FromIterator<(Option<String>, Option<String>)> for Stored {
    fn from_iter<T: IntoIterator<Item = (Option<String>, Option<String>)>>(rows: T) -> Self {
        let mut stored = Self::default();
        for (key, value) in rows {
            match key {
                None => stored.progress = value,
                Some(key) => stored.entries.push((key, value)),
            }
        }
        stored
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use walrace_event::{Lsn, Table, TableId};

    use super::*;
    use crate::ledger::Phase;

    fn add(ledger: &mut Ledger, id: TableId) {
        ledger.add(Arc::new(Table { id, ..Table::default() }));
    }

    #[test]
    fn a_rollback_restores_what_was_committed() {
        let mut ledger = Ledger::default();
        add(&mut ledger, 1);
        let stored = ledger.changes();
        ledger.commit();

        ledger.set_phase(1, Phase::Following);
        ledger.savepoint();
        ledger.remove(1);
        add(&mut ledger, 2);
        ledger.update_claim(&TargetName::default(), |claim| claim.created = true);
        ledger.progress.lsn = Lsn(7);
        ledger.rollback();

        assert!(ledger.is_in(1, Phase::is_pending) && ledger.table(2).is_none() && ledger.claimed().is_empty());
        assert_eq!(ledger.changes(), Stored { entries: Vec::new(), ..stored });
    }

    #[test]
    fn only_the_savepoints_that_are_kept_are_stored() {
        let mut ledger = Ledger::default();
        for (id, keep) in [(1, true), (2, false), (3, true)] {
            ledger.savepoint();
            add(&mut ledger, id);
            ledger.end_savepoint(keep);
        }
        assert_eq!(Ledger::decode(&ledger.changes()).unwrap().ids_where(|_| true), [1, 3]);
    }

    #[test]
    fn a_stop_and_a_failure_of_format_1_open() {
        let stop = r#"{"cause": "no row\n  see it: x", "lsn": "0/10", "awaits_consent": 4, "mapping_changed": false}"#;
        let stop: crate::ledger::Stop = parse(stop).unwrap();
        assert_eq!((stop.problem.to_string().as_str(), stop.problem.lsn), ("no row\n  see it: x", Some(Lsn(16))));
        let failed: Phase = parse(r#"{"failed": {"cause": "no room"}}"#).unwrap();
        assert_eq!(failed.failure().unwrap().cause, "no room");
    }
}
