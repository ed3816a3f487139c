//! A Kafka subscriber: one keyed topic for each table, in Debezium's format.
//!
//! Records and the position commit in one Kafka transaction, so a `read_committed` consumer sees each change once.
//! The clients block, so every call into them goes through `blocking`.

mod limits;
mod obstacles;
mod owners;
mod records;
mod registry;
mod state;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use foldhash::HashMap;
use tokio::task::block_in_place as blocking;
use walrace_distribution::Distribution;
use walrace_distribution::kafka::{self, Cluster, Layout, Membership};
use walrace_event::{Lsn, Problem};
use walrace_plan::{Capabilities, FeedId, TargetName};
use walrace_subscriber::{Connector, Subscriber};

use self::limits::AssumedLimit;
use self::records::OpenTopic;
pub use self::registry::Registry;
use self::state::Lease;

const PLACEHOLDERS: [&str; 3] = ["{server}", "{schema}", "{table}"];

/// A Kafka subscriber's settings.
#[derive(Clone)]
pub struct Topics {
    /// For messages.
    pub brokers: String,
    pub kafka: kafka::Kafka,
    /// With `{server}`, `{schema}` and `{table}`.
    pub template: String,
    /// For the topics that it creates. `None` takes the broker's default.
    pub partitions: Option<u16>,
    pub replication_factor: Option<u16>,
    pub format: walrace_debezium::Settings,
    pub truncates: bool,
    /// Only for Avro.
    pub registry: Option<Registry>,
    /// The first start copies nothing, and begins with the first commit at or after this.
    pub start_lsn: Option<Lsn>,
    pub assumed_limit: AssumedLimit,
}

pub struct Kafka {
    topics: Arc<Topics>,
    log: Distribution,
}

struct KafkaSubscriber {
    topics: Arc<Topics>,
    distribution: Distribution,
    cluster: Cluster,
    /// Its consumer group and transactional id, and how the names of its own topics start.
    name: String,
    lease: Option<Lease>,
    /// After `lease`, so that nothing is still being written when a standby learns that it may begin.
    membership: Option<Membership>,
    database: Option<String>,
    open_topics: HashMap<FeedId, OpenTopic>,
    /// The `max.message.bytes` of each topic that it writes, if the login may read that.
    limits: HashMap<String, Option<usize>>,
}

impl Kafka {
    pub fn new(topics: Arc<Topics>, log: Distribution) -> Self {
        Self { topics, log }
    }
}

impl fmt::Display for Kafka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.topics)
    }
}

#[async_trait]
impl Connector for Kafka {
    fn capabilities(&self) -> Capabilities {
        Capabilities::STREAM
    }

    async fn connect(&self, subscription: &str) -> Result<Box<dyn Subscriber>, Problem> {
        let name = format!("{subscription}.apply");
        Ok(Box::new(KafkaSubscriber {
            topics: self.topics.clone(),
            distribution: self.log.clone(),
            cluster: Cluster::new(&self.topics.kafka, &name)?,
            name,
            lease: None,
            membership: None,
            database: None,
            open_topics: HashMap::default(),
            limits: HashMap::default(),
        }))
    }
}

impl Topics {
    /// Whether the two give each table the same topic.
    pub fn are_the_same(&self, other: &Self) -> bool {
        let pattern = |topics: &Self| topics.template.replace(PLACEHOLDERS[0], &topics.format.server_name);
        self.brokers == other.brokers && pattern(self) == pattern(other)
    }

    /// Its error says what is wrong with the text.
    pub fn parse_template(text: &str) -> Result<String, String> {
        let rest = PLACEHOLDERS.iter().fold(text.to_owned(), |rest, placeholder| rest.replace(placeholder, "_"));
        if rest.is_empty() || !rest.chars().all(is_legal) {
            return Err(format!("expected ASCII letters, digits, . _ - and any of {}", PLACEHOLDERS.join(" ")));
        }
        Ok(text.to_owned())
    }

    /// As in Debezium, a character that Kafka refuses becomes an underscore.
    fn name(&self, table: &TargetName) -> String {
        let names = PLACEHOLDERS.iter().zip([&self.format.server_name, &table.schema, &table.name]);
        names.fold(self.template.clone(), |topic, (from, to)| topic.replace(from, &to.replace(|c| !is_legal(c), "_")))
    }

    /// Of a table's topic.
    fn layout(&self) -> Layout {
        let Self { partitions, replication_factor, .. } = *self;
        Layout { partitions, replication_factor, settings: Vec::new(), tuning: Vec::new() }
    }
}

/// Leaves out the properties and the registry, which hold passwords.
impl fmt::Debug for Topics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kafka://{}", self.brokers)
    }
}

fn is_legal(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || ".-_".contains(letter)
}
