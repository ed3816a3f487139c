//! One pass at bringing a subscriber's schema into step.
//!
//! The driver reads the subscriber, asks for steps, runs them and reports on each, until there are no more. Every step
//! is worked out from what the subscriber has at that moment, so a pass that a crash cuts short can simply be run
//! again.

mod clearing;
mod matching;
mod reach;
mod steps;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};

pub use self::clearing::{ColumnChange, Way};
use self::matching::Matches;
use self::reach::{seeds, working_set};
use crate::catalog::{Catalog, root};
use crate::rules::Graph;
use crate::{Changes, Entries, Entry, Id, Kind, Object, Rules, Schema, Standing};

/// A step that has failed is tried once more, when the others have been run.
const MOST_ATTEMPTS: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// All that is new or has changed. A `thorough` pass also tries again what could not be done before.
    Everything { thorough: bool },
    /// Only to learn what the subscriber has, before anything alters it.
    Look,
    /// What the columns of the published table with this OID need. With `create`, also the table.
    Prerequisites { table: u32, create: bool },
    /// As `Prerequisites`, and to drop the table's constraints that the publisher has dropped.
    Admit { table: u32, refused: Refused },
    /// To free the name of this table from a dropped one that cannot take its rows.
    Vacate { table: u32 },
    /// To clear the way for altering the columns of this table, or of its ancestors.
    Alter { table: u32 },
}

/// The kind of constraint that refused a row. A constraint that the publisher dropped and made again is dropped on the
/// subscriber only if it is of that kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refused {
    Nothing,
    ByKey,
    ByCheck,
}

pub struct Pass<'a> {
    rules: &'a Rules,
    goal: Goal,
    version: u32,
    /// The objects that the pass may have to change or find, each with all its parts.
    entries: Entries,
    changed: BTreeSet<Id>,
    wanted: BTreeSet<Id>,
    /// What the goal allows the pass to change. `None` allows all.
    allowed: Option<BTreeSet<Id>>,
    /// For each table, the published ones whose rows it holds or shows.
    members: HashMap<Id, Vec<Id>>,
    attempts: HashMap<(Id, Action), u8>,
    has_looked: bool,
    is_retrying: bool,
    /// The subjects of steps that failed, and that are tried again with more cleared out of their way.
    needs_clearing: BTreeSet<Id>,
    /// The objects that the pass has created or altered. They count as equal, however the subscriber prints them.
    defined: BTreeSet<Id>,
    /// The matches from before the first alteration. Columns may be renamed after that, and would not be found again.
    first_matches: Option<Matches>,
}

