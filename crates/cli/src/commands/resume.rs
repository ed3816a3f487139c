use walrace_control::{Deployment, Skipping};
use walrace_event::{Lsn, Sequence};

use crate::failure::Failure;
use crate::terminal::say;

/// End a pause, or try a stopped subscription or its failed tables again
#[derive(clap::Args)]
#[command(after_help = "Examples:
  walrace resume reporting
  walrace resume reporting --skip 0/1A2B3C8
  walrace resume reporting --skip 0/1A2B3C8 --record 5120")]
pub(crate) struct Arguments {
    subscription: String,
    /// Pass over the transaction that it stopped at, and keep its changes for `walrace skipped`
    #[arg(long, value_name = "LSN")]
    skip: Option<Lsn>,
    /// Pass over only the row's change that the stop names, and apply the rest of the transaction
    #[arg(long, value_name = "NUMBER", requires = "skip")]
    record: Option<i64>,
}

pub(super) async fn run(deployment: &Deployment, arguments: Arguments) -> Result<(), Failure> {
    let Arguments { subscription, skip, record } = arguments;
    let order =
        deployment.resume(&subscription, skip.map(|lsn| Skipping { lsn, record: record.map(Sequence) })).await?;
    let what = match (skip, record) {
        (Some(lsn), Some(record)) => format!("try again, skipping record {record} of transaction {lsn}"),
        (Some(lsn), None) => format!("try again, skipping transaction {lsn}"),
        (None, _) if order.was_paused => "go on".to_owned(),
        (None, _) => "try again".to_owned(),
    };
    say!("subscription \"{subscription}\" will {what}")?;
    Ok(super::say_what_follows(&subscription, &order)?)
}
