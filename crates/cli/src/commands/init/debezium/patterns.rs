//! Debezium's regular expressions for names, as a mapping's patterns.

/// What stands for any run of characters, the longest first.
const ANYTHING: [&str; 6] = [r"[^.]*", r"[^.]+", r"\w*", r"\w+", ".*", ".+"];
const MOST_ALTERNATIVES: usize = 1000;

/// The patterns of so many dotted `parts` that match what the expression does. `None` if there are none.
pub(super) fn convert(expression: &str, parts: usize) -> Option<Vec<String>> {
    let (mut pending, mut patterns) = (vec![expression.to_owned()], Vec::new());
    while let Some(expression) = pending.pop() {
        if pending.len() + patterns.len() > MOST_ALTERNATIVES {
            return None;
        }
        match expression.split_once(')') {
            Some((start, rest)) if !rest.starts_with(['?', '*', '+', '{']) => {
                let (before, group) = start.rsplit_once('(')?;
                pending
                    .extend(group.trim_start_matches("?:").rsplit('|').map(|choice| format!("{before}{choice}{rest}")));
            }
            None if expression.contains('|') => pending.extend(expression.rsplit('|').map(str::to_owned)),
            _ => patterns.push(pattern(expression.trim_start_matches('^').trim_end_matches('$'), parts)?),
        }
    }
    Some(patterns)
}

fn pattern(mut expression: &str, count: usize) -> Option<String> {
    let mut text = String::new();
    while let Some(letter) = expression.chars().next() {
        let (piece, rest) = match ANYTHING.iter().find_map(|it| expression.strip_prefix(it)) {
            Some(rest) => ('*', rest),
            None if expression.starts_with(r"\.") => ('.', &expression[2..]),
            None if letter.is_alphanumeric() || "._- ".contains(letter) => (letter, &expression[letter.len_utf8()..]),
            None => return None,
        };
        text.push(piece);
        expression = rest;
    }
    // A regular expression's star reaches across the dots.
    let mut parts: Vec<_> = text.split('.').collect();
    while parts.len() < count {
        let at = if text.starts_with('*') { 0 } else { text.ends_with('*').then_some(parts.len())? };
        parts.insert(at, "*");
    }
    let quoted = |part: &&str| if part.contains(['-', ' ']) { format!("\"{part}\"") } else { (*part).to_owned() };
    (parts.len() == count && !parts.contains(&"")).then(|| parts.iter().map(quoted).collect::<Vec<_>>().join("."))
}
