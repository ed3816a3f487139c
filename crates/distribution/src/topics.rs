//! The four topics: their names, creation, checks and removal.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, ConfigResource, ResourceSpecifier};
use rdkafka::error::KafkaError;

use crate::client::{Context, REQUEST_TIMEOUT, discard};
use crate::cluster::options;
use crate::error::is_unknown_topic;
use crate::{Cluster, Error, Extent, Kafka, Layout, blocking, names};

/// Larger messages would gain no speed, and would need a consumer to raise its own limits.
pub(crate) const LARGEST_MESSAGE: usize = 1_000_000;
const SMALLEST_MESSAGE_LIMIT: usize = 16 << 10;
/// In the order of `Topic::ALL`.
const SUFFIXES: [&str; 4] = ["", ".snapshots", ".state", ".control"];

/// One publication's topics on one cluster. Clones share a connection.
#[derive(Clone)]
pub struct Distribution(Arc<Shared>);

struct Shared {
    cluster: Cluster,
    publication: String,
    slot: String,
    topics: [String; 4],
    settings: TopicSettings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Log,
    Snapshots,
    State,
    Control,
}

#[derive(Clone, Debug)]
pub struct TopicSettings {
    pub create: bool,
    /// `None` takes the broker's default.
    pub replication_factor: Option<u16>,
    /// `None` keeps the log for ever.
    pub retention: Option<Duration>,
    pub snapshot_retention: Duration,
}

impl Topic {
    pub const ALL: [Self; 4] = [Self::Log, Self::Snapshots, Self::State, Self::Control];

    fn cleanup_policy(self) -> &'static str {
        if self == Self::State { "compact" } else { "delete" }
    }
}

impl Cluster {
    /// Whether it is one of any publication's four topics, as shown by the other three. Blocks.
    pub fn is_reserved(&self, topic: &str) -> Result<bool, Error> {
        'logs: for log in SUFFIXES.iter().filter_map(|suffix| topic.strip_suffix(suffix)) {
            for suffix in SUFFIXES {
                match self.partitions(&format!("{log}{suffix}")) {
                    Ok(Some(_)) => {}
                    // A login that may not see a publication's topics cannot write to them either.
                    Err(error) if !error.is_denial() => return Err(error),
                    _ => continue 'logs,
                }
            }
            return Ok(true);
        }
        Ok(false)
    }
}

impl Distribution {
    /// Does not wait for the cluster.
    pub fn new(kafka: &Kafka, name: &str, publication: &str, settings: TopicSettings) -> Result<Self, Error> {
        let log = names::log_topic(name, publication);
        Ok(Self(Arc::new(Shared {
            cluster: Cluster::new(kafka, &log)?,
            publication: publication.to_owned(),
            slot: names::slot(name, publication),
            topics: SUFFIXES.map(|suffix| format!("{log}{suffix}")),
            settings,
        })))
    }

    pub fn publication(&self) -> &str {
        &self.0.publication
    }

    /// The name of the replication slot that feeds these topics.
    pub fn slot(&self) -> &str {
        &self.0.slot
    }

    pub fn topic(&self, topic: Topic) -> &str {
        &self.0.topics[topic as usize]
    }

    pub fn transactional_id(&self) -> String {
        format!("{}.capture", self.topic(Topic::Log))
    }

    /// The consumer group that readers name. They assign their own partition and never join it.
    pub fn group(&self) -> &str {
        self.cluster().group()
    }

    pub(crate) fn kafka(&self) -> &Kafka {
        self.cluster().kafka()
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        &self.0.cluster
    }

