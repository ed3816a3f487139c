//! Interval literals, which exist only to be added to a date or timestamp.

use super::sql_type::Type;
use super::time::{HOUR, MINUTE, Moment, SECOND};
use super::typed::Typed;
use super::{Checked, ExpressionError};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Interval {
    months: i64,
    days: i64,
    microseconds: i128,
}

impl Interval {
    pub(super) fn parse(text: &str) -> Checked<Self> {
        Self::read(&text.to_ascii_lowercase()).ok_or_else(|| {
            ExpressionError::new(format!("the interval '{text:.60}' is not supported"))
                .help("write whole numbers and units, as in '1 year -2 days 30 minutes'")
        })
    }

    fn read(text: &str) -> Option<Self> {
        let (mut interval, mut words) = (Self::default(), text.split_whitespace().peekable());
        words.peek()?;
        while let Some(count) = words.next() {
            let count = count.parse::<i32>().ok()?;
            let unit = words.next()?;
            match unit.strip_suffix('s').unwrap_or(unit) {
                "year" => interval.months += 12 * i64::from(count),
                "month" | "mon" => interval.months += i64::from(count),
                "week" => interval.days += 7 * i64::from(count),
                "day" => interval.days += i64::from(count),
                "hour" => interval.microseconds += HOUR * i128::from(count),
                "minute" | "min" => interval.microseconds += MINUTE * i128::from(count),
                "second" | "sec" => interval.microseconds += SECOND * i128::from(count),
                "millisecond" => interval.microseconds += 1000 * i128::from(count),
                "microsecond" => interval.microseconds += i128::from(count),
                _ => return None,
            }
        }
        Some(interval)
    }

    pub(super) fn negated(self) -> Self {
        Self { months: -self.months, days: -self.days, microseconds: -self.microseconds }
    }

    pub(super) fn added_to(self, operand: Typed) -> Checked<Typed> {
        if !operand.ty.is_time() {
            return Err(ExpressionError::new(format!(
                "an interval needs a date or timestamp, but found {}",
                operand.ty
            )));
        }
        let ty = if operand.ty == Type::Date { Type::Timestamp } else { operand.ty.clone() };
        Typed::strict(ty.clone(), vec![operand], move |v| {
            let at = Moment::of(&v[0])?.within_range(&ty)?.plus_months(self.months).within_range(&ty)?;
            at.plus_days(self.days).within_range(&ty)?.plus(self.microseconds).into_datum(&ty)
        })
    }
}
