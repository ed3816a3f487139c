//! Generated columns that call a user's function. The log does not show where that function was replaced, and the publisher
//! keeps the old values of rows that it has not written since. So only a snapshot can say which rows to compute again.

use std::sync::Arc;

use walrace_event::{Action, Problem, Table};
use walrace_plan::ledger::Ledger;
use walrace_plan::{Feed, computed};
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
