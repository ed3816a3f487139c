//! One publication, from its first copy to the last comparison.

use std::fs;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use walrace_tests::{ClickHouse, MariaDb, Rig, Service, Store, eventually, interrupt, patience, repository};

use crate::checker::{self, Subscribers, Watch};
use crate::fault::Fault;
use crate::phase::Phase;
use crate::report::Outcome;
use crate::site::Site;
use crate::workload::{self, Repeating};

pub(crate) const DATABASES: [&str; 4] = ["clickhouse", "mariadb", "sqlite", "s"];

/// Fields are dropped in order: the threads, the services, then the databases that those use.
pub(crate) struct Episode<'a, 'b> {
    load: Option<Repeating>,
    watch: Option<Watch>,
    pub(crate) rig: Rig,
    pub(crate) capture: Service,
    /// It begins with the first copy.
    pub(crate) apply: Option<Service>,
    pub(crate) subscribers: Subscribers,
    pub(crate) site: &'a mut Site<'b>,
    pub(crate) random: fastrand::Rng,
}

impl<'a, 'b> Episode<'a, 'b> {
    pub(crate) fn begin(site: &'a mut Site<'b>, seed: u64) -> Self {
        let mut rig = Rig::on(site.servers(), "").storing_in(Store::Kafka);
        rig.publisher.sql(&workload::tables());
        let mariadb = Arc::new(MariaDb::create_on(&site.others, &rig.name));
        let clickhouse = Arc::new(ClickHouse::create_on(&site.others, &rig.name));
        configure(&mut rig, site, &mariadb, &clickhouse);
        rig.publish();
        let (capture, load) = (rig.spawn(&["capture"]), workload::start(rig.publisher.clone(), seed));
        capture.await_metric("walrace_capture_active", 1);
        let subscribers =
            Subscribers { postgres: rig.subscriber.clone(), mariadb, clickhouse, sqlite: rig.folder().join("s.db") };
        let random = fastrand::Rng::with_seed(seed);
        Self { load: Some(load), watch: None, rig, capture, apply: None, subscribers, site, random }
    }

    pub(crate) fn step(&mut self, fault: Fault, phase: Phase) -> Outcome {
        let mut turn = fault.prepare(self);
        phase.enter(self);
        let (in_phase, began) = (phase == Phase::Streaming || !phase.has_ended(self), Instant::now());
        let overlapped =
            self.apply.as_ref().and_then(|it| it.metric(r#"walrace_apply_overlapped_batches_total{subscription="s"}"#));
        let had_overlapped = overlapped > Some(0.0);
        let detail = fault.inject(self, &mut turn);
        eprintln!("{}: {fault:?} {detail} in {phase:?}", self.rig.name);
        self.settle(&[]);
        eventually("the phase ends", || phase.has_ended(self));
        self.watch.get_or_insert_with(|| self.subscribers.watch());
        Outcome { in_phase, had_overlapped, seconds: began.elapsed().as_secs_f64() }
    }

    /// Returns how many states the checker saw, or what it found.
    pub(crate) fn finish(mut self) -> Result<u64, String> {
        self.load = None;
        self.settle(&[]);
        let judged = self.watch.take().map_or(Ok(0), Watch::end).and_then(|looks| {
            self.subscribers.compare(&self.rig.publisher)?;
            checker::compare_topics(&self.rig.kafka, &self.rig.name, &self.rig.publisher).map(|()| looks)
        });
        judged.inspect_err(|_| self.keep_logs())
    }

    /// Returns once these subscriptions, or all, have caught up. Nothing is done to help them.
    pub(crate) fn settle(&self, subscriptions: &[&str]) {
        let began = Instant::now();
        loop {
            interrupt::check();
            // The command meets the faults too, so it is given several short tries.
            let output = self.rig.run(&[&["wait", "--timeout", "15s"], subscriptions].concat());
            if output.status.success() {
                return;
            }
            let is_up = self.apply.iter().chain([&self.capture]).all(|service| service.is_running());
            if !is_up || began.elapsed() > patience() {
                self.keep_logs();
                panic!("{} did not recover: {output}", self.rig.name);
            }
            sleep(Duration::from_millis(500));
        }
    }

    /// Gives the PostgreSQL subscriber one change a second time, behind apply's back.
    pub(crate) fn double_a_row(&self) {
        const DOUBLE: &str = "INSERT INTO ledger SELECT * FROM ledger LIMIT 1 RETURNING true";
        eventually("the ledger has a row", || self.rig.subscriber.holds(DOUBLE));
    }

    fn keep_logs(&self) {
        let path = repository().join(format!("target/soak-{}.log", self.rig.name));
        fs::write(&path, self.rig.logs()).unwrap();
        eprintln!("the services' logs are in {}", path.display());
    }
}

fn configure(rig: &mut Rig, site: &Site<'_>, mariadb: &MariaDb, clickhouse: &ClickHouse) {
    let (name, brokers) = (rig.name.clone(), site.brokers.addresses(site.number));
    rig.config.set("kafka", "brokers", &brokers);
    rig.config.set("publisher", "url", &site.to_publisher.reroute(rig.publisher.url()));
    rig.config.set("publications.p.snapshot", "max_rate", "1MB/s");
    // Root would be let through a read-only server.
    mariadb.sql(&format!("CREATE USER {name} IDENTIFIED BY '{name}'; GRANT ALL ON {name}.* TO {name}"));
    mariadb.sql(&format!("/*!80029 GRANT SESSION_VARIABLES_ADMIN ON *.* TO {name} */"));
    let [to_postgres, to_mariadb, to_clickhouse] = &site.to_subscribers;
    let mapping =
        |tables: &[&str]| tables.iter().map(|table| format!("[[table]]\nsource = '{table}'\n")).collect::<String>();
    // A topic is no mirror, so a rewrite of `doc` would rightly stop it.
    let plain = mapping(&["account", "ledger", "seat"]);
    let most = plain.clone() + &mapping(&["doc", "stock", "mark", "badge"]);
    for (subscription, url, mapping) in [
        ("s", to_postgres.reroute(rig.subscriber.url()), &most),
        ("mariadb", format!("mysql://{name}:{name}@127.0.0.1:{}/{name}", to_mariadb.port), &most),
        ("sqlite", "sqlite:s.db".to_owned(), &most),
        ("clickhouse", to_clickhouse.reroute(&format!("{}?grace=5s", clickhouse.url())), &most),
        ("kafka", format!("kafka://{brokers}"), &plain),
    ] {
        let file = format!("{subscription}.toml");
        fs::write(rig.folder().join(&file), mapping).unwrap();
        for (key, value) in [("publication", "p"), ("url", &url), ("mapping", &file), ("batch_size", "64KiB")] {
            rig.config.set(&format!("subscriptions.{subscription}"), key, value);
        }
    }
    rig.config.set("subscriptions.kafka.kafka", "format", "json-schemaless");
}
