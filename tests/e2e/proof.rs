//! When `wait`, `verify` or `cutover` succeeds, it is true of the database that the configuration names.

use walrace_tests::{Load, Rig, eventually};

use crate::ONE_ROW;

#[test]
fn a_database_that_was_never_fed_is_not_approved() {
    let mut rig = Rig::new(ONE_ROW);
    rig.start_live();
    let empty = rig.create_database(&rig.subscriber, "empty", "");
    empty.sql("CREATE TABLE t(id int PRIMARY KEY, v text)");
    rig.config.set("subscriptions.s", "url", empty.url());
    rig.assert_times_out(&["does not have its changes"]);
    for command in ["verify", "cutover"] {
        rig.run(&[command, "s", "--timeout", "2s"]).exits(1);
    }
}

#[test]
fn other_spellings_of_the_addresses_are_approved() {
    let mut rig = Rig::new(ONE_ROW);
    rig.start_live();
    rig.config.set("subscriptions.s", "url", &rig.subscriber.url().replace("127.0.0.1", "localhost"));
    rig.config.set("publisher", "url", &rig.publisher.url().replace("127.0.0.1", "localhost"));
    rig.wait();
    rig.run(&["verify", "s"]).exits(0);

    let other = rig.create_database(&rig.publisher, "other", "");
    rig.config.set("publisher", "url", other.url());
    rig.assert_stops(&["another database"]);
}

#[test]
fn a_truncate_during_verify_is_no_difference() {
    let rig = Rig::new(
        "CREATE TABLE a(id int PRIMARY KEY); CREATE TABLE b AS TABLE a; INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)",
    );
    rig.start_live();
    // The view is frozen once `verify` has begun to replay the log or to compare. It then waits for the first table.
    let blocker = rig.subscriber.session();
    let load = Load::at_rate(&rig.publisher, 20, 60, "BEGIN; TRUNCATE b; INSERT INTO b VALUES (1); COMMIT;");
    let verify = rig.spawn(&["verify", "s"]);
    eventually("verify ends", || {
        blocker.execute("BEGIN; LOCK a; SELECT pg_sleep(0.3); COMMIT");
        !verify.is_running()
    });
    load.stop();
    let output = verify.finish();
    assert!(output.stdout.contains("public.a: equal") && !output.stdout.contains("missing"), "{output}");
    rig.run(&["verify", "s"]).exits(0);
}

#[test]
fn cutover_refuses_a_sequence_that_cannot_go_on() {
    let rig = Rig::new(
        "CREATE TABLE t(id bigserial PRIMARY KEY); SELECT setval('t_id_seq', 100); INSERT INTO t DEFAULT VALUES",
    );
    rig.subscriber.sql("CREATE TABLE t(id bigserial PRIMARY KEY); ALTER SEQUENCE t_id_seq MAXVALUE 50");
    rig.start_live();
    rig.run(&["cutover", "s", "--quiet", "100ms"]).exits(1).says(&["t_id_seq", "cannot go on from 101"]);
}
