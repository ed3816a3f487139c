use walrace_control::Deployment;

use crate::failure::Failure;
use crate::terminal::{confirm, say};

/// Start a publication's log afresh, after broken history
///
/// Capture replaces the slot and begins a new generation. Each subscription then reconciles its mirrors with a new
/// snapshot, in place. A table that is no mirror waits for `walrace resync`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  walrace reset shop")]
pub(crate) struct Arguments {
    publication: String,
    /// Give the topics to this publisher, though they belong to another cluster or database
    #[arg(long)]
    take_over: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub(super) async fn run(deployment: &Deployment, arguments: Arguments) -> Result<(), Failure> {
    let plan = deployment.plan_reset(&arguments.publication, arguments.take_over).await?;
    let mut steps = vec![
        format!("replace the slot {}, giving up the changes that it has not yet delivered", plan.slot),
        "begin a new generation of the log, which its other readers will see as a gap".to_owned(),
        "have every subscription make its mirrors equal to the publisher, deleting rows that only the subscriber has"
            .to_owned(),
    ];
    if let (Some(from), Some(to)) = (&plan.owner, &plan.new_owner) {
        steps.push(format!("take the topics from {from}, and give them to {to}"));
    }
    confirm(&steps, arguments.yes)?;
    let generation = plan.run().await?;
    Ok(say!("capture will begin generation {generation} now, or when it next starts\nfollow it with: walrace wait")?)
}
