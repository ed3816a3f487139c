//! A `[[table]]` entry as it was written, and the checks that need no table.

use walrace_event::Storage;

use crate::statement::Template;
use crate::{Action, Actions, Expression, MappingError, Origin, Written};

/// PostgreSQL would cut a longer name short, and the column would then not be found.
const MAX_NAME_BYTES: usize = 63;

/// A schema, and a table in it.
pub type Name = (String, String);

#[derive(Clone, Debug)]
pub struct Entry {
    pub source: Written<Name>,
    /// `source` is a pattern.
    pub is_pattern: bool,
    /// The source need not be published.
    pub optional: bool,
    pub target: Target,
    /// Partitions go to the target of the table that the entry matches, and not each to its own.
    pub merges_partitions: bool,
    /// Mapped columns. With none, the source's key holds.
    pub key: Vec<Written>,
    pub filter: Option<Written>,
    pub selection: Selection,
    /// A source column, and its name in the target.
    pub rename: Vec<(String, Written)>,
    /// An added or replaced column, and its expression.
    pub columns: Vec<(String, Written)>,
    pub new_columns: Option<Written<NewColumns>>,
    pub create: Option<Written>,
    /// A bounded update may run as the delete and insert statements.
    pub pairs: bool,
    pub on: Actions,
    pub storage: Option<Written<Storage>>,
}

#[derive(Clone, Debug)]
pub enum Target {
    /// The source's name.
    Same,
    Table(Name),
    /// `target = false`, on this line.
    None(Origin),
}

#[derive(Clone, Debug)]
pub enum Selection {
    Keep(Vec<Written>),
    Drop(Vec<Written>),
}

/// What becomes of a column that the source gains later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NewColumns {
    Copy,
    Skip,
    Stop,
}

impl Entry {
    /// An entry that copies `source` as it is.
    pub(crate) fn new(source: Written<Name>) -> Self {
        Self {
            target: Target::Same,
            source,
            is_pattern: false,
            merges_partitions: false,
            key: Vec::new(),
            optional: false,
            filter: None,
            selection: Selection::Drop(Vec::new()),
            rename: Vec::new(),
            columns: Vec::new(),
            new_columns: None,
            create: None,
            pairs: true,
            on: Actions::default(),
            storage: None,
        }
    }

    pub(crate) fn target(&self) -> Option<&Name> {
        match &self.target {
            Target::Same => Some(&self.source.value),
            Target::Table(name) => Some(name),
            Target::None(_) => None,
        }
    }

    pub(crate) fn expressions(&self) -> impl Iterator<Item = &Written> {
        self.filter.iter().chain(self.columns.iter().map(|(_, expression)| expression))
    }

    pub(crate) fn expression_for(&self, column: &str) -> Option<&Written> {
        self.columns.iter().find(|(name, _)| name == column).map(|(_, expression)| expression)
    }

    pub(crate) fn new_name_of(&self, column: &str) -> Option<&Written> {
        self.rename.iter().find(|(name, _)| name == column).map(|(_, new_name)| new_name)
    }

    pub(crate) fn check(&self) -> Result<(), MappingError> {
        for (name, expression) in &self.columns {
            check_name(name, &expression.origin)?;
        }
        for (name, new_name) in &self.rename {
            check_name(&new_name.value, &new_name.origin)?;
            if !self.selection.admits(name) && self.expression_for(name).is_none() {
                let error = new_name.origin.error(format!("column {name:?} is renamed, but also left out"));
                return Err(error.help("keep and drop name columns as the source does"));
            }
        }
        for (operation, action) in self.on.all() {
            match (action, &self.target) {
                (Action::Statements(statements), _) => {
                    statements.iter().try_for_each(|statement| Template::parse(statement, operation).map(drop))?;
                }
                (Action::Default, Target::None(origin)) => {
                    let name = operation.name();
                    let error = origin.error(format!("there is no target, and nothing says what to do on {name}"));
                    return Err(error.help(format!("under [table.on], set {name} to a statement or to \"skip\"")));
                }
                _ => {}
            }
        }
        match (&self.create, &self.target) {
            (Some(create), Target::None(_)) => Err(create
                .origin
                .error("this script runs when the target is missing, and there is no target")
                .help("run it on the subscriber yourself, or name a target")),
            _ => Ok(()),
        }
    }
}

impl Selection {
    pub(crate) fn names(&self) -> &[Written] {
        let (Self::Keep(names) | Self::Drop(names)) = self;
        names
    }

    pub(crate) fn lists(&self, column: &str) -> bool {
        self.names().iter().any(|name| name.value == column)
    }

    pub(crate) fn admits(&self, column: &str) -> bool {
        self.lists(column) == matches!(self, Self::Keep(_))
    }

    pub(crate) fn admits_all(&self) -> bool {
        matches!(self, Self::Drop(names) if names.is_empty())
    }
}

impl Written {
    pub(crate) fn expression(&self) -> Result<Expression, MappingError> {
        Expression::parse(&self.value).map_err(|error| self.origin.expression_error(error))
    }
}

fn check_name(name: &str, origin: &Origin) -> Result<(), MappingError> {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains('\0') {
        return Ok(());
    }
    Err(origin.error(format!("a column's name must have 1 to {MAX_NAME_BYTES} bytes, none of them zero")))
}
