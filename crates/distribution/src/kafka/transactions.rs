//! Writing in Kafka transactions. After a failed commit the outcome is unknown: drop the writer, fence anew, and read
//! what was stored to learn what happened.
//!
//! Each transaction also writes to the writer's state, a compacted topic, which says how far the writer has come.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use rdkafka::error::KafkaError;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer as _};

use super::client::{Context, Tracked, discard};
use super::cluster::Cluster;
use super::compacted::{Compacted, TAIL_HEADER, Tail};
use super::keyed::OpenFrom;
use super::producer::{Producer, RETRY_BACKOFF};
use crate::{Error, Latest};

const TIMEOUT: Duration = Duration::from_secs(30);
/// The broker answers a commit before it has written the markers. A transaction that begins sooner than this is often
/// turned away, and librdkafka then waits 20 ms.
const PAUSE_AFTER_COMMIT: Duration = Duration::from_millis(4);
/// A writer that was held up for longer may have been replaced, and must not take the id back from its successor.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

const LARGEST_OUTGOING: usize = 16 << 20;
/// The most that a broker allows by default.
const LONGEST_TRANSACTION: &str = "900000";
/// librdkafka's default for `batch.size`.
const BATCH_BYTES: usize = 1_000_000;
/// The most that Kafka's framing adds to a record, and to each of its headers.
const RECORD_FRAMING: usize = 40;
const HEADER_FRAMING: usize = 8;

/// The one holder of a transactional id. A transaction begins with its first record. Every method blocks.
pub struct Transactions {
    pub(super) producer: Producer,
    identity: Identity,
    pub(super) state: Compacted,
    began: Option<Instant>,
    ended: Instant,
    limit: Option<Duration>,
    spoiled: bool,
    /// The topics that take less than a full batch.
    small_topics: HashMap<String, BatchBudget>,
    largest_record: usize,
}

/// All that it takes to make the same producer again.
pub(super) struct Identity {
    pub(super) cluster: Cluster,
    pub(super) id: String,
    pub(super) state_topic: String,
    /// The state's keys that commands append too. Writing one again could undo what has just been appended.
    pub(super) shared_keys: &'static [&'static str],
    pub(super) largest_message: usize,
    pub(super) settings: &'static [(&'static str, &'static str)],
}

