//! The publisher's sequences, which only `cutover` carries over.

/// A sequence that has given out a value. [`Sequence`](crate::Sequence) is a record's number in the log.
#[derive(Clone, Debug)]
pub struct Counter {
    pub schema: String,
    pub name: String,
    /// The last value that it has given out, or may have.
    pub value: i64,
    pub ascending: bool,
    /// The columns that own it or take their default from it.
    pub columns: Vec<ColumnName>,
}

#[derive(Clone, Debug)]
pub struct ColumnName {
    pub schema: String,
    pub table: String,
    pub column: String,
}
