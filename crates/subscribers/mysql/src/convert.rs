//! A value as a column would hold it, or why it cannot. Even in strict mode, the server rounds fractions and cuts
//! spaces with a note at most, so this is decided here. No I/O.

use mysql_async::Value as Parameter;
use walrace_event::{Code, Column, Problem, Value};
use walrace_plan::{Feed, TargetColumn};
use walrace_sql::base_value;

use super::kind::Kind;
use super::quote;

type Fitted = Result<Parameter, &'static str>;

const ROUNDED: &str = "it would be rounded";
const OUT_OF_RANGE: &str = "it is out of range";
const NOT_A_NUMBER: &str = "it is not a finite number";
const TOO_LONG: &str = "it is too long";
const NOT_A_DATE: &str = "it is not a date in UTC between the years 1 and 9999";

/// One of a row's values, on its way to its column.
pub(super) struct Slot<'a> {
    pub(super) at: usize,
    pub(super) column: &'a TargetColumn,
    pub(super) kind: Kind,
    source: &'a Column,
    /// For NULL, an AUTO_INCREMENT or TIMESTAMP column would make up a value.
    refuses_null: bool,
}

impl<'a> Slot<'a> {
    /// Those of `columns` that are written.
    pub(super) fn all(feed: &'a Feed, columns: &[usize]) -> Vec<Self> {
        let slot = |(at, source)| {
            let column = feed.column(at);
            let refuses_null = column.not_null && column.has_default && !feed.target.triggered;
            Self { at, column, kind: Kind::of(&column.type_name), source, refuses_null }
        };
        let wanted = |(at, _): &(usize, _)| columns.contains(at) && feed.written.contains(at);
        feed.table.carried().enumerate().filter(wanted).map(slot).collect()
    }

    pub(super) fn name(&self) -> String {
        quote(&self.column.name)
    }

    /// The value in an old row.
    pub(super) fn sought(&self, row: &[Value]) -> Result<Parameter, Problem> {
        let value = row.get(self.at).unwrap_or(&Value::Absent);
        fit(value, self.source, &self.kind).map_err(|why| misfit(&self.column.name, &self.column.type_name, why))
    }

    /// The value in a new row.
    pub(super) fn stored(&self, row: &[Value]) -> Result<Parameter, Problem> {
        if self.refuses_null && row.get(self.at) == Some(&Value::Null) {
            return Err(Problem::new(Code::Conflict, format!("column {} cannot be NULL", self.name())));
        }
        self.sought(row)
    }
}

pub(super) fn misfit(column: &str, type_name: &str, why: &str) -> Problem {
    let problem = format!("a value does not fit column {} ({type_name}): {why}", quote(column));
    Problem::new(Code::Rejected, format!("{problem}; change the column's type, or convert the value in a mapping"))
}

pub(super) fn fit(value: &Value, source: &Column, kind: &Kind) -> Fitted {
    // A column for text gets a domain's value as the publisher wrote it.
    if !kind.is_collated()
        && let Some(value) = base_value(value, source)
    {
        return fit(&value, source, kind);
    }
    let owned;
    let text = match (value, kind) {
        (Value::Absent | Value::Unchanged | Value::Null, _) => return Ok(Parameter::NULL),
        (Value::Long(number), Kind::Integer { min, max }) => return integer((*number).into(), *min, *max),
        (Value::Long(number), Kind::Bit(bits)) => return integer((*number).into(), 0, (1 << (*bits).min(64)) - 1),
        (Value::Bytes(bytes), Kind::Binary { most_bytes, padded }) => return binary(bytes, *most_bytes, *padded),
        (Value::Double(number), Kind::Float { single, scale }) => return float(number.get(), source, *single, *scale),
        (Value::Boolean(truth), Kind::Integer { .. } | Kind::Bit(_) | Kind::Decimal { .. } | Kind::Float { .. }) => {
            if *truth {
                "1"
            } else {
                "0"
            }
        }
        (Value::Double(number), Kind::Integer { .. } | Kind::Decimal { .. }) => {
            owned = number.get().to_string();
            &owned
        }
        (Value::Text(text), _) => text,
        _ => {
            owned = value.to_text().unwrap_or_default();
            &owned
        }
    };
    fit_text(text, source, kind)
}

fn fit_text(text: &str, source: &Column, kind: &Kind) -> Fitted {
    let unless = |wrong: bool, why| if wrong { Err(why) } else { Ok(Parameter::from(text)) };
    match *kind {
        Kind::Integer { min, max } => match digits(text)? {
            (sign, whole, "") => integer(format!("{sign}0{whole}").parse().map_err(|_| OUT_OF_RANGE)?, min, max),
            _ => Err(ROUNDED),
        },
        Kind::Bit(bits) => {
            let number = u64::from_str_radix(text, 2).ok().filter(|_| text.len() <= bits);
            number.map(Parameter::UInt).ok_or("it is not a bit string of that length")
        }
        Kind::Decimal { precision, scale } => match digits(text)? {
            (_, whole, _) if whole.len() + scale > precision => Err("it has too many digits"),
            (_, _, fraction) if fraction.len() > scale => Err(ROUNDED),
            (sign, whole, fraction) => Ok(format!("{sign}0{whole}.{fraction:0<1}").into()),
        },
        Kind::Float { single, scale } => {
            let (exact, number) = (digits(text)?, text.parse::<f64>().map_err(|_| NOT_A_NUMBER)?);
            if digits(&number.to_string())? == exact { float(number, source, single, scale) } else { Err(ROUNDED) }
        }
        Kind::Text { most_chars, padded } => {
            // The spaces that pad a `character` value mean nothing on either side.
            let is_padding = padded && (source.base_type.starts_with("character(") || source.base_type == "bpchar");
            let text = if is_padding { text.trim_end_matches(' ') } else { text };
            match text.len() > most_chars && text.chars().count() > most_chars {
                true => Err(TOO_LONG),
                false if padded && text.ends_with(' ') => Err("its trailing spaces would be cut"),
                false => Ok(text.into()),
            }
        }
        Kind::LongText { most_bytes } => unless(text.len() as u64 > most_bytes, TOO_LONG),
        Kind::Binary { most_bytes, padded } => binary(text.as_bytes(), most_bytes, padded),
        Kind::Date => match moment(text)? {
            (date, "00:00:00") => Ok(date.into()),
            _ => Err("its time of day would be cut"),
        },
        Kind::DateTime(kept) => {
            let (date, time) = moment(text)?;
            Ok(format!("{date} {}", clock(time, kept)?).into())
        }
        Kind::Time(kept) => clock(text, kept).map(Parameter::from),
        Kind::Labels(ref labels) => {
            let label = format!(",'{}',", text.replace('\\', "\\\\").replace('\'', "''"));
            unless(!labels.contains(&label), "it is not one of the labels")
        }
        Kind::Other => Ok(text.into()),
    }
}

