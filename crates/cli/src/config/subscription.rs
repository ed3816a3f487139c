//! `[subscriptions.NAME]`.

use std::sync::Arc;
use std::time::Duration;

use walrace_control::{
    Initial, MOST_WRITERS, OnConflict, OnDoubt, OnDrop, OnMappingChange, OnSchemaChange, Scope, VerifySchedule,
};
use walrace_transform::Mapping;

use super::interpolate::Resolver;
use super::setting::{Located, Setting, Text, parse_count, parse_word};
use super::toml_file::{ConfigError, Entry, Place, Table, suggest};
use super::units::{parse_duration, parse_rate, parse_size};
use super::{kafka_subscriber, mapping, parse_name, publication};

const DEFAULT_WRITERS: u16 = 4;
const DEFAULT_VERIFY_RATE: u64 = 10_000_000;
const MAX_BATCH_SIZE: u64 = 1 << 30;
pub(super) const MAX_NAME_LENGTH: usize = 63;

#[derive(Debug, Clone)]
pub(crate) struct Subscription {
    pub name: String,
    pub publication: String,
    pub initial: Initial,
    pub on_conflict: OnConflict,
    pub on_schema_change: OnSchemaChange,
    pub schema: Scope,
    pub on_drop: OnDrop,
    pub on_doubt: OnDoubt,
    pub on_mapping_change: OnMappingChange,
    /// Bytes.
    pub batch_size: Option<u64>,
    pub writers: u16,
    pub verify: VerifySchedule,
    pub(super) url: Text,
    pub(super) mapping: Option<Text>,
    pub(super) kafka: Option<Arc<kafka_subscriber::Section>>,
}

impl Subscription {
    pub(super) fn url(&self, resolver: &Resolver) -> Result<Located<String>, ConfigError> {
        self.url.resolve_filled(resolver)
    }

    pub(super) fn mapping_name(&self, resolver: &Resolver) -> Result<Option<String>, ConfigError> {
        self.mapping.as_ref().map(|name| Ok(name.resolve_filled(resolver)?.value)).transpose()
    }

    pub(super) fn mapping(&self, resolver: &Resolver) -> Result<Mapping, ConfigError> {
        self.mapping.as_ref().map_or_else(|| Ok(Mapping::identity()), |path| mapping::load(path, resolver))
    }
}

#[derive(Debug)]
pub(super) struct Section {
    name: String,
    publication: Text,
    url: Text,
    mapping: Option<Text>,
    initial: Option<Setting<Initial>>,
    on_conflict: Option<Setting<OnConflict>>,
    on_schema_change: Option<Setting<OnSchemaChange>>,
    schema: Option<Setting<Scope>>,
    on_drop: Option<Setting<OnDrop>>,
    on_doubt: Option<Setting<OnDoubt>>,
    on_mapping_change: Option<Setting<OnMappingChange>>,
    batch_size: Option<Setting<u64>>,
    writers: Option<Setting<u16>>,
    verify_every: Option<Setting<Duration>>,
    verify_rate: Option<Setting<u64>>,
    kafka: Option<Arc<kafka_subscriber::Section>>,
}

impl Section {
    pub(super) fn read_all(root: &Table, publications: &[publication::Section]) -> Result<Vec<Section>, ConfigError> {
        root.entries_of("subscriptions")?.iter().map(|entry| Section::read(entry, publications)).collect()
    }

