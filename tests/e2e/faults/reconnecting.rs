//! A service outlives its connections.

use walrace_tests::{Cluster, MariaDb, Proxy, Rig, eventually};

use crate::bank;

#[test]
fn capture_reconnects_when_its_backends_are_terminated() {
    survives_termination(|rig| {
        // Only Walrace's backends, so that the transfers go on.
        let ended = rig.publisher.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
             WHERE datname = current_database() AND application_name NOT IN ('pgbench', 'psql')
               AND backend_type IN ('client backend', 'walsender')",
        );
        !ended.is_empty()
    });
}

#[test]
fn apply_reconnects_when_its_backends_are_terminated() {
    survives_termination(|rig| rig.subscriber.terminate_connections() > 0);
}

fn survives_termination(terminate: impl Fn(&Rig) -> bool) {
    let rig = Rig::new(bank::TABLES);
    rig.start_live();
    let transfers = bank::start_transfers(&rig);
    for _ in 0..3 {
        assert!(terminate(&rig), "Walrace had no connection");
        bank::assert_flows(&rig, &rig.subscriber);
    }
    transfers.stop();
    rig.assert_same();
}

/// A crash can take the slot back to where it was last saved, and lose the subscriber's asynchronous commits.
#[test]
fn both_services_outlive_a_crash_of_their_server() {
    let mut cluster = Cluster::start();
    let rig = Rig::on(cluster.servers(), "");
    rig.publisher.sql("CREATE TABLE entry(n int)");
    rig.start_live();
    rig.publisher.sql("INSERT INTO entry SELECT generate_series(1, 100)");
    rig.assert_same();

    cluster.crash();
    cluster.resume();
    rig.publisher.sql("INSERT INTO entry SELECT generate_series(1, 100)");
    rig.assert_same();
}

/// A proxy that has lost its way to the server still acknowledges every packet, so TCP sees nothing wrong.
#[test]
fn apply_gives_up_connections_that_have_fallen_silent() {
    let mariadb;
    let mut rig = Rig::new(crate::ONE_ROW);
    mariadb = MariaDb::create(&rig.name);
    let proxies = [("s", rig.subscriber.url().to_owned()), ("m", mariadb.url())].map(|(name, url)| {
        let (section, proxy) = (format!("subscriptions.{name}"), Proxy::before(&url));
        rig.config.set(&section, "publication", "p");
        rig.config.set(&section, "url", &proxy.reroute(&url));
        proxy
    });
    let apply = rig.start_live().apply;
    proxies.iter().for_each(|proxy| proxy.half_open(None));
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    rig.assert_same();
    apply.await_log(&["fallen silent"]);
}

/// It takes two minutes.
#[test]
fn capture_gives_up_a_stream_that_has_fallen_silent() {
    let mut rig = Rig::new(crate::ONE_ROW);
    let proxy = Proxy::before(rig.publisher.url());
    rig.config.set("publisher", "url", &proxy.reroute(rig.publisher.url()));
    rig.start_live();
    proxy.half_open(Some(1));
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    eventually("the row arrives", || rig.subscriber.holds("SELECT count(*) = 2 FROM t"));
}
