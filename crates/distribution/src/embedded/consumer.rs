//! Reading a topic, one pack at a time. No transaction stays open, so a slow reader holds nobody up.

use std::time::{Duration, Instant};

use bytes::Bytes;
use walrace_event::Offset;

use super::file::{Durability, LogFile};
use super::pack::{self, Records};
use super::{EmbeddedStore, retention};
use crate::error::Error;
use crate::names::Topic;
use crate::new_id;
use crate::store::{Consumer, Hold, Polled};

/// Only looking shows what another process has written. The looks grow further apart as the topic stays quiet.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(25);
const RENEW_HOLD: Duration = Duration::from_secs(5);

pub(super) struct PackReader {
    store: EmbeddedStore,
    topic: Topic,
    file: LogFile,
    records: Records,
    /// Where the next pack is read from.
    next: Offset,
    /// The topic's end when it was last looked at.
    seen_end: Option<Offset>,
    has_told_end: bool,
    last_pack: Instant,
    hold: Option<Holding>,
}

struct Holding {
    hold: Hold,
    reader: i64,
    needed: Offset,
    renewed: Option<Instant>,
}

impl PackReader {
    pub(super) fn open(store: EmbeddedStore, topic: Topic, next: Offset, hold: Option<Hold>) -> Result<Self, Error> {
        Ok(Self {
            file: store.open(topic)?,
            store,
            topic,
            records: Records::default(),
            next,
            seen_end: None,
            has_told_end: false,
            last_pack: Instant::now(),
            hold: hold.map(|hold| Holding { hold, reader: new_id(), needed: next, renewed: None }),
        })
    }

    /// Returns whether there was a pack.
    fn read_pack(&mut self) -> Result<bool, Error> {
        self.renew_hold();
        let (end, records) = self.file.read(|db| {
            let topic = self.store.row(db, self.topic)?;
            Ok((topic.end, pack::read(db, &topic, self.next)?))
        })?;
        self.seen_end = Some(end);
        let Some(records) = records else { return Ok(false) };
        (self.next, self.records, self.has_told_end, self.last_pack) = (records.end, records, false, Instant::now());
        Ok(true)
    }

    /// Without its hold a snapshot can expire, which the reader then learns. So it reads on, even on a full disk.
    fn renew_hold(&mut self) {
        let Some(Holding { hold, reader, needed, renewed }) = &mut self.hold else { return };
        let has_moved = !hold.rereads && std::mem::replace(needed, self.next) != self.next;
        if has_moved || renewed.is_none_or(|renewed| renewed.elapsed() >= RENEW_HOLD) {
            *renewed = Some(Instant::now());
            let set = |db: &_| retention::set_hold(db, &self.store.row(db, self.topic)?, *hold, *reader, *needed);
            _ = self.file.write(Durability::Unsynced, set).inspect_err(|error| tracing::debug!("{error}"));
        }
    }
}

impl Consumer for PackReader {
    fn poll(&mut self, wait: Duration) -> Result<Polled<(Offset, Bytes)>, Error> {
        let mut began = None;
        loop {
            if let Some(record) = self.records.next() {
                return Ok(Polled::Record(record));
            }
            if self.seen_end == Some(self.next) && !std::mem::replace(&mut self.has_told_end, true) {
                return Ok(Polled::End);
            }
            let raised = self.store.signal(self.topic).count();
            if self.read_pack()? || !self.has_told_end {
                continue;
            }
            let left = wait.saturating_sub(began.get_or_insert_with(Instant::now).elapsed());
            if left.is_zero() {
                return Ok(Polled::Nothing);
            }
            let pause = (self.last_pack.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            self.store.signal(self.topic).wait(raised, pause.min(left));
        }
    }
}

impl Drop for PackReader {
    fn drop(&mut self) {
        if let Some(Holding { reader, .. }) = self.hold {
            // If this fails, the hold lapses.
            _ = self.file.write(Durability::Unsynced, |db| retention::release_hold(db, reader));
        }
    }
}
