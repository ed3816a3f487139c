use walrace_apply::TableState;

use super::table_name::find;
use crate::deployment::Deployment;
use crate::failure::Failure;
use crate::terminal::{confirm, say};

/// Copy tables again, for one subscriber
///
/// Each table is compared with a new snapshot, and only the rows that differ are written, in one transaction.
/// Rows that the publisher lacks are deleted only if every operation is published, and the table has no other source.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  walrace resync reporting public.orders\n  walrace resync reporting --yes")]
pub(crate) struct Arguments {
    subscription: String,
    /// As `walrace status` names them; the schema may be left out [default: all]
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    /// Take the place of a subscription of the same name that has followed another publication or publisher
    #[arg(long, conflicts_with = "tables")]
    take_over: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub(super) async fn run(mut deployment: Deployment, arguments: Arguments) -> Result<(), Failure> {
    let subscription = deployment.subscription(&arguments.subscription)?;
    if arguments.take_over {
        let plan = [
            format!(
                "give up whatever log subscription \"{}\" has followed on {}",
                subscription.name, subscription.destination
            ),
            "copy every table again, deleting from mirrors the rows that this publisher lacks".to_owned(),
        ];
        confirm(&plan, arguments.yes)?;
        subscription.take_over().await?;
        return Ok(say!("subscription \"{}\" will copy again when apply next tries", subscription.name)?);
    }
    let known = subscription.inspect().await?.tables;
    let named: Vec<_> = arguments.tables.iter().map(|name| find(&known, name)).collect::<Result<_, _>>()?;
    let affected = if named.is_empty() { known.iter().collect() } else { named.clone() };

    let mut plan = vec![format!(
        "take a new snapshot for subscription \"{}\", on {}",
        subscription.name, subscription.destination
    )];
    let mapped = affected.iter().filter(|table| table.state != TableState::Unmapped);
    plan.extend(mapped.map(|table| match table.resync_deletes {
        true => format!("make {} equal to the publisher's, deleting rows that only the subscriber has", table.name),
        false if table.has_other_sources => {
            format!("add and update rows of {}, deleting none, but overwriting another source's row that has one of its keys", table.name)
        }
        false => format!("add and update rows of {}, deleting none", table.name),
    }));
    confirm(&plan, arguments.yes)?;
    subscription.resync(named.iter().map(|table| table.name.id).collect()).await?;
    say!("subscription \"{}\" will copy again", subscription.name)?;
    super::say_what_follows(&subscription).await
}
