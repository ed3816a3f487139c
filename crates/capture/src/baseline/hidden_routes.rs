//! Finding that a table or a schema was added to a publication and dropped again between two readings. No I/O.
//!
//! Such a member leaves no catalog row, but the server's statistics have counted its insert and delete. Statistics
//! arrive late, so each change that a reading sees is added to the expected counts, and only an excess over those is a
//! sign. The excess must show in two counters at once: `deleted` also counts what was rolled back, and `committed` also
//! counts inserts from before capture began.
//!
//! A crash of the server loses the statistics. The catalog's index then decides, since it has an entry for each row
//! that was inserted. It also has entries for inserts that were rolled back, so it is not consulted at other times.

use walrace_distribution::CatalogCounts;

use crate::catalog::{MemberCatalog, Routes};

pub(super) fn find(expected: &mut Option<[CatalogCounts; 2]>, [tables, schemas]: &[MemberCatalog; 2]) -> Routes {
    let [of_tables, of_schemas] = expected.get_or_insert([tables.counts, schemas.counts]);
    Routes { table: has_excess(of_tables, tables), schema: has_excess(of_schemas, schemas) }
}

/// Also brings `expected` up to `now`.
fn has_excess(expected: &mut CatalogCounts, MemberCatalog { ids, counts: now }: &MemberCatalog) -> bool {
    let last = std::mem::replace(expected, *now);
    let newer = ids.iter().filter(|id| **id > last.highest_id).count() as i64;
    let inserted = newer.max(now.rows - last.rows);
    if last.epoch != now.epoch {
        // Fewer entries than expected show a `VACUUM`, which may have removed a hidden one too.
        return last.index_entries.zip(now.index_entries).is_some_and(|(last, now)| now != last + inserted);
    }
    let deleted = last.rows + inserted - now.rows;
    let excess_deleted = now.deleted - last.deleted - deleted;
    let excess_committed = match last.times_analyzed == now.times_analyzed {
        true => now.committed - last.committed - inserted - deleted,
        // `ANALYZE` has reset that counter, which leaves the other to decide alone.
        false => 1,
    };
    if excess_deleted > 0 && excess_committed > 0 {
        return true;
    }
    // Counts that have yet to arrive stay expected. So does an excess of deletes while `committed` is behind, since it
    // may yet turn out to have been committed.
    expected.committed -= excess_committed.min(0);
    expected.deleted -= if excess_committed < 0 { excess_deleted } else { excess_deleted.min(0) };
    let rolled_back = now.inserted - last.inserted - inserted;
    expected.inserted -= rolled_back.min(0);
    // An entry is expected only once a reading or the statistics have accounted for it, since a crash may lose those.
    if let Some((last, now)) = last.index_entries.zip(now.index_entries) {
        // The entries were counted just before the reading, and may lack those of the rows that it shows as new.
        let most = if now < last { now } else { now + inserted };
        expected.index_entries = Some(most.min(last + inserted + rolled_back.max(0)));
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each reading is the catalog's OIDs, and its counts of deleted rows and of committed changes.
    fn excesses(readings: &[(&[u32], i64, i64)]) -> Vec<bool> {
        let mut expected = CatalogCounts { rows: 1, highest_id: 1, ..CatalogCounts::default() };
        let read = |&(ids, deleted, committed): &(&[u32], i64, i64)| {
            let counts = CatalogCounts { deleted, committed, ..CatalogCounts::default() };
            has_excess(&mut expected, &MemberCatalog::new(ids.to_vec(), counts))
        };
        readings.iter().map(read).collect()
    }

    #[test]
    fn late_statistics_of_what_a_reading_saw_are_no_excess() {
        assert_eq!(excesses(&[(&[2], 0, 0), (&[], 0, 0), (&[], 2, 3)]), [false; 3]);
    }

    #[test]
    fn a_rolled_back_delete_is_no_excess_then_or_later() {
        assert_eq!(excesses(&[(&[1], 1, 0), (&[1], 1, 1)]), [false; 2]);
    }

    #[test]
    fn a_hidden_row_shows_once_all_statistics_have_arrived() {
        assert_eq!(excesses(&[(&[1], 0, 1), (&[1], 1, 2), (&[1], 1, 2)]), [false, true, false]);
        let grown: &[u32] = &[1, 2, 3, 4];
        assert_eq!(excesses(&[(grown, 0, 0), (grown, 1, 2), (grown, 1, 5)]), [false, false, true]);
    }
}
