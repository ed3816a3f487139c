//! "Did you mean".

/// Longer than any name or key, and short enough for the quadratic comparison.
const MAX_WORD: usize = 80;
const MAX_LISTED: usize = 12;

/// Advice for someone who wrote `word`: the closest of `known`, or else all of them. It never repeats `word`, which
/// may have come from a secret.
pub(crate) fn suggest(word: &str, known: &[&str]) -> String {
    if let Some(closest) = closest(word, known) {
        return format!("did you mean {}?", quote(closest));
    }
    let listed: Vec<String> = known.iter().take(MAX_LISTED).map(|word| quote(word)).collect();
    let choice = if known.len() > 1 { "one of " } else { "" };
    let more = if known.len() > MAX_LISTED { ", ..." } else { "" };
    format!("expected {choice}{}{more}", listed.join(", "))
}

/// A user's word, fit for a message: bounded, and with invisible characters spelled out.
pub(crate) fn quote(word: &str) -> String {
    let word = super::mask::masked(word);
    let shown: String = word.chars().take(MAX_WORD).collect();
    let more = if shown.len() < word.len() { "..." } else { "" };
    format!("{shown:?}{more}")
}

fn closest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    if word.len() > MAX_WORD {
        return None;
    }
    let word = word.to_lowercase();
    let scored = known.iter().filter_map(|&candidate| {
        let lower = candidate.to_lowercase();
        let distance = strsim::osa_distance(&word, &lower);
        let overlaps = word.len().min(lower.len()) >= 3 && (lower.contains(&word) || word.contains(&lower));
        (overlaps || distance <= word.len().max(lower.len()) / 3).then_some((distance, candidate))
    });
    scored.min_by_key(|&(distance, _)| distance).map(|(_, candidate)| candidate)
}
