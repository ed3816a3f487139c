//! Comments, owners and grants, of objects that are otherwise in step.

use super::Planner;
use crate::Kind;
use crate::pass::{Action, Goal, Step};

impl Planner<'_> {
    pub(super) fn attributes(&mut self) -> Vec<Step> {
        let mut steps = Vec::new();
        for (entry, present) in self.due().into_iter().filter(|(entry, _)| entry.is_published()) {
            let (object, before) = (&entry.object, steps.len());
            let Some(present) = present.filter(|it| self.pass.is_equal(object, it) && entry.provisional.is_none())
            else {
                continue;
            };
            let base = entry.base();
            if self.pass.root(object.id).kind == Kind::Table && !matches!(self.pass.goal, Goal::Everything { .. }) {
                continue;
            } else if self.pass.rules.may_copy(object) && self.may_change(entry) {
                if object.comment != present.comment && (entry.is_fresh || present.comment == base.comment) {
                    steps.push(self.step(entry, Action::Comment, Vec::from_iter(self.published.comment(object))));
                }
                let has_owner = object.owner.is_none() || object.owner == present.owner;
                let runs_as_owner = object.is_security_definer() || object.id.kind == Kind::View;
                if !has_owner && (entry.is_fresh || present.owner == base.owner) {
                    steps.push(self.step(entry, Action::Owner, Vec::from_iter(self.published.owner(object))));
                }
                let follows_grants = object.grants.is_some() && (entry.is_fresh || present.grants == base.grants);
                let is_changing = self.published.owner(object).is_some() && self.pass.may_try(object.id, Action::Owner);
                let awaits_owner = !has_owner && (runs_as_owner || is_changing);
                if follows_grants && !awaits_owner {
                    // Each is a step of its own, since the subscriber may lack some of the roles.
                    let grants = self.published.grants(object, present.grants.as_deref().unwrap_or_default());
                    steps.extend(grants.into_iter().map(|sql| self.step(entry, Action::Grant, vec![sql])));
                }
            }
            let is_named = present.name == object.name || present.name.is_empty() || object.name.is_empty();
            if is_named && steps[before..].iter().all(|step| step.statements.is_empty()) {
                self.verdicts.in_step.push(object.id);
            }
        }
        steps
    }
}
