use std::io::{self, BufWriter, Write};

use walrace_control::{Deployment, TailFrom};
use walrace_event::Lsn;

use crate::failure::Failure;
use crate::records;

/// Print a publication's log
///
/// Prints from the oldest record that the log has, and exits at the end. Heartbeats are left out.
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

pub(super) async fn run(deployment: &Deployment, arguments: Arguments) -> Result<(), Failure> {
    let from = arguments.lsn.map(TailFrom::Lsn).or(arguments.last.map(TailFrom::Last)).unwrap_or(TailFrom::Oldest);
    let mut tail = deployment.tail(&arguments.publication, from, arguments.follow).await?;
    let (mut output, mut printed) = (BufWriter::new(io::stdout()), false);
    while let Some(entries) = tail.next().await? {
        for entry in entries {
            let line = if arguments.json { records::json(&entry.event) } else { records::text(&entry.event) };
            let offset = entry.next.offset;
            let unreadable = |error| Failure::Failed(format!("cannot read the record before offset {offset}: {error}"));
            writeln!(output, "{}", line.map_err(unreadable)?)?;
            printed = true;
        }
        output.flush()?;
    }
    match arguments.lsn {
        Some(lsn) if !printed => Err(Failure::Failed(format!("the log has no transaction that committed at {lsn}"))),
        _ => Ok(()),
    }
}
