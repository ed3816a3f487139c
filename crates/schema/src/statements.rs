//! The statements that make, change and drop an object. Each string is one statement.

mod alter;
mod create;
mod drop;
mod names;
mod partitions;
mod rights;

use crate::object::numbered;
use crate::{Kind, Object, Schema};

#[derive(Clone, Copy)]
pub struct Writer<'a> {
    /// The schema that the objects are in, which has their parents' names.
    pub schema: &'a Schema,
    /// The major version of the server that will run the statements.
    pub version: u32,
}

impl<'a> Writer<'a> {
    /// Whether the statement that creates its parent creates it too: a column, or an heir's attachment.
    pub fn comes_with_parent(&self, object: &Object) -> bool {
        object.id.kind == Kind::Column || object.id.kind == Kind::Attachment && object.sql.is_empty()
    }

    fn parent(&self, object: &Object) -> Option<&'a Object> {
        self.schema.get(&object.parent?)
    }

    /// The table, view, type or sequence that it is a part of, or else itself.
    fn whole<'b>(&'b self, object: &'b Object) -> &'b Object {
        self.parent(object).map_or(object, |parent| self.parent(parent).unwrap_or(parent))
    }

    fn is_in_partition(&self, part: &Object) -> bool {
        numbered(self.schema, Kind::Attachment, self.whole(part).id.oid).any(|attachment| !attachment.sql.is_empty())
    }

    /// Such a sequence has its table's owner and schema, and cannot be given others.
    pub(crate) fn is_owned_sequence(&self, object: &Object) -> bool {
        object.id.kind == Kind::Sequence && numbered(self.schema, Kind::SequenceOwner, object.id.oid).next().is_some()
    }
}

/// A detail between two texts, or nothing if the object lacks it.
fn clause(object: &Object, before: &str, detail: &str, after: &str) -> String {
    object.detail(detail).map(|value| format!("{before}{value}{after}")).unwrap_or_default()
}

/// A keyword, if the object has the detail.
fn flag(object: &Object, detail: &str, keyword: &'static str) -> &'static str {
    if object.details.contains_key(detail) { keyword } else { "" }
}
