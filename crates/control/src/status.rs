//! The state of every hop. What a server cannot tell is left out, and the rest is still given.

pub(crate) mod accounts;
mod answers;
mod json;
mod publication;
mod subscription;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use walrace_apply::Subscription;
use walrace_distribution::Distribution;
use walrace_event::Problem;

use self::accounts::{Account, Want};
use self::answers::Answers;
pub use self::json::problem as problem_as_json;
use self::publication::PublicationSource;
pub use self::publication::{PublicationStatus, SlotStatus};
use self::subscription::SubscriberReading;
pub use self::subscription::{LastVerification, SubscriptionStatus, TableStatus};
use crate::copies::CopyRates;
use crate::deployment::ServiceName;
use crate::hosted::{Detail, Hosted};
use crate::report_check::ReportCheck;
use crate::{Deployment, Error};

/// For each question to a server. The servers are asked at once, and then the services.
const SERVER_TIMEOUT: Duration = Duration::from_secs(4);

/// Its JSON is a documented format.
#[derive(Serialize)]
pub struct Overview {
    pub publications: Vec<PublicationStatus>,
    pub subscriptions: Vec<SubscriptionStatus>,
    /// Of the subscriptions for which it was asked, if their applies gave it.
    #[serde(skip)]
    pub details: BTreeMap<String, Detail>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ServiceState {
    Running,
    Retrying,
    /// By an error.
    Stopped,
    Paused,
    NotRunning,
    NotStarted,
    #[default]
    #[serde(other)]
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
    /// The services that need not be asked through the log.
    pub(crate) hosted: Hosted,
    pub(crate) in_detail: BTreeSet<String>,
}

impl Deployment {
    /// For the subscriptions named and their publications, or for everything.
    pub fn status_reader(&self, names: &[String]) -> Result<StatusReader, Error> {
        let chosen = self.config.subscriptions(names)?;
        let mut distributions = self.distributions()?;
        distributions.retain(|log| names.is_empty() || chosen.iter().any(|it| it.publication == log.publication()));
        if distributions.is_empty() {
            return Err(Error::NothingConfigured);
        }
        let mut reader = self.reader_of(distributions);
        for named in chosen {
            match self.subscription(&named.name) {
                Ok(subscription) => reader.subscriptions.push((subscription, self.distribution(&named.publication)?)),
                Err(error) => reader.unresolved.push(SubscriptionStatus::unresolved(named, &error)),
            }
        }
        let names: Vec<_> = reader.subscriptions.iter().map(|(it, _)| it.settings.name.clone()).collect();
        Ok(StatusReader { check: ReportCheck::new(self, &names), ..reader })
    }

    /// For these publications, and no subscription.
    pub(crate) fn reader_of(&self, distributions: Vec<Distribution>) -> StatusReader {
        let source = |distribution: Distribution| {
            let name = distribution.publication();
            let capture = self.config.has_publisher(name).then(|| self.capture(name)).transpose();
            PublicationSource { distribution, capture }
        };
        StatusReader {
            sources: distributions.into_iter().map(source).collect(),
            subscriptions: Vec::new(),
            unresolved: Vec::new(),
            check: ReportCheck::new(self, &[]),
            rates: CopyRates::default(),
            hosted: Hosted::default(),
            in_detail: BTreeSet::new(),
        }
    }
}

impl StatusReader {
    /// Asks the servers, and then the services. One way to ask those is a tracer, which is a write on the publisher, so a
    /// caller that `polls` sends one only if something seems wrong.
    pub async fn read(&mut self, polls: bool) -> Overview {
        let mut overview = self.read_servers().await;
        let hearing = self.sources.iter().zip(&overview.publications).map(async |(source, publication)| {
            let (log, all) = (&source.distribution, overview.subscriptions.iter());
            let readers: Vec<_> = all.filter(|it| it.publication == publication.name).collect();
            tokio::join!(self.accounts(log, publication, &readers), self.answers(log, publication, &readers, polls))
        });
        let heard = join_all(hearing).await;
        for (publication, (mut accounts, mut answers)) in overview.publications.iter_mut().zip(heard) {
            publication.add_account(
                accounts
                    .remove(&ServiceName::Publication(publication.name.clone()))
                    .map(|it| (it.activity, it.publication)),
            );
            publication.add_answer(answers.capture);
            for subscription in overview.subscriptions.iter_mut().filter(|it| it.publication == publication.name) {
                let name = subscription.name.clone();
                if let Some(Account { mut activity, subscription: seen, .. }) =
                    accounts.remove(&ServiceName::Subscription(name.clone()))
                {
                    overview.details.extend(activity.detail.take().map(|detail| (name.clone(), detail)));
                    subscription.add_account(&activity, seen, publication);
                } else if !subscription.is_resolved && publication.has_reachable_log {
                    subscription.unknown.push("apply: it does not answer, and may be down".to_owned());
                }
                subscription.add_answer(answers.subscriptions.remove(&name));
                subscription.verifying |= self.hosted.is_verifying(&name);
            }
        }
        overview
    }