/// Bytes for one topic between two flushes.
struct BatchBudget {
    most: usize,
    used: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Outgoing<'a> {
    /// It chooses the partition as Java's producer would. Records with no key share one partition.
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [(Cow<'static, str>, Option<Vec<u8>>)],
    pub partition: Option<i32>,
    pub timestamp: Option<i64>,
}

impl Transactions {
    /// Fences a writer that may send to any topic of the cluster, partitioned by key.
    pub fn for_keyed_topics(cluster: &Cluster, id: &str, state_topic: &str) -> Result<Self, Error> {
        let fenced = Self::fence(Identity {
            cluster: cluster.clone(),
            id: id.to_owned(),
            state_topic: state_topic.to_owned(),
            shared_keys: &[],
            largest_message: LARGEST_OUTGOING,
            settings: &[
                ("transaction.timeout.ms", LONGEST_TRANSACTION),
                ("partitioner", "murmur2"),
                // A record that is larger than the queue would wait for room for ever.
                ("queue.buffering.max.kbytes", "17408"),
            ],
        })?;
        let limit = cluster.kafka().property("transaction.timeout.ms").unwrap_or(LONGEST_TRANSACTION);
        Ok(Self { limit: limit.parse().ok().map(Duration::from_millis), ..fenced })
    }

    /// Shuts out every earlier holder, settles the transaction that it left open, and reads the state.
    pub(super) fn fence(identity: Identity) -> Result<Self, Error> {
        let producer = identity.take(Context::default())?;
        let state = identity.cluster.read_compacted(&identity.state_topic, true)?;
        producer.context.reports().state_end = state.latest.extent.end;
        Ok(Self {
            producer,
            identity,
            state,
            began: None,
            ended: Instant::now(),
            limit: None,
            spoiled: false,
            small_topics: HashMap::new(),
            largest_record: 0,
        })
    }

    /// What was committed at the fence. It is out of date once a transaction has begun.
    pub fn state_at_fence(&self) -> &Latest {
        &self.state.latest
    }

    /// Keeps the topic's batches within its `max.message.bytes`. librdkafka has one size for the batches of all topics,
    /// and does not split one that is refused, so this is done by flushing.
    pub fn limit_batches(&mut self, topic: &str, largest_message: usize) {
        // Compression makes random bytes slightly larger, and the broker measures after it.
        let most = largest_message.saturating_sub(largest_message / 128 + 256);
        let batch = self.identity.cluster.kafka().property("batch.size").and_then(|size| size.parse().ok());
        if most < batch.unwrap_or(BATCH_BYTES) {
            self.small_topics.entry(topic.to_owned()).or_insert(BatchBudget { most, used: 0 }).most = most;
        }
    }

    /// The size of the largest record of the open transaction, in bytes.
    pub fn largest_record(&self) -> usize {
        self.largest_record
    }

    pub fn send(&mut self, topic: &str, record: Outgoing<'_>) -> Result<(), Error> {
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
        self.enqueue(topic, record, Tracked::KEYED)
    }

    /// Where the open transaction's records begin in a topic, once the broker has them all.
    pub fn open_from(&mut self, topic: &str) -> Result<OpenFrom, Error> {
        if self.began.is_none() {
            return Ok(OpenFrom::new());
        }
        self.flush()?;
        Ok(self.producer.context.reports().open_from.get(topic).cloned().unwrap_or_default())
    }

    /// Stores or removes a key of the state, with the next commit.
    pub fn put_state(&mut self, key: &str, value: Option<&[u8]>) -> Result<(), Error> {
        self.begin()?;
        self.enqueue_state(key, value, &self.state.tail.encode())
    }

    /// Succeeds only if the broker has acknowledged all that was sent.
    pub(super) fn flush(&mut self) -> Result<(), Error> {
        self.small_topics.values_mut().for_each(|budget| budget.used = 0);
        self.producer.flush(TIMEOUT).map_err(|error| self.explain(error))
    }

    /// If the client had to send the commit again, its first request may still be on its way, and would commit half of
    /// the next transaction. Only a new fence makes the broker refuse it.
    pub fn commit(&mut self) -> Result<(), Error> {
        self.flush()?;
        let asked = Instant::now();
        let committed = self.producer.client.commit_transaction(TIMEOUT);
        committed.map_err(|cause| self.producer.context.failed("commit a Kafka transaction", cause))?;
        (self.began, self.ended) = (None, Instant::now());
        match asked.elapsed() {
            took if !may_have_resent(took) => Ok(()),
            took if took < LONGEST_PAUSE => self.fence_again().inspect_err(|_| self.spoiled = true),
            _ => Err(Error::Resent).inspect_err(|_| self.spoiled = true),
        }
    }

    /// Does nothing outside a transaction.
    pub fn abort(&mut self) -> Result<(), Error> {
        if self.began.is_some() {
            let asked = Instant::now();
            let aborted = self.producer.client.abort_transaction(TIMEOUT);
            aborted.map_err(|cause| self.producer.context.failed("abort a Kafka transaction", cause))?;
            (self.began, self.ended) = (None, Instant::now());
            self.spoiled |= may_have_resent(asked.elapsed());
        }
        Ok(())
    }

    /// Whether it must be dropped, and the id fenced anew. A refused record leaves a hole in its partition's sequence,
    /// after which the broker takes no more from this producer, and a stray abort is as harmful as a stray commit.
    pub fn is_spoiled(&self) -> bool {
        self.spoiled || self.producer.check().is_err()
    }

    pub(super) fn begin(&mut self) -> Result<(), Error> {
        if self.began.is_some() {
            return Ok(());
        }
        let end = self.producer.context.reports().state_end;
        if self.state.is_due_for_rewrite(end) {
            self.rewrite_state()?;
        }
        self.begin_at_once()
    }

    fn begin_at_once(&mut self) -> Result<(), Error> {
        std::thread::sleep(PAUSE_AFTER_COMMIT.saturating_sub(self.ended.elapsed()));
        let begun = self.producer.client.begin_transaction();
        begun.map_err(|cause| self.producer.context.failed("begin a Kafka transaction", cause))?;
        (self.began, self.largest_record) = (Some(Instant::now()), 0);
        self.producer.context.reports().open_from.clear();
        Ok(())
    }

    /// Writes the state's keys again, in a transaction of their own, so that a reader needs nothing older.
    fn rewrite_state(&mut self) -> Result<(), Error> {
        let Identity { cluster, state_topic, shared_keys, largest_message, .. } = &self.identity;
        self.state.catch_up(cluster, state_topic)?;
        let room = self.small_topics.get(state_topic).map_or(*largest_message, |it| it.most).min(BATCH_BYTES);
        // A value that with its header would now be too large for the topic is not written again either.
        let stays = |key: &str, value: &[u8]| shared_keys.contains(&key) || key.len() + value.len() + 400 > room;
        let tail = self.state.tail_after_rewrite(stays);
        let state = std::mem::take(&mut self.state);
        let rewritten = self.write_again(&state.latest, &tail);
        self.state = state;
        rewritten.map(|()| self.state.tail = tail)
    }

    fn write_again(&mut self, state: &Latest, tail: &Tail) -> Result<(), Error> {
        let header = tail.encode();
        for (key, _, value) in state.iter().filter(|(key, ..)| !tail.keeps_in_place(key)) {
            if self.began.is_none() {
                self.begin_at_once()?;
            }
            self.enqueue_state(key, Some(value), &header)?;
        }
        if self.began.is_some() { self.commit() } else { Ok(()) }
    }

    fn enqueue_state(&mut self, key: &str, value: Option<&[u8]>, tail: &[u8]) -> Result<(), Error> {
        let headers = &[(TAIL_HEADER.into(), Some(tail.to_vec()))];
        let record = Outgoing { key: Some(key.as_bytes()), value, headers, ..Outgoing::default() };
        self.enqueue(&self.identity.state_topic.clone(), record, Tracked::STATE)
    }

    fn enqueue(&mut self, topic: &str, record: Outgoing<'_>, tag: usize) -> Result<(), Error> {
        let Outgoing { key, value, headers, partition, timestamp } = record;
        let parts =
            headers.iter().flat_map(|(name, value)| [Some(name.as_bytes()), value.as_deref()]).chain([key, value]);
        let size = RECORD_FRAMING + HEADER_FRAMING * headers.len() + parts.flatten().map(<[u8]>::len).sum::<usize>();
        self.largest_record = self.largest_record.max(size);
        if self.small_topics.get(topic).is_some_and(|it| it.used > 0 && it.used + size > it.most) {
            self.flush()?;
        }
        if let Some(budget) = self.small_topics.get_mut(topic) {
            budget.used += size;
        }
        let add = |all: OwnedHeaders, (key, value): &(Cow<'_, str>, Option<Vec<u8>>)| {
            all.insert(Header { key, value: value.as_ref() })
        };
        let headers = (!headers.is_empty()).then(|| headers.iter().fold(OwnedHeaders::new(), add));
        let record =
            BaseRecord { key, payload: value, headers, partition, timestamp, ..BaseRecord::with_opaque_to(topic, tag) };
        self.producer.enqueue(record).map_err(|error| self.explain(error))
    }

    /// Goes on under a new epoch, unless anyone else has written to the state since the commit.
    fn fence_again(&mut self) -> Result<(), Error> {
        tracing::debug!(id = self.identity.id, "fencing again, since a slow commit may have been sent twice");
        let renewed = self.identity.take(self.producer.context.clone())?;
        discard(std::mem::replace(&mut self.producer, renewed));
        let end = self.producer.context.reports().state_end;
        self.identity.cluster.scan(&self.identity.state_topic, end, true, |_, _| Err(Error::Resent)).map(drop)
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
}

impl Identity {
    fn take(&self, context: Context) -> Result<Producer, Error> {
        let kafka = self.cluster.kafka();
        let producer = kafka.transactional_producer(&self.id, self.largest_message, self.settings, context)?;
        producer.connect(&self.state_topic);
        let fenced = producer.client.init_transactions(TIMEOUT);
        fenced.map_err(|cause| producer.context.failed(format!("take the transactional id {}", self.id), cause))?;
        Ok(producer)
    }
}

/// librdkafka does not tell of a retry, but waits `retry.backoff.ms` before each, less a fifth at most.
fn may_have_resent(took: Duration) -> bool {
    took >= RETRY_BACKOFF * 3 / 4
}
