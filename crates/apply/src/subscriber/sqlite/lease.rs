//! The lease: which instance applies a subscription.
//!
//! A lock on a file beside the database chooses the holder, and goes when its process does. The lock only keeps
//! instances out of each other's way. What makes a stale one harmless is the epoch, which each new holder raises and
//! each commit must match. A commit must also find the progress that the last one left, which a restore from a backup
//! takes back.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::PathBuf;

use rusqlite::OptionalExtension;

use super::Sqlite;
use super::fault::of_file;
use super::files::beside;
use crate::Error;

pub(super) struct Lease {
    pub(super) id: i64,
    pub(super) epoch: i64,
    /// As it was when the lease was taken, or as the last commit wrote it.
    pub(super) progress: Option<String>,
    _lock: File,
}

impl Sqlite {
    pub(super) fn take_lease(&self, id: i64) -> Result<Option<Lease>, Error> {
        const RAISE: &str = "UPDATE walrace_subscription SET epoch = epoch + 1 WHERE id = ?1 RETURNING epoch, progress";
        let path = self.lock_path(id);
        let lock = File::options().create(true).append(true).open(&path).map_err(|error| of_file(&path, &error))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(of_file(&path, &error)),
            Ok(()) => {}
        }
        self.db.execute_batch("BEGIN IMMEDIATE")?;
        let raised = self.db.query_row(RAISE, [id], |row| Ok((row.get(0)?, row.get(1)?)));
        let (epoch, progress) = raised.optional()?.ok_or(Error::Fenced)?;
        self.db.execute_batch("COMMIT")?;
        Ok(Some(Lease { id, epoch, progress, _lock: lock }))
    }

    pub(super) fn is_lease_taken(&self, id: i64) -> Result<bool, Error> {
        let path = self.lock_path(id);
        match File::open(&path).map_err(TryLockError::Error).and_then(|lock| lock.try_lock_shared()) {
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) if error.kind() != ErrorKind::NotFound => Err(of_file(&path, &error)),
            _ => Ok(false),
        }
    }

    pub(super) fn lock_path(&self, id: i64) -> PathBuf {
        beside(&self.path, &format!("-walrace-{id}.lock"))
    }
}
