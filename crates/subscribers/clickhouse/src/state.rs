//! The lease, transactions and orders.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use walrace_event::Problem;
use walrace_plan::Skip;
use walrace_plan::ledger::Stored;
use walrace_plan::skipped::Recorded;
use walrace_subscriber::{Savepoints, State, fenced, never_ran};

use crate::catalog::{self, Holder};
use crate::committer::Committer;
use crate::fold;
use crate::head::{Commit, Head};
use crate::layout::{Keeping, Layout};
use crate::lease::Lease;
use crate::server::error_name;
use crate::session::{Session, Transaction};
use crate::sql::{DURABLE, literal};
use crate::versions::{PERIOD, Versions};

/// Starts the key of the record that says that an order has been taken. The ledger's keys are JSON.
const TAKEN: &str = "order ";
/// Seconds, so that a partition of recent changes can soon be dropped whole.
const LONGEST_PERIOD: u64 = 10;

#[async_trait]
impl State for Session {
    async fn try_lease(&mut self) -> Result<bool, Problem> {
        if self.holder.is_some() {
            return Ok(true);
        }
        let server = self.server.clone();
        let Some(lease) = Lease::take(&server).await? else { return Ok(false) };
        self.tasks.spawn(lease.clone().keep());
        let orders = format!("(id UInt64, text String) ENGINE = MergeTree ORDER BY id SETTINGS {DURABLE}");
        let holds = "(reader String, version UInt64, at DateTime64(6)) ENGINE = Memory \
                     SETTINGS min_rows_to_keep = 500, max_rows_to_keep = 1000";
        for (table, definition) in [("orders", &*orders), ("holds", holds)] {
            server.run(&format!("CREATE TABLE IF NOT EXISTS {} {definition}", server.own_table(table))).await?;
        }
        let head = Head::take_over(&server, &lease).await?;
        self.versions = Versions::after(head.last.visible.clone());
        let holder =
            Arc::new(Holder { server, lease, clock: head.clock, head: Mutex::new(head), structure: Mutex::default() });
        self.holder = Some(holder.clone());
        self.layouts.clear();
        self.provide_records().await?;
        let (committer, task) = Committer::start(holder.clone());
        self.outbox.committer = Some(committer);
        self.tasks.spawn(task.in_current_span());
        self.tasks.spawn(fold::run(holder).in_current_span());
        Ok(true)
    }

    async fn is_leased(&mut self) -> Result<bool, Problem> {
        Lease::is_held(&self.server).await
    }

    fn lease_lost(&self) -> Option<CancellationToken> {
        self.holder.as_ref().map(|holder| holder.lease.lost.clone())
    }

    async fn stored(&mut self) -> Result<Stored, Problem> {
        let Some(Commit { visible, progress: Some(progress), .. }) = self.seen().await? else {
            return Ok(Stored::default());
        };
        let entries = self.read_records(&visible).await?.into_iter().filter(|(key, _)| !key.starts_with(TAKEN));
        let stored =
            Stored { progress: Some(progress), entries: entries.map(|(key, value)| (key, Some(value))).collect() };
        self.owners.recall(&stored);
        Ok(stored)
    }

    async fn begin(&mut self) -> Result<(), Problem> {
        self.rollback().await?;
        // A commit that failed may yet have counted versions that this session would use next.
        if self.lease_lost().is_some_and(|lost| lost.is_cancelled()) {
            return Err(fenced());
        }
        self.versions.mark();
        Ok(())
    }

    async fn commit(&mut self, changes: &Stored, durable: bool) -> Result<(), Problem> {
        let holder = self.holder()?;
        self.write_records(&changes.entries).await?;
        let (mut visible, now) = (self.versions.visible.clone(), holder.clock.now());
        let ends_period = now >= visible.top / PERIOD + LONGEST_PERIOD.min(self.server.address.grace.as_secs());
        if self.transaction.is_batch
            && !durable
            && !ends_period
            && changes.entries.is_empty()
            && self.outbox.may_defer()
        {
            self.outbox.defer(visible.clone(), changes.progress.clone()).await?;
        } else {
            self.outbox.flush().await?;
            if ends_period {
                // Nothing has been written in between, so that need not be void.
                visible.top = now * PERIOD;
            }
            let mut head = holder.head.lock().await;
            head.commit(visible, changes.progress.clone()).await?;
            visible = head.last.visible.clone();
        }
        self.versions = Versions::after(visible);
        for table in std::mem::take(&mut self.transaction).spent_stages {
            self.drop_own_views(&format!("stage.{table}_")).await?;
        }
        Ok(())
    }

