//! Schema changes that need more than a case file.

mod migrations;

use walrace_tests::{Rig, eventually};

use crate::ONE_ROW;

#[test]
fn told_to_stop_it_prints_ddl_that_lets_it_go_on() {
    let mut rig = Rig::new(ONE_ROW);
    rig.config.set("subscriptions.s", "on_schema_change", "stop");
    rig.start_live();
    rig.publisher.sql("ALTER TABLE t ADD n int DEFAULT 7; INSERT INTO t VALUES (2, 'new', 8)");
    let stop = rig.run(&["wait"]).exits(1).says(&["on_schema_change"]).stderr;
    assert_eq!(rig.subscriber.sql("TABLE t"), "1|copied");
    rig.subscriber.sql(&stop.lines().filter(|line| line.trim_start().starts_with("ALTER")).collect::<String>());
    rig.run(&["resume", "s"]).exits(0);
    rig.assert_same();
}

#[test]
fn ordinary_maintenance_and_migrations_copy_nothing() {
    let rig = Rig::new(ONE_ROW);
    let apply = rig.start_live().apply;
    for statements in [
        "VACUUM FULL t",
        "TRUNCATE t; INSERT INTO t VALUES (2, 'after')",
        "ALTER TABLE t ADD n int DEFAULT 7; ALTER TABLE t ALTER n SET DEFAULT 8; INSERT INTO t VALUES (3)",
        "ALTER TABLE t RENAME v TO w; ALTER TABLE t ALTER w TYPE varchar",
        "ALTER TABLE t DROP n",
    ] {
        rig.publisher.sql(statements);
        rig.assert_same();
    }
    assert_eq!(apply.metric(r#"walrace_apply_snapshot_rows_total{subscription="s"}"#), Some(1.0));
}

#[test]
fn a_column_that_changed_twice_while_capture_was_down_is_reconciled() {
    let rig = Rig::new(ONE_ROW);
    rig.start_live();
    rig.kill();
    rig.publisher.sql(
        "ALTER TABLE t RENAME v TO w; INSERT INTO t VALUES (2, 'second'); ALTER TABLE t RENAME w TO x;
         ALTER TABLE t ALTER x TYPE int USING length(x); INSERT INTO t VALUES (3, 3)",
    );
    rig.start();
    rig.assert_same();
}

/// The rename locks the type in apply's transaction, and a new label is added from another connection.
#[test]
fn a_label_renamed_and_another_added_in_one_batch_do_not_wait_for_each_other() {
    let rig = Rig::new(
        "CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE t(id int PRIMARY KEY, m mood); INSERT INTO t VALUES (1, 'sad')",
    );
    rig.start_live().apply.kill();
    for (change, label) in [("RENAME VALUE 'sad' TO", "blue"), ("ADD VALUE", "glad")] {
        rig.publisher.sql(&format!("ALTER TYPE mood {change} '{label}'"));
        eventually("the log has the label", || rig.tail(&[]).iter().any(|event| event.to_string().contains(label)));
    }
    rig.publisher.sql("INSERT INTO t VALUES (2, 'glad')");
    rig.spawn(&["apply"]);
    rig.assert_same();
}
