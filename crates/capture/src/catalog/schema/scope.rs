//! Which of the schema's objects may enter the log, and how much of each. No I/O.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use walrace_event::TableId;
use walrace_schema::{Id, Kind, Object, Schema, Scope, closure};

use super::graph::{Graph, whole_of};
use super::kept_back;
use crate::catalog::Published;

pub(crate) fn narrow(objects: &Schema, scope: Scope, published: &[&Published], parents: &[TableId]) -> Schema {
    let objects = match published.iter().any(|published| published.table.column_list) {
        true => Cow::Owned(kept_back::remove(objects, published)),
        false => Cow::Borrowed(objects),
    };
    let (digests, parents) = (digests(&objects), Vec::from_iter(parents.iter().map(|oid| Id::of(Kind::Table, *oid))));
    let mut narrowed: Schema = match scope {
        Scope::All => objects.into_owned(),
        Scope::Tables => own(&objects, published, &parents).into_iter().map(|id| (id, redact(&objects[&id]))).collect(),
    };
    for (id, digest) in digests {
        narrowed.entry(id).and_modify(|function| function.digest = Some(digest));
    }
    for id in parents {
        narrowed.entry(id).and_modify(|table| table.is_published_parent = true);
    }
    narrowed
}

/// A checksum of each function that a generated column calls. A subscriber that is not sent the body still learns from
/// it that the column may have other values.
fn digests(objects: &Schema) -> Vec<(Id, u32)> {
    let functions = || objects.range(Id::of(Kind::Function, 0)..Id::of(Kind::Aggregate, 0)).map(|(_, it)| it);
    let calls = |caller: &Object| caller.calls().filter(|id| objects.contains_key(id)).collect::<Vec<_>>();
    let called: BTreeSet<Id> = objects.values().filter(|it| it.id.kind == Kind::Column).flat_map(calls).collect();
    let digest = |function: Id| {
        let reached = closure([function], |id| [calls(&objects[&id]), objects[&id].may_call(functions())].concat());
        (function, crc32fast::hash(reached.iter().map(|id| &*objects[id].sql).collect::<String>().as_bytes()))
    };
    called.into_iter().map(digest).collect()
}

/// What is the published tables' own, and what that needs.
fn own(objects: &Schema, published: &[&Published], parents: &[Id]) -> BTreeSet<Id> {
    let graph = Graph::new(objects);
    let mut tables = graph.with_ancestors(parents.iter().copied());
    tables.extend(published.iter().flat_map(|published| graph.family(published)));
    closure(tables.iter().copied().filter(|id| objects.contains_key(id)), |id| {
        let (object, whole) = (&objects[&id], whole_of(objects, &objects[&id]));
        let mut next = Vec::from_iter(object.parent);
        // Code is only named, so nothing is needed to make it.
        next.extend(object.needs.iter().filter(|need| !is_code(id.kind) || is_routine(need.kind)));
        let parts = graph.parts(id).map(|part| part.id);
        if tables.contains(&whole) {
            next.extend(parts.chain(graph.needed_by(id).map(|it| it.id).filter(|it| it.kind == Kind::SequenceOwner)));
        } else if whole.kind == Kind::Table {
            // Another table comes only as a row type.
            next.extend(parts.filter(|part| part.kind == Kind::Column));
        } else if !is_code(id.kind) {
            next.extend(parts.filter(|part| part.kind != Kind::SequenceOwner));
        }
        next.retain(|id| objects.contains_key(id));
        next
    })
}

fn is_routine(kind: Kind) -> bool {
    matches!(kind, Kind::Function | Kind::Aggregate | Kind::Operator | Kind::Cast)
}

/// The kinds that always have a `code`.
fn is_code(kind: Kind) -> bool {
    use Kind::{ForeignKey, MaterializedView, Other, Policy, Rule, Statistics, Trigger, View};
    is_routine(kind)
        || matches!(kind, View | MaterializedView | ForeignKey | Trigger | Policy | Rule | Statistics | Other)
}

fn redact(object: &Object) -> Object {
    let object = Object { owner: None, grants: None, ..object.clone() };
    match object.code {
        Some(_) => Object { sql: String::new(), details: BTreeMap::new(), labels: Vec::new(), comment: None, ..object },
        None => object,
    }
}
