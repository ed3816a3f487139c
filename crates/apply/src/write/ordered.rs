//! Running steps in order. Ordered changes that need no answer from the subscriber go out together.

use std::sync::Arc;

use foldhash::HashMap;
use walrace_event::{Op, Sequence, TableId};

use super::{Writer, classify, doing, extract, probe};
use crate::Error;
use crate::error::Rejection;
use crate::feed::Feed;
use crate::plan::{Edit, Net, Step};
use crate::subscriber::{Action, Found, Place, Subscriber};

/// The bounded updates of a table's current run.
#[derive(Default)]
struct Bounded {
    /// For each row of the run, whether it is one of them.
    includes: Vec<bool>,
    updates: Vec<Edit>,
    last_record: Option<Sequence>,
}

type Pipeline = Vec<(Arc<Feed>, Edit)>;

impl Writer {
    pub(crate) async fn run(&mut self, db: &mut dyn Subscriber, steps: Vec<Step>) -> Result<(), Error> {
        let mut pipeline = Pipeline::new();
        let mut runs: HashMap<TableId, Bounded> = HashMap::default();
        for step in steps {
            let (feed, net) = match step {
                Step::Net(feed, net) => (feed, net),
                Step::Truncate(feeds) => {
                    flush(db, &mut pipeline).await?;
                    self.truncate(db, &feeds).await?;
                    continue;
                }
                Step::Run(feed, updates) => {
                    runs.insert(feed.id(), self.find_bounded(db, &mut pipeline, &feed, updates).await?);
                    continue;
                }
                Step::Ordered(feed, edit, row) => {
                    let run =
                        runs.get_mut(&feed.id()).filter(|run| row.and_then(|row| run.includes.get(row)) == Some(&true));
                    let mut net = Net::default();
                    match run {
                        Some(run) if run.last_record == Some(edit.record) => {
                            net.updates = std::mem::take(&mut run.updates)
                        }
                        Some(_) => continue,
                        None if self.needs_no_answer(&feed, &edit, row.is_some()) => {
                            pipeline.push((feed, edit));
                            continue;
                        }
                        None => net.push(edit),
                    }
                    (feed, net)
                }
            };
            flush(db, &mut pipeline).await?;
            self.net(db, &feed, net).await?;
        }
        flush(db, &mut pipeline).await
    }

    async fn find_bounded(
        &mut self,
        db: &mut dyn Subscriber,
        pipeline: &mut Pipeline,
        feed: &Feed,
        mut updates: Vec<Edit>,
    ) -> Result<Bounded, Error> {
        // In a part, even one row may collide with a row of a later part.
        let fewest = if self.in_parts { 1 } else { 2 };
        let has_parked = self.parked.contains_key(&feed.id());
        let candidates = updates.iter().filter(|update| feed.judge(update) != Some(Found::Still)).count();
        if candidates < fewest && !has_parked {
            return Ok(Bounded::default());
        }
        flush(db, pipeline).await?;
        let mut found = classify(db, feed, &updates).await?;
        if has_parked {
            let parked = probe(db, feed, Place::Parked, &updates).await?;
            found
                .iter_mut()
                .zip(parked)
                .filter(|(_, parked)| *parked != Found::Missing)
                .for_each(|(found, _)| *found = Found::Moving);
        }
        let updates = extract(&mut updates, &found, |found| found == Found::Moving);
        if updates.len() < fewest {
            return Ok(Bounded::default());
        }
        let includes = found.iter().map(|found| *found == Found::Moving).collect();
        Ok(Bounded { includes, last_record: updates.iter().map(|update| update.record).max(), updates })
    }

    /// `in_run`: the row is known not to be parked.
    fn needs_no_answer(&self, feed: &Feed, edit: &Edit, in_run: bool) -> bool {
        let plain = self.care.narrow.is_none() && !self.care.overwrite && !self.replaces(feed);
        let findable = feed.key().is_some() && (in_run || !self.parked.contains_key(&feed.id()));
        match edit.op {
            Op::Insert => plain,
            Op::Update => plain && findable && !feed.may_change_fixed(edit),
            Op::Delete => plain && findable,
        }
    }
}

async fn flush(db: &mut dyn Subscriber, pipeline: &mut Pipeline) -> Result<(), Error> {
    if pipeline.is_empty() {
        return Ok(());
    }
    let edits: Vec<_> = pipeline.iter().map(|(feed, edit)| (&**feed, edit)).collect();
    let counts = db.replay(&edits).await.map_err(|(at, error)| {
        let (feed, edit) = edits[at];
        error.in_table(feed.id(), doing(feed, Action::of(edit.op)))
    })?;
    // A trigger that swallows a change also gives no count. Narrowing looks first, and so tells the two apart.
    let missed = |((feed, edit), count): &((&Feed, &Edit), u64)| {
        *count == 0 && edit.op != Op::Insert && !feed.expects_missing_rows()
    };
    if let Some(((feed, edit), _)) = edits.iter().copied().zip(counts).find(missed) {
        return Err(Error::row(
            feed.id(),
            Rejection::Conflict,
            format!("no row to {} in {}", edit.op.name(), feed.target.name),
        ));
    }
    pipeline.clear();
    Ok(())
}
