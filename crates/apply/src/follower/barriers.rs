//! The records that need the subscriber or the ledger: truncates, definitions, removals and doubts.

use std::sync::Arc;

use walrace_event::{Body, Code, Header, JOINED, OPERATIONS_IN_DOUBT, Problem, Table, TableId, TableName};
use walrace_plan::ledger::{Cursor, Doubt, Phase, Tracked, placeholder};
use walrace_plan::{Barrier, Lookahead, OnDoubt};
use walrace_schema::{GainedRows, LostRows, Narrowing, Refused, SchemaUpdate};
use walrace_subscriber::{Continuity, Settle};

use crate::replica::Replica;
use crate::schema::{self, Occasion};
use crate::transaction::Transaction;
use crate::{newcomers, objects, streams};

/// Handles one record, within the open transaction.
pub(super) struct Handler<'a, 'r> {
    pub(super) replica: &'a mut Replica<'r>,
    pub(super) transaction: &'a mut Transaction,
    pub(super) cursor: Cursor,
    pub(super) header: &'a Header,
}

impl Handler<'_, '_> {
    pub(super) async fn handle(&mut self, barrier: Barrier, body: &Body, lookahead: &Lookahead) -> Result<(), Problem> {
        let (ledger, mapping) = (&mut self.replica.ledger, &self.replica.settings.mapping);
        let narrowing = self.transaction.narrowing.take();
        let id = match (barrier, body) {
            (_, Body::Fact { name, json }) if name != SchemaUpdate::FACT => {
                self.transaction.narrowing = Narrowing::from_fact(name, json);
                return Ok(());
            }
            (_, Body::Fact { json, .. }) if self.cursor == Cursor::Main => return objects::receive(self.replica, json),
            (Barrier::Doubt(table, reason), _) => {
                return self.doubt(table, Doubt { loses_change: true, ..Doubt::new(&reason) }).await;
            }
            (_, Body::Truncate { tables, restart_identity }) => return self.truncate(tables, *restart_identity).await,
            (Barrier::NewTable, Body::Change(change)) => {
                change.table_name().iter().for_each(|name| ledger.track(mapping, &placeholder(name)));
                return Ok(());
            }
            (_, Body::Definition(table)) => table.id,
            (_, Body::Removed(table) | Body::Doubt { table, .. }) => table.id,
            _ => return Ok(()),
        };
        if !ledger.serves(self.cursor, id, self.header) {
            return if self.cursor == Cursor::Main { self.pass_over(id, body).await } else { Ok(()) };
        }
        match body {
            // Only what is inserted into an outbox is an event, and the rows that a partition came with were not.
            Body::Doubt { reason, .. }
                if reason == JOINED && self.replica.settings.relay.is_under_outbox(&ledger.definition(id)) =>
            {
                Ok(())
            }
            Body::Doubt { reason, .. } => match narrowing.filter(|_| self.replica.settings.on_doubt != OnDoubt::Stop) {
                Some(Narrowing::Lost(lost)) if lost.table == id && self.delete_lost_rows(&lost).await? => Ok(()),
                Some(Narrowing::Gained(gained)) if gained.table == id && self.await_rows(&gained).await? => Ok(()),
                _ => {
                    self.doubt(id, Doubt { may_be_archive: reason == OPERATIONS_IN_DOUBT, ..Doubt::new(reason) }).await
                }
            },
            Body::Definition(table) => {
                let table = lookahead.correct(ledger.with_former_ancestor(table, mapping), self.header.lsn);
                self.redefine(&table).await
            }
            _ => {
                self.settle(id).await?;
                let (table, sibling) = (self.replica.ledger.definition(id), streams::note_departure(self.replica, id));
                tracing::info!(%table, "it left the publication; its rows stay on the subscriber");
                self.replica.ledger.remove(id);
                let change = "left the publication".to_owned();
                self.replica.ledger.note_schema_change(self.header.commit_time, format!("table {table}"), change);
                let reason = format!("the partition {table} has gone, and its keys are still in the topic");
                match sibling {
                    // The sibling may be about to go too, with their parent, so `on_doubt = "auto"` does not stop for
                    // this.
                    Some(id) if self.replica.settings.on_doubt == OnDoubt::Auto => {
                        self.replica.ledger.accept_doubt(id, &reason)
                    }
                    Some(id) => self.doubt(id, Doubt::new(&reason)).await?,
                    None => {}
                }
                Ok(())
            }
        }
    }

