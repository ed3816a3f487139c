//! What a subscription knows about itself. It lives in the subscriber, as JSON, and commits with the rows.

mod claim;
mod columns;
mod doubts;
mod encoding;
mod journal;
mod mapping;
mod masked;
mod newcomers;
mod objects;
mod outbox;
mod stamps;
mod stored;
#[cfg(test)]
mod tests;
mod tracking;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use walrace_event::snapshot::SnapshotCursor;
use walrace_event::{Lsn, Owner, Position, Problem, Sequence, Table, TableId, Timestamp};
use walrace_transform::Name;

pub use self::claim::Claim;
use self::columns::FirstColumns;
pub use self::doubts::Doubt;
use self::encoding::Key;
pub use self::encoding::{json, parse};
pub use self::journal::{Journal, SchemaChange, Verified};
use self::masked::Masked;
use self::newcomers::Newcomer;
pub use self::objects::SchemaPosition;
pub use self::stamps::{Stamped, TableStamp, is_whole_restore};
use self::stored::Savepoint;
pub use self::stored::Stored;
pub use self::tracking::{Cursor, Window, is_placeholder, placeholder};
use crate::edit::Skipping;
use crate::target::TargetName;

#[derive(Debug, Default)]
pub struct Ledger {
    pub progress: Progress,
    tables: BTreeMap<TableId, Tracked>,
    claims: BTreeMap<TargetName, Claim>,
    /// By the name of the published table.
    first_columns: BTreeMap<TargetName, FirstColumns>,
    masked: BTreeMap<TableId, Masked>,
    objects: walrace_schema::Entries,
    objects_revision: u64,
    journal: Journal,
    /// How to get back to what is stored.
    committed: Savepoint,
    savepoints: Vec<Savepoint>,
    revision: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub publication: Option<String>,
    /// Whose log it follows.
    pub log: Option<Owner>,
    /// The main cursor. It has no place until a snapshot of every table gives it one.
    pub position: Option<Position>,
    /// Of the last record that the main cursor passed.
    pub lsn: Lsn,
    pub commit_time: Timestamp,
    /// The first snapshot has begun, so `initial` does not apply to tables that come later.
    pub started: bool,
    pub round: Option<Round>,
    /// Whose rows the round has asked for, until its snapshot begins. The mapping may have changed by then.
    pub rows_asked: Option<RowsAsked>,
    /// The round has asked for the values of the generated columns that are not sent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub generated_asked: bool,
    /// A transaction to record instead of applying.
    pub skip: Option<Lsn>,
    /// Single changes of one transaction to do the same with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skip_records: Vec<(Lsn, Sequence)>,
    /// The changes that were skipped are to be tried again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retries_skips: bool,
    /// Since when an operator has held it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused: Option<Timestamp>,
    pub stop: Option<Stop>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<SchemaPosition>,
    /// A cutover has ended the subscription for good. These tables were mirrors then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Vec<TargetName>>,
    /// It has given up its place in the log, and no snapshot has begun since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lost_place: bool,
    /// Of the bookkeeping's own tables.
    #[serde(default)]
    stamps: BTreeMap<String, String>,
}

