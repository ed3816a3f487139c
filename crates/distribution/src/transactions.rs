//! Writing in Kafka transactions. After a failed commit the outcome is unknown: drop the writer, fence anew, and read
//! what was stored to learn what happened.

use std::time::{Duration, Instant};

use rdkafka::error::KafkaError;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer as _};

use crate::producer::Producer;
use crate::{Cluster, Error};

const TIMEOUT: Duration = Duration::from_secs(30);
/// The broker answers a commit before it has written the markers. A transaction that begins sooner than this is often
/// turned away, and librdkafka then waits 20 ms.
const REST: Duration = Duration::from_millis(4);

const LARGEST_OUTGOING: usize = 16 << 20;
/// The most that a broker allows by default.
const LONGEST_TRANSACTION: &str = "900000";

/// The one holder of a transactional id. A transaction begins with its first record. Every method blocks.
pub struct Transactions {
    pub(crate) producer: Producer,
    began: Option<Instant>,
    ended: Instant,
    limit: Option<Duration>,
}

#[derive(Clone, Copy, Default)]
pub struct Outgoing<'a> {
    /// It chooses the partition as Java's producer would. Records with no key share one partition.
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub header: Option<(&'a str, &'a [u8])>,
}

impl Transactions {
    /// For any topics of the cluster, of which `topic` is one that exists.
    pub fn for_keyed_topics(cluster: &Cluster, id: &str, topic: &str) -> Result<Self, Error> {
        let limit = cluster.kafka().property("transaction.timeout.ms").unwrap_or(LONGEST_TRANSACTION);
        let settings = [
            ("transactional.id", id),
            ("transaction.timeout.ms", limit),
            ("partitioner", "murmur2"),
            // A record that is larger than the queue would wait for room for ever.
            ("queue.buffering.max.kbytes", "17408"),
        ];
        let fenced = Self::fence(cluster.kafka().producer(LARGEST_OUTGOING, &settings)?, id, topic)?;
        Ok(Self { limit: limit.parse().ok().map(Duration::from_millis), ..fenced })
    }

    /// Shuts out every earlier holder and settles the transaction that it left open.
    pub(crate) fn fence(producer: Producer, id: &str, topic: &str) -> Result<Self, Error> {
        producer.connect(topic);
        let fenced = producer.client.init_transactions(TIMEOUT);
        fenced.map_err(|cause| producer.context.failed(format!("take the transactional id {id}"), cause))?;
        Ok(Self { producer, began: None, ended: Instant::now(), limit: None })
    }

    pub fn send(&mut self, topic: &str, Outgoing { key, value, header }: Outgoing<'_>) -> Result<(), Error> {
        self.begin()?;
        // Left to the broker's timeout, the transaction would be tried again for ever.
        if let Some((limit, _)) = self.limit.zip(self.began).filter(|(limit, began)| began.elapsed() > *limit * 9 / 10)
        {
            return Err(Error::Unfit {
                topic: topic.to_owned(),
                problem: format!("cannot be given one transaction's records within {} s", limit.as_secs()),
                remedy: "raise the property transaction.timeout.ms, and the brokers' transaction.max.timeout.ms".into(),
            });
        }
        let headers = header.map(|(key, value)| OwnedHeaders::new().insert(Header { key, value: Some(value) }));
        let record = BaseRecord { key, payload: value, headers, ..BaseRecord::with_opaque_to(topic, 0) };
        self.producer.enqueue(record).map_err(|error| self.explain(error))
    }

    /// Succeeds only if the broker has acknowledged all that was sent.
    pub(crate) fn flush(&self) -> Result<(), Error> {
        self.producer.flush(TIMEOUT).map_err(|error| self.explain(error))
    }

    /// A commit that the client had to send again succeeds, and is reported as failed all the same. Its first request may
    /// still be on its way, and would commit half of the next transaction. Only a new fence makes the broker refuse it.
    pub fn commit(&mut self) -> Result<(), Error> {
        self.flush()?;
        self.producer.context.reports().lost_coordinator = false;
        let committed = self.producer.client.commit_transaction(TIMEOUT);
        committed.map_err(|cause| self.producer.context.failed("commit a Kafka transaction", cause))?;
        (self.began, self.ended) = (None, Instant::now());
        self.producer.client.poll(Duration::ZERO);
        if self.producer.context.reports().lost_coordinator { Err(Error::Resent) } else { Ok(()) }
    }

    /// Does nothing outside a transaction.
    pub fn abort(&mut self) -> Result<(), Error> {
        if self.began.is_some() {
            let aborted = self.producer.client.abort_transaction(TIMEOUT);
            aborted.map_err(|cause| self.producer.context.failed("abort a Kafka transaction", cause))?;
            (self.began, self.ended) = (None, Instant::now());
        }
        Ok(())
    }

    /// When one record is refused the others are purged, and theirs may be the only reports. The client gives the first
    /// cause to any call that a failed transaction rules out, and beginning one inside another changes nothing.
    fn explain(&self, error: Error) -> Error {
        match self.began.map(|_| self.producer.client.begin_transaction()) {
            Some(Err(KafkaError::Transaction(cause))) if cause.txn_requires_abort() => {
                self.producer.context.failed("write to Kafka", KafkaError::Transaction(cause))
            }
            _ => error,
        }
    }

    /// A refused record leaves a hole in its partition's sequence, after which the broker takes no more from this producer.
    pub fn is_spoiled(&self) -> bool {
        self.producer.check().is_err()
    }

    pub(crate) fn begin(&mut self) -> Result<(), Error> {
        if self.began.is_none() {
            std::thread::sleep(REST.saturating_sub(self.ended.elapsed()));
            let begun = self.producer.client.begin_transaction();
            begun.map_err(|cause| self.producer.context.failed("begin a Kafka transaction", cause))?;
            self.began = Some(Instant::now());
        }
        Ok(())
    }
}
