//! The lease, transactions, and the subscription's own records.

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;
use walrace_event::Problem;
use walrace_plan::Skip;
use walrace_plan::ledger::Stored;
use walrace_plan::skipped::Recorded;

#[async_trait]
pub trait State: Send {
    /// Takes the lease if it is free, and shuts out its last holder. It is held until the subscriber is dropped.
    async fn try_lease(&mut self) -> Result<bool, Problem>;
    async fn is_leased(&mut self) -> Result<bool, Problem>;
    /// Fires if the lease's connection ends or falls silent. A subscriber whose every call is bounded has no need of it.
    fn lease_lost(&self) -> Option<CancellationToken> {
        None
    }
    /// What the holder of the lease is waiting for on the subscriber, if that can be seen from outside.
    async fn obstacle(&mut self) -> Result<Option<String>, Problem> {
        Ok(None)
    }

    /// Needs no lease, and creates nothing.
    async fn stored(&mut self) -> Result<Stored, Problem>;
    async fn begin(&mut self) -> Result<(), Problem>;
    /// Commits with `changes`, unless the lease has passed on or the stored progress is not the one that it last saw. A
    /// commit that is not `durable` may be lost in a crash, position and all, and is then applied again.
    async fn commit(&mut self, changes: &Stored, durable: bool) -> Result<(), Problem>;
    /// Does nothing outside a transaction.
    async fn rollback(&mut self) -> Result<(), Problem>;

    /// Needs no lease.
    async fn place_order(&mut self, order: &str) -> Result<(), Problem>;
    /// Fails if the lease is lost.
    async fn has_orders(&mut self) -> Result<bool, Problem>;
    /// Those that have yet to be taken, oldest first. Needs no lease.
    async fn pending_orders(&mut self) -> Result<Vec<String>, Problem>;
    /// Removes the orders, oldest first, within the open transaction.
    async fn take_orders(&mut self) -> Result<Vec<String>, Problem>;
    async fn record_skips(&mut self, skips: &[Skip]) -> Result<(), Problem>;
    /// Up to `most` of the skipped changes whose ids are above `after`, oldest first. Needs no lease.
    async fn read_skips(&mut self, after: i64, most: usize) -> Result<Vec<Recorded>, Problem>;
    /// How many there are, up to `most`. `None` where they can never be removed.
    async fn count_skips(&mut self, _most: usize) -> Result<Option<usize>, Problem> {
        Ok(None)
    }
    /// Removes a skipped change, or gives it a new reason. Needs no lease.
    async fn settle_skip(&mut self, _skip: &Recorded, _reason: Option<&str>) -> Result<(), Problem> {
        Err(Problem::setup("this subscriber cannot remove skipped changes", "delete their topic"))
    }
    /// Removes all that Walrace keeps for this subscription, and nothing of the user's.
    async fn forget(&mut self) -> Result<(), Problem>;
}

#[async_trait]
pub trait Savepoints: Send {
    async fn savepoint(&mut self) -> Result<(), Problem>;
    /// Ends the newest savepoint, and undoes its work unless told to `keep` it.
    async fn end_savepoint(&mut self, keep: bool) -> Result<(), Problem>;
}

/// For a call that needs the lease and no longer has it.
pub fn fenced() -> Problem {
    Problem::unavailable(
        "another instance has taken the subscription's lease, or the subscriber was restored from a backup",
    )
}

/// For an order to a subscription that has no bookkeeping.
pub fn never_ran() -> Problem {
    Problem::setup("the subscription has never run on this subscriber", "start apply")
}
