//! Drives the real `walrace` binary against real servers, from outside. Start with [`Rig`].
//!
//! Everything blocks, and panics when it fails. Whatever starts a process or makes a database removes it on drop.
//!
//! | Variable | Default |
//! |---|---|
//! | `PUBLISHER_URL`, `SUBSCRIBER_URL`, `KAFKA_BROKERS`, `PG_BIN` | from `.stack/env`, which `make stack-up` writes |
//! | `WALRACE` | `target/release/walrace` |
//! | `WALRACE_TEST_PATIENCE` | 180, the seconds after which a wait fails |
//! | `WALRACE_TEST_STORE` | `embedded`; with `kafka`, the tests that choose no store run on Kafka |

mod browser;
mod case;
mod cause;
mod clickhouse;
mod cluster;
mod compare;
mod config;
mod database;
mod debezium;
mod http;
pub mod interrupt;
mod kafka;
mod keyed;
mod load;
mod log;
mod manual;
mod mariadb;
pub mod migrations;
mod mock;
mod process;
mod proxy;
mod python;
mod rig;
mod service;
mod sqlite;
mod stack;
mod wait;

pub use browser::Browser;
pub use case::run_case;
pub use clickhouse::ClickHouse;
pub use cluster::{Cluster, free_port};
pub use compare::{assert_same_lines, assert_same_query, assert_same_schema, assert_same_tables};
pub use config::Config;
pub use database::{Database, Session};
pub use debezium::Debezium;
pub use http::{Response, get, listening_port, put_json, request};
pub use kafka::{Kafka, TopicEnds};
pub use keyed::Keyed;
pub use load::Load;
pub use log::{LogReader, Record};
pub use manual::code_blocks;
pub use mariadb::MariaDb;
pub use mock::Mock;
pub use process::{Output, Process, Signal};
pub use proxy::{Proxy, Trap};
pub use python::python;
pub use rig::{Rig, Services, Store};
pub use service::Service;
pub use sqlite::sqlite;
pub use stack::{PrivateStack, Stack, binary, repository, setting};
pub use wait::{eventually, patience, set_default_patience, throughout};
