//! TLS, passwords and rights.

mod kafka_logins;
mod rights;

use std::net::TcpStream;
use std::process::Command;

use walrace_tests::{Cluster, MariaDb, Process, Rig, Services, eventually, free_port, setting};

use crate::ONE_ROW;
use crate::subscribers::kafka_subscriber::into_kafka;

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

#[test]
fn both_sides_log_in_with_a_client_certificate() {
    let cluster = Cluster::start_with_tls("IP:127.0.0.1");
    let mut rig = verifying_rig(&cluster, &cluster.authority());
    rig.publish();
    rig.create_role(&rig.publisher, "SUPERUSER");
    let certificate = cluster.certify(&rig.name);
    let log_in = |rig: &mut Rig, parameters: &str| {
        for (section, database) in [("publisher", &rig.publisher), ("subscriptions.s", &rig.subscriber)] {
            let login = database.as_role(&rig.name, WRONG_PASSWORD);
            rig.config.set(section, "url", &format!("{}?sslmode=require&{parameters}", login.url()));
        }
    };
    log_in(&mut rig, "sslcert=missing.crt");
    assert_check_blames(&rig, "missing.crt");
    log_in(&mut rig, "connect_timeout=10");
    assert_check_blames(&rig, "sslcert");

    log_in(&mut rig, &certificate);
    rig.start_live();
    rig.publisher.sql("INSERT INTO t VALUES (2, 'streamed')");
    rig.assert_same();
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
    let output = rig.assert_times_out(&["password authentication failed"]);
    assert!(!output.text().contains(WRONG_PASSWORD), "{output}");
}

#[test]
fn mariadb_is_reached_only_with_a_certificate_that_fits_and_the_right_password() {
    let mut rig = Rig::new(ONE_ROW);
    rig.publish();
    let mariadb = MariaDb::create(&rig.name);
    let url = mariadb.url();
    let (login, place) = url.split_once('@').unwrap();
    let authority = setting("STACK_CA");
    for (url, cause) in [
        (format!("{url}?require_ssl=true"), "certificate"),
        (format!("{url}?ssl_ca={}", stranger(&rig)), "certificate"),
        (format!("{login}@{}?ssl_ca={authority}", place.replace("127.0.0.1", "localhost")), "certificate"),
        (format!("mysql://root:{WRONG_PASSWORD}@{place}?ssl_ca={authority}"), "Access denied"),
        (format!("{url}?ssl_ca=missing.pem"), "missing.pem"),
    ] {
        rig.config.set("subscriptions.s", "url", &url);
        assert_check_blames(&rig, cause);
    }
}

#[test]
fn kafka_is_reached_only_with_a_certificate_that_fits_and_the_right_password() {
    let mut rig = Rig::with_kafka(ONE_ROW);
    rig.publish();
    rights::log_in_to_kafka(&mut rig, "nobody", WRONG_PASSWORD);
    assert_check_blames(&rig, "uthentication");
    let capture = rig.spawn(&["capture", "--log-level", "debug"]);
    capture.await_log(&["WARN", "uthentication"]);
    assert!(!capture.stderr().contains(WRONG_PASSWORD));

    rig.config.set("kafka.properties", "ssl.ca.location", &stranger(&rig));
    assert_check_blames(&rig, "certificate verify failed");
}

/// The registry is a stand-in, which knows one answer.
#[test]
fn a_schema_registry_is_reached_only_with_a_certificate_that_fits() {
    let mut rig = into_kafka(ONE_ROW, "avro");
    rig.publish();
    let port = free_port();
    std::fs::write(rig.folder().join("subjects"), "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n[]").unwrap();
    let (address, key) = (format!("127.0.0.1:{port}"), format!("{}/tls/server.pem", setting("STACK_DIR")));
    let serve = ["s_server", "-HTTP", "-accept", &address, "-cert", &key];
    let _registry = Process::spawn(Command::new("openssl").args(serve).current_dir(rig.folder()), "");
    eventually("the registry listens", || TcpStream::connect(&address).is_ok());

    rig.config.set("subscriptions.s.kafka", "registry", &format!("https://{address}"));
    assert_check_blames(&rig, "certificate");
    rig.environment.push(("SSL_CERT_FILE", setting("STACK_CA")));
    rig.run(&["check"]).exits(0);
    rig.config.set("subscriptions.s.kafka", "registry", &format!("https://localhost:{port}"));
    assert_check_blames(&rig, "certificate");
}

#[track_caller]
fn assert_check_blames(rig: &Rig, cause: &str) {
    let output = rig.run(&["check", "--json"]);
    let text = output.text();
    assert!(!output.status.success() && text.contains(cause) && !text.contains(WRONG_PASSWORD), "{cause}: {text}");
}

/// The certificate of an authority that has signed nothing.
fn stranger(rig: &Rig) -> String {
    let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=stranger -keyout stranger.key -out stranger.crt";
    Process::spawn(Command::new("openssl").args(request.split(' ')).current_dir(rig.folder()), "").finish().exits(0);
    "stranger.crt".to_owned()
}
