//! One reading of a topic for all the readers of a process that are level.
//!
//! Whichever needs records first polls the store, and leaves them for those behind it. Only so many are kept, so nobody
//! waits for a slow reader: that one opens a consumer of its own, and gives it up when it meets the others again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::{Condvar, Mutex};
use walrace_event::Offset;

use crate::Error;
use crate::store::{Consumer, Polled};

const STRETCH_BYTES: usize = 256 << 10;
const MOST_STRETCHES: usize = 512;

type Record = (Offset, Bytes);
type Open = dyn Fn(Offset) -> Result<Box<dyn Consumer>, Error> + Send + Sync;

pub(crate) struct SharedReading {
    open: Box<Open>,
    most_bytes: usize,
    state: Mutex<State>,
    polled: Condvar,
}

#[derive(Default)]
struct State {
    /// What each reader needs next, with a place of its own for as long as it lives.
    readers: Vec<Option<Offset>>,
    /// The oldest first.
    stretches: VecDeque<Stretch>,
    sources: Vec<Source>,
}

/// Every record from one offset up to another.
struct Stretch {
    from: Offset,
    to: Offset,
    bytes: usize,
    records: Arc<Vec<Record>>,
}

struct Source {
    next: Offset,
    /// `None` while a reader polls it.
    consumer: Option<Box<dyn Consumer>>,
}

/// It never tells of the topic's end.
pub(crate) struct Member {
    reading: Arc<SharedReading>,
    place: usize,
    /// What follows `records`.
    next: Offset,
    records: Arc<Vec<Record>>,
    taken: usize,
    /// Comes after `records`.
    failure: Option<Error>,
}

impl SharedReading {
    pub(crate) fn new(open: Box<Open>, most_bytes: usize) -> Self {
        Self { open, most_bytes, state: Mutex::default(), polled: Condvar::new() }
    }

    pub(crate) fn join(self: Arc<Self>, next: Offset) -> Member {
        let mut state = self.state.lock();
        let place = state.readers.iter().position(Option::is_none).unwrap_or_else(|| {
            state.readers.push(None);
            state.readers.len() - 1
        });
        state.readers[place] = Some(next);
        drop(state);
        Member { reading: self, place, next, records: Arc::default(), taken: 0, failure: None }
    }

    fn move_reader(&self, place: usize, next: Option<Offset>) {
        let mut state = self.state.lock();
        state.readers[place] = next;
        let unused = state.prune(self.most_bytes);
        // Closing a consumer takes a while.
        drop(state);
        drop(unused);
    }
}

impl State {
    fn stretch_with(&self, next: Offset) -> Option<&Stretch> {
        self.stretches.iter().find(|stretch| (stretch.from..stretch.to).contains(&next))
    }

    /// Returns the sources that no reader will come to.
    fn prune(&mut self, most_bytes: usize) -> Vec<Source> {
        let last = self.readers.iter().flatten().min().copied();
        self.stretches.retain(|stretch| last.is_some_and(|last| last < stretch.to));
        let mut bytes: usize = self.stretches.iter().map(|stretch| stretch.bytes).sum();
        while bytes > most_bytes || self.stretches.len() > MOST_STRETCHES {
            bytes -= self.stretches.pop_front().map_or(0, |stretch| stretch.bytes);
        }
        let mut unused = Vec::new();
        for source in std::mem::take(&mut self.sources) {
            let next = source.next;
            let is_awaited = self.readers.contains(&Some(next)) || self.stretches.iter().any(|it| it.to == next);
            let is_doubled = self.stretch_with(next).is_some() || self.sources.iter().any(|other| other.next == next);
            let stays = source.consumer.is_none() || is_awaited && !is_doubled;
            if stays { &mut self.sources } else { &mut unused }.push(source);
        }
        unused
    }
}

