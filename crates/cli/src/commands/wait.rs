use std::time::Duration;

use serde_json::json;
use walrace_control::Deployment;

use super::progress;
use crate::config::parse_timeout;
use crate::failure::Failure;
use crate::terminal::say;

/// Wait until all that is committed now has been applied, and every table is live
///
/// Sends a tracer through the publisher, the log and each subscription, and prints how long each hop took.
/// It needs only the log, and is safe to call while the services start or restart. On a terminal it also asks
/// the subscribers for the progress of their copies.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  walrace wait\n  walrace wait reporting --timeout 10m")]
pub(crate) struct Arguments {
    /// [default: all in the configuration]
    #[arg(value_name = "SUBSCRIPTION")]
    subscriptions: Vec<String>,
    /// Fail after this long
    #[arg(long, default_value = "60s", value_parser = parse_timeout)]
    timeout: Duration,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(deployment: &Deployment, arguments: Arguments) -> Result<(), Failure> {
    let names = &arguments.subscriptions;
    let arrived = progress::shown_during(deployment.wait(names, arguments.timeout), deployment, names, None).await?;
    let mut times = arrived.iter().map(|it| (&it.subscription, it.capture.as_millis(), it.apply.as_millis()));
    if arguments.json {
        let object = |(name, capture, apply)| json!({"name": name, "total_ms": capture + apply, "capture_ms": capture, "apply_ms": apply});
        return Ok(say!("{}", json!({"subscriptions": times.map(object).collect::<Vec<_>>()}))?);
    }
    Ok(times.try_for_each(|(name, capture, apply)| {
        say!("{name}: caught up in {} ms (capture {capture} ms, apply {apply} ms)", capture + apply)
    })?)
}
