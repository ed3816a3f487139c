//! Records that Walrace did not write, and files at their stated limits. Every process here has its memory capped.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use walrace_tests::{Rig, Signal};

use crate::ONE_ROW;

/// The event schema's marker and a header, then a `Truncate` that claims 2^62 tables.
const DAMAGED_EVENT: &[u8] =
    b"\xC3\x01\xEB\x30\x09\xBA\x79\x5D\x7D\xC8\x01\0\0\0\0\0\x02\xFE\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x7F";

fn capped() -> Rig {
    let mut rig = Rig::with_kafka(ONE_ROW);
    let wrapper = rig.folder().join("capped");
    // The cap also counts each thread's whole stack, and what the allocator has set aside.
    fs::write(&wrapper, format!("#!/bin/sh\nulimit -d 1000000\nexec '{}' \"$@\"\n", rig.binary.display())).unwrap();
    fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755)).unwrap();
    rig.binary = wrapper;
    rig
}

#[test]
fn a_strangers_records_are_passed_over_on_every_topic() {
    let rig = capped();
    let services = rig.start_live();
    for suffix in ["", ".snapshots", ".state", ".control"] {
        for value in [b"".as_slice(), b"hello", br#"{"version": 1, "value": 7}"#, "[".repeat(500_000).as_bytes()] {
            rig.kafka.append(&format!("{}{suffix}", rig.topic()), "stranger", value);
        }
    }
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    rig.assert_same();
    services.apply.await_log(&["passing over", "offset"]);

    rig.kill();
    rig.start();
    rig.run(&["resync", "s", "--yes"]).exits(0);
    rig.assert_same();
    rig.run(&["verify", "s"]).exits(0);
    assert!(rig.tail(&[]).iter().any(|event| event["after"]["v"] == "streamed"));
}

#[test]
fn a_damaged_or_newer_event_is_a_stop_at_its_offset() {
    let rig = capped();
    rig.start_live();
    for (record, cause) in [(DAMAGED_EVENT, "damaged"), (b"\xC3\x01a later format", "this version")] {
        rig.kafka.append(&rig.topic(), "", record);
        rig.assert_stops(&["at offset", cause, "walrace resync s"]);
        rig.publisher.sql("UPDATE t SET v = v || '!'");
        rig.run(&["resync", "s", "--yes"]).exits(0);
        rig.assert_same();
    }
}

#[test]
fn a_damaged_checkpoint_is_a_stop_only_while_it_is_the_newest() {
    let rig = capped();
    let damage = || rig.kafka.append(&format!("{}.state", rig.topic()), "checkpoint", b"{");
    let capture = rig.start_live().capture;
    damage();
    rig.wait();
    capture.end(Signal::Term).exits(0);
    let capture = rig.spawn(&["capture"]);
    rig.wait();

    capture.end(Signal::Term).exits(0);
    damage();
    rig.spawn(&["capture"]);
    rig.assert_stops(&["at offset", "walrace reset p"]);
    rig.publisher.sql("INSERT INTO t VALUES (2, 'missed')");
    rig.run(&["reset", "p", "--yes"]).exits(0);
    rig.assert_same();
}

#[test]
fn a_mapping_is_read_up_to_its_limits_and_refused_past_them() {
    let mut rig = capped();
    rig.publish();
    rig.config.set("subscriptions.s", "mapping", "m.toml");
    let entry = |expression: &str| format!("[[table]]\nsource = 't'\ncolumns.c = \"{expression}\"\n");
    let nested = |depth| entry(&format!("{}id{}", "abs(".repeat(depth), ")".repeat(depth)));
    let tables = |count: u32| -> String {
        (0..count).map(|n| format!("[[table]]\nsource = 't{n:05}'\nwhere = 'id > {n:05}'\n")).collect()
    };
    for (mapping, refusal) in [
        (nested(99), None),
        (nested(3000), Some("nest at most")),
        (entry(&"id + ".repeat(100_000)), Some("at most 16384 bytes")),
        (entry("length(repeat(v, 11000000))"), None),
        (entry("repeat(v, 2000000000)"), Some("the text that an expression builds")),
        (entry("v ~ '((a{255}){255}){255}'"), Some("regular expression")),
        (entry("repeat('[', 1000000)::jsonb"), Some("error")),
        (entry("1") + &tables(20_000), None),
        (tables(30_000), Some("1 MiB")),
        (format!("a = {}", "[".repeat(1_000_000)), Some("m.toml:1")),
    ] {
        fs::write(rig.folder().join("m.toml"), &mapping).unwrap();
        let output = rig.run(&["mapping", "preview", "s"]);
        match refusal {
            None => _ = output.exits(0),
            Some(words) => assert!(matches!(output.says(&[words]).status.code(), Some(1 | 2)), "{mapping:.80}"),
        }
    }
}
