//! Applying the log: a batch of whole source transactions is one subscriber transaction, with the position.
//!
//! A source transaction that is larger than a batch has a subscriber transaction to itself, and is written in parts.

use std::pin::pin;
use std::time::Duration;

use walrace_distribution::{Entry, ROUTINE_TRACER};
use walrace_event::{Body, Change, Header, Op, Position, Sequence, TableId, Timestamp, Value};
use walrace_transform::Handler;

use super::Session;
use super::draft::Draft;
use super::intake::{self, Flaw, Tally};
use crate::cursor::{Batch, Cursor, Limits};
use crate::error::Rejection;
use crate::ledger::{Ledger, Phase, Round};
use crate::plan::{Edit, Planner, Step};
use crate::subscriber::Skip;
use crate::write::{self, Care, Writer};
use crate::{Error, Subscription};

/// How long a subscriber transaction stays open, holding its locks, for a source transaction whose end does not come.
const STALL: Duration = Duration::from_secs(30);
/// A batch of fewer records is written before another could be planned.
const WORTH_A_DRAFT: usize = 500;

/// A cursor, and how its next batch is to be tried.
pub(super) struct Lane {
    pub(super) cursor: Cursor,
    /// What is committed. The cursor may have read past it.
    pub(super) position: Position,
    /// Narrowing lowers this, and each success doubles it.
    pub(super) most_transactions: usize,
    pub(super) care: Care,
    /// A transaction stalled. Its records are dropped until its end shows, and then it is read again.
    awaits_end: bool,
    draft: Option<Draft>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Which {
    Main,
    /// Replays the log for newly loaded tables, up to the main cursor.
    Second,
}

/// One subscriber transaction under way.
pub(super) struct Work {
    pub(super) which: Which,
    planner: Planner,
    writer: Writer,
    skips: Vec<Skip>,
    tally: Tally,
    tracers: Vec<(i64, Timestamp)>,
}

enum Ending {
    /// With the last record.
    Whole(Header, Position),
    Abandoned(Header, Position),
    Unfinished,
}

impl Lane {
    pub(super) fn open(subscription: &Subscription, position: Position) -> Self {
        let cursor = Cursor::open(&subscription.distribution, position);
        Self { cursor, position, most_transactions: usize::MAX, care: Care::default(), awaits_end: false, draft: None }
    }

    pub(super) async fn ready(lane: &mut Option<Self>, bytes: usize) -> Result<(), Error> {
        match lane {
            Some(lane) => lane.cursor.ready(bytes).await,
            None => std::future::pending().await,
        }
    }

    fn rewind(&mut self, subscription: &Subscription) {
        self.cursor = Cursor::open(&subscription.distribution, self.position);
    }
}

impl Session<'_> {
    /// Applies one batch from a lane that is ready.
    pub(super) async fn follow(&mut self, which: Which) -> Result<(), Error> {
        let catches_up = which == Which::Second && matches!(self.ledger.progress.round, Some(Round::CatchingUp { .. }));
        let until = self.main.as_ref().filter(|_| catches_up).map(|main| main.position.sequence);
        let mut lane = self.lane(which).take().expect("the lane was ready");
        let followed = self.follow_lane(which, &mut lane, until).await;
        let has_ended = which == Which::Second && matches!(self.ledger.progress.round, Some(Round::Asking { .. }));
        *self.lane(which) = (!has_ended).then_some(lane);
        followed
    }

    fn lane(&mut self, which: Which) -> &mut Option<Lane> {
        match which {
            Which::Main => &mut self.main,
            Which::Second => &mut self.sync.second,
        }
    }

