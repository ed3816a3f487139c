//! TLS, passwords and rights.

use walrace_tests::{Cluster, Rig, Services};

use crate::ONE_ROW;

const WRONG_PASSWORD: &str = "not-the-password-7f3a";

#[test]
fn both_sides_connect_with_verified_tls_and_scram() {
    let cluster = Cluster::start_with_tls("IP:127.0.0.1");
    let rig = verifying_rig(&cluster, &cluster.authority());
    rig.start_live();
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    rig.assert_same();
}

#[test]
fn a_certificate_from_another_authority_is_refused() {
    let cluster = Cluster::start_with_tls("IP:127.0.0.1");
    assert_refuses_certificate(&verifying_rig(&cluster, &cluster.create_authority("stranger")));
}

#[test]
fn a_certificate_for_another_host_is_refused() {
    let cluster = Cluster::start_with_tls("DNS:elsewhere.test");
    assert_refuses_certificate(&verifying_rig(&cluster, &cluster.authority()));
}

fn verifying_rig(cluster: &Cluster, authority: &str) -> Rig {
    let mut rig = Rig::on(cluster.servers(), "");
    rig.publisher.sql(ONE_ROW);
    for (section, database) in [("publisher", &rig.publisher), ("subscriptions.s", &rig.subscriber)] {
        rig.config.set(section, "url", &format!("{}?sslmode=verify-full&sslrootcert={authority}", database.url()));
    }
    rig
}

#[track_caller]
fn assert_refuses_certificate(rig: &Rig) {
    let Services { capture, apply } = rig.start();
    capture.await_log(&["certificate"]);
    apply.await_log(&["certificate"]);
    assert!(!rig.slot_is("true"));
    assert!(rig.subscriber.holds("SELECT to_regnamespace('walrace') IS NULL"));
}

#[test]
fn a_wrong_publisher_password_is_named_but_not_printed() {
    let mut rig = Rig::new(ONE_ROW);
    rig.create_role(&rig.publisher, "SUPERUSER");
    rig.config.set("publisher", "url", rig.publisher.as_role(&rig.name, WRONG_PASSWORD).url());
    rig.start().capture.await_log(&["password authentication failed"]);
    assert_wait_blames_the_password(&rig);

    rig.publisher.sql(&format!("ALTER ROLE {} PASSWORD '{WRONG_PASSWORD}'", rig.name));
    rig.assert_same();
    assert!(!rig.logs().contains(WRONG_PASSWORD));
}

#[test]
fn a_wrong_subscriber_password_is_named_but_not_printed() {
    let mut rig = Rig::new(ONE_ROW);
    rig.create_role(&rig.subscriber, "SUPERUSER");
    rig.config.set("subscriptions.s", "url", rig.subscriber.as_role(&rig.name, WRONG_PASSWORD).url());
    rig.start().apply.await_log(&["password authentication failed"]);
    assert_wait_blames_the_password(&rig);

    rig.subscriber.sql(&format!("ALTER ROLE {} PASSWORD '{WRONG_PASSWORD}'", rig.name));
    rig.assert_same();
    assert!(!rig.logs().contains(WRONG_PASSWORD));
}

#[track_caller]
fn assert_wait_blames_the_password(rig: &Rig) {
    let output = rig.run(&["wait", "--timeout", "4s"]).exits(1).says(&["password authentication failed"]);
    assert!(!output.text().contains(WRONG_PASSWORD), "{output}");
}

#[test]
fn neither_side_needs_a_superuser() {
    let mut rig = Rig::new(ONE_ROW);
    let reader = rig.create_role(&rig.publisher, "REPLICATION");
    rig.publisher.sql(&format!("GRANT SELECT ON t TO {}", rig.name));
    rig.config.set("publisher", "url", reader.url());
    let writer = rig.create_role(&rig.subscriber, "");
    rig.subscriber.sql(&format!(r#"ALTER DATABASE :"DBNAME" OWNER TO {}"#, rig.name));
    rig.config.set("subscriptions.s", "url", writer.url());

    rig.start_live();
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed'); UPDATE t SET v = 'changed' WHERE id = 1");
    rig.assert_same();
}
