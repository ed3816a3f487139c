//! A connection that watches locks and the catalog for a snapshot's workers. They cannot, since they see only their
//! snapshot, and may be stalled in a COPY.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::Notify;
use tokio_postgres::Statement;
use walrace_postgres::{Connection, Server};

use super::ranges::{Queue, Range};
use crate::error::with_timeout;
use crate::poller::Poller;
use crate::{Error, locks, obstacle};

/// How long the application may wait for a table before its worker hears of it.
const CHECK_EVERY: Duration = Duration::from_millis(250);

pub(super) struct Monitor {
    pub(super) client: Connection,
    unchanged: Statement,
}

/// The server process of a worker.
pub(super) struct Backend {
    pub(super) pid: i32,
    /// Notified when the application waits for a lock that it holds.
    pub(super) release_lock: Notify,
}

impl Monitor {
    pub(super) async fn open(publisher: &Server) -> Result<Self, Error> {
        let client = publisher.connect("walrace snapshot").await?;
        let unchanged = with_timeout(client.prepare(include_str!("unchanged.sql"))).await?;
        Ok(Self { client, unchanged })
    }

    /// Keeps the poller informed of which transaction the snapshot's slot waits for.
    pub(super) async fn watch_transactions(&self, poller: &Poller) -> Infallible {
        loop {
            tokio::time::sleep(2 * CHECK_EVERY).await;
            let open = obstacle::open_transactions(&self.client).await;
            poller.set_snapshot_obstacle(open.map(|open| format!("a snapshot is waiting for {open}")));
        }
    }

    /// Tells each worker when the application waits for its lock, and tracers when a worker waits for the application's.
    pub(super) async fn watch_locks(
        &self,
        backends: &[&Backend],
        queue: &Queue<'_>,
        poller: &Poller,
    ) -> Result<Infallible, Error> {
        const BLOCKERS: &str = "
            SELECT unnest(pg_blocking_pids(pid)) FROM pg_locks
            WHERE NOT granted AND locktype = 'relation' AND mode = 'AccessExclusiveLock'";
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            let blockers: Vec<i32> =
                with_timeout(self.client.query_typed(BLOCKERS, &[])).await?.iter().map(|row| row.get(0)).collect();
            backends.iter().filter(|it| blockers.contains(&it.pid)).for_each(|it| it.release_lock.notify_waiters());

            let locked_out = queue.locked_out();
            let locks = if locked_out.is_empty() { Default::default() } else { locks::exclusive(&self.client).await? };
            let lock = locked_out.iter().find_map(|table| locks.get(table));
            poller.set_snapshot_obstacle(lock.map(|lock| format!("a snapshot is waiting for {lock}")));
        }
    }

    /// Whether the range's query still reads the rows and columns that the snapshot has. A rewritten or truncated table
    /// would look empty to it. The answer holds for as long as the table stays locked.
    pub(super) async fn is_unchanged(&self, range: &Range<'_>) -> Result<bool, Error> {
        let (table, source) = (&range.published.table, &range.source);
        let (numbers, names): (Vec<_>, Vec<_>) = table.carried().map(|column| (column.number, &column.name)).unzip();
        let (types, modifiers): (Vec<_>, Vec<_>) = range.published.column_types.iter().copied().unzip();
        let (leaves, files): (Vec<_>, Vec<_>) = range.storage.iter().map(|leaf| (leaf.table, leaf.filenode)).unzip();
        let links: Vec<_> =
            range.storage.iter().map(|leaf| leaf.links.as_ref().and_then(|links| links.last())).collect();
        let labels = table.types.iter().flat_map(|of| of.label_ids.iter().zip(&of.labels));
        let (label_ids, labels): (Vec<&u32>, Vec<_>) = labels.unzip();
        let parameters: [&(dyn tokio_postgres::types::ToSql + Sync); _] = [
            &table.id,
            &numbers,
            &names,
            &types,
            &modifiers,
            &source.id,
            &source.schema,
            &source.name,
            &leaves,
            &files,
            &links,
            &label_ids,
            &labels,
        ];
        Ok(with_timeout(self.client.query_one(&self.unchanged, &parameters)).await?.get(0))
    }

    pub(super) async fn cancel(&self, backend: &Backend) -> Result<(), Error> {
        with_timeout(self.client.execute("SELECT pg_cancel_backend($1)", &[&backend.pid])).await.map(drop)
    }
}
