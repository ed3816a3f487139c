use std::io::{self, Write};

use walrace_control::Error;

use crate::config::ConfigError;

/// Why a command did not finish, which decides its exit status.
#[derive(Debug)]
pub(crate) enum Failure {
    Failed(String),
    /// Wrong usage or configuration.
    Usage(String),
    /// The reader of the output closed it early, as `head` does.
    OutputClosed,
    /// `verify` found differences, and has printed them already.
    Differences,
}

impl Failure {
    /// Returns the exit status.
    pub(crate) fn report(self) -> i32 {
        let (message, status) = match self {
            Self::Failed(message) => (message, 1),
            Self::Usage(message) => (message, 2),
            Self::OutputClosed => return 0,
            Self::Differences => return 3,
        };
        _ = writeln!(io::stderr(), "error: {}", message.trim_end());
        status
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::Usage(error.to_string())
    }
}

/// Adds the command that helps next, where there is one.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        const NO_ANSWER: &str =
            "the tracer has not arrived; see `walrace status` for whether capture and apply are running, and their lag";
        let message = match &error {
            Error::UnknownTable(_) => format!("{error}; `walrace status --tables` lists them"),
            Error::NoMirror(_) => format!("{error}; see: walrace resync --help"),
            Error::TimedOut { waiting, .. } => waiting.iter().fold(error.to_string(), |lines, (name, reason)| {
                format!("{lines}\n  {name}: {}", reason.as_ref().map_or(NO_ANSWER.to_owned(), ToString::to_string))
            }),
            _ => error.to_string(),
        };
        if error.is_usage() { Self::Usage(message) } else { Self::Failed(message) }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe { Self::OutputClosed } else { Self::Failed(error.to_string()) }
    }
}

macro_rules! failed_on {
    ($($error:ty),*) => {$(
        impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Self::Failed(error.to_string())
            }
        }
    )*};
}

failed_on!(walrace_event::Problem, walrace_capture::Error);
