//! Domains, for an engine that has none. Their values travel as text, whatever their base type. No I/O.

use walrace_event::{Column, Encoding, Value};

/// How the column's values would travel if it had its base type.
pub fn base_encoding(column: &Column) -> Encoding {
    match (column.encoding, column.base_type.as_str()) {
        (Encoding::String, "boolean") => Encoding::Boolean,
        (Encoding::String, "smallint" | "integer" | "bigint") => Encoding::Long,
        (Encoding::String, "real" | "double precision") => Encoding::Double,
        (Encoding::String, "bytea") => Encoding::Bytes,
        (encoding, _) => encoding,
    }
}

/// The value as one of its base type, if that is another thing than the text that it came as.
pub fn base_value(value: &Value, column: &Column) -> Option<Value> {
    match (value, base_encoding(column)) {
        (_, Encoding::String) => None,
        (Value::Text(text), encoding) => encoding.parse(text.as_bytes().clone()).ok(),
        _ => None,
    }
}
