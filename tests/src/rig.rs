//! One test's databases, configuration and services.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use crate::process::last_lines;
use crate::stack::binary;
use crate::wait::{patience, poll};
use crate::{
    Config, Database, Kafka, Output, Process, Service, Stack, assert_same_schema, assert_same_tables, eventually,
};

const CONFIG: &str = "walrace.toml";

/// Publication `p` and subscription `s` between two fresh databases, under a name that no other rig has.
///
/// Dropping it removes everything without Walrace's help, and prints the services' logs if the test is failing.
pub struct Rig {
    /// Walrace's `name`, and the start of the name of every database and role.
    pub name: String,
    pub publisher: Database,
    pub subscriber: Database,
    pub kafka: Kafka,
    /// Each process gets the configuration as it is when that process starts, and only a reloading one any later change.
    pub config: Config,
    pub binary: PathBuf,
    /// Variables that each process gets.
    pub environment: Vec<(&'static str, String)>,
    stack: Stack,
    folder: TempDir,
    services: RefCell<Vec<Service>>,
    /// Servers, each with a statement that removes something of this rig's.
    undo: RefCell<Vec<(Database, String)>>,
}

/// What holds the log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Store {
    Embedded,
    Kafka,
}

impl Store {
    fn by_default() -> Self {
        if std::env::var("WALRACE_TEST_STORE").is_ok_and(|store| store == "kafka") {
            Self::Kafka
        } else {
            Self::Embedded
        }
    }
}

pub struct Services {
    pub capture: Service,
    pub apply: Service,
}

impl Rig {
    /// A rig on the shared stack whose publisher has run `setup`. Its log is embedded, which is the cheapest.
    #[track_caller]
    pub fn new(setup: &str) -> Self {
        let rig = Self::on(Stack::shared(), "");
        rig.publisher.sql(setup);
        rig
    }

    /// The same, with its log in Kafka.
    #[track_caller]
    pub fn with_kafka(setup: &str) -> Self {
        Self::new(setup).storing_in(Store::Kafka)
    }

    /// `options` follow the publisher's `CREATE DATABASE`.
    pub fn on(stack: Stack, options: &str) -> Self {
        crate::cause::remember();
        let name = format!("e2e_{:010x}", fastrand::u64(..1 << 40));
        let mut rig = Self {
            publisher: stack.publisher.named(&format!("{name}_publisher")),
            subscriber: stack.subscriber.named(&format!("{name}_s")),
            kafka: stack.kafka.clone(),
            config: Config::new(&name),
            binary: binary(),
            environment: Vec::new(),
            folder: TempDir::with_prefix(&name).unwrap(),
            name,
            stack,
            services: RefCell::default(),
            undo: RefCell::default(),
        };
        rig.create_database(&rig.stack.publisher, "publisher", options);
        rig.config.set("http", "listen", "127.0.0.1:0");
        rig.config.set("publisher", "url", rig.publisher.url());
        rig.config.add_publication("p");
        rig.add_subscriber("s", "p");
        rig.storing_in(Store::by_default())
    }

    pub fn storing_in(mut self, store: Store) -> Self {
        self.set_store(store);
        self
    }

    pub fn set_store(&mut self, store: Store) {
        match store {
            Store::Embedded => self.config.remove("kafka"),
            Store::Kafka => self.config.set("kafka", "brokers", &self.kafka.brokers),
        }
    }

    /// Adds a subscription with a fresh database of its own.
    pub fn add_subscriber(&mut self, subscription: &str, publication: &str) -> Database {
        let database = self.create_database(&self.stack.subscriber, subscription, "");
        self.config.add_subscription(subscription, publication, &database);
        database
    }

    /// Makes a database on the server that `beside` is on.
    pub fn create_database(&self, beside: &Database, suffix: &str, options: &str) -> Database {
        let (name, server) = (format!("{}_{suffix}", self.name), beside.named("postgres"));
        server.sql(&format!("CREATE DATABASE {name} {options}"));
        self.undo.borrow_mut().insert(0, (server, format!("DROP DATABASE {name} WITH (FORCE)")));
        beside.named(&name)
    }

