//! What the publisher has dropped, and whether the subscriber may lose it too.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Planner;
use crate::catalog::root;
use crate::entry::{KEPT, Removal};
use crate::pass::{Action, Goal, Refused, Step};
use crate::{Entry, Id, Kind, Object, Scope, in_order};

impl Planner<'_> {
    pub(super) fn drops(&mut self) -> Vec<Step> {
        let (mut steps, mut dropped) = (Vec::new(), HashSet::new());
        let mut doomed: HashMap<_, _> = HashMap::new();
        for (entry, present) in self.due() {
            match present {
                Some(present) if self.is_to_go(entry, present) => _ = doomed.insert(present.id, entry),
                Some(present) if !entry.is_published() && self.should_go(entry, present) => {
                    let objection = self.pass.rules.objection.unwrap_or("the subscriber may have rows in it");
                    self.note(entry, &format!("the publisher has dropped it, but {objection}"));
                }
                _ if !entry.is_published() => self.note(entry, KEPT),
                _ => {}
            }
        }
        let going: HashSet<_> = doomed.keys().copied().collect();
        for found in in_order(self.catalog.schema, BTreeSet::from_iter(going.iter().copied())).into_iter().rev() {
            let (entry, present) = (doomed[&found], &self.catalog.schema[&found]);
            let goes_with_parent =
                present.parent.is_some() && going.contains(&root(found, |id| self.catalog.schema.get(&id)));
            let goes_first = || {
                matches!(found.kind, Kind::ForeignKey | Kind::Default) || !self.clearing.keys_through(found).is_empty()
            };
            if dropped.contains(&found) || goes_with_parent && !goes_first() {
                continue;
            }
            // Dropping a type, a function or the like is only tidying up, so it takes nothing along that the publisher
            // still has.
            let is_forced = present.parent.is_some() || found.kind == Kind::Table;
            match self.clearing.before_dropping(found, &dropped, self.pass.needs_clearing.contains(&entry.object.id)) {
                Ok(way) if is_forced || way.only_removes => {
                    dropped.extend(way.dropped.iter().copied().chain([found]));
                    let mut step =
                        self.step(entry, Action::Drop, [way.before, self.clearing.dropping(present)].concat());
                    step.casualties = way.casualties.into_iter().chain([entry.object.id]).collect();
                    steps.push(step);
                }
                _ if !is_forced && self.awaits_rows(found) => {}
                Ok(_) => self.note(entry, KEPT),
                Err(_) if !is_forced => self.note(entry, KEPT),
                Err(obstacle) => self.note(entry, &format!("the publisher has dropped it, but {obstacle}")),
            }
        }
        steps
    }

    /// Whether a table that is behind needs the subscriber's object, and may not once it has caught up.
    fn awaits_rows(&self, present: Id) -> bool {
        let users = self.catalog.with_dependents([present]);
        users.into_iter().filter_map(|id| self.clearing.entry_of(id)).any(|entry| !self.is_ready(entry.object.id))
    }

    /// Whether the subscriber's link leads to a table that has been handed on to a new parent. Not if that gets its rows
    /// through a root, since they may be in the linked table by now.
    fn has_new_parent(&self, link: &Object) -> bool {
        let parent = link.attached_to().and_then(|found| self.clearing.entry_of(found)).filter(|it| it.is_published());
        parent.is_some_and(|Entry { object: parent, .. }| {
            let members = self.pass.members.get(&parent.id).map_or(&[][..], Vec::as_slice);
            let is_leaf = |id: &Id| self.published.schema.get(id).is_some_and(|it| !it.is_partitioned());
            parent.is_published_parent || !members.is_empty() && parent.is_partitioned() && members.iter().all(is_leaf)
        })
    }

    fn is_to_go(&self, entry: &Entry, present: &Object) -> bool {
        let loses_values = present.id.kind == Kind::Column
            && present.parent.is_some_and(|it| it.kind == Kind::Table && !self.clearing.may_lose_rows(it));
        self.pass.rules.objection.is_none() && !loses_values && self.should_go(entry, present)
    }

    fn should_go(&self, entry: &Entry, present: &Object) -> bool {
        let (id, rules) = (entry.object.id, self.pass.rules);
        if self.clearing.entry_of(present.id).is_some_and(|holder| holder.object.id != id) {
            return false;
        }
        match self.pass.goal {
            Goal::Everything { .. } => {}
            Goal::Admit { refused, .. } if id.kind.is_constraint() => {
                let kind = match id.kind {
                    Kind::NotNull | Kind::Check => Refused::ByCheck,
                    Kind::Index if !present.is_unique_index() => return false,
                    _ => Refused::ByKey,
                };
                let gives_way = entry.is_successor
                    && !entry.object.is_stub()
                    && (kind == refused || !entry.object.is_like(present) || present.is_unvalidated());
                return (!entry.is_published() || gives_way) && !self.comes_from_ancestor(present);
            }
            Goal::Admit { refused, .. } if id.kind == Kind::Attachment && entry.is_published() => {
                return refused != Refused::ByKey
                    && !entry.object.is_like(present)
                    && !self.is_under_root(&entry.object);
            }
            _ if id.kind == Kind::Column && self.is_unattached(self.pass.root(id)) => {}
            _ if id.kind == Kind::Attachment || entry.object.parent.is_some_and(|it| it.kind == Kind::Composite) => {}
            _ => return false,
        }
        let root = &self.pass.entries[&self.pass.root(id)];
        let may_lose_rows = || self.found(root.object.id).is_some_and(|table| self.clearing.may_lose_rows(table.id));
        let is_succeeded =
            self.found(root.object.id).and_then(|it| self.clearing.entry_of(it.id)).is_some_and(Entry::is_published);
        match (id.kind, entry.removed) {
            (_, None) => false,
            // Another source may still have it.
            _ if rules.table(root.object.id).is_some_and(|table| !table.is_unchanged) => false,
            (Kind::Attachment, _) => {
                let parent = entry.object.attached_to().and_then(|parent| self.pass.entries.get(&parent));
                (is_succeeded || parent.is_some_and(Entry::is_published) || self.has_new_parent(present))
                    && may_lose_rows()
            }
            (Kind::Table, Some(removal)) => {
                removal == Removal::Dropped && rules.drops_tables && may_lose_rows() && rules.table(id).is_none()
            }
            _ if root.object.id.kind == Kind::Table && !is_succeeded => {
                // A table that is kept keeps its parts.
                id.kind == Kind::ForeignKey
                    && self.found(root.object.id).is_some_and(|table| self.is_to_go(root, table))
            }
            (Kind::Column, _) => self.may_shape(&entry.object),
            (Kind::IndexAttachment, _) => false,
            (Kind::Schema | Kind::Extension, _) => rules.scope == Scope::All,
            _ if self.comes_from_ancestor(present) => false,
            _ => rules.may_copy(&entry.object) || root.object.id.kind == Kind::Table,
        }
    }
}
