//! Telling an enum label that was renamed from one that was added. Their rows in the catalog look alike, but a rename
//! leaves an earlier version that leads to the row. The slot keeps that version for as long as a change may need it.

use std::collections::HashMap;

use walrace_postgres::Connection;

use super::if_allowed;
use crate::Error;
use crate::catalog::{ReadError, Reading};

/// By a label's id and the transaction that last wrote it: whether that replaced an earlier version.
pub(crate) type Rewritten = HashMap<(u32, u32), bool>;

/// Looks only if the reading has a version of a label that is not `known`.
pub(super) async fn probe(client: &Connection, reading: &Reading, known: &Rewritten) -> Result<Rewritten, ReadError> {
    let versions: Vec<_> = reading.changed_labels().collect();
    let is_news = versions.iter().any(|version| !known.contains_key(version));
    let found = if is_news { if_allowed(client, with_other_versions(client)).await? } else { None };
    let is_rewritten = |version: (u32, u32)| match known.get(&version) {
        Some(is_rewritten) => *is_rewritten,
        None => found.as_ref().is_none_or(|ids| ids.binary_search(&version.0).is_ok()),
    };
    Ok(versions.into_iter().map(|version| (version, is_rewritten(version))).collect())
}

/// The ids of such labels, in order.
async fn with_other_versions(client: &Connection) -> Result<Vec<u32>, Error> {
    // A row takes at least 28 bytes of its page, and currtid2 follows its updates.
    const SQL: &str = "
        SELECT ARRAY(SELECT oid FROM pg_enum WHERE ctid = ANY (ARRAY(
            SELECT unnest(ARRAY[place, latest])
            FROM CAST(current_setting('block_size') AS int) size,
                 generate_series(0, pg_relation_size('pg_catalog.pg_enum') / size - 1) page,
                 generate_series(1, size / 28) item,
                 CAST(format('(%s,%s)', page, item) AS tid) place,
                 currtid2('pg_catalog.pg_enum', place) latest
            WHERE latest <> place
        )) ORDER BY oid)";
    Ok(client.query_typed_one(SQL, &[]).await?.get(0))
}
