//! Finding out whether DDL that the stream omits made a batch fail, and dealing with it.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use walrace_event::{Body, Code, Lsn, Position, Problem, Table, TableId};
use walrace_plan::Lookahead;
use walrace_schema::Refused;

use crate::context::Context;
use crate::objects;
use crate::replica::Replica;
use crate::schema::{self, Occasion};

/// How long to wait at the end of the log for a tracer, should capture be down.
const TRACER_PATIENCE: Duration = Duration::from_secs(5);

/// Asks for a reading of the catalog, and reads the log up to it.
pub(super) async fn read_ahead(cx: &Context<'_>, position: Position) -> Lookahead {
    let (tracer, mut reader) = (cx.send_tracer(), cx.subscription.log.read(position));
    let (mut lookahead, mut deadline) = (Lookahead::starting_at(position.sequence), None);
    loop {
        let patience = deadline.unwrap_or_else(|| Instant::now() + TRACER_PATIENCE);
        let delivery = cx.shutdown.run_until_cancelled(timeout_at(patience, reader.next())).await;
        // A fault further on is met when the cursor gets there.
        let Some(Ok(Ok(delivery))) = delivery else { return lookahead };
        for entry in delivery.items {
            let is_ours = matches!(entry.event.body, Body::Tracer { id, .. } if id == tracer);
            lookahead.note(entry.event, entry.next.sequence);
            if is_ours {
                return lookahead;
            }
        }
        if delivery.at_end {
            deadline.get_or_insert(patience);
        }
    }
}

/// Whether another attempt may do better. A table whose rows are in doubt is set aside for a new snapshot. One that has
/// come to allow more, such as NULLs or a new enum label, is altered ahead of time, once the `failed` transaction is `alone`.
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
    if alone && lookahead.may_admit(failed) && admit(replica, lookahead, id, problem).await? {
        return Ok(true);
    }
    if alone && lookahead.mark_outdated(id, failed) {
        return Ok(true);
    }
    let old = replica.ledger.definition(id);
    if alone
        && has_type_from_later(replica, &old, failed)
        && set_aside(replica, id, "a later snapshot has changed its types").await?
    {
        return Ok(true);
    }
    let Some(loose) = lookahead.loosened(&old, since) else { return Ok(false) };
    if !alone {
        return Ok(true);
    }
    replica.begin().await?;
    replica.ledger.update(id, |tracked| tracked.definition = loose.clone());
    replica.bindings.forget(id);
    let altered = async {
        schema::align(replica, id, Occasion::Definition(failed)).await?;
        schema::reworded(replica, &old, &loose).await
    };
    match altered.await {
        Ok(None) => {}
        Ok(Some(reason)) if replica.ledger.is_mirror(replica.settings, id) => {
            replica.ledger.withdraw(replica.settings, &loose, None, &reason)
        }
        Err(problem) if problem.is_transient() || problem.code == Code::SchemaChange => return Err(problem),
        Ok(Some(_)) | Err(_) => return replica.rollback().await.map(|()| false),
    }
    replica.commit(false).await.map(|()| true)
}

/// Whether another table, from a snapshot after `lsn`, has one of this one's enums with other labels.
fn has_type_from_later(replica: &Replica<'_>, table: &Table, lsn: Lsn) -> bool {
    let later = replica.ledger.tables().filter(|other| other.definition.id != table.id && other.snapshot_lsn > lsn);
    let mut types = later.flat_map(|other| &other.definition.types);
    types.any(|now| {
        table.types.iter().any(|then| then.id == now.id && then.labels.iter().any(|it| !now.labels.contains(it)))
    })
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

/// Has the table reconciled with a new snapshot. False if it is no mirror.
pub(super) async fn set_aside(replica: &mut Replica<'_>, id: TableId, reason: &str) -> Result<bool, Problem> {
    if !replica.is_mirror(id).await? {
        return Ok(false);
    }
    let table = replica.ledger.definition(id);
    replica.ledger.withdraw(replica.settings, &table, None, reason);
    replica.save().await.map(|()| true)
}
