//! New names, and moving aside whatever has one of them.

use super::Planner;
use crate::catalog::root;
use crate::pass::{Action, Goal, Step};
use crate::{Entry, Id, Kind, Object, Writer};

impl<'a> Planner<'a> {
    pub(super) fn renames(&mut self) -> Vec<Step> {
        let (mut aside, mut steps) = (Vec::new(), Vec::new());
        for (entry, present) in self.due().into_iter().filter(|(entry, _)| entry.is_published()) {
            let (object, id) = (&entry.object, entry.object.id);
            let is_named = present.is_some_and(|it| it.has_name_of(object));
            let is_renamed_elsewhere = self.pass.rules.table(id).is_some()
                && (present.is_some() || !matches!(self.pass.goal, Goal::Vacate { .. }))
                || id.kind == Kind::Column && !self.may_shape(object);
            if is_named || object.name.is_empty() || is_renamed_elsewhere || !self.may_change(entry) {
                continue;
            }
            if let Some((holder, held)) = self.holder_of_name(object).filter(|(holder, _)| holder.object.id != id) {
                let name = format!("walrace_old_{}_{}", holder.object.id.oid, holder.object.id.number);
                let step = self.rename(holder, held, &held.schema, &name, Action::MoveAside);
                aside.extend(step.map(|step| Step { reworded: self.naming(held), ..step }));
            } else if let Some(present) = present.or_else(|| self.rebuilt_by_server(object)) {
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

    /// A change of type rebuilds a partition's part of its parent's index or key, under a name that the server chooses.
    fn rebuilt_by_server(&self, index: &Object) -> Option<&'a Object> {
        let link = self.published.schema.get(&Id::of(Kind::IndexAttachment, index.id.oid));
        let link = link.filter(|link| link.parent == Some(index.id))?;
        let whole = link.needs.iter().find(|it| matches!(it.kind, Kind::Index | Kind::Key))?;
        let (whole, table) = (self.found(*whole)?, self.found(index.parent?)?);
        let is_attached = |part: &&Object| {
            let link = self.catalog.schema.get(&Id::of(Kind::IndexAttachment, part.id.oid));
            part.id.kind == index.id.kind && link.is_some_and(|link| link.needs.contains(&whole.id))
        };
        let part = self.clearing.parts(table.id).iter().map(|id| &self.catalog.schema[id]).find(is_attached)?;
        (!self.clearing.entry_of(part.id).is_some_and(Entry::is_published)).then_some(part)
    }

    /// The followed object that has the wanted name on the subscriber, and must give it up.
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
        let (entry, held) = (&self.pass.entries[&object.id], self.catalog.named(&object.name).find(is_rival)?);
        let holder = self.clearing.entry_of(held.id).filter(|it| it.is_followed() && it.provisional.is_none())?;
        let is_table = held.id.kind == Kind::Table
            && (!holder.is_published() && !self.pass.gives_way(holder, entry, held, self.catalog)
                || self.pass.rules.table(holder.object.id).is_some());
        // Indexes and owned sequences move with their table, so a new name for one of these would not be enough.
        let moves_alone = held.parent.is_none()
            && !matches!(held.id.kind, Kind::Table | Kind::MaterializedView)
            && !self.present.is_owned_sequence(held);
        let is_leaving = moves_alone && holder.object.schema != object.schema;
        let keeps_name =
            holder.is_published() && holder.object.name == object.name && !is_leaving && entry.provisional.is_none();
        (!is_table && !keeps_name).then_some((holder, held))
    }

    /// The entries of the views and the like whose text names the subscriber's object. That text may have passed for the
    /// publisher's, which means another object of that name.
    fn naming(&self, held: &Object) -> Vec<Id> {
        let parts = self.catalog.dependents(held.id).filter(|it| it.parent == Some(held.id));
        let users = parts.chain([held]).flat_map(|it| self.catalog.dependents(it.id));
        let users =
            users.filter(|it| it.parent != Some(held.id) && !matches!(it.id.kind, Kind::Column | Kind::Attachment));
        users.filter_map(|it| Some(self.clearing.entry_of(it.id)?.object.id)).collect()
    }

    fn rename(&self, entry: &Entry, present: &Object, schema: &str, name: &str, action: Action) -> Option<Step> {
        let mut step = self.step(entry, action, self.present.rename(present, schema, name)?);
        step.new_name = Some((schema.to_owned(), name.to_owned()));
        Some(step)
    }
}
