//! What a subscription knows about itself. It lives in the subscriber, as JSON, and commits with the rows.

mod claim;
mod columns;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use walrace_distribution::{Owner, SnapshotCursor};
use walrace_event::{Lsn, Position, Sequence, Table, TableId, Timestamp};
use walrace_transform::{Mapping, Name};

pub(crate) use self::claim::Claim;
use self::columns::FirstColumns;
use crate::Error;
use crate::subscriber::{Stored, TargetName};

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    pub(crate) progress: Progress,
    tables: BTreeMap<TableId, Tracked>,
    claims: BTreeMap<TargetName, Claim>,
    /// By the name of the published table.
    first_columns: BTreeMap<TargetName, FirstColumns>,
    changed: BTreeSet<Key>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) publication: Option<String>,
    /// Whose log it follows.
    pub(crate) log: Option<Owner>,
    /// The main cursor. It has no place until a snapshot of every table gives it one.
    pub(crate) position: Option<Position>,
    /// Of the last record that the main cursor passed.
    pub(crate) lsn: Lsn,
    pub(crate) commit_time: Timestamp,
    /// The first snapshot has begun, so `initial` has had its say.
    pub(crate) started: bool,
    pub(crate) round: Option<Round>,
    /// Whose rows the round has asked for, until its snapshot begins. The mapping may have changed by then.
    pub(crate) rows_asked: Option<RowsAsked>,
    /// A transaction to record instead of applying.
    pub(crate) skip: Option<Lsn>,
    pub(crate) stop: Option<Stop>,
    /// Of the bookkeeping's own tables.
    #[serde(default)]
    stamps: BTreeMap<String, String>,
}

/// One pass of table sync: ask, load, catch up.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Round {
    Asking {
        cursor: SnapshotCursor,
    },
    /// The snapshot has begun at `until`, and waits while the second cursor, at `position`, sends a journal the changes
    /// before it that are [`Unsent`]. `log` is the snapshot's place in the log.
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
pub(crate) enum RowsAsked {
    All,
    Only(BTreeSet<Name>),
}

/// Where the changes begin that a journal has not been sent, because their table waits for a new snapshot.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Unsent {
    /// Where to read from.
    pub(crate) position: Position,
    /// The first record that counts.
    pub(crate) from: Sequence,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Stop {
    pub(crate) cause: String,
    pub(crate) lsn: Option<Lsn>,
    /// `resume` accepts this table's rows as they are.
    pub(crate) awaits_consent: Option<TableId>,
    /// `resume` accepts the new mapping.
    pub(crate) mapping_changed: bool,
    /// `resume` accepts the tables that have been replaced.
    #[serde(default)]
    pub(crate) replaced: bool,
}

