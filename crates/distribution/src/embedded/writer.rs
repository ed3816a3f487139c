//! The fenced writer of the log and the state. Each of its transactions first checks the log's epoch.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use walrace_event::Offset;

use super::file::{Durability, LogFile};
use super::pack::Pack;
use super::retention::{self, Limit};
use super::{EmbeddedStore, state};
use crate::error::Error;
use crate::names::Topic;
use crate::new_id;
use crate::store::{Latest, Writer};

const PACK_BYTES: i64 = 256 << 10;
const TRIM_EVERY: Duration = Duration::from_secs(1);
/// Deleting a backlog, as after the limit was lowered, holds the log up for about this long at a time.
const LONGEST_TRIM: Duration = Duration::from_millis(50);

pub(super) struct PackWriter {
    store: EmbeddedStore,
    file: LogFile,
    limit: Limit,
    epoch: i64,
    state_at_fence: Latest,
    pack: Pack,
    state: BTreeMap<String, Option<Vec<u8>>>,
    /// The end of the last pack, committed or not.
    next: Offset,
    expected_end: Offset,
    has_written: bool,
    /// Where the log last ended between two source transactions, and the room taken since.
    transaction_start: Offset,
    transaction_bytes: i64,
    trimmed: Option<Instant>,
    untrimmed_bytes: i64,
}

impl PackWriter {
    pub(super) fn fence(store: EmbeddedStore) -> Result<Self, Error> {
        let (mut file, epoch) = (store.open(Topic::Log)?, new_id());
        let (next, state_at_fence) = file.write(Durability::Synced, |db| {
            let mut log = store.row(db, Topic::Log)?;
            log.delete_beyond_end(db)?;
            retention::abandon_large(db, &log)?;
            log.epoch = epoch;
            log.save(db)?;
            Ok((log.end, state::read(db, &store.row(db, Topic::State)?)?))
        })?;
        Ok(Self {
            limit: Limit::new(store.settings().max_size),
            store,
            file,
            epoch,
            state_at_fence,
            pack: Pack::default(),
            state: BTreeMap::new(),
            next,
            expected_end: Offset(0),
            has_written: false,
            transaction_start: next,
            transaction_bytes: 0,
            trimmed: None,
            untrimmed_bytes: 0,
        })
    }

    /// Stores the pack. With `commit`, which says whether the log then ends whole, also the state and the log's end.
    fn write(&mut self, commit: Option<bool>) -> Result<(), Error> {
        // A file that has lost its last commits would be written again with other records at the same offsets and
        // sequence numbers. This hole lets the sequence check of a reader that had come further see that.
        let hole = if self.has_written { 0 } else { fastrand::i64(1..1000) };
        let room = if self.pack.is_empty() { 0 } else { self.pack.room() };
        self.transaction_bytes += room;
        self.untrimmed_bytes += room;
        let durability = if commit.is_some() { Durability::Synced } else { Durability::Unsynced };
        self.next = self.file.write(durability, |db| {
            let mut log = self.store.row(db, Topic::Log)?;
            if log.epoch != self.epoch {
                return Err(Error::Fenced { topic: log.name }.into());
            } else if self.next < self.expected_end {
                return Err(Error::Shrunk { topic: log.name, offset: self.expected_end }.into());
            }
            let end = if self.pack.is_empty() { self.next } else { self.pack.insert(db, &mut log, self.next, hole)? };
            if self.limit.is_large(self.transaction_bytes) {
                retention::note_large(db, &log, self.transaction_start, self.transaction_bytes, commit == Some(true))?;
            }
            if commit.is_some() {
                let changes = self.state.iter().map(|(key, value)| (key.as_str(), value.as_deref()));
                state::put(db, self.store.row(db, Topic::State)?, changes)?;
                log.end = end;
            }
            log.save(db).map(|()| end)
        })?;
        self.has_written |= !self.pack.is_empty();
        self.pack.clear();
        Ok(())
    }

    fn trim_if_due(&mut self) -> Result<(), Error> {
        if self.untrimmed_bytes >= self.limit.slack() || self.trimmed.is_none_or(|time| time.elapsed() >= TRIM_EVERY) {
            let began = *self.trimmed.insert(Instant::now());
            self.untrimmed_bytes = 0;
            while self.file.write(Durability::Unsynced, |db| self.limit.trim(db))?.has_more
                && began.elapsed() < LONGEST_TRIM
            {}
        }
        Ok(())
    }
}

impl Writer for PackWriter {
    fn state_at_fence(&mut self) -> &mut Latest {
        &mut self.state_at_fence
    }

    fn expect_end(&mut self, end: Offset) {
        self.expected_end = end;
    }

    fn append(&mut self, record: &[u8]) -> Result<(), Error> {
        self.pack.push(record);
        if self.pack.room() >= PACK_BYTES {
            self.write(None)?;
            self.trim_if_due()?;
        }
        Ok(())
    }

    fn put_state(&mut self, key: &str, value: Option<&[u8]>) -> Result<(), Error> {
        self.state.insert(key.to_owned(), value.map(<[u8]>::to_vec));
        Ok(())
    }

    fn commit(&mut self, is_whole: bool) -> Result<Option<Offset>, Error> {
        self.write(Some(is_whole))?;
        self.store.signal(Topic::Log).raise();
        self.state.clear();
        self.state_at_fence = Latest::default();
        if is_whole {
            (self.transaction_start, self.transaction_bytes) = (self.next, 0);
        }
        self.trim_if_due()?;
        Ok(self.has_written.then_some(self.next))
    }
}