    async fn follow_lane(&mut self, which: Which, lane: &mut Lane, until: Option<Sequence>) -> Result<(), Error> {
        let alone = lane.awaits_end || lane.care.narrow.is_some() || lane.care.fold_all;
        let transactions = if alone { 1 } else { lane.most_transactions };
        let batch = lane
            .cursor
            .take(Limits { bytes: self.subscription.batch_size, transactions, until }, weigher(&self.ledger));
        if lane.awaits_end {
            if batch.transactions > 0 {
                lane.awaits_end = false;
                lane.rewind(self.subscription);
            }
            return Ok(());
        }

        let (first, transactions, in_parts) =
            (batch.entries[0].event.header, batch.transactions, batch.transactions == 0);
        let mut work = Work::new(which, lane.care, in_parts);
        self.begin().await?;
        let (ended, batch) = match in_parts {
            true => (self.write_in_parts(&mut work, lane, batch).await, None),
            false => (self.write_whole(&mut work, lane, &batch).await, Some(batch)),
        };
        let (error, committing) = match ended {
            Ok(Ending::Whole(header, next)) => match self.finish(work, lane, header, next).await {
                Ok(()) => return Ok(()),
                Err(error) => (error, true),
            },
            Ok(Ending::Abandoned(header, next)) => {
                self.rollback(false).await?;
                self.begin().await?;
                return self.finish(Work::new(which, Care::default(), false), lane, header, next).await;
            }
            Ok(Ending::Unfinished) => {
                lane.awaits_end = true;
                return self.rollback(false).await;
            }
            Err(error) => (error, false),
        };
        if error.is_transient() || matches!(error, Error::Kafka(_) | Error::Replaced(_)) {
            return Err(error);
        }
        self.rollback(committing).await?;
        match batch {
            Some(batch) => lane.cursor.put_back(batch),
            None => lane.rewind(self.subscription),
        }
        self.try_differently(lane, error, &first, transactions).await
    }

    async fn write_whole(&mut self, work: &mut Work, lane: &mut Lane, batch: &Batch) -> Result<Ending, Error> {
        let header = &batch.last().event.header;
        let is_plain = work.which == Which::Main && lane.care == Care::default();
        let steps = match lane.draft.take().filter(|_| is_plain).and_then(|it| it.redeem(batch, &self.routes())) {
            Some((steps, tally)) => {
                work.tally = tally;
                steps
            }
            None => {
                for transaction in batch.entries.split_inclusive(|entry| entry.event.header.last) {
                    if !transaction.last().is_some_and(|entry| entry.event.body == Body::Abandon) {
                        self.take_in(work, transaction).await?;
                    }
                }
                work.planner.finish()?
            }
        };
        if is_plain && batch.entries.len() >= WORTH_A_DRAFT {
            self.write_and_draft(work, lane, steps).await?;
        } else {
            work.writer.run(&mut *self.db, steps).await?;
        }
        self.flush_all(work, header, None).await?;
        Ok(Ending::Whole(*header, batch.last().next))
    }

    /// Goes on reading while the steps are written, and drafts the next batch if all of it comes in that time.
    async fn write_and_draft(&mut self, work: &mut Work, lane: &mut Lane, steps: Vec<Step>) -> Result<(), Error> {
        let (routes, bytes) = (self.routes(), self.subscription.batch_size);
        let mut writing = pin!(work.writer.run(&mut *self.db, steps));
        tokio::select! {
            biased;
            written = &mut writing => return written,
            () = lane.cursor.fill(bytes, weigher(&self.ledger)) => {}
        }
        let limits = Limits { bytes, transactions: lane.most_transactions.saturating_mul(2), until: None };
        let batch = lane.cursor.take(limits, weigher(&self.ledger));
        if batch.transactions == 0 {
            lane.cursor.put_back(batch);
            return writing.await;
        }
        let (written, draft) = tokio::join!(writing, Draft::make(&mut lane.cursor, batch, routes));
        lane.draft = draft;
        written
    }

