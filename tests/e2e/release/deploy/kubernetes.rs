//! A real API server, and as much of a kubelet as runs a pod's command with its files and variables.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tempfile::TempDir;
use walrace_tests::{Output, Process, Response, binary, eventually, free_port, get, listening_port};

use super::{run, tool};

pub(super) struct ControlPlane {
    servers: [Process; 2],
    folder: TempDir,
}

pub(super) struct Pod {
    pub(super) process: Process,
    container: Value,
    folder: PathBuf,
}

impl ControlPlane {
    pub(super) fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let (at, token) = (folder.path().display(), format!("{:032x}", fastrand::u128(..)));
        let [store, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let port = free_port();
        run(&format!("openssl genrsa -out {at}/signing.key 2048"), "").exits(0);
        fs::write(folder.path().join("tokens"), format!("{token},test,1,system:masters\n")).unwrap();
        let server = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": "apiserver.crt"});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "data"}}],
        });
        fs::write(folder.path().join("kubeconfig"), config.to_string()).unwrap();

        let servers = [
            format!(
                "etcd --data-dir {at}/etcd --listen-client-urls {store} --advertise-client-urls {store} --listen-peer-urls {peer}"
            ),
            format!(
                "kube-apiserver --etcd-servers {store} --cert-dir {at} --bind-address 127.0.0.1 --secure-port {port}
                 --advertise-address 127.0.0.1 --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24
                 --token-auth-file {at}/tokens --authorization-mode RBAC --service-account-issuer test
                 --service-account-key-file {at}/signing.key --service-account-signing-key-file {at}/signing.key"
            ),
        ];
        let plane = Self { servers: servers.map(|line| Process::spawn(&mut tool(&line), "")), folder };
        eventually("the API server is ready", || {
            plane.servers.iter().for_each(|server| assert!(server.is_running(), "{}", server.finish()));
            std::thread::sleep(Duration::from_millis(500));
            plane.kubectl("get --raw /readyz", "").status.success()
        });
        plane.apply(include_str!("../../../deploy/cluster.yaml")).exits(0);
        plane.kubectl("wait --for condition=established --all crd --timeout 2m", "").exits(0);
        plane
    }

    pub(super) fn helm(&self, line: &str, input: &str) -> Output {
        self.client("helm", line, input)
    }

    pub(super) fn apply(&self, manifest: &str) -> Output {
        self.kubectl("apply --warnings-as-errors --filename -", manifest)
    }

    pub(super) fn get(&self, what: &str) -> Value {
        self.kubectl(&format!("get {what} --output json"), "").exits(0).stdout.parse().unwrap()
    }

    /// Pod security is enforced on pods, and only warned of on Deployments.
    pub(super) fn create_pod(&self, name: &str, template: &Value) -> Output {
        let mut pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"], "spec": template["spec"]});
        pod["metadata"]["name"] = json!(name);
        self.apply(&pod.to_string())
    }

    pub(super) fn start_pods(&self, deployment: &Value) -> Vec<Pod> {
        let (name, template) = (deployment["metadata"]["name"].as_str().unwrap(), &deployment["spec"]["template"]);
        self.create_pod(name, template).exits(0);
        let (container, folder) = (&template["spec"]["containers"][0], self.folder.path().join(name));
        assert_eq!(container["command"], json!(["walrace"]));
        self.project_files(deployment);
        let arguments: Vec<_> = items(&container["args"]).map(|word| word.as_str().unwrap()).collect();
        let start = |_| Pod {
            process: launch(container, &folder, &arguments),
            container: container.clone(),
            folder: folder.clone(),
        };
        (0..deployment["spec"]["replicas"].as_u64().unwrap()).map(start).collect()
    }

    /// Does what a kubelet does with the volume in which the pods work, at their start and after a change.
    pub(super) fn project_files(&self, deployment: &Value) {
        let (pod, name) = (&deployment["spec"]["template"]["spec"], deployment["metadata"]["name"].as_str().unwrap());
        let (container, folder) = (&pod["containers"][0], self.folder.path().join(name));
        let mount = items(&container["volumeMounts"]).find(|mount| mount["mountPath"] == container["workingDir"]);
        let volume = items(&pod["volumes"]).find(|volume| volume["name"] == mount.unwrap()["name"]);
        fs::create_dir_all(&folder).unwrap();
        for source in items(&volume.unwrap()["projected"]["sources"]) {
            let (kind, source) = source.as_object().unwrap().iter().next().unwrap();
            let stored = self.get(&format!("{kind} {}", source["name"].as_str().unwrap()));
            for (key, value) in stored["data"].as_object().unwrap() {
                let renamed = source["items"].as_array().map(|it| it.iter().find(|item| item["key"] == *key).unwrap());
                let (file, text) = (renamed.map_or(&**key, |it| it["path"].as_str().unwrap()), value.as_str().unwrap());
                let bytes = if kind == "secret" { STANDARD.decode(text).unwrap() } else { text.into() };
                fs::write(folder.join("..draft"), bytes).unwrap();
                fs::rename(folder.join("..draft"), folder.join(file)).unwrap();
            }
        }
    }

    fn kubectl(&self, line: &str, input: &str) -> Output {
        self.client("kubectl", line, input)
    }

    fn client(&self, program: &str, line: &str, input: &str) -> Output {
        let (mut command, folder) = (tool(&format!("{program} {line}")), self.folder.path());
        command.env("KUBECONFIG", folder.join("kubeconfig")).env("KUBECACHEDIR", folder.join("cache"));
        Process::spawn(&mut command, input).finish()
    }
}

impl Pod {
    pub(super) fn port(&self) -> u16 {
        eventually("the pod listens", || {
            assert!(self.process.is_running(), "{}", self.process.finish());
            listening_port(self.process.pid()).is_some()
        });
        listening_port(self.process.pid()).unwrap()
    }

    pub(super) fn get(&self, path: &str) -> Response {
        get(self.port(), path)
    }

    pub(super) fn passes_probes(&self) -> bool {
        let path = |probe: &str| self.container[probe]["httpGet"]["path"].as_str().unwrap();
        ["livenessProbe", "readinessProbe"].iter().all(|probe| self.get(path(probe)).status == 200)
    }

    pub(super) fn exec(&self, line: &str) -> Output {
        launch(&self.container, &self.folder, &line.split(' ').collect::<Vec<_>>()).finish()
    }
}

fn launch(container: &Value, folder: &Path, arguments: &[&str]) -> Process {
    // These pods share one network, and so cannot share a port.
    let port = format!(":{}", container["ports"][0]["containerPort"]);
    let variable =
        |it: &Value| (it["name"].as_str().unwrap().to_owned(), it["value"].as_str().unwrap().replace(&port, ":0"));
    let mut command = Command::new(binary());
    Process::spawn(
        command.args(arguments).current_dir(folder).env_clear().envs(items(&container["env"]).map(variable)),
        "",
    )
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().unwrap().iter()
}
