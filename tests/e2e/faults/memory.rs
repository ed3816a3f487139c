//! Memory does not grow with the data. Each test moves more bytes than a service may hold.

use walrace_tests::{Cluster, Rig, Services, Store, assert_same_query};

const LIMIT: u64 = 150_000_000;
const TABLE: &str = "CREATE TABLE big(id int PRIMARY KEY, filler text)";

#[test]
fn a_transaction_of_a_million_rows_fits() {
    // On a shared server, so long a transaction would hold up every other test's slots.
    let cluster = Cluster::start();
    let rig = Rig::on(cluster.servers(), "").storing_in(Store::Kafka);
    rig.publisher.sql(TABLE);
    let services = rig.start_live();
    rig.publisher.sql("INSERT INTO big SELECT g, repeat(md5(g::text), 5) FROM generate_series(1, 1000000) g");
    assert_arrives_within_limit(&rig, &services);
}

#[test]
fn the_copy_of_a_large_table_fits() {
    let rig = Rig::with_kafka(TABLE);
    rig.publisher.sql("INSERT INTO big SELECT g, repeat(md5(g::text), 40) FROM generate_series(1, 160000) g");
    assert_arrives_within_limit(&rig, &rig.start());
}

#[test]
fn huge_values_take_three_copies_of_one_however_many_they_are() {
    const BYTES: u64 = 48_000_000;
    let cluster = Cluster::start();
    let rig = Rig::on(cluster.servers(), "").storing_in(Store::Kafka);
    rig.publisher.sql(TABLE);
    let services = rig.start_live();
    let value = format!("repeat(md5(random()::text), {})", BYTES / 32);
    rig.publisher
        .sql(&format!("INSERT INTO big SELECT generate_series(1, 6), {value}; UPDATE big SET filler = {value}"));
    rig.wait();
    assert_same_query(&rig.publisher, &rig.subscriber, "SELECT id, md5(filler) FROM big ORDER BY id");
    let peaks = [services.capture.peak_memory(), services.apply.peak_memory()];
    assert!(peaks.iter().all(|peak| *peak < 3 * BYTES + LIMIT), "peak bytes: {peaks:?}");
}

#[track_caller]
fn assert_arrives_within_limit(rig: &Rig, services: &Services) {
    rig.wait();
    assert_same_query(&rig.publisher, &rig.subscriber, "SELECT count(*), sum(hashtext(id || filler)) FROM big");
    let (capture, apply) = (services.capture.peak_memory(), services.apply.peak_memory());
    assert!(capture < LIMIT && apply < LIMIT, "peak bytes: capture {capture}, apply {apply}");
}
