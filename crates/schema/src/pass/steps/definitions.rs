//! Creating what the subscriber lacks, and altering what differs.

use std::collections::{BTreeSet, HashMap, HashSet};

use walrace_event::{quote_ident, quote_qualified};

use super::Planner;
use crate::object::numbered;
use crate::pass::{Action, ColumnChange, ConcurrentIndex, Goal, Step};
use crate::rules::Graph;
use crate::{Entry, Id, Kind, Object, Schema, Scope, in_order, labels};

impl<'a> Planner<'a> {
    pub(super) fn definitions(&mut self) -> Vec<Step> {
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
                // The later steps may refer to objects that this one drops, so the subscriber is read again first.
                let ends_round = !step.casualties.is_empty();
                steps.push(step);
                if ends_round {
                    break;
                }
            }
        }
        steps
    }

    /// Whether creating the object now would refuse rows that the log has yet to write or delete. The constraints of a
    /// root's new partition are exempt, since it cannot be attached without them.
    fn is_early(&self, id: Id) -> bool {
        let root = self.pass.root(id);
        let awaits_rows = self.pass.rules.table(root).is_some_and(|table| !table.is_ready)
            && self.published.schema.get(&id).is_some_and(|link| id.kind == Kind::Attachment && !link.sql.is_empty());
        matches!(self.pass.goal, Goal::Admit { .. })
            && (awaits_rows || id.kind.is_constraint() && root.kind == Kind::Table && !self.is_unattached(root))
    }

    /// Whether text that names the object would not find it on the subscriber.
    fn is_misnamed(&self, id: Id) -> bool {
        let names = self.found(id).zip(self.published.schema.get(&id)).filter(|_| id.kind.has_schema_wide_name());
        names.is_some_and(|(present, object)| (&present.schema, &present.name) != (&object.schema, &object.name))
    }

    /// What the object needs. A table that is to be created also needs what its columns do, and the tables that it
    /// inherits from.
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
        let (writer, table) = (self.published, object.parent.and_then(|parent| self.found(parent)));
        // A table that is yet to be attached does not get its parent's columns.
        let mut own = object.clone();
        if id.kind == Kind::Column && table.is_some_and(|it| self.catalog.ancestors(it.id).len() == 1) {
            own.details.remove("inherited");
        }
        let mut step = self.step(entry, Action::Create, may_create.then(|| writer.create(&own))?);
        step.statements.splice(..0, self.before_attaching(object));
        step.statements.extend(self.closed(object).into_iter().chain(self.after_inheriting(object)));
        step.concurrently = writer.create_concurrently(object).zip(table).map(|(sql, table)| ConcurrentIndex {
            built: object.clone(),
            schema: table.schema.clone(),
            table: table.name.clone(),
            sql,
        });
        Some(step)
    }

    /// A new heir gets the defaults that the subscriber's parents have now. This drops those that the publisher's lacks.
    fn after_inheriting(&self, table: &Object) -> Vec<String> {
        let (published, present) = (self.published.schema, self.catalog.schema);
        let with_defaults = |schema: &'a Schema, oid| {
            let columns = numbered(schema, Kind::Default, oid).filter_map(|default| schema.get(&default.parent?));
            columns.map(|column| &column.name)
        };
        let links = numbered(published, Kind::Attachment, table.id.oid).filter(|_| table.id.kind == Kind::Table);
        let parents = links.filter(|link| link.sql.is_empty()).filter_map(|link| self.found(link.attached_to()?));
        let mut columns: BTreeSet<_> = parents.flat_map(|parent| with_defaults(present, parent.id.oid)).collect();
        with_defaults(published, table.id.oid).for_each(|own| _ = columns.remove(own));
        let name = quote_qualified(&table.schema, &table.name);
        columns
            .iter()
            .map(|column| format!("ALTER TABLE ONLY {name} ALTER {} DROP DEFAULT", quote_ident(column)))
            .collect()
    }

    /// An index stores a function's results, so replacing an immutable function rebuilds each index that may call it.
    fn after_replacing(&self, function: &Object) -> Vec<String> {
        let callers = function.is_immutable().then(|| Graph::new(&self.pass.entries).with_callers(function.id));
        let callers: Vec<_> = callers.iter().flatten().filter_map(|id| self.matches.get(id).copied()).collect();
        let rebuild = |id: Id| {
            let index = self.catalog.schema.get(&id).filter(|_| matches!(id.kind, Kind::Index | Kind::Key))?;
            let table = self.catalog.schema.get(&index.parent?).filter(|table| !table.is_partitioned())?;
            Some(format!("REINDEX INDEX {}", quote_qualified(&table.schema, &index.name)))
        };
        self.catalog.with_dependents(callers).into_iter().filter_map(rebuild).collect()
    }

    /// What runs with its owner's rights is closed to everyone until it has the publisher's owner.
    fn closed(&self, object: &Object) -> Vec<String> {
        Vec::from_iter(self.published.revocation(object).filter(|_| object.runs_as_owner()))
    }

    /// Whether the enum's labels must be left to the definitions of the tables that use it.
    fn is_held(&self, id: Id) -> bool {
        self.pass.rules.published.values().any(|table| match self.pass.goal {
            Goal::Everything { .. } => table.holds_labels_of.contains(&id),
            _ => table.types.contains(&id),
        })
    }

    /// No copy brings back the values of a table that is not published, so a change of type must not cut or round them.
    fn before_converting(&self, wanted: &Object, present: &Object) -> Vec<String> {
        let is_published = |table: &&Object| {
            self.clearing.entry_of(table.id).is_some_and(|entry| self.pass.rules.table(entry.object.id).is_some())
        };
        let family = table_of(present).into_iter().flat_map(|table| self.catalog.family(table));
        let tables =
            family.filter(|it| !it.is_partitioned() && !self.catalog.ancestors(it.id).iter().any(is_published));
        tables.flat_map(|table| self.present.require_convertible(table, present, wanted)).collect()
    }

    /// Drops and adds a column that cannot be altered to match. The step fails if the column has values.
    fn replacement(&self, entry: &Entry, present: &Object) -> Option<Step> {
        let way = self.clearing.before_moving(table_of(present)?, &[present]).ok()?;
        let mut step = self.creation(entry).filter(|step| !step.statements.is_empty())?;
        step.statements
            .splice(..0, [self.present.require_empty(present), way.before, self.present.drop(present)].concat());
        step.casualties = way.casualties;
        Some(step)
    }

    fn alteration(&mut self, entry: &'a Entry, present: &'a Object) -> Option<Step> {
        let (object, id) = (&entry.object, entry.object.id);
        let in_place = match id.kind {
            // Only a table's definition shows from which row on a label has its new name.
            Kind::Enum if self.is_held(id) => return None,
            Kind::Enum => {
                let changes = label_changes(entry, present);
                if changes.is_empty() {
                    self.note(entry, "the subscriber's has other labels too, or another order");
                }
                Some(changes)
            }
            Kind::Column if present.is_inherited() => return None,
            Kind::Column
                if present.parent.is_some_and(|it| it.kind == Kind::Table && !self.clearing.may_lose_rows(it)) =>
            {
                self.note(entry, "the subscriber's table may have values that the publisher's does not");
                return None;
            }
            Kind::Attachment if self.is_under_root(object) && matches!(self.pass.goal, Goal::Admit { .. }) => None,
            Kind::Column if self.is_unattached(self.pass.root(id)) => self.published.alter(present, object),
            // The entries may be ahead of the table's rows.
            _ if self.pass.root(id).kind == Kind::Table && !matches!(self.pass.goal, Goal::Everything { .. }) => {
                return None;
            }
            _ if object.is_security_definer() && !present.is_security_definer() => None,
            _ => self.published.alter(present, object),
        };
        let in_place = in_place.map(|statements| [self.before_converting(object, present), statements].concat());
        let is_refused = in_place.is_none() || self.pass.attempts.contains_key(&(id, Action::Alter));
        if let Some(step) = is_refused.then(|| self.replacement(entry, present)).flatten() {
            return Some(step);
        }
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
            Some(statements) if !self.pass.needs_clearing.contains(&id) => {
                return Some(self.step(entry, Action::Alter, [statements, self.after_replacing(object)].concat()));
            }
            Some(statements) if id.kind == Kind::Column => {
                (self.clearing.before_retyping(&[present.id], ColumnChange::Widen), statements)
            }
            Some(_) if holds_rows => return None,
            None if holds_rows => {
                self.note(entry, "the subscriber's cannot be altered to match");
                return None;
            }
            _ if self.comes_from_ancestor(present) => return None,
            _ => {
                let made = [self.before_attaching(object), self.published.create(object), self.closed(object)];
                let again = [self.present.drop(present), made.concat()].concat();
                let with_keys = self.pass.needs_clearing.contains(&id);
                (self.clearing.before_dropping(present.id, &HashSet::new(), with_keys), again)
            }
        };
        let way = way.inspect_err(|obstacle| self.note(entry, obstacle)).ok()?;
        let action = if id.kind == Kind::Column { Action::Alter } else { Action::Create };
        let mut step = self.step(entry, action, [way.before, statements, way.after].concat());
        step.casualties = way.casualties;
        Some(step)
    }
}

/// `None` unless the object is a column of a table.
fn table_of(column: &Object) -> Option<Id> {
    column.parent.filter(|it| column.id.kind == Kind::Column && it.kind == Kind::Table)
}

fn label_changes(entry: &Entry, present: &Object) -> Vec<String> {
    let names = |object: &Object| object.labels.iter().map(|label| label.1.clone()).collect::<Vec<_>>();
    let renamed = entry.base().labels.iter().filter_map(|(id, from)| {
        let (_, to) = entry.object.labels.iter().find(|(other, to)| other == id && to != from)?;
        Some((&**from, &**to))
    });
    let name = quote_qualified(&entry.object.schema, &entry.object.name);
    let mut changes = labels::changes(&names(&entry.object), &names(present), renamed.collect());
    changes.sort_by_key(|change| !change.adds);
    changes.iter().map(|change| change.sql(&name)).collect()
}
