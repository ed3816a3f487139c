use walrace_capture::{Capture, Slot};
use walrace_distribution::Topic;

use super::reset::owner_of;
use crate::deployment::Deployment;
use crate::failure::Failure;
use crate::terminal::{confirm, say};

/// Remove slots, topics and bookkeeping; never a table's rows, or a publication
///
/// Stop the services first. Topics stay if [kafka.topics] create is off.
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("scope").required(true).multiple(true)))]
#[command(after_help = "Examples:\n  walrace teardown --subscription reporting\n  walrace teardown --all --yes")]
pub(crate) struct Arguments {
    /// Everything in the configuration
    #[arg(long, group = "scope", conflicts_with_all = ["publications", "subscriptions"])]
    all: bool,
    /// This publication's slot and topics
    #[arg(long = "publication", group = "scope", value_name = "NAME")]
    publications: Vec<String>,
    /// This subscription's bookkeeping on its subscriber
    #[arg(long = "subscription", group = "scope", value_name = "NAME")]
    subscriptions: Vec<String>,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub(super) async fn run(mut deployment: Deployment, arguments: Arguments) -> Result<(), Failure> {
    let wanted = |names: &[String]| arguments.all || !names.is_empty();
    let captures =
        if wanted(&arguments.publications) { deployment.captures(&arguments.publications)? } else { Vec::new() };
    let subscriptions = if wanted(&arguments.subscriptions) {
        deployment.unmapped_subscriptions(&arguments.subscriptions)?
    } else {
        Vec::new()
    };

    let mut plan = Vec::new();
    for capture in &captures {
        let distribution = &capture.distribution;
        plan.push(format!("drop the slot {} on {}", distribution.slot(), capture.publisher));
        if distribution.creates_topics() {
            plan.push(format!("delete the topics {}", Topic::ALL.map(|topic| distribution.topic(topic)).join(", ")));
        }
    }
    plan.extend(
        subscriptions
            .iter()
            .map(|s| format!("remove the position of subscription \"{}\" from {}", s.name, s.destination)),
    );
    confirm(&plan, arguments.yes)?;

    // A server that is down shows below. It must not keep a slot alive that fills the publisher's disk.
    for capture in &captures {
        if let Ok(Some(Slot { holder: Some(_), ours: true, .. })) =
            settled(async || capture.slot().await, |slot| slot.as_ref().is_none_or(|slot| slot.holder.is_none())).await
        {
            return Err(Failure::Failed(format!(
                "capture of \"{}\" is running: stop it first",
                capture.distribution.publication()
            )));
        }
    }
    for subscription in &subscriptions {
        if settled(async || subscription.status().await, |status| !status.running)
            .await
            .is_ok_and(|status| status.running)
        {
            return Err(Failure::Failed(format!(
                "subscription \"{}\" is running: stop apply first",
                subscription.name
            )));
        }
    }

    // Whose the bookkeeping is can be told only while the topics are there.
    let (mut failures, mut ours) = (Vec::new(), Vec::new());
    for subscription in &subscriptions {
        match subscription.inspect().await {
            Err(walrace_apply::Error::Foreign(problem)) => {
                failures.push(format!("left subscription \"{}\": {problem}", subscription.name))
            }
            _ => ours.push(subscription),
        }
    }

    // A closed output must not leave the work half done.
    for capture in &captures {
        match capture.drop_slot().await {
            Ok(dropped) => _ = dropped.then(|| say!("dropped the slot {}", capture.distribution.slot())),
            Err(error) => {
                failures.push(error.to_string());
                continue;
            }
        }
        match delete_topics(capture).await {
            Ok(topics) => _ = topics.iter().try_for_each(|topic| say!("deleted the topic {topic}")),
            Err(error) => failures.push(error.to_string()),
        }
    }
    for subscription in ours {
        match subscription.teardown().await {
            Ok(()) => _ = say!("removed subscription \"{}\"", subscription.name),
            Err(error) => failures.push(error.to_string()),
        }
    }
    if failures.is_empty() {
        Ok(())
    } else {
        Err(Failure::Failed(format!("{}\n  run it again to finish", failures.join("\n  "))))
    }
}

async fn delete_topics(capture: &Capture) -> Result<Vec<String>, walrace_capture::Error> {
    if capture.distribution.creates_topics()
        && let Some(owner) = owner_of(&capture.distribution).await?
    {
        capture.require_owner(&owner).await?;
    }
    Ok(capture.distribution.delete().await?)
}

/// A server takes a moment to notice that a service which was just stopped has gone.
async fn settled<T, E>(look: impl AsyncFn() -> Result<T, E>, is_settled: impl Fn(&T) -> bool) -> Result<T, E> {
    for _ in 0..20 {
        match look().await {
            Ok(found) if !is_settled(&found) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
            seen => return seen,
        }
    }
    look().await
}
