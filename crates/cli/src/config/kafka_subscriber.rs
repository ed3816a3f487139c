//! `[subscriptions.NAME.kafka]`.

mod format;
mod outbox;

use std::time::Duration;

use walrace_control::{Registry, Topics};
use walrace_debezium::Format;
use walrace_event::Lsn;

use super::properties::{read_properties, resolve_properties};
use super::setting::{Located, Setting, Text, parse_boolean, parse_count};
use super::toml_file::{ConfigError, Place, Table};
use super::units::parse_duration;
use super::{Config, auth};

const KEYS: [&str; 17] = [
    "topic",
    "truncates",
    "disjoint_keys",
    "placeholders",
    "outbox",
    "messages",
    "transactions",
    "heartbeat",
    "heartbeat_topic",
    "start_lsn",
    "registry",
    "registry_token",
    "partitions",
    "replication_factor",
    "topic_config",
    "properties",
    "auth",
];

#[derive(Debug, Default)]
pub(super) struct Section {
    place: Option<Place>,
    format: format::Section,
    topic: Option<Setting<String>>,
    truncates: Option<Setting<bool>>,
    disjoint_keys: Option<Setting<bool>>,
    placeholders: Option<Setting<bool>>,
    outbox: Option<outbox::Section>,
    messages: Option<Setting<bool>>,
    transactions: Option<Setting<bool>>,
    heartbeat: Option<Setting<Duration>>,
    heartbeat_topic: Option<Setting<String>>,
    start_lsn: Option<Setting<Lsn>>,
    registry: Option<Text>,
    registry_token: Option<Text>,
    partitions: Option<Setting<u16>>,
    replication_factor: Option<Setting<u16>>,
    topic_config: Vec<(String, Text)>,
    properties: Vec<(String, Text)>,
    auth: Option<auth::Section>,
}

impl Section {
    pub(super) fn read(subscription: &Table) -> Result<Option<Section>, ConfigError> {
        let keys = [&format::KEYS[..], &format::FLAT_KEYS, &KEYS].concat();
        let Some(table) = subscription.section("kafka", &keys)? else { return Ok(None) };
        let count = |text: &str| parse_count(text, 32_767);
        Ok(Some(Section {
            place: Some(table.place().clone()),
            format: format::Section::read(&table)?,
            topic: Setting::optional(&table, "topic", Topics::parse_template)?,
            truncates: Setting::optional(&table, "truncates", parse_boolean)?,
            disjoint_keys: Setting::optional(&table, "disjoint_keys", parse_boolean)?,
            placeholders: Setting::optional(&table, "placeholders", parse_boolean)?,
            outbox: outbox::Section::read(&table)?,
            messages: Setting::optional(&table, "messages", parse_boolean)?,
            transactions: Setting::optional(&table, "transactions", parse_boolean)?,
            heartbeat: Setting::optional(&table, "heartbeat", parse_heartbeat)?,
            heartbeat_topic: Setting::optional(&table, "heartbeat_topic", Topics::parse_heartbeat_template)?,
            start_lsn: Setting::optional(&table, "start_lsn", |text| text.parse().map_err(|it| format!("{it}")))?,
            registry: table.get("registry").as_ref().map(Text::read).transpose()?,
            registry_token: table.get("registry_token").as_ref().map(Text::read).transpose()?,
            partitions: Setting::optional(&table, "partitions", count)?,
            replication_factor: Setting::optional(&table, "replication_factor", count)?,
            topic_config: read_properties(&table, "topic_config")?,
            properties: read_properties(&table, "properties")?,
            auth: auth::Section::read(&table)?,
        }))
    }

    fn registry(&self, config: &Config, format: Format) -> Result<Option<Registry>, ConfigError> {
        let [url, token] = [&self.registry, &self.registry_token]
            .map(|it| it.as_ref().map(|it| it.resolve_filled(&config.resolver)).transpose());
        match (url?, token?) {
            (Some(url), _) if format != Format::Avro => Err(url.error("only format = \"avro\" uses a registry")),
            (Some(url), token) => {
                let registry = Registry::parse(&url.value).map_err(|problem| url.error(problem))?;
                let Some(token) = token else { return Ok(Some(registry)) };
                registry.with_token(token.value.trim()).map(Some).map_err(|problem| token.error(problem))
            }
            (None, Some(token)) => Err(token.error("this is for a `registry`, and there is none")),
            (None, None) => Ok(None),
        }
    }
}

pub(super) fn resolve(
    config: &Config,
    publication: &str,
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
    let (shared, own) = (
        config.kafka()?.filter(|log| log.brokers.value == brokers),
        resolve_properties(&section.properties, resolver)?,
    );
    let shared_auth = config
        .kafka
        .as_ref()
        .and_then(|log| log.auth.as_ref())
        .filter(|_| shared.is_some() && super::kafka::mechanism(&own).is_none());
    let client =
        super::kafka::client(&brokers, &[shared.map(|log| log.properties).unwrap_or_default(), own.clone()].concat())?;
    let client = super::kafka::log_in(client, section.auth.as_ref().or(shared_auth), &own, resolver, &brokers)?;

    let format = section.format.resolve(resolver, config.name())?;
    let registry = section.registry(config, format.format)?;
    if format.format == Format::Avro && registry.is_none() {
        return Err(blame("format = \"avro\" needs a registry"));
    }
    let usual = Topics::new(brokers, client, format);
    let messages = resolver.get(&section.messages)?.unwrap_or(usual.messages);
    if messages && config.publications.iter().any(|it| it.name() == publication && !it.has_messages()) {
        let help = format!("under [publications.{publication}], list their prefixes: messages = [\"audit\"]");
        return Err(blame("it asks for logical messages, and its publication takes none").help(help));
    }
    let topic_config = resolve_properties(&section.topic_config, resolver)?;
    Ok(Some(Topics {
        template: resolver.get(&section.topic)?.unwrap_or(usual.template),
        partitions: resolver.get(&section.partitions)?,
        replication_factor: resolver.get(&section.replication_factor)?,
        topic_config: topic_config.into_iter().map(|(name, setting)| (name, setting.value)).collect(),
        truncates: resolver.get(&section.truncates)?.unwrap_or(usual.truncates),
        disjoint_keys: resolver.get(&section.disjoint_keys)?.unwrap_or(usual.disjoint_keys),
        placeholders: resolver.get(&section.placeholders)?.unwrap_or(usual.placeholders),
        outbox: section.outbox.as_ref().map(|outbox| outbox.resolve(resolver)).transpose()?,
        messages,
        transactions: resolver.get(&section.transactions)?.unwrap_or(usual.transactions),
        heartbeat: resolver.get(&section.heartbeat)?,
        heartbeat_template: resolver.get(&section.heartbeat_topic)?.unwrap_or(usual.heartbeat_template),
        registry,
        start_lsn: resolver.get(&section.start_lsn)?,
        ..usual
    }))
}

fn parse_heartbeat(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?).filter(|every| every.as_secs() > 0).ok_or_else(|| "expected at least 1s".to_owned())
}
