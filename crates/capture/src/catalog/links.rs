//! Whether a table has been a partition without a break. `DETACH` and `ATTACH` leave no trace in the present catalog.

use tokio_postgres::types::Type;
use walrace_event::TableId;
use walrace_postgres::Connection;

use super::index_entries;
use crate::Error;

/// The transactions that made the leaf and its ancestors partitions, or none if any of them may have been one before.
/// Call before the slot is told of a change to the leaf.
pub(crate) async fn first_links(client: &Connection, leaf: TableId) -> Result<Vec<u32>, Error> {
    const SQL: &str = "
        WITH RECURSIVE up(part, link) AS (
            SELECT $1, NULL::oid
            UNION ALL SELECT i.inhparent, i.xmin::text::oid FROM up JOIN pg_inherits i ON i.inhrelid = up.part
        )
        SELECT string_agg(part::text, ','), array_remove(array_agg(link), NULL) FROM up";
    let row = client.query_typed_one(SQL, &[(&leaf, Type::OID)]).await?;
    let (tables, links): (&str, Vec<u32>) = (row.get(0), row.get(1));
    let versions = format!("SELECT inhparent FROM pg_inherits WHERE inhrelid = ANY ('{{{tables}}}')");
    let is_unbroken = index_entries::count(client, &versions).await? == [links.len() as i64];
    Ok(if is_unbroken { links } else { Vec::new() })
}
