//! The `subscriber` crate's conformance suite, against each real subscriber.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Runtime;
use walrace_debezium::Settings;
use walrace_distribution::{Distribution, kafka};
use walrace_postgres::Server;
use walrace_subscriber::{Connector, conformance};
use walrace_subscriber_clickhouse::ClickHouse;
use walrace_subscriber_kafka::{Kafka, Topics};
use walrace_subscriber_mysql::Mysql;
use walrace_subscriber_postgres::Postgres;
use walrace_subscriber_sqlite::Sqlite;
use walrace_tests::{MariaDb, Rig};

#[test]
fn postgres_keeps_the_contract() {
    let rig = Rig::new("");
    keeps_the_contract(&rig, async { Postgres::new(Server::parse(rig.subscriber.url()).unwrap()) });
}

#[test]
fn mariadb_keeps_the_contract() {
    let rig = Rig::new("");
    let database = MariaDb::create(&rig.name);
    keeps_the_contract(&rig, async { Mysql::parse(&database.url(), rig.folder()).unwrap() });
}

#[test]
fn sqlite_keeps_the_contract() {
    let rig = Rig::new("");
    // A connection that is opened before the file exists would never see it.
    walrace_tests::sqlite(&rig.folder().join("s.db"), "PRAGMA journal_mode = WAL").unwrap();
    keeps_the_contract(&rig, async { Sqlite::parse("s.db", rig.folder()).unwrap() });
}

#[test]
fn clickhouse_keeps_the_contract() {
    let rig = Rig::new("");
    let database = walrace_tests::ClickHouse::create(&rig.name);
    keeps_the_contract(&rig, async { ClickHouse::parse(&database.hurried_url(), rig.folder()).unwrap() });
}

#[test]
fn kafka_keeps_the_contract() {
    let rig = Rig::new("");
    let brokers = rig.kafka.brokers.clone();
    let (client, snapshot_retention) = (kafka::Kafka::new(&brokers), Duration::from_secs(3600));
    keeps_the_contract(&rig, async {
        let settings =
            kafka::TopicSettings { create: true, replication_factor: None, retention: None, snapshot_retention };
        let log = Distribution::on_kafka(&client, &rig.name, "p", settings).unwrap();
        log.prepare().await.unwrap();
        let format = Settings { server_name: rig.name.clone(), tombstones: true, ..Settings::default() };
        let topics = Topics { partitions: Some(1), ..Topics::new(brokers, client, format) };
        Kafka::new(Arc::new(topics), log)
    });
    // Two rows were loaded, and of two inserts one was rolled back.
    assert_eq!(rig.kafka.read(&format!("{}.public.conformance", rig.name)).len(), 3);
}

fn keeps_the_contract(rig: &Rig, connector: impl Future<Output = impl Connector>) {
    let subscription = format!("{}.s", rig.name);
    Runtime::new().unwrap().block_on(async { conformance::run(&connector.await, &subscription).await }).unwrap();
}
