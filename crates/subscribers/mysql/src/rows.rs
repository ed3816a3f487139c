//! Writing rows: multi-row inserts, joins for a batch of updates or deletes, and plain statements for a few.

use async_trait::async_trait;
use mysql_async::Value as Parameter;
use walrace_event::Problem;
use walrace_plan::{Edit, Feed, Found, Place};
use walrace_sql::{Operation, Replay, Rows, list};

use super::MysqlEngine;
use super::convert::Slot;
use super::matching::key;
use super::sql::{self, all};

/// Up to here, a statement for each edit takes fewer round trips than the temporary tables of a batch.
const FEW: usize = 12;

#[async_trait]
impl Rows for MysqlEngine {
    async fn write_edits(
        &mut self,
        feed: &Feed,
        place: Place,
        operation: Operation,
        edits: &[Edit],
    ) -> Result<u64, Problem> {
        // Without a key a batch deletes and inserts, which is not what a trigger should see.
        let singly = match key(feed, place) {
            Some(_) => edits.len() <= FEW,
            None => edits.len() == 1 || feed.target.triggered && place == Place::Target,
        };
        match operation {
            Operation::Insert => self.insert(feed, place, edits).await,
            Operation::Update | Operation::Delete if singly => self.write_singly(feed, place, operation, edits).await,
            Operation::Update => {
                let batch = self.send_old_rows(feed, place, edits).await?;
                self.update_batch(&batch).await
            }
            Operation::Delete => {
                let batch = self.send_old_rows(feed, place, edits).await?;
                self.delete_batch(&batch).await
            }
            Operation::Move => {
                let (batch, into) = (self.send_old_rows(feed, Place::Target, edits).await?, self.table(feed, place));
                self.move_batch(&batch, &into, place == Place::Parked).await
            }
        }
    }

    async fn probe(&mut self, feed: &Feed, place: Place, edits: &[Edit]) -> Result<Vec<Found>, Problem> {
        let batch = self.send_old_rows(feed, place, edits).await?;
        self.probe_batch(&batch).await
    }

    /// The driver cannot pipeline, so each statement is a round trip.
    async fn replay(&mut self, statements: &[Replay<'_>]) -> Result<Vec<u64>, (usize, Problem)> {
        let mut counts = Vec::with_capacity(statements.len());
        for (at, replay) in statements.iter().enumerate() {
            let count = match *replay {
                Replay::Edit(feed, edit) => {
                    self.write_edits(feed, Place::Target, Operation::of(edit.op), std::slice::from_ref(edit)).await
                }
                Replay::Call(feed, statement, arguments) => self.call(feed, statement, arguments).await,
            };
            counts.push(count.map_err(|error| (at, error))?);
        }
        Ok(counts)
    }
}

impl MysqlEngine {
    async fn insert(&mut self, feed: &Feed, place: Place, edits: &[Edit]) -> Result<u64, Problem> {
        let slots = Slot::all(feed, &feed.written);
        let head = format!("INSERT INTO {} ({})", self.table(feed, place), list(&slots, Slot::name));
        let rows = (0..edits.len()).map(|at| slots.iter().map(|slot| slot.stored(&edits[at].new)).collect());
        self.writer.insert(&head, rows).await
    }

    async fn write_singly(
        &mut self,
        feed: &Feed,
        place: Place,
        operation: Operation,
        edits: &[Edit],
    ) -> Result<u64, Problem> {
        let (table, written, mut count) = (self.table(feed, place), Slot::all(feed, &feed.written), 0);
        for (edit, (condition, sought)) in edits.iter().zip(self.conditions(feed, place, edits).await?) {
            let (mut values, mut assignments) = (Vec::new(), Vec::new());
            for slot in written.iter().filter(|_| operation == Operation::Update) {
                // A column that is not assigned might be one that updates itself.
                if edit.new[slot.at].is_known() {
                    values.push(slot.stored(&edit.new)?);
                    assignments.push(format!("{} = ?", slot.name()));
                } else {
                    assignments.push(format!("{0} = {0}", slot.name()));
                }
            }
            values.extend(sought);
            let verb = match operation {
                Operation::Update => format!("UPDATE {table} SET {}", assignments.join(", ")),
                _ => format!("DELETE FROM {table}"),
            };
            count += self.writer.execute(&format!("{verb} WHERE {condition}"), values).await?;
        }
        Ok(count)
    }

    /// For each edit, what follows WHERE to pick its row, and the values for that.
    async fn conditions(
        &mut self,
        feed: &Feed,
        place: Place,
        edits: &[Edit],
    ) -> Result<Vec<(String, Vec<Parameter>)>, Problem> {
        let equal = |slot: &Slot<'_>| format!("{} <=> {}", slot.name(), sql::placeholder(slot));
        let sought = |slots: &[&Slot<'_>], edit: &Edit| -> Result<Vec<_>, Problem> {
            slots.iter().map(|slot| slot.sought(&edit.old)).collect()
        };
        if let Some(key) = key(feed, place) {
            let collated = || key.iter().filter(|slot| slot.kind.is_collated());
            let exactly = |slot: &Slot<'_>| sql::same(slot, &format!("CONVERT({} USING utf8mb4)", slot.name()), "?");
            let condition = all(key.iter().map(equal).chain(collated().map(exactly)));
            let slots: Vec<_> = key.iter().chain(collated()).collect();
            return edits.iter().map(|edit| Ok((condition.clone(), sought(&slots, edit)?))).collect();
        }
        let (identity, index) =
            (Slot::all(feed, &feed.identity), sql::indexed(feed, feed.index.as_ref()).unwrap_or_default());
        let whole = sql::digest(&identity, &self.table(feed, place));
        let condition = format!("{} AND {whole} = UNHEX(?) LIMIT 1", all(index.iter().map(equal)));
        let digests = self.digests(&identity, edits).await?;
        let slots: Vec<_> = index.iter().collect();
        let pick = |(edit, digest): (&Edit, String)| {
            Ok((condition.clone(), [sought(&slots, edit)?, vec![digest.into()]].concat()))
        };
        edits.iter().zip(digests).map(pick).collect()
    }
}
