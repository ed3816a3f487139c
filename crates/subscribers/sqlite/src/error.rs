//! What SQLite's errors mean for a subscription.

use std::io;
use std::path::Path;

use rusqlite::{ErrorCode, ffi};
use walrace_event::{Code, Problem};
use walrace_sql::BOOKKEEPING;

/// A problem that `?` can make of the library's errors.
pub(super) struct Error(pub(super) Problem);

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self(problem(error))
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        error.0
    }
}

/// The library's error is not kept as the source, since it may quote a row.
fn problem(error: rusqlite::Error) -> Problem {
    let (code, message) = match error {
        rusqlite::Error::SqliteFailure(code, message) => (code, message.unwrap_or_else(|| code.to_string())),
        // Its display has the whole statement, in which a default is a value.
        rusqlite::Error::SqlInputError { error, msg, .. } => (error, msg),
        other => return Problem::new(Code::Rejected, other.to_string()),
    };
    let kind = match (code.code, code.extended_code.get()) {
        (_, ffi::SQLITE_CONSTRAINT_UNIQUE | ffi::SQLITE_CONSTRAINT_PRIMARYKEY | ffi::SQLITE_CONSTRAINT_ROWID) => {
            Code::Collision
        }
        (_, ffi::SQLITE_CONSTRAINT_DATATYPE) | (ErrorCode::TypeMismatch | ErrorCode::TooBig, _) => {
            return Problem::new(Code::Rejected, format!("{message}; convert the value in a mapping"));
        }
        // A trigger can make its message out of the row.
        (_, ffi::SQLITE_CONSTRAINT_TRIGGER) => {
            return Problem::new(Code::Conflict, "a trigger refused the change");
        }
        (ErrorCode::AuthorizationForStatementDenied, _) => {
            let message = "a mapping's SQL must not begin or end a transaction, set a PRAGMA or attach a database";
            return Problem::new(Code::Rejected, message);
        }
        // A restore took it away. The next session reads what that has left.
        _ if message.strip_prefix("no such table: ").is_some_and(|table| BOOKKEEPING.contains(&table)) => {
            Code::Unavailable
        }
        (ErrorCode::ConstraintViolation, _) => Code::Conflict,
        (
            ErrorCode::DatabaseBusy
            | ErrorCode::DiskFull
            | ErrorCode::SystemIoFailure
            | ErrorCode::CannotOpen
            | ErrorCode::OutOfMemory
            | ErrorCode::FileLockingProtocolFailed
            | ErrorCode::SchemaChanged,
            _,
        ) => Code::Unavailable,
        _ => Code::Rejected,
    };
    Problem::new(kind, without_values(&message))
}

pub(super) fn of_file(path: &Path, error: &io::Error) -> Problem {
    Problem::unavailable(format!("{}: {error}", path.display()))
}

/// Functions quote the argument that they refuse. A constraint's message quotes only names.
fn without_values(message: &str) -> String {
    match message.split_once('\'') {
        Some((start, _)) if !start.contains("constraint failed") => format!("{start}'...'"),
        _ => message.to_owned(),
    }
}
