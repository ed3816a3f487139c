//! What lies ahead in the log that can explain a failed batch.
//!
//! DDL that the stream omits makes changes fail before capture's next reading of the catalog has found it. So after a
//! failure the driver asks for a reading, and reads ahead to it.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use walrace_event::{Body, Event, Lsn, OPERATIONS_IN_DOUBT, Sequence, Table, TableId};
use walrace_schema::SchemaUpdate;

use crate::diff::loosened;

#[derive(Default)]
pub struct Lookahead {
    /// The last doubt about each table, and its reason.
    doubts: HashMap<TableId, (Lsn, String)>,
    definitions: Vec<(Lsn, Arc<Table>)>,
    schemas: VecDeque<Bytes>,
    /// The transaction that last failed alone, and what has been tried for each of its tables.
    tried: (Lsn, HashMap<TableId, Tried>),
    /// What has been read explains failures of the records before this one.
    until: Sequence,
    /// The LSN of the last record that has been read.
    pub last_lsn: Lsn,
    /// The reading did not come.
    pub is_cut_short: bool,
}

/// One remedy can undo another, so each is used up. Otherwise a transaction could be tried for ever.
#[derive(Default)]
struct Tried {
    /// How often the subscriber's schema was loosened.
    admissions: u8,
    /// The transaction itself defines the table, with constraints that a reading later finds gone.
    is_outdated: bool,
    /// How many of the table's later definitions have had their turn.
    definitions: usize,
    /// One of them has brought new names of labels. A name that only a still later one has may be another label's.
    has_new_labels: bool,
}

impl Lookahead {
    pub fn starting_at(record: Sequence) -> Self {
        Self { until: record.next(), ..Self::default() }
    }

    pub fn covers(&self, record: Sequence) -> bool {
        record < self.until
    }

    /// `next` is the number of the record after it.
    pub fn note(&mut self, event: Event, next: Sequence) {
        (self.until, self.last_lsn) = (next, event.header.lsn);
        match event.body {
            Body::Doubt { table, reason } if reason != OPERATIONS_IN_DOUBT => {
                self.doubts.insert(table.id, (event.header.lsn, reason));
            }
            Body::Definition(table) => self.definitions.push((event.header.lsn, table)),
            Body::Fact { name, json } if name == SchemaUpdate::FACT => self.schemas.push_back(json),
            _ => {}
        }
    }

    /// Counts an attempt to loosen the subscriber's schema for the `failed` transaction. False once there have been too
    /// many.
    pub fn may_admit(&mut self, id: TableId, failed: Lsn) -> bool {
        let count = &mut self.tried(id, failed).admissions;
        *count = count.saturating_add(1);
        *count < u8::MAX
    }

    /// The JSON of the next update of the schema. Each is given once.
    pub fn take_schema(&mut self) -> Option<Bytes> {
        self.schemas.pop_front()
    }

    /// The reason of a doubt about the table at or after `since`. Each is given once.
    pub fn take_doubt(&mut self, table: TableId, since: Lsn) -> Option<String> {
        self.doubts.remove(&table).filter(|(lsn, _)| *lsn >= since).map(|(_, reason)| reason)
    }

    /// Whether the failed transaction defines the table more strictly than a later reading does. If so, `correct` loosens
    /// that definition from now on. True once for each table of a transaction.
    pub fn mark_outdated(&mut self, id: TableId, failed: Lsn) -> bool {
        let mut own = self.definitions.iter().filter(|(lsn, table)| table.id == id && *lsn == failed);
        own.any(|(lsn, table)| self.loosened(table, *lsn).is_some())
            && !std::mem::replace(&mut self.tried(id, failed).is_outdated, true)
    }

    /// A definition that comes with a change has the constraints of the last reading, which its transaction may have dropped.
    pub fn correct(&self, table: Arc<Table>, lsn: Lsn) -> Arc<Table> {
        let is_outdated = self.tried.0 == lsn && self.tried.1.get(&table.id).is_some_and(|it| it.is_outdated);
        is_outdated.then(|| self.loosened(&table, lsn)).flatten().unwrap_or(table)
    }

    /// The table's definitions after `since`.
    pub fn later(&self, id: TableId, since: Lsn) -> impl Iterator<Item = &Table> {
        self.definitions.iter().filter(move |(lsn, later)| later.id == id && *lsn > since).map(|(_, later)| &**later)
    }

    /// The table, loosened by its first definition after `since` that allows more.
    pub fn loosened(&self, table: &Table, since: Lsn) -> Option<Arc<Table>> {
        self.later(table.id, since).find_map(|later| loosened(table, later)).map(Arc::new)
    }

    /// The same, by a definition that has not been tried for the `failed` transaction.
    pub fn take_loosened(&mut self, table: &Table, since: Lsn, failed: Lsn) -> Option<Arc<Table>> {
        let &mut Tried { definitions, has_new_labels, .. } = self.tried(table.id, failed);
        let allows_more = |(at, later)| {
            let mut loose = loosened(table, later)?;
            if has_new_labels {
                loose.types.clone_from(&table.types);
            }
            (loose != *table).then_some((at, loose))
        };
        let (at, loose) = self.later(table.id, since).enumerate().skip(definitions).find_map(allows_more)?;
        let tried = self.tried(table.id, failed);
        let mut types = loose.types.iter().zip(&table.types);
        tried.has_new_labels |= types.any(|(new, old)| new.labels.iter().any(|name| !old.labels.contains(name)));
        tried.definitions = at + 1;
        Some(Arc::new(loose))
    }

    /// Whether the table has been given a later definition's labels for the `failed` transaction.
    pub fn has_given_labels(&self, id: TableId, failed: Lsn) -> bool {
        self.tried.0 == failed && self.tried.1.get(&id).is_some_and(|it| it.has_new_labels)
    }

    fn tried(&mut self, id: TableId, failed: Lsn) -> &mut Tried {
        if self.tried.0 != failed {
            self.tried = (failed, HashMap::default());
        }
        self.tried.1.entry(id).or_default()
    }
}
