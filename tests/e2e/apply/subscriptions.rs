//! The subscriptions of one publication do not depend on each other.

use walrace_tests::{Cluster, Rig, assert_same_tables};

use crate::{ONE_ROW, bank};

#[test]
fn a_late_subscription_gets_its_own_snapshot_under_load() {
    let mut rig = Rig::new(bank::TABLES);
    let first = rig.start_live().apply;
    let transfers = bank::start_transfers(&rig);
    bank::assert_flows(&rig, &rig.subscriber);

    let late = rig.add_subscriber("late", "p");
    rig.spawn(&["apply", "late"]);
    bank::assert_flows(&rig, &rig.subscriber);
    rig.try_wait(&["late"]).exits(0);
    bank::assert_flows(&rig, &late);

    transfers.stop();
    rig.assert_same();
    assert_same_tables(&rig.publisher, "p", &late);
    first.await_metric("walrace_apply_snapshot_rows_total", 10_000);
}

#[test]
fn an_unreachable_subscriber_delays_only_itself() {
    let mut cluster = Cluster::start();
    let mut rig = Rig::new(ONE_ROW);
    let away = cluster.server();
    rig.config.add_subscription("away", "p", &away);
    cluster.crash();

    rig.start();
    rig.try_wait(&["s"]).exits(0);
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    rig.try_wait(&["s"]).exits(0);
    assert_same_tables(&rig.publisher, "p", &rig.subscriber);
    rig.assert_times_out(&["away", "refused"]);

    cluster.resume();
    rig.wait();
    assert_same_tables(&rig.publisher, "p", &away);
}

#[test]
fn a_conflict_stops_only_its_subscription_until_it_is_mended() {
    let mut rig = Rig::new(ONE_ROW);
    let other = rig.add_subscriber("other", "p");
    let apply = rig.start_live().apply;
    rig.subscriber.sql("DELETE FROM t");
    rig.publisher.sql("BEGIN; INSERT INTO t VALUES (2, 'streamed'); UPDATE t SET v = 'changed' WHERE id = 1; COMMIT");

    rig.assert_stops(&["public.t"]);
    apply.await_metric(r#"walrace_apply_stopped{subscription="s"}"#, 1);
    assert_eq!(rig.subscriber.count("t"), 0, "part of the failed transaction was applied");
    rig.publisher.sql("INSERT INTO t VALUES (3, 'after the stop')");
    rig.try_wait(&["other"]).exits(0);
    assert_same_tables(&rig.publisher, "p", &other);

    apply.kill();
    rig.subscriber.sql("INSERT INTO t VALUES (1, 'copied')");
    rig.spawn(&["apply"]);
    rig.assert_same();
}

#[test]
fn an_order_that_mends_nothing_is_carried_out_once() {
    let mut rig = Rig::new(ONE_ROW);
    rig.start_live().apply.kill();
    rig.set_mapping("unlisted = 'copy'\n[[table]]\nsource = 'misspelt'\ndrop = ['v']");
    let apply = rig.spawn(&["apply"]);
    rig.assert_stops(&["matches no published table"]);
    rig.run(&["resume", "s"]).exits(0);
    rig.assert_stops(&["matches no published table"]);
    assert_eq!(apply.stderr().matches("carrying out an order").count(), 1);
}

#[test]
fn another_publication_is_followed_only_after_a_take_over() {
    let mut rig = Rig::new(&format!("{ONE_ROW} CREATE PUBLICATION q FOR ALL TABLES;"));
    rig.config.add_publication("q");
    rig.start_live().apply.kill();
    rig.config.set("subscriptions.s", "publication", "q");
    rig.spawn(&["apply"]);
    rig.assert_stops(&["has followed publication", "walrace resync s --take-over"]);
    rig.run(&["resume", "s"]).exits(1);
    rig.run(&["resync", "s", "--take-over", "--yes"]).exits(0);
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    rig.assert_same();
}
