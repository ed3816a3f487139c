//! Table names, as SQL writes them.

use walrace_transform::Name;

use crate::config::setting::trim;

const MAX_BYTES: usize = 63;
const EXPECTED: &str =
    r#"expected table or schema.table, with double quotes round an unusual name: 'crm."Order Lines"'"#;

pub(crate) fn parse(text: &str) -> Result<Name, &'static str> {
    table(parts(text, "")?).ok_or(EXPECTED)
}

/// A name that may have `*` in either part.
pub(super) fn parse_pattern(text: &str) -> Result<Name, &'static str> {
    parts(text, "*").ok().and_then(table).ok_or("expected schema.table, in which * stands for any characters")
}

/// The same, with a column.
pub(super) fn parse_column_pattern(text: &str) -> Result<(Name, String), &'static str> {
    let [schema, table, column] = parts(text, "*")
        .ok()
        .and_then(|parts| parts.try_into().ok())
        .ok_or("expected schema.table.column, in which * stands for any characters, as in \"*.*.email\"")?;
    Ok(((schema, table), column))
}

fn table(mut parts: Vec<String>) -> Option<Name> {
    let name = parts.pop()?;
    (parts.len() < 2).then(|| (parts.pop().unwrap_or_else(|| "public".to_owned()), name))
}

/// `wildcards` need no quotes.
fn parts(mut text: &str, wildcards: &str) -> Result<Vec<String>, &'static str> {
    let mut parts = Vec::new();
    loop {
        let (name, rest) = part(text, wildcards)?;
        parts.push(name);
        if rest.is_empty() {
            return Ok(parts);
        }
        text = rest.strip_prefix('.').ok_or(EXPECTED)?;
    }
}

/// The first identifier, and what follows it.
fn part<'a>(text: &'a str, wildcards: &str) -> Result<(String, &'a str), &'static str> {
    let text = trim(text);
    let (name, rest) = match text.strip_prefix('"') {
        Some(inside) => quoted(inside).ok_or(EXPECTED)?,
        None => {
            let is_plain = |c: char| {
                c.is_ascii_alphanumeric()
                    || "_$".contains(c)
                    || wildcards.contains(c)
                    || !(c.is_ascii() || c.is_whitespace())
            };
            let (name, rest) = text.split_at(text.find(|c| !is_plain(c)).unwrap_or(text.len()));
            (name.to_ascii_lowercase(), rest)
        }
    };
    match name.len() {
        1..=MAX_BYTES if !name.contains('\0') => Ok((name, trim(rest))),
        0..=MAX_BYTES => Err(EXPECTED),
        _ => Err("a name has at most 63 bytes"),
    }
}

fn quoted(mut text: &str) -> Option<(String, &str)> {
    let mut name = String::new();
    loop {
        let (piece, rest) = text.split_once('"')?;
        name.push_str(piece);
        let Some(rest) = rest.strip_prefix('"') else { return Some((name, rest)) };
        name.push('"');
        text = rest;
    }
}
