//! The value that a table's older rows have in a column that was added just before a rewrite. No I/O.

use walrace_event::{Column, Table};

use super::doubt::Comparison;

impl Comparison<'_> {
    /// The definition with the `missing_value` of its new columns taken from a probed row. A rewrite erases that value
    /// from the catalog. `None` if there is none to restore.
    pub(super) fn with_old_values(&self) -> Option<Table> {
        let mut table = None;
        for column in self.added_columns().filter(|column| self.logged(column).is_none()) {
            let Some(value @ Some(_)) = self.old_value(column) else { continue };
            let columns = &mut table.get_or_insert_with(|| Table::clone(&self.now.table)).columns;
            columns
                .iter_mut()
                .filter(|same| same.number == column.number)
                .for_each(|same| same.missing_value.clone_from(value));
        }
        table
    }

    /// The columns that are new, and for which the catalog has no value of older rows.
    pub(super) fn added_columns(&self) -> impl Iterator<Item = &Column> {
        let last = self.before.last_column();
        self.now.table.carried().filter(move |column| column.number > last && column.missing_value.is_none())
    }

    /// Whether the subscriber may have given older rows another value than they have.
    pub(super) fn lost_old_value(&self, column: &Column) -> bool {
        let logged = self.logged(column).map(|logged| &logged.missing_value);
        match (self.old_value(column), logged) {
            (Some(value), logged) => logged.is_some_and(|logged| logged != value),
            (None, Some(Some(_))) => false,
            (None, _) => self.with_new_file().any(|(before, after, leaf)| {
                !self.is_truncated(Some(before), after, leaf) && !self.last.empty.contains(&after.table)
            }),
        }
    }

    fn old_value(&self, column: &Column) -> Option<&Option<String>> {
        self.with_new_file()
            .find_map(|(_, after, _)| self.evidence.surviving_row(after.table)?.added.get(&column.number))
    }

    /// The column, if a relation message has brought it into the log already.
    fn logged(&self, column: &Column) -> Option<&Column> {
        self.last.table.columns.iter().find(|logged| logged.number == column.number)
    }
}
