//! The lock that chooses the lease's holder: one on a file beside the database, which goes when its process does.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use walrace_event::Problem;

use super::error::of_file;
use super::files::beside;

pub(super) fn try_lock(path: &Path) -> Result<Option<File>, Problem> {
    let file = File::options().create(true).append(true).open(path).map_err(|error| of_file(path, &error))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(of_file(path, &error)),
    }
}

pub(super) fn is_locked(path: &Path) -> Result<bool, Problem> {
    match File::open(path).map_err(TryLockError::Error).and_then(|file| file.try_lock_shared()) {
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) if error.kind() != ErrorKind::NotFound => Err(of_file(path, &error)),
        _ => Ok(false),
    }
}

pub(super) fn lock_path(database: &Path, id: i32) -> PathBuf {
    beside(database, &format!("-walrace-{id}.lock"))
}
