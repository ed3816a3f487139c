//! What capture tells of the schema. Each is the JSON of a fact in the log.

use serde::{Deserialize, Serialize};

use crate::{Id, Object};

/// How much of a database is read, sent or followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// The published tables with their ancestors and partitions, all their own parts, and what those need. Of code there
    /// is only the name.
    #[default]
    Tables,
    All,
}

/// The schema at one reading of the catalog, whole or as a change to the last.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SchemaUpdate {
    /// The end of the publisher's WAL when it was read. A later reading never has a lower one.
    pub read_at: u64,
    /// The `read_at` of the update that it changes. With none it is whole: what it lacks is gone, but for `unread`.
    pub after: Option<u64>,
    pub scope: Scope,
    pub objects: Vec<Object>,
    /// What the last update had, and this reading has not.
    pub removed: Vec<Id>,
    /// The tables that the update lacks though they still exist, as when they have left the publication. A whole update
    /// cannot know them all, so it lists every table of the database that it lacks.
    pub unpublished: Vec<u32>,
    /// Relations that were locked, and whose parts are therefore unknown.
    pub unread: Vec<u32>,
}

/// The last value of each sequence that has moved, by OID, or one step before the next if it is new or restarted. `None` if Walrace's role may not read it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SequenceValues(pub Vec<(u32, Option<i64>)>);

impl SchemaUpdate {
    pub const FACT: &str = "schema";

    pub fn from_json(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok()
    }
}

impl SequenceValues {
    pub const FACT: &str = "sequences";
}
