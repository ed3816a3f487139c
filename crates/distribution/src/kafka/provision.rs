//! Creating topics, and reading and changing their settings.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use rdkafka::admin::{AlterConfig, ConfigSource, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::client::{REQUEST_TIMEOUT, discard};
use super::cluster::{Cluster, options};
use crate::{Error, blocking};

const LONGEST_NAME: usize = 249;
/// A controller limits the partitions of one request.
const TOPICS_AT_ONCE: usize = 50;

/// How to create a topic. `None` takes the broker's default.
pub struct Layout {
    pub partitions: Option<u16>,
    pub replication_factor: Option<u16>,
    pub settings: Vec<(Cow<'static, str>, String)>,
    /// Settings on which no promise rests. They are left out where a hosted cluster forbids them.
    pub tuning: Vec<(Cow<'static, str>, String)>,
}

/// A topic's settings, whether its own or the broker's defaults.
#[derive(Debug, Default)]
pub struct Settings {
    all: HashMap<String, String>,
    own: Vec<String>,
}

impl Layout {
    /// One partition that keeps each key's latest value.
    pub fn compacted(replication_factor: Option<u16>) -> Self {
        let settings = vec![("cleanup.policy".into(), "compact".to_owned())];
        // Only closed segments are compacted. Confluent Cloud allows none smaller.
        let tuning = vec![("segment.bytes".into(), (50 << 20).to_string())];
        Self { partitions: Some(1), replication_factor, settings, tuning }
    }

    /// One partition that keeps every record for `retention`, or for ever.
    pub fn expiring(replication_factor: Option<u16>, retention: Option<Duration>) -> Self {
        let millis = |time: Duration| time.as_millis().to_string();
        let settings = vec![
            ("retention.ms".into(), retention.map_or("-1".to_owned(), millis)),
            ("retention.bytes".into(), "-1".to_owned()),
            ("cleanup.policy".into(), "delete".to_owned()),
        ];
        let tuning = retention.map(|time| ("segment.ms".into(), millis(segment_time(time)))).into_iter().collect();
        Self { partitions: Some(1), replication_factor, settings, tuning }
    }
}

/// Retention deletes only whole segments, and by default one takes records for a week.
fn segment_time(retention: Duration) -> Duration {
    (retention / 4).clamp(Duration::from_secs(1), Duration::from_hours(24))
}

impl Settings {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all.get(name).map(String::as_str)
    }

    /// `None` for a negative one, which means no limit.
    pub fn number(&self, name: &str) -> Option<u64> {
        self.get(name)?.parse().ok()
    }

    /// The most that one batch of records may take.
    pub fn largest_message(&self) -> Option<usize> {
        self.number("max.message.bytes")?.try_into().ok()
    }

    pub fn require_policy(&self, topic: &str, wanted: &str) -> Result<(), Error> {
        match self.get("cleanup.policy").unwrap_or_default() {
            policy if policy == wanted => Ok(()),
            policy => Err(Error::Unfit {
                topic: topic.to_owned(),
                problem: format!("has cleanup.policy={policy}, which would lose records"),
                remedy: format!("kafka-configs.sh --alter --topic {topic} --add-config cleanup.policy={wanted}"),
            }),
        }
    }

    /// The `segment.ms` that an expiring topic should have, if with its own it keeps records far longer than it should.
    pub fn better_segment_time(&self) -> Option<u64> {
        let retention = self.number("retention.ms").filter(|_| self.get("cleanup.policy") != Some("compact"))?;
        let better = segment_time(Duration::from_millis(retention)).as_millis() as u64;
        (self.number("segment.ms")? > better.max(retention / 2)).then_some(better)
    }

    pub(super) fn is_own(&self, name: &str) -> bool {
        self.own.iter().any(|own| own == name)
    }
}

impl Cluster {
    /// Creates the topic unless it is there, and returns once it takes records. True if it was missing.
    pub async fn provide(&self, topic: &str, layout: &Layout) -> Result<bool, Error> {
        if self.has_topic(topic).await? {
            return Ok(false);
        }
        if let Some(refusal) = self.create(&[topic], layout, false).await?.pop() {
            return Err(refusal);
        }
        let (this, topic) = (self.clone(), topic.to_owned());
        blocking(move || this.await_leaders(&topic)).await.map(|()| true)
    }

