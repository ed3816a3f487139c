//! Table sync, one round at a time: ask for a snapshot of the pending tables, load it, and replay the log for those
//! tables from the snapshot's noted position until the main cursor is reached.
//!
//! Each step commits with the ledger, so a crash resumes it. The request itself is not durable, and is repeated until
//! its snapshot begins.

use std::time::{Duration, Instant};

use walrace_distribution::control::{Message, SnapshotRequest};
use walrace_distribution::{Delivery, Reader, SnapshotCursor, SnapshotEntry, new_id};
use walrace_event::{Position, TableId};

use super::Session;
use super::follow::{Lane, Which};
use crate::ledger::{Phase, Round, RowsAsked};
use crate::{Error, Initial, circle};

const ASK_AGAIN: Duration = Duration::from_secs(5);
/// A snapshot that sends nothing for this long has lost its writer.
const SNAPSHOT_SILENCE: Duration = Duration::from_mins(5);
/// After a round that left tables pending, so that a table under constant DDL does not cause constant snapshots.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct TableSync {
    pub(super) snapshot: Option<Reader<SnapshotEntry>>,
    pub(super) second: Option<Lane>,
    /// When the request was last sent, or the snapshot last heard from.
    pub(super) contact: Option<Instant>,
    /// The reader has seen all that the topic holds, so an answer to the request is not among it.
    pub(super) at_end: bool,
    pub(super) hindrance: Option<String>,
    /// Tables whose end has yet to be seen in the topic, before any of their rows may be loaded. Until there are none,
    /// the reader only looks ahead.
    pub(super) unproven: Vec<TableId>,
    pub(super) proven: bool,
    not_before: Option<Instant>,
}

pub(super) enum Turn {
    Load(Result<Delivery<SnapshotEntry>, walrace_distribution::Error>),
    CatchUp,
}

impl TableSync {
    /// Safe to cancel.
    pub(super) async fn ready(&mut self, bytes: usize) -> Result<Turn, Error> {
        match &mut self.snapshot {
            Some(reader) => Ok(Turn::Load(reader.next().await)),
            None => Lane::ready(&mut self.second, bytes).await.map(|()| Turn::CatchUp),
        }
    }
}

