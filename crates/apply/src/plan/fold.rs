//! Folding one table's changes to their net effect on each row.
//!
//! A row is followed by its replica identity. Under FULL that is its whole value and never a key, because two rows
//! share a deferrable key for a moment; and equal rows are interchangeable, so any one of them will do.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use walrace_event::{Identity, Op, Operations, Row, Value};

use super::{Edit, Net};
use crate::feed::Feed;

pub(super) struct Fold {
    feed: Arc<Feed>,
    slots: Vec<Slot>,
    /// The newest slot whose row now has this identity.
    current: HashMap<Key, usize>,
    /// Slots from here on are inserts that `current` lacks: a batch of nothing but inserts needs no look-ups.
    indexed: usize,
    /// Kept only if the publication omits an operation.
    seen: Option<Seen>,
}

struct Slot {
    /// `None` for a row that was inserted and deleted again.
    edit: Option<Edit>,
    /// An older slot whose row has the same identity.
    twin: Option<usize>,
}

/// The keys by which the subscriber will look for the rows of this fold.
#[derive(Default)]
struct Seen {
    before: HashSet<Key>,
    ever: HashSet<Key>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    One(Value),
    Many(Vec<Value>),
}

impl Fold {
    pub(super) fn new(feed: Arc<Feed>) -> Self {
        let seen =
            (feed.operations != Operations::ALL && feed.source.identity != Identity::Nothing).then(Seen::default);
        Self { feed, slots: Vec::new(), current: HashMap::default(), indexed: 0, seen }
    }

    /// False if the edit makes sense only after an operation that was not published, such as a second insert of one
    /// key. Then this fold has to be written first.
    pub(super) fn accepts(&mut self, edit: &Edit) -> bool {
        if self.seen.is_some() && edit.op != Op::Insert {
            self.index();
        }
        let Some(seen) = &self.seen else { return true };
        let followed = || self.current.contains_key(&self.identity(&edit.old));
        match edit.op {
            Op::Insert => !seen.ever.contains(&self.locator(&edit.new)),
            Op::Delete => followed() || !seen.ever.contains(&self.locator(&edit.old)),
            Op::Update => {
                let (old, new) = (self.identity(&edit.old), self.identity(&edit.new));
                let lands_on_another =
                    self.feed.source.identity == Identity::Key && old != new && self.current.contains_key(&new);
                !lands_on_another && (followed() || !seen.before.contains(&self.locator(&edit.old)))
            }
        }
    }

    /// Returns the place of the edit's row among the rows of the fold.
    pub(super) fn add(&mut self, edit: Edit) -> usize {
        let earlier = match edit.op {
            Op::Insert => None,
            Op::Update | Op::Delete => self.unlink(&edit.old),
        };
        self.note(&edit, earlier.is_none());
        let Some(at) = earlier else {
            let op = edit.op;
            self.slots.push(Slot { edit: Some(edit), twin: None });
            if op != Op::Insert {
                self.index();
            }
            return self.slots.len() - 1;
        };
        let first = self.slots[at].edit.take().expect("a row that is followed has an edit");
        self.slots[at].edit = merge(first, edit);
        self.link(at);
        at
    }

    pub(super) fn finish(self) -> (Arc<Feed>, Net) {
        let mut net = Net::default();
        self.slots.into_iter().filter_map(|slot| slot.edit).for_each(|edit| net.push(edit));
        (self.feed, net)
    }

    fn index(&mut self) {
        (self.indexed..self.slots.len()).for_each(|at| self.link(at));
        self.indexed = self.slots.len();
    }

    fn link(&mut self, at: usize) {
        if let Some(edit) = self.slots[at].edit.as_ref().filter(|edit| edit.op != Op::Delete) {
            let key = self.identity(&edit.new);
            self.slots[at].twin = self.current.insert(key, at);
        }
    }

    fn unlink(&mut self, old: &Row) -> Option<usize> {
        self.index();
        let (key, at) = self.current.remove_entry(&self.identity(old))?;
        if let Some(twin) = self.slots[at].twin.take() {
            self.current.insert(key, twin);
        }
        Some(at)
    }

    fn note(&mut self, edit: &Edit, is_first: bool) {
        let Some(mut seen) = self.seen.take() else { return };
        if edit.op != Op::Insert && is_first {
            seen.before.insert(self.locator(&edit.old));
            seen.ever.insert(self.locator(&edit.old));
        }
        if edit.op != Op::Delete {
            seen.ever.insert(self.locator(&edit.new));
        }
        self.seen = Some(seen);
    }

    fn identity(&self, row: &Row) -> Key {
        match self.feed.identity[..] {
            [only] => Key::One(row[only].clone()),
            _ => Key::Many(self.feed.identity.iter().map(|&at| row[at].clone()).collect()),
        }
    }

    fn locator(&self, row: &Row) -> Key {
        match self.feed.key() {
            Some(key) => Key::Many(key.columns.iter().map(|column| row[column.0].clone()).collect()),
            None => self.identity(row),
        }
    }
}

fn merge(first: Edit, mut second: Edit) -> Option<Edit> {
    // Column by column: the later edit may say "unchanged" of a value that only the earlier one has.
    for (later, earlier) in second.new.iter_mut().zip(first.new) {
        if *later == Value::Unchanged {
            *later = earlier;
        }
    }
    match (first.op, second.op) {
        (Op::Insert, Op::Delete) => None,
        (Op::Insert, _) => Some(Edit { op: Op::Insert, old: first.old, ..second }),
        _ => Some(Edit { old: first.old, ..second }),
    }
}
