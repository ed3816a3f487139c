mod reverse;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use walrace_control::{Cutover, CutoverOptions, Deployment};

use super::progress;
use crate::config::{Config, parse_timeout};
use crate::failure::Failure;
use crate::terminal::say;

/// Make a subscriber ready to take the application's writes
///
/// Stop the application's writes first. This waits until everything has arrived, watches the log to see that the
/// published tables are quiet, and then advances the subscriber's sequences or auto-increment counters.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  walrace cutover new_primary")]
pub(crate) struct Arguments {
    subscription: String,
    /// How long the published tables must see no write
    #[arg(long, default_value = "2s", value_parser = parse_timeout)]
    quiet: Duration,
    /// How long to wait for the subscriber to catch up
    #[arg(long, default_value = "10m", value_parser = parse_timeout)]
    timeout: Duration,
    /// Go on though the subscriber lacks something of the publisher's schema, or has it otherwise
    #[arg(long)]
    accept_schema: bool,
    /// Also end the subscription, begin capturing the new primary for the old one, and write walrace.reverse.toml
    #[arg(long)]
    reverse: bool,
}

pub(super) async fn run(config: Arc<Config>, path: Option<&Path>, arguments: Arguments) -> Result<(), Failure> {
    if arguments.reverse {
        return reverse::run(config, path, &arguments).await;
    }
    let name = &arguments.subscription;
    let Cutover { subscriber, counters, uncarried } = cut_over(&Deployment::new(config), &arguments).await?;
    counters.iter().chain(&uncarried).try_for_each(|line| say!("{line}"))?;
    Ok(say!("subscription \"{name}\" has caught up, and {subscriber} can take writes")?)
}

async fn cut_over(deployment: &Deployment, arguments: &Arguments) -> Result<Cutover, Failure> {
    let name = &arguments.subscription;
    let Arguments { quiet, timeout, accept_schema, .. } = *arguments;
    let cutover = deployment.cutover(name, CutoverOptions { quiet, timeout, accepts_schema: accept_schema });
    Ok(progress::shown_during(cutover, deployment, std::slice::from_ref(name), None).await?)
}
