//! A topic is a history as well as a state, so a new snapshot cannot stand in for the changes before it.
//!
//! When a journal's table leaves its cursor to wait for a snapshot, the ledger notes where. Once that snapshot has begun,
//! and before its first row, the second cursor sends the table's changes from there up to the snapshot's LSN.

use walrace_distribution::control::Message;
use walrace_distribution::new_id;
use walrace_event::snapshot::Begin;
use walrace_event::{Header, Lsn, Position};

use super::Session;
use super::follow::Lane;
use crate::Error;
use crate::ledger::{Phase, Round, Tracked, Unsent};

impl Session<'_> {
    /// Puts the snapshot off if changes before it are unsent. It is read again afterwards.
    pub(super) fn puts_off(&mut self, begin: &Begin) -> Result<bool, Error> {
        let Some(Round::Asking { cursor }) = self.ledger.progress.round else { return Ok(false) };
        let unsent = self.ledger.tables().filter_map(|tracked| unsent_before(tracked, begin.lsn));
        let Some(position) = unsent.map(|unsent| unsent.position).min_by_key(|position| position.sequence) else {
            return Ok(false);
        };
        self.ledger.require_matches(&self.subscription.mapping, begin.tables.iter().map(|table| &*table.definition))?;
        self.ledger.progress.round = Some(Round::SendingUnsent { cursor, until: begin.lsn, log: begin.log, position });
        self.sync.snapshot = None;
        Ok(true)
    }

    pub(super) fn open_unsent(&mut self, position: Position) {
        self.sync.second = Some(Lane::open(self.subscription, position));
        // It ends at a record past the snapshot, and a quiet publisher may send none for a while.
        self.control.sender.post(&Message::Tracer { id: new_id() });
    }

    /// Whether the second cursor is to send this change to this table.
    pub(super) fn is_unsent(&self, tracked: &Tracked, header: &Header) -> bool {
        let Some(Round::SendingUnsent { until, .. }) = self.ledger.progress.round else { return false };
        header.lsn < until && unsent_before(tracked, until).is_some_and(|unsent| header.sequence >= unsent.from)
    }

    /// Records that the second cursor has passed `last`, for the commit that follows.
    pub(super) fn advance_second(&mut self, last: &Header, next: Position) {
        self.ledger.progress.round = Some(match self.ledger.progress.round {
            Some(Round::SendingUnsent { cursor, until, log, .. }) if last.lsn < until => {
                Round::SendingUnsent { cursor, until, log, position: next }
            }
            Some(Round::SendingUnsent { cursor, until, log, .. }) => {
                // Should this snapshot fail, the changes from its LSN on are those that the next has to wait for.
                let unsent = Some(Unsent { position: log, from: log.sequence });
                for table in self.ledger.ids_where(|tracked| unsent_before(tracked, until).is_some()) {
                    self.ledger.update(table, |tracked| (tracked.unsent, tracked.snapshot_lsn) = (unsent, until));
                }
                Round::Asking { cursor }
            }
            _ => Round::CatchingUp { position: next },
        });
    }
}

fn unsent_before(tracked: &Tracked, snapshot: Lsn) -> Option<Unsent> {
    tracked.unsent.filter(|_| matches!(tracked.phase, Phase::Requested { .. }) && tracked.snapshot_lsn < snapshot)
}