    async fn write_in_parts(&mut self, work: &mut Work, lane: &mut Lane, mut part: Batch) -> Result<Ending, Error> {
        let bytes = self.subscription.batch_size;
        loop {
            let (header, next) = (part.last().event.header, part.last().next);
            if part.last().event.body == Body::Abandon {
                return Ok(Ending::Abandoned(header, next));
            }
            self.take_in(work, &std::mem::take(&mut part.entries)).await?;
            self.flush(work, &header).await?;
            if header.last {
                self.flush_all(work, &header, None).await?;
                return Ok(Ending::Whole(header, next));
            }
            let more = tokio::time::timeout(STALL, lane.cursor.ready(bytes));
            match self.shutdown.run_until_cancelled(more).await {
                Some(Ok(ready)) => ready?,
                Some(Err(_)) => {
                    tracing::warn!(lsn = %header.lsn, "rolling back a large transaction until its end is in the log");
                    return Ok(Ending::Unfinished);
                }
                None => return Ok(Ending::Unfinished),
            }
            part = lane.cursor.take(Limits { bytes, transactions: 1, until: None }, weigher(&self.ledger));
        }
    }

    async fn take_in(&mut self, work: &mut Work, entries: &[Entry]) -> Result<(), Error> {
        for Entry { event, .. } in entries {
            let header = &event.header;
            match &event.body {
                Body::Change(change) if self.serves(work.which, change.table, header) => {
                    self.take_change(work, header, change).await?
                }
                Body::Truncate(tables) => {
                    let served = tables.iter().map(|table| table.id).filter(|id| self.serves(work.which, *id, header));
                    self.take_truncate(work, header, served.collect()).await?;
                }
                Body::Definition(_) | Body::Removed(_) | Body::Doubt { .. } => {
                    self.take_news(work, header, &event.body).await?
                }
                Body::Tracer { id, captured } if work.which == Which::Main => work.tracers.push((*id, *captured)),
                Body::Change(change) if work.which == Which::Main => self.notice_stranger(change),
                Body::Change(_) | Body::Tracer { .. } | Body::Heartbeat | Body::Abandon | Body::Fragment(_) => {}
            }
            work.tally.pass(header);
        }
        Ok(())
    }

    /// Whether this cursor applies this transaction to this table.
    pub(super) fn serves(&self, which: Which, table: TableId, header: &Header) -> bool {
        self.ledger.table(table).is_some_and(|tracked| {
            let ours =
                matches!((which, &tracked.phase), (Which::Main, Phase::Following) | (Which::Second, Phase::Loaded));
            (ours || which == Which::Second && self.is_unsent(tracked, header)) && header.lsn >= tracked.snapshot_lsn
        })
    }

    async fn take_change(&mut self, work: &mut Work, header: &Header, change: &Change) -> Result<(), Error> {
        let source = &self.ledger.table(change.table).expect("it is served").definition;
        let checked = match intake::read(source, header, change) {
            Ok(edit) if self.ledger.progress.skip == Some(header.lsn) => {
                work.skips.push(write::skip(source, &edit, header, SKIPPED_BY_ORDER.to_owned()));
                return Ok(());
            }
            read => read.and_then(|edit| intake::check(source, &edit).map(|()| edit)),
        };
        let edit = match checked {
            Ok(edit) => edit,
            Err(Flaw::Doubt(reason)) => return self.doubt(work, header, change.table, &reason).await,
            Err(Flaw::Refused(problem)) => {
                let problem = format!("table {source}: {problem}");
                return Err(Error::row(change.table, Rejection::Other, problem).at_record(header.sequence));
            }
        };
        let binding = match self.bindings.get(&change.table) {
            Some(binding) => binding,
            None => &self.binding(change.table).await?,
        };
        work.tally.count(edit.op);
        intake::plan(&mut work.planner, binding, header, edit)
    }

