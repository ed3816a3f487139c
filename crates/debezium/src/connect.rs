//! Kafka Connect's data model.

use std::mem::discriminant;

use bytes::Bytes;
use bytestring::ByteString;

#[derive(Clone, Debug)]
pub(crate) struct Schema {
    pub(crate) kind: Kind,
    pub(crate) optional: bool,
    pub(crate) name: Option<String>,
    pub(crate) version: Option<u32>,
    pub(crate) doc: Option<&'static str>,
    pub(crate) parameters: Vec<(&'static str, String)>,
    pub(crate) default: Option<Datum>,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Boolean,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    String,
    Bytes,
    Array(Box<Schema>),
    Struct(Vec<(String, Schema)>),
}

/// A struct is a list of its fields' values.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Datum {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(ByteString),
    Bytes(Bytes),
    /// Valid JSON, for a format that has no schemas. It is written as it is.
    Json(ByteString),
    List(Vec<Datum>),
}

impl Schema {
    pub(crate) fn of(kind: Kind) -> Self {
        Self { kind, optional: false, name: None, version: None, doc: None, parameters: Vec::new(), default: None }
    }

    pub(crate) fn record(name: &str, fields: impl IntoIterator<Item = (impl Into<String>, Self)>) -> Self {
        let fields = fields.into_iter().map(|(name, schema)| (name.into(), schema)).collect();
        Self { name: Some(name.to_owned()), ..Self::of(Kind::Struct(fields)) }
    }

    /// A type whose name gives its values a meaning.
    pub(crate) fn semantic(kind: Kind, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..Self::of(kind) }.version(1)
    }

    /// Whether both give their values the same form and meaning. They may differ in a default, in an enum's labels or
    /// in a number's precision.
    pub(crate) fn has_values_of(&self, other: &Self) -> bool {
        let scale = |schema: &Self| schema.parameters.iter().find(|(name, _)| *name == "scale").cloned();
        let same_kind = match (&self.kind, &other.kind) {
            (Kind::Array(ours), Kind::Array(theirs)) => ours.has_values_of(theirs),
            // A struct's name says what its fields are.
            (ours, theirs) => discriminant(ours) == discriminant(theirs),
        };
        same_kind && (self.optional, &self.name, scale(self)) == (other.optional, &other.name, scale(other))
    }

    pub(crate) fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    pub(crate) fn version(self, version: u32) -> Self {
        Self { version: Some(version), ..self }
    }

    pub(crate) fn parameter(mut self, name: &'static str, value: impl ToString) -> Self {
        self.parameters.push((name, value.to_string()));
        self
    }
}

impl From<String> for Datum {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<&'static str> for Datum {
    fn from(text: &'static str) -> Self {
        Self::Text(ByteString::from_static(text))
    }
}

impl From<Vec<u8>> for Datum {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes.into())
    }
}

pub(crate) fn text() -> Schema {
    Schema::of(Kind::String)
}

pub(crate) fn long() -> Schema {
    Schema::of(Kind::Int64)
}
