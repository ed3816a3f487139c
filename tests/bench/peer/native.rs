//! PostgreSQL's own subscriptions, with their default settings.

use std::time::{Duration, Instant};

use walrace_tests::{Database, Rig, Session, eventually};

use super::Peer;
use crate::workload::Workload;

pub(super) fn join<'a>(rig: &'a Rig, _: &[Database], workload: &Workload) -> Box<dyn Peer + 'a> {
    let name = format!("{}_native", rig.name);
    let mut native = Native { rig, session: rig.subscriber.session(), subscribers: Vec::new(), name, workers: None };
    for number in 0..workload.subscribers {
        let subscriber = rig.create_database(&rig.subscriber, &format!("native{number}"), "");
        native.subscribers.push(subscriber.clone());
        subscriber.sql(&format!(
            "{} CREATE SUBSCRIPTION {}{number} CONNECTION $${}$$ PUBLICATION p WITH (enabled = false)",
            workload.schema(),
            native.name,
            rig.publisher.url()
        ));
    }
    Box::new(native)
}

struct Native<'a> {
    rig: &'a Rig,
    subscribers: Vec<Database>,
    session: Session,
    /// How the names of the subscriptions and of their slots start.
    name: String,
    /// The pids of the apply workers that are being timed.
    workers: Option<String>,
}

impl Native<'_> {
    /// Evaluates an aggregate over the apply workers' rows of `pg_stat_activity`, if all are running.
    fn of_workers(&self, aggregate: &str) -> Option<String> {
        self.session.value(&format!(
            "SELECT {aggregate} FROM pg_stat_subscription JOIN pg_stat_activity USING (pid)
             WHERE starts_with(subname, '{}') AND relid IS NULL HAVING count(*) = {}",
            self.name,
            self.subscribers.len()
        ))
    }

    fn pids(&self) -> Option<String> {
        self.of_workers("array_agg(pid ORDER BY pid)")
    }

    fn alter(&self, how: &str) {
        for (number, subscriber) in self.subscribers.iter().enumerate() {
            subscriber.sql(&format!("ALTER SUBSCRIPTION {}{number} {how}", self.name));
        }
    }
}

impl Peer for Native<'_> {
    fn subscribers(&self) -> &[Database] {
        &self.subscribers
    }

    /// The launcher may wait for `wal_retrieve_retry_interval` before each worker, so the clock starts with the last.
    fn start(&mut self) -> Instant {
        self.alter("ENABLE");
        eventually("the apply workers start", || {
            self.workers = self.pids();
            self.workers.is_some()
        });
        let age = self.of_workers("extract(epoch FROM clock_timestamp() - max(backend_start))");
        Instant::now() - Duration::from_secs_f64(age.expect("the apply workers are running").parse().unwrap())
    }

    fn await_live(&self) {
        for session in self.subscribers.iter().map(Database::session) {
            eventually("every table of the native subscription is ready", || {
                session.value("SELECT 1 FROM pg_subscription_rel WHERE srsubstate <> 'r'").is_none()
            });
        }
    }

    fn assert_running(&self) {
        assert!(self.pids() == self.workers, "an apply worker has ended: see the subscriber's log");
    }

    fn stop(&mut self) {
        self.alter("DISABLE");
        super::await_free_slots(self.rig, &self.name);
    }
}

impl Drop for Native<'_> {
    /// A database cannot be dropped while it has a subscription.
    fn drop(&mut self) {
        for (number, subscriber) in self.subscribers.iter().enumerate() {
            if let Err(error) = subscriber.try_sql(&format!("DROP SUBSCRIPTION IF EXISTS {}{number}", self.name)) {
                eprintln!("could not drop subscription {}{number}: {error}", self.name);
            }
        }
    }
}
