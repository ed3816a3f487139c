//! Errors that point at a line of the mapping, however long ago it was read.

use std::fmt::{self, Display};

use crate::ExpressionError;

/// A line of a mapping file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub file: String,
    pub line: usize,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Written<T = String> {
    pub value: T,
    pub origin: Origin,
}

/// A mapping that is wrong in itself, or does not fit its table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappingError {
    message: String,
    origin: Box<Origin>,
    help: Option<String>,
}

/// A row that cannot be mapped. Holds none of its values.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct RowError(pub(crate) String);

impl Origin {
    pub(crate) fn error(&self, message: impl Display) -> MappingError {
        MappingError { message: message.to_string(), origin: Box::new(self.clone()), help: None }
    }

    pub(crate) fn blame(&self, error: ExpressionError) -> MappingError {
        MappingError { help: error.help, ..self.error(error.message) }
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl MappingError {
    /// Each further piece of advice is an alternative.
    pub(crate) fn help(self, advice: impl Display) -> Self {
        let help = match &self.help {
            Some(earlier) => format!("{earlier}\n    or: {advice}"),
            None => advice.to_string(),
        };
        Self { help: Some(help), ..self }
    }
}

impl Display for MappingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { message, origin, help } = self;
        let margin = " ".repeat(origin.line.to_string().len());
        write!(f, "{message}\n{margin}--> {origin}\n{margin} |\n{} | {}", origin.line, origin.text)?;
        help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

impl std::error::Error for MappingError {}

/// The one of `known` that `word` may be a misspelling of.
pub(crate) fn closest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    // Longer than any name, and short enough for the quadratic comparison.
    const MAX_WORD: usize = 80;
    let word: String = word.to_lowercase().chars().take(MAX_WORD).collect();
    let scored = known.map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name));
    scored.filter(|(distance, name)| *distance <= word.len().max(name.len()) / 3).min().map(|(_, name)| name)
}

/// Advice for someone who wrote `word`: the closest of `known`, or else the first few of them.
pub(crate) fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MAX_LISTED: usize = 12;
    let known: Vec<&str> = known.into_iter().collect();
    if let Some(name) = closest(word, known.iter().copied()) {
        return format!("did you mean {name:?}?");
    }
    let listed: Vec<String> = known.iter().take(MAX_LISTED).map(|name| format!("{name:?}")).collect();
    format!("expected one of {}{}", listed.join(", "), if known.len() > MAX_LISTED { ", ..." } else { "" })
}
