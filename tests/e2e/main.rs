//! The end-to-end tests. `make test` runs them; after `make stack-up build`, so does `cargo test -p walrace-tests`.

mod bank;
mod broken_history;
mod broker_outage;
mod cases;
mod commands;
mod crashes;
mod log_format;
mod memory;
mod monitoring;
mod publications;
mod reconnecting;
mod security;
mod slot;
mod snapshots;
mod standby;
mod subscriptions;
mod tail;
mod teardown;
mod topics;

/// A table with one row, for tests in which the data hardly matters.
const ONE_ROW: &str = "CREATE TABLE t(id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'copied');";
