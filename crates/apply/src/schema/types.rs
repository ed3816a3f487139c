//! Tables share their types, and the definitions of two tables may be of different times. So a type and each of its labels
//! are known by id, and the ledger says what the subscriber calls them.

use std::sync::Arc;

use walrace_event::{Problem, Table, TypeKind, UserType, quote_qualified};
use walrace_plan::diff::Alteration;
use walrace_plan::ledger::Ledger;
use walrace_plan::{MappedTable, Target};
use walrace_schema::{Entry, Object};

use crate::objects;
use crate::replica::Replica;

/// Gives an earlier layout the names that its types have on the subscriber now. So a column is converted exactly if it has
/// got another type, whatever the two are called.
pub(super) fn rename_in_earlier(ledger: &Ledger, before: &mut Table, target: &Target) {
    for column in &mut before.columns {
        let of = before.types.iter().find(|of| is(&column.type_name, &of.schema, &of.name));
        if let Some((entry, theirs)) = of.and_then(|of| entry(ledger, of)).zip(target.column(&column.name))
            && is(&theirs.type_name, &entry.base().schema, &entry.base().name)
        {
            (column.type_name, column.base_type) = (theirs.type_name.clone(), theirs.base_type.clone());
        }
    }
}

/// The layout with the names that its types have on the subscriber, which may be ahead of it.
pub(super) fn with_stored_names(ledger: &Ledger, layout: &Arc<Table>, target: &Target) -> Arc<Table> {
    let mut renamed = layout.clone();
    for (at, of) in layout.types.iter().enumerate() {
        let Some(now) = entry(ledger, of).map(Entry::base).filter(|now| !is_named_as(of, now)) else { continue };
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

/// Gives `before` the labels that the subscriber's enums have, so that the difference starts from those. A label that
/// another table's rows need keeps its name, unless this table's own definitions show the rename. Returns a reason for
/// doubt if an enum that is new to the table is left with one of its names on another label.
pub(super) fn start_from_stored_labels(ledger: &Ledger, before: &mut Table, wanted: &mut Arc<Table>) -> Option<String> {
    let mut doubt = None;
    for (at, of) in wanted.clone().types.iter().enumerate() {
        // An enum that is new to the table must stay a difference, since it may have to be created.
        let is_new = before.types.iter().all(|known| known.id != of.id);
        let Some(stored) = stored(ledger, of).filter(|it| !is_new || it.labels != of.labels) else { continue };
        let agrees = |other: &UserType| other.id == of.id && other.renamed_labels(&stored).next().is_none();
        let mut others = ledger.tables().filter(|it| it.definition.id != wanted.id && it.phase.has_snapshot());
        if !agrees(of) && !before.types.iter().any(agrees) && others.any(|it| it.definition.types.iter().any(agrees)) {
            let labels = &mut Arc::make_mut(wanted).types[at].labels;
            for (from, to) in of.renamed_labels(&stored) {
                of.labels.iter().position(|it| it == from).into_iter().for_each(|at| to.clone_into(&mut labels[at]));
                if is_new && of.labels.iter().any(|name| name == to) {
                    doubt = Some(format!("it got a column of the enum {} while a label took another's name", of.name));
                }
            }
        }
        before.types.retain(|known| known.id != of.id);
        before.types.push(stored);
    }
    doubt
}

/// Gives the subscriber's enums the labels that a snapshot's rows have.
pub(crate) async fn relabel_for_load(replica: &mut Replica<'_>, mapped: &MappedTable) -> Result<(), Problem> {
    let layout = mapped.layout();
    let differs = |of: &UserType| stored(&replica.ledger, of).is_some_and(|stored| stored.labels != of.labels);
    if replica.settings.objection_to_ddl().is_some() || mapped.has_other_sources() || !layout.types.iter().any(differs)
    {
        return Ok(());
    }
    objects::provide_for(replica, &layout, None).await?;
    let before = layout.types.iter().filter_map(|of| stored(&replica.ledger, of)).collect();
    let target = Target { name: mapped.target(), ..Target::default() };
    let layout = with_stored_names(&replica.ledger, &layout, &target);
    replica.tables()?.alter(&target, &layout, &[Alteration::Types { before }], true).await?;
    note_labels(replica, &layout).await
}

/// Call when the subscriber's enums have been given the labels of this layout.
pub(super) async fn note_labels(replica: &mut Replica<'_>, layout: &Table) -> Result<(), Problem> {
    for of in &layout.types {
        if stored(&replica.ledger, of).is_some_and(|stored| stored.labels != of.labels)
            && let Some(labels) = replica.tables()?.labels(of).await?
        {
            replica.ledger.put_objects(walrace_schema::note_labels(replica.ledger.objects(), of, &labels));
        }
    }
    Ok(())
}

/// Whether the publisher has renamed one of the table's types or labels since this definition.
pub(crate) fn are_renamed_since(ledger: &Ledger, table: &Table) -> bool {
    table.types.iter().any(|of| {
        let now = entry(ledger, of).filter(|it| it.is_published()).map(|it| &it.object);
        now.is_some_and(|now| !is_named_as(of, now) || of.renamed_labels(&labelled_as(of, now)).next().is_some())
    })
}

/// Whether the column, if one is known, may hold a label of an enum that the subscriber has as a type.
pub(crate) fn may_hold_label(ledger: &Ledger, table: &Table, column: Option<&str>) -> bool {
    let column = table.columns.iter().find(|it| Some(&*it.name) == column);
    table.types.iter().any(|of| of.kind == TypeKind::Enum && entry(ledger, of).is_some())
        && column.is_none_or(|it| table.types.iter().any(|of| is(&it.type_name, &of.schema, &of.name)))
}

/// The table with the labels that its enums have gained since, if any. A table that is then dropped gets no definition
/// that shows them.
pub(crate) fn with_later_labels(ledger: &Ledger, table: &Table) -> Option<Arc<Table>> {
    let mut later = table.clone();
    for of in &mut later.types {
        let Some(now) = entry(ledger, of).filter(|it| it.object.labels.len() > of.labels.len()) else { continue };
        let known = |id: &u32| of.label_ids.iter().position(|it| it == id).map(|at| &of.labels[at]);
        let (ids, labels): (Vec<_>, Vec<_>) =
            now.object.labels.iter().map(|(id, name)| (*id, known(id).unwrap_or(name).clone())).unzip();
        (of.label_ids, of.labels) = (ids, labels);
    }
    (later != *table).then(|| Arc::new(later))
}

fn entry<'a>(ledger: &'a Ledger, of: &UserType) -> Option<&'a Entry> {
    ledger.objects().get(&walrace_schema::type_id(ledger.objects(), of)?)
}

/// The enum with the labels that the subscriber has. `None` if the subscriber's enum is the user's own.
fn stored(ledger: &Ledger, of: &UserType) -> Option<UserType> {
    let entry = entry(ledger, of).filter(|entry| of.kind == TypeKind::Enum && entry.is_followed())?;
    Some(labelled_as(of, entry.base()))
}

fn labelled_as(of: &UserType, object: &Object) -> UserType {
    let (label_ids, labels) = object.labels.iter().cloned().unzip();
    UserType { label_ids, labels, ..of.clone() }
}

fn is_named_as(of: &UserType, object: &Object) -> bool {
    (&object.schema, &object.name) == (&of.schema, &of.name)
}

fn is(type_name: &str, schema: &str, name: &str) -> bool {
    type_name.replace('"', "").trim_end_matches("[]") == format!("{schema}.{name}")
}
