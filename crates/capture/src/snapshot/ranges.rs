//! Cutting tables into block ranges, and handing those out to the workers, the smallest table first.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use walrace_event::{TableId, TableName};
use walrace_postgres::{Connection, quote_ident, quote_qualified};

use crate::catalog::{Published, RETRY_PAUSE, Storage};
use crate::error::with_timeout;
use crate::{Error, locks};

/// 32 MiB at the usual block size: small enough to share out a table, large enough that a query's cost is nothing.
const BLOCKS_PER_RANGE: i64 = 4096;
/// The other tables go live only when the snapshot has ended, so one that stays locked is left for the next.
const LOCK_WAIT_LIMIT: Duration = Duration::from_secs(10);
/// For a table whose copy has begun, since giving up wastes that work.
const LONGER_LOCK_WAIT_LIMIT: Duration = Duration::from_mins(1);

pub(super) struct Range<'a> {
    pub(super) published: &'a Published,
    /// The table itself, or one of its partitions.
    pub(super) source: TableName,
    pub(super) storage: &'a [Storage],
    pub(super) query: String,
    /// Its rows that are in the snapshot already.
    pub(super) sent: u64,
}

#[derive(Default)]
pub(super) struct CopyPlan<'a> {
    pub(super) ranges: Vec<Range<'a>>,
    pub(super) estimated_rows: HashMap<TableId, u64>,
}

#[derive(Clone, Copy, Default)]
struct Size {
    blocks: i64,
    /// With those of its TOAST table.
    all_blocks: i64,
    rows: i64,
    /// A role with rights on some columns only may not read ctid, nor one with rights on a root its partitions.
    readable: bool,
}

/// With `generated`, rows end with the generated columns that are not sent. `needs` is asked of each root and leaf.
pub(super) async fn plan_copy<'a>(
    client: &Connection,
    tables: &[&'a Published],
    generated: bool,
    needs: impl Fn(TableId, TableId) -> bool,
) -> Result<CopyPlan<'a>, Error> {
    let parts = |table: &'a Published| table.stamps.storage.iter().map(|storage| storage.table);
    let ids: Vec<_> = tables.iter().flat_map(|table| parts(table).chain([table.table.id])).collect();
    let sizes = loop {
        match sizes(client, &ids).await {
            Err(error) if locks::is_lock_failure(&error) => tokio::time::sleep(RETRY_PAUSE).await,
            sizes => break sizes?,
        }
    };
    let size = |id| sizes.get(&id).copied().unwrap_or_default();
    let mut tables = tables.to_vec();
    tables.sort_by_cached_key(|table| parts(table).map(|id| size(id).all_blocks).sum::<i64>());

    let mut plan = CopyPlan::default();
    for published in tables {
        let (table, storage) = (&published.table, &published.stamps.storage);
        let needed = || published.storage().filter(|(storage, _)| needs(table.id, storage.table));
        let rows: i64 = needed().map(|(storage, _)| size(storage.table).rows).sum();
        plan.estimated_rows.insert(table.id, rows.max(0).cast_unsigned());
        let readable = size(table.id).readable;
        let generated = generated && readable && table.carried().next().is_some();
        if readable && needed().next().is_some() && parts(published).all(|id| size(id).readable) {
            for (storage, leaf) in needed() {
                plan.cut(published, &leaf.name, std::slice::from_ref(storage), size(storage.table).blocks, generated);
            }
        } else {
            // Through a root, a range takes the same blocks of every leaf, and locks them all.
            let blocks = parts(published).map(|id| size(id).blocks).max().filter(|_| readable);
            plan.cut(published, &table.table_name(), storage, blocks.unwrap_or(0), generated);
        }
    }
    Ok(plan)
}

impl<'a> CopyPlan<'a> {
    /// The last range has no end, so `blocks` need only be an estimate.
    fn cut(
        &mut self,
        published: &'a Published,
        source: &TableName,
        storage: &'a [Storage],
        blocks: i64,
        generated: bool,
    ) {
        for first in (0..blocks.max(1)).step_by(BLOCKS_PER_RANGE as usize) {
            let end = first + BLOCKS_PER_RANGE;
            let from = (first > 0).then(|| format!("ctid >= '({first},0)'"));
            let to = (end < blocks).then(|| format!("ctid < '({end},0)'"));
            let query = select(published, source, from.into_iter().chain(to), generated);
            self.ranges.push(Range { published, source: source.clone(), storage, query, sent: 0 });
        }
    }
}

