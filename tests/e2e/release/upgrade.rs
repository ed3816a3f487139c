//! The last release writes topics and subscribers, and this program carries on from them with no new copy.
//! `make test-upgrade` runs this module.

mod manual;

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use walrace_tests::{MariaDb, Process, Rig, Service, Signal, binary, eventually, repository};

use crate::engines::{Engine, Subscriber};
use crate::subscribers::kafka_subscriber::{into_kafka, records};

const COPIED: &str = "walrace_capture_snapshot_rows_total";
const ROWS: u64 = 20_000;

/// The script also unpacks the release's files.
static RELEASED: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut script = Command::new(repository().join("deploy/local/released"));
    Process::spawn(script.current_dir(repository()), "").finish().exits(0).stdout.trim().into()
});

/// The release stored these decimals and domains as text in MySQL or SQLite. `entry` has no key, so a repeat shows.
const TABLES: &str = r"
    CREATE DOMAIN flag AS bool; CREATE DOMAIN code AS int; CREATE TYPE mood AS ENUM ('ok', 'so so');
    CREATE TABLE item(id code PRIMARY KEY, place int UNIQUE DEFERRABLE, price numeric(6,2), ok flag, m mood, b bytea);
    INSERT INTO item SELECT g, g, g * 1.5, true, 'ok', '\x00ff' FROM generate_series(1, 20) g;
    CREATE TABLE entry(n int, price numeric, ok flag); ALTER TABLE entry REPLICA IDENTITY FULL;
    INSERT INTO entry VALUES (0, 1.50, true);
    CREATE TABLE ballast(filler text); ALTER TABLE ballast REPLICA IDENTITY FULL;";
/// Gives `entry` three records.
const CHANGES: &str = "
    UPDATE item SET place = place + 1, price = price + 0.1, ok = NOT ok;
    UPDATE entry SET ok = NOT ok WHERE n = 0; INSERT INTO entry VALUES (1, 2.0, false), (1, 2.0, false);";

#[test]
fn after_a_stop_with_changes_in_the_log_and_in_the_slot() {
    let (mut rig, databases) = with_every_subscriber();
    let services = rig.start_live();
    rig.publisher.sql(&format!("ALTER TABLE item ADD note text DEFAULT 'old'; {CHANGES}"));
    rig.wait();
    services.apply.end(Signal::Term);
    rig.publisher.sql(CHANGES);
    let lsn = rig.publisher.lsn();
    eventually("the log has the changes", || rig.slot_is(&format!("confirmed_flush_lsn >= '{lsn}'")));
    services.capture.end(Signal::Term);
    rig.publisher.sql(CHANGES);

    let capture = upgrade(&mut rig);
    rig.publisher.sql(&format!("ALTER TABLE item ALTER price TYPE numeric(30,2); {CHANGES}"));
    assert_carried_on(&rig, &capture, &databases, 1 + 4 * 3);
    assert_eq!(databases[2].1.sql("SELECT price, ok FROM item WHERE id = '1'"), "1.90|t");
}

#[test]
fn after_a_crash_in_the_middle_of_a_transaction() {
    let (mut rig, databases) = with_every_subscriber();
    let services = rig.start_live();
    let mut log = rig.kafka.read_log(&rig.topic());
    // Several times what capture puts in one Kafka transaction. The ballast is small until it is decoded.
    rig.publisher.sql(&format!(
        "BEGIN; {CHANGES} INSERT INTO ballast SELECT repeat('x', 1100000) FROM generate_series(1, 200); {CHANGES} COMMIT"
    ));
    log.read_through("Change");
    services.capture.kill();
    eventually("a part of it is written and not committed", || {
        rig.subscriber.holds(
            "SELECT count(*) > 0 FROM pg_locks WHERE relation = 'entry'::regclass AND mode = 'RowExclusiveLock'
                              AND database = (SELECT oid FROM pg_database WHERE datname = current_database())",
        )
    });
    services.apply.kill();
    databases.iter().for_each(|(name, db)| assert_eq!(db.sql("SELECT count(*) FROM entry"), "1", "{name}"));

    let capture = upgrade(&mut rig);
    assert_carried_on(&rig, &capture, &databases, 1 + 2 * 3);
}

#[test]
fn in_the_middle_of_a_copy_into_postgres() {
    in_the_middle_of_a_copy(Engine::Postgres);
}

#[test]
fn in_the_middle_of_a_copy_into_mysql() {
    in_the_middle_of_a_copy(Engine::MariaDb);
}

#[test]
fn in_the_middle_of_a_copy_into_sqlite() {
    in_the_middle_of_a_copy(Engine::Sqlite);
}

