//! A subscriber's table, in terms that suit every engine.

use std::fmt;

use serde::{Deserialize, Serialize};
use walrace_event::{Table, TableName};
use walrace_transform::Mapping;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TargetName {
    pub(crate) schema: String,
    pub(crate) name: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub(crate) name: TargetName,
    pub(crate) partitioned: bool,
    pub(crate) columns: Vec<TargetColumn>,
    /// The indexes on plain columns that cover every row, the primary key first.
    pub(crate) indexes: Vec<TargetIndex>,
    /// Triggers fire for replicated changes.
    pub(crate) triggered: bool,
    /// A remedy can be given as PostgreSQL's DDL.
    pub(crate) is_postgres: bool,
    /// It bears Walrace's mark. An engine whose DDL commits by itself leaves one, as the ledger may be rolled back.
    pub(crate) created_by_walrace: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct TargetColumn {
    pub(crate) name: String,
    /// The type as declared; as a cast or a side table spells it; and what it comes down to, which is the base of a
    /// domain, or an affinity in SQLite.
    pub(crate) type_name: String,
    pub(crate) bare_type: String,
    pub(crate) base_type: String,
    pub(crate) not_null: bool,
    pub(crate) has_default: bool,
    pub(crate) generated: bool,
    /// An insert may give it a value and an update may not.
    pub(crate) fixed: bool,
    /// A change to it can collide with another row's value.
    pub(crate) guarded: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct TargetIndex {
    /// Each column's name, with what its engine needs to use the index: an operator, a collation or a prefix length.
    pub(crate) columns: Vec<(String, String)>,
    pub(crate) primary: bool,
    pub(crate) unique: bool,
    /// It may hold duplicates until the transaction ends.
    pub(crate) deferrable: bool,
}

impl Target {
    pub(crate) fn column(&self, name: &str) -> Option<&TargetColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The columns that hold a value of their own.
    pub(crate) fn stored_columns(&self) -> impl Iterator<Item = &TargetColumn> {
        self.columns.iter().filter(|column| !column.generated)
    }
}

impl TargetIndex {
    pub(crate) fn has_unique(&self, column: &str) -> bool {
        self.unique && self.columns.iter().any(|part| part.0 == column)
    }
}

impl TargetName {
    pub(crate) fn of(table: &Table) -> Self {
        Self { schema: table.schema.clone(), name: table.name.clone() }
    }

    /// The tables that this source feeds.
    pub(crate) fn fed_by(source: &Table, mapping: &Mapping) -> Vec<Self> {
        mapping.targets(source).into_iter().map(|(schema, name)| Self { schema, name }).collect()
    }
}

impl fmt::Display for TargetName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        TableName { id: 0, schema: self.schema.clone(), name: self.name.clone() }.fmt(f)
    }
}
