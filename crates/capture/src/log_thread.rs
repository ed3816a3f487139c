//! The thread that turns pgoutput's messages into the log's records.
//!
//! Transactions are told apart by commit LSN alone: those below the checkpoint are passed over, and one that was cut
//! short is abandoned and sent again whole.
//!
//! PostgreSQL 14 decides once for each connection whether a table is published and under which name, even if the table
//! is attached or detached later. So when partitions have changed, the thread leaves its stream and goes on with a new
//! one. The doubt that it has written by then covers the changes that the old stream got wrong.

mod facts;
mod lookups;
mod output;
mod tables;

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};
use walrace_event::{Body, Header, Inflow, Lsn, Op, TableId, Timestamp};
use walrace_postgres::pgoutput::{self, Message};
use walrace_postgres::replication::Frame;

use self::facts::LoggedFacts;
pub(crate) use self::output::Output;
use self::tables::{StreamedChange, StreamedTables};
use crate::baseline::{Baseline, Update};
use crate::contents::MESSAGE_PREFIX;
use crate::poller::Poller;
use crate::stream::FrameBatch;
use crate::{Capture, Contents, Error, Origin};

/// How long to wait for more of a backlog before committing what has come.
const BACKLOG_GRACE: Duration = Duration::from_millis(80);
const IDLE_TICK: Duration = Duration::from_millis(500);

pub(crate) struct LogThread {
    output: Output,
    tables: StreamedTables,
    facts: LoggedFacts,
    poller: Arc<Poller>,
    runtime: Handle,
    contents: Contents,
    database: String,
    version: u32,
    /// The present stream may be wrong about a partition.
    needs_new_stream: bool,
    transaction: Transaction,
}

enum Transaction {
    None,
    /// It is in the log already.
    Repeated,
    Open {
        header: Header,
        has_rows: bool,
        is_left_out: bool,
    },
}

impl LogThread {
    pub(crate) fn new(
        output: Output,
        baseline: Baseline,
        poller: Arc<Poller>,
        capture: &Capture,
        version: u32,
    ) -> Self {
        Self {
            output,
            tables: StreamedTables::new(baseline, poller.clone(), capture),
            facts: LoggedFacts::default(),
            poller,
            runtime: Handle::current(),
            contents: capture.contents.clone(),
            database: capture.publisher.database().to_owned(),
            version,
            needs_new_stream: false,
            transaction: Transaction::None,
        }
    }

    /// Runs until `batches` is closed, or returns itself to be run again on a stream that begins at its `lsn`.
    pub(crate) fn run(
        mut self,
        mut batches: mpsc::Receiver<FrameBatch>,
        durable: watch::Sender<Lsn>,
    ) -> Result<Option<Self>, Error> {
        self.output.begin_stream(&self.database, durable)?;
        let mut behind = false;
        loop {
            let wait = match self.output.has_uncommitted() && self.between_transactions() {
                true if behind => BACKLOG_GRACE,
                true => Duration::ZERO,
                false => IDLE_TICK,
            };
            let received = match batches.try_recv() {
                Ok(batch) => Ok(Some(batch)),
                Err(_) if wait.is_zero() => Err(()),
                Err(_) => {
                    self.runtime.block_on(async { tokio::time::timeout(wait, batches.recv()).await }).map_err(drop)
                }
            };
            match received {
                Ok(Some(batch)) => {
                    behind = batch.behind;
                    for frame in batch.frames.iter() {
                        self.handle_frame(&frame)?;
                        if self.needs_new_stream && !matches!(self.transaction, Transaction::Open { .. }) {
                            return self.leave_stream().map(Some);
                        }
                    }
                    self.commit_if_due(false)?;
                }
                Ok(None) => return self.commit_if_due(true).map(|()| None),
                Err(()) => self.commit_if_due(true)?,
            }
        }
    }

    pub(crate) fn lsn(&self) -> Lsn {
        self.output.lsn()
    }

    fn leave_stream(mut self) -> Result<Self, Error> {
        (self.transaction, self.needs_new_stream) = (Transaction::None, false);
        self.commit_if_due(true)?;
        self.output.end_stream();
        Ok(self)
    }

    fn commit_if_due(&mut self, is_idle: bool) -> Result<(), Error> {
        if self.between_transactions() {
            self.output.repeat_definitions_if_due(&self.tables.baseline)?;
        }
        self.output.commit_if_due(self.between_transactions(), is_idle)
    }

    fn handle_frame(&mut self, frame: &Frame<'_>) -> Result<(), Error> {
        let (lsn, message) = match *frame {
            Frame::Data { lsn, message, .. } => (lsn, pgoutput::parse(message)?),
            Frame::Keepalive { wal_end } => {
                if self.between_transactions() {
                    self.output.advance_to(wal_end);
                }
                return Ok(());
            }
        };
        let is_repeated = matches!(self.transaction, Transaction::Repeated);
        match message {
            Message::Relation(relation) => self.tables.observe_relation(relation, is_repeated),
            Message::Begin { commit_lsn, commit_time, xid } => self.handle_begin(commit_lsn, commit_time, xid)?,
            Message::Commit { end_lsn } => self.handle_commit(end_lsn)?,
            _ if is_repeated => self.tables.forget_announcement(),
            Message::Insert { relation, new } => {
                self.handle_change(StreamedChange { lsn, table: relation, op: Op::Insert, old: None, new: Some(new) })?
            }
            Message::Update { relation, old, new } => {
                self.handle_change(StreamedChange { lsn, table: relation, op: Op::Update, old, new: Some(new) })?
            }
            Message::Delete { relation, old } => {
                self.handle_change(StreamedChange { lsn, table: relation, op: Op::Delete, old: Some(old), new: None })?
            }
            Message::Truncate { relations, restart_identity } => {
                self.handle_truncate(lsn, &relations, restart_identity)?
            }
            Message::Logical { transactional: true, prefix, content, .. } if prefix == MESSAGE_PREFIX.as_bytes() => {
                if content == Inflow::MESSAGE.1.as_bytes() {
                    self.handle_inflows()?
                } else {
                    self.handle_poll(content)?
                }
            }
            Message::Logical { transactional, lsn, prefix, content } => {
                self.handle_message(transactional, lsn, prefix, content)?
            }
            Message::Origin { lsn, name } => self.handle_origin(lsn, name),
            Message::Ignored => {}
        }
        Ok(())
    }

