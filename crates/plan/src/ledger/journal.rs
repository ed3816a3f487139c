//! What the ledger keeps only for operators to read: the last verification, and the latest changes of schema.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use walrace_event::{Column, Table, Timestamp};

use super::Ledger;
use super::encoding::Key;

const MOST_SCHEMA_CHANGES: usize = 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Journal {
    pub verified: Option<Verified>,
    /// The newest first.
    pub schema_changes: VecDeque<SchemaChange>,
}

/// The outcome of comparing a whole subscription with its publisher.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Verified {
    pub time: Timestamp,
    pub tables: usize,
    pub rows: u64,
    /// Tables that are no mirrors, and so were not compared.
    pub left_out: usize,
    /// How many tables and objects of the schema differ.
    pub differences: usize,
    /// The names of the first of them.
    pub differing: Vec<String>,
    /// Why not all could be compared.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SchemaChange {
    pub time: Timestamp,
    pub object: String,
    /// It quotes no default or bound, since those are values.
    pub change: String,
}

impl Ledger {
    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// One that could not compare everything does not clear the differences that the last one found.
    pub fn note_verification(&mut self, mut verified: Verified) {
        self.will_change(Key::Journal);
        if let Some(last) = self.journal.verified.take()
            && verified.failure.is_some()
            && verified.differences == 0
        {
            (verified.differences, verified.differing) = (last.differences, last.differing);
        }
        self.journal.verified = Some(verified);
    }

    pub fn note_schema_change(&mut self, time: Timestamp, object: String, change: String) {
        self.will_change(Key::Journal);
        self.journal.schema_changes.push_front(SchemaChange { time, object, change });
        self.journal.schema_changes.truncate(MOST_SCHEMA_CHANGES);
    }

    pub fn note_redefinition(&mut self, time: Timestamp, old: &Table, new: &Table) {
        let changes = describe(old, new);
        if !changes.is_empty() {
            self.note_schema_change(time, format!("table {new}"), changes.join(", "));
        }
    }
}

fn describe(old: &Table, new: &Table) -> Vec<String> {
    fn find<'a>(table: &'a Table, column: &Column) -> Option<&'a Column> {
        table.columns.iter().find(|it| it.number == column.number)
    }
    let mut changes = Vec::new();
    if (&old.schema, &old.name) != (&new.schema, &new.name) {
        changes.push(format!("renamed from {old}"));
    }
    changes.extend(old.columns.iter().filter(|it| find(new, it).is_none()).map(|it| format!("dropped {}", it.name)));
    for column @ Column { name, type_name, .. } in &new.columns {
        let Some(before) = find(old, column) else {
            changes.push(format!("added {name} {type_name}"));
            continue;
        };
        changes.extend((before.name != *name).then(|| format!("renamed {} to {name}", before.name)));
        changes.extend((before.type_name != *type_name).then(|| format!("made {name} {type_name}")));
    }
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_verification_keeps_the_differences_and_a_whole_one_clears_them() {
        let mut ledger = Ledger::default();
        let mut after = |differences, failure: Option<&str>| {
            ledger.note_verification(Verified { differences, failure: failure.map(Into::into), ..Verified::default() });
            Ledger::decode(&ledger.changes()).unwrap().journal.verified.unwrap().differences
        };
        assert_eq!([after(2, None), after(0, Some("down")), after(0, None)], [2, 2, 0]);
    }
}
