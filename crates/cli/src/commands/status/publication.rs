//! The hop from the publisher to the log.

use std::time::Duration;

use serde::Serialize;
use walrace_capture::{Capture, Slot};
use walrace_distribution::control::Outcome;
use walrace_distribution::{Checkpoint, Distribution, Error};
use walrace_event::{Lsn, Timestamp};

use super::{PATIENCE, known};
use crate::commands::within;

/// An idle capture writes a heartbeat every ten seconds.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);

pub(super) struct Source {
    pub(super) distribution: Distribution,
    /// `None` if the file has no publisher.
    pub(super) capture: Result<Option<Capture>, String>,
}

/// What could not be found out is `None`.
#[derive(Serialize)]
pub(super) struct PublicationStatus {
    pub(super) name: String,
    pub(super) state: &'static str,
    /// How far the log reaches.
    pub(super) lsn: Option<Lsn>,
    pub(super) lag_bytes: Option<u64>,
    pub(super) lag_seconds: Option<f64>,
    /// The age of the log's newest record, which without the publisher is the only sign of lag.
    pub(super) log_age_seconds: Option<f64>,
    pub(super) slot: Option<SlotStatus>,
    /// Also `None` if the log is kept for ever.
    pub(super) retention_seconds: Option<f64>,
    pub(super) error: Option<String>,
    /// What holds it up while it runs.
    pub(super) waiting: Option<String>,
    #[serde(skip)]
    pub(super) can_be_asked: bool,
    /// Why some of this is missing.
    pub(super) unknown: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct SlotStatus {
    pub(super) name: String,
    pub(super) active: bool,
    pub(super) lost: bool,
    pub(super) wal_held_bytes: u64,
    /// `None` if there is no limit.
    pub(super) wal_left_bytes: Option<u64>,
}

impl Source {
    pub(super) async fn look(&self) -> PublicationStatus {
        let distribution = &self.distribution;
        let (slot, checkpoint, retention) = tokio::join!(
            self.slot(),
            within(PATIENCE, checkpoint(distribution)),
            within(PATIENCE, distribution.retention())
        );
        let mut unknown = Vec::new();
        let slot = known(slot, "publisher", &mut unknown).flatten();
        let log = known(checkpoint, "Kafka", &mut unknown);
        let (publisher_seen, slot, checkpoint) = (slot.is_some(), slot.flatten(), log.flatten());

        let age = checkpoint.map(|checkpoint| Timestamp::now().since(checkpoint.time));
        let running = match publisher_seen {
            true => slot.as_ref().is_some_and(|slot| slot.ours && slot.holder.is_some()),
            false => age.is_some_and(|age| age < LONGEST_SILENCE),
        };
        let broken = self.broken(slot.as_ref(), publisher_seen && checkpoint.is_some());
        let (state, error) = match broken {
            Some(cause) => ("stopped", Some(cause)),
            _ if running => ("running", None),
            _ if log.is_some() && checkpoint.is_none() => ("not-started", None),
            _ if publisher_seen => ("not-running", None),
            _ => ("unknown", None),
        };

        let slot = slot.filter(|slot| slot.ours);
        let lsn = checkpoint.map(|checkpoint| checkpoint.lsn).or(slot.as_ref().map(|slot| slot.confirmed));
        // A slot that is still being created has no position.
        let lsn = lsn.filter(|lsn| *lsn > Lsn(0));
        let lag_bytes = slot.as_ref().zip(lsn).map(|(slot, lsn)| slot.wal_end.0.saturating_sub(lsn.0));
        let log_age_seconds = age.map(|age| age.as_secs_f64());
        PublicationStatus {
            name: distribution.publication().to_owned(),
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
            can_be_asked: log.is_some(),
            unknown,
        }
    }

    /// `None` if there is no publisher to ask, and `Some(None)` if it has no slot.
    async fn slot(&self) -> Result<Option<Option<Slot>>, String> {
        match self.capture.as_ref().map_err(String::clone)? {
            Some(capture) => within(PATIENCE, capture.slot()).await.map(Some),
            None => Ok(None),
        }
    }

    /// What the slot alone shows, for when no capture is there to tell.
    fn broken(&self, slot: Option<&Slot>, is_expected: bool) -> Option<String> {
        let problem = match slot {
            Some(slot) if !slot.ours => "belongs to another database or program",
            Some(slot) if slot.lost => "is lost: the publisher invalidated it",
            None if is_expected => "no longer exists",
            _ => return None,
        };
        Some(format!("the replication slot {} {problem}\n  see:  walrace check", self.distribution.slot()))
    }
}

async fn checkpoint(distribution: &Distribution) -> Result<Option<Checkpoint>, Error> {
    match distribution.read_state().await {
        Err(Error::NoTopic { .. }) => Ok(None),
        state => Ok(state?.checkpoint),
    }
}

impl PublicationStatus {
    /// Takes in capture's own word.
    pub(super) fn hear(&mut self, answer: Option<Outcome>) {
        match answer {
            Some(Outcome::Applied { .. }) => (self.state, self.error) = ("running", None),
            Some(Outcome::Stopped(cause)) => (self.state, self.error) = ("stopped", Some(cause)),
            Some(Outcome::Waiting(reason)) if self.state == "running" => self.waiting = Some(reason),
            Some(Outcome::Waiting(reason)) if self.state != "stopped" => {
                (self.state, self.error) = ("retrying", Some(reason))
            }
            _ => {}
        }
    }
}
