use walrace_apply::TableState;

use super::table_name::find;
use crate::deployment::Deployment;
use crate::failure::Failure;
use crate::terminal::{confirm, say};

/// Copy tables again, for one subscriber
///
/// Each table is compared with a new snapshot, and only the rows that differ are written, in one transaction.
/// Rows that the publisher lacks are deleted only if the publication publishes every operation.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  walrace resync reporting public.orders\n  walrace resync reporting --yes")]
pub(crate) struct Arguments {
    subscription: String,
    /// As `walrace status` names them; the schema may be left out [default: all]
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub(super) async fn run(mut deployment: Deployment, arguments: Arguments) -> Result<(), Failure> {
    let subscription = deployment.subscription(&arguments.subscription)?;
    let known = subscription.status().await?.tables;
    let named: Vec<_> = arguments.tables.iter().map(|name| find(&known, name)).collect::<Result<_, _>>()?;
    let affected = if named.is_empty() { known.iter().collect() } else { named.clone() };

    let mut plan = vec![format!(
        "take a new snapshot for subscription \"{}\", on {}",
        subscription.name, subscription.destination
    )];
    let mapped = affected.iter().filter(|table| table.state != TableState::Unmapped);
    plan.extend(mapped.map(|table| match table.resync_deletes {
        true => format!("make {} equal to the publisher's, deleting rows that only the subscriber has", table.name),
        false => format!("add and update rows of {}, deleting none", table.name),
    }));
    confirm(&plan, arguments.yes)?;
    subscription.resync(named.iter().map(|table| table.name.id).collect()).await?;
    say!("subscription \"{}\" will copy again", subscription.name)?;
    super::say_what_follows(&subscription).await
}
