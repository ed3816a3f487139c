//! Records about tables rather than rows: definitions, removals and doubts.

use std::sync::Arc;

use walrace_event::{Body, Change, Header, OPERATIONS_IN_DOUBT, Sequence, Table, TableId, TableName};

use super::Session;
use super::bind::Occasion;
use super::follow::{Which, Work};
use crate::Error;
use crate::error::Rejection;
use crate::evolve::renamed_labels;
use crate::ledger::{Phase, Tracked};

impl Session<'_> {
    pub(super) async fn take_news(&mut self, work: &mut Work, header: &Header, body: &Body) -> Result<(), Error> {
        let id = match body {
            Body::Definition(table) => table.id,
            Body::Removed(table) | Body::Doubt { table, .. } => table.id,
            _ => return Ok(()),
        };
        if !self.serves(work.which, id, header) {
            if work.which == Which::Main {
                self.note_news(id, body);
            }
            return Ok(());
        }
        match body {
            Body::Doubt { reason, .. } => self.doubt(work, header, id, reason).await,
            Body::Definition(table) => self.redefine(work, header, table).await,
            _ => {
                self.settle_table(work, header, id).await?;
                tracing::info!(table = %self.definition(id), "it left the publication; its rows stay on the subscriber");
                self.ledger.remove(id);
                Ok(())
            }
        }
    }

    /// The table's rows may have changed with no change records.
    pub(super) async fn doubt(
        &mut self,
        work: &mut Work,
        header: &Header,
        id: TableId,
        reason: &str,
    ) -> Result<(), Error> {
        let table = self.definition(id);
        if self.awaits_snapshot(id) {
            return Ok(());
        }
        self.look_for_others(id, false).await?;
        let may_be_archive = reason == OPERATIONS_IN_DOUBT;
        if self.is_mirror(id) && !may_be_archive {
            self.settle_table(work, header, id).await?;
            self.reconcile_later(&table, reason);
            return Ok(());
        }
        // One answer serves all the tables of a publication that was altered.
        let has_consent = |tracked: &Tracked| header.lsn <= tracked.consent;
        if self.ledger.table(id).is_some_and(has_consent) || may_be_archive && self.ledger.tables().any(has_consent) {
            // The operator has chosen to keep the rows that the publisher may have lost.
            for outlet in self.outlets(id)?.iter().filter(|_| may_be_archive) {
                self.ledger.update_claim(&outlet.target(), |claim| claim.foreign_rows = Some(true));
            }
            self.bindings.remove(&id);
            return Ok(());
        }
        let why = if may_be_archive { "That is how an archive is made" } else { "It is no mirror" };
        let problem =
            format!("{table} may differ from the publisher: {reason}. {why}, so it is not reconciled unasked");
        Err(Error::row(id, Rejection::Doubt, problem))
    }

    pub(super) fn reconcile_later(&mut self, table: &Table, reason: &str) {
        tracing::warn!(%table, "reconciling it with a new snapshot: {reason}");
        self.ledger.set_phase(table.id, Phase::Pending);
    }

    /// The same for a table that may be a journal's, which is then owed the changes from the record `from` on.
    pub(super) fn withdraw(&mut self, table: &Table, from: Option<Sequence>, reason: &str) {
        if self.subscription.destination.is_journal() {
            self.ledger.note_unsent(table.id, from);
        }
        self.reconcile_later(table, reason);
    }

    /// A change to a table that the subscription has not heard of, as when it joined while another snapshot was taken.
    pub(super) fn notice_stranger(&mut self, change: &Change) {
        if self.ledger.table(change.table).is_none()
            && let Ok(name) = change.table_name()
        {
            self.track(placeholder(&name));
        }
    }

    /// Starts to track a table, which needs a snapshot unless the mapping leaves it out.
    pub(super) fn track(&mut self, table: Arc<Table>) {
        let table = self.ledger.with_former_ancestor(&table, &self.subscription.mapping);
        let (id, covered) = (table.id, self.subscription.mapping.covers(&table));
        self.ledger.add(table);
        if !covered {
            self.ledger.set_phase(id, Phase::Unmapped);
        }
    }

    /// News of a table that no cursor serves at this place. A snapshot, past or to come, has the better word.
    fn note_news(&mut self, id: TableId, body: &Body) {
        let phase = self.ledger.table(id).map(|tracked| tracked.phase.clone());
        let has_unsent = self.ledger.table(id).is_some_and(|tracked| tracked.unsent.is_some());
        match (phase, body) {
            (Some(Phase::Loading { .. } | Phase::Loaded | Phase::Following), _) | (None, Body::Removed(_)) => {}
            (Some(_), Body::Removed(_)) if has_unsent => {}
            (Some(_), Body::Removed(_)) => self.ledger.remove(id),
            (None | Some(Phase::Unmapped), Body::Definition(table)) => self.track(table.clone()),
            (None, Body::Doubt { table, .. }) => self.track(placeholder(table)),
            (Some(Phase::Requested { .. }), _) => self.ledger.set_phase(id, Phase::Requested { mentioned: true }),
            // What changed may be what made it fail.
            (Some(Phase::Failed { .. }), _) => self.ledger.set_phase(id, Phase::Pending),
            _ => {}
        }
    }

    async fn redefine(&mut self, work: &mut Work, header: &Header, new: &Arc<Table>) -> Result<(), Error> {
        let mapping = &self.subscription.mapping;
        let new = &self.foresight.correct(self.ledger.with_former_ancestor(new, mapping), header.lsn);
        let old = self.definition(new.id);
        if old == *new {
            return Ok(());
        }
        self.settle_table(work, header, new.id).await?;
        self.redefined_at = header.lsn;
        if (&old.schema, &old.name, &old.facts) != (&new.schema, &new.name, &new.facts) {
            self.refuse_circle(new).await.map_err(|error| error.in_table(new.id, format!("cannot follow {new}")))?;
            self.guards.inflows_changed = true;
        }
        self.look_for_others(new.id, true).await?;
        let kept_targets = self.follow_rename(&old, new).await?;
        self.ledger.update(new.id, |tracked| tracked.definition = new.clone());
        if self.awaits_snapshot(new.id) {
            return Ok(());
        }
        let same_entry =
            mapping.listed_ancestor(new).is_none() || mapping.fingerprint(&old) == mapping.fingerprint(new);
        if !kept_targets || !same_entry {
            let reason = if kept_targets {
                "it came under the mapping's entry for its parent"
            } else {
                "it took the name of another table"
            };
            self.withdraw(new, Some(header.sequence.next()), reason);
            return Ok(());
        }
        if mapping.has_entry_for(new) {
            self.adopt_mapping(new);
        }
        let doubt = self.align(new.id, Occasion::Definition).await?;
        match doubt.or(self.relabelled(&old, new).await?) {
            Some(reason) => self.doubt(work, header, new.id, &reason).await,
            None => Ok(()),
        }
    }

    /// Renaming an enum label changes rows. They are right again only where the subscriber stores that very enum.
    pub(super) async fn relabelled(&mut self, old: &Table, new: &Table) -> Result<Option<String>, Error> {
        let Some((renamed, ..)) = renamed_labels(&old.types, &new.types).into_iter().next() else { return Ok(None) };
        let binding = self.binding(new.id).await?;
        let follows = binding.feeds.iter().all(|feed| {
            let same_type = |(at, ours): (usize, &walrace_event::Column)| {
                !feed.written.contains(&at) || feed.column(at).type_name == ours.type_name
            };
            feed.projection.is_identity() && feed.table.carried().enumerate().all(same_type)
        });
        Ok((!follows).then(|| format!("a label of the enum {} was renamed", renamed.name)))
    }

    /// Whether it is served only for its unsent changes.
    fn awaits_snapshot(&self, id: TableId) -> bool {
        self.ledger.table(id).is_some_and(|tracked| matches!(tracked.phase, Phase::Requested { .. }))
    }

    /// Writes all that is planned or parked for a table, whose binding is about to change.
    async fn settle_table(&mut self, work: &mut Work, header: &Header, id: TableId) -> Result<(), Error> {
        self.bindings.remove(&id);
        self.flush_all(work, header, Some(id)).await
    }
}

/// Stands for a table until a snapshot defines it.
pub(super) fn placeholder(table: &TableName) -> Arc<Table> {
    Arc::new(Table { id: table.id, schema: table.schema.clone(), name: table.name.clone(), ..Table::default() })
}
