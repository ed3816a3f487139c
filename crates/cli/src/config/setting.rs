//! Values that remember their line, before and after `${...}` is resolved.

use std::fmt::{self, Display};

use super::interpolate::{self, Piece, Resolver};
use super::toml_file::{self, ConfigError, Entry, Place, Table, quote};

/// A resolved value that can still blame its line, for when a driver or a server refuses it.
#[derive(Clone)]
pub(crate) struct Located<T> {
    pub value: T,
    place: Place,
    secrets: Vec<String>,
}

impl<T> Located<T> {
    pub(super) fn new(value: T, place: Place) -> Located<T> {
        Located { value, place, secrets: Vec::new() }
    }

    /// Takes the value's secrets out of `message`, since libraries like to repeat what they refuse.
    pub(crate) fn error(&self, message: impl Display) -> ConfigError {
        self.place.error(toml_file::hide(&message.to_string(), &self.secrets))
    }
}

impl<T> fmt::Debug for Located<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Located").field("place", &self.place).finish_non_exhaustive()
    }
}

/// A string whose references are well formed, but not yet resolved.
#[derive(Clone)]
pub(super) struct Text {
    key: String,
    pieces: Vec<Piece>,
    place: Place,
}

impl Text {
    pub(super) fn read(entry: &Entry) -> Result<Text, ConfigError> {
        Text::new(entry, entry.string()?)
    }

    /// Takes an integer or a boolean too.
    pub(super) fn read_scalar(entry: &Entry) -> Result<Text, ConfigError> {
        Text::new(entry, &entry.scalar()?)
    }

    fn new(entry: &Entry, text: &str) -> Result<Text, ConfigError> {
        let pieces = interpolate::split(trim(text)).map_err(|problem| entry.place.error(problem))?;
        Ok(Text { key: entry.key.to_owned(), pieces, place: entry.place.clone() })
    }

    pub(super) fn resolve(&self, resolver: &Resolver) -> Result<Located<String>, ConfigError> {
        let text = resolver.expand(&self.pieces).map_err(|problem| self.place.error(problem))?;
        // The spaces round a secret that came from outside the file may be part of it.
        let value = if self.place.is_secret() { text } else { trim(&text).to_owned() };
        let secrets = if self.place.is_secret() { vec![value.clone()] } else { toml_file::secrets_in(&value) };
        Ok(Located { value, place: self.place.clone(), secrets })
    }

    /// Refuses an empty result, which a driver would take as a request for its default server.
    pub(super) fn resolve_filled(&self, resolver: &Resolver) -> Result<Located<String>, ConfigError> {
        let text = self.resolve(resolver)?;
        if text.value.is_empty() {
            return Err(self.place.error(format!("{} is empty", quote(&self.key))));
        }
        Ok(text)
    }

    pub(super) fn literal(&self) -> Option<&str> {
        match self.pieces.as_slice() {
            [Piece::Literal(text)] => Some(text),
            _ => None,
        }
    }

    pub(super) fn place(&self) -> &Place {
        &self.place
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Text").field("place", &self.place).finish_non_exhaustive()
    }
}

/// Its error says what was expected, and never repeats the text.
type Parser<T> = fn(&str) -> Result<T, String>;

/// A value with a syntax of its own. It is checked at load if it is written out, and otherwise when it is used.
#[derive(Debug)]
pub(super) struct Setting<T> {
    text: Text,
    parser: Parser<T>,
}

impl<T> Setting<T> {
    pub(super) fn optional(table: &Table, key: &str, parser: Parser<T>) -> Result<Option<Setting<T>>, ConfigError> {
        table.get(key).map(|entry| Setting::read(&entry, parser)).transpose()
    }

    pub(super) fn required(table: &Table, key: &str, parser: Parser<T>) -> Result<Setting<T>, ConfigError> {
        Setting::read(&table.require(key)?, parser)
    }

    /// From one value or several.
    pub(super) fn list(table: &Table, key: &str, parser: Parser<T>) -> Result<Vec<Setting<T>>, ConfigError> {
        table.get(key).iter().flat_map(Entry::one_or_many).map(|entry| Setting::read(&entry, parser)).collect()
    }

    fn read(entry: &Entry, parser: Parser<T>) -> Result<Setting<T>, ConfigError> {
        let setting = Setting { text: Text::read_scalar(entry)?, parser };
        if let Some(text) = setting.text.literal() {
            setting.parse(text)?;
        }
        Ok(setting)
    }

    pub(super) fn resolve(&self, resolver: &Resolver) -> Result<Located<T>, ConfigError> {
        let Located { value, place, secrets } = self.text.resolve(resolver)?;
        Ok(Located { value: self.parse(&value)?, place, secrets })
    }

    fn parse(&self, text: &str) -> Result<T, ConfigError> {
        (self.parser)(text).map_err(|problem| self.text.place.error(format!("invalid {}: {problem}", self.text.key)))
    }
}

impl Resolver {
    pub(super) fn get<T>(&self, setting: &Option<Setting<T>>) -> Result<Option<T>, ConfigError> {
        setting.as_ref().map(|setting| Ok(setting.resolve(self)?.value)).transpose()
    }
}

pub(super) fn parse_word<T: Copy>(text: &str, words: &[(&str, T)]) -> Result<T, String> {
    let found = words.iter().find(|(word, _)| *word == text).map(|&(_, value)| value);
    found.ok_or_else(|| toml_file::suggest(text, &words.iter().map(|&(word, _)| word).collect::<Vec<_>>()))
}

pub(super) fn parse_boolean(text: &str) -> Result<bool, String> {
    parse_word(text, &[("true", true), ("false", false)])
}

pub(super) fn parse_count(text: &str, max: u16) -> Result<u16, String> {
    let count = text.parse().ok().filter(|count| (1..=max).contains(count));
    count.ok_or_else(|| format!("expected a whole number from 1 to {max}"))
}

/// Drops zero-width spaces too, which come along when text is copied from a web page.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}'))
}
