//! The parts of a definition that only the server can print: indexes, generated columns and the row filter.
//!
//! Its functions lock the table, and see the newest catalog rather than a snapshot. So their text is tied to the
//! table's shape, a digest that can be read without a lock: it holds for as long as the shape is the same.

use std::collections::HashMap;
use std::sync::Arc;

use tokio_postgres::Row;
use walrace_event::{Index, IndexKind, TableId};
use walrace_postgres::Connection;

use super::by_table;
use crate::Error;
use crate::locks::briefly;

/// A transaction keeps some of the locks that it takes, and the server has room for only some thousands.
const TABLES_PER_TRANSACTION: usize = 100;

pub(super) type Shapes = HashMap<TableId, Vec<u8>>;

#[derive(Debug, Default)]
pub(crate) struct Printed {
    pub(super) shape: Vec<u8>,
    /// Each with the numbers of the columns that it uses.
    pub(super) indexes: Vec<(Index, Vec<i32>)>,
    /// By the number of the generated column.
    pub(super) expressions: HashMap<i32, String>,
    pub(super) row_filter: Option<String>,
}

pub(super) async fn shapes(client: &Connection, ids: &[TableId], publication: u32) -> Result<Shapes, Error> {
    let rows = client.query(include_str!("shapes.sql"), &[&ids, &publication]).await?;
    Ok(rows.iter().map(|row| (row.get("id"), row.get("shape"))).collect())
}

/// The caller must make sure afterwards that the tables still have their `shapes`.
pub(super) async fn print(
    client: &Connection,
    ids: &[TableId],
    shapes: &Shapes,
    publication: u32,
) -> Result<HashMap<TableId, Arc<Printed>>, Error> {
    let mut printed = HashMap::new();
    for ids in ids.chunks(TABLES_PER_TRANSACTION) {
        let parts = async {
            let indexes = by_table(client, include_str!("indexes.sql"), ids).await?;
            let expressions = by_table(client, include_str!("generated.sql"), ids).await?;
            Ok((indexes, expressions, row_filters(client, ids, publication).await?))
        };
        let (indexes, expressions, mut row_filters) = briefly(client, parts).await?;
        for id in ids {
            let expression = |row: &Row| Some((row.get("number"), row.get::<_, Option<_>>("expression")?));
            let table = Printed {
                shape: shapes.get(id).cloned().unwrap_or_default(),
                indexes: indexes.get(id).into_iter().flatten().filter_map(index).collect(),
                expressions: expressions.get(id).into_iter().flatten().filter_map(expression).collect(),
                row_filter: row_filters.remove(id).flatten(),
            };
            printed.insert(*id, Arc::new(table));
        }
    }
    Ok(printed)
}

async fn row_filters(
    client: &Connection,
    ids: &[TableId],
    publication: u32,
) -> Result<HashMap<TableId, Option<String>>, Error> {
    const SQL: &str = "SELECT prrelid, pg_get_expr(prqual, prrelid) FROM pg_publication_rel WHERE prrelid = ANY ($1) AND prpubid = $2";
    if client.version() < 15 {
        return Ok(HashMap::new());
    }
    Ok(client.query(SQL, &[&ids, &publication]).await?.iter().map(|row| (row.get(0), row.get(1))).collect())
}

fn index(row: &Row) -> Option<(Index, Vec<i32>)> {
    let kinds = [("primary", IndexKind::Primary), ("exclusion", IndexKind::Exclusion), ("unique", IndexKind::Unique)];
    let index = Index {
        name: row.get("name"),
        kind: kinds.into_iter().find(|(flag, _)| row.get(flag)).map_or(IndexKind::Plain, |(_, kind)| kind),
        columns: row.get("columns"),
        constraint: row.get("constraint"),
        sql: row.get::<_, Option<String>>("sql")?,
    };
    Some((index, row.get("uses")))
}
