//! Which tables are the outbox. An event that was taken for an ordinary row would go to the wrong topic, or to none.

use std::sync::Arc;

use walrace_event::{Problem, Table};

use super::columns::column_names;
use super::{Ledger, Phase, Tracked};
use crate::settings::Settings;
use crate::target::TargetName;

impl Ledger {
    /// A table stays the outbox when it or its parent is renamed, or it is detached, until the setting names another.
    pub fn is_outbox(&self, settings: &Settings, table: &Table) -> bool {
        let was = || self.table(table.id).and_then(|tracked| tracked.outbox.as_ref());
        settings.relay.outbox.as_ref().is_some_and(|outbox| settings.relay.names_outbox(table) || was() == Some(outbox))
    }

    /// Call as the outbox gets a new definition.
    pub fn keep_outbox(&mut self, settings: &Settings, old: &Table, new: &Table) {
        self.update(old.id, |tracked| tracked.outbox.clone_from(&settings.relay.outbox));
        // It says that events have been sent. Another outbox may take the old name.
        if let Some(claim) = self.claim(&TargetName::of(old)).cloned() {
            self.update_claim(&TargetName::of(new), |its| *its = claim);
        }
    }

    /// Fails if the outbox is none of the tracked tables. Unless `is_first`, one that has been dropped is excused.
    pub fn require_outbox(&self, settings: &Settings, is_first: bool) -> Result<(), Problem> {
        let Some(name) = &settings.relay.outbox else { return Ok(()) };
        let is_sent =
            |it: &Tracked| self.is_outbox(settings, &it.definition) && settings.mapping.covers(&it.definition);
        let was_sent = || self.claims.iter().any(|(target, claim)| target == name || claim.took_part_of(name));
        if self.tables().any(is_sent) || !is_first && was_sent() {
            return Ok(());
        }
        Err(Problem::setup(
            format!("the outbox {name} is not a published table that the mapping covers"),
            "publish it, or correct the outbox's `table`; after a rename, keep the old name until it has caught up",
        ))
    }

    /// Follows a table from here on. A snapshot would lack the events whose rows are deleted by then, and repeat others.
    pub(super) fn follow_outbox(&mut self, settings: &Settings, table: &Arc<Table>) {
        self.add(table.clone());
        self.adopt_mapping(&settings.mapping, table);
        self.set_phase(table.id, Phase::Following);
        for mapped in self.map_table(settings, table).iter().flatten() {
            self.update_claim(&mapped.target(), |claim| claim.set_layout(mapped, mapped.layout()));
        }
    }

    /// Whether a new table has the columns of the outbox's partitions. Its definition says only whose partition it was when
    /// capture read the catalog, which may be long before or after an insert.
    pub(super) fn resembles_outbox(&self, settings: &Settings, table: &Table) -> bool {
        let is_alike = |other: &Table| column_names(other) == column_names(table);
        settings.relay.outbox.is_some()
            && self.tables().any(|it| settings.relay.is_under_outbox(&it.definition) && is_alike(&it.definition))
    }

    /// Whether its inserts may be events or rows, and nobody has said which.
    pub(crate) fn is_undecided(&self, settings: &Settings, tracked: &Tracked) -> bool {
        let table = &tracked.definition;
        tracked.resembles_outbox
            && settings.relay.outbox.is_some()
            && !self.is_outbox(settings, table)
            && !settings.mapping.names(&table.schema, &table.name)
    }
}
