//! Keeping the targets' columns in step with the mapped definitions.
//!
//! Each target's claim holds the layout that it was last aligned with. A definition in the log, a snapshot and a changed
//! mapping all come down to one difference: from that layout to the one wanted now.

mod adoption;
mod relatives;
mod renames;
pub(crate) mod types;

use std::sync::Arc;

use walrace_event::{Code, Column, Lsn, Problem, Table, TableId};
use walrace_plan::diff::{Alteration, Diff, Permissions, diff, renamed_labels, reuses_name, reworded_column};
use walrace_plan::ledger::{Phase, Stamped};
use walrace_plan::{Binding, MappedTable, Others, Target, TargetName, family};
use walrace_subscriber::Continuity;

pub(crate) use self::adoption::adopt;
use self::relatives::Parting;
pub(crate) use self::relatives::confirm_relatives;
pub(crate) use self::renames::{follow_rename, make_way};
use crate::replica::Replica;
use crate::{bindings, objects, upkeep};

/// Why a table is being aligned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occasion {
    /// The publisher's table changed, in the transaction with this LSN.
    Definition(Lsn),
    Snapshot,
    /// If anything differs, the mapping changed and the operator chose to leave the old rows as they are.
    Use,
}

/// Aligns and binds a tracked table, or takes the binding from earlier.
pub(crate) async fn binding(replica: &mut Replica<'_>, table: TableId) -> Result<Binding, Problem> {
    replica.bindings.used.insert(table);
    if let Some(binding) = replica.bindings.get(table) {
        return Ok(binding);
    }
    // Which of two rows with one key gives way depends on whether the old one may be another subscription's.
    if replica.mapped_tables(table)?.iter().any(|mapped| !mapped.operations.truncate) {
        replica.look_for_others(table, false).await?;
    }
    align(replica, table, Occasion::Use).await?;
    let Replica { db, ledger, settings, .. } = replica;
    let bound = bindings::resolve(&mut **db, ledger, settings, &ledger.definition(table)).await;
    let binding =
        bound.map_err(|problem| if problem.code == Code::Setup { problem.for_table(table) } else { problem })?;
    replica.bindings.insert(table, binding.clone());
    Ok(binding)
}

/// Alters the table's targets as needed. Returns why their old rows may be wrong even so.
pub(crate) async fn align(
    replica: &mut Replica<'_>,
    table: TableId,
    occasion: Occasion,
) -> Result<Option<String>, Problem> {
    let mut doubt = None;
    for mapped in replica.mapped_tables(table)?.iter().filter(|mapped| mapped.projection.has_target) {
        doubt = align_target(replica, mapped, occasion).await?.or(doubt);
    }
    Ok(doubt)
}

async fn align_target(
    replica: &mut Replica<'_>,
    mapped: &MappedTable,
    occasion: Occasion,
) -> Result<Option<String>, Problem> {
    let (table, name, layout) = (mapped.id.table, mapped.target(), mapped.layout());
    let Some(claim) = replica.ledger.claim(&name) else { return Ok(None) };
    let Some(before) = claim.layout(mapped).filter(|before| **before != layout) else { return Ok(None) };
    // A column that was kept when the publisher dropped it is no place for a new one of its name.
    let mut before =
        Table { columns: [before.columns.clone(), claim.returning(&layout)].concat(), ..Table::clone(before) };
    let unknown = family::number_columns(&mut before, &layout);
    let contradiction = family::contradiction(claim, &before, &layout);
    if claim.is_ahead && occasion == Occasion::Snapshot && mapped.is_mirror() {
        family::pair_by_name(&mut before, &layout);
    }
    // A relative's definition has altered this table, and yet its own rows still come with the old columns. So one of
    // the two has left the family.
    let is_astray = claim.is_ahead && occasion == Occasion::Use && mapped.is_unchanged();
    let permissions = Permissions {
        created: claim.created && !mapped.shared,
        mirror: mapped.is_mirror() && (occasion != Occasion::Use || is_astray),
        reloading: occasion == Occasion::Snapshot,
        moves_keys: upkeep::keeps_indexes(&mut *replica.db, mapped),
        empties_keys: !replica.settings.capabilities.has_constraints,
    };
    let lsn = if let Occasion::Definition(lsn) = occasion { Some(lsn) } else { None };
    objects::provide_for(replica, &layout, lsn).await?;
    let described = replica.tables()?.describe(&name).await;
    let Some(target) = described.map_err(|problem| problem.in_table(table, format!("cannot alter {name}")))? else {
        return Ok(None);
    };
    types::rename_in_earlier(&replica.ledger, &mut before, &target);
    let mut wanted = types::with_stored_names(&replica.ledger, &layout, &target);
    let confusion = types::start_from_stored_labels(&replica.ledger, &mut before, &mut wanted);
    let Diff { mut alterations, mut doubt } = diff(&before, &wanted, &target, permissions);
    let has_followed = objects::followed(replica).is_some();
    let alters_columns = alterations.iter().any(|it| it.column().is_some());
    let parting = Parting { is_astray, unknown, alters_columns, contradiction };
    doubt = parting.doubt(replica, mapped, &before).or(doubt).or(confusion);
    // An unmapped mirror's keys follow with the rest of the schema, in a pass.
    if lsn.is_some() && mapped.is_unchanged() && mapped.should_be_equal() && has_followed {
        alterations.retain(|change| !matches!(change, Alteration::AddIndex(_) | Alteration::DropIndex(_)));
    }
    // The old rows need not satisfy a new key until they have been reconciled.
    let lacks_indexes = permissions.reloading
        && alterations.extract_if(.., |change| matches!(change, Alteration::AddIndex(_))).count() > 0;
    // The partitions of one table change together. Any other sources have values of their own in these columns.
    let is_family = replica.settings.mapping.listed_ancestor(&mapped.source).is_some();
    let has_others = mapped.others == Others::Subscription || mapped.shared && !is_family;
    alterations.retain(|change| !(has_others && change.may_change_values()));
    let affects_others = has_others && alterations.iter().any(|change| change.takes_a_name(&layout));
    let objection = replica
        .settings
        .objection_to_ddl()
        .or(affects_others.then_some("it has other sources too, which must all change first"));
    // DDL that leaves a table with the same column names looks undone however often it is run, so the operator's
    // `resume` has to stand for it.
    let has_consent = replica.ledger.table(table).is_some_and(|tracked| {
        !matches!((occasion, &tracked.phase), (Occasion::Definition(lsn), Phase::Following) if tracked.consent < lsn)
    });
    if reuses_name(&alterations) && (has_others || objection.is_some() && has_consent) {
        alterations.clear();
        doubt = Some("a column took the name of another, which the subscriber's table cannot show".to_owned());
    }
    if objection.is_none() && !alterations.is_empty() && objects::schemas(&mut *replica.db).is_some() {
        let altered = relatives::alter(replica, mapped, &wanted, &alterations, occasion).await;
        note_altered(
            replica,
            &name,
            altered.map_err(|problem| problem.in_table(table, format!("cannot alter {name}")))?,
        );
    } else {
        alter(replica, table, &target, &wanted, &alterations, objection).await?;
    }
    objects::note_loosened(replica, table, &alterations);
    types::note_labels(replica, &wanted).await?;
    if !mapped.projection.withheld.is_empty() {
        tracing::warn!(table = %mapped.source, "the mapping withholds the new columns {}", mapped.projection.withheld.join(", "));
    }
    replica.ledger.update_claim(&name, |claim| {
        if !mapped.shared {
            claim.note_retired(&before, &layout, permissions.mirror);
        }
        if permissions.created && permissions.moves_keys {
            claim.indexes.note_change(&before, &layout);
        }
        claim.set_layout(mapped, layout);
        claim.operations = claim.operations.and(mapped.operations);
        claim.lacks_indexes |= lacks_indexes;
    });
    Ok(doubt)
}

