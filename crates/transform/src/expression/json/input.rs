//! Reads text as `json` or `jsonb`. serde_json would round the numbers.

use std::collections::BTreeMap;

use super::{INVALID, SPACE, string_length, unquote};
use crate::expression::numeric::Numeric;
use crate::expression::{Evaluated, EvaluationError, text};

const MAX_DEPTH: usize = 200;

pub(in crate::expression) fn validate(text: &str) -> Evaluated<()> {
    Reader { rest: text, binary: false }.document().map(drop)
}

/// The text as `jsonb` prints it.
pub(in crate::expression) fn normalize(text: &str) -> Evaluated<String> {
    Reader { rest: text, binary: true }.document()
}

struct Reader<'a> {
    rest: &'a str,
    binary: bool,
}

impl Reader<'_> {
    fn document(mut self) -> Evaluated<String> {
        let value = self.value(0)?;
        if self.rest.trim_start_matches(SPACE).is_empty() { Ok(value) } else { Err(INVALID) }
    }

    fn eat(&mut self, token: char) -> bool {
        self.rest = self.rest.trim_start_matches(SPACE);
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn value(&mut self, depth: usize) -> Evaluated<String> {
        if depth > MAX_DEPTH {
            Err(EvaluationError("text cast to JSON may nest at most 200 levels deep"))
        } else if self.eat('[') {
            let mut out = String::new();
            self.items(']', |reader| push_item(&mut out, &reader.value(depth + 1)?))?;
            Ok(format!("[{out}]"))
        } else if self.eat('{') {
            self.object(depth)
        } else if self.rest.starts_with('"') {
            self.string().map(quote)
        } else {
            self.word()
        }
    }

    /// jsonb sorts keys by length first, and keeps the last of duplicates.
    fn object(&mut self, depth: usize) -> Evaluated<String> {
        let (mut members, mut size) = (BTreeMap::new(), 0);
        self.items('}', |reader| {
            let key = reader.string()?;
            let value = if reader.eat(':') { reader.value(depth + 1)? } else { return Err(INVALID) };
            size += value.len();
            members.insert((key.len(), key), value);
            text::check_size(size)
        })?;
        let mut out = String::new();
        for ((_, key), value) in members {
            push_item(&mut out, &format!("{}: {value}", quote(key)))?;
        }
        Ok(format!("{{{out}}}"))
    }

    fn items(&mut self, close: char, mut item: impl FnMut(&mut Self) -> Evaluated<()>) -> Evaluated<()> {
        let mut first = true;
        while !self.eat(close) {
            if !std::mem::take(&mut first) && !self.eat(',') {
                return Err(INVALID);
            }
            item(self)?;
        }
        Ok(())
    }

    fn string(&mut self) -> Evaluated<String> {
        let json = Some(self.rest.trim_start_matches(SPACE)).filter(|json| json.starts_with('"')).ok_or(INVALID)?;
        let (string, rest) = json.split_at(string_length(json)?);
        self.rest = rest;
        Ok(unquote(string)?.into_owned())
    }

    fn word(&mut self) -> Evaluated<String> {
        let end = self.rest.find(|next: char| !next.is_ascii_alphanumeric() && !"+-.".contains(next));
        let (word, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        match word {
            "true" | "false" | "null" => Ok(word.to_owned()),
            _ if !is_number(word) => Err(INVALID),
            _ if self.binary => Ok(Numeric::parse(word)?.to_text()),
            _ => Ok(word.to_owned()),
        }
    }
}

fn is_number(word: &str) -> bool {
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = word.strip_prefix('-').unwrap_or(word);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
    [whole, fraction, exponent.strip_prefix(['+', '-']).unwrap_or(exponent)].into_iter().all(digits)
        && (whole == "0" || !whole.starts_with('0'))
}

fn push_item(out: &mut String, item: &str) -> Evaluated<()> {
    if !out.is_empty() {
        out.push_str(", ");
    }
    text::append(out, item)
}

fn quote(text: String) -> String {
    serde_json::Value::String(text).to_string()
}
