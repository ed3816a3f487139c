//! Generated columns that the subscriber may compute otherwise than the publisher did.
//!
//! The log does not show where a user's function was replaced, and the publisher keeps the old values of rows that it has
//! not written since. So only a snapshot can say which rows to compute again.

use std::sync::Arc;

use walrace_event::{Action, Problem, Table};
use walrace_plan::ledger::{Ledger, Phase};
use walrace_plan::{Feed, TargetName, computed};
use walrace_schema::Kind;

use crate::replica::Replica;

/// Whether rows that a table has been fed with may hold the values of an earlier function.
pub(crate) fn may_be_stale(ledger: &Ledger, table: &Table) -> bool {
    let mut columns = walrace_schema::columns_of(ledger.objects(), table.id);
    ledger.table(table.id).is_some_and(|tracked| !tracked.initial)
        && columns.any(|it| it.detail("generated").is_some() && it.needs.iter().any(|id| id.kind == Kind::Function))
}

/// Call when such a function has been replaced. The server does not record what a function's body calls.
pub(super) fn doubt_all(replica: &mut Replica<'_>) -> Result<(), Problem> {
    const REASON: &str = "a function that its generated columns may call has been replaced";
    let (ledger, settings) = (&mut replica.ledger, replica.settings);
    for id in ledger.ids_where(|tracked| tracked.phase.has_snapshot() && may_be_stale(ledger, &tracked.definition)) {
        let table = ledger.definition(id);
        if !ledger.is_mirror(settings, id) {
            let cause = format!(
                "{table} may differ from the publisher: {REASON}. It is no mirror, so it is not reconciled unasked"
            );
            return Err(Problem::setup(cause, Action::resync(&settings.name, [table.to_string()])));
        }
        ledger.withdraw(settings, &table, None, REASON);
    }
    Ok(())
}

/// The feed of a second stage, which holds the publisher's generated values too.
pub(crate) fn with_values(ledger: &Ledger, feed: &Feed) -> Option<Arc<Feed>> {
    let is_needed = feed.projection.is_identity() && may_be_stale(ledger, &feed.source);
    is_needed.then(|| computed::with_computed(feed).ok()).flatten().flatten().map(Arc::new)
}

/// Call once the feed's target has been reconciled.
pub(crate) async fn renew(replica: &mut Replica<'_>, feed: &Feed) -> Result<(), Problem> {
    match (with_values(&replica.ledger, feed), super::schemas(&mut *replica.db)) {
        (Some(whole), Some(db)) => db.generate_again(feed, &whole).await,
        _ => Ok(()),
    }
}

/// Fails if the subscriber has a published root as one table, which cannot compute a column as each partition does.
pub(crate) async fn require_one_expression(replica: &mut Replica<'_>, table: &Table) -> Result<(), Problem> {
    let own = walrace_schema::own_expression(replica.ledger.objects(), table.id);
    let Some((partition, column)) = own.map(|(partition, it)| (partition.name.clone(), it.name.clone())) else {
        return Ok(());
    };
    let target = replica.tables()?.describe(&TargetName::of(table)).await?;
    if target.is_some_and(|it| !it.partitioned && it.column(&column).is_some_and(|it| it.generated)) {
        let cause = format!(
            "its partition {partition} generates {column} by an expression of its own, and the subscriber's table is not partitioned"
        );
        return Err(Problem::setup(
            cause,
            "publish the partitions instead of their root, or give them all one expression",
        ));
    }
    Ok(())
}

/// Has each live table that fails that test copied again, which then says why it cannot be.
pub(super) async fn doubt_own_expressions(replica: &mut Replica<'_>) -> Result<(), Problem> {
    for id in replica.ledger.ids_where(|tracked| matches!(tracked.phase, Phase::Following)) {
        let table = replica.ledger.definition(id);
        match require_one_expression(replica, &table).await {
            Err(problem) if !problem.is_transient() => {
                replica.ledger.withdraw(replica.settings, &table, None, &problem.cause)
            }
            checked => checked?,
        }
    }
    Ok(())
}
