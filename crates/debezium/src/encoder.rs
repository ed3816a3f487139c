//! One table's changes as records.

use walrace_event::{Identity, IndexKind, Op, Table, Value};

use crate::column::Field;
use crate::connect::{Datum, Kind, Schema};
use crate::envelope::{Envelope, Origin};
use crate::{Error, Format, Settings, avro, json};

pub struct Encoder {
    fields: Vec<Field>,
    /// Places in a row.
    key: Vec<usize>,
    /// An update's old row is whole.
    has_old_rows: bool,
    tombstones: bool,
    envelope: Envelope,
    key_frame: Frame,
    value_frame: Frame,
}

#[derive(Debug, Default)]
pub struct Record {
    pub key: Option<Vec<u8>>,
    /// `None` for a tombstone.
    pub value: Option<Vec<u8>>,
    pub header: Option<(&'static str, Vec<u8>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Key,
    Value,
}

/// A schema, and what stands before each payload to name it.
struct Frame {
    schema: Schema,
    format: Format,
    prefix: Vec<u8>,
}

impl Encoder {
    pub fn new(settings: &Settings, database: &str, table: &Table) -> Result<Self, Error> {
        let field_name =
            |name: &str| if settings.format == Format::Avro { avro::legal_name(name) } else { name.to_owned() };
        let path = [&settings.server_name, &table.schema, &table.name].map(String::as_str).join(".");
        let namespace = path.split('.').map(field_name).collect::<Vec<_>>().join(".");
        let fields: Vec<_> = table.carried().map(|column| Field::new(settings, table, column)).collect();
        let mut members: Vec<(String, Schema)> = Vec::new();
        for field in &fields {
            let name = field_name(&field.name);
            if members.iter().any(|(other, _)| *other == name) {
                let (problem, remedy) = ("has another column's name, as Avro spells it", "rename it in a mapping");
                return Err(Error { column: field.name.clone(), problem, remedy });
            }
            members.push((name, field.schema.clone()));
        }
        let key = key_of(table);
        let key_schema = Schema::record(&format!("{namespace}.Key"), key.iter().map(|&at| members[at].clone()));
        let row = Schema::record(&format!("{namespace}.Value"), members);
        Ok(Self {
            fields,
            key,
            has_old_rows: table.identity == Identity::Full,
            tombstones: settings.tombstones,
            envelope: Envelope::new(&settings.server_name, database, table),
            key_frame: Frame::new(key_schema, settings.format),
            value_frame: Frame::new(Envelope::schema(&namespace, row), settings.format),
        })
    }

    /// All of a table that its key's schema rests on, for `describe_key_as`.
    pub fn key_columns(table: &Table) -> Table {
        let carried: Vec<_> = table.carried().collect();
        let columns: Vec<_> = key_of(table).into_iter().map(|at| carried[at].clone()).collect();
        let is_used = |name: &str| columns.iter().any(|column| column.base_type.contains(name));
        let types = table.types.iter().filter(|it| is_used(&it.name)).cloned().collect();
        Table { columns, types, ..Table::default() }
    }

    /// Whether a row has the same key under both definitions. A widened integer counts as the same number.
    pub fn keeps_keys(settings: &Settings, old: &Table, new: &Table) -> bool {
        let [before, after] = [old, new].map(|table| {
            let key = Self::key_columns(table);
            key.columns.iter().map(|column| Field::new(settings, &key, column)).collect::<Vec<_>>()
        });
        let is_integer = |it: &Schema| it.name.is_none() && matches!(it.kind, Kind::Int16 | Kind::Int32 | Kind::Int64);
        let fits = |(old, new): (&Field, &Field)| {
            old.name == new.name
                && (old.schema.has_values_of(&new.schema) || is_integer(&old.schema) && is_integer(&new.schema))
        };
        // A key's schema is named after its table.
        let has_same_name =
            settings.format == Format::SchemalessJson || (&old.schema, &old.name) == (&new.schema, &new.name);
        before.len() == after.len() && before.iter().zip(&after).all(fits) && (has_same_name || after.is_empty())
    }

    /// Keeps the key's schema as those earlier columns had it. False, with nothing changed, if it would not describe
    /// the present keys. Call it before `register`.
    pub fn describe_key_as(&mut self, settings: &Settings, earlier: &Table) -> bool {
        let then: Vec<_> = earlier.columns.iter().map(|column| Field::new(settings, earlier, column)).collect();
        let now = self.key.iter().map(|&at| &self.fields[at]);
        let fits = |(then, now): (&Field, &Field)| then.name == now.name && then.schema.has_values_of(&now.schema);
        if then.len() != self.key.len() || !then.iter().zip(now).all(fits) {
            return false;
        }
        let mut schema = self.key_frame.schema.clone();
        if let Kind::Struct(members) = &mut schema.kind {
            members.iter_mut().zip(then).for_each(|((_, member), then)| *member = then.schema);
        }
        self.key_frame = Frame::new(schema, settings.format);
        true
    }

