//! The snapshots topic. It needs no transactions: a reader trusts a table only once its end record has arrived with
//! no hole in the snapshot's sequence before it.

use bytes::Bytes;
use walrace_event::snapshot::{Body, Record, SnapshotCursor};
use walrace_event::{Assembler, Fragment, Offset, Sequence};

use crate::store::{Appender, FRAMING, Hold};
use crate::{Distribution, Error, Reader, Topic, new_id};

/// Writes one snapshot. Every method blocks.
pub struct SnapshotWriter {
    appender: Box<dyn Appender>,
    largest_record: usize,
    snapshot: i64,
    sequence: Sequence,
}

impl SnapshotWriter {
    pub fn new(distribution: &Distribution, largest_message: usize) -> Result<Self, Error> {
        Ok(Self {
            appender: distribution.store().appender(Topic::Snapshots, largest_message)?,
            largest_record: largest_message - FRAMING,
            snapshot: new_id(),
            sequence: Sequence(0),
        })
    }

    pub fn write(&mut self, body: Body) -> Result<(), Error> {
        let record = self.encode(body);
        if record.len() <= self.largest_record {
            return self.send(&record);
        }
        Fragment::cut(record.into(), self.largest_record)
            .try_for_each(|piece| self.send(&self.encode(Body::Fragment(piece))))
    }

    pub fn flush(&self) -> Result<(), Error> {
        self.appender.flush()
    }

    fn encode(&self, body: Body) -> Vec<u8> {
        let mut record = Vec::new();
        Record { snapshot: self.snapshot, sequence: self.sequence, body }.encode(&mut record);
        record
    }

    fn send(&mut self, record: &[u8]) -> Result<(), Error> {
        self.sequence = self.sequence.next();
        self.appender.append(record)
    }
}

#[derive(Clone, Debug)]
pub struct SnapshotEntry {
    pub body: Body,
    pub next: SnapshotCursor,
}

impl Distribution {
    /// A cursor for a request that is about to be sent.
    pub async fn new_snapshot_cursor(&self) -> Result<SnapshotCursor, Error> {
        Ok(SnapshotCursor { request: new_id(), offset: self.extent(Topic::Snapshots).await?.end, reading: None })
    }

    /// Yields the records of the first snapshot that serves the cursor's request, and every `Interrupted`.
    pub fn read_snapshot(&self, cursor: SnapshotCursor) -> Reader<SnapshotEntry> {
        self.read_snapshot_with(cursor, false)
    }

    /// The same, for a reader that will go back. The store keeps all from the cursor on, even beyond its size limit.
    pub fn preview_snapshot(&self, cursor: SnapshotCursor) -> Reader<SnapshotEntry> {
        self.read_snapshot_with(cursor, true)
    }

    fn read_snapshot_with(&self, cursor: SnapshotCursor, rereads: bool) -> Reader<SnapshotEntry> {
        let hold = Some(Hold { request: cursor.request, rereads });
        let topic = self.topic(Topic::Snapshots).to_owned();
        let mut decoder = Decoder { topic, cursor, candidate: None, assembler: Assembler::default() };
        Reader::start(self, Topic::Snapshots, cursor.offset, hold, move |offset, record| {
            decoder.decode(offset, &record)
        })
    }
}

struct Decoder {
    topic: String,
    cursor: SnapshotCursor,
    /// The snapshot whose begin record is being joined, to see whether it serves the request.
    candidate: Option<i64>,
    assembler: Assembler,
}

impl Decoder {
    fn decode(&mut self, offset: Offset, bytes: &Bytes) -> Result<Option<SnapshotEntry>, Error> {
        // If this was a damaged record of the snapshot, the sequence check fails at the next one.
        let Ok(Record { snapshot, sequence, mut body }) = Record::decode(bytes) else {
            tracing::warn!(topic = self.topic, %offset, "passing over a record that is not part of a snapshot");
            return Ok(None);
        };
        self.cursor.offset = offset.next();
        match &mut self.cursor.reading {
            _ if matches!(body, Body::Interrupted { .. }) => {
                return Ok(Some(SnapshotEntry { body, next: self.cursor }));
            }
            Some((ours, _)) if *ours != snapshot => return Ok(None),
            Some((_, expected)) if *expected != sequence => {
                return Err(Error::Gap { topic: self.topic.clone(), offset, expected: *expected, found: sequence });
            }
            Some((_, expected)) => *expected = sequence.next(),
            None if sequence == Sequence(0) => {
                (self.candidate, self.assembler) = (Some(snapshot), Assembler::default())
            }
            None if self.candidate == Some(snapshot) => {}
            None => return Ok(None),
        }
        if let Body::Fragment(fragment) = &body {
            let unreadable = |cause| Error::Record { topic: self.topic.clone(), offset, cause };
            let Some(whole) = self.assembler.add(fragment).map_err(unreadable)? else { return Ok(None) };
            body = Record::decode(&whole).map_err(unreadable)?.body;
        }
        if self.candidate.take().is_some() {
            if !matches!(&body, Body::Begin(begin) if begin.requests.contains(&self.cursor.request)) {
                return Ok(None);
            }
            self.cursor.reading = Some((snapshot, sequence.next()));
        }
        Ok(Some(SnapshotEntry { body, next: self.cursor }))
    }
}
