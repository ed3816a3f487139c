//! A type may be renamed on the subscriber before or after a definition that names it, so it is known by its id.

use std::sync::Arc;

use walrace_event::{Table, quote_qualified};
use walrace_plan::Target;
use walrace_plan::ledger::Ledger;
use walrace_schema::Object;

/// Gives the columns of an earlier layout the names that their types have on the subscriber now. So a column is converted
/// exactly if it has got another type, whatever the two are called.
pub(super) fn follow(ledger: &Ledger, before: &mut Table, target: &Target) {
    for column in &mut before.columns {
        let of = before.types.iter().find(|of| is(&column.type_name, &of.schema, &of.name));
        let entry = of.and_then(|of| ledger.objects().get(&walrace_schema::type_id(ledger.objects(), of)?));
        let theirs = target.column(&column.name);
        if let Some((now, theirs)) = entry.map(|entry| entry.base()).zip(theirs)
            && is(&theirs.type_name, &now.schema, &now.name)
        {
            (column.type_name, column.base_type) = (theirs.type_name.clone(), theirs.base_type.clone());
        }
    }
}

/// The layout with the names that its types have on the subscriber, where a later snapshot has already renamed them.
pub(super) fn as_on_subscriber(ledger: &Ledger, layout: &Arc<Table>, target: &Target) -> Arc<Table> {
    let mut renamed = layout.clone();
    for (at, of) in layout.types.iter().enumerate() {
        let entry = walrace_schema::type_id(ledger.objects(), of).and_then(|id| ledger.objects().get(&id));
        let is_renamed = |now: &&Object| (&now.schema, &now.name) != (&of.schema, &of.name);
        let Some(now) = entry.map(|entry| entry.base()).filter(is_renamed) else { continue };
        let table = Arc::make_mut(&mut renamed);
        (table.types[at].schema, table.types[at].name) = (now.schema.clone(), now.name.clone());
        for (column, _) in
            table.columns.iter_mut().zip(&layout.columns).filter(|(_, it)| is(&it.type_name, &of.schema, &of.name))
        {
            let brackets = if column.type_name.ends_with("[]") { "[]" } else { "" };
            match target.column(&column.name).filter(|theirs| is(&theirs.type_name, &now.schema, &now.name)) {
                Some(theirs) => {
                    (column.type_name, column.base_type) = (theirs.type_name.clone(), theirs.base_type.clone())
                }
                None => column.type_name = quote_qualified(&now.schema, &now.name) + brackets,
            }
        }
    }
    renamed
}

fn is(type_name: &str, schema: &str, name: &str) -> bool {
    type_name.replace('"', "").trim_end_matches("[]") == format!("{schema}.{name}")
}
