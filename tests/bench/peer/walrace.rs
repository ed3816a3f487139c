//! `walrace capture` and `walrace apply`, as two processes with their default settings.

use std::time::Instant;

use walrace_tests::{Database, Process, Rig, Services, Signal};

use super::Peer;
use crate::command::{self, Cost};

pub(super) fn join<'a>(rig: &'a Rig, _schema: &str) -> Box<dyn Peer + 'a> {
    Box::new(Walrace { rig, services: None })
}

struct Walrace<'a> {
    rig: &'a Rig,
    services: Option<Services>,
}

impl Peer for Walrace<'_> {
    fn subscriber(&self) -> &Database {
        &self.rig.subscriber
    }

    fn start(&mut self) -> Instant {
        let began = Instant::now();
        self.services = Some(Services { capture: self.rig.spawn(&["capture"]), apply: self.rig.spawn(&["apply"]) });
        began
    }

    fn await_live(&self) {
        self.rig.wait();
    }

    fn assert_running(&self) {
        for (name, process) in self.processes() {
            assert!(process.is_running(), "`walrace {name}` has ended");
        }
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
