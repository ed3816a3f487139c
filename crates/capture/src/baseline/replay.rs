//! Which transactions the publisher may have replayed, after a crash or as a standby. No I/O.
//!
//! The WAL holds no `cmin`, so the catalog then shows all that a transaction did as the work of a single command. Most
//! such transactions show at the first reading after the replay. One that was prepared can commit at any later time.

use super::LoggedTable;
use super::doubt::Comparison;
use crate::catalog::{Leaf, Published, Reading, Storage, Visibility};

/// The table's next `replayed_below`. A table's first reading cannot tell whether there has been a replay.
pub(super) fn still_open_below(last: Option<&LoggedTable>, now: &Published, reading: &Reading) -> Option<u32> {
    let recovery = last.and_then(|last| last.stamps.as_ref()?.recovery.as_ref());
    let below = if recovery == now.stamps.recovery.as_ref() { last?.replayed_below? } else { reading.visibility.xmax };
    (reading.server.allows_prepared && Visibility::precedes(reading.visibility.horizon(), below)).then_some(below)
}

impl Comparison<'_> {
    /// For a transaction that the last reading did not see.
    pub(super) fn may_be_replayed(&self, xid: u32) -> bool {
        let was_open = |below| Visibility::precedes(xid, below) && self.evidence.is_recent(xid);
        self.before.recovery != self.now.stamps.recovery || self.last.replayed_below.is_some_and(was_open)
    }

    /// The leaf's links that may have brought rows with them.
    pub(super) fn attachments<'a>(&'a self, storage: &'a Storage, leaf: &'a Leaf) -> impl Iterator<Item = &'a u32> {
        storage.links.iter().flatten().filter(|link| self.may_be_replayed(**link)).chain(&leaf.attachments)
    }
}
