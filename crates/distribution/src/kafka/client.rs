//! librdkafka clients, configured so that they neither lose records nor skip them.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rdkafka::admin::AdminClient;
use rdkafka::bindings::rd_kafka_t;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Message};
use walrace_event::Offset;
use walrace_login::Login;

use super::properties::{canonical, is_reserved};
use super::tokens::{Supply, Tokens};
use crate::Error;

/// How long one request to the cluster may take.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const FETCHED_AHEAD: usize = 4 << 20;
/// What librdkafka keeps for each record, beside the bytes that it counts.
const BYTES_PER_RECORD: usize = 200;

/// Tags for the records whose offsets a writer needs to know.
pub(super) struct Tracked;

impl Tracked {
    pub(super) const NONE: usize = 0;
    pub(super) const LOG: usize = 1;
    pub(super) const STATE: usize = 2;
    pub(super) const KEYED: usize = 3;
}

/// How to reach a Kafka cluster.
#[derive(Clone)]
pub struct Kafka {
    brokers: String,
    properties: Vec<(String, String)>,
    tokens: Option<Arc<Tokens>>,
}

/// One of the library's clients.
pub(super) struct Client<C> {
    /// First, so that it is dropped first.
    _supply: Option<Supply>,
    inner: C,
}

pub(super) trait Native: FromClientConfigAndContext<Context> {
    fn handle(&self) -> *mut rd_kafka_t;
}

impl Kafka {
    pub fn new(brokers: &str) -> Self {
        Self { brokers: brokers.to_owned(), properties: Vec::new(), tokens: None }
    }

    /// Logs in with tokens, over TLS unless the properties say `SASL_PLAINTEXT`. Call it after `set`.
    pub fn log_in(self, login: Login) -> Self {
        let protocol = self.property("security.protocol").filter(|it| it.eq_ignore_ascii_case("SASL_PLAINTEXT"));
        let settings = [("security.protocol", protocol.unwrap_or("SASL_SSL")), ("sasl.mechanisms", "OAUTHBEARER")];
        Self { tokens: Some(Tokens::new(login)), ..self.pinning(&settings) }
    }

    /// Adds a librdkafka setting, which overrides Walrace's own default for it.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let refuse = |reason| Err(Error::Property { name: name.to_owned(), reason });
        if is_reserved(name) {
            return refuse("Walrace's guarantees depend on its value".to_owned());
        }
        match ClientConfig::new().set(name, value).create_native_config() {
            Ok(_) => self.properties.push((canonical(name).to_owned(), value.to_owned())),
            // The error's own text would repeat the value, which may be a secret.
            Err(KafkaError::ClientConfig(_, reason, _, _)) => {
                return refuse(reason.replace(&format!("\"{value}\" "), ""));
            }
            Err(_) => return refuse("it holds a NUL character".to_owned()),
        }
        Ok(())
    }

    pub(super) fn property(&self, name: &str) -> Option<&str> {
        self.properties.iter().rev().find(|property| property.0 == name).map(|property| property.1.as_str())
    }

    /// A copy with settings that override the user's properties.
    pub(super) fn pinning(&self, settings: &[(&str, &str)]) -> Self {
        let mut pinned = self.clone();
        pinned.properties.extend(settings.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        pinned
    }

    pub(super) fn client<C: Native>(&self, settings: &[(&str, &str)], context: Context) -> Result<Client<C>, Error> {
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
            config.set(canonical(name), value);
        }
        config.set_log_level(RDKafkaLogLevel::Info);
        let inner: C = config
            .create_with_context(context.clone())
            .map_err(|cause| context.failed("set up a Kafka client", cause))?;
        let report = Box::new(move |error| context.reports().login_error = error);
        Ok(Client { _supply: self.tokens.as_ref().map(|tokens| tokens.supply(inner.handle(), report)), inner })
    }

    /// One that `follows` its topic beyond the end keeps that many bytes fetched.
    pub(super) fn consumer(
        &self,
        group: &str,
        follows: Option<usize>,
        context: Context,
    ) -> Result<Client<BaseConsumer<Context>>, Error> {
        let ahead = follows.unwrap_or(FETCHED_AHEAD);
        let [kilobytes, records] = [ahead >> 10, ahead / BYTES_PER_RECORD].map(|number| number.to_string());
        let settings = [
            // librdkafka reports the end of a topic only after a fetch has waited this long and found nothing.
            ("fetch.wait.max.ms", if follows.is_some() { "500" } else { "10" }),
            ("group.id", group),
            ("isolation.level", "read_committed"),
            ("auto.offset.reset", "error"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", "true"),
            ("check.crcs", "true"),
            // This bounds memory: the limit is on compressed bytes, and a whole fetch is decompressed at once.
            ("max.partition.fetch.bytes", "262144"),
            ("queued.max.messages.kbytes", &kilobytes),
            ("queued.min.messages", &records),
            ("fetch.queue.backoff.ms", "5"),
            ("fetch.error.backoff.ms", "100"),
        ];
        self.client(&settings, context)
    }
}

