//! Narrowing a root's doubt to the partitions that have been attached. No I/O.
//!
//! Copying only those partitions is enough if the subscriber holds no row of theirs that the publisher has removed
//! unseen. So the stream must have brought no rows for them, or only since they were last attached, truncated or
//! rewritten.

use std::collections::BTreeSet;

use walrace_schema::GainedRows;

use super::doubt::{Comparison, by_leaf};
use crate::catalog::{Leaf, Storage, Visibility};

/// `None` if the whole doubt stands.
pub(super) fn find(comparison: &Comparison<'_>) -> Option<GainedRows> {
    let Comparison { evidence, before, now, .. } = *comparison;
    let (earlier, known_links) = (by_leaf(before), comparison.known_links());
    let is_new = |(storage, leaf): &(&Storage, &Leaf)| {
        earlier.get(&storage.table).is_none_or(|then| {
            let mut changes = storage.links.iter().flatten().chain([&leaf.written_by]);
            let first = evidence.activity.first_write(storage.table).filter(|_| then.filenode == Storage::UNKNOWN_FILE);
            first.is_some_and(|first| changes.all(|xid| Visibility::precedes(*xid, first)))
                && leaf.has_linked_file(storage)
                && !comparison.may_have_been_away(leaf, &known_links)
        })
    };
    let gained: BTreeSet<_> = now.storage().filter(is_new).map(|(storage, _)| storage.table).collect();
    let explains_all = now.partitioned
        && !gained.is_empty()
        && before.columns == now.stamps.columns
        && comparison.reason_besides(&gained).is_none();
    explains_all.then(|| GainedRows { table: now.table.id, partitions: gained.into_iter().collect() })
}
