//! Opening and creating the file, and transactions on it.
//!
//! Closing any descriptor of a file drops all of the process's locks on it, so only SQLite opens it once it has content.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
use rustix::fs::Access;

use super::DiskUsage;
use crate::error::Error;

/// "Walr", in SQLite's header.
const APPLICATION_ID: i32 = 0x5761_6C72;
const FORMAT_VERSION: i32 = 1;
pub(super) const PAGE_BYTES: i64 = 4096;
/// The file, SQLite's write-ahead log, and the index of that log.
const SUFFIXES: [&str; 3] = ["", "-wal", "-shm"];
const PRIVATE: u32 = 0o600;

/// SQLite's own waits grow to 100 ms, in which a busy snapshot would take the lock again and again.
const LOCK_RETRY: Duration = Duration::from_micros(250);
const LOCK_RETRIES: i32 = 40_000;

/// The file, and for its errors the publication that it is opened for.
#[derive(Clone)]
pub(super) struct Location {
    pub(super) path: PathBuf,
    pub(super) publication: String,
}

pub(super) struct LogFile {
    db: Connection,
    at: Location,
    identity: (u64, u64),
    durability: Option<Durability>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Durability {
    /// On disk, with all that was written before it, by the time that a reader can see it.
    Synced,
    /// A power cut may undo it, but only as a whole.
    Unsynced,
}

/// An error inside a transaction, before it is given the file's name.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    Damaged(String),
    #[error(transparent)]
    Other(#[from] Error),
}

impl LogFile {
    /// `None` if it has yet to be created.
    pub(super) fn open(at: &Location) -> Result<Option<Self>, Error> {
        let open = || {
            let Some(file) = Self::connect(at)? else { return Ok(None) };
            Ok(file.has_schema()?.then_some(file))
        };
        open().map_err(|fault: Fault| fault.in_file(at))
    }

    /// Also makes an existing file private.
    pub(super) fn open_or_create(at: &Location) -> Result<Self, Error> {
        let file = Self::open(at)?.map_or_else(|| Self::create(at), Ok);
        file.and_then(|file| Ok(make_private(&at.path).map(|()| file)?)).map_err(|fault| fault.in_file(at))
    }

    pub(super) fn read<T>(&mut self, work: impl FnOnce(&Connection) -> Result<T, Fault>) -> Result<T, Error> {
        self.transact(TransactionBehavior::Deferred, work).map_err(|fault| fault.in_file(&self.at))
    }

    pub(super) fn write<T>(
        &mut self,
        durability: Durability,
        work: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let written =
            self.set_durability(durability).and_then(|()| self.transact(TransactionBehavior::Immediate, work));
        written.map_err(|fault| fault.in_file(&self.at))
    }

    /// Reads every page.
    pub(super) fn check_structure(&mut self) -> Result<(), Error> {
        self.read(|db| match db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? {
            verdict if verdict == "ok" => Ok(()),
            verdict => Err(Fault::Damaged(verdict.lines().last().unwrap_or_default().to_owned())),
        })
    }

    /// Deletes the file if `is_unused`, with no write in between. Returns whether it did.
    pub(super) fn remove_if(&mut self, is_unused: impl Fn(&Connection) -> Result<bool, Fault>) -> Result<bool, Error> {
        let mut remove = || {
            let _lock = lock_folder(&self.at.path)?;
            let transaction = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let is_unused = is_unused(&transaction)?;
            if is_unused {
                remove_all(&with_companions(&self.at.path))?;
            }
            Ok(is_unused)
        };
        remove().map_err(|fault: Fault| fault.in_file(&self.at))
    }

    fn connect(at: &Location) -> Result<Option<Self>, Fault> {
        let path = &at.path;
        let Some(identity) = identity(path)? else { return Ok(None) };
        // SQLite would fall back to reading only, and fail at the first write.
        rustix::fs::access(path, Access::READ_OK | Access::WRITE_OK).map_err(io::Error::from)?;
        let mut db =
            Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        db.busy_handler(Some(|tries| {
            std::thread::sleep(LOCK_RETRY);
            tries < LOCK_RETRIES
        }))?;
        db.set_prepared_statement_cache_capacity(32);
        db.execute_batch(
            "PRAGMA cache_size = -512; PRAGMA journal_size_limit = 8388608; PRAGMA cell_size_check = ON;
             PRAGMA foreign_keys = ON; PRAGMA fullfsync = ON",
        )?;
        Ok(Some(Self { db, at: at.clone(), identity, durability: None }))
    }

    fn create(at: &Location) -> Result<Self, Fault> {
        let path = &at.path;
        DirBuilder::new().recursive(true).mode(0o700).create(folder_of(path))?;
        let folder = lock_folder(path)?;
        if identity(path)?.is_none() {
            // SQLite finds a write-ahead log by name alone, and would lay a deleted file's pages over the new one.
            remove_all(&with_companions(path)[1..])?;
            OpenOptions::new().append(true).create(true).mode(PRIVATE).open(path)?;
        }
        let mut file = Self::connect(at)?.ok_or(io::Error::from(ErrorKind::NotFound))?;
        if !file.has_schema()? {
            make_private(path)?;
            file.db.execute_batch(&format!("PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL"))?;
            if file.db.query_row("PRAGMA journal_mode = WAL", [], |row| row.get::<_, String>(0))? != "wal" {
                return Err(io::Error::other("its file system does not support SQLite's write-ahead log").into());
            }
            let marks = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}");
            file.write(Durability::Synced, |db| Ok(db.execute_batch(&[include_str!("schema.sql"), &marks].concat())?))?;
            folder.sync_all()?;
        }
        Ok(file)
    }

