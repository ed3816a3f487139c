//! A connector's settings, from the JSON of Connect's REST API or from a properties file.

use std::collections::BTreeMap;

use regex::{Captures, Regex};
use serde_json::Value;

/// Debezium Server's names for the connector's settings.
const SERVER_PREFIXES: [(&str, &str); 5] = [
    ("debezium.source.", ""),
    ("debezium.transforms", "transforms"),
    ("debezium.predicates", "predicates"),
    ("debezium.format.key.", "key.converter."),
    ("debezium.format.value.", "value.converter."),
];

pub(in super::super) struct Connector {
    settings: BTreeMap<String, String>,
    notes: Vec<String>,
}

impl Connector {
    /// Its error says what is wrong, and quotes nothing.
    pub(in super::super) fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}').trim_start();
        let settings = match text.chars().next() {
            None => return Err("it is empty".to_owned()),
            Some('{' | '[') => from_json(text)?,
            _ if text.contains("\"connector.class\"") => {
                return Err("its JSON has something before the first {; remove that".to_owned());
            }
            _ if text.lines().any(|line| line.starts_with("apiVersion:")) => {
                return Err(
                    "it is YAML; save the connector as JSON, as with `kubectl get kafkaconnector NAME -o json`"
                        .to_owned(),
                );
            }
            _ => {
                let mut settings = Vec::new();
                let mut lines = java_properties::PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8);
                let read = lines.read_into(|key, value| settings.push((key, value)));
                read.map_err(|error| format!("line {} is no property", error.line_number().unwrap_or(1)))?;
                settings
            }
        };
        let renamed = |(key, value): (String, String)| {
            let known = SERVER_PREFIXES.iter().find_map(|(from, to)| Some(format!("{to}{}", key.strip_prefix(from)?)));
            (known.unwrap_or(key).trim().to_owned(), value.trim().to_owned())
        };
        Ok(Self { settings: settings.into_iter().map(renamed).collect(), notes: Vec::new() })
    }

    pub(super) fn peek(&self, key: &str) -> Option<&str> {
        self.settings.get(key).map(String::as_str)
    }

    /// An empty setting counts as none.
    pub(super) fn take(&mut self, key: &str) -> Option<String> {
        self.take_even_empty(key).filter(|value| !value.is_empty())
    }

    pub(super) fn take_even_empty(&mut self, key: &str) -> Option<String> {
        self.settings.remove(key)
    }

    pub(super) fn take_boolean(&mut self, key: &str) -> Option<bool> {
        let value = self.peek(key)?.to_ascii_lowercase().parse().ok();
        value.inspect(|_| _ = self.take(key))
    }

    pub(super) fn take_list(&mut self, key: &str) -> Option<Vec<String>> {
        Some(self.take(key)?.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect())
    }

    /// With each of Connect's references to a file or a variable turned into one of Walrace's.
    pub(super) fn take_resolved(&mut self, key: &str) -> Option<String> {
        let (value, reference) = (self.take(key)?, Regex::new(r"\$\{([^}]*)\}").expect("it is valid"));
        let resolved = reference.replace_all(&value, |found: &Captures<'_>| {
            let is_variable = |name: &str| {
                name.starts_with(|first: char| !first.is_ascii_digit())
                    && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
            };
            let name = match found[1].split(':').collect::<Vec<_>>()[..] {
                [name] | ["env", name] if is_variable(name) => return format!("${{{name}}}"),
                ["file", _] => return found[0].to_owned(),
                [name, _] | [_, _, name] if is_variable(name) && name.to_uppercase() == name => name.to_owned(),
                _ => key.to_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_"),
            };
            self.note(key, &format!("it is read from the variable {name} now"));
            format!("${{{name}}}")
        });
        Some(resolved.into_owned())
    }

    /// The names that are left, and begin so.
    pub(super) fn keys(&self, start: &str) -> Vec<String> {
        self.settings.keys().filter(|key| key.starts_with(start)).cloned().collect()
    }

    /// A hash's salt is a part of its setting's name, and is not shown.
    pub(super) fn note(&mut self, key: &str, reason: &str) {
        self.settings.remove(key);
        let shown = key.split_once(".with.salt.").map_or(key.to_owned(), |(start, _)| format!("{start}.with.salt.***"));
        self.notes.push(format!("{shown}: {reason}").replace(char::is_control, " "));
    }

    /// What is not needed comes last.
    pub(super) fn into_notes(mut self) -> Vec<String> {
        self.notes.sort_by_key(|note| note.ends_with("not needed"));
        self.notes
    }
}

/// It may be what creates a connector, its `config` alone, or Strimzi's resource.
fn from_json(text: &str) -> Result<Vec<(String, String)>, String> {
    let whole: Value = serde_json::from_str(text).map_err(|error| {
        format!(
            "it is not JSON at line {}, column {}; JSON has no comments, and no comma before a brace",
            error.line(),
            error.column()
        )
    })?;
    let config = whole.get("config").or(whole.pointer("/spec/config")).unwrap_or(&whole);
    let members = config.as_object().ok_or("it is no object; save one connector in it")?;
    let class = whole.pointer("/spec/class").map(|class| ("connector.class", class));
    let setting = |(key, value): (&str, &Value)| match value {
        Value::Null => (key.to_owned(), String::new()),
        Value::String(text) => (key.to_owned(), text.clone()),
        Value::Array(items) => (key.to_owned(), items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(",")),
        other => (key.to_owned(), other.to_string()),
    };
    Ok(members.iter().map(|(key, value)| (&**key, value)).chain(class).map(setting).collect())
}