/// One pass of table sync: ask, load, catch up.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Round {
    Asking {
        cursor: SnapshotCursor,
    },
    /// The snapshot has begun at `until`, and waits while the second cursor, at `position`, sends the changes before
    /// it that are [`Unsent`]. `log` is the snapshot's place in the log.
    SendingUnsent {
        cursor: SnapshotCursor,
        until: Lsn,
        log: Position,
        position: Position,
    },
    /// `log` is where the changes that the snapshot lacks begin.
    Loading {
        cursor: SnapshotCursor,
        log: Position,
    },
    CatchingUp {
        position: Position,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RowsAsked {
    All,
    Only(BTreeSet<Name>),
}

/// Where the changes begin that the subscriber has not been sent, because their table waits for a snapshot that will not
/// stand in for them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Unsent {
    /// Where to read from.
    pub position: Position,
    /// The first record that counts.
    pub from: Sequence,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stop {
    #[serde(flatten)]
    pub problem: Problem,
    /// `resume` accepts this table's rows as they are.
    pub awaits_consent: Option<TableId>,
    /// `resume` accepts the new mapping.
    pub mapping_changed: bool,
}

/// A published table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tracked {
    /// As of the cursor that serves the table.
    pub definition: Arc<Table>,
    pub phase: Phase,
    /// Its snapshot holds every commit below this, so both cursors pass over them.
    pub snapshot_lsn: Lsn,
    /// Doubts up to this commit were accepted by an operator.
    pub consent: Lsn,
    /// It was in the first snapshot, and has not been loaded since.
    pub initial: bool,
    /// An operator asked for it to be copied again, whatever its targets hold.
    pub resync: bool,
    /// The fingerprint of the mapping that its rows were written under. `None` accepts the present one.
    pub mapping: Option<String>,
    pub unsent: Option<Unsent>,
    /// Its snapshot need hold only these, since its targets have every other row or get it from the log.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lacking_partitions: Vec<TableId>,
    /// Why its rows may be wrong, if they have been left as they are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
    /// Its `resync` is only of the rows that meet this condition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only_where: Option<String>,
    /// Its `resync` named it, which an outbox's must if its rows are to be sent again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_named: bool,
    /// Its topics have had its rows, and may lack changes to them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub missed_changes: bool,
    /// Its topics may have keys that its snapshot lacks. They go once that is loaded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub owes_tombstones: bool,
    /// The outbox that it is, by the name in the settings, whatever it and its parents are called now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outbox: Option<TargetName>,
    /// It came after the first snapshot, with the columns of the outbox's partitions.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub resembles_outbox: bool,
    /// It has joined an archive's family, and has not been copied yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub newcomer: Option<Newcomer>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// The mapping leaves it out.
    Unmapped,
    Pending,
    /// `mentioned`: the log has had a record about it since, so a snapshot that lacks it may only be too old.
    Requested {
        mentioned: bool,
    },
    /// `into` has a place for each feed, and is decided when the first rows come.
    Loading {
        into: Option<Vec<LoadInto>>,
        rows: u64,
        estimated_rows: u64,
        began: Timestamp,
    },
    /// The second cursor serves it.
    Loaded,
    /// The main cursor serves it.
    Following,
    Failed(Problem),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoadInto {
    Target,
    /// A side table, with which the target is reconciled at the end.
    Stage,
    Nowhere,
}

/// A table's state, as operators see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableState {
    Pending,
    Loading,
    CatchingUp,
    Live,
    Failed,
    /// The mapping leaves it out.
    Unmapped,
}

