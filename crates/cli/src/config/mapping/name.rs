//! Table names, as SQL writes them.

use walrace_transform::Name;

use crate::config::setting::trim;

const MAX_BYTES: usize = 63;
const EXPECTED: &str =
    r#"expected table or schema.table, with double quotes round an unusual name: 'crm."Order Lines"'"#;

pub(crate) fn parse(text: &str) -> Result<Name, &'static str> {
    let (first, rest) = part(text)?;
    if rest.is_empty() {
        return Ok(("public".to_owned(), first));
    }
    match part(rest.strip_prefix('.').ok_or(EXPECTED)?)? {
        (second, "") => Ok((first, second)),
        _ => Err(EXPECTED),
    }
}

/// The first identifier, and what follows it.
fn part(text: &str) -> Result<(String, &str), &'static str> {
    let text = trim(text);
    let (name, rest) = match text.strip_prefix('"') {
        Some(inside) => quoted(inside).ok_or(EXPECTED)?,
        None => {
            let is_plain =
                |c: char| c.is_ascii_alphanumeric() || "_$".contains(c) || !(c.is_ascii() || c.is_whitespace());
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
