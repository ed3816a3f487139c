use walrace_distribution::control::Message;

use crate::deployment::Deployment;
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
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub(super) async fn run(mut deployment: Deployment, arguments: Arguments) -> Result<(), Failure> {
    let distribution = deployment.named_distribution(&arguments.publication)?;
    let plan = [
        format!("replace the slot {}, giving up the changes that it has not yet delivered", distribution.slot()),
        "begin a new generation of the log, which other Kafka consumers will see as a gap".to_owned(),
        "have every subscription make its mirrors equal to the publisher, deleting rows that only the subscriber has"
            .to_owned(),
    ];
    confirm(&plan, arguments.yes)?;
    let generation = distribution.request_reset(None).await?;
    let sender = distribution.control_sender()?;
    sender.post(&Message::Reset);
    sender.flush().await?;
    say!("capture will begin generation {generation} now, or when it next starts\nfollow it with: walrace wait")?;
    Ok(())
}
