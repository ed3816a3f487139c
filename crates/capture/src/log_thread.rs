//! The thread that turns pgoutput's messages into the log.
//!
//! `checkpoint.lsn` moves only at the end of a source transaction, or on a keepalive between two, and reaches the
//! publisher only after Kafka has committed it. Transactions are told apart by commit LSN alone: those below the
//! checkpoint are passed over, and one that was cut short is abandoned and sent again whole.
//!
//! PostgreSQL 14 decides once for each connection whether a table is published and under which name, and does not think
//! again when it is attached or detached. So the thread leaves a stream that may have decided by older partitions than
//! the log knows of, and goes on with a new one. The changes up to there are made good by the doubt that it has written.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};
use walrace_distribution::{Checkpoint, Commit, LogWriter};
use walrace_event::{Body, Cell, ChangeEncoder, Header, Lsn, Op, Position, Sequence, TableId, TableName, Timestamp};
use walrace_metrics::ServiceMetrics;
use walrace_postgres::Server;
use walrace_postgres::pgoutput::{self, Message, OldTuple, Relation, Tuple};
use walrace_postgres::replication::Frame;

use crate::baseline::{Baseline, Update};
use crate::error::in_time;
use crate::lookups::Lookups;
use crate::poller::{MESSAGE_PREFIX, Poller};
use crate::probe::row_digest;
use crate::stream::Arrival;
use crate::{Error, catalog};

/// In a backlog, a Kafka transaction commits at the first source commit past either of these.
const BATCH_BYTES: usize = 8 << 20;
const BATCH_TIME: Duration = Duration::from_millis(250);
/// Past either of these it commits inside a source transaction, well before the broker would time it out.
const SPLIT_BYTES: usize = 64 << 20;
const SPLIT_TIME: Duration = Duration::from_secs(10);

/// How long to wait for more of a backlog before taking the stream for dry.
const BACKLOG_GRACE: Duration = Duration::from_millis(80);
const IDLE_TICK: Duration = Duration::from_millis(500);
/// Heartbeats come this often while only unpublished WAL is written, so that the slot lets it go.
const ADVANCE_EVERY: Duration = Duration::from_secs(1);
/// And this often otherwise, which keeps idle subscribers ahead of the topic's retention.
const HEARTBEAT_EVERY: Duration = Duration::from_secs(10);

/// What the thread shares with the rest of the session.
pub(crate) struct Links {
    pub(crate) publisher: Server,
    pub(crate) version: u32,
    pub(crate) poller: Arc<Poller>,
    /// A committed position at or near the end of the log.
    pub(crate) committed: watch::Sender<Option<Position>>,
    pub(crate) meters: ServiceMetrics,
}

pub(crate) struct LogThread {
    writer: LogWriter,
    checkpoint: Checkpoint,
    baseline: Baseline,
    links: Links,
    runtime: Handle,
    /// How far the present stream may acknowledge.
    durable: watch::Sender<Lsn>,
    /// The present stream may be wrong about a partition.
    is_outdated: bool,
    lookups: Lookups,
    relations: HashMap<TableId, Streamed>,
    /// The table of the last relation message, until a change follows.
    announced: Option<TableId>,
    transaction: Transaction,
    batch: Option<Batch>,
    last_commit: Instant,
}

enum Transaction {
    None,
    /// It is in the log already.
    Repeated,
    Open {
        header: Header,
        has_rows: bool,
    },
}

/// What the open Kafka transaction holds.
struct Batch {
    began: Instant,
    bytes: usize,
    rows: [u64; 3],
    transactions: u64,
}

struct Streamed {
    relation: Relation,
    /// Made when the first row comes, since a relation seen in a repeated transaction may be out of date by then.
    encoder: Option<ChangeEncoder>,
    /// The last transaction that changed its rows.
    writer: Option<u32>,
    /// It has a new partition, whose first row the baseline is following.
    watches_rows: bool,
    /// It inherits from a table, which can gain an ancestor with no relation message for this one.
    inherits: bool,
}

impl Streamed {
    fn new(relation: Relation) -> Self {
        Self { relation, encoder: None, writer: None, watches_rows: false, inherits: false }
    }
}

impl LogThread {
    pub(crate) fn new(writer: LogWriter, checkpoint: Checkpoint, baseline: Baseline, links: Links) -> Self {
        Self {
            lookups: Lookups::new(links.publisher.clone(), links.poller.publication().to_owned()),
            writer,
            checkpoint,
            baseline,
            links,
            runtime: Handle::current(),
            durable: watch::Sender::default(),
            is_outdated: false,
            relations: HashMap::default(),
            announced: None,
            transaction: Transaction::None,
            batch: None,
            last_commit: Instant::now(),
        }
    }

