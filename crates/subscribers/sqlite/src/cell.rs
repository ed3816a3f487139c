//! Values as SQLite stores them. No I/O.
//!
//! A column's affinity converts what it is given, and does not say when that loses something. So each value is
//! converted here, to what the column will leave alone, or refused.

use std::borrow::Cow;

use rusqlite::ToSql;
use rusqlite::types::{Assign, ValueRef};
use walrace_event::{Code, Column, Double, Encoding, Problem, Row, Value};
use walrace_plan::Feed;
use walrace_sql::{base_encoding, base_value, join};

use super::syntax::{literal, quote};

/// Every `f64` below this that has no fraction is an `i64`.
const INTEGER_BOUND: f64 = 9_223_372_036_854_775_808.0;

/// No two decimals of this many digits are the same `f64`.
const REAL_DIGITS: i32 = 15;
const INTEGER_DIGITS: i32 = 18;
/// What `ANY` is in a table that is not STRICT, where that word would turn long decimals into rounded numbers.
const LOOSE_ANY: &str = "NUMERIC_BLOB";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Cell<'a> {
    Null,
    Integer(i64),
    Real(Double),
    Text(Cow<'a, [u8]>),
    Blob(Cow<'a, [u8]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Affinity {
    Text,
    /// INTEGER stores values just as NUMERIC does.
    Numeric,
    Real,
    /// An INTEGER PRIMARY KEY, which makes up a number when it is given NULL.
    RowId,
    /// It converts nothing, and is given a decimal as a number where one holds it exactly, and else as text.
    Any,
    None,
}

/// Converts the values of one feed's rows.
pub(super) struct Cells<'f>(Vec<(&'f Column, Affinity)>);

/// The type of a column that Walrace creates.
pub(super) fn declared_type(column: &Column, strict: bool) -> &'static str {
    match base_encoding(column) {
        Encoding::Boolean | Encoding::Long => "INTEGER",
        Encoding::Double => "REAL",
        Encoding::Bytes => "BLOB",
        Encoding::String if !is_decimal(column) => "TEXT",
        Encoding::String => match precision_and_scale(column) {
            Some((precision, scale)) if scale <= 0 && precision - scale <= INTEGER_DIGITS => "INTEGER",
            Some((..=REAL_DIGITS, 1..=300)) => "REAL",
            _ if strict => "ANY",
            _ => LOOSE_ANY,
        },
    }
}

fn is_decimal(column: &Column) -> bool {
    column.base_type == "numeric" || column.base_type.starts_with("numeric(") && column.base_type.ends_with(')')
}

fn precision_and_scale(column: &Column) -> Option<(i32, i32)> {
    let modifiers = column.base_type.strip_prefix("numeric(")?.strip_suffix(')')?;
    let (precision, scale) = modifiers.split_once(',').unwrap_or((modifiers, "0"));
    Some((precision.trim().parse().ok()?, scale.trim().parse().ok()?))
}

/// `Some(true)` for a timestamp with a time zone, and `Some(false)` for one without.
pub(super) fn has_zone(column: &Column) -> Option<bool> {
    let base = &column.base_type;
    (base.starts_with("timestamp") && base.ends_with(" time zone")).then(|| base.ends_with("with time zone"))
}

impl Affinity {
    /// SQLite's own rules, in its order.
    pub(super) fn of(declared: &str, strict: bool) -> Self {
        let declared = declared.to_ascii_uppercase();
        let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
        match declared.as_str() {
            _ if has(&["INT"]) => Self::Numeric,
            _ if has(&["CHAR", "CLOB", "TEXT"]) => Self::Text,
            "ANY" if strict => Self::Any,
            LOOSE_ANY => Self::Any,
            _ if declared.is_empty() || has(&["BLOB"]) => Self::None,
            _ if has(&["REAL", "FLOA", "DOUB"]) => Self::Real,
            _ => Self::Numeric,
        }
    }

    /// A type that has this affinity. It serves as a target column's `base_type`.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Text => "TEXT",
            Self::Numeric => "NUMERIC",
            Self::Real => "REAL",
            Self::RowId => "ROWID",
            Self::Any => LOOSE_ANY,
            Self::None => "BLOB",
        }
    }

    /// Of the target's column that takes this one's values.
    pub(super) fn in_target(feed: &Feed, ours: &Column) -> Self {
        match feed.target.column(&ours.name).map(|theirs| theirs.base_type.as_str()) {
            Some(name) if name == Self::RowId.name() => Self::RowId,
            name => Self::of(name.unwrap_or_default(), false),
        }
    }

    /// For a statement's parameter. Where the target's column would not convert a value, it comes as that column holds it.
    pub(super) fn of_parameter(feed: &Feed, ours: &Column) -> Self {
        match Self::in_target(feed, ours) {
            affinity @ (Self::Text | Self::Any) if ours.encoding == Encoding::String => affinity,
            _ => Self::None,
        }
    }
}

impl<'f> Cells<'f> {
    pub(super) fn of(feed: &'f Feed) -> Self {
        Self(feed.table.carried().map(|ours| (ours, Affinity::in_target(feed, ours))).collect())
    }

    pub(super) fn get<'a>(&self, row: &'a Row, at: usize) -> Result<Cell<'a>, Problem> {
        let (column, affinity) = self.0[at];
        Cell::new(&row[at], column, affinity)
    }

    pub(super) fn pick<'a>(&self, row: &'a Row, columns: &[usize]) -> Result<Vec<Cell<'a>>, Problem> {
        columns.iter().map(|&at| self.get(row, at)).collect()
    }
}