    fn handle_begin(&mut self, lsn: Lsn, commit_time: Timestamp, xid: u32) -> Result<(), Error> {
        if !self.between_transactions() {
            return Err(Error::protocol("a transaction began inside another"));
        }
        if lsn < self.output.lsn() {
            self.transaction = Transaction::Repeated;
            self.needs_new_stream |= self.version < 15 && self.tables.baseline.has_partitions();
        } else {
            self.transaction = Transaction::Open {
                header: Header::of_commit(lsn, xid, commit_time),
                has_rows: false,
                is_left_out: false,
            };
        }
        Ok(())
    }

    fn handle_origin(&mut self, lsn: Lsn, name: &[u8]) {
        if let Transaction::Open { is_left_out, .. } = &mut self.transaction {
            *is_left_out = self.contents.origin == Origin::None;
            self.output.set_origin(String::from_utf8_lossy(name).into_owned(), lsn);
        }
    }

    fn handle_message(&mut self, transactional: bool, end: Lsn, prefix: &[u8], content: &[u8]) -> Result<(), Error> {
        if !self.contents.takes_message(prefix) || self.is_left_out() {
            return Ok(());
        }
        let (prefix, content) = (String::from_utf8_lossy(prefix).into_owned(), content.to_vec().into());
        let message = Body::Message { prefix, content, transactional };
        match transactional {
            true => self.output.write(Header { change_lsn: end, ..self.header()? }, &message),
            false if !self.between_transactions() => Err(Error::protocol("a lone message came inside a transaction")),
            // It is in the log already.
            false if end <= self.output.lsn() => Ok(()),
            false => self.output.write_lone_message(end, &message),
        }
    }

    fn handle_commit(&mut self, end_lsn: Lsn) -> Result<(), Error> {
        match std::mem::replace(&mut self.transaction, Transaction::None) {
            Transaction::Open { header, has_rows, .. } => {
                self.output.end_transaction(header, end_lsn, has_rows, &mut self.tables.baseline)
            }
            Transaction::None | Transaction::Repeated => Ok(()),
        }
    }

    fn handle_change(&mut self, change: StreamedChange<'_>) -> Result<(), Error> {
        let (header, is_left_out) = (self.header()?, self.is_left_out());
        let is_written = self.tables.write_change(&mut self.output, header, change, is_left_out)?;
        if let Transaction::Open { has_rows, .. } = &mut self.transaction {
            *has_rows |= is_written;
        }
        Ok(())
    }

    fn handle_truncate(&mut self, change_lsn: Lsn, relations: &[TableId], restart_identity: bool) -> Result<(), Error> {
        let header = self.header()?;
        let tables = self.tables.observe_truncate(&mut self.output, header, relations)?;
        if tables.is_empty() || self.is_left_out() {
            return Ok(());
        }
        self.output.write(Header { change_lsn, ..header }, &Body::Truncate { tables, restart_identity })
    }

    fn handle_inflows(&mut self) -> Result<(), Error> {
        let header = self.header()?;
        self.tables.write_upstream(&mut self.output, header)
    }

    fn handle_poll(&mut self, content: &[u8]) -> Result<(), Error> {
        let Some(poll) = self.poller.arrived(content) else { return Ok(()) };
        let header = self.header()?;
        let Update { records, stale, repartitioned } =
            self.tables.compare(&poll.findings.reading, &poll.findings.probes, header.xid);
        let [schema, sequences] = self.facts.advance(&poll);
        self.needs_new_stream |= repartitioned && poll.findings.reading.server.overlooks_attach;
        if stale {
            self.poller.request_poll();
        }
        for record in schema.iter().chain(&records).chain(&sequences) {
            self.output.write(header, record)?;
        }
        if stale {
            // The reading was passed over for some table, so a doubt from before these tracers may be yet to come.
            poll.tracers.into_iter().for_each(|id| self.poller.trace(id));
            return Ok(());
        }
        let captured = Timestamp::now();
        poll.tracers.into_iter().try_for_each(|id| self.output.write(header, &Body::Tracer { id, captured }))
    }

    fn header(&self) -> Result<Header, Error> {
        match self.transaction {
            Transaction::Open { header, .. } => Ok(header),
            _ => Err(Error::protocol("a change came outside a transaction")),
        }
    }

    fn is_left_out(&self) -> bool {
        matches!(self.transaction, Transaction::Open { is_left_out: true, .. })
    }

    fn between_transactions(&self) -> bool {
        matches!(self.transaction, Transaction::None)
    }
}
