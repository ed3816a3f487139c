//! String functions. Positions count characters, from 1.

use super::{Evaluated, EvaluationError};

const MAX_BYTES: usize = 64 << 20;

pub(super) fn check_size(bytes: usize) -> Evaluated<()> {
    if bytes > MAX_BYTES {
        Err(EvaluationError("the text that an expression builds may be at most 64 MiB"))
    } else {
        Ok(())
    }
}

pub(super) fn append(out: &mut String, text: &str) -> Evaluated<()> {
    check_size(out.len() + text.len())?;
    out.push_str(text);
    Ok(())
}

pub(super) fn concatenate(left: &str, right: &str) -> Evaluated<String> {
    check_size(left.len() + right.len())?;
    Ok([left, right].concat())
}

pub(super) fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// One character for one, as PostgreSQL does under a libc locale.
pub(super) fn lower(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.chars().map(|letter| letter.to_lowercase().next().unwrap_or(letter)).collect()
}

pub(super) fn upper(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_uppercase();
    }
    let upper = |letter: char| Some(letter.to_uppercase()).filter(|upper| upper.len() == 1)?.next();
    text.chars().map(|letter| upper(letter).unwrap_or(letter)).collect()
}

fn split_after(text: &str, count: i64) -> (&str, &str) {
    text.split_at(text.char_indices().nth(count.max(0) as usize).map_or(text.len(), |(offset, _)| offset))
}

pub(super) fn left(text: &str, count: i64) -> &str {
    split_after(text, if count < 0 { length(text) + count } else { count }).0
}

pub(super) fn right(text: &str, count: i64) -> &str {
    split_after(text, if count < 0 { -count } else { length(text) - count }).1
}

pub(super) fn substring(text: &str, start: i64, count: Option<i64>) -> Evaluated<&str> {
    let rest = split_after(text, start - 1).1;
    match count {
        None => Ok(rest),
        Some(..0) => Err(EvaluationError("negative substring length not allowed")),
        Some(count) => Ok(split_after(rest, start + count - start.max(1)).0),
    }
}

pub(super) fn position(text: &str, sought: &str) -> i64 {
    text.find(sought).map_or(0, |offset| length(&text[..offset]) + 1)
}

pub(super) fn trim_start<'a>(text: &'a str, characters: &str) -> &'a str {
    text.trim_start_matches(|character| characters.contains(character))
}

pub(super) fn trim_end<'a>(text: &'a str, characters: &str) -> &'a str {
    text.trim_end_matches(|character| characters.contains(character))
}

pub(super) fn replace(text: &str, from: &str, to: &str) -> Evaluated<String> {
    if from.is_empty() {
        return Ok(text.to_owned());
    }
    let mut out = String::with_capacity(text.len());
    for (index, piece) in text.split(from).enumerate() {
        append(&mut out, if index > 0 { to } else { "" })?;
        append(&mut out, piece)?;
    }
    Ok(out)
}

pub(super) fn split_part<'a>(text: &'a str, delimiter: &str, field: i64) -> Evaluated<&'a str> {
    let index = match field {
        0 => return Err(EvaluationError("field position must not be zero")),
        _ if delimiter.is_empty() => return Ok(if field.abs() == 1 { text } else { "" }),
        1.. => field - 1,
        // Splitting from the end would find other fields where delimiters overlap.
        _ => text.split(delimiter).count() as i64 + field,
    };
    Ok(usize::try_from(index).ok().and_then(|index| text.split(delimiter).nth(index)).unwrap_or(""))
}

pub(super) fn pad(text: &str, width: i64, fill: &str, before: bool) -> Evaluated<String> {
    let kept = split_after(text, width).0;
    let (missing, fill_length) = (width - length(kept), length(fill));
    if missing <= 0 || fill_length == 0 {
        return Ok(kept.to_owned());
    }
    let padding = repeat(fill, missing / fill_length)? + left(fill, missing % fill_length);
    if before { concatenate(&padding, kept) } else { concatenate(kept, &padding) }
}

pub(super) fn repeat(text: &str, times: i64) -> Evaluated<String> {
    let times = times.max(0) as usize;
    check_size(text.len().saturating_mul(times))?;
    Ok(text.repeat(times))
}

/// Several times faster than `hex::encode`, which pushes one character at a time.
pub(super) fn to_hex(bytes: &[u8]) -> String {
    let mut digits = vec![0; 2 * bytes.len()];
    hex::encode_to_slice(bytes, &mut digits).expect("there are two digits for each byte");
    String::from_utf8(digits).expect("hex digits are ASCII")
}
