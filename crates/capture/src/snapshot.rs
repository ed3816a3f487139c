//! Serving snapshots.
//!
//! A snapshot holds exactly the transactions that committed below its LSN, and the log holds all the others at or after
//! its noted position. The order of the steps is what makes that so:
//!
//! 1. Read the catalog. A table that is a member now has all its later changes in the stream, except those of writers
//!    that are already open.
//! 2. Note a committed position of the log.
//! 3. Create a temporary slot, which waits for those writers and exports a snapshot.
//! 4. Lock the tables, and read the catalog again. A table that changed in between is left for another snapshot,
//!    because a rewrite makes it look empty to this one.

pub(crate) mod worker;

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use walrace_distribution::control::SnapshotRequest;
use walrace_distribution::{Backoff, Hop, SnapshotWriter, blocking, new_id};
use walrace_event::snapshot::{Begin, Body, SnapshotTable};
use walrace_event::{Position, Table, TableId};
use walrace_postgres::replication;

use self::worker::{Piece, Range, Refusal, Worker};
use crate::catalog::Published;
use crate::poller::Poller;
use crate::{Capture, Error};

/// Subscribers that start together ask within moments of each other, and can share a snapshot.
const GATHER: Duration = Duration::from_millis(50);
const CHUNK_BYTES: usize = 256 << 10;

pub(crate) struct Snapshots<'a> {
    pub(crate) capture: &'a Capture,
    pub(crate) poller: &'a Poller,
    pub(crate) meters: &'a Hop,
    pub(crate) largest_message: usize,
    pub(crate) noted: watch::Receiver<Option<Position>>,
}

