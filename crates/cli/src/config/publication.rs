//! `[publications.NAME]`.

use walrace_capture::{Contents, Origin, SnapshotSettings};

use super::interpolate::Resolver;
use super::publishers::Publishers;
use super::setting::{Setting, Text, parse_count, parse_word, trim};
use super::toml_file::{ConfigError, Entry, Place, Table};
use super::units::parse_rate;

const DEFAULT_WORKERS: u16 = 2;
const MAX_WORKERS: u16 = 64;
/// PostgreSQL silently cuts a longer identifier short.
const MAX_NAME_BYTES: usize = 63;

#[derive(Debug, Clone)]
pub(crate) struct Publication {
    pub name: String,
    pub snapshot: SnapshotSettings,
    pub contents: Contents,
}

#[derive(Debug)]
pub(super) struct Section {
    name: String,
    publisher: Option<String>,
    source: Option<Text>,
    workers: Option<Setting<u16>>,
    max_rate: Option<Setting<u64>>,
    messages: Vec<Text>,
    origin: Option<Setting<Origin>>,
}

impl Section {
    pub(super) fn read_all(root: &Table, publishers: &Publishers) -> Result<Vec<Section>, ConfigError> {
        root.entries_of("publications")?.iter().map(|entry| Section::read(entry, publishers)).collect()
    }

    fn read(entry: &Entry, publishers: &Publishers) -> Result<Section, ConfigError> {
        check_name(entry.key, &entry.key_place)?;
        let table = entry.table().map_err(|error| error.help("each publication is a section: [publications.NAME]"))?;
        table.allow(&["publisher", "source", "snapshot", "messages", "origin"])?;
        let named = table.get("publisher");
        let publisher = named.as_ref().map(|entry| entry.string().map(|name| trim(name).to_owned())).transpose()?;
        publishers.check(publisher.as_deref(), named.as_ref().map_or(&entry.key_place, |named| &named.place))?;
        let source = table.get("source").as_ref().map(Text::read).transpose()?;
        let messages = table
            .get("messages")
            .iter()
            .flat_map(Entry::one_or_many)
            .map(|it| Text::read(&it))
            .collect::<Result<_, _>>()?;
        let origin = Setting::optional(&table, "origin", parse_origin)?;
        let mut section =
            Section { name: entry.key.to_owned(), publisher, source, workers: None, max_rate: None, messages, origin };
        if let Some(snapshot) = table.section("snapshot", &["workers", "max_rate"])? {
            section.workers = Setting::optional(&snapshot, "workers", |text| parse_count(text, MAX_WORKERS))?;
            section.max_rate = Setting::optional(&snapshot, "max_rate", parse_max_rate)?;
        }
        Ok(section)
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn publisher(&self) -> Option<&str> {
        self.publisher.as_deref()
    }

    pub(super) fn source(&self, resolver: &Resolver) -> Result<String, ConfigError> {
        let Some(text) = &self.source else { return Ok(self.name.clone()) };
        let name = text.resolve(resolver)?.value;
        check_name(&name, text.place()).map(|()| name)
    }

    pub(super) fn has_messages(&self) -> bool {
        !self.messages.is_empty()
    }

    pub(super) fn resolve(&self, resolver: &Resolver) -> Result<Publication, ConfigError> {
        let workers = resolver.get(&self.workers)?.unwrap_or(DEFAULT_WORKERS).into();
        let snapshot = SnapshotSettings { workers, max_rate: resolver.get(&self.max_rate)? };
        let messages = self.messages.iter().map(|prefix| resolve_prefix(prefix, resolver)).collect::<Result<_, _>>()?;
        let contents = Contents { messages, origin: resolver.get(&self.origin)?.unwrap_or_default() };
        Ok(Publication { name: self.name.clone(), snapshot, contents })
    }
}

pub(super) fn check_name(name: &str, place: &Place) -> Result<(), ConfigError> {
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains('\0') {
        return Err(place.error(format!("a publication's name has 1 to {MAX_NAME_BYTES} bytes, none of them NUL")));
    }
    // Values are trimmed, so no subscription could refer to such a name.
    if trim(name) != name {
        return Err(place.error("a publication's name cannot start or end with a space"));
    }
    Ok(())
}

fn resolve_prefix(text: &Text, resolver: &Resolver) -> Result<String, ConfigError> {
    let prefix = text.resolve(resolver)?.value;
    if Contents::is_own_prefix(prefix.as_bytes()) {
        return Err(text.place().error("this prefix is Walrace's own").help("give the application's messages another"));
    }
    Ok(prefix)
}

fn parse_origin(text: &str) -> Result<Origin, String> {
    parse_word(text, &[("any", Origin::Any), ("none", Origin::None)])
}

fn parse_max_rate(text: &str) -> Result<u64, String> {
    match parse_rate(text)? {
        0 => Err("nothing would be copied; for no limit, leave the key out".to_owned()),
        rate => Ok(rate),
    }
}
