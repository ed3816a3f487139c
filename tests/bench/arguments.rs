//! The command line.

use std::path::PathBuf;

use crate::{clickhouse, handover, latency, subscribers, workload};

const CHANGES: u32 = 1_000_000;
const RUNS: u32 = 3;

pub(crate) struct Arguments {
    pub(crate) changes: u64,
    pub(crate) runs: usize,
    pub(crate) chart: Option<PathBuf>,
    chosen: Vec<String>,
}

impl Arguments {
    pub(crate) fn parse(words: &[String]) -> Result<Self, String> {
        let mut arguments = Self { changes: CHANGES.into(), runs: RUNS as usize, chart: None, chosen: Vec::new() };
        let mut words = words.iter();
        while let Some(word) = words.next() {
            match word.as_str() {
                "--changes" => arguments.changes = positive(word, words.next())?.into(),
                "--runs" => arguments.runs = positive(word, words.next())? as usize,
                "--chart" => arguments.chart = Some(words.next().ok_or("--chart takes a file")?.into()),
                name if names().contains(&name) => arguments.chosen.push(name.to_owned()),
                name => return Err(format!("{name} is neither an option nor a workload")),
            }
        }
        Ok(arguments)
    }

    pub(crate) fn wants(&self, name: &str) -> bool {
        self.chosen.is_empty() || self.chosen.iter().any(|chosen| chosen == name)
    }
}

pub(crate) fn usage() -> String {
    format!(
        "Usage: bench [--changes N] [--runs N] [--chart FILE] [WORKLOAD...]

  --changes N   Row changes in an ordinary backlog ({CHANGES}); the other sizes follow it
  --runs N      Runs of each workload ({RUNS})
  --chart FILE  Draw the times there, as SVG
  WORKLOAD      Any of {} (all)",
        names().join(", ")
    )
}

fn names() -> Vec<&'static str> {
    workload::ALL
        .iter()
        .map(|recipe| recipe.name)
        .chain([latency::NAME, subscribers::NAME, clickhouse::NAME, handover::NAME])
        .collect()
}

fn positive(option: &str, word: Option<&String>) -> Result<u32, String> {
    let number = word.and_then(|word| word.parse().ok()).filter(|number| *number > 0);
    number.ok_or_else(|| format!("{option} takes a whole number from 1 to {}", u32::MAX))
}
