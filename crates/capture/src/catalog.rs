//! Reading a publication's tables from the publisher's catalog.

mod attributes;
mod fitness;
mod types;
mod visibility;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio_postgres::Row;
use walrace_event::{Identity, Index, IndexKind, Operations, Table, TableId, TableName};
use walrace_postgres::{Connection, quote_qualified};

pub(crate) use attributes::Attribute;
pub(crate) use fitness::{operations, require_fit, server_faults};
pub(crate) use types::Types;
pub(crate) use visibility::Visibility;

use crate::Error;

/// The functions that print definitions see the newest catalog, and fail on an object that was just dropped.
const ATTEMPTS: usize = 3;

/// The publication at one moment.
#[derive(Debug)]
pub(crate) struct Reading {
    pub(crate) visibility: Visibility,
    pub(crate) tables: BTreeMap<TableId, Arc<Published>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Published {
    pub(crate) table: Arc<Table>,
    /// The type OID and modifier of each column that rows carry, as pgoutput gives them.
    pub(crate) column_types: Vec<(u32, i32)>,
    pub(crate) partitioned: bool,
    pub(crate) marks: Marks,
}

/// What changes in the catalog when a table's rows change behind the stream's back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Marks {
    /// One name for each way in which the table is a member. Leaving and joining again makes a new one.
    pub(crate) routes: Vec<String>,
    /// The table itself, or each leaf of a partitioned one.
    pub(crate) storage: Vec<Storage>,
    /// Each column's number, and the transaction that last wrote its catalog row.
    pub(crate) columns: Vec<(i32, u32)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Storage {
    pub(crate) table: TableId,
    pub(crate) filenode: u32,
    /// The transaction that made it a partition, unless it was created as one and so began empty.
    pub(crate) attached_by: Option<u32>,
}

/// What can be read of one table without waiting for a lock on it.
#[derive(Debug)]
pub(crate) struct Glimpse {
    pub(crate) operations: Operations,
    pub(crate) attributes: Vec<Attribute>,
    pub(crate) types: Types,
}

/// Apply keeps its positions in this schema. A database that is also a subscriber must not pass them on.
pub(crate) fn is_bookkeeping(schema: &str) -> bool {
    schema == "walrace"
}

/// Reads every table. What has not changed since `last` is shared with it.
pub(crate) async fn read(
    client: &Connection,
    publication: &str,
    last: Option<&Arc<Reading>>,
) -> Result<Arc<Reading>, Error> {
    let mut attempt = 1;
    let mut reading = loop {
        client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY").await?;
        let visibility = Visibility::read(client).await?;
        let tables = match last {
            Some(last) if last.visibility == visibility => Ok(last.tables.clone()),
            _ => read_tables(client, publication).await,
        };
        client.batch_execute("ROLLBACK").await?;
        match tables {
            Err(Error::Publisher(_)) if attempt < ATTEMPTS => attempt += 1,
            tables => break Reading { visibility, tables: tables? },
        }
    };
    for (id, published) in &mut reading.tables {
        if let Some(same) = last.and_then(|last| last.tables.get(id)).filter(|same| *same == published) {
            *published = same.clone();
        }
    }
    Ok(Arc::new(reading))
}

pub(crate) async fn glimpse(client: &Connection, publication: &str, table: TableId) -> Result<Glimpse, Error> {
    let attributes = attributes::read(client, &[table]).await?.remove(&table).unwrap_or_default();
    let types = Types::read(client, attributes.iter().map(|attribute| attribute.type_id).collect()).await?;
    Ok(Glimpse { operations: fitness::operations(client, publication).await?, attributes, types })
}

async fn read_tables(client: &Connection, publication: &str) -> Result<BTreeMap<TableId, Arc<Published>>, Error> {
    let operations = fitness::operations(client, publication).await?;
    let mut sql = include_str!("catalog/tables.sql").to_owned();
    if client.version() < 15 {
        sql = sql.replace("pg_publication_namespace", "(SELECT 0::oid AS oid, 0::oid AS pnpubid, 0::oid AS pnnspid)");
    }
    let mut members = client.query(&sql, &[&publication]).await?;
    members.retain(|row| !is_bookkeeping(row.get("schema")));
    let ids: Vec<TableId> = members.iter().map(|row| row.get("id")).collect();
    let attributes = attributes::read(client, &ids).await?;
    let parts = Parts {
        operations,
        streams_generated: client.version() >= 18,
        types: Types::read(client, attributes.values().flatten().map(|attribute| attribute.type_id).collect()).await?,
        attributes,
        expressions: by_table(client, include_str!("catalog/generated.sql"), &ids).await?,
        indexes: by_table(client, include_str!("catalog/indexes.sql"), &ids).await?,
        storage: by_table(client, include_str!("catalog/storage.sql"), &ids).await?,
    };
    Ok(members.iter().map(|row| (row.get("id"), Arc::new(parts.assemble(row)))).collect())
}

async fn by_table(client: &Connection, sql: &str, ids: &[TableId]) -> Result<HashMap<TableId, Vec<Row>>, Error> {
    let mut grouped: HashMap<_, Vec<_>> = HashMap::new();
    for row in client.query(sql, &[&ids]).await? {
        grouped.entry(row.get("id")).or_default().push(row);
    }
    Ok(grouped)
}

struct Parts {
    operations: Operations,
    streams_generated: bool,
    types: Types,
    attributes: HashMap<TableId, Vec<Attribute>>,
    expressions: HashMap<TableId, Vec<Row>>,
    indexes: HashMap<TableId, Vec<Row>>,
    storage: HashMap<TableId, Vec<Row>>,
}

impl Parts {
    fn assemble(&self, member: &Row) -> Published {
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
