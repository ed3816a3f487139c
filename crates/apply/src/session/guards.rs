//! What a session makes sure of, so that it harms no rows but its own and lets none through unmasked.

use std::sync::Arc;

use walrace_event::{Table, TableId, Timestamp};

use super::Session;
use crate::feed::Others;
use crate::ledger::{Claim, Phase, Tracked};
use crate::subscriber::TargetName;
use crate::{Error, sharing};

pub(super) struct Guards {
    /// The subscriber is the publisher's own database.
    writes_to_publisher: bool,
    /// The next commit announces them.
    pub(super) inflows_changed: bool,
    entries: Entries,
}

/// The mapping's entries can be compared with the tables only once the ledger has those that exist now.
enum Entries {
    AwaitTracer { after: Timestamp },
    Due,
    Checked,
}

impl Guards {
    pub(super) fn new() -> Self {
        Self {
            writes_to_publisher: false,
            inflows_changed: false,
            entries: Entries::AwaitTracer { after: Timestamp::now() },
        }
    }

    pub(super) fn on_tracer(&mut self, captured: Timestamp) {
        if matches!(self.entries, Entries::AwaitTracer { after } if captured >= after) {
            self.entries = Entries::Due;
        }
    }
}

impl Session<'_> {
    /// As the session begins, looks at the targets that earlier ones have fed.
    pub(super) async fn check_targets(&mut self) -> Result<(), Error> {
        self.db.begin().await?;
        self.look_for_publisher().await?;
        let (unlogged, published) = (self.db.unlogged().await?, self.own_tables());
        for table in
            self.ledger.ids_where(|it| matches!(it.phase, Phase::Loading { .. } | Phase::Loaded | Phase::Following))
        {
            let source = self.definition(table);
            self.subscription.refuse_circle(&mut *self.db, &self.ledger, &source, &published).await?;
            for target in TargetName::fed_by(&source, &self.subscription.mapping) {
                if unlogged.contains(&target) {
                    // It refuses the table, in the engine's words.
                    self.db.describe(&target).await?;
                }
                if self.ledger.claim(&target).is_some_and(|claim| claim.is_fed() && claim.source.is_none()) {
                    self.complete_claim(table, &target).await?;
                }
            }
        }
        self.guards.inflows_changed = true;
        self.commit(false).await
    }

    /// Gives a claim of format version 1 what that did not record.
    async fn complete_claim(&mut self, table: TableId, target: &TargetName) -> Result<(), Error> {
        let others = sharing::look(&mut *self.db, &mut self.ledger, target, false).await?;
        // A table that cannot be bound says so when it is next written.
        for outlet in self.outlets(table).iter().flatten().filter(|outlet| outlet.target() == *target) {
            sharing::refuse_doubling(&mut *self.db, &self.ledger, outlet, &others).await?;
            let source = self.ledger.progress.log.as_ref().map(|log| log.source.clone());
            let complete =
                |claim: &mut Claim| (claim.source, claim.foreign_rows) = (source, Some(outlet.others != Others::None));
            self.ledger.update_claim(target, complete);
        }
        Ok(())
    }

    /// The slot by which it is known may be younger than the session.
    pub(super) async fn look_for_publisher(&mut self) -> Result<(), Error> {
        self.guards.writes_to_publisher = self.subscription.writes_to_publisher(&mut *self.db, &self.ledger).await?;
        Ok(())
    }

    pub(super) async fn refuse_circle(&mut self, source: &Table) -> Result<(), Error> {
        let published = self.own_tables();
        self.subscription.refuse_circle(&mut *self.db, &self.ledger, source, &published).await
    }

    /// Learns whether other subscriptions feed the table's targets. With `lock`, that holds until the transaction ends.
    pub(super) async fn look_for_others(&mut self, table: TableId, lock: bool) -> Result<(), Error> {
        for target in TargetName::fed_by(&self.definition(table), &self.subscription.mapping) {
            let was_co_fed = self.ledger.claim(&target).is_some_and(|claim| claim.co_fed);
            if was_co_fed == sharing::look(&mut *self.db, &mut self.ledger, &target, lock).await?.is_empty() {
                self.bindings.remove(&table);
            }
        }
        Ok(())
    }

    pub(super) fn check_entries(&mut self) -> Result<(), Error> {
        // A table that waits for a snapshot may have another name by now.
        let is_stale = |tracked: &Tracked| matches!(tracked.phase, Phase::Pending | Phase::Requested { .. });
        if matches!(self.guards.entries, Entries::Due) && !self.ledger.tables().any(is_stale) {
            self.guards.entries = Entries::Checked;
            return self.require_matches();
        }
        Ok(())
    }

    /// Whether an entry matches nothing, and a later tracer has yet to show if it ever will.
    pub(super) fn doubts_entries(&self) -> bool {
        !matches!(self.guards.entries, Entries::Checked) && self.require_matches().is_err()
    }

    pub(super) fn require_matches(&self) -> Result<(), Error> {
        self.ledger.require_matches(&self.subscription.mapping, [])
    }

    /// Refuses an unlisted table that came after the first snapshot, if it may hold rows that an entry masks.
    pub(super) fn refuse_lookalike(&self, table: &Table) -> Result<(), Error> {
        let mapping = &self.subscription.mapping;
        let is_new = self.ledger.table(table.id).is_some_and(|tracked| !tracked.initial)
            && !self.ledger.claim(&TargetName::of(table)).is_some_and(Claim::is_fed);
        match (is_new && !mapping.has_entry_for(table)).then(|| self.ledger.lookalike(table, mapping)).flatten() {
            None => Ok(()),
            Some(masked) => Err(Error::unfit(
                format!("it has the columns of {masked}, which the mapping masks, and would be copied as it is"),
                "give it a [[table]] entry, and restart apply; one with only `source` copies it as it is",
            )),
        }
    }

    /// The published tables, if they are in the subscriber's database.
    fn own_tables(&self) -> Vec<Arc<Table>> {
        let tables = self.ledger.tables().take_while(|_| self.guards.writes_to_publisher);
        tables.map(|tracked| tracked.definition.clone()).collect()
    }
}
