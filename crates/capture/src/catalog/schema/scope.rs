//! Which of the schema's objects may enter the log, and how much of each. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use walrace_event::TableId;
use walrace_schema::{Id, Kind, Object, Schema, Scope};

use super::whole_of;
use crate::catalog::Published;

type Tables = BTreeMap<TableId, Arc<Published>>;

pub(crate) fn narrow(objects: &Schema, scope: Scope, published: &Tables) -> Schema {
    let graph = Graph::new(objects);
    let hidden = graph.kept_back(published);
    match scope {
        Scope::All => objects.iter().filter(|(id, _)| !hidden.contains(id)).map(|(id, it)| (*id, it.clone())).collect(),
        Scope::Tables => graph.own(published, &hidden).into_iter().map(|id| (id, redact(&objects[&id]))).collect(),
    }
}

struct Graph<'a> {
    objects: &'a Schema,
    parts: HashMap<Id, Vec<&'a Object>>,
    needed_by: HashMap<Id, Vec<&'a Object>>,
}

impl<'a> Graph<'a> {
    fn new(objects: &'a Schema) -> Self {
        let mut graph = Self { objects, parts: HashMap::new(), needed_by: HashMap::new() };
        for object in objects.values() {
            object.parent.iter().for_each(|parent| graph.parts.entry(*parent).or_default().push(object));
            object.needs.iter().for_each(|need| graph.needed_by.entry(*need).or_default().push(object));
        }
        graph
    }

    fn parts(&self, id: Id) -> impl Iterator<Item = &'a Object> {
        self.parts.get(&id).into_iter().flatten().copied()
    }

    fn needed_by(&self, id: Id) -> impl Iterator<Item = &'a Object> {
        self.needed_by.get(&id).into_iter().flatten().copied()
    }

    fn columns(&self, table: Id) -> impl Iterator<Item = &'a Object> {
        self.parts(table).filter(|part| part.id.kind == Kind::Column)
    }

    /// The table with its ancestors, and its partitions if it is published as their root.
    fn family(&self, published: &Published) -> BTreeSet<Id> {
        let (table, is_link) = (Id::of(Kind::Table, published.table.id), |it: &&Object| it.id.kind == Kind::Attachment);
        let parents =
            |id| self.parts(id).filter(is_link).flat_map(|link| &link.needs).filter(|it| it.kind == Kind::Table);
        let mut family = closure([table], |id| parents(id).copied().collect());
        if published.partitioned {
            let partitions = |id| self.needed_by(id).filter(is_link).filter_map(|link| link.parent).collect();
            family.extend(closure([table], partitions));
        }
        family
    }

    /// The columns that a column list leaves out, wherever in the table's family they are, and all that needs them.
    fn kept_back(&self, published: &Tables) -> BTreeSet<Id> {
        if !published.values().any(|it| it.table.column_list) {
            return BTreeSet::new();
        }
        let (mut unsent, mut sent, mut own) = (Vec::new(), HashSet::new(), HashMap::new());
        for published in published.values() {
            let table = &published.table;
            let is_sent = |column: &Object| {
                !table.column_list || table.columns.iter().any(|sent| i64::from(sent.number) == column.id.number)
            };
            let columns = || self.columns(Id::of(Kind::Table, table.id));
            own.extend(columns().map(|column| (column.id, is_sent(column))));
            let names: HashSet<_> = columns().filter(|column| is_sent(column)).map(|column| &column.name).collect();
            for column in self.family(published).into_iter().flat_map(|id| self.columns(id)) {
                if names.contains(&column.name) {
                    sent.insert(column.id);
                } else if table.column_list {
                    unsent.push(column.id);
                }
            }
        }
        // A parent's column shows if any of its published tables sends it. A published table's own list comes first.
        let is_sent = |id: &Id| own.get(id).copied().unwrap_or_else(|| sent.contains(id));
        closure(unsent.into_iter().filter(|id| !is_sent(id)), |id| {
            let mut next: Vec<_> = self.parts(id).chain(self.needed_by(id)).map(|object| object.id).collect();
            next.retain(|id| !is_sent(id));
            // A serial column's sequence is named after it.
            let sequence = self.objects[&id].parent.filter(|_| id.kind == Kind::SequenceOwner);
            let is_shared =
                |sequence: &Id| self.needed_by(*sequence).any(|it| it.parent.is_some_and(|of| is_sent(&of)));
            next.extend(sequence.filter(|it| self.objects.contains_key(it) && !is_shared(it)));
            next
        })
    }

    /// What is the published tables' own, and what that needs.
    fn own(&self, published: &Tables, hidden: &BTreeSet<Id>) -> BTreeSet<Id> {
        let tables: BTreeSet<Id> = published.values().flat_map(|published| self.family(published)).collect();
        let is_own = |object: &Object| tables.contains(&whole_of(self.objects, object));
        let is_wanted = |id: &Id| self.objects.contains_key(id) && !hidden.contains(id);
        let is_own_id = |id: &Id| self.objects.get(id).is_some_and(is_own);
        closure(tables.iter().copied().filter(is_wanted), |id| {
            let object = &self.objects[&id];
            let mut next = Vec::from_iter(object.parent);
            // Nothing is made of code here, so what only it needs is left out.
            let is_followed = |need: &&Id| !is_code(id.kind) || matches!(need.kind, Kind::Function | Kind::Aggregate);
            next.extend(object.needs.iter().filter(is_followed));
            let parts = self.parts(id).filter(|part| match part.id.kind {
                Kind::SequenceOwner => false,
                _ if is_own(object) => true,
                // Another table comes only as a row type.
                kind if whole_of(self.objects, object).kind == Kind::Table => kind == Kind::Column,
                _ => !is_code(id.kind),
            });
            next.extend(parts.map(|part| part.id));
            if is_own_id(&id) {
                next.extend(self.needed_by(id).map(|it| it.id).filter(|it| it.kind == Kind::SequenceOwner));
            }
            next.retain(is_wanted);
            next
        })
    }
}

fn closure(from: impl IntoIterator<Item = Id>, next: impl Fn(Id) -> Vec<Id>) -> BTreeSet<Id> {
    let (mut found, mut waiting) = (BTreeSet::new(), Vec::from_iter(from));
    while let Some(id) = waiting.pop() {
        if found.insert(id) {
            waiting.extend(next(id));
        }
    }
    found
}

/// The kinds that are only ever named under [`Scope::Tables`].
fn is_code(kind: Kind) -> bool {
    use Kind::{Aggregate, ForeignKey, Function, MaterializedView, Other, Policy, Rule, Trigger, View};
    matches!(kind, Function | Aggregate | View | MaterializedView | ForeignKey | Trigger | Policy | Rule | Other)
}

fn redact(object: &Object) -> Object {
    let object = Object { owner: None, grants: None, ..object.clone() };
    if object.code.is_none() && !is_code(object.id.kind) {
        return object;
    }
    let code = object.code.or_else(|| Some("it is not a table's own".to_owned()));
    Object { sql: String::new(), details: BTreeMap::new(), labels: Vec::new(), comment: None, code, ..object }
}
