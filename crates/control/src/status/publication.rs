//! The hop from the publisher to the log.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use walrace_capture::{Capture, Slot};
use walrace_distribution::control::Outcome;
use walrace_distribution::{Backend, Checkpoint, Distribution, Error, Topic};
use walrace_event::{Action, Code, Lsn, Problem, Remedy, Timestamp};

use super::{SERVER_TIMEOUT, ServiceState, known};
use crate::hosted::Activity;
use crate::time::within;

/// An idle capture writes a heartbeat every ten seconds.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);

pub(super) struct PublicationSource {
    pub(super) distribution: Distribution,
    /// `None` if the configuration has no publisher.
    pub(super) capture: Result<Option<Capture>, crate::Error>,
}

/// What could not be found out is `None`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PublicationStatus {
    pub name: String,
    pub publisher: Option<String>,
    /// The topic, or the embedded log's file.
    pub log: String,
    pub state: ServiceState,
    /// How far the log reaches.
    pub lsn: Option<Lsn>,
    pub lag_bytes: Option<u64>,
    pub lag_seconds: Option<f64>,
    /// Row changes that enter the log.
    pub rows_per_second: Option<f64>,
    /// The age of the log's newest record, which without the publisher is the only sign of lag.
    pub log_age_seconds: Option<f64>,
    pub slot: Option<SlotStatus>,
    /// Also `None` if the log is kept for ever.
    pub retention_seconds: Option<f64>,
    #[serde(flatten, with = "super::json::error")]
    pub error: Option<Problem>,
    /// What holds it up while it runs.
    pub waiting: Option<String>,
    #[serde(skip)]
    pub(super) has_reachable_log: bool,
    #[serde(skip)]
    pub(super) has_seen_publisher: bool,
    #[serde(skip)]
    pub(super) checkpoint: Option<Checkpoint>,
    /// Why some of this is missing.
    pub unknown: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SlotStatus {
    pub name: String,
    pub active: bool,
    pub lost: bool,
    pub wal_held_bytes: u64,
    /// `None` if there is no limit.
    pub wal_left_bytes: Option<u64>,
}

impl PublicationSource {
    pub(super) async fn read(&self) -> PublicationStatus {
        let distribution = &self.distribution;
        let (slot, checkpoint, retention) = tokio::join!(
            self.slot(),
            within(SERVER_TIMEOUT, checkpoint(distribution)),
            within(SERVER_TIMEOUT, distribution.retention())
        );
        let mut unknown = Vec::new();
        let slot = known(slot, "publisher", &mut unknown).flatten();
        let log = known(checkpoint, "log", &mut unknown);
        let (publisher_seen, slot, checkpoint) = (slot.is_some(), slot.flatten(), log.flatten());

        let age = checkpoint.map(|checkpoint| Timestamp::now().since(checkpoint.time));
        let running = match publisher_seen {
            true => slot.as_ref().is_some_and(|slot| slot.ours && slot.holder.is_some()),
            false => age.is_some_and(|age| age < LONGEST_SILENCE),
        };
        let broken = self.broken(slot.as_ref(), publisher_seen && checkpoint.is_some());
        let (state, error) = match broken {
            Some(cause) => (ServiceState::Stopped, Some(cause)),
            _ if running => (ServiceState::Running, None),
            _ if log.is_some() && checkpoint.is_none() => (ServiceState::NotStarted, None),
            _ if publisher_seen => (ServiceState::NotRunning, None),
            _ => (ServiceState::Unknown, None),
        };

        let slot = slot.filter(|slot| slot.ours);
        let lsn = checkpoint.map(|checkpoint| checkpoint.lsn).or(slot.as_ref().map(|slot| slot.confirmed));
        // A slot that is still being created has no position.
        let lsn = lsn.filter(|lsn| *lsn > Lsn(0));
        let lag_bytes = slot.as_ref().zip(lsn).map(|(slot, lsn)| slot.wal_end.0.saturating_sub(lsn.0));
        let log_age_seconds = age.map(|age| age.as_secs_f64());
        PublicationStatus {
            name: distribution.publication().to_owned(),
            publisher: self.capture.iter().flatten().next().map(|capture| capture.publisher.to_string()),
            log: match distribution.backend() {
                Backend::Kafka(_) => distribution.topic(Topic::Log).to_owned(),
                Backend::Embedded(store) => store.settings().path.display().to_string(),
            },
            rows_per_second: None,
            has_seen_publisher: publisher_seen,
            checkpoint,
            state,
            lsn,
            lag_bytes,
            lag_seconds: lag_bytes.and_then(|bytes| if bytes == 0 { Some(0.0) } else { log_age_seconds }),
            log_age_seconds,
            slot: slot.map(|slot| SlotStatus {
                name: distribution.slot().to_owned(),
                active: slot.holder.is_some(),
                lost: slot.lost,
                wal_held_bytes: slot.wal_held,
                wal_left_bytes: slot.wal_left.map(|left| left.max(0).cast_unsigned()),
            }),
            retention_seconds: retention.ok().flatten().map(|limit| limit.as_secs_f64()),
            error,
            waiting: None,
            has_reachable_log: log.is_some(),
            unknown,
        }
    }