async fn sizes(client: &Connection, ids: &[TableId]) -> Result<HashMap<TableId, Size>, Error> {
    const SQL: &str = "
        SELECT oid, blocks, blocks + toast,
               CASE WHEN relpages > 0 AND reltuples > 0 THEN reltuples / relpages * blocks ELSE 0 END::int8,
               (has_table_privilege(oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE')
                AND NOT row_security_active(oid)) IS TRUE
        FROM pg_class, LATERAL (SELECT current_setting('block_size')::int8, oid <> ALL ($2)) s(block, free), LATERAL (
            SELECT coalesce(CASE WHEN free THEN pg_relation_size(oid) / block END, relpages),
                   coalesce(CASE WHEN free THEN pg_relation_size(nullif(reltoastrelid, 0)) / block END, 0)
            OFFSET 0
        ) size(blocks, toast)
        WHERE oid = ANY ($1)";
    let locked: Vec<TableId> = locks::exclusive(client).await?.into_keys().collect();
    let rows = locks::with_lock_timeout(client, with_timeout(client.query(SQL, &[&ids, &locked]))).await?;
    let size = |row: &tokio_postgres::Row| Size {
        blocks: row.get(1),
        all_blocks: row.get(2),
        rows: row.get(3),
        readable: row.get(4),
    };
    Ok(rows.iter().map(|row| (row.get(0), size(row))).collect())
}

/// The rows and columns that the stream would carry, from the table itself or one of its partitions. Children that
/// inherit from a table are published by themselves.
pub(crate) fn select(
    published: &Published,
    source: &TableName,
    bounds: impl Iterator<Item = String>,
    generated: bool,
) -> String {
    let table = &published.table;
    let unsent = table.columns.iter().filter(|column| generated && column.generated.is_some());
    let columns: Vec<_> = table.carried().chain(unsent).map(|column| quote_ident(&column.name)).collect();
    let only = if published.partitioned && source.id == table.id { "" } else { "ONLY " };
    let conditions: Vec<_> = bounds.chain(table.row_filter.clone()).map(|condition| format!("({condition})")).collect();
    let filter = if conditions.is_empty() { String::new() } else { format!(" WHERE {}", conditions.join(" AND ")) };
    format!("SELECT {} FROM {only}{}{filter}", columns.join(", "), quote_qualified(&source.schema, &source.name))
}

/// The ranges that no worker has taken.
pub(super) struct Queue<'a>(Mutex<Waiting<'a>>);

#[derive(Default)]
struct Waiting<'a> {
    ranges: VecDeque<Range<'a>>,
    /// By the source that is locked.
    lockouts: HashMap<TableId, Lockout>,
    begun: HashSet<TableId>,
}

struct Lockout {
    since: Instant,
    tried: Instant,
}

impl<'a> Queue<'a> {
    pub(super) fn new(ranges: Vec<Range<'a>>) -> Self {
        Self(Mutex::new(Waiting { ranges: ranges.into(), ..Waiting::default() }))
    }

    /// The first range that is worth a try, or `None` once there are no more.
    pub(super) async fn next(&self) -> Option<Range<'a>> {
        loop {
            {
                let Waiting { ranges, lockouts, .. } = &mut *self.0.lock();
                let is_due = |range: &Range<'_>| {
                    lockouts.get(&range.source.id).is_none_or(|lockout| lockout.tried.elapsed() >= RETRY_PAUSE)
                };
                if let Some(at) = ranges.iter().position(is_due) {
                    return ranges.remove(at);
                }
                ranges.front()?;
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    pub(super) fn note_locked(&self, range: &Range<'_>) {
        let mut waiting = self.0.lock();
        waiting.lockouts.remove(&range.source.id);
        waiting.begun.insert(range.published.table.id);
    }

    /// Takes back a range whose table the application has locked. False if that has lasted too long.
    pub(super) fn postpone(&self, range: Range<'a>) -> bool {
        let (mut waiting, now) = (self.0.lock(), Instant::now());
        let begun = waiting.begun.contains(&range.published.table.id);
        let lockout = waiting.lockouts.entry(range.source.id).or_insert(Lockout { since: now, tried: now });
        lockout.tried = now;
        let may_retry = lockout.since.elapsed() < if begun { LONGER_LOCK_WAIT_LIMIT } else { LOCK_WAIT_LIMIT };
        if may_retry {
            waiting.ranges.push_front(range);
        } else {
            waiting.lockouts.remove(&range.source.id);
        }
        may_retry
    }

    pub(super) fn discard(&self, table: TableId) {
        self.0.lock().ranges.retain(|range| range.published.table.id != table);
    }

    /// The tables and partitions for which ranges wait.
    pub(super) fn locked_out(&self) -> Vec<TableId> {
        self.0.lock().lockouts.keys().copied().collect()
    }
}