    fn read(entry: &Entry, publications: &[publication::Section]) -> Result<Section, ConfigError> {
        let name = parse_name(entry.key, MAX_NAME_LENGTH)
            .map_err(|problem| entry.key_place.error(format!("invalid subscription name: {problem}")))?;
        let table =
            entry.table().map_err(|error| error.help("each subscription is a section: [subscriptions.NAME]"))?;
        table.allow(&[
            "publication",
            "url",
            "mapping",
            "initial",
            "on_conflict",
            "on_schema_change",
            "schema",
            "on_drop",
            "on_doubt",
            "on_mapping_change",
            "batch_size",
            "writers",
            "verify_every",
            "verify_rate",
            "kafka",
        ])?;
        let publication = Text::read(&table.require("publication")?)?;
        if let Some(name) = publication.literal() {
            check_publication(name, publication.place(), publications)?;
        }
        Ok(Section {
            name,
            publication,
            url: Text::read(&table.require("url")?)?,
            mapping: table.get("mapping").as_ref().map(Text::read).transpose()?,
            initial: Setting::optional(&table, "initial", parse_initial)?,
            on_conflict: Setting::optional(&table, "on_conflict", parse_on_conflict)?,
            on_schema_change: Setting::optional(&table, "on_schema_change", parse_on_schema_change)?,
            schema: Setting::optional(&table, "schema", parse_schema)?,
            on_drop: Setting::optional(&table, "on_drop", parse_on_drop)?,
            on_doubt: Setting::optional(&table, "on_doubt", parse_on_doubt)?,
            on_mapping_change: Setting::optional(&table, "on_mapping_change", parse_on_mapping_change)?,
            batch_size: Setting::optional(&table, "batch_size", parse_batch_size)?,
            writers: Setting::optional(&table, "writers", |text| parse_count(text, MOST_WRITERS as u16))?,
            verify_every: Setting::optional(&table, "verify_every", parse_verify_every)?,
            verify_rate: Setting::optional(&table, "verify_rate", parse_verify_rate)?,
            kafka: kafka_subscriber::Section::read(&table)?.map(Arc::new),
        })
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn resolve(
        &self,
        resolver: &Resolver,
        publications: &[publication::Section],
    ) -> Result<Subscription, ConfigError> {
        let publication = self.publication.resolve(resolver)?.value;
        check_publication(&publication, self.publication.place(), publications)?;
        Ok(Subscription {
            name: self.name.clone(),
            publication,
            initial: resolver.get(&self.initial)?.unwrap_or_default(),
            on_conflict: resolver.get(&self.on_conflict)?.unwrap_or_default(),
            on_schema_change: resolver.get(&self.on_schema_change)?.unwrap_or_default(),
            schema: resolver.get(&self.schema)?.unwrap_or_default(),
            on_drop: resolver.get(&self.on_drop)?.unwrap_or_default(),
            on_doubt: resolver.get(&self.on_doubt)?.unwrap_or_default(),
            on_mapping_change: resolver.get(&self.on_mapping_change)?.unwrap_or_default(),
            batch_size: resolver.get(&self.batch_size)?,
            writers: resolver.get(&self.writers)?.unwrap_or(DEFAULT_WRITERS),
            verify: VerifySchedule {
                every: resolver.get(&self.verify_every)?,
                max_rate: resolver.get(&self.verify_rate)?.unwrap_or(DEFAULT_VERIFY_RATE),
            },
            url: self.url.clone(),
            mapping: self.mapping.clone(),
            kafka: self.kafka.clone(),
        })
    }
}

/// A file that only apply reads need not list any publication.
fn check_publication(name: &str, place: &Place, publications: &[publication::Section]) -> Result<(), ConfigError> {
    publication::check_name(name, place)?;
    if publications.is_empty() || publications.iter().any(|publication| publication.name() == name) {
        return Ok(());
    }
    let known: Vec<&str> = publications.iter().map(publication::Section::name).collect();
    Err(place.error("this publication is not among [publications]").help(suggest(name, &known)))
}

fn parse_initial(text: &str) -> Result<Initial, String> {
    parse_word(text, &[("copy", Initial::Copy), ("truncate", Initial::Truncate), ("none", Initial::None)])
}

fn parse_on_schema_change(text: &str) -> Result<OnSchemaChange, String> {
    parse_word(text, &[("follow", OnSchemaChange::Follow), ("stop", OnSchemaChange::Stop)])
}

fn parse_schema(text: &str) -> Result<Scope, String> {
    parse_word(text, &[("tables", Scope::Tables), ("all", Scope::All)])
}

fn parse_on_drop(text: &str) -> Result<OnDrop, String> {
    parse_word(text, &[("keep", OnDrop::Keep), ("drop", OnDrop::Drop)])
}

fn parse_on_doubt(text: &str) -> Result<OnDoubt, String> {
    use OnDoubt::{Auto, Continue, Resync, Stop};
    parse_word(text, &[("auto", Auto), ("resync", Resync), ("continue", Continue), ("stop", Stop)])
}

fn parse_on_mapping_change(text: &str) -> Result<OnMappingChange, String> {
    use OnMappingChange::{Continue, Resync, Stop};
    parse_word(text, &[("stop", Stop), ("resync", Resync), ("continue", Continue)])
}

fn parse_on_conflict(text: &str) -> Result<OnConflict, String> {
    parse_word(text, &[("stop", OnConflict::Stop), ("overwrite", OnConflict::Overwrite), ("skip", OnConflict::Skip)])
}

fn parse_batch_size(text: &str) -> Result<u64, String> {
    match parse_size(text)? {
        size @ 1..=MAX_BATCH_SIZE => Ok(size),
        _ => Err("expected a size from 1 byte to 1GiB".to_owned()),
    }
}

fn parse_verify_every(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?)
        .filter(|every| every.as_secs() > 0)
        .ok_or_else(|| "expected a second or more; for no verifications, leave the key out".to_owned())
}

fn parse_verify_rate(text: &str) -> Result<u64, String> {
    Some(parse_rate(text)?).filter(|rate| *rate > 0).ok_or_else(|| "nothing would be read".to_owned())
}
