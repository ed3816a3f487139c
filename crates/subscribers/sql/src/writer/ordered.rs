//! Running steps in order. Ordered changes and statements that need no answer from the subscriber go out together.

use std::sync::Arc;

use foldhash::HashMap;
use walrace_event::{Op, Problem, Row, Sequence};
use walrace_plan::{Edit, Feed, FeedId, Found, Net, Place, Stamp, Step};

use super::calls::{Pipeline, Queued};
use super::together::Group;
use super::{Writer, classify, extract, probe};
use crate::engine::Engine;

/// The bounded updates of a table's current run.
#[derive(Default)]
struct Bounded {
    /// For each row of the run, whether it is one of them.
    includes: Vec<bool>,
    updates: Vec<Edit>,
    last_record: Option<Sequence>,
}

impl Writer {
    pub(crate) async fn run(&mut self, db: &mut dyn Engine, steps: Vec<Step>) -> Result<(), Problem> {
        let mut pipeline = Pipeline::default();
        let mut runs: HashMap<FeedId, Bounded> = HashMap::default();
        let mut group = Group::default();
        for step in steps {
            if !matches!(step, Step::Net(..)) {
                self.write_group(db, &mut group).await?;
            }
            let (feed, net) = match step {
                Step::Net(feed, net) => {
                    pipeline.flush(db).await?;
                    self.gather(db, &mut group, feed, net).await?;
                    continue;
                }
                Step::Truncate(feeds, stamp, restart_identity) => {
                    pipeline.flush(db).await?;
                    self.truncate(db, &feeds, stamp, restart_identity).await?;
                    continue;
                }
                Step::Message { .. } => continue,
                Step::Run(feed, updates) => {
                    runs.insert(feed.id, self.find_bounded(db, &mut pipeline, &feed, updates).await?);
                    continue;
                }
                Step::Ordered { feed, edit, stamp, row } => {
                    let run =
                        runs.get_mut(&feed.id).filter(|run| row.and_then(|row| run.includes.get(row)) == Some(&true));
                    let mut net = Net::default();
                    match run {
                        Some(run) if run.last_record != Some(edit.record) => continue,
                        Some(run) if feed.pairs_by_statement() => {
                            self.pair(db, &mut pipeline, &feed, std::mem::take(&mut run.updates), stamp).await?;
                            continue;
                        }
                        Some(run) => net.updates = std::mem::take(&mut run.updates),
                        None if self.holds(&feed, &edit) => {
                            self.hold(&feed, vec![edit], Some(stamp))?;
                            continue;
                        }
                        None if feed.statements(edit.op).is_some() => {
                            self.call(db, &mut pipeline, &feed, edit, stamp).await?;
                            continue;
                        }
                        None if self.needs_no_answer(&feed, &edit, row.is_some()) => {
                            pipeline.push(Queued::Edit(feed, edit));
                            continue;
                        }
                        None => net.push(edit),
                    }
                    (feed, net)
                }
            };
            pipeline.flush(db).await?;
            self.net(db, &feed, net).await?;
        }
        self.write_group(db, &mut group).await?;
        pipeline.flush(db).await
    }

    async fn find_bounded(
        &mut self,
        db: &mut dyn Engine,
        pipeline: &mut Pipeline,
        feed: &Feed,
        mut updates: Vec<Edit>,
    ) -> Result<Bounded, Problem> {
        // In a part, even one row may collide with a row of a later part.
        let fewest = if self.in_parts { 1 } else { 2 };
        let has_parked = self.parked.contains_key(&feed.id);
        let candidates = updates.iter().filter(|update| feed.judge(update) != Some(Found::Still)).count();
        if candidates < fewest && !has_parked {
            return Ok(Bounded::default());
        }
        pipeline.flush(db).await?;
        let mut found = classify(db, feed, &updates).await?;
        if has_parked {
            let parked = probe(db, feed, Place::Parked, &updates).await?;
            found
                .iter_mut()
                .zip(parked)
                .filter(|(_, parked)| *parked != Found::Missing)
                .for_each(|(found, _)| *found = Found::Moving);
        }
        found
            .iter_mut()
            .zip(&updates)
            .filter(|(_, update)| self.holds(feed, update))
            .for_each(|(found, _)| *found = Found::Still);
        let updates = extract(&mut updates, &found, |found| found == Found::Moving);
        if updates.len() < fewest {
            return Ok(Bounded::default());
        }
        let includes = found.iter().map(|found| *found == Found::Moving).collect();
        Ok(Bounded { includes, last_record: updates.iter().map(|update| update.record).max(), updates })
    }

    /// Bounded updates through the mapping's statements: all the deletes, then all the inserts.
    async fn pair(
        &mut self,
        db: &mut dyn Engine,
        pipeline: &mut Pipeline,
        feed: &Arc<Feed>,
        updates: Vec<Edit>,
        stamp: Stamp,
    ) -> Result<(), Problem> {
        self.moves += updates.len() as u64;
        let mut inserts = Vec::new();
        for Edit { old, new, record, .. } in updates {
            self.call(db, pipeline, feed, Edit { op: Op::Delete, old, new: Row::new(), record }, stamp).await?;
            inserts.push(Edit { op: Op::Insert, old: Row::new(), new, record });
        }
        if self.in_parts {
            return self.hold(feed, inserts, Some(stamp));
        }
        for insert in inserts {
            self.call(db, pipeline, feed, insert, stamp).await?;
        }
        Ok(())
    }

    /// `in_run`: the row is known not to be parked.
    fn needs_no_answer(&self, feed: &Feed, edit: &Edit, in_run: bool) -> bool {
        let plain = self.mode.narrow.is_none() && !self.mode.overwrite && !self.replaces(feed);
        let findable = feed.key().is_some() && (in_run || !self.parked.contains_key(&feed.id));
        match edit.op {
            Op::Insert => plain,
            Op::Update => plain && findable && !feed.may_change_fixed(edit),
            Op::Delete => plain && findable,
        }
    }
}
