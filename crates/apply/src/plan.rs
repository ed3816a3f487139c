//! The batch planner: changes in, steps out. No I/O.
//!
//! Running the steps leaves the subscriber as replaying the changes one by one would. In net mode a table's changes
//! are folded to one edit for each row, and then mapped: two rows that a mapping makes equal are still two.
//! A truncate or an ordered change is a barrier, before which all folds end.

mod fold;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use foldhash::HashMap;
use walrace_event::{Header, Lsn, Op, Row, RowChange, Sequence, Timestamp};

pub(crate) use self::fold::Fold;
use crate::Error;
use crate::feed::{Feed, FeedId};

/// What happens to one row. `old` is empty for an insert, and `new` for a delete.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Edit {
    pub(crate) op: Op,
    pub(crate) old: Row,
    pub(crate) new: Row,
    /// The last record of the log that went into it.
    pub(crate) record: Sequence,
}

#[derive(Debug)]
pub(crate) enum Step {
    Net(Arc<Feed>, Net),
    Truncate(Vec<Arc<Feed>>, Stamp),
    /// An ordered table's updates within one transaction follow, and these are their net effects, row by row. The ones
    /// that turn out to be bounded updates are applied together, in place of the last of them.
    Run(Arc<Feed>, Vec<Edit>),
    /// `row` is its row's place in the table's current run, if it has one.
    Ordered {
        feed: Arc<Feed>,
        edit: Edit,
        stamp: Stamp,
        row: Option<usize>,
    },
}

/// A change's source transaction, and its number in the log.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stamp {
    pub(crate) lsn: Lsn,
    pub(crate) commit_time: Timestamp,
    pub(crate) xid: u32,
    pub(crate) record: Sequence,
}

/// Every old row is one from before the step, and no row appears twice.
#[derive(Debug, Default)]
pub(crate) struct Net {
    pub(crate) deletes: Vec<Edit>,
    pub(crate) updates: Vec<Edit>,
    pub(crate) inserts: Vec<Edit>,
}

#[derive(Default)]
pub(crate) struct Planner {
    /// Treat ordered tables like the others, unless they have statements.
    fold_all: bool,
    steps: Vec<Step>,
    /// In the order in which the tables first changed, so that the same changes always give the same steps.
    folds: Vec<Fold>,
    fold_of: HashMap<FeedId, usize>,
    runs: HashMap<FeedId, Run>,
}

struct Run {
    step: usize,
    transaction: Lsn,
    fold: Fold,
}

impl Planner {
    pub(crate) fn new(fold_all: bool) -> Self {
        Self { fold_all, ..Self::default() }
    }

    /// Takes an edit of the source's rows.
    pub(crate) fn change(&mut self, feed: &Arc<Feed>, header: &Header, edit: Edit) -> Result<(), Error> {
        if feed.is_ordered() && (!self.fold_all || feed.has_statements()) {
            let Some(edit) = feed.map(edit)? else { return Ok(()) };
            self.end_folds()?;
            let row = self.add_to_run(feed, header.lsn, &edit);
            self.steps.push(Step::Ordered { feed: feed.clone(), edit, stamp: header.into(), row });
            return Ok(());
        }
        if feed.skips(edit.op) {
            return Ok(());
        }
        if feed.shared && self.fold_of.get(&feed.id).is_some_and(|at| !self.folds[*at].accepts(&edit)) {
            self.end_folds()?;
        }
        let at = *self.fold_of.entry(feed.id).or_insert_with(|| {
            self.folds.push(Fold::of_source(feed.clone()));
            self.folds.len() - 1
        });
        if !self.folds[at].accepts(&edit) {
            let (feed, net) = net_effect(std::mem::replace(&mut self.folds[at], Fold::of_source(feed.clone())))?;
            self.steps.push(Step::Net(feed, net));
        }
        self.folds[at].add(edit);
        Ok(())
    }

    pub(crate) fn truncate(&mut self, feeds: Vec<Arc<Feed>>, header: &Header) -> Result<(), Error> {
        self.end_folds()?;
        feeds.iter().for_each(|feed| self.end_run(feed.id));
        self.steps.push(Step::Truncate(feeds, header.into()));
        Ok(())
    }

    /// Returns the steps so far, and starts afresh.
    pub(crate) fn finish(&mut self) -> Result<Vec<Step>, Error> {
        self.end_folds()?;
        self.runs.keys().copied().collect::<Vec<_>>().into_iter().for_each(|feed| self.end_run(feed));
        Ok(std::mem::take(&mut self.steps))
    }

    fn end_folds(&mut self) -> Result<(), Error> {
        self.fold_of.clear();
        // A row may have moved between two sources of one target, so all of them free their keys before any takes one.
        let (mut updates, mut inserts) = (Vec::new(), Vec::new());
        for fold in self.folds.drain(..) {
            let (feed, mut net) = net_effect(fold)?;
            if feed.shared {
                updates
                    .push(Step::Net(feed.clone(), Net { updates: std::mem::take(&mut net.updates), ..Net::default() }));
                inserts
                    .push(Step::Net(feed.clone(), Net { inserts: std::mem::take(&mut net.inserts), ..Net::default() }));
            }
            self.steps.push(Step::Net(feed, net));
        }
        self.steps.extend(updates.into_iter().chain(inserts));
        Ok(())
    }

    fn add_to_run(&mut self, feed: &Arc<Feed>, transaction: Lsn, edit: &Edit) -> Option<usize> {
        let continues = |run: &mut Run| run.transaction == transaction && run.fold.accepts(edit);
        if edit.op != Op::Update || !self.runs.get_mut(&feed.id).is_some_and(continues) {
            self.end_run(feed.id);
        }
        if edit.op != Op::Update || !feed.has_bounded_updates() {
            return None;
        }
        let run = self.runs.entry(feed.id).or_insert_with(|| {
            self.steps.push(Step::Run(feed.clone(), Vec::new()));
            Run { step: self.steps.len() - 1, transaction, fold: Fold::of_mapped(feed.clone()) }
        });
        Some(run.fold.add(edit.clone()))
    }

    fn end_run(&mut self, feed: FeedId) {
        if let Some(run) = self.runs.remove(&feed) {
            let (feed, updates) = run.fold.finish();
            self.steps[run.step] = Step::Run(feed, updates.collect());
        }
    }
}

fn net_effect(fold: Fold) -> Result<(Arc<Feed>, Net), Error> {
    let ((feed, edits), mut net) = (fold.finish(), Net::default());
    for edit in edits {
        feed.map(edit)?.into_iter().for_each(|edit| net.push(edit));
    }
    Ok((feed, net))
}

impl From<&Header> for Stamp {
    fn from(header: &Header) -> Self {
        Self { lsn: header.lsn, commit_time: header.commit_time, xid: header.xid, record: header.sequence }
    }
}

impl Edit {
    pub(crate) fn new(change: RowChange, record: Sequence) -> Self {
        let op = change.op();
        match change {
            RowChange::Insert { new } => Self { op, old: Row::new(), new, record },
            RowChange::Update { old, new } => Self { op, old, new, record },
            RowChange::Delete { old } => Self { op, old, new: Row::new(), record },
        }
    }
}

impl Net {
    pub(crate) fn push(&mut self, edit: Edit) {
        match edit.op {
            Op::Insert => self.inserts.push(edit),
            Op::Update => self.updates.push(edit),
            Op::Delete => self.deletes.push(edit),
        }
    }
}
