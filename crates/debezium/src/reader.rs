//! Reading the row back out of a record's value, to compare it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;
use serde_json::Value as Json;

use crate::{Format, Settings};

/// A row's fields that are not null, each with a text that is the same for the same value.
pub type Fields = Vec<(String, String)>;

pub struct RowReader {
    format: Format,
    is_flat: bool,
    /// By id. `None` for one that cannot be read.
    schemas: HashMap<u32, Option<Schema>>,
}

impl RowReader {
    pub fn new(settings: &Settings) -> Self {
        Self { format: settings.format, is_flat: settings.flat.is_some(), schemas: HashMap::new() }
    }

    /// Makes an Avro schema known without the registry.
    pub fn learn(&mut self, id: u32, schema: &str) {
        self.schemas.insert(id, Schema::parse_str(schema).ok());
    }

    /// `None` if the value holds no row in this format. `look_up` gives the Avro schema that has an id.
    pub fn read<E>(
        &mut self,
        value: &[u8],
        look_up: impl FnOnce(u32) -> Result<Option<String>, E>,
    ) -> Result<Option<Fields>, E> {
        if self.format != Format::Avro {
            return Ok(self.read_json(value));
        }
        let Some(([0, id @ ..], body)) = value.split_first_chunk::<5>() else { return Ok(None) };
        let id = u32::from_be_bytes(*id);
        if let Entry::Vacant(unknown) = self.schemas.entry(id) {
            unknown.insert(look_up(id)?.and_then(|text| Schema::parse_str(&text).ok()));
        }
        Ok(self.schemas[&id].as_ref().and_then(|schema| self.read_avro(schema, body)))
    }

    fn read_json(&self, value: &[u8]) -> Option<Fields> {
        let mut row: Json = serde_json::from_slice(value).ok()?;
        for within in
            (self.format == Format::Json).then_some("payload").into_iter().chain((!self.is_flat).then_some("after"))
        {
            row = row.get_mut(within)?.take();
        }
        let Json::Object(fields) = row else { return None };
        Some(
            fields
                .into_iter()
                .filter(|(_, value)| !value.is_null())
                .map(|(name, value)| (name, value.to_string()))
                .collect(),
        )
    }

    fn read_avro(&self, schema: &Schema, mut body: &[u8]) -> Option<Fields> {
        let members = |value| if let Avro::Record(members) = bare(value) { Some(members) } else { None };
        let mut row = members(GenericDatumReader::builder(schema).build().ok()?.read_value(&mut body).ok()?)?;
        if !self.is_flat {
            row = members(row.into_iter().find(|(name, _)| name == "after")?.1)?;
        }
        let fields = row.into_iter().map(|(name, value)| (name, bare(value)));
        Some(
            fields
                .filter(|(_, value)| *value != Avro::Null)
                .map(|(name, value)| (name, format!("{value:?}")))
                .collect(),
        )
    }
}

/// Without what a later version of its schema may change: whether it can be null, and an integer's width.
fn bare(value: Avro) -> Avro {
    match value {
        Avro::Union(_, value) => bare(*value),
        Avro::Int(number) => Avro::Long(number.into()),
        value => value,
    }
}
