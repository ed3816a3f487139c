//! The start and the end of one table's load.

use walrace_event::{Operations, Problem, TableId};
use walrace_plan::ledger::{LoadInto, Phase, Tracked};
use walrace_plan::{MappedTable, Others, place};
use walrace_schema::Refused;

use crate::objects::generated;
use crate::replica::Replica;
use crate::schema::{self, Occasion};
use crate::{objects, sharing};

/// Makes each feed's target ready, and returns where its rows go. Nothing has been written to it yet.
pub(super) async fn prepare(replica: &mut Replica<'_>, table: TableId) -> Result<Vec<LoadInto>, Problem> {
    let mut is_new = true;
    schema::make_way(replica).await?;
    objects::vacate(replica, &replica.ledger.definition(table)).await?;
    for mapped in replica.mapped_tables(table)?.iter().filter(|mapped| mapped.projection.has_target) {
        is_new &= !replica.tables()?.exists(&mapped.target()).await?;
        let others = sharing::look(&mut *replica.db, &mut replica.ledger, &mapped.target(), true).await?;
        sharing::refuse_doubling(&mut *replica.db, &replica.ledger, mapped, &others).await?;
        schema::adopt(replica, mapped).await?;
        schema::types::relabel_for_load(replica, mapped).await?;
        // Statements and other feeds may count on the keys.
        provide(replica, mapped, mapped.cannot_undo_load()).await?;
    }
    replica.bindings.forget(table);
    let is_reload = !is_new && replica.mapped_tables(table)?.iter().all(|it| it.is_unchanged() && it.should_be_equal());
    if is_reload {
        replica.ledger.put_objects(walrace_schema::note_reload(replica.ledger.objects(), table));
    }
    if !is_new {
        objects::admit(replica, table, Refused::Nothing).await?;
    }
    schema::align(replica, table, Occasion::Snapshot).await?;
    if is_reload {
        // A key that has moved to a new column of the old one's name differs only now that the old one is renamed.
        if objects::admit(replica, table, Refused::Nothing).await? {
            for mapped in replica.mapped_tables(table)? {
                replica.ledger.update_claim(&mapped.target(), |claim| claim.lacks_indexes |= claim.created);
            }
        }
        // A root's new partitions can be attached only once it has their columns.
        objects::provide_for(replica, &replica.ledger.definition(table), None).await?;
    }
    generated::require_one_expression(replica, &replica.ledger.definition(table)).await?;
    let mut places = Vec::new();
    for (mapped, feed) in replica.mapped_tables(table)?.iter().zip(schema::binding(replica, table).await?.iter()) {
        let has_rows = mapped.projection.has_target && replica.tables()?.has_rows(&feed.target).await?;
        let placement = place(&mut replica.ledger, replica.settings, mapped, has_rows)?;
        if placement.truncates_first {
            replica.tables()?.truncate(&[&feed.target]).await?;
        } else if placement.into == LoadInto::Stage {
            replica.tables()?.open_stage(feed).await?;
        }
        if let Some(whole) =
            generated::with_values(&replica.ledger, feed).filter(|_| placement.into != LoadInto::Nowhere)
        {
            replica.tables()?.open_stage(&whole).await?;
        }
        places.push(placement.into);
    }
    Ok(places)
}

/// Makes again the targets that have been dropped, so that the changes before their snapshot have somewhere to go.
pub(super) async fn provide_for_unsent(replica: &mut Replica<'_>) -> Result<(), Problem> {
    replica.begin().await?;
    for table in replica.ledger.ids_where(|tracked| tracked.unsent.is_some()) {
        // A table that cannot be mapped says so at its first change.
        for mapped in replica.mapped_tables(table).iter().flatten().filter(|mapped| mapped.projection.has_target) {
            if !replica.tables()?.exists(&mapped.target()).await? {
                provide(replica, mapped, true).await?;
                replica.ledger.update_claim(&mapped.target(), |claim| claim.set_layout(mapped, mapped.layout()));
            }
        }
    }
    replica.commit(false).await
}

