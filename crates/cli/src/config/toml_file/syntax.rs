//! Runs the TOML parser, and explains the mistakes that its messages leave obscure.

use std::sync::Arc;

use toml::de::DeTable;

use super::{ConfigError, Place, Source, unquoted};

const MAX_DEPTH: usize = 16;

pub(super) fn parse(source: &Arc<Source>) -> Result<DeTable<'_>, ConfigError> {
    let (file, text) = (Place::file(source), source.text.as_str());
    if let Some(at) = too_deep(text) {
        return Err(file.at(at..at + 1).error(format!("nested more than {MAX_DEPTH} levels deep")));
    }
    let error = match DeTable::parse(text) {
        Ok(root) => return Ok(root.into_inner()),
        Err(error) => error,
    };
    let message = format!("invalid TOML: {}", error.message());
    let Some(span) = error.span() else { return Err(file.error(message)) };
    let line = source.line_around(span.start);
    if text.get(line.clone()).is_some_and(|line| line.trim_start().starts_with("```")) {
        let fence = file.at(line).error("invalid TOML: this is a Markdown code fence");
        return Err(fence.help("delete this line, and the one that closes it"));
    }
    let lookalike = unquoted(text).find_map(|(at, c)| Some((at, lookalike(c).filter(|_| line.contains(&at))?)));
    Err(match lookalike {
        Some((at, (what, help))) => file.at(at..at).error(format!("invalid TOML: this is {what}")).help(help),
        None => file.at(span).error(message),
    })
}

/// Characters that arrive with text copied from a web page or a word processor.
fn lookalike(c: char) -> Option<(&'static str, &'static str)> {
    match c {
        '\u{a0}' | '\u{2007}' | '\u{202f}' => Some(("a non-breaking space", "replace it with an ordinary space")),
        '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => Some(("an invisible character", "delete it")),
        '\u{2018}'..='\u{201f}' => Some(("a curly quote", "replace it with a straight one")),
        _ if c.is_whitespace() && !c.is_ascii() => Some(("an unusual space", "replace it with an ordinary space")),
        _ => None,
    }
}

/// The parser limits the depth of brackets and of dotted keys separately, and together they could overflow the stack.
fn too_deep(text: &str) -> Option<usize> {
    let (mut brackets, mut dots) = (0_usize, 0_usize);
    unquoted(text).find_map(|(at, c)| {
        match c {
            '[' | '{' => brackets += 1,
            ']' | '}' => brackets = brackets.saturating_sub(1),
            '.' => dots += 1,
            '=' | ',' | ':' | '\n' => dots = 0,
            _ => {}
        }
        (brackets > MAX_DEPTH || dots > MAX_DEPTH).then_some(at)
    })
}
