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

use super::client::discard;
use super::cluster::Cluster;
use super::partition::PartitionReader;
use crate::{Error, Extent, Latest};

pub(super) const TAIL_HEADER: &str = "walrace.tail";

/// How far from the end to look for a tail, in turn. Aborted records may lie behind the last committed one.
const LOOK_BACK: [i64; 3] = [16, 1 << 10, 1 << 16];
/// The keys are written again once the tail has this many offsets, and so many more for each key.
const LONGEST_TAIL: i64 = 10_000;
const OFFSETS_PER_KEY: i64 = 20;

/// What a writer knows of its compacted topic.
#[derive(Debug, Default)]
pub(super) struct Compacted {
    pub(super) latest: Latest,
    pub(super) tail: Tail,
}

/// Every key has its latest record at or after `from`, or else at its offset in `older`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Tail {
    from: Offset,
    older: BTreeMap<String, Offset>,
}

impl Cluster {
    /// Reads what is committed. Blocks.
    pub fn read_latest(&self, topic: &str) -> Result<Latest, Error> {
        Ok(self.read_compacted(topic, false)?.latest)
    }

    /// If `settled`, first waits until no transaction is open on the topic: after a fence, nothing more can commit.
    pub(super) fn read_compacted(&self, topic: &str, settled: bool) -> Result<Compacted, Error> {
        let extent @ Extent { start, end } = self.extent(topic)?;
        let mut found = Compacted { latest: Latest { extent, ..Latest::default() }, tail: Tail::default() };
        if start >= end {
            return Ok(found);
        }
        let mut reader = PartitionReader::connect(self.clone(), topic, None)?;
        let stable = reader.stable_offset(if settled { end } else { start })?;
        let mut look_back = LOOK_BACK.into_iter().map(|count| Offset(stable.0 - count).max(start));
        let mut from = look_back.next().unwrap_or(start);
        reader.start(from)?;
        let mut has_tail = false;
        loop {
            reader.read_while(|offset, message| {
                has_tail |= found.take_tail(offset, message);
                found.take_value(offset, message);
                Ok(true)
            })?;
            let needed = if has_tail { found.tail.from.max(start) } else { look_back.next().unwrap_or(start) };
            if needed >= from {
                break;
            }
            from = needed;
            reader.seek(from)?;
        }
        for (key, offset) in found.tail.older.clone() {
            if !found.latest.records.contains_key(&key) && (start..from).contains(&offset) {
                reader.seek(offset)?;
                reader.read_while(|at, message| {
                    // If compaction has removed that record, this is another key's, and may be out of date.
                    if at == offset {
                        found.take_value(at, message);
                    }
                    Ok(false)
                })?;
            }
        }
        discard(reader);
        Ok(found)
    }
}

impl Compacted {
    pub(super) fn is_due_for_rewrite(&self, end: Offset) -> bool {
        end.0 - self.tail.from.0 > LONGEST_TAIL + OFFSETS_PER_KEY * self.latest.records.len() as i64
    }

    /// Reads what was added since the last reading. No transaction may be open.
    pub(super) fn catch_up(&mut self, cluster: &Cluster, topic: &str) -> Result<(), Error> {
        self.latest.extent = cluster.scan(topic, self.latest.extent.end, true, |offset, message| {
            self.take_value(offset, message);
            Ok(())
        })?;
        self.latest.records.retain(|_, (_, value)| value.is_some());
        Ok(())
    }

    /// The tail that holds once every key is written again, except those that are to `stay` where they are.
    pub(super) fn tail_after_rewrite(&self, stay: impl Fn(&str, &[u8]) -> bool) -> Tail {
        let older = self.latest.iter().filter(|(key, _, value)| stay(key, value));
        Tail { from: self.latest.extent.end, older: older.map(|(key, offset, _)| (key.to_owned(), offset)).collect() }
    }

    fn take_tail(&mut self, offset: Offset, message: &BorrowedMessage<'_>) -> bool {
        let header = message.headers().and_then(|headers| headers.iter().find(|header| header.key == TAIL_HEADER));
        let tail = header.and_then(|header| serde_json::from_slice::<Tail>(header.value?).ok());
        // A tail that points past its own record was copied from another topic, and is ignored.
        tail.filter(|tail| tail.from <= offset).map(|tail| self.tail = tail).is_some()
    }

    fn take_value(&mut self, offset: Offset, message: &BorrowedMessage<'_>) {
        let key = String::from_utf8_lossy(message.key().unwrap_or_default());
        self.latest.records.insert(key.into_owned(), (offset, message.payload().map(<[u8]>::to_vec)));
    }
}

impl Tail {
    pub(super) fn keeps_in_place(&self, key: &str) -> bool {
        self.older.contains_key(key)
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a tail has only string keys")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every release must read it, so it never changes.
    #[test]
    fn the_header_of_0_2_0_is_read_whole() {
        let tail: Tail = serde_json::from_str(r#"{"from":10000,"older":{"claim":3}}"#).unwrap();
        assert_eq!((TAIL_HEADER, tail.from, tail.older["claim"]), ("walrace.tail", Offset(10_000), Offset(3)));
    }
}
