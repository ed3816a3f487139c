//! PostgreSQL's `numeric`. The scale is part of the value, since it shows in the text, so each operation picks the
//! scale that PostgreSQL picks.

use std::borrow::Cow;
use std::cmp::Ordering;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{Signed, ToPrimitive, Zero};

use super::{Arithmetic, DIVISION_BY_ZERO, Evaluated, EvaluationError, float};

const MAX_SCALE: i64 = 16_383;
const MAX_WHOLE_DIGITS: i64 = 131_072;
const OVERFLOW: EvaluationError = EvaluationError("value overflows numeric format");
const INVALID: EvaluationError = EvaluationError("invalid input for type numeric");

#[derive(Clone, Debug)]
pub(super) enum Numeric {
    Finite(Decimal),
    /// NaN or an infinity, which calculate as the doubles do.
    Special(f64),
}

/// `units` divided by ten to the power of `scale`, which is never negative.
#[derive(Clone, Debug)]
pub(super) struct Decimal {
    units: BigInt,
    scale: i64,
}

#[derive(Clone, Copy)]
pub(super) enum Rounding {
    HalfAwayFromZero,
    TowardsZero,
    Down,
    Up,
}

impl Numeric {
    pub(super) fn new(units: impl Into<BigInt>, scale: i64) -> Self {
        Self::Finite(Decimal::new(units.into(), scale))
    }

    pub(super) fn parse(text: &str) -> Evaluated<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        if unsigned.starts_with(['i', 'I']) || text.eq_ignore_ascii_case("nan") {
            return text.parse().map(Self::Special).map_err(|_| INVALID);
        }
        let (mantissa, exponent) = match split(unsigned, b'e') {
            Some((mantissa, exponent)) => (mantissa, i64::from(exponent.parse::<i32>().map_err(|_| INVALID)?)),
            None => (unsigned, 0),
        };
        let (whole, fraction) = split(mantissa, b'.').unwrap_or((mantissa, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        if digits().next().is_none() || !digits().all(|digit| digit.is_ascii_digit()) {
            return Err(INVALID);
        }
        let scale = fraction.len() as i64 - exponent;
        let significant = digits().skip_while(|digit| *digit == b'0').count() as i64;
        if scale > MAX_SCALE || significant - scale > MAX_WHOLE_DIGITS {
            return Err(OVERFLOW);
        }
        let units = if significant <= 19 {
            BigInt::from(digits().fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0')))
        } else {
            BigInt::parse_bytes(&digits().collect::<Vec<_>>(), 10).ok_or(INVALID)?
        };
        Ok(Self::new(if text.starts_with('-') { -units } else { units }, scale))
    }

    /// Keeps only the digits that the float's type guarantees, as PostgreSQL does.
    pub(super) fn from_float(value: f64, real: bool) -> Evaluated<Self> {
        let text = format!("{value:.*e}", if real { 5 } else { 14 });
        match text.split_once('e') {
            Some((mantissa, exponent)) => Self::parse(&format!("{}e{exponent}", mantissa.trim_end_matches('0'))),
            None => Ok(Self::Special(value)),
        }
    }

    pub(super) fn to_text(&self) -> String {
        let Self::Finite(Decimal { units, scale }) = self else { return float::to_text(self.signum(), false) };
        let magnitude = units.magnitude();
        let mut buffer = itoa::Buffer::new();
        let digits = match magnitude.to_u64() {
            Some(small) => Cow::Borrowed(buffer.format(small)),
            None => Cow::Owned(magnitude.to_string()),
        };
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(*scale as usize));
        [
            if units.is_negative() { "-" } else { "" },
            if whole.is_empty() { "0" } else { whole },
            if *scale > 0 { "." } else { "" },
            &"0".repeat(*scale as usize - fraction.len()),
            fraction,
        ]
        .concat()
    }

    /// The nearest integer, if there is one in 64 bits.
    pub(super) fn to_integer(&self) -> Option<i64> {
        let Self::Finite(value) = self else { return None };
        value.rounded(0, Rounding::HalfAwayFromZero).units.to_i64()
    }

    pub(super) fn compare(&self, other: &Self) -> Ordering {
        let (Self::Finite(a), Self::Finite(b)) = (self, other) else {
            return float::compare(self.signum(), other.signum());
        };
        let scale = a.scale.max(b.scale);
        match (a.small_units_at(scale), b.small_units_at(scale)) {
            (Some(a), Some(b)) => a.cmp(&b),
            _ => a.units_at(scale).cmp(&b.units_at(scale)),
        }
    }

    pub(super) fn calculate(&self, operation: Arithmetic, other: &Self) -> Evaluated<Self> {
        let divides = matches!(operation, Arithmetic::Divide | Arithmetic::Remainder);
        if divides && other.signum() == 0.0 && !self.signum().is_nan() {
            return Err(DIVISION_BY_ZERO);
        }
        let (Self::Finite(a), Self::Finite(b)) = (self, other) else {
            return Ok(match float::calculate(operation, self.signum(), other.signum(), false)? {
                result if !result.is_finite() => Self::Special(result),
                _ if operation == Arithmetic::Remainder => self.clone(),
                _ => Self::new(0, 0),
            });
        };
        let scale = a.scale.max(b.scale);
        let result = match operation {
            Arithmetic::Add => Decimal::new(&*a.units_at(scale) + &*b.units_at(scale), scale),
            Arithmetic::Subtract => Decimal::new(&*a.units_at(scale) - &*b.units_at(scale), scale),
            Arithmetic::Remainder => Decimal::new(&*a.units_at(scale) % &*b.units_at(scale), scale),
            Arithmetic::Multiply => Decimal::new(&a.units * &b.units, a.scale + b.scale),
            Arithmetic::Divide => a.divided_by(b),
        };
        result.within_limits()
    }

    pub(super) fn negated(&self) -> Self {
        match self {
            Self::Finite(value) => Self::new(-&value.units, value.scale),
            Self::Special(value) => Self::Special(-value),
        }
    }

    pub(super) fn abs(&self) -> Self {
        if self.signum() < 0.0 { self.negated() } else { self.clone() }
    }

    pub(super) fn round(&self, scale: i64, rounding: Rounding) -> Evaluated<Self> {
        let Self::Finite(value) = self else { return Ok(self.clone()) };
        value.rounded(scale.clamp(-MAX_WHOLE_DIGITS - 1, MAX_SCALE), rounding).within_limits()
    }

    /// The value as a `numeric(precision, scale)`.
    pub(super) fn fit(&self, precision: i64, scale: i64) -> Evaluated<Self> {
        match self.round(scale, Rounding::HalfAwayFromZero)? {
            Self::Finite(value) if value.has_at_most(precision - scale) => Ok(Self::Finite(value)),
            Self::Special(value) if value.is_nan() => Ok(Self::Special(value)),
            _ => Err(EvaluationError("numeric field overflow")),
        }
    }

    /// A finite value's sign, which is all that matters beside a special one; or the special value.
    fn signum(&self) -> f64 {
        match self {
            Self::Finite(value) => f64::from(i8::from(value.units.is_positive()) - i8::from(value.units.is_negative())),
            Self::Special(value) => *value,
        }
    }
}

impl Decimal {
    fn new(units: BigInt, scale: i64) -> Self {
        if scale < 0 { Self { units: units * power_of_ten(-scale), scale: 0 } } else { Self { units, scale } }
    }