impl Snapshots<'_> {
    pub(crate) async fn serve(mut self, mut queue: mpsc::Receiver<SnapshotRequest>) -> Result<Infallible, Error> {
        self.interrupt("capture started".to_owned()).await?;
        let (mut served, mut backoff) = (HashSet::new(), Backoff::default());
        loop {
            let Some(first) = queue.recv().await else { return std::future::pending().await };
            tokio::time::sleep(GATHER).await;
            let waiting = std::iter::once(first).chain(std::iter::from_fn(|| queue.try_recv().ok()));
            let requests: Vec<_> = waiting.filter(|request| served.insert(request.id)).collect();
            if requests.is_empty() {
                continue;
            }
            let began = Instant::now();
            if let Err(error) = self.take(&requests).await {
                tracing::warn!("a snapshot failed, and subscribers will ask again: {error}");
                self.meters.errors.inc();
                requests.iter().for_each(|request| _ = served.remove(&request.id));
                self.interrupt(format!("the last snapshot failed: {error}")).await?;
                tokio::time::sleep(backoff.after(began.elapsed())).await;
            }
        }
    }

    async fn interrupt(&self, reason: String) -> Result<(), Error> {
        let output = self.output()?;
        output.write(Body::Interrupted { reason }).await?;
        output.finish().await
    }

    async fn take(&mut self, requests: &[SnapshotRequest]) -> Result<(), Error> {
        let reading = self.poller.poll().await?;
        let asks = |request: &SnapshotRequest, id| request.tables.as_ref().is_none_or(|tables| tables.contains(id));
        let tables: Vec<_> =
            reading.tables.iter().filter(|(id, _)| requests.iter().any(|r| asks(r, id))).map(|t| t.1).collect();
        let copied = tables
            .iter()
            .filter(|table| requests.iter().any(|r| wants_rows(r, &table.table) && asks(r, &table.table.id)));
        let copied: Vec<&Published> = copied.map(|table| &***table).collect();

        let noted = self.noted.wait_for(Option::is_some).await.ok().and_then(|noted| *noted);
        let Some(log) = noted else { return std::future::pending().await };

        tracing::info!(
            tables = copied.len(),
            "taking a snapshot, which waits for the publisher's open transactions to end"
        );
        let mut exporter = replication::Client::connect(&self.capture.publisher, "walrace snapshot").await?;
        let exported = exporter.export_snapshot(&format!("walrace_snapshot_{:x}", new_id())).await?;
        let count = if copied.is_empty() { 0 } else { self.capture.snapshot.workers };
        let workers = try_join_all((0..count).map(|_| Worker::open(&self.capture.publisher, &exported.name))).await?;
        drop(exporter);

        let mut refused: HashMap<_, _> =
            try_join_all(workers.iter().map(|worker| worker.lock(&copied))).await?.into_iter().flatten().collect();
        let now = self.poller.poll().await?;
        for table in tables.iter().filter(|table| now.tables.get(&table.table.id) != Some(table)) {
            refused
                .insert(table.table.id, Refusal { reason: "it changed as the snapshot began".to_owned(), retry: true });
        }
        let copied: Vec<_> = copied.into_iter().filter(|table| !refused.contains_key(&table.table.id)).collect();
        let (ranges, estimates) = match workers.first() {
            Some(worker) => worker.divide(&copied).await?,
            None => Default::default(),
        };

        let output = self.output()?;
        let listing = tables.iter().map(|published| SnapshotTable {
            definition: published.table.clone(),
            estimated_rows: estimates.get(&published.table.id).copied().unwrap_or(0),
        });
        let requests = requests.iter().map(|request| request.id).collect();
        output.write(Body::Begin(Begin { requests, lsn: exported.lsn, log, tables: listing.collect() })).await?;
        // Only the tables that will be copied have an estimate. The others end here.
        for table in tables.iter().map(|published| published.table.id).filter(|id| !estimates.contains_key(id)) {
            let failed = |Refusal { reason, retry }| Body::TableFailed { table, reason, retry };
            output.write(refused.remove(&table).map_or(Body::TableEnd { table, rows: 0 }, failed)).await?;
        }
        let rows = self.copy(&workers, &ranges, &output).await?;
        output.finish().await?;
        tracing::info!(tables = copied.len(), rows, lsn = %exported.lsn, "snapshot written");
        Ok(())
    }

    /// Returns the number of rows.
    async fn copy(&self, workers: &[Worker], ranges: &[Range], output: &Output) -> Result<u64, Error> {
        let max_rate = self.capture.snapshot.max_rate;
        let chunk_bytes =
            max_rate.map_or(CHUNK_BYTES, |rate| CHUNK_BYTES.min(usize::try_from(rate / 4).unwrap_or(usize::MAX)));
        let (sender, mut pieces) = mpsc::channel(workers.len().max(1));
        let queue = Mutex::new(ranges.iter());
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let copying = try_join_all(workers.iter().map(|worker| worker.copy(&next, chunk_bytes, sender.clone())));
        drop(sender);

        let mut unfinished: HashMap<TableId, Tally> = HashMap::new();
        ranges.iter().for_each(|range| unfinished.entry(range.table).or_default().ranges += 1);
        let writing = async {
            let (mut total, mut not_before) = (0, Instant::now());
            while let Some((table, piece)) = pieces.recv().await {
                let Some(tally) = unfinished.get_mut(&table) else { continue };
                match piece {
                    Piece::Rows { data, rows, ends_range } => {
                        if let Some(rate) = max_rate {
                            tokio::time::sleep_until(not_before).await;
                            not_before = Instant::now() + Duration::from_secs_f64(data.len() as f64 / rate as f64);
                        }
                        output.write(Body::Rows { table, data }).await?;
                        self.meters.snapshot_rows.inc_by(rows);
                        total += rows;
                        tally.rows += rows;
                        tally.ranges -= usize::from(ends_range);
                        if tally.ranges == 0 {
                            output.write(Body::TableEnd { table, rows: tally.rows }).await?;
                        }
                    }
                    Piece::Failed(Refusal { reason, retry }) => {
                        unfinished.remove(&table);
                        output.write(Body::TableFailed { table, reason, retry }).await?;
                    }
                }
            }
            Ok(total)
        };
        Ok(tokio::try_join!(copying, writing)?.1)
    }

    fn output(&self) -> Result<Output, Error> {
        Ok(Output(Arc::new(Mutex::new(SnapshotWriter::new(&self.capture.distribution, self.largest_message)?))))
    }
}

fn wants_rows(request: &SnapshotRequest, table: &Table) -> bool {
    request
        .rows_of
        .as_ref()
        .is_none_or(|names| names.iter().any(|(schema, name)| (schema, name) == (&table.schema, &table.name)))
}

#[derive(Default)]
struct Tally {
    ranges: usize,
    rows: u64,
}

/// A snapshot's writer, called off the runtime's threads.
struct Output(Arc<Mutex<SnapshotWriter>>);

impl Output {
    async fn write(&self, body: Body) -> Result<(), Error> {
        let writer = self.0.clone();
        Ok(blocking(move || writer.lock().unwrap_or_else(PoisonError::into_inner).write(body)).await?)
    }

    async fn finish(self) -> Result<(), Error> {
        Ok(blocking(move || self.0.lock().unwrap_or_else(PoisonError::into_inner).flush()).await?)
    }
}
