mod report;

use std::time::Duration;

use indicatif::HumanCount;
use walrace_apply::{Subscription, TableState, TableStatus, Verdict};
use walrace_event::TableId;

use self::report::{Report, differs};
use super::table_name::find;
use super::tracer::catch_up;
use crate::config::parse_timeout;
use crate::deployment::Deployment;
use crate::failure::Failure;
use crate::terminal::Screen;

/// How long to wait for an apply that is not running yet.
const STARTING: Duration = Duration::from_secs(30);

/// Compare a subscriber with the publisher, while both are in use
///
/// Both sides are compared at the same place in the log, through the mapping. Capture and apply must be running.
/// Exits 3 if rows differ. A table that is no mirror is compared only if it is named, and is never repaired.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  walrace verify reporting\n  walrace verify reporting public.orders --repair")]
pub(crate) struct Arguments {
    subscription: String,
    /// As `walrace status` names them; the schema may be left out [default: every mirror]
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    /// Write the rows that differ, delete those that the publisher lacks, and compare again
    #[arg(long)]
    repair: bool,
    /// How long to wait for the subscriber to catch up
    #[arg(long, default_value = "1h", value_parser = parse_timeout)]
    timeout: Duration,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(mut deployment: Deployment, arguments: Arguments) -> Result<(), Failure> {
    let subscription = deployment.database_subscription(&arguments.subscription)?;
    let names = [subscription.name.clone()];
    let before = subscription.inspect().await?;
    // Drift is what stops a subscription most often, and a comparison needs it to advance.
    if before.stop.is_none() {
        let limit = if before.running { arguments.timeout } else { arguments.timeout.min(STARTING) };
        catch_up(&mut deployment, &names, limit).await?;
    }
    let status = subscription.inspect().await?;
    let mut chosen: Vec<_> =
        arguments.tables.iter().map(|name| find(&status.tables, name)).collect::<Result<_, _>>()?;
    if let Some(table) = chosen.iter().find(|table| arguments.repair && !table.mirror) {
        return Err(Failure::Failed(format!(
            "{} is no mirror, so a repair could undo what it is meant to keep; see: walrace resync --help",
            table.name
        )));
    }
    let mut left_out = Vec::new();
    if chosen.is_empty() {
        let mapped = status.tables.iter().filter(|table| table.state != TableState::Unmapped);
        let should_be_equal = |table: &TableStatus| if arguments.repair { table.mirror } else { table.should_be_equal };
        (chosen, left_out) = mapped.partition(|table| should_be_equal(table) || table.state == TableState::Failed);
    }
    let report = Report { tables: &status.tables, left_out, as_json: arguments.json };
    let mut tables: Vec<TableId> = chosen.iter().map(|table| table.name.id).collect();

    let mut first_pass = Vec::new();
    match &status.stop {
        Some(stop) if !arguments.repair || tables.is_empty() => return Err(Failure::Failed(stop.clone())),
        Some(_) => {}
        None => {
            first_pass = compare(&subscription, &tables).await?;
            let is_judged = |id| first_pass.iter().any(|verdict| verdict.source.id == id);
            let unjudged: Vec<_> =
                chosen.iter().filter(|table| !is_judged(table.name.id)).map(|it| passed_over(it)).collect();
            first_pass.extend(unjudged);
            tables = first_pass.iter().filter(|verdict| differs(verdict)).map(|verdict| verdict.source.id).collect();
            tables.dedup();
            if !arguments.repair || tables.is_empty() {
                return report.print(&first_pass, &[]);
            }
        }
    }
    subscription.resync(tables.clone()).await?;
    catch_up(&mut deployment, &names, arguments.timeout).await?;
    // Tables that agreed keep their verdict, and the others are compared again.
    let (mut repaired, mut verdicts): (Vec<_>, Vec<_>) =
        first_pass.into_iter().partition(|verdict| tables.contains(&verdict.source.id));
    verdicts.extend(compare(&subscription, &tables).await?);
    repaired.retain(differs);
    report.print(&verdicts, &repaired)
}

fn passed_over(table: &TableStatus) -> Verdict {
    let outcome = Err("the mapping leaves it out, or its statements write it".to_owned());
    Verdict { source: table.name.clone(), target: table.name.to_string(), rows: 0, outcome }
}

async fn compare(subscription: &Subscription, tables: &[TableId]) -> Result<Vec<Verdict>, Failure> {
    let (progress, latest) = tokio::sync::watch::channel((0, 0));
    let tell = |rows, expected| _ = progress.send((rows, expected));
    let showing = async {
        let Some(screen) = Screen::stderr() else { return std::future::pending().await };
        loop {
            let (rows, expected) = *latest.borrow();
            screen.show(format!(
                "comparing: read {} of about {} rows",
                HumanCount(rows),
                HumanCount(expected.max(rows))
            ));
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    };
    tokio::select! {
        verdicts = subscription.verify(tables, &tell) => Ok(verdicts?),
        never = showing => never,
    }
}
