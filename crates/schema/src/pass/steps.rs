//! The steps that are due: first drops, then renames, then definitions, and last comments, owners and grants. Each kind
//! waits until the subscriber has been read again after the one before.

use std::collections::{BTreeSet, HashMap, HashSet};

use walrace_event::quote_qualified;

use super::clearing::Clearing;
use super::matching::Matches;
use super::{Action, ConcurrentIndex, Goal, Pass, Refused, Step};
use crate::catalog::{Catalog, root};
use crate::entry::{KEPT, Removal};
use crate::object::numbered;
use crate::{Entry, Id, Kind, Object, Schema, Scope, Standing, Writer, in_order, labels};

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
        for phase in [Self::drops, Self::renames, Self::definitions, Self::attributes] {
            let mut steps = phase(self);
            steps.retain(|step| !step.statements.is_empty() && self.pass.may_try(step.subject, step.action));
            if !steps.is_empty() {
                return steps;
            }
        }
        Vec::new()
    }

    /// The entries that it may work on now, each with the subscriber's object.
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

    /// The published tables whose rows the object bears on. A dropped table's may be in one that took its name.
    fn members(&self, id: Id) -> impl Iterator<Item = &'a crate::PublishedTable> {
        let (pass, root) = (self.pass, self.pass.root(id));
        let successor = self.matches.get(&root).and_then(|found| self.clearing.entry_of(*found));
        let members = pass.members.get(&successor.map_or(root, |entry| entry.object.id)).into_iter().flatten();
        members.filter_map(|member| pass.rules.table(*member)).filter(|table| table.is_unchanged)
    }

    fn is_ready(&self, id: Id) -> bool {
        !matches!(self.pass.goal, Goal::Everything { .. }) || self.members(id).all(|table| table.is_ready)
    }

    fn drops(&mut self) -> Vec<Step> {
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
            if dropped.contains(&found) || goes_with_parent && !matches!(found.kind, Kind::ForeignKey | Kind::Default) {
                continue;
            }
            // What stands by itself is only tidied away, so nothing else gives way to it.
            let is_forced = present.parent.is_some() || found.kind == Kind::Table;
            match self.clearing.before_dropping(found, &dropped) {
                Ok(way) if is_forced || way.only_removes => {
                    dropped.extend(way.dropped.iter().copied().chain([found]));
                    let mut step = self.step(entry, Action::Drop, [way.before, self.present.drop(present)].concat());
                    step.casualties = way.casualties.into_iter().chain([entry.object.id]).collect();
                    steps.push(step);
                }
                Ok(_) => self.note(entry, KEPT),
                Err(_) if !is_forced => self.note(entry, KEPT),
                Err(obstacle) => self.note(entry, &format!("the publisher has dropped it, but {obstacle}")),
            }
        }
        steps
    }

    fn is_to_go(&self, entry: &Entry, present: &Object) -> bool {
        let loses_values = present.id.kind == Kind::Column
            && present.parent.is_some_and(|it| it.kind == Kind::Table && !self.may_lose_rows(it));
        self.pass.rules.objection.is_none() && !loses_values && self.should_go(entry, present)
    }

    /// Whether the subscriber's table has no row but what came from the publisher and is, or was, there too.
    fn may_lose_rows(&self, table: Id) -> bool {
        let Some(table) = self.catalog.schema.get(&table) else { return false };
        let relatives = self
            .catalog
            .ancestors(table.id)
            .into_iter()
            .filter(|it| it.is_partitioned())
            .chain(self.catalog.family(table.id));
        let fed: Vec<_> =
            relatives.filter_map(|it| self.pass.rules.fed.get(&(it.schema.clone(), it.name.clone()))).collect();
        let is_empty =
            |table: &&Object| table.is_partitioned() || self.clearing.entry_of(table.id).is_some_and(|it| it.is_made);
        fed.iter().all(|is_mirror| **is_mirror)
            && (!fed.is_empty() || self.catalog.family(table.id).iter().all(is_empty))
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
                    && (kind == refused || !entry.object.is_like(present));
                return (!entry.is_published() || gives_way) && !self.comes_from_ancestor(present);
            }
            _ if id.kind == Kind::Attachment || entry.object.parent.is_some_and(|it| it.kind == Kind::Composite) => {}
            _ => return false,
        }
        let root = &self.pass.entries[&self.pass.root(id)];
        let may_lose_rows = || self.found(root.object.id).is_some_and(|table| self.may_lose_rows(table.id));
        let is_succeeded =
            self.found(root.object.id).and_then(|it| self.clearing.entry_of(it.id)).is_some_and(Entry::is_published);
        match (id.kind, entry.removed) {
            (_, None) => false,
            // Another source may still have it.
            _ if rules.table(root.object.id).is_some_and(|table| !table.is_unchanged) => false,
            (Kind::Attachment, _) => {
                let parent = entry.object.attached_to().and_then(|parent| self.pass.entries.get(&parent));
                (is_succeeded || parent.is_some_and(Entry::is_published)) && may_lose_rows()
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

    /// Such a part can go only with its ancestor's.
    fn comes_from_ancestor(&self, present: &Object) -> bool {
        present.is_inherited()
            || self
                .catalog
                .dependents(present.id)
                .any(|part| part.id.kind == Kind::IndexAttachment && part.parent == Some(present.id))
    }

    /// Whether it is for this pass to add, drop or rename the column.
    fn may_shape(&self, column: &Object) -> bool {
        let is_shared = |table| {
            self.pass.rules.table(table).is_some() || self.pass.shares_columns(table, self.catalog, self.matches)
        };
        column
            .parent
            .is_some_and(|parent| parent.kind == Kind::Composite || parent.kind == Kind::Table && !is_shared(parent))
    }

    fn renames(&mut self) -> Vec<Step> {
        let (mut aside, mut steps) = (Vec::new(), Vec::new());
        for (entry, present) in self.due().into_iter().filter(|(entry, _)| entry.is_published()) {
            let (object, id) = (&entry.object, entry.object.id);
            let is_named = present
                .is_some_and(|it| (&it.schema, &it.name) == (&object.schema, &object.name) || it.name.is_empty());
            let is_renamed_elsewhere =
                self.pass.rules.table(id).is_some() || id.kind == Kind::Column && !self.may_shape(object);
            if is_named || object.name.is_empty() || is_renamed_elsewhere || !self.may_change(entry) {
                continue;
            }
            if let Some((holder, held)) = self.holder_of_name(object).filter(|(holder, _)| holder.object.id != id) {
                let name = format!("walrace_old_{}_{}", holder.object.id.oid, holder.object.id.number);
                aside.extend(self.rename(holder, held, &held.schema, &name, Action::MoveAside));
            } else if let Some(present) = present {
                steps.extend(self.rename(entry, present, &object.schema, &object.name, Action::Rename));
            }
        }
        aside.retain(|step| self.pass.may_try(step.subject, step.action));
        // A new schema has to be there before anything moves into it.
        let schemas = self
            .due()
            .into_iter()
            .filter(|(it, present)| it.object.id.kind == Kind::Schema && it.is_published() && present.is_none());
        let schemas = schemas.map(|(entry, _)| self.step(entry, Action::Create, self.published.create(&entry.object)));
        schemas.chain(aside).chain(steps).collect()
    }

    /// The followed object that has this one's name on the subscriber, and is not to keep it.
    fn holder_of_name(&self, object: &Object) -> Option<(&'a Entry, &'a Object)> {
        let schema_of = |writer: &Writer<'a>, id: Id| {
            writer.schema.get(&root(id, |id| writer.schema.get(&id))).map(|it| &it.schema)
        };
        let parent = object.parent.and_then(|parent| self.matches.get(&parent).copied());
        let is_rival =
            |held: &&Object| match object.id.kind.has_schema_wide_name() && held.id.kind.has_schema_wide_name() {
                true => schema_of(&self.present, held.id) == schema_of(&self.published, object.id),
                _ => {
                    (held.id.kind, held.parent, &held.schema, &held.signature)
                        == (object.id.kind, parent, &object.schema, &object.signature)
                }
            };
        let held = self.catalog.named(&object.name).find(is_rival)?;
        let holder = self.clearing.entry_of(held.id).filter(|it| it.is_followed() && it.provisional.is_none())?;
        let is_table = held.id.kind == Kind::Table
            && (!holder.is_published() || self.pass.rules.table(holder.object.id).is_some());
        let keeps_name = holder.is_published()
            && holder.object.name == object.name
            && self.pass.entries[&object.id].provisional.is_none();
        (!is_table && !keeps_name).then_some((holder, held))
    }

    fn rename(&self, entry: &Entry, present: &Object, schema: &str, name: &str, action: Action) -> Option<Step> {
        let mut step = self.step(entry, action, self.present.rename(present, schema, name)?);
        step.new_name = Some((schema.to_owned(), name.to_owned()));
        Some(step)
    }

    fn definitions(&mut self) -> Vec<Step> {
        let due: HashMap<_, _> =
            self.due().into_iter().filter(|it| it.0.is_published()).map(|it| (it.0.object.id, it)).collect();
        let (mut steps, mut made, mut unsettled) = (Vec::new(), HashSet::new(), HashSet::new());
        for id in in_order(self.published.schema, BTreeSet::from_iter(due.keys().copied())) {
            let (entry, present) = due[&id];
            let object = &entry.object;
            let is_defined = present.is_some_and(|present| self.pass.is_equal(object, present));
            if is_defined || entry.provisional.is_some() || self.is_early(id) {
                continue;
            } else if let Some(refusal) = self.refusal(entry, present) {
                self.note(entry, &refusal);
                continue;
            }
            // The parts that come with an object are known only once it has been read.
            let is_there = |needed: &Id| {
                !unsettled.contains(needed) && (self.matches.contains_key(needed) || made.contains(needed))
            };
            let needs = self.requirements(object, present.is_none());
            if let Some(lacking) =
                needs.iter().find(|needed| !is_there(needed) || !self.is_ready(**needed) || self.is_misnamed(**needed))
            {
                if let Some(lacking) = self
                    .pass
                    .entries
                    .get(lacking)
                    .filter(|it| it.obstacle.is_some() || !self.pass.wanted.contains(&it.object.id))
                {
                    self.note(
                        entry,
                        &format!("it needs {}, which is not copied", self.published.label(&lacking.object)),
                    );
                }
                continue;
            }
            let step = match present {
                None => self.creation(entry),
                Some(present) => self.alteration(entry, present),
            };
            if let Some(step) = step.filter(|step| !step.statements.is_empty() && self.pass.may_try(id, step.action)) {
                let is_simple = present.is_none()
                    && !id.kind.has_parts()
                    && id.kind != Kind::Attachment
                    && step.concurrently.is_none();
                _ = if is_simple { made.insert(id) } else { unsettled.insert(id) };
                // What it drops or brings with it may be what the later steps are about.
                let ends_round = !step.casualties.is_empty();
                steps.push(step);
                if ends_round {
                    break;
                }
            }
        }
        steps
    }

    /// Whether it would refuse rows that are still to come. A root's new partition needs its constraints to be attached.
    fn is_early(&self, id: Id) -> bool {
        let root = self.pass.root(id);
        let is_new_partition = self.pass.rules.table(root).is_none()
            && numbered(self.published.schema, Kind::Attachment, root.oid).any(|it| !self.matches.contains_key(&it.id));
        matches!(self.pass.goal, Goal::Admit { .. })
            && id.kind.is_constraint()
            && root.kind == Kind::Table
            && !is_new_partition
    }

    /// Whether text that names the object would not find it on the subscriber.
    fn is_misnamed(&self, id: Id) -> bool {
        let names = self.found(id).zip(self.published.schema.get(&id)).filter(|_| id.kind.has_schema_wide_name());
        names.is_some_and(|(present, object)| (&present.schema, &present.name) != (&object.schema, &object.name))
    }

    /// With those of its columns if it is to be created, and for an heir with the tables that it inherits from.
    fn requirements(&self, object: &Object, creates: bool) -> Vec<Id> {
        let mut needs: Vec<_> = object.requirements().collect();
        if creates && matches!(object.id.kind, Kind::Table | Kind::Composite) {
            let parts =
                [Kind::Column, Kind::Attachment].map(|kind| numbered(self.published.schema, kind, object.id.oid));
            let parts = parts.into_iter().flatten().filter(|part| self.published.comes_with_parent(part));
            needs.extend(parts.flat_map(|part| &part.needs).filter(|needed| self.pass.root(**needed) != object.id));
        }
        needs.retain(|needed| self.pass.entries.contains_key(needed));
        needs
    }

    fn refusal(&self, entry: &Entry, present: Option<&Object>) -> Option<String> {
        let (object, rules) = (&entry.object, self.pass.rules);
        let tightens = matches!(object.id.kind, Kind::NotNull | Kind::Check | Kind::Key | Kind::ForeignKey)
            || object.is_unique_index();
        if let Some(refusal) = object.refusal(rules.scope) {
            Some(refusal)
        } else if tightens && !self.members(object.id).all(|table| table.is_mirror) {
            Some("the table is no mirror, so its rows need not satisfy it".to_owned())
        } else if self.is_flattened(object.id) {
            Some("the subscriber's table is not partitioned".to_owned())
        } else {
            rules
                .objection
                .filter(|_| {
                    !self.may_change(entry) && (present.is_some() || matches!(self.pass.goal, Goal::Everything { .. }))
                })
                .map(str::to_owned)
        }
    }

    fn may_change(&self, entry: &Entry) -> bool {
        self.pass.rules.objection.is_none() || entry.is_fresh
    }

    /// Whether it belongs to a partition of a published root, which the subscriber has as one plain table.
    fn is_flattened(&self, id: Id) -> bool {
        let root = self.pass.root(id);
        let mut roots = self.pass.members.get(&root).into_iter().flatten().filter(|member| **member != root);
        roots.any(|member| {
            self.published.schema.get(member).is_some_and(Object::is_partitioned)
                && self.found(*member).map_or(self.pass.rules.scope == Scope::Tables, |found| !found.is_partitioned())
        })
    }

    fn creation(&self, entry: &Entry) -> Option<Step> {
        let (object, id) = (&entry.object, entry.object.id);
        let may_create = match id.kind {
            Kind::Column => self.may_shape(object),
            Kind::Table if self.pass.rules.table(id).is_some() => {
                !matches!(self.pass.goal, Goal::Everything { .. })
                    && (self.pass.rules.scope == Scope::All || !object.is_partitioned())
            }
            _ => true,
        };
        let writer = self.published;
        let mut step = self.step(entry, Action::Create, may_create.then(|| writer.create(object))?);
        step.statements.extend(self.closed(object));
        let table = object.parent.and_then(|parent| self.found(parent));
        step.concurrently = writer.create_concurrently(object).zip(table).map(|(sql, table)| ConcurrentIndex {
            built: object.clone(),
            schema: table.schema.clone(),
            table: table.name.clone(),
            sql,
        });
        Some(step)
    }

    /// What runs with its owner's rights is closed to everyone until it has the publisher's owner.
    fn closed(&self, object: &Object) -> Vec<String> {
        Vec::from_iter(
            self.published.revocation(object).filter(|_| object.is_security_definer() || object.id.kind == Kind::View),
        )
    }

    fn alteration(&mut self, entry: &'a Entry, present: &'a Object) -> Option<Step> {
        let (object, id) = (&entry.object, entry.object.id);
        let in_place = match id.kind {
            // The definition of a table that has it says which rows a new name bears on.
            Kind::Enum if self.pass.rules.published.values().any(|table| table.types.contains(&id)) => return None,
            Kind::Enum => Some(label_changes(entry, present)),
            Kind::Column if present.is_inherited() => return None,
            Kind::Column if present.parent.is_some_and(|it| it.kind == Kind::Table && !self.may_lose_rows(it)) => {
                self.note(entry, "the subscriber's table may have values that the publisher's does not");
                return None;
            }
            // The entries may be ahead of the table's rows.
            _ if self.pass.root(id).kind == Kind::Table && !matches!(self.pass.goal, Goal::Everything { .. }) => {
                return None;
            }
            _ if object.is_security_definer() && !present.is_security_definer() => None,
            _ => self.published.alter(present, object),
        };
        let holds_rows = matches!(
            id.kind,
            Kind::Table
                | Kind::Column
                | Kind::Enum
                | Kind::Domain
                | Kind::Range
                | Kind::Composite
                | Kind::Sequence
                | Kind::Identity
                | Kind::Extension
        );
        let (way, statements) = match in_place {
            Some(statements) if !self.pass.rebuilt.contains(&id) => {
                return Some(self.step(entry, Action::Alter, statements));
            }
            Some(statements) if id.kind == Kind::Column => {
                (self.clearing.before_retyping(&[present.id], false), statements)
            }
            Some(_) if holds_rows => return None,
            None if holds_rows => {
                self.note(entry, "the subscriber's cannot be altered to match");
                return None;
            }
            _ if self.comes_from_ancestor(present) => return None,
            _ => {
                let again = [self.present.drop(present), self.published.create(object), self.closed(object)].concat();
                (self.clearing.before_dropping(present.id, &HashSet::new()), again)
            }
        };
        let way = way.inspect_err(|obstacle| self.note(entry, obstacle)).ok()?;
        let action = if id.kind == Kind::Column { Action::Alter } else { Action::Create };
        let mut step = self.step(entry, action, [way.before, statements, way.after].concat());
        step.casualties = way.casualties;
        Some(step)
    }

    fn attributes(&mut self) -> Vec<Step> {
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

    fn step(&self, entry: &Entry, action: Action, statements: Vec<String>) -> Step {
        let subject = entry.object.id;
        let label =
            self.found(subject).map_or_else(|| self.published.label(&entry.object), |it| self.present.label(it));
        Step { label, statements, concurrently: None, subject, action, casualties: Vec::new(), new_name: None }
    }

    fn note(&mut self, entry: &Entry, obstacle: &str) {
        if matches!(self.pass.goal, Goal::Everything { .. }) {
            self.verdicts.obstacles.push((entry.object.id, Some(obstacle.to_owned())));
        }
    }
}

fn label_changes(entry: &Entry, present: &Object) -> Vec<String> {
    let names = |object: &Object| object.labels.iter().map(|label| label.1.clone()).collect::<Vec<_>>();
    let renamed = entry.base().labels.iter().filter_map(|(id, from)| {
        let (_, to) = entry.object.labels.iter().find(|(other, to)| other == id && to != from)?;
        Some((&**from, &**to))
    });
    let name = quote_qualified(&entry.object.schema, &entry.object.name);
    let mut changes = labels::changes(&name, &names(&entry.object), &names(present), renamed.collect());
    changes.sort_by_key(|change| !change.adds);
    changes.into_iter().map(|change| change.sql).collect()
}
