//! Loading a snapshot. Rows commit with the place among the snapshots that follows them, so a load resumes.

use std::collections::BTreeMap;
use std::vec::IntoIter;

use bytes::Bytes;
use walrace_distribution::SnapshotEntry;
use walrace_event::snapshot::Body;
use walrace_event::{Code, Problem, TableId, Timestamp};
use walrace_plan::ledger::{Ledger, LoadInto, Phase, Round, Tracked};
use walrace_plan::sync::{self, TableSync};
use walrace_plan::{Binding, Place, Stamp, computed, snapshot};
use walrace_schema::SchemaUpdate;

use super::{admission, end_loading, fail, now, targets};
use crate::crew::Work;
use crate::objects::generated;
use crate::replica::Replica;
use crate::{objects, schema};

/// Each table takes a few locks until its transaction ends, and a server has room for only some thousands.
const TABLES_PER_TRANSACTION: usize = 50;

/// What one transaction holds of one table.
#[derive(Default)]
struct Portion {
    chunks: Vec<Bytes>,
    /// The number of rows that the publisher counted, once the table has ended.
    end: Option<u64>,
}

pub(super) async fn take(
    replica: &mut Replica<'_>,
    state: &mut TableSync,
    entries: Vec<SnapshotEntry>,
) -> Result<(), Problem> {
    let mut entries = entries.into_iter();
    while entries.len() > 0 && is_reading(replica) && !state.is_idle() {
        if matches!(state, TableSync::Scanning { .. }) {
            return scan(replica, state, entries).await;
        }
        replica.begin().await?;
        let rows = load_some(replica, state, &mut entries).await?;
        replica.commit(false).await?;
        replica.cx.metrics.service.snapshot_rows.inc_by(rows);
    }
    Ok(())
}

pub(super) fn is_reading(replica: &Replica<'_>) -> bool {
    matches!(replica.ledger.progress.round, Some(Round::Asking { .. } | Round::Loading { .. }))
}

/// Reads on without loading, to see which tables the snapshot has whole.
async fn scan(
    replica: &mut Replica<'_>,
    state: &mut TableSync,
    entries: IntoIter<SnapshotEntry>,
) -> Result<(), Problem> {
    for entry in entries {
        let (failed, problem) = match entry.body {
            Body::TableFailed { table, reason, retry } => (state.on_scanned(Some(table)), failure(reason, retry)),
            Body::Interrupted { reason } => (state.on_scanned(None), failure(reason, true)),
            Body::TableEnd { table, .. } => {
                state.on_scanned(Some(table));
                continue;
            }
            _ => continue,
        };
        replica.begin().await?;
        for table in failed {
            fail(replica, table, problem.clone()).await?;
        }
        replica.commit(false).await?;
    }
    Ok(())
}

/// Returns the number of rows that it loaded.
async fn load_some(
    replica: &mut Replica<'_>,
    state: &mut TableSync,
    entries: &mut IntoIter<SnapshotEntry>,
) -> Result<u64, Problem> {
    let (mut portions, mut interruption) = (BTreeMap::<TableId, Portion>::new(), None);
    while portions.len() < TABLES_PER_TRANSACTION && interruption.is_none() && !state.is_idle() {
        let Some(SnapshotEntry { body, next }) = entries.next() else { break };
        if let Body::Begin(begin) = &body
            && sync::defer_for_unsent(&mut replica.ledger, replica.settings, begin)?
        {
            break;
        }
        if let Some(Round::Asking { cursor } | Round::Loading { cursor, .. }) = &mut replica.ledger.progress.round {
            *cursor = next;
        }
        let is_loading = |table| replica.ledger.is_in(table, Phase::is_loading);
        match body {
            Body::Begin(begin) => {
                admission::begin_loading(replica, begin, next).await?;
                state.on_begin(&replica.ledger, replica.settings, now());
            }
            Body::Fact { name, json } if name == SchemaUpdate::FACT => {
                objects::receive_with_snapshot(replica, &json).await?
            }
            Body::Rows { table, data } if is_loading(table) => portions.entry(table).or_default().chunks.push(data),
            Body::TableEnd { table, rows } if is_loading(table) => portions.entry(table).or_default().end = Some(rows),
            Body::TableFailed { table, reason, retry } if is_loading(table) => {
                portions.remove(&table);
                fail(replica, table, failure(reason, retry)).await?;
            }
            Body::Interrupted { reason } if next.has_begun() => interruption = Some(reason),
            Body::Interrupted { reason } => state.on_obstacle(reason),
            _ => {}
        }
    }

    let mut rows = 0;
    for (table, portion) in portions {
        let is_first = |phase: &Phase| matches!(phase, Phase::Loading { into: None, .. });
        let outdated = require_current(&replica.ledger, table).err();
        let lacking = || replica.ledger.table(table).and_then(|it| generated::require_values(replica, it).err());
        if let Some(problem) = outdated.clone().or_else(lacking).filter(|_| replica.ledger.is_in(table, is_first)) {
            fail(replica, table, problem).await?;
            continue;
        }
        let doubt =
            portion.end.map_or(Ok(None), |all| replica.ledger.require_early_rows(replica.settings, table, all))?;
        replica.savepoint().await?;
        let loaded = load_portion(replica, table, portion).await;
        match replica.end_savepoint(loaded).await? {
            Ok(count) => {
                rows += count;
                doubt.iter().for_each(|reason| replica.ledger.accept_doubt(table, reason));
            }
            Err(problem) => fail(replica, table, outdated.unwrap_or(problem)).await?,
        }
    }
    let has_begun = matches!(replica.ledger.progress.round, Some(Round::Loading { .. }));
    if interruption.is_some() || has_begun && !replica.ledger.has_any(Phase::is_loading) {
        end_loading(replica, interruption.as_deref()).await?;
    }
    Ok(rows)
}

