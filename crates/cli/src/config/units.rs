//! Durations and sizes. No error repeats its input, which may have come from a secret.

use std::time::Duration;

const DAY_MS: u64 = 86_400_000;
/// Keeps deadlines, and Kafka's signed milliseconds, far from overflow.
const MAX_DAYS: u64 = 36_500;

/// Parses "500ms", "1.5h" or "7 days", to the millisecond.
pub(crate) fn parse_duration(text: &str) -> Result<Duration, String> {
    duration(text, None)
}

/// As [`parse_duration`], but a bare number is seconds, as it is for `sleep` and `timeout`.
pub(crate) fn parse_timeout(text: &str) -> Result<Duration, String> {
    duration(text, Some(1000))
}

fn duration(text: &str, bare_ms: Option<u64>) -> Result<Duration, String> {
    const EXPECTED: &str = "expected a duration, such as \"500ms\", \"60s\", \"5m\", \"12h\" or \"7d\"";
    let (number, unit) = split(text).ok_or(EXPECTED)?;
    let unit_ms = match unit.to_ascii_lowercase().as_str() {
        "" => bare_ms.ok_or("a duration needs a unit: ms, s, m, h or d, as in \"7d\"")?,
        "m" if unit == "M" => return Err("M could be minutes or months: write m for minutes, or use days".to_owned()),
        "ms" | "millisecond" | "milliseconds" => 1,
        "s" | "sec" | "secs" | "second" | "seconds" => 1000,
        "m" | "min" | "mins" | "minute" | "minutes" => 60_000,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3_600_000,
        "d" | "day" | "days" => DAY_MS,
        "w" | "week" | "weeks" => 7 * DAY_MS,
        _ => return Err(EXPECTED.to_owned()),
    };
    let ms = scale(number, unit_ms).filter(|&ms| ms <= MAX_DAYS * DAY_MS);
    ms.map(Duration::from_millis).ok_or_else(|| format!("a duration can be at most {MAX_DAYS} days"))
}

/// Parses "50MB", "64 MiB" or a number of bytes.
pub(super) fn parse_size(text: &str) -> Result<u64, String> {
    const EXPECTED: &str = "expected a size, such as \"512KiB\", \"50MB\" or a number of bytes";
    let (number, unit) = split(text).ok_or(EXPECTED)?;
    let unit_bytes = match unit.to_ascii_lowercase().as_str() {
        "" | "b" | "byte" | "bytes" => 1,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "kib" => 1 << 10,
        "mib" => 1 << 20,
        "gib" => 1 << 30,
        _ => return Err(EXPECTED.to_owned()),
    };
    scale(number, unit_bytes).ok_or_else(|| "the size is too large".to_owned())
}

/// Bytes a second: a size, with or without "/s".
pub(super) fn parse_rate(text: &str) -> Result<u64, String> {
    parse_size(text.strip_suffix("/s").unwrap_or(text))
}

/// Splits "1.5 GB" into a well-formed number and its unit.
fn split(text: &str) -> Option<(&str, &str)> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    number.parse::<f64>().is_ok().then(|| (number, unit.trim_start()))
}

/// Multiplies in integers, where 4.35 times 1000 is not 4349. `None` on overflow.
fn scale(number: &str, unit: u64) -> Option<u64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let fraction = fraction.get(..12).unwrap_or(fraction);
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    (digits.checked_mul(unit.into())? / 10_u128.pow(fraction.len() as u32)).try_into().ok()
}
