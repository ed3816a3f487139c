//! Removing slots, topics and bookkeeping; never a table's rows, or a publication.

use std::time::Duration;

use walrace_apply::Subscription;
use walrace_capture::Capture;
use walrace_distribution::Topic;
use walrace_event::{Code, Problem};

use crate::publisher::owner_of;
use crate::{Deployment, Error};

pub struct TeardownPlan {
    captures: Vec<Capture>,
    subscriptions: Vec<Subscription>,
}

pub enum Removal {
    Slot { name: String, publisher: String },
    Topics(Vec<String>),
    Bookkeeping { subscription: String, subscriber: String },
}

/// One server's failure does not end a teardown: a subscriber that is down must not keep a slot holding WAL.
#[derive(Default)]
pub struct TeardownResult {
    pub removed: Vec<Removal>,
    pub failures: Vec<Problem>,
}

impl Deployment {
    /// `None` leaves a kind out, and an empty list takes all of it.
    pub fn plan_teardown(
        &self,
        publications: Option<&[String]>,
        subscriptions: Option<&[String]>,
    ) -> Result<TeardownPlan, Error> {
        Ok(TeardownPlan {
            captures: publications.map_or(Ok(Vec::new()), |names| self.captures(names))?,
            subscriptions: subscriptions.map_or(Ok(Vec::new()), |names| self.unmapped_subscriptions(names))?,
        })
    }
}

impl TeardownPlan {
    pub fn removals(&self) -> Vec<Removal> {
        let mut removals = Vec::new();
        for capture @ Capture { distribution, .. } in &self.captures {
            removals.push(Removal::slot(capture));
            if distribution.creates_topics() {
                removals.push(Removal::Topics(Topic::ALL.map(|topic| distribution.topic(topic).to_owned()).into()));
            }
        }
        removals.extend(self.subscriptions.iter().map(Removal::bookkeeping));
        removals
    }

    /// Fails, with nothing removed, if a service is running.
    pub async fn run(self) -> Result<TeardownResult, Error> {
        self.require_stopped().await?;
        // Whose the bookkeeping is can be told only while the topics are there.
        let (mut result, mut ours) = (TeardownResult::default(), Vec::new());
        for subscription in &self.subscriptions {
            match subscription.inspect().await {
                Err(problem) if problem.code == Code::Foreign => {
                    result
                        .failures
                        .push(problem.context(format!("left subscription \"{}\"", subscription.settings.name)));
                }
                _ => ours.push(subscription),
            }
        }
        for capture in &self.captures {
            let removed = remove_publication(capture, &mut result.removed).await;
            result.failures.extend(removed.err().map(Problem::from));
        }
        for subscription in ours {
            match subscription.teardown().await {
                Ok(()) => result.removed.push(Removal::bookkeeping(subscription)),
                Err(error) => result.failures.push(error),
            }
        }
        Ok(result)
    }

    /// A server that does not answer passes here, and is reported when its removal fails.
    async fn require_stopped(&self) -> Result<(), Error> {
        for capture in &self.captures {
            let is_running =
                || async { capture.slot().await.ok().flatten().is_some_and(|it| it.ours && it.holder.is_some()) };
            if stays_true(is_running).await {
                return Err(Error::CaptureRunning { publication: capture.distribution.publication().to_owned() });
            }
        }
        for subscription in &self.subscriptions {
            if stays_true(|| async { subscription.status().await.is_ok_and(|status| status.running) }).await {
                return Err(Error::ApplyRunning { subscription: subscription.settings.name.clone() });
            }
        }
        Ok(())
    }
}

impl Removal {
    fn slot(capture: &Capture) -> Self {
        Self::Slot { name: capture.distribution.slot().to_owned(), publisher: capture.publisher.to_string() }
    }

    fn bookkeeping(subscription: &Subscription) -> Self {
        Self::Bookkeeping {
            subscription: subscription.settings.name.clone(),
            subscriber: subscription.destination.to_string(),
        }
    }
}

async fn remove_publication(capture: &Capture, removed: &mut Vec<Removal>) -> Result<(), walrace_capture::Error> {
    removed.extend(capture.drop_slot().await?.then(|| Removal::slot(capture)));
    if capture.distribution.creates_topics()
        && let Some(owner) = owner_of(&capture.distribution).await?
    {
        capture.require_owner(&owner).await?;
    }
    removed.push(Removal::Topics(capture.distribution.delete().await?));
    Ok(())
}

/// Asks for two seconds, since a server takes a moment to notice that a service which was just stopped has gone.
async fn stays_true<F: Future<Output = bool>>(ask: impl Fn() -> F) -> bool {
    for _ in 0..20 {
        if !ask().await {
            return false;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    ask().await
}
