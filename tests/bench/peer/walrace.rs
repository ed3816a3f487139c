//! `walrace capture` and `walrace apply`, as two processes with their default settings.

use std::time::Instant;

use walrace_tests::{Database, Process, Rig, Services, Signal};

use super::Peer;
use crate::command::{self, Cost};
use crate::workload::Workload;

pub(super) fn join<'a>(rig: &'a Rig, subscribers: &[Database], _: &Workload) -> Box<dyn Peer + 'a> {
    Box::new(Walrace { rig, subscribers: subscribers.to_vec(), services: None })
}

struct Walrace<'a> {
    rig: &'a Rig,
    subscribers: Vec<Database>,
    services: Option<Services>,
}

impl Peer for Walrace<'_> {
    fn subscribers(&self) -> &[Database] {
        &self.subscribers
    }

    fn start(&mut self) -> Instant {
        let began = Instant::now();
        self.services = Some(Services { capture: self.rig.spawn(&["capture"]), apply: self.rig.spawn(&["apply"]) });
        began
    }

    fn await_live(&self) {
        self.rig.wait();
    }

    fn processes(&self) -> Vec<(&'static str, &Process)> {
        self.services
            .iter()
            .flat_map(|services| [("capture", &*services.capture), ("apply", &*services.apply)])
            .collect()
    }

    fn stop(&mut self) {
        for (_, process) in self.processes() {
            process.end(Signal::Term).exits(0);
        }
        self.services = None;
        self.rig.await_free_slot();
    }

    fn verify(&mut self) -> Option<Cost> {
        self.start();
        self.await_live();
        let services: Vec<_> = self.processes().into_iter().map(|(_, process)| process).collect();
        let cost = command::measure(self.rig, &["verify", "s"], &services);
        self.stop();
        Some(cost)
    }
}
