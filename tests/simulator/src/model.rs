//! What the publisher had at each place in the log, and the promises that a subscriber is held to.

use std::collections::{BTreeMap, BTreeSet};

use walrace_event::{Lsn, Sequence, TableId};

/// A key and a value, sorted. Only some tables enforce the key.
pub(crate) type Rows = Vec<[i64; 2]>;

/// What a subscriber's readers see.
#[derive(Clone, Default)]
pub(crate) struct Contents {
    pub(crate) tables: BTreeMap<TableId, Rows>,
    pub(crate) stages: BTreeMap<TableId, Rows>,
    /// For a stream: the LSN of each table's first snapshot, and the records that were passed on since.
    pub(crate) streams: BTreeMap<TableId, (Lsn, Vec<Sequence>)>,
}

#[derive(Clone, Default)]
pub(crate) struct Publisher {
    pub(crate) tables: BTreeMap<TableId, Rows>,
    /// Those that have changed with no change records, until capture has logged its doubt.
    pub(crate) unnoticed: BTreeSet<TableId>,
}

#[derive(Default)]
pub(crate) struct Model {
    /// By the record that follows each transaction.
    pub(crate) history: BTreeMap<Sequence, Publisher>,
    /// The records of each table's committed changes.
    pub(crate) changes: BTreeMap<TableId, Vec<(Lsn, Sequence)>>,
    pub(crate) tracers: BTreeMap<i64, Sequence>,
    /// The tables that someone else has written to on the subscriber. They count only at the end, after a resync.
    pub(crate) tampered: BTreeSet<TableId>,
    /// Whether anything has happened that may rightly stop the subscription.
    pub(crate) may_stop: bool,
    /// The positions at which every table was live.
    complete: BTreeSet<Sequence>,
    pub(crate) commits: u64,
    /// How often an extra writer, with changes of its own, saw rows that another had committed since it began.
    pub(crate) overlaps: u64,
    pub(crate) failure: Option<String>,
}

impl Model {
    /// Whole transactions, and nothing lost or twice: the `live` tables are as the publisher had them at the position.
    pub(crate) fn check_commit(
        &mut self,
        contents: &Contents,
        position: Option<Sequence>,
        live: &[TableId],
        has_tables: bool,
    ) {
        self.commits += 1;
        self.check_streams(contents, false);
        let Some(position) = position else { return };
        let Some(publisher) = self.history.get(&position) else {
            return self.fail(format!("the position {position} is inside a transaction"));
        };
        let is_checked = |id: &&TableId| has_tables && !publisher.unnoticed.contains(id) && !self.tampered.contains(id);
        if let Some(id) = live.iter().filter(is_checked).find(|id| contents.tables.get(id) != publisher.tables.get(id))
        {
            let (ours, theirs) = (contents.tables.get(id), publisher.tables.get(id));
            return self
                .fail(format!("at record {position}, table {id} is {ours:?}, and the publisher had {theirs:?}"));
        }
        if publisher.tables.keys().all(|id| live.contains(id)) {
            self.complete.insert(position);
        }
    }

    /// Success is proof: a tracer is answered only from past it, with every table live.
    pub(crate) fn check_answer(&mut self, tracer: i64, position: Option<Sequence>) {
        let is_past = |position: &Sequence| self.tracers.get(&tracer).is_some_and(|at| at < position);
        if !position.filter(is_past).is_some_and(|position| self.complete.contains(&position)) {
            self.fail(format!("a tracer was answered too soon, at {position:?}"));
        }
    }

    /// Call once the subscription says that it has caught up with a publisher that is at rest.
    pub(crate) fn check_end(&mut self, contents: &Contents, has_tables: bool) {
        let (_, publisher) = self.history.last_key_value().expect("the log has a first record");
        if has_tables && contents.tables != publisher.tables {
            self.fail(format!("at the end it has {:?}, and the publisher {:?}", contents.tables, publisher.tables));
        } else if !has_tables && contents.streams.keys().ne(publisher.tables.keys()) {
            self.fail("at the end, a table has no stream".to_owned());
        }
        self.check_streams(contents, true);
    }

    /// A stream has each change since its table's first snapshot, once and in order.
    fn check_streams(&mut self, contents: &Contents, is_end: bool) {
        for (id, (since, sent)) in &contents.streams {
            let logged = self.changes.get(id).into_iter().flatten();
            let due: Vec<_> = logged.filter(|(lsn, _)| lsn >= since).map(|(_, record)| *record).collect();
            if !due.starts_with(sent) || is_end && due.len() > sent.len() {
                self.fail(format!("the stream of table {id} has {sent:?}, and should have {due:?}"));
            }
        }
    }

    pub(crate) fn fail(&mut self, failure: String) {
        self.failure.get_or_insert(failure);
    }
}
