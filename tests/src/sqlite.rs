//! SQL on a SQLite file.

use std::path::Path;

use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::Value;

/// Runs a script, and returns its rows as lines of `|`-separated values.
pub fn sqlite(path: &Path, script: &str) -> rusqlite::Result<String> {
    let connection = rusqlite::Connection::open(path)?;
    let (mut statements, mut lines) = (rusqlite::Batch::new(&connection, script), String::new());
    while let Some(mut statement) = statements.next()? {
        let width = statement.column_count();
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let text = |at| match row.get_unwrap(at) {
                Value::Null => "NULL".to_owned(),
                Value::Integer(value) => value.to_string(),
                Value::Real(value) => value.to_string(),
                Value::Text(value) => value,
                Value::Blob(value) => format!("{value:?}"),
            };
            lines += &((0..width).map(text).collect::<Vec<_>>().join("|") + "\n");
        }
    }
    Ok(lines)
}
