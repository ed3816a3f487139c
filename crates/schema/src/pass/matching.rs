//! Finding each entry's object on the subscriber, and telling whether it is Walrace's to change.

use std::collections::{BTreeMap, HashMap, HashSet};

use walrace_event::quote_ident;

use super::{Goal, Pass};
use crate::catalog::{Catalog, Name};
use crate::object::numbered;
use crate::{Entry, Id, Kind, Object, PublishedTable, Scope, Standing, split_unquoted};

/// The subscriber's id for each entry that it has.
pub(super) type Matches = HashMap<Id, Id>;

const LEFT_OUT: &str = "the subscriber has been left without it";
const DIFFERENT: &str = "the subscriber has its own definition of it";

impl Pass<'_> {
    pub(super) fn examine(&mut self, catalog: &Catalog<'_>) -> Matches {
        let (mut matches, mut holders) = (Matches::new(), HashMap::new());
        let mut by_depth: BTreeMap<usize, Vec<Id>> = BTreeMap::new();
        for (id, entry) in &self.entries {
            let ancestry = std::iter::successors(entry.object.parent, |id| self.entries.get(id)?.object.parent);
            by_depth.entry(ancestry.count()).or_default().push(*id);
        }
        for ids in by_depth.values() {
            // An object may have taken another's former name, so all are looked for by their old names first.
            for id in ids {
                let entry = &self.entries[id];
                // A new table has the indexes of its definition before any pass has seen them, and a crash may come
                // between making an object and seeing it.
                let may_be_there = !entry.is_fresh
                    || matches!(id.kind, Kind::Key | Kind::Index)
                    || (entry.is_made || self.is_made(*id)) && entry.base.is_some();
                let is_known = entry.is_followed() && may_be_there || !entry.is_published();
                if let Some(found) = is_known.then(|| self.find(entry, true, catalog, &matches)).flatten() {
                    self.claim(*id, found, catalog, &mut matches, &mut holders);
                }
            }
            let unvacated = self.unvacated_names(ids, catalog, &matches);
            for id in ids {
                let entry = &self.entries[id];
                let must_wait = id.kind == Kind::Column && unvacated.contains(&(id.oid, entry.object.name.clone()));
                let is_sought = !matches.contains_key(id) && entry.is_published() && !must_wait;
                if let Some(found) = is_sought.then(|| self.find(entry, false, catalog, &matches)).flatten() {
                    self.claim(*id, found, catalog, &mut matches, &mut holders);
                }
            }
        }
        let left_out = self.successors_of_left_out(&matches);
        // A part's standing depends on the one that its parent had, so parts are judged first.
        for id in by_depth.into_values().rev().flatten() {
            let present = matches.get(&id).map(|found| &catalog.schema[found]);
            let is_succeeded = present.is_some_and(|present| holders[&present.id] != id);
            match self.entries[&id].is_published() {
                true => self.judge(id, present, left_out.contains(&id), &matches),
                // A copy from before the drop may yet create the table, or rename it.
                false if present.is_none() && self.rules.table(id).is_some() => {}
                false if present.is_none() || is_succeeded => self.forget_unless_parent(id),
                false => self.judge_removed(id, present),
            }
        }
        self.has_looked = true;
        matches
    }

    /// By the publisher's OID of their table, the names of columns that a relative's definition has yet to rename.
    fn unvacated_names(&self, ids: &[Id], catalog: &Catalog<'_>, matches: &Matches) -> HashSet<(u32, String)> {
        let columns = ids.iter().filter(|id| id.kind == Kind::Column && !matches.contains_key(id));
        let renamed =
            columns.map(|id| &self.entries[id]).filter(|it| it.is_published() && it.base().name != it.object.name);
        let is_shared = |entry: &&Entry| entry.object.parent.is_some_and(|table| self.rules.table(table).is_none());
        let waiting = renamed.filter(is_shared).filter(|entry| self.find(entry, false, catalog, matches).is_none());
        waiting.map(|entry| (entry.object.id.oid, entry.base().name.clone())).collect()
    }

    /// The new entries that replace an object which the user has dropped, as when a column's new type rebuilds an
    /// index.
    fn successors_of_left_out(&self, matches: &Matches) -> HashSet<Id> {
        let name = |entry| -> Option<Name<'_>> { Name::of(entry, |id| matches.get(&id).copied()) };
        let missing = self.entries.values().filter(|entry| !matches.contains_key(&entry.object.id));
        let (new, removed): (Vec<_>, Vec<_>) = missing.partition(|entry| entry.is_published());
        let removed = removed.into_iter().filter(|it| it.standing == Standing::Behind && it.object.parent.is_some());
        let names: HashSet<_> = removed.filter_map(|entry| name(entry.base())).collect();
        new.into_iter()
            .filter(|it| name(&it.object).is_some_and(|name| names.contains(&name)))
            .map(|it| it.object.id)
            .collect()
    }

    pub(super) fn match_rebuilt(&self, catalog: &Catalog<'_>, matches: &mut Matches) {
        for (id, entry) in self.entries.iter().filter(|(_, entry)| entry.is_followed()) {
            if !matches.contains_key(id) {
                matches.extend(self.find(entry, true, catalog, matches).map(|found| (*id, found)));
            }
        }
    }

    fn find(&self, entry: &Entry, by_old_name: bool, catalog: &Catalog<'_>, matches: &Matches) -> Option<Id> {
        let object = &entry.object;
        let mut name = Name::of(object, |id| matches.get(&id).copied())?;
        if by_old_name {
            name = name.called(entry.base());
        }
        // Until a published table has been copied, the subscriber may have it under a name from before it was published.
        let is_named = |table: &&PublishedTable| entry.is_published() && !(by_old_name && table.columns.is_empty());
        if let Some(table) = self.rules.table(object.id).filter(is_named) {
            (name.schema, name.name) = (&table.schema, &table.name);
        } else if let (Kind::Column, Some(parent)) = (object.id.kind, object.parent) {
            match self.rules.table(parent) {
                Some(table) if !table.columns.is_empty() => name.name = table.columns.get(&object.id.number)?,
                // The columns of a family are renamed through its published tables, perhaps to each other's names.
                _ if by_old_name
                    && entry.is_published()
                    && self.has_copied_member(parent)
                    && self.shares_columns(parent, catalog, matches) =>
                {
                    return None;
                }
                _ => {}
            }
        }
        // A type in a function's signature may have been renamed.
        catalog.find(&name).or_else(|| {
            name.signature = &object.signature;
            catalog.find(&name)
        })
    }

    fn has_copied_member(&self, table: Id) -> bool {
        let mut members = self.members.get(&table).into_iter().flatten();
        members.any(|member| self.rules.table(*member).is_some_and(|it| !it.columns.is_empty()))
    }

    /// Whether the subscriber's table is attached to a published one, or has one attached.
    pub(super) fn shares_columns(&self, table: Id, catalog: &Catalog<'_>, matches: &Matches) -> bool {
        let Some(&found) = matches.get(&table) else { return false };
        let is_above = |upper: Id, lower: Id| catalog.ancestors(lower).iter().any(|it| it.id == upper);
        let mut members = self.members.get(&table).into_iter().flatten().filter_map(|member| matches.get(member));
        catalog.dependents(found).any(|it| it.attached_to().is_some())
            && members.any(|&member| is_above(found, member) || is_above(member, found))
    }

    /// Matches the subscriber's object with the entry, unless another published entry has it. An entry that the
    /// publisher has dropped hands its object on to the new one.
    fn claim(
        &mut self,
        id: Id,
        found: Id,
        catalog: &Catalog<'_>,
        matches: &mut Matches,
        holders: &mut HashMap<Id, Id>,
    ) {
        if let Some(holder) = holders.get(&found).map(|holder| self.entries[holder].clone()) {
            let (entry, present) = (&self.entries[&id], &catalog.schema[&found]);
            // Columns of a type that is replaced have to be converted, so the old type must stay until they are.
            let is_type = matches!(id.kind, Kind::Enum | Kind::Domain | Kind::Range | Kind::Collation);
            let is_unfit =
                is_type && !entry.object.is_like(present) || self.gives_way(&holder, entry, present, catalog);
            if !entry.is_published() {
                return;
            } else if holder.is_published() || is_unfit {
                return self.update(id, |entry| entry.standing = Standing::Due);
            } else if entry.standing == Standing::New && holder.is_followed() {
                let standing = if holder.standing == Standing::Due { Standing::Due } else { Standing::Behind };
                self.update(id, |it| {
                    it.is_made = holder.is_made;
                    (it.standing, it.base, it.is_successor) = (standing, Some(holder.base().clone().into()), true)
                });
            }
        }
        holders.insert(found, id);
        matches.insert(id, found);
    }

    /// Whether the subscriber's table of a `dropped` one is moved aside for the `new` table of its name. It would otherwise
    /// be handed on, but no statement changes a partition key or its type. A root's rows also fit a plain table.
    pub(super) fn gives_way(&self, dropped: &Entry, new: &Entry, present: &Object, catalog: &Catalog<'_>) -> bool {
        let columns = |table: &Entry| {
            let first = Id::of(Kind::Column, table.object.id.oid);
            self.entries.range(first..=Id { number: i64::MAX, ..first }).map(|(_, column)| column)
        };
        let differs = |table: &Object, has: Vec<&Object>| {
            let key = table.detail("partition_by");
            let keys = has.into_iter().filter(|it| key.is_some_and(|key| names_column(key, &it.name)));
            let mut pairs = keys.filter_map(|old| Some((old, columns(new).find(|it| it.object.name == old.name)?)));
            key != new.object.detail("partition_by") || pairs.any(|(old, new)| old.sql != new.object.sql)
        };
        let is_archive =
            |table: &&Object| self.rules.fed.get(&(table.schema.clone(), table.name.clone())) == Some(&false);
        (present.id.kind == Kind::Table && new.object.id.kind == Kind::Table && self.rules.objection.is_none())
            && (!dropped.is_published() && dropped.is_followed() && !new.is_successor && new.standing != Standing::Own)
            && differs(dropped.base(), columns(dropped).map(Entry::base).collect())
            && differs(present, numbered(catalog.schema, Kind::Column, present.id.oid).collect())
            && (present.is_partitioned() || self.rules.scope == Scope::All || self.rules.table(new.object.id).is_none())
            && !catalog.family(present.id).iter().any(is_archive)
    }

    /// A removed entry's parts are found through it, so it stays for as long as they do.
    fn forget_unless_parent(&mut self, id: Id) {
        let has_parts = id.kind.has_parts() || matches!(id.kind, Kind::Column | Kind::Index | Kind::Key);
        if !has_parts || !self.entries.values().any(|entry| entry.object.parent == Some(id)) {
            self.forget(id);
        }
    }

    /// Whether it is an object that a pass has created and no publication feeds, or a part of one.
    fn is_made(&self, id: Id) -> bool {
        let root = self.root(id);
        self.rules.table(root).is_none() && self.entries.get(&root).is_some_and(|table| table.is_made)
    }

    /// A removed object is Walrace's to drop only if the user has not changed it.
    fn judge_removed(&mut self, id: Id, present: Option<&Object>) {
        let entry = &self.entries[&id];
        // Such a column came through a partition or an heir, before any pass could see it.
        if entry.standing == Standing::New && id.kind == Kind::Column && self.is_made(id) {
            self.update(id, |entry| entry.standing = Standing::Due);
        } else if entry.standing == Standing::Behind {
            match present.is_some_and(|present| is_untouched(entry, present)) || id.kind == Kind::Table {
                true => self.update(id, |entry| entry.standing = Standing::Due),
                false => self.forget_unless_parent(id),
            }
        }
    }

    /// Decides a published entry's standing, given the subscriber's object.
    fn judge(&mut self, id: Id, present: Option<&Object>, is_left_out: bool, matches: &Matches) {
        let (entry, root) = (&self.entries[&id], self.root(id));
        let is_equal = present.is_some_and(|present| self.is_equal(&entry.object, present));
        let table = self.rules.table(root);
        // A relation that was there before Walrace met it is as the user wanted it.
        let is_users = matches.contains_key(&root)
            && matches!(root.kind, Kind::Table | Kind::View | Kind::MaterializedView)
            && self.entries.get(&root).is_some_and(|root| root.standing == Standing::New)
            && !table.is_some_and(|table| table.created);
        // These follow the table's definition, which also says what becomes of the user's changes.
        let is_defined_elsewhere = table.is_some() && matches!(id.kind, Kind::Table | Kind::Column);
        // A parent's column is not found until a published table's definition has given it its new name.
        let is_unnamed = |column: &Id| column.kind == Kind::Column && !matches.contains_key(column);
        let awaits_name = table.is_none()
            && self.members.get(&root).is_some_and(|members| !members.is_empty())
            && [id].iter().chain(&entry.object.parent).any(is_unnamed);
        // Under any other goal, a definition may be about to alter the subscriber's table.
        let is_aligned = matches!(self.goal, Goal::Everything { .. } | Goal::Look);
        let standing = match (entry.standing, present) {
            _ if !self.wanted.contains(&id) => return,
            (Standing::InStep | Standing::Behind, None) if awaits_name && matches.contains_key(&root) => return,
            (Standing::Due, _) => return,
            // Once objects that its definition names are renamed, its text no longer shows whether the user changed it.
            // So it is judged before an alteration.
            (Standing::InStep, _) if is_aligned || self.has_looked => return,
            (Standing::New, None) if is_left_out => Standing::Own,
            (Standing::New, Some(_)) if entry.provisional.is_some() => Standing::Due,
            (Standing::New | Standing::Own, Some(_)) if is_equal && is_users => Standing::InStep,
            (Standing::Own, Some(_)) if is_equal => Standing::InStep,
            (Standing::New, Some(_)) if is_equal => Standing::Due,
            (Standing::New, Some(present)) if id.kind == Kind::Column && is_defined_elsewhere && !is_users => {
                match is_aligned && table.is_some_and(|table| table.is_ready) {
                    false => return,
                    true if present.bare_type() == entry.object.bare_type() => Standing::Due,
                    true => Standing::Own,
                }
            }
            (Standing::New, None) if !is_users || is_defined_elsewhere => Standing::Due,
            (Standing::InStep | Standing::Behind, Some(present)) if is_equal || is_untouched(entry, present) => {
                Standing::Due
            }
            // A relative's definition has given the column its new type, but not its collation.
            (Standing::Behind, Some(present))
                if id.kind == Kind::Column
                    && present.bare_type() == entry.object.bare_type()
                    && present.bare_type() != entry.base().bare_type() =>
            {
                Standing::Due
            }
            // `OWNED BY` names the table, so its text changes when the table is renamed.
            (Standing::Behind, Some(_)) if id.kind == Kind::SequenceOwner => Standing::Due,
            (Standing::InStep | Standing::Behind, None)
                if is_defined_elsewhere || !matches.contains_key(&root) && table.is_some() =>
            {
                Standing::Due
            }
            _ => Standing::Own,
        };
        let is_unused = match present {
            Some(present) => present.comment.is_none() && table.is_some_and(|table| table.created),
            None => !matches.contains_key(&root) || self.entries[&root].is_fresh,
        };
        let obstacle =
            (standing == Standing::Own).then(|| if present.is_some() { DIFFERENT } else { LEFT_OUT }.to_owned());
        self.update(id, |entry| {
            entry.is_fresh |= entry.standing == Standing::New && standing == Standing::Due && is_unused;
            // The object may have been made without its comment, as a column always is. The base therefore has none, so
            // that the comment follows. An existing owner and grants that differ from the publisher's stay the user's.
            if entry.standing == Standing::New
                && entry.base.is_none()
                && (present.is_some() || id.kind == Kind::Column)
                && !entry.is_fresh
                && standing == Standing::Due
            {
                let grants =
                    entry.object.grants.clone().map(|grants| if present.is_some() { grants } else { Vec::new() });
                entry.base = Some(Object { comment: None, grants, ..entry.object.clone() }.into());
            }
            entry.base.take_if(|_| standing == Standing::Own);
            (entry.standing, entry.obstacle) = (standing, obstacle);
        });
    }

    /// Code that is known only by name is taken to be the same, so that it is dropped when the publisher drops it.
    pub(super) fn is_equal(&self, published: &Object, present: &Object) -> bool {
        published.is_stub() || published.is_like(present) || self.defined.contains(&published.id)
    }
}

fn is_untouched(entry: &Entry, present: &Object) -> bool {
    let base = entry.base();
    // A label commits ahead of the ledger, so after a crash the subscriber may have more than that knows of.
    let has_labels = || base.labels.iter().all(|(_, label)| present.labels.iter().any(|(_, it)| it == label));
    base.is_like(present) || base.is_stub() || base.id.kind == Kind::Enum && has_labels()
}

impl Object {
    /// A column's type without its collation, which a table's definition leaves out until the subscriber has it.
    pub fn bare_type(&self) -> &str {
        split_unquoted(&self.sql, " COLLATE ").map_or(&self.sql, |(bare, _)| bare)
    }
}

/// `key` is a partition key as the server prints it.
fn names_column(key: &str, column: &str) -> bool {
    key.contains(&quote_ident(column))
        || key.split(|it: char| !it.is_alphanumeric() && it != '_').any(|it| it == column)
}
