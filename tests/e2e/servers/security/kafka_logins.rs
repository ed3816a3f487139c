//! The ways to log in to Kafka. The broker is real. What issues tokens and credentials is a stand-in.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::json;
use walrace_login::{Credentials, MskIam};
use walrace_tests::{Mock, Process, Rig, eventually, python, setting};

use super::{WRONG_PASSWORD, assert_check_blames};
use crate::ONE_ROW;
use crate::subscribers::kafka_subscriber::{assert_events, into_kafka};

const TOKEN_SECONDS: u64 = 8;

/// Both the log and the subscriber are on this listener.
fn rig_on(listener: &str) -> Rig {
    let mut rig = into_kafka(ONE_ROW, "json-schemaless");
    rig.publish();
    rig.config.set("kafka", "brokers", &setting(listener));
    rig.config.set("subscriptions.s", "url", &format!("kafka://{}", setting(listener)));
    rig.config.set("kafka.properties", "ssl.ca.location", &setting("STACK_CA"));
    rig
}

fn tls_file(name: &str) -> String {
    format!("{}/tls/{name}", setting("STACK_DIR"))
}

#[test]
fn with_a_client_certificate_or_a_plain_password() {
    let mut rig = rig_on("KAFKA_CERTIFIED_BROKERS");
    rig.config.set("kafka.properties", "security.protocol", "ssl");
    assert_check_blames(&rig, "SSL");
    rig.config.set("kafka.properties", "ssl.certificate.location", &tls_file("client.crt"));
    rig.config.set("kafka.properties", "ssl.key.location", &tls_file("client.key"));
    rig.spawn(&["capture"]).await_metric("walrace_capture_active", 1);

    rig.config.set("kafka", "brokers", &setting("KAFKA_SECURE_BROKERS"));
    rig.config.set("subscriptions.s", "url", &format!("kafka://{}", setting("KAFKA_SECURE_BROKERS")));
    let plain = [
        ("security.protocol", "sasl_ssl"),
        ("sasl.mechanism", "PLAIN"),
        ("sasl.username", "plain"),
        ("sasl.password", "plain"),
    ];
    plain.iter().for_each(|(name, value)| rig.config.set("kafka.properties", name, value));
    rig.spawn(&["apply"]);
    assert_events(&rig, "r1");
}

fn signed_token() -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let claims = json!({"sub": "oauth", "aud": "kafka", "iss": "stack", "iat": now, "exp": now + TOKEN_SECONDS + 1});
    let signed =
        [json!({"alg": "RS256", "kid": "stack"}), claims].map(|it| URL_SAFE_NO_PAD.encode(it.to_string())).join(".");
    let sign = format!("openssl dgst -sha256 -sign '{}' | openssl base64 -A", tls_file("issuer.key"));
    let signature = Process::spawn(Command::new("sh").args(["-c", &sign]), &signed).finish().exits(0).stdout;
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(STANDARD.decode(signature.trim()).unwrap()))
}

#[test]
fn with_tokens_that_are_renewed_through_an_outage_of_their_issuer() {
    let (issued, is_down) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let (count, down) = (issued.clone(), is_down.clone());
    let issuer = Mock::start(move |request| match request.contains(&STANDARD.encode("me:p%40ss")) {
        _ if down.load(Relaxed) => (503, String::new()),
        true if request.ends_with("grant_type=client_credentials&scope=kafka") => {
            count.fetch_add(1, Relaxed);
            (200, json!({"access_token": signed_token(), "expires_in": TOKEN_SECONDS}).to_string())
        }
        _ => (401, json!({"error": "invalid_client"}).to_string()),
    });
    let mut rig = rig_on("KAFKA_SECURE_BROKERS");
    let auth = [
        ("kind", "oauth"),
        ("token_url", &issuer.url()),
        ("client_id", "me"),
        ("client_secret", WRONG_PASSWORD),
        ("scope", "kafka"),
    ];
    auth.iter().for_each(|(name, value)| rig.config.set("kafka.auth", name, value));
    assert_check_blames(&rig, "check `client_id` and `client_secret`");

    rig.config.set("kafka.auth", "client_secret", "p@ss");
    let service = rig.spawn(&["run", "--log-level", "debug"]);
    assert_events(&rig, "r1");
    is_down.store(true, Relaxed);
    service.await_log(&["cannot renew the token", "503"]);
    std::thread::sleep(Duration::from_secs(TOKEN_SECONDS));
    let before = issued.load(Relaxed);
    is_down.store(false, Relaxed);
    eventually("tokens are issued again", || issued.load(Relaxed) > before);
    rig.publisher.sql("INSERT INTO t VALUES (2)");
    assert_events(&rig, "r1 c2");
    assert!(!rig.logs().contains("p@ss") && !rig.logs().contains("eyJ"));
}

