//! One module for each command.

pub(crate) mod reset;
pub(crate) mod resume;
pub(crate) mod resync;
mod serve;
pub(crate) mod tail;
pub(crate) mod teardown;
pub(crate) mod wait;

use crate::arguments::{Arguments, Command};
use crate::config::Config;
use crate::deployment::Deployment;
use crate::failure::Failure;

pub(crate) async fn run(arguments: Arguments) -> Result<(), Failure> {
    let load = || Config::load(arguments.config.as_deref()).map(Deployment::new);
    match arguments.command {
        Command::Run => serve::run(load()?, Some(&[]), Some(&[])).await,
        Command::Capture { publications } => serve::run(load()?, Some(&publications), None).await,
        Command::Apply { subscriptions } => serve::run(load()?, None, Some(&subscriptions)).await,
        Command::Wait(arguments) => wait::run(load()?, arguments).await,
        Command::Tail(arguments) => tail::run(load()?, arguments).await,
        Command::Resume(arguments) => resume::run(load()?, arguments).await,
        Command::Resync(arguments) => resync::run(load()?, arguments).await,
        Command::Reset(arguments) => reset::run(load()?, arguments).await,
        Command::Teardown(arguments) => teardown::run(load()?, arguments).await,
    }
}

/// After an order, which waits in the subscriber for whichever instance holds the lease.
async fn say_what_follows(subscription: &walrace_apply::Subscription) -> Result<(), Failure> {
    match subscription.status().await?.running {
        true => Ok(crate::terminal::say!("follow it with: walrace wait {}", subscription.name)?),
        false => Ok(crate::terminal::say!("apply is not running, so that happens when it starts")?),
    }
}
