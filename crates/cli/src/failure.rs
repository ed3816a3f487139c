use std::io::{self, Write};

use crate::config::ConfigError;

/// Why a command did not finish, which decides its exit status.
#[derive(Debug)]
pub(crate) enum Failure {
    Failed(String),
    /// Wrong usage or configuration.
    Usage(String),
    /// Whoever read the output has had enough, as `head` does.
    OutputClosed,
    /// `verify` has printed them.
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

failed_on!(walrace_apply::Error, walrace_capture::Error, walrace_distribution::Error, prometheus::Error);
