//! Edits that wait in memory for the end of a transaction which is written in parts.
//!
//! Parking is the rule, since it needs no memory. But a parked row can only be inserted: it cannot be given to a
//! mapping's statement, or meet a conflict policy by itself. Edits that need either wait here, and are applied at the end
//! as if the transaction had been one batch.

use std::sync::Arc;

use walrace_event::{Code, Op, Problem, Value};
use walrace_plan::{Edit, Feed, Fold, Net, Place, Stamp};

use super::calls::Pipeline;
use super::{Writer, try_write};
use crate::engine::{Engine, Operation};

const MOST_BYTES: usize = 64 << 20;
/// Among this few inserts, it is not worth finding out which ones collide.
const FEW: usize = 8;

pub(super) struct Held {
    rows: Fold,
    /// Of the transaction, if the edits are for statements.
    stamp: Option<Stamp>,
    bytes: usize,
}

impl Writer {
    /// Whether an edit's row is one that waits.
    pub(super) fn holds(&mut self, feed: &Feed, edit: &Edit) -> bool {
        edit.op != Op::Insert && self.held.get_mut(&feed.id).is_some_and(|held| held.rows.follows(&edit.old))
    }

    /// Takes the edits of one step, whose old rows all stand before any of their new ones.
    pub(super) fn hold(&mut self, feed: &Arc<Feed>, edits: Vec<Edit>, stamp: Option<Stamp>) -> Result<(), Problem> {
        if edits.is_empty() {
            return Ok(());
        }
        let held =
            self.held.entry(feed.id).or_insert_with(|| Held { rows: Fold::of_mapped(feed.clone()), stamp, bytes: 0 });
        held.stamp = held.stamp.or(stamp);
        // A value that shares the buffer of its record would keep all of that buffer alive.
        let own = |row: Vec<Value>| -> Vec<Value> {
            let own = |value| match value {
                Value::Text(text) => Value::Text(text.to_string().into()),
                Value::Bytes(bytes) => Value::Bytes(bytes.to_vec().into()),
                other => other,
            };
            row.into_iter().map(own).collect()
        };
        let size = |value: &Value| 2 * size_of::<Value>() + value.to_text().map_or(0, |text| text.len());
        held.bytes += edits
            .iter()
            .map(|edit| size_of::<Edit>() + edit.old.iter().chain(&edit.new).map(size).sum::<usize>())
            .sum::<usize>();
        if held.bytes > MOST_BYTES {
            let problem = format!(
                "more than {} MiB of one transaction's changes to unique values of {} have to wait for its end; \
                 raise batch_size until the transaction fits one batch",
                MOST_BYTES >> 20,
                feed.source,
            );
            return Err(Problem::of_table(feed.id.table, Code::Rejected, problem));
        }
        held.rows.add_together(
            edits.into_iter().map(|edit| Edit { old: own(edit.old), new: own(edit.new), ..edit }).collect(),
        );
        Ok(())
    }

    /// Inserts the rows that collide with none, and holds the others.
    pub(super) async fn insert_or_hold(
        &mut self,
        db: &mut dyn Engine,
        feed: &Arc<Feed>,
        inserts: &[Edit],
    ) -> Result<(), Problem> {
        let mut halves = vec![inserts];
        while let Some(edits) = halves.pop().filter(|edits| !edits.is_empty()) {
            match try_write(db, feed, Place::Target, Operation::Insert, edits).await? {
                None => {}
                Some(_) if edits.len() > FEW => halves.extend([&edits[edits.len() / 2..], &edits[..edits.len() / 2]]),
                Some(error) if error.code != Code::Collision => {
                    self.write(db, feed, Place::Target, Operation::Insert, edits).await?
                }
                Some(_) => self.hold(feed, edits.to_vec(), None)?,
            }
        }
        Ok(())
    }

    pub(super) async fn release(&mut self, db: &mut dyn Engine, held: Held) -> Result<(), Problem> {
        let (feed, edits) = held.rows.finish();
        let (mut pipeline, mut net) = (Pipeline::default(), Net::default());
        for (count, edit) in edits.enumerate() {
            match held.stamp.filter(|_| feed.statements(edit.op).is_some()) {
                Some(stamp) => self.call(db, &mut pipeline, &feed, edit, stamp).await?,
                None => net.push(edit),
            }
            if count % 1000 == 999 {
                pipeline.flush(db).await?;
            }
        }
        pipeline.flush(db).await?;
        let in_parts = std::mem::replace(&mut self.in_parts, false);
        let written = self.net(db, &feed, net).await;
        self.in_parts = in_parts;
        written
    }
}
