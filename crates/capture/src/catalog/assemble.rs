//! From the rows of the catalog's queries to a table's definition. No I/O.

use std::collections::HashMap;
use std::sync::Arc;

use tokio_postgres::Row;
use walrace_event::{Column, Identity, Problem, Table, TableId, TableName};
use walrace_postgres::quote_qualified;

use super::{
    Attribute, Bound, Deparsed, FactSources, Leaf, Publication, Published, Routes, Server, Storage, Types,
    VersionStamps,
};

pub(super) struct CatalogRows {
    pub(super) publication: Publication,
    pub(super) members: Vec<Row>,
    pub(super) parents: Vec<TableId>,
    pub(super) member_ids: [Vec<u32>; 2],
    pub(super) ids: Vec<TableId>,
    pub(super) streams_generated: bool,
    pub(super) types: Types,
    pub(super) fact_sources: FactSources,
    pub(super) attributes: HashMap<TableId, Vec<Attribute>>,
    pub(super) storage: HashMap<TableId, Vec<Row>>,
    pub(super) recovery: String,
    pub(super) server: Server,
}

impl CatalogRows {
    pub(super) fn assemble(&self, member: &Row, deparsed: &Deparsed) -> Published {
        let table_name = name(member, "id");
        let id = table_name.id;
        let listed: Option<Vec<i32>> = member.get("listed");
        let storage = rows_of(&self.storage, id);
        let own = storage.iter().find(|row| row.get::<_, TableId>("part") == id);
        let key: Key<'_> = own.map_or(Key::Nothing, Key::of);

        let (mut columns, mut column_types, mut column_stamps) = (Vec::new(), Vec::new(), Vec::new());
        let (mut type_ids, mut unsent_key) = (Vec::new(), None);
        for attribute in rows_of(&self.attributes, id) {
            let mut column = attribute.column.clone();
            if self.is_sent(attribute, listed.as_deref()) {
                column.key = key.includes(&column.name);
                column_types.push((attribute.type_id, attribute.type_modifier));
            } else {
                if attribute.generated && matches!(key, Key::Columns(_)) && key.includes(&column.name) {
                    unsent_key = Some(&attribute.column);
                }
                // Under a column list, the expression's inputs may be among the columns that are kept back.
                column.generated = deparsed.expressions.get(&column.number).filter(|_| listed.is_none()).cloned();
                if column.generated.is_none() {
                    continue;
                }
            }
            column_stamps.push((column.number, attribute.written_by));
            type_ids.push(attribute.type_id);
            columns.push(column);
        }

        let has_column = |number: &i32| columns.iter().any(|column| column.number == *number);
        let indexes = deparsed.indexes.iter().filter(|(_, uses)| uses.iter().all(has_column));
        let leaves = || storage.iter().filter(|row| row.get("is_leaf"));
        let operations = self.publication.operations;
        let identity_defect = || {
            // From version 18 the server refuses such updates and deletes itself.
            let unsent = unsent_key.filter(|_| !self.streams_generated);
            let unsent = unsent.map(|column| generated_key_defect(&table_name, column));
            unsent.or_else(|| leaves().find_map(|leaf| key.defect_in(leaf)))
        };
        let identity_defect = (operations.update || operations.delete).then(identity_defect).flatten();
        let names = storage.iter().map(|row| (row.get("schema"), row.get("name")));
        let table = Table {
            id,
            schema: table_name.schema,
            name: table_name.name,
            identity: key.identity(),
            operations,
            row_filter: deparsed.row_filter.clone().filter(|_| member.get("filtered")),
            column_list: listed.is_some(),
            defect: storage.iter().find_map(unstreamed_defect).or(identity_defect),
            indexes: indexes.map(|(index, _)| index.clone()).collect(),
            types: self.types.needed_by(&type_ids),
            columns,
            facts: self.fact_sources.facts(id, names, &self.types, &type_ids),
        };
        let stamps = VersionStamps {
            routes: member.get("routes"),
            storage: leaves()
                .map(|leaf| Storage { bounds: self.bounds(leaf, &table), ..storage_stamp(leaf) })
                .collect(),
            columns: column_stamps,
            numbers_used: Some(member.get("numbers_used")),
            publication: Some(self.publication.stamp.clone()),
            composites: self.types.fields_of(&table.types),
            labels: self.types.labels_of(&table.types),
            recovery: Some(self.recovery.clone()),
        };
        let (partitioned, leaves) = (member.get("partitioned"), leaves().map(leaf).collect());
        let overridable_by = Routes { table: member.get("overridable"), schema: member.get("filtered") };
        let is_detaching = storage.iter().any(|row| row.get("is_detaching"));
        let (table, label_places) = (Arc::new(table), self.types.label_places(&type_ids));
        Published { table, column_types, label_places, partitioned, is_detaching, overridable_by, stamps, leaves }
    }

