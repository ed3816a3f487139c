//! A place in the log, from which changes are taken in batches of whole transactions.

use std::collections::VecDeque;

use walrace_distribution::{Delivery, Distribution, Entry, Reader};
use walrace_event::{Position, Sequence};

use crate::Error;

pub(crate) struct Cursor {
    reader: Reader<Entry>,
    buffer: VecDeque<Entry>,
    bytes: usize,
    /// How many transactions end within the buffer.
    ends: usize,
    /// Comes after everything in the buffer.
    failure: Option<walrace_distribution::Error>,
}

/// How much to take at once.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) bytes: usize,
    pub(crate) transactions: usize,
    /// Nothing from this record on.
    pub(crate) until: Option<Sequence>,
}

/// Whole transactions, or a part of one that is larger than the limit. Never empty.
pub(crate) struct Batch {
    pub(crate) entries: Vec<Entry>,
    /// The transactions that end in it.
    pub(crate) transactions: usize,
}

impl Cursor {
    pub(crate) fn open(distribution: &Distribution, position: Position) -> Self {
        Self { reader: distribution.read_log(position), buffer: VecDeque::new(), bytes: 0, ends: 0, failure: None }
    }

    /// Waits until a transaction has ended or `bytes` have come, and then gathers what else is there. Safe to cancel.
    pub(crate) async fn ready(&mut self, bytes: usize) -> Result<(), Error> {
        while self.ends == 0 && self.bytes < bytes {
            if let Some(failure) = self.failure.take() {
                return Err(failure.into());
            }
            let delivery = self.reader.next().await;
            self.accept(delivery);
        }
        while self.bytes < bytes
            && let Some(delivery) = self.reader.ready()
        {
            self.accept(delivery);
        }
        Ok(())
    }

    /// Waits until the buffer weighs `bytes`, which it never does once reading has failed. Safe to cancel.
    pub(crate) async fn fill(&mut self, bytes: usize, weigh: impl Fn(&Entry) -> usize) {
        let (mut weighed, mut weight) = (0, 0);
        loop {
            weight += self.buffer.range(weighed..).map(&weigh).sum::<usize>();
            weighed = self.buffer.len();
            if weight >= bytes {
                return;
            }
            let delivery = self.reader.next().await;
            self.accept(delivery);
        }
    }

    /// Call after `ready` or `fill`. `weigh` gives the memory that applying an entry takes.
    pub(crate) fn take(&mut self, limits: Limits, weigh: impl Fn(&Entry) -> usize) -> Batch {
        let (mut seen, mut whole, mut transactions, mut weight) = (0, 0, 0, 0);
        for entry in &self.buffer {
            seen += 1;
            weight += weigh(entry);
            if entry.event.header.last {
                (whole, transactions) = (seen, transactions + 1);
            }
            let at_bound = limits.until.is_some_and(|until| entry.next.sequence >= until);
            if weight >= limits.bytes || transactions >= limits.transactions || at_bound {
                break;
            }
        }
        let entries: Vec<_> = self.buffer.drain(..if transactions > 0 { whole } else { seen }).collect();
        self.bytes -= entries.iter().map(|entry| entry.size).sum::<usize>();
        self.ends -= transactions;
        Batch { entries, transactions }
    }

    pub(crate) fn put_back(&mut self, batch: Batch) {
        self.ends += batch.transactions;
        for entry in batch.entries.into_iter().rev() {
            self.bytes += entry.size;
            self.buffer.push_front(entry);
        }
    }

    fn accept(&mut self, delivery: Result<Delivery<Entry>, walrace_distribution::Error>) {
        match delivery {
            Ok(Delivery { items, .. }) => {
                self.bytes += items.iter().map(|entry| entry.size).sum::<usize>();
                self.ends += items.iter().filter(|entry| entry.event.header.last).count();
                self.buffer.extend(items);
            }
            Err(error) => self.failure = Some(error),
        }
    }
}

impl Batch {
    pub(crate) fn last(&self) -> &Entry {
        self.entries.last().expect("a batch is never empty")
    }
}
