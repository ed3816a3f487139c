//! Whether a report is about the servers that this configuration names. Another may use the same names and topics.

use std::sync::Arc;
use std::time::Duration;

use walrace_apply::Subscription;
use walrace_distribution::control::Outcome;
use walrace_event::{Code, Problem};

use crate::time::within;
use crate::tracer::Report;
use crate::{Configuration, Deployment};

/// Short, since the caller's host may be unable to reach a subscriber at all.
const SUBSCRIBER_TIMEOUT: Duration = Duration::from_secs(3);

/// A report about a server whose URL cannot be resolved on this host is accepted unchecked.
pub(crate) struct ReportCheck {
    config: Arc<dyn Configuration>,
    subscriptions: Vec<Subscription>,
}

impl ReportCheck {
    pub(crate) fn new(deployment: &Deployment, names: &[String]) -> Self {
        let built = names.iter().flat_map(|name| deployment.unmapped_subscription(name));
        Self { subscriptions: built.collect(), config: deployment.config.clone() }
    }

    /// Whether the report gives the same address for its sender's server as the configuration does.
    pub(crate) fn has_our_address(&self, report: &Report) -> bool {
        self.is_our_address(&report.publication, report.subscription.as_deref(), report.server.as_deref())
    }

    /// With no subscription, of the publisher.
    pub(crate) fn is_our_address(&self, publication: &str, subscription: Option<&str>, server: Option<&str>) -> bool {
        let ours = match subscription {
            Some(name) => self.subscription(name).map(|subscription| subscription.destination.to_string()),
            None => self.publisher(publication),
        };
        are_same(&ours, &server.map(str::to_owned))
    }

    /// What a report means for this configuration. One address has many spellings, so success is checked at the server.
    pub(crate) async fn checked_outcome(&self, report: &Report) -> Outcome {
        let (is_ours, server) = (self.has_our_address(report), report.server.as_deref().unwrap_or_default());
        match (&report.outcome, report.subscription.as_ref().and_then(|name| self.subscription(name))) {
            (Outcome::Applied { position: Some(position), publisher, .. }, Some(subscription)) => {
                if !are_same(&self.publisher(&report.publication), publisher)
                    && let Err(problem) = subscription.require_own_log().await
                {
                    return match problem.code {
                        Code::Foreign => Outcome::Stopped(problem),
                        _ => Outcome::Waiting(problem.context("cannot tell if the log is this publisher's")),
                    };
                }
                let (ours, feeds) = (&subscription.destination, format!("the apply that answers feeds {server}"));
                match within(SUBSCRIBER_TIMEOUT, subscription.has_reached(*position)).await {
                    Ok(false) => Outcome::Waiting(Problem::new(
                        Code::Foreign,
                        format!("{feeds}, and {ours} does not have its changes"),
                    )),
                    Err(problem) if !is_ours => Outcome::Waiting(problem.context(format!("{feeds}; of {ours}"))),
                    _ => report.outcome.clone(),
                }
            }
            (Outcome::Stopped(problem) | Outcome::Waiting(problem), _) if !is_ours => {
                Outcome::Waiting(problem.clone().context(format!("of {server}")))
            }
            _ => report.outcome.clone(),
        }
    }

    /// Asks the subscriber itself what apply is blocked on, since a blocked apply answers no tracer.
    pub(crate) async fn obstacle(&self, name: &str) -> Option<Problem> {
        within(SUBSCRIBER_TIMEOUT, self.subscription(name)?.status()).await.ok()?.obstacle.map(Problem::unavailable)
    }

    fn publisher(&self, publication: &str) -> Option<String> {
        Some(self.config.source(publication).ok()?.0.to_string())
    }

    fn subscription(&self, name: &str) -> Option<&Subscription> {
        self.subscriptions.iter().find(|subscription| subscription.settings.name == name)
    }
}

/// An unknown address may be any.
fn are_same(ours: &Option<String>, theirs: &Option<String>) -> bool {
    ours.is_none() || theirs.is_none() || ours == theirs
}
