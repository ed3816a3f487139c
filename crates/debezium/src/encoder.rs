//! One table's changes as records.

use bytestring::ByteString;
use walrace_event::{Identity, IndexKind, Op, Table, Value};

use crate::column::Field;
use crate::connect::{Datum, Kind, Schema};
use crate::envelope::{Envelope, Origin};
use crate::frame::{self, Frame};
use crate::{Deletes, Error, Flat, Format, Frames, Record, Settings, Tally};

const NO_KEY: &str = "give the table a `key` in a mapping, or set deletes = \"rewrite\"";

pub struct Encoder {
    pub frames: Frames,
    fields: Vec<Field>,
    /// Places in a row.
    key: Vec<usize>,
    /// An update's old row is whole.
    has_old_rows: bool,
    tombstones: bool,
    flat: Option<Flat>,
    envelope: Envelope,
    /// What its events are counted under.
    name: ByteString,
}

impl Encoder {
    pub fn new(settings: &Settings, database: &str, table: &Table) -> Result<Self, Error> {
        let name = format!("{}.{}", table.schema, table.name);
        let namespace = settings.spell_path(&format!("{}.{name}", settings.server_name));
        let fields: Vec<_> = table.carried().map(|column| Field::new(settings, table, column)).collect();
        let mut members: Vec<(String, Schema)> = Vec::new();
        for field in &fields {
            let name = settings.spell(&field.name);
            if members.iter().any(|(other, _)| *other == name) {
                return Err(Error::new(
                    &field.name,
                    "has another column's name, as Avro spells it",
                    "rename it in a mapping",
                ));
            }
            members.push((name, field.schema.clone()));
        }
        let key = Self::key_of(table);
        let key_schema = Schema::record(&format!("{namespace}.Key"), key.iter().map(|&at| members[at].clone()));
        let added =
            settings.flat.as_ref().map(|flat| flat.members(&members, |name| settings.spell(name))).transpose()?;
        let row = Schema::record(&format!("{namespace}.Value"), members.into_iter().chain(added.into_iter().flatten()));
        let value = if settings.flat.is_some() { row } else { Envelope::schema(&namespace, row) };
        Ok(Self {
            frames: Frames::new((!key.is_empty()).then_some(key_schema), value, settings.format),
            fields,
            key,
            has_old_rows: table.identity == Identity::Full,
            tombstones: settings.tombstones,
            flat: settings.flat.clone(),
            envelope: Envelope::new(&settings.server_name, database, &table.schema, &table.name),
            name: name.into(),
        })
    }

    /// The key's places in a row. It is the primary key, unless an old row would lack that: a delete must have the key
    /// that its row was written under.
    pub fn key_of(table: &Table) -> Vec<usize> {
        let columns: Vec<_> = table.carried().collect();
        let usable = |name: &String| {
            columns
                .iter()
                .position(|column| column.name == *name && (column.key || table.identity == Identity::Nothing))
        };
        // Two rows can share a deferrable key for a moment, and then one's tombstone would remove the other.
        let primary = table.indexes.iter().find(|index| index.kind == IndexKind::Primary && !index.is_deferrable());
        let identity = || (0..columns.len()).filter(|&at| table.identity == Identity::Key && columns[at].key).collect();
        primary.and_then(|index| index.columns.iter().map(usable).collect()).unwrap_or_else(identity)
    }

    /// Whether the format can write two different keys of the table alike.
    pub fn has_lossy_key(settings: &Settings, table: &Table) -> bool {
        let key = Self::key_columns(table);
        key.columns.iter().any(|column| Field::new(settings, &key, column).is_lossy(settings, column))
    }

    /// A key in JSON, without its schema.
    pub fn show_key(&self, key: &[u8]) -> String {
        let key: serde_json::Value = serde_json::from_slice(key).unwrap_or_default();
        key.get("schema").and(key.get("payload")).unwrap_or(&key).to_string()
    }

    /// What each of its keys begins with.
    pub fn key_opening(&self) -> Vec<u8> {
        self.frames.key.as_ref().map(Frame::opening).unwrap_or_default()
    }

