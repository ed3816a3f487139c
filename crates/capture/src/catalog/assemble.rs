//! From the rows of the catalog's queries to a table's definition. No I/O.

use std::collections::HashMap;
use std::sync::Arc;

use tokio_postgres::Row;
use walrace_event::{Identity, Index, IndexKind, Operations, Table, TableId, TableName};
use walrace_postgres::quote_qualified;

use super::{Attribute, Marks, Published, Storage, Surroundings, Types};

pub(super) struct Parts {
    pub(super) operations: Operations,
    pub(super) streams_generated: bool,
    pub(super) types: Types,
    pub(super) surroundings: Surroundings,
    pub(super) attributes: HashMap<TableId, Vec<Attribute>>,
    pub(super) expressions: HashMap<TableId, Vec<Row>>,
    pub(super) indexes: HashMap<TableId, Vec<Row>>,
    pub(super) storage: HashMap<TableId, Vec<Row>>,
}

impl Parts {
    pub(super) fn assemble(&self, member: &Row) -> Published {
        let id: TableId = member.get("id");
        let (listed, column_list): (Option<Vec<&str>>, bool) = (member.get("listed"), member.get("column_list"));
        let storage = rows_of(&self.storage, id);
        let own = storage.iter().find(|row| row.get::<_, TableId>("part") == id);
        let key: Key<'_> = own.map_or(Key::Nothing, Key::of);

        let (mut columns, mut column_types, mut marks) = (Vec::new(), Vec::new(), Marks::default());
        let mut type_ids = Vec::new();
        for attribute in rows_of(&self.attributes, id) {
            let mut column = attribute.column.clone();
            let is_listed = listed.as_ref().is_none_or(|listed| listed.contains(&column.name.as_str()));
            if is_listed && (!attribute.generated || self.streams_generated) {
                column.key = key.includes(&column.name);
                column_types.push((attribute.type_id, attribute.type_modifier));
            } else {
                // Under a column list, the expression's inputs may be among the columns that are kept back.
                let expression =
                    rows_of(&self.expressions, id).iter().find(|row| row.get::<_, i32>("number") == column.number);
                column.generated = expression.filter(|_| !column_list).and_then(|row| row.get("expression"));
                if column.generated.is_none() {
                    continue;
                }
            }
            marks.columns.push((column.number, attribute.written_by));
            type_ids.push(attribute.type_id);
            columns.push(column);
        }

        let has_column = |number: &i32| columns.iter().any(|column| column.number == *number);
        let indexes =
            rows_of(&self.indexes, id).iter().filter(|row| row.get::<_, Vec<i32>>("uses").iter().all(has_column));
        let leaves = || storage.iter().filter(|row| row.get("is_leaf"));
        marks.routes = member.get("routes");
        marks.storage = leaves()
            .map(|row| Storage {
                table: row.get("part"),
                filenode: row.get("filenode"),
                attached_by: row.get("attached_by"),
            })
            .collect();
        let identifies = self.operations.update || self.operations.delete;
        let names = storage.iter().map(|row| (row.get("schema"), row.get("name")));
        let table = Table {
            id,
            schema: member.get("schema"),
            name: member.get("name"),
            identity: key.identity(),
            operations: self.operations,
            row_filter: member.get("row_filter"),
            column_list,
            defect: leaves().filter(|_| identifies).find_map(|leaf| key.defect_in(leaf)),
            indexes: indexes.filter_map(index).collect(),
            types: self.types.needed_by(&type_ids),
            columns,
            facts: self.surroundings.facts(id, names, &self.types, &type_ids),
        };
        Published { table: Arc::new(table), column_types, partitioned: member.get("partitioned"), marks }
    }
}

fn rows_of<T>(grouped: &HashMap<TableId, Vec<T>>, id: TableId) -> &[T] {
    grouped.get(&id).map_or(&[], Vec::as_slice)
}

fn index(row: &Row) -> Option<Index> {
    let kinds = [("primary", IndexKind::Primary), ("exclusion", IndexKind::Exclusion), ("unique", IndexKind::Unique)];
    Some(Index {
        name: row.get("name"),
        kind: kinds.into_iter().find(|(flag, _)| row.get(flag)).map_or(IndexKind::Plain, |(_, kind)| kind),
        columns: row.get("columns"),
        constraint: row.get("constraint"),
        sql: row.get::<_, Option<String>>("sql")?,
    })
}

/// A replica identity, by column name, since a partition may number its columns differently from its root.
enum Key<'a> {
    Full,
    Columns(Vec<&'a str>),
    Nothing,
}

impl<'a> Key<'a> {
    fn of(storage: &'a Row) -> Self {
        match storage.get::<_, Vec<&str>>("key") {
            _ if storage.get("full") => Self::Full,
            columns if columns.is_empty() => Self::Nothing,
            columns => Self::Columns(columns),
        }
    }

    fn includes(&self, column: &str) -> bool {
        match self {
            Self::Full => true,
            Self::Columns(columns) => columns.contains(&column),
            Self::Nothing => false,
        }
    }

    fn identity(&self) -> Identity {
        match self {
            Self::Full => Identity::Full,
            Self::Columns(_) => Identity::Key,
            Self::Nothing => Identity::Nothing,
        }
    }

    /// The leaf decides which old values are logged and the root decides how they are labelled, so a leaf with a
    /// narrower identity sends NULLs that pass for values.
    fn defect_in(&self, leaf: &Row) -> Option<String> {
        let narrower = match (self, Key::of(leaf)) {
            (Self::Full, Key::Columns(_)) => true,
            (Self::Columns(wanted), Key::Columns(logged)) => wanted.iter().any(|column| !logged.contains(column)),
            _ => false,
        };
        let name = TableName { id: leaf.get("part"), schema: leaf.get("schema"), name: leaf.get("name") };
        narrower.then(|| {
            let quoted = quote_qualified(&name.schema, &name.name);
            let identity =
                if matches!(self, Self::Full) { "FULL" } else { "USING INDEX <its part of the root's index>" };
            format!(
                "its partition {name} has a narrower replica identity than the root, so old values are missing\n  \
                 mend it:  ALTER TABLE {quoted} REPLICA IDENTITY {identity}"
            )
        })
    }
}