/// Its load begins only once the snapshot is whole, so small batches are all that give it length.
#[test]
fn in_the_middle_of_a_copy_into_kafka() {
    let mut rig = into_kafka(&stock(), "json-schemaless");
    let capture = interrupt_copy(&mut rig);
    assert_eq!(capture.metric(COPIED).unwrap_or(0.0), 0.0);
    let records = records(&rig.kafka, &format!("{}.public.stock", rig.name), ROWS as usize + 1);
    let mut ids: Vec<_> = records.iter().map(|record| record.json()["after"]["id"].as_u64().unwrap()).collect();
    ids.sort_unstable();
    assert!(ids.into_iter().eq(0..=ROWS), "the topic lacks rows, or has some twice");
}

fn in_the_middle_of_a_copy(engine: Engine) {
    let mut rig = Rig::with_kafka(&stock());
    let db = Subscriber::of(engine, &mut rig, "");
    let capture = interrupt_copy(&mut rig);
    assert_eq!(capture.metric(COPIED).unwrap_or(0.0), 0.0);
    db.assert_same(&rig, "SELECT count(*), sum(id), sum(length(filler)) FROM stock");
    rig.run(&["verify", "s"]).exits(0);
}

fn stock() -> String {
    format!(
        "CREATE TABLE stock(id int PRIMARY KEY, price numeric(8,2), filler text);
         INSERT INTO stock SELECT g, g / 4.0, repeat(md5(g::text), 6) FROM generate_series(1, {ROWS}) g;"
    )
}

/// Kills the released apply at its first rows, and upgrades once the released capture has written the rest. A capture
/// that ends sooner takes its snapshot with it, whatever its version. Returns the new capture, when all is applied.
fn interrupt_copy(rig: &mut Rig) -> Service {
    rig.binary.clone_from(&RELEASED);
    rig.config.set("publications.p.snapshot", "max_rate", "1MB/s");
    rig.config.set("subscriptions.s", "batch_size", "128KiB");
    let services = rig.start();
    let loaded = "walrace_apply_snapshot_rows_total";
    eventually("the first rows are loaded", || services.apply.metric(loaded) > Some(0.0));
    services.apply.kill();
    rig.publisher.sql("INSERT INTO stock VALUES (0, 0, 'meanwhile')");
    services.capture.await_log(&["snapshot written"]);
    services.capture.end(Signal::Term);

    rig.config.remove("publications.p.snapshot");
    rig.binary = binary();
    let services = rig.start_live();
    let rest = services.apply.metric(loaded).unwrap();
    assert!(0.0 < rest && rest < ROWS as f64, "the new apply loaded {rest} of {ROWS} rows");
    services.capture
}

/// A rig of the release, with the subscribers that keep rows, by name, and subscription `k` into Kafka.
fn with_every_subscriber() -> (Rig, [(&'static str, Subscriber); 3]) {
    let mut rig = Rig::with_kafka(TABLES);
    rig.binary.clone_from(&RELEASED);
    let mysql = MariaDb::create(&rig.name);
    let entries = "[[table]]\nsource = 'item'\n[[table]]\nsource = 'entry'";
    std::fs::write(rig.folder().join("tables.toml"), entries).unwrap();
    let (postgres, kafka) = (rig.subscriber.url().to_owned(), format!("kafka://{}", rig.kafka.brokers));
    for (name, url) in [("s", postgres), ("my", mysql.url()), ("lite", "sqlite:s.db".to_owned()), ("k", kafka)] {
        for (key, value) in [("publication", "p"), ("url", &url), ("mapping", "tables.toml"), ("batch_size", "4MiB")] {
            rig.config.set(&format!("subscriptions.{name}"), key, value);
        }
    }
    rig.config.set("subscriptions.k.kafka", "format", "json-schemaless");
    let databases = [
        ("s", Subscriber::Postgres(rig.subscriber.clone())),
        ("my", Subscriber::MariaDb(mysql)),
        ("lite", Subscriber::Sqlite(rig.folder().join("s.db"))),
    ];
    (rig, databases)
}

/// Returns the new capture.
fn upgrade(rig: &mut Rig) -> Service {
    rig.binary = binary();
    rig.run(&["check"]).exits(0);
    rig.start().capture
}

fn assert_carried_on(rig: &Rig, capture: &Service, databases: &[(&str, Subscriber)], entry_records: usize) {
    rig.wait();
    assert_eq!(capture.metric(COPIED).unwrap_or(0.0), 0.0, "tables were copied again");
    for (name, db) in databases {
        db.assert_same(rig, "SELECT (SELECT count(*) FROM entry), sum(place) FROM item");
        rig.run(&["verify", name]).exits(0);
    }
    assert_eq!(records(&rig.kafka, &format!("{}.public.entry", rig.name), entry_records).len(), entry_records);
}
