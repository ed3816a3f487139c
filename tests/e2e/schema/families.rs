//! A snapshot of one table that does not fit what the subscriber has of its parent or heirs.

use walrace_tests::{Rig, eventually};

const PARENT: &str = "CREATE TABLE parent(id int PRIMARY KEY, v int); INSERT INTO parent VALUES (1, 1);";
const HEIR: &str = "CREATE TABLE heir(PRIMARY KEY (id)) INHERITS (parent); INSERT INTO heir VALUES (2, 2);";

fn twin(setup: &str) -> Rig {
    let mut rig = Rig::new(setup);
    rig.config.set("subscriptions.s", "schema", "all");
    rig
}

fn await_twice(what: &str, log: impl Fn() -> String) {
    eventually(&format!("capture logs {what:?} again"), || log().matches(what).count() > 1);
}

#[test]
fn a_parent_whose_column_is_renamed_after_its_snapshot_is_copied_from_another() {
    let rig = twin(&[PARENT, HEIR].concat());
    let (services, open) = (rig.start_live(), rig.publisher.session());
    open.execute("BEGIN; SELECT pg_current_xact_id()");
    rig.run(&["resync", "s", "public.parent", "--yes"]).exits(0);
    await_twice("taking a snapshot", || services.capture.stderr());
    services.apply.kill();
    open.execute("COMMIT");
    await_twice("snapshot written", || services.capture.stderr());
    rig.publisher.sql("ALTER TABLE parent RENAME v TO renamed; INSERT INTO heir VALUES (3, 987654321)");
    rig.await_in_log("987654321");
    rig.spawn(&["apply"]);
    rig.assert_same();
    rig.assert_same_schema();
}

#[test]
fn a_new_heir_with_a_column_that_its_parent_has_yet_to_get_is_copied_from_another_snapshot() {
    let rig = twin(PARENT);
    let (services, open) = (rig.start_live(), rig.publisher.session());
    open.execute("BEGIN; SELECT pg_current_xact_id()");
    rig.publisher.sql(HEIR);
    await_twice("taking a snapshot", || services.capture.stderr());
    services.capture.kill();
    open.execute("COMMIT");
    rig.run(&["resync", "s", "public.parent", "--yes"]).exits(0);
    eventually("both tables wait", || rig.status_of("s").to_string().matches("\"pending\"").count() == 2);
    rig.publisher.sql("ALTER TABLE parent ADD later float8 DEFAULT random()");
    rig.spawn(&["capture"]);
    rig.assert_same();
    rig.assert_same_schema();
}

#[test]
fn a_parent_whose_column_is_swapped_before_it_is_created_gets_each_column_once() {
    let rig = twin(PARENT);
    let (_services, open) = (rig.start_live(), rig.publisher.session());
    open.execute("BEGIN; SELECT pg_current_xact_id()");
    rig.publisher.sql(
        "CREATE TABLE sale(id int PRIMARY KEY, total int) PARTITION BY RANGE (id);
         CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (10); INSERT INTO sale VALUES (1, 1)",
    );
    rig.await_due("total");
    rig.publisher.sql("BEGIN; ALTER TABLE sale RENAME total TO narrow; ALTER TABLE sale ADD total bigint; COMMIT");
    rig.await_due("narrow");
    open.execute("COMMIT");
    rig.assert_same();
    rig.assert_same_schema();
}
