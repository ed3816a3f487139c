//! One module for each command.

pub(crate) mod check;
pub(crate) mod completions;
pub(crate) mod cutover;
pub(crate) mod init;
pub(crate) mod mapping;
mod progress;
pub(crate) mod publication;
pub(crate) mod reset;
pub(crate) mod resume;
pub(crate) mod resync;
pub(crate) mod serve;
pub(crate) mod status;
mod table_name;
pub(crate) mod tail;
pub(crate) mod teardown;
mod tracer;
pub(crate) mod verify;
pub(crate) mod wait;

use std::fmt::Display;
use std::time::Duration;

use walrace_distribution::{Delivery, Reader};

use crate::arguments::{Arguments, Command};
use crate::config::Config;
use crate::deployment::Deployment;
use crate::failure::Failure;

pub(crate) async fn run(arguments: Arguments) -> Result<(), Failure> {
    let load = || Config::load(arguments.config.as_deref()).map(Deployment::new);
    match arguments.command {
        Command::Init(init) => init::run(arguments.config.as_deref(), init).await,
        Command::Check(arguments) => check::run(load()?, arguments).await,
        Command::Run(serving) => serve::run(load()?, serving, Some(&[]), Some(&[])).await,
        Command::Capture { publications, serving } => serve::run(load()?, serving, Some(&publications), None).await,
        Command::Apply { subscriptions, serving } => serve::run(load()?, serving, None, Some(&subscriptions)).await,
        Command::Wait(arguments) => wait::run(load()?, arguments).await,
        Command::Status(arguments) => status::run(load()?, arguments).await,
        Command::Publication(arguments) => publication::run(load()?, arguments).await,
        Command::Tail(arguments) => tail::run(load()?, arguments).await,
        Command::Mapping(arguments) => mapping::run(load()?, arguments).await,
        Command::Verify(arguments) => verify::run(load()?, arguments).await,
        Command::Cutover(arguments) => cutover::run(load()?, arguments).await,
        Command::Resume(arguments) => resume::run(load()?, arguments).await,
        Command::Resync(arguments) => resync::run(load()?, arguments).await,
        Command::Reset(arguments) => reset::run(load()?, arguments).await,
        Command::Teardown(arguments) => teardown::run(load()?, arguments).await,
        Command::Completions(arguments) => completions::run(&arguments),
    }
}

/// After an order, which waits in the subscriber for whichever instance holds the lease.
async fn say_what_follows(subscription: &walrace_apply::Subscription) -> Result<(), Failure> {
    match subscription.status().await?.running {
        true => Ok(crate::terminal::say!("follow it with: walrace wait {}", subscription.name)?),
        false => Ok(crate::terminal::say!("apply is not running, so that happens when it starts")?),
    }
}

/// A server's answer, or why there is none.
async fn within<T>(limit: Duration, question: impl Future<Output = Result<T, impl Display>>) -> Result<T, String> {
    match tokio::time::timeout(limit, question).await {
        Ok(answer) => answer.map_err(|error| error.to_string()),
        Err(_) => Err(format!("no answer in {limit:?}")),
    }
}

/// A reader by itself would wait for ever for brokers that have gone.
async fn read<T: Send + 'static>(reader: &mut Reader<T>) -> Result<Delivery<T>, Failure> {
    within(Duration::from_secs(30), reader.next())
        .await
        .map_err(|why| Failure::Failed(format!("cannot read the log: {why}")))
}