    /// Makes a role called `self.name` on the database's server, and returns its login.
    pub fn create_role(&self, database: &Database, options: &str) -> Database {
        let password = format!("{:032x}", fastrand::u128(..));
        database.sql(&format!("CREATE ROLE {} LOGIN PASSWORD '{password}' {options}", self.name));
        // A role can go only after the databases in which it has rights.
        self.undo.borrow_mut().push((database.named("postgres"), format!("DROP ROLE {}", self.name)));
        database.as_role(&self.name, &password)
    }

    /// Gives subscription `s` a mapping, in place of any that it had.
    pub fn set_mapping(&mut self, text: &str) {
        fs::write(self.folder().join("mapping.toml"), text).unwrap();
        self.config.set("subscriptions.s", "mapping", "mapping.toml");
    }

    /// The working directory of every `walrace` process.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The slot of publication `p`.
    pub fn slot(&self) -> String {
        format!("{}_p", self.name)
    }

    /// The log of publication `p`.
    pub fn topic(&self) -> String {
        format!("{}.p", self.name)
    }

    /// The embedded log, at its default path.
    pub fn log_file(&self) -> PathBuf {
        self.folder().join(format!("{}.data", self.name))
    }

    /// Whether a condition on the slot's row of `pg_replication_slots` holds. False if there is no slot.
    #[track_caller]
    pub fn slot_is(&self, condition: &str) -> bool {
        let slot = self.slot();
        self.publisher.holds(&format!("SELECT {condition} FROM pg_replication_slots WHERE slot_name = '{slot}'"))
    }

    #[track_caller]
    pub fn await_in_log(&self, word: &str) {
        eventually(&format!("the log has {word}"), || {
            self.tail(&[]).iter().any(|event| event.to_string().contains(word))
        });
    }

    /// Waits until a pass has looked for the object of this name, and has yet to make it.
    #[track_caller]
    pub fn await_due(&self, name: &str) {
        let query = format!("SELECT bool_or(l::text ~ '{name}' AND l::text ~ 'due') FROM walrace.ledger l");
        eventually(&format!("{name} is due"), || self.subscriber.sql(&query).trim() == "t");
    }

    /// The publisher notices a moment late that capture has gone.
    #[track_caller]
    pub fn await_free_slot(&self) {
        eventually("the slot is released", || self.slot_is("NOT active"));
    }

    /// Creates publication `p` for all tables, unless it exists.
    pub fn publish(&self) {
        if !self.publisher.holds("SELECT true FROM pg_publication WHERE pubname = 'p'") {
            self.publisher.sql("CREATE PUBLICATION p FOR ALL TABLES");
        }
    }

    /// Publishes, and starts both services.
    pub fn start(&self) -> Services {
        self.publish();
        Services { capture: self.spawn(&["capture"]), apply: self.spawn(&["apply"]) }
    }

    /// Starts, and waits until every table is live.
    #[track_caller]
    pub fn start_live(&self) -> Services {
        let services = self.start();
        self.wait();
        services
    }

    /// Starts `walrace` in the background.
    pub fn spawn(&self, arguments: &[&str]) -> Service {
        let own_file = format!("walrace.{}.toml", self.services.borrow().len());
        self.spawn_with(arguments, &own_file)
    }

    /// The same from `walrace.toml`, which `save_config` and every command write.
    pub fn spawn_reloading(&self, arguments: &[&str]) -> Service {
        self.spawn_with(arguments, CONFIG)
    }

    pub fn save_config(&self) {
        self.save_config_as(CONFIG);
    }

    fn spawn_with(&self, arguments: &[&str], config: &str) -> Service {
        let service = Service { arguments: arguments.join(" "), process: Arc::new(self.launch(arguments, config)) };
        self.services.borrow_mut().push(service.clone());
        service
    }

    /// `kill -9` of everything that was spawned.
    pub fn kill(&self) {
        self.services.borrow().iter().for_each(|service| service.kill());
    }

