//! What to do when a batch fails. Each failure makes the next attempt smaller or more careful, so everything before the
//! change at fault commits, and that change meets the subscription's policy alone.

use std::time::Duration;

use foldhash::HashMap;
use walrace_distribution::control::Message;
use walrace_distribution::new_id;
use walrace_event::{Body, Header, Lsn, Position, Sequence, TableId};

use super::Session;
use super::follow::Lane;
use crate::error::Rejection;
use crate::{Error, OnConflict};

/// How long to wait at the end of the log for a tracer, should capture be down.
const TRACER_PATIENCE: Duration = Duration::from_secs(5);

/// The doubts that lie ahead in the log.
#[derive(Default)]
pub(super) struct Foresight {
    /// The last doubt about each table, and its reason.
    doubts: HashMap<TableId, (Lsn, String)>,
    /// They explain failures of the records before this one.
    until: Sequence,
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

        let may_be_order = match table.filter(|id| self.ledger.table(*id).is_some()) {
            Some(id) if kind == Rejection::Collision && !lane.care.fold_all => {
                self.feed(id).await.is_ok_and(|feed| feed.target.triggered)
            }
            _ => false,
        };
        if may_be_order && transactions <= 1 && lane.care.narrow.is_none() {
            lane.care.fold_all = true;
            return Ok(());
        }
        if let Some(table) = table.filter(|_| kind != Rejection::Doubt && !may_be_order)
            && self.explained_by_doubt(table, lane.position).await?
        {
            lane.care = Default::default();
            return Ok(());
        }
        if policy == OnConflict::Overwrite && kind.is_conflict() && !lane.care.overwrite && !may_be_order {
            lane.care.overwrite = true;
        } else if transactions > 1 {
            (lane.most_transactions, lane.care) = (transactions / 2, Default::default());
        } else if lane.care.narrow.is_none() && kind != Rejection::Doubt {
            lane.care.narrow = Some(policy);
        } else {
            self.meters.conflicts.inc_by(kind.is_conflict().into());
            return Err(self.stop_at(&error, first));
        }
        Ok(())
    }

    /// DDL that the stream does not report makes changes fail before a poll has found it. So this asks for a poll and
    /// reads ahead to it. A mirror that turns out to be in doubt is set aside for a new snapshot.
    async fn explained_by_doubt(&mut self, id: TableId, position: Position) -> Result<bool, Error> {
        let Some(tracked) = self.ledger.table(id).filter(|tracked| self.ledger.is_mirror(&tracked.definition)) else {
            return Ok(false);
        };
        let (table, snapshot_lsn) = (tracked.definition.clone(), tracked.snapshot_lsn);
        if position.sequence >= self.foresight.until {
            self.foresight = self.read_ahead(position).await?;
        }
        let Some((_, reason)) = self.foresight.doubts.remove(&id).filter(|(lsn, _)| *lsn >= snapshot_lsn) else {
            return Ok(false);
        };
        self.reconcile_later(&table, &reason);
        self.save().await.map(|()| true)
    }

    async fn read_ahead(&mut self, position: Position) -> Result<Foresight, Error> {
        let tracer = new_id();
        self.control.sender.post(&Message::Tracer { id: tracer });
        let mut reader = self.subscription.distribution.read_log(position);
        let mut foresight = Foresight { doubts: HashMap::default(), until: position.sequence.next() };
        let mut deadline = None;
        loop {
            let patience = deadline.unwrap_or_else(|| tokio::time::Instant::now() + TRACER_PATIENCE);
            let delivery = self.shutdown.run_until_cancelled(tokio::time::timeout_at(patience, reader.next())).await;
            // A fault further on is met when the cursor gets there.
            let Some(Ok(Ok(delivery))) = delivery else { return Ok(foresight) };
            for entry in delivery.items {
                foresight.until = entry.next.sequence;
                match entry.event.body {
                    Body::Doubt { table, reason } => {
                        _ = foresight.doubts.insert(table.id, (entry.event.header.lsn, reason))
                    }
                    Body::Tracer { id, .. } if id == tracer => return Ok(foresight),
                    _ => {}
                }
            }
            if delivery.at_end {
                deadline.get_or_insert(patience);
            }
        }
    }

    fn stop_at(&self, error: &Error, transaction: &Header) -> Error {
        let (name, publication, lsn) =
            (&self.subscription.name, self.subscription.distribution.publication(), transaction.lsn);
        let row = if let Error::Row(error) = error { Some(error) } else { None };
        let table = row.and_then(|row| self.ledger.table(row.table)).map(|tracked| &tracked.definition);
        let record = row.and_then(|row| row.record).map(|record| format!(", record {record}")).unwrap_or_default();
        let resync = format!("walrace resync {name}{}", table.map(|table| format!(" {table}")).unwrap_or_default());
        let mut lines =
            vec![error.to_string(), format!("source transaction {lsn}, committed {}{record}", transaction.commit_time)];
        let awaits_consent = table.filter(|_| error.rejection() == Rejection::Doubt).map(|table| table.id);
        if awaits_consent.is_some() {
            lines.push(format!("leave its rows as they are:        walrace resume {name}"));
            lines.push(format!("or add and update from a snapshot:  {resync}"));
        } else {
            lines.push(format!("see it:      walrace tail {publication} --lsn {lsn}"));
            lines.push(format!("once mended: walrace resume {name}"));
            lines.push(format!("or skip it:  walrace resume {name} --skip {lsn}"));
            lines.push(format!("or recopy:   {resync}"));
        }
        Error::Stop { message: lines.join("\n  "), lsn, awaits_consent }
    }
}