#[test]
fn a_token_for_msk_is_the_one_that_awss_signer_makes() {
    for session_token in [None, Some("a/b+c=d e~")] {
        let arguments: Vec<_> = ["eu-west-1", "AKIDEXAMPLE", "se/cr+et"].into_iter().chain(session_token).collect();
        let printed = python("tests/debezium/sign_for_msk.py", &arguments).finish().exits(0).stdout;
        let (theirs, expires) = printed.trim().split_once(' ').unwrap();
        let expires = UNIX_EPOCH + Duration::from_millis(expires.parse().unwrap());

        let (access_key_id, secret_access_key) = (arguments[1].to_owned(), arguments[2].to_owned());
        let credentials =
            Credentials { access_key_id, secret_access_key, session_token: session_token.map(str::to_owned) };
        let login = MskIam { region: arguments[0].to_owned(), credentials: None, instance_role: false };
        let ours = login.sign(&credentials, expires - Duration::from_mins(15)).unwrap();
        let parts = |token: &str| {
            let url = String::from_utf8(URL_SAFE_NO_PAD.decode(token).unwrap()).unwrap().replace('+', "%20");
            url.split(['?', '&'])
                .filter(|part| !part.starts_with("User-Agent="))
                .map(str::to_owned)
                .collect::<BTreeSet<_>>()
        };
        assert_eq!((parts(&ours.value), ours.expires), (parts(theirs), expires));
    }
}

/// The broker here knows no such token, but says that it was offered one.
#[test]
fn a_token_for_msk_is_offered_to_the_broker() {
    let mut rig = rig_on("KAFKA_SECURE_BROKERS");
    let auth = [("kind", "aws-msk-iam"), ("access_key_id", "AKIDEXAMPLE"), ("secret_access_key", WRONG_PASSWORD)];
    auth.iter().for_each(|(name, value)| rig.config.set("kafka.auth", name, value));
    assert_check_blames(&rig, "region is not known");
    rig.config.set("kafka.auth", "region", "eu-west-1");
    assert_check_blames(&rig, "invalid_token");
}

#[test]
fn aws_credentials_come_from_what_the_environment_names() {
    let keys = json!({"AccessKeyId": "id", "SecretAccessKey": "secret", "Token": "session"});
    let aws = Mock::start(move |request| match request.split(' ').nth(1).unwrap() {
        "/sts" if request.contains("WebIdentityToken=proof") => {
            let result = json!({"AssumeRoleWithWebIdentityResult": {"Credentials": keys}});
            (200, json!({"AssumeRoleWithWebIdentityResponse": result}).to_string())
        }
        "/container" | "/latest/meta-data/iam/security-credentials/role" if request.contains(": proof\r\n") => {
            (200, keys.to_string())
        }
        "/latest/api/token" => (200, "proof".to_owned()),
        "/latest/meta-data/iam/security-credentials/" => (200, "role\n".to_owned()),
        _ => (403, String::new()),
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "proof\n").unwrap();
    let (url, path) = (aws.url(), file.path().display());
    let find = |instance_role, variables: String| {
        let variable =
            |name: &str| Some(variables.split(' ').find_map(|it| it.strip_prefix(&format!("{name}=")))?.to_owned());
        Credentials::find("eu-west-1", instance_role, &variable).map(|found| found.session_token.unwrap())
    };
    let sources = [
        format!("AWS_ROLE_ARN=arn AWS_WEB_IDENTITY_TOKEN_FILE={path} AWS_ENDPOINT_URL_STS={url}/sts"),
        format!("AWS_CONTAINER_CREDENTIALS_FULL_URI={url}/container AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE={path}"),
        "AWS_ACCESS_KEY_ID=id AWS_SECRET_ACCESS_KEY=secret AWS_SESSION_TOKEN=session".to_owned(),
    ];
    sources.into_iter().for_each(|variables| assert_eq!(find(false, variables).as_deref(), Ok("session")));
    let instance = format!("AWS_EC2_METADATA_SERVICE_ENDPOINT={url}");
    assert_eq!(find(true, instance.clone()).as_deref(), Ok("session"));
    assert!(find(false, instance).unwrap_err().contains("no AWS credentials"));
    assert!(find(false, format!("AWS_CONTAINER_CREDENTIALS_FULL_URI={url}/container")).unwrap_err().contains("403"));
}
