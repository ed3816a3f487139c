use std::time::Duration;

use indicatif::HumanCount;
use serde_json::{Value, json};
use tokio::sync::watch;
use walrace_control::{
    Deployment, Difference, Differences, SchemaDifferences, Verdict, Verification, VerifyOptions, VerifyStep, differs,
};

use super::progress;
use crate::config::parse_timeout;
use crate::failure::Failure;
use crate::terminal::say;

/// Compare a subscriber with the publisher, while both are in use
///
/// Both sides are compared at the same place in the log, through the mapping. Capture and apply must be running.
/// Exits 3 if anything differs. A table that is no mirror is compared only if it is named, and is never repaired.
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
    /// Also compare the definitions of the tables, and of all that is theirs
    #[arg(long)]
    schema: bool,
    /// How long to wait for the subscriber to catch up
    #[arg(long, default_value = "1h", value_parser = parse_timeout)]
    timeout: Duration,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(deployment: &Deployment, arguments: Arguments) -> Result<(), Failure> {
    let Arguments { subscription, tables, repair, schema, timeout, json } = arguments;
    let (options, (step, latest)) =
        (VerifyOptions { tables, repair, schema, timeout, max_rate: None }, watch::channel(VerifyStep::CatchingUp));
    let verifying = deployment.verify(&subscription, &options, &step);
    let found =
        progress::shown_during(verifying, deployment, std::slice::from_ref(&subscription), Some(latest)).await?;
    let printed = if json { print_json(&found) } else { print_text(&found) };
    // A closed output alone would exit with 0, so the verdict decides the exit status first.
    if found.is_equal() {
        return Ok(printed?);
    } else if found.verdicts.iter().any(differs) || found.has_other_differences() {
        return Err(Failure::Differences);
    }
    Err(Failure::Failed(found.failure().unwrap_or_default()))
}

fn print_json(found: &Verification) -> std::io::Result<()> {
    let object = |verdict: &Verdict| {
        let mirror = found.mirrors.contains(&verdict.source.id);
        let mut object = json!({"source": verdict.source.to_string(), "target": verdict.target, "mirror": mirror, "rows": verdict.rows});
        object["left_out"] = json!(verdict.left_out);
        match &verdict.outcome {
            Err(reason) => object["error"] = json!(reason),
            Ok(differences) => kinds(differences)
                .into_iter()
                .for_each(|(kind, found)| object[kind] = json!({"rows": found.rows, "samples": found.samples})),
        }
        object
    };
    let [tables, repaired] = [&found.verdicts, &found.repaired].map(|it| it.iter().map(object).collect::<Value>());
    let unpublished = found.unpublished.iter().map(|partition| &partition.name);
    let left_out: Value = found.left_out.iter().chain(unpublished).map(ToString::to_string).collect();
    let mut report = json!({"equal": found.is_equal(), "tables": tables, "repaired": repaired, "left_out": left_out});
    report["parents"] = json!({"differences": found.parents.differences, "left_out": found.parents.left_out});
    if let Some(schema) = &found.schema {
        let differences = schema.differences.iter().map(|it| json!({"object": it.object, "difference": it.how}));
        report["schema"] = json!({"differences": differences.collect::<Value>(), "left_out": schema.left_out});
    }
    say!("{report}")
}

fn print_text(found: &Verification) -> std::io::Result<()> {
    let mut sources = std::collections::HashMap::<_, usize>::new();
    found.verdicts.iter().for_each(|verdict| *sources.entry(&verdict.target).or_default() += 1);
    let text = |verdict: &Verdict| text(verdict, sources.get(&verdict.target) > Some(&1));
    let repaired = found.repaired.iter().map(|verdict| format!("repaired {}", text(verdict)));
    let left_out = found.left_out.iter().map(|table| format!("{table}: left out, as it is no mirror"));
    let unpublished = found.unpublished.iter().map(|partition| format!("not compared: {}", partition.problem));
    repaired
        .chain(found.verdicts.iter().map(text))
        .chain(found.parents.differences.iter().cloned())
        .chain(found.parents.left_out.iter().map(|what| format!("not compared: {what}")))
        .chain(found.schema.iter().flat_map(schema_lines))
        .chain(left_out)
        .chain(unpublished)
        .try_for_each(|line| say!("{line}"))
}

fn schema_lines(schema: &SchemaDifferences) -> Vec<String> {
    let differences = schema.differences.iter().map(|it| format!("schema: {} {}", it.object, it.how));
    let equal = (schema.differences.is_empty() && schema.left_out.is_empty()).then(|| "schema: equal".to_owned());
    let lines = differences.chain(equal).chain(schema.left_out.iter().map(|what| format!("not compared: {what}")));
    lines.map(|line| line.replace(char::is_control, " ")).collect()
}

fn kinds(differences: &Differences) -> [(&'static str, &Difference); 3] {
    [("missing", &differences.missing), ("extra", &differences.extra), ("different", &differences.different)]
}

fn text(verdict: &Verdict, is_shared: bool) -> String {
    let findings = match &verdict.outcome {
        Err(reason) => format!(" not compared: {reason}"),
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
    let left_out: String = verdict.left_out.iter().map(|what| format!("\n  left out: {what}")).collect();
    let source = if is_shared { format!("\n  from {}", verdict.source) } else { String::new() };
    format!("{}:{findings}{left_out}{source}", verdict.target)
}
