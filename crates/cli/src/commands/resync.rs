use walrace_control::Deployment;

use crate::failure::Failure;
use crate::terminal::{confirm, say};

/// Copy tables again, for one subscriber
///
/// Each table is compared with a new snapshot, and only the rows that differ are written, in one transaction.
/// Rows that the publisher lacks are deleted only if every operation is published, and the table has no other source.
/// A topic gets every row again, and then tombstones.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  walrace resync reporting public.orders\n  walrace resync reporting --yes\n  walrace resync events orders --where 'id > 1000'"
)]
pub(crate) struct Arguments {
    subscription: String,
    /// As `walrace status` names them; the schema may be left out [default: all]
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    /// For a Kafka subscriber: send only the rows that meet this condition, written as a mapping's `where`
    #[arg(long = "where", value_name = "CONDITION", requires = "tables")]
    only_where: Option<String>,
    /// Take the place of a subscription of the same name that has followed another publication or publisher
    #[arg(long, conflicts_with = "tables")]
    take_over: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub(super) async fn run(deployment: &Deployment, arguments: Arguments) -> Result<(), Failure> {
    let name = &arguments.subscription;
    if arguments.take_over {
        let plan = deployment.plan_take_over(name)?;
        let steps = [
            format!("give up whatever log subscription \"{name}\" has followed on {}", plan.subscriber),
            "copy every table again, deleting from mirrors the rows that this publisher lacks".to_owned(),
        ];
        confirm(&steps, arguments.yes)?;
        plan.run().await?;
        return Ok(say!("subscription \"{name}\" will copy again when apply next tries")?);
    }
    let plan = deployment.plan_resync(name, &arguments.tables, arguments.only_where).await?;
    confirm(&plan.steps(), arguments.yes)?;
    let order = plan.run().await?;
    say!("subscription \"{name}\" will copy again")?;
    if order.was_paused {
        return Ok(say!("it is paused, so that happens after: walrace resume {name}")?);
    }
    Ok(super::say_what_follows(name, &order)?)
}