impl Session<'_> {
    /// Starts, resumes or ends a step of the round, whichever is due.
    pub(super) async fn tend_sync(&mut self) -> Result<(), Error> {
        let silent_for = |limit| self.sync.contact.is_none_or(|contact| contact.elapsed() >= limit);
        match self.ledger.progress.round {
            None => self.start_round().await?,
            Some(Round::Asking { cursor } | Round::Loading { cursor, .. }) if self.sync.snapshot.is_none() => {
                self.read_snapshot(cursor)
            }
            Some(Round::Asking { cursor }) if self.sync.at_end && silent_for(ASK_AGAIN) => self.ask(cursor),
            Some(Round::Loading { .. })
                if self.sync.at_end && self.sync.contact.is_some() && silent_for(SNAPSHOT_SILENCE) =>
            {
                self.cut_short("it fell silent").await?;
            }
            Some(Round::SendingUnsent { position, .. }) if self.sync.second.is_none() => self.open_unsent(position),
            Some(Round::CatchingUp { position }) => self.tend_catch_up(position).await?,
            Some(_) => {}
        }
        Ok(())
    }

    /// The second cursor gets two turns for each of the main one's, so that they meet however busy the log is.
    pub(super) async fn catch_up(&mut self) -> Result<(), Error> {
        self.follow(Which::Second).await?;
        let behind = self
            .sync
            .second
            .as_ref()
            .zip(self.main.as_ref())
            .is_some_and(|(second, main)| second.position.sequence < main.position.sequence);
        let again = tokio::time::timeout(
            Duration::from_millis(100),
            Lane::ready(&mut self.sync.second, self.subscription.batch_size),
        );
        if behind && again.await.ok().transpose()?.is_some() {
            self.follow(Which::Second).await?;
        }
        Ok(())
    }

    async fn start_round(&mut self) -> Result<(), Error> {
        let wanted = self.main.is_none() || self.ledger.tables().any(|table| table.phase == Phase::Pending);
        if !wanted || self.sync.not_before.is_some_and(|time| Instant::now() < time) {
            return Ok(());
        }
        let cursor = self.subscription.distribution.new_snapshot_cursor().await?;
        self.ledger.move_all(|phase| *phase == Phase::Pending, &Phase::Requested { mentioned: false });
        self.ledger.progress.round = Some(Round::Asking { cursor });
        self.ledger.progress.rows_asked = Some(self.rows_wanted().await?);
        self.sync.proven = false;
        self.save().await?;
        self.read_snapshot(cursor);
        self.ask(cursor);
        Ok(())
    }

    fn read_snapshot(&mut self, cursor: SnapshotCursor) {
        self.sync.unproven = self.unproven();
        let log = &self.subscription.distribution;
        let rereads = self.subscription.destination.is_journal() && !self.sync.proven;
        self.sync.snapshot = Some(if rereads { log.preview_snapshot(cursor) } else { log.read_snapshot(cursor) });
        (self.sync.at_end, self.sync.contact) = (false, cursor.has_begun().then(Instant::now));
    }

    pub(super) fn unproven(&self) -> Vec<TableId> {
        let untouched = self
            .ledger
            .ids_where(|table| !self.sync.proven && matches!(table.phase, Phase::Loading { into: None, .. }));
        untouched.into_iter().filter(|table| self.loads_for_good(*table)).collect()
    }

    /// A table that turns out to need rows besides these gets them from the next snapshot.
    async fn rows_wanted(&mut self) -> Result<RowsAsked, Error> {
        let mapping = &self.subscription.mapping;
        let requested = || self.ledger.tables().filter(|it| matches!(it.phase, Phase::Requested { .. }));
        let are_initial = self.main.is_some() && requested().all(|it| it.initial && !it.resync);
        let copies_nothing =
            self.subscription.initial == Initial::None && (!self.ledger.progress.started || are_initial);
        let only_announces =
            requested().all(|it| it.mapping.is_none()) && circle::may_be_captured(&mut *self.db).await?;
        if copies_nothing || only_announces {
            return Ok(RowsAsked::Only(Default::default()));
        } else if mapping.covers_unlisted() {
            return Ok(RowsAsked::All);
        }
        let requested = requested().map(|it| &it.definition);
        let covered =
            requested.filter(|table| mapping.covers(table)).map(|table| (table.schema.clone(), table.name.clone()));
        Ok(RowsAsked::Only(covered.chain(mapping.sources()).collect()))
    }

    /// A request of format version 1 does not say whose rows it asked for, so its answer cannot be trusted.
    pub(super) fn forget_vague_request(&mut self) {
        let progress = &mut self.ledger.progress;
        if matches!(progress.round, Some(Round::Asking { .. })) && progress.rows_asked.is_none() {
            progress.round = None;
            self.ledger.move_all(|phase| matches!(phase, Phase::Requested { .. }), &Phase::Pending);
        }
    }

    fn ask(&mut self, cursor: SnapshotCursor) {
        let tables =
            self.main.is_some().then(|| self.ledger.ids_where(|table| matches!(table.phase, Phase::Requested { .. })));
        let rows_of = match &self.ledger.progress.rows_asked {
            Some(RowsAsked::Only(names)) => Some(names.iter().cloned().collect()),
            _ => None,
        };
        self.control.sender.post(&Message::Snapshot(SnapshotRequest { id: cursor.request, tables, rows_of }));
        self.sync.contact = Some(Instant::now());
    }

    /// Gives up on the snapshot. Finished tables stand, and the others wait for the next one.
    pub(super) async fn cut_short(&mut self, reason: &str) -> Result<(), Error> {
        tracing::warn!("the snapshot ended early, and unfinished tables will be copied again: {reason}");
        self.begin().await?;
        self.end_loading().await?;
        self.commit(false).await
    }

    /// Within a transaction, moves on from asking or loading.
    pub(super) async fn end_loading(&mut self) -> Result<(), Error> {
        self.sync.snapshot = None;
        for id in self.ledger.ids_where(|table| matches!(table.phase, Phase::Loading { .. } | Phase::Requested { .. }))
        {
            self.db.drop_stages(id).await?;
            self.ledger.set_phase(id, Phase::Pending);
        }
        self.sync.not_before = Some(Instant::now() + RETRY_PAUSE)
            .filter(|_| self.ledger.tables().any(|table| table.phase == Phase::Pending));
        let progress = &mut self.ledger.progress;
        progress.round = match progress.round {
            Some(Round::Loading { log, .. }) => Some(Round::CatchingUp { position: log }),
            _ => None,
        };
        Ok(())
    }

    async fn tend_catch_up(&mut self, position: Position) -> Result<(), Error> {
        let main = *self.ledger.progress.position.get_or_insert(position);
        if main.generation != position.generation {
            // The main cursor is about to meet the new generation, and will deal with it.
            self.ledger.move_all(|phase| *phase == Phase::Loaded, &Phase::Pending);
            self.sync.not_before = Some(Instant::now() + ASK_AGAIN);
        } else if position.sequence < main.sequence && self.ledger.tables().any(|table| table.phase == Phase::Loaded) {
            self.sync.second.get_or_insert_with(|| Lane::open(self.subscription, position));
            return Ok(());
        }
        // The cursors have met, or the main one has yet to reach the changes that the snapshot lacks.
        self.sync.second = None;
        self.ledger.move_all(|phase| *phase == Phase::Loaded, &Phase::Following);
        self.ledger.progress.round = None;
        self.save().await?;
        self.main.get_or_insert_with(|| Lane::open(self.subscription, main));
        // The tables are live once a record past their snapshot comes, and a quiet publisher may send none for a while.
        self.control.sender.post(&Message::Tracer { id: new_id() });
        Ok(())
    }
}
