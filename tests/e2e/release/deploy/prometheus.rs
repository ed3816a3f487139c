//! A real Prometheus that scrapes running services.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;
use walrace_tests::{Process, eventually, free_port, get};

use super::tool;

pub(super) struct Prometheus {
    port: u16,
    job: String,
    _process: Process,
    _folder: TempDir,
}

impl Prometheus {
    pub(super) fn start(job: &str, ports: impl Iterator<Item = u16>, rules: &Value) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let targets: Vec<_> = ports.map(|port| format!("127.0.0.1:{port}")).collect();
        let config = json!({
            "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [{"job_name": job, "static_configs": [{"targets": targets}]}],
        });
        fs::write(folder.path().join("prometheus.yaml"), config.to_string()).unwrap();
        fs::write(folder.path().join("rules.yaml"), rules.to_string()).unwrap();
        let line = format!(
            "prometheus --config.file prometheus.yaml --storage.tsdb.path data --web.listen-address 127.0.0.1:{port}"
        );
        let process = Process::spawn(tool(&line).current_dir(folder.path()), "");
        eventually("Prometheus is ready", || {
            assert!(process.is_running(), "{}", process.finish());
            process.stderr().contains("Server is ready")
        });
        Self { port, job: job.to_owned(), _process: process, _folder: folder }
    }

    /// Every query of the dashboard comes to have a number for an answer.
    pub(super) fn assert_fills(&self, dashboard: &Value) {
        let targets = dashboard["panels"].as_array().unwrap().iter().filter_map(|panel| panel["targets"].as_array());
        let queries: Vec<_> = targets.flatten().map(|target| target["expr"].as_str().unwrap()).collect();
        assert!(queries.len() > 20);
        for query in queries.into_iter().chain(["walrace_build_info"]) {
            let query = query.replace("$job", &self.job).replace("$__rate_interval", "1m");
            eventually(&format!("there is data for {query}"), || {
                self.query(&query).iter().any(|value| !value.is_nan())
            });
        }
    }

    pub(super) fn is_calm(&self) -> bool {
        let groups = self.api("rules")["groups"].clone();
        groups[0]["rules"].as_array().unwrap().iter().all(|rule| rule["health"] == "ok" && rule["state"] == "inactive")
    }

    fn query(&self, query: &str) -> Vec<f64> {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let samples = self.api(&format!("query?query={encoded}"))["result"].clone();
        samples.as_array().unwrap().iter().map(|sample| sample["value"][1].as_str().unwrap().parse().unwrap()).collect()
    }

    fn api(&self, path: &str) -> Value {
        let response = get(self.port, &format!("/api/v1/{path}"));
        assert_eq!(response.status, 200, "{}", response.body);
        response.body.parse::<Value>().unwrap()["data"].take()
    }
}
