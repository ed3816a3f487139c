//! The entries that a pass works on.

use std::collections::BTreeSet;

use super::Goal;
use crate::catalog::closure;
use crate::rules::Graph;
use crate::{Entries, Entry, Id, Kind, Object, Rules, Standing};

/// The entries that a pass starts from, and those that it may change if it may not change all.
pub(super) fn seeds(
    all: &Entries,
    graph: &Graph<'_>,
    rules: &Rules,
    wanted: &BTreeSet<Id>,
    goal: Goal,
) -> (BTreeSet<Id>, Option<BTreeSet<Id>>) {
    let is_open = |id: &Id, thorough: bool| {
        all.get(id).is_some_and(|entry| {
            entry.standing != Standing::InStep
                && (wanted.contains(id) || !entry.is_published())
                && (thorough || entry.obstacle.is_none())
        })
    };
    let (oid, creates) = match goal {
        Goal::Everything { thorough } => {
            return (all.keys().copied().filter(|id| is_open(id, thorough)).collect(), None);
        }
        Goal::Look => {
            let new = wanted.iter().copied().filter(|id| all[id].standing == Standing::New);
            // Its text shows whether the user has changed it only until something that it names is renamed.
            let removed = all.iter().filter(|(_, it)| !it.is_published() && it.standing == Standing::Behind);
            return (new.chain(removed.map(|(id, _)| *id)).collect(), Some(BTreeSet::new()));
        }
        Goal::Alter { table } => {
            let tops = graph.with_ancestors(Id::of(Kind::Table, table));
            let family: BTreeSet<_> = tops.into_iter().flat_map(|top| graph.with_descendants(top)).collect();
            let links =
                all.values().filter(|it| it.object.attached_to().is_some_and(|parent| family.contains(&parent)));
            return (links.map(|link| link.object.id).chain(family.iter().copied()).collect(), None);
        }
        Goal::Vacate { table } => {
            let table = BTreeSet::from([Id::of(Kind::Table, table)]);
            return (table.clone(), Some(table));
        }
        Goal::Prerequisites { table, create } => (table, create),
        Goal::Admit { table, .. } => (table, false),
    };
    let table = Id::of(Kind::Table, oid);
    // A table comes with its columns and ancestors, but its other parts can wait. Rows need the partitions of a root.
    let next = |id: Id| {
        let is_needed = |part: &Id| match part.kind {
            Kind::Column => true,
            Kind::Attachment => graph.object(*part).is_some_and(|link| link.sql.is_empty()),
            _ => !matches!(id.kind, Kind::Table | Kind::Column | Kind::Sequence),
        };
        graph.parts(id).into_iter().filter(is_needed).chain(graph.needs(id)).chain(graph.may_call(id)).collect()
    };
    let mut allowed = closure([table].into_iter().chain(rules.types_of(oid)), next);
    if graph.is_partitioned(table) {
        allowed.extend(graph.with_parts(graph.with_descendants(table).into_iter().filter(|id| *id != table)));
        allowed.extend(all.values().filter(|it| it.object.attached_to() == Some(table)).map(|it| it.object.id));
    }
    if let Goal::Admit { .. } = goal {
        let family = graph.with_ancestors(table).into_iter().chain(graph.with_descendants(table));
        let family: BTreeSet<_> = family.chain(predecessors(all, rules, table)).collect();
        // The bounds of its siblings limit a default partition.
        let is_near = |link: &Object| [link.parent, link.attached_to()].iter().flatten().any(|it| family.contains(it));
        let links = all.values().filter(|it| it.has_other_bound() && is_near(&it.object)).map(|it| it.object.id);
        let limits = graph.with_parts(family.clone()).into_iter().filter(|id| id.kind.is_constraint()).chain(links);
        allowed.extend(closure(limits, |id| {
            graph.needs(id).into_iter().filter(|it| it.kind == Kind::Function).chain(graph.may_call(id)).collect()
        }));
    } else if !creates {
        allowed.remove(&table);
    }
    let is_seed = |id: &Id| is_open(id, true) && (creates || id.kind != Kind::Column || graph.root(*id) != table);
    (allowed.iter().copied().filter(is_seed).collect(), Some(allowed))
}

/// The dropped tables that had this published table's name. It takes over their table on the subscriber.
fn predecessors(all: &Entries, rules: &Rules, table: Id) -> Vec<Id> {
    let name = rules.table(table).map(|table| (&table.schema, &table.name));
    let tables = all.range(Id::of(Kind::Table, 0)..Id::of(Kind::Column, 0));
    let dropped = tables.filter(|(_, it)| !it.is_published() && name == Some((&it.base().schema, &it.base().name)));
    dropped.map(|(id, _)| *id).collect()
}

/// The seeds, what may have to make way for them, and what any of those need. A large schema is mostly none of that.
pub(super) fn working_set(all: &Entries, graph: &Graph<'_>, seeds: BTreeSet<Id>) -> BTreeSet<Id> {
    let mut seeds: BTreeSet<_> = seeds.into_iter().map(|id| graph.root(id)).collect();
    let is_replaced =
        |id: &&Id| all.get(id).is_some_and(|it| it.object.is_immutable() && it.base().sql != it.object.sql);
    seeds.extend(Vec::from_iter(seeds.iter().filter(is_replaced).flat_map(|id| graph.with_callers(*id))));
    // An object that has the name of a seed may have to give that name up.
    let named = graph.with_parts(seeds.clone()).into_iter().filter(|id| id.kind.has_schema_wide_name());
    let names: BTreeSet<_> = named.filter_map(|id| graph.object(id).map(|it| (&it.schema, &it.name))).collect();
    let holders = all
        .iter()
        .filter(|(id, it)| id.kind.has_schema_wide_name() && names.contains(&(&it.base().schema, &it.base().name)));
    seeds.extend(holders.map(|(id, _)| graph.root(*id)));
    let near = graph.with_parts(closure(seeds.iter().copied(), |id| match id.kind {
        Kind::Schema | Kind::Extension => Vec::new(),
        Kind::Table if !seeds.contains(&id) => Vec::new(),
        _ => graph.with_parts([id]).into_iter().flat_map(|it| graph.needed_by(it)).map(|it| graph.root(it)).collect(),
    }));
    let needed: BTreeSet<_> = near.iter().flat_map(|id| graph.needs(*id)).map(|id| graph.root(id)).collect();
    // Former parents count too. Without one, the link to it would not be found, and would pass for undone.
    let parents = |id| graph.parts(id).into_iter().filter_map(|part| all.get(&part)?.object.attached_to()).collect();
    let ancestors = closure(needed, parents);
    let mut set = graph.with_parts(near.iter().copied().chain(ancestors));
    // A foreign key that refers to a parent may have to make way for a partition that leaves.
    if set.iter().any(|id| all.get(id).is_some_and(Entry::has_other_bound)) {
        let of_parents = set.iter().filter(|id| graph.is_partitioned(graph.root(**id)));
        let keys = of_parents.flat_map(|id| graph.needed_by(*id)).filter(|id| id.kind == Kind::ForeignKey);
        set.extend(graph.with_parts(Vec::from_iter(keys.map(|key| graph.root(key)))));
    }
    set
}
