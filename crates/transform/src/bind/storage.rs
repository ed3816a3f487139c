//! An entry's `storage`, which names mapped columns.

use walrace_event::{Storage, Table};

use crate::suggest::suggest;
use crate::{MappingError, Written};

pub(super) fn check(
    Written { value: storage, origin }: &Written<Storage>,
    output: &Table,
) -> Result<Storage, MappingError> {
    for name in storage.columns() {
        let column = output.carried().find(|column| column.name == *name).ok_or_else(|| {
            let problem = format!("storage names {name:?}, which is not among the mapped columns");
            origin.error(problem).help(suggest(name, output.carried().map(|column| &*column.name)))
        })?;
        let kind = &column.base_type;
        if kind.ends_with("[]") {
            return Err(origin.error(format!("storage names {name:?}, and rows cannot be sorted by an array")));
        }
        if storage.time_columns().any(|it| it == name) && kind != "date" && !kind.starts_with("timestamp") {
            let error =
                origin.error(format!("partition_by and ttl need a date or a timestamp, and {name:?} is {kind}"));
            return Err(error.help("add such a column under `columns`"));
        }
    }
    Ok(storage.clone())
}
