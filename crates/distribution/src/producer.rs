//! Writing records, and learning whether the broker has them.

use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::ToBytes;
use rdkafka::producer::{BaseRecord, Producer as _, ThreadedProducer};

use crate::Error;
use crate::client::{Context, REQUEST_TIMEOUT};

/// Queued records time out sooner, so this is reached only by a record that is larger than the queue.
const LONGEST_QUEUEING: Duration = Duration::from_mins(1);

pub(crate) struct Producer {
    pub(crate) client: ThreadedProducer<Context>,
    pub(crate) context: Context,
}

impl Producer {
    /// Without a connection, librdkafka puts off asking for a producer id by half a second. It drops the one that it
    /// bootstraps with, so this asks what only a partition's leader can answer. A failure shows later.
    pub(crate) fn connect(&self, topic: &str) {
        _ = self.client.client().fetch_watermarks(topic, 0, REQUEST_TIMEOUT);
    }

    /// Queues a record for the first partition.
    pub(crate) fn send(&self, record: BaseRecord<'_, str, [u8], usize>) -> Result<(), Error> {
        self.enqueue(record.partition(0))
    }

    /// Waits while the queue is full.
    pub(crate) fn enqueue<K>(&self, mut record: BaseRecord<'_, K, [u8], usize>) -> Result<(), Error>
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
    pub(crate) fn flush(&self, timeout: Duration) -> Result<(), Error> {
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

    /// An empty queue proves nothing: records also leave it by failing.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let failure = self.context.reports().failed_delivery.clone();
        match failure {
            None => Ok(()),
            Some((topic, None)) => Err(Error::Unconfirmed { topic }),
            Some((topic, Some(cause))) => Err(self.context.failed(format!("write to topic {topic}"), cause)),
        }
    }
}
