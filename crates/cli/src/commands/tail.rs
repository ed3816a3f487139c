mod format;

use std::collections::VecDeque;
use std::io::{self, BufWriter, Write};
use std::ops::Range;

use walrace_distribution::{Distribution, Entry, Extent, Topic};
use walrace_event::{Body, Lsn, Offset};

use super::read;
use crate::deployment::Deployment;
use crate::failure::Failure;

/// Print a publication's log
///
/// Prints from the oldest record that Kafka has, and exits at the end. Heartbeats are left out.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  walrace tail shop --last 10 --follow\n  walrace tail shop --lsn 0/1A2B3C8\n  walrace tail shop --json | jq .after"
)]
pub(crate) struct Arguments {
    publication: String,
    /// Print only the transaction that committed at this LSN; with --follow, also all after it
    #[arg(long, conflicts_with = "last")]
    lsn: Option<Lsn>,
    /// Print only the newest row changes
    #[arg(long, short = 'n', value_name = "COUNT")]
    last: Option<usize>,
    /// Keep printing events as they come
    #[arg(long, short)]
    follow: bool,
    /// Print one JSON object for each event
    #[arg(long)]
    json: bool,
}

/// A search stops halving here, since reading this many records is faster than opening another reader.
const SHORT_STRETCH: i64 = 20_000;

pub(super) async fn run(mut deployment: Deployment, arguments: Arguments) -> Result<(), Failure> {
    let distribution = deployment.named_distribution(&arguments.publication)?;
    let extent = distribution.extent(Topic::Log).await?;
    let start = match (arguments.lsn, arguments.last) {
        (Some(lsn), _) => search(&distribution, extent, lsn).await?,
        (None, Some(count)) => start_of_last(&distribution, extent, count).await?,
        (None, None) => extent.start,
    };
    let mut found = print(&distribution, &arguments, start..extent.end, true).await?;
    // After a restore and a reset, LSNs begin again lower, and the search may have gone to the wrong generation.
    if !found && arguments.lsn.is_some() {
        found = print(&distribution, &arguments, extent.start..extent.end, false).await?;
    }
    match arguments.lsn {
        Some(lsn) if !found => Err(Failure::Failed(format!("the log has no transaction that committed at {lsn}"))),
        _ => Ok(()),
    }
}

/// Returns whether it printed anything. If LSNs are taken to be `rising`, it ends at the first beyond the one wanted.
async fn print(log: &Distribution, arguments: &Arguments, old: Range<Offset>, rising: bool) -> Result<bool, Failure> {
    let (mut reader, mut output, mut printed) = (log.browse_log(old.start), BufWriter::new(io::stdout()), false);
    loop {
        let delivery = if arguments.follow { reader.next().await? } else { read(&mut reader).await? };
        let mut done = delivery.at_end;
        for Entry { event, next, .. } in &delivery.items {
            let is_old = next.offset <= old.end;
            done |= !is_old || rising && arguments.lsn.is_some_and(|lsn| event.header.lsn > lsn);
            let wanted = match arguments.lsn {
                Some(lsn) => event.header.lsn == lsn || event.header.lsn > lsn && arguments.follow,
                None if is_old => arguments.last.is_none() || is_row_change(&event.body),
                None => arguments.follow,
            };
            if wanted && event.body != Body::Heartbeat {
                let line = if arguments.json { format::json(event) } else { format::text(event) };
                let unreadable =
                    |error| Failure::Failed(format!("cannot read the record before offset {}: {error}", next.offset));
                writeln!(output, "{}", line.map_err(unreadable)?)?;
                printed = true;
            }
        }
        output.flush()?;
        if done && !arguments.follow {
            return Ok(printed);
        }
    }
}

/// An offset at or shortly before the first record of `lsn`. Commit LSNs never fall within a generation.
async fn search(distribution: &Distribution, extent: Extent, lsn: Lsn) -> Result<Offset, Failure> {
    let (mut low, mut high) = (extent.start.0, extent.end.0);
    while high - low > SHORT_STRETCH {
        let middle = low.midpoint(high);
        let mut reader = distribution.browse_log(Offset(middle));
        let first = loop {
            let delivery = read(&mut reader).await?;
            if delivery.at_end || !delivery.items.is_empty() {
                break delivery.items.first().map(|entry| entry.event.header.lsn);
            }
        };
        if first.is_some_and(|first| first < lsn) { low = middle } else { high = middle }
    }
    Ok(Offset(low))
}

/// Looks further and further back, since most of an idle log is heartbeats.
async fn start_of_last(distribution: &Distribution, extent: Extent, count: usize) -> Result<Offset, Failure> {
    let mut reach = i64::try_from(count).unwrap_or(i64::MAX).saturating_add(1000);
    loop {
        let from = Offset(extent.end.0.saturating_sub(reach)).max(extent.start);
        let (mut reader, mut starts, mut start) = (distribution.browse_log(from), VecDeque::new(), from);
        let mut done = count == 0;
        while !done {
            let delivery = read(&mut reader).await?;
            done = delivery.at_end;
            for entry in delivery.items {
                done |= entry.next.offset > extent.end;
                if is_row_change(&entry.event.body) && entry.next.offset <= extent.end {
                    starts.push_back(start);
                    starts.drain(..starts.len().saturating_sub(count));
                }
                start = entry.next.offset;
            }
        }
        if starts.len() == count || from == extent.start {
            return Ok(starts.front().copied().unwrap_or(extent.end));
        }
        reach = reach.saturating_mul(8);
    }
}

fn is_row_change(body: &Body) -> bool {
    matches!(body, Body::Change(_) | Body::Truncate(_))
}
