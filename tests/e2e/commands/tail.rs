//! `walrace tail`.

use serde_json::{Value, json};
use walrace_tests::{Rig, Signal, eventually};

use crate::ONE_ROW;

#[test]
fn json_lines_describe_each_change() {
    let rig = rig_with_changes();
    let events = rig.tail(&[]);
    assert!(events.is_sorted_by(|a, b| a["sequence"].as_u64() < b["sequence"].as_u64()));
    assert!(events.iter().all(|event| event["kind"] != "heartbeat"));
    assert!(events.iter().any(|event| event["kind"] == "tracer"));

    let changes = changes(events);
    let [insert, update, delete, truncate] = &changes[..] else { panic!("{changes:?}") };
    assert_eq!([insert, update, delete, truncate].map(|event| &event["kind"]), CHANGES);
    assert_eq!([insert, update, delete].map(|event| &event["last"]), [false, true, true]);
    assert_eq!([&insert["schema"], &insert["table"]], ["public", "doc"]);
    assert_eq!((&insert["lsn"], &insert["xid"]), (&update["lsn"], &update["xid"]));
    assert_eq!(insert["after"], json!({"id": 1, "title": "draft", "body": "x".repeat(9000)}));
    assert_eq!(update["after"], json!({"id": 1, "title": null}));
    assert_eq!(update["unchanged"], json!(["body"]));
    assert_eq!(delete["before"], json!({"id": 1}));
}

#[test]
fn lsn_and_last_choose_where_to_start() {
    let rig = rig_with_changes();
    let events = rig.tail(&[]);
    assert_eq!(rig.tail(&["--last", "3"]), changes(events.clone())[1..]);

    let delete = events.iter().find(|event| event["kind"] == "delete").unwrap();
    let from_delete = changes(rig.tail(&["--lsn", delete["lsn"].as_str().expect("an LSN prints as in PostgreSQL")]));
    assert_eq!(from_delete.first(), Some(delete));
}

#[test]
fn the_readable_form_names_operation_table_and_values() {
    let text = rig_with_changes().run(&["tail", "p"]).exits(0).stdout.to_lowercase();
    for word in CHANGES.into_iter().chain(["public.doc", "draft"]) {
        assert!(text.contains(word), "no {word} in {text}");
    }
}

#[test]
fn follow_prints_changes_as_they_come() {
    let rig = Rig::new(ONE_ROW);
    rig.start_live();
    let tail = rig.spawn(&["tail", "p", "--follow"]);
    for (id, value) in [(2, "earlier"), (3, "later")] {
        rig.publisher.sql(&format!("INSERT INTO t VALUES ({id}, '{value}')"));
        eventually("tail prints the row", || tail.stdout().contains(value));
    }
    tail.end(Signal::Term);
}

const CHANGES: [&str; 4] = ["insert", "update", "delete", "truncate"];

fn changes(mut events: Vec<Value>) -> Vec<Value> {
    events.retain(|event| CHANGES.iter().any(|kind| event["kind"] == *kind));
    events
}

/// The services are stopped, so the log stands still.
fn rig_with_changes() -> Rig {
    let rig = Rig::new(
        "CREATE TABLE doc(id int PRIMARY KEY, title text, body text); ALTER TABLE doc ALTER body SET STORAGE EXTERNAL",
    );
    let services = rig.start_live();
    rig.publisher.sql(
        "BEGIN; INSERT INTO doc VALUES (1, 'draft', repeat('x', 9000)); UPDATE doc SET title = NULL; COMMIT;
         DELETE FROM doc;
         TRUNCATE doc;",
    );
    rig.wait();
    services.apply.end(Signal::Term).exits(0);
    services.capture.end(Signal::Term).exits(0);
    rig
}
