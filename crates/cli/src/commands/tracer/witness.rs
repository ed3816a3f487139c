//! Whether a report is about the servers that this configuration names. Another may use the same names and topics.

use std::time::Duration;

use walrace_apply::{Error, Subscription};
use walrace_distribution::control::Outcome;

use crate::commands::within;
use crate::deployment::Deployment;

/// A subscriber need not be within reach of whoever waits.
const PATIENCE: Duration = Duration::from_secs(3);

/// Knows what can be read of the configuration here. Of the rest it takes a report's word.
pub(crate) struct Witness {
    publisher: Option<String>,
    subscriptions: Vec<Subscription>,
}

impl Witness {
    pub(crate) fn new(deployment: &mut Deployment, names: &[String]) -> Self {
        let built = names.iter().flat_map(|name| deployment.unmapped_subscriptions(std::slice::from_ref(name)));
        Self {
            subscriptions: built.flatten().collect(),
            publisher: deployment.publisher().ok().map(|it| it.to_string()),
        }
    }

    /// Whether a report from this subscription, or with none from capture, gives the address that the configuration does.
    pub(crate) fn is_same_server(&self, subscription: Option<&str>, server: Option<&str>) -> bool {
        let ours = match subscription {
            Some(name) => self.subscription(name).map(|subscription| subscription.destination.to_string()),
            None => self.publisher.clone(),
        };
        ours.zip(server).is_none_or(|(ours, theirs)| ours == theirs)
    }

    /// What a report means for this configuration. One address has many spellings, so success is checked at the server.
    pub(crate) async fn weigh(&self, name: Option<&str>, server: Option<&str>, outcome: Outcome) -> Outcome {
        let (is_same, server) = (self.is_same_server(name, server), server.unwrap_or_default());
        match (&outcome, name.and_then(|name| self.subscription(name))) {
            (Outcome::Applied { position: Some(position), publisher, .. }, Some(subscription)) => {
                if !self.is_same_server(None, publisher.as_deref()) {
                    match subscription.require_own_log().await {
                        Err(Error::Foreign(problem)) => return Outcome::Stopped(problem),
                        Err(error) => {
                            return Outcome::Waiting(format!("cannot tell if the log is this publisher's: {error}"));
                        }
                        Ok(()) => {}
                    }
                }
                let ours = &subscription.destination;
                match within(PATIENCE, subscription.has_reached(*position)).await {
                    Ok(false) => Outcome::Waiting(format!(
                        "the apply that answers feeds {server}, and {ours} does not have its changes"
                    )),
                    Err(error) if !is_same => {
                        Outcome::Waiting(format!("the apply that answers feeds {server}; of {ours}: {error}"))
                    }
                    _ => outcome,
                }
            }
            (Outcome::Stopped(said) | Outcome::Waiting(said), _) if !is_same => {
                Outcome::Waiting(format!("of {server}: {said}"))
            }
            _ => outcome,
        }
    }

    /// Apply answers nothing while the subscriber keeps it waiting.
    pub(crate) async fn obstacle(&self, name: &str) -> Option<String> {
        within(PATIENCE, self.subscription(name)?.status()).await.ok()?.obstacle
    }

    fn subscription(&self, name: &str) -> Option<&Subscription> {
        self.subscriptions.iter().find(|subscription| subscription.name == name)
    }
}
