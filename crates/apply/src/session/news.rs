//! Records about tables rather than rows: definitions, removals and doubts.

use std::sync::Arc;

use walrace_event::{Body, Change, Header, Identity, Operations, Table, TableId, TableName};

use super::Session;
use super::follow::{Which, Work};
use crate::Error;
use crate::error::Rejection;
use crate::ledger::Phase;
use crate::subscriber::TargetName;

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
        if self.ledger.is_mirror(&table) {
            self.settle_table(work, header, id).await?;
            self.reconcile_later(&table, reason);
            return Ok(());
        }
        if self.ledger.table(id).is_some_and(|tracked| header.lsn <= tracked.consent) {
            return Ok(());
        }
        let problem = format!(
            "{table} may differ from the publisher: {reason}. It is no mirror, so it is not reconciled unasked"
        );
        Err(Error::row(id, Rejection::Doubt, problem))
    }

    pub(super) fn reconcile_later(&mut self, table: &Table, reason: &str) {
        tracing::warn!(%table, "reconciling it with a new snapshot: {reason}");
        self.ledger.set_phase(table.id, Phase::Pending);
    }

    /// A change to a table that the subscription has not heard of, as when it joined while another snapshot was taken.
    pub(super) fn notice_stranger(&mut self, change: &Change) {
        if self.ledger.table(change.table).is_none()
            && let Ok(name) = change.table_name()
        {
            self.ledger.add(placeholder(&name));
        }
    }

    /// News of a table that no cursor serves at this place. A snapshot, past or to come, has the better word.
    fn note_news(&mut self, id: TableId, body: &Body) {
        let phase = self.ledger.table(id).map(|tracked| tracked.phase.clone());
        match (phase, body) {
            (Some(Phase::Loading { .. } | Phase::Loaded | Phase::Following), _) | (None, Body::Removed(_)) => {}
            (Some(_), Body::Removed(_)) => self.ledger.remove(id),
            (None, Body::Definition(table)) => self.ledger.add(table.clone()),
            (None, Body::Doubt { table, .. }) => self.ledger.add(placeholder(table)),
            (Some(Phase::Requested { .. }), _) => self.ledger.set_phase(id, Phase::Requested { mentioned: true }),
            // What changed may be what made it fail.
            (Some(Phase::Failed { .. }), _) => self.ledger.set_phase(id, Phase::Pending),
            _ => {}
        }
    }

    async fn redefine(&mut self, work: &mut Work, header: &Header, new: &Arc<Table>) -> Result<(), Error> {
        let old = self.definition(new.id);
        if old == *new {
            return Ok(());
        }
        self.settle_table(work, header, new.id).await?;
        let kept_target = self.follow_rename(&old, new).await?;
        self.ledger.update(new.id, |tracked| tracked.definition = new.clone());
        if !kept_target {
            self.reconcile_later(new, "it took the name of another table");
            return Ok(());
        }
        self.ledger.update_claim(&TargetName::of(new), |claim| claim.operations = claim.operations.and(new.operations));
        let layout = |table: &Table| table.carried().map(|c| (c.number, c.name.clone())).collect::<Vec<_>>();
        let before = layout(&old);
        match layout(new).iter().all(|column| before.contains(column)) {
            true => Ok(()),
            false => self.doubt(work, header, new.id, "a column was added or renamed").await,
        }
    }

    /// Moves a table's target to its new name. False if another table is there, which it must then be copied into.
    pub(super) async fn follow_rename(&mut self, old: &Table, new: &Table) -> Result<bool, Error> {
        let (from, to) = (TargetName::of(old), TargetName::of(new));
        // Two tables never feed one target. The other one has been renamed or dropped, which a snapshot will show.
        let others =
            self.ledger.ids_where(|other| other.definition.id != new.id && TargetName::of(&other.definition) == to);
        for other in others {
            let unnamed =
                TableName { id: other, schema: to.schema.clone(), name: format!("{} (renamed or dropped)", to.name) };
            self.ledger.add(placeholder(&unnamed));
            self.feeds.remove(&other);
        }
        if from == to || self.ledger.claim(&from).is_none() {
            return Ok(from == to);
        }
        match (self.db.exists(&from).await?, self.db.exists(&to).await?) {
            (true, true) => return Ok(false),
            (true, false) => {
                tracing::info!(%from, %to, "renaming a table, as the publisher did");
                let renamed = self.db.rename(&from, &to).await;
                renamed.map_err(|error| error.in_table(new.id, format!("cannot rename {from} to {to}")))?;
            }
            (false, _) => {}
        }
        if let Some(moved) = self.ledger.release(&from) {
            self.ledger.update_claim(&to, |claim| *claim = moved);
        }
        Ok(true)
    }

    /// Writes all that is planned or parked for a table, whose binding is about to change.
    async fn settle_table(&mut self, work: &mut Work, header: &Header, id: TableId) -> Result<(), Error> {
        self.flush(work, header).await?;
        self.feeds.remove(&id);
        work.writer.unpark(&mut *self.db, Some(id)).await
    }

    pub(super) fn definition(&self, id: TableId) -> Arc<Table> {
        self.ledger.table(id).expect("the table is tracked").definition.clone()
    }
}

/// Stands for a table until a snapshot defines it.
fn placeholder(table: &TableName) -> Arc<Table> {
    Arc::new(Table {
        id: table.id,
        schema: table.schema.clone(),
        name: table.name.clone(),
        identity: Identity::Nothing,
        operations: Operations::ALL,
        row_filter: None,
        column_list: false,
        defect: None,
        columns: Vec::new(),
        indexes: Vec::new(),
        types: Vec::new(),
    })
}
