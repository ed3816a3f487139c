//! The hop from the log to one subscriber.

use serde::{Serialize, Serializer};
use walrace_apply::{Status, Subscription};
use walrace_distribution::control::Outcome;
use walrace_distribution::{Distribution, Error};
use walrace_event::{Action, Body, Lsn, Offset, Problem, Remedy, Timestamp};
use walrace_plan::ledger::TableState;

use super::publication::PublicationStatus;
use super::{SERVER_TIMEOUT, ServiceState, known};
use crate::SubscriptionName;
use crate::copies::{CopyProgress, CopyRates};
use crate::time::within;

/// What could not be found out is `None`.
#[derive(Clone, Default, Serialize)]
pub struct SubscriptionStatus {
    pub name: String,
    pub publication: String,
    pub subscriber: String,
    pub state: ServiceState,
    pub lsn: Option<Lsn>,
    /// In the publisher's WAL, from the last transaction applied to the end of the log.
    pub lag_bytes: Option<u64>,
    /// The age of the oldest change that is in the log and not applied.
    pub lag_seconds: Option<f64>,
    /// Until Kafka may delete the next record to apply.
    pub retention_left_seconds: Option<f64>,
    pub tables: Vec<TableStatus>,
    pub not_copied: Vec<NotCopied>,
    #[serde(flatten, serialize_with = "super::serialize_error")]
    pub error: Option<Problem>,
    /// What holds it up while it runs.
    pub waiting: Option<String>,
    /// Why some of this is missing.
    pub unknown: Vec<String>,
}

#[derive(Clone, Serialize)]
pub struct TableStatus {
    pub name: String,
    #[serde(serialize_with = "serialize_state")]
    pub state: TableState,
    pub copy: Option<CopyProgress>,
    pub withheld: Vec<String>,
    /// Why its rows may be wrong, if they have been left as they are.
    pub doubt: Option<String>,
    #[serde(flatten, serialize_with = "super::serialize_error")]
    pub error: Option<Problem>,
}

/// An object of the publisher's schema that the subscriber lacks or has otherwise.
#[derive(Clone, Serialize)]
pub struct NotCopied {
    pub object: String,
    pub reason: String,
}

/// What the subscriber and the log said.
pub(super) struct SubscriberReading<'a> {
    subscription: &'a Subscription,
    status: Result<Status, Problem>,
    backlog: Option<Result<Backlog, Problem>>,
}

enum Backlog {
    /// The commit times of the first record that is not applied, and of the first that is no heartbeat or tracer.
    From {
        record: Option<Timestamp>,
        change: Option<Timestamp>,
    },
    Broken(Problem),
}

async fn backlog(distribution: &Distribution, offset: Offset) -> Result<Backlog, Error> {
    let (mut reader, mut record) = (distribution.browse_log(offset), None);
    loop {
        let delivery = match reader.next().await {
            Err(error) if error.is_broken_history() => return Ok(Backlog::Broken(error.into())),
            delivery => delivery?,
        };
        let mut events = delivery.items.iter().map(|entry| &entry.event).peekable();
        record = record.or(events.peek().map(|event| event.header.commit_time));
        let change = events
            .find(|event| {
                !matches!(
                    event.body,
                    Body::Heartbeat | Body::RepeatedDefinition(_) | Body::Message { .. } | Body::Tracer { .. }
                )
            })
            .map(|event| event.header.commit_time);
        if change.is_some() || delivery.at_end {
            return Ok(Backlog::From { record, change });
        }
    }
}

impl SubscriptionStatus {
    pub(super) fn unresolved(named: SubscriptionName, error: &crate::Error) -> Self {
        let (subscriber, unknown) = ("an unknown subscriber".to_owned(), vec![format!("configuration: {error}")]);
        let SubscriptionName { name, publication } = named;
        Self { name, publication, subscriber, unknown, ..Self::default() }
    }

    pub(super) fn seems_well(&self) -> bool {
        self.state == ServiceState::Running
            && !self.tables.is_empty()
            && self.tables.iter().all(|table| table.state != TableState::Pending)
    }

    /// An apply that keeps failing seldom holds the lease, so only its answer shows that it is there.
    pub(super) fn add_answer(&mut self, answer: Option<Outcome>) {
        match answer {
            Some(Outcome::Waiting(reason)) if self.state == ServiceState::Running => {
                _ = self.waiting.get_or_insert(reason.to_string())
            }
            Some(Outcome::Waiting(reason)) => (self.state, self.error) = (ServiceState::Retrying, Some(reason)),
            Some(Outcome::Stopped(cause)) if self.state != ServiceState::Running => {
                (self.state, self.error) = (ServiceState::Stopped, Some(cause))
            }
            _ => {}
        }
    }
}

impl<'a> SubscriberReading<'a> {
    pub(super) async fn take((subscription, log): &'a (Subscription, Distribution)) -> Self {
        let status = within(SERVER_TIMEOUT, subscription.status()).await;
        let backlog = match status.as_ref().ok().and_then(|status| status.offset) {
            Some(offset) => Some(within(SERVER_TIMEOUT, backlog(log, offset)).await),
            None => None,
        };
        Self { subscription, status, backlog }
    }

    pub(super) fn into_status(self, publications: &[PublicationStatus], rates: &mut CopyRates) -> SubscriptionStatus {
        let Subscription { settings, destination, .. } = self.subscription;
        let mut found = SubscriptionStatus {
            name: settings.name.clone(),
            publication: settings.publication.clone(),
            subscriber: destination.to_string(),
            ..SubscriptionStatus::default()
        };
        let Some(status) = known(self.status, "subscriber", &mut found.unknown) else { return found };
        found.lsn = status.offset.map(|_| status.lsn);
        (found.error, found.waiting) = (status.stop, status.obstacle);

        let log = publications.iter().find(|publication| publication.name == found.publication);
        match self.backlog.and_then(|backlog| known(backlog, "log", &mut found.unknown)) {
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
                found.error.get_or_insert_with(|| cause.with_remedy(Remedy::mend(Action::resync(&settings.name, []))));
            }
            None => {}
        }
        found.state = match (&found.error, status.running) {
            (Some(_), _) => ServiceState::Stopped,
            (None, true) => ServiceState::Running,
            (None, false) if status.offset.is_none() && status.tables.is_empty() => ServiceState::NotStarted,
            (None, false) => ServiceState::NotRunning,
        };
        found.not_copied = status.not_copied.into_iter().map(|(object, reason)| NotCopied { object, reason }).collect();
        for table in status.tables {
            let copy = rates.measure(&settings.name, &table);
            found.tables.push(TableStatus {
                name: table.name.to_string(),
                state: table.state,
                copy,
                withheld: table.withheld,
                doubt: table.doubt,
                error: table.error,
            });
        }
        found.tables.sort_by(|a, b| a.name.cmp(&b.name));
        found
    }
}

fn serialize_state<S: Serializer>(state: &TableState, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(state.name())
}