    /// `None` if there is no publisher to ask, and `Some(None)` if it has no slot.
    async fn slot(&self) -> Result<Option<Option<Slot>>, Problem> {
        match self.capture.as_ref().map_err(|error| Problem::new(Code::Setup, error.to_string()))? {
            Some(capture) => within(SERVER_TIMEOUT, capture.slot()).await.map(Some),
            None => Ok(None),
        }
    }

    /// A stop that shows in the slot itself, so that it is reported even if capture is not running.
    fn broken(&self, slot: Option<&Slot>, is_expected: bool) -> Option<Problem> {
        let (code, problem) = match slot {
            Some(slot) if !slot.ours => (Code::Foreign, "belongs to another database or program"),
            Some(slot) if slot.lost => (Code::BrokenLog, "is lost: the publisher invalidated it"),
            None if is_expected => (Code::BrokenLog, "no longer exists"),
            _ => return None,
        };
        let problem = Problem::new(code, format!("the replication slot {} {problem}", self.distribution.slot()));
        Some(problem.with_remedy(Remedy::new("see", Action::Check)))
    }
}

async fn checkpoint(distribution: &Distribution) -> Result<Option<Checkpoint>, Error> {
    match distribution.read_state().await {
        Err(Error::NoTopic { .. }) => Ok(None),
        state => Ok(state?.checkpoint),
    }
}

impl PublicationStatus {
    /// Takes capture's activity, and the status as its own process sees it.
    pub(super) fn add_account(&mut self, account: Option<(Activity, Option<Self>)>) {
        let Some((activity, seen)) = account else {
            let is_silent = self.state == ServiceState::Unknown && self.has_reachable_log;
            return self.unknown.extend(is_silent.then(|| "capture: it does not answer, and may be down".to_owned()));
        };
        if let Some(seen) = seen {
            *self = Self { checkpoint: self.checkpoint, has_reachable_log: true, ..seen };
        }
        self.rows_per_second = Some(activity.changes_per_second);
    }

    /// Capture's own answer replaces what was inferred from the servers.
    pub(super) fn add_answer(&mut self, answer: Option<Outcome>) {
        match answer {
            Some(Outcome::Applied { .. }) => (self.state, self.error) = (ServiceState::Running, None),
            Some(Outcome::Stopped(cause)) => (self.state, self.error) = (ServiceState::Stopped, Some(cause)),
            Some(Outcome::Waiting(reason)) if self.state == ServiceState::Running => {
                self.waiting = Some(reason.to_string())
            }
            Some(Outcome::Waiting(reason)) if self.state != ServiceState::Stopped => {
                (self.state, self.error) = (ServiceState::Retrying, Some(reason))
            }
            _ => {}
        }
    }
}
