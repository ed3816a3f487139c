use walrace_capture::Capture;
use walrace_distribution::control::Message;
use walrace_distribution::{Distribution, Error, Owner};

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
    /// Give the topics to this publisher, though they belong to another cluster or database
    #[arg(long)]
    take_over: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub(super) async fn run(mut deployment: Deployment, arguments: Arguments) -> Result<(), Failure> {
    let distribution = deployment.named_distribution(&arguments.publication)?;
    let (earlier, mut heir) = (owner_of(&distribution).await?, None);
    if arguments.take_over {
        heir = Some(take_over(&deployment.observer(&arguments.publication)?, earlier.as_ref()).await?);
    } else if let Some(owner) = earlier.as_ref().filter(|_| deployment.config.has_publisher()) {
        require_owner(&deployment.observer(&arguments.publication)?, owner).await?;
    }
    let mut plan = vec![
        format!("replace the slot {}, giving up the changes that it has not yet delivered", distribution.slot()),
        "begin a new generation of the log, which other Kafka consumers will see as a gap".to_owned(),
        "have every subscription make its mirrors equal to the publisher, deleting rows that only the subscriber has"
            .to_owned(),
    ];
    plan.extend(
        earlier.zip(heir.as_ref()).map(|(from, to)| format!("take the topics from {from}, and give them to {to}")),
    );
    confirm(&plan, arguments.yes)?;
    let generation = distribution.request_reset(heir).await?;
    let sender = distribution.control_sender()?;
    sender.post(&Message::Reset);
    sender.flush().await?;
    say!("capture will begin generation {generation} now, or when it next starts\nfollow it with: walrace wait")?;
    Ok(())
}

/// Topics that are missing or damaged have none.
pub(super) async fn owner_of(distribution: &Distribution) -> Result<Option<Owner>, Error> {
    match distribution.read_state().await {
        Err(Error::NoTopic { .. } | Error::Record { .. }) => Ok(None),
        state => Ok(state?.owner()),
    }
}

/// A publisher that is down is given the benefit of the doubt at the owner's own address. Capture looks again.
async fn require_owner(capture: &Capture, owner: &Owner) -> Result<(), Failure> {
    match capture.require_owner(owner).await {
        Err(walrace_capture::Error::Publisher(_)) if owner.address == capture.publisher.to_string() => Ok(()),
        required => Ok(required?),
    }
}

async fn take_over(capture: &Capture, earlier: Option<&Owner>) -> Result<Owner, Failure> {
    if let Some(owner) = earlier
        && capture.require_owner(owner).await.is_err()
        && capture.is_log_written().await?
    {
        return Err(Failure::Failed(format!("the topics belong to {owner}, whose capture is running: stop it first")));
    }
    Ok(capture.as_owner(earlier).await?)
}