    fn bounds(&self, leaf: &Row, table: &Table) -> Vec<Option<Bound>> {
        let (keys, values): (Vec<Option<String>>, Vec<Option<String>>) = (leaf.get("keys"), leaf.get("bounds"));
        let bound = |(key, values): (Option<String>, Option<String>)| {
            let column = key.filter(|key| table.carried().any(|column| column.name == *key))?;
            Some(Bound { column, values: values? })
        };
        keys.into_iter().zip(values).filter(|_| !self.server.overlooks_attach).map(bound).collect()
    }

    fn is_sent(&self, attribute: &Attribute, listed: Option<&[i32]>) -> bool {
        match listed {
            _ if attribute.generated && !self.streams_generated => false,
            Some(listed) => listed.contains(&attribute.column.number),
            None => !attribute.generated || attribute.stored && self.publication.publishes_generated,
        }
    }
}

pub(super) fn name(row: &Row, id: &str) -> TableName {
    TableName { id: row.get(id), schema: row.get("schema"), name: row.get("name") }
}

/// A subscriber would take the other columns for the whole key, and so change the wrong rows.
pub(crate) fn generated_key_defect(table: &TableName, column: &Column) -> String {
    let cause =
        format!("its replica identity has the generated column {}, which the publisher does not send", column.name);
    defect(cause, format!("ALTER TABLE {} REPLICA IDENTITY FULL", quote_qualified(&table.schema, &table.name)))
}

/// The log has a defect as text.
fn defect(cause: String, remedy: String) -> String {
    Problem::setup(cause, remedy).to_string()
}

/// A copy would have the partition's rows, and the stream none of its changes.
fn unstreamed_defect(part: &Row) -> Option<String> {
    let (kind, remedy) = match (part.get("unlogged"), part.get("foreign")) {
        (true, _) => {
            ("unlogged", format!("ALTER TABLE {} SET LOGGED", quote_qualified(part.get("schema"), part.get("name"))))
        }
        (_, true) => ("a foreign table", "detach it, or publish the other partitions by their own names".to_owned()),
        _ => return None,
    };
    Some(defect(
        format!("the partition {} is {kind}, so its changes never reach the stream", name(part, "part")),
        remedy,
    ))
}

fn storage_stamp(row: &Row) -> Storage {
    Storage {
        table: row.get("part"),
        filenode: row.get("filenode"),
        tablespace: row.get("tablespace"),
        attached_by: row.get("attached_by"),
        links: row.get("links"),
        toast: Some(row.get("toast")).filter(|toast| *toast != 0),
        bounds: Vec::new(),
    }
}

fn leaf(row: &Row) -> Leaf {
    Leaf {
        name: name(row, "part"),
        written_by: row.get("written_by"),
        truncated: row.get("truncated"),
        attachments: row.get("attachments"),
        adoptions: row.get("adoptions"),
    }
}

fn rows_of<T>(grouped: &HashMap<TableId, Vec<T>>, id: TableId) -> &[T] {
    grouped.get(&id).map_or(&[], Vec::as_slice)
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
    /// narrower identity sends NULLs that look like real values.
    fn defect_in(&self, leaf: &Row) -> Option<String> {
        let narrower = match (self, Key::of(leaf)) {
            (Self::Full, Key::Columns(_)) => true,
            (Self::Columns(wanted), Key::Columns(logged)) => wanted.iter().any(|column| !logged.contains(column)),
            _ => false,
        };
        let name = name(leaf, "part");
        narrower.then(|| {
            let quoted = quote_qualified(&name.schema, &name.name);
            let identity =
                if matches!(self, Self::Full) { "FULL" } else { "USING INDEX <its part of the root's index>" };
            let cause = format!(
                "its partition {name} has a narrower replica identity than the root, so old values are missing"
            );
            defect(cause, format!("ALTER TABLE {quoted} REPLICA IDENTITY {identity}"))
        })
    }
}
