use walrace_control::{Deployment, ResyncEffect};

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
    let mut steps = vec![format!("take a new snapshot for subscription \"{name}\", on {}", plan.subscriber)];
    steps.extend(plan.tables.iter().map(|(table, effect)| match effect {
        ResyncEffect::MakeEqual => format!("make {table} equal to the publisher's, deleting rows that only the subscriber has"),
        ResyncEffect::AddAndUpdate => format!("add and update rows of {table}, deleting none"),
        ResyncEffect::Send { with_tombstones: true } => {
            format!("send the rows of {table}, and if its topic may be read, tombstones for keys that the publisher lacks")
        }
        ResyncEffect::Send { with_tombstones: false } => format!("send the rows of {table}, deleting none"),
        ResyncEffect::SendSome => format!("send the rows of {table} that meet the condition, deleting none"),
        ResyncEffect::Events { are_repeated: true } => format!("send every row of the outbox {table} as an event again"),
        ResyncEffect::Events { are_repeated: false } => format!("send no row of the outbox {table} again, as it is not named"),
        ResyncEffect::OverwriteOtherSources => format!(
            "add and update rows of {table}, deleting none, but overwriting another source's row that has one of its keys"
        ),
    }));
    confirm(&steps, arguments.yes)?;
    let order = plan.run().await?;
    say!("subscription \"{name}\" will copy again")?;
    Ok(super::say_what_follows(name, &order)?)
}
