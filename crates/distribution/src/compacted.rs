//! Reading a compacted topic in a time that does not depend on its age.
//!
//! Compaction leaves every transaction's marker for a day, so a busy topic of ten keys has millions of offsets. Its
//! writer therefore writes all the keys again now and then, and gives each record a `Tail` that says where that began.
//! A tail stays true whatever is written after it. Without one, the whole topic is read.

use std::collections::BTreeMap;

use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};
use serde::{Deserialize, Serialize};
use walrace_event::Offset;

use crate::client::discard;
use crate::tap::{Tap, Until};
use crate::{Cluster, Error, Extent};

pub(crate) const TAIL_HEADER: &str = "walrace.tail";

/// How far from the end to look for a tail, in turn. Aborted records may lie behind the last committed one.
const LOOK_BACK: [i64; 3] = [16, 1 << 10, 1 << 16];
/// The keys are written again once the tail has this many offsets, and so many more for each key.
const LONGEST_TAIL: i64 = 10_000;
const OFFSETS_PER_KEY: i64 = 20;

/// The latest value of every key.
#[derive(Debug, Default)]
pub struct Latest {
    /// A key that was removed has no value.
    records: BTreeMap<String, (Offset, Option<Vec<u8>>)>,
    pub(crate) tail: Tail,
    pub(crate) extent: Extent,
}

/// Every key has its latest record at or after `from`, or else at its offset in `older`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tail {
    from: Offset,
    older: BTreeMap<String, Offset>,
}

impl Cluster {
    /// Reads what is committed. Blocks.
    pub fn read_latest(&self, topic: &str) -> Result<Latest, Error> {
        self.read_latest_when(topic, false)
    }

    /// If `settled`, first waits until no transaction is open on the topic: after a fence, that is the whole truth.
    pub(crate) fn read_latest_when(&self, topic: &str, settled: bool) -> Result<Latest, Error> {
        let extent @ Extent { start, end } = self.extent(topic)?;
        let mut latest = Latest { extent, ..Latest::default() };
        if start >= end {
            return Ok(latest);
        }
        let mut look_back = LOOK_BACK.into_iter().map(|count| Offset(end.0 - count).max(start));
        let mut from = look_back.next().unwrap_or(start);
        let mut tap = Tap::open(self.clone(), topic, from, if settled { Until::Settled(end) } else { Until::End })?;
        let mut has_tail = false;
        loop {
            tap.read_while(|offset, message| {
                has_tail |= latest.take_tail(offset, message);
                latest.take_value(offset, message);
                Ok(true)
            })?;
            let needed = if has_tail { latest.tail.from.max(start) } else { look_back.next().unwrap_or(start) };
            if needed >= from {
                break;
            }
            from = needed;
            tap.seek(from)?;
        }
        for (key, offset) in latest.tail.older.clone() {
            if !latest.records.contains_key(&key) && (start..from).contains(&offset) {
                tap.seek(offset)?;
                tap.read_while(|found, message| {
                    // If that record has gone, another key's comes, which need not be its latest.
                    if found == offset {
                        latest.take_value(found, message);
                    }
                    Ok(false)
                })?;
            }
        }
        discard(tap);
        Ok(latest)
    }
}

impl Latest {
    /// Each key that has a value, with the offset of its record.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Offset, &[u8])> {
        self.records.iter().filter_map(|(key, (offset, value))| Some((key.as_str(), *offset, value.as_deref()?)))
    }

    /// Whether records were deleted from the start of the topic, as retention does.
    pub fn is_truncated(&self) -> bool {
        self.extent.start > Offset(0)
    }

    /// Leaves a key out when the others are written again.
    pub(crate) fn forget(&mut self, key: &str) {
        self.records.remove(key);
    }

    pub(crate) fn is_due_for_rewrite(&self, end: Offset) -> bool {
        end.0 - self.tail.from.0 > LONGEST_TAIL + OFFSETS_PER_KEY * self.records.len() as i64
    }

    /// Reads what was added since the last reading. No transaction may be open.
    pub(crate) fn catch_up(&mut self, cluster: &Cluster, topic: &str) -> Result<(), Error> {
        self.extent = cluster.scan(topic, self.extent.end, true, |offset, message| {
            self.take_value(offset, message);
            Ok(())
        })?;
        self.records.retain(|_, (_, value)| value.is_some());
        Ok(())
    }

    /// The tail that holds once every key is written again, except those that are to `stay` where they are.
    pub(crate) fn tail_after_rewrite(&self, stay: impl Fn(&str, &[u8]) -> bool) -> Tail {
        let older = self.iter().filter(|(key, _, value)| stay(key, value));
        Tail { from: self.extent.end, older: older.map(|(key, offset, _)| (key.to_owned(), offset)).collect() }
    }

    fn take_tail(&mut self, offset: Offset, message: &BorrowedMessage<'_>) -> bool {
        let header = message.headers().and_then(|headers| headers.iter().find(|header| header.key == TAIL_HEADER));
        let tail = header.and_then(|header| serde_json::from_slice::<Tail>(header.value?).ok());
        // One that points ahead was copied from another topic.
        tail.filter(|tail| tail.from <= offset).map(|tail| self.tail = tail).is_some()
    }

    fn take_value(&mut self, offset: Offset, message: &BorrowedMessage<'_>) {
        let key = String::from_utf8_lossy(message.key().unwrap_or_default());
        self.records.insert(key.into_owned(), (offset, message.payload().map(<[u8]>::to_vec)));
    }
}

impl Tail {
    pub(crate) fn keeps_in_place(&self, key: &str) -> bool {
        self.older.contains_key(key)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a tail has only string keys")
    }
}
