use std::fmt;

use tokio_postgres::error::SqlState;
use walrace_event::{Code, Lsn, Problem, Sequence, TableId};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Postgres(#[from] walrace_postgres::Error),
    #[error(transparent)]
    Kafka(#[from] walrace_distribution::Error),
    /// From a subscriber, with any row value taken out of the message.
    #[error(transparent)]
    Engine(EngineError),
    #[error("{problem}\n  mend it:  {remedy}")]
    Unfit { problem: String, remedy: String },
    #[error(transparent)]
    Row(Box<RowError>),
    /// With the transaction that it arose in, and what to do about it.
    #[error("{message}")]
    Stop { message: String, lsn: Lsn, awaits_consent: Option<TableId> },
    #[error("its mapping has changed for {}", .0.join(", "))]
    MappingChanged(Vec<String>),
    #[error("on the subscriber, a restore or the like has replaced {}", some_of(.0))]
    Replaced(Vec<String>),
    /// The log or the bookkeeping is another's. With the remedy.
    #[error("{0}")]
    Foreign(String),
    #[error("capture has not begun the log yet")]
    NoLog,
    #[error("another instance has taken the subscription's lease, or the subscriber was restored from a backup")]
    Fenced,
    #[error("the connection that holds the subscription's lease has closed or fallen silent")]
    Silent,
    #[error("it is shutting down")]
    Interrupted,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct EngineError {
    pub(crate) message: String,
    /// `None` if the same work may succeed on a new connection.
    pub(crate) rejection: Option<Rejection>,
}

/// A change that the subscriber would not take.
#[derive(Debug, thiserror::Error)]
pub struct RowError {
    pub(crate) table: TableId,
    pub(crate) kind: Rejection,
    pub(crate) problem: String,
    /// The change's number in the log, once narrowing has found it.
    pub(crate) record: Option<Sequence>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rejection {
    /// Another row has the same value under a unique index or exclusion constraint.
    Collision,
    /// The row is missing, or breaks another constraint.
    Conflict,
    /// The table may have changed with no change records, and it is no mirror.
    Doubt,
    /// DDL cannot run while the open transaction has rows of the table, or cannot convert those that it has.
    InUse,
    /// The schema changed, and the subscription is not to follow by itself.
    Schema,
    /// Anything else, such as a value that does not fit. No policy passes over it.
    Other,
}

impl Error {
    /// Whether to start a new session, or to stop the subscription.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            // A refused password or certificate is mended outside, often by a rotation that is under way.
            Self::Postgres(error) => error.is_transient() || error.is_connect(),
            Self::Kafka(error) => error.is_transient(),
            Self::Engine(error) => error.rejection.is_none(),
            Self::NoLog | Self::Fenced | Self::Silent | Self::Interrupted => true,
            Self::Unfit { .. }
            | Self::Row(_)
            | Self::Stop { .. }
            | Self::MappingChanged(_)
            | Self::Foreign(_)
            | Self::Replaced(_) => false,
        }
    }

    pub(crate) fn rejection(&self) -> Rejection {
        match self {
            Self::Row(error) => error.kind,
            Self::Engine(error) => error.rejection.unwrap_or(Rejection::Other),
            Self::Postgres(error) => match error.code() {
                Some(&SqlState::UNIQUE_VIOLATION | &SqlState::EXCLUSION_VIOLATION) => Rejection::Collision,
                Some(code) if code.code().starts_with("23") => Rejection::Conflict,
                _ => Rejection::Other,
            },
            _ => Rejection::Other,
        }
    }

    pub(crate) fn unfit(problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Unfit { problem: problem.into(), remedy: remedy.into() }
    }

    /// The subscriber will not take this work, however often it is asked.
    pub(crate) fn rejected(rejection: Rejection, message: impl Into<String>) -> Self {
        Self::Engine(EngineError { message: message.into(), rejection: Some(rejection) })
    }

    /// The same work may succeed on a new connection.
    pub(crate) fn passing(message: impl Into<String>) -> Self {
        Self::Engine(EngineError { message: message.into(), rejection: None })
    }

    pub(crate) fn never_ran() -> Self {
        Self::unfit("the subscription has never run on this subscriber", "start `walrace apply`")
    }

    pub(crate) fn row(table: TableId, kind: Rejection, problem: String) -> Self {
        Self::Row(Box::new(RowError { table, kind, problem, record: None }))
    }

    /// Blames a lasting error on a table. `doing` reads like "cannot update crm.people".
    pub(crate) fn in_table(self, table: TableId, doing: impl fmt::Display) -> Self {
        match &self {
            Self::Row(_) => self,
            _ if self.is_transient() => self,
            Self::Postgres(error) if error.column().is_some() => Self::row(
                table,
                self.rejection(),
                format!("{doing}, column {}: {self}", error.column().unwrap_or_default()),
            ),
            _ => Self::row(table, self.rejection(), format!("{doing}: {self}")),
        }
    }

    pub(crate) fn at_record(mut self, record: Sequence) -> Self {
        if let Self::Row(error) = &mut self {
            error.record = Some(record);
        }
        self
    }
}

impl Rejection {
    pub(crate) fn is_conflict(self) -> bool {
        matches!(self, Self::Collision | Self::Conflict)
    }
}

impl fmt::Display for RowError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.problem)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Postgres(error) => error.into(),
            Error::Kafka(error) => error.into(),
            Error::Unfit { problem, remedy } => Self::setup(problem, remedy),
            Error::Foreign(problem) => Self::new(Code::Foreign, problem),
            _ if error.is_transient() => Self::from_error(Code::Unavailable, error),
            _ => Self::from_error(Code::Rejected, error),
        }
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Postgres(error.into())
    }
}

fn some_of(names: &[String]) -> String {
    match names.split_at_checked(5) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
