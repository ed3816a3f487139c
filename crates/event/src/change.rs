//! Row changes: encoded straight from the publisher's text, and decoded only for the tables that a reader wants.

use bytes::Bytes;
use bytestring::ByteString;

use crate::avro::{Decoder, put_bytes, put_long, put_name};
use crate::value::{parse_boolean, parse_number};
use crate::{DecodeError, Double, Encoding, Row, Table, TableId, TableName, Value, ValueError};

/// Its place in the union of a record's bodies.
pub(crate) const CHANGE: i64 = 0;

/// A row change whose names and rows are still encoded.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub op: Op,
    pub table: TableId,
    encoded: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Insert = 0,
    Update = 1,
    Delete = 2,
}

/// A change with its rows in the order of a table definition.
#[derive(Clone, Debug, PartialEq)]
pub enum RowChange {
    Insert {
        new: Row,
    },
    /// `old` holds at least the replica identity, and `new` holds every value that `old` can supply.
    Update {
        old: Row,
        new: Row,
    },
    Delete {
        old: Row,
    },
}

/// A change as the log has it, for readers with no table definition.
#[derive(Debug, PartialEq)]
pub struct NamedChange {
    pub table: TableName,
    pub before: Option<NamedRow>,
    pub after: Option<NamedRow>,
    pub unchanged: Vec<String>,
}

pub type NamedRow = Vec<(String, Value)>;

const NULL: i64 = 0;
const BOOLEAN: i64 = 1;
const LONG: i64 = 2;
const DOUBLE: i64 = 3;
const BYTES: i64 = 4;
const STRING: i64 = 5;

impl Op {
    pub const ALL: [Self; 3] = [Self::Insert, Self::Update, Self::Delete];

    pub fn name(self) -> &'static str {
        ["insert", "update", "delete"][self as usize]
    }
}

impl RowChange {
    pub fn op(&self) -> Op {
        match self {
            Self::Insert { .. } => Op::Insert,
            Self::Update { .. } => Op::Update,
            Self::Delete { .. } => Op::Delete,
        }
    }
}

impl Change {
    pub(crate) fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let op = *Op::ALL.get(input.number::<usize>()?).ok_or(DecodeError::Damaged("an operation is unknown"))?;
        Ok(Self { op, table: input.number()?, encoded: input.remainder() })
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        [CHANGE, self.op as i64, self.table.into()].into_iter().for_each(|number| put_long(out, number));
        out.extend_from_slice(&self.encoded);
    }

    pub fn table_name(&self) -> Result<TableName, DecodeError> {
        self.read_name(&mut Decoder::new(&self.encoded))
    }

    pub fn named(&self) -> Result<NamedChange, DecodeError> {
        let mut input = Decoder::new(&self.encoded);
        let entry = |input: &mut Decoder<'_>| Ok((input.string()?, read_value(input)?));
        let change = NamedChange {
            table: self.read_name(&mut input)?,
            before: present(&mut input)?.then(|| input.array(entry)).transpose()?,
            after: present(&mut input)?.then(|| input.array(entry)).transpose()?,
            unchanged: input.array(Decoder::string)?,
        };
        input.finish().map(|()| change)
    }

    /// Lays the rows out by `table`, which must name exactly the columns that the change does.
    pub fn rows(&self, table: &Table) -> Result<RowChange, DecodeError> {
        let mut input = Decoder::new(&self.encoded);
        let (_schema, _name) = (input.slice()?, input.slice()?);
        let before = present(&mut input)?.then(|| read_row(&mut input, table)).transpose()?;
        let mut after = present(&mut input)?.then(|| read_row(&mut input, table)).transpose()?;
        input.each(|input| {
            let name = input.slice()?;
            let index = table.carried().position(|column| column.name.as_bytes() == name);
            let (row, index) = after.as_mut().zip(index).ok_or(DecodeError::OtherColumns)?;
            row[index] = match &before {
                Some(before) if before[index].is_known() => before[index].clone(),
                _ => Value::Unchanged,
            };
            Ok(())
        })?;
        input.finish()?;
        if after.as_ref().is_some_and(|row| row.contains(&Value::Absent)) {
            return Err(DecodeError::OtherColumns);
        }
        match (self.op, before, after) {
            (Op::Insert, None, Some(new)) => Ok(RowChange::Insert { new }),
            (Op::Update, Some(old), Some(new)) => Ok(RowChange::Update { old, new }),
            (Op::Update, None, Some(new)) => {
                let mut old = Row::with_capacity(new.len());
                old.extend(table.carried().zip(&new).map(|(it, new)| if it.key { new.clone() } else { Value::Absent }));
                Ok(RowChange::Update { old, new })
            }
            (Op::Delete, Some(old), None) => Ok(RowChange::Delete { old }),
            _ => Err(DecodeError::Damaged("its rows do not suit its operation")),
        }
    }

    fn read_name(&self, input: &mut Decoder<'_>) -> Result<TableName, DecodeError> {
        Ok(TableName { id: self.table, schema: input.string()?, name: input.string()? })
    }
}

fn present(input: &mut Decoder<'_>) -> Result<bool, DecodeError> {
    match input.long()? {
        0 => Ok(false),
        1 => Ok(true),
        _ => Err(DecodeError::Damaged("a row is neither null nor a map")),
    }
}

