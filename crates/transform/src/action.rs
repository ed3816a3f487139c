//! What an entry's `[table.on]` says to do for each operation.

use crate::Written;

#[derive(Clone, Debug, Default)]
pub struct Actions {
    pub insert: Action,
    pub update: Action,
    pub delete: Action,
    pub truncate: Action,
}

#[derive(Clone, Debug, Default)]
pub enum Action {
    #[default]
    Default,
    Skip,
    Statements(Vec<Written>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Insert,
    Update,
    Delete,
    Truncate,
}

impl Actions {
    pub(crate) fn all(&self) -> [(Operation, &Action); 4] {
        [
            (Operation::Insert, &self.insert),
            (Operation::Update, &self.update),
            (Operation::Delete, &self.delete),
            (Operation::Truncate, &self.truncate),
        ]
    }
}

impl Operation {
    pub(crate) fn name(self) -> &'static str {
        ["insert", "update", "delete", "truncate"][self as usize]
    }
}
