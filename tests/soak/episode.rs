//! Two publications, from their first copies to the last comparison.

mod configuration;

use std::fs;
use std::panic::resume_unwind;
use std::thread::{self, JoinHandle, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use walrace_tests::{Rig, Service, eventually, interrupt, patience, repository};

use crate::phase::Phase;
use crate::plan::Step;
use crate::repeating::{Client, Pace, Repeating};
use crate::report::{Outcome, Tally};
use crate::site::Site;
use crate::subscribers::Subscriber;
use crate::twin::{self, Twin};
use crate::variant::Variant;
use crate::watch::Watch;
use crate::{bank, drawn};

const MIGRATIONS_PER_STEP: usize = 6;

/// Fields are dropped in order: the threads, the services, then the databases that those use.
pub(crate) struct Episode<'a, 'b> {
    loads: Vec<Repeating>,
    watch: Watch,
    pace: Pace,
    pub(crate) rig: Rig,
    pub(crate) capture: Service,
    /// It begins with the first copy.
    pub(crate) apply: Option<Service>,
    pub(crate) subscribers: Vec<Subscriber>,
    twin: Twin,
    pub(crate) site: &'a mut Site<'b>,
    pub(crate) variant: Variant,
    pub(crate) random: Rng,
    number: usize,
    /// The setup, the steps and the migrations, for a failure's log.
    story: Vec<String>,
    migrations: usize,
    /// No migration has used a number from this one on.
    fresh_number: usize,
}

impl<'a, 'b> Episode<'a, 'b> {
    pub(crate) fn begin(site: &'a mut Site<'b>, number: usize, variant: Variant) -> Self {
        site.make_ready_for(&variant);
        let (mut rig, mut random) =
            (Rig::on(site.servers(), "").storing_in(variant.store), Rng::with_seed(variant.seed));
        let setup = format!(
            "{} {} CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root = {})",
            bank::setup(),
            drawn::setup(&mut random),
            variant.via_root
        );
        rig.publisher.sql(&setup);
        let twin = Twin::create(&rig);
        let subscribers = configuration::configure(&mut rig, site, &variant, &twin);

        let (capture, mut client, mut writes) =
            (rig.spawn_reloading(&["capture"]), Client::of(&rig.publisher), random.fork());
        let pace = Pace::brisk();
        let load = Repeating::start(pace.pauses(1), move || {
            let statement = if writes.u8(..3) == 0 { drawn::statement } else { bank::statement };
            _ = client.run(&statement(&mut writes));
        });
        let (loads, watch) =
            (vec![load, twin::write(&twin.original, random.fork(), &pace)], Watch::over(&rig.publisher));
        capture.await_metric("walrace_capture_active", 2);
        let (story, apply) = (vec![format!("{variant:?}"), setup], None);
        Self {
            loads,
            watch,
            pace,
            rig,
            capture,
            apply,
            subscribers,
            twin,
            site,
            variant,
            random,
            number,
            story,
            migrations: 0,
            fresh_number: 1,
        }
    }

    pub(crate) fn step(&mut self, &Step { fault, phase, action }: &Step) -> Outcome {
        self.story.push(format!("-- {fault:?} in {phase:?}, with {action:?}"));
        let mut turn = fault.prepare(self);
        let backup = action.and_then(|action| action.prepare(self));
        self.pace.quicken();
        let migrating = self.migrate();
        phase.enter(self);
        let (in_phase, began) = (phase == Phase::Streaming || !phase.has_ended(self), Instant::now());
        let overlapped =
            self.apply.as_ref().and_then(|it| it.metric(r#"walrace_apply_overlapped_batches_total{subscription="s"}"#));
        let operator = action.and_then(|action| action.begin(self, backup));
        self.pace.quicken();
        let detail = fault.inject(self, &mut turn);
        eprintln!("episode {}, {}: {fault:?} {detail} in {phase:?}, with {action:?}", self.number, self.rig.name);

        self.note(join(migrating));
        operator.map(join);
        self.settle(&[]);
        eventually("the phase ends", || phase.has_ended(self));
        let seconds = began.elapsed().as_secs_f64();
        self.twin.assert_same_schema();
        self.watch.assert_clean();
        if phase == Phase::FirstCopy {
            self.watch.add(&self.subscribers, &self.pace);
        }
        Outcome { in_phase, had_overlapped: overlapped > Some(0.0), seconds }
    }

    pub(crate) fn finish(mut self) -> Tally {
        self.loads.clear();
        self.settle(&[]);
        self.subscribers.iter().for_each(|subscriber| subscriber.assert_same(&self.rig.publisher));
        self.twin.assert_same();
        let events = self.variant.shape.assert_complete(&self.rig);
        if self.variant.cuts_over {
            self.migrations += self.twin.cut_over_and_back(&self.rig, self.fresh_number, &mut self.random).len();
        }
        Tally { seen: self.watch.assert_clean(), migrations: self.migrations, events }
    }

    pub(crate) fn subscriptions(&self) -> Vec<&'static str> {
        self.subscribers.iter().map(Subscriber::name).chain(["kafka", twin::SUBSCRIPTION]).collect()
    }

    /// Returns once these subscriptions, or all, have caught up. Nothing is done to help them.
    pub(crate) fn settle(&self, subscriptions: &[&str]) {
        let began = Instant::now();
        loop {
            interrupt::check();
            // The command meets the faults too, so it is given several tries, of growing length.
            let timeout = (began.elapsed().as_secs() / 2).max(15).to_string();
            let output = self.rig.run(&[&["wait", "--timeout", &timeout], subscriptions].concat());
            if output.status.success() {
                return;
            }
            let is_up = self.apply.iter().chain([&self.capture]).all(|service| service.is_running());
            if !is_up || began.elapsed() > patience() {
                panic!("it did not recover: {output}{}", self.rig.run(&["status"]).text());
            }
            sleep(Duration::from_millis(500));
        }
    }

    /// Gives the PostgreSQL subscriber one change a second time, behind apply's back.
    pub(crate) fn double_a_row(&self) {
        const DOUBLE: &str = "INSERT INTO ledger SELECT * FROM ledger LIMIT 1 RETURNING true";
        eventually("the ledger has a row", || self.rig.subscriber.holds(DOUBLE));
    }

    /// Migrates both databases over the next few seconds. No migration gives up on a lock.
    fn migrate(&mut self) -> JoinHandle<Vec<String>> {
        let (mut random, mut bank, app) =
            (self.random.fork(), Client::of(&self.rig.publisher), self.twin.original.clone());
        let numbers = self.fresh_number..self.fresh_number + MIGRATIONS_PER_STEP;
        self.fresh_number = numbers.end;
        let migrate = move |number| {
            sleep(Duration::from_millis(random.u64(..1200)));
            match random.u8(..3) {
                0 => drawn::migrate(|sql| bank.run(sql), number, &mut random),
                _ => twin::migrate(&app, number, &mut random),
            }
        };
        thread::spawn(move || numbers.filter_map(migrate).collect())
    }

    fn note(&mut self, migrations: Vec<String>) {
        self.migrations += migrations.len();
        self.story.extend(migrations);
    }
}

impl Drop for Episode<'_, '_> {
    fn drop(&mut self) {
        if thread::panicking() {
            let path = repository().join(format!("target/soak-{}.log", self.number));
            _ = fs::write(&path, format!("{}\n\n{}", self.story.join(";\n"), self.rig.logs()));
            eprintln!("the episode's SQL and its services' logs are in {}", path.display());
            // A write may be waiting for a lock that a frozen or cut-off service holds.
            self.rig.kill();
            self.site.to_publisher.cut();
        }
    }
}

fn join<T>(thread: JoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}
