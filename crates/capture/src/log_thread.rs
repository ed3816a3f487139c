//! The thread that turns pgoutput's messages into the log's records.
//!
//! Transactions are told apart by commit LSN alone: those below the checkpoint are passed over, and one that was cut
//! short is abandoned and sent again whole.
//!
//! PostgreSQL 14 decides once for each connection whether a table is published and under which name, even if it is
//! attached or detached later. So when partitions have changed, the thread leaves its stream and goes on with a new one.
//! The doubt that it has written by then covers the changes that the old stream got wrong.
//!
//! A transaction that is left out for its origin has changed the tables all the same. So the baseline sees all of it, and
//! only its changes, truncates and messages are kept from the log.

mod facts;
mod lookups;
mod output;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};
use walrace_event::{
    Action, Body, Cell, ChangeEncoder, Header, Inflow, Lsn, Op, Problem, Remedy, TableId, TableName, Timestamp,
    ValueError,
};
use walrace_postgres::pgoutput::{self, Message, OldTuple, Relation, Tuple};
use walrace_postgres::replication::Frame;

use self::facts::LoggedFacts;
use self::lookups::Lookups;
pub(crate) use self::output::Output;
use crate::baseline::{Baseline, FormerLabel, Update, doubt};
use crate::contents::MESSAGE_PREFIX;
use crate::error::with_timeout;
use crate::poller::Poller;
use crate::probe::row_digest;
use crate::stream::FrameBatch;
use crate::{Capture, Contents, Error, Origin, catalog};

/// How long to wait for more of a backlog before committing what has come.
const BACKLOG_GRACE: Duration = Duration::from_millis(80);
const IDLE_TICK: Duration = Duration::from_millis(500);

pub(crate) struct LogThread {
    output: Output,
    baseline: Baseline,
    facts: LoggedFacts,
    poller: Arc<Poller>,
    lookups: Lookups,
    runtime: Handle,
    contents: Contents,
    database: String,
    version: u32,
    /// The present stream may be wrong about a partition.
    needs_new_stream: bool,
    tables: HashMap<TableId, StreamedTable>,
    /// The table of the last relation message, until a change follows.
    announced: Option<TableId>,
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

struct StreamedTable {
    relation: Relation,
    /// Made when the first row comes, since a relation seen in a repeated transaction may be out of date by then.
    encoder: Option<ChangeEncoder>,
    /// The last transaction that changed its rows.
    writer: Option<u32>,
    /// It has a new partition, whose first row the baseline is following.
    watches_rows: bool,
    /// It inherits from a table, which can gain an ancestor with no relation message for this one.
    inherits: bool,
    /// What the last transaction's rows are still to be searched for.
    former_labels: Vec<FormerLabel>,
}

impl StreamedTable {
    fn new(relation: Relation) -> Self {
        Self { relation, encoder: None, writer: None, watches_rows: false, inherits: false, former_labels: Vec::new() }
    }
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
            baseline,
            facts: LoggedFacts::default(),
            lookups: Lookups::new(capture),
            poller,
            runtime: Handle::current(),
            contents: capture.contents.clone(),
            database: capture.publisher.database().to_owned(),
            version,
            needs_new_stream: false,
            tables: HashMap::default(),
            announced: None,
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
            self.output.repeat_definitions_if_due(&self.baseline)?;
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
        match message {
            Message::Relation(relation) => self.handle_relation(relation),
            Message::Begin { commit_lsn, commit_time, xid } => self.handle_begin(commit_lsn, commit_time, xid)?,
            Message::Commit { end_lsn } => self.handle_commit(end_lsn)?,
            _ if matches!(self.transaction, Transaction::Repeated) => self.announced = None,
            Message::Insert { relation, new } => self.handle_change(lsn, relation, Op::Insert, None, Some(new))?,
            Message::Update { relation, old, new } => self.handle_change(lsn, relation, Op::Update, old, Some(new))?,
            Message::Delete { relation, old } => self.handle_change(lsn, relation, Op::Delete, Some(old), None)?,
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

    fn handle_relation(&mut self, relation: Relation) {
        let id = relation.id;
        self.announced = Some(id);
        self.baseline.observe_name(id);
        self.tables.insert(id, StreamedTable::new(relation));
        if matches!(self.transaction, Transaction::Repeated) {
            self.follow_schema(id);
        }
    }

    /// Version 14 sends no relation message when a schema is renamed. The last one would seem to rename it back.
    fn follow_schema(&mut self, table: TableId) {
        if let Some((streamed, schema)) = self.tables.get_mut(&table).zip(self.baseline.schema_of(table)) {
            schema.clone_into(&mut streamed.relation.schema);
        }
    }

    fn handle_begin(&mut self, lsn: Lsn, commit_time: Timestamp, xid: u32) -> Result<(), Error> {
        if !self.between_transactions() {
            return Err(Error::protocol("a transaction began inside another"));
        }
        if lsn < self.output.lsn() {
            self.transaction = Transaction::Repeated;
            self.needs_new_stream |= self.version < 15 && self.baseline.has_partitions();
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
                self.output.end_transaction(header, end_lsn, has_rows, &mut self.baseline)
            }
            Transaction::None | Transaction::Repeated => Ok(()),
        }
    }

