//! Which skipped changes can be tried again.
//!
//! An old change must not undo a newer one. So a row's skipped changes are replayed only together, and only if they leave
//! the row as the log does at the subscription's position. That fails to hold as soon as a later change to the row has been
//! applied with another outcome. Rows that no key tells apart need no such care, as changes to a multiset commute.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde_json::Value as Json;
use walrace_event::{Body, Event, Identity, Lsn, Op, Row, Sequence, Table, TableId, Timestamp, Value};

use crate::edit::{Edit, SKIPPED_BY_ORDER, Stamp};
use crate::feed::{Binding, Feed};
use crate::planner::{Net, Step};
use crate::target::TargetName;

const TRIED_AGAIN: &str = "; when tried again: ";
const ALTERED: &str = "its table has been altered or truncated since";

/// A skipped change as the subscriber has it.
#[derive(Clone, Debug, Default)]
pub struct Recorded {
    pub id: i64,
    /// The rows that continue it, if it was too large for one.
    pub continued_in: Vec<i64>,
    pub lsn: Lsn,
    /// In the subscriber's own form.
    pub commit_time: String,
    pub table: TargetName,
    pub op: String,
    pub before: Option<Json>,
    pub after: Option<Json>,
    pub reason: String,
}

/// Takes the skipped changes in their order, and then the log from the first of them to the subscription's position.
#[derive(Default)]
pub struct Replay {
    changes: Vec<Change>,
    /// The feeds that write to each target that has a skipped change, by their source.
    bindings: HashMap<TableId, Binding>,
    wanted: Rows,
    logged: Rows,
    /// What the transaction that is being read does to the wanted rows.
    open: Vec<(Arc<Feed>, Edit)>,
    /// The last commit at which each target was changed in a way that the rows do not show.
    altered: BTreeMap<TargetName, Lsn>,
    /// Of the first whole transaction that was read.
    since: Option<Lsn>,
}

/// Changes that concern the same rows, and so succeed or fail together.
#[derive(Default)]
pub struct Group {
    /// Their places among the changes that were added.
    pub members: Vec<usize>,
    pub obstacle: Option<&'static str>,
}

struct Change {
    lsn: Lsn,
    edits: Vec<(Arc<Feed>, Edit)>,
}

type RowKey = (TargetName, Row);

/// `None` for a row that has gone.
#[derive(Default)]
struct Rows(HashMap<RowKey, Option<Row>>);

impl Recorded {
    pub fn has_publishers_rows(&self) -> bool {
        self.reason.starts_with(SKIPPED_BY_ORDER)
    }

    /// Its reason, followed by that of the last attempt alone.
    pub fn reason_after(&self, failure: &str) -> String {
        format!("{}{TRIED_AGAIN}{failure}", self.reason.split(TRIED_AGAIN).next().unwrap_or_default())
    }

    /// `None` if it is no change to a row with these columns.
    fn edit(&self, table: &Table) -> Option<Edit> {
        let op = Op::ALL.into_iter().find(|op| op.name() == self.op)?;
        let row = |object: &Option<Json>, lacking: Value| {
            let Some(object) = object else { return Some(Row::new()) };
            let object =
                object.as_object().filter(|it| it.keys().all(|key| table.carried().any(|c| c.name == *key)))?;
            let values = table.carried().map(|column| match object.get(&column.name) {
                None => Some(lacking.clone()),
                Some(Json::Null) => Some(Value::Null),
                Some(text) => column.encoding.parse(text.as_str()?.to_owned().into()).ok(),
            });
            values.collect::<Option<Row>>()
        };
        let (old, new) = (row(&self.before, Value::Absent)?, row(&self.after, Value::Unchanged)?);
        let has_identity =
            !old.is_empty() && table.carried().zip(&old).all(|(column, old)| !column.key || old.is_known());
        let is_whole = match op {
            Op::Insert => !new.is_empty() && new.iter().all(Value::is_known),
            Op::Update => has_identity && !new.is_empty(),
            Op::Delete => has_identity,
        };
        is_whole.then_some(Edit { op, old, new, record: Sequence(0) })
    }
}

impl Replay {
    /// Call for every table that feeds a target with a skipped change.
    pub fn watch(&mut self, table: TableId, binding: Binding) {
        self.bindings.insert(table, binding);
    }

    /// `feeds` are those that it was meant for. Fails with the reason if it cannot be replayed.
    pub fn add(&mut self, recorded: &Recorded, feeds: &[Arc<Feed>]) -> Result<(), String> {
        let mut edits = Vec::new();
        for feed in feeds {
            let unfit = || "it is no change to a row of the table as that is now".to_owned();
            let edit = match recorded.has_publishers_rows() {
                true => feed.map(recorded.edit(&feed.source).ok_or_else(unfit)?).map_err(|it| it.cause.clone())?,
                false => Some(recorded.edit(&feed.table).ok_or_else(unfit)?),
            };
            edits.extend(edit.map(|edit| (feed.clone(), edit)));
        }
        edits.iter().for_each(|(feed, edit)| self.wanted.apply(feed, edit));
        self.changes.push(Change { lsn: recorded.lsn, edits });
        Ok(())
    }

    /// The LSN from which the log has to be read.
    pub fn first_lsn(&self) -> Option<Lsn> {
        self.changes.iter().map(|change| change.lsn).min()
    }

    /// Forgets what was read, after a gap.
    pub fn start_again(&mut self) {
        (self.since, self.open, self.logged) = Default::default();
    }

