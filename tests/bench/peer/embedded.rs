//! `walrace run` on the embedded log, as one process with its default settings.

use std::time::Instant;

use walrace_tests::{Config, Database, Process, Rig, Service, Signal, patience};

use super::{Peer, await_free_slots};
use crate::workload::Workload;

const CONFIG: &str = "--config=embedded.toml";

pub(super) fn join<'a>(rig: &'a Rig, _: &[Database], _: &Workload) -> Box<dyn Peer + 'a> {
    let name = format!("{}_embedded", rig.name);
    let (mut config, subscriber) = (Config::new(&name), rig.create_database(&rig.subscriber, "embedded", ""));
    config.set("http", "listen", "127.0.0.1:0");
    config.set("publisher", "url", rig.publisher.url());
    config.add_publication("p");
    config.add_subscription("s", "p", &subscriber);
    std::fs::write(rig.folder().join("embedded.toml"), config.to_string()).unwrap();
    Box::new(Embedded { rig, name, subscribers: [subscriber], service: None })
}

struct Embedded<'a> {
    rig: &'a Rig,
    name: String,
    subscribers: [Database; 1],
    service: Option<Service>,
}

impl Peer for Embedded<'_> {
    fn subscribers(&self) -> &[Database] {
        &self.subscribers
    }

    fn start(&mut self) -> Instant {
        let began = Instant::now();
        self.service = Some(self.rig.spawn(&[CONFIG, "run"]));
        began
    }

    fn await_live(&self) {
        self.rig.run(&[CONFIG, "wait", "--timeout", &format!("{}s", patience().as_secs())]).exits(0);
    }

    fn processes(&self) -> Vec<(&'static str, &Process)> {
        self.service.iter().map(|service| ("run", &**service)).collect()
    }

    fn stop(&mut self) {
        if let Some(service) = self.service.take() {
            service.end(Signal::Term).exits(0);
        }
        await_free_slots(self.rig, &self.name);
    }
}