    /// Creates the topics that are missing, and checks them all. Returns the size of the largest message they take.
    pub async fn prepare(&self) -> Result<usize, Error> {
        let mut largest = LARGEST_MESSAGE;
        let admin = self.cluster().admin()?;
        for topic in Topic::ALL {
            if self.partitions(topic).await?.is_none() {
                self.create(topic).await?;
            }
        }
        for topic in Topic::ALL {
            // Another instance may have created it, and brokers learn of that one by one.
            let deadline = Instant::now() + REQUEST_TIMEOUT;
            let limit = loop {
                match self.check_with(&admin, topic).await {
                    Err(Error::NoTopic { .. } | Error::Undescribed { .. }) if Instant::now() < deadline => {}
                    checked => break checked?,
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            };
            largest = largest.min(limit);
        }
        discard(admin);
        // Compression makes random bytes slightly larger, and the broker measures after it.
        Ok(largest - largest / 16)
    }

    /// Fails unless the topic exists and would keep every record, in order. Changes nothing.
    pub async fn check(&self, topic: Topic) -> Result<(), Error> {
        self.check_with(&self.cluster().admin()?, topic).await.map(drop)
    }

    /// A topic setting's value, whether its own or the broker's default.
    pub async fn setting(&self, topic: Topic, name: &str) -> Result<Option<String>, Error> {
        Ok(self.describe(&self.cluster().admin()?, topic).await?.get(name).and_then(|entry| entry.value.clone()))
    }

    /// The shell command that creates the topic as Walrace would.
    pub fn create_command(&self, topic: Topic) -> String {
        let configs = self.configs(topic).into_iter().map(|(name, value)| format!(" --config {name}={value}"));
        let replicas = self.0.settings.replication_factor.map(|count| format!(" --replication-factor {count}"));
        let options: String = replicas.into_iter().chain(configs).collect();
        format!("kafka-topics.sh --create --topic {} --partitions 1{options}", self.topic(topic))
    }

    /// Deletes the topics, unless they are managed elsewhere. Returns the names of those that it deleted.
    pub async fn delete(&self) -> Result<Vec<String>, Error> {
        if !self.creates_topics() {
            return Ok(Vec::new());
        }
        self.cluster().delete(&Topic::ALL.map(|topic| self.topic(topic))).await
    }

    pub fn creates_topics(&self) -> bool {
        self.0.settings.create
    }

    pub async fn extent(&self, topic: Topic) -> Result<Extent, Error> {
        let this = self.clone();
        blocking(move || this.cluster().extent(this.topic(topic))).await
    }

    async fn partitions(&self, topic: Topic) -> Result<Option<usize>, Error> {
        self.cluster().partitions_async(self.topic(topic)).await
    }

    async fn create(&self, topic: Topic) -> Result<(), Error> {
        if !self.creates_topics() {
            let problem = "does not exist, and kafka.topics.create is off";
            return Err(self.unfit(topic, problem, self.create_command(topic)));
        }
        let (replication_factor, settings) = (self.0.settings.replication_factor, self.configs(topic));
        self.cluster().provide(self.topic(topic), &Layout { partitions: Some(1), replication_factor, settings }).await
    }

    fn configs(&self, topic: Topic) -> Vec<(&'static str, String)> {
        let retention = |time: Option<Duration>| {
            let time = time.map_or("-1".to_owned(), |time| time.as_millis().to_string());
            vec![("retention.ms", time), ("retention.bytes", "-1".to_owned())]
        };
        let mut configs = match topic {
            Topic::Log => retention(self.0.settings.retention),
            Topic::Snapshots => retention(Some(self.0.settings.snapshot_retention)),
            Topic::Control => retention(Some(Duration::from_hours(1))),
            // Capture reads all of it at each start, and only closed segments are compacted.
            Topic::State => vec![("segment.bytes", (4 << 20).to_string())],
        };
        configs.push(("cleanup.policy", topic.cleanup_policy().to_owned()));
        configs
    }

    async fn check_with(&self, admin: &AdminClient<Context>, topic: Topic) -> Result<usize, Error> {
        let name = self.topic(topic);
        match self.partitions(topic).await? {
            None => return Err(Error::NoTopic { topic: name.to_owned() }),
            Some(1) => {}
            Some(count) => {
                let problem = format!("has {count} partitions, and only one keeps records in order");
                return Err(self.unfit(topic, problem, format!("delete it, then {}", self.create_command(topic))));
            }
        }
        // The client library drops a refusal, and gives no settings, as for a topic that is not there.
        let settings = self.describe(admin, topic).await.map_err(|error| match error {
            Error::NoTopic { topic } => Error::Undescribed { topic },
            other => other,
        })?;
        let setting = |name| settings.get(name).and_then(|entry| entry.value.as_deref()).unwrap_or_default();
        let alter = |to: String| format!("kafka-configs.sh --alter --topic {name} --add-config {to}");
        let (policy, wanted) = (setting("cleanup.policy"), topic.cleanup_policy());
        if policy != wanted {
            let problem = format!("has cleanup.policy={policy}, which would lose records");
            return Err(self.unfit(topic, problem, alter(format!("cleanup.policy={wanted}"))));
        }
        let largest = setting("max.message.bytes").parse().unwrap_or(LARGEST_MESSAGE);
        if largest < SMALLEST_MESSAGE_LIMIT {
            let problem = format!("takes messages of only {largest} bytes");
            return Err(self.unfit(topic, problem, alter(format!("max.message.bytes={LARGEST_MESSAGE}"))));
        }
        Ok(largest)
    }

    async fn describe(&self, admin: &AdminClient<Context>, topic: Topic) -> Result<ConfigResource, Error> {
        let name = self.topic(topic);
        let failed = |cause| self.cluster().failed(format!("read the settings of topic {name}"), cause);
        match admin.describe_configs([&ResourceSpecifier::Topic(name)], &options()).await.map_err(failed)?.pop() {
            Some(Ok(settings)) if !settings.entries.is_empty() => Ok(settings),
            Some(Err(code)) if !is_unknown_topic(Some(code)) => Err(failed(KafkaError::AdminOp(code))),
            _ => Err(Error::NoTopic { topic: name.to_owned() }),
        }
    }

    fn unfit(&self, topic: Topic, problem: impl Into<String>, remedy: String) -> Error {
        Error::Unfit { topic: self.topic(topic).to_owned(), problem: problem.into(), remedy }
    }
}
