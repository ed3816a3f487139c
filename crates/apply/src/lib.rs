//! Apply: a publication's log into one subscriber.
//!
//! The subscription's position commits in the same subscriber transaction as the rows before it, and only under the
//! epoch of the current lease. There is one recovery path: after any fault the session ends, and the next one takes the
//! lease and reads that position.
//!
//! A *table* is published. Each entry of the mapping makes an *outlet* of it, and an outlet that is bound to a *target*
//! on the subscriber is a *feed*. A table's feeds are its *binding*. A *claim* is what the *ledger* remembers of a target.

mod admin;
mod circle;
mod copy;
mod cursor;
mod cutover;
mod error;
mod evolve;
mod feed;
mod ledger;
mod metrics;
mod money;
mod orders;
mod ownership;
mod plan;
mod rehearsal;
mod session;
mod sharing;
mod subscriber;
mod verify;
mod write;

use std::convert::Infallible;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use walrace_distribution::control::{Listener, Message, Outcome, Sender};
use walrace_distribution::{Backoff, Distribution, Owner};
use walrace_metrics::ServiceMetrics;
use walrace_transform::Mapping;

pub use admin::{Loading, Status, TableStatus};
pub use error::Error;
pub use ledger::TableState;
pub use ownership::{Judgement, Publisher};
pub use rehearsal::Preview;
pub use subscriber::{Destination, Registry, Topics};
pub use verify::{Difference, Differences, Verdict};

use ledger::Ledger;
use metrics::Meters;
use session::Session;

const STANDBY_POLL: Duration = Duration::from_millis(500);
const CAPTURE_POLL: Duration = Duration::from_millis(500);
/// For each step towards the lease, which may wait for the last holder's connections to end.
const LEASE_PATIENCE: Duration = Duration::from_secs(70);

/// One subscriber of one publication.
pub struct Subscription {
    /// The configuration's `name`, which keeps apart the subscriptions of deployments that share a subscriber.
    pub deployment: String,
    pub name: String,
    pub distribution: Distribution,
    /// `None` if the configuration names none, or its URL cannot be read here.
    pub publisher: Option<Box<dyn Publisher>>,
    pub destination: Destination,
    pub mapping: Mapping,
    pub initial: Initial,
    pub on_conflict: OnConflict,
    pub on_schema_change: OnSchemaChange,
    /// The memory that one batch of changes may take.
    pub batch_size: usize,
}

