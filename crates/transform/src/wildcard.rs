//! Names in which `*` stands for any run of characters.

use walrace_event::Table;

use crate::Name;

/// Ignores case, so that a mask meant for `email` does not let `"Email"` through.
pub fn matches(pattern: &str, name: &str) -> bool {
    let (pattern, name) = (pattern.to_lowercase(), name.to_lowercase());
    let mut pieces = pattern.split('*');
    let Some(rest) = pieces.next().and_then(|first| name.strip_prefix(first)) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    let rest = pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

pub(crate) fn matches_name(pattern: &Name, schema: &str, name: &str) -> bool {
    matches(&pattern.0, schema) && matches(&pattern.1, name)
}

/// Whether it matches the table, or one that the table is a partition of or inherits from.
pub(crate) fn matches_family(pattern: &Name, table: &Table) -> bool {
    table.names().any(|(schema, name)| matches_name(pattern, schema, name))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_star_stands_for_any_run() {
        let cases = [
            ("t*", "t", true),
            ("t*", "at", false),
            ("*_id", "User_ID", true),
            ("a*a", "a", false),
            ("a*b*c", "abcbc", true),
            ("a*b*c", "acb", false),
            ("users", "users2", false),
            ("*", "", true),
        ];
        for (pattern, name, expected) in cases {
            assert_eq!(super::matches(pattern, name), expected, "{pattern} {name}");
        }
    }
}