/// Entries come in the table's order, with holes, so one pass over both matches them up.
fn read_row(input: &mut Decoder<'_>, table: &Table) -> Result<Row, DecodeError> {
    let mut row = Row::with_capacity(table.columns.len());
    let mut columns = table.carried();
    input.each(|input| {
        let name = input.slice()?;
        while columns.next().ok_or(DecodeError::OtherColumns)?.name.as_bytes() != name {
            row.push(Value::Absent);
        }
        read_value(input).map(|value| row.push(value))
    })?;
    row.extend(columns.map(|_| Value::Absent));
    Ok(row)
}

#[inline]
fn read_value(input: &mut Decoder<'_>) -> Result<Value, DecodeError> {
    Ok(match input.long()? {
        NULL => Value::Null,
        BOOLEAN => Value::Boolean(input.boolean()?),
        LONG => Value::Long(input.long()?),
        DOUBLE => Value::Double(Double::new(input.double()?)),
        BYTES => Value::Bytes(input.bytes()?),
        STRING => Value::Text(
            ByteString::try_from(input.bytes()?).map_err(|_| DecodeError::Damaged("a string is not UTF-8"))?,
        ),
        _ => return Err(DecodeError::Damaged("a value is of no known type")),
    })
}

/// One column of a row, as the publisher gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell<'a> {
    Absent,
    Unchanged,
    Null,
    Text(&'a [u8]),
}

/// Writes one table's changes. Its names are encoded once.
#[derive(Debug)]
pub struct ChangeEncoder {
    table: Vec<u8>,
    columns: Vec<(Vec<u8>, Encoding)>,
}

impl ChangeEncoder {
    pub fn new(table: &Table) -> Self {
        let mut name = Vec::new();
        put_name(&mut name, &table.table_name());
        let columns = table.carried().map(|column| {
            let mut name = Vec::new();
            put_bytes(&mut name, &column.name);
            (name, column.encoding)
        });
        Self { table: name, columns: columns.collect() }
    }

    /// Appends the body of a change. Each row has one cell for each column that the table's rows carry.
    pub fn encode<'a>(
        &self,
        out: &mut Vec<u8>,
        op: Op,
        before: Option<impl Iterator<Item = Cell<'a>>>,
        after: Option<impl Iterator<Item = Cell<'a>>>,
    ) -> Result<(), ValueError> {
        put_long(out, CHANGE);
        put_long(out, op as i64);
        out.extend_from_slice(&self.table);
        self.put_row(out, before)?;
        let unchanged = self.put_row(out, after)?;
        crate::avro::put_array(out, &unchanged, |out, name| out.extend_from_slice(name));
        Ok(())
    }

    /// Returns the encoded names of the unchanged columns.
    fn put_row<'a>(
        &self,
        out: &mut Vec<u8>,
        row: Option<impl Iterator<Item = Cell<'a>>>,
    ) -> Result<Vec<&[u8]>, ValueError> {
        let mut unchanged = Vec::new();
        put_long(out, row.is_some().into());
        let Some(row) = row else { return Ok(unchanged) };
        // The count leads the entries but is known only after them. Below 64 it fits the byte kept for it.
        let count_at = out.len();
        out.push(0);
        let mut count = 0_i64;
        for ((name, encoding), cell) in self.columns.iter().zip(row) {
            let text = match cell {
                Cell::Absent => continue,
                Cell::Unchanged => {
                    unchanged.push(name.as_slice());
                    continue;
                }
                Cell::Null => None,
                Cell::Text(text) => Some(text),
            };
            count += 1;
            out.extend_from_slice(name);
            match text {
                None => put_long(out, NULL),
                Some(text) => put_value(out, *encoding, text).ok_or(ValueError(*encoding))?,
            }
        }
        match count {
            0 => return Ok(unchanged),
            1..64 => out[count_at] = 2 * count as u8,
            _ => {
                let mut encoded = Vec::new();
                put_long(&mut encoded, count);
                out.splice(count_at..=count_at, encoded);
            }
        }
        out.push(0);
        Ok(unchanged)
    }
}

fn put_value(out: &mut Vec<u8>, encoding: Encoding, text: &[u8]) -> Option<()> {
    // A buffer that a large value has filled exactly would be copied whole for the record's last bytes.
    const LARGE: usize = 1 << 20;
    if text.len() > LARGE {
        out.reserve(text.len() + LARGE);
    }
    match encoding {
        Encoding::Boolean => {
            put_long(out, BOOLEAN);
            out.push(parse_boolean(text)?.into());
        }
        Encoding::Long => {
            put_long(out, LONG);
            put_long(out, parse_number(text)?);
        }
        Encoding::Double => {
            put_long(out, DOUBLE);
            out.extend_from_slice(&parse_number::<f64>(text)?.to_le_bytes());
        }
        Encoding::Bytes => {
            let digits = text.strip_prefix(b"\\x")?;
            put_long(out, BYTES);
            put_long(out, (digits.len() / 2) as i64);
            let start = out.len();
            out.resize(start + digits.len() / 2, 0);
            hex::decode_to_slice(digits, &mut out[start..]).ok()?;
        }
        Encoding::String => {
            put_long(out, STRING);
            put_bytes(out, if text.is_ascii() { text } else { str::from_utf8(text).ok()?.as_bytes() });
        }
    }
    Some(())
}
