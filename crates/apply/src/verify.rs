//! Comparing a subscriber with the publisher, at one place in the log, while both take writes.
//!
//! A snapshot is loaded through the mapping into temporary scratch tables on the subscriber. Once apply has passed the
//! snapshot, one transaction freezes a view of the subscriber, reads the position that this view has, replays the log
//! into the scratch tables up to exactly there, and compares. Apply never waits for it, and nothing is left behind.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, timeout};
use walrace_distribution::control::{Message, Sender, SnapshotRequest};
use walrace_distribution::new_id;
use walrace_event::snapshot::{self, Begin};
use walrace_event::{Body, Header, Lsn, Position, Sequence, TableId, TableName};

use crate::cursor::{Cursor, Limits};
use crate::feed::{Binding, Feed};
use crate::ledger::{Ledger, TableState};
use crate::plan::{Edit, Planner};
use crate::subscriber::{Place, Subscriber, TargetName};
use crate::write::{Care, Writer};
use crate::{Error, Subscription, copy};

const SAMPLES: usize = 5;
const ASK_AGAIN: Duration = Duration::from_secs(2);
/// How long capture or apply may show no progress.
const PATIENCE: Duration = Duration::from_mins(2);
/// Each scratch table holds a few locks, and a server has room for only some thousands.
const TABLES_AT_ONCE: usize = 200;

/// For a table that is altered or truncated while it is compared.
const ATTEMPTS: usize = 3;
const ALTERED: &str = "it was altered or truncated while being compared; run it again";

/// How a subscriber table differs from what it should hold.
#[derive(Debug, Default)]
pub struct Differences {
    pub missing: Difference,
    pub extra: Difference,
    /// The same key with other values. Without a key, such a row counts as missing and as extra.
    pub different: Difference,
}

#[derive(Debug, Default)]
pub struct Difference {
    pub rows: u64,
    /// Some of the keys, or of the whole rows where there is no key, as text.
    pub samples: Vec<String>,
}

/// The result for one target of one table.
#[derive(Debug)]
pub struct Verdict {
    pub source: TableName,
    pub target: String,
    /// The rows in the snapshot.
    pub rows: u64,
    /// Or why it could not be compared.
    pub outcome: Result<Differences, String>,
}

/// A table under comparison.
struct Subject {
    name: TableName,
    binding: Result<Binding, String>,
    rows: u64,
    loading: bool,
}

struct Verifier<'a> {
    subscription: &'a Subscription,
    db: Box<dyn Subscriber>,
    sender: Sender,
    subjects: BTreeMap<TableId, Subject>,
}

