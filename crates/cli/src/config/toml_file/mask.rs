//! Finds the secrets in text that is about to be shown.
//!
//! It works on text, not on the parsed document, because the line most likely to be quoted is one that does not
//! parse. In doubt it hides too much.

use std::ops::Range;

use super::unquoted;

pub(super) const MASK: &str = "****";

/// Whether the value of a key, a Kafka property or a URL's parameter must not be shown.
pub(crate) fn is_secret_key(key: &str) -> bool {
    const ANYWHERE: [&str; 7] = ["passw", "passphrase", "secret", "jaas", "apikey", "user.info", "oauthbearer.config"];
    const WHOLE: [&str; 7] = ["key", "pass", "pwd", "pem", "token", "credential", "credentials"];
    let key = key.to_ascii_lowercase();
    // A misspelt key is an error, so its line is sure to be quoted.
    let misspelt = |part: &str| (6..=10).contains(&part.len()) && strsim::osa_distance(part, "password") <= 2;
    !key.ends_with(".location")
        && (ANYWHERE.iter().any(|word| key.contains(word))
            || key.split(['.', '_', '-']).any(|part| WHOLE.contains(&part) || misspelt(part)))
}

/// The passwords in a URL or a connection string.
pub(crate) fn secrets_in(value: &str) -> Vec<String> {
    let keyed = keyed_secret(value).into_iter().flat_map(|range| {
        let rest = &value[range];
        let quoted = rest.strip_prefix('\'').and_then(|rest| rest.split('\'').next());
        [Some(rest), quoted.or_else(|| rest.split([' ', '&']).next())].into_iter().flatten()
    });
    keyed.chain(url_password(value).map(|range| &value[range])).map(str::to_owned).collect()
}

/// Removes `secrets` from a message. Only whole words are masked: masks inside known words would give a short password away.
pub(crate) fn hide(message: &str, secrets: &[String]) -> String {
    let whole = |range: &Range<usize>| {
        !message[..range.start].ends_with(char::is_alphanumeric)
            && !message[range.end..].starts_with(char::is_alphanumeric)
    };
    let found = secrets.iter().filter(|secret| !secret.is_empty()).flat_map(|secret| message.match_indices(secret));
    replace(message, &merge(found.map(|(at, secret)| at..at + secret.len()).filter(whole).collect()))
}

/// Masks the URLs in a message. Other rules would take prose such as "wrong password: try again" for a secret.
pub(super) fn mask_urls(message: &str) -> String {
    let words = message.split_inclusive(char::is_whitespace);
    words.map(|word| if word.contains("://") { masked(word) } else { word.to_owned() }).collect()
}

pub(super) fn masked(text: &str) -> String {
    replace(text, &merge(keyed_secret(text).into_iter().chain(url_password(text)).collect()))
}

/// What to hide of one `line` of `text`, relative to the line, ordered and disjoint. `also` is a range of `text`.
pub(super) fn ranges_in_line(text: &str, line: &Range<usize>, also: Option<Range<usize>>) -> Vec<Range<usize>> {
    // A string can span lines, and then the key that makes it a secret is on an earlier one.
    let breaks = || unquoted(text).filter(|&(_, c)| c == '\n').map(|(at, _)| at);
    let start = breaks().take_while(|&at| at < line.start).last().map_or(0, |at| at + 1);
    let end = breaks().find(|&at| at >= line.end).unwrap_or(text.len());
    hidden_in(text, line, find(text, start..end).chain(also))
}

/// Every line's start and masked text, in one pass.
pub(super) fn lines(text: &str) -> Vec<(usize, String)> {
    let (mut lines, mut start) = (Vec::new(), 0);
    for end in unquoted(text).filter(|&(_, c)| c == '\n').map(|(at, _)| at).chain([text.len()]) {
        let spanning: Vec<_> = find(text, start..end).collect();
        for line in text[start..end].split('\n') {
            lines
                .push((start, replace(line, &hidden_in(text, &(start..start + line.len()), spanning.iter().cloned()))));
            start += line.len() + 1;
        }
    }
    lines
}

fn hidden_in(text: &str, line: &Range<usize>, spanning: impl Iterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let clip = |at: usize| at.clamp(line.start, line.end) - line.start;
    merge(find(text, line.clone()).chain(spanning).map(|range| clip(range.start)..clip(range.end)).collect())
}

fn find(text: &str, part: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let found = [keyed_secret(&text[part.clone()]), url_password(&text[part.clone()])];
    found.into_iter().flatten().map(move |range| part.start + range.start..part.start + range.end)
}

pub(super) fn replace(text: &str, ranges: &[Range<usize>]) -> String {
    let (mut result, mut done) = (String::new(), 0);
    for range in ranges {
        result.extend([&text[done..range.start], MASK]);
        done = range.end;
    }
    result + &text[done..]
}

fn merge(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    ranges
}

/// All that follows the first secret key: where its value ends cannot be known if the quoting is wrong.
fn keyed_secret(text: &str) -> Option<Range<usize>> {
    let in_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    let mut at = 0;
    while let Some(gap) = text[at..].find(in_word) {
        let (first, start) = (at == 0, at + gap);
        at = text[start..].find(|c| !in_word(c)).map_or(text.len(), |length| start + length);
        if !is_secret_key(&text[start..at]) {
            continue;
        }
        let after = text[at..].trim_start_matches(|c: char| c.is_whitespace() || "\"'\u{2019}\u{201d}".contains(c));
        // A line's first word is a key even if its `=` was forgotten.
        let opens_line = first && !text[..start].contains('[');
        if let Some(value) = after.strip_prefix(['=', ':']).or(opens_line.then_some(after)) {
            return Some(text.len() - value.trim_start().len()..text.len());
        }
    }
    None
}

/// Runs to the last `@`, since people forget to escape `@`, `/` and `#` in a password.
fn url_password(text: &str) -> Option<Range<usize>> {
    let first = text.find(':')?;
    let has_scheme = text[first..].starts_with("://");
    let start = 1 + if has_scheme { first + 1 + text[first + 1..].find(':')? } else { first };
    let rest = &text[start..];
    if let Some(length) = rest.rfind('@') {
        return Some(start..start + length);
    }
    // With no `@`, this is a port, or a password in a URL that was cut short.
    let after_port = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_port = (1..=5).contains(&(rest.len() - after_port.len()))
        && after_port.chars().next().is_none_or(|c| c.is_whitespace() || "/?,:)\"'".contains(c));
    let in_authority = has_scheme && !text[first + 3..start].contains(['/', '[', '"', ' ']);
    (in_authority && !is_port).then_some(start..text.len())
}
