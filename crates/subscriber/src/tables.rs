//! A subscriber that keeps rows in tables.

use async_trait::async_trait;
use walrace_event::{Counter, Inflow, Problem, Table, TableId, Upstream, UserType};
use walrace_plan::diff::Alteration;
use walrace_plan::ledger::{Stamped, TableStamp};
use walrace_plan::{Feed, Target, TargetName, money};

use crate::comparison::Differences;
use crate::readers::{Indexes, Partitions, Views};
use crate::schemas::Schemas;

/// DDL is asked for inside transactions. An engine whose DDL commits runs it on another connection, and fails with
/// `Code::InUse` if the open transaction has touched the table.
#[async_trait]
pub trait Tables: Send {
    async fn exists(&mut self, name: &TargetName) -> Result<bool, Problem>;
    /// Fails if the table is there but Walrace cannot write to it as it must.
    async fn describe(&mut self, name: &TargetName) -> Result<Option<Target>, Problem>;
    /// The same for many, where that saves round trips. It may end early, and leaves out those that `describe` would fail for.
    async fn describe_all(&mut self, _names: &[TargetName]) -> Result<Vec<Target>, Problem> {
        Ok(Vec::new())
    }
    async fn has_rows(&mut self, target: &Target) -> Result<bool, Problem>;

    /// With its schema and types. The indexes may wait for `create_indexes`, which follows the load.
    async fn create(&mut self, table: &Table) -> Result<(), Problem>;
    async fn create_indexes(&mut self, table: &Table) -> Result<(), Problem>;
    /// Runs a mapping's `create` script, which may have several statements.
    async fn run_script(&mut self, script: &str) -> Result<(), Problem>;
    /// Returns the DDL that makes these alterations, having run it if told to `run` it. `table` is what they lead to.
    async fn alter(
        &mut self,
        target: &Target,
        table: &Table,
        alterations: &[Alteration],
        run: bool,
    ) -> Result<Vec<String>, Problem>;
    /// Empties the tables, and no others.
    async fn truncate(&mut self, targets: &[&Target]) -> Result<(), Problem>;
    /// Takes the counters that the table owns back to their start, after a truncate.
    async fn restart_counters(&mut self, target: &Target) -> Result<(), Problem>;
    /// Deletes the rows that meet a condition in the publisher's SQL. False, with nothing done, if it does not speak that.
    async fn delete_where(&mut self, _target: &Target, _condition: &str) -> Result<bool, Problem> {
        Ok(false)
    }
    /// Tells the engine that the table's size has changed a great deal.
    async fn analyze(&mut self, name: &TargetName) -> Result<(), Problem>;

    /// Makes the feed an empty `Place::Stage`, in place of any that was there.
    async fn open_stage(&mut self, feed: &Feed) -> Result<(), Problem>;
    /// Writes to the target only what differs from the stage. Rows that the stage lacks go only if told to `delete`.
    async fn reconcile(&mut self, feed: &Feed, delete: bool) -> Result<Differences, Problem>;
    /// Drops the stages of all of a table's feeds, now or as the transaction commits.
    async fn drop_stages(&mut self, table: TableId) -> Result<(), Problem>;

    /// What the subscriber's other subscriptions have stored under this key of their ledgers, each with its name. Needs no
    /// lease, and creates nothing. With `lock`, which is for use in a transaction, it sees all that is committed, and
    /// any other subscription that asks for the same key with `lock` waits until that transaction has ended.
    async fn entries_of_others(&mut self, key: &str, lock: bool) -> Result<Vec<(String, String)>, Problem>;
    /// Makes the counters give values beyond the publisher's, and never lowers one. Returns a line about each.
    async fn advance(&mut self, counters: &[Counter]) -> Result<Vec<String>, Problem>;

    /// Each table's stamp, or `None` if it is missing, given the one that it had. A table that had none is accepted as it
    /// is. For use in a transaction.
    async fn stamps(&mut self, tables: &[(Stamped, Option<String>)]) -> Result<Vec<Option<TableStamp>>, Problem>;

    /// Without it, a table gets only what its definition has.
    fn schemas(&mut self) -> Option<&mut dyn Schemas> {
        None
    }

    fn indexes(&mut self) -> Option<&mut dyn Indexes> {
        None
    }

    fn views(&mut self) -> Option<&mut dyn Views> {
        None
    }

    fn partitions(&mut self) -> Option<&mut dyn Partitions> {
        None
    }

    /// A problem for each of these tables that exists, and that Walrace may not alter.
    async fn unalterable(&mut self, _tables: &[TargetName]) -> Result<Vec<Problem>, Problem> {
        Ok(Vec::new())
    }

    /// Whether its restores drop every table first, and then add their rows to whatever tables they find.
    fn drops_before_restoring(&self) -> bool {
        false
    }

    /// The tables that a crash of the subscriber empties.
    async fn unlogged(&mut self) -> Result<Vec<TargetName>, Problem> {
        Ok(Vec::new())
    }

    /// The labels of its own enum of that name, in order, if it has one.
    async fn labels(&mut self, _of: &UserType) -> Result<Option<Vec<String>>, Problem> {
        Ok(None)
    }

    /// The decimal places that the subscriber's users take `money` to have.
    fn money_scale(&self) -> u8 {
        money::USUAL_SCALE
    }

    /// Each way in which a capture of the subscriber's database might read the rows that are written to this table.
    async fn captured_as(&mut self, _name: &TargetName) -> Result<Vec<Upstream>, Problem> {
        Ok(Vec::new())
    }

    /// Whether such a capture can tell the writes of this holder of the lease from the application's.
    fn marks_writes(&self) -> bool {
        false
    }

    /// Tells any such capture where the tables' rows come from, within the open transaction.
    async fn announce(&mut self, _inflows: &[Inflow]) -> Result<(), Problem> {
        Ok(())
    }
}