    /// Runs a `walrace` command to its end, without a terminal.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Output {
        self.launch(arguments, CONFIG).finish()
    }

    /// Returns once every subscriber has all that is committed.
    #[track_caller]
    pub fn wait(&self) {
        self.try_wait(&[]).exits(0);
    }

    /// `walrace wait` with the tests' deadline.
    #[track_caller]
    pub fn try_wait(&self, arguments: &[&str]) -> Output {
        self.run(&[&["wait", "--timeout", &format!("{}s", patience().as_secs())], arguments].concat())
    }

    /// Waits, then compares subscription `s` with the publisher.
    #[track_caller]
    pub fn assert_same(&self) {
        self.wait();
        assert_same_tables(&self.publisher, "p", &self.subscriber);
    }

    /// Waits, then compares what `pg_dump` prints for the two schemas.
    #[track_caller]
    pub fn assert_same_schema(&self) {
        self.wait();
        assert_same_schema(&self.publisher, &self.subscriber);
    }

    /// Checks that `walrace wait` fails with these words, of its own accord: its timeout is out of reach.
    #[track_caller]
    pub fn assert_stops(&self, words: &[&str]) {
        self.run(&["wait", "--timeout", "1h"]).exits(1).says(words);
    }

    /// Checks that `walrace wait` times out with these words. On a busy machine it may first have heard no cause.
    #[track_caller]
    pub fn assert_times_out(&self, words: &[&str]) -> Output {
        let try_once = || self.run(&["wait", "--timeout", "3s"]).exits(1);
        let has_words = |output: &Output| words.iter().all(|word| output.stderr.contains(word));
        poll(patience(), || Some(try_once()).filter(has_words)).unwrap_or_else(try_once).says(words)
    }

    /// What `walrace status --json` says of a subscription.
    #[track_caller]
    pub fn status_of(&self, subscription: &str) -> Value {
        let mut status: Value = self.run(&["status", subscription, "--json"]).exits(0).stdout.parse().unwrap();
        status["subscriptions"][0].take()
    }

    /// The events that `walrace tail p --json` prints.
    #[track_caller]
    pub fn tail(&self, arguments: &[&str]) -> Vec<Value> {
        let output = self.run(&[&["tail", "p", "--json"], arguments].concat()).exits(0);
        output.stdout.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    }

    /// All that the spawned processes have printed.
    pub fn logs(&self) -> String {
        self.services.borrow().iter().map(|service| service.stdout() + &service.stderr()).collect()
    }

    fn save_config_as(&self, name: &str) {
        // Replaced in one step, as a service that is still starting may be reading it.
        let draft = self.folder().join("walrace.draft");
        fs::write(&draft, self.config.to_string()).unwrap();
        fs::rename(draft, self.folder().join(name)).unwrap();
    }

    fn launch(&self, arguments: &[&str], config: &str) -> Process {
        self.save_config();
        self.save_config_as(config);
        let mut command = Command::new(&self.binary);
        command.args(arguments).current_dir(self.folder()).env("WALRACE_CONFIG", config).envs(self.environment.clone());
        Process::spawn(&mut command, "")
    }

    fn print_logs(&self) {
        for service in self.services.borrow().iter() {
            let state = if service.is_running() { "running".to_owned() } else { service.finish().status.to_string() };
            eprintln!("--- walrace {} ({state})\n{}", service.arguments, last_lines(&service.stderr()));
        }
    }

    /// A database cannot be dropped while one of its slots is in use.
    fn release_slots(&self) {
        let release = format!(
            "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots
             WHERE active AND starts_with(database, '{}')",
            self.name
        );
        poll(patience(), || self.stack.publisher.try_sql(&release).unwrap_or_default().is_empty().then_some(()));
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_logs();
            eprintln!("--- the test {}", crate::cause::last());
        }
        self.kill();
        self.release_slots();
        for (server, statement) in self.undo.take() {
            if let Err(error) = server.try_sql(&statement) {
                eprintln!("could not {statement}: {error}");
            }
        }
        if let Err(error) = self.kafka.delete_topics(&self.name) {
            eprintln!("could not delete the topics of {}: {error}", self.name);
        }
    }
}
