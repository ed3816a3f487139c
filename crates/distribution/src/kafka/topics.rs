//! Creating and checking a publication's four topics.

use std::time::{Duration, Instant};

use super::KafkaStore;
use super::client::REQUEST_TIMEOUT;
use super::cluster::Cluster;
use super::provision::{Layout, Settings};
use crate::error::Error;
use crate::names::{SUFFIXES, Topic};
use crate::store::LARGEST_MESSAGE;

const SMALLEST_MESSAGE_LIMIT: usize = 16 << 10;

#[derive(Clone, Debug)]
pub struct TopicSettings {
    pub create: bool,
    /// `None` takes the broker's default.
    pub replication_factor: Option<u16>,
    /// `None` keeps the log for ever.
    pub retention: Option<Duration>,
    pub snapshot_retention: Duration,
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

impl KafkaStore {
    /// Returns the size of the largest message that they all take.
    pub(super) async fn provide_all(&self) -> Result<usize, Error> {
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
            // A `segment.ms` that was set on the topic itself is left alone.
            if self.settings.create
                && !settings.is_own("segment.ms")
                && let Some(better) = settings.better_segment_time()
                && let Err(error) =
                    self.cluster.alter(self.topic(topic), settings, "segment.ms", &better.to_string()).await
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
        Ok(self.cluster.refusals(&[self.topic(topic)], &self.layout(topic)).await?.pop())
    }

    /// The shell command that creates the topic as Walrace would.
    pub fn create_command(&self, topic: Topic) -> String {
        let Layout { settings, tuning, .. } = self.layout(topic);
        let configs = settings.into_iter().chain(tuning).map(|(name, value)| format!(" --config {name}={value}"));
        let replicas = self.settings.replication_factor.map(|count| format!(" --replication-factor {count}"));
        let options: String = replicas.into_iter().chain(configs).collect();
        format!("kafka-topics.sh --create --topic {} --partitions 1{options}", self.topic(topic))
    }

    fn topic(&self, topic: Topic) -> &str {
        &self.topics[topic]
    }

    async fn partitions(&self, topic: Topic) -> Result<Option<usize>, Error> {
        self.cluster.partitions_async(self.topic(topic)).await
    }

    async fn provide(&self, topic: Topic) -> Result<(), Error> {
        if self.partitions(topic).await?.is_some() {
            return Ok(());
        }
        if !self.settings.create {
            let problem = "does not exist, and kafka.topics.create is off";
            return Err(self.unfit(topic, problem, self.create_command(topic)));
        }
        self.cluster.provide(self.topic(topic), &self.layout(topic)).await.map(drop)
    }

    fn layout(&self, topic: Topic) -> Layout {
        let replication_factor = self.settings.replication_factor;
        let retention = match topic {
            Topic::Log => self.settings.retention,
            Topic::Snapshots => Some(self.settings.snapshot_retention),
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
        let described = self.cluster.settings_of(&names).await?;
        topics.iter().zip(described).map(|(topic, settings)| self.check_settings(*topic, settings)).collect()
    }

    fn check_settings(&self, topic: Topic, settings: Option<Settings>) -> Result<Settings, Error> {
        let name = self.topic(topic);
        let settings = settings.ok_or_else(|| Error::Undescribed { topic: name.to_owned() })?;
        settings.require_policy(name, if topic == Topic::State { "compact" } else { "delete" })?;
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