    pub fn read(&mut self, Event { header, body }: &Event) {
        if header.first {
            self.since.get_or_insert(header.lsn);
        }
        match body {
            Body::Change(change) => {
                for feed in self.bindings.get(&change.table).cloned().iter().flat_map(|binding| binding.iter()) {
                    let edit = change.rows(&feed.source).ok().map(|rows| feed.map(Edit::new(rows, header.sequence)));
                    match edit {
                        Some(Ok(edit)) => {
                            let is_wanted = |edit: &Edit| keys(feed, edit).any(|key| self.wanted.0.contains_key(&key));
                            self.open.extend(edit.filter(is_wanted).map(|edit| (feed.clone(), edit)));
                        }
                        _ => self.note_alteration(change.table, header.lsn),
                    }
                }
            }
            Body::Truncate { tables, .. } => tables.iter().for_each(|table| self.note_alteration(table.id, header.lsn)),
            Body::Removed(table) | Body::Doubt { table, .. } => self.note_alteration(table.id, header.lsn),
            // A change of the same transaction that came before it does not decode, or has other values now.
            Body::Definition(table) => self.note_alteration(table.id, Lsn(header.lsn.0.saturating_sub(1))),
            Body::Abandon => self.open.clear(),
            _ => {}
        }
        if header.last {
            self.open.drain(..).for_each(|(feed, edit)| self.logged.apply(&feed, &edit));
        }
    }

    /// Call once the log is read.
    pub fn groups(&self) -> Vec<Group> {
        let mut touching: HashMap<RowKey, Vec<usize>> = HashMap::default();
        for (at, change) in self.changes.iter().enumerate() {
            change.keys().for_each(|key| touching.entry(key).or_default().push(at));
        }
        let (mut placed, mut groups) = (HashSet::default(), Vec::new());
        for first in 0..self.changes.len() {
            let (mut group, mut found) = (Group::default(), vec![first]);
            while let Some(at) = found.pop() {
                if placed.insert(at) {
                    group.members.push(at);
                    group.obstacle = group.obstacle.or(self.obstacle(&self.changes[at]));
                    found.extend(self.changes[at].keys().filter_map(|key| touching.remove(&key)).flatten());
                }
            }
            groups.extend(Some(group).filter(|group| !group.members.is_empty()));
        }
        groups
    }

    /// For the changes at these places, in the order in which they were skipped.
    pub fn steps(&self, mut members: Vec<usize>, now: Timestamp) -> Vec<Step> {
        members.sort_unstable();
        let step = |lsn, (feed, edit): (Arc<Feed>, Edit)| {
            if feed.is_ordered() {
                return Step::Ordered { feed, edit, stamp: Stamp::of_snapshot(lsn, now), row: None };
            }
            let mut net = Net::default();
            net.push(edit);
            Step::Net(feed, net)
        };
        let changes = members.into_iter().map(|at| &self.changes[at]);
        changes.flat_map(|change| change.edits.iter().map(|it| step(change.lsn, it.clone()))).collect()
    }

    fn obstacle(&self, change: &Change) -> Option<&'static str> {
        let is_overtaken = |(feed, edit): &(Arc<Feed>, Edit)| {
            has_key(feed) && keys(feed, edit).any(|key| !self.wanted.agrees(&self.logged, &key))
        };
        let is_altered = |feed: &Feed| self.altered.get(&feed.target.name).is_some_and(|lsn| *lsn >= change.lsn);
        match () {
            _ if self.since.is_none_or(|since| since > change.lsn) => {
                Some("the log no longer shows what came after it")
            }
            _ if change.edits.iter().any(|(feed, _)| is_altered(feed)) => Some(ALTERED),
            _ if change.edits.iter().any(is_overtaken) => Some("it would undo a later change to its row"),
            _ => None,
        }
    }

    fn note_alteration(&mut self, table: TableId, lsn: Lsn) {
        for feed in self.bindings.get(&table).iter().flat_map(|binding| binding.iter()) {
            let last = self.altered.entry(feed.target.name.clone()).or_default();
            *last = lsn.max(*last);
        }
    }
}

impl Change {
    fn keys(&self) -> impl Iterator<Item = RowKey> {
        self.edits.iter().flat_map(|(feed, edit)| keys(feed, edit))
    }
}

impl Rows {
    fn apply(&mut self, feed: &Feed, edit: &Edit) {
        let earlier = key(feed, &edit.old).and_then(|key| self.0.insert(key, None)).flatten();
        let mut new = edit.new.clone();
        for (value, earlier) in new.iter_mut().zip(earlier.unwrap_or_default()).filter(|it| !it.0.is_known()) {
            *value = earlier;
        }
        self.0.extend(key(feed, &edit.new).map(|key| (key, Some(new))));
    }

    /// Whether `other` has every value of the row that these rows know.
    fn agrees(&self, other: &Self, key: &RowKey) -> bool {
        match (self.0.get(key), other.0.get(key)) {
            (Some(Some(ours)), Some(Some(theirs))) => {
                ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| !a.is_known() || a == b)
            }
            (ours, theirs) => ours == theirs,
        }
    }
}

/// What statements do with a row is not known, so its publisher's key counts.
fn has_key(feed: &Feed) -> bool {
    feed.key().is_some() || feed.table.identity == Identity::Key || feed.has_statements() && !feed.identity.is_empty()
}

fn key(feed: &Feed, row: &Row) -> Option<RowKey> {
    let columns: Vec<_> = feed.key().map_or(feed.identity.clone(), |key| key.columns.iter().map(|it| it.0).collect());
    let values = columns.iter().map(|at| row.get(*at).cloned()).collect::<Option<Row>>()?;
    (!values.is_empty()).then(|| (feed.target.name.clone(), values))
}

fn keys(feed: &Feed, edit: &Edit) -> impl Iterator<Item = RowKey> {
    [key(feed, &edit.old), key(feed, &edit.new)].into_iter().flatten()
}
