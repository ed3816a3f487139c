//! Making a table definition from a relation message, which names the columns but does not number them.

use std::sync::Arc;

use walrace_event::{Column, Encoding, Identity, Table};
use walrace_postgres::pgoutput::{Relation, RelationColumn};

use super::{LoggedTable, places};
use crate::catalog::{Attribute, TableLookup, Visibility, generated_key_defect};

pub(super) fn matches(relation: &Relation, known: &LoggedTable) -> bool {
    let table = &known.table;
    (&table.schema, &table.name, table.identity) == (&relation.schema, &relation.name, identity(relation))
        && table
            .carried()
            .map(|column| (&column.name, column.key))
            .eq(relation.columns.iter().map(|c| (&c.name, c.key)))
        && known.column_types.iter().copied().eq(relation.columns.iter().map(column_type))
}

/// The table as the message has it, and whether it is certain which old column each new one is. A rename looks the same
/// in the message as a drop and an add. The catalog can tell them apart, but may have changed again since.
pub(super) fn merge(
    relation: &Relation,
    last: Option<&LoggedTable>,
    present: &TableLookup,
    xid: u32,
) -> (LoggedTable, bool) {
    let earlier = || last.iter().flat_map(|last| last.table.carried().zip(last.column_types.iter().copied()));
    let streamed = present.attributes.iter().filter(|attribute| !attribute.generated);
    let unchanged_since = streamed.map(|attribute| &attribute.column.name).eq(relation.columns.iter().map(|c| &c.name));

    let column = |wanted: &RelationColumn, number, before: Option<(&Column, _)>, now: Option<&Attribute>| {
        let of_type = |attribute: &&Attribute| (attribute.type_id, attribute.type_modifier) == column_type(wanted);
        let model = match before.filter(|(before, of)| *of == column_type(wanted) && before.number == number) {
            Some((before, _)) => Some(before),
            None => now.filter(of_type).map(|attribute| &attribute.column),
        };
        let column = model.map_or_else(|| unknown_column(wanted), |model| Column { number, ..model.clone() });
        // The rows that follow are newer than a NOT NULL in the old definition, and may be older than one in the catalog.
        let was_not_null = match last {
            Some(_) => earlier().any(|(before, _)| before.number == number && before.not_null),
            None => now.is_some_and(|now| Visibility::precedes(now.written_by, xid)),
        };
        let is_indexed_key = wanted.key && identity(relation) == Identity::Key;
        let not_null = is_indexed_key || was_not_null && now.is_some_and(|now| now.column.not_null);
        Column { name: wanted.name.clone(), key: wanted.key, not_null, generated: None, ..column }
    };
    let by_name = |wanted: &RelationColumn| {
        let before = earlier().find(|(column, _)| column.name == wanted.name);
        let now = present.attributes.iter().find(|attribute| attribute.column.name == wanted.name);
        let not_newer = |now: &Attribute| !Visibility::precedes(xid, now.written_by);
        let number = match (before, now) {
            (Some((before, _)), Some(now)) if before.number == now.column.number => before.number,
            (Some((before, _)), None) => before.number,
            (None, Some(now)) if unchanged_since => now.column.number,
            (_, Some(now)) if not_newer(now) => now.column.number,
            // Unknown, which puts the table in doubt.
            _ => 0,
        };
        column(wanted, number, before, now)
    };
    let by_number = |(wanted, number): (&RelationColumn, i32)| {
        let before = earlier().find(|(column, _)| column.number == number && number != 0);
        let now = present.attributes.iter().find(|attribute| attribute.column.number == number);
        Column { number, ..column(wanted, number, before, now) }
    };
    let mut columns: Vec<_> = relation.columns.iter().map(by_name).collect();
    // A column that is still there cannot have given its name to another and be missing.
    let is_displaced = |(before, _): (&Column, _)| {
        present.attributes.iter().any(|now| now.column.number == before.number)
            && columns.iter().all(|column| column.number != before.number)
            && columns.iter().any(|column| column.name == before.name)
    };
    let certain = is_numbered(&columns)
        && !earlier().any(is_displaced)
        && !last.is_some_and(|last| skips_a_column(&columns, &last.table, present));
    if let Some(last) = last.filter(|_| !certain) {
        let numbers = places::numbers(relation, &last.table, &present.attributes);
        columns = relation.columns.iter().zip(numbers).map(by_number).collect();
    }

    let type_ids: Vec<_> = relation.columns.iter().map(|column| column.type_id).collect();
    let name = std::iter::once((&*relation.schema, &*relation.name));
    let mut table = Table {
        id: relation.id,
        schema: relation.schema.clone(),
        name: relation.name.clone(),
        identity: identity(relation),
        operations: present.operations,
        row_filter: None,
        column_list: false,
        defect: None,
        columns,
        indexes: Vec::new(),
        types: present.types.needed_by(&type_ids),
        facts: present.fact_sources.facts(relation.id, name, &present.types, &type_ids),
    };
    if let Some(last) = last {
        keep_the_rest(&mut table, &last.table, present);
    }
    let is_unsent =
        |now: &&Attribute| now.generated && relation.columns.iter().all(|sent| sent.name != now.column.name);
    let unsent_key = present.attributes.iter().filter(is_unsent).find(|now| present.key.contains(&now.column.name));
    if let Some(unsent) = unsent_key
        && table.identity != Identity::Full
        && (table.operations.update || table.operations.delete)
    {
        table.defect = Some(generated_key_defect(&table.table_name(), &unsent.column));
    }
    let column_types = relation.columns.iter().map(column_type).collect();
    let label_places = present.types.label_places(&type_ids);
    (LoggedTable { table: Arc::new(table), column_types, label_places, ..last.cloned().unwrap_or_default() }, certain)
}