    async fn take_truncate(&mut self, work: &mut Work, header: &Header, tables: Vec<TableId>) -> Result<(), Error> {
        let mut feeds = Vec::new();
        for id in tables {
            if self.ledger.progress.skip != Some(header.lsn) {
                self.look_for_others(id, true).await?;
                for feed in self.binding(id).await?.feeds {
                    if matches!(feed.truncation(), Handler::Skip) && feed.projection.has_target {
                        self.ledger.update_claim(&feed.target.name, |claim| claim.truncate_skipped = true);
                        self.bindings.remove(&id);
                    }
                    feeds.push(feed);
                }
            } else if let Some(tracked) = self.ledger.table(id) {
                let (table, reason) = (tracked.definition.table_name(), SKIPPED_BY_ORDER.to_owned());
                let Header { lsn, commit_time, .. } = *header;
                work.skips.push(Skip { lsn, commit_time, table, op: "truncate", before: None, after: None, reason });
            }
        }
        if !feeds.is_empty() {
            work.tally.has_rows = true;
            work.planner.truncate(feeds, header)?;
        }
        Ok(())
    }

    /// Writes all that is planned, and what is parked or held for one table or for all.
    pub(super) async fn flush_all(
        &mut self,
        work: &mut Work,
        header: &Header,
        table: Option<TableId>,
    ) -> Result<(), Error> {
        self.flush(work, header).await?;
        work.writer.unpark(&mut *self.db, table).await?;
        self.flush(work, header).await
    }

    /// Writes all that is planned. `header` is that of the newest record.
    async fn flush(&mut self, work: &mut Work, header: &Header) -> Result<(), Error> {
        work.writer.run(&mut *self.db, work.planner.finish()?).await?;
        work.skips.extend(work.writer.take_skips(header));
        if let Some(skip) = work.skips.first() {
            tracing::warn!(lsn = %skip.lsn, table = %skip.table, changes = work.skips.len(), "recording skipped changes: {}", skip.reason);
            self.db.record_skips(&std::mem::take(&mut work.skips)).await?;
        }
        Ok(())
    }

    async fn finish(&mut self, work: Work, lane: &mut Lane, last: Header, next: Position) -> Result<(), Error> {
        let progress = &mut self.ledger.progress;
        match work.which {
            Which::Main => {
                (progress.position, progress.lsn, progress.commit_time) = (Some(next), last.lsn, last.commit_time)
            }
            Which::Second => self.advance_second(&last, next),
        }
        // Someone waits for a tracer, and may act on the answer.
        let awaited: Vec<_> = work.tracers.iter().filter(|(id, _)| *id != ROUTINE_TRACER).collect();
        self.commit(!awaited.is_empty()).await?;

        (lane.position, lane.care) = (next, Care::default());
        lane.most_transactions = lane.most_transactions.saturating_mul(2);
        let meters = self.meters;
        meters.hop.count_batch(work.tally.rows, work.tally.transactions);
        meters.bounded_updates.inc_by(work.writer.moves);
        meters.conflicts.inc_by(work.writer.conflicts);
        if work.which == Which::Main {
            meters.hop.lag.set(Timestamp::now().since(last.commit_time).as_secs_f64());
        }
        if let Some((_, captured)) = work.tracers.last() {
            self.guards.on_tracer(*captured);
            meters.hop.tracer_latency.set(Timestamp::now().since(*captured).as_secs_f64());
        }
        if !awaited.is_empty() {
            // Whoever waited may go on to alter the subscriber's tables.
            self.bindings.clear();
            self.tracers.extend(awaited);
        }
        Ok(())
    }
}

/// Gives the memory that applying an entry takes.
fn weigher(ledger: &Ledger) -> impl Fn(&Entry) -> usize {
    |entry| match &entry.event.body {
        Body::Change(change) => {
            let width = ledger.table(change.table).map_or(0, |tracked| tracked.definition.columns.len());
            let rows = if change.op == Op::Update { 2 } else { 1 };
            entry.size + size_of::<Edit>() + rows * width * size_of::<Value>()
        }
        _ => entry.size,
    }
}

const SKIPPED_BY_ORDER: &str = "walrace resume --skip";

impl Work {
    fn new(which: Which, care: Care, in_parts: bool) -> Self {
        Self {
            which,
            planner: Planner::new(care.fold_all),
            writer: Writer::new(care, in_parts),
            skips: Vec::new(),
            tally: Tally::default(),
            tracers: Vec::new(),
        }
    }
}
