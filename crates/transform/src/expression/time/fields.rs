//! `extract` and `date_trunc`.

use super::{Civil, DAY, HOUR, MINUTE, Moment, SECOND, day_number};
use crate::expression::datum::Datum;
use crate::expression::numeric::Numeric;
use crate::expression::sql_type::Type;
use crate::expression::{Checked, ExpressionError};

/// The function that takes a field from a value of type `ty`.
pub(in crate::expression) fn extractor(unit: &str, ty: &Type) -> Checked<impl Fn(Moment) -> Datum<'static> + use<>> {
    if !ty.is_time() {
        return Err(ExpressionError::new(format!("extract needs a date or timestamp, but found {ty}")));
    }
    let (unit, timed) = (singular(unit), *ty != Type::Date);
    let (field, scale): (fn(Moment) -> i128, i64) = match unit.as_str() {
        "epoch" if timed => (|at| at.0, 6),
        "epoch" => (|at| at.0 / SECOND, 0),
        "microsecond" if timed => (|at| at.time() % MINUTE, 0),
        "millisecond" if timed => (|at| at.time() % MINUTE, 3),
        "second" if timed => (|at| at.time() % MINUTE, 6),
        "minute" if timed => (|at| at.time() % HOUR / MINUTE, 0),
        "hour" if timed => (|at| at.time() / HOUR, 0),
        "day" => (|at| at.civil().day.into(), 0),
        "dow" => (|at| ((days_since_monday(at) + 1) % 7).into(), 0),
        "isodow" => (|at| (days_since_monday(at) + 1).into(), 0),
        "doy" => (|at| day_of_year(at).into(), 0),
        "week" => (|at| ((day_of_year(thursday(at)) + 6) / 7).into(), 0),
        "month" => (|at| at.civil().month.into(), 0),
        "quarter" => (|at| ((at.civil().month + 2) / 3).into(), 0),
        "year" => (|at| period(at, 1), 0),
        "isoyear" => (|at| period(thursday(at), 1), 0),
        "decade" => (|at| at.civil().year.div_euclid(10).into(), 0),
        "century" => (|at| period(at, 100), 0),
        "millennium" => (|at| period(at, 1000), 0),
        _ => return Err(ExpressionError::new(format!("cannot extract \"{unit}\" from a {ty}"))),
    };
    let grows = matches!(unit.as_str(), "epoch" | "year" | "isoyear" | "decade" | "century" | "millennium");
    Ok(move |at: Moment| match at {
        at if at.is_finite() => Numeric::new(field(at), scale).into(),
        at if grows => Numeric::Special(f64::INFINITY.copysign(at.0 as f64)).into(),
        _ => Datum::Null,
    })
}

pub(in crate::expression) fn truncator(unit: &str) -> Checked<impl Fn(Moment) -> Moment + use<>> {
    let truncate: fn(Moment) -> Moment = match singular(unit).as_str() {
        "microsecond" => |at| at,
        "millisecond" => |at| floor(at, 1000),
        "second" => |at| floor(at, SECOND),
        "minute" => |at| floor(at, MINUTE),
        "hour" => |at| floor(at, HOUR),
        "day" => |at| floor(at, DAY),
        "week" => |at| floor(at, DAY).plus_days(-days_since_monday(at)),
        "month" => |at| first_of_months(at, 1),
        "quarter" => |at| first_of_months(at, 3),
        "year" => |at| first_of_months(at, 12),
        "decade" => |at| Moment::midnight(at.civil().year.div_euclid(10) * 10, 1, 1),
        "century" => |at| Moment::midnight((at.civil().year - 1).div_euclid(100) * 100 + 1, 1, 1),
        "millennium" => |at| Moment::midnight((at.civil().year - 1).div_euclid(1000) * 1000 + 1, 1, 1),
        unit => return Err(ExpressionError::new(format!("date_trunc has no unit \"{unit}\""))),
    };
    Ok(move |at: Moment| if at.is_finite() { truncate(at) } else { at })
}

fn singular(unit: &str) -> String {
    unit.to_ascii_lowercase().trim_end_matches('s').to_owned()
}

fn floor(at: Moment, step: i128) -> Moment {
    at.plus(-at.0.rem_euclid(step))
}

fn first_of_months(at: Moment, months: i64) -> Moment {
    let Civil { year, month, .. } = at.civil();
    Moment::midnight(year, month - (month - 1) % months, 1)
}

fn days_since_monday(at: Moment) -> i64 {
    (at.day() + 3).rem_euclid(7)
}

/// An ISO week belongs to the year of its Thursday.
fn thursday(at: Moment) -> Moment {
    at.plus_days(3 - days_since_monday(at))
}

fn day_of_year(at: Moment) -> i64 {
    at.day() - day_number(at.civil().year, 1, 1) + 1
}

/// Years, centuries and millennia have no number zero.
fn period(at: Moment, years: i64) -> i128 {
    let index = (at.civil().year - 1).div_euclid(years);
    (index + i64::from(index >= 0)).into()
}
