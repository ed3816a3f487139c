use std::time::Duration;

use walrace_control::{Deployment, SkippedChange};

use crate::config::parse_timeout;
use crate::failure::Failure;
use crate::records::{printable, shortened};
use crate::terminal::{confirm, say};

const PAGE: usize = 1000;

/// List the changes that a subscription has passed over, or try them again
///
/// A change is tried again only if that cannot undo a later one. Those that apply leave the list.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  walrace skipped reporting\n  walrace skipped reporting --retry")]
pub(crate) struct Arguments {
    subscription: String,
    /// Apply them now, and list those that are left. Fails if any is
    #[arg(long)]
    retry: bool,
    /// How long to wait for --retry
    #[arg(long, default_value = "10m", value_parser = parse_timeout)]
    timeout: Duration,
    /// List them, and then remove them from the list for good
    #[arg(long, conflicts_with_all = ["retry", "json"])]
    clear: bool,
    /// Do not ask
    #[arg(long, short, requires = "clear")]
    yes: bool,
    /// Print one JSON object for each change, with whole values
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(deployment: &Deployment, arguments: Arguments) -> Result<(), Failure> {
    let Arguments { subscription, retry, timeout, clear, yes, json } = arguments;
    if retry && !deployment.retry_skipped(&subscription, timeout).await? {
        return Err(Failure::Failed(format!("apply is still trying after {timeout:?}; list what is left later")));
    }
    let (mut count, mut after) = (0, 0);
    loop {
        let changes = deployment.skipped(&subscription, after, PAGE).await?;
        for change in &changes {
            say!("{}", if json { serde_json::json!(change).to_string() } else { text(change) })?;
            (count, after) = (count + 1, change.id);
        }
        match count {
            _ if changes.len() == PAGE => {}
            0 if !json => return Ok(say!("no skipped change is {}", if retry { "left" } else { "recorded" })?),
            1.. if clear => {
                confirm(&[format!("forget these {count}, and leave the subscriber's rows as they are")], yes)?;
                return Ok(deployment.clear_skipped(&subscription, after).await?);
            }
            1.. if retry => {
                let remedy = format!(
                    "remove the causes and try again, or copy their tables: walrace resync {subscription} TABLE..."
                );
                return Err(Failure::Failed(format!("{count} left; {remedy}")));
            }
            _ => return Ok(()),
        }
    }
}

fn text(SkippedChange { lsn, commit_time, table, op, before, after, reason, .. }: &SkippedChange) -> String {
    let rows = [before, after].into_iter().flatten().map(|row| {
        let values = row.as_object().into_iter().flatten();
        let value = |(name, value): (&String, &serde_json::Value)| {
            format!("{name}={}", value.as_str().map_or("NULL".to_owned(), shortened))
        };
        values.map(value).collect::<Vec<_>>().join(" ")
    });
    let change = format!("{commit_time}  {lsn}  {op:<6} {table}  {}", rows.collect::<Vec<_>>().join("  ->  "));
    format!("{}\n  {}", printable(&change), printable(reason))
}
