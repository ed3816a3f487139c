//! What is known of a table beyond its columns. Most tables have nothing of the kind.
//!
//! Facts are stored as a map from a name to JSON, so that more can be added and a reader can pass over those that it
//! does not know.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Storage;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Stored", try_from = "Stored")]
pub struct Facts {
    /// The tables that it is a partition of or inherits from, published or not, the nearest first.
    pub ancestors: Vec<Ancestor>,
    /// The decimal places of `money` under the publisher's own `lc_monetary`, if the table has that type anywhere in a
    /// column and they are not two. Its text in the log always has two, so it is then off by a power of ten.
    pub money_scale: Option<u8>,
    /// The tables whose changes Walrace writes into this one, or into its ancestors or partitions, however indirectly.
    /// Capture learns them from the [`Inflow`]s of its database. Sorted, and without repeats.
    pub upstream: Vec<Upstream>,
    /// The same, for those whose changes are marked with an origin and so stay out of this log. They are not `upstream`.
    pub left_out: Vec<Upstream>,
    /// The last of `ancestors` is one that it has left, and is there for its entry in a mapping. Only apply sets this.
    pub has_former_ancestor: bool,
    /// Only a mapping sets this.
    pub storage: Option<Box<Storage>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ancestor {
    pub id: u32,
    pub schema: String,
    pub name: String,
    /// The names of its columns. `None` for a partitioned table, which has the same as its partitions.
    pub columns: Option<Vec<String>>,
    /// It is partitioned and has a primary key, so no two of its partitions have a row with the same one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keyed: bool,
}

/// A table, as one capture reads it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Upstream {
    /// The cluster's system identifier.
    pub system: u64,
    /// The capture's slot, which tells its database from a clone.
    pub slot: String,
    pub schema: String,
    pub name: String,
}

/// What one subscription writes into one table of a PostgreSQL subscriber. It lists them, as a JSON array, in the
/// comment of a view `walrace.inflow_ID`, which any role can read in `pg_description`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inflow {
    pub schema: String,
    pub name: String,
    pub upstream: Vec<Upstream>,
    /// Its writes have a replication origin.
    #[serde(default)]
    pub marked: bool,
}

impl Inflow {
    /// The prefix and content of the logical message that comes with a new list, before the rows that it accounts for.
    pub const MESSAGE: (&str, &str) = ("walrace", "inflows");
}

type Stored = BTreeMap<String, String>;

impl Facts {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The partitioned tables that it is part of now, the nearest first.
    pub fn partitioned_ancestors(&self) -> impl Iterator<Item = &Ancestor> {
        let present = self.ancestors.len().saturating_sub(self.has_former_ancestor.into());
        self.ancestors[..present].iter().filter(|ancestor| ancestor.columns.is_none())
    }
}

impl From<Facts> for Stored {
    fn from(Facts { ancestors, money_scale, upstream, left_out, has_former_ancestor, storage }: Facts) -> Self {
        let facts = [
            ("ancestors", (!ancestors.is_empty()).then(|| serde_json::json!(ancestors))),
            ("money_scale", money_scale.map(Into::into)),
            ("upstream", (!upstream.is_empty()).then(|| serde_json::json!(upstream))),
            ("left_out", (!left_out.is_empty()).then(|| serde_json::json!(left_out))),
            ("has_former_ancestor", has_former_ancestor.then(|| true.into())),
            ("storage", storage.map(|storage| serde_json::json!(storage))),
        ];
        facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.to_string()))).collect()
    }
}

impl TryFrom<Stored> for Facts {
    type Error = serde_json::Error;

    fn try_from(stored: Stored) -> Result<Self, Self::Error> {
        let mut facts = Self::default();
        for (name, value) in &stored {
            match name.as_str() {
                "ancestors" => facts.ancestors = serde_json::from_str(value)?,
                "money_scale" => facts.money_scale = serde_json::from_str(value)?,
                "upstream" => facts.upstream = serde_json::from_str(value)?,
                "left_out" => facts.left_out = serde_json::from_str(value)?,
                "has_former_ancestor" => facts.has_former_ancestor = serde_json::from_str(value)?,
                "storage" => facts.storage = serde_json::from_str(value)?,
                _ => {}
            }
        }
        Ok(facts)
    }
}
