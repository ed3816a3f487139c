//! The text of arrays and of `hstore`, which quote their items alike.

use serde_json::{Map, Value};
use walrace_event::array::{ArrayError, elements, take_item};

use super::{BadValue, CAST, UNREADABLE};
use crate::connect::Datum;

const SHAPED: BadValue = BadValue("has an array with several dimensions, or one that does not start at 1", CAST);

pub(super) fn read(text: &str, element: impl Fn(&str) -> Result<Datum, BadValue>) -> Result<Datum, BadValue> {
    let items = elements(text).map_err(|error| if error == ArrayError::Shaped { SHAPED } else { UNREADABLE })?;
    let items = items.iter().map(|item| item.as_deref().map_or(Ok(Datum::Null), &element));
    items.collect::<Result<_, _>>().map(Datum::List)
}

pub(super) fn hstore_as_json(mut text: &str) -> Option<String> {
    let mut object = Map::new();
    while !text.is_empty() {
        let key = take_item(&mut text)??;
        text = text.strip_prefix("=>")?;
        object.insert(key, take_item(&mut text)?.into());
        text = text.strip_prefix(", ").unwrap_or(text);
    }
    Some(Value::Object(object).to_string())
}
