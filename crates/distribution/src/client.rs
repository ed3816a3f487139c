//! librdkafka clients, configured so that they neither lose records nor skip them.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::ProducerContext;
use rdkafka::{ClientConfig, ClientContext, Message};
use walrace_event::{Offset, Sequence};

use crate::Error;
use crate::producer::Producer;

/// How long one request to the cluster may take.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Settings on which a promise rests, whether Walrace sets them or relies on the default.
const RESERVED: [&str; 14] = [
    "acks",
    "request.required.acks",
    "allow.auto.create.topics",
    "auto.offset.reset",
    "delivery.report.only.error",
    "enable.auto.commit",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "isolation.level",
    "log.connection.close",
    "log_level",
    "message.max.bytes",
    "transactional.id",
];

/// How to reach a Kafka cluster.
#[derive(Clone)]
pub struct Kafka {
    brokers: String,
    properties: Vec<(String, String)>,
}

impl Kafka {
    pub fn new(brokers: &str) -> Self {
        Self { brokers: brokers.to_owned(), properties: Vec::new() }
    }

    /// Adds a librdkafka setting, which overrides Walrace's own default for it.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let refuse = |reason| Err(Error::Property { name: name.to_owned(), reason });
        if RESERVED.contains(&name) {
            return refuse("Walrace's guarantees depend on its value".to_owned());
        }
        match ClientConfig::new().set(name, value).create_native_config() {
            Ok(_) => self.properties.push((name.to_owned(), value.to_owned())),
            // The error's own text would repeat the value, which may be a secret.
            Err(KafkaError::ClientConfig(_, reason, _, _)) => {
                return refuse(reason.replace(&format!("\"{value}\" "), ""));
            }
            Err(_) => return refuse("it holds a NUL character".to_owned()),
        }
        Ok(())
    }

    pub(crate) fn property(&self, name: &str) -> Option<&str> {
        self.properties.iter().rev().find(|property| property.0 == name).map(|property| property.1.as_str())
    }

    pub(crate) fn client<C>(&self, settings: &[(&str, &str)], context: Context) -> Result<C, Error>
    where
        C: FromClientConfigAndContext<Context>,
    {
        let mut config = ClientConfig::new();
        let common = [
            ("bootstrap.servers", self.brokers.as_str()),
            ("client.id", "walrace"),
            ("allow.auto.create.topics", "false"),
            ("socket.keepalive.enable", "true"),
            ("socket.nagle.disable", "true"),
            // A client finds its dead connections one after another, and by default waits a minute on each.
            ("socket.timeout.ms", "20000"),
            ("reconnect.backoff.max.ms", "2000"),
            ("enable.metrics.push", "false"),
        ];
        let own = self.properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in common.into_iter().chain(settings.iter().copied()).chain(own) {
            config.set(name, value);
        }
        config.set_log_level(RDKafkaLogLevel::Info);
        config.create_with_context(context.clone()).map_err(|cause| context.failed("set up a Kafka client", cause))
    }

    pub(crate) fn consumer(
        &self,
        group: &str,
        follows: bool,
        context: Context,
    ) -> Result<BaseConsumer<Context>, Error> {
        let settings = [
            // The end of a topic shows only as a fetch that has waited in vain.
            ("fetch.wait.max.ms", if follows { "500" } else { "10" }),
            ("group.id", group),
            ("isolation.level", "read_committed"),
            ("auto.offset.reset", "error"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", "true"),
            ("check.crcs", "true"),
            // A fetch is counted in compressed bytes, and is unpacked whole.
            ("max.partition.fetch.bytes", "262144"),
            ("queued.max.messages.kbytes", "4096"),
            ("queued.min.messages", "20000"),
            ("fetch.queue.backoff.ms", "5"),
            ("fetch.error.backoff.ms", "100"),
        ];
        self.client(&settings, context)
    }

    /// A producer whose records and batches stay within `largest_message` bytes.
    pub(crate) fn producer(&self, largest_message: usize, extra: &[(&str, &str)]) -> Result<Producer, Error> {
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
        let context = Context::default();
        Ok(Producer { client: self.client(&[&settings, extra].concat(), context.clone())?, context })
    }
}

/// Closing a client takes a tenth of a second, for which nobody needs to wait.
pub(crate) fn discard(client: impl Send + 'static) {
    _ = std::thread::Builder::new().spawn(move || drop(client));
}

/// What librdkafka's own threads have to tell.
#[derive(Clone, Default)]
pub(crate) struct Context(Arc<Mutex<Reports>>);

#[derive(Default)]
pub(crate) struct Reports {
    /// A failed call says only "timed out"; the reason, such as a refused password, comes separately.
    last_complaint: Option<String>,
    pub(crate) failed_delivery: Option<(String, KafkaError)>,
    /// What comes after the last record of the log that the broker acknowledged.
    pub(crate) log_end: Option<(Offset, Sequence)>,
    /// The log's offsets went backwards from here.
    pub(crate) log_shrank: Option<Offset>,
    /// The connection that commits go over has broken.
    pub(crate) lost_coordinator: bool,
}

impl Context {
    pub(crate) fn reports(&self) -> std::sync::MutexGuard<'_, Reports> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn failed(&self, action: impl Into<String>, cause: KafkaError) -> Error {
        Error::Kafka { action: action.into(), cause: Box::new(cause), hint: self.reports().last_complaint.take() }
    }
}

impl ClientContext for Context {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, "librdkafka: {message}");
        if facility == "FAIL" && message.contains("TxnCoordinator") {
            self.reports().lost_coordinator = true;
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::{AllBrokersDown, PartitionEOF};
        if !matches!(error.rdkafka_error_code(), Some(AllBrokersDown | PartitionEOF)) {
            tracing::debug!("librdkafka: {reason}");
            self.reports().last_complaint = Some(reason.to_owned());
        }
    }
}

impl ConsumerContext for Context {}

impl ProducerContext for Context {
    /// For a record of the log, the sequence number after its own; otherwise zero.
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, next_sequence: usize) {
        match result {
            Err((error, message)) => {
                _ = self.reports().failed_delivery.get_or_insert_with(|| (message.topic().to_owned(), error.clone()))
            }
            // The broker gives no offset for a retry that it had already stored.
            Ok(message) if next_sequence > 0 && message.offset() >= 0 => {
                let (mut reports, offset) = (self.reports(), Offset(message.offset()));
                if let Some((end, _)) = reports.log_end.filter(|(end, _)| offset < *end) {
                    reports.log_shrank = Some(end);
                }
                reports.log_end = Some((offset.next(), Sequence(next_sequence as i64)));
            }
            Ok(_) => {}
        }
    }
}
