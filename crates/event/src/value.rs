//! Column values, and their conversion from and to PostgreSQL's text.

use std::io::Write;

use bytes::Bytes;
use bytestring::ByteString;
use serde::{Deserialize, Serialize};

/// One value for each column that the table's rows carry.
pub type Row = Vec<Value>;

/// Equality is that of the representation: `1.0` and `1.00` differ, and NaN equals itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Value {
    /// The publisher did not say: an old value outside the replica identity.
    #[default]
    Absent,
    /// A large value that an update left alone.
    Unchanged,
    Null,
    Boolean(bool),
    Long(i64),
    Double(Double),
    Bytes(Bytes),
    /// PostgreSQL's own text, for every type that has no variant above.
    Text(ByteString),
}

/// An `f64` that compares by its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Double(u64);

/// The Avro type in which a column's values travel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    Boolean,
    Long,
    Double,
    Bytes,
    #[default]
    String,
}

#[derive(Debug, thiserror::Error)]
#[error("a value is not a valid {0:?}")]
pub struct ValueError(pub(crate) Encoding);

impl Value {
    /// Whether this is a value or NULL, rather than something that the publisher left out.
    pub fn is_known(&self) -> bool {
        !matches!(self, Self::Absent | Self::Unchanged)
    }

    /// Appends the text that PostgreSQL reads as this value. Returns false, and appends nothing, if there is no value.
    pub fn write_text(&self, out: &mut Vec<u8>) -> bool {
        match self {
            Self::Absent | Self::Unchanged | Self::Null => return false,
            Self::Boolean(value) => out.push(if *value { b't' } else { b'f' }),
            Self::Long(value) => out.extend_from_slice(itoa::Buffer::new().format(*value).as_bytes()),
            Self::Double(value) => value.write_text(out),
            Self::Text(text) => out.extend_from_slice(text.as_bytes()),
            Self::Bytes(bytes) => {
                out.extend_from_slice(b"\\x");
                let start = out.len();
                out.resize(start + 2 * bytes.len(), 0);
                hex::encode_to_slice(bytes, &mut out[start..]).expect("there is room for two digits a byte");
            }
        }
        true
    }

    /// Nothing, for a value of a fixed size.
    pub fn contents(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
            _ => &[],
        }
    }

    pub fn to_text(&self) -> Option<String> {
        let mut text = Vec::new();
        self.write_text(&mut text).then(|| String::from_utf8(text).expect("text forms are UTF-8"))
    }
}

impl Double {
    pub fn new(value: f64) -> Self {
        Self(value.to_bits())
    }

    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }

    /// The shortest digits that read back exactly, laid out as `float8out` does.
    fn write_text(self, out: &mut Vec<u8>) {
        let value = self.get();
        let written = if value.is_infinite() {
            write!(out, "{}Infinity", if value < 0.0 { "-" } else { "" })
        } else if value.is_nan() || value == 0.0 || (1e-4..1e15).contains(&value.abs()) {
            write!(out, "{value}")
        } else {
            let text = format!("{value:e}");
            let (digits, exponent) = text.split_once('e').expect("scientific notation has an exponent");
            write!(out, "{digits}e{:+03}", exponent.parse::<i32>().expect("an exponent is a small integer"))
        };
        written.expect("a Vec takes every write");
    }
}

impl Encoding {
    /// The encoding of the PostgreSQL type with this OID.
    pub fn of_type(oid: u32) -> Self {
        match oid {
            16 => Self::Boolean,
            17 => Self::Bytes,
            20 | 21 | 23 => Self::Long,
            700 | 701 => Self::Double,
            _ => Self::String,
        }
    }

    /// Reads PostgreSQL's text for a value of this encoding.
    pub fn parse(self, text: Bytes) -> Result<Value, ValueError> {
        let value = match self {
            Self::Boolean => parse_boolean(&text).map(Value::Boolean),
            Self::Long => parse_number(&text).map(Value::Long),
            Self::Double => parse_number(&text).map(|value| Value::Double(Double::new(value))),
            Self::Bytes => {
                text.strip_prefix(b"\\x").and_then(|hex| hex::decode(hex).ok()).map(|b| Value::Bytes(b.into()))
            }
            Self::String => ByteString::try_from(text).ok().map(Value::Text),
        };
        value.ok_or(ValueError(self))
    }
}

pub(crate) fn parse_boolean(text: &[u8]) -> Option<bool> {
    match text {
        b"t" => Some(true),
        b"f" => Some(false),
        _ => None,
    }
}

pub(crate) fn parse_number<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}
