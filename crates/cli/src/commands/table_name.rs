//! The TABLE arguments of commands.

use walrace_apply::TableStatus;
use walrace_event::TableName;

use crate::failure::Failure;

pub(super) fn find<'a>(known: &'a [TableStatus], wanted: &str) -> Result<&'a TableStatus, Failure> {
    match known.iter().filter(|table| is_named(&table.name, wanted)).collect::<Vec<_>>()[..] {
        [table] => Ok(table),
        [] => {
            Err(Failure::Usage(format!("the subscription has no table {wanted}; `walrace status --tables` lists them")))
        }
        [first, second, ..] => Err(Failure::Usage(format!("{wanted} could be {} or {}", first.name, second.name))),
    }
}

/// The schema may be left out, and a shell strips the quotes that an odd name is printed with.
pub(super) fn is_named(table: &TableName, wanted: &str) -> bool {
    [table.to_string(), format!("{}.{}", table.schema, table.name), table.name.clone()]
        .iter()
        .any(|form| form == wanted)
}
