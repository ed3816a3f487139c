//! Watching the catalog for what pgoutput does not report.
//!
//! A poll sees the present while the stream may be far in the past. So the poll is kept here under a random id, and a
//! transactional message with that id is committed on the publisher: the findings enter the log where the message
//! arrives. Any role can write such a message, which is why it carries nothing but the id. A crash loses the kept polls,
//! and the next session's first poll finds the same differences from the baseline.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use walrace_distribution::{ROUTINE_TRACER, new_id};
use walrace_postgres::Connection;

use crate::Error;
use crate::catalog::{self, Reading};
use crate::error::in_time;

pub(crate) const MESSAGE_PREFIX: &str = "walrace";

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
/// The pause is at least this many times as long as a poll, which bounds the load that a large catalog causes.
const PAUSE_PER_POLL: u32 = 50;
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
const TRACE_EVERY: Duration = Duration::from_secs(30);

pub(crate) struct Poller {
    publication: String,
    /// Held for a whole poll, so that messages commit in the order of their readings.
    turn: tokio::sync::Mutex<Turn>,
    shared: Mutex<Shared>,
    wake: Notify,
}

struct Turn {
    client: Connection,
    last: Option<Arc<Reading>>,
}

#[derive(Default)]
struct Shared {
    tracers: Vec<i64>,
    /// The next poll goes into the log even if it finds what the last one did.
    insist: bool,
    in_flight: HashMap<i64, Poll>,
    /// One has come through the stream.
    arrived: bool,
}

pub(crate) struct Poll {
    pub(crate) reading: Arc<Reading>,
    pub(crate) tracers: Vec<i64>,
}

impl Poller {
    pub(crate) async fn new(client: Connection, publication: &str) -> Result<Self, Error> {
        // The stream reads only flushed WAL, and a message has no need to wait for a standby.
        client.batch_execute("SET synchronous_commit = local; SET default_transaction_read_only = off").await?;
        let turn = tokio::sync::Mutex::new(Turn { client, last: None });
        Ok(Self { publication: publication.to_owned(), turn, shared: Mutex::default(), wake: Notify::new() })
    }

    pub(crate) async fn run(&self) -> Result<Infallible, Error> {
        let mut traced = Instant::now();
        loop {
            let began = Instant::now();
            if traced.elapsed() >= TRACE_EVERY {
                self.shared().tracers.push(ROUTINE_TRACER);
                traced = began;
            }
            self.poll().await?;
            let pause = (began.elapsed() * PAUSE_PER_POLL).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            _ = tokio::time::timeout(pause, self.wake.notified()).await;
        }
    }

    /// Reads the catalog. On return, whatever the reading shows is ordered in the stream before all later commits.
    pub(crate) async fn poll(&self) -> Result<Arc<Reading>, Error> {
        let mut turn = self.turn.lock().await;
        let (tracers, insist) = {
            let mut shared = self.shared();
            (std::mem::take(&mut shared.tracers), std::mem::take(&mut shared.insist))
        };
        let reading = catalog::read(&turn.client, &self.publication, turn.last.as_ref()).await?;
        let news = turn.last.as_ref().is_none_or(|last| last.tables != reading.tables);
        if news || insist || !tracers.is_empty() {
            let id = new_id();
            self.shared().in_flight.insert(id, Poll { reading: reading.clone(), tracers });
            let emit = format!("SELECT pg_logical_emit_message(true, '{MESSAGE_PREFIX}', '{id}')");
            in_time(turn.client.batch_execute(&emit)).await?;
        }
        turn.last = Some(reading.clone());
        Ok(reading)
    }

    pub(crate) fn publication(&self) -> &str {
        &self.publication
    }

    pub(crate) fn trace(&self, tracer: i64) {
        self.shared().tracers.push(tracer);
        self.wake.notify_one();
    }

    /// Asks for a poll soon, because the stream has shown a change.
    pub(crate) fn insist(&self) {
        self.shared().insist = true;
        self.wake.notify_one();
    }

    /// The poll that a message in the stream stands for, unless it is another capture's or an earlier session's.
    pub(crate) fn arrived(&self, content: &[u8]) -> Option<Poll> {
        let id = str::from_utf8(content).ok()?.parse().ok()?;
        let mut shared = self.shared();
        shared.in_flight.remove(&id).inspect(|_| shared.arrived = true)
    }

    /// Whether the stream has brought the newest poll, which routine tracers keep recent.
    pub(crate) fn is_caught_up(&self) -> bool {
        let shared = self.shared();
        shared.arrived && shared.in_flight.is_empty()
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