    /// For a topic that is to be written. Fails for good if its name is illegal, or the ACLs deny it.
    pub async fn has_topic(&self, topic: &str) -> Result<bool, Error> {
        check_name(topic)?;
        match self.partitions_async(topic).await {
            Err(error) if error.is_denial() => Err(Error::Forbidden { topic: topic.to_owned() }),
            partitions => Ok(partitions?.is_some()),
        }
    }

    /// Why Kafka would refuse to create each of these topics. Creates none.
    pub async fn refusals(&self, topics: &[&str], layout: &Layout) -> Result<Vec<Error>, Error> {
        let mut refusals: Vec<_> = topics.iter().filter_map(|topic| check_name(topic).err()).collect();
        let legal: Vec<_> = topics.iter().copied().filter(|topic| check_name(topic).is_ok()).collect();
        for topics in legal.chunks(TOPICS_AT_ONCE) {
            refusals.extend(self.create(topics, layout, true).await?);
        }
        Ok(refusals)
    }

    /// `None` if the topic is missing, or the login may not see its settings: the client library does not say which.
    pub async fn settings(&self, topic: &str) -> Result<Option<Settings>, Error> {
        Ok(self.settings_of(&[topic]).await?.pop().flatten())
    }

    /// The same for several topics, in their order.
    pub async fn settings_of(&self, topics: &[&str]) -> Result<Vec<Option<Settings>>, Error> {
        let (admin, mut found) = (self.admin()?, Vec::new());
        for topics in topics.chunks(TOPICS_AT_ONCE) {
            let failed = |cause| self.failed(format!("read the settings of topic {}", topics[0]), cause);
            let wanted: Vec<_> = topics.iter().map(|topic| ResourceSpecifier::Topic(topic)).collect();
            for described in admin.describe_configs(&wanted, &options()).await.map_err(failed)? {
                let mut settings = Settings::default();
                for entry in described.map_err(|code| failed(KafkaError::AdminOp(code)))?.entries {
                    settings.own.extend((entry.source == ConfigSource::DynamicTopic).then(|| entry.name.clone()));
                    settings.all.extend(entry.value.map(|value| (entry.name, value)));
                }
                found.push(Some(settings).filter(|settings| !settings.all.is_empty()));
            }
        }
        discard(admin);
        Ok(found)
    }

    /// Asks for one setting to be changed. The client library drops a refusal, so only the settings show the outcome.
    pub(super) async fn alter(&self, topic: &str, present: &Settings, name: &str, value: &str) -> Result<(), Error> {
        // The request replaces all of the topic's own settings.
        let kept = present.own.iter().filter_map(|name| Some((name.as_str(), present.get(name)?)));
        let entries = kept.chain([(name, value)]).collect();
        let (admin, change) = (self.admin()?, AlterConfig { specifier: ResourceSpecifier::Topic(topic), entries });
        let altered = admin.alter_configs([&change], &options()).await;
        discard(admin);
        altered.map(drop).map_err(|cause| self.failed(format!("set {name} of topic {topic}"), cause))
    }

    /// Returns the refusals that no retry would mend.
    async fn create(&self, topics: &[&str], layout: &Layout, validate_only: bool) -> Result<Vec<Error>, Error> {
        use RDKafkaErrorCode::{InvalidConfig, InvalidRequest, PolicyViolation};
        let tuned = [&layout.settings[..], &layout.tuning].concat();
        let mut refused = self.request_topics(topics, layout, &tuned, validate_only).await?;
        let may_be_tuning = |code| matches!(code, InvalidConfig | InvalidRequest | PolicyViolation);
        if !layout.tuning.is_empty() && refused.iter().any(|(_, code)| may_be_tuning(*code)) {
            refused = self.request_topics(topics, layout, &layout.settings, validate_only).await?;
        }
        let mut refusals = Vec::new();
        for (topic, code) in refused {
            refusals.push(self.explain_refusal(topic, layout, code).await?);
        }
        Ok(refusals)
    }

