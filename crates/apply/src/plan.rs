//! The batch planner: changes in, steps out. No I/O.
//!
//! Running the steps leaves the subscriber as replaying the changes one by one would. In net mode a table's changes
//! are folded to one edit for each row. A truncate or an ordered change is a barrier, before which all folds end.

mod fold;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use foldhash::HashMap;
use walrace_event::{Lsn, Op, Row, RowChange, Sequence, TableId};

use self::fold::Fold;
use crate::feed::Feed;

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
    Truncate(Vec<Arc<Feed>>),
    /// An ordered table's updates within one transaction follow, and these are their net effects, row by row. The ones
    /// that turn out to be bounded updates are applied together, in place of the last of them.
    Run(Arc<Feed>, Vec<Edit>),
    /// With its row's place in the table's current run, if it has one.
    Ordered(Arc<Feed>, Edit, Option<usize>),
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
    /// Treat ordered tables like the others.
    fold_all: bool,
    steps: Vec<Step>,
    /// In the order in which the tables first changed, so that the same changes always give the same steps.
    folds: Vec<Fold>,
    fold_of: HashMap<TableId, usize>,
    runs: HashMap<TableId, Run>,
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

    pub(crate) fn change(&mut self, feed: &Arc<Feed>, transaction: Lsn, edit: Edit) {
        if feed.target.triggered && !self.fold_all {
            self.end_folds();
            let row = self.add_to_run(feed, transaction, &edit);
            self.steps.push(Step::Ordered(feed.clone(), edit, row));
            return;
        }
        let at = *self.fold_of.entry(feed.id()).or_insert_with(|| {
            self.folds.push(Fold::new(feed.clone()));
            self.folds.len() - 1
        });
        if !self.folds[at].accepts(&edit) {
            let ended = std::mem::replace(&mut self.folds[at], Fold::new(feed.clone()));
            self.steps.push(Step::Net(feed.clone(), ended.finish().1));
        }
        self.folds[at].add(edit);
    }

    pub(crate) fn truncate(&mut self, feeds: Vec<Arc<Feed>>) {
        self.end_folds();
        feeds.iter().for_each(|feed| self.end_run(feed.id()));
        self.steps.push(Step::Truncate(feeds));
    }

    /// Returns the steps so far, and starts afresh.
    pub(crate) fn finish(&mut self) -> Vec<Step> {
        self.end_folds();
        self.runs.keys().copied().collect::<Vec<_>>().into_iter().for_each(|table| self.end_run(table));
        std::mem::take(&mut self.steps)
    }

    fn end_folds(&mut self) {
        self.fold_of.clear();
        self.steps.extend(self.folds.drain(..).map(Fold::finish).map(|(feed, net)| Step::Net(feed, net)));
    }

    fn add_to_run(&mut self, feed: &Arc<Feed>, transaction: Lsn, edit: &Edit) -> Option<usize> {
        let continues = |run: &mut Run| run.transaction == transaction && run.fold.accepts(edit);
        if edit.op != Op::Update || !self.runs.get_mut(&feed.id()).is_some_and(continues) {
            self.end_run(feed.id());
        }
        if edit.op != Op::Update || feed.guarded.is_empty() {
            return None;
        }
        let run = self.runs.entry(feed.id()).or_insert_with(|| {
            self.steps.push(Step::Run(feed.clone(), Vec::new()));
            Run { step: self.steps.len() - 1, transaction, fold: Fold::new(feed.clone()) }
        });
        Some(run.fold.add(edit.clone()))
    }

    fn end_run(&mut self, table: TableId) {
        if let Some(run) = self.runs.remove(&table) {
            let (feed, net) = run.fold.finish();
            self.steps[run.step] = Step::Run(feed, net.updates);
        }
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
