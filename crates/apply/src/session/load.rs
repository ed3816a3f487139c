//! Loading a snapshot. Rows commit with the place in the snapshots topic that follows them, so a load resumes.
//!
//! An empty target is loaded directly. One that has rows is loaded into a side table, and reconciled with it in one
//! transaction, so that readers see the old rows or the new and never an empty table.

use std::collections::BTreeMap;
use std::time::Instant;

use bytes::Bytes;
use walrace_distribution::{Delivery, SnapshotEntry};
use walrace_event::snapshot::{Begin, Body};
use walrace_event::{Operations, Table, TableId, Timestamp};

use super::Session;
use crate::ledger::{LoadInto, Phase, Round};
use crate::subscriber::{Place, TargetName};
use crate::{Error, Initial};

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
        while entries.len() > 0 && self.sync.snapshot.is_some() {
            self.begin().await?;
            let rows = self.load_some(&mut entries).await?;
            self.commit(false).await?;
            self.meters.snapshot_rows.inc_by(rows);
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
            if let Some(Round::Asking { cursor } | Round::Loading { cursor, .. }) = &mut self.ledger.progress.round {
                *cursor = next;
            }
            self.sync.contact = next.has_begun().then(Instant::now);
            match body {
                Body::Begin(begin) => {
                    self.ledger.progress.round = Some(Round::Loading { cursor: next, log: begin.log });
                    self.begin_loading(&begin).await?;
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
            let (definition, target) = (self.definition(table), TargetName::of(&self.definition(table)));
            let claim = self.ledger.claim(&target).cloned();
            self.db.savepoint().await?;
            let loaded = self.load_portion(&definition, portion).await;
            match loaded {
                Err(error) if error.is_transient() => return Err(error),
                Ok(count) => {
                    self.db.end_savepoint(true).await?;
                    rows += count;
                }
                Err(error) => {
                    self.db.end_savepoint(false).await?;
                    match claim {
                        Some(before) => self.ledger.update_claim(&target, |claim| *claim = before),
                        None => _ = self.ledger.release(&target),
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

    async fn begin_loading(&mut self, begin: &Begin) -> Result<(), Error> {
        let everything = self.main.is_none();
        let initial = !std::mem::replace(&mut self.ledger.progress.started, true);
        self.sync.hindrance = None;
        for table in &begin.tables {
            let (definition, id) = (&table.definition, table.definition.id);
            match self.ledger.table(id).map(|tracked| &tracked.phase) {
                Some(Phase::Requested { .. }) => _ = self.follow_rename(&self.definition(id), definition).await?,
                None if everything => self.ledger.add(definition.clone()),
                _ => continue,
            }
            self.feeds.remove(&id);
            self.ledger.update(id, |tracked| {
                tracked.phase = Phase::Loading {
                    into: None,
                    rows: 0,
                    estimated_rows: table.estimated_rows,
                    began: Timestamp::now(),
                };
                (tracked.definition, tracked.snapshot_lsn) = (definition.clone(), begin.lsn);
                tracked.initial |= initial;
            });
        }
        for unpublished in self.ledger.ids_where(|table| table.phase == Phase::Requested { mentioned: false }) {
            self.ledger.remove(unpublished);
        }
        Ok(())
    }

    async fn load_portion(&mut self, table: &Table, portion: Portion) -> Result<u64, Error> {
        let phase = self.ledger.table(table.id).map(|tracked| tracked.phase.clone());
        let Some(Phase::Loading { into, rows, estimated_rows, began }) = phase else { return Ok(0) };
        let (into, began) = match into {
            Some(into) => (into, began),
            None => (self.prepare_target(table).await?, Timestamp::now()),
        };
        let feed = self.feed(table.id).await?;
        let count = match into {
            _ if portion.chunks.iter().all(Bytes::is_empty) => 0,
            LoadInto::Target => self.db.load(&feed, Place::Target, &portion.chunks).await?,
            LoadInto::Stage => self.db.load(&feed, Place::Stage, &portion.chunks).await?,
            LoadInto::Nowhere => 0,
        };
        let rows = rows + count;
        match portion.end {
            None => self.ledger.set_phase(table.id, Phase::Loading { into: Some(into), rows, estimated_rows, began }),
            Some(expected) if expected != rows && into != LoadInto::Nowhere => {
                let problem = format!("its snapshot has {expected} rows, but {rows} arrived");
                return Err(Error::unfit(problem, "make sure that only capture writes to the snapshots topic"));
            }
            Some(_) => self.finish_target(table, into, rows).await?,
        }
        Ok(count)
    }

    /// Decides what to do about the rows that the target has, before anything is written to it.
    async fn prepare_target(&mut self, table: &Table) -> Result<LoadInto, Error> {
        let name = TargetName::of(table);
        if !self.db.exists(&name).await? {
            self.db.create(&name, table).await?;
            self.ledger.release(&name);
            self.ledger.update_claim(&name, |claim| (claim.created, claim.lacks_indexes) = (true, true));
        }
        let feed = self.feed(table.id).await?;
        let claim = self.ledger.claim(&name).cloned();
        let (half_loaded, resync) = claim.as_ref().map_or((false, false), |claim| (claim.half_loaded, claim.resync));
        let is_initial = !resync && self.ledger.table(table.id).is_some_and(|tracked| tracked.initial);
        let into = match self.subscription.initial {
            Initial::None if is_initial => LoadInto::Nowhere,
            initial if half_loaded || is_initial && initial == Initial::Truncate => {
                self.db.truncate(&[&feed.target]).await?;
                LoadInto::Target
            }
            _ if !self.db.has_rows(&feed.target).await? => LoadInto::Target,
            _ if resync || claim.is_some() && self.ledger.is_mirror(table) => {
                self.db.open_side(&feed, Place::Stage).await?;
                LoadInto::Stage
            }
            _ => {
                let effect = if table.operations == Operations::ALL {
                    "make it equal to the publisher's"
                } else {
                    "add and update rows, deleting none"
                };
                let remedy = format!("empty it; or, to {effect}: walrace resync {} {table}", self.subscription.name);
                return Err(Error::unfit(format!("{name} has rows already"), remedy));
            }
        };
        self.ledger.update_claim(&name, |claim| claim.half_loaded = into == LoadInto::Target);
        Ok(into)
    }

    async fn finish_target(&mut self, table: &Table, into: LoadInto, rows: u64) -> Result<(), Error> {
        let name = TargetName::of(table);
        if into == LoadInto::Stage {
            let feed = self.feed(table.id).await?;
            let changed = self.db.reconcile(&feed, table.operations == Operations::ALL).await?;
            self.db.drop_stage(table.id).await?;
            tracing::info!(%table, rows, changed.inserted, changed.updated, changed.deleted, "reconciled");
        } else if into == LoadInto::Target {
            tracing::info!(%table, rows, "copied");
        }
        if self.ledger.claim(&name).is_some_and(|claim| claim.lacks_indexes) {
            self.db.create_indexes(&name, table).await?;
        }
        if rows > 0 {
            self.db.analyze(&name).await?;
        }
        self.feeds.remove(&table.id);
        self.ledger.update_claim(&name, |claim| {
            (claim.lacks_indexes, claim.half_loaded, claim.resync, claim.operations) =
                (false, false, false, table.operations);
        });
        self.ledger.update(table.id, |tracked| (tracked.phase, tracked.initial) = (Phase::Loaded, false));
        Ok(())
    }

    async fn fail(&mut self, id: TableId, reason: &str, retry: bool) -> Result<(), Error> {
        self.db.drop_stage(id).await?;
        self.feeds.remove(&id);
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
