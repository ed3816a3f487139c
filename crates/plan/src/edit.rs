//! One change to one row, as a plan holds it.

use walrace_event::{Header, Lsn, Op, Row, RowChange, Sequence, Table, TableName, Timestamp, Value};
use walrace_transform::{Handler, Projection, RowError};

/// `old` is empty for an insert, and `new` for a delete.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub op: Op,
    pub old: Row,
    pub new: Row,
    /// The last record of the log that went into it.
    pub record: Sequence,
}

/// A change's source transaction, and its number in the log. A snapshot's rows have zero for `xid` and `record`.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub lsn: Lsn,
    pub change_lsn: Lsn,
    pub commit_time: Timestamp,
    pub xid: u32,
    pub record: Sequence,
}

/// A change that was passed over, as the mapping leaves it. Values are PostgreSQL's text, and a column that the change does not carry has no key.
#[derive(Debug)]
pub struct Skip {
    pub lsn: Lsn,
    pub commit_time: Timestamp,
    pub table: TableName,
    pub op: &'static str,
    pub before: Option<serde_json::Value>,
    pub after: Option<serde_json::Value>,
    pub reason: String,
}

/// What an operator has ordered to be recorded instead of applied.
#[derive(Clone, Default)]
pub struct Skipping {
    pub(crate) transaction: Option<Lsn>,
    pub(crate) records: Vec<(Lsn, Sequence)>,
}

impl Skipping {
    pub fn covers(&self, header: &Header) -> bool {
        self.transaction == Some(header.lsn) || self.records.contains(&(header.lsn, header.sequence))
    }
}

impl Edit {
    pub fn new(change: RowChange, record: Sequence) -> Self {
        let op = change.op();
        match change {
            RowChange::Insert { new } => Self { op, old: Row::new(), new, record },
            RowChange::Update { old, new } => Self { op, old, new, record },
            RowChange::Delete { old } => Self { op, old, new: Row::new(), record },
        }
    }

    /// `None` if it lies outside the filter, or its operation is skipped.
    pub(crate) fn through(self, projection: &Projection) -> Result<Option<Self>, RowError> {
        if projection.is_identity() {
            return Ok(Some(self));
        }
        let Self { op, old, new, record } = self;
        let change = projection.map(match op {
            Op::Insert => RowChange::Insert { new },
            Op::Update => RowChange::Update { old, new },
            Op::Delete => RowChange::Delete { old },
        })?;
        let is_written = |edit: &Self| !matches!(projection.on.all()[edit.op as usize], Handler::Skip);
        Ok(change.map(|change| Self::new(change, record)).filter(is_written))
    }
}

impl Stamp {
    pub fn of_snapshot(lsn: Lsn, time: Timestamp) -> Self {
        Self { lsn, change_lsn: lsn, commit_time: time, xid: 0, record: Sequence(0) }
    }
}

impl From<&Header> for Stamp {
    fn from(header: &Header) -> Self {
        let Header { lsn, change_lsn, commit_time, xid, sequence, .. } = *header;
        Self { lsn, change_lsn, commit_time, xid, record: sequence }
    }
}

impl Skip {
    /// Its prefix stands for a table's name.
    pub(crate) fn of_message(prefix: &str, content: &[u8], stamp: Stamp, reason: &str) -> Self {
        let (table, content) =
            (Table { name: prefix.to_owned(), ..Table::default() }, Value::Bytes(content.to_vec().into()));
        let after = Some(serde_json::json!({"content": content.to_text()}));
        Self { op: "message", after, ..Self::new(&table, None, stamp, reason.to_owned()) }
    }

    /// With no edit, a truncate.
    pub fn new(table: &Table, edit: Option<&Edit>, stamp: Stamp, reason: String) -> Self {
        let object = |row: &Row| {
            let known = table.carried().zip(row).filter(|(_, value)| value.is_known());
            known.map(|(column, value)| (column.name.clone(), serde_json::Value::from(value.to_text()))).collect()
        };
        Self {
            lsn: stamp.lsn,
            commit_time: stamp.commit_time,
            table: table.table_name(),
            op: edit.map_or("truncate", |edit| edit.op.name()),
            before: edit.filter(|edit| edit.op != Op::Insert).map(|edit| object(&edit.old)),
            after: edit.filter(|edit| edit.op != Op::Delete).map(|edit| object(&edit.new)),
            reason,
        }
    }
}
