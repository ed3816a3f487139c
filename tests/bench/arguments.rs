//! The command line.

use crate::subscribers;
use crate::workload::{self, Recipe};

const CHANGES: u32 = 1_000_000;
const RUNS: u32 = 3;

pub(crate) struct Arguments {
    pub(crate) changes: u64,
    pub(crate) runs: usize,
    pub(crate) workloads: Vec<&'static Recipe>,
    pub(crate) subscribers: bool,
}

impl Arguments {
    pub(crate) fn parse(words: &[String]) -> Result<Self, String> {
        let (mut changes, mut runs, mut workloads) = (CHANGES, RUNS, Vec::new());
        let mut subscribers = false;
        let mut words = words.iter();
        while let Some(word) = words.next() {
            match word.as_str() {
                "--changes" => changes = positive(word, words.next())?,
                "--runs" => runs = positive(word, words.next())?,
                subscribers::NAME => subscribers = true,
                name => {
                    let recipe = workload::ALL.iter().find(|recipe| recipe.name == name);
                    workloads.push(recipe.ok_or_else(|| format!("{name} is neither an option nor a workload"))?);
                }
            }
        }
        if workloads.is_empty() && !subscribers {
            subscribers = true;
            workloads.extend(workload::ALL);
        }
        Ok(Self { changes: changes.into(), runs: runs as usize, workloads, subscribers })
    }
}

pub(crate) fn usage() -> String {
    let names: Vec<_> = workload::ALL.iter().map(|recipe| recipe.name).chain([subscribers::NAME]).collect();
    format!(
        "Usage: bench [--changes N] [--runs N] [WORKLOAD...]

  --changes N  Row changes in a backlog ({CHANGES}); a first copy has five times as many rows
  --runs N     Runs of each workload ({RUNS})
  WORKLOAD     Any of {} (all)",
        names.join(", ")
    )
}

fn positive(option: &str, word: Option<&String>) -> Result<u32, String> {
    let number = word.and_then(|word| word.parse().ok()).filter(|number| *number > 0);
    number.ok_or_else(|| format!("{option} takes a whole number from 1 to {}", u32::MAX))
}
