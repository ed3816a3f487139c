//! Topics and bookkeeping have one owner, and rows never go back where they came from.

use walrace_tests::{Cluster, Rig, Signal, Stack, Store, eventually};

use crate::ONE_ROW;

/// Another deployment, with databases of its own, whose configuration has the same `name`.
fn namesake(of: &Rig, stack: Stack) -> Rig {
    let mut rig = Rig::on(stack, "").storing_in(Store::Kafka);
    rig.config.rename(&of.name);
    rig.publisher.sql("CREATE TABLE t(id int PRIMARY KEY, v text); INSERT INTO t VALUES (7, 'staging')");
    rig
}

#[test]
fn a_configuration_with_the_same_name_neither_reads_nor_disturbs_the_topics() {
    let cluster = Cluster::start();
    let production = Rig::with_kafka(ONE_ROW);
    let capture = production.start_live().capture;
    let staging = namesake(&production, cluster.servers());
    staging.start();
    staging.assert_stops(&["another cluster", "--take-over"]);
    staging.run(&["check"]).exits(1);
    staging.run(&["reset", "p", "--yes"]).exits(1).says(&["another cluster"]);
    staging.run(&["reset", "p", "--take-over", "--yes"]).exits(1).says(&["is running"]);
    assert_eq!(staging.subscriber.count("t"), 0);

    production.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    production.assert_same();
    assert_eq!(capture.stderr().matches("capturing").count(), 1, "its session was broken");

    production.kill();
    staging.kill();
    staging.run(&["teardown", "--all", "--yes"]).exits(1).says(&["belongs to"]);
    production.publisher.sql("INSERT INTO t VALUES (3, 'later')");
    production.start();
    production.assert_same();
}

#[test]
fn an_apply_that_knows_no_publisher_does_not_begin_on_contested_topics() {
    let cluster = Cluster::start();
    let production = Rig::with_kafka(ONE_ROW);
    production.start_live();
    let mut staging = namesake(&production, cluster.servers());
    staging.publish();
    staging.spawn(&["capture"]).await_log(&["another cluster"]);
    staging.config.remove("publisher");
    staging.spawn(&["apply"]).await_log(&["wants it too"]);
    assert_eq!(staging.subscriber.count("t"), 0);
}

#[test]
fn a_clone_of_the_publisher_is_told_from_it() {
    let mut original = Cluster::start();
    let production = Rig::on(Stack { publisher: original.server(), ..Stack::shared() }, "").storing_in(Store::Kafka);
    production.publisher.sql(ONE_ROW);
    production.start_live();
    let mut clone = original.copy();
    clone.resume();
    production.wait();

    let mut staging = namesake(&production, Stack::shared());
    staging.config.set("publisher", "url", clone.server().named(&format!("{}_publisher", production.name)).url());
    staging.start();
    staging.assert_stops(&["a clone"]);
    staging.run(&["reset", "p", "--yes"]).exits(1).says(&["a clone"]);
    assert_eq!(staging.subscriber.count("t"), 0);
    production.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    production.assert_same();
}

#[test]
fn a_subscription_of_the_same_name_and_another_publication_leaves_the_lease_alone() {
    let first = Rig::with_kafka(ONE_ROW);
    let apply = first.start_live().apply;
    let mut second = namesake(&first, Stack::shared());
    second.publisher.sql("CREATE PUBLICATION q FOR ALL TABLES");
    second.config.remove("publications.p");
    second.config.add_publication("q");
    second.config.add_subscription("s", "q", &first.subscriber);
    second.spawn(&["run"]);
    second.assert_stops(&["has followed publication \"p\"", "--take-over"]);
    second.run(&["resync", "s", "--take-over", "--yes"]).exits(1).says(&["is running"]);

    apply.end(Signal::Term).exits(0);
    second.assert_stops(&["has followed publication"]);
    second.run(&["resync", "s", "--yes"]).exits(1);
    second.run(&["teardown", "--subscription", "s", "--yes"]).exits(1);
    first.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    first.spawn(&["apply"]);
    first.assert_same();
}

#[test]
fn the_publishers_own_tables_are_never_written() {
    let mut rig = Rig::with_kafka(ONE_ROW);
    rig.publish();
    rig.config.set("subscriptions.s", "url", &rig.publisher.url().replace("127.0.0.1", "localhost"));
    rig.config.set("subscriptions.s", "initial", "truncate");
    assert!(rig.run(&["check"]).exits(1).text().contains("publisher's own database"));
    rig.start();
    rig.assert_stops(&["publisher's own database"]);
    assert_eq!(rig.publisher.sql("TABLE t"), "1|copied");
}

#[test]
fn another_table_of_the_publishers_database_may_be_a_target() {
    let mut rig = Rig::with_kafka(ONE_ROW);
    rig.config.set("subscriptions.s", "url", rig.publisher.url());
    rig.set_mapping("[[table]]\nsource = 't'\ntarget = 'copy'");
    rig.start_live();
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    rig.wait();
    assert_eq!(rig.publisher.count("copy"), 2);
}

