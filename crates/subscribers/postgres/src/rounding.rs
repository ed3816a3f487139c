//! Values that PostgreSQL would round or cut without a word.
//!
//! An input function refuses most values that do not fit, but it rounds to a scale or precision, drops the time from a
//! date, and trims trailing spaces. So where the two sides' types differ, each value is converted there and back first.

use walrace_event::{Column, TypeKind};
use walrace_plan::Feed;

/// A column whose values need the check, and the SQL condition, over `value`, that is true for a misfit.
pub(super) fn checks(feed: &Feed) -> impl Iterator<Item = (usize, impl Fn(&str) -> String)> {
    feed.table.carried().enumerate().filter(|(at, _)| feed.written.contains(at)).filter_map(|(at, ours)| {
        let theirs = feed.column(at);
        let common = common_type(&ours.base_type, &theirs.base_type)
            .or_else(|| is_opaque(feed, ours, &theirs.base_type).then(|| "text".to_owned()))?;
        let via = if theirs.base_type == "money" { "numeric" } else { "text" };
        Some((at, move |value: &str| format!("{value}::{}::{via}::{common} <> {value}::{common}", theirs.base_type)))
    })
}

/// Whether the target's type is made of others that may round, so that a value has to come back as the same text. A
/// composite, or an array of a domain, can differ from the publisher's under the same name.
fn is_opaque(feed: &Feed, ours: &Column, target: &str) -> bool {
    let element = target.trim_end_matches("[]");
    let is_kind = |kinds: &[TypeKind]| {
        let name = element.rsplit('.').next().unwrap_or_default().trim_matches('"');
        feed.table.types.iter().any(|known| known.name == name && kinds.contains(&known.kind))
    };
    match element.contains('.') {
        true => !is_kind(&[TypeKind::Enum, TypeKind::Other]),
        false => element.ends_with("range") && ours.base_type != target,
    }
}

/// A type that holds the values of both exactly. `None` if the target takes each value whole or refuses it.
fn common_type(source: &str, target: &str) -> Option<String> {
    let (element, array) = target.strip_suffix("[]").map_or((target, ""), |element| (element, "[]"));
    let strict = ["text", "character varying", "bit varying", "numeric", "smallint", "integer", "bigint"];
    if source == target || strict.contains(&element) {
        return None;
    }
    let common = match (family(source), family(target)?) {
        // A timestamp must not pass for its time of day.
        (Some(source @ "timestamptz"), "timetz") | (Some(source @ "bpchar"), "text") => source,
        (_, target) => target,
    };
    Some(format!("{common}{array}"))
}

fn family(type_name: &str) -> Option<&'static str> {
    let word = type_name.split(['(', '[']).next().unwrap_or_default();
    Some(match word.split(' ').next().unwrap_or_default() {
        "numeric" | "real" | "double" | "money" => "numeric",
        "date" | "timestamp" => "timestamptz",
        "time" => "timetz",
        "interval" => "interval",
        "bit" => "varbit",
        "character" if word == "character" => "bpchar",
        "character" | "name" | "\"char\"" => "text",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::common_type;

    #[test]
    fn only_types_that_can_lose_something_silently_are_checked() {
        for (source, target, common) in [
            ("integer", "bigint", None),
            ("numeric(8,2)", "numeric(8,2)", None),
            ("public.mood", "text", None),
            ("text", "uuid", None),
            ("numeric", "numeric(8,2)", Some("numeric")),
            ("double precision[]", "real[]", Some("numeric[]")),
            ("text", "character varying(3)", Some("text")),
            ("character(9)", "character varying(3)", Some("bpchar")),
            ("timestamp without time zone", "date", Some("timestamptz")),
            ("timestamp with time zone", "time(0) without time zone", Some("timestamptz")),
        ] {
            assert_eq!(common_type(source, target).as_deref(), common, "{source} to {target}");
        }
    }
}
