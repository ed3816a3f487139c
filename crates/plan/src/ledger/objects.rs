//! What a subscription knows of the publisher's schema beyond its tables' definitions.

use serde::{Deserialize, Serialize};
use walrace_event::{Lsn, Source, Table, TableId, UserType};
use walrace_schema::{Changes, Entries, Id, Kind, PublishedTable, Rules, SchemaUpdate, Scope};

use super::{Key, Ledger, TableState, Tracked};
use crate::mapped::MappedTable;
use crate::settings::{OnDrop, Settings};
use crate::target::TargetName;

/// Which update the entries are from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SchemaPosition {
    pub read_at: Lsn,
    pub scope: Scope,
    /// The log has had a later update that could not be taken in.
    pub is_stale: bool,
    /// The subscriber was loosened for rows that come before this.
    #[serde(default)]
    pub loose_until: Lsn,
    /// OIDs mean nothing in another database.
    source: Option<Source>,
}

impl Ledger {
    pub fn objects(&self) -> &Entries {
        &self.objects
    }

    /// Whether one of the table's generated columns calls a user's function.
    pub fn generates_by_function(&self, table: TableId) -> bool {
        walrace_schema::columns_of(&self.objects, table).any(|column| column.calls().next().is_some())
    }

    /// Grows with every change to the objects.
    pub fn objects_revision(&self) -> u64 {
        self.objects_revision
    }

    pub fn put_objects(&mut self, changes: Changes) {
        for (id, entry) in changes {
            self.will_change(Key::Object(id));
            self.objects_revision += 1;
            _ = match entry {
                Some(entry) => self.objects.insert(id, entry),
                None => self.objects.remove(&id),
            };
        }
    }

    /// A snapshot or a look ahead may have brought an update early, so the log's are passed over until they are newer.
    pub fn receive_schema(&mut self, update: &SchemaUpdate, scope: Scope) {
        let (source, read_at) = (self.progress.log.as_ref().map(|log| log.source.clone()), Lsn(update.read_at));
        let is_elsewhere =
            |known: &mut SchemaPosition| known.source.as_ref().zip(source.as_ref()).is_some_and(|(a, b)| !a.is(b));
        if self.progress.schema.take_if(is_elsewhere).is_some() {
            self.put_objects(self.objects.keys().map(|id| (*id, None)).collect());
        }
        let known = self.progress.schema.as_ref();
        let is_awaited = update.after.is_none() && self.lacks_schema(scope);
        if known.is_some_and(|known| known.read_at > read_at || known.read_at == read_at && !is_awaited) {
            return;
        }
        let loose_until = known.map_or(Lsn(0), |known| known.loose_until);
        let fits =
            |after| known.is_some_and(|known| known.scope == scope && !known.is_stale && known.read_at >= Lsn(after));
        if update.scope >= scope && update.after.is_none_or(fits) {
            self.put_objects(walrace_schema::receive(&self.objects, update, scope));
            self.progress.schema = Some(SchemaPosition { read_at, scope, is_stale: false, loose_until, source });
        } else {
            let unknown = SchemaPosition { read_at: Lsn(0), scope, is_stale: true, loose_until, source };
            self.progress.schema.get_or_insert(unknown).is_stale = true;
        }
    }

    /// Whether it needs a whole update. A capture that has never sent one may be of a release that sends none, but
    /// a snapshot of no table is left before its update is read.
    pub fn lacks_schema(&self, scope: Scope) -> bool {
        match &self.progress.schema {
            Some(known) => known.is_stale || known.scope != scope,
            None => self.progress.position.is_some() && self.tables().next().is_none(),
        }
    }

    /// Whether the rows have come as far as the schema that it knows.
    pub fn has_reached_schema(&self) -> bool {
        self.progress.schema.as_ref().is_some_and(|known| self.progress.lsn >= known.read_at.max(known.loose_until))
    }

    pub fn rules(&self, settings: &Settings) -> Rules {
        let published = self.tables().map(|tracked| (tracked.definition.id, self.published_table(settings, tracked)));
        let fed = self
            .claims
            .iter()
            .map(|(name, claim)| ((name.schema.clone(), name.name.clone()), claim.holds_only_published_rows()));
        Rules {
            scope: settings.schema,
            drops_tables: settings.on_drop == OnDrop::Drop,
            copies_all: settings.mapping.is_identity(),
            objection: settings.objection_to_ddl(),
            published: published.collect(),
            fed: fed.collect(),
        }
    }

    fn published_table(&self, settings: &Settings, tracked: &Tracked) -> PublishedTable {
        let table = &tracked.definition;
        let covered = settings.mapping.covers(table).then(|| self.map_table(settings, table).ok());
        let mapped = covered.flatten().unwrap_or_default();
        let unchanged = if let [only] = &mapped[..] { Some(only).filter(|it| it.is_unchanged()) } else { None };
        let claim = self.claim(&TargetName::of(table));
        let layout = unchanged.zip(claim).and_then(|(mapped, claim)| claim.layout(mapped));
        let columns = layout.filter(|layout| layout.id == table.id).map_or(&[][..], |layout| &layout.columns);
        let types = mapped.iter().filter(|it| it.projection.has_target).flat_map(|it| &it.projection.output.types);
        let is_live = self.state(tracked) == TableState::Live;
        let holds_labels = |of: &UserType| {
            let entry = self.objects.get(&Id::of(Kind::Enum, of.id))?;
            let agrees = is_live && entry.object.labels.iter().map(|label| &label.1).eq(&of.labels);
            (!agrees).then_some(entry.object.id)
        };
        PublishedTable {
            holds_labels_of: types.clone().filter_map(holds_labels).collect(),
            is_unchanged: unchanged.is_some(),
            schema: table.schema.clone(),
            name: table.name.clone(),
            columns: columns.iter().map(|column| (column.number.into(), column.name.clone())).collect(),
            types: types.filter_map(|of| walrace_schema::type_id(&self.objects, of)).collect(),
            created: claim.is_some_and(|claim| claim.created),
            is_mirror: mapped.iter().all(MappedTable::should_be_equal),
            is_ready: is_live && self.objects_describe(table),
        }
    }

    /// Whether the objects have the table under the name and with the columns of this definition.
    pub fn objects_describe(&self, table: &Table) -> bool {
        let entry = self.objects.get(&Id::of(Kind::Table, table.id)).filter(|entry| entry.is_published());
        let is_stored =
            |column: &&walrace_schema::Object| column.code.is_none() && column.detail("generated").is_none();
        let mut carried = table.carried();
        entry.is_some_and(|entry| (&entry.object.schema, &entry.object.name) == (&table.schema, &table.name))
            && walrace_schema::columns_of(&self.objects, table.id).filter(is_stored).all(|object| {
                carried.any(|column| {
                    (i64::from(column.number), &column.name) == (object.id.number, &object.name)
                        && object.sql.starts_with(&column.type_name)
                })
            })
            && table.carried().all(|column| {
                let id = Id { kind: Kind::Column, oid: table.id, number: column.number.into() };
                self.objects.get(&id).is_some_and(|entry| entry.is_published())
            })
    }
}
