//! Several subscriptions that feed one table.

use walrace_tests::{Rig, Signal};

use crate::ONE_ROW;
use crate::engines::{Engine, Subscriber};

const IDS: &str = "SELECT id FROM t ORDER BY id";

/// Two publishers with one row each, merged into one table.
fn shards(engine: Engine) -> ([Rig; 2], Subscriber) {
    let (mut one, mut two) = (Rig::new(ONE_ROW), Rig::new(&ONE_ROW.replace("(1,", "(101,")));
    let subscriber = Subscriber::of(engine, &mut one, "");
    two.config.set("subscriptions.s", "url", &subscriber.url());
    two.config.set("subscriptions.s", "initial", "truncate");
    ([one, two], subscriber)
}

fn shards_keep_each_others_rows(engine: Engine) {
    let ([one, two], subscriber) = shards(engine);
    one.start_live();
    two.publish();
    two.run(&["check"]).exits(0);
    two.start_live();
    one.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    one.wait();
    assert_eq!(subscriber.sql(IDS), "1 2 101");

    one.publisher.sql("ALTER TABLE t ALTER v TYPE text USING v || '!'");
    one.assert_stops(&["no mirror"]);
    assert!(one.run(&["resync", "s", "--yes"]).exits(0).text().contains("deleting none"));
    one.wait();
    assert_eq!(subscriber.sql("SELECT v FROM t ORDER BY id"), "copied! streamed! copied");

    two.publisher.sql("TRUNCATE t");
    two.assert_stops(&["another subscription's rows"]);
    one.run(&["verify", "s"]).exits(1).says(&["nothing was compared"]);
    assert_eq!(subscriber.sql(IDS), "1 2 101");
}

#[test]
fn shards_keep_each_others_rows_on_postgres() {
    shards_keep_each_others_rows(Engine::Postgres);
}

#[test]
fn shards_keep_each_others_rows_on_sqlite() {
    shards_keep_each_others_rows(Engine::Sqlite);
}

#[test]
fn shards_keep_each_others_rows_on_mariadb() {
    shards_keep_each_others_rows(Engine::MariaDb);
}

#[test]
fn the_rows_of_a_shard_that_came_and_went_unseen_are_kept() {
    let ([one, two], subscriber) = shards(Engine::Postgres);
    one.start_live().apply.end(Signal::Term).exits(0);
    two.start_live().apply.end(Signal::Term).exits(0);
    two.run(&["teardown", "--subscription", "s", "--yes"]).exits(0);

    one.spawn(&["apply"]);
    one.publisher.sql("ALTER TABLE t ALTER id TYPE bigint");
    one.assert_stops(&["no mirror"]);
    assert_eq!(subscriber.sql(IDS), "1 101");
}

#[test]
fn the_same_rows_are_not_written_twice() {
    let mut rig = Rig::new("CREATE TABLE t(v int); ALTER TABLE t REPLICA IDENTITY FULL");
    rig.subscriber.sql("CREATE TABLE t(v int)");
    rig.start_live();
    rig.config.add_subscription("again", "p", &rig.subscriber.clone());
    assert!(rig.run(&["check"]).exits(1).text().contains("would be doubled"));
    rig.spawn(&["apply", "again"]);
    rig.assert_stops(&["again", "would be doubled"]);
    rig.publisher.sql("INSERT INTO t VALUES (1)");
    rig.try_wait(&["s"]).exits(0);
    assert_eq!(rig.subscriber.count("t"), 1);
}

#[test]
fn the_same_records_are_not_sent_twice() {
    let mut rig = crate::subscribers::kafka_subscriber::into_kafka(ONE_ROW, "json");
    rig.config.set("subscriptions.again", "publication", "p");
    rig.config.set("subscriptions.again", "url", &format!("kafka://{}", rig.kafka.brokers));
    rig.run(&["apply"]).exits(2).says(&["the same topics"]);
    rig.config.set("subscriptions.again.kafka", "server_name", "another");
    rig.run(&["check", "--offline"]).exits(0);
}

#[test]
fn one_shards_migration_leaves_the_others_values_alone() {
    let ([one, two], subscriber) = shards(Engine::Postgres);
    one.start_live();
    two.start_live();
    let migrate = |rig: &Rig, ddl: &str| _ = rig.publisher.sql(&format!("ALTER TABLE t {ddl}"));
    migrate(&one, "ALTER v TYPE varchar(2) USING left(v, 2)");
    one.assert_stops(&["no mirror"]);
    one.run(&["resync", "s", "t", "--yes"]).exits(0);
    one.wait();
    assert_eq!(subscriber.sql("SELECT v FROM t ORDER BY id"), "co copied");

    migrate(&one, "DROP v, ADD v text");
    one.assert_stops(&["no mirror"]);
    one.run(&["resync", "s", "t", "--yes"]).exits(0);
    one.wait();
    assert_eq!(subscriber.sql("SELECT v FROM t ORDER BY id"), "NULL copied");

    for (ddl, words) in [("RENAME v TO w", "other sources"), ("RENAME TO u", "another subscription")] {
        for rig in [&one, &two] {
            migrate(rig, ddl);
            rig.assert_stops(&[words]);
        }
        subscriber.sql(&format!("ALTER TABLE t {ddl}"));
        for rig in [&one, &two] {
            rig.run(&["resume", "s"]).exits(0);
            rig.wait();
        }
    }
    assert_eq!(subscriber.sql("SELECT w FROM u ORDER BY id"), "NULL copied");
}

#[test]
fn a_key_of_another_shard_is_a_conflict_that_no_new_copy_is_offered_for() {
    let ([one, two], _) = shards(Engine::Postgres);
    one.start_live();
    two.start_live();
    one.publisher.sql("INSERT INTO t VALUES (101, 'clash')");
    let stop = one.try_wait(&[]).exits(1).says(&["public.t", "--skip"]);
    assert!(!stop.stderr.contains("resync"), "{stop}");
}
