//! Whether a column of a relation message may be either of two: one that has been dropped, or one that came after it.
//!
//! A message has only names and types, in the order of the columns' numbers. So at the end of a table it reads the same for
//! both, and the catalog does not show whether the row that follows was written before the DDL or after.

use walrace_event::{Column, Table};
use walrace_postgres::pgoutput::{Relation, RelationColumn};

use super::LoggedTable;
use crate::catalog::{Slot, TableLookup, Visibility};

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
    let (old, new) = present.slots.split_at(present.slots.partition_point(|slot| slot.number <= highest));
    let is_sent = |slot: &Slot| numbered.carried().any(|column| column.number == slot.number);
    let slot_of = |column: &Column| old.iter().find(|slot| slot.number == column.number);
    let is_kept = |column: &&Column| {
        let is_it = |other: &Column| (other.number, &other.name) == (column.number, &column.name);
        last.table.carried().any(is_it) && slot_of(column).is_some_and(|slot| !slot.is_dropped)
    };
    let last_kept = numbered.carried().filter(is_kept).map(|column| column.number).max().unwrap_or_default();
    let may_be_replaced = |(column, (type_id, _)): (&Column, &(u32, i32))| {
        let Some(gone) = slot_of(column).filter(|slot| slot.is_dropped && slot.number > last_kept) else {
            return false;
        };
        // Its successor may since have got another name or type, or have been dropped in turn.
        let has_successor = !is_sent(gone) || new.iter().any(|slot| slot.length == gone.length && !is_sent(slot));
        // It may also have been renamed first, even if an older transaction than the row's dropped it.
        let may_be_renamed = !is_sent(gone) && (present.may_reuse_name || !Visibility::precedes(gone.written_by, xid));
        let may_be_it = |(sent, taken_for): (&RelationColumn, &Column)| {
            sent.type_id == *type_id
                && (sent.name == column.name && has_successor || may_be_renamed && taken_for.number > highest)
        };
        relation.columns.iter().zip(numbered.carried()).any(may_be_it)
    };
    let is_sent_as_another_type = |slot: &Slot| {
        let sent = relation.columns.iter().zip(numbered.carried()).find(|(_, it)| it.number == slot.number);
        let now = present.attributes.iter().find(|now| now.column.number == slot.number);
        sent.zip(now).is_some_and(|((sent, _), now)| sent.type_id != now.type_id)
    };
    let may_be_mistaken = |(at, gone): (usize, &Slot)| {
        let may_be_it = |slot: &Slot| slot.length == gone.length && is_sent(slot) || is_sent_as_another_type(slot);
        gone.is_dropped && new[at + 1..].iter().any(may_be_it)
    };
    !new.is_empty() && last.table.carried().zip(&last.column_types).any(may_be_replaced)
        || new.iter().enumerate().any(may_be_mistaken)
}
