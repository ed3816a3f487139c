//! Applying the log: a batch of whole source transactions is one subscriber transaction, with the position.
//!
//! A source transaction that is larger than a batch has a subscriber transaction to itself, and is written in parts.

use std::time::Duration;

use walrace_distribution::Entry;
use walrace_event::{Body, Change, DecodeError, Header, Identity, Op, Position, Sequence, TableId, Timestamp, Value};

use super::Session;
use crate::cursor::{Batch, Cursor, Limits};
use crate::error::Rejection;
use crate::ledger::{Phase, Round};
use crate::plan::{Edit, Planner};
use crate::subscriber::Skip;
use crate::write::{self, Care, Writer};
use crate::{Error, Subscription};

/// How long a subscriber transaction stays open, holding its locks, for a source transaction whose end does not come.
const STALL: Duration = Duration::from_secs(30);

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
    rows: [u64; 3],
    transactions: u64,
    has_rows: bool,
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
        Self { cursor, position, most_transactions: usize::MAX, care: Care::default(), awaits_end: false }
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
        let until = self.main.as_ref().filter(|_| which == Which::Second).map(|main| main.position.sequence);
        let mut lane = self.lane(which).take().expect("the lane was ready");
        let followed = self.follow_lane(which, &mut lane, until).await;
        *self.lane(which) = Some(lane);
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
        let batch = self.take(lane, Limits { bytes: self.subscription.batch_size, transactions, until });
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
            false => (self.write_whole(&mut work, &batch).await, Some(batch)),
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
        if error.is_transient() || matches!(error, Error::Kafka(_)) {
            return Err(error);
        }
        self.rollback(committing).await?;
        match batch {
            Some(batch) => lane.cursor.put_back(batch),
            None => lane.rewind(self.subscription),
        }
        self.try_differently(lane, error, &first, transactions).await
    }

    fn take(&self, lane: &mut Lane, limits: Limits) -> Batch {
        let width = |table| self.ledger.table(table).map_or(0, |tracked| tracked.definition.columns.len());
        lane.cursor.take(limits, |entry| match &entry.event.body {
            Body::Change(change) => {
                let rows = if change.op == Op::Update { 2 } else { 1 };
                entry.size + size_of::<Edit>() + rows * width(change.table) * size_of::<Value>()
            }
            _ => entry.size,
        })
    }

    async fn write_whole(&mut self, work: &mut Work, batch: &Batch) -> Result<Ending, Error> {
        for transaction in batch.entries.split_inclusive(|entry| entry.event.header.last) {
            if !transaction.last().is_some_and(|entry| entry.event.body == Body::Abandon) {
                self.take_in(work, transaction).await?;
            }
        }
        self.flush_all(work, &batch.last().event.header, None).await?;
        Ok(Ending::Whole(batch.last().event.header, batch.last().next))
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
            part = self.take(lane, Limits { bytes, transactions: 1, until: None });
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
            if header.last {
                work.transactions += u64::from(std::mem::take(&mut work.has_rows));
            }
        }
        Ok(())
    }

    /// Whether this cursor applies this transaction to this table.
    pub(super) fn serves(&self, which: Which, table: TableId, header: &Header) -> bool {
        self.ledger.table(table).is_some_and(|tracked| {
            let ours =
                matches!((which, &tracked.phase), (Which::Main, Phase::Following) | (Which::Second, Phase::Loaded));
            ours && header.lsn >= tracked.snapshot_lsn
        })
    }

    async fn take_change(&mut self, work: &mut Work, header: &Header, change: &Change) -> Result<(), Error> {
        let source = &self.ledger.table(change.table).expect("it is served").definition;
        let refuse = |problem: &str| {
            Error::row(change.table, Rejection::Other, format!("table {source}: {problem}")).at_record(header.sequence)
        };
        let edit = match change.rows(source) {
            Ok(rows) => Edit::new(rows, header.sequence),
            Err(DecodeError::OtherColumns) => {
                return self.doubt(work, header, change.table, "its columns changed unseen").await;
            }
            Err(error) => return Err(refuse(&format!("a change cannot be read, because {error}"))),
        };
        if self.ledger.progress.skip == Some(header.lsn) {
            work.skips.push(write::skip(source, &edit, header, SKIPPED_BY_ORDER.to_owned()));
            return Ok(());
        }
        if edit.op == Op::Insert && edit.new.contains(&Value::Unchanged) {
            let advice = if source.column_list { "" } else { "; REPLICA IDENTITY FULL prevents this" };
            let reason = format!("a row entered its row filter without a large value that did not change{advice}");
            return self.doubt(work, header, change.table, &reason).await;
        }
        let identified = source.identity != Identity::Nothing
            && source.carried().zip(&edit.old).all(|(column, old)| !column.key || old.is_known());
        if edit.op != Op::Insert && !identified {
            return Err(refuse(
                "the publisher did not say which row changed; give the table, and each partition, one replica identity",
            ));
        }
        let binding = match self.bindings.get(&change.table) {
            Some(binding) => binding,
            None => &self.binding(change.table).await?,
        };
        work.rows[edit.op as usize] += 1;
        work.has_rows = true;
        let Some((last, others)) = binding.feeds.split_last() else { return Ok(()) };
        others.iter().try_for_each(|feed| work.planner.change(feed, header, edit.clone()))?;
        work.planner.change(last, header, edit)
    }

    async fn take_truncate(&mut self, work: &mut Work, header: &Header, tables: Vec<TableId>) -> Result<(), Error> {
        let mut feeds = Vec::new();
        for id in tables {
            if self.ledger.progress.skip != Some(header.lsn) {
                feeds.extend(self.binding(id).await?.feeds);
            } else if let Some(tracked) = self.ledger.table(id) {
                let (table, reason) = (tracked.definition.table_name(), SKIPPED_BY_ORDER.to_owned());
                let Header { lsn, commit_time, .. } = *header;
                work.skips.push(Skip { lsn, commit_time, table, op: "truncate", before: None, after: None, reason });
            }
        }
        if !feeds.is_empty() {
            work.has_rows = true;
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
            Which::Second => progress.round = Some(Round::CatchingUp { position: next }),
        }
        // Someone waits for a tracer, and may act on the answer.
        self.commit(!work.tracers.is_empty()).await?;

        (lane.position, lane.care) = (next, Care::default());
        lane.most_transactions = lane.most_transactions.saturating_mul(2);
        let meters = self.meters;
        meters.rows.iter().zip(work.rows).for_each(|(meter, rows)| meter.inc_by(rows));
        meters.transactions.inc_by(work.transactions);
        meters.bounded_updates.inc_by(work.writer.moves);
        meters.conflicts.inc_by(work.writer.conflicts);
        if work.which == Which::Main {
            meters.lag.set(Timestamp::now().since(last.commit_time).as_secs_f64());
        }
        if !work.tracers.is_empty() {
            // Whoever waited may go on to alter the subscriber's tables.
            self.bindings.clear();
            self.tracers.extend(work.tracers);
        }
        Ok(())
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
            rows: [0; 3],
            transactions: 0,
            has_rows: false,
            tracers: Vec::new(),
        }
    }
}
