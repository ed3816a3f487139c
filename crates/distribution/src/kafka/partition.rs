//! Reading the one partition of a topic, on the calling thread.

use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, TopicPartitionList};
use walrace_event::{DecodeError, Offset};

use super::client::{Client, Context, REQUEST_TIMEOUT, discard};
use super::cluster::Cluster;
use crate::error::is_unknown_topic;
use crate::store::{self, Polled};
use crate::{Error, Extent};

/// Small records share an allocation of this size.
const SLAB_BYTES: usize = 64 << 10;
const POLL: Duration = Duration::from_millis(200);
/// How long a reading may show no progress while the broker answers. It is long because skipping aborted records shows none.
const LONGEST_STANDSTILL: Duration = Duration::from_mins(2);

pub(super) struct PartitionReader {
    consumer: Client<BaseConsumer<Context>>,
    context: Context,
    cluster: Cluster,
    topic: String,
    next: Offset,
    unreachable: bool,
    slab: BytesMut,
}

impl Cluster {
    /// Gives `take` the offset and value of each committed record of the first partition, from `from` on. Returns what
    /// the partition held when the reading began.
    pub fn read_to_end(
        &self,
        topic: &str,
        from: Offset,
        mut take: impl FnMut(Offset, &[u8]) -> Result<(), DecodeError>,
    ) -> Result<Extent, Error> {
        self.scan(topic, from, false, |offset, message| {
            let taken = take(offset, message.payload().unwrap_or_default());
            taken.map_err(|cause| Error::Record { topic: topic.to_owned(), offset, cause })
        })
    }

    /// If `settled`, first waits until no transaction is open on the topic.
    pub(super) fn scan(
        &self,
        topic: &str,
        from: Offset,
        settled: bool,
        mut take: impl FnMut(Offset, &BorrowedMessage<'_>) -> Result<(), Error>,
    ) -> Result<Extent, Error> {
        let extent @ Extent { start, end } = self.extent(topic)?;
        if start.max(from) < end {
            let mut reader = PartitionReader::connect(self.clone(), topic, None)?;
            if start.max(from) < reader.stable_offset(if settled { end } else { start })? {
                reader.start(start.max(from))?;
                reader.read_while(|offset, message| take(offset, message).map(|()| true))?;
            }
            discard(reader);
        }
        Ok(extent)
    }
}

impl store::Consumer for PartitionReader {
    fn poll(&mut self, wait: Duration) -> Result<Polled<(Offset, Bytes)>, Error> {
        let mut slab = std::mem::take(&mut self.slab);
        let polled = self.poll_with(wait, |offset, message| {
            let payload = message.payload().unwrap_or_default();
            if slab.capacity() < payload.len() {
                slab = BytesMut::with_capacity(SLAB_BYTES.max(payload.len()));
            }
            slab.extend_from_slice(payload);
            Ok((offset, slab.split().freeze()))
        });
        self.slab = slab;
        polled
    }
}

impl PartitionReader {
    /// One that `follows` the topic beyond its end keeps that many bytes fetched.
    pub(super) fn connect(cluster: Cluster, topic: &str, follows: Option<usize>) -> Result<Self, Error> {
        let context = Context::default();
        let consumer = cluster.kafka().consumer(cluster.group(), follows, context.clone())?;
        let (topic, slab) = (topic.to_owned(), BytesMut::new());
        Ok(Self { consumer, context, cluster, topic, next: Offset(0), unreachable: false, slab })
    }

    /// Where the first open transaction begins, once none is open below `settled`. A reading that starts beyond that is
    /// never told of the topic's end while the transaction lasts.
    pub(super) fn stable_offset(&self, settled: Offset) -> Result<Offset, Error> {
        await_stable(&self.consumer, (&self.topic, 0), settled, REQUEST_TIMEOUT)
    }

    pub(super) fn start(&mut self, next: Offset) -> Result<(), Error> {
        self.next = next;
        self.check_extent()?;
        let mut partitions = TopicPartitionList::new();
        partitions
            .add_partition_offset(&self.topic, 0, rdkafka::Offset::Offset(next.0))
            .and_then(|()| self.consumer.assign(&partitions))
            .map_err(|cause| self.failed(cause))
    }

