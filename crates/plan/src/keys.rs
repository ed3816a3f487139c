//! Tables that share a topic must not share a key: one's tombstone would remove the other's row.

use foldhash::HashMap;
use walrace_event::{Problem, TableId, Value};

use crate::mapped::MappedTable;

/// Where a mapped table's keys go, and what they look like.
pub struct KeySpace {
    pub topic: String,
    /// Keys of different shapes are never equal.
    pub shape: String,
    /// The key's places in a mapped row.
    pub places: Vec<usize>,
}

struct Keys<'a> {
    mapped: &'a MappedTable,
    /// For each of the key's columns, the value that it always has.
    constants: Vec<Option<Value>>,
    /// The topmost partitioned table whose primary key this is.
    root: Option<TableId>,
}

/// A problem for each table whose keys could be those of one that comes earlier.
pub fn collisions<'a>(tables: impl Iterator<Item = (&'a MappedTable, KeySpace)>) -> Vec<(TableId, Problem)> {
    let (mut spaces, mut found) = (HashMap::<_, Vec<Keys<'_>>>::default(), Vec::new());
    for (mapped, KeySpace { topic, shape, places }) in tables {
        let root = mapped.source.facts.ancestors.iter().rfind(|it| it.keyed && mapped.projection.has_unique_key);
        let constants = places.iter().map(|at| mapped.projection.constant(*at)).collect();
        let keys = Keys { mapped, constants, root: root.map(|root| root.id) };
        let others = spaces.entry((topic.clone(), shape)).or_default();
        match others.iter().find(|other| other.may_equal(&keys)) {
            Some(other) => found.push((mapped.id.table, collision(mapped, other.mapped, &topic))),
            None => others.push(keys),
        }
    }
    found
}

impl Keys<'_> {
    fn may_equal(&self, other: &Self) -> bool {
        let differ = |pair: (&Option<Value>, &Option<Value>)| matches!(pair, (Some(a), Some(b)) if a != b);
        self.mapped.id.table != other.mapped.id.table
            && (self.root.is_none() || self.root != other.root)
            && !self.constants.iter().zip(&other.constants).any(differ)
    }
}

fn collision(ours: &MappedTable, theirs: &MappedTable, topic: &str) -> Problem {
    Problem::setup(
        format!("{} and {} share topic {topic}, and their keys could collide", ours.source, theirs.source),
        "in a mapping, add a column of source_schema() or source_table() to their `key`; or, if no key is ever in both, \
         set disjoint_keys = true",
    )
}
