//! The writers of a publication's topics.

use std::time::Duration;

use rdkafka::producer::BaseRecord;
use walrace_event::Offset;

use super::client::{Kafka, REQUEST_TIMEOUT, Tracked};
use super::producer::Producer;
use super::transactions::Transactions;
use crate::error::Error;
use crate::store::{Appender, Latest, Writer};

const SNAPSHOT_FLUSH_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct LogTransactions {
    transactions: Transactions,
    topic: String,
    has_appended: bool,
}

pub(super) struct SnapshotAppender {
    producer: Producer,
    topic: String,
}

pub(super) struct ControlAppender {
    producer: Producer,
    topic: String,
}

impl LogTransactions {
    pub(super) fn new(transactions: Transactions, topic: &str) -> Self {
        Self { transactions, topic: topic.to_owned(), has_appended: false }
    }
}

impl Writer for LogTransactions {
    fn state_at_fence(&mut self) -> &mut Latest {
        &mut self.transactions.state.latest
    }

    fn expect_end(&mut self, end: Offset) {
        self.transactions.producer.context.reports().log_end = end;
    }

    fn append(&mut self, record: &[u8]) -> Result<(), Error> {
        self.transactions.begin()?;
        self.has_appended = true;
        self.transactions.producer.send(BaseRecord::with_opaque_to(&self.topic, Tracked::LOG).payload(record))
    }

    fn put_state(&mut self, key: &str, value: Option<&[u8]>) -> Result<(), Error> {
        self.transactions.put_state(key, value)
    }

    fn commit(&mut self, _: bool) -> Result<Option<Offset>, Error> {
        self.transactions.flush()?;
        if let Some(offset) = self.transactions.producer.context.reports().log_shrank {
            return Err(Error::Shrunk { topic: self.topic.clone(), offset });
        }
        self.transactions.commit()?;
        Ok(self.has_appended.then(|| self.transactions.producer.context.reports().log_end))
    }
}

impl SnapshotAppender {
    pub(super) fn new(kafka: &Kafka, topic: &str, largest_message: usize) -> Result<Self, Error> {
        Ok(Self { producer: kafka.producer(largest_message, &[("linger.ms", "5")])?, topic: topic.to_owned() })
    }
}

impl Appender for SnapshotAppender {
    fn append(&self, record: &[u8]) -> Result<(), Error> {
        self.producer.check()?;
        self.producer.send(BaseRecord::with_opaque_to(&self.topic, Tracked::NONE).payload(record))
    }

    fn flush(&self) -> Result<(), Error> {
        self.producer.flush(SNAPSHOT_FLUSH_TIMEOUT)
    }
}

impl ControlAppender {
    pub(super) fn new(kafka: &Kafka, topic: &str, largest_message: usize) -> Result<Self, Error> {
        // Every message is safe to repeat, and a producer without idempotence has no state that a fault could spoil.
        let settings = [("enable.idempotence", "false"), ("linger.ms", "0"), ("message.timeout.ms", "5000")];
        Ok(Self { producer: kafka.producer(largest_message, &settings)?, topic: topic.to_owned() })
    }
}

impl Appender for ControlAppender {
    /// Reports the failure of an earlier record, once.
    fn append(&self, record: &[u8]) -> Result<(), Error> {
        let record = BaseRecord::<str, _, _>::with_opaque_to(&self.topic, Tracked::NONE).partition(0).payload(record);
        if let Err((error, _)) = self.producer.client.send(record) {
            tracing::debug!("cannot write to topic {}: {error}", self.topic);
        }
        self.producer.check().inspect_err(|_| self.producer.context.reports().failed_delivery = None)
    }

    fn flush(&self) -> Result<(), Error> {
        self.producer.flush(REQUEST_TIMEOUT)
    }
}
