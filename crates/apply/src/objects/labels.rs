//! An enum's labels follow the definitions of the tables that have it, and passes leave them alone from then on. So a
//! table that takes up an enum brings it on from where the last pass left it.

use walrace_event::{Problem, Table, TypeKind, UserType};
use walrace_plan::diff::Alteration;
use walrace_plan::ledger::Ledger;
use walrace_plan::{MappedTable, Target};

use crate::replica::Replica;

/// The table's enums that are not among those of `before`, as a pass left them. One that another table still has
/// otherwise is left out, since that table's rows need the old names.
pub(crate) fn as_left(ledger: &Ledger, before: &[UserType], table: &Table) -> Vec<UserType> {
    let is_new = |of: &&UserType| of.kind == TypeKind::Enum && before.iter().all(|known| known.id != of.id);
    let left = table.types.iter().filter(is_new).filter_map(|of| {
        let entry = ledger.objects().get(&walrace_schema::type_id(ledger.objects(), of)?)?;
        let (label_ids, labels): (_, Vec<_>) = entry.base().labels.iter().cloned().unzip();
        let mut others = ledger.tables().flat_map(|tracked| &tracked.definition.types);
        let is_free = labels != of.labels && others.all(|other| other.id != of.id || other.labels == of.labels);
        is_free.then(|| UserType { label_ids, labels, ..of.clone() })
    });
    left.collect()
}

/// For a table that a pass may have created.
pub(crate) async fn follow(replica: &mut Replica<'_>, mapped: &MappedTable, target: &Target) -> Result<(), Problem> {
    let is_ours = replica.ledger.claim(&target.name).is_some_and(|claim| claim.created && claim.lacks_indexes);
    let layout = mapped.layout();
    if is_ours && mapped.is_unchanged() && !layout.types.is_empty() && super::followed(replica).is_some() {
        let types = Alteration::Types { before: as_left(&replica.ledger, &[], &layout) };
        replica.tables()?.alter(target, &layout, &[types], true).await?;
    }
    Ok(())
}