    /// For a record about a table that the main cursor does not serve.
    async fn pass_over(&mut self, id: TableId, body: &Body) -> Result<(), Problem> {
        let (settings, replica) = (self.replica.settings, &mut *self.replica);
        if matches!(body, Body::Removed(_)) && !replica.ledger.is_in(id, Phase::has_snapshot) {
            newcomers::count(replica, &[id], self.header.lsn).await?;
            newcomers::require_no_rows(replica, id)?;
        }
        let is_new = !replica.ledger.is_in(id, |phase| !matches!(phase, Phase::Unmapped));
        replica.ledger.note_unserved(settings, id, body);
        if is_new {
            replica.ledger.note_newcomer(settings, id, self.header.sequence.next());
        }
        Ok(())
    }

    async fn truncate(&mut self, tables: &[TableName], restart_identity: bool) -> Result<(), Problem> {
        let Self { replica, transaction, cursor, header } = self;
        let mut feeds = Vec::new();
        for &TableName { id, .. } in tables {
            if !replica.ledger.serves(*cursor, id, header) {
                continue;
            } else if replica.ledger.progress.skipping().covers(header) {
                transaction.plan.skip(&replica.ledger.definition(id), None, header);
                continue;
            }
            replica.look_for_others(id, true).await?;
            for feed in schema::binding(replica, id).await?.iter() {
                if feed.skips_truncates() && feed.projection.has_target {
                    replica.ledger.update_claim(&feed.target.name, |claim| claim.truncate_skipped = true);
                    replica.bindings.forget(id);
                }
                feeds.push(feed.clone());
            }
        }
        transaction.plan.truncate(feeds, header, restart_identity)
    }

    /// The table's rows may have changed with no change records.
    async fn doubt(&mut self, id: TableId, doubt: Doubt<'_>) -> Result<(), Problem> {
        // The cursor is only sending the table's unsent changes, and a snapshot follows those anyway.
        if self.replica.ledger.is_in(id, Phase::is_requested) {
            self.replica.ledger.widen_resync(self.replica.settings, id);
            return Ok(());
        }
        self.settle(id).await?;
        let (replica, lsn, Doubt { reason, may_be_archive, .. }) = (&mut *self.replica, self.header.lsn, doubt);
        replica.look_for_others(id, false).await?;
        if !replica.ledger.resolve_doubt(
            replica.settings,
            id,
            Doubt { next: Some(self.header.sequence.next()), ..doubt },
        ) {
            // One answer serves all the tables of a publication that was altered.
            let has_consent =
                |tracked: &Tracked| lsn <= tracked.consent && (may_be_archive || tracked.definition.id == id);
            if !replica.ledger.tables().any(has_consent) {
                let why = match () {
                    _ if replica.settings.on_doubt == OnDoubt::Stop => "on_doubt is \"stop\"",
                    _ if may_be_archive => "That is how an archive is made",
                    _ if replica.settings.on_doubt != OnDoubt::Auto => "To go on would lose a change",
                    _ => "It is no mirror",
                };
                let table = replica.ledger.definition(id);
                let cause =
                    format!("{table} may differ from the publisher: {reason}. {why}, so it is not reconciled unasked");
                return Err(Problem::of_table(id, Code::Doubt, cause));
            }
        }
        if may_be_archive && replica.ledger.is_in(id, Phase::has_snapshot) {
            // The table goes on without a new copy, so it keeps any rows that the publisher deleted unseen.
            for mapped in replica.mapped_tables(id)? {
                replica.ledger.update_claim(&mapped.target(), |claim| claim.foreign_rows = Some(true));
            }
        }
        Ok(())
    }

