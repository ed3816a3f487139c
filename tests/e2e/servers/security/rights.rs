//! Deployments with the rights that docs/security.md gives them, or fewer.

use serde_json::Value;
use walrace_tests::{Kafka, MariaDb, Rig, Signal, code_blocks, eventually, setting};

use crate::subscribers::kafka_subscriber::records;

const PASSWORD: &str = "only-for-this-test-91c4";

pub(super) fn log_in_to_kafka(rig: &mut Rig, user: &str, password: &str) {
    rig.config.set("kafka", "brokers", &setting("KAFKA_SECURE_BROKERS"));
    set_login(rig, "kafka.properties", user, password);
}

fn set_login(rig: &mut Rig, section: &str, user: &str, password: &str) {
    for (key, value) in [
        ("security.protocol", "sasl_ssl"),
        ("ssl.ca.location", &setting("STACK_CA")),
        ("sasl.mechanism", "SCRAM-SHA-512"),
        ("sasl.username", user),
        ("sasl.password", password),
    ] {
        rig.config.set(section, key, value);
    }
}

#[test]
fn the_documented_rights_suffice_and_no_output_holds_a_password() {
    let mariadb;
    let mut rig =
        Rig::with_kafka("CREATE TABLE t(id serial PRIMARY KEY, u int UNIQUE); INSERT INTO t(u) VALUES (1), (2)");
    rig.publish();
    mariadb = MariaDb::create(&rig.name);
    let mut secrets = grant_on_databases(&mut rig, &mariadb);
    secrets.push(PASSWORD.to_owned());
    rig.config.set("subscriptions.events", "publication", "p");
    rig.config.set("subscriptions.events", "url", &format!("kafka://{}", setting("KAFKA_SECURE_BROKERS")));
    grant_on_kafka(&rig);

    let start = |rig: &mut Rig, role: &str| {
        log_in_to_kafka(rig, &format!("{}_{role}", rig.name), PASSWORD);
        let service = rig.spawn(&[role, "--log-level", "debug"]);
        service.await_log(&["serving"]);
        service
    };
    let services = [start(&mut rig, "capture"), start(&mut rig, "apply")];
    rig.wait();
    rig.publisher.sql("UPDATE t SET u = -u; ALTER TABLE t ADD v text; INSERT INTO t(u, v) VALUES (3, 'streamed')");
    rig.assert_same();
    records(&rig.kafka, &format!("{}.public.t", rig.name), 5);
    let describe = format!("kafka-consumer-groups.sh --describe --group {}.s", rig.topic());
    eventually("Kafka's own tool shows the subscription", || {
        Kafka::tool("kafka-consumer-groups.sh --list").contains(&format!("{}.s\n", rig.topic()))
    });
    assert!(Kafka::tool(&describe).split_whitespace().any(|word| word == rig.topic()));

    let mut shown: String = services.iter().map(|service| service.get("/metrics").body).collect();
    let commands = [
        "check --json",
        "status --json",
        "wait --json",
        "verify s --json",
        "verify m --json",
        "tail p --json",
        "cutover s",
    ];
    for command in commands {
        let arguments: Vec<_> = command.split(' ').chain(["--log-level", "debug"]).collect();
        shown += &rig.run(&arguments).exits(0).text();
    }
    services.iter().for_each(|service| _ = service.end(Signal::Term).exits(0));
    shown += &rig.logs();
    assert!(!shown.to_lowercase().contains("authorization failed"), "{}", rig.logs());
    assert!(secrets.iter().all(|secret| !shown.contains(secret)));
    assert_eq!(mariadb.sql(&format!("SELECT count(*) FROM t; DROP USER {}", rig.name)), "3\n");
}

