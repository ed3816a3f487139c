//! A column's default, as Debezium puts it in a schema: a constant as it is, and a function as its type's zero.

use super::form::Form;
use crate::connect::Datum;

/// `None` if it has no value that a schema could state.
pub(super) fn evaluate(form: &Form, sql: &str) -> Option<Datum> {
    let calls = sql.starts_with(|c: char| c.is_alphabetic()) && sql.ends_with(')') && !sql.starts_with("NULL")
        || sql.starts_with("CURRENT_")
        || sql.starts_with("LOCALTIME");
    let datum = match form {
        Form::Array(_) | Form::Bytes(_) | Form::Unknown(_) | Form::Point | Form::Hstore | Form::Bits => return None,
        Form::Uuid if calls => "00000000-0000-0000-0000-000000000000".into(),
        Form::Json if calls => "{}".into(),
        Form::ZonedTimestamp { .. } if calls => form.read("1970-01-01 00:00:00+00").ok()?,
        _ if calls => form.zero().ok()?,
        _ => form.read(&constant(sql)?).ok()?,
    };
    match datum {
        Datum::List(_) => None,
        Datum::Float(number) if !number.is_finite() => None,
        datum => Some(datum),
    }
}

/// The text of `42`, `true` or `'it''s'::text`.
fn constant(sql: &str) -> Option<String> {
    let Some(quoted) = sql.strip_prefix('\'') else {
        return (matches!(sql, "true" | "false") || sql.parse::<f64>().is_ok()).then(|| sql.to_owned());
    };
    Some(quoted.rsplit_once("'::")?.0.replace("''", "'"))
}
