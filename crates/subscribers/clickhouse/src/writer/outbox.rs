//! Rows on their way to the recent changes. Each insert makes a part, so a table's rows are sent together.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;
use walrace_event::{Lsn, Problem, Timestamp, Value};
use walrace_plan::Stamp;

use crate::cell::{self, Dates};
use crate::layout::{Layout, Operation, recent_name};
use crate::server::Server;

const FULL: usize = 8 << 20;
const AT_ONCE: usize = 4;
/// A transaction that writes less than this is followed by a pause, so that the next has more in it.
const SMALL: usize = 1 << 20;
const INTERVAL: Duration = Duration::from_millis(250);
/// After a quiet time, so much of the pauses is forgiven.
const BURST: Duration = Duration::from_secs(2);

pub(crate) struct Outbox {
    pub(super) server: Server,
    /// By the id of the layout.
    rows: BTreeMap<String, Vec<u8>>,
    bytes: usize,
    /// Rows have been lost, so nothing may commit or be read until a rollback.
    failure: Option<Problem>,
    sent: usize,
    next_turn: Instant,
}

impl Outbox {
    pub(crate) fn new(server: &Server) -> Self {
        Self {
            server: server.clone(),
            rows: BTreeMap::new(),
            bytes: 0,
            failure: None,
            sent: 0,
            next_turn: Instant::now(),
        }
    }

    /// Call between transactions.
    pub(crate) async fn pace(&mut self) {
        if (1..SMALL).contains(&std::mem::take(&mut self.sent)) {
            self.next_turn = self.next_turn.max(Instant::now().checked_sub(BURST).unwrap_or(self.next_turn)) + INTERVAL;
            tokio::time::sleep_until(self.next_turn).await;
        }
    }

    pub(super) fn put(&mut self, layout: &Layout, cells: &[Vec<u8>], mark: (u64, Operation), stamp: Stamp) {
        self.add(layout, |out| put_row(out, layout, cells.iter().map(Vec::as_slice), mark, stamp));
    }

    pub(super) fn put_encoded(&mut self, layout: &Layout, row: &[u8]) {
        self.add(layout, |out| out.extend_from_slice(row));
    }

    pub(crate) fn put_truncate(&mut self, layout: &Layout, version: u64, stamp: Stamp) {
        self.put(layout, &vec![Vec::new(); layout.fields.len()], (version, Operation::Truncate), stamp);
    }

    /// For Walrace's own tables.
    pub(crate) fn put_values(&mut self, layout: &Layout, values: &[Value], version: u64, operation: Operation) {
        let mut cells = vec![Vec::new(); values.len()];
        for ((field, value), out) in layout.fields.iter().zip(values).zip(&mut cells) {
            cell::put(out, &field.kind, false, value, Dates::Narrow).expect("its columns hold any text or number");
        }
        self.put(layout, &cells, (version, operation), Stamp::of_snapshot(Lsn(0), Timestamp(0)));
    }

    pub(crate) async fn flush_if_full(&mut self) -> Result<(), Problem> {
        if self.bytes < FULL { Ok(()) } else { self.flush().await }
    }

    pub(crate) async fn flush(&mut self) -> Result<(), Problem> {
        self.sent += std::mem::take(&mut self.bytes);
        let (server, rows) = (&self.server, std::mem::take(&mut self.rows));
        let inserts =
            stream::iter(rows).map(|(id, rows)| async move { server.insert(&recent_name(&id), rows.into()).await });
        let sent = inserts.buffer_unordered(AT_ONCE).try_collect::<()>().await;
        self.failure = self.failure.take().or(sent.err());
        self.failure.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn discard(&mut self) {
        (self.rows, self.bytes, self.failure) = Default::default();
    }

    fn add(&mut self, layout: &Layout, write: impl FnOnce(&mut Vec<u8>)) {
        let out = match self.rows.get_mut(&layout.id) {
            Some(out) => out,
            None => self.rows.entry(layout.id.clone()).or_insert_with(|| header(layout)),
        };
        let before = out.len();
        write(out);
        self.bytes += out.len() - before;
    }
}

/// A field whose cell is empty gets a blank.
pub(super) fn put_row<'a>(
    out: &mut Vec<u8>,
    layout: &Layout,
    cells: impl Iterator<Item = &'a [u8]>,
    (version, operation): (u64, Operation),
    stamp: Stamp,
) {
    for (field, cell) in layout.fields.iter().zip(cells) {
        if cell.is_empty() { cell::put_blank(out, &field.kind, field.is_nullable) } else { out.extend_from_slice(cell) }
    }
    out.extend(version.to_le_bytes());
    out.push(operation as u8);
    if layout.storage.history {
        out.extend(stamp.lsn.0.to_le_bytes());
        out.extend(stamp.commit_time.0.to_le_bytes());
    }
}

fn header(layout: &Layout) -> Vec<u8> {
    let (mut out, columns) = (Vec::new(), layout.all_columns());
    cell::put_length(&mut out, columns.len());
    columns.iter().for_each(|column| cell::put_string(&mut out, column.stored.as_bytes()));
    columns.iter().for_each(|column| cell::put_string(&mut out, column.type_sql().as_bytes()));
    out
}
