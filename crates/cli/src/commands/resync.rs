use walrace_control::{Deployment, ResyncEffect};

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
    let plan = deployment.plan_resync(name, &arguments.tables).await?;
    let mut steps = vec![format!("take a new snapshot for subscription \"{name}\", on {}", plan.subscriber)];
    steps.extend(plan.tables.iter().map(|(table, effect)| match effect {
        ResyncEffect::MakeEqual => format!("make {table} equal to the publisher's, deleting rows that only the subscriber has"),
        ResyncEffect::AddAndUpdate => format!("add and update rows of {table}, deleting none"),
        ResyncEffect::OverwriteOtherSources => format!(
            "add and update rows of {table}, deleting none, but overwriting another source's row that has one of its keys"
        ),
    }));
    confirm(&steps, arguments.yes)?;
    let order = plan.run().await?;
    say!("subscription \"{name}\" will copy again")?;
    Ok(super::say_what_follows(name, &order)?)
}