impl<'a> Cell<'a> {
    pub(super) fn new(value: &'a Value, column: &Column, affinity: Affinity) -> Result<Self, Problem> {
        // A column for text gets a domain's value as the publisher wrote it.
        if affinity != Affinity::Text
            && let Some(value) = base_value(value, column)
        {
            return Cell::new(&value, column, affinity).map(Cell::into_owned);
        }
        let cell = match (value, affinity) {
            (Value::Null | Value::Absent | Value::Unchanged, _) => Some(Self::Null),
            (Value::Bytes(bytes), _) => Some(Self::Blob(Cow::Borrowed(bytes))),
            // SQLite's date functions want the minutes of an offset.
            (Value::Text(text), _) if text.ends_with("+00") && has_zone(column) == Some(true) => {
                Some(Self::text(format!("{text}:00")))
            }
            (Value::Text(text), Affinity::Any) if is_decimal(column) => Some(Self::decimal(text, column)),
            (Value::Text(text), Affinity::Text | Affinity::Any | Affinity::None) => {
                Some(Self::Text(Cow::Borrowed(text.as_bytes())))
            }
            (Value::Text(text), _) => Self::among_numbers(text, column, affinity),
            (_, Affinity::Text) => value.to_text().map(Self::text),
            (Value::Boolean(value), _) => Self::integer(i64::from(*value), affinity),
            (Value::Long(value), _) => Self::integer(*value, affinity),
            (Value::Double(value), _) => Self::real(value.get(), affinity),
        };
        cell.filter(|cell| affinity != Affinity::RowId || matches!(cell, Self::Integer(_))).ok_or_else(|| {
            let (name, kind) = (quote(&column.name), &column.type_name);
            let problem = format!(
                "SQLite cannot hold a value of column {name} ({kind}) exactly; convert it in a mapping, under \
                 [table.columns], or give the subscriber's column the type TEXT"
            );
            Problem::new(Code::Rejected, problem)
        })
    }

    pub(super) fn text(text: String) -> Self {
        Self::Text(text.into_bytes().into())
    }

    pub(super) fn into_owned(self) -> Cell<'static> {
        match self {
            Self::Null => Cell::Null,
            Self::Integer(value) => Cell::Integer(value),
            Self::Real(value) => Cell::Real(value),
            Self::Text(text) => Cell::Text(text.into_owned().into()),
            Self::Blob(bytes) => Cell::Blob(bytes.into_owned().into()),
        }
    }

    /// For DDL, which takes no parameters.
    pub(super) fn to_literal(&self) -> String {
        match self {
            Self::Null => "NULL".to_owned(),
            Self::Integer(value) => value.to_string(),
            Self::Real(value) => format!("{:?}", value.get()).replace("inf", "9e999"),
            Self::Text(text) => literal(&String::from_utf8_lossy(text)),
            Self::Blob(bytes) => format!("x'{}'", join(bytes.iter(), "", |byte| format!("{byte:02x}"))),
        }
    }

    fn integer(value: i64, affinity: Affinity) -> Option<Self> {
        match affinity {
            Affinity::Real => {
                (value as f64 as i128 == i128::from(value)).then(|| Self::Real(Double::new(value as f64)))
            }
            _ => Some(Self::Integer(value)),
        }
    }

    fn real(value: f64, affinity: Affinity) -> Option<Self> {
        if !matches!(affinity, Affinity::Any | Affinity::None) && value.fract() == 0.0 && value.abs() < INTEGER_BOUND {
            return Self::integer(value as i64, affinity);
        }
        // SQLite turns NaN into NULL.
        (!value.is_nan()).then(|| Self::Real(Double::new(value)))
    }

    /// Text sorts after every number, which is NaN's place on the publisher too.
    fn decimal(text: &'a str, column: &Column) -> Self {
        match text {
            "Infinity" => Self::Real(Double::new(f64::INFINITY)),
            "-Infinity" => Self::Real(Double::new(f64::NEG_INFINITY)),
            _ => Self::among_numbers(text, column, Affinity::Numeric)
                .unwrap_or(Self::Text(Cow::Borrowed(text.as_bytes()))),
        }
    }

    /// Text that looks like a number becomes one, so it must be how that number is written. Only a decimal may have
    /// zeros after its fraction, which do not change what it is.
    fn among_numbers(text: &'a str, column: &Column, affinity: Affinity) -> Option<Self> {
        let is_decimal = is_decimal(column);
        let Some(number) = text.trim().parse::<f64>().ok().filter(|_| text.contains(|c: char| c.is_ascii_digit()))
        else {
            return (!is_decimal).then_some(Self::Text(Cow::Borrowed(text.as_bytes())));
        };
        let digits =
            if is_decimal && text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text };
        match digits.parse::<i64>() {
            Ok(whole) => Self::integer(whole, affinity).filter(|_| whole.to_string() == digits),
            Err(_) => Self::real(number, affinity).filter(|_| number.to_string() == digits),
        }
    }
}

impl<'a> From<ValueRef<'a>> for Cell<'a> {
    fn from(value: ValueRef<'a>) -> Self {
        match value {
            ValueRef::Null => Self::Null,
            ValueRef::Integer(value) => Self::Integer(value),
            ValueRef::Real(value) => Self::Real(Double::new(value)),
            ValueRef::Text(text) => Self::Text(text.into()),
            ValueRef::Blob(bytes) => Self::Blob(bytes.into()),
        }
    }
}

impl ToSql for Cell<'_> {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        let value = match self {
            Self::Null => ValueRef::Null,
            Self::Integer(value) => ValueRef::Integer(*value),
            Self::Real(value) => ValueRef::Real(value.get()),
            Self::Text(text) => ValueRef::Text(text),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        };
        value.to_sql(to)
    }
}
