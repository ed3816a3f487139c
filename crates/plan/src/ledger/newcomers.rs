//! A new partition or heir of an archive. Its first snapshot lacks whatever the publisher has deleted or dropped by then, so
//! its changes are sent first, and the snapshot is merged with them.

use std::sync::Arc;

use walrace_event::{Column, Lsn, Operations, Sequence, Table, TableId};

use super::{Ledger, Tracked, Unsent};
use crate::diff::finds_rows;
use crate::mapped::MappedTable;
use crate::settings::Settings;

impl Ledger {
    /// Call when the record before `from` has brought a table.
    pub fn note_newcomer(&mut self, settings: &Settings, id: TableId, from: Sequence) {
        let Some(table) = self.table(id).filter(|it| it.phase.is_pending()).map(|it| it.definition.clone()) else {
            return;
        };
        let is_new_archive = |it: &MappedTable| {
            let Operations { insert, delete, truncate, .. } = it.layout().operations;
            // In a shared table, the changes could overwrite a newer row that has moved to a sibling under the same key.
            let has_own_keys = !it.has_other_sources() || table.facts.ancestors.iter().all(|ancestor| ancestor.keyed);
            (it.writes_rows_itself() && has_own_keys && insert && !(delete && truncate))
                && self.claim(&it.target()).is_none_or(|claim| claim.layout(it).is_none())
        };
        if let Some(position) = self.progress.position
            && !table.facts.ancestors.is_empty()
            && self.map_table(settings, &table).is_ok_and(|all| all.iter().all(is_new_archive))
        {
            self.update(id, |tracked| tracked.unsent = Some(Unsent { position, from }));
        }
    }

    /// Gives each newcomer the key that it has in a snapshot, since the stream describes no index. One whose columns have
    /// changed otherwise than by growing waits for that snapshot, as its changes may not fit its family's columns.
    pub(crate) fn check_newcomers<'a>(&mut self, snapshot: impl Iterator<Item = &'a Table> + Clone) {
        for id in self.ids_where(|it| it.unsent.is_some() && it.phase.is_requested() && it.is_untouched()) {
            let (first, now) = (self.definition(id), snapshot.clone().find(|table| table.id == id));
            let now = now.unwrap_or(&first);
            let is_kept = |column: &Column| {
                let is_it = |it: &Column| {
                    (it.number, &it.name, &it.type_name) == (column.number, &column.name, &column.type_name)
                };
                column.number != 0 && now.columns.iter().any(is_it)
            };
            let keys = now.indexes.iter().filter(|index| {
                finds_rows(index, now) && index.columns.iter().all(|name| first.carried().any(|it| it.name == *name))
            });
            let keyed = Table { indexes: keys.cloned().collect(), ..Table::clone(&first) };
            self.update(id, |tracked| match first.columns.iter().all(is_kept) {
                true => tracked.definition = Arc::new(keyed),
                false => tracked.unsent = None,
            });
        }
    }
}

impl Tracked {
    /// Whether no snapshot has begun for it, and none of its changes has been sent.
    pub fn is_untouched(&self) -> bool {
        self.snapshot_lsn == Lsn::default() && self.mapping.is_none()
    }

    /// Takes a later definition. A newcomer keeps its key until a reading of the catalog has shown its indexes.
    pub fn redefine(&mut self, new: &Arc<Table>) {
        self.definition =
            match self.phase.is_requested() && self.snapshot_lsn == Lsn::default() && new.indexes.is_empty() {
                true => Arc::new(Table { indexes: self.definition.indexes.clone(), ..Table::clone(new) }),
                false => new.clone(),
            };
    }
}
