//! The parts of a definition that only the server can print: indexes, generated columns and the row filter.
//!
//! Its functions lock the table, and see the newest catalog rather than a snapshot. So their text is tied to the
//! table's digest, which can be read without a lock: the text holds for as long as the digest is the same.

use std::collections::HashMap;
use std::sync::Arc;

use tokio_postgres::Row;
use walrace_event::{Index, IndexKind, TableId};
use walrace_postgres::Connection;

use super::by_table;
use crate::Error;
use crate::locks::with_lock_timeout;

/// A transaction keeps some of the locks that it takes, and the server has room for only some thousands.
const TABLES_PER_TRANSACTION: usize = 100;

pub(super) type Digests = HashMap<TableId, Vec<u8>>;

#[derive(Debug, Default)]
pub(crate) struct Deparsed {
    pub(super) digest: Vec<u8>,
    /// Each with the numbers of the columns that it uses.
    pub(super) indexes: Vec<(Index, Vec<i32>)>,
    /// By the number of the generated column.
    pub(super) expressions: HashMap<i32, String>,
    pub(super) row_filter: Option<String>,
}

pub(super) async fn digests(client: &Connection, ids: &[TableId], publication: u32) -> Result<Digests, Error> {
    let rows = client.query(include_str!("digests.sql"), &[&ids, &publication]).await?;
    Ok(rows.iter().map(|row| (row.get("id"), row.get("digest"))).collect())
}

/// The caller must make sure afterwards that the tables still have their `digests`.
pub(super) async fn deparse(
    client: &Connection,
    ids: &[TableId],
    digests: &Digests,
    publication: u32,
) -> Result<HashMap<TableId, Arc<Deparsed>>, Error> {
    let mut deparsed = HashMap::new();
    for ids in ids.chunks(TABLES_PER_TRANSACTION) {
        let parts = async {
            let indexes = by_table(client, include_str!("indexes.sql"), ids).await?;
            let expressions = by_table(client, include_str!("generated.sql"), ids).await?;
            Ok((indexes, expressions, row_filters(client, ids, publication).await?))
        };
        let (indexes, expressions, mut row_filters) = with_lock_timeout(client, parts).await?;
        for id in ids {
            let expression = |row: &Row| Some((row.get("number"), row.get::<_, Option<_>>("expression")?));
            let table = Deparsed {
                digest: digests.get(id).cloned().unwrap_or_default(),
                indexes: indexes.get(id).into_iter().flatten().filter_map(index).collect(),
                expressions: expressions.get(id).into_iter().flatten().filter_map(expression).collect(),
                row_filter: row_filters.remove(id).flatten(),
            };
            deparsed.insert(*id, Arc::new(table));
        }
    }
    Ok(deparsed)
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
