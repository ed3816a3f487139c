//! A Kafka subscriber's settings, and the names of its topics.

use std::fmt;
use std::time::Duration;

use walrace_debezium::{NoticeKind, OutboxSettings};
use walrace_distribution::kafka::{self, Layout};
use walrace_event::{Lsn, Problem};
use walrace_plan::{Relay, TargetName};

use super::Registry;
use super::limits::AssumedLimit;

const PLACEHOLDERS: [&str; 3] = ["{server}", "{schema}", "{table}"];
const OUTBOX_PLACEHOLDERS: [&str; 2] = ["{server}", "{route}"];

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
    pub topic_config: Vec<(String, String)>,
    pub format: walrace_debezium::Settings,
    pub truncates: bool,
    /// The user vouches that no two rows of a topic ever have the same key.
    pub disjoint_keys: bool,
    /// A compacted topic takes the placeholder for a large value that an update left alone.
    pub placeholders: bool,
    pub outbox: Option<OutboxTopics>,
    pub messages: bool,
    pub transactions: bool,
    pub heartbeat: Option<Duration>,
    /// With `{server}`.
    pub heartbeat_template: String,
    /// Only for Avro.
    pub registry: Option<Registry>,
    /// The first start copies nothing, and begins with the first commit at or after this.
    pub start_lsn: Option<Lsn>,
    pub assumed_limit: AssumedLimit,
}

#[derive(Clone)]
pub struct OutboxTopics {
    /// The published table, or a partitioned one above it.
    pub table: TargetName,
    /// With `{server}` and `{route}`.
    pub template: String,
    pub settings: OutboxSettings,
}

impl OutboxTopics {
    /// Its error says what is wrong with the text.
    pub fn parse_template(text: &str) -> Result<String, String> {
        parse_template(text, &OUTBOX_PLACEHOLDERS)
    }

    pub(super) fn topic(&self, server: &str, route: &str) -> String {
        fill(&self.template, &OUTBOX_PLACEHOLDERS, &[server, route])
    }
}

impl Topics {
    /// The defaults.
    pub fn new(brokers: String, kafka: kafka::Kafka, format: walrace_debezium::Settings) -> Self {
        Self {
            brokers,
            kafka,
            template: PLACEHOLDERS.join("."),
            partitions: None,
            replication_factor: None,
            topic_config: Vec::new(),
            format,
            truncates: true,
            disjoint_keys: false,
            placeholders: false,
            outbox: None,
            messages: false,
            transactions: false,
            heartbeat: None,
            heartbeat_template: "__debezium-heartbeat.{server}".to_owned(),
            registry: None,
            start_lsn: None,
            assumed_limit: AssumedLimit::default(),
        }
    }

    pub fn relay(&self) -> Relay {
        Relay { outbox: self.outbox.as_ref().map(|outbox| outbox.table.clone()), messages: self.messages }
    }

    /// Whether the two give each table the same topic.
    pub fn are_the_same(&self, other: &Self) -> bool {
        let pattern = |topics: &Self| topics.template.replace(PLACEHOLDERS[0], &topics.format.server_name);
        self.brokers == other.brokers && pattern(self) == pattern(other)
    }

    /// Its error says what is wrong with the text.
    pub fn parse_template(text: &str) -> Result<String, String> {
        parse_template(text, &PLACEHOLDERS)
    }

    pub fn parse_heartbeat_template(text: &str) -> Result<String, String> {
        parse_template(text, &PLACEHOLDERS[..1])
    }

    pub(super) fn name(&self, table: &TargetName) -> String {
        fill(&self.template, &PLACEHOLDERS, &[&self.format.server_name, &table.schema, &table.name])
    }

    pub(super) fn notice_topic(&self, kind: NoticeKind) -> String {
        let template = match kind {
            NoticeKind::Message => "{server}.message",
            NoticeKind::Transaction => "{server}.transaction",
            NoticeKind::Heartbeat => &self.heartbeat_template,
        };
        fill(template, &PLACEHOLDERS, &[&self.format.server_name])
    }

    /// Those that are switched on.
    pub(super) fn notice_topics(&self) -> Vec<String> {
        let kinds = [NoticeKind::Message, NoticeKind::Transaction, NoticeKind::Heartbeat].into_iter();
        let kinds = kinds.zip([self.messages, self.transactions, self.heartbeat.is_some()]);
        kinds.filter(|(_, is_on)| *is_on).map(|(kind, _)| self.notice_topic(kind)).collect()
    }

    pub(super) fn require_no_notices(&self, topic: &str) -> Result<(), Problem> {
        if self.notice_topics().iter().any(|taken| taken == topic) {
            let cause = format!("topic {topic} is for messages, transactions or heartbeats");
            return Err(Problem::setup(cause, "set another `topic`, or another `target` in a mapping"));
        }
        Ok(())
    }

    /// Only a topic that `holds_rows` is compacted. In any other that would lose events.
    pub(super) fn layout(&self, holds_rows: bool) -> Layout {
        let Self { partitions, replication_factor, .. } = *self;
        let settings = self.topic_config.iter().filter(|(name, _)| holds_rows || name != "cleanup.policy");
        let settings = settings.map(|(name, value)| (name.clone().into(), value.clone())).collect();
        Layout { partitions, replication_factor, settings, tuning: Vec::new() }
    }
}

/// Leaves out the properties and the registry, which hold passwords.
impl fmt::Debug for Topics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kafka://{}", self.brokers)
    }
}

fn parse_template(text: &str, placeholders: &[&str]) -> Result<String, String> {
    let rest = placeholders.iter().fold(text.to_owned(), |rest, placeholder| rest.replace(placeholder, "_"));
    if rest.is_empty() || !rest.chars().all(is_legal) {
        return Err(format!("expected ASCII letters, digits, . _ - and any of {}", placeholders.join(" ")));
    }
    Ok(text.to_owned())
}

/// As in Debezium, a character that Kafka refuses becomes an underscore.
fn fill(template: &str, placeholders: &[&str], values: &[&str]) -> String {
    let pairs = placeholders.iter().zip(values);
    pairs.fold(template.to_owned(), |topic, (from, to)| topic.replace(from, &to.replace(|c| !is_legal(c), "_")))
}

fn is_legal(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || ".-_".contains(letter)
}
