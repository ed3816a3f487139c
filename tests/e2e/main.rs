//! The end-to-end tests. `make test` runs them; after `make stack-up build`, so does `cargo test -p walrace-tests`.

mod bad_input;
mod bank;
mod bounded_updates;
mod broken_history;
mod broker_outage;
mod cases;
mod check;
mod commands;
mod conflicts;
mod conformance;
mod crashes;
mod debezium;
mod deploy;
mod engines;
mod expressions;
mod finding_rows;
mod kafka_resync;
mod kafka_subscriber;
mod log_format;
mod mappings;
mod memory;
mod modes;
mod monitoring;
mod mysql;
mod obstacles;
mod ownership;
mod packages;
mod proof;
mod publication_command;
mod publications;
mod random_changes;
mod reconnecting;
mod schema_changes;
mod security;
mod server_settings;
mod shared_targets;
mod slot;
mod snapshots;
mod sqlite;
mod standby;
mod status;
mod subscriptions;
mod tail;
mod teardown;
mod topics;
mod upgrade;

/// A table with one row, for tests in which the data hardly matters.
const ONE_ROW: &str = "CREATE TABLE t(id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'copied');";

/// The same numbers in every run, unless `WALRACE_TEST_SEED` chooses others.
fn seeded() -> fastrand::Rng {
    fastrand::Rng::with_seed(std::env::var("WALRACE_TEST_SEED").map_or(1, |seed| seed.parse().unwrap()))
}
