use std::time::Duration;

use walrace_event::{Owner, Problem, TableName};

/// Why a call did not finish. No message names a command: whoever shows it knows what its reader can do next.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Configuration(Box<dyn std::error::Error + Send + Sync>),
    #[error("there is nothing to do: the configuration has no [{section}.NAME] section")]
    NothingToRun { section: &'static str },
    #[error("there is nothing to wait for: the configuration has no [subscriptions.NAME] section")]
    NothingToWaitFor,
    #[error("the configuration has no publication or subscription")]
    NothingConfigured,
    #[error("subscription \"{subscription}\" writes to Kafka, and this command needs a database")]
    NeedsDatabase { subscription: String },
    #[error(
        "subscription \"{subscription}\" writes to a database, where a resync writes only the rows that differ; leave --where out"
    )]
    NeedsTopics { subscription: String },
    #[error("the subscription has no table {0}")]
    UnknownTable(String),
    #[error("{wanted} could be {first} or {second}")]
    AmbiguousTable { wanted: String, first: String, second: String },
    #[error("{0} is no mirror, so a repair could undo what it is meant to keep")]
    NoMirror(TableName),
    /// With each subscription that has not caught up, and what it waits for if a service has said.
    #[error("timed out after {limit:?}")]
    TimedOut { limit: Duration, waiting: Vec<(String, Option<Problem>)> },
    #[error(
        "{table} is still being written on the publisher; stop the application's writes, end its open or prepared transactions, and run it again"
    )]
    StillWritten { table: String },
    #[error("subscription \"{subscription}\" has fed no table of {subscriber}")]
    NothingFed { subscription: String, subscriber: String },
    #[error("capture of \"{publication}\" is running: stop it first")]
    CaptureRunning { publication: String },
    #[error("subscription \"{subscription}\" is running: stop apply first")]
    ApplyRunning { subscription: String },
    #[error("subscription \"{subscription}\" is paused, stopped or not running, so it cannot be compared")]
    NotApplying { subscription: String },
    #[error("the topics belong to {0}, whose capture is running: stop it first")]
    OwnerRunning(Box<Owner>),
    #[error("a service ended on a broken invariant, which is a bug: {0}")]
    Panicked(#[source] tokio::task::JoinError),
    /// From a server or a service.
    #[error(transparent)]
    Problem(Problem),
}

impl Error {
    /// Whether the request or the configuration is at fault, so that trying again cannot help.
    pub fn is_usage(&self) -> bool {
        matches!(
            self,
            Self::Configuration(_)
                | Self::NothingToRun { .. }
                | Self::NothingToWaitFor
                | Self::NothingConfigured
                | Self::NeedsDatabase { .. }
                | Self::NeedsTopics { .. }
                | Self::UnknownTable(_)
                | Self::AmbiguousTable { .. }
        )
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

impl From<walrace_capture::Error> for Error {
    fn from(error: walrace_capture::Error) -> Self {
        Self::Problem(error.into())
    }
}

impl From<walrace_distribution::Error> for Error {
    fn from(error: walrace_distribution::Error) -> Self {
        Self::Problem(error.into())
    }
}