    /// Fails if the file is something other than an embedded log, or an empty database.
    fn has_schema(&self) -> Result<bool, Fault> {
        const SQL: &str = "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema) \
                           FROM pragma_application_id, pragma_user_version";
        let (problem, remedy) = match self.db.query_row(SQL, [], |row| row.try_into())? {
            (APPLICATION_ID, FORMAT_VERSION, true) => return Ok(true),
            (0, 0, false) => return Ok(false),
            (APPLICATION_ID, ..) => ("has a format that this version cannot read", "run the Walrace that wrote it"),
            _ => ("is a database, but not an embedded log", "set another `path` under [embedded]"),
        };
        Err(Error::UnfitFile { path: self.at.path.clone(), problem, remedy }.into())
    }

    fn set_durability(&mut self, durability: Durability) -> Result<(), Fault> {
        if self.durability != Some(durability) {
            let level = if durability == Durability::Synced { "FULL" } else { "NORMAL" };
            self.db.pragma_update(None, "synchronous", level)?;
            self.durability = Some(durability);
        }
        Ok(())
    }

    fn transact<T>(
        &mut self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let transaction = self.db.transaction_with_behavior(behavior)?;
        let result = work(&transaction)?;
        transaction.commit()?;
        // SQLite goes on using a file that has lost its name, and what is committed there is lost.
        if identity(&self.at.path)? != Some(self.identity) {
            return Err(io::Error::other("it has been replaced or deleted").into());
        }
        Ok(result)
    }
}

impl Fault {
    fn in_file(self, at: &Location) -> Error {
        let path = at.path.clone();
        let is_passing = |code| {
            use ErrorCode::{
                CannotOpen, FileLockingProtocolFailed, OutOfMemory, PermissionDenied, ReadOnly, SystemIoFailure,
            };
            matches!(
                code,
                CannotOpen | FileLockingProtocolFailed | OutOfMemory | PermissionDenied | ReadOnly | SystemIoFailure
            )
        };
        let code = if let Self::Sqlite(error) = &self { error.sqlite_error_code() } else { None };
        match (self, code) {
            (Self::Other(error), _) => error,
            (_, Some(ErrorCode::DiskFull)) => Error::DiskFull { path },
            (_, Some(ErrorCode::DatabaseBusy)) => Error::Locked { path },
            (Self::Io(cause), _) if matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                Error::DiskFull { path }
            }
            (Self::Io(cause), _) => Error::File { path, cause: cause.into() },
            // SQLite reports only an I/O error if there is no room for the index of its write-ahead log.
            (_, Some(code)) if is_passing(code) && disk_usage(at).is_ok_and(|usage| usage.free < 1 << 16) => {
                Error::DiskFull { path }
            }
            (cause, Some(code)) if is_passing(code) => Error::File { path, cause: cause.into() },
            // The statements are constants, so any other failure comes from what the file holds.
            (cause, _) => Error::Damaged { path, publication: at.publication.clone(), cause: cause.into() },
        }
    }
}

/// Fails unless SQLite could create its files there.
pub(super) fn disk_usage(at: &Location) -> Result<DiskUsage, Error> {
    let path = &at.path;
    let measure = || {
        let folder = folder_of(path).ancestors().find(|folder| folder.exists()).unwrap_or(path);
        rustix::fs::access(folder.join("."), Access::WRITE_OK | Access::EXEC_OK)?;
        let disk = rustix::fs::statvfs(folder)?;
        let sizes = with_companions(path).into_iter().filter_map(|path| Some(fs::metadata(path).ok()?.len()));
        Ok(DiskUsage { file: sizes.reduce(u64::saturating_add), free: disk.f_bavail.saturating_mul(disk.f_frsize) })
    };
    measure().map_err(|cause: io::Error| Fault::Io(cause).in_file(at))
}

/// Renames the file to `PATH.damaged`. Whoever has it open fails at its next transaction, and opens the new one.
pub(super) fn set_aside(at: &Location) -> Result<(), Error> {
    let path = &at.path;
    let rename = || {
        let _lock = lock_folder(path)?;
        let [file, companions @ ..] = with_companions(path);
        let aside = file.with_added_extension("damaged");
        fs::rename(file, &aside)?;
        tracing::warn!("the embedded log is damaged, and was moved to {}, which can be deleted", aside.display());
        remove_all(&companions)
    };
    rename().map_err(|cause| Fault::Io(cause).in_file(at))
}

/// Keeps two processes from creating or removing the file at once.
fn lock_folder(path: &Path) -> io::Result<File> {
    let folder = File::open(folder_of(path))?;
    folder.lock().map(|()| folder)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// SQLite gives its companions the file's own mode when it creates them.
fn make_private(path: &Path) -> io::Result<()> {
    let is_shared = |path: &&PathBuf| fs::metadata(path).is_ok_and(|metadata| metadata.mode() & 0o077 != 0);
    let files = with_companions(path);
    files.iter().filter(is_shared).try_for_each(|path| fs::set_permissions(path, Permissions::from_mode(PRIVATE)))
}

/// SQLite follows symbolic links before it names its companions.
fn with_companions(path: &Path) -> [PathBuf; 3] {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    SUFFIXES.map(|suffix| {
        let mut name = path.clone().into_os_string();
        name.push(suffix);
        name.into()
    })
}

fn remove_all(paths: &[PathBuf]) -> io::Result<()> {
    paths.iter().filter(|path| path.exists()).try_for_each(fs::remove_file)
}

/// The device and the inode.
fn identity(path: &Path) -> io::Result<Option<(u64, u64)>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Ok(metadata) if !metadata.is_file() => Err(io::Error::other("it is not a regular file")),
        metadata => metadata.map(|metadata| Some((metadata.dev(), metadata.ino()))),
    }
}
