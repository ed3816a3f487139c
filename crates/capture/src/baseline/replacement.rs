//! Whether a column of a relation message may be either of two: one that has been dropped, or the one that came after it.
//!
//! A message has only names and types, in the order of the columns' numbers. So at the end of a table it reads the same for
//! both, and the catalog does not show whether the row that follows was written before the DDL or after.

use walrace_event::{Column, Table};
use walrace_postgres::pgoutput::Relation;

use super::LoggedTable;
use crate::catalog::{TableLookup, Visibility};

/// `numbered` is the likeliest reading of the message, which came in transaction `xid`.
pub(super) fn is_possible(
    relation: &Relation,
    last: &LoggedTable,
    numbered: &Table,
    present: &TableLookup,
    xid: u32,
) -> bool {
    let used = last.stamps.as_ref().and_then(|stamps| stamps.numbers_used);
    let highest = last.table.columns.iter().map(|column| column.number).chain(used).max().unwrap_or_default();
    let added = || present.attributes.iter().filter(|it| !it.generated && it.column.number > highest);
    let short_lived = || present.dropped.iter().map(|(number, _)| *number).filter(|number| *number > highest);
    if added().next().is_none() && short_lived().next().is_none() {
        return false;
    }
    let is_sent = |number: i32| numbered.carried().any(|column| column.number == number);
    let is_kept = |column: &&Column| {
        let is_it = |other: &Column| (other.number, &other.name) == (column.number, &column.name);
        last.table.carried().any(is_it) && present.attributes.iter().any(|now| now.column.number == column.number)
    };
    let last_kept = numbered.carried().filter(is_kept).map(|column| column.number).max().unwrap_or_default();
    let may_be_replaced = |(old, (type_id, _)): (&Column, &(u32, i32))| {
        let Some((_, dropped_by)) = present.dropped.iter().find(|(number, _)| *number == old.number) else {
            return false;
        };
        let has_namesake = present.attributes.iter().any(|now| now.column.name == old.name && now.type_id == *type_id);
        // Its successor may have been renamed or dropped in turn.
        let has_successor =
            added().any(|now| now.type_id == *type_id && !is_sent(now.column.number)) || short_lived().next().is_some();
        old.number > last_kept
            && relation.columns.iter().any(|sent| sent.name == old.name && sent.type_id == *type_id)
            && (has_namesake || has_successor && !Visibility::precedes(xid, *dropped_by))
    };
    let mut logged = last.table.carried().zip(&last.column_types);
    logged.any(may_be_replaced) || short_lived().any(|gone| numbered.carried().any(|column| column.number > gone))
}
