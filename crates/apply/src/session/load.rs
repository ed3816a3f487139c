//! Loading a snapshot. Rows commit with the place in the snapshots topic that follows them, so a load resumes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use foldhash::HashSet;
use walrace_distribution::{Delivery, SnapshotEntry};
use walrace_event::snapshot::{Begin, Body};
use walrace_event::{Generation, Header, Op, Sequence, Table, TableId, Timestamp};

use super::Session;
use crate::ledger::{LoadInto, Phase, Round, RowsAsked};
use crate::plan::Planner;
use crate::subscriber::{Place, TargetName};
use crate::write::Writer;
use crate::{Error, Initial, circle, copy};

/// Each table takes a few locks until its transaction ends, and a server has room for only some thousands.
const TABLES_PER_TRANSACTION: usize = 50;

/// What one transaction holds of one table.
#[derive(Default)]
struct Portion {
    chunks: Vec<Bytes>,
    /// The number of rows that the publisher counted, once the table has ended.
    end: Option<u64>,
}

impl Session<'_> {
    pub(super) async fn load(
        &mut self,
        first: Result<Delivery<SnapshotEntry>, walrace_distribution::Error>,
    ) -> Result<(), Error> {
        let (mut entries, mut bytes, mut failure) = (Vec::new(), 0, None);
        let mut next = Some(first);
        while let Some(delivery) = next.take() {
            match delivery {
                Err(error) if error.is_transient() => return Err(error.into()),
                Err(error) => failure = Some(error),
                Ok(Delivery { items, at_end }) => {
                    bytes += items
                        .iter()
                        .map(|entry| if let Body::Rows { data, .. } = &entry.body { data.len() } else { 0 })
                        .sum::<usize>();
                    entries.extend(items);
                    self.sync.at_end = at_end;
                    next = self
                        .sync
                        .snapshot
                        .as_mut()
                        .filter(|_| bytes < self.subscription.batch_size)
                        .and_then(|reader| reader.ready());
                }
            }
        }
        let mut entries = entries.into_iter();
        if !self.sync.unproven.is_empty() {
            self.look_ahead(entries.by_ref()).await?;
        }
        while entries.len() > 0 && self.sync.snapshot.is_some() {
            self.begin().await?;
            let rows = self.load_some(&mut entries).await?;
            self.commit(false).await?;
            self.meters.hop.snapshot_rows.inc_by(rows);
        }
        match failure {
            Some(error) if self.sync.snapshot.is_some() => self.cut_short(&error.to_string()).await,
            _ => Ok(()),
        }
    }

    /// Returns the number of rows that it loaded.
    async fn load_some(&mut self, entries: &mut (impl Iterator<Item = SnapshotEntry> + Send)) -> Result<u64, Error> {
        let mut portions: BTreeMap<TableId, Portion> = BTreeMap::new();
        let mut interrupted = false;
        while portions.len() < TABLES_PER_TRANSACTION && !interrupted {
            let Some(SnapshotEntry { body, next }) = entries.next() else { break };
            if let Body::Begin(begin) = &body
                && self.puts_off(begin)?
            {
                break;
            }
            if let Some(Round::Asking { cursor } | Round::Loading { cursor, .. }) = &mut self.ledger.progress.round {
                *cursor = next;
            }
            self.sync.contact = next.has_begun().then(Instant::now);
            match body {
                Body::Begin(mut begin) => {
                    let earlier = self.take_over(&mut begin).await?;
                    self.ledger.progress.round = Some(Round::Loading { cursor: next, log: begin.log });
                    self.begin_loading(&begin, &earlier).await?;
                    if !self.unproven().is_empty() {
                        self.sync.snapshot = None;
                        break;
                    }
                }
                Body::Rows { table, data } if self.is_loading(table) => {
                    portions.entry(table).or_default().chunks.push(data)
                }
                Body::TableEnd { table, rows } if self.is_loading(table) => {
                    portions.entry(table).or_default().end = Some(rows)
                }
                Body::TableFailed { table, reason, retry } if self.is_loading(table) => {
                    portions.remove(&table);
                    self.fail(table, &reason, retry).await?;
                }
                Body::Interrupted { reason } if next.has_begun() => {
                    tracing::warn!("the snapshot ended early, and unfinished tables will be copied again: {reason}");
                    interrupted = true;
                }
                Body::Interrupted { reason } => self.sync.hindrance = Some(reason),
                _ => {}
            }
        }

        let mut rows = 0;
        for (table, portion) in portions {
            let targets = self.outlets(table).into_iter().flatten().map(|outlet| outlet.target());
            let claims: Vec<_> = targets.map(|target| (self.ledger.claim(&target).cloned(), target)).collect();
            self.db.savepoint().await?;
            let loaded = self.load_portion(table, portion).await;
            match loaded {
                // A topic cannot undo one table's records, and a new snapshot would repeat them. So the whole load waits.
                Err(error) if error.is_transient() || self.subscription.destination.is_journal() => return Err(error),
                Ok(count) => {
                    self.db.end_savepoint(true).await?;
                    rows += count;
                }
                Err(error) => {
                    self.db.end_savepoint(false).await?;
                    for (claim, target) in claims {
                        match claim {
                            Some(before) => self.ledger.update_claim(&target, |claim| *claim = before),
                            None => _ = self.ledger.release(&target),
                        }
                    }
                    self.fail(table, &error.to_string(), false).await?;
                }
            }
        }
        let begun = matches!(self.ledger.progress.round, Some(Round::Loading { .. }));
        if interrupted || begun && !self.ledger.tables().any(|table| matches!(table.phase, Phase::Loading { .. })) {
            self.end_loading().await?;
        }
        Ok(rows)
    }

    /// `earlier` has the tables that begin at `start_lsn`, before the snapshot.
    async fn begin_loading(&mut self, begin: &Begin, earlier: &HashSet<TableId>) -> Result<(), Error> {
        let start_lsn = self.subscription.destination.start_lsn();
        let everything = self.main.is_none();
        let initial = !std::mem::replace(&mut self.ledger.progress.started, true);
        self.sync.hindrance = None;
        let asked = self.ledger.progress.rows_asked.take().unwrap_or(RowsAsked::All);
        let awaited = self.redefine_awaited(begin, everything).await?;
        let unmatched = self.require_matches().err().map(|error| error.to_string());
        self.look_for_publisher().await?;
        self.guards.inflows_changed = true;
        let announces_first = circle::may_be_captured(&mut *self.db).await?;
        for (definition, estimated_rows) in &awaited {
            let (id, mapping) = (definition.id, &self.subscription.mapping);
            // The first source to fill a shared target takes the order off it.
            let ordered = TargetName::fed_by(definition, mapping)
                .iter()
                .any(|target| self.ledger.claim(target).is_some_and(|claim| claim.resync));
            let mut needs_rows = true;
            self.ledger.update(id, |tracked| {
                (tracked.initial, tracked.resync) = (tracked.initial || initial, tracked.resync || ordered);
                needs_rows = self.subscription.initial != Initial::None || !tracked.initial || tracked.resync;
            });
            let refusal = match self.refuse_circle(definition).await.and_then(|()| self.refuse_lookalike(definition)) {
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => Some(error.to_string()),
                Ok(()) => unmatched.clone().filter(|_| !mapping.has_entry_for(definition)),
            };
            if let Some(reason) = refusal {
                self.fail(id, &reason, false).await?;
                continue;
            }
            if announces_first && self.ledger.table(id).is_some_and(|tracked| tracked.mapping.is_none()) {
                self.adopt_mapping(definition);
                self.fail(id, "the subscriber may be a publisher too, so the table is announced there first", true)
                    .await?;
                continue;
            }
            if needs_rows && !asked.includes(definition) {
                self.fail(id, "its rows were not asked for", true).await?;
                continue;
            }
            self.look_for_others(id, false).await?;
            self.adopt_mapping(definition);
            self.bindings.remove(&id);
            self.ledger.update(id, |tracked| {
                tracked.phase =
                    Phase::Loading { into: None, rows: 0, estimated_rows: *estimated_rows, began: Timestamp::now() };
                tracked.snapshot_lsn = start_lsn.filter(|_| earlier.contains(&id)).unwrap_or(begin.lsn);
            });
        }
        for unpublished in self.ledger.ids_where(|table| table.phase == Phase::Requested { mentioned: false }) {
            self.ledger.remove(unpublished);
        }
        Ok(())
    }

    /// Gives the tables that wait for this snapshot its definitions. Returns those that the mapping covers, each with an
    /// estimate of its rows.
    async fn redefine_awaited(&mut self, begin: &Begin, everything: bool) -> Result<Vec<(Arc<Table>, u64)>, Error> {
        let (mapping, mut awaited) = (&self.subscription.mapping, Vec::new());
        for table in &begin.tables {
            let (definition, id) = (self.ledger.with_former_ancestor(&table.definition, mapping), table.definition.id);
            match self.ledger.table(id).map(|tracked| &tracked.phase) {
                Some(Phase::Requested { .. }) => {}
                None if everything => self.ledger.add(definition.clone()),
                _ => continue,
            }
            self.db.savepoint().await?;
            let renamed = self.follow_rename(&self.definition(id), &definition).await;
            self.db.end_savepoint(renamed.is_ok()).await?;
            if let Err(error) = renamed {
                self.fail(id, &error.to_string(), error.is_transient()).await?;
            } else if mapping.covers(&definition) {
                self.ledger.update(id, |tracked| tracked.definition = definition.clone());
                awaited.push((definition, table.estimated_rows));
            } else {
                self.track(definition);
            }
        }
        Ok(awaited)
    }

    /// Reads on without loading, to see which of the unproven tables are whole.
    async fn look_ahead(&mut self, entries: impl Iterator<Item = SnapshotEntry> + Send) -> Result<(), Error> {
        self.sync.contact = Some(Instant::now());
        for entry in entries {
            let (failed, reason, retry) = match entry.body {
                Body::TableEnd { table, .. } => {
                    self.sync.unproven.retain(|unproven| *unproven != table);
                    continue;
                }
                Body::TableFailed { table, reason, retry } => {
                    (self.sync.unproven.extract_if(.., |unproven| *unproven == table).collect(), reason, retry)
                }
                Body::Interrupted { reason } => (std::mem::take(&mut self.sync.unproven), reason, true),
                _ => continue,
            };
            self.begin().await?;
            for table in failed {
                self.fail(table, &reason, retry).await?;
            }
            self.commit(false).await?;
        }
        if self.sync.unproven.is_empty() {
            (self.sync.proven, self.sync.snapshot) = (true, None);
        }
        Ok(())
    }

    /// Returns the number of rows that it loaded.
    async fn load_portion(&mut self, table: TableId, portion: Portion) -> Result<u64, Error> {
        let Some(tracked) = self.ledger.table(table).cloned() else { return Ok(0) };
        let Phase::Loading { into, rows, estimated_rows, began } = tracked.phase else { return Ok(0) };
        let (places, began) = match into {
            Some(places) => (places, began),
            None => (self.prepare_targets(table).await?, Timestamp::now()),
        };
        for (feed, into) in self.binding(table).await?.feeds.iter().zip(&places) {
            match into {
                LoadInto::Target if feed.statements(Op::Insert).is_some() || !feed.projection.has_target => {
                    let (generation, sequence) = (Generation(0), Sequence(0));
                    let header = Header {
                        last: false,
                        generation,
                        sequence,
                        lsn: tracked.snapshot_lsn,
                        xid: 0,
                        commit_time: began,
                    };
                    for chunk in &portion.chunks {
                        let mut planner = Planner::default();
                        copy::inserts(&feed.source, chunk)
                            .try_for_each(|insert| planner.change(feed, &header, insert?))?;
                        Writer::default().run(&mut *self.db, planner.finish()?).await?;
                    }
                }
                LoadInto::Target => copy::load(&mut *self.db, feed, Place::Target, &portion.chunks).await?,
                LoadInto::Stage => copy::load(&mut *self.db, feed, Place::Stage, &portion.chunks).await?,
                LoadInto::Nowhere => {}
            }
        }
        let count = copy::count(&portion.chunks);
        let rows = rows + count;
        match portion.end {
            None => self.ledger.set_phase(table, Phase::Loading { into: Some(places), rows, estimated_rows, began }),
            Some(expected) if expected != rows => {
                let problem = format!("its snapshot has {expected} rows, but {rows} arrived");
                return Err(Error::unfit(problem, "make sure that only capture writes to the snapshots topic"));
            }
            Some(_) => self.finish_targets(table, &places, rows).await?,
        }
        Ok(count)
    }

    async fn fail(&mut self, id: TableId, reason: &str, retry: bool) -> Result<(), Error> {
        self.db.drop_stages(id).await?;
        self.bindings.remove(&id);
        let table = self.definition(id);
        if retry {
            tracing::info!(%table, "it will be copied from another snapshot: {reason}");
            self.ledger.set_phase(id, Phase::Pending);
        } else {
            let cause = format!(
                "table {table} cannot be copied: {reason}\n  then:     walrace resume {}",
                self.subscription.name
            );
            tracing::error!("{cause}");
            self.ledger.set_phase(id, Phase::Failed { cause });
        }
        Ok(())
    }

    fn is_loading(&self, table: TableId) -> bool {
        self.ledger.table(table).is_some_and(|tracked| matches!(tracked.phase, Phase::Loading { .. }))
    }
}