    fn poll_with<T>(
        &mut self,
        wait: Duration,
        take: impl FnOnce(Offset, &BorrowedMessage<'_>) -> Result<T, Error>,
    ) -> Result<Polled<T>, Error> {
        use RDKafkaErrorCode::{AllBrokersDown, AutoOffsetReset, BrokerTransportFailure, OperationTimedOut, Resolve};
        let error = match self.consumer.poll(wait) {
            None => return Ok(Polled::Nothing),
            Some(Err(KafkaError::PartitionEOF(_))) => return Ok(Polled::End),
            Some(Err(error)) => error,
            Some(Ok(message)) => {
                let offset = Offset(message.offset());
                (self.next, self.unreachable) = (offset.next(), false);
                return take(offset, &message).map(Polled::Record);
            }
        };
        match error.rdkafka_error_code() {
            // librdkafka reconnects by itself, and one broker's loss is routine.
            Some(BrokerTransportFailure | OperationTimedOut | Resolve) => Ok(Polled::Nothing),
            Some(AllBrokersDown) => {
                if !std::mem::replace(&mut self.unreachable, true) {
                    tracing::warn!("{}; waiting for a broker", self.failed(error));
                }
                Ok(Polled::Nothing)
            }
            code if code == Some(AutoOffsetReset) || is_unknown_topic(code) => {
                self.check_extent().and_then(|()| Err(self.failed(error)))
            }
            _ => Err(self.failed(error)),
        }
    }

    /// Gives records to `take` until it says false, or the topic ends. It fails on a standstill, never for taking long.
    pub(super) fn read_while(
        &mut self,
        mut take: impl FnMut(Offset, &BorrowedMessage<'_>) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let (mut position, mut moved, mut asked) = (None, Instant::now(), Instant::now());
        loop {
            match self.poll_with(POLL, &mut take)? {
                Polled::End | Polled::Record(false) => return Ok(()),
                Polled::Record(true) => continue,
                Polled::Nothing => {}
            }
            // Transactions' markers never reach the caller, and show only in the position.
            let now = self.consumer.position().ok().and_then(|list| list.elements().first().map(|it| it.offset()));
            if std::mem::replace(&mut position, now) != now {
                (moved, asked) = (Instant::now(), Instant::now());
            } else if moved.elapsed() > LONGEST_STANDSTILL || self.unreachable && moved.elapsed() > REQUEST_TIMEOUT {
                return Err(self.failed(KafkaError::MessageConsumption(RDKafkaErrorCode::OperationTimedOut)));
            } else if asked.elapsed() > REQUEST_TIMEOUT {
                self.cluster.extent(&self.topic)?;
                asked = Instant::now();
            }
        }
    }

    /// librdkafka refuses to seek before the first poll.
    pub(super) fn seek(&mut self, next: Offset) -> Result<(), Error> {
        self.next = next;
        let sought = self.consumer.seek(&self.topic, 0, rdkafka::Offset::Offset(next.0), REQUEST_TIMEOUT);
        sought.map_err(|cause| self.failed(cause))
    }

    fn check_extent(&self) -> Result<(), Error> {
        self.cluster.extent(&self.topic)?.require(&self.topic, self.next)
    }

    fn failed(&self, cause: KafkaError) -> Error {
        self.context.failed(format!("read topic {}", self.topic), cause)
    }
}

/// Waits until no transaction is open below `end`. A `read_committed` consumer is told the last stable offset in place of
/// the partition's end, and that is returned.
pub(super) fn await_stable(
    consumer: &BaseConsumer<Context>,
    (topic, partition): (&str, i32),
    end: Offset,
    patience: Duration,
) -> Result<Offset, Error> {
    let began = Instant::now();
    loop {
        let marks = consumer.fetch_watermarks(topic, partition, REQUEST_TIMEOUT);
        let stable = Offset(marks.map_err(|cause| consumer.context().failed(format!("read topic {topic}"), cause))?.1);
        if stable >= end {
            return Ok(stable);
        } else if began.elapsed() > patience {
            return Err(Error::OpenTransaction { topic: topic.to_owned(), partition, offset: stable });
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}
