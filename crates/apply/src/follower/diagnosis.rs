//! Finding out whether DDL that the stream omits made a batch fail, and dealing with it.

use std::sync::Arc;

use walrace_event::{Code, Lsn, Position, Problem, Table, TableId, UserType};
use walrace_plan::diff::renamed_labels;
use walrace_plan::ledger::{Doubt, Ledger, Phase};
use walrace_plan::{Lookahead, OnDoubt};
use walrace_schema::Refused;

use crate::context::Context;
use crate::objects;
use crate::read_ahead::ReadAhead;
use crate::replica::Replica;
use crate::schema::{self, Occasion, types};

/// Asks for a reading of the catalog, and reads the log up to it.
pub(super) async fn read_ahead(cx: &Context<'_>, position: Position) -> Lookahead {
    let (mut lookahead, mut ahead) = (Lookahead::starting_at(position.sequence), ReadAhead::open(cx, position));
    while let Some(entry) = ahead.next().await {
        lookahead.note(entry.event, entry.next.sequence);
    }
    lookahead.is_cut_short = !ahead.is_complete;
    lookahead
}

/// Looks in the log ahead for DDL that explains the failure, and returns whether another attempt may do better. A table
/// whose rows are in doubt is set aside for a new snapshot. A table that has come to allow more, such as NULLs or a new
/// enum label, is altered ahead of time, once the `failed` transaction is `alone` in its batch.
pub(super) async fn explain(
    replica: &mut Replica<'_>,
    lookahead: &mut Lookahead,
    id: TableId,
    failed: Lsn,
    problem: &Problem,
    alone: bool,
) -> Result<bool, Problem> {
    let since = replica.ledger.table(id).map_or(failed, |tracked| tracked.snapshot_lsn.max(failed));
    if let Some(reason) = lookahead.take_doubt(id, since)
        && set_aside(replica, id, &reason).await?
    {
        return Ok(true);
    }
    if alone && lookahead.may_admit(id, failed) && admit(replica, lookahead, id, problem).await? {
        return Ok(true);
    }
    if alone && lookahead.mark_outdated(id, failed) {
        return Ok(true);
    }
    let old = replica.ledger.definition(id);
    let may_hold_label = |table| types::may_hold_label(&replica.ledger, table, problem.column.as_deref());
    let is_label = problem.code == Code::Rejected && lookahead.later(id, Lsn(0)).chain([&*old]).any(may_hold_label);
    let may_gain = is_label && !lookahead.has_given_labels(id, failed);
    let later_labels = || types::with_later_labels(&replica.ledger, &old).filter(|_| may_gain);
    let loose = if alone { lookahead.take_loosened(&old, since, failed) } else { lookahead.loosened(&old, since) };
    let of_neighbour = || (alone && may_gain).then(|| renaming_neighbour(&replica.ledger, lookahead, id, failed))?;
    let Some(loose) = loose.or_else(of_neighbour).or_else(later_labels) else {
        // A label may also have had a name that no reading saw.
        return Ok(alone && is_label && set_aside(replica, id, "an enum label has had another name").await?);
    };
    if !alone {
        return Ok(true);
    }
    let old = replica.ledger.definition(loose.id);
    replica.begin().await?;
    replica.ledger.update(loose.id, |tracked| tracked.definition = loose.clone());
    replica.bindings.forget(loose.id);
    let altered = async {
        schema::align(replica, loose.id, Occasion::Definition(failed)).await?;
        schema::reworded(replica, &old, &loose).await
    };
    match altered.await {
        Ok(None) => {}
        Ok(Some(reason)) if replica.ledger.is_mirror(replica.settings, loose.id) => {
            replica.ledger.withdraw(replica.settings, &loose, None, &reason)
        }
        Err(problem) if problem.is_transient() || problem.code == Code::SchemaChange => return Err(problem),
        Ok(Some(_)) => return replica.rollback().await.map(|()| false),
        Err(cause) => {
            tracing::warn!(table = %old, "cannot alter it ahead of its definition: {cause}");
            replica.rollback().await?;
            return Ok(is_label && set_aside(replica, id, "an enum label could not be followed in time").await?);
        }
    }
    replica.commit(false).await.map(|()| true)
}

/// An enum that is new to the table keeps the names that other tables' rows need, until one of those has the rename. Returns
/// such a table, with its labels renamed ahead of time.
fn renaming_neighbour(ledger: &Ledger, lookahead: &mut Lookahead, id: TableId, failed: Lsn) -> Option<Arc<Table>> {
    // One reading defines all its tables at one LSN.
    let (since, own) = (Lsn(failed.0.saturating_sub(1)), ledger.definition(id));
    let is_gained = |of: &UserType| {
        let has_it = |table: &Table| table.types.iter().any(|it| it.id == of.id);
        !has_it(&own) && lookahead.later(id, since).any(has_it)
    };
    let has_rename = |other: &&Arc<Table>| {
        let later = lookahead.loosened(other, since);
        later.is_some_and(|later| renamed_labels(&other.types, &later.types).iter().any(|(of, ..)| is_gained(of)))
    };
    let other = ledger.tables().filter(|it| it.phase.has_snapshot()).map(|it| &it.definition).find(has_rename)?;
    lookahead.take_loosened(other, since, failed)
}

/// Takes in the schema's updates ahead of time, until one lets the subscriber's table admit more. False if none does.
async fn admit(
    replica: &mut Replica<'_>,
    lookahead: &mut Lookahead,
    id: TableId,
    problem: &Problem,
) -> Result<bool, Problem> {
    // A key can also be in the way of a column's DDL, or unable to find the table's rows.
    let refused = if problem.code == Code::Conflict { Refused::ByCheck } else { Refused::ByKey };
    // The server names the column of a row that it refuses only for a NULL.
    let mut null = problem.column.as_deref().filter(|_| problem.code == Code::Conflict);
    while objects::followed(replica).is_some() {
        replica.begin().await?;
        let admits_more = objects::admit(replica, id, refused).await?;
        let mut has_more = false;
        if admits_more {
            replica.ledger.progress.schema.iter_mut().for_each(|schema| schema.loose_until = lookahead.last_lsn);
        } else if let Some(json) = lookahead.take_schema() {
            objects::receive(replica, &json)?;
            has_more = true;
        } else if let Some(column) = null.take() {
            replica.ledger.put_objects(walrace_schema::note_null(replica.ledger.objects(), id, column));
            has_more = true;
        }
        replica.commit(false).await?;
        if !has_more {
            return Ok(admits_more);
        }
    }
    Ok(false)
}

/// Has the table reconciled with a new snapshot. False if that is for an operator to decide.
pub(super) async fn set_aside(replica: &mut Replica<'_>, id: TableId, reason: &str) -> Result<bool, Problem> {
    let (is_mirror, Replica { ledger, settings, .. }) = (replica.is_mirror(id).await?, &mut *replica);
    match settings.on_doubt {
        OnDoubt::Stop => return Ok(false),
        _ if is_mirror => ledger.withdraw(settings, &ledger.definition(id), None, reason),
        OnDoubt::Resync if settings.capabilities.has_tables && ledger.is_in(id, Phase::has_snapshot) => {
            _ = ledger.resolve_doubt(settings, id, Doubt::new(reason))
        }
        _ => return Ok(false),
    }
    replica.save().await.map(|()| true)
}
