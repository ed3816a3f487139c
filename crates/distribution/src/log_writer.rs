//! Writing the log. Records and the checkpoint that covers them commit in one of the store's transactions, so a crash at
//! any step leaves either both or neither. After any error the outcome is unknown: drop the writer, fence anew, and read
//! the state topic to learn what happened.

use serde::Serialize;
use serde::de::DeserializeOwned;
use walrace_event::{Body, Fragment, Generation, Header, Position, Sequence, TableId};

use crate::state::{CHECKPOINT_KEY, DATABASE_KEY, INTENT_KEY, OWNER_KEY, SHARED_KEYS, table_key, versioned};
use crate::store::{FRAMING, LARGEST_MESSAGE, Writer};
use crate::{Checkpoint, Distribution, Error, GenerationIntent, Owner, State, Topic};

/// A buffer that one huge row has grown past this is not kept.
const LARGEST_KEPT_BUFFER: usize = 2 << 20;

/// The one writer of a publication's log and state. Every method blocks.
pub struct LogWriter {
    distribution: Distribution,
    store: Box<dyn Writer>,
    largest_record: usize,
    generation: Generation,
    sequence: Sequence,
    /// The newest record waits here until it is known whether it ends its transaction.
    held: Option<Header>,
    buffer: Vec<u8>,
}

impl LogWriter {
    /// Shuts out every earlier writer and settles the transaction that it left open.
    pub fn fence(distribution: &Distribution, largest_message: usize) -> Result<Self, Error> {
        Ok(Self {
            distribution: distribution.clone(),
            store: distribution.store().fence(largest_message, &SHARED_KEYS)?,
            largest_record: largest_message - FRAMING,
            generation: Generation(0),
            sequence: Sequence(0),
            held: None,
            buffer: Vec::new(),
        })
    }

    /// The state as it was after the fence, when no earlier writer could add to it. Call it before anything is written.
    pub fn state_at_fence<T: DeserializeOwned>(&mut self) -> Result<State<T>, Error> {
        State::decode(self.distribution.topic(Topic::State), self.store.state_at_fence())
    }

    /// Says what comes next in the log, and how far the topic is known to reach.
    pub fn resume(&mut self, checkpoint: &Checkpoint) {
        (self.generation, self.sequence) = (checkpoint.generation, checkpoint.sequence);
        self.store.expect_end(checkpoint.log_end);
    }

    /// Adds a record, whose body `encode` appends, and returns its size. The writer fills in the header's generation,
    /// sequence number, `first` and `last`.
    pub fn append<E: From<Error>>(
        &mut self,
        header: Header,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
    ) -> Result<usize, E> {
        let first = self.held.is_none();
        self.release(false)?;
        let header = Header { first, last: false, generation: self.generation, sequence: self.sequence, ..header };
        header.encode(&mut self.buffer);
        encode(&mut self.buffer)?;
        self.held = Some(header);
        Ok(self.buffer.len())
    }

    /// Marks the newest record as the end of its transaction. A transaction with no records leaves no trace.
    pub fn end_transaction(&mut self) -> Result<(), Error> {
        self.release(true)
    }

    /// Stores or removes what capture knows of a table, with the next commit.
    pub fn put_table(&mut self, table: TableId, known: Option<&impl Serialize>) -> Result<(), Error> {
        let value = known.map(versioned);
        if let Some(size) = value.as_ref().map(Vec::len).filter(|size| *size > self.largest_record) {
            return Err(Error::Unfit {
                topic: self.distribution.topic(Topic::State).to_owned(),
                problem: format!("cannot take the {size} bytes that describe the table with OID {table}"),
                remedy: format!(
                    "raise max.message.bytes of all four topics, which helps up to {LARGEST_MESSAGE}; or unpublish it"
                ),
            });
        }
        self.put_state(&table_key(table), value)
    }

    /// Stores the name of the publisher's database, with the next commit.
    pub fn put_database(&mut self, name: &str) -> Result<(), Error> {
        self.put_state(DATABASE_KEY, Some(versioned(&name)))
    }

    /// Commits the topics' owner by itself.
    pub fn record_owner(&mut self, owner: &Owner) -> Result<(), Error> {
        self.put_state(OWNER_KEY, Some(versioned(owner)))?;
        self.store.commit(true).map(drop)
    }

    /// Commits an intent by itself.
    pub fn record_intent(&mut self, intent: &GenerationIntent) -> Result<(), Error> {
        self.put_state(INTENT_KEY, Some(versioned(intent)))?;
        self.store.commit(true).map(drop)
    }

    /// Commits all that was added, with `checkpoint`, whose place in the log it brings up to date. Returns the
    /// position after the last record, unless that lies inside a transaction or this writer has added none.
    pub fn commit(&mut self, checkpoint: &mut Checkpoint) -> Result<Option<Position>, Error> {
        checkpoint.sequence = self.sequence;
        checkpoint.open = self.held.is_some();
        self.put_state(CHECKPOINT_KEY, Some(versioned(checkpoint)))?;
        let Some(offset) = self.store.commit(!checkpoint.open)? else { return Ok(None) };
        checkpoint.log_end = offset;
        Ok((!checkpoint.open).then_some(Position { generation: self.generation, offset, sequence: self.sequence }))
    }

    fn release(&mut self, last: bool) -> Result<(), Error> {
        let Some(header) = self.held.take() else { return Ok(()) };
        let mut record = std::mem::take(&mut self.buffer);
        if last {
            Header::mark_last(&mut record);
        }
        if record.len() <= self.largest_record {
            self.send(&record)?;
        } else {
            for fragment in Fragment::cut(std::mem::take(&mut record).into(), self.largest_record) {
                let first = header.first && self.sequence == header.sequence;
                Header { first, last: last && fragment.is_last(), sequence: self.sequence, ..header }
                    .encode(&mut record);
                Body::Fragment(fragment).encode(&mut record);
                self.send(&record)?;
                record.clear();
            }
        }
        record.clear();
        record.shrink_to(LARGEST_KEPT_BUFFER);
        self.buffer = record;
        Ok(())
    }

    fn send(&mut self, record: &[u8]) -> Result<(), Error> {
        self.sequence = self.sequence.next();
        self.store.append(record)
    }

    fn put_state(&mut self, key: &str, value: Option<Vec<u8>>) -> Result<(), Error> {
        self.store.put_state(key, value.as_deref())
    }
}
