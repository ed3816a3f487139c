use std::time::Duration;

use walrace_event::{Code, Problem};

use crate::history::Break;

const SILENCE_LIMIT: Duration = Duration::from_mins(2);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Publisher(#[from] walrace_postgres::Error),
    #[error(transparent)]
    Kafka(#[from] walrace_distribution::Error),
    #[error("{problem}\n  mend it:  {remedy}")]
    Unfit { problem: String, remedy: String },
    #[error(
        "{cause}\n  changes may be missing, so this log cannot go on\n  start a new one:  walrace reset {publication}"
    )]
    Broken { cause: Break, publication: String },
    /// The topics belong to another publisher. With the remedy.
    #[error("{0}")]
    Foreign(String),
    #[error("the publisher has sent nothing for {} seconds", SILENCE_LIMIT.as_secs())]
    Silent,
    #[error("the publisher broke the replication protocol: {0}")]
    Protocol(&'static str),
}

impl Error {
    /// Whether to retry at once and quietly, or to report a stop. This is the only place that decides.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            // A refused password or certificate is mended outside, often by a rotation that is under way.
            Self::Publisher(error) => error.is_transient() || error.is_connect(),
            Self::Kafka(error) => error.is_transient(),
            Self::Silent => true,
            Self::Unfit { .. } | Self::Broken { .. } | Self::Foreign(_) | Self::Protocol(_) => false,
        }
    }

    pub(crate) fn unfit(problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Unfit { problem: problem.into(), remedy: remedy.into() }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Publisher(error) => error.into(),
            Error::Kafka(error) => error.into(),
            Error::Unfit { problem, remedy } => Self::setup(problem, remedy),
            Error::Foreign(problem) => Self::new(Code::Foreign, problem),
            Error::Broken { .. } => Self::from_error(Code::BrokenLog, error),
            Error::Silent => Self::from_error(Code::Unavailable, error),
            Error::Protocol(_) => Self::from_error(Code::Rejected, error),
        }
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Publisher(error.into())
    }
}

/// For a step that a live publisher always answers. A proxy that has lost it would otherwise be waited on for ever.
pub(crate) async fn in_time<T>(step: impl Future<Output = Result<T, impl Into<Error>>>) -> Result<T, Error> {
    tokio::time::timeout(SILENCE_LIMIT, step).await.map_err(|_| Error::Silent)?.map_err(Into::into)
}