    fn units_at(&self, larger_scale: i64) -> Cow<'_, BigInt> {
        match larger_scale - self.scale {
            0 => Cow::Borrowed(&self.units),
            more => Cow::Owned(power_of_ten(more) * &self.units),
        }
    }

    /// Most values fit, and then need no allocation.
    fn small_units_at(&self, larger_scale: i64) -> Option<i64> {
        self.units.to_i64()?.checked_mul(10i64.checked_pow((larger_scale - self.scale) as u32)?)
    }

    fn rounded(&self, scale: i64, rounding: Rounding) -> Self {
        if scale >= self.scale {
            return Self::new(self.units_at(scale).into_owned(), scale);
        }
        let dropped = self.scale - scale;
        let units = match (self.units.to_i64(), 10i64.checked_pow(dropped as u32)) {
            (Some(units), Some(power)) => divide(&units, &power, rounding).into(),
            _ => divide(&self.units, &power_of_ten(dropped), rounding),
        };
        Self::new(units, scale)
    }

    /// PostgreSQL aims at 16 significant digits, from an estimate that it makes in base 10000.
    fn divided_by(&self, divisor: &Self) -> Self {
        let ((weight, first), (divisor_weight, divisor_first)) = (self.leading_group(), divisor.leading_group());
        let quotient_weight = weight - divisor_weight - i64::from(first <= divisor_first);
        let scale = (16 - 4 * quotient_weight).max(self.scale).max(divisor.scale).min(1000);
        let common = self.scale.max(divisor.scale);
        Self::new(divide(&self.units_at(common + scale), &divisor.units_at(common), Rounding::HalfAwayFromZero), scale)
    }

    /// The place and value of the first digit in base 10000.
    fn leading_group(&self) -> (i64, u32) {
        if self.units.is_zero() {
            return (0, 0);
        }
        let digits = self.units.magnitude().to_string();
        let exponent = digits.len() as i64 - 1 - self.scale;
        let group = digits.bytes().chain([b'0'; 3]).take(exponent.rem_euclid(4) as usize + 1);
        (exponent.div_euclid(4), group.fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0')))
    }

    fn has_at_most(&self, whole_digits: i64) -> bool {
        let digits = (whole_digits + self.scale).max(0);
        // A digit holds over three bits, which nearly always settles it without the power.
        self.units.bits() as i64 <= 3 * digits || self.units.magnitude() < power_of_ten(digits).magnitude()
    }

    fn within_limits(self) -> Evaluated<Numeric> {
        let value = if self.scale > MAX_SCALE { self.rounded(MAX_SCALE, Rounding::HalfAwayFromZero) } else { self };
        if value.has_at_most(MAX_WHOLE_DIGITS) { Ok(Numeric::Finite(value)) } else { Err(OVERFLOW) }
    }
}

fn divide<T: Signed + Ord + Clone>(dividend: &T, divisor: &T, rounding: Rounding) -> T {
    let quotient = dividend.clone() / divisor.clone();
    let remainder = (dividend.clone() - quotient.clone() * divisor.clone()).abs();
    let negative = dividend.is_negative() != divisor.is_negative();
    let away_from_zero = match rounding {
        _ if remainder.is_zero() => false,
        Rounding::HalfAwayFromZero => divisor.abs() - remainder.clone() <= remainder,
        Rounding::TowardsZero => false,
        Rounding::Down => negative,
        Rounding::Up => !negative,
    };
    if away_from_zero { quotient + if negative { -T::one() } else { T::one() } } else { quotient }
}

/// At an ASCII character in either case. On a few bytes, `split_once` takes longer to set up than this does to finish.
fn split(text: &str, separator: u8) -> Option<(&str, &str)> {
    let at = text.bytes().position(|byte| byte.to_ascii_lowercase() == separator)?;
    Some((&text[..at], &text[at + 1..]))
}

fn power_of_ten(exponent: i64) -> BigInt {
    let exponent = exponent as u32;
    10u128.checked_pow(exponent).map_or_else(|| BigInt::from(10).pow(exponent), BigInt::from)
}
