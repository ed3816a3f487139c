//! Changes to the entries for what is done to the subscriber, or learnt of it, outside a pass.

use std::collections::{BTreeMap, BTreeSet};

use walrace_event::UserType;

use super::{Changes, Entries, Entry, Removal, Standing, columns_of};
use crate::catalog::{closure, root};
use crate::{Id, Kind, Object};

/// Notes that Walrace has just created a table under this name, so that all its parts are to follow.
pub fn note_created(entries: &Entries, table: u32, schema: &str, name: &str) -> Changes {
    let table = Id::of(Kind::Table, table);
    let Some(entry) = entries.get(&table) else { return Changes::new() };
    // It comes from a snapshot that was taken before the publisher dropped it.
    if !entry.is_published() {
        return vec![found_as(&Entry { standing: Standing::Due, obstacle: None, ..entry.clone() }, schema, name)];
    } else if entry.standing == Standing::Due && entry.is_fresh {
        return Changes::from_iter(entry.base.is_some().then(|| found_as(entry, schema, name)));
    }
    with_parts(entries, table)
        .map(|(id, it)| (*id, Some(Entry { is_fresh: true, ..Entry::new(it.object.clone(), Standing::Due) })))
        .collect()
}

/// Notes that a definition has renamed the subscriber's table, and moved the sequences that it owns. If the publisher
/// then drops the table, a pass must look for it under the new name.
pub fn note_renamed(entries: &Entries, table: u32, schema: &str, name: &str) -> Changes {
    let is_its_link = |it: &&Entry| {
        it.object.id.kind == Kind::SequenceOwner
            && it.is_established()
            && it.base().needs.iter().any(|column| column.oid == table)
    };
    let owned = entries.values().filter(is_its_link).filter_map(|link| entries.get(&link.object.parent?));
    let moved = owned.filter(|it| it.base().schema != schema).map(|sequence| (sequence, &*sequence.base().name));
    let all = moved.chain(entries.get(&Id::of(Kind::Table, table)).map(|entry| (entry, name)));
    all.filter(|(entry, _)| entry.is_followed()).map(|(entry, name)| found_as(entry, schema, name)).collect()
}

fn found_as(entry: &Entry, schema: &str, name: &str) -> (Id, Option<Entry>) {
    let base = Object { schema: schema.to_owned(), name: name.to_owned(), ..entry.base().clone() };
    (entry.object.id, Some(Entry { base: Some(base.into()), ..entry.clone() }))
}

/// Notes that a partition's or an heir's definition has given the table a column, or renamed its column `from`. No reading
/// may ever see it so. A new column gets an entry with a negative number, so that a pass drops it unless the publisher has it.
pub fn note_column(entries: &Entries, table: u32, from: Option<&str>, name: &str) -> Changes {
    let table = Id::of(Kind::Table, table);
    if !entries.get(&table).is_some_and(Entry::is_followed) {
        return Changes::new();
    }
    let column = |number| Id { kind: Kind::Column, number, ..table };
    let mut known = entries.range(column(i64::MIN)..=column(i64::MAX)).map(|(_, entry)| entry);
    if let Some(entry) = known.clone().find(|it| it.is_followed() && Some(&*it.base().name) == from) {
        let standing = if entry.standing == Standing::InStep { Standing::Behind } else { entry.standing };
        return vec![found_as(&Entry { standing, ..entry.clone() }, &entry.base().schema, name)];
    }
    let id = column(known.clone().map(|it| it.object.id.number).fold(0, i64::min) - 1);
    let object = Object { parent: Some(table), name: name.to_owned(), ..Object::blank(id) };
    let entry = Entry { removed: Some(Removal::Dropped), ..Entry::new(object, Standing::Due) };
    Changes::from_iter((!known.any(|it| it.is_published() && it.object.name == name)).then_some((id, Some(entry))))
}

/// Notes the labels that the subscriber's enum has, now that it has been given those of `of`.
pub fn note_labels(entries: &Entries, of: &UserType, stored: &[String]) -> Changes {
    let Some(entry) = entries.get(&Id::of(Kind::Enum, of.id)) else { return Changes::new() };
    let given = of.label_ids.iter().copied().zip(of.labels.iter().cloned());
    let known: Vec<_> = given.chain(entry.base().labels.iter().cloned()).collect();
    let labels = stored.iter().filter_map(|name| known.iter().find(|label| label.1 == *name).cloned()).collect();
    let base = Object { labels, ..entry.base().clone() };
    let standing = if entry.standing == Standing::InStep { Standing::Behind } else { entry.standing };
    vec![(base.id, Some(Entry { base: Some(base.into()), standing, ..entry.clone() }))]
}

/// Notes that a row had NULL in a `NOT NULL` column. The publisher lifted the constraint for a while, perhaps between
/// two readings.
pub fn note_null(entries: &Entries, table: u32, column: &str) -> Changes {
    let tables = lineage(entries, table);
    let columns = tables.iter().filter_map(|table| columns_of(entries, table.oid).find(|it| it.name == column));
    lapsed(columns.filter_map(|column| entries.get(&Id { kind: Kind::NotNull, ..column.id })))
}