impl Differences {
    /// The engines' queries number the kinds in the order of the fields.
    pub(crate) fn of_kind(&mut self, kind: i32) -> &mut Difference {
        match kind {
            0 => &mut self.missing,
            1 => &mut self.extra,
            _ => &mut self.different,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.missing.rows + self.extra.rows + self.different.rows == 0
    }
}

impl Subscription {
    /// Needs capture and apply to be running. `progress` is told the rows read so far, and the rows expected.
    pub async fn verify(
        &self,
        tables: &[TableId],
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> Result<Vec<Verdict>, Error> {
        let mut verdicts = Vec::new();
        for tables in tables.chunks(TABLES_AT_ONCE) {
            let mut tables = tables.to_vec();
            for attempt in 1..=ATTEMPTS {
                let (db, sender) = (self.connect().await?, self.distribution.control_sender()?);
                let mut verifier = Verifier { subscription: self, db, sender, subjects: BTreeMap::new() };
                let begin = verifier.load(&tables, progress).await?;
                let mut found = verifier.compare(&begin).await?;
                let is_altered =
                    |verdict: &&Verdict| attempt < ATTEMPTS && verdict.outcome.as_ref().is_err_and(|it| it == ALTERED);
                tables = found.iter().filter(is_altered).map(|verdict| verdict.source.id).collect();
                found.retain(|verdict| !tables.contains(&verdict.source.id));
                verdicts.extend(found);
                if tables.is_empty() {
                    break;
                }
            }
        }
        Ok(verdicts)
    }
}

impl Verifier<'_> {
    async fn load(&mut self, tables: &[TableId], progress: &(dyn Fn(u64, u64) + Sync)) -> Result<Begin, Error> {
        let distribution = &self.subscription.distribution;
        let cursor = distribution.new_snapshot_cursor().await?;
        let request =
            Message::Snapshot(SnapshotRequest { id: cursor.request, tables: Some(tables.to_vec()), rows_of: None });
        self.sender.post(&request);
        let (mut reader, mut heard) = (distribution.read_snapshot(cursor), Instant::now());
        let (mut begun, mut rows, mut expected): (Option<Begin>, _, _) = (None, 0, 0);
        let mut hindrance = String::new();
        loop {
            if let Some(begin) = begun.take_if(|_| self.subjects.values().all(|subject| !subject.loading)) {
                return Ok(begin);
            }
            let Ok(delivery) = timeout(ASK_AGAIN, reader.next()).await else {
                if heard.elapsed() > PATIENCE {
                    return Err(Error::unfit(
                        format!("no snapshot comes{hindrance}"),
                        "start capture, and end any long transaction on the publisher",
                    ));
                }
                begun.is_none().then(|| self.sender.post(&request));
                continue;
            };
            for entry in delivery?.items {
                heard = Instant::now();
                match entry.body {
                    snapshot::Body::Begin(begin) => {
                        expected = self.open(&begin, tables).await?;
                        begun = Some(begin);
                    }
                    snapshot::Body::Rows { table, data } => rows += self.load_rows(table, data).await?,
                    snapshot::Body::TableEnd { table, .. } => {
                        _ = self.subjects.entry(table).and_modify(|subject| subject.loading = false)
                    }
                    snapshot::Body::TableFailed { table, reason, retry } => {
                        self.give_up(table, if retry { ALTERED.to_owned() } else { reason })
                    }
                    snapshot::Body::Interrupted { reason } if begun.is_some() => {
                        return Err(Error::unfit(format!("the snapshot was interrupted: {reason}"), "run it again"));
                    }
                    snapshot::Body::Interrupted { reason } => hindrance = format!(": {reason}"),
                    _ => {}
                }
                progress(rows, expected);
            }
        }
    }

    /// Returns the number of rows to expect.
    async fn open(&mut self, begin: &Begin, tables: &[TableId]) -> Result<u64, Error> {
        let ledger = self.subscription.own_ledger(&mut *self.db).await?;
        let mut expected = 0;
        for table in begin.tables.iter().filter(|table| tables.contains(&table.definition.id)) {
            let binding = match Binding::resolve(self.subscription, &mut *self.db, &ledger, &table.definition).await {
                Err(error) if error.is_transient() => return Err(error),
                bound => bound.map_err(|error| error.to_string()),
            };
            let feeds: Vec<_> = binding.iter().flat_map(comparable).cloned().collect();
            expected += table.estimated_rows;
            let name = table.definition.table_name();
            self.subjects.insert(name.id, Subject { name, loading: binding.is_ok(), binding, rows: 0 });
            for feed in feeds {
                let opened = self.db.open_side(&feed, Place::Scratch).await;
                self.unless_refused(feed.id.table, opened)?;
            }
        }
        Ok(expected)
    }

    async fn load_rows(&mut self, table: TableId, data: Bytes) -> Result<u64, Error> {
        let Some(Subject { binding: Ok(binding), rows, .. }) = self.subjects.get_mut(&table) else { return Ok(0) };
        let chunks = [data];
        let count = copy::count(&chunks);
        *rows += count;
        for feed in comparable(binding).cloned().collect::<Vec<_>>() {
            let loaded = copy::load(&mut *self.db, &feed, Place::Scratch, &chunks).await;
            self.unless_refused(table, loaded)?;
        }
        Ok(count)
    }