    /// Runs until `arrivals` is closed, or returns itself to be run again on a stream that begins at its `lsn`.
    pub(crate) fn run(
        mut self,
        mut arrivals: mpsc::Receiver<Arrival>,
        durable: watch::Sender<Lsn>,
    ) -> Result<Option<Self>, Error> {
        self.durable = durable;
        if self.checkpoint.open {
            tracing::info!("abandoning a transaction that was cut short; it will be sent again whole");
            self.write_alone(&Body::Abandon)?;
        }
        self.writer.put_database(self.links.publisher.database())?;
        self.write_alone(&Body::Heartbeat)?;
        self.commit()?;
        let mut behind = false;
        loop {
            let wait = match &self.batch {
                Some(_) if self.between_transactions() && behind => BACKLOG_GRACE,
                Some(_) if self.between_transactions() => Duration::ZERO,
                _ => IDLE_TICK,
            };
            let arrival = match arrivals.try_recv() {
                Ok(arrival) => Ok(Some(arrival)),
                Err(_) if wait.is_zero() => Err(()),
                Err(_) => {
                    self.runtime.block_on(async { tokio::time::timeout(wait, arrivals.recv()).await }).map_err(drop)
                }
            };
            match arrival {
                Ok(Some(arrival)) => {
                    behind = arrival.behind;
                    for frame in arrival.frames.iter() {
                        self.take(&frame)?;
                        if self.is_outdated && !matches!(self.transaction, Transaction::Open { .. }) {
                            return self.leave_stream().map(Some);
                        }
                    }
                    self.tend(false)?;
                }
                Ok(None) => return self.tend(true).map(|()| None),
                Err(()) => self.tend(true)?,
            }
        }
    }

    pub(crate) fn lsn(&self) -> Lsn {
        self.checkpoint.lsn
    }

    fn leave_stream(mut self) -> Result<Self, Error> {
        self.transaction = Transaction::None;
        self.tend(true)?;
        Ok(Self { durable: watch::Sender::default(), is_outdated: false, ..self })
    }

    /// Commits or sends a heartbeat, if either is due.
    fn tend(&mut self, dry: bool) -> Result<(), Error> {
        let between = self.between_transactions();
        let due = match &self.batch {
            Some(batch) if between => dry || batch.began.elapsed() >= BATCH_TIME,
            Some(batch) => batch.bytes >= SPLIT_BYTES || batch.began.elapsed() >= SPLIT_TIME,
            None => {
                let advanced = self.checkpoint.lsn > *self.durable.borrow();
                between && self.last_commit.elapsed() >= if advanced { ADVANCE_EVERY } else { HEARTBEAT_EVERY }
            }
        };
        if due && self.batch.is_none() {
            self.write_alone(&Body::Heartbeat)?;
        }
        if due { self.commit() } else { Ok(()) }
    }

    fn take(&mut self, frame: &Frame<'_>) -> Result<(), Error> {
        let message = match *frame {
            Frame::Data { message, .. } => pgoutput::parse(message)?,
            Frame::Keepalive { wal_end } => {
                if self.between_transactions() {
                    self.checkpoint.lsn = self.checkpoint.lsn.max(wal_end);
                }
                return Ok(());
            }
        };
        match message {
            Message::Relation(relation) => self.announce(relation),
            Message::Begin { commit_lsn, commit_time, xid } => self.begin(commit_lsn, commit_time, xid)?,
            Message::Commit { end_lsn } => self.end(end_lsn)?,
            _ if matches!(self.transaction, Transaction::Repeated) => self.announced = None,
            Message::Insert { relation, new } => self.change(relation, Op::Insert, None, Some(new))?,
            Message::Update { relation, old, new } => self.change(relation, Op::Update, old, Some(new))?,
            Message::Delete { relation, old } => self.change(relation, Op::Delete, Some(old), None)?,
            Message::Truncate { relations } => self.truncate(&relations)?,
            Message::Logical { transactional: true, prefix, content } if prefix == MESSAGE_PREFIX.as_bytes() => {
                self.take_poll(content)?
            }
            Message::Logical { .. } | Message::Ignored => {}
        }
        Ok(())
    }

    fn announce(&mut self, relation: Relation) {
        let id = relation.id;
        self.announced = Some(id);
        self.baseline.observe_name(id);
        self.relations.insert(id, Streamed::new(relation));
        if matches!(self.transaction, Transaction::Repeated) {
            self.follow_schema(id);
        }
    }

    /// Version 14 sends no relation message when a schema is renamed, so an older one must not pass for news.
    fn follow_schema(&mut self, table: TableId) {
        if let Some((streamed, schema)) = self.relations.get_mut(&table).zip(self.baseline.schema_of(table)) {
            schema.clone_into(&mut streamed.relation.schema);
        }
    }

