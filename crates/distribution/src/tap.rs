//! Reading the one partition of a topic, on the calling thread.

use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, TopicPartitionList};
use walrace_event::Offset;

use crate::client::{Context, REQUEST_TIMEOUT};
use crate::error::is_unknown_topic;
use crate::{Cluster, Error};

pub(crate) const POLL: Duration = Duration::from_millis(200);
/// While the broker answers. Aborted records are passed over with no sign of progress.
const LONGEST_STANDSTILL: Duration = Duration::from_mins(2);

pub(crate) struct Tap {
    consumer: BaseConsumer<Context>,
    context: Context,
    cluster: Cluster,
    topic: String,
    next: Offset,
    unreachable: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Until {
    End,
    /// The end, once no transaction is open below this offset.
    Settled(Offset),
    Dropped,
}

pub(crate) enum Polled {
    Record,
    End,
    Nothing,
}

impl Tap {
    pub(crate) fn open(cluster: Cluster, topic: &str, next: Offset, until: Until) -> Result<Self, Error> {
        let context = Context::default();
        let consumer = cluster.kafka().consumer(cluster.group(), until == Until::Dropped, context.clone())?;
        let tap = Self { consumer, context, cluster, topic: topic.to_owned(), next, unreachable: false };
        tap.check_extent()?;
        if let Until::Settled(end) = until {
            tap.await_stable(end)?;
        }
        let mut partitions = TopicPartitionList::new();
        partitions
            .add_partition_offset(&tap.topic, 0, rdkafka::Offset::Offset(next.0))
            .and_then(|()| tap.consumer.assign(&partitions))
            .map_err(|cause| tap.failed(cause))?;
        Ok(tap)
    }

    pub(crate) fn poll(
        &mut self,
        wait: Duration,
        take: impl FnOnce(Offset, &BorrowedMessage<'_>) -> Result<(), Error>,
    ) -> Result<Polled, Error> {
        use RDKafkaErrorCode::{AllBrokersDown, AutoOffsetReset, BrokerTransportFailure, OperationTimedOut, Resolve};
        let error = match self.consumer.poll(wait) {
            None => return Ok(Polled::Nothing),
            Some(Err(KafkaError::PartitionEOF(_))) => return Ok(Polled::End),
            Some(Err(error)) => error,
            Some(Ok(message)) => {
                let offset = Offset(message.offset());
                (self.next, self.unreachable) = (offset.next(), false);
                return take(offset, &message).map(|()| Polled::Record);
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
    pub(crate) fn read_while(
        &mut self,
        mut take: impl FnMut(Offset, &BorrowedMessage<'_>) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let (mut position, mut moved, mut asked) = (None, Instant::now(), Instant::now());
        let mut wants_more = true;
        while wants_more {
            match self.poll(POLL, |offset, message| take(offset, message).map(|more| wants_more = more))? {
                Polled::End => break,
                Polled::Record => continue,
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
        Ok(())
    }

    /// Only once it has been read from.
    pub(crate) fn seek(&mut self, next: Offset) -> Result<(), Error> {
        self.next = next;
        let sought = self.consumer.seek(&self.topic, 0, rdkafka::Offset::Offset(next.0), REQUEST_TIMEOUT);
        sought.map_err(|cause| self.failed(cause))
    }

    /// A `read_committed` consumer is told the last stable offset in place of the topic's end.
    fn await_stable(&self, end: Offset) -> Result<(), Error> {
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        while self.consumer.fetch_watermarks(&self.topic, 0, REQUEST_TIMEOUT).map_err(|e| self.failed(e))?.1 < end.0 {
            if Instant::now() > deadline {
                return Err(self.failed(KafkaError::MessageConsumption(RDKafkaErrorCode::ConcurrentTransactions)));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    fn check_extent(&self) -> Result<(), Error> {
        let extent = self.cluster.extent(&self.topic)?;
        let (topic, offset) = (self.topic.clone(), self.next);
        match offset {
            _ if offset < extent.start => Err(Error::Expired { topic, offset }),
            _ if offset > extent.end => Err(Error::Shrunk { topic, offset }),
            _ => Ok(()),
        }
    }

    pub(crate) fn failed(&self, cause: KafkaError) -> Error {
        self.context.failed(format!("read topic {}", self.topic), cause)
    }
}
