//! Which columns come out.
//!
//! Masking fails closed. A mapping names columns, and names can move, so each name must still belong to the column
//! that it meant at first. Then a column that was left out or replaced cannot come through under another name, nor
//! take over the name of one that is kept.

use walrace_event::Column;

use super::{Binder, Mapped};
use crate::projection::Output;
use crate::suggest::suggest;
use crate::{MappingError, NewColumns, Origin, Selection};

impl<'a> Binder<'a> {
    pub(super) fn check_names(&self) -> Result<(), MappingError> {
        let entry = self.entry;
        for name in entry.selection.names() {
            match entry.selection {
                Selection::Keep(_) => self.require_value(&name.value, &name.origin)?,
                Selection::Drop(_) => self.require_not_renamed(&name.value, &name.origin)?,
            }
        }
        for (name, new_name) in &entry.rename {
            self.require_value(name, &new_name.origin)?;
        }
        for (name, expression) in entry.columns.iter().filter(|(name, _)| self.first_named(name).is_some()) {
            self.require_not_renamed(name, &expression.origin)?;
        }
        for written in entry.expressions() {
            written.expression()?.columns().iter().try_for_each(|name| self.require_value(name, &written.origin))?;
        }
        Ok(())
    }

    /// Also returns the names of the new columns that were skipped.
    pub(super) fn map_columns(&self) -> Result<(Vec<Mapped<'a>>, Vec<String>), MappingError> {
        let entry = self.entry;
        let withheld = self.withheld()?;
        let computed = |name: &'a str, source, written| {
            let formula = self.compile(written, format!("column {name:?}"))?;
            Ok(Mapped { name, source, output: Output::Computed(Box::new(formula)) })
        };
        let mut mapped = Vec::new();
        for (at, &column) in self.carried.iter().enumerate() {
            let name = entry.new_name_of(&column.name).map_or(&column.name, |new_name| &new_name.value);
            let passes = entry.selection.admits(&column.name) || self.is_new(column);
            match entry.expression_for(&column.name) {
                _ if withheld.contains(&column.name) => {}
                Some(written) => mapped.push(computed(name, Some(column), written)?),
                None if passes => {
                    let output = match self.rules[at].filter(|rule| rule.masks()).map(|rule| &rule.value) {
                        Some(None) => continue,
                        Some(Some(written)) => {
                            Output::Computed(self.compile_rule(at, written, format!("column {name:?}"))?.into())
                        }
                        None => Output::Passed(at),
                    };
                    mapped.push(Mapped { name, source: Some(column), output })
                }
                None => {}
            }
        }
        for (name, written) in &entry.columns {
            if !mapped.iter().any(|column| column.source.is_some_and(|source| source.name == *name)) {
                mapped.push(computed(name, None, written)?);
            }
        }
        self.check_output(&mapped).map(|()| (mapped, withheld))
    }

    fn withheld(&self) -> Result<Vec<String>, MappingError> {
        let entry = self.entry;
        let new = || self.table.columns.iter().filter(|column| self.is_new(column));
        let masks = !entry.selection.admits_all()
            || self.table.columns.iter().any(|c| !self.is_new(c) && entry.expression_for(&c.name).is_some());
        let skips = match (&entry.new_columns, new().next()) {
            (Some(policy), Some(column)) if policy.value == NewColumns::Stop => {
                let error = policy.origin.error(format!("{} has a new column, {:?}", self.table, column.name));
                return Err(error.help("name it in keep, drop or rename, or set new_columns to \"copy\" or \"skip\""));
            }
            (Some(policy), _) => policy.value == NewColumns::Skip,
            (None, _) => masks,
        };
        let is_unruled = |name| entry.new_columns.is_none() && self.unruled.contains(name) && !self.is_named(name);
        // An added column keeps its place when the source gains one of the same name.
        let withheld = self.table.columns.iter().filter(|column| {
            self.is_new(column) && (skips || entry.expression_for(&column.name).is_some()) || is_unruled(&column.name)
        });
        Ok(withheld.map(|column| column.name.clone()).collect())
    }

    /// Whether the column came later, and the mapping does not say what to do with it.
    fn is_new(&self, column: &Column) -> bool {
        !self.is_named(&column.name) && !self.known.iter().any(|known| is_same_column(known, column))
    }

    fn is_named(&self, name: &str) -> bool {
        let replaced = self.first_named(name).is_some() && self.entry.expression_for(name).is_some();
        replaced || self.entry.selection.lists(name) || self.entry.new_name_of(name).is_some()
    }

    fn check_output(&self, mapped: &[Mapped<'_>]) -> Result<(), MappingError> {
        let entry = self.entry;
        for (_, new_name) in &entry.rename {
            if mapped.iter().filter(|column| column.name == new_name.value).count() > 1 {
                let error = new_name.origin.error(format!("two columns would be named {:?}", new_name.value));
                return Err(error.help("rename or drop the other; to replace a column, use its name in the source"));
            }
        }
        if mapped.is_empty() && !self.carried.is_empty() && entry.target().is_some() {
            return Err(entry.source.origin.error(format!("no column of {} is left", self.table)));
        }
        Ok(())
    }

    /// For a name whose values are used.
    fn require_value(&self, name: &str, origin: &Origin) -> Result<(), MappingError> {
        let column = self.require_not_renamed(name, origin).and_then(|()| self.find(name, origin))?;
        if self.first_named(name).is_some_and(|known| !is_same_column(known, column)) {
            let error = origin.error(format!("column {name:?} of {} is not the one that had this name", self.table));
            return Err(error
                .help("if the subscriber may have its values, change this entry in any way that alters its meaning"));
        }
        if column.generated.is_some() {
            let error = origin.error(format!("column {name:?} of {} is generated, and is not published", self.table));
            return Err(error.help("compute it from the other columns, under [table.columns]"));
        }
        Ok(())
    }

    /// For a name whose values are held back. Another column may take it over, once the first is gone for good.
    fn require_not_renamed(&self, name: &str, origin: &Origin) -> Result<(), MappingError> {
        let now = self.first_named(name).and_then(|known| self.table.columns.iter().find(|c| is_same_column(known, c)));
        if let Some(Column { name: new_name, .. }) = now.filter(|column| column.name != name) {
            let error = origin.error(format!("column {name:?} of {} has been renamed to {new_name:?}", self.table));
            return Err(error.help("use the new name in the mapping"));
        }
        self.find(name, origin).map(drop)
    }

    fn find(&self, name: &str, origin: &Origin) -> Result<&'a Column, MappingError> {
        let columns = &self.table.columns;
        columns.iter().find(|column| column.name == name).ok_or_else(|| match self.first_named(name) {
            Some(_) => origin
                .error(format!("{} no longer has a column {name:?}", self.table))
                .help("take it out of the mapping"),
            None => origin
                .error(format!("{} has no published column {name:?}", self.table))
                .help(suggest(name, columns.iter().map(|column| column.name.as_str()))),
        })
    }

    fn first_named(&self, name: &str) -> Option<&'a (i32, String)> {
        self.known.iter().find(|known| known.1 == name)
    }
}

/// Zero stands for a number that capture could not learn.
pub fn is_same_column((number, name): &(i32, String), column: &Column) -> bool {
    if *number == 0 || column.number == 0 { *name == column.name } else { *number == column.number }
}
