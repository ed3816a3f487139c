//! The steps of a round, as changes to the ledger. The driver commits each with the rows that go with it.

use walrace_event::snapshot::{Begin, SnapshotCursor};
use walrace_event::{Header, Position, Problem, Table, TableId};

use crate::ledger::{Claim, Ledger, Phase, Round, RowsAsked, Tracked, Unsent};
use crate::settings::{Initial, Settings};
use crate::target::TargetName;

/// On a subscriber that `may_be_captured`, a table is announced before its rows are asked for.
pub fn start_round(ledger: &mut Ledger, settings: &Settings, cursor: SnapshotCursor, may_be_captured: bool) {
    ledger.move_all(Phase::is_pending, &Phase::Requested { mentioned: false });
    ledger.progress.round = Some(Round::Asking { cursor });
    ledger.progress.rows_asked = Some(rows_wanted(ledger, settings, may_be_captured));
    let needs_values = |it: &Tracked| it.phase.is_requested() && ledger.generates_by_function(it.definition.id);
    let asks = ledger.tables().any(needs_values);
    ledger.progress.generated_asked = asks;
}

/// A table that turns out to need rows besides these gets them from the next snapshot.
fn rows_wanted(ledger: &Ledger, Settings { mapping, initial, .. }: &Settings, may_be_captured: bool) -> RowsAsked {
    let requested = || ledger.tables().filter(|it| it.phase.is_requested());
    let are_initial = ledger.progress.position.is_some() && requested().all(|it| it.initial && !it.resync);
    let copies_nothing = *initial == Initial::None && (!ledger.progress.started || are_initial);
    if copies_nothing || may_be_captured && requested().all(|it| it.mapping.is_none()) {
        return RowsAsked::Only(Default::default());
    } else if mapping.covers_unlisted() {
        return RowsAsked::All;
    }
    let requested = requested().map(|it| &it.definition);
    let covered =
        requested.filter(|table| mapping.covers(table)).map(|table| (table.schema.clone(), table.name.clone()));
    RowsAsked::Only(covered.chain(mapping.sources()).collect())
}

/// `None` for all that are published, which is what a subscription with no place in the log needs.
pub fn requested_tables(ledger: &Ledger) -> Option<Vec<TableId>> {
    ledger.progress.position.map(|_| ledger.ids_where(|tracked| tracked.phase.is_requested()))
}

/// Puts the snapshot off if changes before it are unsent. It is read again once the second cursor has sent them.
pub fn defer_for_unsent(ledger: &mut Ledger, settings: &Settings, begin: &Begin) -> Result<bool, Problem> {
    let Some(Round::Asking { cursor }) = ledger.progress.round else { return Ok(false) };
    let unsent = ledger.tables().filter_map(|tracked| tracked.unsent_before(begin.lsn));
    let Some(position) = unsent.map(|unsent| unsent.position).min_by_key(|position| position.sequence) else {
        return Ok(false);
    };
    ledger.require_matches(&settings.mapping, begin.tables.iter().map(|table| &*table.definition))?;
    ledger.progress.round = Some(Round::SendingUnsent { cursor, until: begin.lsn, log: begin.log, position });
    Ok(true)
}

/// Notes what holds for a table's load, as its snapshot begins. Returns whether it needs rows.
pub fn admit(ledger: &mut Ledger, settings: &Settings, table: &Table, is_first_snapshot: bool) -> bool {
    // The first source to fill a shared target takes the order off it, so each source has to remember it.
    let targets = TargetName::fed_by(table, &settings.mapping);
    let ordered = targets.iter().any(|target| ledger.claim(target).is_some_and(|claim| claim.resync));
    let was_sent = targets.iter().any(|target| ledger.claim(target).is_some_and(Claim::is_fed));
    let missed = ledger.progress.lost_place && settings.capabilities.keeps_history && was_sent;
    let is_again = targets.iter().any(|target| ledger.claim(target).is_some_and(|claim| claim.was_fed_by(table)));
    let mut needs_rows = true;
    ledger.update(table.id, |tracked| {
        (tracked.initial, tracked.resync) = (tracked.initial || is_first_snapshot, tracked.resync || ordered);
        tracked.missed_changes |= missed;
        tracked.owes_tombstones = is_again && settings.capabilities.keeps_history;
        needs_rows = tracked.needs_rows(settings);
    });
    needs_rows
}

/// Moves on from asking or loading. Returns the unfinished tables, which wait for the next snapshot.
pub fn end_loading(ledger: &mut Ledger) -> Vec<TableId> {
    let unfinished = ledger.ids_where(|tracked| tracked.phase.is_loading() || tracked.phase.is_requested());
    unfinished.iter().for_each(|id| ledger.set_phase(*id, Phase::Pending));
    ledger.progress.round = match ledger.progress.round {
        Some(Round::Loading { log, .. }) => Some(Round::CatchingUp { position: log }),
        _ => None,
    };
    unfinished
}

/// Records that the second cursor has passed `last`.
pub fn advance_second(ledger: &mut Ledger, last: &Header, next: Position) {
    ledger.progress.round = Some(match ledger.progress.round {
        Some(Round::SendingUnsent { cursor, until, log, .. }) if last.lsn < until => {
            Round::SendingUnsent { cursor, until, log, position: next }
        }
        Some(Round::SendingUnsent { cursor, until, log, .. }) => {
            // Should this snapshot fail, the changes from its LSN on must be sent before the next one.
            let unsent = Some(Unsent { position: log, from: log.sequence });
            for table in ledger.ids_where(|tracked| tracked.unsent_before(until).is_some()) {
                ledger.update(table, |tracked| (tracked.unsent, tracked.snapshot_lsn) = (unsent, until));
            }
            Round::Asking { cursor }
        }
        _ => Round::CatchingUp { position: next },
    });
}

/// Hands the loaded tables to the main cursor, which has met the second or has yet to reach the snapshot's position.
pub fn go_live(ledger: &mut Ledger, second: Position) {
    let main = *ledger.progress.position.get_or_insert(second);
    // A snapshot of another generation is of no use. The main cursor is about to meet that generation, and start over.
    let phase = if main.generation == second.generation { Phase::Following } else { Phase::Pending };
    ledger.move_all(Phase::is_loaded, &phase);
    ledger.progress.round = None;
}
