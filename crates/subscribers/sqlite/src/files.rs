//! Noticing that the database's file has been replaced or deleted, as a restore may do.
//!
//! SQLite goes on writing to a file that has lost its name. It also finds a database's log by name alone, so whoever
//! opened the new file next would lay the old one's pages over it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walrace_event::Problem;

use super::SqliteEngine;

/// A file that the connection has open, which keeps its inode from being given to another.
pub(super) struct OpenFile {
    path: PathBuf,
    device_and_inode: (u64, u64),
}

impl OpenFile {
    pub(super) fn at(path: PathBuf) -> Option<Self> {
        Some(Self { device_and_inode: device_and_inode(&path)?, path })
    }

    /// A database's log, and the index of that log.
    pub(super) fn logs_of(database: &Path) -> Vec<Self> {
        ["-wal", "-shm"].into_iter().filter_map(|suffix| Self::at(beside(database, suffix))).collect()
    }

    fn has_its_name(&self) -> bool {
        device_and_inode(&self.path) == Some(self.device_and_inode)
    }
}

impl SqliteEngine {
    pub(super) fn require_same_files(&self) -> Result<(), Problem> {
        match self.file.iter().chain(&self.logs).find(|file| !file.has_its_name()) {
            Some(file) => Err(Problem::unavailable(format!("{} has been replaced or deleted", file.path.display()))),
            None => Ok(()),
        }
    }
}

impl Drop for SqliteEngine {
    fn drop(&mut self) {
        if self.file.as_ref().is_none_or(OpenFile::has_its_name) || self.logs.is_empty() {
            return;
        }
        // The old file may live on under another name, and is whole only with what its log holds.
        _ = self.db.execute_batch("ROLLBACK");
        _ = self.db.execute_batch("PRAGMA main.wal_checkpoint(PASSIVE)");
        // Where the path is a link that now leads elsewhere, the log still belongs to the file beside it.
        let named = self.db.path().and_then(|path| device_and_inode(Path::new(path)));
        if named != self.file.as_ref().map(|file| file.device_and_inode) {
            self.logs.iter().filter(|log| log.has_its_name()).for_each(|log| _ = fs::remove_file(&log.path));
        }
    }
}

/// SQLite follows symbolic links before it names its own companion files.
pub(super) fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut path = database.canonicalize().unwrap_or_else(|_| database.to_owned()).into_os_string();
    path.push(suffix);
    path.into()
}

fn device_and_inode(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()))
}
