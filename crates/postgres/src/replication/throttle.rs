//! When to leave a replication socket unread.
//!
//! The server makes one `send` for each message, which costs it more than decoding does. While the socket is full, its
//! kernel merges them. So a reader that is behind takes all that is queued, and then pauses. One that has caught up
//! never pauses. The two machines' clocks need not agree.

use std::time::Duration;

use walrace_event::Timestamp;

use super::{Frame, Frames};
use crate::pgoutput::{self, Message};

/// A transaction that is sent this long after its commit is part of a backlog.
const BEHIND: Duration = Duration::from_millis(100);
const PAUSE: Duration = Duration::from_millis(40);
/// A frame that took this many microseconds more than the quickest one has others queued behind it.
const QUEUED: i64 = 10_000;
/// Microseconds added to the quickest time at each read, so that the estimate recovers when a clock is adjusted.
const CLOCK_DRIFT: i64 = 100;

#[derive(Default)]
pub struct ReadThrottle {
    behind: bool,
    /// The least time from the server's clock at sending to ours at reading, in microseconds.
    quickest: Option<i64>,
}

impl ReadThrottle {
    /// How long to pause after reading `frames` at `now`.
    pub fn pause_after(&mut self, frames: &Frames, now: Timestamp) -> Option<Duration> {
        let (mut last_sent, mut last_begin) = (None, None);
        for frame in frames.iter() {
            if let Frame::Data { sent, message, .. } = frame {
                last_sent = Some(sent);
                last_begin = if message.first() == Some(&b'B') { Some((sent, message)) } else { last_begin };
            }
        }
        if let Some((sent, message)) = last_begin
            && let Ok(Message::Begin { commit_time, .. }) = pgoutput::parse(message)
        {
            self.behind = sent.since(commit_time) > BEHIND;
        }
        self.pause(now.0.saturating_sub(last_sent?.0))
    }

    /// Whether the last transaction that began is part of a backlog.
    pub fn is_behind(&self) -> bool {
        self.behind
    }

    fn pause(&mut self, transit: i64) -> Option<Duration> {
        let quickest = self.quickest.map_or(transit, |quickest| quickest.saturating_add(CLOCK_DRIFT).min(transit));
        self.quickest = Some(quickest);
        (self.behind && transit.saturating_sub(quickest) < QUEUED).then_some(PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_reader_that_is_behind_and_has_emptied_the_queue_pauses() {
        for skew in [-3_600_000_000, 0, 3_600_000_000] {
            let mut throttle = ReadThrottle { behind: true, quickest: None };
            let pauses = [200, 40_000, 20_000, 900].map(|transit| throttle.pause(skew + transit).is_some());
            assert_eq!(pauses, [true, false, false, true]);
            throttle.behind = false;
            assert_eq!(throttle.pause(skew + 200), None);
        }
    }
}
