//! Net steps that need little from the subscriber. However many tables they are for, they take one round trip to tell their
//! updates apart, if the old rows do not, and one to be written.

use std::sync::Arc;

use foldhash::HashSet;
use walrace_event::{Problem, Value};
use walrace_plan::{Edit, Feed, Found, Net, TargetName};

use super::{Writer, doing, extract, looking, missing_row};
use crate::engine::{Engine, Operation, Set};

#[derive(Default)]
pub(super) struct Group {
    /// With what the updates are, if their old rows can tell.
    steps: Vec<(Arc<Feed>, Net, Option<Vec<Found>>)>,
    targets: HashSet<TargetName>,
}

impl Writer {
    /// Adds a step to the group, or writes the group and then the step.
    pub(super) async fn gather(
        &mut self,
        db: &mut dyn Engine,
        group: &mut Group,
        feed: Arc<Feed>,
        mut net: Net,
    ) -> Result<(), Problem> {
        if net.is_empty() {
            return Ok(());
        }
        let is_plain = !self.looks_first(&feed)
            && !self.held.contains_key(&feed.id)
            && !self.parked.contains_key(&feed.id)
            && (feed.key().is_some() || net.len() == net.inserts.len())
            && (!self.in_parts || feed.guarded.is_empty() || net.inserts.is_empty());
        if !is_plain {
            self.write_group(db, group).await?;
            return self.net(db, &feed, net).await;
        }
        sort_by_key(&feed, &mut net.deletes);
        sort_by_key(&feed, &mut net.updates);
        let found = match self.is_alone(&feed, &net.updates) {
            true => Some(vec![Found::Still]),
            false => net.updates.iter().map(|update| feed.judge(update)).collect(),
        };
        // A probe has to see what the target's earlier steps have done.
        if found.is_none() && group.targets.contains(&feed.target.name) {
            self.write_group(db, group).await?;
        }
        group.targets.insert(feed.target.name.clone());
        group.steps.push((feed, net, found));
        Ok(())
    }

    pub(super) async fn write_group(&mut self, db: &mut dyn Engine, group: &mut Group) -> Result<(), Problem> {
        if group.steps.is_empty() {
            return Ok(());
        }
        let Group { steps, .. } = std::mem::take(group);
        let asked = steps.iter().filter(|step| step.2.is_none());
        let asked: Vec<_> =
            asked.map(|(feed, net, _)| Set { feed, operation: Operation::Update, edits: &net.updates }).collect();
        let failed = |(at, error): (usize, Problem)| error.in_table(asked[at].feed.id.table, looking(asked[at].feed));
        let (mut answers, mut plain) = (db.probe_sets(&asked).await.map_err(failed)?.into_iter(), Vec::new());
        for (feed, mut net, found) in steps {
            let found = found.or_else(|| answers.next()).expect("each probe has an answer");
            if self.is_early {
                self.late.insert(feed.id, extract(&mut net.updates, &found, |found| found != Found::Still));
            } else if found.iter().any(|found| *found != Found::Still) {
                write_plain(db, &std::mem::take(&mut plain)).await?;
                self.net(db, &feed, net).await?;
                continue;
            }
            plain.push((feed, net));
        }
        write_plain(db, &plain).await
    }
}

async fn write_plain(db: &mut dyn Engine, steps: &[(Arc<Feed>, Net)]) -> Result<(), Problem> {
    let mut sets = Vec::new();
    for (feed, Net { deletes, updates, inserts }) in steps {
        let all = [(Operation::Delete, deletes), (Operation::Update, updates), (Operation::Insert, inserts)];
        sets.extend(all.into_iter().filter(|it| !it.1.is_empty()).map(|(operation, edits)| Set {
            feed,
            operation,
            edits,
        }));
    }
    let failed = |(at, error): (usize, Problem)| {
        error.in_table(sets[at].feed.id.table, doing(sets[at].feed, sets[at].operation))
    };
    let counts = db.write_sets(&sets).await.map_err(failed)?;
    let short = sets.iter().zip(counts).find(|(set, count)| *count != set.edits.len() as u64);
    short.map_or(Ok(()), |(set, _)| Err(missing_row(set.feed, &set.edits[0])))
}

/// Roughly in the order of the index, so that each of its pages, and often of the table's, is visited once.
fn sort_by_key(feed: &Feed, edits: &mut [Edit]) {
    let Some(&(first, _)) = feed.key().and_then(|key| key.columns.first()) else { return };
    edits.sort_by_cached_key(|edit| match &edit.old[first] {
        Value::Long(number) => *number,
        Value::Text(text) => text.bytes().chain([0; 7]).take(7).fold(0, |start, byte| start << 8 | i64::from(byte)),
        _ => 0,
    });
}
