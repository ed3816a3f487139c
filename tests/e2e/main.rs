//! The end-to-end tests. `make test` runs them; after `make stack-up build`, so does `cargo test -p walrace-tests`.

mod bank;
mod cases;
mod engines;
mod modes;

/// Rows, mappings and schema changes on their way into a subscriber.
mod apply {
    mod bounded_updates;
    mod conflicts;
    mod expressions;
    mod finding_rows;
    mod mappings;
    mod origins;
    mod random_changes;
    mod restart_identity;
    mod schema_changes;
    mod shared_targets;
    mod subscriptions;
    mod writers;
}

/// The publisher's side, and the log.
mod capture {
    mod log_format;
    mod publications;
    mod schema;
    mod slot;
    mod snapshots;
    mod topics;
}

/// The commands, and what an operator is shown.
mod commands {
    mod check;
    mod exits;
    mod monitoring;
    mod obstacles;
    mod proof;
    mod publication;
    mod reverse;
    mod status;
    mod tail;
    mod teardown;
    mod whole_database;
}

/// Crashes, outages, restores and bad input.
mod faults {
    mod bad_input;
    mod broken_history;
    mod broker_outage;
    mod crashes;
    mod memory;
    mod reconnecting;
    mod standby;
}

/// Changing what runs while it runs, and watching it.
mod operating {
    mod api;
    mod browser;
    mod openapi;
    mod pause;
    mod reload;
    mod scheduled_verify;
    mod skipped;
}

/// What is shipped. Each has a `make` target of its own.
mod release {
    mod deploy;
    mod packages;
    mod upgrade;
}

/// A database's schema, beyond its tables' columns.
mod schema {
    mod django;
    mod families;
    mod following;
    mod major_upgrade;
    mod random_migrations;
    mod round_trip;
}

/// Servers as people have them: shared, secured and oddly set.
mod servers {
    mod ownership;
    mod security;
    mod settings;
}

/// What every store of the log must do, and what only the embedded one has to mind.
mod log_stores {
    mod conformance;
    mod embedded;
}

/// What every engine must do, and what only one has to mind.
mod subscribers {
    mod clickhouse;
    mod conformance;
    mod contract;
    mod debezium;
    mod kafka_resync;
    pub(crate) mod kafka_subscriber;
    mod mysql;
    mod sqlite;
}

/// A table with one row, for tests in which the data hardly matters.
const ONE_ROW: &str = "CREATE TABLE t(id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'copied');";

/// The same numbers in every run, unless `WALRACE_TEST_SEED` chooses others.
fn seeded() -> fastrand::Rng {
    fastrand::Rng::with_seed(std::env::var("WALRACE_TEST_SEED").map_or(1, |seed| seed.parse().unwrap()))
}
