//! Progress bars for the tables that are being copied or compared.

use std::convert::Infallible;
use std::time::Duration;

use indicatif::HumanCount;
use tokio::sync::watch;
use tokio::time::sleep;
use walrace_control::{CopyProgress, Deployment, VerifyStep};

use crate::terminal::{Screen, seconds};

const WIDTH: usize = 20;
const MOST_BARS: usize = 8;

/// Does `work`, and meanwhile shows on a terminal the subscriptions' copies, or the comparison that `step` reports.
pub(super) async fn shown_during<T>(
    work: impl Future<Output = T>,
    deployment: &Deployment,
    subscriptions: &[String],
    step: Option<watch::Receiver<VerifyStep>>,
) -> T {
    let Some(screen) = Screen::stderr() else { return work.await };
    tokio::select! {
        done = work => done,
        never = show(screen, deployment, subscriptions, step) => match never {},
    }
}

async fn show(
    screen: Screen,
    deployment: &Deployment,
    subscriptions: &[String],
    step: Option<watch::Receiver<VerifyStep>>,
) -> Infallible {
    // Waiting needs no subscriber's password, so a host that lacks one only goes without the bars.
    let Ok(mut watcher) = deployment.watch_copies(subscriptions) else { return std::future::pending().await };
    loop {
        sleep(Duration::from_secs(1)).await;
        screen.show(match step.as_ref().map(|step| *step.borrow()) {
            Some(VerifyStep::Comparing { rows, expected }) => {
                format!("comparing: read {} of about {} rows", HumanCount(rows), HumanCount(expected.max(rows)))
            }
            _ => {
                let copies = watcher.read().await;
                bars(copies.iter().map(|(name, table, copy)| (format!("{name}: {table}"), copy)).collect()).join("\n")
            }
        });
    }
}

/// One line for each copy, those under way first, and few enough to fit a screen.
pub(super) fn bars(mut copies: Vec<(String, &CopyProgress)>) -> Vec<String> {
    copies.sort_by_key(|(_, progress)| progress.rows == 0);
    let more = copies.split_off(copies.len().min(MOST_BARS)).len();
    let width = copies.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    let lines = copies.iter().map(|(name, progress)| format!("{name:width$}  {}", bar(progress)));
    lines.chain((more > 0).then(|| format!("and {more} more"))).collect()
}

fn bar(copy: &CopyProgress) -> String {
    let rows = HumanCount(copy.rows);
    let mut bar = match copy.expected_rows {
        Some(expected) => {
            let done = copy.rows as f64 / expected as f64;
            let filled = "#".repeat((done * WIDTH as f64) as usize);
            format!("[{filled:-<WIDTH$}] {:3.0}%  {rows} rows", (done * 100.0).floor())
        }
        None => format!("{rows} rows"),
    };
    bar.extend(copy.rows_per_second.map(|rate| format!(", {}/s", HumanCount(rate.round() as u64))));
    bar.extend(copy.seconds_left.map(|left| format!(", {} left", seconds(left))));
    bar
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_claims_only_what_is_known() {
        let bar = |rows, expected, seconds| bar(&CopyProgress::new(rows, expected, Duration::from_secs(seconds)));
        assert_eq!(bar(25_000, 100_000, 25), "[#####---------------]  25%  25,000 rows, 1,000/s, 1m 15s left");
        assert_eq!(bar(0, 100, 0), "[--------------------]   0%  0 rows");
        assert_eq!(bar(500, 100, 5), "500 rows, 100/s");
        assert_eq!(bar(500, 0, 0), "500 rows");
    }
}
