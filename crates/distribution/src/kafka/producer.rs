//! Writing records, and learning whether the broker has them.

use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::ToBytes;
use rdkafka::producer::{BaseRecord, Producer as _, ThreadedProducer};

use super::client::{Client, Context, Kafka, REQUEST_TIMEOUT};
use crate::Error;

/// How long a transactional producer waits before it sends a request again. A commit that is much faster was sent once.
pub(super) const RETRY_BACKOFF: Duration = Duration::from_millis(500);
/// Queued records time out sooner, so this is reached only by a record that is larger than the queue.
const LONGEST_QUEUEING: Duration = Duration::from_mins(1);

pub(super) struct Producer {
    pub(super) client: Client<ThreadedProducer<Context>>,
    pub(super) context: Context,
}

impl Kafka {
    /// A producer whose records and batches stay within `largest_message` bytes.
    pub(super) fn producer(&self, largest_message: usize, extra: &[(&str, &str)]) -> Result<Producer, Error> {
        self.producer_with(largest_message, extra, Context::default())
    }

    /// It backs off by `RETRY_BACKOFF`, whatever the properties say.
    pub(super) fn transactional_producer(
        &self,
        id: &str,
        largest_message: usize,
        extra: &[(&str, &str)],
        context: Context,
    ) -> Result<Producer, Error> {
        let backoff = RETRY_BACKOFF.as_millis().to_string();
        let settings = [("transactional.id", id), ("retry.backoff.ms", &backoff), ("retry.backoff.max.ms", "1000")];
        self.pinning(&settings).producer_with(largest_message, extra, context)
    }

    fn producer_with(
        &self,
        largest_message: usize,
        extra: &[(&str, &str)],
        context: Context,
    ) -> Result<Producer, Error> {
        let largest_message = largest_message.to_string();
        let settings = [
            ("enable.idempotence", "true"),
            ("message.max.bytes", largest_message.as_str()),
            ("message.timeout.ms", "30000"),
            ("compression.type", "lz4"),
            ("linger.ms", "20"),
            ("queue.buffering.max.kbytes", "8192"),
            ("queue.buffering.max.messages", "50000"),
            ("retry.backoff.ms", "10"),
        ];
        Ok(Producer { client: self.client(&[&settings, extra].concat(), context.clone())?, context })
    }
}

impl Producer {
    /// Without a connection, librdkafka puts off asking for a producer id by half a second. It drops the one that it
    /// bootstraps with, so this asks what only a partition's leader can answer. A failure shows later.
    pub(super) fn connect(&self, topic: &str) {
        _ = self.client.client().fetch_watermarks(topic, 0, REQUEST_TIMEOUT);
    }

    /// Queues a record for the first partition.
    pub(super) fn send(&self, record: BaseRecord<'_, str, [u8], usize>) -> Result<(), Error> {
        self.enqueue(record.partition(0))
    }

    /// Waits while the queue is full.
    pub(super) fn enqueue<K>(&self, mut record: BaseRecord<'_, K, [u8], usize>) -> Result<(), Error>
    where
        K: ToBytes + ?Sized,
    {
        let mut full_since = None;
        loop {
            match self.client.send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), unsent))
                    if full_since.get_or_insert_with(Instant::now).elapsed() < LONGEST_QUEUEING =>
                {
                    record = unsent
                }
                Err((cause, unsent)) => {
                    self.check()?;
                    return Err(self.context.failed(format!("write to topic {}", unsent.topic), cause));
                }
            }
            self.check()?;
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Succeeds only if the broker has acknowledged everything that was sent.
    pub(super) fn flush(&self, timeout: Duration) -> Result<(), Error> {
        let began = Instant::now();
        loop {
            // The safe wrapper polls in steps of 100 ms, which would allow ten commits a second. This call wakes as soon as
            // the polling thread has served the last report. Records behind a refused one get none, hence the loop.
            #[allow(unsafe_code)]
            // SAFETY: the handle lives as long as `self.client`, and librdkafka's functions are thread-safe.
            let code = unsafe { rdkafka::bindings::rd_kafka_flush(self.client.client().native_ptr(), 500) };
            self.check()?;
            match code.into() {
                RDKafkaErrorCode::NoError => return Ok(()),
                RDKafkaErrorCode::OperationTimedOut if began.elapsed() < timeout => {}
                code => return Err(self.context.failed("write to Kafka", KafkaError::Flush(code))),
            }
        }
    }

    /// Fails if any record has failed. An empty queue does not show success, since failed records leave it too.
    pub(super) fn check(&self) -> Result<(), Error> {
        let failure = self.context.reports().failed_delivery.clone();
        match failure {
            None => Ok(()),
            Some((topic, None)) => Err(Error::Unconfirmed { topic }),
            Some((topic, Some(cause))) => Err(self.context.failed(format!("write to topic {topic}"), cause)),
        }
    }
}
