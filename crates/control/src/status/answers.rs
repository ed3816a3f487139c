//! Asking the services themselves. One that is stopped, retrying or held up may keep the reason in memory only, and gives
//! it in answer to a tracer.

use std::collections::HashMap;
use std::time::Duration;

use walrace_distribution::control::Outcome;
use walrace_distribution::{Distribution, Error};

use super::SERVER_TIMEOUT;
use crate::report_check::ReportCheck;
use crate::tracer::Tracers;

/// While capture runs the answers come quickly, if they come at all.
const TIMEOUT_WHILE_RUNNING: Duration = Duration::from_millis(1500);
const FIRST_INTERVAL: Duration = Duration::from_millis(700);

#[derive(Default)]
pub(super) struct Answers {
    pub(super) capture: Option<Outcome>,
    pub(super) subscriptions: HashMap<String, Outcome>,
}

impl Answers {
    /// Listens until capture and the `subscriptions` have answered, or the time is up.
    pub(super) async fn collect(
        distribution: &Distribution,
        check: &ReportCheck,
        subscriptions: &[String],
        capture_runs: bool,
    ) -> Self {
        let mut answers = Self::default();
        let listening = async {
            let mut tracers = Tracers::new(distribution, FIRST_INTERVAL)?;
            tracers.listen().await?;
            while !answers.are_complete(subscriptions, capture_runs) {
                let report = tracers.next_report().await;
                if !check.has_our_address(&report) {
                    continue;
                }
                // A tracer that was applied has passed through capture.
                if report.subscription.is_none() || matches!(report.outcome, Outcome::Applied { .. }) {
                    answers.capture = Some(report.outcome.clone());
                }
                answers.subscriptions.extend(report.subscription.map(|name| (name, report.outcome)));
            }
            Ok::<_, Error>(())
        };
        _ = tokio::time::timeout(if capture_runs { TIMEOUT_WHILE_RUNNING } else { SERVER_TIMEOUT }, listening).await;
        answers
    }

    fn are_complete(&self, subscriptions: &[String], capture_runs: bool) -> bool {
        let have_answered = subscriptions.iter().all(|name| self.subscriptions.contains_key(name));
        // A capture that is stopped lets no tracer through to the subscriptions.
        matches!(self.capture, Some(Outcome::Stopped(_)))
            || have_answered && (self.capture.is_some() || capture_runs && subscriptions.is_empty())
    }
}
