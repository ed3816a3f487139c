//! A subscriber in memory. At any call it may lose the connection, or the process may crash.

mod overlap;
mod rows;
mod tables;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Notify;
use walrace_event::Problem;
use walrace_plan::ledger::{Ledger, Phase, Stored};
use walrace_plan::{Capabilities, Skip, WriteMode};
use walrace_subscriber::{Connector, Savepoints, State, Subscriber, fenced};

use crate::model::Contents;
use crate::world::{Sabotage, World, pause};

#[derive(Clone)]
pub(crate) struct MemorySubscriber {
    pub(crate) world: Arc<World>,
    /// Ends the process that uses it. An operator's commands have none, and meet no faults.
    pub(crate) crash: Option<Arc<Notify>>,
}

struct Connection {
    subscriber: MemorySubscriber,
    /// How often the subscriber had crashed when it was opened.
    opened_at: u64,
    /// The lease's epoch, and the progress that it or its extra writers last saw.
    lease: Option<(u64, Arc<Mutex<Option<String>>>)>,
    /// Only for an extra writer: what was committed when its view was last brought up to date.
    base: Option<Contents>,
    /// The open transaction's view, after what it was at each savepoint.
    views: Vec<Contents>,
    orders_taken: usize,
    mode: WriteMode,
}

#[async_trait]
impl Connector for MemorySubscriber {
    fn capabilities(&self) -> Capabilities {
        self.world.capabilities
    }

    async fn connect(&self, _subscription: &str) -> Result<Box<dyn Subscriber>, Problem> {
        let (subscriber, opened_at, mode) = (self.clone(), self.world.state().crashes, WriteMode::default());
        Ok(Box::new(Connection {
            subscriber,
            opened_at,
            lease: None,
            base: None,
            views: Vec::new(),
            orders_taken: 0,
            mode,
        }))
    }
}

impl fmt::Display for MemorySubscriber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("memory")
    }
}

impl Connection {
    /// Takes some time, in which a fault that is `times` as likely as usual may strike.
    async fn step(&self, times: u32) -> Result<(), Problem> {
        let MemorySubscriber { world, crash: Some(crash) } = &self.subscriber else { return Ok(()) };
        pause(1).await;
        if world.strikes(times) {
            match fastrand::u32(..5) {
                0 | 1 => {
                    crash.notify_one();
                    std::future::pending().await
                }
                // It is frozen for so long that its lease passes on, and then carries on as if it still had it.
                2 if self.holds_lease() => {
                    world.state().is_leased = false;
                    pause(1500).await;
                }
                _ => return Err(Problem::unavailable("the connection was lost")),
            }
        }
        if self.opened_at == world.state().crashes {
            Ok(())
        } else {
            Err(Problem::unavailable("the subscriber crashed"))
        }
    }

    /// Takes a step, and gives the open transaction's view.
    async fn view(&mut self) -> Result<&mut Contents, Problem> {
        self.step(1).await?;
        self.catch_up();
        Ok(self.views.last_mut().expect("apply uses tables only in a transaction"))
    }

    fn holds_lease(&self) -> bool {
        self.lease.as_ref().is_some_and(|(epoch, _)| *epoch == self.subscriber.world.state().epoch)
    }

    fn store(&mut self, changes: &Stored, durable: bool) -> Result<(), Problem> {
        self.catch_up();
        let (world, contents) = (self.subscriber.world.clone(), self.views.pop().expect("a transaction is open"));
        let (holds_lease, is_torn) = (self.holds_lease(), world.is_sabotaged(Sabotage::TornCommit) && world.strikes(5));
        let state = &mut *world.state();
        let (database, (_, seen)) = (&mut state.database, self.lease.as_ref().ok_or_else(fenced)?);
        let mut seen = seen.lock().expect("nothing panics while it is held");
        if !(holds_lease && *seen == database.progress || world.is_sabotaged(Sabotage::NoFencing)) {
            return Err(fenced());
        }
        database.contents = contents;
        if is_torn {
            return Err(fenced());
        }
        (database.progress, *seen) = (changes.progress.clone(), changes.progress.clone());
        state.orders.drain(..std::mem::take(&mut self.orders_taken).min(state.orders.len()));
        for (key, value) in &changes.entries {
            let entries = Arc::make_mut(&mut database.entries);
            _ = value.clone().map_or(entries.remove(key), |value| entries.insert(key.clone(), value));
            if key.starts_with(r#"{"table""#) {
                database.following.remove(key);
                let one = Ledger::decode(&Stored { progress: None, entries: vec![(key.clone(), value.clone())] })?;
                let following = one.tables().filter(|tracked| matches!(tracked.phase, Phase::Following));
                database.following.extend(following.map(|it| (key.clone(), (it.definition.id, it.snapshot_lsn))));
            }
        }
        let progress = Ledger::decode(&Stored { progress: changes.progress.clone(), entries: Vec::new() })?.progress;
        let live: Vec<_> =
            database.following.values().filter(|(_, since)| progress.lsn >= *since).map(|it| it.0).collect();
        let position = progress.position.map(|position| position.sequence);
        state.model.check_commit(&database.contents, position, &live, world.capabilities.has_tables);
        if durable {
            state.durable = database.clone();
        }
        Ok(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if self.base.is_none() && self.holds_lease() {
            self.subscriber.world.state().is_leased = false;
        }
    }
}

#[async_trait]
impl State for Connection {
    async fn try_lease(&mut self) -> Result<bool, Problem> {
        if self.is_leased().await? {
            return Ok(false);
        }
        let mut state = self.subscriber.world.state();
        (state.is_leased, state.epoch) = (true, state.epoch + 1);
        self.lease = Some((state.epoch, Arc::new(state.database.progress.clone().into())));
        Ok(true)
    }

