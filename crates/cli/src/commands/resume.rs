use walrace_control::Deployment;
use walrace_event::Lsn;

use crate::failure::Failure;
use crate::terminal::say;

/// Try a stopped subscription, or its failed tables, again
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  walrace resume reporting\n  walrace resume reporting --skip 0/1A2B3C8")]
pub(crate) struct Arguments {
    subscription: String,
    /// Pass over the transaction that it stopped at, and keep its changes in walrace.skipped
    #[arg(long, value_name = "LSN")]
    skip: Option<Lsn>,
}

pub(super) async fn run(deployment: &Deployment, Arguments { subscription, skip }: Arguments) -> Result<(), Failure> {
    let order = deployment.resume(&subscription, skip).await?;
    let skipping = skip.map(|lsn| format!(", skipping transaction {lsn}")).unwrap_or_default();
    say!("subscription \"{subscription}\" will try again{skipping}")?;
    Ok(super::say_what_follows(&subscription, &order)?)
}
