//! Tables of Kafka's own settings, for its clients or for topics.

use std::collections::BTreeSet;

use super::interpolate::Resolver;
use super::setting::{Located, Text, trim};
use super::toml_file::{self, ConfigError, Entry, Table, quote};

pub(super) fn resolve_properties(
    properties: &[(String, Text)],
    resolver: &Resolver,
) -> Result<Vec<(String, Located<String>)>, ConfigError> {
    properties.iter().map(|(name, text)| Ok((name.clone(), resolve_property(name, text, resolver)?))).collect()
}

pub(super) fn read_properties(kafka: &Table, key: &str) -> Result<Vec<(String, Text)>, ConfigError> {
    let mut entries = Vec::new();
    flatten("", kafka.entries_of(key)?, &mut entries)?;
    let mut seen = BTreeSet::new();
    let read = |(name, mut entry): (String, Entry)| {
        if toml_file::is_secret_key(&name) {
            entry.place.conceal();
        }
        // To TOML, a quoted key and a dotted one differ.
        if !seen.insert(name.clone()) {
            return Err(entry.place.error(format!("the property {} is set twice", quote(&name))));
        }
        Ok((name, Text::read_scalar(&entry)?))
    };
    entries.into_iter().map(read).collect()
}

/// TOML reads an unquoted `security.protocol` as a table `security` that holds `protocol`.
fn flatten<'a>(prefix: &str, entries: Vec<Entry<'a>>, flat: &mut Vec<(String, Entry<'a>)>) -> Result<(), ConfigError> {
    const MAX_NAME_BYTES: usize = 255;
    for entry in entries {
        let key = trim(entry.key);
        let name = format!("{prefix}{key}");
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if key.is_empty() || name.len() > MAX_NAME_BYTES || !key.bytes().all(allowed) {
            return Err(entry.key_place.error("expected the name of a property, such as \"security.protocol\""));
        }
        if entry.is_table() {
            flatten(&format!("{name}."), entry.table()?.entries(), flat)?;
        } else {
            flat.push((name, entry));
        }
    }
    Ok(())
}

fn resolve_property(name: &str, text: &Text, resolver: &Resolver) -> Result<Located<String>, ConfigError> {
    let mut property = text.resolve(resolver)?;
    if property.value.contains('\0') {
        return Err(property.error("a property cannot hold a NUL character"));
    }
    // "probe" is no path: it asks librdkafka to look for the system's certificates.
    let probe = name.ends_with(".ca.location") && property.value == "probe";
    if name.ends_with(".location") && !property.value.is_empty() && !probe {
        let path = resolver.folder().join(&property.value).into_os_string().into_string();
        property.value = path.map_err(|_| property.error("the path of this file's folder is not UTF-8"))?;
    }
    Ok(property)
}
