//! All that the simulated parties share, and the faults that strike them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::time::Duration;

use tokio::sync::{Notify, mpsc};
use walrace_distribution::control::{Message, Outcome};
use walrace_distribution::{Budget, Entry};
use walrace_event::{TableId, snapshot};
use walrace_plan::Capabilities;

use crate::model::{Contents, Model};

/// A broken contract, to show that the checks can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sabotage {
    /// An instance that has lost the lease may still commit.
    NoFencing,
    /// A commit that fails may have stored the rows without the position.
    TornCommit,
    /// A reader of the log may miss a change.
    LostRecord,
}

pub(crate) struct World {
    pub(crate) capabilities: Capabilities,
    pub(crate) sabotage: Option<Sabotage>,
    /// The subscriber takes longer to look for orders than apply waits between two looks.
    pub(crate) is_slow: bool,
    /// Wakes whoever waits for the log, the snapshots or a request.
    pub(crate) changed: Notify,
    pub(crate) budget: Budget,
    state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    /// How likely each step is to meet a fault, in thousandths.
    pub(crate) fault_rate: u32,
    pub(crate) model: Model,
    pub(crate) log: Vec<Entry>,
    /// Each record with the ids of its request and its snapshot.
    pub(crate) snapshots: Vec<(i64, i64, snapshot::Body)>,
    /// For capture.
    pub(crate) requests: VecDeque<Message>,
    pub(crate) listeners: Vec<mpsc::UnboundedSender<Message>>,
    pub(crate) reports: Vec<(i64, Outcome)>,
    pub(crate) database: Database,
    /// What a crash of the subscriber leaves.
    pub(crate) durable: Database,
    pub(crate) orders: Vec<String>,
    /// Grows with each lease that is granted.
    pub(crate) epoch: u64,
    pub(crate) is_leased: bool,
    /// A crash of the subscriber ends the connections of the time before it.
    pub(crate) crashes: u64,
}

/// What the subscriber has committed.
#[derive(Clone, Default)]
pub(crate) struct Database {
    pub(crate) contents: Contents,
    pub(crate) progress: Option<String>,
    pub(crate) entries: Arc<BTreeMap<String, String>>,
    /// The table that each entry tracks, if it is with the main cursor, and the LSN from which it is live.
    pub(crate) following: BTreeMap<String, (TableId, walrace_event::Lsn)>,
}

impl World {
    pub(crate) fn new(capabilities: Capabilities, sabotage: Option<Sabotage>) -> Arc<Self> {
        let is_slow = fastrand::u32(..20) == 0;
        Arc::new(Self {
            capabilities,
            sabotage,
            is_slow,
            changed: Notify::new(),
            budget: Budget::default(),
            state: Mutex::default(),
        })
    }

    #[track_caller]
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        match self.state.try_lock() {
            Ok(state) => state,
            // Destructors still need it after a panic.
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => panic!("a run has one thread, which holds the state already"),
        }
    }

    /// Whether a fault that is `times` as likely as the usual one strikes now.
    pub(crate) fn strikes(&self, times: u32) -> bool {
        fastrand::u32(..1000) < self.state().fault_rate * times
    }

    pub(crate) fn is_sabotaged(&self, sabotage: Sabotage) -> bool {
        self.sabotage == Some(sabotage)
    }
}

/// Lets other tasks run for up to this many milliseconds. These delays are the scheduler.
pub(crate) async fn pause(most: u64) {
    match fastrand::u64(..=most) {
        0 => {}
        milliseconds => tokio::time::sleep(Duration::from_millis(milliseconds)).await,
    }
}
