//! Avro's binary primitives, and the schemas.
//!
//! Envelopes and rows are read and written here because `apache-avro` allocates every string and looks up every field
//! by name. It does parse the schemas, compute their fingerprints and encode table definitions, and the tests use it as
//! the oracle for the rest.

use std::sync::LazyLock;

use apache_avro::Schema;
use apache_avro::rabin::Rabin;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::writer::datum::GenericDatumWriter;
use bytes::Bytes;

use crate::{Table, TableName};

/// The two bytes of single-object encoding, then the schema's fingerprint.
pub(crate) type Marker = [u8; 10];

const EVENT_SCHEMA: &str = include_str!("../schemas/event.v2.avsc");

pub(crate) static EVENT_V1_MARKER: LazyLock<Marker> = LazyLock::new(|| marker(include_str!("../schemas/event.avsc")));
pub(crate) static EVENT_MARKER: LazyLock<Marker> = LazyLock::new(|| marker(EVENT_SCHEMA));
pub(crate) static SNAPSHOT_MARKER: LazyLock<Marker> =
    LazyLock::new(|| marker(include_str!("../schemas/snapshot.avsc")));
pub(crate) static SNAPSHOT_V2_MARKER: LazyLock<Marker> =
    LazyLock::new(|| marker(include_str!("../schemas/snapshot.v2.avsc")));

/// No string in a table definition comes near this, and a damaged length must not become an allocation.
const LONGEST_DEFINITION_STRING: usize = 16 << 20;

static TABLE_SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    apache_avro::util::max_allocation_bytes(LONGEST_DEFINITION_STRING);
    let Schema::Record(event) = parse(EVENT_SCHEMA) else { unreachable!("an event is a record") };
    let Some(Schema::Union(body)) = event.fields.last().map(|field| &field.schema) else {
        unreachable!("an event ends with its body")
    };
    let table = body.variants().iter().find(|body| body.name().is_some_and(|name| name.name() == "Table"));
    table.expect("one body is Table").clone()
});

fn marker(schema: &str) -> Marker {
    let fingerprint = parse(schema).fingerprint::<Rabin>();
    let mut marker = [0xC3, 0x01, 0, 0, 0, 0, 0, 0, 0, 0];
    marker[2..].copy_from_slice(&fingerprint.bytes);
    marker
}

fn parse(schema: &str) -> Schema {
    Schema::parse_str(schema).expect("the bundled schemas are valid")
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("it is not in a format that this version of Walrace knows")]
    Foreign,
    #[error("it is damaged: {0}")]
    Damaged(&'static str),
    #[error("its columns are not those of the table's definition")]
    OtherColumns,
}

/// Appends an Avro `int` or `long`.
#[inline]
pub fn put_long(out: &mut Vec<u8>, value: i64) {
    let mut zigzag = ((value << 1) ^ (value >> 63)).cast_unsigned();
    if zigzag < 0x80 {
        return out.push(zigzag as u8);
    }
    // All ten bytes are appended, since a copy of a fixed size needs no call.
    let (mut bytes, mut length, start) = ([0; 10], 0, out.len());
    while zigzag >= 0x80 {
        (bytes[length], length, zigzag) = (zigzag as u8 | 0x80, length + 1, zigzag >> 7);
    }
    bytes[length] = zigzag as u8;
    out.extend_from_slice(&bytes);
    out.truncate(start + length + 1);
}

/// Appends Avro `bytes` or a `string`.
pub fn put_bytes(out: &mut Vec<u8>, bytes: impl AsRef<[u8]>) {
    put_long(out, bytes.as_ref().len() as i64);
    out.extend_from_slice(bytes.as_ref());
}

pub(crate) fn put_array<T>(out: &mut Vec<u8>, items: &[T], mut put: impl FnMut(&mut Vec<u8>, &T)) {
    if !items.is_empty() {
        put_long(out, items.len() as i64);
        items.iter().for_each(|item| put(out, item));
    }
    out.push(0);
}

pub(crate) fn put_name(out: &mut Vec<u8>, table: &TableName) {
    put_long(out, table.id.into());
    put_bytes(out, &table.schema);
    put_bytes(out, &table.name);
}

pub(crate) fn put_table(out: &mut Vec<u8>, table: &Table) {
    let writer = GenericDatumWriter::builder(&TABLE_SCHEMA).build().expect("the Table schema is complete");
    writer.write_ser(out, table).expect("Table matches its schema");
}