    fn begin(&mut self, lsn: Lsn, commit_time: Timestamp, xid: u32) -> Result<(), Error> {
        if !self.between_transactions() {
            return Err(Error::Protocol("a transaction began inside another"));
        }
        self.transaction = match lsn < self.checkpoint.lsn {
            true => Transaction::Repeated,
            false => Transaction::Open { header: self.header(lsn, xid, commit_time), has_rows: false },
        };
        self.is_outdated |= lsn < self.checkpoint.lsn && self.links.version < 15 && self.baseline.has_partitions();
        Ok(())
    }

    fn end(&mut self, end_lsn: Lsn) -> Result<(), Error> {
        let Transaction::Open { header, has_rows } = std::mem::replace(&mut self.transaction, Transaction::None) else {
            return Ok(());
        };
        self.writer.end_transaction()?;
        // What a transaction taught us is stored only with its end, so that sending it again teaches the same.
        for (table, known) in self.baseline.take_changed() {
            self.writer.put_table(table, known.as_ref())?;
            self.batch.get_or_insert_with(Batch::new);
        }
        (self.checkpoint.lsn, self.checkpoint.time) = (end_lsn, header.commit_time);
        self.checkpoint.last_commit = Some(Commit { lsn: header.lsn, time: header.commit_time });
        self.checkpoint.catalog_horizon = self.baseline.horizon();
        self.checkpoint.catalog_counts = self.baseline.expected_counts();
        let Some(batch) = &mut self.batch else { return Ok(()) };
        batch.transactions += u64::from(has_rows);
        if batch.bytes >= BATCH_BYTES || batch.began.elapsed() >= BATCH_TIME { self.commit() } else { Ok(()) }
    }

    fn change(
        &mut self,
        table: TableId,
        op: Op,
        old: Option<OldTuple<'_>>,
        new: Option<Tuple<'_>>,
    ) -> Result<(), Error> {
        if !self.introduce(table)? {
            self.announced = None;
            return Ok(());
        }
        let Transaction::Open { header, has_rows } = &mut self.transaction else { return Err(OUTSIDE) };
        let Some(Streamed { relation, encoder: Some(encoder), writer, watches_rows, .. }) =
            self.relations.get_mut(&table)
        else {
            unreachable!("it was introduced")
        };
        let relation = &*relation;
        let digest = |tuple: Tuple<'_>| row_digest(relation, tuple.cells());
        if writer.replace(header.xid) != Some(header.xid) {
            self.baseline.observe_write(table, header.xid);
            *watches_rows = self.baseline.watches_rows_of(table);
        }
        if *watches_rows {
            // An update has no old tuple if its key is the same.
            let before = old.map(|old| old.tuple).or(new.filter(|_| op == Op::Update));
            self.baseline.observe_row(table, header.xid, before.map(digest), new.map(digest));
        }
        // Before the first change that a partition makes under its root's name, pgoutput announces the partition.
        if let Some(leaf) = self.announced.take().filter(|leaf| *leaf != table) {
            self.baseline.observe_leaf(table, leaf, header.xid, new.map(digest));
            *watches_rows = self.baseline.watches_rows_of(table);
        }
        if old.iter().map(|old| old.tuple).chain(new).any(|tuple| tuple.len() != relation.columns.len()) {
            return Err(Error::Protocol("a row has other columns than its table"));
        }
        // A key tuple says NULL for the columns outside the key, which is not their value.
        let before = old.map(|OldTuple { key_only, tuple }| {
            tuple.cells().zip(&relation.columns).map(move |(value, column)| match value {
                _ if key_only && !column.key => Cell::Absent,
                Cell::Unchanged => Cell::Absent,
                known => known,
            })
        });
        let after = new.map(|tuple| tuple.cells());
        let invalid = |error| {
            let Relation { schema, name, .. } = relation;
            let problem = format!("in {schema}.{name}, in the transaction that committed at {}, {error}", header.lsn);
            Error::unfit(problem, "mend the row on the publisher, then `walrace reset` the publication")
        };
        let size = self.writer.append(*header, |out| encoder.encode(out, op, before, after).map_err(invalid))?;
        let batch = self.batch.get_or_insert_with(Batch::new);
        batch.bytes += size;
        batch.rows[op as usize] += 1;
        *has_rows = true;
        Ok(())
    }

    fn truncate(&mut self, relations: &[TableId]) -> Result<(), Error> {
        self.announced = None;
        let Transaction::Open { header, .. } = self.transaction else { return Err(OUTSIDE) };
        let mut tables = Vec::new();
        for &id in relations {
            if self.introduce(id)? {
                self.baseline.observe_truncate(id, header.xid);
                let Relation { schema, name, .. } = &self.relations[&id].relation;
                tables.push(TableName { id, schema: schema.clone(), name: name.clone() });
            }
        }
        if tables.is_empty() { Ok(()) } else { self.write(&Body::Truncate(tables)) }
    }

