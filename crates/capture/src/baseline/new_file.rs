//! Whether a table's new file is one that `TRUNCATE` or `VACUUM FULL` made, and so hides no change. No I/O.

use super::doubt::{Comparison, Evidence, REWRITTEN};
use crate::catalog::{Leaf, Reading, Storage};
use crate::probe::LeafContents;

impl Comparison<'_> {
    /// The reason to doubt an ordinary table that has a new file.
    pub(super) fn own_file(&self) -> Option<&'static str> {
        let (before, after, leaf) = self.with_new_file().next()?;
        let (operations, altered) = (self.now.table.operations, self.column_writers().next().is_some());
        // ATTACH and DETACH write every column's row. A truncate between them is not streamed under the table's name.
        let may_have_been_a_partition = self.evidence.reading.publication.via_root
            && self.column_writers().count() == self.now.stamps.columns.len();
        if may_have_been_a_partition
            && !self.last.empty.contains(&after.table)
            && self.evidence.surviving_row(after.table).is_none()
        {
            return Some(
                "it has a new file and all its columns were altered, so it may have been truncated as a partition",
            );
        }
        // A table can be made unlogged and logged again, and that leaves no other trace in the catalog.
        let may_have_been_unlogged = !self.now.stamps.is_listed_by_name() && self.evidence.horizon.is_some();
        let harmless = match before.toast.zip(after.toast) {
            _ if !altered && !may_have_been_unlogged => true,
            Some((before, after)) => before == after,
            None => {
                self.is_truncated(Some(before), after, leaf) && (operations.truncate || !altered)
                    || self.stream_explains_rows(leaf)
            }
        };
        let reason =
            if altered { REWRITTEN } else { "its rows were rewritten, and it may have been unlogged for a while" };
        (!harmless).then_some(reason)
    }

    /// Whether the leaf's new file is known to be one that `TRUNCATE` made. `before` is `None` for a new partition.
    pub(super) fn is_truncated(&self, before: Option<&Storage>, after: &Storage, leaf: &Leaf) -> bool {
        let Reading { server, visibility, .. } = self.evidence.reading;
        // A move to another tablespace and back numbers the files alike, and keeps whatever rows a rewrite left.
        let is_last_change = |truncate: u32| truncate == leaf.written_by || !visibility.sees(truncate);
        let rules_out_move = match self.now.table.operations.truncate && !self.now.partitioned {
            true => self.last.truncated_by.is_some_and(|truncate| !server.has_tablespaces || is_last_change(truncate)),
            false => !server.has_tablespaces,
        };
        leaf.truncated && after.tablespace == before.map_or(Some(0), |before| before.tablespace) && rules_out_move
    }

    /// Whether an ordinary table's new file holds what the stream would have it hold.
    fn stream_explains_rows(&self, leaf: &Leaf) -> bool {
        let (Evidence { activity, probes, .. }, id) = (self.evidence, leaf.name.id);
        let operations = self.now.table.operations;
        let keeps_absent_rows = !operations.delete || !operations.truncate;
        let is_from_truncate = activity.last_truncate(id) == Some(leaf.written_by);
        match probes.contents.get(&id) {
            None => false,
            Some(LeafContents::Empty) => self.last.empty.contains(&id) || activity.is_emptied(id) || keeps_absent_rows,
            Some(_) if self.evidence.surviving_row(id).is_some() => true,
            Some(LeafContents::Rows(row)) if !activity.wrote(id, row.written_by) => false,
            // The transaction that made the file wrote the oldest row, as a rewrite would. Only a truncate excuses that.
            Some(LeafContents::Rows(row)) if row.written_by == leaf.written_by => {
                let follows_file = row.command.zip(row.class_command).is_some_and(|(row, class)| row > class);
                // A later command may have emptied the table again, while it was unlogged.
                let hides_no_loss = keeps_absent_rows || row.class_command == Some(0);
                is_from_truncate && follows_file && hides_no_loss && self.column_writers().next().is_none()
            }
            // Rewritten rows would begin the file. The row with the lowest id may have been written after them.
            Some(LeafContents::Rows(row)) => {
                let is_first_row = activity.first_write(id) == Some(row.written_by)
                    && row.command == Some(0)
                    && !self.may_be_replayed(row.written_by)
                    && (self.now.stamps.is_listed_by_name() || keeps_absent_rows);
                row.begins_file
                    && self.column_writers().all(|xid| xid == leaf.written_by)
                    && (is_first_row || is_from_truncate && !activity.wrote(id, leaf.written_by))
            }
        }
    }
}