/// Statements that succeed or fail together.
#[derive(Debug)]
pub struct Step {
    pub label: String,
    pub statements: Vec<String>,
    /// For a plain index, a way to build it that blocks no writer.
    pub concurrently: Option<ConcurrentIndex>,
    subject: Id,
    action: Action,
    /// The entries whose objects the step drops along the way, and which must be made again.
    casualties: Vec<Id>,
    /// The entries whose objects the step gives another text, and which must be compared again.
    reworded: Vec<Id>,
    /// The schema and name that it gives the subject.
    new_name: Option<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct ConcurrentIndex {
    /// As the publisher has it.
    pub built: Object,
    /// Of the subscriber's table.
    pub schema: String,
    pub table: String,
    pub sql: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Action {
    Drop,
    MoveAside,
    Rename,
    Reorder,
    Create,
    Alter,
    Comment,
    Owner,
    Grant,
}

impl<'a> Pass<'a> {
    /// `version` is the subscriber's.
    pub fn of(all: &Entries, rules: &'a Rules, goal: Goal, version: u32) -> Self {
        let graph = Graph::new(all);
        let wanted = rules.wanted(&graph);
        let (seeds, allowed) = seeds(all, &graph, rules, &wanted, goal);
        let known = |id| Some((id, all.get(&id)?.clone()));
        let entries: Entries = working_set(all, &graph, seeds).into_iter().filter_map(known).collect();
        let tables = entries.keys().filter(|id| id.kind == Kind::Table);
        let members = tables.map(|table| (*table, rules.members(&graph, *table))).collect();
        let (changed, attempts, has_looked, is_retrying, needs_clearing, defined, first_matches) = Default::default();
        Self {
            rules,
            goal,
            version,
            entries,
            changed,
            wanted,
            allowed,
            members,
            attempts,
            has_looked,
            is_retrying,
            needs_clearing,
            defined,
            first_matches,
        }
    }

    /// `None` if there is nothing to do.
    pub fn new(all: &Entries, rules: &'a Rules, goal: Goal, version: u32) -> Option<Self> {
        Some(Self::of(all, rules, goal, version)).filter(|pass| !pass.entries.is_empty())
    }

    /// The schema and name of each relation to read from the subscriber.
    pub fn relations(&self) -> Vec<(String, String)> {
        let relations = self.entries.values().filter(|entry| is_relation(entry.object.id.kind));
        let names = relations.flat_map(|entry| {
            let published = self.rules.table(entry.object.id).map(|table| (table.schema.clone(), table.name.clone()));
            [&entry.object, entry.base()].map(|it| (it.schema.clone(), it.name.clone())).into_iter().chain(published)
        });
        BTreeSet::from_iter(names).into_iter().collect()
    }

    /// The next steps, given what the subscriber has now. With none, the pass is over.
    pub fn plan(&mut self, present: &Schema) -> Vec<Step> {
        let catalog = Catalog::new(present);
        let matches = self.examine(&catalog);
        let steps = self.next_steps(&catalog, &matches);
        if steps.is_empty() && !std::mem::replace(&mut self.is_retrying, true) && self.attempts.len() > 1 {
            return self.next_steps(&catalog, &matches);
        }
        steps
    }

    /// Takes the outcome of a step: `None`, or why it failed.
    pub fn report(&mut self, step: Step, failure: Option<String>) {
        let Step { subject, action, .. } = step;
        *self.attempts.entry((subject, action)).or_default() += 1;
        if let Some(failure) = failure {
            if (action == Action::Alter || subject.kind == Kind::Attachment) && self.needs_clearing.insert(subject) {
                self.attempts.remove(&(subject, action));
            }
            return self.set_obstacle(subject, Some(failure));
        }
        for id in step.casualties {
            self.attempts.retain(|attempt, _| attempt.0 != id || id == subject);
            self.note_lost(id);
        }
        for id in step.reworded {
            self.defined.remove(&id);
            if self.entries.get(&id).is_some_and(|entry| entry.standing == Standing::InStep) {
                self.update(id, |entry| entry.standing = Standing::Due);
            }
        }
        if let Some((schema, name)) = step.new_name {
            self.update(subject, |entry| entry.base = Some(Object { schema, name, ..entry.base().clone() }.into()));
        }
        if action == Action::Create {
            let all = self.entries.iter().take_while(|_| subject.kind.has_parts());
            let is_outdated = |entry: &Entry| entry.standing != Standing::Due || entry.base.is_some();
            let parts = all.filter(|(id, entry)| is_outdated(entry) && self.root(**id) == subject);
            parts.map(|(id, _)| *id).chain([subject]).collect::<Vec<_>>().into_iter().for_each(|id| self.note_lost(id));
            self.update(subject, |entry| (entry.is_made, entry.obstacle) = (true, None));
        }
        if matches!(action, Action::Create | Action::Alter) {
            self.defined.insert(subject);
        }
    }

    /// Leaves a step to be done later, by another pass.
    pub fn postpone(&mut self, step: &Step) {
        self.attempts.insert((step.subject, step.action), MOST_ATTEMPTS);
    }

    /// The published tables of which the step makes or drops a partition.
    pub fn roots_of(&self, step: &Step) -> Vec<u32> {
        let is_partition = matches!(step.subject.kind, Kind::Table | Kind::Attachment);
        let is_root = |(id, entry): &(&Id, &Entry)| entry.object.is_partitioned() && self.rules.table(**id).is_some();
        self.entries.iter().take_while(|_| is_partition).filter(is_root).map(|(id, _)| id.oid).collect()
    }

    /// If the step detaches a partition that was fed through a published root: that root, and the partition's schema and name.
    pub fn detached_from_root(&self, step: &Step) -> Option<(u32, String, String)> {
        let link = &self.entries.get(&step.subject).filter(|entry| !entry.is_published())?.object;
        let is_root = |id: &&Id| self.entries.get(id).is_some_and(|entry| entry.object.is_partitioned());
        let root = self.members.get(&link.attached_to()?)?.iter().find(is_root)?;
        let partition = self.entries.get(&link.parent?)?.base();
        Some((root.oid, partition.schema.clone(), partition.name.clone()))
    }

    /// If the step renames a table: its schema and name before, and after.
    pub fn renamed_table(&self, step: &Step) -> Option<[(String, String); 2]> {
        let before = self.entries.get(&step.subject).filter(|_| step.subject.kind == Kind::Table)?.base();
        Some([(before.schema.clone(), before.name.clone()), step.new_name.clone()?])
    }

    pub fn replaces_immutable_function(&self, step: &Step) -> bool {
        step.action == Action::Alter && self.entries.get(&step.subject).is_some_and(|it| it.object.is_immutable())
    }

    /// The published tables that the pass has created.
    pub fn created_tables(&self) -> Vec<u32> {
        self.defined.iter().filter(|id| self.rules.table(**id).is_some()).map(|id| id.oid).collect()
    }

    /// What has changed since the last call. It belongs in the transaction of the steps.
    pub fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changed).into_iter().map(|id| (id, self.entries.get(&id).cloned())).collect()
    }

