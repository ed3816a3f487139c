//! Tables' names in an engine that has no schemas.

use std::collections::HashMap;

use super::TargetName;
use crate::Error;

/// The target that each flat name has stood for.
#[derive(Default)]
pub(super) struct Owners(HashMap<String, TargetName>);

impl Owners {
    /// Fails if another target flattens to the same name, since each would take the other's rows for strays.
    pub(super) fn claim(&mut self, name: &TargetName) -> Result<(), Error> {
        let owner = self.0.entry(flat_name(name)).or_insert_with(|| name.clone());
        if owner == name { Ok(()) } else { Err(name_clash(name, &format!("and so would {owner}"))) }
    }
}

/// Not quoted. An empty schema, which PostgreSQL cannot have, is left out too.
pub(super) fn flat_name(name: &TargetName) -> String {
    match name.schema.as_str() {
        "public" | "" => name.name.clone(),
        schema => format!("{schema}__{}", name.name),
    }
}

/// `clash` reads like "which is reserved".
pub(super) fn name_clash(name: &TargetName, clash: &str) -> Error {
    let problem = format!("on the subscriber, {name} would be called {:?}, {clash}", flat_name(name));
    Error::unfit(problem, "give it another `target` in a mapping")
}
