//! The text of a `walrace.toml`.

use std::collections::BTreeMap;
use std::fmt;

use crate::Database;

pub struct Config {
    name: String,
    sections: BTreeMap<String, Section>,
}

#[derive(Default)]
struct Section {
    strings: BTreeMap<String, String>,
    lines: String,
}

impl Config {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), sections: BTreeMap::new() }
    }

    /// Gives it another `name` than its rig's.
    pub fn rename(&mut self, name: &str) {
        self.name = name.to_owned();
    }

    /// Sets or replaces a string, as in `set("subscriptions.s", "initial", "none")`.
    pub fn set(&mut self, section: &str, key: &str, value: &str) {
        self.section(section).strings.insert(key.to_owned(), value.to_owned());
    }

    /// Adds TOML to the end of a section.
    pub fn append(&mut self, section: &str, lines: &str) {
        self.section(section).lines += &format!("{lines}\n");
    }

    /// Removes a section, but not those nested in it.
    pub fn remove(&mut self, section: &str) {
        self.sections.remove(section);
    }

    pub fn add_publication(&mut self, name: &str) {
        let bare = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        self.section(&format!("publications.{}", if bare { name.to_owned() } else { quote(name) }));
    }

    pub fn add_subscription(&mut self, name: &str, publication: &str, subscriber: &Database) {
        let section = format!("subscriptions.{name}");
        self.set(&section, "publication", publication);
        self.set(&section, "url", subscriber.url());
    }

    fn section(&mut self, name: &str) -> &mut Section {
        self.sections.entry(name.to_owned()).or_default()
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "name = {}", quote(&self.name))?;
        for (name, section) in &self.sections {
            writeln!(f, "\n[{name}]")?;
            for (key, value) in &section.strings {
                writeln!(f, "{key} = {}", quote(value))?;
            }
            f.write_str(&section.lines)?;
        }
        Ok(())
    }
}

/// TOML reads JSON's strings.
fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
