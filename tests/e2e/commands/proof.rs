//! When `wait`, `verify` or `cutover` succeeds, it is true of the database that the configuration names.

use walrace_tests::{Cluster, Rig, Service, Signal, eventually};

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
    let cluster = Cluster::start();
    let rig = Rig::on(cluster.servers(), "");
    rig.publisher
        .sql("CREATE TABLE a(id int PRIMARY KEY); CREATE TABLE b(id int PRIMARY KEY); INSERT INTO b VALUES (1)");
    let apply = rig.start_live().apply;
    let blocker = rig.subscriber.session();

    // Holds `verify` before it freezes its view, and then at the first table, until the second has been truncated.
    let verify = verify_ahead_of(&rig, &apply);
    eventually("it has scratch tables", || {
        rig.subscriber.holds("SELECT count(*) = 2 FROM pg_tables WHERE starts_with(tablename, 'walrace_scratch')")
    });
    blocker.execute("BEGIN; LOCK a");
    apply.signal(Signal::Cont);
    eventually("it compares", || {
        rig.subscriber.holds("SELECT true FROM pg_locks WHERE relation = 'a'::regclass AND NOT granted")
    });
    rig.publisher.sql("BEGIN; TRUNCATE b; INSERT INTO b VALUES (2); COMMIT");
    eventually("the truncate is applied", || rig.subscriber.sql("TABLE b") == "2");
    blocker.execute("COMMIT");
    verify.finish().exits(0);
}

#[test]
fn a_table_that_is_put_in_doubt_during_verify_is_compared_again() {
    let cluster = Cluster::start();
    let rig = Rig::on(cluster.servers(), "");
    rig.publisher.sql(
        "CREATE TABLE t(id int PRIMARY KEY, v text) PARTITION BY LIST (id);
         CREATE TABLE leaf(id int PRIMARY KEY, v text); INSERT INTO leaf VALUES (1, 'a');
         CREATE PUBLICATION p FOR TABLE t WITH (publish_via_partition_root)",
    );
    let apply = rig.start_live().apply;

    // Holds `verify` between its snapshot and freezing its view, until the table has been reconciled.
    let verify = verify_ahead_of(&rig, &apply);
    eventually("it has a scratch table", || {
        rig.subscriber.holds("SELECT true FROM pg_tables WHERE starts_with(tablename, 'walrace_scratch')")
    });
    verify.signal(Signal::Stop);
    rig.publisher.sql("ALTER TABLE t ATTACH PARTITION leaf FOR VALUES IN (1); UPDATE t SET v = 'b'");
    apply.signal(Signal::Cont);
    rig.assert_same();
    verify.signal(Signal::Cont);
    verify.finish().exits(0);
}

#[test]
fn cutover_refuses_a_table_that_lacks_a_skipped_change() {
    let mut rig = Rig::new(ONE_ROW);
    rig.config.set("subscriptions.s", "on_conflict", "skip");
    rig.start_live();
    rig.subscriber.sql("INSERT INTO t VALUES (2, 'in the way')");
    rig.publisher.sql("INSERT INTO t VALUES (2, 'skipped')");
    let cutover = ["cutover", "s", "--quiet", "100ms"];
    rig.run(&cutover).exits(1).says(&["were skipped", "walrace resync s public.t"]);
    rig.run(&["resync", "s", "t", "--yes"]).exits(0);
    rig.run(&cutover).exits(0);
}

#[test]
fn cutover_refuses_a_sequence_that_cannot_go_on() {
    let rig = Rig::new(
        "CREATE TABLE t(id bigserial PRIMARY KEY); SELECT setval('t_id_seq', 100); INSERT INTO t DEFAULT VALUES",
    );
    rig.subscriber.sql("CREATE TABLE t(id bigserial PRIMARY KEY); ALTER SEQUENCE t_id_seq MAXVALUE 50");
    rig.start_live();
    rig.run(&["cutover", "s", "--quiet", "100ms"]).exits(1).says(&["t_id_seq", "is defined otherwise"]);
    rig.run(&["cutover", "s", "--quiet", "100ms", "--accept-schema"])
        .exits(1)
        .says(&["t_id_seq", "cannot go on from 101"]);
}

#[test]
fn verify_names_what_it_does_not_compare() {
    let mut rig = Rig::new(
        "CREATE TABLE t(id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED); INSERT INTO t VALUES (1)",
    );
    rig.subscriber.sql("CREATE TABLE t(id int PRIMARY KEY); CREATE TABLE audit(id int)");
    rig.set_mapping(
        r#"
        [[table]]
        source = "public.t"

        [[table]]
        source = "public.t"
        target = "public.audit"
        on = { insert = "INSERT INTO audit VALUES (:id)", update = "skip", delete = "skip" }
        "#,
    );
    rig.start_live();
    let report = rig.run(&["verify", "s", "public.t"]).exits(0).stdout;
    assert!(report.contains("left out: column twice") && report.contains("left out: public.audit"), "{report}");
}

#[test]
fn a_partition_that_the_publication_leaves_out_is_named_and_prevents_cutover() {
    let rig = Rig::new(
        "CREATE SCHEMA s; CREATE TABLE hit(id int PRIMARY KEY) PARTITION BY LIST (id);
         CREATE TABLE s.hit_a PARTITION OF hit FOR VALUES IN (1);
         CREATE UNLOGGED TABLE s.hit_b PARTITION OF hit FOR VALUES IN (2);
         INSERT INTO hit VALUES (1), (2);
         CREATE UNLOGGED TABLE s.scratch(id int)",
    );
    let scope = if rig.publisher.version() >= 15 { "TABLES IN SCHEMA s" } else { "ALL TABLES" };
    rig.publisher.sql(&format!("CREATE PUBLICATION p FOR {scope}"));
    rig.start_live();
    assert!(rig.run(&["verify", "s"]).exits(0).stdout.contains("not compared: the partition s.hit_b is unlogged"));
    assert!(rig.run(&["verify", "s", "--json"]).exits(0).stdout.contains(r#""left_out":["s.hit_b"]"#));
    let cutover = ["cutover", "s", "--quiet", "100ms"];
    rig.run(&cutover).exits(1).says(&["s.hit_b is unlogged", "SET LOGGED"]);

    rig.publisher.sql("ALTER TABLE s.hit_b SET LOGGED");
    rig.run(&cutover).exits(0);
    assert_eq!(rig.subscriber.sql("TABLE s.hit_b"), "2");
}

/// Starts `verify`, and freezes apply before it can pass the snapshot.
fn verify_ahead_of(rig: &Rig, apply: &Service) -> Service {
    let writer = rig.publisher.session();
    writer.execute("BEGIN; SELECT txid_current()");
    let verify = rig.spawn(&["verify", "s"]);
    eventually("its snapshot waits", || rig.publisher.count("pg_replication_slots") == 2);
    apply.signal(Signal::Stop);
    writer.execute("COMMIT");
    verify
}