    async fn rollback(&mut self) -> Result<(), Problem> {
        if self.versions.is_open() || self.scratch.versions.is_open() {
            self.outbox.discard();
        }
        self.versions.roll_back();
        self.scratch.versions.roll_back();
        (self.transaction, self.scratch.frozen) = (Transaction::default(), None);
        Ok(())
    }

    async fn place_order(&mut self, order: &str) -> Result<(), Problem> {
        let (orders, text) = (self.server.own_table("orders"), literal(order));
        match self.server.run(&format!("INSERT INTO {orders} SELECT toUnixTimestamp64Nano(now64(9)), {text}")).await {
            Err(problem) if error_name(&problem) == Some("UNKNOWN_TABLE") => Err(never_ran()),
            placed => placed,
        }
    }

    async fn has_orders(&mut self) -> Result<bool, Problem> {
        let holder = self.holder()?;
        let sql = format!("SELECT count() FROM {} WHERE {}", self.server.own_table("orders"), holder.lease.fence());
        let count = self.server.value(&sql).await?;
        if count == self.orders_known_taken {
            return Ok(false);
        }
        let has_orders = !self.orders().await?.is_empty();
        self.orders_known_taken = if has_orders || self.versions.is_open() { 0 } else { count };
        Ok(has_orders)
    }

    async fn pending_orders(&mut self) -> Result<Vec<String>, Problem> {
        Ok(self.orders().await?.into_iter().map(|(_, text)| text).collect())
    }

    async fn take_orders(&mut self) -> Result<Vec<String>, Problem> {
        let (keys, orders): (Vec<_>, _) =
            self.orders().await?.into_iter().map(|(key, text)| ((key, Some(String::new())), text)).unzip();
        self.write_records(&keys).await.map(|()| orders)
    }

    async fn record_skips(&mut self, skips: &[Skip]) -> Result<(), Problem> {
        self.add_skips(skips).await
    }

    async fn read_skips(&mut self, after: i64, most: usize) -> Result<Vec<Recorded>, Problem> {
        self.list_skips(after, most).await
    }

    async fn count_skips(&mut self, most: usize) -> Result<Option<usize>, Problem> {
        Ok(Some(self.query_skips::<(usize,)>("count()", "").await?.pop().map_or(0, |(count,)| count.min(most))))
    }

    async fn settle_skip(&mut self, skip: &Recorded, reason: Option<&str>) -> Result<(), Problem> {
        if self.holder.is_some() { self.amend_skip(skip, reason).await } else { self.erase_skip(skip.id).await }
    }

    async fn forget(&mut self) -> Result<(), Problem> {
        if self.server.list_own("").await?.is_empty() {
            return Ok(());
        }
        if !self.try_lease().await? {
            return Err(fenced());
        }
        let holder = self.holder()?;
        self.drop_own_views("stage.").await?;
        fold::all(&holder).await?;
        let _structure = holder.structure.lock().await;
        let records = self.records_name();
        for (name, layout) in catalog::all_fed(&self.server).await?.into_iter().filter(|(name, _)| *name != records) {
            let ended = holder.show(&name, Layout { keeping: Keeping::Ended, ..layout }).await?;
            self.server.drop_table(&ended.recent()).await?;
        }
        // From here on, the subscription has never run.
        self.server.drop_table(&self.server.own("commits")).await?;
        holder.drop_whole(&records).await?;
        self.tasks.abort_all();
        self.holder = None;
        for table in self.server.list_own("").await? {
            self.server.drop_table(&table).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Savepoints for Session {
    async fn savepoint(&mut self) -> Result<(), Problem> {
        self.versions.mark();
        Ok(())
    }

    async fn end_savepoint(&mut self, keep: bool) -> Result<(), Problem> {
        self.versions.end_savepoint(keep);
        Ok(())
    }
}

impl Session {
    /// Those that have yet to be taken, each with the key of the record that will say so.
    async fn orders(&mut self) -> Result<Vec<(String, String)>, Problem> {
        let Some(commit) = self.seen().await? else { return Ok(Vec::new()) };
        let Some(taken) = self.record_keys_sql(&commit.visible, TAKEN).await? else { return Ok(Vec::new()) };
        let orders = self.server.own_table("orders");
        self.server
            .rows(&format!(
                "SELECT concat('{TAKEN}', id) AS key, text FROM {orders} WHERE key NOT IN ({taken}) ORDER BY id"
            ))
            .await
    }

    async fn drop_own_views(&mut self, start: &str) -> Result<(), Problem> {
        let holder = self.holder()?;
        let _structure = holder.structure.lock().await;
        for name in self.server.list_own(start).await? {
            self.layouts.remove(&name);
            holder.drop_whole(&name).await?;
        }
        Ok(())
    }
}
