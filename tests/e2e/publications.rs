//! Which publications a process captures.

use walrace_tests::{Rig, assert_same_tables};

use crate::ONE_ROW;

#[test]
fn one_process_serves_several_publications() {
    let mut rig = Rig::new(
        "CREATE TABLE a(id int PRIMARY KEY); CREATE TABLE b(LIKE a INCLUDING ALL); CREATE TABLE c(LIKE a INCLUDING ALL);
         INSERT INTO a VALUES (1); INSERT INTO b VALUES (1); INSERT INTO c VALUES (1);
         CREATE PUBLICATION p FOR TABLE a, c;
         CREATE PUBLICATION q FOR TABLE b, c;",
    );
    rig.config.add_publication("q");
    let other = rig.add_subscriber("other", "q");
    rig.spawn(&["run"]);
    rig.wait();

    rig.publisher.sql("BEGIN; INSERT INTO a VALUES (2); INSERT INTO b VALUES (3); UPDATE c SET id = 4; COMMIT");
    rig.assert_same();
    assert_same_tables(&rig.publisher, "q", &other);
    assert!(rig.subscriber.holds("SELECT to_regclass('b') IS NULL"));
    assert!(other.holds("SELECT to_regclass('a') IS NULL"));
}

#[test]
fn odd_publication_names_work_and_do_not_collide() {
    let mut rig = Rig::new("");
    rig.config.remove("publications.p");
    rig.config.remove("subscriptions.s");
    let names = ["My Pub", "my_pub", r#"it's, "größe".state"#];
    let mut subscribers = Vec::new();
    for (n, name) in names.iter().enumerate() {
        rig.publisher.sql(&format!(
            r#"CREATE TABLE t{n}(id int PRIMARY KEY); INSERT INTO t{n} VALUES (1);
               CREATE PUBLICATION "{}" FOR TABLE t{n};"#,
            name.replace('"', r#""""#)
        ));
        rig.config.add_publication(name);
        subscribers.push(rig.add_subscriber(&format!("s{n}"), name));
    }
    rig.spawn(&["run"]);
    rig.wait();

    rig.publisher.sql("INSERT INTO t0 VALUES (10); INSERT INTO t1 VALUES (11); INSERT INTO t2 VALUES (12)");
    rig.wait();
    for (name, subscriber) in names.iter().zip(&subscribers) {
        assert_same_tables(&rig.publisher, name, subscriber);
    }
}

#[test]
fn a_missing_publication_is_named_and_gets_no_slot() {
    let mut rig = Rig::new(ONE_ROW);
    rig.config.remove("publications.p");
    rig.config.add_publication("never_made");
    rig.config.set("subscriptions.s", "publication", "never_made");
    let service = rig.spawn(&["run"]);
    rig.assert_stops(&["publication", "never_made"]);
    assert!(service.is_running());
    // A slot older than its publication could never be decoded.
    assert_eq!(rig.publisher.sql("SELECT count(*) FROM pg_replication_slots WHERE database = current_database()"), "0");
}
