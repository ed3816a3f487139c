//! Durations and sizes. No error repeats its input, which may have come from a secret.

use std::time::Duration;

use parse_size::ByteSuffix;

/// Keeps deadlines, and Kafka's signed milliseconds, far from overflow.
const MAX_DAYS: u64 = 36_500;

/// Parses "500ms", "1.5h" or "7 days", to the millisecond.
pub(crate) fn parse_duration(text: &str) -> Result<Duration, String> {
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| matches!(unit, "M" | "month" | "months")) {
        return Err("a month has no fixed length: use days, or write m for minutes".to_owned());
    }
    match humantime::parse_duration(&text.to_lowercase().replace("milliseconds", "ms").replace("millisecond", "ms")) {
        Ok(time) if time <= Duration::from_hours(24 * MAX_DAYS) => Ok(Duration::from_millis(time.as_millis() as u64)),
        Ok(_) => Err(format!("a duration can be at most {MAX_DAYS} days")),
        Err(_) if text.parse::<f64>().is_ok() => {
            Err("a duration needs a unit: ms, s, m, h or d, as in \"7d\"".to_owned())
        }
        Err(_) => Err("expected a duration, such as \"500ms\", \"60s\", \"5m\", \"12h\" or \"7d\"".to_owned()),
    }
}

/// As [`parse_duration`], but a bare number is seconds, as it is for `sleep` and `timeout`.
pub(crate) fn parse_timeout(text: &str) -> Result<Duration, String> {
    parse_duration(&format!("{text}{}", if text.trim().parse::<f64>().is_ok() { "s" } else { "" }))
}

/// Parses "50MB", "64 MiB" or a number of bytes. "50M" is refused, since tools differ on what it means.
pub(super) fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.replace(char::is_whitespace, " ").replace("bytes", "B");
    let with_unit = parse_size::Config::new().with_byte_suffix(ByteSuffix::Require);
    let size = text.parse().or_else(|_| with_unit.parse_size(&text));
    size.map_err(|_| "expected a size, such as \"512KiB\", \"50MB\" or a number of bytes".to_owned())
}

/// Bytes a second: a size, with or without "/s".
pub(super) fn parse_rate(text: &str) -> Result<u64, String> {
    parse_size(text.strip_suffix("/s").unwrap_or(text))
}