impl<C> Deref for Client<C> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.inner
    }
}

impl Native for BaseConsumer<Context> {
    fn handle(&self) -> *mut rd_kafka_t {
        self.client().native_ptr()
    }
}

impl Native for ThreadedProducer<Context> {
    fn handle(&self) -> *mut rd_kafka_t {
        self.client().native_ptr()
    }
}

impl Native for AdminClient<Context> {
    fn handle(&self) -> *mut rd_kafka_t {
        self.inner().native_ptr()
    }
}

/// Closing a client takes a tenth of a second, for which nobody needs to wait.
pub(super) fn discard(client: impl Send + 'static) {
    _ = std::thread::Builder::new().spawn(move || drop(client));
}

/// Collects the errors and delivery reports that librdkafka gives through callbacks.
#[derive(Clone, Default)]
pub(super) struct Context(Arc<Mutex<Reports>>);

#[derive(Default)]
pub(super) struct Reports {
    /// A failed call says only "timed out"; the reason, such as a refused password, comes separately.
    last_error: Option<String>,
    /// Why it has no token.
    login_error: Option<String>,
    /// The topic, and the cause unless the broker merely never confirmed the record.
    pub(super) failed_delivery: Option<(String, Option<KafkaError>)>,
    /// What comes after the last record of the log that the broker acknowledged.
    pub(super) log_end: Offset,
    /// The log's offsets went backwards from here.
    pub(super) log_shrank: Option<Offset>,
    /// What comes after the last record of the state topic that the broker acknowledged.
    pub(super) state_end: Offset,
    /// By topic and partition, the first keyed record of the open transaction.
    pub(super) open_from: HashMap<String, HashMap<i32, i64>>,
}

impl Context {
    pub(super) fn reports(&self) -> std::sync::MutexGuard<'_, Reports> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn failed(&self, action: impl Into<String>, cause: KafkaError) -> Error {
        let mut reports = self.reports();
        let hint = reports.login_error.clone().or(reports.last_error.take());
        Error::Kafka { action: action.into(), cause: Box::new(cause), hint }
    }
}

impl ClientContext for Context {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, "librdkafka: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::{AllBrokersDown, PartitionEOF};
        if !matches!(error.rdkafka_error_code(), Some(AllBrokersDown | PartitionEOF)) {
            tracing::debug!("librdkafka: {reason}");
            self.reports().last_error = Some(reason.to_owned());
        }
    }
}

impl ConsumerContext for Context {}

impl ProducerContext for Context {
    /// One of `Tracked`.
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, tag: usize) {
        let fail = |topic: &str, cause: Option<&KafkaError>| {
            self.reports().failed_delivery.get_or_insert_with(|| (topic.to_owned(), cause.cloned()));
        };
        match result {
            Err((error, message)) => fail(message.topic(), Some(error)),
            // When a batch fails and the next succeeds, librdkafka reports both as written, the first with no offsets.
            // But a leader that has no record of the producer yet accepts the second batch without the first.
            Ok(message) if message.offset() < 0 => fail(message.topic(), None),
            Ok(message) if tag == Tracked::STATE => self.reports().state_end = Offset(message.offset()).next(),
            Ok(message) if tag == Tracked::LOG => {
                let (mut reports, offset) = (self.reports(), Offset(message.offset()));
                if offset < reports.log_end {
                    reports.log_shrank = Some(reports.log_end);
                }
                reports.log_end = offset.next();
            }
            Ok(message) if tag == Tracked::KEYED => {
                let topics = &mut self.reports().open_from;
                match topics.get_mut(message.topic()) {
                    Some(partitions) => _ = partitions.entry(message.partition()).or_insert(message.offset()),
                    None => {
                        _ = topics.insert(message.topic().to_owned(), [(message.partition(), message.offset())].into())
                    }
                }
            }
            Ok(_) => {}
        }
    }
}
