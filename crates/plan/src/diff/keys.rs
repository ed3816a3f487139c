//! A key that moves to another column. The names of its index and of its columns may all be as before.

use walrace_event::{Index, IndexKind, Table};

use super::{Alteration, finds_rows, is_same, is_wanted};

/// Adds to the `alterations` what they lack for the unique indexes to be on the right columns.
pub(super) fn follow(old: &Table, new: &Table, alterations: &mut Vec<Alteration>) {
    let unique = old.indexes.iter().filter(|index| index.kind != IndexKind::Plain && is_wanted(index, old));
    let moved: Vec<_> = unique.filter(|index| has_moved(index, old, new)).collect();
    for drop in moved.iter().map(|index| Alteration::DropIndex(Index::clone(index))) {
        if !alterations.contains(&drop) {
            alterations.insert(0, drop);
        }
    }
    // An index that the publisher had before may not have been built yet.
    for key in new.indexes.iter().filter(|index| finds_rows(index, new)) {
        let is_it = |before: &Index| before.kind == key.kind && before.columns == key.columns;
        let was_key = old.indexes.iter().any(|it| is_it(it) && finds_rows(it, old) && !moved.contains(&it));
        let add = Alteration::AddIndex(key.clone());
        if !was_key && !alterations.contains(&add) {
            alterations.push(add);
        }
    }
}

/// Whether an index on columns of these names is now on other columns. A definition that comes with a change has the
/// indexes of the last reading, so columns that only exchanged their names do not count, unless rows are found by them.
fn has_moved(index: &Index, old: &Table, new: &Table) -> bool {
    let Some(after) = new.indexes.iter().find(|after| after.columns == index.columns) else { return false };
    index.columns.iter().any(|name| {
        let [before, now] = [old, new].map(|table| table.columns.iter().find(|column| column.name == *name));
        let Some((before, now)) = before.zip(now).filter(|(before, now)| !is_same(old, before, new, now)) else {
            return false;
        };
        let successor = new.columns.iter().find(|column| is_same(old, before, new, column));
        let is_exchange = successor.is_some_and(|it| old.columns.iter().any(|other| other.name == it.name));
        !is_exchange || before.key && now.key && finds_rows(after, new) && successor.is_some_and(|it| !it.key)
    })
}
