//! `cutover --reverse`.

use std::fs;

use walrace_tests::{Cluster, Rig, Store, eventually};

use crate::ONE_ROW;

const REVERSE: &[&str] = &["cutover", "s", "--reverse", "--quiet", "100ms"];
const FILE: &str = "walrace.reverse.toml";

fn rig_on(cluster: &Cluster, setup: &str) -> Rig {
    let rig = Rig::on(cluster.servers(), "");
    rig.publisher.sql(setup);
    rig
}

fn assert_flows_back(rig: &Rig) {
    rig.run(&["wait", "--timeout", "80s", "--config", FILE]).exits(0);
    assert_eq!(rig.publisher.sql("TABLE t ORDER BY 1"), rig.subscriber.sql("TABLE t ORDER BY 1"));
}

#[test]
fn every_write_to_the_new_primary_goes_back_and_none_comes_forth() {
    let cluster = Cluster::start();
    let mut rig = rig_on(&cluster, ONE_ROW);
    rig.environment.push(("NEW_URL", rig.subscriber.url().to_owned()));
    rig.config.set("subscriptions.s", "url", "${NEW_URL}");
    rig.config.set("subscriptions.s", "batch_size", "1MiB");
    rig.start_live();
    rig.run(REVERSE).exits(0);
    let file = fs::read_to_string(rig.folder().join(FILE)).unwrap();
    assert!(file.contains("${NEW_URL}") && file.contains("1MiB") && !file.contains(rig.subscriber.url()));

    rig.subscriber.sql("INSERT INTO t VALUES (2, 'before it runs'); UPDATE t SET v = 'changed' WHERE id = 1");
    rig.subscriber.sql("ALTER TABLE t ADD n int DEFAULT 5; CREATE TABLE later AS SELECT 1 AS id");
    rig.spawn(&["run", "--config", FILE]);
    assert_flows_back(&rig);
    assert_eq!((rig.publisher.count("t"), rig.publisher.count("later")), (2, 1));
    rig.subscriber.sql("TRUNCATE t; INSERT INTO t VALUES (3, 'after a truncate')");
    assert_flows_back(&rig);

    rig.assert_stops(&["ended by `cutover --reverse`"]);
    rig.run(&["resume", "s"]).exits(1);
    rig.run(&["resync", "s", "--yes"]).exits(1);
    rig.kill();
    rig.start();
    rig.assert_stops(&["ended by `cutover --reverse`"]);
    assert_eq!(rig.subscriber.count("t"), 1);
}

#[test]
fn the_way_back_loses_nothing_when_its_log_has_expired_and_can_be_reversed_again() {
    let cluster = Cluster::start();
    let rig = rig_on(&cluster, &format!("{ONE_ROW} CREATE PUBLICATION p FOR TABLE t")).storing_in(Store::Kafka);
    rig.start_live();
    rig.run(REVERSE).exits(0);
    rig.subscriber.sql("INSERT INTO t VALUES (2, 'new'); DELETE FROM t WHERE id = 1");
    rig.kafka.delete_records(&format!("{}_reverse.p", rig.name));
    rig.spawn(&["run", "--config", FILE]).await_log(&["retention has passed it"]);
    rig.run(&["resync", "s_reverse", "--yes", "--config", FILE]).exits(0);
    assert_flows_back(&rig);

    rig.run(&["cutover", "s_reverse", "--reverse", "--quiet", "100ms", "--config", FILE]).exits(0);
    rig.publisher.sql("INSERT INTO t VALUES (3, 'old again')");
    rig.spawn(&["run", "--config", "walrace.reverse.reverse.toml"]);
    eventually("it arrives", || rig.subscriber.count("t") == 2);
}

#[test]
fn a_way_back_that_would_not_work_leaves_the_subscription_running() {
    let cluster = Cluster::start();
    let mut rig = rig_on(&cluster, ONE_ROW);
    let reader = rig.create_role(&rig.publisher, "REPLICATION IN ROLE pg_read_all_data");
    rig.config.set("publisher", "url", reader.url());
    rig.start_live();
    rig.subscriber.sql("CREATE PUBLICATION p");
    rig.run(REVERSE).exits(1).says(&["would not work"]);
    rig.subscriber.sql("DROP PUBLICATION p");
    rig.run(REVERSE).exits(1).says(&["would not work", "GRANT"]);
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    rig.assert_same();

    let path = rig.folder().join(FILE);
    let file = fs::read_to_string(&path).unwrap();
    fs::write(&path, file.replace(reader.url(), rig.publisher.named("postgres").url())).unwrap();
    rig.run(REVERSE).exits(1).says(&["does not lead"]);
    fs::write(&path, file.replace(reader.url(), rig.publisher.url())).unwrap();
    rig.run(REVERSE).exits(0);
    rig.subscriber.sql("INSERT INTO t VALUES (3, 'new')");
    rig.run(REVERSE).exits(0);
    rig.spawn(&["run", "--config", FILE]);
    assert_flows_back(&rig);
}

#[test]
fn a_mapped_or_filtered_subscription_is_refused() {
    let mut rig = Rig::new(&format!("{ONE_ROW} CREATE PUBLICATION p FOR TABLE t WITH (publish = 'insert')"));
    rig.run(REVERSE).exits(1).says(&["filters", "public.t"]);
    rig.set_mapping("[[table]]\nsource = 't'");
    rig.run(REVERSE).exits(1).says(&["has a mapping"]);
    assert!(!rig.folder().join(FILE).exists());
}
