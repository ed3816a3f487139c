//! A value during evaluation.

use std::borrow::Cow;

use walrace_event::{Double, Encoding, Value};

use super::numeric::Numeric;
use super::sql_type::Type;
use super::{Evaluated, EvaluationError, float};

/// The checker knows each datum's type, so the accessors take the variant for granted.
#[derive(Clone, Debug)]
pub(super) enum Datum<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    /// A `real` is held widened, which is exact.
    Float(f64),
    Numeric(Cow<'a, Numeric>),
    Bytes(Cow<'a, [u8]>),
    /// PostgreSQL's text for any other type, and for a numeric that nothing has needed to parse.
    Text(Cow<'a, str>),
}

impl<'a> Datum<'a> {
    pub(super) fn of_column(value: Option<&'a Value>, wanted: Encoding) -> Evaluated<Self> {
        let wrong_type = EvaluationError("a column's value is missing, or is not of the column's type");
        Ok(match (value.ok_or(wrong_type)?, wanted) {
            (Value::Null, _) => Self::Null,
            (Value::Text(text), Encoding::String) => Self::Text(Cow::Borrowed(text)),
            (Value::Boolean(value), Encoding::Boolean) => Self::Boolean(*value),
            (Value::Long(value), Encoding::Long) => Self::Integer(*value),
            (Value::Double(value), Encoding::Double) => Self::Float(value.get()),
            (Value::Bytes(bytes), Encoding::Bytes) => Self::Bytes(Cow::Borrowed(bytes)),
            // A domain travels as text, whatever its base type.
            (Value::Text(text), _) => {
                let value = wanted.parse(text.as_bytes().clone()).map_err(|_| wrong_type)?;
                Datum::of_column(Some(&value), wanted)?.into_owned()
            }
            _ => return Err(wrong_type),
        })
    }

    pub(super) fn into_value(self, ty: &Type) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Boolean(value) => Value::Boolean(value),
            Self::Integer(value) => Value::Long(value),
            Self::Float(value) if *ty == Type::Real => Value::Double(Double::new(float::real_to_log(value))),
            Self::Float(value) => Value::Double(Double::new(value)),
            Self::Numeric(value) => Value::Text(value.to_text().into()),
            Self::Bytes(bytes) => Value::Bytes(bytes.into_owned().into()),
            Self::Text(text) => Value::Text(text.into_owned().into()),
        }
    }

    pub(super) fn into_owned(self) -> Datum<'static> {
        match self {
            Self::Null => Datum::Null,
            Self::Boolean(value) => Datum::Boolean(value),
            Self::Integer(value) => Datum::Integer(value),
            Self::Float(value) => Datum::Float(value),
            Self::Numeric(value) => value.into_owned().into(),
            Self::Bytes(bytes) => Datum::Bytes(Cow::Owned(bytes.into_owned())),
            Self::Text(text) => text.into_owned().into(),
        }
    }

    pub(super) fn borrowed(&self) -> Datum<'_> {
        match self {
            Self::Numeric(value) => Datum::Numeric(Cow::Borrowed(value)),
            Self::Bytes(bytes) => Datum::Bytes(Cow::Borrowed(bytes)),
            Self::Text(text) => Datum::Text(Cow::Borrowed(text)),
            small => small.clone(),
        }
    }

    /// What the type's output function prints.
    pub(super) fn output_text(&self, ty: &Type) -> Cow<'_, str> {
        match self {
            Self::Null => "".into(),
            Self::Boolean(value) => if *value { "t" } else { "f" }.into(),
            Self::Integer(value) => value.to_string().into(),
            Self::Float(value) => float::to_text(*value, *ty == Type::Real).into(),
            Self::Numeric(value) => value.to_text().into(),
            Self::Bytes(bytes) => format!("\\x{}", super::text::to_hex(bytes)).into(),
            Self::Text(text) => Cow::Borrowed(text),
        }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(super) fn truth(&self) -> Option<bool> {
        if let Self::Boolean(value) = self { Some(*value) } else { None }
    }

    pub(super) fn integer(&self) -> i64 {
        if let Self::Integer(value) = self { *value } else { unreachable!("checked to be an integer") }
    }

    pub(super) fn float(&self) -> f64 {
        if let Self::Float(value) = self { *value } else { unreachable!("checked to be a float") }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { self.text().as_bytes() }
    }

    pub(super) fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { unreachable!("checked to be held as text") }
    }

    pub(super) fn numeric(&self) -> Evaluated<Cow<'_, Numeric>> {
        match self {
            Self::Numeric(value) => Ok(Cow::Borrowed(value)),
            other => Numeric::parse(other.text()).map(Cow::Owned),
        }
    }
}

impl From<bool> for Datum<'_> {
    fn from(value: bool) -> Self {
        Self::Boolean(value)
    }
}

impl From<i64> for Datum<'_> {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

impl From<f64> for Datum<'_> {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl From<Numeric> for Datum<'_> {
    fn from(value: Numeric) -> Self {
        Self::Numeric(Cow::Owned(value))
    }
}

impl From<String> for Datum<'_> {
    fn from(text: String) -> Self {
        Self::Text(Cow::Owned(text))
    }
}

impl From<&str> for Datum<'static> {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl<T: Into<Self>> From<Option<T>> for Datum<'static> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
