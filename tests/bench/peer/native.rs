//! PostgreSQL's own subscription, with its default settings.

use std::time::{Duration, Instant};

use walrace_tests::{Database, Process, Rig, Session, eventually};

use super::Peer;

pub(super) fn join<'a>(rig: &'a Rig, schema: &str) -> Box<dyn Peer + 'a> {
    let subscriber = rig.create_database(&rig.subscriber, "native", "");
    subscriber.sql(schema);
    let name = format!("{}_native", rig.name);
    let native = Native { rig, session: subscriber.session(), subscriber, name, worker: None };
    native.subscriber.sql(&format!(
        "CREATE SUBSCRIPTION {} CONNECTION $${}$$ PUBLICATION p WITH (enabled = false)",
        native.name,
        rig.publisher.url()
    ));
    Box::new(native)
}

struct Native<'a> {
    rig: &'a Rig,
    subscriber: Database,
    session: Session,
    /// Of the subscription and of its slot.
    name: String,
    /// The pid of the apply worker that is being timed.
    worker: Option<String>,
}

impl Native<'_> {
    /// Evaluates an expression over the apply worker's row of `pg_stat_activity`, if it is running.
    fn of_worker(&self, expression: &str) -> Option<String> {
        self.session.value(&format!(
            "SELECT {expression} FROM pg_stat_subscription JOIN pg_stat_activity USING (pid)
             WHERE subname = '{}' AND relid IS NULL",
            self.name
        ))
    }
}

impl Peer for Native<'_> {
    fn subscriber(&self) -> &Database {
        &self.subscriber
    }

    /// The launcher may wait for `wal_retrieve_retry_interval` first, so the clock starts with the worker.
    fn start(&mut self) -> Instant {
        self.session.execute(&format!("ALTER SUBSCRIPTION {} ENABLE", self.name));
        eventually("the apply worker starts", || {
            self.worker = self.of_worker("pid");
            self.worker.is_some()
        });
        let age = self.of_worker("extract(epoch FROM clock_timestamp() - backend_start)");
        Instant::now() - Duration::from_secs_f64(age.expect("the apply worker is running").parse().unwrap())
    }

    fn await_live(&self) {
        eventually("every table of the native subscription is ready", || {
            self.session.value("SELECT 1 FROM pg_subscription_rel WHERE srsubstate <> 'r'").is_none()
        });
    }

    fn assert_running(&self) {
        assert!(self.of_worker("pid") == self.worker, "the apply worker has ended: see the subscriber's log");
    }

    fn processes(&self) -> Vec<(&'static str, &Process)> {
        Vec::new()
    }

    fn stop(&mut self) {
        self.session.execute(&format!("ALTER SUBSCRIPTION {} DISABLE", self.name));
        let busy = format!("SELECT active FROM pg_replication_slots WHERE slot_name = '{}'", self.name);
        eventually("the native subscription stops", || {
            self.of_worker("pid").is_none() && !self.rig.publisher.holds(&busy)
        });
    }
}

impl Drop for Native<'_> {
    /// A database cannot be dropped while it has a subscription.
    fn drop(&mut self) {
        if let Err(error) = self.subscriber.try_sql(&format!("DROP SUBSCRIPTION IF EXISTS {}", self.name)) {
            eprintln!("could not drop subscription {}: {error}", self.name);
        }
    }
}
