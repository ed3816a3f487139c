//! `real` and `double precision`, with PostgreSQL's range checks and text.

use std::cmp::Ordering;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, FromPrimitive};

use super::{Arithmetic, DIVISION_BY_ZERO, Evaluated, EvaluationError};

const OUT_OF_RANGE: EvaluationError = EvaluationError("floating-point value out of range");

pub(super) fn calculate(operation: Arithmetic, a: f64, b: f64, real: bool) -> Evaluated<f64> {
    let (result, may_be_zero) = match operation {
        Arithmetic::Add => (a + b, true),
        Arithmetic::Subtract => (a - b, true),
        Arithmetic::Multiply => (a * b, a == 0.0 || b == 0.0),
        Arithmetic::Divide if b == 0.0 && !a.is_nan() => return Err(DIVISION_BY_ZERO),
        Arithmetic::Divide => (a / b, a == 0.0 || b.is_infinite()),
        Arithmetic::Remainder => (a % b, true),
    };
    // A double has over twice a real's digits, so rounding twice gives the same as calculating in reals.
    let result = if real { f64::from(result as f32) } else { result };
    in_range(result, a.is_infinite() || b.is_infinite(), may_be_zero)
}

pub(super) fn narrow(value: f64) -> Evaluated<f64> {
    in_range(f64::from(value as f32), value.is_infinite(), value == 0.0)
}

fn in_range(value: f64, may_be_infinite: bool, may_be_zero: bool) -> Evaluated<f64> {
    if (value.is_infinite() && !may_be_infinite) || (value == 0.0 && !may_be_zero) {
        Err(OUT_OF_RANGE)
    } else {
        Ok(value)
    }
}

/// NaN equals itself, and is greater than everything else.
pub(super) fn compare(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

pub(super) fn parse(text: &str, real: bool) -> Evaluated<f64> {
    let value = read(text, real).ok_or(EvaluationError("invalid input for a floating-point number"))?;
    let mantissa = text.split(['e', 'E']).next().unwrap_or(text);
    let nonzero_digits = mantissa.bytes().any(|byte| matches!(byte, b'1'..=b'9'));
    in_range(value, !nonzero_digits, !nonzero_digits)
}

fn read(text: &str, real: bool) -> Option<f64> {
    if real { text.parse::<f32>().ok().map(f64::from) } else { text.parse().ok() }
}

/// The log holds a real as the double nearest to its text, which is not the real widened.
pub(super) fn real_from_log(value: f64) -> f64 {
    read(&format!("{value:e}"), true).unwrap_or(value)
}

pub(super) fn real_to_log(value: f64) -> f64 {
    read(&to_text(value, true), false).unwrap_or(value)
}

pub(super) fn to_text(value: f64, real: bool) -> String {
    if value.is_infinite() {
        return if value < 0.0 { "-Infinity" } else { "Infinity" }.to_owned();
    }
    if value.is_nan() || value == 0.0 {
        return value.to_string();
    }
    let scientific = shortest(value.abs(), real);
    let (mantissa, exponent) = scientific.split_once('e').expect("scientific notation has an exponent");
    let exponent: i32 = exponent.parse().expect("an exponent is a small integer");
    let (sign, digits) = (if value < 0.0 { "-" } else { "" }, mantissa.replace('.', ""));
    let whole = exponent.unsigned_abs() as usize + 1;
    match exponent {
        _ if exponent < -4 || exponent >= if real { 6 } else { 15 } => format!("{sign}{mantissa}e{exponent:+03}"),
        ..0 => format!("{sign}0.{}{digits}", "0".repeat(whole - 2)),
        _ if digits.len() <= whole => format!("{sign}{digits:0<whole$}"),
        _ => format!("{sign}{}.{}", &digits[..whole], &digits[whole..]),
    }
}

/// Unlike Rust, PostgreSQL breaks a tie in the last digit towards even, and never prints a number that lies exactly
/// between two floats: 1e23 is 9.999999999999999e+22.
fn shortest(value: f64, real: bool) -> String {
    let rusts = if real { format!("{:e}", value as f32) } else { format!("{value:e}") };
    let decimals = rusts.find('e').unwrap_or(0).saturating_sub(2);
    let rounded = |decimals: usize| format!("{value:.decimals$e}");
    let candidates = [rounded(decimals), rusts.clone()].into_iter().chain((decimals + 1..17).map(rounded));
    let mut exact = candidates.filter(|text| read(text, real) == Some(value));
    exact.find(|text| !is_midpoint(text, value, real)).unwrap_or(rusts)
}

fn is_midpoint(text: &str, value: f64, real: bool) -> bool {
    let single = value as f32;
    let neighbours =
        if real { [single.next_down(), single.next_up()].map(f64::from) } else { [value.next_down(), value.next_up()] };
    // Where floats are closer together than this, a midpoint has more digits than they do.
    neighbours[1] - value >= 2.0
        && neighbours.into_iter().any(|neighbour| {
            let sum = BigInt::from_f64(value).zip(BigInt::from_f64(neighbour)).map(|(a, b)| BigDecimal::from(a + b));
            sum == text.parse::<BigDecimal>().ok().map(|number| number.double())
        })
}
