//! Names and strings inside ClickHouse's SQL.

pub(crate) fn quote(name: &str) -> String {
    format!("`{}`", name.replace('\\', "\\\\").replace('`', "\\`"))
}

pub(crate) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

/// A table that stands in a statement. `structure` reads like `a Int32, b String`, and the rows are RowBinary.
pub(crate) fn inline_table(structure: &str, rows: &[u8]) -> String {
    format!("format(RowBinary, {}, unhex('{}'))", literal(structure), hex::encode(rows))
}

/// A name that no other process will choose.
pub(crate) fn new_id() -> String {
    format!("{:016x}", fastrand::u64(..))
}

/// For each table on disk. Without these, a power cut could keep a commit and lose its rows.
pub(crate) const DURABLE: &str = "fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1";
