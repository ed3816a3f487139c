use std::time::Duration;

const FIRST: Duration = Duration::from_millis(200);
const LONGEST: Duration = Duration::from_secs(5);
/// An attempt that lasted this long had recovered, so its failure starts a new series.
const RECOVERED: Duration = Duration::from_secs(30);

/// Delays between attempts: doubling, with jitter so that two instances do not keep meeting.
#[derive(Debug, Default)]
pub struct Backoff {
    last: Duration,
}

impl Backoff {
    /// The delay after an attempt that failed when it had lasted `lasted`.
    pub fn after(&mut self, lasted: Duration) -> Duration {
        self.last = if lasted >= RECOVERED { FIRST } else { (self.last * 2).clamp(FIRST, LONGEST) };
        self.last.mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}
