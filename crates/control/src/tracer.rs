//! Posting tracers on a publication's control topic, and hearing the services' reports on them.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use walrace_distribution::control::{Listener, Message, Outcome, Sender};
use walrace_distribution::{Distribution, Error, new_id};
use walrace_event::Timestamp;

pub(crate) const LONGEST_INTERVAL: Duration = Duration::from_secs(2);

/// A tracer is lost if a service restarts under it, and one that keeps failing answers only between its attempts. So
/// more tracers follow the first, further and further apart.
pub(crate) struct Tracers {
    sender: Sender,
    listener: Listener,
    /// When each was posted.
    posted: HashMap<i64, Timestamp>,
    next_due: Instant,
    interval: Duration,
    is_embedded: bool,
    publication: String,
}

pub(crate) struct Report {
    pub(crate) publication: String,
    /// `None` if it is from capture.
    pub(crate) subscription: Option<String>,
    /// The address of the sender's subscriber or publisher.
    pub(crate) server: Option<String>,
    pub(crate) outcome: Outcome,
    pub(crate) posted: Timestamp,
}

impl Report {
    /// What keeps a tracer out of the embedded log's file also keeps capture out, and capture cannot say so there.
    fn of_unwritable_log(publication: String, error: Error) -> Self {
        let outcome = if error.is_transient() { Outcome::Waiting } else { Outcome::Stopped };
        Self { publication, subscription: None, server: None, outcome: outcome(error.into()), posted: Timestamp::now() }
    }
}

impl Tracers {
    pub(crate) fn new(distribution: &Distribution, first_interval: Duration) -> Result<Self, Error> {
        let (sender, listener) = (distribution.control_sender()?, distribution.control_listener());
        Ok(Self {
            sender,
            listener,
            posted: HashMap::new(),
            next_due: Instant::now(),
            interval: first_interval,
            is_embedded: distribution.kafka().is_none(),
            publication: distribution.publication().to_owned(),
        })
    }

    /// Must succeed before `next_report` is called, or the first report could be missed.
    pub(crate) async fn listen(&mut self) -> Result<(), Error> {
        self.listener.open().await
    }

    /// Posts tracers until a service reports on one of them. Safe to cancel.
    pub(crate) async fn next_report(&mut self) -> Report {
        loop {
            if Instant::now() >= self.next_due {
                let id = new_id();
                self.posted.insert(id, Timestamp::now());
                let posted = self.sender.try_post(&Message::Tracer { id });
                self.next_due = Instant::now() + self.interval;
                self.interval = self.interval.mul_f32(1.15).min(LONGEST_INTERVAL);
                match posted {
                    Err(error) if self.is_embedded => {
                        return Report::of_unwritable_log(self.publication.clone(), error);
                    }
                    Err(error) => tracing::warn!("{error}"),
                    Ok(()) => {}
                }
            }
            if let Ok(Message::Report { tracer, subscription, server, outcome }) =
                timeout_at(self.next_due, self.listener.next()).await
                && let Some(&posted) = self.posted.get(&tracer)
            {
                return Report { publication: self.publication.clone(), subscription, server, outcome, posted };
            }
        }
    }
}
