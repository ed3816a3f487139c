//! Table definitions. `schemas/event.v2.avsc` documents each field.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Encoding, Facts};

/// A published table, as its rows look at some place in the log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    pub id: TableId,
    pub schema: String,
    pub name: String,
    pub identity: Identity,
    pub operations: Operations,
    pub row_filter: Option<String>,
    pub column_list: bool,
    pub defect: Option<String>,
    pub columns: Vec<Column>,
    pub indexes: Vec<Index>,
    pub types: Vec<UserType>,
    #[serde(default)]
    pub facts: Facts,
}

/// The table's OID on the publisher.
pub type TableId = u32;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableName {
    pub id: TableId,
    pub schema: String,
    pub name: String,
}

/// What the publisher tells of the row that an update or delete changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Identity {
    /// The columns of the primary key, or of the replica identity index.
    Key,
    Full,
    #[default]
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operations {
    pub insert: bool,
    pub update: bool,
    pub delete: bool,
    pub truncate: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub number: i32,
    pub name: String,
    pub type_name: String,
    pub base_type: String,
    pub encoding: Encoding,
    pub key: bool,
    pub not_null: bool,
    pub toastable: bool,
    pub collation: Option<String>,
    pub generated: Option<String>,
    pub missing_value: Option<String>,
    pub default: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Index {
    pub name: String,
    pub kind: IndexKind,
    pub columns: Vec<String>,
    pub constraint: bool,
    pub sql: String,
}

impl Index {
    /// Whether rows may share its values until their statement or transaction ends.
    pub fn is_deferrable(&self) -> bool {
        self.sql.rsplit_once(')').is_some_and(|(_, options)| options.contains("DEFERRABLE"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IndexKind {
    Primary,
    Unique,
    Exclusion,
    Plain,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserType {
    pub id: u32,
    pub schema: String,
    pub name: String,
    pub kind: TypeKind,
    pub labels: Vec<String>,
    pub label_ids: Vec<u32>,
    pub sql: String,
    pub extension: Option<String>,
}

impl UserType {
    /// The labels that have another name in another version of the enum: the name here, and the name there.
    pub fn renamed_labels<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.label_ids.iter().zip(&self.labels).filter_map(|(id, here)| {
            let (_, there) = other.label_ids.iter().zip(&other.labels).find(|(same, _)| *same == id)?;
            (here != there).then_some((&**here, &**there))
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TypeKind {
    Enum,
    Domain,
    Composite,
    Range,
    Other,
}

impl Table {
    pub fn table_name(&self) -> TableName {
        TableName { id: self.id, schema: self.schema.clone(), name: self.name.clone() }
    }

    /// Its schema and name, and then those of its ancestors.
    pub fn names(&self) -> impl Iterator<Item = (&str, &str)> {
        let ancestors = self.facts.ancestors.iter().map(|ancestor| (&*ancestor.schema, &*ancestor.name));
        [(&*self.schema, &*self.name)].into_iter().chain(ancestors)
    }

    /// Whether a mapping wants each of its changes kept as a row.
    pub fn keeps_history(&self) -> bool {
        self.facts.storage.as_ref().is_some_and(|storage| storage.history)
    }

    /// The columns that rows carry, in the order of a `Row`.
    pub fn carried(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| column.generated.is_none())
    }
}

impl Default for Operations {
    fn default() -> Self {
        Self::ALL
    }
}

impl Operations {
    pub const ALL: Self = Self { insert: true, update: true, delete: true, truncate: true };

    /// As `publish = '...'` lists them.
    pub fn names(self) -> Vec<&'static str> {
        let all =
            [(self.insert, "insert"), (self.update, "update"), (self.delete, "delete"), (self.truncate, "truncate")];
        all.into_iter().filter_map(|(on, name)| on.then_some(name)).collect()
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            insert: self.insert && other.insert,
            update: self.update && other.update,
            delete: self.delete && other.delete,
            truncate: self.truncate && other.truncate,
        }
    }
}

/// `schema.name`, each part quoted only if it would otherwise be misread.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (part, end) in [(&self.schema, "."), (&self.name, "")] {
            let plain = part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
            if plain { write!(f, "{part}{end}")? } else { write!(f, "\"{}\"{end}", part.replace('"', "\"\""))? }
        }
        Ok(())
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.table_name().fmt(f)
    }
}
