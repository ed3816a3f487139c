//! `init` and `check`.

use std::fs;

use serde_json::Value;
use walrace_tests::Rig;

use crate::ONE_ROW;

#[test]
fn init_writes_no_password_and_overwrites_nothing() {
    let rig = Rig::new("");
    let (from, to) = ("postgres://u:hunter2@127.0.0.1/shop", "host=127.0.0.1 password=hunter2 dbname=copy");
    let init = ["init", from, "--to", to, "--tables", "a,b", "--config", "new.toml"];
    let said = rig.run(&init).exits(0).text();
    assert!(said.contains("publication create shop a b"), "{said}");
    let written = fs::read_to_string(rig.folder().join("new.toml")).unwrap();
    rig.run(&["check", "--offline", "--config", "new.toml"]).exits(0);
    let again = rig.run(&init).exits(1).says(&["exists already"]).text();
    let stray = rig.run(&["init", from, from, "--to", to]).exits(2).text();
    assert!(![said, written, again, stray].concat().contains("hunter2"));
}

#[test]
fn old_line_ends_are_read_and_a_pasted_fence_is_named() {
    let rig = Rig::new("");
    let check = |text: String| {
        fs::write(rig.folder().join("pasted.toml"), text).unwrap();
        rig.run(&["check", "--offline", "--config", "pasted.toml"])
    };
    check(rig.config.to_string().replace('\n', "\r")).exits(0);
    check(format!("```toml\n{}```\n", rig.config)).exits(2).says(&["code fence"]);
}

#[test]
fn the_sql_that_check_prints_lets_an_ordinary_role_replicate() {
    let mut rig = Rig::with_kafka(
        "CREATE SCHEMA s; CREATE TABLE s.keyless(v int); INSERT INTO s.keyless VALUES (1);
         CREATE TABLE guarded(id int PRIMARY KEY); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;",
    );
    rig.publish();
    let role = rig.create_role(&rig.publisher, "");
    rig.config.set("publisher", "url", role.url());
    let remedies = remedies(&rig);
    for wanted in ["REPLICATION", "GRANT SELECT", "GRANT USAGE", "BYPASSRLS", "REPLICA IDENTITY FULL"] {
        assert!(remedies.contains(wanted), "no {wanted} in {remedies}");
    }
    assert!(!rig.slot_is("true"));
    rig.publisher.sql(&remedies);
    rig.run(&["check"]).exits(0);
    rig.start_live();
    rig.publisher.sql("UPDATE s.keyless SET v = 2");
    rig.assert_same();
    rig.run(&["check"]).exits(0);
}

#[test]
fn check_finds_a_dropped_slot_and_works_without_a_publisher() {
    let mut rig = Rig::with_kafka(ONE_ROW);
    rig.start_live();
    rig.kill();
    rig.await_free_slot();
    rig.publisher.sql(&format!("SELECT pg_drop_replication_slot('{}')", rig.slot()));
    assert_eq!(remedies(&rig), "walrace reset p\n");
    rig.config.remove("publisher");
    rig.run(&["check"]).exits(0);
}

/// What a failing check advises for its errors, a line each.
fn remedies(rig: &Rig) -> String {
    let report: Value = serde_json::from_str(&rig.run(&["check", "--json"]).exits(1).stdout).unwrap();
    let errors = report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] == "error");
    errors.map(|error| format!("{}\n", error["remedy"].as_str().unwrap_or_else(|| panic!("{error}")))).collect()
}
