//! Partition trees and inheritance on a subscriber, where a column is altered through the topmost table that has it.

use crate::catalog::{Catalog, closure};
use crate::object::numbered;
use crate::{Id, Kind, Object};

impl<'a> Catalog<'a> {
    pub fn table(&self, schema: &str, name: &str) -> Option<&'a Object> {
        self.named(name).find(|object| object.id.kind == Kind::Table && object.schema == schema)
    }

    /// The topmost table that is reached by going from child to parent for as long as `goes_up` says so.
    pub fn topmost(&self, mut table: &'a Object, goes_up: impl Fn(&Object) -> bool) -> &'a Object {
        loop {
            let parents = numbered(self.schema, Kind::Attachment, table.id.oid).filter_map(Object::attached_to);
            match parents.filter_map(|parent| self.schema.get(&parent)).find(|parent| goes_up(parent)) {
                Some(parent) => table = parent,
                None => return table,
            }
        }
    }

    /// The attachments that lead from the table, or from those that are still its ancestors, to any other.
    pub fn former_links(&self, table: Id, is_ancestor: impl Fn(&Object) -> bool) -> Vec<Id> {
        let stays = |id: Id| self.schema.get(&id).is_none_or(&is_ancestor);
        let line = self.ancestors(table).into_iter().filter(|it| it.id == table || stays(it.id));
        let links = line.flat_map(|it| numbered(self.schema, Kind::Attachment, it.id.oid));
        links.filter(|link| link.attached_to().is_some_and(|parent| !stays(parent))).map(|link| link.id).collect()
    }

    /// With the table itself.
    pub fn ancestors(&self, table: Id) -> Vec<&'a Object> {
        let parents =
            |id: Id| numbered(self.schema, Kind::Attachment, id.oid).filter_map(Object::attached_to).collect();
        closure([table], parents).iter().filter_map(|id| self.schema.get(id)).collect()
    }

    /// The table, its partitions and its heirs.
    pub fn family(&self, table: Id) -> Vec<&'a Object> {
        let children =
            |id| self.dependents(id).filter(|it| it.attached_to() == Some(id)).filter_map(|it| it.parent).collect();
        closure([table], children).iter().filter_map(|id| self.schema.get(id)).collect()
    }

    pub fn column(&self, table: Id, name: &str) -> Option<&'a Object> {
        numbered(self.schema, Kind::Column, table.oid).find(|column| column.name == name)
    }

    pub fn is_not_null(&self, column: Id) -> bool {
        self.dependents(column).any(|part| part.id.kind == Kind::NotNull && part.parent == Some(column))
    }
}
