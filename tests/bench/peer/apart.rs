//! `walrace run` with a configuration of its own: on the embedded log, or with its subscriber far away.

use std::time::{Duration, Instant};

use walrace_tests::{Config, Database, Process, Proxy, Rig, Service, Signal, patience};

use super::{Peer, await_free_slots};
use crate::workload::Workload;

const CONFIG: &str = "--config=apart.toml";
const ROUND_TRIP: Duration = Duration::from_millis(10);

pub(super) fn join_embedded<'a>(rig: &'a Rig, _: &[Database], _: &Workload) -> Box<dyn Peer + 'a> {
    Apart::join(rig, None)
}

pub(super) fn join_distant<'a>(rig: &'a Rig, _: &[Database], _: &Workload) -> Box<dyn Peer + 'a> {
    let proxy = Proxy::before(rig.subscriber.url());
    proxy.set_round_trip(ROUND_TRIP);
    Apart::join(rig, Some(proxy))
}

struct Apart<'a> {
    rig: &'a Rig,
    name: String,
    subscribers: [Database; 1],
    service: Option<Service>,
    _proxy: Option<Proxy>,
}

impl<'a> Apart<'a> {
    fn join(rig: &'a Rig, proxy: Option<Proxy>) -> Box<Self> {
        let name = format!("{}_apart", rig.name);
        let (mut config, subscriber) = (Config::new(&name), rig.create_database(&rig.subscriber, "apart", ""));
        config.set("http", "listen", "127.0.0.1:0");
        config.set("publisher", "url", rig.publisher.url());
        config.add_publication("p");
        config.add_subscription("s", "p", &subscriber);
        if let Some(proxy) = &proxy {
            config.set("kafka", "brokers", &rig.kafka.brokers);
            config.set("subscriptions.s", "url", &proxy.reroute(subscriber.url()));
        }
        std::fs::write(rig.folder().join("apart.toml"), config.to_string()).unwrap();
        Box::new(Self { rig, name, subscribers: [subscriber], service: None, _proxy: proxy })
    }
}

impl Peer for Apart<'_> {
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
