//! Taking over a table that a pass created before it was published, or before its definition came.

use std::sync::Arc;

use walrace_event::{Column, Problem, Table};
use walrace_plan::{MappedTable, TargetColumn};
use walrace_schema::{Entry, Standing};

use super::relatives::has_aligned_kin;
use crate::replica::Replica;

/// Gives such a table the layout that it was made with, so that aligning it follows what has changed since. Any rows in it
/// are the user's, and then it is left alone.
pub(crate) async fn adopt(replica: &mut Replica<'_>, mapped: &MappedTable) -> Result<(), Problem> {
    let (name, db, ledger) = (mapped.target(), crate::tables(&mut *replica.db)?, &mut replica.ledger);
    let is_new = mapped.is_unchanged() && ledger.claim(&name).is_none_or(|claim| claim.layout(mapped).is_none());
    let Some(entries) = is_new.then(|| walrace_schema::made_columns(ledger.objects(), mapped.id.table)).flatten()
    else {
        return Ok(());
    };
    let Some(target) = db.describe(&name).await? else { return Ok(()) };
    if db.has_rows(&target).await? {
        return Ok(());
    }
    let (layout, has_aligned_kin) = (mapped.layout(), has_aligned_kin(ledger, &mapped.source));
    let made = |theirs: &TargetColumn| {
        // A relative's definition renames the columns of the whole family, before any pass has seen that.
        let namesake = entries.iter().find(|it| has_aligned_kin && it.is_published() && it.object.name == theirs.name);
        as_made(&layout, namesake.or_else(|| entries.iter().find(|it| it.base().name == theirs.name))?, theirs)
    };
    let made = Arc::new(Table { columns: target.columns.iter().filter_map(made).collect(), ..Table::clone(&layout) });
    ledger.update_claim(&name, |claim| {
        claim.created = true;
        claim.set_layout(mapped, made);
    });
    Ok(())
}

/// `None` for a column that the publication leaves out.
fn as_made(layout: &Table, entry: &Entry, theirs: &TargetColumn) -> Option<Column> {
    let (base, number) = (entry.base(), i32::try_from(entry.object.id.number).ok()?);
    let own = layout.columns.iter().find(|column| column.number == number).cloned();
    let mut column = own.or_else(|| (!entry.is_published()).then(|| Column { number, ..Column::default() }))?;
    column.name.clone_from(&theirs.name);
    // Any other type is the user's, and stays.
    let has_made_type = base.bare_type() == theirs.type_name || entry.standing == Standing::Due;
    if has_made_type && column.type_name != theirs.type_name {
        (column.type_name, column.base_type) = (theirs.type_name.clone(), theirs.base_type.clone());
    }
    let (made_with, is_now) = (base.detail("generated"), entry.object.detail("generated"));
    if theirs.generated && (column.generated.is_none() || made_with != is_now) {
        column.generated = made_with.map(str::to_owned);
    }
    // The entry has taken over a dropped column of its name. No statement makes a column generated, so that one must go.
    if base.id != entry.object.id && is_now.is_some() && made_with != is_now {
        column.number = i32::MAX - number;
    }
    Some(column)
}
