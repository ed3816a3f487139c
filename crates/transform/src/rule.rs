//! A `[[column]]` rule, which replaces or drops a column in whatever table it is.

use walrace_event::{Column, Table};

use crate::{MappingError, Name, Written, wildcard};

/// What a rule's expression calls its column.
pub(crate) const VALUE: &str = "value";

#[derive(Clone, Debug)]
pub struct Rule {
    /// Of tables, and of their columns.
    pub pattern: Written<(Name, String)>,
    /// `None` drops the column.
    pub value: Option<Written>,
    /// It need not match any column.
    pub optional: bool,
}

/// A column that a rule has matched: its number, and the rule's pattern.
pub type Ruled = (i32, String);

impl Rule {
    pub(crate) fn matches(&self, table: &Table, column: &Column) -> bool {
        self.matches_name(column) && wildcard::matches_family(&self.pattern.value.0, table)
    }

    pub(crate) fn matches_name(&self, column: &Column) -> bool {
        wildcard::matches(&self.pattern.value.1, &column.name)
    }

    pub(crate) fn masks(&self) -> bool {
        self.value.as_ref().is_none_or(|written| written.value.trim() != VALUE)
    }

    pub(crate) fn name(&self) -> String {
        let ((schema, table), column) = &self.pattern.value;
        format!("{schema}.{table}.{column}")
    }

    pub(crate) fn check(&self) -> Result<(), MappingError> {
        let Some(written) = &self.value else { return Ok(()) };
        match written.expression()?.columns().iter().find(|name| *name != VALUE) {
            Some(name) => Err(written
                .origin
                .error(format!("a rule cannot read the column {name:?}"))
                .help(format!("write {VALUE} for the column that it matches"))),
            None => Ok(()),
        }
    }
}
