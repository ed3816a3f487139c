//! Following schema changes.
//!
//! How an alteration is spelled depends on what the ones before it left. So DDL that is only to be printed is run all
//! the same, and undone.

use walrace_event::{Column, Table};

use super::cell::{Affinity, Cell, declared_type, has_zone};
use super::describe::StoredTable;
use super::syntax::quote;
use super::{Sqlite, flat_name};
use crate::Error;
use crate::error::Rejection;
use crate::evolve::Alteration;
use crate::subscriber::TargetName;

impl Sqlite {
    pub(super) fn alter_table(
        &self,
        name: &TargetName,
        table: &Table,
        alterations: &[Alteration],
        run: bool,
    ) -> Result<Vec<String>, Error> {
        // Labels are renamed last, when the columns have the names that they have in `table`.
        let mut alterations: Vec<_> = alterations.iter().collect();
        alterations.sort_by_key(|alteration| matches!(alteration, Alteration::Types { .. }));
        let (mut name, mut statements) = (name, Vec::new());
        self.db.execute_batch("SAVEPOINT altering")?;
        let done = alterations.into_iter().try_for_each(|alteration| {
            for sql in self.spell(&self.layout(name)?, table, alteration)? {
                self.run(&sql).map_err(|error| match error.rejection() {
                    Rejection::Collision | Rejection::Conflict => Error::rejected(Rejection::InUse, error.to_string()),
                    _ => error,
                })?;
                statements.push(sql);
            }
            if let Alteration::RenameTable(to) = alteration {
                name = to;
            }
            Ok::<_, Error>(())
        });
        let ending = if run && done.is_ok() { "RELEASE altering" } else { "ROLLBACK TO altering; RELEASE altering" };
        // A rebuild that failed has left the setting on.
        let ended = self.db.execute_batch(&format!("PRAGMA legacy_alter_table = OFF; {ending}"));
        done.and_then(|()| Ok(ended.map(|()| statements)?))
    }

    fn spell(&self, layout: &StoredTable, table: &Table, alteration: &Alteration) -> Result<Vec<String>, Error> {
        let alter = |action: String| format!("ALTER TABLE {} {action}", quote(&layout.name));
        let droppable = layout.indexes.iter().filter(|index| index.sql.is_some());
        let drop = |name: &String| format!("DROP INDEX {}", quote(name));
        Ok(match alteration {
            Alteration::RenameTable(to) => vec![alter(format!("RENAME TO {}", quote(&flat_name(to))))],
            Alteration::Types { before } => self.spell_labels(layout, table, before)?,
            Alteration::DropIndex(index) => {
                // Two of the publisher's indexes on the same columns have one copy.
                let is_needed = |stored: &super::describe::StoredIndex| {
                    table.indexes.iter().any(|other| {
                        crate::evolve::is_wanted(other, table) && other.name != index.name && stored.is_copy_of(other)
                    })
                };
                droppable
                    .filter(|stored| stored.is_copy_of(index) && !is_needed(stored))
                    .map(|stored| drop(&stored.name))
                    .collect()
            }
            Alteration::DropColumn(name) => {
                let indexes = droppable.filter(|index| index.may_use(name)).map(|index| drop(&index.name));
                indexes.chain([alter(format!("DROP COLUMN {}", quote(name)))]).collect()
            }
            Alteration::RenameColumn { from, to } => {
                vec![alter(format!("RENAME COLUMN {} TO {}", quote(from), quote(to)))]
            }
            Alteration::Retype { from, to, discard } => match layout.place(&to.name) {
                // A column to which the user gave a type of their own keeps it.
                Some(at)
                    if layout.columns[at].generated
                        || !layout.columns[at].type_name.eq_ignore_ascii_case(declared_type(from)) =>
                {
                    Vec::new()
                }
                Some(at) if declared_type(from) != declared_type(to) => {
                    self.spell_rebuild(layout, at, declared_type(to), *discard)?
                }
                Some(_) => self.spell_zone(layout, from, to)?,
                None => Vec::new(),
            },
            Alteration::AllowNull(name) => vec![alter(format!("ALTER COLUMN {} DROP NOT NULL", quote(name)))],
            Alteration::AddColumn(column) if column.generated.is_some() => Vec::new(),
            Alteration::AddColumn(column) => {
                vec![alter(format!(
                    "ADD COLUMN {} {}{}",
                    quote(&column.name),
                    declared_type(column),
                    self.spell_default(column)?
                ))]
            }
            Alteration::AddIndex(index) => self.spell_index(layout, index)?.into_iter().collect(),
        })
    }

    /// A default fills the old rows without rewriting them or firing triggers. They read it from the table's definition,
    /// so it has to stay.
    fn spell_default(&self, column: &Column) -> Result<String, Error> {
        let Some(text) = &column.missing_value else { return Ok(String::new()) };
        let unfit = || {
            Error::rejected(
                Rejection::Other,
                format!(
                    "SQLite cannot read the default of column {} exactly; convert it in a mapping",
                    quote(&column.name)
                ),
            )
        };
        let value = column.encoding.parse(text.clone().into()).map_err(|_| unfit())?;
        let cell = Cell::new(&value, column, Affinity::of(declared_type(column), true))?;
        let literal = cell.to_literal();
        let is_exact = self.db.prepare(&format!("SELECT 1 WHERE {literal} IS ?1"))?.exists([&cell])?;
        if is_exact { Ok(format!(" DEFAULT {literal}")) } else { Err(unfit()) }
    }

    /// Under UTC, the publisher changes between the two kinds of timestamp with no rewrite, and yet their text changes.
    fn spell_zone(&self, layout: &StoredTable, from: &Column, to: &Column) -> Result<Vec<String>, Error> {
        let column = quote(&to.name);
        let (value, stale) = match (has_zone(from), has_zone(to)) {
            (Some(false), Some(true)) => (
                format!("iif({column} LIKE '% BC', replace({column}, ' BC', '+00 BC'), {column} || '+00:00')"),
                format!("{column} LIKE '%:%' AND {column} NOT LIKE '%+%'"),
            ),
            (Some(true), Some(false)) => {
                (format!("replace(replace({column}, '+00:00', ''), '+00', '')"), format!("{column} LIKE '%+%'"))
            }
            _ => return Ok(Vec::new()),
        };
        Ok(self.spell_update(layout, &column, &value, &stale)?.into_iter().collect())
    }

    /// `None` if no row is `stale`, as when the user has run it already.
    pub(super) fn spell_update(
        &self,
        layout: &StoredTable,
        column: &str,
        value: &str,
        stale: &str,
    ) -> Result<Option<String>, Error> {
        let table = quote(&layout.name);
        let is_needed = self.db.prepare(&format!("SELECT 1 FROM {table} WHERE {stale}"))?.exists([])?;
        Ok(is_needed.then(|| format!("UPDATE OR ABORT {table} SET {column} = {value} WHERE {stale}")))
    }
}