    async fn request_topics(
        &self,
        topics: &[&str],
        layout: &Layout,
        settings: &[(Cow<'static, str>, String)],
        validate_only: bool,
    ) -> Result<Vec<(String, RDKafkaErrorCode)>, Error> {
        let [partitions, replicas] = [layout.partitions, layout.replication_factor].map(|it| it.map_or(-1, i32::from));
        let mut wanted = Vec::new();
        for topic in topics {
            let new = NewTopic::new(topic, partitions, TopicReplication::Fixed(replicas));
            wanted.push(settings.iter().fold(new, |new, (name, value)| new.set(name, value)));
        }
        let admin = self.admin()?;
        let answers = admin.create_topics(&wanted, &options().validate_only(validate_only)).await;
        discard(admin);
        let mut refused = Vec::new();
        for answer in answers.map_err(|cause| self.failed(format!("create topic {}", topics[0]), cause))? {
            match answer {
                Ok(topic) if !validate_only => tracing::info!(topic, "created topic"),
                Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
                Err(refusal) => refused.push(refusal),
            }
        }
        Ok(refused)
    }

    /// Fails if another try may succeed.
    async fn explain_refusal(&self, topic: String, layout: &Layout, code: RDKafkaErrorCode) -> Result<Error, Error> {
        use RDKafkaErrorCode as Code;
        let count = |count: Option<u16>| count.map_or("the broker's default".to_owned(), |count| count.to_string());
        let (cause, remedy) = match code {
            Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed => return Ok(Error::Forbidden { topic }),
            Code::InvalidTopic => {
                let this = self.clone();
                let topics = blocking(move || this.topics()).await?;
                let cause = match topics.iter().find(|other| collision_name(other) == collision_name(&topic)) {
                    Some(other) => format!("Kafka takes . and _ for the same, and has a topic {other}"),
                    None => "Kafka refuses its name".to_owned(),
                };
                (cause, RENAME)
            }
            Code::InvalidReplicationFactor | Code::InvalidReplicaAssignment => (
                format!("there are too few brokers for its replication factor, {}", count(layout.replication_factor)),
                "set a lower `replication_factor`, or start the missing brokers",
            ),
            Code::InvalidPartitions => {
                (format!("Kafka refuses its number of partitions, {}", count(layout.partitions)), "set `partitions`")
            }
            Code::PolicyViolation | Code::InvalidConfig | Code::InvalidRequest | Code::UnsupportedVersion => (
                format!("the cluster's rules forbid it: {code}"),
                "set a `replication_factor`, `partitions` and `topic_config` that the cluster allows, or have the topic created for you",
            ),
            _ => return Err(self.failed(format!("create topic {topic}"), KafkaError::AdminOp(code))),
        };
        Ok(Error::Unfit { topic, problem: format!("cannot be created: {cause}"), remedy: remedy.to_owned() })
    }

    /// A broker learns of a new topic a moment after the controller does, and leads its partitions later still. Until
    /// then it refuses records, and a refused first batch may cost the whole transaction.
    fn await_leaders(&self, topic: &str) -> Result<(), Error> {
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        loop {
            if let Some(count) = self.partitions(topic)? {
                return (0..count as i32).try_for_each(|partition| self.extent_of(topic, partition).map(drop));
            }
            if Instant::now() > deadline {
                let cause = KafkaError::AdminOp(RDKafkaErrorCode::OperationTimedOut);
                return Err(self.failed(format!("create topic {topic}"), cause));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

const RENAME: &str =
    "set another `name`; or for a Kafka subscriber, another `topic`, `server_name` or mapping `target`";

/// Kafka refuses a topic whose name differs from another only in `.` and `_`. Such names give the same result here.
pub fn collision_name(topic: &str) -> String {
    topic.replace('.', "_")
}

fn check_name(topic: &str) -> Result<(), Error> {
    let cause = match topic {
        "" | "." | ".." => "Kafka refuses its name".to_owned(),
        _ if topic.len() > LONGEST_NAME => format!("its name is longer than {LONGEST_NAME} characters"),
        _ => return Ok(()),
    };
    Err(Error::Unfit { topic: topic.to_owned(), problem: format!("cannot be created: {cause}"), remedy: RENAME.into() })
}
