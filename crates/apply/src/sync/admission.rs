//! The beginning of a snapshot: which of its tables are loaded from it.

use std::sync::Arc;

use foldhash::HashMap;
use walrace_event::snapshot::{Begin, SnapshotCursor};
use walrace_event::{Problem, Table, Timestamp};
use walrace_plan::ledger::{Phase, Round, RowsAsked};
use walrace_plan::sync;

use super::{fail, start_lsn};
use crate::replica::Replica;
use crate::{newcomers, schema, streams};

/// `cursor` stands after the record.
pub(super) async fn begin_loading(
    replica: &mut Replica<'_>,
    mut begin: Begin,
    cursor: SnapshotCursor,
) -> Result<(), Problem> {
    let (settings, mapping) = (replica.settings, &replica.settings.mapping);
    let backdated = start_lsn::backdate(replica.cx, &replica.ledger, &mut begin).await?;
    let progress = &mut replica.ledger.progress;
    progress.round = Some(Round::Loading { cursor, log: begin.log });
    let is_first = !std::mem::replace(&mut progress.started, true);
    let asked = progress.rows_asked.take().unwrap_or(RowsAsked::All);
    newcomers::count(replica, &replica.ledger.ids_where(|it| it.phase.is_requested()), begin.lsn).await?;
    let awaited = redefine_awaited(replica, &begin).await?;
    let matches = replica.ledger.require_matches(mapping, []);
    let outbox = if awaited.iter().any(|(it, _)| is_first || replica.ledger.table(it.id).is_some_and(|it| it.initial)) {
        replica.ledger.require_outbox(settings, true)
    } else {
        Ok(())
    };
    let fits = replica.ledger.require_rules_match(mapping).and(outbox);
    let mut collisions: HashMap<_, _> =
        streams::collisions(&mut *replica.db, &replica.ledger, settings).into_iter().collect();
    // The slot by which the publisher is known may be younger than the session.
    let announces_first = replica.circles.look_for_captures(&mut *replica.db, &replica.ledger).await?;
    replica.circles.announcement_due = true;

    for (table, estimated_rows) in awaited {
        let needs_rows = sync::admit(&mut replica.ledger, settings, &table, is_first);
        let refusal = match replica.refuse_circle(&table).await {
            Err(problem) if problem.is_transient() => return Err(problem),
            checked => checked
                .and(fits.clone())
                .and(collisions.remove(&table.id).map_or(Ok(()), Err))
                .and_then(|()| replica.ledger.refuse_lookalike(mapping, &table))
                .and_then(|()| streams::admit(replica, table.id))
                .err(),
        };
        let is_unannounced = replica.ledger.table(table.id).is_some_and(|tracked| tracked.mapping.is_none());
        let problem = match refusal.or_else(|| matches.clone().err().filter(|_| !mapping.has_entry_for(&table))) {
            Some(refusal) => refusal,
            None if announces_first && is_unannounced => {
                replica.ledger.adopt_mapping(mapping, &table);
                Problem::unavailable("the subscriber may be a publisher too, so the table is announced there first")
            }
            None if needs_rows && !asked.includes(&table) => Problem::unavailable("its rows were not asked for"),
            None => {
                replica.look_for_others(table.id, false).await?;
                replica.ledger.adopt_mapping(mapping, &table);
                replica.bindings.forget(table.id);
                replica.ledger.update(table.id, |tracked| {
                    tracked.phase = Phase::Loading { into: None, rows: 0, estimated_rows, began: Timestamp::now() };
                    tracked.snapshot_lsn =
                        settings.start_lsn.filter(|_| backdated.contains(&table.id)).unwrap_or(begin.lsn);
                });
                continue;
            }
        };
        fail(replica, table.id, problem).await?;
    }
    replica.ledger.progress.lost_place = false;
    for unpublished in replica.ledger.ids_where(|table| matches!(table.phase, Phase::Requested { mentioned: false })) {
        newcomers::require_no_rows(replica, unpublished)?;
        replica.ledger.remove(unpublished);
    }
    replica.circles.announce_if_due(&mut *replica.db, &replica.ledger).await
}

/// Gives the tables that wait for this snapshot its definitions. Returns those that the mapping covers, each with an
/// estimate of its rows.
async fn redefine_awaited(replica: &mut Replica<'_>, begin: &Begin) -> Result<Vec<(Arc<Table>, u64)>, Problem> {
    let (mapping, mut awaited) = (&replica.settings.mapping, Vec::new());
    for table in &begin.tables {
        let (definition, id) = (replica.ledger.with_former_ancestor(&table.definition, mapping), table.definition.id);
        match replica.ledger.table(id).map(|tracked| &tracked.phase) {
            Some(Phase::Requested { .. }) => {}
            None if replica.ledger.progress.position.is_none() => replica.ledger.add(definition.clone()),
            _ => continue,
        }
        replica.savepoint().await?;
        let renamed = schema::follow_rename(replica, &replica.ledger.definition(id), &definition, begin.lsn).await;
        let renamed = match renamed {
            // With no tables to rename, it has changed nothing but the ledger.
            Err(problem) if !problem.is_transient() && replica.db.tables().is_none() => {
                replica.ledger.end_savepoint(false);
                Err(problem)
            }
            renamed => replica.end_savepoint(renamed).await?,
        };
        if let Err(problem) = renamed {
            fail(replica, id, problem).await?;
        } else if mapping.covers(&definition) {
            replica.ledger.redefine(mapping, &definition);
            awaited.push((definition, table.estimated_rows));
        } else {
            replica.ledger.track(mapping, &definition);
        }
    }
    Ok(awaited)
}
