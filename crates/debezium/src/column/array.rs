//! The text of arrays and of `hstore`, which quote their items alike.

use serde_json::{Map, Value};

use super::{BadValue, CAST, UNREADABLE};
use crate::connect::Datum;

const SHAPED: BadValue = BadValue("has an array with several dimensions, or one that does not start at 1", CAST);

pub(super) fn read(text: &str, element: impl Fn(&str) -> Result<Datum, BadValue>) -> Result<Datum, BadValue> {
    if text.starts_with('[') || text.starts_with("{{") {
        return Err(SHAPED);
    }
    let mut rest = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).ok_or(UNREADABLE)?;
    let mut items = Vec::new();
    while !rest.is_empty() {
        items.push(item(&mut rest).ok_or(UNREADABLE)?.map_or(Ok(Datum::Null), |text| element(&text))?);
        rest = rest.strip_prefix(',').unwrap_or(rest);
    }
    Ok(Datum::List(items))
}

pub(super) fn hstore_as_json(mut text: &str) -> Option<String> {
    let mut object = Map::new();
    while !text.is_empty() {
        let key = item(&mut text)??;
        text = text.strip_prefix("=>")?;
        object.insert(key, item(&mut text)?.into());
        text = text.strip_prefix(", ").unwrap_or(text);
    }
    Some(Value::Object(object).to_string())
}

/// Takes one item off the text. The inner `None` is a NULL.
fn item(text: &mut &str) -> Option<Option<String>> {
    let Some(quoted) = text.strip_prefix('"') else {
        let (bare, rest) = text.split_at(text.find(',').unwrap_or(text.len()));
        *text = rest;
        return Some((bare != "NULL").then(|| bare.to_owned()));
    };
    let (mut letters, mut item) = (quoted.chars(), String::new());
    loop {
        match letters.next()? {
            '"' => break,
            '\\' => item.push(letters.next()?),
            letter => item.push(letter),
        }
    }
    *text = letters.as_str();
    Some(Some(item))
}