    fn take_poll(&mut self, content: &[u8]) -> Result<(), Error> {
        let Some(poll) = self.links.poller.arrived(content) else { return Ok(()) };
        let Update { records, stale, repartitioned } = self.baseline.compare(&poll.reading, &poll.probes);
        self.is_outdated |= repartitioned && self.links.version < 15;
        if stale {
            self.links.poller.insist();
        }
        for record in &records {
            if let Body::Definition(table) = record {
                self.follow_schema(table.id);
            }
            self.write(record)?;
        }
        if !records.is_empty() {
            self.relations.values_mut().for_each(|streamed| streamed.encoder = None);
            self.lookups.forget();
        }
        let captured = Timestamp::now();
        if let Transaction::Open { header, .. } = &self.transaction
            && !poll.tracers.is_empty()
        {
            self.links.meters.tracer_latency.set(captured.since(header.commit_time).as_secs_f64());
        }
        poll.tracers.into_iter().try_for_each(|id| self.write(&Body::Tracer { id, captured }))
    }

    /// Makes sure that the log's definition of the table is the one that its rows have. False for a table to leave out.
    fn introduce(&mut self, table: TableId) -> Result<bool, Error> {
        let streamed = self.relations.get(&table).ok_or(Error::Protocol("a change came before its table"))?;
        let Transaction::Open { header, .. } = self.transaction else { return Err(OUTSIDE) };
        if streamed.encoder.is_some() && (!streamed.inherits || streamed.writer == Some(header.xid)) {
            return Ok(true);
        }
        if catalog::is_bookkeeping(&streamed.relation.schema) {
            return Ok(false);
        }
        let relation = streamed.relation.clone();
        let ancestors = self.lookups.ancestors(table, header.xid, self.baseline.horizon());
        let ancestors = self.runtime.block_on(in_time(ancestors))?;
        let mut records = Vec::from_iter(self.baseline.observe_ancestors(table, ancestors.as_deref(), header.xid));
        if !self.baseline.describes(&relation) {
            let present = self.runtime.block_on(in_time(self.lookups.table(table, header.xid)))?;
            records.extend(self.baseline.observe(&relation, &present, header.xid));
        }
        records.iter().try_for_each(|record| self.write(record))?;
        if !records.is_empty() {
            self.links.poller.insist();
        }
        let definition = self.baseline.table(table);
        let inherits = definition.facts.ancestors.iter().any(|ancestor| ancestor.columns.is_some());
        let encoder = Some(ChangeEncoder::new(definition));
        self.relations.insert(table, Streamed { encoder, inherits, ..Streamed::new(relation) });
        Ok(true)
    }

    fn write(&mut self, body: &Body) -> Result<(), Error> {
        let Transaction::Open { header, .. } = self.transaction else { return Err(OUTSIDE) };
        self.append(header, body)
    }

    /// Writes a record that is a transaction of its own.
    fn write_alone(&mut self, body: &Body) -> Result<(), Error> {
        // A stream can be silent because it is far behind, and the time must then not say otherwise.
        if self.links.poller.is_caught_up() {
            self.checkpoint.time = Timestamp::now();
        }
        self.append(self.header(self.checkpoint.lsn, 0, self.checkpoint.time), body)?;
        Ok(self.writer.end_transaction()?)
    }

    fn append(&mut self, header: Header, body: &Body) -> Result<(), Error> {
        self.batch.get_or_insert_with(Batch::new).bytes += self.writer.append(header, |out| {
            body.encode(out);
            Ok::<_, Error>(())
        })?;
        Ok(())
    }

    fn commit(&mut self) -> Result<(), Error> {
        if let Some(position) = self.writer.commit(&mut self.checkpoint)? {
            self.links.committed.send_replace(Some(position));
        }
        self.durable.send_replace(self.checkpoint.lsn);
        self.last_commit = Instant::now();
        let meters = &self.links.meters;
        if let Some(batch) = self.batch.take() {
            meters.count_batch(batch.rows, batch.transactions);
        }
        meters.set_position(Some(self.checkpoint.time));
        meters.lag.set(Timestamp::now().since(self.checkpoint.time).as_secs_f64());
        Ok(())
    }

    fn header(&self, lsn: Lsn, xid: u32, commit_time: Timestamp) -> Header {
        Header { last: false, generation: self.checkpoint.generation, sequence: Sequence(0), lsn, xid, commit_time }
    }

    fn between_transactions(&self) -> bool {
        matches!(self.transaction, Transaction::None)
    }
}

const OUTSIDE: Error = Error::Protocol("a change came outside a transaction");

impl Batch {
    fn new() -> Self {
        Self { began: Instant::now(), bytes: 0, rows: [0; 3], transactions: 0 }
    }
}
