use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// The jitter adds up to as much again, so that two instances do not keep meeting.
const DELAYS: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_millis(2500))
    .with_jitter()
    .without_max_times();
/// An attempt that lasted this long had recovered, so its failure starts a new series.
const RECOVERED: Duration = Duration::from_secs(30);

/// Delays between attempts.
#[derive(Debug, Default)]
pub struct Backoff(Option<ExponentialBackoff>);

impl Backoff {
    /// The delay after an attempt that failed when it had lasted `lasted`.
    pub fn after(&mut self, lasted: Duration) -> Duration {
        self.0.take_if(|_| lasted >= RECOVERED);
        self.0.get_or_insert_with(|| DELAYS.build()).next().expect("the series has no end")
    }
}
