//! `[kafka]`.

use std::collections::BTreeSet;
use std::time::Duration;

use super::interpolate::Resolver;
use super::setting::{Located, Setting, Text, parse_boolean, parse_count, trim};
use super::toml_file::{self, ConfigError, Entry, Place, Table, quote};
use super::units::parse_duration;

const DEFAULT_RETENTION: Duration = Duration::from_hours(7 * 24);
const DEFAULT_SNAPSHOT_RETENTION: Duration = Duration::from_hours(24);

#[derive(Debug, Clone)]
pub(crate) struct Kafka {
    /// Separated by commas, as `bootstrap.servers` takes them.
    pub brokers: Located<String>,
    pub properties: Vec<(String, Located<String>)>,
    pub topics: Topics,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Topics {
    pub create: bool,
    /// `None` is the broker's default.
    pub replication_factor: Option<u16>,
    /// `None` is forever.
    pub retention: Option<Duration>,
    pub snapshot_retention: Duration,
}

#[derive(Debug)]
pub(super) struct Section {
    brokers: Vec<Text>,
    brokers_place: Place,
    properties: Vec<(String, Text)>,
    topics: TopicsSection,
}

impl Section {
    pub(super) fn read(root: &Table) -> Result<Option<Section>, ConfigError> {
        let Some(table) = root.section("kafka", &["brokers", "properties", "topics"])? else { return Ok(None) };
        let brokers = table.require("brokers")?;
        Ok(Some(Section {
            brokers: brokers.one_or_many().iter().map(Text::read).collect::<Result<_, _>>()?,
            brokers_place: brokers.place,
            properties: read_properties(&table)?,
            topics: TopicsSection::read(&table)?,
        }))
    }

    pub(super) fn resolve(&self, resolver: &Resolver) -> Result<Kafka, ConfigError> {
        Ok(Kafka {
            brokers: self.resolve_brokers(resolver)?,
            properties: resolve_properties(&self.properties, resolver)?,
            topics: self.topics.resolve(resolver)?,
        })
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

impl Kafka {
    pub(crate) fn client(&self) -> Result<walrace_distribution::Kafka, ConfigError> {
        let mut kafka = walrace_distribution::Kafka::new(&self.brokers.value);
        for (name, value) in &self.properties {
            kafka.set(name, &value.value).map_err(|error| value.error(error))?;
        }
        Ok(kafka)
    }
}

pub(super) fn resolve_properties(
    properties: &[(String, Text)],
    resolver: &Resolver,
) -> Result<Vec<(String, Located<String>)>, ConfigError> {
    properties.iter().map(|(name, text)| Ok((name.clone(), resolve_property(name, text, resolver)?))).collect()
}

pub(super) fn read_properties(kafka: &Table) -> Result<Vec<(String, Text)>, ConfigError> {
    let mut entries = Vec::new();
    flatten("", kafka.entries_of("properties")?, &mut entries)?;
    let mut seen = BTreeSet::new();
    let read = |(name, mut entry): (String, Entry)| {
        if toml_file::is_secret_key(&name) {
            entry.place.conceal();
        }
        // To TOML, a quoted key and a dotted one differ.
        if !seen.insert(name.clone()) {
            return Err(entry.place.error(format!("the property {} is set twice", quote(&name))));
        }
        Ok((name, Text::read_scalar(&entry)?))
    };
    entries.into_iter().map(read).collect()
}

/// TOML reads an unquoted `security.protocol` as a table `security` that holds `protocol`.
fn flatten<'a>(prefix: &str, entries: Vec<Entry<'a>>, flat: &mut Vec<(String, Entry<'a>)>) -> Result<(), ConfigError> {
    const MAX_NAME_BYTES: usize = 255;
    for entry in entries {
        let key = trim(entry.key);
        let name = format!("{prefix}{key}");
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if key.is_empty() || name.len() > MAX_NAME_BYTES || !key.bytes().all(allowed) {
            return Err(entry.key_place.error("expected the name of a property, such as \"security.protocol\""));
        }
        if entry.is_table() {
            flatten(&format!("{name}."), entry.table()?.entries(), flat)?;
        } else {
            flat.push((name, entry));
        }
    }
    Ok(())
}

fn resolve_property(name: &str, text: &Text, resolver: &Resolver) -> Result<Located<String>, ConfigError> {
    let mut property = text.resolve(resolver)?;
    if property.value.contains('\0') {
        return Err(property.error("a property cannot hold a NUL character"));
    }
    // "probe" is no path: it asks librdkafka to look for the system's certificates.
    let probe = name.ends_with(".ca.location") && property.value == "probe";
    if name.ends_with(".location") && !property.value.is_empty() && !probe {
        let path = resolver.folder().join(&property.value).into_os_string().into_string();
        property.value = path.map_err(|_| property.error("the path of this file's folder is not UTF-8"))?;
    }
    Ok(property)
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

    fn resolve(&self, resolver: &Resolver) -> Result<Topics, ConfigError> {
        Ok(Topics {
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