    /// All of a table that its key's schema rests on, for `describe_key_as`.
    pub fn key_columns(table: &Table) -> Table {
        let carried: Vec<_> = table.carried().collect();
        let columns: Vec<_> = Self::key_of(table).into_iter().map(|at| carried[at].clone()).collect();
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
        if let Some(frame) = &mut self.frames.key {
            let mut schema = frame.schema.clone();
            if let Kind::Struct(members) = &mut schema.kind {
                members.iter_mut().zip(then).for_each(|((_, member), then)| *member = then.schema);
            }
            *frame = Frame::new(schema, settings.format);
        }
        true
    }

    /// `old` is empty for an insert, and `new` for a delete.
    pub fn change(
        &self,
        op: Op,
        [old, new]: [&[Value]; 2],
        origin: &Origin,
        mut tally: Option<&mut Tally>,
    ) -> Result<Vec<Record>, Error> {
        let mut event = |op, key: &Datum, rows| self.event(op, key, rows, origin, tally.as_deref_mut());
        let (old_key, new_key) = (self.key(old)?, self.key(new)?);
        let mut records = match op {
            Op::Insert => {
                return Ok(event(
                    if origin.change.is_some() { "c" } else { "r" },
                    &new_key,
                    [Datum::Null, self.row(new)?],
                ));
            }
            Op::Update if self.key.iter().all(|&at| old[at] == new[at]) => {
                let identity_changed = old.iter().zip(new).any(|(old, new)| old.is_known() && old != new);
                let has_before = self.flat.is_none() && (self.has_old_rows || identity_changed);
                return Ok(event(
                    "u",
                    &new_key,
                    [if has_before { self.row(old)? } else { Datum::Null }, self.row(new)?],
                ));
            }
            _ if self.key.is_empty() && self.flat.as_ref().is_some_and(|flat| flat.deletes == Deletes::Tombstone) => {
                return Err(Error::of_table("it has no key, so a tombstone cannot say which row was deleted", NO_KEY));
            }
            Op::Update | Op::Delete => event("d", &old_key, [self.row(old)?, Datum::Null]),
        };
        if let Some(Frame { schema, .. }) = self.frames.key.as_ref().filter(|_| op == Op::Update) {
            let mut insert = event("c", &new_key, [Datum::Null, self.row(new)?]);
            records
                .iter_mut()
                .for_each(|it| it.headers.insert(0, frame::header("__debezium.newkey", schema, &new_key)));
            insert.iter_mut().for_each(|it| it.headers.insert(0, frame::header("__debezium.oldkey", schema, &old_key)));
            records.extend(insert);
        }
        Ok(records)
    }

    /// Flat records have no form for it.
    pub fn truncate(&self, origin: &Origin, tally: Option<&mut Tally>) -> Result<Vec<Record>, Error> {
        if self.flat.is_some() {
            let remedy = "to leave its rows in the topic, set truncates = false, or `truncate = \"skip\"` in a mapping";
            return Err(Error::of_table(
                "a flat record cannot tell of a truncate, and its topic takes no tombstones",
                remedy,
            ));
        }
        Ok(self.event("t", &Datum::Null, [Datum::Null, Datum::Null], origin, tally))
    }

    fn event(
        &self,
        op: &'static str,
        key: &Datum,
        rows: [Datum; 2],
        origin: &Origin,
        tally: Option<&mut Tally>,
    ) -> Vec<Record> {
        let (block, is_delete) = (tally.map_or(Datum::Null, |tally| tally.count(&self.name)), op == "d");
        let tombstone = || self.frames.record(key, &Datum::Null);
        let Some(flat) = &self.flat else {
            let record = self.frames.record(key, &self.envelope.wrap(op, rows, origin, block));
            return [record].into_iter().chain((is_delete && self.tombstones).then(tombstone)).collect();
        };
        let ([before, after], envelope) = (rows, self.envelope.wrap(op, [Datum::Null, Datum::Null], origin, block));
        let first = match (is_delete, flat.deletes) {
            (true, Deletes::Drop) => return Vec::new(),
            (true, Deletes::Tombstone) => tombstone(),
            _ => self.frames.record(key, &flat.value(if is_delete { before } else { after }, is_delete, &envelope)),
        };
        let second = (is_delete && flat.deletes == Deletes::RewriteWithTombstone).then(tombstone);
        [first].into_iter().chain(second).map(|record| Record { headers: flat.headers(&envelope), ..record }).collect()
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