pub(crate) fn put_table_in_oldest_version(out: &mut Vec<u8>, table: &Table) {
    put_table(out, table);
    if table.facts.is_empty() {
        // Without the empty map, which is one byte, it is version 1.
        out.pop();
    }
}

fn read_table(input: &mut &[u8]) -> Result<Table, DecodeError> {
    let reader = GenericDatumReader::builder(&TABLE_SCHEMA).build().expect("the Table schema is complete");
    reader.read_deser(input).map_err(|_| DecodeError::Damaged("a table definition cannot be read"))
}

/// Reads one record. Every length is checked against the bytes that are left before it is used.
pub(crate) struct Decoder<'a> {
    whole: &'a Bytes,
    rest: &'a [u8],
}

impl<'a> Decoder<'a> {
    pub(crate) fn new(bytes: &'a Bytes) -> Self {
        Self { whole: bytes, rest: bytes }
    }

    pub(crate) fn after_marker(bytes: &'a Bytes, marker: &Marker) -> Result<Self, DecodeError> {
        Ok(Self { whole: bytes, rest: bytes.strip_prefix(marker).ok_or(DecodeError::Foreign)? })
    }

    #[inline]
    pub(crate) fn long(&mut self) -> Result<i64, DecodeError> {
        let mut zigzag = 0_u64;
        for (index, &byte) in self.rest.iter().take(10).enumerate() {
            zigzag |= u64::from(byte & 0x7F) << (7 * index);
            if byte < 0x80 {
                self.rest = &self.rest[index + 1..];
                return Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
            }
        }
        Err(DecodeError::Damaged("a number does not end"))
    }

    /// A long that has to fit a narrower type.
    pub(crate) fn number<T: TryFrom<i64>>(&mut self) -> Result<T, DecodeError> {
        T::try_from(self.long()?).map_err(|_| DecodeError::Damaged("a number is out of range"))
    }

    #[inline]
    pub(crate) fn boolean(&mut self) -> Result<bool, DecodeError> {
        match self.take(1)? {
            [0] => Ok(false),
            [1] => Ok(true),
            _ => Err(DecodeError::Damaged("a boolean is neither 0 nor 1")),
        }
    }

    pub(crate) fn double(&mut self) -> Result<f64, DecodeError> {
        Ok(f64::from_le_bytes(self.take(8)?.try_into().expect("eight bytes were taken")))
    }

    #[inline]
    pub(crate) fn slice(&mut self) -> Result<&'a [u8], DecodeError> {
        let length = self.number()?;
        self.take(length)
    }

    /// Like `slice`, but sharing the record's buffer.
    #[inline]
    pub(crate) fn bytes(&mut self) -> Result<Bytes, DecodeError> {
        Ok(self.whole.slice_ref(self.slice()?))
    }

    pub(crate) fn string(&mut self) -> Result<String, DecodeError> {
        str::from_utf8(self.slice()?).map(str::to_owned).map_err(|_| DecodeError::Damaged("a string is not UTF-8"))
    }

    /// Calls `item` for each item of an array or entry of a map. Every item takes at least one byte.
    pub(crate) fn each(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(());
            }
            if count < 0 {
                let _block_size = self.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                item(self)?;
            }
        }
    }

    pub(crate) fn array<T>(&mut self, item: fn(&mut Self) -> Result<T, DecodeError>) -> Result<Vec<T>, DecodeError> {
        let mut items = Vec::new();
        self.each(|decoder| item(decoder).map(|item| items.push(item)))?;
        Ok(items)
    }

    pub(crate) fn table(&mut self) -> Result<Table, DecodeError> {
        read_table(&mut self.rest)
    }

    /// Nothing else may follow it.
    pub(crate) fn table_of_either_version(&mut self) -> Result<Table, DecodeError> {
        let with_no_facts = [self.rest, &[0]].concat();
        let mut unread = &with_no_facts[..];
        let table = read_table(&mut unread);
        self.rest = &self.rest[self.rest.len() - unread.len().saturating_sub(1)..];
        table
    }

    pub(crate) fn remainder(&mut self) -> Bytes {
        self.whole.slice_ref(std::mem::take(&mut self.rest))
    }

    pub(crate) fn finish(self) -> Result<(), DecodeError> {
        if self.rest.is_empty() { Ok(()) } else { Err(DecodeError::Damaged("bytes follow its end")) }
    }

    #[inline]
    fn take(&mut self, length: usize) -> Result<&'a [u8], DecodeError> {
        self.rest.split_off(..length).ok_or(DecodeError::Damaged("it ends too soon"))
    }
}
