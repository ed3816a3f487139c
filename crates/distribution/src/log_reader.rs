//! Reading the log. A reader yields every record from its position exactly once and in order, or fails: a store's
//! offsets have holes, so it is the generation and the dense sequence number in each record that prove it.

use bytes::Bytes;
use walrace_event::{Assembler, Body, DecodeError, Event, Lsn, Offset, Position};

use crate::{Distribution, Error, Extent, Reader, Topic};

const SINGLE_OBJECT: &[u8] = &[0xC3, 0x01];
/// A search stops halving here, since reading this many records is faster than opening another reader.
const SHORT_STRETCH: i64 = 20_000;

/// An event, with its fragments joined.
#[derive(Clone, Debug)]
pub struct Entry {
    pub event: Event,
    /// Where to resume so as to read what follows.
    pub next: Position,
    /// The memory that the entry holds.
    pub size: usize,
}

impl AsRef<Event> for Entry {
    fn as_ref(&self) -> &Event {
        &self.event
    }
}

impl Distribution {
    /// Reads the log from `position`, and fails at any gap or change of history.
    pub fn read_log(&self, position: Position) -> Reader<Entry> {
        Reader::start(self, Topic::Log, position.offset, None, self.decoder(Some(position)))
    }

    /// The same, from one reading with the process's other followers while they are level. It does not tell of the end.
    pub fn follow_log(&self, position: Position) -> Reader<Entry> {
        Reader::start_shared(self, Some(position.generation), position.offset, self.decoder(Some(position)))
    }

    /// Reads the log from any offset, across gaps and generations. For looking, not for replicating.
    pub fn browse_log(&self, offset: Offset) -> Reader<Entry> {
        Reader::start(self, Topic::Log, offset, None, self.decoder(None))
    }

    /// An offset at or shortly before the first record of `lsn`. Commit LSNs never fall within a generation.
    pub async fn offset_before(&self, lsn: Lsn) -> Result<Offset, Error> {
        let Extent { start: Offset(mut low), end: Offset(mut high) } = self.extent(Topic::Log).await?;
        while high - low > SHORT_STRETCH {
            let middle = low.midpoint(high);
            let mut reader = self.browse_log(Offset(middle));
            let first = loop {
                let delivery = reader.next().await?;
                if delivery.at_end || !delivery.items.is_empty() {
                    break delivery.items.first().map(|entry| entry.event.header.lsn);
                }
            };
            if first.is_some_and(|first| first < lsn) { low = middle } else { high = middle }
        }
        Ok(Offset(low))
    }

    fn decoder(&self, expected: Option<Position>) -> impl FnMut(Offset, Bytes) -> Result<Option<Entry>, Error> + use<> {
        let (topic, largest_row) = (self.topic(Topic::Log).to_owned(), self.budget().largest_row());
        let mut decoder = Decoder { topic, expected, largest_row, assembler: Assembler::default() };
        move |offset, record| decoder.decode(offset, record)
    }
}

struct Decoder {
    topic: String,
    expected: Option<Position>,
    largest_row: usize,
    assembler: Assembler,
}

impl Decoder {
    fn decode(&mut self, offset: Offset, mut record: Bytes) -> Result<Option<Entry>, Error> {
        // A record that is not Avro is skipped: if it was a damaged event, the sequence check fails at the next one.
        // Avro of an unknown schema is an error instead, since a later Walrace may have written it.
        if !record.starts_with(SINGLE_OBJECT) {
            tracing::warn!(topic = self.topic, %offset, "passing over a record that is not an event");
            return Ok(None);
        }
        let unreadable = |cause| Error::Record { topic: self.topic.clone(), offset, cause };
        let mut event = Event::decode(&record).map_err(unreadable)?;
        let (generation, sequence) = (event.header.generation, event.header.sequence);
        let next = Position { generation, offset: offset.next(), sequence: sequence.next() };
        if let Some(expected) = self.expected.as_mut().map(|expected| std::mem::replace(expected, next)) {
            let topic = || self.topic.clone();
            if generation != expected.generation {
                return Err(Error::OtherGeneration {
                    topic: topic(),
                    offset,
                    expected: expected.generation,
                    found: generation,
                });
            }
            if sequence != expected.sequence {
                return Err(Error::Gap { topic: topic(), offset, expected: expected.sequence, found: sequence });
            }
        }
        if let Body::Fragment(fragment) = &event.body {
            if self.expected.is_none() && self.assembler.missed_start_of(fragment) {
                return Ok(None);
            }
            if fragment.size() > self.largest_row {
                return Err(Error::TooLarge { bytes: fragment.size(), most: self.largest_row });
            }
            let Some(whole) = self.assembler.add(fragment).map_err(unreadable)? else { return Ok(None) };
            record = whole;
            event = Event::decode(&record).map_err(unreadable)?;
        }
        if !self.assembler.is_empty() || matches!(event.body, Body::Fragment(_)) {
            return Err(unreadable(DecodeError::Damaged("it interrupts a fragmented record")));
        }
        Ok(Some(Entry { event, next, size: record.len() + size_of::<Entry>() }))
    }
}

#[cfg(test)]
mod tests {
    use walrace_event::{Fragment, Generation, Header, Lsn, Sequence, Timestamp};

    use super::*;

    /// Feeds heartbeats of `(generation, sequence)` to a reader that expects `(1, 5)`, at offsets with holes.
    fn read(records: &[(i64, i64)]) -> Result<usize, String> {
        let expected = Position { generation: Generation(1), offset: Offset(0), sequence: Sequence(5) };
        let mut decoder =
            Decoder { topic: "t".into(), expected: Some(expected), largest_row: 0, assembler: Assembler::default() };
        for (index, &(generation, sequence)) in records.iter().enumerate() {
            let (generation, sequence, mut record) = (Generation(generation), Sequence(sequence), Vec::new());
            Header { last: true, generation, sequence, ..Header::of_commit(Lsn(0), 0, Timestamp(0)) }
                .encode(&mut record);
            Body::Heartbeat.encode(&mut record);
            decoder.decode(Offset(3 * index as i64), record.into()).map_err(|error| error.to_string())?;
        }
        Ok(records.len())
    }

    #[test]
    fn a_change_past_the_limit_is_refused_at_its_first_fragment() {
        let (topic, assembler, mut record) = ("t".into(), Assembler::default(), Vec::new());
        Header::of_commit(Lsn(0), 0, Timestamp(0)).encode(&mut record);
        Fragment::cut(vec![0; 100].into(), 10).take(1).for_each(|first| Body::Fragment(first).encode(&mut record));
        let decoded = Decoder { topic, expected: None, largest_row: 99, assembler }.decode(Offset(0), record.into());
        assert!(matches!(decoded, Err(Error::TooLarge { bytes: 100, most: 99 })));
    }

    #[test]
    fn holes_in_offsets_pass_but_holes_in_the_sequence_do_not() {
        assert_eq!(read(&[(1, 5), (1, 6), (1, 7)]), Ok(3));
        assert!(read(&[(1, 5), (1, 7)]).unwrap_err().contains("gap at offset 3"));
        assert!(read(&[(1, 5), (1, 5)]).unwrap_err().contains("record 5 stands where record 6 belongs"));
        assert!(read(&[(1, 5), (2, 6)]).unwrap_err().contains("another history"));
    }
}
