//! What becomes of a table whose rows may differ from the publisher's, and of one that is to be copied again.

use walrace_event::{Sequence, TableId};

use super::{Ledger, Phase};
use crate::settings::{OnDoubt, Settings};

/// Why a table's rows may be wrong.
#[derive(Clone, Copy)]
pub struct Doubt<'a> {
    pub reason: &'a str,
    /// The first record of the log that has not been applied to it, if the cursor is within a batch.
    pub next: Option<Sequence>,
    /// Its targets may have been meant to keep rows that the publisher deleted.
    pub may_be_archive: bool,
    /// Going on would pass over a change.
    pub loses_change: bool,
}

impl<'a> Doubt<'a> {
    pub fn new(reason: &'a str) -> Self {
        Self { reason, next: None, may_be_archive: false, loses_change: false }
    }
}

impl Ledger {
    /// Does as `on_doubt` says. False if that is to ask an operator.
    pub fn resolve_doubt(&mut self, settings: &Settings, id: TableId, doubt: Doubt<'_>) -> bool {
        let table = self.definition(id);
        // An outbox's rows are no state that a copy could mend.
        let is_outbox = self.is_outbox(settings, &table);
        match settings.on_doubt {
            OnDoubt::Auto if self.is_mirror(settings, id) && !doubt.may_be_archive => {
                self.withdraw(settings, &table, doubt.next, doubt.reason)
            }
            OnDoubt::Resync if !is_outbox => {
                tracing::warn!(%table, "copying it again: {}", doubt.reason);
                self.order_resync(id, self.needs_every_change(settings, id), doubt.next)
            }
            OnDoubt::Resync | OnDoubt::Continue if !doubt.loses_change => self.accept_doubt(id, doubt.reason),
            _ => return false,
        }
        true
    }

    /// Goes on with the table's rows as they are, and says so until all of them have been copied again.
    pub fn accept_doubt(&mut self, id: TableId, reason: &str) {
        tracing::warn!(table = %self.definition(id), "going on, though its rows are in doubt: {reason}");
        self.update(id, |tracked| tracked.doubt = Some(reason.to_owned()));
    }

    /// Has the table copied again whatever its targets hold. If it `is_owed` its changes, those from `next` on come first.
    pub(crate) fn order_resync(&mut self, id: TableId, is_owed: bool, next: Option<Sequence>) {
        match is_owed {
            true => self.note_unsent(id, next),
            false => self.update(id, |tracked| tracked.unsent = None),
        }
        self.set_phase(id, Phase::Pending);
        self.update(id, |tracked| (tracked.resync, tracked.only_where, tracked.newcomer) = (true, None, None));
    }

    /// Call when a table that waits for a snapshot turns out to need all its rows.
    pub fn widen_resync(&mut self, settings: &Settings, id: TableId) {
        let is_partial = self.table(id).is_some_and(|tracked| tracked.only_where.is_some());
        if is_partial && !self.is_outbox(settings, &self.definition(id)) {
            tracing::warn!(table = %self.definition(id), "it has changed meanwhile, so all its rows are sent");
            self.update(id, |tracked| tracked.only_where = None);
        }
    }
}