#[test]
fn the_keys_of_a_dropped_partition_go_once_the_topic_may_be_read() {
    let mut rig = Rig::with_kafka(
        "CREATE TABLE t(id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE one PARTITION OF t FOR VALUES IN (1);
         CREATE TABLE two PARTITION OF t FOR VALUES IN (2); INSERT INTO t VALUES (1), (2)",
    );
    let name = rig.name.clone();
    rig.set_mapping("[[table]]\nsource = 't'\npartitions = 'merge'");
    rig.config.set("subscriptions.s", "url", &format!("kafka://{}", setting("KAFKA_SECURE_BROKERS")));
    rig.config.set("subscriptions.s.kafka", "format", "json-schemaless");
    set_login(&mut rig, "subscriptions.s.kafka.properties", &name, PASSWORD);
    let allow = |what: &str| {
        Kafka::tool(&format!(
            "kafka-acls.sh --add --allow-principal User:{name} --resource-pattern-type prefixed {what}"
        ))
    };
    Kafka::tool(&format!("kafka-configs.sh --alter --user {name} --add-config SCRAM-SHA-512=[password={PASSWORD}]"));
    allow(&format!("--operation All --topic {name}.s.apply --group {name}.s.apply --transactional-id {name}.s.apply"));
    allow(&format!("--operation Write --operation Create --topic {name}.public."));
    rig.start_live();
    rig.publisher.sql("DROP TABLE one");
    let resync = || {
        rig.wait();
        rig.run(&["resync", "s", "two", "--yes"]).exits(0);
        rig.wait();
        rig.status_of("s")["tables"][0]["doubt"].take()
    };
    assert!(resync().to_string().contains("may not read"));
    allow(&format!("--operation Read --topic {name}.public."));
    assert_eq!(resync(), Value::Null);
    let sent = records(&rig.kafka, &format!("{name}.public.t"), 4);
    assert_eq!(sent.iter().filter(|record| record.json().is_null()).count(), 1);
}

/// Returns the passwords of the PostgreSQL roles.
fn grant_on_databases(rig: &mut Rig, mariadb: &MariaDb) -> Vec<String> {
    let name = rig.name.clone();
    let [on_publisher, on_subscriber, on_mariadb] = code_blocks("security.md", "sql").try_into().unwrap();
    let mut passwords = Vec::new();
    for (section, database, grants) in
        [("publisher", rig.publisher.clone(), on_publisher), ("subscriptions.s", rig.subscriber.clone(), on_subscriber)]
    {
        let login = rig.create_role(&database, "");
        database.sql(r#"REVOKE ALL ON DATABASE :"DBNAME" FROM PUBLIC; REVOKE ALL ON SCHEMA public FROM PUBLIC"#);
        let grants = grants.replace("shop", r#":"DBNAME""#).replace("reporting", r#":"DBNAME""#);
        database.sql(&grants.replace("walrace", &name));
        rig.config.set(section, "url", login.url());
        passwords.push(login.url().split([':', '@']).nth(2).unwrap().to_owned());
    }
    mariadb.sql(&on_mariadb.replace("walrace", &name).replace("reporting", &name).replace("PASSWORD", PASSWORD));
    let place = mariadb.url().split_once('@').unwrap().1.to_owned();
    rig.config.set("subscriptions.m", "publication", "p");
    rig.config.set(
        "subscriptions.m",
        "url",
        &format!("mysql://{name}:{PASSWORD}@{place}?ssl_ca={}", setting("STACK_CA")),
    );
    passwords
}

fn grant_on_kafka(rig: &Rig) {
    let name = &rig.name;
    let own = |block: &String| {
        let block = block.replace("walrace.shop", &rig.topic()).replace("walrace.", &format!("{name}."));
        block.replace("\\\n", "").lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    };
    let blocks: Vec<Vec<String>> = code_blocks("security.md", "sh").iter().map(own).collect();
    let report: Value = rig.run(&["check", "--offline", "--json"]).stdout.parse().unwrap();
    assert_eq!(report["kafka"][0]["acls"], Value::from(blocks[0].clone()), "`check` prints the documented ACLs");

    for role in ["capture", "apply"] {
        Kafka::tool(&format!(
            "kafka-configs.sh --alter --user {name}_{role} --add-config SCRAM-SHA-512=[password={PASSWORD}]"
        ));
    }
    for command in blocks.concat() {
        Kafka::tool(&command.replace("CAPTURE", &format!("{name}_capture")).replace("APPLY", &format!("{name}_apply")));
    }
}
