//! `[publisher]` and `[publishers.NAME]`.

use super::interpolate::Resolver;
use super::setting::{Located, Text};
use super::toml_file::{ConfigError, Place, Table, suggest};

/// Each with its name, which `[publisher]` lacks.
#[derive(Debug)]
pub(super) struct Publishers(Vec<(Option<String>, Text)>);

impl Publishers {
    pub(super) fn read(root: &Table) -> Result<Self, ConfigError> {
        let url = |table: Table| table.allow(&["url"]).and_then(|()| Text::read(&table.require("url")?));
        let mut all = Vec::new();
        if let Some(table) = root.section("publisher", &["url"])? {
            all.push((None, url(table)?));
        }
        for entry in root.entries_of("publishers")? {
            let table = entry.table().map_err(|error| error.help("each publisher is a section: [publishers.NAME]"))?;
            all.push((Some(entry.key.to_owned()), url(table)?));
        }
        Ok(Self(all))
    }

    /// Fails if a publication, at `place`, names none of them. A file that only apply reads need not have any.
    pub(super) fn check(&self, name: Option<&str>, place: &Place) -> Result<(), ConfigError> {
        let known: Vec<_> = self.0.iter().filter_map(|(name, _)| name.as_deref()).collect();
        match name {
            _ if self.0.is_empty() || self.has(name) => Ok(()),
            Some(_) if known.is_empty() => {
                Err(place.error("there is no [publishers.NAME]").help("for [publisher], remove this line"))
            }
            Some(name) => Err(place.error("this publisher is not among [publishers]").help(suggest(name, &known))),
            None => {
                Err(place.error("there is no [publisher]").help(format!("add publisher = {:?}, or another", known[0])))
            }
        }
    }

    pub(super) fn has(&self, name: Option<&str>) -> bool {
        self.0.iter().any(|it| it.0.as_deref() == name)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = Option<&str>> {
        self.0.iter().map(|(name, _)| name.as_deref())
    }

    pub(super) fn url(&self, name: Option<&str>, resolver: &Resolver) -> Option<Result<Located<String>, ConfigError>> {
        Some(self.text(name)?.resolve_filled(resolver))
    }

    pub(super) fn text(&self, name: Option<&str>) -> Option<&Text> {
        Some(&self.0.iter().find(|it| it.0.as_deref() == name)?.1)
    }
}
