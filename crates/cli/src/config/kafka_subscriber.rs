//! `[subscriptions.NAME.kafka]`.

use walrace_control::{Registry, Topics};
use walrace_debezium::{DecimalMode, Format, Settings, TimeMode};
use walrace_event::Lsn;

use super::Config;
use super::properties::{read_properties, resolve_properties};
use super::setting::{Located, Setting, Text, parse_boolean, parse_count, parse_word};
use super::toml_file::{ConfigError, Place, Table};

const DEFAULT_TOPIC: &str = "{server}.{schema}.{table}";
const KEYS: [&str; 12] = [
    "format",
    "topic",
    "server_name",
    "decimal_mode",
    "time_mode",
    "tombstones",
    "truncates",
    "start_lsn",
    "registry",
    "partitions",
    "replication_factor",
    "properties",
];

#[derive(Debug, Default)]
pub(super) struct Section {
    place: Option<Place>,
    format: Option<Setting<Format>>,
    topic: Option<Setting<String>>,
    server_name: Option<Setting<String>>,
    decimal_mode: Option<Setting<DecimalMode>>,
    time_mode: Option<Setting<TimeMode>>,
    tombstones: Option<Setting<bool>>,
    truncates: Option<Setting<bool>>,
    start_lsn: Option<Setting<Lsn>>,
    registry: Option<Text>,
    partitions: Option<Setting<u16>>,
    replication_factor: Option<Setting<u16>>,
    properties: Vec<(String, Text)>,
}

impl Section {
    pub(super) fn read(subscription: &Table) -> Result<Option<Section>, ConfigError> {
        let Some(table) = subscription.section("kafka", &KEYS)? else { return Ok(None) };
        let count = |text: &str| parse_count(text, 32_767);
        Ok(Some(Section {
            place: Some(table.place().clone()),
            format: Setting::optional(&table, "format", parse_format)?,
            topic: Setting::optional(&table, "topic", Topics::parse_template)?,
            server_name: Setting::optional(&table, "server_name", parse_server_name)?,
            decimal_mode: Setting::optional(&table, "decimal_mode", parse_decimal_mode)?,
            time_mode: Setting::optional(&table, "time_mode", parse_time_mode)?,
            tombstones: Setting::optional(&table, "tombstones", parse_boolean)?,
            truncates: Setting::optional(&table, "truncates", parse_boolean)?,
            start_lsn: Setting::optional(&table, "start_lsn", |text| text.parse().map_err(|it| format!("{it}")))?,
            registry: table.get("registry").as_ref().map(Text::read).transpose()?,
            partitions: Setting::optional(&table, "partitions", count)?,
            replication_factor: Setting::optional(&table, "replication_factor", count)?,
            properties: read_properties(&table)?,
        }))
    }
}

pub(super) fn resolve(
    config: &Config,
    url: &Located<String>,
    section: Option<&Section>,
) -> Result<Option<Topics>, ConfigError> {
    let (resolver, unset) = (&config.resolver, Section::default());
    let section = section.unwrap_or(&unset);
    let blame = |message: &str| section.place.as_ref().map_or_else(|| url.error(message), |place| place.error(message));
    let brokers = match url.value.strip_prefix("kafka://") {
        Some(brokers) => brokers.trim_end_matches('/').replace(char::is_whitespace, ""),
        None if section.place.is_some() => return Err(blame("this section is for a url that starts with kafka://")),
        None => return Ok(None),
    };
    if brokers.is_empty() || brokers.contains(['@', '/', '?']) {
        let help = "credentials go in [subscriptions.NAME.kafka.properties]";
        return Err(url.error("expected kafka://HOST:PORT, with commas between several brokers").help(help));
    }
    // Another cluster is not sent the credentials of the log's.
    let shared = config.kafka()?.filter(|log| log.brokers.value == brokers);
    let mut properties = shared.map(|log| log.properties).unwrap_or_default();
    properties.extend(resolve_properties(&section.properties, resolver)?);

    let format = resolver.get(&section.format)?.unwrap_or_default();
    let registry = match (section.registry.as_ref().map(|url| url.resolve_filled(resolver)).transpose()?, format) {
        (Some(url), Format::Avro) => Some(Registry::parse(&url.value).map_err(|problem| url.error(problem))?),
        (Some(url), _) => return Err(url.error("only format = \"avro\" uses a registry")),
        (None, Format::Avro) => return Err(blame("format = \"avro\" needs a registry")),
        (None, _) => None,
    };
    Ok(Some(Topics {
        kafka: super::kafka::client(&brokers, &properties)?,
        brokers,
        template: resolver.get(&section.topic)?.unwrap_or_else(|| DEFAULT_TOPIC.to_owned()),
        partitions: resolver.get(&section.partitions)?,
        replication_factor: resolver.get(&section.replication_factor)?,
        format: Settings {
            server_name: resolver.get(&section.server_name)?.unwrap_or_else(|| config.name().to_owned()),
            format,
            decimal_mode: resolver.get(&section.decimal_mode)?.unwrap_or_default(),
            time_mode: resolver.get(&section.time_mode)?.unwrap_or_default(),
            tombstones: resolver.get(&section.tombstones)?.unwrap_or(true),
        },
        truncates: resolver.get(&section.truncates)?.unwrap_or(true),
        registry,
        start_lsn: resolver.get(&section.start_lsn)?,
        assumed_limit: Default::default(),
    }))
}

fn parse_format(text: &str) -> Result<Format, String> {
    parse_word(text, &[("json", Format::Json), ("json-schemaless", Format::SchemalessJson), ("avro", Format::Avro)])
}

fn parse_decimal_mode(text: &str) -> Result<DecimalMode, String> {
    use DecimalMode::{Double, Precise, String};
    parse_word(text, &[("precise", Precise), ("double", Double), ("string", String)])
}

fn parse_time_mode(text: &str) -> Result<TimeMode, String> {
    use TimeMode::{Adaptive, AdaptiveTimeMicroseconds as Microseconds, Connect};
    parse_word(text, &[("adaptive", Adaptive), ("adaptive_time_microseconds", Microseconds), ("connect", Connect)])
}

fn parse_server_name(text: &str) -> Result<String, String> {
    let is_part = |part: &str| super::parse_name(part, 100).is_ok();
    let problem = || "expected ASCII letters, digits, _ or -, with dots between them".to_owned();
    text.split('.').all(is_part).then(|| text.to_owned()).ok_or_else(problem)
}
