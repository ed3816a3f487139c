//! What SQLite's errors mean for a subscription.

use std::io;
use std::path::Path;

use rusqlite::{ErrorCode, ffi};

use crate::Error;
use crate::error::{EngineError, Rejection};
use crate::subscriber::flat::BOOKS;

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let (code, message) = match error {
            rusqlite::Error::SqliteFailure(code, message) => (code, message.unwrap_or_else(|| code.to_string())),
            // Its display has the whole statement, in which a default is a value.
            rusqlite::Error::SqlInputError { error, msg, .. } => (error, msg),
            other => return Error::rejected(Rejection::Other, other.to_string()),
        };
        let rejection = match (code.code, code.extended_code.get()) {
            (_, ffi::SQLITE_CONSTRAINT_UNIQUE | ffi::SQLITE_CONSTRAINT_PRIMARYKEY | ffi::SQLITE_CONSTRAINT_ROWID) => {
                Some(Rejection::Collision)
            }
            (_, ffi::SQLITE_CONSTRAINT_DATATYPE) | (ErrorCode::TypeMismatch | ErrorCode::TooBig, _) => {
                return Error::rejected(Rejection::Other, format!("{message}; convert the value in a mapping"));
            }
            // A trigger can make its message out of the row.
            (_, ffi::SQLITE_CONSTRAINT_TRIGGER) => {
                return Error::rejected(Rejection::Conflict, "a trigger refused the change");
            }
            (ErrorCode::AuthorizationForStatementDenied, _) => {
                let message = "a mapping's SQL must not begin or end a transaction, set a PRAGMA or attach a database";
                return Error::rejected(Rejection::Other, message);
            }
            // A restore took it away. The next session reads what that has left.
            _ if message.strip_prefix("no such table: ").is_some_and(|table| BOOKS.contains(&table)) => None,
            (ErrorCode::ConstraintViolation, _) => Some(Rejection::Conflict),
            (
                ErrorCode::DatabaseBusy
                | ErrorCode::DiskFull
                | ErrorCode::SystemIoFailure
                | ErrorCode::CannotOpen
                | ErrorCode::OutOfMemory
                | ErrorCode::FileLockingProtocolFailed
                | ErrorCode::SchemaChanged,
                _,
            ) => None,
            _ => Some(Rejection::Other),
        };
        Self::Engine(EngineError { message: without_values(&message), rejection })
    }
}

pub(super) fn of_file(path: &Path, error: &io::Error) -> Error {
    Error::passing(format!("{}: {error}", path.display()))
}

/// Functions quote the argument that they refuse. A constraint's message quotes only names.
fn without_values(message: &str) -> String {
    match message.split_once('\'') {
        Some((start, _)) if !start.contains("constraint failed") => format!("{start}'...'"),
        _ => message.to_owned(),
    }
}
