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

    pub(crate) fn expression_error(&self, error: ExpressionError) -> MappingError {
        MappingError { help: error.help, ..self.error(error.message) }
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl MappingError {
    pub(crate) fn context(self, context: impl Display) -> Self {
        Self { message: format!("{context}, {}", self.message), ..self }
    }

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