    /// Only what the publishers, the log and the subscribers show.
    pub async fn read_servers(&mut self) -> Overview {
        let (publications, readings) = tokio::join!(
            join_all(self.sources.iter().map(PublicationSource::read)),
            join_all(self.subscriptions.iter().map(SubscriberReading::take))
        );
        let read = readings.into_iter().map(|reading| reading.into_status(&publications, &mut self.rates));
        let subscriptions = read.chain(self.unresolved.iter().cloned()).collect();
        Overview { publications, subscriptions, details: BTreeMap::new() }
    }

    async fn accounts(
        &self,
        log: &Distribution,
        publication: &PublicationStatus,
        readers: &[&SubscriptionStatus],
    ) -> BTreeMap<ServiceName, Account> {
        let is_hidden = !publication.has_seen_publisher && publication.state != ServiceState::NotStarted;
        let capture = (is_hidden || publication.state == ServiceState::Running).then(|| Want {
            service: ServiceName::Publication(publication.name.clone()),
            status: is_hidden,
            detail: false,
        });
        let applies = readers.iter().filter(|it| it.is_leased || it.state == ServiceState::Unknown).map(|it| Want {
            service: ServiceName::Subscription(it.name.clone()),
            status: it.state == ServiceState::Unknown,
            detail: self.in_detail.contains(&it.name),
        });
        let (mut accounts, mut wants) = (BTreeMap::new(), Vec::new());
        for want in capture.into_iter().chain(applies) {
            let Some(activity) = self.hosted.activity(&want.service, want.detail) else {
                wants.push(want);
                continue;
            };
            let account = Account { service: want.service.clone(), activity, publication: None, subscription: None };
            accounts.insert(want.service, account);
        }
        if publication.has_reachable_log && !wants.is_empty() {
            let is_ours = |account: &Account| {
                let name = if let ServiceName::Subscription(name) = &account.service { Some(&**name) } else { None };
                self.check.is_our_address(&publication.name, name, Some(&account.activity.server))
            };
            accounts.extend(accounts::collect(log, wants, is_ours).await);
        }
        accounts
    }

    async fn answers(
        &self,
        log: &Distribution,
        publication: &PublicationStatus,
        readers: &[&SubscriptionStatus],
        polls: bool,
    ) -> Answers {
        let resolved = || readers.iter().filter(|it| it.is_resolved);
        let is_running = publication.state == ServiceState::Running;
        if !publication.has_reachable_log || polls && is_running && resolved().all(|it| it.is_explained()) {
            return Answers::default();
        }
        let names: Vec<_> =
            resolved().filter(|it| it.state != ServiceState::Paused).map(|it| it.name.clone()).collect();
        Answers::collect(log, &self.check, &names, is_running).await
    }
}

/// The answer, or else the reason for none is added to `unknown`.
fn known<T>(answer: Result<T, Problem>, server: &str, unknown: &mut Vec<String>) -> Option<T> {
    answer.map_err(|error| unknown.push(format!("{server}: {error}"))).ok()
}
