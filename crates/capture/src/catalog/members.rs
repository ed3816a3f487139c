//! The catalogs that list the tables and the schemas of all the database's publications.

use walrace_distribution::CatalogCounts;
use walrace_postgres::Connection;

use super::index_entries;
use crate::Error;

/// The two ways into a publication that can change a member's row filter.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Routes {
    pub(crate) table: bool,
    pub(crate) schema: bool,
}

impl Routes {
    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.table && other.table || self.schema && other.schema
    }
}

/// `pg_publication_rel` or `pg_publication_namespace`. Both count as empty before version 15, which has no row filters.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct MemberCatalog {
    /// The OIDs of its rows, sorted.
    pub(crate) ids: Vec<u32>,
    pub(crate) counts: CatalogCounts,
}

impl MemberCatalog {
    pub(crate) fn new(ids: Vec<u32>, statistics: CatalogCounts) -> Self {
        let counts =
            CatalogCounts { rows: ids.len() as i64, highest_id: ids.last().copied().unwrap_or(0), ..statistics };
        Self { ids, counts }
    }
}

/// Call before the reading's snapshot is taken, so that the snapshot shows every change that the statistics have
/// counted.
pub(super) async fn statistics(client: &Connection) -> Result<[CatalogCounts; 2], Error> {
    const SQL: &str = "
        SELECT hashtextextended(concat(pg_stat_get_bgwriter_stat_reset_time(), pg_stat_get_db_stat_reset_time(d.oid)), 0),
               pg_stat_get_tuples_deleted(c), pg_stat_get_mod_since_analyze(c),
               pg_stat_get_analyze_count(c) + pg_stat_get_autoanalyze_count(c), pg_stat_get_tuples_inserted(c)
        FROM pg_database d, unnest('{pg_publication_rel, pg_publication_namespace}'::regclass[]) WITH ORDINALITY l(c, place)
        WHERE d.datname = current_database() ORDER BY place";
    let mut both = [CatalogCounts::default(); 2];
    if client.version() >= 15 {
        let (rows, entries) = (client.query_typed(SQL, &[]).await?, count_entries(client).await?);
        for ((counts, row), entries) in both.iter_mut().zip(rows).zip(entries) {
            counts.index_entries = entries;
            (counts.epoch, counts.deleted, counts.inserted) = (row.get(0), row.get(1), row.get(4));
            (counts.committed, counts.times_analyzed) = (row.get(2), row.get(3));
        }
    }
    Ok(both)
}

pub(super) async fn ids(client: &Connection) -> Result<[Vec<u32>; 2], Error> {
    // Sorting by the index would mark its dead entries, which `count_entries` then could not count.
    const SQL: &str = "SELECT ARRAY(SELECT oid FROM pg_publication_rel ORDER BY oid::int8), \
                              ARRAY(SELECT oid FROM pg_publication_namespace ORDER BY oid::int8)";
    if client.version() < 15 {
        return Ok(Default::default());
    }
    let row = client.query_typed_one(SQL, &[]).await?;
    Ok([row.get(0), row.get(1)])
}

async fn count_entries(client: &Connection) -> Result<[Option<i64>; 2], Error> {
    const SQL: &str = "
        SELECT pubid FROM (
            SELECT oid, prpubid FROM pg_publication_rel UNION ALL SELECT oid, pnpubid FROM pg_publication_namespace
        ) AS member(id, pubid) WHERE id > 0";
    let counts = <[i64; 2]>::try_from(index_entries::count(client, SQL).await?);
    Ok(counts.map_or([None; 2], |counts| counts.map(Some)))
}
