use std::time::Duration;

use walrace_control::Deployment;

use crate::config::parse_timeout;
use crate::failure::Failure;
use crate::terminal::say;

/// Hold a subscription, across restarts, until `walrace resume`
///
/// It returns once apply has finished its batch, and then nothing more is written to the subscriber's tables.
/// The log keeps the changes meanwhile, for as long as its retention lasts.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  walrace pause reporting")]
pub(crate) struct Arguments {
    subscription: String,
    /// Fail if apply is still writing after this long. It pauses all the same once its batch is done
    #[arg(long, default_value = "60s", value_parser = parse_timeout)]
    timeout: Duration,
}

pub(super) async fn run(
    deployment: &Deployment,
    Arguments { subscription, timeout }: Arguments,
) -> Result<(), Failure> {
    if !deployment.pause(&subscription, timeout).await? {
        return Err(Failure::Failed(format!(
            "subscription \"{subscription}\" is still writing, and will pause once its batch is done; \
             see what it waits for with: walrace status {subscription}"
        )));
    }
    say!("subscription \"{subscription}\" is paused")?;
    let overview = deployment.status_reader(std::slice::from_ref(&subscription))?.read_servers().await;
    if let Some(left) = overview.subscriptions.first().and_then(super::status::retention_left) {
        say!("the log's retention has {left}, and after that it has to be copied again")?;
    }
    Ok(say!("go on with: walrace resume {subscription}")?)
}
