use std::time::Duration;

use walrace_apply::TableState;
use walrace_capture::Capture;
use walrace_distribution::{Distribution, Topic};
use walrace_event::{Body, Offset};

use super::read;
use super::tracer::catch_up;
use crate::config::parse_timeout;
use crate::deployment::Deployment;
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
}

pub(super) async fn run(mut deployment: Deployment, arguments: Arguments) -> Result<(), Failure> {
    let subscription = deployment.database_subscription(&arguments.subscription)?;
    let capture = deployment.capture_of(&subscription)?;
    let (names, distribution) = ([subscription.name.clone()], &subscription.distribution);
    subscription.inspect().await?;

    require_no_writer(&capture).await?;
    catch_up(&mut deployment, &names, arguments.timeout).await?;
    let quiet_since = distribution.extent(Topic::Log).await?.end;
    tokio::time::sleep(arguments.quiet).await;
    let sequences = capture.sequences().await?;
    // A writer that is open now shows here, and one that has committed shows in the log before the next tracer.
    require_no_writer(&capture).await?;
    catch_up(&mut deployment, &names, arguments.timeout).await?;
    require_no_change(distribution, quiet_since).await?;
    if subscription.inspect().await?.tables.iter().all(|table| table.state != TableState::Live) {
        return Err(Failure::Failed(format!(
            "subscription \"{}\" has fed no table of {}",
            subscription.name, subscription.destination
        )));
    }

    for line in subscription.advance_counters(sequences).await? {
        say!("{line}")?;
    }
    Ok(say!(
        "subscription \"{}\" has every change, and {} can take writes",
        subscription.name,
        subscription.destination
    )?)
}

async fn require_no_writer(capture: &Capture) -> Result<(), Failure> {
    capture.tables_being_written().await?.first().map_or(Ok(()), |table| Err(still_written(&table.to_string())))
}

async fn require_no_change(distribution: &Distribution, since: Offset) -> Result<(), Failure> {
    let mut reader = distribution.browse_log(since);
    loop {
        let delivery = read(&mut reader).await?;
        for entry in delivery.items {
            let table = match entry.event.body {
                Body::Change(change) => change.table_name().ok(),
                Body::Truncate(tables) => tables.into_iter().next(),
                _ => continue,
            };
            return Err(still_written(&table.map_or("a published table".to_owned(), |table| table.to_string())));
        }
        if delivery.at_end {
            return Ok(());
        }
    }
}

fn still_written(table: &str) -> Failure {
    Failure::Failed(format!(
        "{table} is still being written on the publisher; stop the application's writes, and run it again"
    ))
}
