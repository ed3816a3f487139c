//! The words in which engines differ, in the statements that are written once for all of them. No I/O.

use walrace_event::Timestamp;
use walrace_plan::Feed;

/// True in a parked row that came from the target, and so has values for the columns that only the subscriber has.
pub const MOVED: &str = "walrace moved";

pub struct Dialect {
    pub quote: fn(&str) -> String,
    /// What the names of Walrace's own tables start with.
    pub own_prefix: &'static str,
    /// The ledger's column that has its keys.
    pub key_column: &'static str,
    /// The progress, such that it compares byte by byte.
    pub exact_progress: &'static str,
    /// Follows a time to say that it is in UTC.
    pub utc: &'static str,
    /// What to cast a value to for its text.
    pub text_type: &'static str,
    /// The schema of a target that is a scratch table.
    pub temporary_schema: &'static str,
    /// Drops a temporary table, and leaves the transaction open.
    pub drop_temporary: &'static str,
    /// Comes before a table that is called `t`.
    pub delete_from: &'static str,
}

impl Dialect {
    /// The quoted names of some of a row's columns.
    pub fn names(&self, feed: &Feed, columns: &[usize]) -> Vec<String> {
        columns.iter().map(|&at| (self.quote)(&feed.column(at).name)).collect()
    }

    /// The same, as columns of `table`.
    pub fn names_in(&self, table: &str, feed: &Feed, columns: &[usize]) -> Vec<String> {
        self.names(feed, columns).into_iter().map(|name| format!("{table}.{name}")).collect()
    }

    /// The quoted names of all the target's columns that hold a value of their own.
    pub fn stored_columns(&self, feed: &Feed) -> Vec<String> {
        feed.target.stored_columns().map(|column| (self.quote)(&column.name)).collect()
    }

    pub fn time_text(&self, time: Timestamp) -> String {
        format!("{time:#}").replace('T', " ").replace('Z', self.utc)
    }
}

pub fn join<T>(items: impl IntoIterator<Item = T>, separator: &str, sql_of: impl FnMut(T) -> String) -> String {
    items.into_iter().map(sql_of).collect::<Vec<_>>().join(separator)
}

/// With commas.
pub fn list<T>(items: impl IntoIterator<Item = T>, sql_of: impl FnMut(T) -> String) -> String {
    join(items, ", ", sql_of)
}
