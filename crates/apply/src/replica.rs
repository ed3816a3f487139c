//! The subscriber and its ledger, which begin, commit and roll back together.

use std::collections::BTreeMap;

use walrace_distribution::control::Message;
use walrace_event::{Owner, Problem, Table, TableId};
use walrace_plan::ledger::{self, Ledger};
use walrace_plan::{MappedTable, Settings, TargetName};
use walrace_subscriber::{Subscriber, Tables};

use crate::bindings::Bindings;
use crate::circle::CircleGuard;
use crate::context::Context;
use crate::crew::Crew;
use crate::restores::RestoreWatch;
use crate::{read_ledger, sharing, tables};

pub(crate) struct Replica<'a> {
    pub(crate) cx: &'a Context<'a>,
    pub(crate) settings: &'a Settings,
    pub(crate) db: Box<dyn Subscriber>,
    pub(crate) ledger: Ledger,
    pub(crate) bindings: Bindings,
    pub(crate) crew: Crew,
    pub(crate) circles: CircleGuard<'a>,
    pub(crate) restores: &'a mut RestoreWatch,
    /// The publisher's values that the subscriber's sequences have yet to get, by OID.
    pub(crate) sequences: BTreeMap<u32, Option<i64>>,
    /// A batch has failed while capture was down, so DDL may yet explain it.
    pub(crate) lacks_reading: bool,
    /// Since the main cursor's last batch ended, an alteration of one table has reached another.
    pub(crate) has_altered_relatives: bool,
}

impl<'a> Replica<'a> {
    /// `db` holds the lease.
    pub(crate) async fn open(
        cx: &'a Context<'a>,
        mut db: Box<dyn Subscriber>,
        owner: Option<Owner>,
        restores: &'a mut RestoreWatch,
    ) -> Result<Self, Problem> {
        let (settings, mut ledger) = (&cx.subscription.settings, read_ledger(&mut *db).await?);
        ledger.progress.publication = Some(settings.publication.clone());
        ledger.progress.log = owner.or(ledger.progress.log);
        let mut circles = CircleGuard::new(cx.subscription);
        circles.marks_writes = db.tables().is_some_and(|tables| tables.marks_writes());
        Ok(Self {
            cx,
            settings,
            db,
            ledger,
            bindings: Bindings::new(),
            crew: Crew::default(),
            circles,
            restores,
            sequences: BTreeMap::new(),
            lacks_reading: false,
            has_altered_relatives: false,
        })
    }

    pub(crate) async fn begin(&mut self) -> Result<(), Problem> {
        self.bindings.expire();
        self.bindings.used.clear();
        self.db.state().begin().await
    }

    pub(crate) async fn commit(&mut self, durable: bool) -> Result<(), Problem> {
        self.check_for_restore(durable).await?;
        self.commit_unchecked(durable).await
    }

    /// For a transaction that writes only the bookkeeping.
    pub(crate) async fn commit_unchecked(&mut self, durable: bool) -> Result<(), Problem> {
        self.circles.announce_if_due(&mut *self.db, &self.ledger).await?;
        self.db.state().commit(&self.ledger.changes(), durable).await?;
        self.ledger.commit();
        self.cx.metrics.show(&self.ledger);
        Ok(())
    }

    /// Commits the ledger in an extra writer's transaction, whose locks keep the `written` tables as they are seen here.
    pub(crate) async fn commit_on(
        &mut self,
        writer: &mut dyn Subscriber,
        written: Vec<TableId>,
    ) -> Result<(), Problem> {
        self.restores.check(tables(&mut *self.db)?, &mut self.ledger, self.settings, written, false).await?;
        writer.state().commit(&self.ledger.changes(), false).await?;
        self.ledger.commit();
        self.cx.metrics.show(&self.ledger);
        Ok(())
    }

    /// Commits the ledger by itself.
    pub(crate) async fn save(&mut self) -> Result<(), Problem> {
        self.db.state().begin().await?;
        self.commit(false).await
    }

    /// Call outside a transaction.
    pub(crate) async fn store_if_verification(&mut self, message: Message) -> Result<(), Problem> {
        let Message::Verified { subscription, server, outcome } = message else { return Ok(()) };
        let is_ours = subscription == self.settings.name && server == self.cx.subscription.destination.to_string();
        let Some(verified) = is_ours.then(|| ledger::parse(&outcome.to_string()).ok()).flatten() else { return Ok(()) };
        self.begin().await?;
        self.ledger.note_verification(verified);
        self.commit_unchecked(false).await
    }

    pub(crate) async fn rollback(&mut self) -> Result<(), Problem> {
        self.ledger.rollback();
        self.bindings.clear();
        self.db.state().rollback().await
    }

    pub(crate) async fn savepoint(&mut self) -> Result<(), Problem> {
        if let Some(savepoints) = self.db.savepoints() {
            savepoints.savepoint().await?;
        }
        self.ledger.savepoint();
        Ok(())
    }

    /// Ends the savepoint, given the outcome of the work since. A lasting failure or an outdated snapshot is rolled
    /// back and returned as the inner error. Any other, or any on a subscriber without savepoints, is the outer error.
    pub(crate) async fn end_savepoint<T>(
        &mut self,
        outcome: Result<T, Problem>,
    ) -> Result<Result<T, Problem>, Problem> {
        let savepoints = self.db.savepoints();
        let outcome = match outcome {
            Err(problem) if problem.is_transient() && !problem.is_outdated_snapshot() || savepoints.is_none() => {
                return Err(problem);
            }
            outcome => outcome,
        };
        if let Some(savepoints) = savepoints {
            savepoints.end_savepoint(outcome.is_ok()).await?;
        }
        self.ledger.end_savepoint(outcome.is_ok());
        Ok(outcome)
    }

    /// Call in a transaction, after its writes. With `all`, it also checks the tables that it has not written to.
    pub(crate) async fn check_for_restore(&mut self, all: bool) -> Result<(), Problem> {
        let Some(tables) = self.db.tables() else { return Ok(()) };
        self.restores.check(tables, &mut self.ledger, self.settings, self.bindings.written(), all).await
    }

    pub(crate) fn tables(&mut self) -> Result<&mut dyn Tables, Problem> {
        tables(&mut *self.db)
    }

    pub(crate) fn mapped_tables(&self, table: TableId) -> Result<Vec<MappedTable>, Problem> {
        self.ledger.map_table(self.settings, &self.ledger.definition(table))
    }

    /// Learns whether other subscriptions feed the table's targets. With `lock`, that holds until the transaction ends.
    pub(crate) async fn look_for_others(&mut self, table: TableId, lock: bool) -> Result<(), Problem> {
        for target in TargetName::fed_by(&self.ledger.definition(table), &self.settings.mapping) {
            let was_co_fed = self.ledger.claim(&target).is_some_and(|claim| claim.co_fed);
            if was_co_fed == sharing::look(&mut *self.db, &mut self.ledger, &target, lock).await?.is_empty() {
                self.bindings.forget(table);
            }
        }
        Ok(())
    }

    pub(crate) async fn is_mirror(&mut self, table: TableId) -> Result<bool, Problem> {
        self.look_for_others(table, false).await?;
        Ok(self.ledger.is_mirror(self.settings, table))
    }

    pub(crate) async fn refuse_circle(&mut self, source: &Table) -> Result<(), Problem> {
        self.circles.refuse(&mut *self.db, &self.ledger, source).await
    }
}
