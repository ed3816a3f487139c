//! The settings of a Kafka subscriber that say what its records look like.

use walrace_debezium::{Added, BinaryMode, DecimalMode, Deletes, Flat, Format, Settings, TimeMode};

use crate::config::interpolate::Resolver;
use crate::config::parse_name;
use crate::config::setting::{Setting, Text, parse_boolean, parse_word};
use crate::config::toml_file::{ConfigError, Place, Table};

pub(super) const KEYS: [&str; 7] =
    ["format", "server_name", "decimal_mode", "time_mode", "binary_mode", "tombstones", "shape"];
pub(super) const FLAT_KEYS: [&str; 5] =
    ["deletes", "add_fields", "add_fields_prefix", "add_headers", "add_headers_prefix"];
const USUAL_PREFIX: &str = "__";

#[derive(Debug, Default)]
pub(super) struct Section {
    format: Option<Setting<Format>>,
    server_name: Option<Setting<String>>,
    decimal_mode: Option<Setting<DecimalMode>>,
    time_mode: Option<Setting<TimeMode>>,
    binary_mode: Option<Setting<BinaryMode>>,
    tombstones: Option<Setting<bool>>,
    is_flat: Option<Setting<bool>>,
    deletes: Option<Setting<Deletes>>,
    fields: Additions,
    headers: Additions,
    /// Of a setting that only flat records have, and of one that only envelopes have.
    for_flat: Option<Place>,
    for_envelopes: Option<Place>,
}

#[derive(Debug, Default)]
struct Additions {
    prefix: Option<Text>,
    names: Vec<Setting<String>>,
}

impl Section {
    pub(super) fn read(table: &Table) -> Result<Section, ConfigError> {
        Ok(Section {
            format: Setting::optional(table, "format", parse_format)?,
            server_name: Setting::optional(table, "server_name", parse_server_name)?,
            decimal_mode: Setting::optional(table, "decimal_mode", parse_decimal_mode)?,
            time_mode: Setting::optional(table, "time_mode", parse_time_mode)?,
            binary_mode: Setting::optional(table, "binary_mode", parse_binary_mode)?,
            tombstones: Setting::optional(table, "tombstones", parse_boolean)?,
            is_flat: Setting::optional(table, "shape", |text| {
                parse_word(text, &[("envelope", false), ("flat", true)])
            })?,
            deletes: Setting::optional(table, "deletes", parse_deletes)?,
            fields: Additions::read(table, "add_fields")?,
            headers: Additions::read(table, "add_headers")?,
            for_flat: FLAT_KEYS.iter().find_map(|key| Some(table.get(key)?.key_place)),
            for_envelopes: table.get("tombstones").map(|entry| entry.key_place),
        })
    }

    pub(super) fn resolve(&self, resolver: &Resolver, name: &str) -> Result<Settings, ConfigError> {
        let flat = match (resolver.get(&self.is_flat)?, &self.for_flat, &self.for_envelopes) {
            (Some(true), _, Some(place)) => {
                return Err(place.error("this is for envelopes").help("flat records have `deletes`"));
            }
            (Some(true), ..) => Some(Flat {
                deletes: resolver.get(&self.deletes)?.unwrap_or_default(),
                fields: self.fields.resolve(resolver)?,
                headers: self.headers.resolve(resolver)?,
            }),
            (_, Some(place), _) => return Err(place.error("this is for flat records").help("add shape = \"flat\"")),
            _ => None,
        };
        Ok(Settings {
            server_name: resolver.get(&self.server_name)?.unwrap_or_else(|| name.to_owned()),
            format: resolver.get(&self.format)?.unwrap_or_default(),
            decimal_mode: resolver.get(&self.decimal_mode)?.unwrap_or_default(),
            time_mode: resolver.get(&self.time_mode)?.unwrap_or_default(),
            binary_mode: resolver.get(&self.binary_mode)?.unwrap_or_default(),
            tombstones: resolver.get(&self.tombstones)?.unwrap_or(true),
            flat,
        })
    }
}

impl Additions {
    fn read(table: &Table, key: &str) -> Result<Self, ConfigError> {
        let prefix = table.get(&format!("{key}_prefix")).as_ref().map(Text::read).transpose()?;
        Ok(Self { prefix, names: Setting::list(table, key, |text| Added::parse(text, "").map(|_| text.to_owned()))? })
    }

    fn resolve(&self, resolver: &Resolver) -> Result<Vec<Added>, ConfigError> {
        let prefix = self.prefix.as_ref().map(|text| text.resolve(resolver)).transpose()?;
        let prefix = prefix.as_ref().map_or(USUAL_PREFIX, |prefix| &prefix.value);
        let added = |name: &Setting<String>| {
            name.resolve(resolver).and_then(|it| Added::parse(&it.value, prefix).map_err(|problem| it.error(problem)))
        };
        self.names.iter().map(added).collect()
    }
}

fn parse_binary_mode(text: &str) -> Result<BinaryMode, String> {
    use BinaryMode::{Base64, Base64UrlSafe, Bytes, Hex};
    parse_word(text, &[("bytes", Bytes), ("base64", Base64), ("base64-url-safe", Base64UrlSafe), ("hex", Hex)])
}

fn parse_deletes(text: &str) -> Result<Deletes, String> {
    use Deletes::{Drop, Rewrite, RewriteWithTombstone as Both, Tombstone};
    parse_word(
        text,
        &[("tombstone", Tombstone), ("rewrite", Rewrite), ("rewrite-with-tombstone", Both), ("drop", Drop)],
    )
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
    let is_part = |part: &str| parse_name(part, 100).is_ok();
    let problem = || "expected ASCII letters, digits, _ or -, with dots between them".to_owned();
    text.split('.').all(is_part).then(|| text.to_owned()).ok_or_else(problem)
}
