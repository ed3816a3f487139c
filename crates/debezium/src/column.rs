//! A column as a field: its schema, and its values from PostgreSQL's text.

mod array;
mod binary;
mod decimal;
mod default;
mod form;
mod time;

use walrace_event::{Column, Table, Value};

use self::form::Form;
use crate::connect::{Datum, Kind, Schema};
use crate::{Error, Settings};

pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) schema: Schema,
    form: Form,
}

/// What is wrong with a value, and the remedy.
#[derive(Clone, Copy, Debug)]
struct BadValue(&'static str, &'static str);

const CAST: &str = "give the column another form in a mapping, as with a cast to text";
const UNREADABLE: BadValue = BadValue("has a value that its type's form cannot hold", CAST);
const UNSENT: BadValue = BadValue(
    "has a large value that an update left out, and its type has no placeholder",
    "drop it in a mapping, or give the table REPLICA IDENTITY FULL unless it is published with a column list",
);

impl Field {
    pub(crate) fn new(settings: &Settings, table: &Table, column: &Column) -> Self {
        let (form, schema) = Form::of(&column.base_type, &table.types, settings);
        let default = column.default.as_deref().and_then(|sql| default::evaluate(&form, sql));
        Self { name: column.name.clone(), schema: Schema { optional: !column.not_null, default, ..schema }, form }
    }

    pub(crate) fn convert(&self, value: &Value) -> Result<Datum, Error> {
        let converted = match (value, &self.form) {
            (Value::Null | Value::Absent, _) if self.schema.optional => Ok(Datum::Null),
            // Only a delete's old row lacks values, and the schema wants one all the same.
            (Value::Absent, form) => self.schema.default.clone().map_or_else(|| form.zero(), Ok),
            (Value::Null, _) => Err(BadValue("is NOT NULL, and has a NULL", "run `walrace resync` for the table")),
            (Value::Unchanged, form) => form.placeholder().ok_or(UNSENT),
            (Value::Boolean(value), Form::Boolean) => Ok(Datum::Boolean(*value)),
            (Value::Long(value), Form::Integer) => Ok(Datum::Integer(*value)),
            (Value::Double(value), Form::Float) => Ok(Datum::Float(value.get())),
            (Value::Bytes(bytes), Form::Bytes(mode)) => Ok(mode.datum(bytes.clone())),
            (Value::Text(text), Form::Text) => Ok(Datum::Text(text.clone())),
            (Value::Text(text), form) => form.read(text),
            (other, form) => form.read(&other.to_text().unwrap_or_default()),
        };
        let converted = converted.and_then(|datum| match (&self.schema.kind, &datum) {
            (Kind::Array(item), Datum::List(items)) if !item.optional && items.contains(&Datum::Null) => {
                Err(BadValue("has a NULL in an array of enums", CAST))
            }
            _ => Ok(datum),
        });
        converted.map_err(|BadValue(problem, remedy)| Error::new(&self.name, problem, remedy))
    }

    /// Whether two different values of its column can be written alike.
    pub(crate) fn is_lossy(&self, settings: &Settings, column: &Column) -> bool {
        match self.form {
            Form::ZonedTime | Form::Interval => true,
            Form::Bits => column.base_type.starts_with("bit varying"),
            Form::Decimal { .. } => settings.decimal_mode == crate::DecimalMode::Double,
            Form::Time(_) | Form::Timestamp(_) => settings.time_mode == crate::TimeMode::Connect,
            _ => false,
        }
    }

    /// In a header, a decimal is its digits.
    pub(crate) fn for_header(&self, value: &Value) -> Result<Datum, Error> {
        match (value, &self.form) {
            (Value::Text(text), Form::Decimal { .. }) => Ok(Datum::Text(text.clone())),
            _ => self.convert(value),
        }
    }

    /// A timestamp as a record's own.
    pub(crate) fn millis(&self, value: &Value) -> Result<Option<i64>, Error> {
        let Some(text) = value.to_text() else { return Ok(None) };
        let is_timestamp =
            matches!(self.form, Form::Timestamp(_) | Form::ZonedTimestamp { .. }) && !text.ends_with("infinity");
        let millis = time::timestamp(&text, time::Unit::Milli).filter(|millis| is_timestamp && *millis >= 0);
        millis.map(Some).ok_or_else(|| Error::new(&self.name, "is no timestamp from 1970 on", "leave `timestamp` out"))
    }
}
