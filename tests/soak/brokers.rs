//! Three Kafka nodes, which all sites share. Each site reaches them through proxies of its own.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{array, fs};

use tempfile::TempDir;
use walrace_tests::{Kafka, Process, Proxy, eventually, free_port};

const SETTINGS: &str = "
    process.roles=broker,controller
    controller.listener.names=CONTROLLER
    inter.broker.listener.name=PLAINTEXT
    auto.create.topics.enable=false
    default.replication.factor=3
    min.insync.replicas=2
    offsets.topic.num.partitions=3
    transaction.state.log.num.partitions=3
    group.initial.rebalance.delay.ms=0
    log.segment.delete.delay.ms=1000
    log.initial.task.delay.ms=1000
    log.index.size.max.bytes=1048576";

pub(crate) struct Brokers {
    /// For the checker, which no proxy's fault should reach.
    pub(crate) direct: Kafka,
    /// For each site.
    pub(crate) proxies: Vec<[Proxy; 3]>,
    nodes: Mutex<[Node; 3]>,
    _folder: TempDir,
}

pub(crate) struct Node {
    settings: PathBuf,
    process: Option<Process>,
}

impl Brokers {
    pub(crate) fn start(sites: usize) -> Self {
        let (folder, ports) = (TempDir::new().unwrap(), || [(); 3].map(|()| free_port()));
        let (plain, controllers, targets) = (ports(), ports(), (0..sites).map(|_| ports()).collect::<Vec<_>>());
        let proxies: Vec<_> = targets.iter().map(|ports| ports.map(Proxy::start)).collect();
        let voters: [_; 3] = array::from_fn(|id| format!("{id}@127.0.0.1:{}", controllers[id]));
        let mut nodes: [_; 3] = array::from_fn(|id| {
            let mut listeners = vec![("PLAINTEXT".to_owned(), plain[id], plain[id])];
            listeners.push(("CONTROLLER".to_owned(), controllers[id], controllers[id]));
            listeners.extend((0..sites).map(|site| (format!("SITE{site}"), targets[site][id], proxies[site][id].port)));
            let list =
                |item: fn(&(String, u16, u16)) -> String| listeners.iter().map(item).collect::<Vec<_>>().join(",");
            let text = format!(
                "{SETTINGS}
                 node.id={id}
                 log.dirs={}/{id}
                 controller.quorum.voters={}
                 listeners={}
                 advertised.listeners={}
                 listener.security.protocol.map={}",
                folder.path().display(),
                voters.join(","),
                list(|(name, port, _)| format!("{name}://127.0.0.1:{port}")),
                list(|(name, _, port)| format!("{name}://127.0.0.1:{port}")),
                list(|(name, ..)| format!("{name}:PLAINTEXT")),
            );
            let settings = folder.path().join(format!("{id}.properties"));
            fs::write(&settings, text).unwrap();
            Kafka::tool(&format!(
                "kafka-storage.sh format --cluster-id walrace_soak_cluster_A --config {}",
                settings.display()
            ));
            Node { settings, process: None }
        });
        revive(&mut nodes);
        Self { direct: Kafka::new(addresses(plain)), proxies, nodes: Mutex::new(nodes), _folder: folder }
    }

    pub(crate) fn addresses(&self, site: usize) -> String {
        addresses(self.proxies[site].each_ref().map(|proxy| proxy.port))
    }

    /// The cluster outlives the loss of one node at a time, so sites take turns to cause one.
    pub(crate) fn take_turn(&self) -> Turn<'_> {
        let nodes = self.nodes.lock().unwrap_or_else(PoisonError::into_inner);
        eventually("every replica is in sync", || self.direct.is_fully_replicated());
        Turn(nodes)
    }
}

/// Its end brings back the node that was killed.
pub(crate) struct Turn<'a>(MutexGuard<'a, [Node; 3]>);

impl Turn<'_> {
    pub(crate) fn kill(&mut self, node: usize) {
        self.0[node].process = None;
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        revive(&mut self.0);
    }
}

fn revive(nodes: &mut [Node; 3]) {
    for Node { settings, process } in nodes.iter_mut() {
        process.get_or_insert_with(|| Kafka::start_tool(&format!("kafka-server-start.sh {}", settings.display())));
    }
    // A second panic would end the program without its clean-up.
    for process in nodes.iter().flat_map(|node| &node.process).filter(|_| !std::thread::panicking()) {
        eventually("the broker serves", || {
            assert!(process.is_running(), "{}", process.finish());
            process.stdout().contains("Kafka Server started") || process.stderr().contains("Kafka Server started")
        });
    }
}

fn addresses(ports: [u16; 3]) -> String {
    ports.map(|port| format!("127.0.0.1:{port}")).join(",")
}
