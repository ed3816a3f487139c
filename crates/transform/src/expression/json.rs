//! Finding a value in JSON. It is cut out of the text rather than parsed, which keeps numbers exact, keeps the spacing
//! of a `json`, and leaves a `jsonb` in its normal form.

mod input;

use std::borrow::Cow;

pub(super) use self::input::{normalize, validate};
use super::{Evaluated, EvaluationError};

const INVALID: EvaluationError = EvaluationError("invalid input for type json");
pub(super) const SPACE: [char; 4] = [' ', '\t', '\n', '\r'];

pub(super) fn follow<'a>(mut json: &'a str, steps: &[String]) -> Evaluated<Option<&'a str>> {
    for step in steps {
        let next = match step.parse::<i32>() {
            Ok(index) if json.starts_with('[') => element(json, index.into())?,
            _ => member(json, step)?,
        };
        let Some(next) = next else { return Ok(None) };
        json = next;
    }
    Ok(Some(json))
}

/// Of duplicate keys, the last counts.
pub(super) fn member<'a>(json: &'a str, key: &str) -> Evaluated<Option<&'a str>> {
    let (Some(mut rest), mut found) = (json.strip_prefix('{'), None) else { return Ok(None) };
    while let Some(name) = next_item(&mut rest)? {
        let value = next_item(&mut rest)?;
        if unquote(name)? == key {
            found = value;
        }
    }
    Ok(found)
}

pub(super) fn element(json: &str, index: i64) -> Evaluated<Option<&str>> {
    let Some(rest) = json.strip_prefix('[') else { return Ok(None) };
    let elements = || {
        let mut rest = rest;
        std::iter::from_fn(move || next_item(&mut rest).transpose())
    };
    let index = if index < 0 { elements().try_fold(index, |index, item| item.map(|_| index + 1))? } else { index };
    usize::try_from(index).ok().and_then(|index| elements().nth(index)).transpose()
}

/// Takes the next key or value of an object or array. It counts brackets, so any depth is safe.
fn next_item<'a>(rest: &mut &'a str) -> Evaluated<Option<&'a str>> {
    let json = std::mem::take(rest).trim_start_matches([' ', '\t', '\n', '\r', ',', ':']);
    let (mut end, mut depth) = (0, 0usize);
    while let Some(byte) = json.as_bytes().get(end) {
        match byte {
            b',' | b':' | b']' | b'}' if depth == 0 => break,
            b'"' => end += string_length(&json[end..])? - 1,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        end += 1;
    }
    *rest = &json[end..];
    Ok((end > 0).then(|| json[..end].trim_end_matches(SPACE)))
}

/// The length, with both quotes, of the string that the text starts with.
fn string_length(json: &str) -> Evaluated<usize> {
    let mut end = 1;
    loop {
        match json.as_bytes().get(end).ok_or(INVALID)? {
            b'"' => return Ok(end + 1),
            b'\\' => end += 2,
            ..b' ' => return Err(INVALID),
            _ => end += 1,
        }
    }
}

pub(super) fn unquote(string: &str) -> Evaluated<Cow<'_, str>> {
    if !string.contains('\\') {
        return string.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map(Cow::Borrowed).ok_or(INVALID);
    }
    let text = serde_json::from_str::<String>(string).map_err(|_| INVALID)?;
    if text.contains('\0') { Err(EvaluationError("\\u0000 cannot be converted to text")) } else { Ok(text.into()) }
}
