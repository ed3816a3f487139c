//! Progress bars for the tables that are being copied.

use std::collections::HashMap;
use std::time::Duration;

use indicatif::HumanCount;
use walrace_apply::{Loading, TableStatus};
use walrace_event::TableId;

use crate::terminal::duration;

const WIDTH: usize = 20;
const MOST_BARS: usize = 8;

/// One table's copy.
#[derive(Clone)]
pub(super) struct Progress {
    pub(super) rows: u64,
    /// From the publisher's statistics, which may be missing or stale.
    pub(super) expected: Option<u64>,
    pub(super) rate: Option<f64>,
    pub(super) left: Option<Duration>,
}

/// When each table was last seen with no rows. A table may wait long for its turn, which is no part of its rate.
#[derive(Default)]
pub(super) struct Pace(HashMap<(String, TableId), Duration>);

impl Pace {
    pub(super) fn measure(&mut self, subscription: &str, table: &TableStatus) -> Option<Progress> {
        let Loading { rows, estimated_rows: expected, elapsed } = table.loading?;
        let waited = self.0.entry((subscription.to_owned(), table.name.id)).or_default();
        if rows == 0 {
            *waited = elapsed;
        }
        Some(Progress::new(rows, expected, elapsed.checked_sub(*waited).unwrap_or(elapsed)))
    }
}

impl Progress {
    fn new(rows: u64, expected: u64, elapsed: Duration) -> Self {
        let expected = Some(expected).filter(|expected| *expected > 0 && *expected >= rows);
        let rate = Some(rows as f64 / elapsed.as_secs_f64()).filter(|rate| rate.is_normal());
        let left =
            expected.zip(rate).and_then(|(all, rate)| Duration::try_from_secs_f64((all - rows) as f64 / rate).ok());
        Self { rows, expected, rate, left }
    }

    fn bar(&self) -> String {
        let rows = HumanCount(self.rows);
        let mut bar = match self.expected {
            Some(expected) => {
                let done = self.rows as f64 / expected as f64;
                let filled = "#".repeat((done * WIDTH as f64) as usize);
                format!("[{filled:-<WIDTH$}] {:3.0}%  {rows} rows", (done * 100.0).floor())
            }
            None => format!("{rows} rows"),
        };
        bar.extend(self.rate.map(|rate| format!(", {}/s", HumanCount(rate.round() as u64))));
        bar.extend(self.left.map(|left| format!(", {} left", duration(left))));
        bar
    }
}

/// One line for each copy, those under way first, and few enough to fit a screen.
pub(super) fn bars(mut copies: Vec<(String, &Progress)>) -> Vec<String> {
    copies.sort_by_key(|(_, progress)| progress.rows == 0);
    let more = copies.split_off(copies.len().min(MOST_BARS)).len();
    let width = copies.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    let lines = copies.iter().map(|(name, progress)| format!("{name:width$}  {}", progress.bar()));
    lines.chain((more > 0).then(|| format!("and {more} more"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_claims_only_what_is_known() {
        let bar = |rows, expected, seconds| Progress::new(rows, expected, Duration::from_secs(seconds)).bar();
        assert_eq!(bar(25_000, 100_000, 25), "[#####---------------]  25%  25,000 rows, 1,000/s, 1m 15s left");
        assert_eq!(bar(0, 100, 0), "[--------------------]   0%  0 rows");
        assert_eq!(bar(500, 100, 5), "500 rows, 100/s");
        assert_eq!(bar(500, 0, 0), "500 rows");
    }
}
