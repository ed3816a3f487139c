//! What only a subscriber of topics needs: keys that stay apart, and tombstones for the rows that a new copy lacks.

use walrace_event::{Action, Code, Problem, Remedy, Table, TableId};
use walrace_plan::ledger::{Ledger, Phase, TableState};
use walrace_plan::{MappedTable, OnDoubt, Settings, TargetName, keys};
use walrace_subscriber::Subscriber;

use crate::replica::Replica;
use crate::schema;

const MISSED: &str = "its topic may lack changes, since the log has begun again";

/// Whether the mapped table's topic is meant to hold its rows, and no others.
pub(crate) fn is_mirrored(db: &mut dyn Subscriber, mapped: &MappedTable) -> bool {
    mapped.sends_state() && db.stream().is_some_and(|stream| stream.has_tombstones(&mapped.projection.output))
}

/// A problem for each table whose keys could be another's. Of two such tables, one that has been sent keeps its topic.
pub(crate) fn collisions(db: &mut dyn Subscriber, ledger: &Ledger, settings: &Settings) -> Vec<(TableId, Problem)> {
    let Some(stream) = db.stream() else { return Vec::new() };
    let mut tables: Vec<_> = ledger.tables().filter(|it| settings.mapping.covers(&it.definition)).collect();
    tables.sort_by_key(|tracked| !tracked.phase.has_snapshot());
    let mapped: Vec<_> = tables.iter().flat_map(|it| ledger.map_table(settings, &it.definition)).flatten().collect();
    let keyed =
        mapped.iter().filter(|it| !it.is_outbox).filter_map(|it| Some((it, stream.key_space(&it.projection.output)?)));
    keys::collisions(keyed)
}

/// Fails if two tables that are being sent could have one key, as after a change of the settings or of a key.
pub(crate) fn refuse_collisions(replica: &mut Replica<'_>) -> Result<(), Problem> {
    let mut found = collisions(&mut *replica.db, &replica.ledger, replica.settings).into_iter();
    found.find(|(id, _)| replica.ledger.is_in(*id, Phase::has_snapshot)).map_or(Ok(()), |(_, problem)| Err(problem))
}

/// Fails if a live table's topic has been set to lose what only a new copy would bring back.
pub(crate) async fn refuse_losses(Replica { db, ledger, settings, .. }: &mut Replica<'_>) -> Result<(), Problem> {
    let Some(stream) = db.stream() else { return Ok(()) };
    for id in ledger.ids_where(|tracked| ledger.state(tracked) == TableState::Live && !tracked.owes_tombstones) {
        let table = ledger.definition(id);
        if let Some(problem) = stream.loss(&table).await? {
            let resync = Action::resync(&settings.name, [table.to_string()]);
            return Err(problem.with_remedy(Remedy::new("send its rows again", resync)));
        }
    }
    Ok(())
}

/// Call as a table leaves the publication. If it is a partition whose keys stay in its parent's topic, returns a
/// sibling that still feeds that topic.
pub(crate) fn note_departure(replica: &mut Replica<'_>, id: TableId) -> Option<TableId> {
    let Replica { ledger, settings, db, bindings, .. } = replica;
    let (table, mut heir) = (ledger.definition(id), None);
    let root = table.facts.ancestors.iter().rfind(|it| it.columns.is_none())?.id;
    let mapped = ledger.map_table(settings, &table).ok()?;
    for target in mapped.iter().filter(|it| it.is_merged && is_mirrored(&mut **db, it)).map(MappedTable::target) {
        ledger.update_claim(&target, |claim| claim.departed.push(id));
        let is_sibling = |other: &Table| {
            other.id != id
                && other.facts.ancestors.iter().any(|it| it.id == root)
                && TargetName::fed_by(other, &settings.mapping).contains(&target)
        };
        let siblings = ledger.ids_where(|it| it.phase.has_snapshot() && is_sibling(&it.definition));
        siblings.iter().for_each(|sibling| bindings.forget(*sibling));
        heir = heir.or(siblings.last().copied());
    }
    heir
}

/// Call as a table's snapshot begins. Fails if changes to it may have been lost, and nobody has said what to do.
pub(crate) fn admit(replica: &mut Replica<'_>, id: TableId) -> Result<(), Problem> {
    let Replica { ledger, settings, .. } = replica;
    let Some(tracked) = ledger.table(id).filter(|tracked| tracked.missed_changes) else { return Ok(()) };
    let (is_ordered, is_outbox) = (tracked.resync, ledger.is_outbox(settings, &tracked.definition));
    if !is_ordered && settings.on_doubt != OnDoubt::Continue {
        let remedy = Remedy::new("send every table's rows again", Action::resync(&settings.name, []));
        return Err(Problem::new(Code::Setup, MISSED).with_remedy(remedy));
    }
    if !is_ordered || is_outbox {
        ledger.accept_doubt(id, MISSED);
    }
    Ok(())
}

/// Call outside a transaction, before the loaded tables get any later change.
///
/// It has a transaction to itself, which begins only with the first tombstone, since reading a topic can take long.
pub(crate) async fn sweep(replica: &mut Replica<'_>) -> Result<(), Problem> {
    let ids = replica.ledger.ids_where(|tracked| tracked.owes_tombstones && tracked.phase.is_loaded());
    if ids.is_empty() {
        return Ok(());
    }
    replica.begin().await?;
    let mut loads = Vec::new();
    for id in &ids {
        let lsn = replica.ledger.table(*id).map(|tracked| tracked.snapshot_lsn).unwrap_or_default();
        loads.extend(schema::binding(replica, *id).await?.iter().map(|feed| (feed.clone(), lsn)));
        replica.ledger.update(*id, |tracked| tracked.owes_tombstones = false);
    }
    if let Some(stream) = replica.db.stream() {
        for (id, reason) in stream.sweep(&loads).await? {
            replica.ledger.accept_doubt(id, &reason);
            // The keys of its partitions that have gone are left for the next copy.
            loads.retain(|(feed, _)| feed.id.table != id);
        }
    }
    for (feed, _) in loads.iter().filter(|(feed, _)| !feed.departed.is_empty()) {
        replica.ledger.update_claim(&feed.target.name, |claim| claim.departed.retain(|it| !feed.departed.contains(it)));
    }
    replica.commit(false).await
}