/// Returns the number of rows that it loaded.
async fn load_portion(replica: &mut Replica<'_>, table: TableId, portion: Portion) -> Result<u64, Problem> {
    let Some(tracked) = replica.ledger.table(table).cloned() else { return Ok(0) };
    let Phase::Loading { into, rows, estimated_rows, began } = tracked.phase.clone() else { return Ok(0) };
    let (places, began) = match into {
        Some(places) => (places, began),
        None => (targets::prepare(replica, table).await?, Timestamp::now()),
    };
    let binding = schema::binding(replica, table).await?;
    Work::run_all(work(&replica.ledger, &tracked, &binding, &places, began, &portion.chunks)?, &mut *replica.db)
        .await?;
    let count = snapshot::count(&portion.chunks);
    let rows = rows + count;
    match portion.end {
        None => replica.ledger.set_phase(table, Phase::Loading { into: Some(places), rows, estimated_rows, began }),
        Some(expected) if expected != rows => {
            let cause = format!("its snapshot has {expected} rows, but {rows} arrived");
            return Err(Problem::setup(cause, "make sure that only capture writes to the snapshots topic"));
        }
        Some(_) => targets::finish(replica, table, &places, rows).await?,
    }
    Ok(count)
}

/// The loads that take some of a table's rows to the places of its feeds.
pub(super) fn work(
    ledger: &Ledger,
    tracked: &Tracked,
    binding: &Binding,
    places: &[LoadInto],
    began: Timestamp,
    all: &[Bytes],
) -> Result<Vec<Work>, Problem> {
    let (stamp, mut work) = (Stamp::of_snapshot(tracked.snapshot_lsn, began), Vec::new());
    let narrowed: Option<Vec<_>> =
        all.iter().map(|chunk| computed::without_unsent(&tracked.definition, chunk)).collect();
    let chunks = narrowed.as_deref().unwrap_or(all);
    let selected =
        tracked.only_where.as_ref().map(|it| snapshot::select(&tracked.definition, it, chunks)).transpose()?;
    let chunks = selected.as_deref().unwrap_or(chunks);
    for (feed, into) in binding.iter().zip(places) {
        let place = match into {
            LoadInto::Target => Place::Target,
            LoadInto::Stage => Place::Stage,
            LoadInto::Nowhere => continue,
        };
        work.push(Work::Load(feed.clone(), place, chunks.to_vec(), stamp));
        let has_values = narrowed.is_some() || computed::unsent(&feed.source).next().is_none();
        if let Some(whole) = generated::with_values(ledger, feed).filter(|_| has_values) {
            work.push(Work::Load(whole, Place::Stage, all.to_vec(), stamp));
        }
    }
    Ok(work)
}

/// Fails if what the table shares with others, its types or its family's columns, has changed since its snapshot.
fn require_current(ledger: &Ledger, id: TableId) -> Result<(), Problem> {
    let is_outdated = ledger.table(id).is_some_and(|Tracked { definition, snapshot_lsn, .. }| {
        ledger.progress.schema.as_ref().is_some_and(|known| known.read_at > *snapshot_lsn)
            && (schema::types::are_renamed_since(ledger, definition)
                || !definition.facts.ancestors.is_empty() && !ledger.objects_describe(definition))
    });
    if is_outdated { Err(Problem::unavailable("its types or columns have changed since this one")) } else { Ok(()) }
}

/// What capture says of a table that it could not copy.
fn failure(reason: String, retry: bool) -> Problem {
    Problem::new(if retry { Code::Unavailable } else { Code::Rejected }, reason)
}
