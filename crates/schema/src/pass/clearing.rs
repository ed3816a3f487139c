//! Clearing the way for DDL that the server refuses while other objects depend on its subject.
//!
//! What came from the publisher is dropped, and a later pass makes it as the publisher has it by then. A view of the
//! user's is made again as it was. Anything else of the user's is an obstacle. No statement cascades.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Pass;
use super::matching::Matches;
use crate::catalog::{Catalog, closure, root};
use crate::{Entry, Id, Kind, Object, Schema, Writer, in_order};

/// The statements to run before and after some DDL.
#[derive(Debug, Default)]
pub struct Way {
    pub before: Vec<String>,
    pub after: Vec<String>,
    /// The entries whose objects go.
    pub(super) casualties: Vec<Id>,
    /// The subscriber's ids of all that goes.
    pub(super) dropped: Vec<Id>,
    /// The publisher has dropped everything in `dropped` too.
    pub(super) only_removes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnChange {
    Drop,
    /// To a type that keeps every value as it is.
    Widen,
    Convert,
    /// A change of type that the server has just refused.
    Refused,
}

pub(super) struct Clearing<'a> {
    pass: &'a Pass<'a>,
    catalog: &'a Catalog<'a>,
    /// By the subscriber's id.
    entries: HashMap<Id, &'a Entry>,
}

impl Pass<'_> {
    /// Call before the subscriber is altered, to learn what is Walrace's while it can still be told.
    pub fn look(&mut self, present: &Schema) {
        if self.first_matches.is_none() {
            self.first_matches = Some(self.examine(&Catalog::new(present)));
        }
    }

    fn matches_now(&self, catalog: &Catalog<'_>) -> Matches {
        let mut matches = self.first_matches.clone().unwrap_or_default();
        // What an earlier statement made the server rebuild has another id now.
        matches.retain(|_, found| catalog.schema.contains_key(found));
        self.match_rebuilt(catalog, &mut matches);
        matches
    }

    /// The subscriber's attachments that the publisher has undone, of tables that are mirrors.
    pub fn undone_links(&self, catalog: &Catalog<'_>) -> BTreeSet<Id> {
        let matches = self.matches_now(catalog);
        let clearing = Clearing::new(self, catalog, &matches);
        let is_undone = |link: &&Object| {
            clearing.entry_of(link.id).is_some_and(|entry| !entry.is_published())
                && link.parent.is_some_and(|table| clearing.may_lose_rows(table))
        };
        let links = catalog.schema.values().filter(|it| it.id.kind == Kind::Attachment);
        links.filter(is_undone).map(|link| link.id).collect()
    }

    /// The statements that undo these attachments of the subscriber's, unless they are the user's own.
    pub fn detach(&mut self, present: &Schema, links: &BTreeSet<Id>) -> Vec<String> {
        let catalog = Catalog::new(present);
        let matches = self.matches_now(&catalog);
        let clearing = Clearing::new(self, &catalog, &matches);
        let (mut statements, mut lost, mut gone) = (Vec::new(), Vec::new(), HashSet::new());
        for link in links.iter().filter(|link| clearing.entry_of(**link).is_some_and(Entry::is_followed)) {
            // These statements get no second attempt, so the foreign keys go at once.
            if let Ok(way) = clearing.before_dropping(*link, &gone, true) {
                gone.extend(way.dropped);
                statements.extend([way.before, clearing.dropping(&present[link])].concat());
                lost.extend(way.casualties);
            }
        }
        lost.into_iter().for_each(|id| self.note_lost(id));
        statements
    }

    /// Of the subscriber's `table` and those below it, the ones that may hold rows which are not the publisher's.
    pub fn not_mirrored<'c>(&self, catalog: &Catalog<'c>, table: Id) -> impl Iterator<Item = &'c Object> {
        let is_mirror = |it: &Object| self.rules.fed.get(&(it.schema.clone(), it.name.clone())) == Some(&true);
        let is_in_mirror = move |it: &Object| {
            catalog.ancestors(it.id).into_iter().any(|root| root.is_partitioned() && is_mirror(root))
        };
        catalog.family(table).into_iter().filter(move |it| !it.is_partitioned() && !is_mirror(it) && !is_in_mirror(it))
    }

    /// What to run around changing a column of the subscriber's `table`. Fails with the name of an object that is in the way.
    pub fn clear_way(
        &mut self,
        present: &Schema,
        table: Id,
        column: &str,
        change: ColumnChange,
    ) -> Result<Way, String> {
        let catalog = Catalog::new(present);
        let clearing = Clearing::new(self, &catalog, &self.matches_now(&catalog));
        let columns: Vec<_> =
            catalog.family(table).iter().filter_map(|it| Some(catalog.column(it.id, column)?.id)).collect();
        let way = match change {
            ColumnChange::Drop => {
                let blockers = columns.iter().flat_map(|column| clearing.blockers_of_drop(*column));
                clearing.way(catalog.with_dependents(blockers), BTreeSet::new())?
            }
            _ => clearing.before_retyping(&columns, change)?,
        };
        way.casualties.iter().for_each(|id| self.note_lost(*id));
        Ok(way)
    }
}

