//! The chart, the alerts, the dashboard and the Compose file, with the real programs. `make test-deploy` runs this module.

mod kubernetes;
mod prometheus;

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use walrace_tests::{Output, Process, Rig, Signal, assert_same_query, binary, eventually, repository, request};

use self::kubernetes::ControlPlane;
use self::prometheus::Prometheus;
use crate::bank;
use crate::subscribers::kafka_subscriber::records;

const TOKEN: &str = "the-token-of-the-monitor";
const HELM_VALUES: &str = "deploy/chart --namespace data --values tests/deploy/values.yaml";

/// Starts in the root of the checkout.
fn tool(line: &str) -> Command {
    let mut command = Command::new(repository().join("deploy/local/tool"));
    command.args(line.split_whitespace()).current_dir(repository());
    command
}

fn run(line: &str, input: &str) -> Output {
    Process::spawn(&mut tool(line), input).finish()
}

#[test]
fn the_chart_refuses_the_embedded_log() {
    let render = |config: &str| run("helm template deploy/chart --values -", &json!({"config": config}).to_string());
    for embedded in
        ["[publications.p]", "[embedded]\npath = 'a'", "# [kafka]", "[subscriptions.s.kafka]\nformat = 'json'"]
    {
        render(embedded).exits(1).says(&["no [kafka] section"]);
    }
    for kafka in ["name = 'a'\n [kafka] # b\nbrokers = 'k:1'", "kafka.brokers = 'k:1'", "kafka = { brokers = 'k:1' }"] {
        render(kafka).exits(0);
    }
}

