//! What a store has to provide: four ordered topics of opaque records, and one fenced writer of the log and the state.
//!
//! Offsets rise, and may have holes. A store may delete records from the start of a topic, but must then fail a reader
//! that needs them. The methods that are not `async` block.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use walrace_event::Offset;

use crate::error::Error;
use crate::names::Topic;

/// Larger messages would gain no speed, and would need a Kafka consumer to raise its own limits.
pub(crate) const LARGEST_MESSAGE: usize = 1_000_000;
/// Room for a fragment's own header, and for Kafka's framing of a record and its batch.
pub(crate) const FRAMING: usize = 512;

#[async_trait]
pub(crate) trait Store: Send + Sync {
    /// Creates the topics that are missing, and checks them all. Returns the size of the largest message they take.
    async fn prepare(&self) -> Result<usize, Error>;

    /// Returns the names of the topics that were there.
    async fn delete(&self) -> Result<Vec<String>, Error>;

    /// The age at which the log may delete a record that a bookmark has not passed.
    async fn retention(&self) -> Result<Option<Duration>, Error>;

    fn extent(&self, topic: Topic) -> Result<Extent, Error>;

    /// Reads the committed records of any topic but the state, up to about `ahead` bytes before they are asked for.
    fn consumer(
        &self,
        topic: Topic,
        from: Offset,
        hold: Option<Hold>,
        ahead: usize,
    ) -> Result<Box<dyn Consumer>, Error>;

    /// Writes the snapshots or the control topic, which have no transactions.
    fn appender(&self, topic: Topic, largest_message: usize) -> Result<Box<dyn Appender>, Error>;

    /// Shuts out every earlier writer, and settles the transaction that it left open. `shared_keys` are the keys that
    /// others may write with `put_state` meanwhile.
    fn fence(&self, largest_message: usize, shared_keys: &'static [&'static str]) -> Result<Box<dyn Writer>, Error>;

    /// Reads what is committed.
    fn read_state(&self) -> Result<Latest, Error>;

    /// Stores a key at once, without fencing the writer.
    fn put_state(&self, key: &str, value: &[u8]) -> Result<(), Error>;

    fn set_bookmark(&self, subscription: &str, needed: Offset) -> Result<(), Error>;

    async fn delete_bookmark(&self, subscription: &str) -> Result<(), Error>;
}

pub(crate) trait Consumer: Send {
    /// Fails with `Expired` or `Shrunk` if the topic does not hold the next offset.
    fn poll(&mut self, wait: Duration) -> Result<Polled<(Offset, Bytes)>, Error>;
}

/// Asks a store that is short of room to keep what a snapshot's reader has yet to read.
#[derive(Clone, Copy)]
pub(crate) struct Hold {
    pub(crate) request: i64,
    /// Also what it has read, for the request's next reader.
    pub(crate) rereads: bool,
}

pub(crate) enum Polled<T> {
    Record(T),
    /// Comes once each time that the consumer has caught up.
    End,
    Nothing,
}

pub(crate) trait Appender: Send + Sync {
    /// A record of a snapshot waits for room. One of the control topic never waits, and may be lost.
    fn append(&self, record: &[u8]) -> Result<(), Error>;

    /// Succeeds only if the store has all that was appended.
    fn flush(&self) -> Result<(), Error>;
}

/// Writes the log and the state in transactions. After any error the outcome is unknown, and it must be dropped.
pub(crate) trait Writer: Send {
    /// The state as it was at the fence. It is out of date once anything has been written.
    fn state_at_fence(&mut self) -> &mut Latest;

    /// Makes a commit fail with `Shrunk` if its records would come before `end`.
    fn expect_end(&mut self, end: Offset);

    fn append(&mut self, record: &[u8]) -> Result<(), Error>;

    /// `None` removes the key.
    fn put_state(&mut self, key: &str, value: Option<&[u8]>) -> Result<(), Error>;

    /// Makes all that was written durable, and visible at once. Returns the offset after the last record that this
    /// writer has appended, if there is any. `is_whole` is false if the log now ends inside a source transaction.
    fn commit(&mut self, is_whole: bool) -> Result<Option<Offset>, Error>;
}

/// The offsets that a topic holds: from `start`, up to but not including `end`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub start: Offset,
    pub end: Offset,
}

/// The latest value of every key of a topic.
#[derive(Debug, Default)]
pub struct Latest {
    /// A key that was removed has no value.
    pub(crate) records: BTreeMap<String, (Offset, Option<Vec<u8>>)>,
    pub(crate) extent: Extent,
}

impl Extent {
    /// Fails unless reading can begin at `offset`.
    pub(crate) fn require(self, topic: &str, offset: Offset) -> Result<(), Error> {
        match offset {
            _ if offset < self.start => Err(Error::Expired { topic: topic.to_owned(), offset }),
            _ if offset > self.end => Err(Error::Shrunk { topic: topic.to_owned(), offset }),
            _ => Ok(()),
        }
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

    /// Keeps a writer from writing the key again, as Kafka's does with all keys now and then.
    pub(crate) fn forget(&mut self, key: &str) {
        self.records.remove(key);
    }
}
