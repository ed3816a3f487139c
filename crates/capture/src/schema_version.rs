//! The schema as the log may have it, and the update from one version to the next. No I/O.

use std::collections::BTreeSet;
use std::sync::Arc;

use walrace_event::TableId;
use walrace_schema::{Id, Kind, Schema, SchemaUpdate, Scope};

use crate::catalog::{self, CatalogSchema, Reading};

/// Readings that find the same share a `read_at`. So the log's next change also fits the schema in a snapshot.
#[derive(Debug)]
pub(crate) struct SchemaVersion {
    pub(crate) read_at: u64,
    pub(crate) scope: Scope,
    objects: Schema,
    unread: Vec<u32>,
    /// Every table of the database, sorted.
    tables: Vec<TableId>,
}

impl SchemaVersion {
    pub(crate) fn new(reading: &Reading, read: &CatalogSchema, last: Option<&Self>) -> Arc<Self> {
        let published: Vec<_> = reading.tables.values().map(Arc::as_ref).collect();
        let (scope, objects) = (read.scope, catalog::narrow(&read.objects, read.scope, &published, &reading.parents));
        let links = objects.values().filter(|object| object.id.kind == Kind::Attachment);
        let ids = objects.keys().chain(links.flat_map(|link| &link.needs));
        let present: BTreeSet<u32> =
            ids.map(|id| id.oid).chain(reading.tables.keys().chain(&reading.parents).copied()).collect();
        let unread = read.unread.iter().copied().filter(|oid| scope == Scope::All || present.contains(oid)).collect();
        let read_at = match last {
            Some(last) if (last.scope, &last.objects, &last.unread) == (scope, &objects, &unread) => last.read_at,
            Some(last) => read.lsn.max(last.read_at + 1),
            None => read.lsn,
        };
        Arc::new(Self { read_at, scope, objects, unread, tables: read.tables.clone() })
    }

    pub(crate) fn sequences(&self) -> Vec<u32> {
        self.objects.keys().filter(|id| matches!(id.kind, Kind::Sequence | Kind::Identity)).map(|id| id.oid).collect()
    }

    pub(crate) fn whole(&self) -> SchemaUpdate {
        let lacks =
            |table: &u32| !self.objects.contains_key(&Id::of(Kind::Table, *table)) && !self.unread.contains(table);
        SchemaUpdate {
            objects: self.objects.values().cloned().collect(),
            unpublished: self.tables.iter().copied().filter(lacks).collect(),
            ..self.empty_update()
        }
    }

    /// Whether a change from `last` tells all. A reader may know parts of a relation that `last` could not read, and only a
    /// whole update shows which of those have gone.
    pub(crate) fn can_follow(&self, last: &Self) -> bool {
        self.scope == last.scope && last.unread.iter().all(|relation| self.unread.contains(relation))
    }

    pub(crate) fn change_to(&self, last: &Self) -> SchemaUpdate {
        let changed = self.objects.values().filter(|object| last.objects.get(&object.id) != Some(object));
        let removed: Vec<Id> = last.objects.keys().filter(|id| !self.objects.contains_key(id)).copied().collect();
        let left = removed.iter().filter(|id| id.kind == Kind::Table && self.tables.binary_search(&id.oid).is_ok());
        SchemaUpdate {
            after: Some(last.read_at),
            objects: changed.cloned().collect(),
            unpublished: left.map(|id| id.oid).collect(),
            removed,
            ..self.empty_update()
        }
    }

    fn empty_update(&self) -> SchemaUpdate {
        SchemaUpdate {
            read_at: self.read_at,
            scope: self.scope,
            unread: self.unread.clone(),
            ..SchemaUpdate::default()
        }
    }
}
