use std::sync::Arc;

use serde_json::json;
use walrace_control::{CheckReport, Deployment, Finding, Folded, Section, Severity};
use walrace_event::Problem;

use crate::config::Config;
use crate::failure::Failure;
use crate::terminal::say;

/// What sets off the advice of an error that has it in its text. The second is for those that point at a line.
const ADVICE_MARKS: [&str; 2] = ["\n  mend it:  ", "\n  help: "];

/// Of a folded finding, the text shows this many tables and remedies.
const MOST_SHOWN: usize = 3;

/// Find what would fail later, and print how to mend it
///
/// Tests the publisher's settings, the roles' rights, the tables' identities, the slot, the topics and each
/// subscriber. It changes nothing. Errors make it exit with 1; warnings do not.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  walrace check\n  walrace check --offline\n  walrace check --json | jq .findings")]
pub(crate) struct Arguments {
    /// Check only the configuration, and contact no server
    #[arg(long)]
    offline: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

/// Fails if there are errors, even when nobody reads the output.
pub(super) async fn run(config: Arc<Config>, arguments: Arguments) -> Result<(), Failure> {
    config.listen()?;
    config.kafka()?;
    let report = Deployment::new(config).check(arguments.offline).await?;
    let printed = if arguments.json { print_json(&report) } else { print_text(&report) };
    match report.count(Severity::Error) {
        0 => Ok(printed?),
        errors => Err(Failure::Failed(format!("the check found {}", counted(errors, "error")))),
    }
}

fn print_text(report: &CheckReport) -> std::io::Result<()> {
    for needs in &report.needs {
        say!("Publication {} needs these topics:\n  {}", needs.publication, needs.create.join("\n  "))?;
        say!("and, if Kafka has ACLs, these:\n  {}\n", needs.acls.join("\n  "))?;
    }
    for Section { subject, findings } in &report.sections {
        let is_ok = findings.iter().all(|finding| finding.severity == Severity::Note);
        say!("{subject}:{}", if is_ok { " ok" } else { "" })?;
        for Finding { severity, problem, folded } in findings {
            let text = folded.as_ref().map_or_else(|| problem.to_string(), |folded| folded_text(problem, folded));
            say!("  {}: {}", severity.name(), text.replace('\n', "\n  "))?;
        }
    }
    let (errors, warnings) = (report.count(Severity::Error), report.count(Severity::Warning));
    say!("\n{}, {}", counted(errors, "error"), counted(warnings, "warning"))
}

fn folded_text(problem: &Problem, Folded { count, tables }: &Folded) -> String {
    let mut shown = problem.clone();
    let others: Vec<_> = tables.iter().skip(1).take(MOST_SHOWN).map(String::as_str).collect();
    let examples = if others.is_empty() { String::new() } else { format!(", such as {}", others.join(", ")) };
    shown.cause += &format!("\n  and {} more like it{examples}", count - 1);
    shown.remedies.truncate(MOST_SHOWN);
    match problem.remedies.len() - shown.remedies.len() {
        0 => shown.to_string(),
        more => format!("{shown}\n  and {more} more remedies, which `walrace check --json` has"),
    }
}

fn print_json(report: &CheckReport) -> std::io::Result<()> {
    let mut findings = Vec::new();
    for section in &report.sections {
        for Finding { severity, problem, folded } in &section.findings {
            let (problem, remedy) = cause_and_remedy(problem);
            let (severity, subject) = (severity.name(), &section.subject);
            let mut finding = json!({"severity": severity, "subject": subject, "problem": problem, "remedy": remedy});
            if let Some(Folded { count, tables }) = folded {
                (finding["count"], finding["tables"]) = (json!(count), json!(tables));
            }
            findings.push(finding);
        }
    }
    let (errors, warnings) = (report.count(Severity::Error), report.count(Severity::Warning));
    say!("{}", json!({"errors": errors, "warnings": warnings, "findings": findings, "kafka": report.needs}))
}

/// Several remedies are one to a line.
fn cause_and_remedy(problem: &Problem) -> (&str, Option<String>) {
    let split = ADVICE_MARKS.iter().find_map(|mark| problem.cause.split_once(mark));
    let remedies = problem.remedies.iter().map(|remedy| remedy.action.to_string());
    let remedies = split.map(|(_, advice)| advice.to_owned()).into_iter().chain(remedies);
    (split.map_or(&problem.cause, |(cause, _)| cause), remedies.reduce(|all, next| all + "\n" + &next))
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