fn is_numbered(columns: &[Column]) -> bool {
    columns.iter().all(|column| column.number > 0) && columns.is_sorted_by(|a, b| a.number < b.number)
}

/// A column that is still there is older than any with a higher number. So a message with that one would have had both.
fn skips_a_column(columns: &[Column], last: &Table, present: &TableLookup) -> bool {
    let highest = |columns: &[Column]| columns.iter().map(|column| column.number).max().unwrap_or_default();
    let (known, sent) = (highest(&last.columns), highest(columns));
    let is_due = |number: i32| match number > known {
        true => !last.column_list,
        false => last.carried().any(|column| column.number == number),
    };
    let mut numbers = present.attributes.iter().filter(|now| !now.generated).map(|now| now.column.number);
    // Only a new column can be taken for another. Without one, a gap is that of a narrower column list.
    sent > known
        && numbers.any(|number| number < sent && is_due(number) && columns.iter().all(|it| it.number != number))
}

/// Keeps what a relation message says nothing about, until the next reading of the catalog.
fn keep_the_rest(table: &mut Table, last: &Table, present: &TableLookup) {
    let numbered = is_numbered(&table.columns);
    table.operations = last.operations;
    table.row_filter.clone_from(&last.row_filter);
    table.column_list = last.column_list;
    table.defect.clone_from(&last.defect);
    table.indexes.clone_from(&last.indexes);
    table.facts.upstream.clone_from(&last.facts.upstream);
    table.facts.left_out.clone_from(&last.facts.left_out);
    // A column that an inheriting table gains or renames is most often its parent's, so parents' columns are refreshed.
    for now in std::mem::replace(&mut table.facts.ancestors, last.facts.ancestors.clone()) {
        if let Some(kept) = table.facts.ancestors.iter_mut().find(|kept| kept.id == now.id) {
            kept.columns = now.columns;
        }
    }
    for kept in &mut table.types {
        if let Some(earlier) = last.types.iter().find(|earlier| earlier.id == kept.id) {
            *kept = earlier.clone();
        }
    }
    let still_generated = |column: &&Column| {
        present.attributes.iter().any(|now| now.generated && now.column.number == column.number)
            && table.columns.iter().all(|carried| carried.name != column.name)
    };
    let generated: Vec<_> =
        last.columns.iter().filter(|c| c.generated.is_some()).filter(still_generated).cloned().collect();
    table.columns.extend(generated);
    if numbered {
        table.columns.sort_by_key(|column| column.number);
    }
}

/// The catalog no longer has this column or its type. Text holds any value until a snapshot brings the real type.
fn unknown_column(wanted: &RelationColumn) -> Column {
    Column {
        number: 0,
        name: wanted.name.clone(),
        type_name: "text".to_owned(),
        base_type: "text".to_owned(),
        encoding: Encoding::of_type(wanted.type_id),
        key: wanted.key,
        not_null: false,
        toastable: true,
        collation: None,
        generated: None,
        missing_value: None,
        default: None,
    }
}

fn identity(relation: &Relation) -> Identity {
    match relation.identity {
        b'f' => Identity::Full,
        _ if relation.columns.iter().any(|column| column.key) => Identity::Key,
        _ => Identity::Nothing,
    }
}

fn column_type(column: &RelationColumn) -> (u32, i32) {
    (column.type_id, column.type_modifier)
}
