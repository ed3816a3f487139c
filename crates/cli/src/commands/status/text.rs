//! The status, for a person.

use std::collections::BTreeMap;

use indicatif::{HumanBytes, HumanCount};
use walrace_control::{LastVerification, Overview, PublicationStatus, ServiceState, SubscriptionStatus, TableState};

use crate::commands::progress;
use crate::terminal::seconds;

/// Failed tables, and objects that are not copied, that are shown without `--tables`.
const MOST_FAILURES: usize = 3;

pub(super) fn lines(overview: &Overview, all_tables: bool) -> Vec<String> {
    let mut lines = Lines::default();
    for publication in &overview.publications {
        lines.publication(publication);
        for subscription in overview.subscriptions.iter().filter(|s| s.publication == publication.name) {
            lines.subscription(subscription, all_tables);
        }
    }
    lines.0
}

#[derive(Default)]
struct Lines(Vec<String>);

impl Lines {
    fn publication(&mut self, status: &PublicationStatus) {
        self.heading(format!("publication {}: capture", status.name), status.state);
        self.field("lag", lag(status.lag_bytes, status.lag_seconds, "the publisher"));
        self.field("rate", rate(status.rows_per_second));
        self.field(
            "slot",
            status.slot.as_ref().filter(|slot| !slot.lost).map(|slot| {
                let left =
                    slot.wal_left_bytes.map_or("no limit".to_owned(), |left| format!("{} left", HumanBytes(left)));
                format!("{} holds {} of WAL, {left}", slot.name, HumanBytes(slot.wal_held_bytes))
            }),
        );
        let log = status.lsn.zip(status.log_age_seconds);
        self.field("log", log.map(|(lsn, age)| format!("at {lsn}, as of {} ago", seconds(age))));
        self.field("waiting", &status.waiting);
        self.field("error", &status.error);
        self.field("unknown", &status.unknown);
    }

    fn subscription(&mut self, status: &SubscriptionStatus, all_tables: bool) {
        self.heading(format!("subscription {} on {}: apply", status.name, status.subscriber), status.state);
        self.field("lag", lag(status.lag_bytes, status.lag_seconds, "the log"));
        self.field("rate", rate(status.rows_per_second));
        self.field("catch-up", catch_up(status));
        self.field("paused", status.paused_at.iter().map(|time| format!("since {}", minute(time))));
        self.field("retention", retention_left(status));
        let mut counts: BTreeMap<_, usize> = BTreeMap::new();
        status.tables.iter().for_each(|table| *counts.entry(table.state.name()).or_default() += 1);
        let counts: Vec<_> = counts.iter().map(|(state, count)| format!("{count} {state}")).collect();
        self.field("tables", (!counts.is_empty()).then(|| counts.join(", ")));
        if all_tables {
            self.field("", status.tables.iter().map(|table| format!("{:12}{}", table.state.name(), table.name)));
        }
        let unmapped = status.tables.iter().filter(|table| table.state == TableState::Unmapped && !all_tables);
        self.field("left out", unmapped.map(|table| table.name.clone()).reduce(|all, name| all + ", " + &name));
        let withholding = status.tables.iter().filter(|table| !table.withheld.is_empty());
        self.field("withheld", withholding.map(|table| format!("{} ({})", table.name, table.withheld.join(", "))));
        self.field(
            "in doubt",
            status.tables.iter().filter_map(|it| Some(format!("{}: {}", it.name, it.doubt.as_ref()?))),
        );
        let mut not_copied = status.not_copied.iter().map(|it| format!("{}: {}", it.object, it.reason));
        self.field("not copied", not_copied.by_ref().take(if all_tables { usize::MAX } else { MOST_FAILURES }));
        self.field(
            "",
            (not_copied.len() > 0).then(|| format!("and {} more; see them with --tables", not_copied.len())),
        );
        let copies = status.tables.iter().filter_map(|table| Some((table.name.clone(), table.copy.as_ref()?)));
        self.field("copying", progress::bars(copies.collect()));
        self.field(
            "skipped",
            status.skipped_changes.filter(|count| *count > 0).map(|count| {
                format!(
                    "{count}{} not applied; see: walrace skipped {}",
                    if count < 1000 { "" } else { " or more" },
                    status.name
                )
            }),
        );
        self.field("verified", status.last_verification.as_ref().map(verified));
        let mut failures = status.tables.iter().filter_map(|table| table.error.as_ref());
        self.field("waiting", &status.waiting);
        self.field("error", &status.error);
        self.field("error", failures.by_ref().take(if all_tables { usize::MAX } else { MOST_FAILURES }));
        self.field("", failures.next().map(|_| "and more; see them with --tables"));
        self.field("unknown", &status.unknown);
    }

    fn heading(&mut self, subject: String, state: ServiceState) {
        if !self.0.is_empty() {
            self.0.push(String::new());
        }
        let state = match state {
            ServiceState::Running => "running",
            ServiceState::Retrying => "retrying",
            ServiceState::Stopped => "stopped",
            ServiceState::Paused => "paused",
            ServiceState::NotRunning => "not running",
            ServiceState::NotStarted => "not started",
            ServiceState::Unknown => "unknown",
        };
        self.0.push(format!("{subject} {state}"));
    }

    /// Leaves out a field that has no value.
    fn field(&mut self, mut label: &str, values: impl IntoIterator<Item = impl ToString>) {
        for value in values {
            for line in value.to_string().lines() {
                self.0.push(format!("  {:11}{line}", std::mem::take(&mut label)));
            }
        }
    }
}

fn lag(bytes: Option<u64>, time: Option<f64>, behind: &str) -> Option<String> {
    let parts: Vec<_> = bytes.map(|bytes| HumanBytes(bytes).to_string()).into_iter().chain(time.map(seconds)).collect();
    (!parts.is_empty()).then(|| format!("{} behind {behind}", parts.join(" and ")))
}

fn rate(rows_per_second: Option<f64>) -> Option<String> {
    rows_per_second.filter(|rate| *rate > 0.0).map(|rate| format!("{} rows/s", HumanCount(rate.ceil() as u64)))
}

fn catch_up(status: &SubscriptionStatus) -> Option<String> {
    let is_behind = status.state == ServiceState::Running && status.rows_per_second.is_some() && status.is_behind();
    match status.catch_up_seconds {
        Some(left) => (left > 0.0).then(|| format!("in about {}", seconds(left))),
        None => is_behind.then(|| "not at the present rate".to_owned()),
    }
}

pub(crate) fn retention_left(status: &SubscriptionStatus) -> Option<String> {
    let room = status.retention_left_bytes.map(|left| format!("about {} of changes", HumanBytes(left)));
    status.retention_left_seconds.map(seconds).or(room).map(|left| format!("{left} left"))
}

fn verified(last: &LastVerification) -> String {
    let differing = (last.differences > 0).then(|| format!("differs in {}", last.differing.join(", ")));
    let more =
        last.differences.checked_sub(last.differing.len()).filter(|more| *more > 0).map(|it| format!("and {it} more"));
    let outcome = differing.into_iter().chain(more).chain(last.failure.clone()).reduce(|all, next| all + "; " + &next);
    let left_out =
        if last.left_out > 0 { format!("; {} left out, as no mirror", last.left_out) } else { String::new() };
    format!("{}: {}{left_out}", minute(&last.time), outcome.unwrap_or_else(|| "equal".to_owned()))
}

/// Of a time in RFC 3339.
fn minute(time: &str) -> String {
    time.parse::<jiff::Timestamp>().map_or(time.to_owned(), |time| time.strftime("%Y-%m-%d %H:%M UTC").to_string())
}
