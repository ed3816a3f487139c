//! Dates and timestamps, in UTC. The calendar is our own because date libraries end at the year 9999.

use super::datum::Datum;
use super::node::Outcome;
use super::sql_type::Type;
use super::{Evaluated, EvaluationError};

mod fields;

pub(super) use self::fields::{extractor, truncator};

pub(super) const SECOND: i128 = 1_000_000;
pub(super) const MINUTE: i128 = 60 * SECOND;
pub(super) const HOUR: i128 = 60 * MINUTE;
pub(super) const DAY: i128 = 24 * HOUR;

const FIRST_DAY: i64 = day_number(-4713, 11, 24);
const END_OF_TIMESTAMPS: i64 = day_number(294_277, 1, 1);
const END_OF_DATES: i64 = day_number(5_874_898, 1, 1);

/// Microseconds since 1970; the extremes are the infinities. A date is its midnight.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment(i128);

/// A day of the proleptic Gregorian calendar, in which the year 0 is 1 BC.
struct Civil {
    year: i64,
    month: i64,
    day: i64,
}

impl Moment {
    const PAST: Self = Self(i128::MIN);
    const FUTURE: Self = Self(i128::MAX);

    pub(super) fn of(datum: &Datum<'_>) -> Evaluated<Self> {
        Self::parse(datum.text(), &Type::Timestamptz)
    }

    pub(super) fn parse(text: &str, ty: &Type) -> Evaluated<Self> {
        if let Some(moment) = read_iso(text, ty) {
            return Ok(moment);
        }
        match text.to_ascii_lowercase().as_str() {
            "infinity" | "+infinity" => Ok(Self::FUTURE),
            "-infinity" => Ok(Self::PAST),
            "epoch" => Ok(Self(0)),
            "now" | "today" | "tomorrow" | "yesterday" => {
                Err(EvaluationError("a time that depends on the clock would differ each time a row is mapped"))
            }
            _ => Err(EvaluationError(
                "invalid date or timestamp: the form is YYYY-MM-DD[ HH:MM[:SS[.F]][+HH[:MM]]][ BC]",
            )),
        }
    }

    pub(super) fn into_datum(self, ty: &Type) -> Outcome {
        if !self.is_finite() {
            return Ok(if self == Self::PAST { "-infinity" } else { "infinity" }.into());
        }
        let Civil { year, month, day } = self.within_range(ty)?.civil();
        let mut text = String::with_capacity(36);
        push_fields(&mut text, &[("", if year > 0 { year } else { 1 - year }, 4), ("-", month, 2), ("-", day, 2)]);
        if *ty != Type::Date {
            let (seconds, fraction) = (self.time() as i64 / SECOND as i64, self.time() as i64 % SECOND as i64);
            push_fields(&mut text, &[(" ", seconds / 3600, 2), (":", seconds / 60 % 60, 2), (":", seconds % 60, 2)]);
            if fraction != 0 {
                push_fields(&mut text, &[(".", fraction, 6)]);
                text.truncate(text.trim_end_matches('0').len());
            }
        }
        text += if *ty == Type::Timestamptz { "+00" } else { "" };
        text += if year > 0 { "" } else { " BC" };
        Ok(text.into())
    }

    pub(super) fn within_range(self, ty: &Type) -> Evaluated<Self> {
        let (end, error) = match ty {
            Type::Date => (END_OF_DATES, "date out of range"),
            _ => (END_OF_TIMESTAMPS, "timestamp out of range"),
        };
        if !self.is_finite() || (FIRST_DAY..end).contains(&self.day()) { Ok(self) } else { Err(EvaluationError(error)) }
    }

    pub(super) fn plus(self, microseconds: i128) -> Self {
        if self.is_finite() { Self(self.0 + microseconds) } else { self }
    }

    pub(super) fn plus_days(self, days: i64) -> Self {
        self.plus(i128::from(days) * DAY)
    }

    /// A day that the new month lacks becomes its last.
    pub(super) fn plus_months(self, months: i64) -> Self {
        if !self.is_finite() {
            return self;
        }
        let Civil { year, month, day } = self.civil();
        let months = year * 12 + month - 1 + months;
        let (year, month) = (months.div_euclid(12), months.rem_euclid(12) + 1);
        Self::midnight(year, month, day.min(days_in_month(year, month))).plus(self.time())
    }

    pub(super) fn days_since(self, other: Self) -> Evaluated<i64> {
        let finite = self.is_finite() && other.is_finite();
        finite.then(|| self.day() - other.day()).ok_or(EvaluationError("cannot subtract infinite dates"))
    }

    /// PostgreSQL counts from 2000, and so rounds halves away from that year.
    pub(super) fn rounded(self, digits: u32) -> Self {
        if !self.is_finite() {
            return self;
        }
        let (origin, step) = (Self::midnight(2000, 1, 1), 10i128.pow(6 - digits));
        let distance = self.0 - origin.0;
        origin.plus(distance.signum() * ((distance.abs() + step / 2) / step * step))
    }

    fn midnight(year: i64, month: i64, day: i64) -> Self {
        Self(0).plus_days(day_number(year, month, day))
    }

    fn is_finite(self) -> bool {
        self != Self::PAST && self != Self::FUTURE
    }