#[test]
fn the_chart_refuses_what_no_pod_would_run() {
    let render = |config: &str| {
        let values = json!({"config": format!("\u{feff}kafka.brokers = 'k:1'\r\n{config}"), "apply": {"split": {"a": {"subscriptions": ["s"]}}}});
        run("helm template deploy/chart --values -", &values.to_string())
    };
    render("[subscriptions.s]\n[subscriptions.s.kafka]").exits(0);
    render("[subscriptions.s]\n[subscriptions.'new']").exits(1).says(&[r#"no pod would run "new""#]);
    render("subscriptions = { s = {}, new = {} }").exits(1).says(&[r#"no pod would run "new""#]);
    render("[subscriptions.t]").exits(1).says(&[r#"apply.split.a lists "s""#]);
    assert!(
        !render("[subscriptions.s]\nurl = private").exits(1).says(&["cannot read config"]).text().contains("private")
    );
}

#[test]
fn the_chart_is_accepted_and_its_pods_replicate_and_fill_the_dashboard() {
    let mut rig = Rig::with_kafka(bank::TABLES);
    rig.publish();
    let masked = rig.add_subscriber("masked", "p");
    rig.config.set("subscriptions.s", "verify_every", "1d");
    let cluster = ControlPlane::start();
    let mut config = rig.config.to_string() + "\n";
    let add_secret = |name: &str, value: &str| {
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {name: value}});
        cluster.apply(&secret.to_string()).exits(0);
    };
    add_secret("monitor", TOKEN);
    for (name, database) in [("publisher", &rig.publisher), ("s", &rig.subscriber), ("masked", &masked)] {
        add_secret(name, database.url());
        config = config.replace(database.url(), &format!("${{file:{name}}}"));
    }
    let config = config.replace("[subscriptions.masked]", "[subscriptions.masked]\nmapping = 'masked.toml'");
    let values = json!({"config": config}).to_string();
    run(&format!("helm lint --strict {HELM_VALUES} --values -"), &values).exits(0);
    cluster.helm(&format!("install shop {HELM_VALUES} --values -"), &values).exits(0);

    let deployments = cluster.get("deployments")["items"].as_array().unwrap().clone();
    let pods: Vec<_> = deployments.iter().flat_map(|deployment| cluster.start_pods(deployment)).collect();
    assert_eq!((deployments.len(), pods.len()), (3, 5));
    pods.iter().for_each(|pod| eventually("the pod passes its probes", || pod.passes_probes()));
    pods[0].exec("wait --timeout 3m").exits(0);

    let rules = cluster.get("prometheusrule shop-walrace")["spec"].clone();
    assert!(rules.to_string().contains("https://wiki.example.com/walrace#walraceabsent"));
    assert!(rules.to_string().contains(r#"absent_over_time(walrace_apply_active{job=\"data/shop-walrace\"}"#));
    let job =
        cluster.get("servicemonitor shop-walrace")["spec"]["endpoints"][0]["relabelings"][0]["replacement"].clone();
    let prometheus = Prometheus::start(job.as_str().unwrap(), pods.iter().map(|pod| pod.port()), &rules);
    let transfers = bank::start_transfers(&rig);
    for pod in &pods {
        run("promtool check metrics", &pod.get("/metrics").body).exits(0);
    }
    let dashboard = cluster.get("configmap shop-walrace-dashboard")["data"]["walrace.json"].clone();
    prometheus.assert_fills(&dashboard.as_str().unwrap().parse().unwrap());
    eventually("the rules are evaluated, and find nothing", || prometheus.is_calm());
    transfers.stop();
    rig.assert_same();
    assert_same_query(&rig.publisher, &masked, "SELECT id, balance FROM account ORDER BY id");

    // Each pod has one login, and shows all three services.
    for pod in &pods {
        assert_eq!(pod.get("/api/status").status, 401);
        eventually("the pod sees the whole deployment", || {
            let status =
                request(pod.port(), "GET /api/status", &[&format!("Authorization: Bearer {TOKEN}")], "").json();
            let subscriptions = status["subscriptions"].as_array().unwrap();
            status["publications"][0]["slot"]["active"] == true
                && subscriptions.iter().all(|it| it["state"] == "running")
        });
    }
    let capture = deployments.iter().find(|it| it["metadata"]["name"] == "shop-walrace-capture").unwrap();
    let pod = &capture["spec"]["template"]["spec"];
    assert!(pod["containers"][0]["image"].as_str().unwrap().starts_with("walrace@sha256:"));
    assert_eq!(
        [
            &pod["initContainers"][0]["name"],
            &pod["containers"][1]["name"],
            &capture["metadata"]["annotations"]["owner"]
        ],
        ["first", "beside", "data"]
    );

    let added = rig.create_database(&rig.subscriber, "added", "");
    add_secret("added", added.url());
    let config = config + "[subscriptions.added]\npublication = 'p'\nurl = '${file:added}'";
    let upgrade = |values: Value| cluster.helm(&format!("upgrade shop {HELM_VALUES} --values -"), &values.to_string());
    upgrade(json!({"config": config})).exits(1).says(&["no pod would run"]);
    let split = json!({"added": {"subscriptions": ["added"], "secrets": ["added"]}});
    upgrade(json!({"config": config, "apply": {"split": split}})).exits(0);
    for before in &deployments {
        let now = cluster.get(&format!("deployment {}", before["metadata"]["name"].as_str().unwrap()));
        assert_eq!(now["spec"]["template"], before["spec"]["template"], "its pods would restart");
        cluster.project_files(&now);
    }
    let new_pods = cluster.start_pods(&cluster.get("deployment shop-walrace-apply-added"));
    new_pods[0].exec("wait --timeout 3m").exits(0);
    assert_eq!(added.count("account"), rig.publisher.count("account"));
    for pod in &pods {
        eventually("the pod has reloaded", || pod.process.stderr().contains("reloaded the configuration"));
        assert!(!pod.process.stderr().contains("restarted"));
    }
    pods.iter().for_each(|pod| _ = pod.process.end(Signal::Term).exits(0));

    let mut as_root = deployments[0]["spec"]["template"].clone();
    as_root["spec"]["securityContext"]["runAsUser"] = json!(0);
    cluster.create_pod("as-root", &as_root).exits(1).says(&["restricted"]);
}

#[test]
fn the_charts_schema_refuses_mistakes() {
    for (values, blamed) in [
        (json!({}), "--set-file config"),
        (json!({"config": "x", "capture": {"replica": 2}}), "replica"),
        (json!({"config": "x", "defaults": {"replicas": "two"}}), "replicas"),
        (json!({"config": "x", "apply": {"split": {"a": {"publications": ["p"]}}}}), "subscriptions"),
    ] {
        run("helm template deploy/chart --values -", &values.to_string()).exits(1).says(&[blamed]);
    }
}

#[test]
fn the_alerts_fire_when_they_should_and_each_has_a_runbook_entry() {
    run("promtool test rules tests/deploy/alerts.yaml", "").exits(0);
    let read = |path: &str| fs::read_to_string(repository().join(path)).unwrap();
    let (alerts, runbook, cases) =
        (read("deploy/chart/monitoring/alerts.yaml"), read("docs/runbook.md"), read("tests/deploy/alerts.yaml"));
    for rule in alerts.split("- alert: ").skip(1) {
        let name = rule.lines().next().unwrap();
        assert!(rule.contains(&format!("docs/runbook.md#{}\n", name.to_lowercase())), "{name} links elsewhere");
        assert!(runbook.contains(&format!("\n## {name}\n")), "{name} has no entry");
        assert!(cases.contains(&format!("\"{name}\"")), "{name} fires in no test");
    }
}

#[test]
fn the_compose_file_is_valid_and_its_configuration_replicates() {
    let output = run("docker-compose --file deploy/compose/compose.yaml config --format json", "").exits(0);
    let services = output.stdout.parse::<Value>().unwrap()["services"].clone();
    let read = |name: &str| fs::read_to_string(repository().join("deploy/compose").join(name)).unwrap();
    let rig = Rig::with_kafka(&read("shop.sql"));
    let config = rig.folder().join("compose.toml");
    fs::write(&config, format!("name = '{}'\n{}", rig.name, read("walrace.toml"))).unwrap();
    let start = |service: &str, arguments: &[&str]| {
        let mut command = Command::new(binary());
        for (name, value) in services[service]["environment"].as_object().unwrap() {
            let addresses =
                [("KAFKA", rig.kafka.brokers.as_str()), ("PUB", rig.publisher.url()), ("SUB", rig.subscriber.url())];
            command.env(
                name,
                addresses.iter().find(|it| name.starts_with(it.0)).map_or(value.as_str().unwrap(), |it| it.1),
            );
        }
        Process::spawn(command.env("WALRACE_CONFIG", &config).env("WALRACE_LISTEN", "127.0.0.1:0").args(arguments), "")
    };
    let _running = ["capture", "apply"].map(|name| start(name, &[services[name]["command"][0].as_str().unwrap()]));
    start("apply", &["wait", "--timeout", "3m"]).finish().exits(0);
    start("apply", &["verify", "replica"]).finish().exits(0);
    assert_eq!(rig.subscriber.count("customers"), 100);
    for (service, other) in [("capture", "@subscriber"), ("apply", "@publisher")] {
        assert!(!services[service]["environment"].to_string().contains(other), "{service} has both logins");
    }
    assert_eq!(records(&rig.kafka, &format!("{}.public.customers", rig.name), 100).len(), 100);
    let (port, listeners) =
        (&services["kafka"]["ports"][0], &services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]);
    assert!(listeners.as_str().unwrap().contains(&format!("://127.0.0.1:{}", port["published"].as_str().unwrap())));
}
