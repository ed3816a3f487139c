//! The batch planner: changes in, steps out.
//!
//! Running the steps leaves the subscriber as replaying the changes one by one would. In net mode a table's changes
//! are folded to one edit for each row, and then mapped: two rows that a mapping makes equal are still two.
//! A truncate or an ordered change is a barrier, before which all folds end.

mod fold;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use walrace_event::{Lsn, Op, Problem};

pub use self::fold::Fold;
use crate::edit::{Edit, Stamp};
use crate::feed::Feed;
use crate::mapped::FeedId;

#[derive(Debug)]
pub enum Step {
    Net(Arc<Feed>, Net),
    /// With whether it restarts the tables' own counters.
    Truncate(Vec<Arc<Feed>>, Stamp, bool),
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
    /// A logical message, for a subscriber that has asked for them.
    Message {
        prefix: String,
        content: Bytes,
        stamp: Stamp,
    },
}

/// Every old row is one from before the step, and no row appears twice.
#[derive(Debug, Default)]
pub struct Net {
    pub deletes: Vec<Edit>,
    pub updates: Vec<Edit>,
    pub inserts: Vec<Edit>,
}

#[derive(Default)]
pub struct Planner {
    /// Treat ordered tables like the others, unless they need each change.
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
    pub fn new(fold_all: bool) -> Self {
        Self { fold_all, ..Self::default() }
    }

    /// Takes an edit of the source's rows.
    pub fn change(&mut self, feed: &Arc<Feed>, stamp: Stamp, edit: Edit) -> Result<(), Problem> {
        if feed.is_ordered() && (!self.fold_all || feed.needs_each_change()) {
            let Some(edit) = feed.map(edit)? else { return Ok(()) };
            // A history needs its own changes in order, and looks at no other table.
            if feed.shared || !feed.keeps_history() {
                self.end_folds()?;
            }
            let row = self.add_to_run(feed, stamp.lsn, &edit);
            self.steps.push(Step::Ordered { feed: feed.clone(), edit, stamp, row });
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

    pub fn truncate(&mut self, feeds: Vec<Arc<Feed>>, stamp: Stamp, restart_identity: bool) -> Result<(), Problem> {
        self.end_folds()?;
        feeds.iter().for_each(|feed| self.end_run(feed.id));
        self.steps.push(Step::Truncate(feeds, stamp, restart_identity));
        Ok(())
    }

    pub(crate) fn message(&mut self, prefix: &str, content: &Bytes, stamp: Stamp) {
        self.steps.push(Step::Message { prefix: prefix.to_owned(), content: content.clone(), stamp });
    }

    /// Turns all that is still being folded into steps.
    pub(crate) fn seal(&mut self) -> Result<(), Problem> {
        self.runs.keys().copied().collect::<Vec<_>>().into_iter().for_each(|feed| self.end_run(feed));
        self.end_folds()
    }

    pub(crate) fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Returns the steps so far, and starts afresh.
    pub fn finish(&mut self) -> Result<Vec<Step>, Problem> {
        self.seal().map(|()| std::mem::take(&mut self.steps))
    }

    fn end_folds(&mut self) -> Result<(), Problem> {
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

fn net_effect(fold: Fold) -> Result<(Arc<Feed>, Net), Problem> {
    let ((feed, edits), mut net) = (fold.finish(), Net::default());
    for edit in edits {
        feed.map(edit)?.into_iter().for_each(|edit| net.push(edit));
    }
    Ok((feed, net))
}

impl Step {
    pub fn feeds(&self) -> &[Arc<Feed>] {
        match self {
            Self::Net(feed, _) | Self::Run(feed, _) | Self::Ordered { feed, .. } => std::slice::from_ref(feed),
            Self::Truncate(feeds, ..) => feeds,
            Self::Message { .. } => &[],
        }
    }
}

impl Net {
    pub fn len(&self) -> usize {
        self.deletes.len() + self.updates.len() + self.inserts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn push(&mut self, edit: Edit) {
        match edit.op {
            Op::Insert => self.inserts.push(edit),
            Op::Update => self.updates.push(edit),
            Op::Delete => self.deletes.push(edit),
        }
    }
}