/// Notes that a table's old rows are to be written again. They need not satisfy a constraint that is `NOT VALID`.
pub fn note_reload(entries: &Entries, table: u32) -> Changes {
    let tables = lineage(entries, table);
    let checks = [Kind::NotNull, Kind::Check].map(|kind| entries.range(Id::of(kind, 0)..=Id::of(kind, u32::MAX)));
    let is_own = |id: Id| tables.contains(&root(id, |id| entries.get(&id).map(|entry| &entry.object)));
    let checks = checks.into_iter().flatten().map(|(_, entry)| entry);
    lapsed(checks.filter(|it| it.is_published() && it.object.is_unvalidated() && is_own(it.object.id)))
}

/// The table and its ancestors.
fn lineage(entries: &Entries, table: u32) -> BTreeSet<Id> {
    closure([Id::of(Kind::Table, table)], |child| {
        let links = Id::of(Kind::Attachment, child.oid)..=Id { kind: Kind::Attachment, number: i64::MAX, ..child };
        entries.range(links).filter_map(|(_, link)| link.object.attached_to()).collect()
    })
}

/// Marks constraints that did not hold all along on the publisher, so that a pass may drop them to admit a row.
fn lapsed<'a>(constraints: impl Iterator<Item = &'a Entry>) -> Changes {
    let lapsed = |entry: &Entry| Entry { standing: Standing::Due, is_successor: true, ..entry.clone() };
    constraints.filter(|it| it.is_followed()).map(|entry| (entry.object.id, Some(lapsed(entry)))).collect()
}

/// Notes indexes that were built outside a pass. Each is its kind, the publisher's name for it, and the name that it
/// was built under. An index that the publisher no longer has gets an entry with a negative number, so that a pass
/// drops it.
pub fn note_built(entries: &Entries, table: u32, indexes: impl IntoIterator<Item = (Kind, String, String)>) -> Changes {
    let table = Id::of(Kind::Table, table);
    let all = entries.range(Id::of(Kind::Key, 0)..Id::of(Kind::Attachment, 0)).map(|(_, entry)| entry);
    let known: Vec<_> = all.filter(|entry| entry.object.parent == Some(table)).collect();
    let (mut changes, mut number) = (Changes::new(), known.iter().map(|it| it.object.id.number).fold(0, i64::min));
    for (kind, published, name) in indexes.into_iter().filter(|_| entries.contains_key(&table)) {
        let mut of_kind = known.iter().filter(|it| it.object.id.kind == kind);
        let entry = of_kind.clone().find(|it| it.base().name == published);
        if let Some(entry) = entry.or_else(|| of_kind.find(|it| it.object.name == published)) {
            changes.extend((entry.base().name != name).then(|| found_as(entry, &entry.object.schema, &name)));
        } else {
            number -= 1;
            let object = Object { parent: Some(table), name, ..Object::blank(Id { kind, number, ..table }) };
            changes.push((
                object.id,
                Some(Entry { removed: Some(Removal::Dropped), ..Entry::new(object, Standing::Due) }),
            ));
        }
    }
    changes
}

/// Notes that a published table will be copied into a new table on the subscriber. The entries of the old table and its
/// parts move to unused ids and count as dropped, and the published ids start again as new.
pub fn note_abandoned(entries: &Entries, table: u32) -> Changes {
    let table = Id::of(Kind::Table, table);
    // The OIDs at the low end are the server's own.
    let spare = (1..).find(|oid| !entries.contains_key(&Id::of(Kind::Table, *oid))).unwrap_or_default();
    let moved = |id: &Id| match id.oid == table.oid {
        true => Id { oid: spare, ..*id },
        false => Id { number: -i64::from(spare), ..*id },
    };
    let parts = entries.iter().filter(|(id, _)| is_part(entries, **id, table));
    let ids: BTreeMap<Id, Id> = parts.map(|(id, _)| (*id, moved(id))).collect();
    let rekeyed = |object: &Object| {
        let new = |id: &Id| *ids.get(id).unwrap_or(id);
        let (id, parent) = (new(&object.id), object.parent.as_ref().map(new));
        Object { id, parent, needs: object.needs.iter().map(new).collect(), ..object.clone() }
    };
    let mut changes = Changes::new();
    for (id, spare) in
        ids.iter().filter(|_| entries.get(&table).is_some_and(|it| it.is_published() && it.is_followed()))
    {
        let entry = &entries[id];
        let left = Entry { object: rekeyed(entry.base()), base: None, ..entry.clone() };
        changes.push((*spare, left.removed(Removal::Dropped)));
        changes.push((*id, entry.is_published().then(|| Entry::new(entry.object.clone(), Standing::New))));
    }
    changes
}

fn with_parts(entries: &Entries, table: Id) -> impl Iterator<Item = (&Id, &Entry)> {
    entries.iter().filter(move |(id, entry)| entry.is_published() && is_part(entries, **id, table))
}

fn is_part(entries: &Entries, id: Id, table: Id) -> bool {
    root(id, |id| entries.get(&id).map(|entry| &entry.object)) == table
}
