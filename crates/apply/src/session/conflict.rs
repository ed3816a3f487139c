//! What to do when a batch fails. Each failure makes the next attempt smaller or more careful, so everything before the
//! change at fault commits, and that change meets the subscription's policy alone.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use walrace_distribution::control::Message;
use walrace_distribution::new_id;
use walrace_event::{Body, Header, Lsn, OPERATIONS_IN_DOUBT, Position, Sequence, Table, TableId};

use super::Session;
use super::bind::Occasion;
use super::follow::Lane;
use crate::error::Rejection;
use crate::evolve::loosened;
use crate::{Error, OnConflict};

/// How long to wait at the end of the log for a tracer, should capture be down.
const TRACER_PATIENCE: Duration = Duration::from_secs(5);

/// What lies ahead in the log that can explain a failure.
#[derive(Default)]
pub(super) struct Foresight {
    /// The last doubt about each table, and its reason.
    doubts: HashMap<TableId, (Lsn, String)>,
    definitions: Vec<(Lsn, Arc<Table>)>,
    /// They explain failures of the records before this one.
    until: Sequence,
    /// A transaction that failed, and itself defines the table with constraints that a reading later finds gone.
    outdated: Option<(TableId, Lsn)>,
}

impl Foresight {
    /// A definition that comes with a change has the constraints of the last reading, which its transaction may have dropped.
    pub(super) fn correct(&self, table: Arc<Table>, lsn: Lsn) -> Arc<Table> {
        let loose = (self.outdated == Some((table.id, lsn))).then(|| self.loosened(&table, lsn)).flatten();
        loose.unwrap_or(table)
    }

    /// The table with what the first definition after `since` that allows more allows.
    fn loosened(&self, table: &Table, since: Lsn) -> Option<Arc<Table>> {
        let mut later = self.definitions.iter().filter(|(lsn, later)| later.id == table.id && *lsn > since);
        later.find_map(|(_, later)| loosened(table, later)).map(Arc::new)
    }
}

