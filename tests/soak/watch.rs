//! What must hold at every moment: readers see only states that the publisher had, and the application is not held up.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use walrace_tests::Database;

use crate::bank::IMBALANCE;
use crate::repeating::{Client, Pace, Repeating};
use crate::subscribers::Subscriber;

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// The publisher ends a silent connection of Walrace's that has a lock after 5 seconds. The rest is for the busy cores.
const MOST_SECONDS_HELD_UP: f64 = 8.0;

/// The application's longest wait for a lock that another role holds. It goes by the role `postgres`.
const LONGEST_WAIT: &str = "
    SELECT extract(epoch FROM clock_timestamp() - waitstart), waiter.query, holder.application_name, holder.state, holder.query
    FROM pg_locks JOIN pg_stat_activity waiter USING (pid)
    JOIN pg_stat_activity holder ON holder.pid = ANY (pg_blocking_pids(waiter.pid))
    WHERE waitstart IS NOT NULL AND waiter.usename = 'postgres' AND holder.usename <> 'postgres'
    ORDER BY waitstart LIMIT 1";

#[derive(Clone, Default)]
pub(crate) struct Seen {
    pub(crate) looks: usize,
    pub(crate) longest_wait: f64,
    fault: Option<String>,
}

pub(crate) struct Watch {
    seen: Arc<Mutex<Seen>>,
    threads: Vec<Repeating>,
}

impl Watch {
    pub(crate) fn over(publisher: &Database) -> Self {
        let (seen, mut client) = (Arc::new(Mutex::new(Seen::default())), Client::of(publisher));
        let shared = seen.clone();
        let thread = Repeating::start(
            || LOOK_EVERY,
            move || {
                let waiting = client.run(LONGEST_WAIT).unwrap_or_default();
                let Some((seconds, who)) = waiting.split_once('|') else { return };
                let (seconds, mut seen) = (seconds.parse().unwrap(), shared.lock().unwrap());
                seen.longest_wait = seen.longest_wait.max(seconds);
                if seconds > MOST_SECONDS_HELD_UP {
                    seen.fault
                        .get_or_insert(format!("the application has waited {seconds:.0} s for Walrace: {who:.500}"));
                }
            },
        );
        Self { seen, threads: vec![thread] }
    }

    /// Call it once their tables are live.
    pub(crate) fn add(&mut self, subscribers: &[Subscriber], pace: &Pace) {
        for subscriber in subscribers {
            let (name, mut read, shared) = (subscriber.name(), subscriber.reader(), self.seen.clone());
            // A look at ClickHouse costs as much as many at the others.
            let pause = pace.pauses(if matches!(subscriber, Subscriber::ClickHouse(_)) { 5 } else { 1 });
            self.threads.push(Repeating::start(pause, move || {
                // A server that is down shows nothing.
                let Ok(sums) = read(IMBALANCE) else { return };
                let mut seen = shared.lock().unwrap();
                seen.looks += 1;
                if sums.trim_end() != "0|0|0" {
                    seen.fault.get_or_insert(format!("{name} showed a ledger that the publisher never had: {sums}"));
                }
            }));
        }
    }

    pub(crate) fn assert_clean(&self) -> Seen {
        let seen = self.seen.lock().unwrap().clone();
        if let Some(fault) = &seen.fault {
            panic!("{fault}");
        }
        seen
    }
}
