//! What `verify` found, for a person or a program. What was not compared is named, and is not called equal.

use indicatif::HumanCount;
use serde_json::{Value, json};
use walrace_apply::{Difference, Differences, TableStatus, Verdict};

use crate::failure::Failure;
use crate::terminal::say;

pub(super) struct Report<'a> {
    pub(super) tables: &'a [TableStatus],
    /// Those that were not named, and are no mirrors.
    pub(super) left_out: Vec<&'a TableStatus>,
    pub(super) as_json: bool,
}

impl Report<'_> {
    pub(super) fn print(&self, verdicts: &[Verdict], repaired: &[Verdict]) -> Result<(), Failure> {
        let failure = match verdicts {
            [] => Some("nothing was compared, as there is no mirror; name the tables to compare".to_owned()),
            _ => verdicts
                .iter()
                .find_map(|it| Some(format!("{} was not compared: {}", it.source, it.outcome.as_ref().err()?))),
        };
        let equal = !verdicts.iter().any(differs);
        let left_out = self.left_out.iter().map(|table| table.name.to_string());
        let printed = if self.as_json {
            let list = |verdicts: &[Verdict]| verdicts.iter().map(|verdict| self.object(verdict)).collect::<Value>();
            let (equal, left_out) = (equal && failure.is_none(), left_out.collect::<Value>());
            say!(
                "{}",
                json!({"equal": equal, "tables": list(verdicts), "repaired": list(repaired), "left_out": left_out})
            )
        } else {
            let repaired = repaired.iter().map(|verdict| format!("repaired {}", text(verdict)));
            let left_out = left_out.map(|table| format!("{table}: left out, as it is no mirror"));
            repaired.chain(verdicts.iter().map(text)).chain(left_out).try_for_each(|line| say!("{line}"))
        };
        // The verdict outranks an output that was closed early.
        match failure {
            _ if !equal => Err(Failure::Differences),
            Some(failure) => Err(Failure::Failed(failure)),
            None => Ok(printed?),
        }
    }

    fn object(&self, verdict: &Verdict) -> Value {
        let mirror = self.tables.iter().any(|table| table.name.id == verdict.source.id && table.mirror);
        let mut object = json!({"source": verdict.source.to_string(), "target": verdict.target, "mirror": mirror, "rows": verdict.rows});
        match &verdict.outcome {
            Err(reason) => object["error"] = json!(reason),
            Ok(differences) => kinds(differences)
                .into_iter()
                .for_each(|(kind, found)| object[kind] = json!({"rows": found.rows, "samples": found.samples})),
        }
        object
    }
}

pub(super) fn differs(verdict: &Verdict) -> bool {
    verdict.outcome.as_ref().is_ok_and(|differences| !differences.is_empty())
}

fn kinds(differences: &Differences) -> [(&'static str, &Difference); 3] {
    [("missing", &differences.missing), ("extra", &differences.extra), ("different", &differences.different)]
}

fn text(verdict: &Verdict) -> String {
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
    format!("{}:{findings}", verdict.target)
}