impl Session<'_> {
    /// Prepares the lane for another attempt at the batch that begins with `first`, or gives up with a stop.
    /// `transactions` is zero for one that was written in parts.
    pub(super) async fn try_differently(
        &mut self,
        lane: &mut Lane,
        error: Error,
        first: &Header,
        transactions: usize,
    ) -> Result<(), Error> {
        let table = if let Error::Row(error) = &error { Some(error.table) } else { None };
        let (kind, policy) = (error.rejection(), self.subscription.on_conflict);
        tracing::debug!(transactions, care = ?lane.care, "a batch failed: {error}");

        // What was valid on the publisher must apply, so a collision is no conflict until the order is ruled out.
        let may_be_order = kind == Rejection::Collision && !lane.care.fold_all;
        if may_be_order && transactions <= 1 {
            lane.care.fold_all = true;
            return Ok(());
        }
        let needs_operator = matches!(kind, Rejection::Doubt | Rejection::Schema);
        if let Some(table) = table.filter(|id| !needs_operator && !may_be_order && self.ledger.table(*id).is_some()) {
            let explained = match kind {
                Rejection::InUse if transactions > 1 => false,
                Rejection::InUse => self.set_aside(table, &error.to_string()).await?,
                _ => self.explained_by_ddl(table, lane.position, first, transactions <= 1).await?,
            };
            if explained {
                (lane.most_transactions, lane.care) = ((transactions / 2).max(1), Default::default());
                return Ok(());
            }
        }
        if policy == OnConflict::Overwrite && kind.is_conflict() && !lane.care.overwrite && !may_be_order {
            lane.care.overwrite = true;
        } else if transactions > 1 {
            (lane.most_transactions, lane.care) = (transactions / 2, Default::default());
        } else if lane.care.narrow.is_none() && !needs_operator {
            lane.care.narrow = Some(policy);
        } else {
            self.meters.conflicts.inc_by(kind.is_conflict().into());
            if let Some(table) = table.filter(|id| self.ledger.table(*id).is_some()) {
                self.look_for_others(table, false).await?;
            }
            return Err(self.stop_at(&error, first));
        }
        Ok(())
    }

    /// DDL that the stream does not report makes changes fail before a poll has found it. So this asks for a poll and
    /// reads ahead to it. A table whose rows are in doubt is set aside for a new snapshot. One that has come to allow
    /// more, such as NULLs or a new enum label, is altered ahead of time, once the failed transaction is `alone`.
    async fn explained_by_ddl(
        &mut self,
        id: TableId,
        position: Position,
        failed: &Header,
        alone: bool,
    ) -> Result<bool, Error> {
        if position.sequence >= self.foresight.until {
            self.foresight = self.read_ahead(position).await?;
        }
        let since = self.ledger.table(id).map_or(failed.lsn, |tracked| tracked.snapshot_lsn.max(failed.lsn));
        if let Some((_, reason)) = self.foresight.doubts.remove(&id).filter(|(lsn, _)| *lsn >= since)
            && self.set_aside(id, &reason).await?
        {
            return Ok(true);
        }
        let mut own = self.foresight.definitions.iter().filter(|(lsn, table)| table.id == id && *lsn == failed.lsn);
        if alone
            && own.any(|(lsn, table)| self.foresight.loosened(table, *lsn).is_some())
            && self.foresight.outdated.replace((id, failed.lsn)) != Some((id, failed.lsn))
        {
            return Ok(true);
        }
        let old = self.definition(id);
        let Some(loose) = self.foresight.loosened(&old, since) else { return Ok(false) };
        if !alone {
            return Ok(true);
        }
        self.begin().await?;
        self.ledger.update(id, |tracked| tracked.definition = loose.clone());
        self.bindings.remove(&id);
        let altered = async {
            self.align(id, Occasion::Definition).await?;
            self.relabelled(&old, &loose).await
        };
        match altered.await {
            Ok(None) => return self.commit(false).await.map(|()| true),
            Ok(Some(reason)) if self.is_mirror(id) => self.reconcile_later(&loose, &reason),
            Err(error) if error.is_transient() => return Err(error),
            Err(error) if error.rejection() == Rejection::Schema => return Err(self.stop_at(&error, failed)),
            Ok(Some(_)) | Err(_) => return self.rollback(true).await.map(|()| false),
        }
        self.commit(false).await.map(|()| true)
    }

    /// False if the table is no mirror.
    async fn set_aside(&mut self, id: TableId, reason: &str) -> Result<bool, Error> {
        self.look_for_others(id, false).await?;
        if !self.is_mirror(id) {
            return Ok(false);
        }
        self.reconcile_later(&self.definition(id), reason);
        self.save().await.map(|()| true)
    }

    async fn read_ahead(&mut self, position: Position) -> Result<Foresight, Error> {
        let tracer = new_id();
        self.control.sender.post(&Message::Tracer { id: tracer });
        let mut reader = self.subscription.distribution.read_log(position);
        let mut foresight = Foresight { until: position.sequence.next(), ..Foresight::default() };
        let mut deadline = None;
        loop {
            let patience = deadline.unwrap_or_else(|| tokio::time::Instant::now() + TRACER_PATIENCE);
            let delivery = self.shutdown.run_until_cancelled(tokio::time::timeout_at(patience, reader.next())).await;
            // A fault further on is met when the cursor gets there.
            let Some(Ok(Ok(delivery))) = delivery else { return Ok(foresight) };
            for entry in delivery.items {
                foresight.until = entry.next.sequence;
                match entry.event.body {
                    Body::Doubt { table, reason } if reason != OPERATIONS_IN_DOUBT => {
                        _ = foresight.doubts.insert(table.id, (entry.event.header.lsn, reason))
                    }
                    Body::Definition(table) => foresight.definitions.push((entry.event.header.lsn, table)),
                    Body::Tracer { id, .. } if id == tracer => return Ok(foresight),
                    _ => {}
                }
            }
            if delivery.at_end {
                deadline.get_or_insert(patience);
            }
        }
    }
}
