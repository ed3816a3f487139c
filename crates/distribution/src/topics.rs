//! The four topics: their names, creation, checks and removal.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::client::REQUEST_TIMEOUT;
use crate::provision::segment_time;
use crate::{Cluster, Error, Extent, Kafka, Layout, Settings, blocking, names};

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

    /// The `segment.ms` that the topic should have, if with its own it keeps records far longer than it is meant to.
    pub fn better_segment_time(self, settings: &Settings) -> Option<u64> {
        let retention = settings.number("retention.ms").filter(|_| self != Self::State)?;
        let better = segment_time(Duration::from_millis(retention)).as_millis() as u64;
        (settings.number("segment.ms")? > better.max(retention / 2)).then_some(better)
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
        for topic in Topic::ALL {
            self.provide(topic).await?;
        }
        // Another instance may have created them, and brokers learn of that one by one.
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        let all = loop {
            match self.check_all(&Topic::ALL).await {
                Err(Error::NoTopic { .. } | Error::Undescribed { .. }) if Instant::now() < deadline => {}
                checked => break checked?,
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        };
        for (topic, settings) in Topic::ALL.into_iter().zip(&all) {
            largest = largest.min(settings.largest_message().unwrap_or(LARGEST_MESSAGE));
            // A value that someone chose stays.
            if self.creates_topics()
                && !settings.is_own("segment.ms")
                && let Some(better) = topic.better_segment_time(settings)
                && let Err(error) =
                    self.cluster().alter(self.topic(topic), settings, "segment.ms", &better.to_string()).await
            {
                tracing::debug!("{error}");
            }
        }
        // Compression makes random bytes slightly larger, and the broker measures after it.
        Ok(largest - largest / 16)
    }

    /// Fails unless the topic exists and would keep every record, in order. Changes nothing.
    pub async fn check(&self, topic: Topic) -> Result<Settings, Error> {
        Ok(self.check_all(&[topic]).await?.pop().unwrap_or_default())
    }

    /// Why Kafka would refuse to create the topic. Changes nothing.
    pub async fn refusal(&self, topic: Topic) -> Result<Option<Error>, Error> {
        Ok(self.cluster().refusals(&[self.topic(topic)], &self.layout(topic)).await?.pop())
    }

    /// A topic setting's value, whether its own or the broker's default.
    pub async fn setting(&self, topic: Topic, name: &str) -> Result<Option<String>, Error> {
        let missing = || Error::NoTopic { topic: self.topic(topic).to_owned() };
        Ok(self.cluster().settings(self.topic(topic)).await?.ok_or_else(missing)?.get(name).map(str::to_owned))
    }

    /// The shell command that creates the topic as Walrace would.
    pub fn create_command(&self, topic: Topic) -> String {
        let Layout { settings, tuning, .. } = self.layout(topic);
        let configs = settings.into_iter().chain(tuning).map(|(name, value)| format!(" --config {name}={value}"));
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

    async fn provide(&self, topic: Topic) -> Result<(), Error> {
        if self.partitions(topic).await?.is_some() {
            return Ok(());
        }
        if !self.creates_topics() {
            let problem = "does not exist, and kafka.topics.create is off";
            return Err(self.unfit(topic, problem, self.create_command(topic)));
        }
        self.cluster().provide(self.topic(topic), &self.layout(topic)).await.map(drop)
    }

    fn layout(&self, topic: Topic) -> Layout {
        let replication_factor = self.0.settings.replication_factor;
        let retention = match topic {
            Topic::Log => self.0.settings.retention,
            Topic::Snapshots => Some(self.0.settings.snapshot_retention),
            Topic::Control => Some(Duration::from_hours(1)),
            Topic::State => return Layout::compacted(replication_factor),
        };
        Layout::expiring(replication_factor, retention)
    }

    async fn check_all(&self, topics: &[Topic]) -> Result<Vec<Settings>, Error> {
        for &topic in topics {
            match self.partitions(topic).await? {
                None => return Err(Error::NoTopic { topic: self.topic(topic).to_owned() }),
                Some(1) => {}
                Some(count) => {
                    let problem = format!("has {count} partitions, and only one keeps records in order");
                    return Err(self.unfit(topic, problem, format!("delete it, then {}", self.create_command(topic))));
                }
            }
        }
        let names: Vec<_> = topics.iter().map(|topic| self.topic(*topic)).collect();
        let described = self.cluster().settings_of(&names).await?;
        topics.iter().zip(described).map(|(topic, settings)| self.check_settings(*topic, settings)).collect()
    }

    fn check_settings(&self, topic: Topic, settings: Option<Settings>) -> Result<Settings, Error> {
        let name = self.topic(topic);
        let settings = settings.ok_or_else(|| Error::Undescribed { topic: name.to_owned() })?;
        settings.require_policy(name, topic.cleanup_policy())?;
        if let Some(largest) = settings.largest_message().filter(|largest| *largest < SMALLEST_MESSAGE_LIMIT) {
            let remedy =
                format!("kafka-configs.sh --alter --topic {name} --add-config max.message.bytes={LARGEST_MESSAGE}");
            return Err(self.unfit(topic, format!("takes messages of only {largest} bytes"), remedy));
        }
        Ok(settings)
    }

    fn unfit(&self, topic: Topic, problem: impl Into<String>, remedy: String) -> Error {
        Error::Unfit { topic: self.topic(topic).to_owned(), problem: problem.into(), remedy }
    }
}