    fn handle_change(
        &mut self,
        change_lsn: Lsn,
        table: TableId,
        op: Op,
        old: Option<OldTuple<'_>>,
        new: Option<Tuple<'_>>,
    ) -> Result<(), Error> {
        let (header, announced, is_left_out) = (self.header()?, self.announced.take(), self.is_left_out());
        if !self.ensure_defined(header, table)? {
            return Ok(());
        }
        let Some(StreamedTable { relation, encoder: Some(encoder), writer, watches_rows, former_labels, .. }) =
            self.tables.get_mut(&table)
        else {
            unreachable!("it was defined")
        };
        let relation = &*relation;
        if old.iter().map(|old| old.tuple).chain(new).any(|tuple| tuple.len() != relation.columns.len()) {
            return Err(Error::protocol("a row has other columns than its table"));
        }
        if writer.replace(header.xid) != Some(header.xid) {
            self.baseline.observe_write(table, header.xid);
            *former_labels = self.baseline.former_labels(table, header.xid);
            *watches_rows = self.baseline.watches_rows_of(table);
        }
        let digest = |tuple: Tuple<'_>| row_digest(relation, tuple.cells());
        if *watches_rows {
            // An update has no old tuple if its key is the same.
            let before = old.map(|old| old.tuple).or(new.filter(|_| op == Op::Update));
            self.baseline.observe_row(table, header.xid, before.map(digest), new.map(digest));
        }
        // Before the first change that a partition makes under its root's name, pgoutput announces the partition.
        if let Some(leaf) = announced.filter(|leaf| *leaf != table) {
            self.baseline.observe_leaf(table, leaf, header.xid, new.map(digest));
            *watches_rows = self.baseline.watches_rows_of(table);
        }
        if is_left_out {
            return Ok(());
        }
        let mut rows = old.iter().map(|old| old.tuple).chain(new);
        if !former_labels.is_empty() && rows.any(|row| former_labels.iter().any(|it| it.may_be_in(relation, row))) {
            former_labels.clear();
            let reason = "an enum label in its columns was renamed while a transaction that wrote it was open";
            self.output.write(header, &doubt(self.baseline.table(table), reason))?;
        }
        let header = Header { change_lsn, ..header };
        // A key tuple says NULL for the columns outside the key, which is not their value.
        let before = old.map(|OldTuple { key_only, tuple }| {
            tuple.cells().zip(&relation.columns).map(move |(value, column)| match value {
                _ if key_only && !column.key => Cell::Absent,
                Cell::Unchanged => Cell::Absent,
                known => known,
            })
        });
        let after = new.map(|tuple| tuple.cells());
        let invalid = |error| invalid_value(error, relation, header, self.poller.publication());
        self.output.write_change(header, op, |out| encoder.encode(out, op, before, after).map_err(invalid))?;
        if let Transaction::Open { has_rows, .. } = &mut self.transaction {
            *has_rows = true;
        }
        Ok(())
    }