    fn next_steps(&mut self, catalog: &Catalog<'_>, matches: &Matches) -> Vec<Step> {
        let published = self.entries.iter().filter(|(_, entry)| entry.is_published());
        let published = published.map(|(id, entry)| (*id, entry.object.clone())).collect();
        let mut planner = steps::Planner::new(self, &published, catalog, matches);
        let steps = planner.steps();
        let steps::Verdicts { obstacles, in_step } = planner.verdicts;
        obstacles.into_iter().for_each(|(id, obstacle)| self.set_obstacle(id, obstacle));
        if steps.is_empty() {
            in_step.into_iter().for_each(|id| self.settle(id, &catalog.schema[&matches[&id]]));
        }
        steps
    }

    /// Records that the subscriber's object, `present`, is in step.
    fn settle(&mut self, id: Id, present: &Object) {
        self.update(id, |entry| {
            let (sql, details) = (present.sql.clone(), present.details.clone());
            let is_printed_otherwise = !entry.object.is_like(present) && !entry.object.is_stub();
            entry.base = is_printed_otherwise.then(|| Object { sql, details, ..entry.object.clone() }.into());
            (entry.standing, entry.is_fresh, entry.is_successor, entry.obstacle) =
                (Standing::InStep, false, false, None);
        });
    }

    /// Notes that Walrace has dropped the subscriber's object, or made it anew.
    fn note_lost(&mut self, id: Id) {
        if self.entries.get(&id).is_some_and(Entry::is_published) {
            self.update(id, |entry| {
                (entry.standing, entry.base, entry.is_fresh, entry.is_made) = (Standing::Due, None, true, false);
            });
            self.defined.remove(&id);
        }
    }

    fn set_obstacle(&mut self, id: Id, obstacle: Option<String>) {
        self.update(id, |entry| entry.obstacle = obstacle);
    }

    fn update(&mut self, id: Id, change: impl FnOnce(&mut Entry)) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        let before = entry.clone();
        change(entry);
        if *entry != before {
            self.changed.insert(id);
        }
    }

    fn forget(&mut self, id: Id) {
        self.entries.remove(&id);
        self.changed.insert(id);
    }

    fn root(&self, id: Id) -> Id {
        root(id, |id| self.entries.get(&id).map(|entry| &entry.object))
    }

    fn may_try(&self, id: Id, action: Action) -> bool {
        self.attempts.get(&(id, action)).copied().unwrap_or(0) < if self.is_retrying { MOST_ATTEMPTS } else { 1 }
    }
}

fn is_relation(kind: Kind) -> bool {
    matches!(kind, Kind::Table | Kind::View | Kind::MaterializedView | Kind::Sequence)
}

impl Kind {
    fn has_parts(self) -> bool {
        is_relation(self) || matches!(self, Self::Domain | Self::Composite)
    }

    /// Whether it is a relation or a type, whose name no other of these in its schema may have.
    fn has_schema_wide_name(self) -> bool {
        self.has_parts() || matches!(self, Self::Index | Self::Key | Self::Identity | Self::Enum | Self::Range)
    }

    /// Whether an object of this kind may refuse a row that apply writes.
    fn is_constraint(self) -> bool {
        matches!(self, Self::NotNull | Self::Check | Self::Key | Self::Index)
    }
}

impl Object {
    /// Whether only the object's name is known, because it is code and the scope is `Tables`.
    fn is_stub(&self) -> bool {
        self.code.is_some() && self.sql.is_empty() && self.details.is_empty()
    }
}
