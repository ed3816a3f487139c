//! A damaged file is a stop with a remedy, and never wrong rows. The table has no key, so a repeat would show.

use std::fs;

use walrace_tests::{Rig, Signal, eventually, sqlite};

use super::{embedded, files};

const TABLE: &str = "CREATE TABLE t(v text); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES ('copied')";

/// The file has a change that the subscriber lacks, and nothing has it open.
fn stopped_with_a_backlog() -> Rig {
    let rig = embedded(TABLE);
    let services = rig.start_live();
    services.apply.end(Signal::Term);
    rig.publisher.sql("INSERT INTO t VALUES ('precious')");
    eventually("the log has it", || rig.run(&["tail", "p"]).stdout.contains("precious"));
    services.capture.end(Signal::Term);
    sqlite(&rig.log_file(), "PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    rig
}

fn edit(rig: &Rig, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(rig.log_file()).unwrap();
    change(&mut bytes);
    fs::write(rig.log_file(), bytes).unwrap();
}

#[track_caller]
fn assert_stops_until(rig: &Rig, words: &[&str], remedy: &[&str]) {
    rig.start();
    rig.assert_stops(words);
    assert_eq!(rig.subscriber.sql("TABLE t").trim(), "copied");
    rig.run(remedy).exits(0);
    eventually("it recovers", || rig.try_wait(&[]).status.success());
    rig.assert_same();
}

#[test]
fn an_altered_value_stops_the_subscription() {
    let rig = stopped_with_a_backlog();
    edit(&rig, |bytes| {
        let places: Vec<_> = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(b"precious")).collect();
        places.into_iter().for_each(|at| bytes[at] = b'P');
    });
    assert!(rig.run(&["check"]).exits(1).stdout.contains("checksum"));
    assert_stops_until(&rig, &["damaged", "checksum"], &["resync", "s", "--yes"]);
}

#[test]
fn a_missing_row_stops_the_subscription() {
    let rig = stopped_with_a_backlog();
    sqlite(&rig.log_file(), "DELETE FROM packs WHERE instr(records, CAST('precious' AS BLOB))").unwrap();
    assert_stops_until(&rig, &["damaged", "is missing"], &["reset", "p", "--yes"]);
}

#[test]
fn an_altered_checkpoint_stops_capture() {
    let rig = stopped_with_a_backlog();
    let alter = "UPDATE state SET value = CAST(replace(value, '\"sequence\":', '\"sequence\":1') AS BLOB)";
    sqlite(&rig.log_file(), alter).unwrap();
    rig.spawn(&["capture"]).await_log(&["stopped", ".state", "walrace reset p"]);
    rig.run(&["reset", "p", "--yes"]).exits(0);
    rig.spawn(&["apply"]);
    eventually("it recovers", || rig.try_wait(&[]).status.success());
    rig.assert_same();
}

#[test]
fn overwritten_pages_stop_everything_until_a_reset_replaces_the_file() {
    let rig = stopped_with_a_backlog();
    edit(&rig, |bytes| bytes[4096..].fill(0x55));
    assert_stops_until(&rig, &["is damaged", "walrace reset"], &["reset", "p", "--yes"]);
    assert!(rig.log_file().with_added_extension("damaged").exists());
}

#[test]
fn a_file_that_is_deleted_under_the_services_stops_capture() {
    let rig = embedded(TABLE);
    let capture = rig.start_live().capture;
    fs::remove_file(rig.log_file()).unwrap();
    rig.publisher.sql("INSERT INTO t VALUES ('precious')");
    capture.await_log(&["replaced or deleted", "stopped", "walrace reset p"]);
    rig.run(&["reset", "p", "--yes"]).exits(0);
    eventually("it recovers", || rig.try_wait(&[]).status.success());
    rig.assert_same();
}

/// The slot goes back too, as it can when both are on one disk, so capture finds nothing amiss and sends the change again.
#[test]
fn a_file_that_has_lost_its_last_commits_repeats_no_row() {
    let rig = stopped_with_a_backlog();
    let (older, slot) = (fs::read(rig.log_file()).unwrap(), rig.slot());
    rig.await_free_slot();
    rig.publisher.sql(&format!("SELECT pg_copy_logical_replication_slot('{slot}', '{slot}_old')"));
    let services = rig.start_live();
    rig.publisher.sql("INSERT INTO t SELECT g FROM generate_series(1, 100) g");
    rig.assert_same();
    let applied = rig.subscriber.sql("TABLE t");
    [services.capture, services.apply].iter().for_each(|service| service.kill());

    files(&rig).iter().for_each(|file| fs::remove_file(file).unwrap());
    fs::write(rig.log_file(), older).unwrap();
    rig.await_free_slot();
    rig.publisher.sql(&format!(
        "SELECT pg_drop_replication_slot('{slot}');
         SELECT pg_copy_logical_replication_slot('{slot}_old', '{slot}');
         SELECT pg_drop_replication_slot('{slot}_old');
         INSERT INTO t SELECT 'later' FROM generate_series(1, 2000)"
    ));
    rig.spawn(&["capture"]);
    eventually("the log has grown again", || rig.run(&["tail", "p", "--last", "1"]).stdout.contains("later"));
    rig.spawn(&["apply"]);
    rig.assert_stops(&["walrace resync s"]);
    assert_eq!(rig.subscriber.sql("TABLE t"), applied);
}
