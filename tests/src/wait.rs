//! Waiting for conditions.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

const LONGEST_PAUSE: Duration = Duration::from_millis(50);

static DEFAULT_PATIENCE: AtomicU64 = AtomicU64::new(180);

/// Polls until `condition` holds, and panics with `what` if it never does.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let held = poll(patience(), || {
        crate::interrupt::check();
        condition().then_some(())
    });
    assert!(held.is_some(), "timed out waiting until {what}");
}

/// Polls for the whole `period`, and panics with `what` if `condition` fails once. For things that must not happen.
#[track_caller]
pub fn throughout(period: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    let broke = poll(period, || (!condition()).then_some(()));
    assert!(broke.is_none(), "it stopped being true that {what}");
}

/// Long enough that only a hang reaches it, even on a busy machine.
pub fn patience() -> Duration {
    let seconds = std::env::var("WALRACE_TEST_PATIENCE");
    let seconds = seconds.map(|text| text.parse().expect("WALRACE_TEST_PATIENCE is a number of seconds"));
    Duration::from_secs(seconds.unwrap_or(DEFAULT_PATIENCE.load(Ordering::Relaxed)))
}

/// For a program whose steps take far longer than a test's.
pub fn set_default_patience(patience: Duration) {
    DEFAULT_PATIENCE.store(patience.as_secs(), Ordering::Relaxed);
}

pub(crate) fn poll<T>(limit: Duration, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        let found = look();
        if found.is_some() || began.elapsed() >= limit {
            return found;
        }
        sleep((began.elapsed() / 10).clamp(Duration::from_millis(1), LONGEST_PAUSE));
    }
}
