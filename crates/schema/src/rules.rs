//! Which of the publisher's objects a subscription follows, and when it may change them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::catalog::{closure, root};
use crate::{Entries, Entry, Id, Kind, Object, Scope, Writer, columns_of};

#[derive(Debug, Default)]
pub struct Rules {
    pub scope: Scope,
    /// A mirror goes when the publisher drops its table.
    pub drops_tables: bool,
    /// The subscription has no mapping, so a partition that is yet to come will be copied as it is.
    pub copies_all: bool,
    /// If set, Walrace may change only what it has just created, for this reason.
    pub objection: Option<&'static str>,
    /// By OID. Their names and columns follow their definitions, at the exact place in the log.
    pub published: BTreeMap<u32, PublishedTable>,
    /// By schema and name, each subscriber table that the subscription has fed, and whether it has only the publisher's rows.
    pub fed: BTreeMap<(String, String), bool>,
}

#[derive(Debug, Default)]
pub struct PublishedTable {
    /// Its rows go unmapped into a table of the same name, which nothing else feeds. Only then do the publisher's
    /// definitions of its parts fit the subscriber's table.
    pub is_unchanged: bool,
    pub schema: String,
    pub name: String,
    /// What the subscriber calls each column now, by number.
    pub columns: BTreeMap<i64, String>,
    /// The types of the columns that the subscription writes.
    pub types: Vec<Id>,
    /// The enums among `types` whose labels a pass must leave alone, since the table's next rows may need other labels
    /// than the entries have.
    pub holds_labels_of: Vec<Id>,
    pub created: bool,
    pub is_mirror: bool,
    /// It is live, and has the name and the columns that the entries give it.
    pub is_ready: bool,
}

/// The entries' parts, dependents, ancestors and descendants.
pub(crate) struct Graph<'a> {
    entries: &'a Entries,
    parts: HashMap<Id, Vec<Id>>,
    needed_by: HashMap<Id, Vec<Id>>,
    above: HashMap<Id, Vec<Id>>,
    below: HashMap<Id, Vec<Id>>,
}

impl<'a> Graph<'a> {
    pub(crate) fn new(entries: &'a Entries) -> Self {
        let (parts, needed_by, above, below) = Default::default();
        let mut graph = Self { entries, parts, needed_by, above, below };
        for (id, entry) in entries {
            let object = &entry.object;
            object.parent.iter().for_each(|parent| graph.parts.entry(*parent).or_default().push(*id));
            let former = entry.base().needs.iter().filter(|needed| !object.needs.contains(needed));
            object.needs.iter().chain(former).for_each(|needed| graph.needed_by.entry(*needed).or_default().push(*id));
            if let Some((child, parent)) = object.parent.zip(object.attached_to()).filter(|_| entry.is_published()) {
                graph.above.entry(child).or_default().push(parent);
                graph.below.entry(parent).or_default().push(child);
            }
        }
        graph
    }

    pub(crate) fn object(&self, id: Id) -> Option<&'a Object> {
        self.entries.get(&id).map(|entry| &entry.object)
    }

    pub(crate) fn root(&self, id: Id) -> Id {
        root(id, |id| self.object(id))
    }

    pub(crate) fn parts(&self, id: Id) -> Vec<Id> {
        self.parts.get(&id).cloned().unwrap_or_default()
    }

    pub(crate) fn with_parts(&self, ids: impl IntoIterator<Item = Id>) -> BTreeSet<Id> {
        closure(ids, |id| self.parts(id))
    }

    pub(crate) fn needs(&self, id: Id) -> Vec<Id> {
        self.object(id).map(|object| object.requirements().collect()).unwrap_or_default()
    }

    pub(crate) fn may_call(&self, id: Id) -> Vec<Id> {
        let Some(caller) = self.object(id).filter(|_| id.kind == Kind::Function) else { return Vec::new() };
        let functions = self.entries.range(Id::of(Kind::Function, 0)..Id::of(Kind::Aggregate, 0));
        caller.may_call(functions.map(|(_, it)| &it.object))
    }

    /// The function, and the immutable ones whose bodies lead to it.
    pub(crate) fn with_callers(&self, function: Id) -> BTreeSet<Id> {
        let functions = self.entries.range(Id::of(Kind::Function, 0)..Id::of(Kind::Aggregate, 0));
        let calls = functions.filter(|(_, it)| it.object.is_immutable()).map(|(id, _)| (*id, self.may_call(*id)));
        let calls: Vec<_> = calls.collect();
        closure([function], |id| calls.iter().filter(|(_, called)| called.contains(&id)).map(|it| it.0).collect())
    }

    pub(crate) fn needed_by(&self, id: Id) -> Vec<Id> {
        self.needed_by.get(&id).cloned().unwrap_or_default()
    }

    pub(crate) fn with_ancestors(&self, table: Id) -> BTreeSet<Id> {
        closure([table], |id| self.above.get(&id).cloned().unwrap_or_default())
    }

    pub(crate) fn with_descendants(&self, table: Id) -> BTreeSet<Id> {
        closure([table], |id| self.below.get(&id).cloned().unwrap_or_default())
    }

    pub(crate) fn is_partitioned(&self, table: Id) -> bool {
        self.object(table).is_some_and(Object::is_partitioned)
    }
}

impl Rules {
    pub(crate) fn table(&self, id: Id) -> Option<&PublishedTable> {
        self.published.get(&id.oid).filter(|_| id.kind == Kind::Table)
    }

