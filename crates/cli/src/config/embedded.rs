//! `[embedded]`.

use walrace_distribution::embedded::EmbeddedSettings;

use super::interpolate::Resolver;
use super::setting::{Setting, Text};
use super::toml_file::{ConfigError, Table};
use super::units::parse_size;

const DEFAULT_MAX_SIZE: u64 = 10 << 30;

#[derive(Debug, Default)]
pub(super) struct Section {
    path: Option<Text>,
    max_size: Option<Setting<u64>>,
}

impl Section {
    pub(super) fn read(root: &Table) -> Result<Section, ConfigError> {
        let Some(table) = root.section("embedded", &["path", "max_size"])? else { return Ok(Section::default()) };
        if root.get("kafka").is_some() {
            let error = table.place().error("the log is either embedded or in Kafka");
            return Err(error.help("remove [embedded] or [kafka]"));
        }
        Ok(Section {
            path: table.get("path").as_ref().map(Text::read).transpose()?,
            max_size: Setting::optional(&table, "max_size", parse_max_size)?,
        })
    }

    /// `name` is the configuration's.
    pub(super) fn resolve(&self, resolver: &Resolver, name: &str) -> Result<EmbeddedSettings, ConfigError> {
        let path = self.path.as_ref().map(|path| path.resolve_filled(resolver)).transpose()?;
        Ok(EmbeddedSettings {
            path: resolver.folder().join(path.map_or_else(|| format!("{name}.data"), |path| path.value)),
            max_size: resolver.get(&self.max_size)?.unwrap_or(DEFAULT_MAX_SIZE),
        })
    }
}

fn parse_max_size(text: &str) -> Result<u64, String> {
    Some(parse_size(text)?).filter(|size| *size >= 1_000_000).ok_or_else(|| "the log needs at least 1MB".to_owned())
}
