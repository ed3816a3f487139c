//! Telling whether a service has the same settings in two configurations.
//!
//! It goes by every value of the sections that the service uses, so a new key needs no mention here. Comments, order and
//! quoting make no difference.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use walrace_postgres::without_password;

use super::interpolate::{self, Resolver};
use super::setting::trim;
use super::toml_file::Table;

/// Each with its keys from the top of the file.
pub(super) struct Values(Vec<(Vec<String>, String)>);

impl Values {
    pub(super) fn read(root: &Table) -> Self {
        let mut values = Self(Vec::new());
        values.add(&[], root);
        values.0.sort_by(|a, b| a.0.cmp(&b.0));
        values
    }

    /// A hash of all that is under these keys, as it is written and as it resolves now.
    pub(super) fn version(&self, sections: &[&[&str]], resolver: &Resolver) -> u64 {
        let mut hasher = DefaultHasher::new();
        let is_under = |keys: &[String], section: &[&str]| keys.get(..section.len()).is_some_and(|it| it == section);
        for (keys, text) in self.0.iter().filter(|(keys, _)| sections.iter().any(|section| is_under(keys, section))) {
            let value = interpolate::split(trim(text)).and_then(|pieces| resolver.expand(&pieces)).ok();
            (keys, text).hash(&mut hasher);
            match (&keys[..], value) {
                ([_, key] | [_, _, key], Some(url)) if key == "url" => match url.split_once("://") {
                    Some((scheme, rest)) => (scheme, without_password(&format!("postgres://{rest}"))).hash(&mut hasher),
                    None if url.starts_with("sqlite:") => url.hash(&mut hasher),
                    None => without_password(&url).hash(&mut hasher),
                },
                // Kafka's client reads its certificates once.
                ([.., key], Some(path)) if key.ends_with("location") => {
                    (resolver.read(trim(&path).as_ref()).ok(), path).hash(&mut hasher)
                }
                (_, value) => value.hash(&mut hasher),
            }
        }
        hasher.finish()
    }

    fn add(&mut self, above: &[String], table: &Table) {
        for entry in table.entries().iter().flat_map(|entry| entry.one_or_many()) {
            let keys = [above, &[entry.key.to_owned()]].concat();
            match entry.is_table().then(|| entry.table().ok()).flatten() {
                Some(table) => self.add(&keys, &table),
                None => self.0.extend(entry.scalar().ok().map(|text| (keys, text))),
            }
        }
    }
}

/// A value may be a password.
impl fmt::Debug for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Values").finish_non_exhaustive()
    }
}
