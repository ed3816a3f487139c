//! An outbox table's rows as events, as Debezium's `EventRouter` sends them.

mod expand;

use bytestring::ByteString;
use serde::de::IgnoredAny;
use walrace_event::{Table, Value};

use crate::column::Field;
use crate::connect::{Datum, Schema};
use crate::frame::{self, Frame};
use crate::{Error, Format, Part, Record, Settings, Tally};

const NAME_IT: &str = "name the table's own columns in the `outbox` settings";

/// The first five name columns.
#[derive(Clone, Debug)]
pub struct OutboxSettings {
    pub id: String,
    pub key: String,
    pub route: String,
    pub payload: String,
    pub timestamp: Option<String>,
    pub additional: Vec<Additional>,
    pub expand_json: bool,
    pub tombstone_on_empty: bool,
    /// As Connect's `StringConverter` writes, whatever the format.
    pub plain_key: bool,
    pub plain_payload: bool,
}

/// A further column of the outbox.
#[derive(Clone, Debug)]
pub struct Additional {
    pub column: String,
    pub placement: Placement,
    pub alias: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Header,
    /// Beside the payload, which is then a field of the value.
    Envelope,
    Partition,
}

pub struct Outbox {
    settings: OutboxSettings,
    format: Settings,
    fields: Vec<Field>,
    path: String,
    table: ByteString,
}

/// A record whose schemas have yet to get their ids.
pub struct Event {
    record: Record,
    parts: Vec<(Part, Frame, Datum)>,
}

impl Default for OutboxSettings {
    fn default() -> Self {
        let [id, key, route, payload] = ["id", "aggregateid", "aggregatetype", "payload"].map(str::to_owned);
        let (timestamp, additional, expand_json, tombstone_on_empty, plain_key, plain_payload) = Default::default();
        Self {
            id,
            key,
            route,
            payload,
            timestamp,
            additional,
            expand_json,
            tombstone_on_empty,
            plain_key,
            plain_payload,
        }
    }
}

impl Outbox {
    pub fn new(format: &Settings, settings: &OutboxSettings, table: &Table) -> Result<Self, Error> {
        let OutboxSettings { id, key, route, payload, timestamp, additional, .. } = settings;
        let fields: Vec<_> = table.carried().map(|column| Field::new(format, table, column)).collect();
        let mut named =
            [id, key, route, payload].into_iter().chain(timestamp).chain(additional.iter().map(|it| &it.column));
        if let Some(missing) = named.find(|name| fields.iter().all(|field| field.name != **name)) {
            return Err(Error::new(missing, "is missing", NAME_IT));
        }
        let name = format!("{}.{}", table.schema, table.name);
        let path = format!("{}.{name}", format.server_name);
        Ok(Self { settings: settings.clone(), format: format.clone(), fields, path, table: name.into() })
    }

    /// What chooses the row's topic.
    pub fn route(&self, row: &[Value]) -> Result<String, Error> {
        let route = self.column(&self.settings.route, row).1.to_text().filter(|route| !route.is_empty());
        route.ok_or_else(|| {
            Error::new(&self.settings.route, "is empty, and chooses the topic", "give it a value in a mapping")
        })
    }

    pub fn event(&self, row: &[Value], tally: Option<&mut Tally>) -> Result<Event, Error> {
        let (settings, format) = (&self.settings, self.format.format);
        let header = |name: &str, column: &str| {
            let (field, value) = self.column(column, row);
            Ok(frame::header(name.to_owned(), &field.schema, &field.for_header(value)?))
        };
        let (mut record, mut beside) =
            (Record { headers: vec![header("id", &settings.id)?], ..Record::default() }, Vec::new());
        for Additional { column, placement, alias } in &settings.additional {
            match (placement, self.convert(column, row)?) {
                (Placement::Header, _) => record.headers.push(header(alias, column)?),
                (Placement::Envelope, (schema, datum)) => beside.push(((self.format.spell(alias), schema), datum)),
                (Placement::Partition, (_, Datum::Null)) => {}
                (Placement::Partition, (_, datum)) => {
                    let number = if let Datum::Integer(number) = datum { i32::try_from(number).ok() } else { None };
                    let refusal = || Error::new(column, "is no partition's number", NAME_IT);
                    record.partition = Some(number.filter(|number| *number >= 0).ok_or_else(refusal)?);
                }
            }
        }
        if let Some(name) = &settings.timestamp {
            let (field, value) = self.column(name, row);
            record.timestamp = field.millis(value)?;
        }

        let (mut schema, mut payload) = self.convert(&settings.payload, row)?;
        let is_empty = matches!(&payload, Datum::Text(text) if text.trim().is_empty()) || payload == Datum::Null;
        if let (Datum::Text(text), true) = (&payload, settings.expand_json && is_json(&payload)) {
            (schema, payload) = match format == Format::SchemalessJson || settings.plain_payload {
                true => (schema, Datum::Json(text.clone())),
                false => expand::infer(text, &self.format).map_err(|problem| {
                    Error::new(&settings.payload, problem, "set plain_payload = true, or expand_json = false")
                })?,
            };
        }
        if !beside.is_empty() {
            let (members, values): (Vec<_>, Vec<_>) =
                [(("payload".to_owned(), schema), payload)].into_iter().chain(beside).unzip();
            let name = self.format.spell_path(&format!("{}.{}.Value", self.path, self.route(row)?));
            (schema, payload) = (Schema::record(&name, members), Datum::List(values));
        }

        let value = (!(is_empty && settings.tombstone_on_empty)).then_some((Part::Value, (schema, payload)));
        let mut event = Event { record, parts: Vec::new() };
        for (part, (schema, datum)) in [(Part::Key, self.convert(&settings.key, row)?)].into_iter().chain(value) {
            let is_plain = if part == Part::Key { settings.plain_key } else { settings.plain_payload };
            match is_plain || format == Format::Avro && datum == Datum::Null {
                true => *event.slot(part) = frame::plain(&schema, &datum),
                false => event.parts.push((part, Frame::new(schema, format), datum)),
            }
        }
        tally.map(|tally| tally.count(&self.table));
        Ok(event)
    }

    fn convert(&self, name: &str, row: &[Value]) -> Result<(Schema, Datum), Error> {
        let (field, value) = self.column(name, row);
        Ok((field.schema.clone(), field.convert(value)?))
    }

    fn column<'a>(&self, name: &str, row: &'a [Value]) -> (&Field, &'a Value) {
        self.fields.iter().zip(row).find(|(field, _)| field.name == name).expect("`new` has found every column")
    }
}

impl Event {
    /// `register` gives an Avro schema's id. A payload's schema may differ from event to event.
    pub fn finish<E>(mut self, mut register: impl FnMut(Part, &str) -> Result<u32, E>) -> Result<Record, E> {
        for (part, mut frame, datum) in std::mem::take(&mut self.parts) {
            frame.register(|schema| register(part, schema))?;
            *self.slot(part) = Some(frame.write(&datum));
        }
        Ok(self.record)
    }

    fn slot(&mut self, part: Part) -> &mut Option<Vec<u8>> {
        if part == Part::Key { &mut self.record.key } else { &mut self.record.value }
    }
}

/// As in Debezium, only an object or an array is expanded, and any other text stays text.
fn is_json(payload: &Datum) -> bool {
    matches!(payload, Datum::Text(text) if text.starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(text).is_ok())
}
