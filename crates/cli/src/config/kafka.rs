//! `[kafka]`.

use std::time::Duration;

use walrace_distribution::kafka::{Kafka as Client, TopicSettings};

use super::auth;
use super::interpolate::Resolver;
use super::properties::{read_properties, resolve_properties};
use super::setting::{Located, Setting, Text, parse_boolean, parse_count, trim};
use super::toml_file::{ConfigError, Place, Table};
use super::units::parse_duration;

const DEFAULT_RETENTION: Duration = Duration::from_hours(7 * 24);
const DEFAULT_SNAPSHOT_RETENTION: Duration = Duration::from_hours(24);

#[derive(Clone)]
pub(crate) struct Kafka {
    /// Separated by commas, as `bootstrap.servers` takes them.
    pub brokers: Located<String>,
    pub properties: Vec<(String, Located<String>)>,
    pub topics: TopicSettings,
    pub client: Client,
}

#[derive(Debug)]
pub(super) struct Section {
    brokers: Vec<Text>,
    brokers_place: Place,
    properties: Vec<(String, Text)>,
    topics: TopicsSection,
    pub(super) auth: Option<auth::Section>,
}

impl Section {
    pub(super) fn read(root: &Table) -> Result<Option<Section>, ConfigError> {
        let Some(table) = root.section("kafka", &["brokers", "properties", "auth", "topics"])? else { return Ok(None) };
        let brokers = table.require("brokers")?;
        Ok(Some(Section {
            brokers: brokers.one_or_many().iter().map(Text::read).collect::<Result<_, _>>()?,
            brokers_place: brokers.place,
            properties: read_properties(&table, "properties")?,
            auth: auth::Section::read(&table)?,
            topics: TopicsSection::read(&table)?,
        }))
    }

    pub(super) fn resolve(&self, resolver: &Resolver) -> Result<Kafka, ConfigError> {
        let (brokers, properties) = (self.resolve_brokers(resolver)?, resolve_properties(&self.properties, resolver)?);
        let client =
            log_in(client(&brokers.value, &properties)?, self.auth.as_ref(), &properties, resolver, &brokers.value)?;
        Ok(Kafka { brokers, properties, topics: self.topics.resolve(resolver)?, client })
    }

    fn resolve_brokers(&self, resolver: &Resolver) -> Result<Located<String>, ConfigError> {
        let mut brokers = Vec::new();
        for text in &self.brokers {
            let list = text.resolve(resolver)?;
            // librdkafka would take the password for part of a host name, and log it.
            if list.value.contains('@') {
                return Err(list.error("a broker is host:port").help("credentials go in [kafka.properties]"));
            }
            let each = list.value.split(|c: char| c == ',' || c.is_whitespace()).map(trim);
            brokers.extend(each.filter(|broker| !broker.is_empty()).map(str::to_owned));
        }
        if brokers.is_empty() {
            return Err(self.brokers_place.error("\"brokers\" is empty").help("name at least one, as host:port"));
        }
        Ok(Located::new(brokers.join(","), self.brokers_place.clone()))
    }
}

/// The SASL mechanism that the properties set.
pub(super) fn mechanism(properties: &[(String, Located<String>)]) -> Option<&Located<String>> {
    properties.iter().find(|(name, _)| name.starts_with("sasl.mechanism")).map(|(_, value)| value)
}

/// `properties` are those that stand beside `auth`.
pub(super) fn log_in(
    client: Client,
    auth: Option<&auth::Section>,
    properties: &[(String, Located<String>)],
    resolver: &Resolver,
    brokers: &str,
) -> Result<Client, ConfigError> {
    let Some(auth) = auth else { return Ok(client) };
    match mechanism(properties).filter(|mechanism| mechanism.value != "OAUTHBEARER") {
        Some(other) => Err(other.error("`auth` logs in with OAUTHBEARER").help("remove one of the two")),
        None => Ok(client.log_in(auth.resolve(resolver, brokers)?)),
    }
}

pub(super) fn client(brokers: &str, properties: &[(String, Located<String>)]) -> Result<Client, ConfigError> {
    let mut kafka = Client::new(brokers);
    for (name, value) in properties {
        kafka.set(name, &value.value).map_err(|error| value.error(error))?;
    }
    Ok(kafka)
}

#[derive(Debug, Default)]
struct TopicsSection {
    create: Option<Setting<bool>>,
    replication_factor: Option<Setting<u16>>,
    retention: Option<Setting<Option<Duration>>>,
    snapshot_retention: Option<Setting<Duration>>,
}

impl TopicsSection {
    fn read(kafka: &Table) -> Result<TopicsSection, ConfigError> {
        let known = ["create", "replication_factor", "retention", "snapshot_retention"];
        let Some(table) = kafka.section("topics", &known)? else { return Ok(TopicsSection::default()) };
        Ok(TopicsSection {
            create: Setting::optional(&table, "create", parse_boolean)?,
            // Kafka's protocol holds it in a signed 16 bits.
            replication_factor: Setting::optional(&table, "replication_factor", |text| parse_count(text, 32_767))?,
            retention: Setting::optional(&table, "retention", parse_log_retention)?,
            snapshot_retention: Setting::optional(&table, "snapshot_retention", parse_retention)?,
        })
    }

    fn resolve(&self, resolver: &Resolver) -> Result<TopicSettings, ConfigError> {
        Ok(TopicSettings {
            create: resolver.get(&self.create)?.unwrap_or(true),
            replication_factor: resolver.get(&self.replication_factor)?,
            retention: resolver.get(&self.retention)?.unwrap_or(Some(DEFAULT_RETENTION)),
            snapshot_retention: resolver.get(&self.snapshot_retention)?.unwrap_or(DEFAULT_SNAPSHOT_RETENTION),
        })
    }
}

fn parse_log_retention(text: &str) -> Result<Option<Duration>, String> {
    match text {
        "forever" => Ok(None),
        _ => parse_retention(text).map(Some).map_err(|problem| format!("{problem}; \"forever\" sets no limit")),
    }
}

fn parse_retention(text: &str) -> Result<Duration, String> {
    match parse_duration(text)? {
        Duration::ZERO => Err("zero would let Kafka delete changes before they are applied".to_owned()),
        retention => Ok(retention),
    }
}