    async fn compare(mut self, begin: &Begin) -> Result<Vec<Verdict>, Error> {
        let mut shadows: BTreeMap<TableId, Vec<Arc<Feed>>> = BTreeMap::new();
        for feed in self.feeds() {
            let shadow = self.db.adopt_scratch(&feed).await.and_then(|scratch| feed.redirect(scratch));
            let shadow = self.unless_refused(feed.id.table, shadow)?;
            shadows.entry(feed.id.table).or_default().extend(shadow.map(Arc::new));
        }
        let position = loop {
            shadows.retain(|id, _| self.subjects[id].binding.is_ok());
            let (ledger, position) = self.freeze_past(begin).await?;
            for id in
                shadows.keys().filter(|id| ledger.table(**id).is_none_or(|it| ledger.state(it) != TableState::Live))
            {
                self.give_up(*id, "it is not live".to_owned());
            }
            match self.replay(&shadows, begin, position).await {
                Err(Error::Row(error)) if shadows.contains_key(&error.table) => {
                    self.give_up(error.table, error.to_string());
                    self.db.rollback().await?;
                }
                replayed => break replayed.map(|()| position)?,
            }
        };

        let mut found = Vec::new();
        for feed in self.feeds() {
            self.db.savepoint().await?;
            let compared = self.db.compare(&feed, SAMPLES).await;
            let compared = self.unless_refused(feed.id.table, compared)?;
            self.db.end_savepoint(compared.is_some()).await?;
            found.extend(compared.map(|differences| (feed, differences)));
        }
        self.db.rollback().await?;
        if found.iter().any(|(_, differences)| !differences.is_empty()) {
            self.discount_truncated(position, &found).await?;
        }

        let verdict = |subject: &Subject, target, outcome| Verdict {
            source: subject.name.clone(),
            target,
            rows: subject.rows,
            outcome,
        };
        let compared = found.into_iter().filter_map(|(feed, differences)| {
            let subject = Some(&self.subjects[&feed.id.table]).filter(|subject| subject.binding.is_ok())?;
            Some(verdict(subject, TargetName::of(&feed.table).to_string(), Ok(differences)))
        });
        let spoiled = self.subjects.values().filter_map(|subject| {
            Some(verdict(subject, subject.name.to_string(), Err(subject.binding.as_ref().err()?.clone())))
        });
        Ok(compared.chain(spoiled).collect())
    }

    /// A truncate or a rewrite shows even to a view that was frozen before it, as an empty table.
    async fn discount_truncated(&mut self, frozen: Position, found: &[(Arc<Feed>, Differences)]) -> Result<(), Error> {
        let differs = |id: &TableId| found.iter().any(|(feed, found)| feed.id.table == *id && !found.is_empty());
        let applied = Ledger::decode(&self.db.stored().await?)?.progress.position.unwrap_or(frozen);
        let (mut reader, mut next) = (self.subscription.distribution.read_log(frozen), frozen.sequence);
        while next < applied.sequence {
            for entry in reader.next().await?.items {
                next = entry.next.sequence;
                let altered = match &entry.event.body {
                    Body::Truncate(tables) => tables.iter().map(|table| table.id).collect(),
                    Body::Definition(table) => vec![table.id],
                    _ => Vec::new(),
                };
                altered.into_iter().filter(differs).for_each(|id| self.give_up(id, ALTERED.to_owned()));
            }
        }
        Ok(())
    }