    async fn is_leased(&mut self) -> Result<bool, Problem> {
        self.step(0).await.map(|()| self.subscriber.world.state().is_leased)
    }

    async fn stored(&mut self) -> Result<Stored, Problem> {
        self.step(1).await?;
        let database = &self.subscriber.world.state().database;
        let entries = database.entries.iter().map(|(key, value)| (key.clone(), Some(value.clone())));
        Ok(Stored { progress: database.progress.clone(), entries: entries.collect() })
    }

    async fn begin(&mut self) -> Result<(), Problem> {
        self.step(1).await?;
        assert!(self.views.is_empty(), "a transaction is open already");
        self.views.push(self.subscriber.world.state().database.contents.clone());
        self.base = self.base.as_ref().and(self.views.last().cloned());
        Ok(())
    }

    async fn commit(&mut self, changes: &Stored, durable: bool) -> Result<(), Problem> {
        self.step(1).await?;
        assert_eq!(self.views.len(), 1, "a commit ends one transaction, with no savepoint open");
        self.store(changes, durable)?;
        // The reply may be lost.
        self.step(2).await
    }

    async fn rollback(&mut self) -> Result<(), Problem> {
        (self.views, self.orders_taken) = (Vec::new(), 0);
        self.step(1).await
    }

    async fn place_order(&mut self, order: &str) -> Result<(), Problem> {
        let mut state = self.subscriber.world.state();
        state.orders.push(order.to_owned());
        Ok(())
    }

    async fn has_orders(&mut self) -> Result<bool, Problem> {
        self.step(0).await?;
        if self.subscriber.world.is_slow {
            tokio::time::sleep(Duration::from_millis(1100)).await;
        }
        if self.holds_lease() { Ok(!self.subscriber.world.state().orders.is_empty()) } else { Err(fenced()) }
    }

    async fn pending_orders(&mut self) -> Result<Vec<String>, Problem> {
        Ok(self.subscriber.world.state().orders.clone())
    }

    async fn read_skips(&mut self, _: i64, _: usize) -> Result<Vec<walrace_plan::skipped::Recorded>, Problem> {
        Err(Problem::unavailable("the simulated subscriber keeps no skipped changes"))
    }

    async fn take_orders(&mut self) -> Result<Vec<String>, Problem> {
        self.step(1).await?;
        let orders = self.subscriber.world.state().orders.clone();
        self.orders_taken = orders.len();
        Ok(orders)
    }

    async fn record_skips(&mut self, skips: &[Skip]) -> Result<(), Problem> {
        let is_stale = !self.holds_lease();
        let model = &mut self.subscriber.world.state().model;
        if !model.may_stop && !is_stale {
            model.fail(format!("a change was skipped with no conflict: {skips:?}"));
        }
        Ok(())
    }

    async fn forget(&mut self) -> Result<(), Problem> {
        let database = &mut self.subscriber.world.state().database;
        (database.progress, database.entries, database.following) = Default::default();
        Ok(())
    }
}

#[async_trait]
impl Savepoints for Connection {
    async fn savepoint(&mut self) -> Result<(), Problem> {
        let view = self.view().await?.clone();
        self.views.push(view);
        Ok(())
    }

    async fn end_savepoint(&mut self, keep: bool) -> Result<(), Problem> {
        self.views.remove(self.views.len() - if keep { 2 } else { 1 });
        self.step(1).await
    }
}