impl Ledger {
    /// Grows with every change to a table or a claim.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn definition(&self, id: TableId) -> Arc<Table> {
        self.table(id).expect("the table is tracked").definition.clone()
    }

    pub fn is_in(&self, id: TableId, phase: impl Fn(&Phase) -> bool) -> bool {
        self.table(id).is_some_and(|tracked| phase(&tracked.phase))
    }

    pub fn has_any(&self, phase: impl Fn(&Phase) -> bool) -> bool {
        self.tables().any(|tracked| phase(&tracked.phase))
    }

    pub fn table(&self, id: TableId) -> Option<&Tracked> {
        self.tables.get(&id)
    }

    pub fn tables(&self) -> impl Iterator<Item = &Tracked> {
        self.tables.values()
    }

    pub fn ids_where(&self, wanted: impl Fn(&Tracked) -> bool) -> Vec<TableId> {
        self.tables.iter().filter(|(_, tracked)| wanted(tracked)).map(|(id, _)| *id).collect()
    }

    pub fn update(&mut self, id: TableId, change: impl FnOnce(&mut Tracked)) {
        self.will_change(Key::Table(id));
        self.tables.get_mut(&id).map(change);
    }

    pub fn set_phase(&mut self, id: TableId, phase: Phase) {
        self.update(id, |tracked| {
            tracked.unsent = tracked.unsent.filter(|_| !matches!(phase, Phase::Unmapped));
            tracked.newcomer.take_if(|_| matches!(phase, Phase::Unmapped | Phase::Loaded));
            if tracked.lacks_only_partitions() && !matches!(phase, Phase::Requested { .. } | Phase::Loading { .. }) {
                (tracked.lacking_partitions, tracked.unsent) = (Vec::new(), None);
            }
            tracked.phase = phase;
        });
    }

    /// Moves every table whose phase is `wanted` to `phase`.
    pub fn move_all(&mut self, wanted: impl Fn(&Phase) -> bool, phase: &Phase) {
        for id in self.ids_where(|tracked| wanted(&tracked.phase)) {
            self.set_phase(id, phase.clone());
        }
    }

    /// Starts to track a table, which then needs a snapshot.
    pub fn add(&mut self, definition: Arc<Table>) {
        self.will_change(Key::Table(definition.id));
        let (snapshot_lsn, consent) = (Lsn::default(), Lsn::default());
        self.tables.insert(
            definition.id,
            Tracked {
                definition,
                phase: Phase::Pending,
                snapshot_lsn,
                consent,
                initial: false,
                resync: false,
                mapping: None,
                unsent: None,
                lacking_partitions: Vec::new(),
                doubt: None,
                only_where: None,
                is_named: false,
                missed_changes: false,
                owes_tombstones: false,
                outbox: None,
                resembles_outbox: false,
                newcomer: None,
            },
        );
    }

    pub fn remove(&mut self, id: TableId) {
        self.will_change(Key::Table(id));
        self.tables.remove(&id);
    }

    pub fn is_live(&self, tracked: &Tracked) -> bool {
        matches!(self.state(tracked), TableState::Live | TableState::Unmapped)
    }

    pub fn state(&self, tracked: &Tracked) -> TableState {
        match tracked.phase {
            Phase::Pending | Phase::Requested { .. } => TableState::Pending,
            Phase::Loading { .. } => TableState::Loading,
            Phase::Following if self.progress.lsn >= tracked.snapshot_lsn => TableState::Live,
            Phase::Loaded | Phase::Following => TableState::CatchingUp,
            Phase::Failed(_) => TableState::Failed,
            Phase::Unmapped => TableState::Unmapped,
        }
    }

    /// How many tables are in each of `TableState::ALL`.
    pub fn count_states(&self) -> [usize; TableState::ALL.len()] {
        let mut counts = [0; _];
        self.tables().for_each(|tracked| counts[self.state(tracked) as usize] += 1);
        counts
    }
}

impl Progress {
    pub fn skipping(&self) -> Skipping {
        Skipping { transaction: self.skip, records: self.skip_records.clone() }
    }
}

impl Phase {
    pub fn is_pending(&self) -> bool {
        matches!(self, Self::Pending)
    }

    pub fn is_requested(&self) -> bool {
        matches!(self, Self::Requested { .. })
    }

    pub fn is_loading(&self) -> bool {
        matches!(self, Self::Loading { .. })
    }

    pub fn is_loaded(&self) -> bool {
        matches!(self, Self::Loaded)
    }

    /// Whether its present snapshot has begun, so that it may have been written to.
    pub fn has_snapshot(&self) -> bool {
        matches!(self, Self::Loading { .. } | Self::Loaded | Self::Following)
    }

    pub fn failure(&self) -> Option<&Problem> {
        if let Self::Failed(problem) = self { Some(problem) } else { None }
    }
}

impl RowsAsked {
    pub fn includes(&self, table: &Table) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.contains(&(table.schema.clone(), table.name.clone())),
        }
    }
}

impl TableState {
    pub const ALL: [Self; 6] =
        [Self::Pending, Self::Loading, Self::CatchingUp, Self::Live, Self::Failed, Self::Unmapped];

    pub fn name(self) -> &'static str {
        ["pending", "loading", "catching-up", "live", "failed", "unmapped"][self as usize]
    }
}