/// A published table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Tracked {
    /// As of the cursor that serves the table.
    pub(crate) definition: Arc<Table>,
    pub(crate) phase: Phase,
    /// Its snapshot holds every commit below this, so both cursors pass over them.
    pub(crate) snapshot_lsn: Lsn,
    /// Doubts up to this commit were accepted by an operator.
    pub(crate) consent: Lsn,
    /// It was in the first snapshot, and has not been loaded since.
    pub(crate) initial: bool,
    /// An operator asked for it to be copied again, whatever its targets hold.
    pub(crate) resync: bool,
    /// The fingerprint of the mapping that its rows were written under. `None` accepts the present one.
    pub(crate) mapping: Option<String>,
    pub(crate) unsent: Option<Unsent>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    /// The mapping leaves it out.
    Unmapped,
    Pending,
    /// `mentioned`: the log has spoken of it since, so a snapshot that lacks it may only be too old.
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
    Failed {
        cause: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LoadInto {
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

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Key {
    Table(TableId),
    Target(TargetName),
    Source(TargetName),
}

/// The targets that a stored ledger has a claim on.
pub(crate) fn claimed_targets(stored: &Stored) -> impl Iterator<Item = TargetName> {
    stored.entries.iter().filter_map(|(key, _)| if let Ok(Key::Target(name)) = parse(key) { Some(name) } else { None })
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    value: T,
}

impl Ledger {
    pub(crate) fn decode(stored: &Stored) -> Result<Self, Error> {
        let mut ledger = Self::default();
        if let Some(progress) = &stored.progress {
            let Versioned { version: FORMAT_VERSION, value } = parse(progress)? else { return Err(unreadable()) };
            ledger.progress = value;
        }
        for (key, value) in &stored.entries {
            let Some(value) = value else { continue };
            match parse(key)? {
                Key::Table(id) => _ = ledger.tables.insert(id, parse(value)?),
                Key::Target(name) => _ = ledger.claims.insert(name, parse(value)?),
                Key::Source(name) => _ = ledger.first_columns.insert(name, parse(value)?),
            }
        }
        Ok(ledger)
    }

    /// What to store: the progress, and the entries that changed since the last call.
    pub(crate) fn take_changes(&mut self) -> Stored {
        let entry = |key: Key| match &key {
            Key::Table(id) => (json(&key), self.tables.get(id).map(json)),
            Key::Target(name) => (json(&key), self.claims.get(name).map(json)),
            Key::Source(name) => (json(&key), self.first_columns.get(name).map(json)),
        };
        let entries = std::mem::take(&mut self.changed).into_iter().map(entry).collect();
        Stored { progress: Some(json(&Versioned { version: FORMAT_VERSION, value: &self.progress })), entries }
    }

    pub(crate) fn has_changed_entries(&self) -> bool {
        !self.changed.is_empty()
    }

    pub(crate) fn table(&self, id: TableId) -> Option<&Tracked> {
        self.tables.get(&id)
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = &Tracked> {
        self.tables.values()
    }

    pub(crate) fn ids_where(&self, wanted: impl Fn(&Tracked) -> bool) -> Vec<TableId> {
        self.tables.iter().filter(|(_, tracked)| wanted(tracked)).map(|(id, _)| *id).collect()
    }

    pub(crate) fn update(&mut self, id: TableId, change: impl FnOnce(&mut Tracked)) {
        if let Some(tracked) = self.tables.get_mut(&id) {
            change(tracked);
            self.changed.insert(Key::Table(id));
        }
    }

    pub(crate) fn set_phase(&mut self, id: TableId, phase: Phase) {
        self.update(id, |tracked| {
            tracked.unsent = tracked.unsent.filter(|_| phase != Phase::Unmapped);
            tracked.phase = phase;
        });
    }

    /// Moves every table whose phase is `wanted` to `phase`.
    pub(crate) fn move_all(&mut self, wanted: impl Fn(&Phase) -> bool, phase: &Phase) {
        for id in self.ids_where(|tracked| wanted(&tracked.phase)) {
            self.set_phase(id, phase.clone());
        }
    }

    /// Starts to track a table, which then needs a snapshot.
    pub(crate) fn add(&mut self, definition: Arc<Table>) {
        self.changed.insert(Key::Table(definition.id));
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
            },
        );
    }

    pub(crate) fn remove(&mut self, id: TableId) {
        self.tables.remove(&id);
        self.changed.insert(Key::Table(id));
    }

    /// Forgets the log and its tables, so that a snapshot of everything comes next. The claims stay.
    pub(crate) fn start_over(&mut self) {
        self.ids_where(|_| true).into_iter().for_each(|id| self.remove(id));
        let Progress { publication, log, started, .. } = std::mem::take(&mut self.progress);
        self.progress = Progress { publication, log, started, ..Progress::default() };
    }

    /// The same at an operator's word, so that every target is copied again whatever it holds.
    pub(crate) fn start_over_by_order(&mut self, mapping: &Mapping) {
        // The tables are about to be forgotten, so it is their targets that remember the order.
        let targets = self.tables().flat_map(|tracked| TargetName::fed_by(&tracked.definition, mapping));
        let targets: Vec<_> = targets.chain(self.claimed()).collect();
        targets.iter().for_each(|target| self.update_claim(target, |claim| claim.resync = true));
        self.start_over();
    }

    /// Call as the cursor that serves a journal's table is about to leave it, before the record `from` if one is given.
    pub(crate) fn note_unsent(&mut self, id: TableId, from: Option<Sequence>) {
        let Some(tracked) = self.table(id) else { return };
        let position = match (&tracked.phase, &self.progress.round) {
            (Phase::Following, _) => self.progress.position,
            (Phase::Loaded, Some(Round::CatchingUp { position } | Round::Loading { log: position, .. })) => {
                Some(*position)
            }
            (Phase::Requested { .. }, Some(Round::SendingUnsent { position, .. })) => {
                tracked.unsent.filter(|unsent| unsent.from < position.sequence).map(|_| *position)
            }
            _ => None,
        };
        if let Some(position) = position {
            let from = from.unwrap_or(position.sequence);
            self.update(id, |tracked| tracked.unsent = Some(Unsent { position, from }));
        }
    }

    pub(crate) fn is_live(&self, tracked: &Tracked) -> bool {
        matches!(self.state(tracked), TableState::Live | TableState::Unmapped)
    }

    pub(crate) fn state(&self, tracked: &Tracked) -> TableState {
        match tracked.phase {
            Phase::Pending | Phase::Requested { .. } => TableState::Pending,
            Phase::Loading { .. } => TableState::Loading,
            Phase::Following if self.progress.lsn >= tracked.snapshot_lsn => TableState::Live,
            Phase::Loaded | Phase::Following => TableState::CatchingUp,
            Phase::Failed { .. } => TableState::Failed,
            Phase::Unmapped => TableState::Unmapped,
        }
    }

    /// How many tables are in each of `TableState::ALL`.
    pub(crate) fn census(&self) -> [usize; TableState::ALL.len()] {
        let mut counts = [0; _];
        self.tables().for_each(|tracked| counts[self.state(tracked) as usize] += 1);
        counts
    }
}

impl RowsAsked {
    pub(crate) fn includes(&self, table: &Table) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.contains(&(table.schema.clone(), table.name.clone())),
        }
    }
}

impl TableState {
    pub(crate) const ALL: [Self; 6] =
        [Self::Pending, Self::Loading, Self::CatchingUp, Self::Live, Self::Failed, Self::Unmapped];

    pub fn name(self) -> &'static str {
        ["pending", "loading", "catching-up", "live", "failed", "unmapped"][self as usize]
    }
}

pub(crate) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored values have only string keys")
}

pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    serde_json::from_str(text).map_err(|_| unreadable())
}

fn unreadable() -> Error {
    Error::unfit(
        "the subscriber's bookkeeping was written by a newer Walrace, or edited by hand",
        "run the version that wrote it, or remove it with `walrace teardown --subscription` and copy again",
    )
}
