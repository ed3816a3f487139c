//! `walrace capture` alone. Apply runs only outside the timed turn, to check what reached Kafka.

use std::time::Instant;

use walrace_tests::{Database, Process, Rig, Service, Signal};

use super::Peer;
use crate::race::assert_same_data;
use crate::workload::Workload;

pub(super) fn join<'a>(rig: &'a Rig, _: &[Database], _: &Workload) -> Box<dyn Peer + 'a> {
    Box::new(Capture { rig, service: None })
}

struct Capture<'a> {
    rig: &'a Rig,
    service: Option<Service>,
}

impl Peer for Capture<'_> {
    /// The metric counts only what Kafka has committed.
    fn changes(&self) -> Option<u64> {
        Some(self.service.as_ref()?.metric("walrace_capture_rows_total").unwrap_or_default() as u64)
    }

    fn start(&mut self) -> Instant {
        let began = Instant::now();
        self.service = Some(self.rig.spawn(&["capture"]));
        began
    }

    fn processes(&self) -> Vec<(&'static str, &Process)> {
        self.service.iter().map(|service| ("capture", &**service)).collect()
    }

    fn stop(&mut self) {
        let apply = self.rig.spawn(&["apply"]);
        self.rig.wait();
        assert_same_data(&self.rig.publisher, &self.rig.subscriber);
        for service in self.service.take().into_iter().chain([apply]) {
            service.end(Signal::Term).exits(0);
        }
        self.rig.await_free_slot();
    }
}
