//! The state of every hop. What a server cannot tell is left out, and the rest is still given.

mod answers;
mod publication;
mod subscription;

use std::time::Duration;

use futures_util::future::join_all;
use serde::{Serialize, Serializer};
use serde_json::json;
use walrace_apply::Subscription;
use walrace_distribution::Distribution;
use walrace_event::{Problem, Remedy};

use self::answers::Answers;
use self::publication::PublicationSource;
pub use self::publication::{PublicationStatus, SlotStatus};
use self::subscription::SubscriberReading;
pub use self::subscription::{SubscriptionStatus, TableStatus};
use crate::copies::CopyRates;
use crate::report_check::ReportCheck;
use crate::{Deployment, Error};

/// For each question to a server. The servers are asked at once, and then the services.
const SERVER_TIMEOUT: Duration = Duration::from_secs(4);

/// Its JSON is a documented format.
#[derive(Serialize)]
pub struct Overview {
    pub publications: Vec<PublicationStatus>,
    pub subscriptions: Vec<SubscriptionStatus>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ServiceState {
    Running,
    Retrying,
    /// By an error.
    Stopped,
    NotRunning,
    NotStarted,
    #[default]
    Unknown,
}

/// Reads the status, once or again and again.
pub struct StatusReader {
    sources: Vec<PublicationSource>,
    subscriptions: Vec<(Subscription, Distribution)>,
    /// A host that runs only one service may share the configuration, and not have the other's passwords.
    unresolved: Vec<SubscriptionStatus>,
    check: ReportCheck,
    rates: CopyRates,
}

impl Deployment {
    pub fn status_reader(&self) -> Result<StatusReader, Error> {
        let (mut subscriptions, mut unresolved) = (Vec::new(), Vec::new());
        for named in self.config.subscriptions(&[])? {
            match self.subscription(&named.name) {
                Ok(subscription) => subscriptions.push((subscription, self.distribution(&named.publication)?)),
                Err(error) => unresolved.push(SubscriptionStatus::unresolved(named, &error)),
            }
        }
        let mut sources = Vec::new();
        for distribution in self.distributions()? {
            let name = distribution.publication();
            let capture = self.config.has_publisher(name).then(|| self.capture(name)).transpose();
            sources.push(PublicationSource { distribution, capture });
        }
        if sources.is_empty() {
            return Err(Error::NothingConfigured);
        }
        let names: Vec<_> = subscriptions.iter().map(|(subscription, _)| subscription.settings.name.clone()).collect();
        let check = ReportCheck::new(self, &names);
        Ok(StatusReader { sources, subscriptions, unresolved, check, rates: CopyRates::default() })
    }
}

impl StatusReader {
    /// Asks the servers, and then the services with a tracer. A tracer is a write on the publisher, so a caller that
    /// `polls` sends one only if something seems wrong.
    pub async fn read(&mut self, polls: bool) -> Overview {
        let (mut publications, readings) = tokio::join!(
            join_all(self.sources.iter().map(PublicationSource::read)),
            join_all(self.subscriptions.iter().map(SubscriberReading::take))
        );
        let mut subscriptions: Vec<_> =
            readings.into_iter().map(|reading| reading.into_status(&publications, &mut self.rates)).collect();
        let mut asking = Vec::new();
        for (source, publication) in self.sources.iter().zip(&mut publications) {
            let readers = || subscriptions.iter().filter(|it| it.publication == publication.name);
            let is_running = publication.state == ServiceState::Running;
            let seems_well = is_running && readers().all(SubscriptionStatus::seems_well);
            if publication.has_reachable_log && !(seems_well && polls) {
                let (names, check): (Vec<_>, _) = (readers().map(|it| it.name.clone()).collect(), &self.check);
                asking.push(async move {
                    let answers = Answers::collect(&source.distribution, check, &names, is_running).await;
                    publication.add_answer(answers.capture);
                    answers.subscriptions
                });
            }
        }
        for mut answers in join_all(asking).await {
            subscriptions.iter_mut().for_each(|it| it.add_answer(answers.remove(&it.name)));
        }
        subscriptions.extend(self.unresolved.iter().cloned());
        Overview { publications, subscriptions }
    }
}

/// The answer, or else the reason for none is added to `unknown`.
fn known<T>(answer: Result<T, Problem>, server: &str, unknown: &mut Vec<String>) -> Option<T> {
    answer.map_err(|error| unknown.push(format!("{server}: {error}"))).ok()
}

/// Gives two fields: `error` has the problem as text, and `problem` as data.
fn serialize_error<S: Serializer>(error: &Option<Problem>, serializer: S) -> Result<S::Ok, S::Error> {
    let remedy =
        |Remedy { purpose, action }: &Remedy| json!({"purpose": purpose, "text": action.to_string(), "action": action});
    let data = |problem: &Problem| {
        json!({
            "code": problem.code,
            "cause": problem.cause,
            "table": problem.table,
            "lsn": problem.lsn,
            "remedies": problem.remedies.iter().map(remedy).collect::<Vec<_>>(),
        })
    };
    json!({"error": error.as_ref().map(Problem::to_string), "problem": error.as_ref().map(data)}).serialize(serializer)
}
