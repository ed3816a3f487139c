use std::time::Duration;

use indicatif::HumanCount;
use serde_json::{Value, json};
use walrace_apply::{Difference, Differences, Subscription, TableState, TableStatus, Verdict};
use walrace_event::TableId;

use super::table_name::find;
use super::tracer::catch_up;
use crate::config::parse_timeout;
use crate::deployment::Deployment;
use crate::failure::Failure;
use crate::terminal::{Screen, say};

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
    let before = subscription.status().await?;
    // Drift is what stops a subscription most often, and a comparison needs it to advance.
    if before.stop.is_none() {
        let limit = if before.running { arguments.timeout } else { arguments.timeout.min(STARTING) };
        catch_up(&mut deployment, &names, limit).await?;
    }
    let status = subscription.status().await?;
    let mut chosen: Vec<_> =
        arguments.tables.iter().map(|name| find(&status.tables, name)).collect::<Result<_, _>>()?;
    if let Some(table) = chosen.iter().find(|table| arguments.repair && !table.mirror) {
        return Err(Failure::Failed(format!(
            "{} is no mirror, so a repair could undo what it is meant to keep; see: walrace resync --help",
            table.name
        )));
    }
    if chosen.is_empty() {
        let mapped = status.tables.iter().filter(|table| table.state != TableState::Unmapped);
        let others: Vec<_>;
        (chosen, others) = mapped.partition(|table| table.mirror || table.state == TableState::Failed);
        others.iter().for_each(|table| tracing::warn!("leaving out {}, which is no mirror", table.name));
    }
    let mut tables: Vec<TableId> = chosen.iter().map(|table| table.name.id).collect();

    let mut first_pass = Vec::new();
    match status.stop {
        Some(stop) if !arguments.repair || tables.is_empty() => return Err(Failure::Failed(stop)),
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
                return report(&first_pass, &[], arguments.json);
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
    report(&verdicts, &repaired, arguments.json)
}

fn passed_over(table: &TableStatus) -> Verdict {
    let outcome = Err("the mapping leaves it out, or its statements write it".to_owned());
    Verdict { source: table.name.clone(), target: table.name.to_string(), mirror: table.mirror, rows: 0, outcome }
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

fn differs(verdict: &Verdict) -> bool {
    verdict.outcome.as_ref().is_ok_and(|differences| !differences.is_empty())
}

fn report(verdicts: &[Verdict], repaired: &[Verdict], as_json: bool) -> Result<(), Failure> {
    let failure = verdicts
        .iter()
        .find_map(|verdict| Some(format!("{} was not compared: {}", verdict.source, verdict.outcome.as_ref().err()?)));
    let equal = !verdicts.iter().any(differs);
    let printed = if as_json {
        let list = |verdicts: &[Verdict]| verdicts.iter().map(object).collect::<Value>();
        say!("{}", json!({"equal": equal && failure.is_none(), "tables": list(verdicts), "repaired": list(repaired)}))
    } else {
        let lines =
            repaired.iter().map(|verdict| format!("repaired {}", text(verdict))).chain(verdicts.iter().map(text));
        say!("{}", lines.reduce(|all, line| all + "\n" + &line).unwrap_or("there is no mirror to compare".to_owned()))
    };
    // The verdict outranks an output that was closed early.
    match failure {
        _ if !equal => Err(Failure::Differences),
        Some(failure) => Err(Failure::Failed(failure)),
        None => Ok(printed?),
    }
}

fn kinds(differences: &Differences) -> [(&'static str, &Difference); 3] {
    [("missing", &differences.missing), ("extra", &differences.extra), ("different", &differences.different)]
}

fn text(verdict: &Verdict) -> String {
    let findings = match &verdict.outcome {
        Err(_) => " not compared".to_owned(),
        Ok(differences) if differences.is_empty() => {
            let noun = if verdict.rows == 1 { "row" } else { "rows" };
            format!(" equal ({} {noun} on the publisher)", HumanCount(verdict.rows))
        }
        Ok(differences) => {
            let found = kinds(differences).into_iter().filter(|(_, found)| found.rows > 0);
            found
                .map(|(kind, found)| {
                    format!(
                        "\n  {} {kind}, such as {}",
                        HumanCount(found.rows),
                        found.samples.join(" ").replace(char::is_control, " ")
                    )
                })
                .collect()
        }
    };
    format!("{}:{findings}", verdict.target)
}

fn object(verdict: &Verdict) -> Value {
    let mut object = json!({"source": verdict.source.to_string(), "target": verdict.target, "mirror": verdict.mirror, "rows": verdict.rows});
    match &verdict.outcome {
        Err(reason) => object["error"] = json!(reason),
        Ok(differences) => kinds(differences)
            .into_iter()
            .for_each(|(kind, found)| object[kind] = json!({"rows": found.rows, "samples": found.samples})),
    }
    object
}
