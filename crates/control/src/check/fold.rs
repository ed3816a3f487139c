//! Folding findings that differ only in their tables into one.

use std::collections::{HashMap, HashSet};

use walrace_event::Remedy;

use super::report::{Finding, Folded};

/// Up to this many like findings are shown one by one.
const MOST_APART: usize = 10;

/// Each group takes the place of its first finding.
pub(super) fn fold(findings: Vec<Finding>) -> Vec<Finding> {
    let mut groups: Vec<Vec<(usize, Finding, Option<String>)>> = Vec::new();
    let mut places = HashMap::new();
    for (at, finding) in findings.into_iter().enumerate() {
        let (pattern, table) = without_tables(&finding.problem.cause);
        let place = *places.entry((finding.severity.name(), pattern)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push((at, finding, table));
    }
    let mut shown = Vec::new();
    for mut group in groups {
        if group.len() <= MOST_APART {
            shown.extend(group.into_iter().map(|(at, finding, _)| (at, finding)));
            continue;
        }
        let folded = Folded { count: group.len(), tables: group.iter().filter_map(|it| it.2.clone()).collect() };
        let (mut remedies, mut seen) = (Vec::new(), HashSet::new());
        for problem in group.iter().map(|it| &it.1.problem) {
            let own =
                problem.remedy_for_all.clone().map_or_else(|| problem.remedies.clone(), |it| vec![Remedy::mend(it)]);
            remedies.extend(own.into_iter().filter(|remedy| seen.insert(remedy.action.to_string())));
        }
        let (at, mut first, _) = group.swap_remove(0);
        (first.problem.remedies, first.folded) = (remedies, Some(folded));
        shown.push((at, first));
    }
    shown.sort_by_key(|(at, _)| *at);
    shown.into_iter().map(|(_, finding)| finding).collect()
}

/// The text without its qualified names, and the first of them.
fn without_tables(text: &str) -> (String, Option<String>) {
    let (mut pattern, mut first, mut rest) = (String::new(), None, text);
    while let Some(letter) = rest.chars().next() {
        let schema = name_length(rest);
        let name = rest[schema..].strip_prefix('.').map_or(0, name_length);
        let length = if schema > 0 && name > 0 {
            first.get_or_insert_with(|| rest[..schema + 1 + name].to_owned());
            schema + 1 + name
        } else {
            let length = schema.max(letter.len_utf8());
            pattern += &rest[..length];
            length
        };
        rest = &rest[length..];
    }
    (pattern, first)
}

/// Of the plain or quoted name at the start.
fn name_length(text: &str) -> usize {
    let mut length = 0;
    while let Some(end) = text[length..].strip_prefix('"').and_then(|inside| inside.find('"')) {
        length += end + 2;
    }
    match length {
        0 => text.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').unwrap_or(text.len()),
        quoted => quoted,
    }
}

#[cfg(test)]
mod tests {
    use super::without_tables;

    #[test]
    fn qualified_names_are_found_whatever_their_quotes() {
        let (pattern, first) = without_tables(r#"é "r" may not read "A b"."c"".d", or s.t_1. End"#);
        assert_eq!(
            (pattern.as_str(), first.as_deref()),
            (r#"é "r" may not read , or . End"#, Some(r#""A b"."c"".d""#))
        );
    }
}
