//! The campaign's figures, as Markdown.

use std::collections::BTreeMap;
use std::fmt;

use crate::fault::Fault;

pub(crate) struct Outcome {
    /// The phase had not ended when the fault came.
    pub(crate) in_phase: bool,
    /// The apply that met it had written to PostgreSQL with several writers.
    pub(crate) had_overlapped: bool,
    /// From the fault until every subscriber had caught up.
    pub(crate) seconds: f64,
}

#[derive(Default)]
pub(crate) struct Report {
    outcomes: BTreeMap<Fault, Vec<Outcome>>,
    pub(crate) looks: u64,
    pub(crate) failures: Vec<String>,
}

impl Report {
    pub(crate) fn add(&mut self, fault: Fault, outcome: Outcome) {
        self.outcomes.entry(fault).or_default().push(outcome);
    }

    pub(crate) fn is_clean(&self) -> bool {
        self.failures.is_empty()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "| Fault | Injected | Within its phase | Median recovery, s | Longest, s |\n|---|---|---|---|---|"
        )?;
        for (fault, outcomes) in &self.outcomes {
            let mut seconds: Vec<_> = outcomes.iter().map(|outcome| outcome.seconds).collect();
            seconds.sort_by(f64::total_cmp);
            let (count, in_phase) = (outcomes.len(), outcomes.iter().filter(|outcome| outcome.in_phase).count());
            writeln!(
                f,
                "| `{fault:?}` | {count} | {in_phase} | {:.0} | {:.0} |",
                seconds[count / 2],
                seconds[count - 1]
            )?;
        }
        let faults: usize = self.outcomes.values().map(Vec::len).sum();
        writeln!(f, "\n{faults} faults, {} looks at the subscribers, {} failures.", self.looks, self.failures.len())?;
        let overlapped = self.outcomes.values().flatten().filter(|outcome| outcome.had_overlapped).count();
        writeln!(f, "{overlapped} of the faults met an apply that had used several writers.")?;
        self.failures.iter().try_for_each(|failure| writeln!(f, "- {failure}"))
    }
}
