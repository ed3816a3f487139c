//! Dates, times and intervals, from PostgreSQL's ISO text in UTC. `None` is a value outside the years 9999 BC to 9999,
//! or one that is too large for its number.

use jiff::SignedDuration;
use jiff::civil::Date;

const EPOCH: Date = Date::constant(1970, 1, 1);
const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;
/// A twelfth of 365.25 days.
const MONTH: i64 = DAY * 1461 / 48;

#[derive(Clone, Copy)]
pub(super) enum Unit {
    Milli = 1000,
    Micro = 1,
}

pub(super) fn days(text: &str) -> Option<i64> {
    let (text, before_christ) = era(text);
    days_in_era(text, before_christ)
}

pub(super) fn time(text: &str, unit: Unit) -> Option<i64> {
    Some(clock(text)? / unit as i64)
}

pub(super) fn timestamp(text: &str, unit: Unit) -> Option<i64> {
    match (text, unit) {
        ("infinity", Unit::Micro) => Some(i64::MAX),
        ("-infinity", Unit::Micro) => Some(i64::MIN),
        // The numbers by which PostgreSQL's Java driver stands for the infinities.
        ("infinity", Unit::Milli) => Some(9_223_372_036_825_200_000),
        ("-infinity", Unit::Milli) => Some(-9_223_372_036_832_400_000),
        _ => Some(moment(text)?.div_euclid(unit as i64)),
    }
}

pub(super) fn zoned_timestamp(text: &str, digits: usize) -> Option<String> {
    if text.ends_with("infinity") {
        return Some(text.to_owned());
    }
    let time = EPOCH.at(0, 0, 0, 0).checked_add(SignedDuration::from_micros(moment(text)?)).ok()?;
    let text = format!("{time:.digits$}Z");
    // Java gives a negative year four digits, not six.
    Some(text.strip_prefix("-00").map(|rest| format!("-{rest}")).unwrap_or(text))
}

pub(super) fn zoned_time(text: &str) -> Option<String> {
    let utc = jiff::Timestamp::from_microsecond(zoned_clock(text)?.rem_euclid(DAY)).ok()?;
    Some(utc.to_string().split_once('T')?.1.to_owned())
}

/// From `1 year -2 mons +3 days 04:05:06.7`.
pub(super) fn interval(text: &str) -> Option<i64> {
    let (mut words, mut total) = (text.split(' '), 0_i64);
    while let Some(word) = words.next() {
        let part = match words.next().map(|unit| unit.trim_end_matches('s')) {
            None => word.strip_prefix('-').map_or_else(|| clock(word), |rest| Some(-clock(rest)?))?,
            Some("year") => word.parse::<i64>().ok()?.checked_mul(12 * MONTH)?,
            Some("mon") => word.parse::<i64>().ok()?.checked_mul(MONTH)?,
            Some("day") => word.parse::<i64>().ok()?.checked_mul(DAY)?,
            Some(_) => return None,
        };
        total = total.checked_add(part)?;
    }
    Some(total)
}

fn era(text: &str) -> (&str, bool) {
    text.strip_suffix(" BC").map_or((text, false), |text| (text, true))
}

fn days_in_era(text: &str, before_christ: bool) -> Option<i64> {
    let mut parts = text.splitn(3, '-');
    let year = i16::try_from(parts.next()?.parse::<u16>().ok()?).ok()?;
    let year = if before_christ { 1 - year } else { year };
    let date = Date::new(year, parts.next()?.parse().ok()?, parts.next()?.parse().ok()?).ok()?;
    Some(date.duration_since(EPOCH).as_hours() / 24)
}

/// Microseconds since 1970.
fn moment(text: &str) -> Option<i64> {
    let (text, before_christ) = era(text);
    let (date, time) = text.split_once(' ')?;
    (days_in_era(date, before_christ)? * DAY).checked_add(zoned_clock(time)?)
}

fn zoned_clock(text: &str) -> Option<i64> {
    let Some(at) = text.find(['+', '-']) else { return clock(text) };
    let offset = clock(&text[at + 1..])?;
    clock(&text[..at])?.checked_add(if text[at..].starts_with('-') { offset } else { -offset })
}

/// Microseconds in `H[:MM[:SS[.F]]]`.
fn clock(text: &str) -> Option<i64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let fraction = i64::from(fraction.parse::<u32>().ok()?) * 10_i64.pow(6_usize.checked_sub(fraction.len())? as u32);
    whole.split(':').zip([3600, 60, 1]).try_fold(fraction, |total, (part, seconds)| {
        total.checked_add(i64::from(part.parse::<u32>().ok()?).checked_mul(seconds * SECOND)?)
    })
}
