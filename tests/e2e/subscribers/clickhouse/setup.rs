//! Logins, TLS, and what is refused.

use walrace_tests::{ClickHouse, PrivateStack, Rig};

use super::Site;

const TABLE: &str = "CREATE TABLE t(id int PRIMARY KEY); INSERT INTO t VALUES (1)";

/// On a server of its own, since one that `CLICKHOUSE_URL` names can be neither crashed nor given a certificate.
#[test]
fn it_needs_a_certificate_that_fits_and_the_right_password_and_survives_a_crash() {
    let stack = PrivateStack::of("clickhouse");
    let mut rig = Rig::new(TABLE);
    let db = ClickHouse::create_on(&stack, &rig.name);
    let secure = stack.setting("CLICKHOUSE_SECURE_URL").replace("/default?", &format!("/{}?", rig.name));
    let trusted = format!("{secure}&ca={}", stack.setting("STACK_CA"));
    rig.publish();
    for (url, words) in [
        (secure, "certificate"),
        (trusted.replace("127.0.0.1", "localhost"), "certificate"),
        (trusted.replace("default:", "default:hunter2"), "does not accept the login"),
        (trusted.replace(&rig.name, "absent"), "no database \"absent\""),
    ] {
        rig.config.set("subscriptions.s", "url", &url);
        assert!(!rig.run(&["check"]).exits(1).prints(&[words]).text().contains("hunter2"));
    }
    rig.config.set("subscriptions.s", "url", &trusted);
    rig.run(&["check"]).exits(0);
    rig.start_live();
    stack.crash_clickhouse();
    rig.publisher.sql("INSERT INTO t VALUES (2)");
    stack.resume();
    rig.wait();
    assert_eq!(db.sql("SELECT id FROM t ORDER BY id"), "1\n2\n");
}

#[test]
fn it_takes_no_table_that_is_not_its_own() {
    let mut site = Site::new(TABLE, "");
    site.sql("CREATE TABLE t(id Int32) ENGINE = MergeTree ORDER BY id");
    site.rig.publish();
    site.rig.run(&["check"]).exits(1).prints(&["Walrace did not make"]);
    site.sql("DROP TABLE t");
    site.rig.start_live();
    site.rig.config.set("subscriptions.second", "publication", "p");
    site.rig.config.set("subscriptions.second", "url", &site.db.url());
    site.rig.run(&["check"]).exits(1).prints(&["a table has only one"]);
}

#[test]
fn a_database_of_another_engine_is_refused() {
    let site = Site::new(TABLE, "");
    site.sql(&format!("DROP DATABASE {}", site.rig.name));
    let beside = ClickHouse::create(&format!("{}_beside", site.rig.name));
    beside.sql(&format!("CREATE DATABASE {} ENGINE = Memory", site.rig.name));
    site.rig.publish();
    site.rig.run(&["check"]).exits(1).prints(&["Memory engine", "Atomic"]);
}
