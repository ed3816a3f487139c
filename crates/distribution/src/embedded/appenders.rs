//! The writers of the snapshots and control topics. They do not wait for the disk: after a power cut, a snapshot's
//! reader sees what is missing, and control messages are repeated.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rusqlite::Connection;

use super::EmbeddedStore;
use super::file::{Durability, Fault, LogFile};
use super::pack::Pack;
use super::retention::{self, Limit};
use crate::error::Error;
use crate::names::Topic;
use crate::store::Appender;

const ROOM_POLL: Duration = Duration::from_millis(5);
const QUEUED_MESSAGES: usize = 1024;
/// A listener that falls further behind than this misses some messages.
const CONTROL_BYTES: i64 = 2 << 20;

pub(super) struct SnapshotAppender(Mutex<Connected>);

/// Writes on a thread of its own, since the file may be locked. The thread ends once this is dropped.
pub(super) struct ControlAppender {
    queue: SyncSender<Queued>,
    failure: Arc<Mutex<Option<Error>>>,
}

enum Queued {
    Record(Pack),
    /// Dropped when its turn has come.
    Flush(#[expect(dead_code)] SyncSender<()>),
}

/// Opens the file when it is needed, and again after an error.
struct Connected {
    store: EmbeddedStore,
    topic: Topic,
    file: Option<LogFile>,
}

impl Connected {
    fn write<T>(&mut self, work: impl FnOnce(&Connection, &EmbeddedStore) -> Result<T, Fault>) -> Result<T, Error> {
        let mut file = self.file.take().map_or_else(|| self.store.open(self.topic), Ok)?;
        let written = file.write(Durability::Unsynced, |db| work(db, &self.store))?;
        self.file = Some(file);
        self.store.signal(self.topic).raise();
        Ok(written)
    }
}

impl SnapshotAppender {
    pub(super) fn new(store: EmbeddedStore) -> Self {
        Self(Mutex::new(Connected { store, topic: Topic::Snapshots, file: None }))
    }
}

impl Appender for SnapshotAppender {
    fn append(&self, record: &[u8]) -> Result<(), Error> {
        let (mut connected, pack) = (self.0.lock().unwrap_or_else(PoisonError::into_inner), Pack::of(record));
        let try_append = |db: &Connection, store: &EmbeddedStore| {
            let is_full = Limit::new(store.settings().max_size).trim(db)?.snapshot_excess > 0;
            let mut topic = store.row(db, Topic::Snapshots)?;
            // A reader that will go back frees nothing until it has seen the end.
            let is_worth_waiting = |slowest: retention::Slowest| !slowest.rereads && slowest.needed < topic.end;
            if is_full && retention::slowest_reader(db, &topic)?.is_some_and(is_worth_waiting) {
                return Ok(false);
            }
            pack.append_to(db, &mut topic).map(|()| true)
        };
        while !connected.write(try_append)? {
            std::thread::sleep(ROOM_POLL);
        }
        Ok(())
    }

    /// Each record is written as it is appended.
    fn flush(&self) -> Result<(), Error> {
        Ok(())
    }
}

impl ControlAppender {
    pub(super) fn start(store: EmbeddedStore) -> Self {
        let ((queue, queued), failure) = (mpsc::sync_channel(QUEUED_MESSAGES), Arc::default());
        let (connected, reported) = (Connected { store, topic: Topic::Control, file: None }, Arc::clone(&failure));
        std::thread::spawn(move || write_messages(connected, &queued, &reported));
        Self { queue, failure }
    }

    fn take_failure(&self) -> Result<(), Error> {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).take().map_or(Ok(()), Err)
    }
}

impl Appender for ControlAppender {
    /// Reports the failure of an earlier record, once.
    fn append(&self, record: &[u8]) -> Result<(), Error> {
        let earlier = self.take_failure();
        _ = self.queue.try_send(Queued::Record(Pack::of(record)));
        earlier
    }

    fn flush(&self) -> Result<(), Error> {
        let (waiting, reached) = mpsc::sync_channel(0);
        _ = self.queue.send(Queued::Flush(waiting));
        _ = reached.recv();
        self.take_failure()
    }
}

fn write_messages(mut connected: Connected, queue: &Receiver<Queued>, failure: &Mutex<Option<Error>>) {
    for queued in queue {
        let Queued::Record(pack) = queued else { continue };
        let written = connected.write(|db, store| {
            let mut topic = store.row(db, Topic::Control)?;
            let excess = topic.bytes.saturating_sub(CONTROL_BYTES);
            topic.delete_oldest(db, |oldest| oldest.freed < excess)?;
            pack.append_to(db, &mut topic)
        });
        if let Err(error) = written {
            *failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
        }
    }
}
