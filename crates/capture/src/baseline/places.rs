//! Numbering a relation message's columns by their places, when their names have changed too often to tell.
//!
//! The subscriber's column keeps its default, checks and indexes under whatever number it is given, so this matters even
//! though the table's rows are in doubt. A message lists its columns in the order of their numbers, and a column that
//! existed both before the message and after it is in it.

use std::collections::VecDeque;

use walrace_event::Table;
use walrace_postgres::pgoutput::Relation;

use crate::catalog::Attribute;

/// A column that the message may have, with its name in the last definition and in the catalog now.
struct Candidate<'a> {
    number: i32,
    before: Option<&'a str>,
    now: Option<&'a str>,
}

/// The likeliest number of each column, or 0. An earlier column's number goes only to one that has its name or must be it,
/// since a mapping admits columns by number.
pub(super) fn numbers(relation: &Relation, last: &Table, present: &[Attribute]) -> Vec<i32> {
    let now = |number| present.iter().find(|it| it.column.number == number).map(|it| &*it.column.name);
    let highest = last.columns.iter().map(|column| column.number).max().unwrap_or_default();
    let old = last.carried().filter(|it| it.number != 0).map(|it| (it.number, Some(&*it.name)));
    let new =
        present.iter().filter(|it| !it.generated && it.column.number > highest).map(|it| (it.column.number, None));
    let mut left: VecDeque<_> =
        old.chain(new).map(|(number, before)| Candidate { number, before, now: now(number) }).collect();
    let mut is_exact = !last.column_list && last.carried().all(|column| column.number != 0);

    let mut numbers = Vec::new();
    for (at, column) in relation.columns.iter().enumerate() {
        let name = Some(&*column.name);
        let lasting = left.iter().filter(|it| it.before.is_some() && it.now.is_some()).count();
        let has_room = relation.columns.len() - at > lasting;
        let passed_over = left.iter().position(|it| it.before == name && it.now == name).unwrap_or_else(|| {
            left.iter().take_while(|it| it.now.is_none() && !(it.before == name && has_room)).count()
        });
        left.drain(..passed_over);
        is_exact &= passed_over == 0;
        let found = left.pop_front_if(|it| is_exact || it.before.is_none() || it.before == name || it.now == name);
        numbers.push(found.map_or(0, |it| it.number));
    }
    numbers
}
