//! Waiting until subscriptions have applied all that is committed now.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep, timeout};
use walrace_distribution::Distribution;
use walrace_distribution::control::Outcome;
use walrace_event::Problem;

use crate::report_check::ReportCheck;
use crate::tracer::{LONGEST_INTERVAL, Tracers};
use crate::{Deployment, Error};

const FIRST_INTERVAL: Duration = Duration::from_millis(300);

/// A tracer that has reached a subscriber.
pub struct Arrival {
    pub subscription: String,
    /// From the request to the log.
    pub capture: Duration,
    /// From there to the subscriber's commit.
    pub apply: Duration,
}

/// The wait for the subscriptions of one publication.
struct PublicationWait {
    distribution: Distribution,
    check: ReportCheck,
    /// With the last reason that was heard for each.
    waiting: BTreeMap<String, Option<Problem>>,
    arrived: Vec<Arrival>,
}

impl Deployment {
    /// Waits for the subscriptions named, or all, until every table is live too. Fails at once if a service has stopped.
    pub async fn wait(&self, subscriptions: &[String], limit: Duration) -> Result<Vec<Arrival>, Error> {
        let mut by_publication: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for subscription in self.config.subscriptions(subscriptions)? {
            by_publication.entry(subscription.publication).or_default().push(subscription.name);
        }
        if by_publication.is_empty() {
            return Err(Error::NothingToWaitFor);
        }
        let mut waits = Vec::new();
        for (publication, names) in by_publication {
            let (distribution, check) = (self.distribution(&publication)?, ReportCheck::new(self, &names));
            let waiting = names.into_iter().map(|name| (name, None)).collect();
            waits.push(PublicationWait { distribution, check, waiting, arrived: Vec::new() });
        }
        if let Ok(ended) = timeout(limit, try_join_all(waits.iter_mut().map(PublicationWait::run))).await {
            ended?;
            let mut arrived: Vec<_> = waits.into_iter().flat_map(|wait| wait.arrived).collect();
            arrived.sort_by(|a, b| a.subscription.cmp(&b.subscription));
            return Ok(arrived);
        }
        let mut waiting = Vec::new();
        for wait in waits {
            for (name, reason) in wait.waiting {
                let reason = wait.check.obstacle(&name).await.or(reason);
                waiting.push((name, reason));
            }
        }
        Err(Error::TimedOut { limit, waiting })
    }
}

impl PublicationWait {
    async fn run(&mut self) -> Result<(), Error> {
        self.set_reason_of_all(Some(Problem::unavailable("the log has not answered")));
        let mut tracers = Tracers::new(&self.distribution, FIRST_INTERVAL)?;
        while let Err(error) = tracers.listen().await {
            if !error.is_transient() {
                return Err(error.into());
            }
            self.set_reason_of_all(Some(error.into()));
            sleep(Duration::from_millis(100)).await;
        }
        self.set_reason_of_all(None);

        // While capture is held up, its reason is the one to show: the subscriptions only wait for capture.
        let mut capture_held_up: Option<Instant> = None;
        while !self.waiting.is_empty() {
            let report = tracers.next_report().await;
            if report.subscription.as_ref().is_some_and(|name| !self.waiting.contains_key(name)) {
                continue;
            }
            match (self.check.checked_outcome(&report).await, report.subscription) {
                (Outcome::Stopped(problem), _) => return Err(Error::Problem(problem)),
                (Outcome::Waiting(reason), None) => {
                    capture_held_up = Some(Instant::now());
                    self.set_reason_of_all(Some(reason));
                }
                (Outcome::Waiting(reason), Some(name)) => {
                    if capture_held_up.is_none_or(|heard| heard.elapsed() >= 3 * LONGEST_INTERVAL) {
                        self.waiting.insert(name, Some(reason));
                    }
                }
                (Outcome::Applied { captured, applied, .. }, Some(subscription)) => {
                    self.waiting.remove(&subscription);
                    let (capture, apply) = (captured.since(report.posted), applied.since(captured));
                    self.arrived.push(Arrival { subscription, capture, apply });
                }
                (Outcome::Applied { .. }, None) => {}
            }
        }
        Ok(())
    }

    fn set_reason_of_all(&mut self, reason: Option<Problem>) {
        self.waiting.values_mut().for_each(|waiting| waiting.clone_from(&reason));
    }
}