fn note_altered(replica: &mut Replica<'_>, name: &TargetName, statements: usize) {
    if statements > 0 {
        // The text is not logged, since an added column's default is a value.
        tracing::info!(table = %name, statements, "followed a schema change");
        // An engine may have made the table anew.
        replica.ledger.set_stamp(&Stamped::Target(name.clone()), None);
    }
}

/// Runs DDL, or if there is an `objection` stops and prints it.
async fn alter(
    replica: &mut Replica<'_>,
    table: TableId,
    target: &Target,
    layout: &Table,
    alterations: &[Alteration],
    objection: Option<&str>,
) -> Result<(), Problem> {
    if alterations.is_empty() {
        return Ok(());
    }
    let name = &target.name;
    let statements = replica.tables()?.alter(target, layout, alterations, objection.is_none()).await;
    let statements = statements.map_err(|problem| problem.in_table(table, format!("cannot alter {name}")))?;
    match objection {
        _ if statements.is_empty() => {}
        None => note_altered(replica, name, statements.len()),
        Some(objection) => {
            let ddl: String = statements.iter().map(|statement| format!("\n    {statement};")).collect();
            let cause =
                format!("the publisher changed the schema of {name}, and {objection}; on the subscriber, run:{ddl}");
            return Err(Problem::of_table(table, Code::SchemaChange, cause));
        }
    }
    Ok(())
}

/// What becomes of the rows that the table's feeds have written. A definition that the mapping does not fit has no feeds.
pub(crate) fn continuity(replica: &Replica<'_>, old: &Arc<Table>, new: &Arc<Table>) -> Vec<Continuity> {
    let [old, new] = [old, new].map(|table| replica.ledger.map_table(replica.settings, table).unwrap_or_default());
    old.iter()
        .zip(&new)
        .filter(|(old, _)| !old.is_outbox)
        .map(|(old, new)| replica.db.continuity(&old.projection.output, &new.projection.output))
        .collect()
}

/// Renaming an enum label changes the text of old rows, and so do a few changes of type that rewrite nothing. The
/// subscriber's rows change alike only if it stores those very types. Returns a reason for doubt if it does not.
pub(crate) async fn reworded(replica: &mut Replica<'_>, old: &Table, new: &Table) -> Result<Option<String>, Problem> {
    let renamed = renamed_labels(&old.types, &new.types);
    let relabelled = renamed.first().map(|(of, ..)| format!("a label of the enum {} was renamed", of.name));
    let retyped = || reworded_column(old, new).map(|it| format!("the values of column {} read otherwise now", it.name));
    let Some(reason) = relabelled.or_else(retyped) else { return Ok(None) };
    let mut follows = binding(replica, new.id).await?.iter().all(|feed| {
        let same_type =
            |(at, ours): (usize, &Column)| !feed.written.contains(&at) || feed.column(at).type_name == ours.type_name;
        feed.projection.is_identity() && feed.table.carried().enumerate().all(same_type)
    });
    // Where the old name still stands for a label, rows that were written near the rename may have got the wrong one.
    for (of, from, _) in renamed {
        if let Some(tables) = replica.db.tables().filter(|_| follows) {
            follows = !tables.labels(of).await?.is_some_and(|labels| labels.iter().any(|label| label == from));
        }
    }
    Ok((!follows).then_some(reason))
}
