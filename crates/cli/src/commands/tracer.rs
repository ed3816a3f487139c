//! Sending tracers until subscriptions have caught up.

pub(super) mod witness;

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use tokio::time::{Instant, timeout, timeout_at};
use walrace_distribution::control::{Message, Outcome};
use walrace_distribution::{Distribution, new_id};
use walrace_event::Timestamp;

use self::witness::Witness;
use super::progress::{self, Pace};
use crate::deployment::Deployment;
use crate::failure::Failure;
use crate::terminal::Screen;

/// A tracer is lost if a service restarts under it, so more follow, further and further apart.
const FIRST_INTERVAL: Duration = Duration::from_millis(300);
const LONGEST_INTERVAL: Duration = Duration::from_secs(2);
const REDRAW: Duration = Duration::from_secs(1);

/// What is known of each subscription so far.
#[derive(Default)]
struct Board(Mutex<BTreeMap<String, Standing>>);

enum Standing {
    Waiting(String),
    Arrived(Arrival),
}

pub(super) struct Arrival {
    pub(super) name: String,
    /// Milliseconds from the request to the log.
    pub(super) capture: u128,
    /// And from there to the subscriber's commit.
    pub(super) apply: u128,
}

pub(super) async fn catch_up(
    deployment: &mut Deployment,
    subscriptions: &[String],
    limit: Duration,
) -> Result<Vec<Arrival>, Failure> {
    let board = Board::default();
    let mut by_publication: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for subscription in deployment.config.subscriptions(subscriptions)? {
        by_publication.entry(subscription.publication.clone()).or_default().push(subscription.name.clone());
        board.post(&subscription.name, Standing::Waiting("Kafka has not answered".to_owned()));
    }
    if by_publication.is_empty() {
        return Err(Failure::Usage(
            "there is nothing to wait for: the configuration has no [subscriptions.NAME] section".to_owned(),
        ));
    }
    let mut traces = Vec::new();
    for (publication, names) in by_publication {
        let witness = Witness::new(deployment, &names);
        traces.push(trace(deployment.distribution(&publication)?, names, witness, &board));
    }
    let traced = tokio::select! {
        traced = timeout(limit, try_join_all(traces)) => traced,
        never = show_copies(deployment, subscriptions) => match never {},
    };
    let standings = board.0.into_inner().unwrap_or_else(PoisonError::into_inner);
    let (mut arrived, mut waiting) = (Vec::new(), String::new());
    for (name, standing) in standings {
        match standing {
            Standing::Arrived(arrival) => arrived.push(arrival),
            Standing::Waiting(reason) if traced.is_err() => {
                let obstacle = Witness::new(deployment, std::slice::from_ref(&name)).obstacle(&name).await;
                waiting += &format!("\n  {name}: {}", obstacle.unwrap_or(reason));
            }
            Standing::Waiting(_) => {}
        }
    }
    traced.map_err(|_| Failure::Failed(format!("timed out after {limit:?}{waiting}")))??;
    Ok(arrived)
}

async fn trace(
    distribution: Distribution,
    mut names: Vec<String>,
    witness: Witness,
    board: &Board,
) -> Result<(), Failure> {
    let tell_all = |names: &[String], reason: &str| {
        names.iter().for_each(|name| board.post(name, Standing::Waiting(reason.to_owned())))
    };
    let (sender, mut listener) = (distribution.control_sender()?, distribution.control_listener());
    while let Err(error) = listener.open().await {
        tell_all(&names, &error.to_string());
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    tell_all(
        &names,
        "the tracer has not arrived; see `walrace status` for whether capture and apply are running, and their lag",
    );

    // What capture is stuck on explains whatever a subscription waits for.
    let mut capture_stuck: Option<Instant> = None;
    let (mut sent, mut interval) = (HashMap::new(), FIRST_INTERVAL);
    while !names.is_empty() {
        let id = new_id();
        sent.insert(id, Timestamp::now());
        sender.post(&Message::Tracer { id });
        let resend = Instant::now() + interval;
        interval = interval.mul_f32(1.15).min(LONGEST_INTERVAL);
        while !names.is_empty()
            && let Ok(message) = timeout_at(resend, listener.next()).await
        {
            let Message::Report { tracer, subscription, server, outcome } = message else { continue };
            let Some(&requested) = sent.get(&tracer) else { continue };
            if subscription.as_ref().is_some_and(|name| !names.contains(name)) {
                continue;
            }
            let outcome = witness.weigh(subscription.as_deref(), server.as_deref(), outcome).await;
            match (subscription, outcome) {
                (_, Outcome::Stopped(cause)) => return Err(Failure::Failed(cause)),
                (None, Outcome::Waiting(reason)) => {
                    capture_stuck = Some(Instant::now());
                    tell_all(&names, &reason);
                }
                (Some(_), Outcome::Waiting(_))
                    if capture_stuck.is_some_and(|heard| heard.elapsed() < 3 * LONGEST_INTERVAL) => {}
                (Some(name), Outcome::Waiting(reason)) => board.post(&name, Standing::Waiting(reason)),
                (Some(name), Outcome::Applied { captured, applied, .. }) => {
                    let (capture, apply) = (captured.since(requested).as_millis(), applied.since(captured).as_millis());
                    board.post(&name, Standing::Arrived(Arrival { name: name.clone(), capture, apply }));
                    names.retain(|waiting| *waiting != name);
                }
                (None, Outcome::Applied { .. }) => {}
            }
        }
    }
    Ok(())
}

/// Only an ornament: a subscriber that cannot be reached, or whose password is not at hand, gets no bars.
async fn show_copies(deployment: &mut Deployment, names: &[String]) -> Infallible {
    let Some(screen) = Screen::stderr() else { return std::future::pending().await };
    let (subscriptions, mut pace) = (deployment.subscriptions(names).unwrap_or_default(), Pace::default());
    loop {
        tokio::time::sleep(REDRAW).await;
        let statuses = join_all(subscriptions.iter().map(|s| super::within(REDRAW * 3, s.status()))).await;
        let mut copies = Vec::new();
        for (subscription, status) in subscriptions.iter().zip(statuses) {
            for table in status.iter().flat_map(|status| &status.tables) {
                let label = format!("{}: {}", subscription.name, table.name);
                copies.extend(pace.measure(&subscription.name, table).map(|progress| (label, progress)));
            }
        }
        screen.show(progress::bars(copies.iter().map(|(label, copy)| (label.clone(), copy)).collect()).join("\n"));
    }
}

impl Board {
    fn post(&self, name: &str, standing: Standing) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(name.to_owned(), standing);
    }
}