impl<'a> Clearing<'a> {
    pub(super) fn new(pass: &'a Pass<'a>, catalog: &'a Catalog<'a>, matches: &Matches) -> Self {
        let mut pairs: Vec<_> =
            matches.iter().filter_map(|(id, found)| Some((*found, pass.entries.get(id)?))).collect();
        // Where a dropped entry and its successor share an object, the successor must win, so it comes last.
        pairs.sort_by_key(|(_, entry)| entry.is_published());
        Self { pass, catalog, entries: pairs.into_iter().collect() }
    }

    pub(super) fn entry_of(&self, present: Id) -> Option<&'a Entry> {
        self.entries.get(&present).copied()
    }

    /// Whether every row of the subscriber's table came from the publisher, so that the user loses nothing with it.
    pub(super) fn may_lose_rows(&self, table: Id) -> bool {
        let Some(table) = self.catalog.schema.get(&table) else { return false };
        let relatives = self
            .catalog
            .ancestors(table.id)
            .into_iter()
            .filter(|it| it.is_partitioned())
            .chain(self.catalog.family(table.id));
        let fed: Vec<_> =
            relatives.filter_map(|it| self.pass.rules.fed.get(&(it.schema.clone(), it.name.clone()))).collect();
        let is_empty = |table: &&Object| table.is_partitioned() || self.entry_of(table.id).is_some_and(|it| it.is_made);
        fed.iter().all(|is_mirror| **is_mirror)
            && (!fed.is_empty() || self.catalog.family(table.id).iter().all(is_empty))
    }

    /// The statements that drop one of the subscriber's objects. A partition that is detached keeps its ancestors' foreign
    /// keys as its own, where they would pass for the user's. So those go that the publisher's table lacks.
    pub(super) fn dropping(&self, object: &Object) -> Vec<String> {
        let writer = Writer { schema: self.catalog.schema, version: self.pass.version };
        let mut statements = writer.drop(object);
        let table = object.parent.filter(|_| object.id.kind == Kind::Attachment);
        let Some(table) = table.and_then(|id| self.catalog.schema.get(&id)) else { return statements };
        let Some(theirs) = self.entry_of(table.id).filter(|it| it.is_published()) else { return statements };
        let keys = self.pass.entries.range(Id::of(Kind::ForeignKey, 0)..=Id::of(Kind::ForeignKey, u32::MAX));
        let kept: Vec<_> = keys
            .map(|(_, it)| it)
            .filter(|it| it.is_published() && it.object.parent == Some(theirs.object.id))
            .collect();
        for (origin, name) in &table.inherited_keys {
            let key = &self.catalog.schema[origin];
            let is_kept = kept.iter().any(|it| it.object.name == *name && it.object.is_like(key));
            if !is_kept && self.entry_of(*origin).is_some_and(Entry::is_followed) {
                statements.extend(writer.drop(&Object { parent: Some(table.id), name: name.clone(), ..key.clone() }));
            }
        }
        statements
    }

    /// `gone` are dropped by earlier steps. `with_keys` drops the foreign keys through an attachment too. Each checks all
    /// its rows when it is made again.
    pub(super) fn before_dropping(&self, present: Id, gone: &HashSet<Id>, with_keys: bool) -> Result<Way, String> {
        let keys = if with_keys { self.keys_through(present) } else { Vec::new() };
        let keys = keys.into_iter().filter(|key| self.is_remade(*key));
        let blockers = self.blockers_of_drop(present).into_iter().chain(keys).filter(|id| !gone.contains(id));
        let own = closure([present], |id| self.parts(id));
        let all = self.catalog.with_dependents(blockers.collect::<Vec<_>>());
        let mut way =
            self.way(all.into_iter().filter(|id| !gone.contains(id) && !own.contains(id)).collect(), BTreeSet::new())?;
        way.casualties.extend(own.iter().filter_map(|id| Some(self.entry_of(*id)?.object.id)));
        way.dropped.extend(own);
        Ok(way)
    }

    pub(super) fn before_retyping(&self, columns: &[Id], change: ColumnChange) -> Result<Way, String> {
        self.way(BTreeSet::new(), self.catalog.with_dependents(self.blockers_of_retype(columns, change)))
    }

    /// For dropping these columns of a table, and adding them again.
    pub(super) fn before_moving(&self, table: Id, moved: &[&Object]) -> Result<Way, String> {
        let family = self.catalog.family(table);
        let columns =
            family.iter().flat_map(|it| moved.iter().filter_map(|column| self.catalog.column(it.id, &column.name)));
        let columns: BTreeSet<_> = columns.map(|column| column.id).collect();
        if let Some(column) = columns.iter().find(|id| self.has_users_marks(**id)) {
            return Err(format!(
                "the subscriber's column {} has a grant or comment of its own",
                self.catalog.schema[column].name
            ));
        }
        let mut way = self.way(&self.catalog.with_dependents(columns.clone()) - &columns, BTreeSet::new())?;
        way.casualties.extend(columns.iter().filter_map(|id| Some(self.entry_of(*id)?.object.id)));
        Ok(way)
    }

    /// Whether the object has a grant or a comment that did not come from the publisher.
    fn has_users_marks(&self, present: Id) -> bool {
        let object = &self.catalog.schema[&present];
        let published = || self.entry_of(present).into_iter().flat_map(|entry| [entry.base(), &entry.object]);
        let is_published = |grant| published().any(|it| it.grants.iter().flatten().any(|its| its == grant));
        object.comment.is_some() && published().all(|it| it.comment != object.comment)
            || !object.grants.iter().flatten().all(is_published)
    }

    /// The foreign keys that refer to the partition through the attachment. The server refuses to drop such a
    /// partition, and to detach it while a row refers to it, as a row of a table that is behind still may.
    pub(super) fn keys_through(&self, link: Id) -> Vec<Id> {
        let parent = self.catalog.schema.get(&link).and_then(Object::attached_to);
        let ancestors = parent.into_iter().flat_map(|it| self.catalog.ancestors(it)).filter(|it| it.is_partitioned());
        let indexes =
            ancestors.flat_map(|it| self.parts(it.id)).filter(|it| matches!(it.kind, Kind::Key | Kind::Index));
        let keys = indexes.flat_map(|index| self.catalog.dependents(index)).map(|it| it.id);
        keys.filter(|key| key.kind == Kind::ForeignKey).collect()
    }

    /// Whether a pass makes the object again, if the publisher still has it.
    fn is_remade(&self, present: Id) -> bool {
        self.entry_of(present).is_some_and(|entry| entry.is_followed() && self.pass.rules.may_copy(&entry.object))
    }

    pub(super) fn parts(&self, id: Id) -> Vec<Id> {
        self.catalog.dependents(id).filter(|it| it.parent == Some(id)).map(|it| it.id).collect()
    }

    fn root(&self, id: Id) -> Id {
        root(id, |id| self.catalog.schema.get(&id))
    }

    /// What needs the object or its parts, and does not simply go with it.
    fn blockers_of_drop(&self, present: Id) -> Vec<Id> {
        let own = closure([present], |id| self.parts(id));
        let goes_along = |other: &Object| match other.id.kind {
            // Its sequence may have been given to another column.
            Kind::SequenceOwner => {
                let stays =
                    |entry: &Entry| entry.is_followed() && (present.kind == Kind::Column || entry.is_published());
                !self.entry_of(other.id).is_some_and(stays)
            }
            Kind::IndexAttachment => true,
            Kind::Index | Kind::Key | Kind::Check | Kind::ForeignKey | Kind::Statistics | Kind::Column => {
                present.kind == Kind::Column && self.root(other.id) == self.root(present)
            }
            Kind::ReplicaIdentity | Kind::Setting => self.root(other.id) == self.root(present),
            _ => false,
        };
        let dependents = own.iter().flat_map(|id| self.catalog.dependents(*id)).filter(|it| !own.contains(&it.id));
        let (along, mut blockers): (Vec<_>, Vec<_>) = dependents.partition(|other| goes_along(other));
        // A foreign key may rest on an index that goes along.
        let beyond = along.iter().flat_map(|it| self.catalog.dependents(it.id));
        blockers.extend(beyond.filter(|it| it.id.kind == Kind::ForeignKey));
        blockers.into_iter().map(|it| it.id).collect()
    }

    /// The server rebuilds constraints, defaults and indexes itself, but they may not suit the new type. A unique index
    /// stays if it can, and always if rows are found by it.
    fn blockers_of_retype(&self, columns: &[Id], change: ColumnChange) -> Vec<Id> {
        let is_blocker = |other: &&Object| match other.id.kind {
            Kind::View | Kind::MaterializedView | Kind::Rule | Kind::Trigger | Kind::Policy | Kind::Function => true,
            _ if other.is_unique_index() || other.id.kind == Kind::Key && other.sql.starts_with("EXCLUDE") => {
                let finds_rows = self.catalog.dependents(other.id).any(|it| it.id.kind == Kind::ReplicaIdentity);
                change == ColumnChange::Refused && !finds_rows && self.is_remade(other.id)
            }
            Kind::Check | Kind::Default | Kind::ForeignKey | Kind::Index | Kind::Identity => {
                change != ColumnChange::Widen && self.is_remade(other.id)
            }
            _ => false,
        };
        columns.iter().flat_map(|id| self.catalog.dependents(*id)).filter(is_blocker).map(|it| it.id).collect()
    }

    /// Drops both sets of objects. The `lost` cannot be made again as they were, and the `displaced` can.
    fn way(&self, lost: BTreeSet<Id>, displaced: BTreeSet<Id>) -> Result<Way, String> {
        let (schema, all) = (self.catalog.schema, &lost | &displaced);
        let writer = Writer { schema, version: self.pass.version };
        let mut way = Way { only_removes: true, ..Way::default() };
        if all.is_empty() {
            return Ok(way);
        }
        for id in in_order(schema, all.iter().copied()) {
            let (object, entry) = (&schema[&id], self.entry_of(id).filter(|entry| entry.is_followed()));
            let is_part = object.parent.is_some_and(|parent| all.contains(&parent));
            let is_ours = entry.is_some_and(|entry| {
                let holds_rows = matches!(id.kind, Kind::Table | Kind::Column | Kind::Attachment | Kind::Sequence);
                let is_droppable =
                    self.pass.rules.may_copy(&entry.object) || self.root(id).kind == Kind::Table && lost.contains(&id);
                is_droppable && (is_part || !holds_rows)
            });
            let of_users_view = self.root(id).kind == Kind::View
                && !self
                    .entry_of(self.root(id))
                    .is_some_and(|it| it.is_followed() && self.pass.rules.may_copy(&it.object));
            if of_users_view && !lost.contains(&id) {
                way.after.extend(if id.kind == Kind::Column { Vec::new() } else { writer.create(object) });
                way.after.extend(writer.revocation(object).filter(|_| id.kind == Kind::View));
                way.after.extend(writer.comment(object).filter(|_| object.comment.is_some()));
                way.after.extend(writer.owner(object).into_iter().chain(writer.grants(object, &[])));
            } else if let Some(entry) = entry.filter(|_| is_ours) {
                way.casualties.push(entry.object.id);
                way.only_removes &= !entry.is_published() && (is_part || self.root(id).kind != Kind::Table);
            } else if !(is_part && id.kind == Kind::Column) {
                return Err(format!("the subscriber's {} depends on it", writer.label(object)));
            }
            let comes_from_ancestor =
                object.is_inherited() || self.parts(id).iter().any(|it| it.kind == Kind::IndexAttachment);
            if !is_part && !comes_from_ancestor && id.kind != Kind::IndexAttachment {
                way.before.splice(..0, writer.drop(object));
            }
            way.dropped.push(id);
        }
        Ok(way)
    }
}
