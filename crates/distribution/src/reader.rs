//! A thread that drains one topic and hands its records over in batches.

use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, TopicPartitionList};
use tokio::sync::mpsc;
use walrace_event::Offset;

use crate::client::{Context, REQUEST_TIMEOUT};
use crate::error::is_unknown_topic;
use crate::{Cluster, Distribution, Error, Topic};

const DELIVERY_BYTES: usize = 512 << 10;
/// About one batch of the default size, so that its planning can begin as soon as the last one is being written.
const DELIVERIES_AHEAD: usize = 8;
/// Small records share an allocation of this size.
const SLAB_BYTES: usize = 64 << 10;
pub(crate) const POLL: Duration = Duration::from_millis(200);

/// Reads a topic from an offset onwards. Its thread ends within one poll of the reader being dropped.
pub struct Reader<T> {
    deliveries: mpsc::Receiver<Result<Delivery<T>, Error>>,
}

pub struct Delivery<T> {
    pub items: Vec<T>,
    /// Nothing more was committed to the topic when these were read.
    pub at_end: bool,
}

impl<T: Send + 'static> Reader<T> {
    /// `decode` turns a record into an item, or into none.
    pub(crate) fn start(
        distribution: &Distribution,
        topic: Topic,
        offset: Offset,
        decode: impl FnMut(Offset, Bytes) -> Result<Option<T>, Error> + Send + 'static,
    ) -> Self {
        let (sender, deliveries) = mpsc::channel(DELIVERIES_AHEAD);
        let (cluster, topic) = (distribution.cluster().clone(), distribution.topic(topic).to_owned());
        tokio::task::spawn_blocking(move || match Tap::open(cluster, &topic, offset, true, None) {
            Ok(tap) => drain(tap, &sender, decode),
            Err(error) => _ = sender.blocking_send(Err(error)),
        });
        Self { deliveries }
    }

    /// Waits for the next delivery. Safe to cancel. After an error there is nothing more to wait for.
    pub async fn next(&mut self) -> Result<Delivery<T>, Error> {
        match self.deliveries.recv().await {
            Some(delivery) => delivery,
            None => std::future::pending().await,
        }
    }

    /// The next delivery, if one is ready.
    pub fn ready(&mut self) -> Option<Result<Delivery<T>, Error>> {
        self.deliveries.try_recv().ok()
    }
}

fn drain<T>(
    mut tap: Tap,
    sender: &mpsc::Sender<Result<Delivery<T>, Error>>,
    mut decode: impl FnMut(Offset, Bytes) -> Result<Option<T>, Error>,
) {
    let mut slab = BytesMut::new();
    while !sender.is_closed() {
        let (mut delivery, mut size) = (Delivery { items: Vec::new(), at_end: false }, 0);
        let mut failure = None;
        while size < DELIVERY_BYTES && !delivery.at_end && failure.is_none() {
            let wait = if size == 0 { POLL } else { Duration::ZERO };
            let polled = tap.poll(wait, |offset, message| {
                let payload = message.payload().unwrap_or_default();
                if slab.capacity() < payload.len() {
                    slab = BytesMut::with_capacity(SLAB_BYTES.max(payload.len()));
                }
                slab.extend_from_slice(payload);
                size += payload.len() + size_of::<T>();
                decode(offset, slab.split().freeze()).map(|item| delivery.items.extend(item))
            });
            match polled {
                Ok(Polled::Record) => {}
                Ok(Polled::End) => delivery.at_end = true,
                Ok(Polled::Nothing) => break,
                Err(error) => failure = Some(error),
            }
        }
        if size > 0 || delivery.at_end {
            _ = sender.blocking_send(Ok(delivery));
        }
        if let Some(error) = failure {
            _ = sender.blocking_send(Err(error));
            return;
        }
    }
}

/// A consumer of the one partition of a topic.
pub(crate) struct Tap {
    consumer: BaseConsumer<Context>,
    context: Context,
    cluster: Cluster,
    topic: String,
    next: Offset,
    unreachable: bool,
}

pub(crate) enum Polled {
    Record,
    End,
    Nothing,
}

impl Tap {
    /// One that `follows` the topic goes on past its end. With `settled`, first waits until no transaction is open below that offset.
    pub(crate) fn open(
        cluster: Cluster,
        topic: &str,
        next: Offset,
        follows: bool,
        settled: Option<Offset>,
    ) -> Result<Self, Error> {
        let context = Context::default();
        let consumer = cluster.kafka().consumer(cluster.group(), follows, context.clone())?;
        let tap = Self { consumer, context, cluster, topic: topic.to_owned(), next, unreachable: false };
        tap.check_extent()?;
        settled.map_or(Ok(()), |end| tap.await_stable(end))?;
        let mut partitions = TopicPartitionList::new();
        partitions
            .add_partition_offset(tap.name(), 0, rdkafka::Offset::Offset(next.0))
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

    /// A `read_committed` consumer is told the last stable offset in place of the topic's end.
    fn await_stable(&self, end: Offset) -> Result<(), Error> {
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        while self.consumer.fetch_watermarks(self.name(), 0, REQUEST_TIMEOUT).map_err(|e| self.failed(e))?.1 < end.0 {
            if Instant::now() > deadline {
                return Err(self.failed(KafkaError::MessageConsumption(RDKafkaErrorCode::ConcurrentTransactions)));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    fn check_extent(&self) -> Result<(), Error> {
        let extent = self.cluster.extent(&self.topic)?;
        let (topic, offset) = (self.name().to_owned(), self.next);
        match offset {
            _ if offset < extent.start => Err(Error::Expired { topic, offset }),
            _ if offset > extent.end => Err(Error::Shrunk { topic, offset }),
            _ => Ok(()),
        }
    }

    pub(crate) fn failed(&self, cause: KafkaError) -> Error {
        self.context.failed(format!("read topic {}", self.name()), cause)
    }

    fn name(&self) -> &str {
        &self.topic
    }
}
