//! The hop from the log to one subscriber.

use serde::{Serialize, Serializer};
use walrace_apply::{Status, Subscription};
use walrace_distribution::control::Outcome;
use walrace_distribution::{Distribution, Error};
use walrace_event::{Body, Lsn, Offset, Timestamp};

use super::publication::PublicationStatus;
use super::{PATIENCE, known};
use crate::commands::progress::{Pace, Progress};
use crate::commands::within;
use crate::config::{self, ConfigError};

/// What could not be found out is `None`.
#[derive(Clone, Default, Serialize)]
pub(super) struct SubscriptionStatus {
    pub(super) name: String,
    pub(super) publication: String,
    pub(super) subscriber: String,
    pub(super) state: &'static str,
    pub(super) lsn: Option<Lsn>,
    /// In the publisher's WAL, from the last transaction applied to the end of the log.
    pub(super) lag_bytes: Option<u64>,
    /// The age of the oldest change that is in the log and not applied.
    pub(super) lag_seconds: Option<f64>,
    /// Until Kafka may delete the next record to apply.
    pub(super) retention_left_seconds: Option<f64>,
    pub(super) tables: Vec<TableState>,
    pub(super) error: Option<String>,
    /// What holds it up while it runs.
    pub(super) waiting: Option<String>,
    /// Why some of this is missing.
    pub(super) unknown: Vec<String>,
}

#[derive(Clone, Serialize)]
pub(super) struct TableState {
    pub(super) name: String,
    pub(super) state: &'static str,
    #[serde(serialize_with = "serialize_copy")]
    pub(super) copy: Option<Progress>,
    pub(super) withheld: Vec<String>,
    pub(super) error: Option<String>,
}

/// What the subscriber and the log said.
pub(super) struct Look<'a> {
    subscription: &'a Subscription,
    status: Result<Status, String>,
    backlog: Option<Result<Backlog, String>>,
}

enum Backlog {
    /// The commit times of the first record that is not applied, and of the first that is no heartbeat or tracer.
    From {
        record: Option<Timestamp>,
        change: Option<Timestamp>,
    },
    Broken(String),
}

pub(super) async fn look(subscription: &Subscription) -> Look<'_> {
    let status = within(PATIENCE, subscription.status()).await;
    let backlog = match status.as_ref().ok().and_then(|status| status.offset) {
        Some(offset) => Some(within(PATIENCE, backlog(&subscription.distribution, offset)).await),
        None => None,
    };
    Look { subscription, status, backlog }
}

async fn backlog(distribution: &Distribution, offset: Offset) -> Result<Backlog, Error> {
    let (mut reader, mut record) = (distribution.browse_log(offset), None);
    loop {
        let delivery = match reader.next().await {
            Err(error) if error.is_broken_history() => return Ok(Backlog::Broken(error.to_string())),
            delivery => delivery?,
        };
        let mut events = delivery.items.iter().map(|entry| &entry.event).peekable();
        record = record.or(events.peek().map(|event| event.header.commit_time));
        let change = events
            .find(|event| !matches!(event.body, Body::Heartbeat | Body::Tracer { .. }))
            .map(|event| event.header.commit_time);
        if change.is_some() || delivery.at_end {
            return Ok(Backlog::From { record, change });
        }
    }
}

impl SubscriptionStatus {
    pub(super) fn unbuilt(section: config::Subscription, error: &ConfigError) -> Self {
        let (subscriber, unknown) = ("an unknown subscriber".to_owned(), vec![format!("configuration: {error}")]);
        let config::Subscription { name, publication, .. } = section;
        Self { name, publication, subscriber, state: "unknown", unknown, ..Self::default() }
    }

    pub(super) fn seems_well(&self) -> bool {
        self.state == "running" && !self.tables.is_empty() && self.tables.iter().all(|table| table.state != "pending")
    }

    /// Takes in apply's own word. One that keeps failing holds the lease only now and then.
    pub(super) fn hear(&mut self, answer: Option<Outcome>) {
        match answer {
            Some(Outcome::Waiting(reason)) if self.state == "running" => _ = self.waiting.get_or_insert(reason),
            Some(Outcome::Waiting(reason)) => (self.state, self.error) = ("retrying", Some(reason)),
            Some(Outcome::Stopped(cause)) if self.state != "running" => {
                (self.state, self.error) = ("stopped", Some(cause))
            }
            _ => {}
        }
    }
}

impl Look<'_> {
    pub(super) fn judge(self, publications: &[PublicationStatus], pace: &mut Pace) -> SubscriptionStatus {
        let Subscription { name, distribution, destination, .. } = self.subscription;
        let mut found = SubscriptionStatus {
            name: name.clone(),
            publication: distribution.publication().to_owned(),
            subscriber: destination.to_string(),
            state: "unknown",
            ..SubscriptionStatus::default()
        };
        let Some(status) = known(self.status, "subscriber", &mut found.unknown) else { return found };
        found.lsn = status.offset.map(|_| status.lsn);
        (found.error, found.waiting) = (status.stop, status.obstacle);

        let log = publications.iter().find(|publication| publication.name == found.publication);
        match self.backlog.and_then(|backlog| known(backlog, "Kafka", &mut found.unknown)) {
            Some(Backlog::From { record, change }) => {
                let age = |time: Option<_>| time.map_or(0.0, |time| Timestamp::now().since(time).as_secs_f64());
                let behind = log.and_then(|log| log.lsn).map(|end| end.0.saturating_sub(status.lsn.0));
                // Until it applies a transaction, a subscription's position has no LSN.
                found.lag_bytes = if change.is_some() { behind.filter(|_| status.lsn > Lsn(0)) } else { Some(0) };
                found.lag_seconds = Some(age(change));
                let retention = log.and_then(|log| log.retention_seconds);
                found.retention_left_seconds = retention.map(|retention| (retention - age(record)).max(0.0));
            }
            Some(Backlog::Broken(cause)) => {
                found.error.get_or_insert_with(|| format!("{cause}\n  mend it:  walrace resync {name}"));
            }
            None => {}
        }
        found.state = match (&found.error, status.running) {
            (Some(_), _) => "stopped",
            (None, true) => "running",
            (None, false) if status.offset.is_none() && status.tables.is_empty() => "not-started",
            (None, false) => "not-running",
        };
        for table in status.tables {
            let copy = pace.measure(name, &table);
            found.tables.push(TableState {
                name: table.name.to_string(),
                state: table.state.name(),
                copy,
                withheld: table.withheld,
                error: table.error,
            });
        }
        found.tables.sort_by(|a, b| a.name.cmp(&b.name));
        found
    }
}

fn serialize_copy<S: Serializer>(copy: &Option<Progress>, serializer: S) -> Result<S::Ok, S::Error> {
    let object = |copy: &Progress| {
        serde_json::json!({
            "rows": copy.rows,
            "expected_rows": copy.expected,
            "rows_per_second": copy.rate,
            "seconds_left": copy.left.map(|left| left.as_secs_f64()),
        })
    };
    copy.as_ref().map(object).serialize(serializer)
}
