//! Version stamps: what changes in the catalog when a table's rows change with nothing in the stream.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use walrace_event::{TableId, TableName};

/// Kept in the state topic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct VersionStamps {
    /// One name for each way in which the table is a member. Leaving and joining again makes a new one. A slash
    /// marks each step up to a parent.
    pub(crate) routes: Vec<String>,
    /// The table itself, or each leaf of a partitioned one.
    pub(crate) storage: Vec<Storage>,
    /// Each column's number, and the transaction that last wrote its catalog row.
    pub(crate) columns: Vec<(i32, u32)>,
    /// The highest number that a column has ever had, dropped or unpublished ones too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) numbers_used: Option<i32>,
    #[serde(default)]
    pub(crate) publication: Option<PublicationStamp>,
    /// Each composite type in its columns, with the numbers of its attributes. Old values gain and lose fields with it.
    #[serde(default)]
    pub(crate) composites: Vec<(u32, Vec<i32>)>,
    /// Each enum label in its columns, by id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) labels: BTreeMap<u32, LabelStamp>,
    /// It differs between two readings if the server has replayed WAL between them, after a crash or as a standby.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) recovery: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LabelStamp {
    pub(crate) name: String,
    /// To make room for a new label, PostgreSQL may write the others again with new ranks.
    pub(crate) rank: f32,
    pub(crate) written_by: u32,
    /// It is as `CREATE TYPE` wrote it. If its transaction was replayed, that may also have renamed it.
    #[serde(default)]
    pub(crate) is_original: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Storage {
    pub(crate) table: TableId,
    pub(crate) filenode: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tablespace: Option<u32>,
    /// The transaction that attached the leaf or its nearest ancestor, if that table was not created as a partition. It
    /// is compared only with stamps that 0.1.0 stored, which have no `links`.
    pub(crate) attached_by: Option<u32>,
    /// The transactions that made it and its ancestors partitions, from the root down.
    #[serde(default)]
    pub(crate) links: Option<Vec<u32>>,
    /// Its TOAST table, which `ALTER TABLE` replaces in a rewrite, while `VACUUM FULL` and `TRUNCATE` keep it.
    #[serde(default)]
    pub(crate) toast: Option<u32>,
    /// The bound at each of its `links`, where that can be written as a condition. Empty if they cannot be relied on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) bounds: Vec<Option<Bound>>,
}

/// Which of its parent's rows a partition takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bound {
    pub(crate) column: String,
    /// `FOR VALUES ...`, as the server prints it.
    pub(crate) values: String,
}

/// The publication's row in the catalog, which holds its name, owner and options.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PublicationStamp {
    pub(crate) id: u32,
    pub(crate) written_by: u32,
    pub(crate) values: String,
    /// The highest `ctid` in `pg_publication`, as one number.
    pub(crate) last_place: u32,
}

/// Evidence of how a [`Storage`] came to be as it is. It is not stored.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Leaf {
    pub(crate) name: TableName,
    /// The transaction that last wrote its row in `pg_class`, as one that gives it a new file does.
    pub(crate) written_by: u32,
    /// Its files are numbered as `TRUNCATE` and `SET TABLESPACE` number them.
    pub(crate) truncated: bool,
    /// Those of its links that may have brought rows with them, unless their transactions were replayed.
    pub(crate) attachments: Vec<u32>,
    /// Those of its links whose transaction did not create the table that it attached.
    pub(crate) adoptions: Vec<u32>,
}

impl Leaf {
    /// Whether it still has the file with which it became a partition.
    pub(crate) fn has_linked_file(&self, storage: &Storage) -> bool {
        storage.filenode == storage.table || storage.links.iter().flatten().any(|link| *link == self.written_by)
    }
}

impl Storage {
    /// The `filenode` of a partition that only the stream has shown so far.
    pub(crate) const UNKNOWN_FILE: u32 = 0;
}

impl VersionStamps {
    /// Whether the table is published as a root, or because it is a partition.
    pub(crate) fn involve_partitions(&self, table: TableId) -> bool {
        self.routes.iter().any(|route| route.contains('/')) || !matches!(&self.storage[..], [own] if own.table == table)
    }

    /// The server refuses to make such a table unlogged.
    pub(crate) fn is_listed_by_name(&self) -> bool {
        self.routes.iter().any(|route| route.starts_with("table ") && !route.contains('/'))
    }

    /// The highest column number. A column that is added later has a higher one.
    pub(crate) fn last_column(&self) -> i32 {
        self.columns.iter().map(|(number, _)| *number).max().unwrap_or(0)
    }
}