    pub(crate) fn types_of(&self, table: u32) -> impl Iterator<Item = Id> {
        self.published.get(&table).into_iter().flat_map(|table| table.types.iter().copied())
    }

    /// The published tables whose rows a table holds or shows.
    pub(crate) fn members(&self, graph: &Graph<'_>, table: Id) -> Vec<Id> {
        let roots = graph.with_ancestors(table).into_iter().filter(|id| graph.is_partitioned(*id));
        roots.chain(graph.with_descendants(table)).filter(|id| self.table(*id).is_some()).collect()
    }

    /// What the subscriber should have.
    pub(crate) fn wanted(&self, graph: &Graph<'_>) -> BTreeSet<Id> {
        let tables = self.published.iter().map(|(oid, table)| (Id::of(Kind::Table, *oid), table.is_unchanged));
        let (unchanged, mapped): (Vec<_>, Vec<_>) = tables.partition(|table| table.1);
        let with_partitions = |table: Id| match graph.is_partitioned(table) {
            true => graph.with_descendants(table),
            false => BTreeSet::from([table]),
        };
        let mut unwanted = graph.with_parts(mapped.iter().flat_map(|table| with_partitions(table.0)));
        let start: Vec<_> = match self.scope {
            Scope::All => {
                // The parent of partitions that are all mapped would be an empty table, perhaps under their target's name.
                let is_empty = |id: &Id| {
                    let members = self.members(graph, *id);
                    !members.is_empty() && members.iter().all(|member| unwanted.contains(member))
                };
                let parents: Vec<_> = graph.below.keys().copied().filter(is_empty).collect();
                unwanted.extend(graph.with_parts(parents));
                graph.entries.keys().copied().collect()
            }
            Scope::Tables => {
                let types = self.published.values().flat_map(|table| table.types.iter().copied());
                unchanged
                    .iter()
                    .flat_map(|table| with_partitions(table.0))
                    .chain(types)
                    .chain(self.bare(graph))
                    .collect()
            }
        };
        let next = |id: Id| match graph.object(id) {
            Some(object) if !unwanted.contains(&id) && self.may_copy(object) => {
                let owned = graph.needed_by(id).into_iter().filter(|other| other.kind == Kind::SequenceOwner);
                [graph.parts(id), graph.needs(id), owned.collect()].concat()
            }
            _ => Vec::new(),
        };
        let is_wanted = |id: &Id| !unwanted.contains(id) && graph.entries.get(id).is_some_and(|it| it.is_published());
        closure(start, next).into_iter().filter(is_wanted).collect()
    }

    /// The OIDs of the published parents that have no partition to bring them along.
    pub fn bare_parents(&self, entries: &Entries) -> Vec<u32> {
        self.bare(&Graph::new(entries)).iter().map(|id| id.oid).collect()
    }

    fn bare(&self, graph: &Graph<'_>) -> Vec<Id> {
        let tables = graph.entries.range(Id::of(Kind::Table, 0)..Id::of(Kind::Column, 0));
        let parents = tables.filter(|(_, it)| self.copies_all && it.is_published() && it.object.is_published_parent);
        let is_bare = |parent: &Id| graph.with_descendants(*parent).iter().all(|id| graph.is_partitioned(*id));
        parents.map(|(id, _)| *id).filter(is_bare).collect()
    }

    /// Code is copied only under `Scope::All`, since it would run as Walrace's role.
    pub(crate) fn may_copy(&self, object: &Object) -> bool {
        self.scope == Scope::All || object.code.is_none()
    }
}

impl Rules {
    /// Each object that the subscriber does not have as the publisher does, with the reason.
    pub fn not_copied(&self, entries: &Entries) -> Vec<(String, String)> {
        let is_listed = |entry: &&Entry| entry.is_published() && entry.obstacle.is_some() || entry.lingers();
        if !entries.values().any(|entry| is_listed(&entry)) {
            return Vec::new();
        }
        let wanted = self.wanted(&Graph::new(entries));
        let schema = entries.iter().map(|(id, entry)| (*id, entry.object.clone())).collect();
        let writer = Writer { schema: &schema, version: 0 };
        let listed =
            entries.values().filter(is_listed).filter(|entry| wanted.contains(&entry.object.id) || entry.lingers());
        listed.filter_map(|entry| Some((writer.label(&entry.object), entry.obstacle.clone()?))).collect()
    }
}

impl Object {
    /// Why a subscription never makes it.
    pub(crate) fn refusal(&self, scope: Scope) -> Option<String> {
        match &self.code {
            _ if self.id.kind == Kind::Other => Some("Walrace cannot make its kind".to_owned()),
            Some(reason) if scope == Scope::Tables => Some(format!("{reason}, so only schema = \"all\" copies it")),
            _ => self.fires_on_replicas().then(|| "it would fire for replicated rows too".to_owned()),
        }
    }
}

/// A partition below this table that generates a column by another expression, and that column.
pub fn own_expression(entries: &Entries, table: u32) -> Option<(&Object, &Object)> {
    let generated: Vec<_> = columns_of(entries, table).filter(|it| it.detail("generated").is_some()).collect();
    let root =
        entries.get(&Id::of(Kind::Table, table)).filter(|it| it.object.is_partitioned() && !generated.is_empty())?;
    let differs = |its: &&Object| {
        generated.iter().any(|it| it.name == its.name && it.detail("generated") != its.detail("generated"))
    };
    let below = Graph::new(entries).with_descendants(root.object.id);
    below.iter().find_map(|id| Some((&entries.get(id)?.object, columns_of(entries, id.oid).find(differs)?)))
}