/// What the first start does about the rows that are there already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Initial {
    #[default]
    Copy,
    Truncate,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnConflict {
    #[default]
    Stop,
    Overwrite,
    Skip,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnSchemaChange {
    #[default]
    Follow,
    Stop,
}

/// The subscription's end of the control topic.
struct Control {
    sender: Sender,
    listener: Listener,
    subscription: String,
    subscriber: String,
    restores: session::RestoreWatch,
}

impl Subscription {
    /// Applies or stands by until `shutdown`, through every fault. Fails only if no Kafka client can be made.
    pub async fn run(&self, hop: &ServiceMetrics, shutdown: &CancellationToken) -> Result<(), Error> {
        let meters = Meters::start(self, hop);
        let (sender, listener) = (self.distribution.control_sender()?, self.distribution.control_listener());
        let mut control = Control {
            sender,
            listener,
            subscription: self.name.clone(),
            subscriber: self.destination.to_string(),
            restores: Default::default(),
        };
        let (mut backoff, mut awaited_capture, mut asking) = (Backoff::default(), false, Vec::new());
        while !shutdown.is_cancelled() {
            let (began, asked) = (Instant::now(), std::mem::take(&mut asking));
            let ended = match shutdown.run_until_cancelled(self.take_lease(&mut control, &meters)).await {
                None => break,
                Some(Ok((db, owner))) => {
                    // Dropping a session is as safe as a crash.
                    let lost = db.lease_lost().unwrap_or_default();
                    let session = Session::run(self, db, owner, &mut control, &meters, shutdown);
                    lost.run_until_cancelled(session).await.unwrap_or(Err(Error::Silent))
                }
                Some(Err(error)) => Err(error),
            };
            hop.active.set(0);
            let Err(error) = ended else { continue };
            hop.errors.inc();
            hop.connected.set(0);
            let awaits_capture =
                matches!(error, Error::NoLog | Error::Kafka(walrace_distribution::Error::NoTopic { .. }));
            let delay = backoff.after(began.elapsed());
            let delay = if awaits_capture { delay.min(CAPTURE_POLL) } else { delay };
            // A session reports its own stops. One that could not even begin is tried again, since it holds nothing.
            hop.stopped.set((!error.is_transient()).into());
            match awaits_capture {
                true if std::mem::replace(&mut awaited_capture, true) => {}
                true => tracing::info!("waiting: {error}"),
                false => tracing::warn!("{error}; trying again in {delay:.1?}"),
            }
            let is_transient = error.is_transient();
            let cause = walrace_event::Problem::from(error).context(format_args!("subscription \"{}\"", self.name));
            if is_transient {
                let answering = control.answer_all(Some(Outcome::Waiting(cause)));
                shutdown.run_until_cancelled(tokio::time::timeout(delay, answering)).await;
                continue;
            }
            // A tracer is answered only by an attempt made after it, so that a cause already mended is not reported.
            asked.into_iter().for_each(|tracer| control.report(tracer, Outcome::Stopped(cause.clone())));
            let heard = shutdown.run_until_cancelled(tokio::time::timeout(delay, control.next_tracers())).await;
            asking = heard.and_then(Result::ok).unwrap_or_default();
        }
        Ok(())
    }

    /// Also returns the log's owner.
    async fn take_lease(
        &self,
        control: &mut Control,
        meters: &Meters,
    ) -> Result<(Box<dyn subscriber::Subscriber>, Option<Owner>), Error> {
        let (mut db, mut stood_by) = (in_time(self.connect()).await?, false);
        loop {
            let progress = Ledger::decode(&in_time(db.stored()).await?)?.progress;
            if progress.publication.is_none() {
                control.restores.allow_new_start(self, &mut *db).await?;
            }
            let owner = self.admit(&progress).await?;
            // Until the holder has said whose log it follows, it may be another configuration's.
            let tries = if progress.log.is_some() { usize::MAX } else { 10 };
            for _ in 0..tries {
                if in_time(db.try_lease()).await? {
                    let now = Ledger::decode(&in_time(db.stored()).await?)?.progress;
                    let is_unchanged =
                        !stood_by && (&now.publication, &now.log) == (&progress.publication, &progress.log);
                    return Ok((db, if is_unchanged { owner } else { self.admit(&now).await? }));
                }
                if !std::mem::replace(&mut stood_by, true) {
                    tracing::info!("standing by: another instance holds the lease");
                    meters.stand_by();
                }
                _ = tokio::time::timeout(STANDBY_POLL, control.answer_all(None)).await;
            }
        }
    }

    async fn connect(&self) -> Result<Box<dyn subscriber::Subscriber>, Error> {
        self.destination.connect(&format!("{}.{}", self.deployment, self.name), &self.distribution).await
    }
}

async fn in_time<T>(step: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let late = |_| Error::passing(format!("the subscriber did not grant the lease in {LEASE_PATIENCE:?}"));
    tokio::time::timeout(LEASE_PATIENCE, step).await.map_err(late)?
}

impl Control {
    fn report(&self, tracer: i64, outcome: Outcome) {
        let (subscription, server) = (Some(self.subscription.clone()), Some(self.subscriber.clone()));
        self.sender.post(&Message::Report { tracer, subscription, server, outcome });
    }

    /// Safe to cancel.
    async fn next_tracer(&mut self) -> i64 {
        loop {
            if let Message::Tracer { id } = self.listener.next().await {
                return id;
            }
        }
    }

    /// The next tracer, and any others that have been heard by then. Safe to cancel.
    async fn next_tracers(&mut self) -> Vec<i64> {
        let first = self.next_tracer().await;
        let others = std::iter::from_fn(|| self.listener.ready());
        others
            .filter_map(|message| if let Message::Tracer { id } = message { Some(id) } else { None })
            .chain([first])
            .collect()
    }

    async fn answer_all(&mut self, outcome: Option<Outcome>) -> Infallible {
        loop {
            let tracer = self.next_tracer().await;
            if let Some(outcome) = &outcome {
                self.report(tracer, outcome.clone());
            }
        }
    }
}
