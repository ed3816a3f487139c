//! Debezium's regular expressions for names, as a mapping's patterns.

/// Stands for a star that reaches across dots.
const ACROSS: char = '%';
/// What stands for any run of characters, the longest first.
const ANYTHING: [(&str, char); 6] =
    [(r"[^.]*", '*'), (r"[^.]+", '*'), (r"\w*", '*'), (r"\w+", '*'), (".*", ACROSS), (".+", ACROSS)];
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
            _ => patterns.extend(spread(expression.trim_start_matches('^').trim_end_matches('$'), parts)?),
        }
    }
    Some(patterns)
}

/// Whether the pattern matches all that the other does. They have the same number of parts.
pub(super) fn covers(pattern: &str, other: &str) -> bool {
    walrace_transform::wildcard::matches(&pattern.replace('"', ""), &other.replace('"', ""))
}

/// For an expression without alternatives.
fn spread(mut expression: &str, count: usize) -> Option<Vec<String>> {
    let mut text = String::new();
    while let Some(letter) = expression.chars().next() {
        let (piece, rest) = match ANYTHING.iter().find_map(|(it, piece)| Some((*piece, expression.strip_prefix(it)?))) {
            Some(found) => found,
            None if expression.starts_with(r"\.") => ('.', &expression[2..]),
            // After such a star, a bare dot is only one more character.
            None if letter == '.' && text.ends_with(ACROSS) => (text.pop()?, &expression[1..]),
            None if letter.is_alphanumeric() || "._- ".contains(letter) => (letter, &expression[letter.len_utf8()..]),
            None => return None,
        };
        text.push(piece);
        expression = rest;
    }
    // Each dot that is lacking may be within any of the stars that reach across one.
    let mut texts = vec![text];
    for _ in texts[0].split('.').count()..count {
        let split = |text: &String, at: usize| format!("{}{ACROSS}.{}", &text[..at], &text[at..]);
        texts = texts
            .iter()
            .flat_map(|it| it.match_indices(ACROSS).map(move |(at, _)| split(it, at)))
            .take(MOST_ALTERNATIVES)
            .collect();
        texts.sort();
        texts.dedup();
    }
    let quoted = |part: &str| if part.contains(['-', ' ']) { format!("\"{part}\"") } else { part.to_owned() };
    let pattern = |text: &String| {
        let parts: Vec<_> = text.replace(ACROSS, "*").split('.').map(quoted).collect();
        (parts.len() == count && !parts.contains(&String::new())).then(|| parts.join("."))
    };
    texts.iter().map(pattern).collect::<Option<Vec<_>>>().filter(|all| (1..MOST_ALTERNATIVES / 10).contains(&all.len()))
}