    /// Deletes the rows of partitions that have gone. False if the table needs a new snapshot instead.
    async fn delete_lost_rows(&mut self, lost: &LostRows) -> Result<bool, Problem> {
        if self.replica.ledger.is_in(lost.table, Phase::is_requested) || !self.replica.is_mirror(lost.table).await? {
            return Ok(false);
        }
        self.settle(lost.table).await?;
        // A partition that the subscriber has too is detached with its rows.
        objects::admit(self.replica, lost.table, Refused::Nothing).await?;
        let binding = schema::binding(self.replica, lost.table).await?;
        let [feed] = &binding[..] else { return Ok(false) };
        let compares_alike = |name: &String| {
            let ours = feed.source.carried().find(|column| column.name == *name);
            ours.zip(feed.target.column(name))
                .is_some_and(|(ours, its)| ours.type_name == its.type_name && !its.generated)
        };
        let is_deleted = feed.projection.is_identity()
            && lost.columns.iter().all(compares_alike)
            && self.replica.tables()?.delete_where(&feed.target, &lost.condition).await?;
        if is_deleted {
            tracing::info!(table = %feed.source, "deleted the rows of partitions that have gone or been emptied");
        }
        Ok(is_deleted)
    }

    /// Has only the new partitions copied. False if that cannot stand in for a snapshot of the whole table.
    async fn await_rows(&mut self, gained: &GainedRows) -> Result<bool, Problem> {
        let is_live = self.replica.ledger.is_in(gained.table, |phase| matches!(phase, Phase::Following));
        if !is_live || !self.replica.is_mirror(gained.table).await? {
            return Ok(false);
        }
        self.settle(gained.table).await?;
        self.replica.ledger.await_partitions(gained.table, &gained.partitions, self.header.sequence.next());
        Ok(true)
    }

    async fn redefine(&mut self, new: &Arc<Table>) -> Result<(), Problem> {
        let (id, old) = (new.id, self.replica.ledger.definition(new.id));
        if old == *new {
            return Ok(());
        }
        self.settle(id).await?;
        let (replica, header) = (&mut *self.replica, self.header);
        let mapping = &replica.settings.mapping;
        if (&old.schema, &old.name, &old.facts) != (&new.schema, &new.name, &new.facts) {
            replica.refuse_circle(new).await.map_err(|problem| problem.in_table(id, format!("cannot follow {new}")))?;
            replica.circles.announcement_due = true;
        }
        replica.look_for_others(id, true).await?;
        let continuity = schema::continuity(replica, &old, new);
        let kept_targets = schema::follow_rename(replica, &old, new, header.lsn).await?;
        replica.ledger.redefine(mapping, new);
        replica.ledger.note_redefinition(header.commit_time, &old, new);
        if old.facts.upstream != new.facts.upstream {
            replica.circles.announce_if_due(&mut *replica.db, &replica.ledger).await?;
        }
        if replica.ledger.is_in(id, Phase::is_requested) {
            replica.ledger.widen_resync(replica.settings, id);
            return Ok(());
        }
        if continuity.contains(&Continuity::Rekeyed) || old.facts.ancestors != new.facts.ancestors {
            streams::refuse_collisions(replica)?;
        }
        let same_entry =
            mapping.listed_ancestor(new).is_none() || mapping.entry_fingerprint(&old) == mapping.entry_fingerprint(new);
        let new_start = [
            (continuity.contains(&Continuity::Moved), "its new name leads to a place that lacks its rows"),
            (!kept_targets, "its rows were written under another name"),
            (!same_entry, "it came under the mapping's entry for its parent"),
            (mapping.masks_more(&old, new), "one of its columns came under a rule"),
        ];
        if let Some((_, reason)) = new_start.into_iter().find(|(applies, _)| *applies) {
            replica.ledger.withdraw(replica.settings, new, Some(header.sequence.next()), reason);
            return Ok(());
        }
        if mapping.speaks_of(new) || replica.ledger.is_spoken_of(&old, mapping) {
            replica.ledger.adopt_mapping(mapping, new);
        }
        let doubt = schema::align(replica, id, Occasion::Definition(header.lsn)).await?;
        let rekeyed = continuity.contains(&Continuity::Rekeyed);
        let rekeyed =
            rekeyed.then(|| "its key has changed, and the rows that were sent stay under their old keys".to_owned());
        match doubt.or(rekeyed).or(schema::reworded(replica, &old, new).await?) {
            Some(reason) => self.doubt(id, Doubt::new(&reason)).await,
            None => Ok(()),
        }
    }

    /// Writes all that is planned or held back for a table, whose binding is about to change.
    async fn settle(&mut self, id: TableId) -> Result<(), Problem> {
        self.replica.bindings.forget(id);
        self.transaction.plan.map_skips(&self.replica.ledger, self.replica.settings);
        self.transaction.write(&mut *self.replica.db, self.header, Settle::Table(id)).await
    }
}
