//! The model. An object is about as much as one statement makes, so that each part of a table can follow by itself.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub type Schema = BTreeMap<Id, Object>;

/// Names an object within one database, through any rename.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id {
    pub kind: Kind,
    /// Its own OID, or its parent's if it has none.
    pub oid: u32,
    /// Tells apart the objects that share their parent's OID, as a column's number does. Otherwise 0.
    pub number: i64,
}

/// In an order in which to create objects that do not need each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Schema,
    Extension,
    Collation,
    Enum,
    Domain,
    /// A composite type, whose attributes are columns. It goes by the OID of its relation, as they do.
    Composite,
    Range,
    Sequence,
    /// A function or a procedure.
    Function,
    Aggregate,
    Operator,
    Cast,
    TextSearchDictionary,
    TextSearchConfiguration,
    /// A table, partitioned or not, without its parts.
    Table,
    Column,
    NotNull,
    /// Of a column or a domain.
    Default,
    /// Goes by the OID and the name of its sequence.
    Identity,
    /// `OWNED BY`, as a part of the sequence.
    SequenceOwner,
    /// Of a table or a domain.
    Check,
    /// A primary key, or a unique or exclusion constraint, with its index.
    Key,
    Index,
    /// Makes its table a partition or an heir of another.
    Attachment,
    /// Makes its index or key a partition of another.
    IndexAttachment,
    ReplicaIdentity,
    /// One setting of a table or a column, such as a storage parameter or row-level security.
    Setting,
    View,
    MaterializedView,
    ForeignKey,
    Trigger,
    Policy,
    Rule,
    Statistics,
    /// What Walrace can name, but not make.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub id: Id,
    /// The object that this is a part of. A part is dropped and renamed along with its parent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Id>,
    /// Unquoted. Empty for a part other than statistics, and for what is in no schema.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub schema: String,
    /// Unquoted. Empty for a part that its parent has only one of.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// What tells it from others of its name, as SQL: a function's argument types, say.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub signature: String,
    /// Its definition. It holds neither its own name nor its parent's, unless an expression in it does.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub sql: String,
    /// The rest of its definition, under keys that depend on its kind. Two objects are defined alike if this and `sql`
    /// are equal.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub details: BTreeMap<String, String>,
    /// An enum's labels in order, each with an id that survives a rename.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<(u32, String)>,
    /// What must exist first, besides its parent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Id>,
    /// Why it is copied only under `schema = "all"`, as in "it calls the function public.tidy(text)".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// Of a function that a generated column calls: a checksum of its body, and of those that it may call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<u32>,
    /// Of a partitioned table: the publication has its partitions, also those that are yet to come.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_published_parent: bool,
    /// Of a subscriber's partition: each foreign key of its ancestors, with the name that the key has here.
    #[serde(skip)]
    pub inherited_keys: Vec<(Id, String)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// Sorted, and without the owner's own. `None` for a kind that has no rights.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grants: Option<Vec<Grant>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Grant {
    /// `None` is `PUBLIC`.
    pub role: Option<String>,
    pub privilege: String,
    pub grantable: bool,
}

impl Id {
    pub fn of(kind: Kind, oid: u32) -> Self {
        Self { kind, oid, number: 0 }
    }
}

impl Object {
    /// Also true if either has no name, as a not-null constraint has none before version 18.
    pub(crate) fn has_name_of(&self, other: &Self) -> bool {
        (&self.schema, &self.name) == (&other.schema, &other.name) || self.name.is_empty() || other.name.is_empty()
    }

    pub fn detail(&self, name: &str) -> Option<&str> {
        self.details.get(name).map(String::as_str)
    }

    /// Whether a column or a constraint is there only because its table's parent or type has it.
    pub fn is_inherited(&self) -> bool {
        self.details.contains_key("inherited")
    }

    pub fn is_security_definer(&self) -> bool {
        self.details.contains_key("security_definer")
    }

    pub(crate) fn is_immutable(&self) -> bool {
        self.id.kind == Kind::Function && self.sql.contains("IMMUTABLE")
    }

    /// The users' functions and operators that it is known to call. A column calls some only if it is generated.
    pub fn calls(&self) -> impl Iterator<Item = Id> {
        self.needs.iter().copied().filter(|id| matches!(id.kind, Kind::Function | Kind::Operator))
    }

    /// Those of the `functions` that its body names. The server records that only for a body in standard SQL.
    pub fn may_call<'a>(&self, functions: impl Iterator<Item = &'a Self>) -> Vec<Id> {
        let body = self.sql.to_lowercase();
        let words: BTreeSet<_> = body.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
        functions.filter(|it| words.contains(&*it.name.to_lowercase())).map(|it| it.id).collect()
    }

    pub(crate) fn runs_as_owner(&self) -> bool {
        self.is_security_definer() || self.id.kind == Kind::View
    }

    pub fn query(&self) -> Option<&str> {
        matches!(self.id.kind, Kind::View | Kind::MaterializedView).then_some(&self.sql)
    }

    pub fn is_defined_as(&self, other: &Self) -> bool {
        (&self.sql, &self.details) == (&other.sql, &other.details)
            && self.labels.iter().map(|label| &label.1).eq(other.labels.iter().map(|label| &label.1))
    }
}

/// The objects of a kind that go by this OID, such as a table's columns.
pub(crate) fn numbered(schema: &Schema, kind: Kind, oid: u32) -> impl Iterator<Item = &Object> {
    schema.range(Id::of(kind, oid)..=Id { kind, oid, number: i64::MAX }).map(|(_, object)| object)
}