    fn day(self) -> i64 {
        // A division of 128 bits is a slow call, and only the remotest dates need it.
        i64::try_from(self.0).map_or_else(|_| self.0.div_euclid(DAY) as i64, |near| near.div_euclid(DAY as i64))
    }

    fn time(self) -> i128 {
        self.0 - i128::from(self.day()) * DAY
    }

    /// The inverse of `day_number`.
    fn civil(self) -> Civil {
        let days = self.day() + 719_468;
        let (era, day_of_era) = (days.div_euclid(146_097), days.rem_euclid(146_097));
        let year = (day_of_era - day_of_era / 1460 + day_of_era / 36_524 - day_of_era / 146_096) / 365;
        let day_of_year = day_of_era - (365 * year + year / 4 - year / 100);
        let since_march = (5 * day_of_year + 2) / 153;
        let month = (since_march + 2) % 12 + 1;
        Civil {
            year: era * 400 + year + i64::from(month <= 2),
            month,
            day: day_of_year - (153 * since_march + 2) / 5 + 1,
        }
    }
}

/// Days since 1970, by Howard Hinnant's method: years start in March, and repeat in eras of 400.
const fn day_number(year: i64, month: i64, day: i64) -> i64 {
    let year = if month <= 2 { year - 1 } else { year };
    let (era, year) = (year.div_euclid(400), year.rem_euclid(400));
    let day_of_year = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    era * 146_097 + year * 365 + year / 4 - year / 100 + day_of_year - 719_468
}

fn days_in_month(year: i64, month: i64) -> i64 {
    day_number(year + month / 12, month % 12 + 1, 1) - day_number(year, month, 1)
}

/// Appends each prefix and number, padded with zeros to its width. `write!` would take most of a row's time.
fn push_fields(text: &mut String, fields: &[(&str, i64, usize)]) {
    for &(prefix, number, width) in fields {
        text.push_str(prefix);
        let (mut digits, mut rest, mut count) = ([b'0'; 20], number.unsigned_abs(), 0);
        while rest > 0 {
            digits[count] += (rest % 10) as u8;
            (rest, count) = (rest / 10, count + 1);
        }
        text.extend(digits[..count.max(width)].iter().rev().copied().map(char::from));
    }
}

/// A date ignores the time of day, and only a `timestamptz` heeds the offset.
fn read_iso(text: &str, ty: &Type) -> Option<Moment> {
    let (text, before_christ) = text.strip_suffix(" BC").map_or((text, false), |text| (text, true));
    let mut rest = Cursor(text.as_bytes());
    let year = rest.number(4, 7).filter(|year| *year > 0)?;
    let year = if before_christ { 1 - year } else { year };
    let month = rest.after(b'-').filter(|month| (1..=12).contains(month))?;
    let day = rest.after(b'-').filter(|day| (1..=days_in_month(year, month)).contains(day))?;
    let (time, offset) = if rest.eat(b' ') || rest.eat(b'T') { (rest.time()?, rest.offset()?) } else { (0, 0) };
    rest.0.is_empty().then(|| {
        Moment::midnight(year, month, day).plus(match ty {
            Type::Date => 0,
            Type::Timestamp => time,
            _ => time - offset,
        })
    })
}

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    fn eat(&mut self, byte: u8) -> bool {
        self.0.strip_prefix(&[byte]).map(|rest| self.0 = rest).is_some()
    }

    fn number(&mut self, fewest: usize, most: usize) -> Option<i64> {
        let count = self.0.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
        let digits = self.0.split_off(..count).filter(|_| count >= fewest)?;
        Some(digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')))
    }

    fn after(&mut self, separator: u8) -> Option<i64> {
        if self.eat(separator) { self.number(1, 2) } else { None }
    }

    fn time(&mut self) -> Option<i128> {
        let (hour, minute) = (self.number(1, 2)?, self.after(b':').filter(|minute| *minute < 60)?);
        let (mut second, mut fraction) = (0, 0);
        if self.eat(b':') {
            second = self.number(1, 2).filter(|second| *second <= 60)?;
            if self.eat(b'.') {
                let before = self.0.len();
                let digits = self.number(1, 15)? as f64;
                // PostgreSQL, too, rounds the fraction as a double.
                fraction = (digits / 10i64.pow((before - self.0.len()) as u32) as f64 * 1e6).round_ties_even() as i128;
            }
        }
        Some(i128::from(hour * 3600 + minute * 60 + second) * SECOND + fraction).filter(|time| *time <= DAY)
    }

    fn offset(&mut self) -> Option<i128> {
        self.eat(b' ');
        let west = self.eat(b'-');
        if !west && !self.eat(b'+') {
            self.0 = self.0.strip_prefix(b"Z").or(self.0.strip_prefix(b"UTC")).unwrap_or(self.0);
            return Some(0);
        }
        let mut seconds = self.number(1, 2).filter(|hours| *hours < 16)? * 3600;
        for unit in [60, 1] {
            if self.eat(b':') || (unit == 60 && !self.0.is_empty()) {
                seconds += unit * self.number(2, 2).filter(|count| *count < 60)?;
            }
        }
        Some(i128::from(if west { -seconds } else { seconds }) * SECOND)
    }
}