    /// Opens a frozen view of the subscriber once it holds all that the snapshot does.
    async fn freeze_past(&mut self, begin: &Begin) -> Result<(Ledger, Position), Error> {
        let (mut moved, mut last) = (Instant::now(), Lsn::default());
        let resume = format!("see: walrace status; then verify {} again", self.subscription.name);
        loop {
            self.db.begin_frozen().await?;
            let ledger = Ledger::decode(&self.db.stored().await?)?;
            let progress = &ledger.progress;
            match progress.position {
                Some(position) if position.generation != begin.log.generation => {
                    return Err(Error::unfit("the subscription follows another history", resume));
                }
                Some(position) if progress.lsn >= begin.lsn && position.sequence >= begin.log.sequence => {
                    return Ok((ledger, position));
                }
                _ => self.db.rollback().await?,
            }
            if progress.lsn != last {
                (moved, last) = (Instant::now(), progress.lsn);
            }
            if progress.stop.is_some() || moved.elapsed() > PATIENCE {
                return Err(Error::unfit("the subscription does not advance to the snapshot", resume));
            }
            self.sender.post(&Message::Tracer { id: new_id() });
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    /// Always as if in parts, since the whole replay is one transaction.
    async fn replay(
        &mut self,
        shadows: &BTreeMap<TableId, Vec<Arc<Feed>>>,
        begin: &Begin,
        end: Position,
    ) -> Result<(), Error> {
        let bytes = self.subscription.batch_size.div_ceil(2);
        let (mut cursor, mut sequence) = (Cursor::open(&self.subscription.distribution, begin.log), begin.log.sequence);
        let mut writer = Writer::new(Care::default(), true);
        let abandoned = self.abandoned(begin.log, end).await?;
        while sequence < end.sequence {
            cursor.ready(bytes).await?;
            let batch = cursor
                .take(Limits { bytes, transactions: usize::MAX, until: Some(end.sequence) }, |entry| 3 * entry.size);
            sequence = batch.last().next.sequence;
            let mut planner = Planner::new(true);
            for event in batch.entries.iter().map(|entry| &entry.event).filter(|event| event.header.lsn >= begin.lsn) {
                if !abandoned.iter().any(|range| range.contains(&event.header.sequence)) {
                    self.plan(shadows, &mut planner, &event.header, &event.body)?;
                }
            }
            writer.run(&mut *self.db, planner.finish()?).await?;
        }
        writer.unpark(&mut *self.db, None).await
    }

    fn plan(
        &mut self,
        shadows: &BTreeMap<TableId, Vec<Arc<Feed>>>,
        planner: &mut Planner,
        header: &Header,
        body: &Body,
    ) -> Result<(), Error> {
        let source = |id: &TableId| Some(&self.subjects.get(id)?.binding.as_ref().ok()?.source);
        let feeds = |id: &TableId| shadows.get(id).into_iter().flatten();
        let changed = match body {
            Body::Change(change) => match source(&change.table).map(|source| change.rows(source)) {
                Some(Ok(rows)) => {
                    return feeds(&change.table)
                        .try_for_each(|feed| planner.change(feed, header, Edit::new(rows.clone(), header.sequence)));
                }
                Some(Err(_)) => change.table,
                None => return Ok(()),
            },
            Body::Truncate(tables) => {
                return planner.truncate(tables.iter().flat_map(|table| feeds(&table.id)).cloned().collect(), header);
            }
            Body::Definition(table) if source(&table.id).is_some_and(|source| source != table) => table.id,
            Body::Removed(table) | Body::Doubt { table, .. } => table.id,
            _ => return Ok(()),
        };
        self.give_up(changed, ALTERED.to_owned());
        Ok(())
    }

    /// The stretches of the log that capture took back. Knowing them beforehand spares the replay a way to undo.
    async fn abandoned(&self, from: Position, end: Position) -> Result<Vec<Range<Sequence>>, Error> {
        let (mut reader, mut ranges) = (self.subscription.distribution.read_log(from), Vec::new());
        let (mut start, mut next) = (from.sequence, from.sequence);
        while next < end.sequence {
            for entry in reader.next().await?.items {
                next = entry.next.sequence;
                ranges.extend((entry.event.body == Body::Abandon).then_some(start..next));
                start = if entry.event.header.last { next } else { start };
            }
        }
        Ok(ranges)
    }

    fn feeds(&self) -> Vec<Arc<Feed>> {
        self.subjects.values().flat_map(|subject| &subject.binding).flat_map(comparable).cloned().collect()
    }

    /// What the subscriber refuses, such as a value that it cannot hold, spoils the comparison of that table alone.
    fn unless_refused<T>(&mut self, table: TableId, outcome: Result<T, Error>) -> Result<Option<T>, Error> {
        match outcome {
            Err(error) if !error.is_transient() => {
                self.give_up(table, error.to_string());
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// The first reason stands.
    fn give_up(&mut self, table: TableId, reason: String) {
        if let Some(subject) = self.subjects.get_mut(&table).filter(|subject| subject.binding.is_ok()) {
            (subject.binding, subject.loading) = (Err(reason), false);
        }
    }
}

/// What a mapping's statements do to a table cannot be foretold.
fn comparable(binding: &Binding) -> impl Iterator<Item = &Arc<Feed>> {
    binding.feeds.iter().filter(|feed| !feed.has_statements())
}