fn integer(number: i128, min: i128, max: i128) -> Fitted {
    let parameter = i64::try_from(number).map(Parameter::Int).or_else(|_| u64::try_from(number).map(Parameter::UInt));
    parameter.ok().filter(|_| (min..=max).contains(&number)).ok_or(OUT_OF_RANGE)
}

fn float(number: f64, source: &Column, single: bool, scale: Option<usize>) -> Fitted {
    if !number.is_finite() {
        return Err(NOT_A_NUMBER);
    }
    let held = if single { f64::from(number as f32) } else { number };
    // A `real` travels as the shortest decimal that identifies it, so narrowing that gives back the original.
    let narrowed = held != number && source.base_type != "real";
    if narrowed || scale.is_some_and(|scale| format!("{number:.scale$}").parse() != Ok(number)) {
        return Err(ROUNDED);
    }
    // The engines differ over a negative zero, and adding zero takes its sign.
    Ok(Parameter::Double(held + 0.0))
}

fn binary(bytes: &[u8], most_bytes: u64, padded: bool) -> Fitted {
    match bytes.len() as u64 {
        length if length > most_bytes => Err(TOO_LONG),
        length if length < most_bytes && padded => Err("it would be padded with zeros"),
        _ => Ok(bytes.into()),
    }
}

/// A decimal's sign, and its significant digits before and after the point.
fn digits(text: &str) -> Result<(&str, &str, &str), &'static str> {
    let (sign, number) = text.strip_prefix('-').map_or(("", text), |number| ("-", number));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return Err(NOT_A_NUMBER);
    }
    Ok((sign, whole.trim_start_matches('0'), fraction.trim_end_matches('0')))
}

/// The date and the time of day.
fn moment(text: &str) -> Result<(&str, &str), &'static str> {
    let (date, time) = text.split_once(' ').unwrap_or((text, "00:00:00"));
    let time = time.strip_suffix("+00").unwrap_or(time);
    let is_plain = has_shape(date, "0000-00-00") && !time.contains([' ', '+', '-']) && time != "BC";
    if is_plain { Ok((date, time)) } else { Err(NOT_A_DATE) }
}

fn clock(text: &str, kept: usize) -> Result<&str, &'static str> {
    let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
    if !has_shape(seconds, "00:00:00") || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err("it is not a time of day without a zone");
    }
    if fraction.trim_end_matches('0').len() > kept { Err(ROUNDED) } else { Ok(text) }
}

fn has_shape(text: &str, shape: &str) -> bool {
    let fits = |(byte, model): (u8, u8)| if model == b'0' { byte.is_ascii_digit() } else { byte == model };
    text.len() == shape.len() && text.bytes().zip(shape.bytes()).all(fits)
}

#[cfg(test)]
mod tests {
    use walrace_event::Encoding;

    use super::*;

    #[test]
    fn only_what_is_held_exactly_fits() {
        let source: Column = serde_json::from_value(serde_json::json!({
            "number": 1, "name": "v", "type_name": "text", "base_type": "text", "encoding": Encoding::String,
            "key": false, "not_null": false, "toastable": false,
        }))
        .unwrap();
        for (declared, fitting, misfits) in [
            ("tinyint(3) unsigned", "0|255|7.00", "-1|256|1.5|NaN|"),
            ("decimal(5,2)", "-999.99|0.100|0", "1000|0.001|Infinity|1e2"),
            ("float", "0.5|16777216", "0.1|16777217"),
            ("double", "0.1", "9007199254740993|NaN"),
            ("double(8,2)", "0.25", "0.125"),
            ("char(2)", "éé| a", "a |abc"),
            ("varchar(2)", "a ", "ab "),
            ("binary(2)", "ab", "a|abc"),
            ("date", "0001-01-01|2026-01-01 00:00:00", "0044-03-15 BC|infinity|10000-01-01|2026-01-01 00:00:01"),
            ("datetime(3)", "2026-01-01 10:00:00.123+00", "2026-01-01 10:00:00.1234|0044-03-15 10:00:00+00 BC"),
            ("time", "24:00:00", "10:00:00.5|10:00:00+02|1 day"),
            ("enum('a','it''s')", "a|it's", "A|1|a "),
        ] {
            let fits = |text: &str| fit(&Value::Text(text.into()), &source, &Kind::of(declared)).is_ok();
            fitting.split('|').for_each(|text| assert!(fits(text), "{text} in {declared}"));
            misfits.split('|').for_each(|text| assert!(!fits(text), "{text} in {declared}"));
        }
    }
}