    /// Has `register` give each Avro schema its id. Call it once, before any record is made.
    pub fn register<E>(&mut self, mut register: impl FnMut(Part, &str) -> Result<u32, E>) -> Result<(), E> {
        let key = (!self.key.is_empty()).then_some((Part::Key, &mut self.key_frame));
        for (part, frame) in key.into_iter().chain([(Part::Value, &mut self.value_frame)]) {
            let id = register(part, &avro::describe(&frame.schema).to_string())?;
            frame.prefix = [&[0][..], &id.to_be_bytes()].concat();
        }
        Ok(())
    }

    /// `old` is empty for an insert, and `new` for a delete.
    pub fn change(&self, op: Op, old: &[Value], new: &[Value], origin: &Origin) -> Result<Vec<Record>, Error> {
        let record = |op, key: &Datum, before, after| Record {
            key: self.key_frame.write(key),
            value: self.value_frame.write(&self.envelope.wrap(op, before, after, origin)),
            header: None,
        };
        let (old_key, new_key) = (self.key(old)?, self.key(new)?);
        let mut records = match op {
            Op::Insert => {
                let op = if origin.change.is_some() { "c" } else { "r" };
                return Ok(vec![record(op, &new_key, Datum::Null, self.row(new)?)]);
            }
            Op::Update if self.key.iter().all(|&at| old[at] == new[at]) => {
                let identity_changed = old.iter().zip(new).any(|(old, new)| old.is_known() && old != new);
                let before = if self.has_old_rows || identity_changed { self.row(old)? } else { Datum::Null };
                return Ok(vec![record("u", &new_key, before, self.row(new)?)]);
            }
            Op::Update | Op::Delete => vec![record("d", &old_key, self.row(old)?, Datum::Null)],
        };
        if self.tombstones {
            records.push(Record { key: records[0].key.clone(), ..Record::default() });
        }
        if op == Op::Update {
            let header = |name, key| Some((name, self.key_frame.header(key)));
            records.iter_mut().for_each(|record| record.header = header("__debezium.newkey", &new_key));
            let insert = record("c", &new_key, Datum::Null, self.row(new)?);
            records.push(Record { header: header("__debezium.oldkey", &old_key), ..insert });
        }
        Ok(records)
    }

    pub fn truncate(&self, origin: &Origin) -> Record {
        let value = self.value_frame.write(&self.envelope.wrap("t", Datum::Null, Datum::Null, origin));
        Record { value, ..Record::default() }
    }

    fn row(&self, row: &[Value]) -> Result<Datum, Error> {
        self.fields
            .iter()
            .zip(row)
            .map(|(field, value)| field.convert(value))
            .collect::<Result<_, _>>()
            .map(Datum::List)
    }

    fn key(&self, row: &[Value]) -> Result<Datum, Error> {
        if row.is_empty() || self.key.is_empty() {
            return Ok(Datum::Null);
        }
        self.key.iter().map(|&at| self.fields[at].convert(&row[at])).collect::<Result<_, _>>().map(Datum::List)
    }
}

/// The primary key, unless an old row would lack it: a delete must have the key that its row was written under.
fn key_of(table: &Table) -> Vec<usize> {
    let columns: Vec<_> = table.carried().collect();
    let usable = |name: &String| {
        columns.iter().position(|column| column.name == *name && (column.key || table.identity == Identity::Nothing))
    };
    // Two rows can share a deferrable key for a moment, and then one's tombstone would remove the other.
    let is_deferrable = |sql: &str| sql.rsplit_once(')').is_some_and(|(_, options)| options.contains("DEFERRABLE"));
    let primary = table.indexes.iter().find(|index| index.kind == IndexKind::Primary && !is_deferrable(&index.sql));
    let identity = || (0..columns.len()).filter(|&at| table.identity == Identity::Key && columns[at].key).collect();
    primary.and_then(|index| index.columns.iter().map(usable).collect()).unwrap_or_else(identity)
}

impl Frame {
    fn new(schema: Schema, format: Format) -> Self {
        let prefix = match format {
            Format::Json => json::prefix(&schema),
            Format::SchemalessJson | Format::Avro => Vec::new(),
        };
        Self { schema, format, prefix }
    }

    fn write(&self, datum: &Datum) -> Option<Vec<u8>> {
        if *datum == Datum::Null {
            return None;
        }
        let mut out = Vec::with_capacity(self.prefix.len() + 512);
        out.extend(&self.prefix);
        let write = if self.format == Format::Avro { avro::write } else { json::write };
        write(&self.schema, datum, &mut out);
        out.extend((self.format == Format::Json).then_some(b'}'));
        Some(out)
    }

    /// Connect writes headers as plain JSON, whatever converter the records have.
    fn header(&self, datum: &Datum) -> Vec<u8> {
        let mut out = Vec::new();
        json::write(&self.schema, datum, &mut out);
        out
    }
}
