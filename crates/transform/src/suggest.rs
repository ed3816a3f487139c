//! Advice for a misspelt name.

/// The one of `known` that `word` may be a misspelling of.
pub(crate) fn closest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    // Longer than any name, and short enough for the quadratic comparison.
    const MAX_WORD: usize = 80;
    let word: String = word.to_lowercase().chars().take(MAX_WORD).collect();
    let scored = known.map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name));
    scored.filter(|(distance, name)| *distance <= word.len().max(name.len()) / 3).min().map(|(_, name)| name)
}

/// Advice for someone who wrote `word`: the closest of `known`, or else the first few of them.
pub(crate) fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MAX_LISTED: usize = 12;
    let known: Vec<&str> = known.into_iter().collect();
    if let Some(name) = closest(word, known.iter().copied()) {
        return format!("did you mean {name:?}?");
    }
    let listed: Vec<String> = known.iter().take(MAX_LISTED).map(|name| format!("{name:?}")).collect();
    format!("expected one of {}{}", listed.join(", "), if known.len() > MAX_LISTED { ", ..." } else { "" })
}
