use std::error::Error as _;
use std::ops::Deref;
use std::time::Duration;

use tokio_postgres::error::SqlState;
use walrace_event::{Action, Code, Problem};

const SILENCE_LIMIT: Duration = Duration::from_mins(2);

/// A [`Problem`], in a type that `?` can make from the driver's errors.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(#[from] Problem);

impl Error {
    /// The cause, if it was the publisher or the connection to it that failed.
    pub fn of_publisher(&self) -> Option<&walrace_postgres::Error> {
        self.0.source()?.downcast_ref()
    }

    pub(crate) fn sql_state(&self) -> Option<&SqlState> {
        self.of_publisher()?.code()
    }

    pub(crate) fn setup(cause: impl Into<String>, remedy: impl Into<Action>) -> Self {
        Self(Problem::setup(cause, remedy))
    }

    pub(crate) fn silent() -> Self {
        Self(Problem::unavailable(format!("the publisher has sent nothing for {} seconds", SILENCE_LIMIT.as_secs())))
    }

    pub(crate) fn protocol(what: &str) -> Self {
        Self(Problem::new(Code::Rejected, format!("the publisher broke the replication protocol: {what}")))
    }
}

impl Deref for Error {
    type Target = Problem;

    fn deref(&self) -> &Problem {
        &self.0
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        error.0
    }
}

impl From<walrace_distribution::Error> for Error {
    fn from(error: walrace_distribution::Error) -> Self {
        Self(error.into())
    }
}

impl From<walrace_postgres::Error> for Error {
    fn from(error: walrace_postgres::Error) -> Self {
        Self(error.into())
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        walrace_postgres::Error::from(error).into()
    }
}

/// For a step that a live publisher always answers. A proxy that has lost it would otherwise be waited on for ever.
pub(crate) async fn with_timeout<T>(step: impl Future<Output = Result<T, impl Into<Error>>>) -> Result<T, Error> {
    tokio::time::timeout(SILENCE_LIMIT, step).await.map_err(|_| Error::silent())?.map_err(Into::into)
}
