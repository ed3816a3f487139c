//! Answering the tracers that `walrace wait` sends.

use walrace_distribution::control::Outcome;
use walrace_event::{Code, Problem, Timestamp};

use super::Session;
use crate::Error;
use crate::ledger::{Phase, Progress, TableState};

/// Whoever waits for a tracer sends more, so only the newest need an answer.
const TRACERS_HELD: usize = 64;

impl Session<'_> {
    /// Tells someone who waits why their tracer will take a while.
    pub(super) async fn answer_early(&mut self, tracer: i64) -> Result<(), Error> {
        let census = self.ledger.census();
        let outcome = match self.failure() {
            // With the main cursor running, the log may yet bring what mends the table.
            Some(cause) if self.main.is_none() && !self.db.has_orders().await? => Outcome::Stopped(cause),
            _ if self.ledger.progress.round.is_none() => return Ok(()),
            _ => {
                let states = TableState::ALL.iter().zip(census).filter(|(_, count)| *count > 0);
                let states: Vec<_> = states.map(|(state, count)| format!("{count} {}", state.name())).collect();
                let tables = if states.is_empty() {
                    "waiting for a snapshot".to_owned()
                } else {
                    format!("tables: {}", states.join(", "))
                };
                Outcome::Waiting(Problem::unavailable(
                    self.sync.hindrance.as_ref().map_or(tables.clone(), |reason| format!("{tables}; {reason}")),
                ))
            }
        };
        self.control.report(tracer, outcome);
        Ok(())
    }

    pub(super) fn answer_tracers(&mut self) {
        if self.tracers.is_empty() {
            return;
        }
        let failure = self.failure();
        let all_live = self.main.is_some() && self.ledger.tables().all(|table| self.ledger.is_live(table));
        if failure.is_none() && (!all_live || self.doubts_entries()) {
            self.tracers.drain(..self.tracers.len().saturating_sub(TRACERS_HELD));
            return;
        }
        for (tracer, captured) in self.tracers.drain(..) {
            let Progress { position, log, .. } = &self.ledger.progress;
            let publisher = log.as_ref().map(|log| log.address.clone()).filter(|address| !address.is_empty());
            let applied = Outcome::Applied { captured, applied: Timestamp::now(), position: *position, publisher };
            self.control.report(tracer, failure.clone().map_or(applied, Outcome::Stopped));
        }
    }

    fn failure(&self) -> Option<Problem> {
        let mut causes = self.ledger.tables().filter_map(|table| match &table.phase {
            Phase::Failed { cause } => Some(cause),
            _ => None,
        });
        let first = format!("subscription \"{}\": {}", self.subscription.name, causes.next()?);
        let cause = match causes.count() {
            0 => first,
            more => format!("{first}\n  and {more} more; see: walrace status"),
        };
        Some(Problem::new(Code::Rejected, cause))
    }
}
