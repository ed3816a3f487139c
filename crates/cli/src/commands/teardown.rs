use walrace_control::{Deployment, Removal, TeardownResult};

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

pub(super) async fn run(deployment: &Deployment, arguments: Arguments) -> Result<(), Failure> {
    let [publications, subscriptions] = [&arguments.publications, &arguments.subscriptions]
        .map(|names| (arguments.all || !names.is_empty()).then_some(names.as_slice()));
    let plan = deployment.plan_teardown(publications, subscriptions)?;
    let step = |removal| match removal {
        Removal::Slot { name, publisher } => format!("drop the slot {name} on {publisher}"),
        Removal::Topics(topics) => format!("delete the topics {}", topics.join(", ")),
        Removal::Bookkeeping { subscription, subscriber } => {
            format!("remove the position of subscription \"{subscription}\" from {subscriber}")
        }
    };
    confirm(&plan.removals().into_iter().map(step).collect::<Vec<_>>(), arguments.yes)?;

    let TeardownResult { removed, failures } = plan.run().await?;
    // The exit status tells of the failures even if the output is closed.
    _ = removed.iter().try_for_each(|removal| match removal {
        Removal::Slot { name, .. } => say!("dropped the slot {name}"),
        Removal::Topics(topics) => topics.iter().try_for_each(|topic| say!("deleted the topic {topic}")),
        Removal::Bookkeeping { subscription, .. } => say!("removed subscription \"{subscription}\""),
    });
    if failures.is_empty() {
        return Ok(());
    }
    let failures: String = failures.iter().map(|failure| format!("{failure}\n  ")).collect();
    Err(Failure::Failed(failures + "run it again to finish"))
}