impl Member {
    /// Gets the next stretch, if one comes in time.
    fn refill(&mut self, wait: Duration) {
        let (reading, from, deadline) = (self.reading.clone(), self.next, Instant::now() + wait);
        let mut state = reading.state.lock();
        let consumer = loop {
            if let Some(stretch) = state.stretch_with(from) {
                (self.records, self.next) = (stretch.records.clone(), stretch.to);
                self.taken = self.records.partition_point(|record| record.0 < from);
                drop(state);
                return reading.move_reader(self.place, Some(self.next));
            }
            match state.sources.iter_mut().find(|source| source.next == from).map(|source| source.consumer.take()) {
                Some(Some(consumer)) => break Some(consumer),
                Some(None) if reading.polled.wait_until(&mut state, deadline).timed_out() => return,
                Some(None) => {}
                None => {
                    state.sources.push(Source { next: from, consumer: None });
                    break None;
                }
            }
        };
        drop(state);

        let mut stretch = Stretch { from, to: from, bytes: 0, records: Arc::default() };
        let opened = consumer.map_or_else(|| (reading.open)(from), Ok);
        let polled = opened.and_then(|mut consumer| stretch.fill(&mut *consumer, wait).map(|()| consumer));
        (self.records, self.taken, self.next) = (stretch.records.clone(), 0, stretch.to);

        let mut state = reading.state.lock();
        state.sources.retain(|source| source.next != from || source.consumer.is_some());
        match polled {
            Ok(consumer) => state.sources.push(Source { next: stretch.to, consumer: Some(consumer) }),
            Err(error) => self.failure = Some(error),
        }
        state.stretches.extend((stretch.to > from).then_some(stretch));
        drop(state);
        reading.polled.notify_all();
        reading.move_reader(self.place, Some(self.next));
    }
}

impl Stretch {
    fn fill(&mut self, consumer: &mut dyn Consumer, mut wait: Duration) -> Result<(), Error> {
        let records = Arc::make_mut(&mut self.records);
        while self.bytes < STRETCH_BYTES {
            let Polled::Record(record) = consumer.poll(std::mem::take(&mut wait))? else { break };
            (self.to, self.bytes) = (record.0.next(), self.bytes + record.1.len() + size_of::<Record>());
            records.push(record);
        }
        Ok(())
    }
}

impl Consumer for Member {
    fn poll(&mut self, wait: Duration) -> Result<Polled<Record>, Error> {
        if self.taken == self.records.len() && self.failure.is_none() {
            self.refill(wait);
        }
        match self.records.get(self.taken) {
            Some(record) => {
                self.taken += 1;
                Ok(Polled::Record(record.clone()))
            }
            None => self.failure.take().map_or(Ok(Polled::Nothing), Err),
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.reading.move_reader(self.place, None);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;

    /// A topic without end, with a large record at every third offset.
    struct Endless(i64);

    impl Consumer for Endless {
        fn poll(&mut self, _: Duration) -> Result<Polled<Record>, Error> {
            let offset = (self.0 + 2) / 3 * 3;
            self.0 = offset + 1;
            Ok(Polled::Record((Offset(offset), Bytes::from_static(&[0; 60 << 10]))))
        }
    }

    fn reading() -> (Arc<SharedReading>, Arc<AtomicUsize>) {
        let opened = Arc::new(AtomicUsize::new(0));
        let count = opened.clone();
        let open = move |from: Offset| {
            count.fetch_add(1, SeqCst);
            Ok(Box::new(Endless(from.0)) as _)
        };
        (Arc::new(SharedReading::new(Box::new(open), 2 << 20)), opened)
    }

    fn read(member: &mut Member, records: std::ops::Range<i64>) {
        for number in records {
            assert!(matches!(member.poll(Duration::ZERO), Ok(Polled::Record((at, _))) if at.0 == 3 * number));
        }
    }

    #[test]
    fn a_reader_that_falls_behind_reads_alone_until_it_meets_the_others() {
        let (reading, opened) = reading();
        let [mut quick, mut slow] = [(); 2].map(|()| reading.clone().join(Offset(0)));
        read(&mut quick, 0..20);
        read(&mut slow, 0..20);
        assert_eq!(opened.load(SeqCst), 1);
        read(&mut quick, 20..200);
        read(&mut slow, 20..205);
        read(&mut quick, 200..210);
        assert_eq!((opened.load(SeqCst), reading.state.lock().sources.len()), (2, 1));
        drop((quick, slow));
        assert!(reading.state.lock().sources.is_empty() && reading.state.lock().stretches.is_empty());
    }

    #[test]
    fn every_reader_gets_every_record_once_whatever_the_others_do() {
        for seed in 0..200 {
            let (mut random, (reading, _)) = (fastrand::Rng::with_seed(seed), reading());
            let mut members = [0; 4].map(|at| (reading.clone().join(Offset(0)), at));
            for _ in 0..100 {
                let (member, at) = &mut members[random.usize(..4)];
                if random.u8(..10) == 0 {
                    *at = random.i64(1..300);
                    *member = reading.clone().join(Offset(3 * *at - random.i64(0..3)));
                }
                let end = *at + random.i64(0..50);
                read(member, std::mem::replace(at, end)..end);
                assert!(reading.state.lock().sources.len() <= 8);
            }
        }
    }
}