/// Creates the target unless it exists.
async fn provide(replica: &mut Replica<'_>, mapped: &MappedTable, with_indexes: bool) -> Result<(), Problem> {
    let (name, db, ledger) = (mapped.target(), crate::tables(&mut *replica.db)?, &mut replica.ledger);
    if let Some(views) = db.views() {
        views.drop_view(&name).await?;
    }
    if db.exists(&name).await? {
        let is_forgotten = ledger.claim(&name).is_none_or(|claim| !claim.created && claim.layout(mapped).is_none());
        if is_forgotten && db.describe(&name).await?.is_some_and(|target| target.created_by_walrace) {
            ledger.update_claim(&name, |claim| (claim.created, claim.lacks_indexes) = (true, true));
        }
        return Ok(());
    }
    if ledger.release(&name).is_some_and(|claim| claim.co_fed) {
        ledger.update_claim(&name, |claim| claim.co_fed = true);
    }
    if let Some(script) = &mapped.projection.create {
        db.run_script(script).await?;
        let cause = format!("the mapping's script did not create {name}");
        let missing = || Problem::setup(cause, "make `create` and `target` name the same table");
        return db.exists(&name).await?.then_some(()).ok_or_else(missing);
    }
    let layout = ledger.map_table(replica.settings, &mapped.source)?[mapped.id.entry].layout();
    if !mapped.is_unchanged() {
        objects::provide_for(replica, &layout, None).await?;
    }
    if !mapped.is_unchanged() || !objects::create(replica, &layout).await? {
        replica.tables()?.create(&layout).await?;
    }
    if with_indexes {
        objects::create_indexes(replica, mapped, &layout).await?;
    }
    replica.ledger.update_claim(&name, |claim| (claim.created, claim.lacks_indexes) = (true, !with_indexes));
    Ok(())
}

pub(super) async fn finish(
    replica: &mut Replica<'_>,
    table: TableId,
    places: &[LoadInto],
    rows: u64,
) -> Result<(), Problem> {
    replica.look_for_others(table, true).await?;
    let is_ordered = replica.ledger.table(table).is_some_and(|tracked| tracked.resync);
    let is_whole = !replica.ledger.table(table).is_some_and(Tracked::lacks_only_partitions);
    let binding = schema::binding(replica, table).await?;
    for ((feed, into), mapped) in binding.iter().zip(places).zip(replica.mapped_tables(table)?) {
        let name = &feed.target.name;
        let deletes = *into == LoadInto::Stage
            && is_whole
            && mapped.resync_deletes()
            && (is_ordered || mapped.others == Others::None);
        if *into == LoadInto::Stage {
            let found = replica.tables()?.reconcile(feed, deletes).await?;
            let (inserted, updated, deleted) = (found.missing.rows, found.different.rows, found.extra.rows);
            tracing::info!(table = %name, rows, inserted, updated, deleted, "reconciled");
        } else if *into == LoadInto::Target {
            tracing::info!(table = %name, rows, "copied");
        }
        // The table now stands for the present, whatever was or was not published before.
        replica.ledger.update_claim(name, |claim| {
            (claim.half_loaded, claim.resync, claim.operations) = (false, false, Operations::ALL);
            claim.foreign_rows = if deletes { Some(false) } else { claim.foreign_rows };
        });
    }
    for mapped in replica.mapped_tables(table)?.iter().filter(|mapped| mapped.projection.has_target) {
        let name = mapped.target();
        if replica.ledger.claim(&name).is_some_and(|claim| claim.lacks_indexes) {
            objects::create_indexes(replica, mapped, &mapped.layout()).await?;
        }
        if rows > 0 {
            replica.tables()?.analyze(&name).await?;
        }
        replica.ledger.update_claim(&name, |claim| {
            (claim.lacks_indexes, claim.operations) = (false, mapped.operations);
            claim.set_layout(mapped, mapped.layout());
        });
    }
    // This updates rows, which a subscriber that publishes the table allows only once it has its key.
    for (feed, _) in binding.iter().zip(places).filter(|(_, into)| **into != LoadInto::Nowhere) {
        if let Some(whole) = generated::with_values(&replica.ledger, feed) {
            generated::renew(replica, feed, &whole).await?;
        }
    }
    if places.contains(&LoadInto::Stage) || replica.ledger.generates_by_function(table) {
        replica.tables()?.drop_stages(table).await?;
    }
    replica.bindings.forget(table);
    replica.ledger.set_phase(table, Phase::Loaded);
    let is_stream = replica.db.stream().is_some();
    replica.ledger.update(table, |tracked| {
        let has_all = is_whole && tracked.only_where.take().is_none() && !places.contains(&LoadInto::Nowhere);
        tracked.owes_tombstones = is_stream && (is_ordered || tracked.owes_tombstones) && has_all;
        tracked.doubt.take_if(|_| has_all && (is_ordered || !is_stream));
        (tracked.initial, tracked.resync, tracked.unsent) = (false, false, None);
        (tracked.is_named, tracked.missed_changes) = (false, false);
    });
    Ok(())
}