#[test]
fn a_circle_is_refused_but_a_chain_and_other_tables_are_not() {
    const TABLES: &str =
        "CREATE TABLE t(v int); ALTER TABLE t REPLICA IDENTITY FULL; CREATE TABLE u(id int PRIMARY KEY);";
    let mut rigs = [(); 3].map(|()| Rig::with_kafka(&format!("{TABLES} CREATE PUBLICATION p FOR TABLE t")));
    let databases = rigs.each_ref().map(|rig| rig.publisher.clone());
    for (at, rig) in rigs.iter_mut().enumerate() {
        rig.config.add_subscription("s", "p", &databases[(at + 1) % 3]);
        rig.config.set("subscriptions.s", "initial", "none");
    }
    rigs[0].start_live();
    rigs[1].start_live();
    rigs[2].start();
    rigs[2].assert_stops(&["go round"]);

    databases[2].sql("ALTER PUBLICATION p SET TABLE u");
    databases[0].sql("INSERT INTO t VALUES (1)");
    rigs[0].wait();
    rigs[1].wait();
    databases[2].sql("INSERT INTO u VALUES (1)");
    rigs[2].wait();
    assert_eq!(databases.each_ref().map(|database| database.count("t")), [1, 1, 1]);
    assert_eq!(databases[0].count("u"), 1);
}

#[test]
fn no_row_goes_round_a_circle_of_three_whose_links_start_together() {
    let mut rigs = [(); 3].map(|()| Rig::new("CREATE TABLE t(v int); ALTER TABLE t REPLICA IDENTITY FULL"));
    let databases = rigs.each_ref().map(|rig| rig.publisher.clone());
    for (at, rig) in rigs.iter_mut().enumerate() {
        rig.config.add_subscription("s", "p", &databases[(at + 1) % 3]);
        rig.config.set("subscriptions.s", "initial", "none");
        rig.publish();
        rig.spawn(&["capture"]).await_log(&["capturing"]);
    }
    rigs.iter().for_each(|rig| _ = rig.spawn(&["apply"]));
    let (writer, mut next) = (databases[0].session(), 0..);
    eventually("a link is refused", || {
        writer.execute(&format!("INSERT INTO t VALUES ({})", next.next().unwrap()));
        rigs.iter().any(|rig| rig.logs().contains("go round"))
    });
    assert!(databases[0].holds("SELECT count(*) = count(DISTINCT v) FROM t"));
}

#[test]
fn no_row_goes_round_when_each_direction_took_its_snapshot_before_the_other_began() {
    let cluster = Cluster::start();
    let [mut forth, mut back] = [(); 2].map(|()| Rig::on(cluster.servers(), "").storing_in(Store::Kafka));
    forth.config.add_subscription("s", "p", &back.publisher);
    back.config.add_subscription("s", "p", &forth.publisher);
    for rig in [&mut forth, &mut back] {
        rig.publisher
            .sql("CREATE TABLE t(v int); ALTER TABLE t REPLICA IDENTITY FULL; CREATE PUBLICATION p FOR TABLE t");
        rig.config.set("subscriptions.s", "initial", "none");
    }
    let capture = back.spawn(&["capture"]);
    capture.await_log(&["capturing"]);
    let writer = back.publisher.session();
    writer.execute("BEGIN; SELECT txid_current()");
    let apply = back.spawn(&["apply"]);
    eventually("the snapshot waits", || back.publisher.count("pg_replication_slots") == 2);
    apply.kill();
    writer.execute("COMMIT");
    capture.await_log(&["snapshot written"]);
    capture.kill();

    forth.start_live();
    forth.publisher.sql("INSERT INTO t VALUES (1)");
    forth.wait();
    back.start();
    back.assert_stops(&["go round"]);
    assert_eq!([&forth, &back].map(|rig| rig.publisher.count("t")), [1, 1]);
}

#[test]
fn a_subscriber_that_is_restored_under_apply_gets_what_the_backup_lacks() {
    let rig = Rig::with_kafka(ONE_ROW);
    rig.start_live();
    rig.subscriber
        .sql("CREATE SCHEMA backup; CREATE TABLE backup.position AS SELECT progress FROM walrace.subscription");
    rig.publisher.sql("INSERT INTO t VALUES (2, 'after the backup')");
    rig.wait();
    rig.subscriber.sql(
        "BEGIN; UPDATE walrace.subscription SET progress = (TABLE backup.position); DELETE FROM t WHERE id = 2; COMMIT",
    );
    rig.publisher.sql("INSERT INTO t VALUES (3, 'after the restore')");
    rig.assert_same();
}

#[test]
fn a_table_that_joins_the_mapping_while_the_snapshot_waits_gets_its_rows() {
    let cluster = Cluster::start();
    let mut rig = Rig::on(cluster.servers(), "").storing_in(Store::Kafka);
    rig.publisher.sql(&format!("{ONE_ROW} CREATE TABLE u AS TABLE t; CREATE PUBLICATION p FOR ALL TABLES"));
    rig.set_mapping("[[table]]\nsource = 't'");
    rig.spawn(&["capture"]).await_log(&["capturing"]);
    let writer = rig.publisher.session();
    writer.execute("BEGIN; SELECT txid_current()");
    let apply = rig.spawn(&["apply"]);
    eventually("the snapshot waits", || rig.publisher.count("pg_replication_slots") == 2);
    apply.kill();

    rig.set_mapping("[[table]]\nsource = 't'\n[[table]]\nsource = 'u'");
    writer.execute("COMMIT");
    rig.spawn(&["apply"]);
    rig.assert_same();
}
