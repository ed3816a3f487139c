//! Reading a publication's tables from the publisher's catalog.

mod assemble;
mod attributes;
mod facts;
mod fitness;
mod types;
mod visibility;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio_postgres::Row;
use walrace_event::{Operations, Table, TableId};
use walrace_postgres::Connection;

pub(crate) use attributes::Attribute;
pub(crate) use facts::Surroundings;
pub(crate) use fitness::{operations, require_fit, server_faults};
pub(crate) use types::Types;
pub(crate) use visibility::Visibility;

use self::assemble::Parts;
use crate::Error;
use crate::error::in_time;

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
    /// One name for each way in which the table is a member. Leaving and joining again makes a new one. A slash
    /// marks each step up to a parent.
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
    pub(crate) surroundings: Surroundings,
}

impl Marks {
    /// Whether the table is published as a root, or because it is a partition.
    pub(crate) fn involve_partitions(&self, table: TableId) -> bool {
        self.routes.iter().any(|route| route.contains('/')) || !matches!(&self.storage[..], [own] if own.table == table)
    }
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
        in_time(client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")).await?;
        let visibility = in_time(Visibility::read(client)).await?;
        let tables = match last {
            Some(last) if last.visibility == visibility => Ok(last.tables.clone()),
            // This has no limit, since it waits for the locks of a migration.
            _ => read_tables(client, publication).await,
        };
        in_time(client.batch_execute("ROLLBACK")).await?;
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
    let surroundings = Surroundings::read(client, &[table]).await?;
    Ok(Glimpse { operations: fitness::operations(client, publication).await?, attributes, types, surroundings })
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
        surroundings: Surroundings::read(client, &ids).await?,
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
