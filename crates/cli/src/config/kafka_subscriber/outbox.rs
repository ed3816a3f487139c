//! A Kafka subscriber's `outbox`.

use walrace_control::OutboxTopics;
use walrace_debezium::{Additional, OutboxSettings, Placement};
use walrace_transform::Name;

use crate::config::interpolate::Resolver;
use crate::config::mapping::parse_table_name;
use crate::config::setting::{Setting, parse_boolean, parse_word, trim};
use crate::config::toml_file::{ConfigError, Table};

const DEFAULT_TOPIC: &str = "outbox.event.{route}";
const COLUMNS: [&str; 5] = ["id", "key", "route", "payload", "timestamp"];
const SWITCHES: [&str; 4] = ["expand_json", "tombstone_on_empty", "plain_key", "plain_payload"];

#[derive(Debug)]
pub(super) struct Section {
    table: Setting<Name>,
    topic: Option<Setting<String>>,
    columns: [Option<Setting<String>>; COLUMNS.len()],
    switches: [Option<Setting<bool>>; SWITCHES.len()],
    additional: Vec<Setting<Additional>>,
}

impl Section {
    pub(super) fn read(kafka: &Table) -> Result<Option<Section>, ConfigError> {
        let keys = [&["table", "topic", "additional"][..], &COLUMNS, &SWITCHES].concat();
        let Some(table) = kafka.section("outbox", &keys)? else { return Ok(None) };
        let [id, key, route, payload, timestamp] =
            COLUMNS.map(|key| Setting::optional(&table, key, |it| Ok(it.to_owned())));
        let [expand, tombstone, plain_key, plain_payload] =
            SWITCHES.map(|key| Setting::optional(&table, key, parse_boolean));
        Ok(Some(Section {
            table: Setting::required(&table, "table", |text| Ok(parse_table_name(text)?))?,
            topic: Setting::optional(&table, "topic", OutboxTopics::parse_template)?,
            columns: [id?, key?, route?, payload?, timestamp?],
            switches: [expand?, tombstone?, plain_key?, plain_payload?],
            additional: Setting::list(&table, "additional", parse_additional)?,
        }))
    }

    pub(super) fn resolve(&self, resolver: &Resolver) -> Result<OutboxTopics, ConfigError> {
        let [id, key, route, payload, timestamp] = self.columns.each_ref().map(|it| resolver.get(it));
        let [expand, tombstone, plain_key, plain_payload] =
            self.switches.each_ref().map(|it| resolver.get(it).map(|it| it == Some(true)));
        let usual = OutboxSettings::default();
        Ok(OutboxTopics {
            table: self.table.resolve(resolver)?.value.into(),
            template: resolver.get(&self.topic)?.unwrap_or_else(|| DEFAULT_TOPIC.to_owned()),
            settings: OutboxSettings {
                id: id?.unwrap_or(usual.id),
                key: key?.unwrap_or(usual.key),
                route: route?.unwrap_or(usual.route),
                payload: payload?.unwrap_or(usual.payload),
                timestamp: timestamp?,
                additional: self
                    .additional
                    .iter()
                    .map(|it| Ok(it.resolve(resolver)?.value))
                    .collect::<Result<_, ConfigError>>()?,
                expand_json: expand?,
                tombstone_on_empty: tombstone?,
                plain_key: plain_key?,
                plain_payload: plain_payload?,
            },
        })
    }
}

fn parse_additional(text: &str) -> Result<Additional, String> {
    let ([column, placement] | [column, placement, _]) = text.split(':').map(trim).collect::<Vec<_>>()[..] else {
        return Err("expected COLUMN:header, COLUMN:envelope or COLUMN:partition, and perhaps :NAME".to_owned());
    };
    let places =
        [("header", Placement::Header), ("envelope", Placement::Envelope), ("partition", Placement::Partition)];
    let alias = text.split(':').nth(2).map(trim).filter(|alias| !alias.is_empty()).unwrap_or(column);
    Ok(Additional { column: column.to_owned(), placement: parse_word(placement, &places)?, alias: alias.to_owned() })
}
