//! Tables' names in an engine that has no schemas.

use std::collections::HashMap;

use walrace_event::Problem;
use walrace_plan::TargetName;
use walrace_plan::ledger::{Stamped, Stored};

/// The tables that hold the bookkeeping.
pub const BOOKKEEPING: [&str; 4] = ["walrace_subscription", "walrace_ledger", "walrace_orders", "walrace_skipped"];

/// The one column of a table whose source has none, since neither MySQL nor SQLite allows that. It is always NULL.
pub const PLACEHOLDER: &str = "walrace_empty";

/// The target that each flat name has stood for.
#[derive(Default)]
pub struct Owners {
    /// The server takes names that differ only in case for the same.
    folds_case: bool,
    asked_for: HashMap<String, TargetName>,
    /// From the ledger, since a session may meet the second of two tables before the first has had a change.
    fed: HashMap<String, Vec<TargetName>>,
}

impl Owners {
    pub fn new(folds_case: bool) -> Self {
        Self { folds_case, ..Self::default() }
    }

    pub fn recall(&mut self, stored: &Stored) {
        self.fed.clear();
        for name in stored.claimed_targets() {
            self.fed.entry(self.key(&name)).or_default().push(name);
        }
    }

    /// Fails if another target comes down to the same table, since each would take the other's rows for strays.
    pub fn claim(&mut self, name: &TargetName, exists: bool) -> Result<(), Problem> {
        let key = self.key(name);
        let earlier = self.fed.get(&key).filter(|fed| exists && !fed.contains(name)).and_then(|fed| fed.first());
        let owner = earlier.unwrap_or_else(|| self.asked_for.entry(key).or_insert_with(|| name.clone()));
        match owner == name {
            true => Ok(()),
            false if flat_name(owner) == flat_name(name) => Err(name_clash(name, &format!("and so would {owner}"))),
            false => Err(name_clash(name, &format!("which under lower_case_table_names is the table of {owner} too"))),
        }
    }

    fn key(&self, name: &TargetName) -> String {
        self.fold(&flat_name(name))
    }

    /// The same for any two names that the server takes for one.
    pub fn fold(&self, table: &str) -> String {
        // Letter by letter, as the server does it.
        let fold = |letter: char| letter.to_lowercase().next().filter(|_| self.folds_case).unwrap_or(letter);
        table.chars().map(fold).collect()
    }
}

/// Not quoted. An empty schema, which PostgreSQL cannot have, is left out too.
pub fn flat_name(name: &TargetName) -> String {
    match name.schema.as_str() {
        "public" | "" => name.name.clone(),
        schema => format!("{schema}__{}", name.name),
    }
}

pub fn stamped_name(table: &Stamped) -> String {
    match table {
        Stamped::Bookkeeping(name) => format!("walrace_{name}"),
        Stamped::Target(name) => flat_name(name),
    }
}

/// `clash` reads like "which is reserved".
pub fn name_clash(name: &TargetName, clash: &str) -> Problem {
    let problem = format!("on the subscriber, {name} would be called {:?}, {clash}", flat_name(name));
    Problem::setup(problem, "give it another `target` in a mapping")
}
