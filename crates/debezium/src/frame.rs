//! Keys, values and headers, as Connect's converters write them.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::connect::{Datum, Kind, Schema};
use crate::{Format, avro, json};

#[derive(Debug, Default)]
pub struct Record {
    pub key: Option<Vec<u8>>,
    /// `None` for a tombstone.
    pub value: Option<Vec<u8>>,
    pub headers: Vec<Header>,
    /// In place of the one that the key chooses.
    pub partition: Option<i32>,
    /// In milliseconds, in place of the time at which it is sent.
    pub timestamp: Option<i64>,
}

pub type Header = (Cow<'static, str>, Option<Vec<u8>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Key,
    Value,
}

/// The schemas of one kind of record.
pub struct Frames {
    /// `None` if its records have no key.
    pub(crate) key: Option<Frame>,
    pub(crate) value: Frame,
}

/// A schema, and what stands before each payload to name it.
pub(crate) struct Frame {
    pub(crate) schema: Schema,
    format: Format,
    prefix: Vec<u8>,
}

impl Frames {
    pub(crate) fn new(key: Option<Schema>, value: Schema, format: Format) -> Self {
        Self { key: key.map(|key| Frame::new(key, format)), value: Frame::new(value, format) }
    }

    /// Has `register` give each Avro schema its id. Call it before any record is made.
    pub fn register<E>(&mut self, mut register: impl FnMut(Part, &str) -> Result<u32, E>) -> Result<(), E> {
        let key = self.key.iter_mut().map(|frame| (Part::Key, frame));
        key.chain([(Part::Value, &mut self.value)])
            .try_for_each(|(part, frame)| frame.register(|it| register(part, it)))
    }

    /// A null value makes a tombstone.
    pub(crate) fn record(&self, key: &Datum, value: &Datum) -> Record {
        let key = self.key.as_ref().filter(|_| *key != Datum::Null).map(|frame| frame.write(key));
        Record { key, value: (*value != Datum::Null).then(|| self.value.write(value)), ..Record::default() }
    }
}

impl Frame {
    pub(crate) fn new(schema: Schema, format: Format) -> Self {
        let prefix = match format {
            Format::Json => json::prefix(&schema),
            Format::SchemalessJson | Format::Avro => Vec::new(),
        };
        Self { schema, format, prefix }
    }

    /// Does nothing unless it is Avro.
    pub(crate) fn register<E>(&mut self, register: impl FnOnce(&str) -> Result<u32, E>) -> Result<(), E> {
        if self.format == Format::Avro {
            self.prefix = [&[0][..], &register(&avro::describe(&self.schema).to_string())?.to_be_bytes()].concat();
        }
        Ok(())
    }

    pub(crate) fn write(&self, datum: &Datum) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.prefix.len() + 512);
        out.extend(&self.prefix);
        match (self.format, datum) {
            // Confluent's serializers give a schema of plain bytes no length.
            (Format::Avro, Datum::Bytes(bytes)) if !self.schema.optional => out.extend(bytes),
            (Format::Avro, _) => avro::write(&self.schema, datum, &mut out),
            _ => json::write(&self.schema, datum, &mut out),
        }
        out.extend((self.format == Format::Json).then_some(b'}'));
        out
    }

    /// What all the structs that it writes begin with.
    pub(crate) fn opening(&self) -> Vec<u8> {
        let mut out = self.prefix.clone();
        if let (Kind::Struct(fields), false) = (&self.schema.kind, self.format == Format::Avro) {
            out.push(b'{');
            fields.iter().take(1).for_each(|(name, _)| json::write_text(name, &mut out));
        }
        out
    }
}

/// Connect writes a header as plain text, whatever converter the records have.
pub(crate) fn header(name: impl Into<Cow<'static, str>>, schema: &Schema, datum: &Datum) -> Header {
    let value = match datum {
        Datum::Bytes(bytes) => Some(STANDARD.encode(bytes).into_bytes()),
        _ => plain(schema, datum),
    };
    (name.into(), value)
}

/// Text and bytes as they are, and anything else as JSON.
pub(crate) fn plain(schema: &Schema, datum: &Datum) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    match datum {
        Datum::Null => return None,
        Datum::Text(text) => out.extend(text.as_bytes()),
        Datum::Bytes(bytes) => out.extend(bytes),
        _ => json::write(schema, datum, &mut out),
    }
    Some(out)
}
