//! The steps that are due, in phases: drops, renames, the order of columns, definitions, and last comments, owners and
//! grants. A phase begins only once the subscriber has been read again after the phase before.

mod attributes;
mod column_order;
mod definitions;
mod drops;
mod partitions;
mod renames;

use super::clearing::Clearing;
use super::matching::Matches;
use super::{Action, Goal, Pass, Step};
use crate::catalog::Catalog;
use crate::{Entry, Id, Kind, Object, Schema, Standing, Writer};

pub(super) struct Planner<'a> {
    pass: &'a Pass<'a>,
    published: Writer<'a>,
    present: Writer<'a>,
    catalog: &'a Catalog<'a>,
    matches: &'a Matches,
    clearing: Clearing<'a>,
    pub(super) verdicts: Verdicts,
}

#[derive(Default)]
pub(super) struct Verdicts {
    pub(super) obstacles: Vec<(Id, Option<String>)>,
    pub(super) in_step: Vec<Id>,
}

impl<'a> Planner<'a> {
    pub(super) fn new(
        pass: &'a Pass<'a>,
        published: &'a Schema,
        catalog: &'a Catalog<'a>,
        matches: &'a Matches,
    ) -> Self {
        let [published, present] = [published, catalog.schema].map(|schema| Writer { schema, version: pass.version });
        let clearing = Clearing::new(pass, catalog, matches);
        Self { pass, published, present, catalog, matches, clearing, verdicts: Verdicts::default() }
    }

    pub(super) fn steps(&mut self) -> Vec<Step> {
        let phases = [Self::drops, Self::renames, Self::column_order, Self::definitions, Self::attributes];
        for phase in if matches!(self.pass.goal, Goal::Vacate { .. }) { &[Self::renames as _] } else { &phases[..] } {
            let mut steps = phase(self);
            steps.retain(|step| !step.statements.is_empty() && self.pass.may_try(step.subject, step.action));
            if !steps.is_empty() {
                return steps;
            }
        }
        Vec::new()
    }

    /// The entries that the pass may work on now, each with the subscriber's object.
    fn due(&self) -> Vec<(&'a Entry, Option<&'a Object>)> {
        let pass = self.pass;
        let is_due = |(id, entry): &(&Id, &Entry)| {
            entry.standing == Standing::Due
                && (pass.wanted.contains(id) || !entry.is_published())
                && pass.allowed.as_ref().is_none_or(|allowed| allowed.contains(id))
                && self.is_ready(**id)
        };
        pass.entries.iter().filter(is_due).map(|(id, entry)| (entry, self.found(*id))).collect()
    }

    fn found(&self, id: Id) -> Option<&'a Object> {
        self.matches.get(&id).map(|found| &self.catalog.schema[found])
    }

    /// The published tables whose rows the object affects. For a dropped table, those of the table that took its name.
    fn members(&self, id: Id) -> impl Iterator<Item = &'a crate::PublishedTable> {
        let (pass, root) = (self.pass, self.pass.root(id));
        let successor = self.matches.get(&root).and_then(|found| self.clearing.entry_of(*found));
        let members = pass.members.get(&successor.map_or(root, |entry| entry.object.id)).into_iter().flatten();
        members.filter_map(|member| pass.rules.table(*member)).filter(|table| table.is_unchanged)
    }

    /// Whether the rows that the object affects have caught up with the schema. A detach does not wait for that, or the
    /// table would go on getting its former parent's DDL.
    fn is_ready(&self, id: Id) -> bool {
        let leaves = id.kind == Kind::Attachment && self.pass.entries.get(&id).is_some_and(|it| !it.is_published());
        !matches!(self.pass.goal, Goal::Everything { .. }) || leaves || self.members(id).all(|table| table.is_ready)
    }

    /// Whether the part is inherited, or attached to an ancestor's index. It can be dropped only through the ancestor.
    fn comes_from_ancestor(&self, present: &Object) -> bool {
        present.is_inherited()
            || self
                .catalog
                .dependents(present.id)
                .any(|part| part.id.kind == Kind::IndexAttachment && part.parent == Some(present.id))
    }

    /// Whether a pass may add, drop or rename the column. Not in a published table or one that is attached to it, whose
    /// columns follow the definitions in the log.
    fn may_shape(&self, column: &Object) -> bool {
        let is_shared = |table| {
            self.pass.rules.table(table).is_some() || self.pass.shares_columns(table, self.catalog, self.matches)
        };
        column
            .parent
            .is_some_and(|parent| parent.kind == Kind::Composite || parent.kind == Kind::Table && !is_shared(parent))
    }

    fn may_change(&self, entry: &Entry) -> bool {
        self.pass.rules.objection.is_none() || entry.is_fresh
    }

    fn step(&self, entry: &Entry, action: Action, statements: Vec<String>) -> Step {
        let subject = entry.object.id;
        let label =
            self.found(subject).map_or_else(|| self.published.label(&entry.object), |it| self.present.label(it));
        let (concurrently, casualties, reworded, new_name) = Default::default();
        Step { label, statements, concurrently, subject, action, casualties, reworded, new_name }
    }

    fn note(&mut self, entry: &Entry, obstacle: &str) {
        if matches!(self.pass.goal, Goal::Everything { .. }) {
            self.verdicts.obstacles.push((entry.object.id, Some(obstacle.to_owned())));
        }
    }
}