    fn handle_truncate(&mut self, change_lsn: Lsn, relations: &[TableId], restart_identity: bool) -> Result<(), Error> {
        self.announced = None;
        let (header, mut tables) = (self.header()?, Vec::new());
        for &id in relations {
            if self.ensure_defined(header, id)? {
                self.baseline.observe_truncate(id, header.xid);
                let Relation { schema, name, .. } = &self.tables[&id].relation;
                tables.push(TableName { id, schema: schema.clone(), name: name.clone() });
            }
        }
        if tables.is_empty() || self.is_left_out() {
            return Ok(());
        }
        self.output.write(Header { change_lsn, ..header }, &Body::Truncate { tables, restart_identity })
    }

    fn handle_inflows(&mut self) -> Result<(), Error> {
        let header = self.header()?;
        for (table, upstream) in self.runtime.block_on(with_timeout(self.lookups.upstream(header.xid)))? {
            if let Some(definition) = self.baseline.observe_upstream(table, upstream, header.xid) {
                self.output.write(header, &definition)?;
            }
        }
        Ok(())
    }

    fn handle_poll(&mut self, content: &[u8]) -> Result<(), Error> {
        let Some(poll) = self.poller.arrived(content) else { return Ok(()) };
        let header = self.header()?;
        let Update { records, stale, repartitioned } =
            self.baseline.compare(&poll.findings.reading, &poll.findings.probes);
        let [schema, sequences] = self.facts.advance(&poll);
        self.needs_new_stream |= repartitioned && self.version < 15;
        if stale {
            self.poller.request_poll();
        }
        for record in schema.iter().chain(&records).chain(&sequences) {
            if let Body::Definition(table) = record {
                self.follow_schema(table.id);
            }
            self.output.write(header, record)?;
        }
        if !records.is_empty() {
            self.tables.values_mut().for_each(|streamed| streamed.encoder = None);
            self.lookups.forget();
        }
        let captured = Timestamp::now();
        poll.tracers.into_iter().try_for_each(|id| self.output.write(header, &Body::Tracer { id, captured }))
    }

    /// Makes sure that the log's definition of the table is the one that its rows have. False for a table to leave out.
    fn ensure_defined(&mut self, header: Header, table: TableId) -> Result<bool, Error> {
        let streamed = self.tables.get(&table).ok_or_else(|| Error::protocol("a change came before its table"))?;
        if streamed.encoder.is_some() && (!streamed.inherits || streamed.writer == Some(header.xid)) {
            return Ok(true);
        }
        if catalog::is_bookkeeping(&streamed.relation.schema) {
            return Ok(false);
        }
        let relation = streamed.relation.clone();
        let ancestors = self.lookups.ancestors(table, header.xid, self.baseline.horizon());
        let ancestors = self.runtime.block_on(with_timeout(ancestors))?;
        let mut records = Vec::from_iter(self.baseline.observe_ancestors(table, ancestors.as_deref(), header.xid));
        if !self.baseline.describes(&relation) {
            let present = self.runtime.block_on(with_timeout(self.lookups.table(table, header.xid)))?;
            records.extend(self.baseline.observe(&relation, &present, header.xid));
        }
        // If the setting has changed, rows that were left out come now, and the log must say so before they can go round.
        if self.contents.origin == Origin::Any {
            let left_out = self.baseline.table(table).facts.left_out.iter().cloned().collect();
            records.extend(self.baseline.observe_upstream(table, left_out, header.xid));
        }
        records.iter().try_for_each(|record| self.output.write(header, record))?;
        if !records.is_empty() {
            self.poller.request_poll();
        }
        let definition = self.baseline.table(table);
        let inherits = definition.facts.ancestors.iter().any(|ancestor| ancestor.columns.is_some());
        let encoder = Some(ChangeEncoder::new(definition));
        self.tables.insert(table, StreamedTable { encoder, inherits, ..StreamedTable::new(relation) });
        Ok(true)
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

fn invalid_value(error: ValueError, relation: &Relation, header: Header, publication: &str) -> Error {
    let table = TableName { id: relation.id, schema: relation.schema.clone(), name: relation.name.clone() };
    let reset = Action::Reset { publication: publication.to_owned(), take_over: false };
    let mut problem = Problem::setup(format!("in {table}, {error}"), "correct the row on the publisher");
    (problem.table, problem.lsn, problem.commit_time) =
        (Some(table.to_string()), Some(header.lsn), Some(header.commit_time));
    problem.with_source(error).with_remedy(Remedy::new("then", reset)).into()
}
