//! Where the text of a value has enum labels.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// By the OID of a column's type. A type with no enum in it is left out.
pub(crate) type PlacesByType = BTreeMap<u32, LabelPlaces>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LabelPlaces {
    /// The value is a label of the enum with this OID.
    Enum(u32),
    Array(Box<Self>),
    /// A multirange too.
    Range(Box<Self>),
    Composite(Vec<Option<Self>>),
}

impl LabelPlaces {
    /// Calls `each` with the enum and the name of every label in the value.
    pub(crate) fn visit(&self, value: &str, each: &mut impl FnMut(u32, &str)) {
        match self {
            Self::Enum(of) => each(*of, value),
            Self::Array(element) => {
                let after_bounds = value.trim_start_matches(|letter| letter != '{');
                items(after_bounds, "{},", "NULL").iter().flatten().for_each(|item| element.visit(item, each));
            }
            Self::Range(bound) => {
                let ranges = between(value, '{', '}').unwrap_or(value);
                if ranges != "empty" {
                    items(ranges, "[](),", "").iter().flatten().for_each(|item| bound.visit(item, each));
                }
            }
            Self::Composite(fields) => {
                let values = items(between(value, '(', ')').unwrap_or_default(), ",", "");
                // If the type has gained or lost an attribute, the table is in doubt for that.
                if values.len() == fields.len() {
                    let present = fields.iter().zip(&values).filter_map(|(of, value)| of.as_ref().zip(value.as_ref()));
                    present.for_each(|(field, value)| field.visit(value, each));
                }
            }
        }
    }
}

fn between(text: &str, open: char, close: char) -> Option<&str> {
    text.strip_prefix(open)?.strip_suffix(close)
}

/// Splits at the separators outside quotes, and unquotes. An unquoted item that is empty, or is `null`, is `None`.
fn items(text: &str, separators: &str, null: &str) -> Vec<Option<String>> {
    let finish = |item: String, was_quoted: bool| (was_quoted || !item.is_empty() && item != null).then_some(item);
    let (mut items, mut item, mut letters) = (Vec::new(), String::new(), text.chars().peekable());
    let (mut in_quotes, mut was_quoted) = (false, false);
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => item.extend(letters.next()),
            '"' if in_quotes && letters.next_if_eq(&'"').is_some() => item.push('"'),
            '"' => (in_quotes, was_quoted) = (!in_quotes, true),
            _ if !in_quotes && separators.contains(letter) => {
                items.push(finish(std::mem::take(&mut item), std::mem::take(&mut was_quoted)));
            }
            _ => item.push(letter),
        }
    }
    items.push(finish(item, was_quoted));
    items
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use walrace_fuzz::{config, mutated};

    use super::LabelPlaces::{Array, Composite, Enum, Range};
    use super::*;

    fn labels(places: &LabelPlaces, value: &str) -> Vec<String> {
        let mut labels = Vec::new();
        places.visit(value, &mut |_, name| labels.push(name.to_owned()));
        labels
    }

    fn nested() -> LabelPlaces {
        Array(Box::new(Composite(vec![None, Some(Enum(1)), Some(Range(Box::new(Enum(1))))])))
    }

    const NESTED: &str = r#"{"(\"x,y\",\"a \"\"b\",\"[c,)\")",NULL,"(,,empty)"}"#;

    #[test]
    fn labels_are_found_however_they_are_quoted() {
        let (array, range) = (Array(Box::new(Enum(1))), Range(Box::new(Enum(1))));
        assert_eq!(labels(&array, r#"[0:1][1:2]={{(a],NULL},{"NULL",""}}"#), ["(a]", "NULL", ""]);
        assert_eq!(labels(&range, r#"{[{a},empty),("b,\\",)}"#), ["{a}", "empty", r"b,\"]);
        assert_eq!(labels(&nested(), NESTED), [r#"a "b"#, "c"]);
        assert!(labels(&array, "{}").is_empty() && labels(&range, "{}").is_empty());
    }

    proptest! {
        #![proptest_config(config(1000))]

        #[test]
        fn no_value_causes_a_panic(value in mutated(&[NESTED])) {
            labels(&nested(), &value);
        }
    }
}
