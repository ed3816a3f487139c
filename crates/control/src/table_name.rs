//! Tables, as a person names them.

use walrace_apply::TableStatus;
use walrace_event::TableName;

use crate::Error;

pub(crate) fn find_all<'a>(known: &'a [TableStatus], names: &[String]) -> Result<Vec<&'a TableStatus>, Error> {
    let find = |wanted: &String| match known.iter().filter(|table| is_named(&table.name, wanted)).collect::<Vec<_>>()[..]
    {
        [table] => Ok(table),
        [] => Err(Error::UnknownTable(wanted.clone())),
        [first, second, ..] => Err(Error::AmbiguousTable {
            wanted: wanted.clone(),
            first: first.name.to_string(),
            second: second.name.to_string(),
        }),
    };
    names.iter().map(find).collect()
}

/// The schema may be left out, and a shell strips the quotes that an odd name is printed with.
pub fn is_named(table: &TableName, wanted: &str) -> bool {
    [table.to_string(), format!("{}.{}", table.schema, table.name), table.name.clone()]
        .iter()
        .any(|form| form == wanted)
}
