//! The embedded log. Most other tests run on it too; these are about its file.

mod damage;
mod size;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use walrace_tests::{Process, Rig, Signal, Stack, Store, assert_same_query, eventually, sqlite};

use crate::subscribers::kafka_subscriber::assert_events;
use crate::{ONE_ROW, bank};

fn embedded(setup: &str) -> Rig {
    Rig::new(setup).storing_in(Store::Embedded)
}

/// The file, SQLite's write-ahead log, and the index of that log.
fn files(rig: &Rig) -> [PathBuf; 3] {
    ["", "-wal", "-shm"].map(|suffix| format!("{}{suffix}", rig.log_file().display()).into())
}

fn modes(rig: &Rig) -> [u32; 3] {
    files(rig).map(|file| fs::metadata(file).unwrap().permissions().mode() & 0o777)
}

#[test]
fn init_check_and_run_need_nothing_else() {
    let rig = embedded(ONE_ROW);
    let run = |arguments: &[&str]| rig.run(&[arguments, &["--config", "new.toml"]].concat()).exits(0);
    let (publisher, subscriber) = (rig.publisher.url(), rig.subscriber.url());
    run(&["init", publisher, "--to", subscriber, "--publication", &rig.name, "--create-publication"]);
    // It leaves the passwords out.
    let written = fs::read_to_string(rig.folder().join("new.toml")).unwrap();
    let with_password = |text: String, url| text.replace(&walrace_postgres::without_password(url), url);
    fs::write(rig.folder().join("new.toml"), [publisher, subscriber].into_iter().fold(written, with_password)).unwrap();

    let checked = run(&["check"]).stdout;
    assert!(checked.contains("will create") && !checked.contains("kafka-"), "{checked}");
    assert!(!rig.folder().join("walrace.data").exists());
    let service = rig.spawn(&["run", "--config", "new.toml", "--listen", "127.0.0.1:0"]);
    run(&["wait", "--timeout", "3m"]);
    assert_same_query(&rig.publisher, &rig.subscriber, "TABLE t");
    run(&["check"]);

    service.end(Signal::Term).exits(0);
    assert!(rig.folder().join("walrace.data").exists());
    run(&["teardown", "--all", "--yes"]);
    let left = fs::read_dir(rig.folder()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert_eq!(left.filter(|name| name.contains(".data")).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_file_that_is_no_log_is_left_alone_and_kafka_excludes_it() {
    let mut rig = embedded(ONE_ROW);
    rig.publish();
    let other = rig.folder().join("other.db");
    sqlite(&other, "CREATE TABLE precious(n); INSERT INTO precious VALUES (1)").unwrap();
    let before = fs::read(&other).unwrap();
    rig.config.set("embedded", "path", "other.db");
    assert!(rig.run(&["check"]).exits(1).stdout.contains("not an embedded log"));
    rig.spawn(&["capture"]).await_log(&["stopped", "not an embedded log", "another `path`"]);
    rig.run(&["reset", "p", "--yes"]).exits(1);
    rig.run(&["teardown", "--publication", "p", "--yes"]).exits(1);
    assert!(fs::read(&other).unwrap() == before);

    rig.set_store(Store::Kafka);
    rig.run(&["check", "--offline"]).exits(2).says(&["[embedded] or [kafka]"]);
}

#[test]
fn its_files_are_private_to_their_owner() {
    let rig = embedded(ONE_ROW);
    let services = rig.start_live();
    assert_eq!(modes(&rig), [0o600; 3]);

    services.capture.kill();
    files(&rig).iter().for_each(|file| fs::set_permissions(file, Permissions::from_mode(0o644)).unwrap());
    rig.spawn(&["capture"]);
    rig.wait();
    assert_eq!(modes(&rig), [0o600; 3]);
}

#[test]
fn the_services_may_crash_under_load_apart_or_together() {
    let rig = embedded(bank::TABLES);
    let mut services = rig.start_live();
    let transfers = bank::start_transfers(&rig);
    for _ in 0..2 {
        services.capture.kill();
        services.capture = rig.spawn(&["capture"]);
        bank::assert_flows(&rig, &rig.subscriber);
        services.apply.kill();
        services.apply = rig.spawn(&["apply"]);
        bank::assert_flows(&rig, &rig.subscriber);
    }
    for _ in 0..3 {
        rig.kill();
        rig.spawn(&["run"]);
        bank::assert_flows(&rig, &rig.subscriber);
    }
    transfers.stop();
    rig.assert_same();
}

/// A limit on the size of capture's files stands in for the disk, since only root can mount a small one.
#[test]
fn a_full_disk_holds_the_slot_back_and_loses_nothing() {
    let mut rig = embedded("CREATE TABLE entry(n int, filler text)");
    let (script, binary) = (rig.folder().join("walrace.sh"), rig.binary.clone());
    let write =
        format!("printf '#!/bin/sh\ntrap \"\" XFSZ\nexec \"%s\" \"$@\"\n' '{}' >$0; chmod +x $0", binary.display());
    Process::spawn(Command::new("sh").args(["-c", &write]).arg(&script), "").finish().exits(0);
    rig.binary = script;
    let capture = rig.start_live().capture;
    let limit = |bytes: &str| {
        let arguments = [format!("--pid={}", capture.pid()), format!("--fsize={bytes}:")];
        Process::spawn(Command::new("prlimit").args(arguments), "").finish().exits(0);
    };

    limit("2000000");
    rig.publisher.sql("INSERT INTO entry SELECT g, repeat(md5(g::text), 30) FROM generate_series(1, 6000) g");
    let committed = rig.publisher.sql("SELECT pg_current_wal_lsn()");
    capture.await_log(&["the embedded log", "trying again"]);
    assert!(rig.slot_is(&format!("confirmed_flush_lsn < '{}'", committed.trim())));
    assert_eq!(rig.subscriber.count("entry"), 0);

    limit("unlimited");
    rig.assert_same();
}

#[test]
fn a_kafka_subscriber_names_its_own_brokers() {
    let mut rig = embedded(ONE_ROW);
    rig.config.set("subscriptions.s", "url", &format!("kafka://{}", rig.kafka.brokers));
    rig.config.set("subscriptions.s.kafka", "format", "json-schemaless");
    rig.start_live();
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    assert_events(&rig, "r1 c2");
    assert_eq!(rig.kafka.topics(&rig.topic()), [format!("{}.public.t", rig.name)]);
}

#[test]
fn adding_kafka_takes_a_reset_and_loses_nothing() {
    let mut rig = Rig::on(Stack::shared(), "").storing_in(Store::Embedded);
    rig.publisher.sql(bank::TABLES);
    rig.start_live();
    let transfers = bank::start_transfers(&rig);
    bank::assert_flows(&rig, &rig.subscriber);
    rig.kill();
    rig.publisher.sql("INSERT INTO account VALUES (0, 0, 'in between')");

    rig.set_store(Store::Kafka);
    rig.spawn(&["run"]).await_log(&["stopped", "walrace reset p"]);
    rig.run(&["reset", "p", "--yes"]).exits(0);
    eventually("it follows the new log", || rig.subscriber.holds("SELECT true FROM account WHERE id = 0"));
    transfers.stop();
    rig.assert_same();
}
