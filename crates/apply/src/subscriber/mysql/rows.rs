//! Writing rows: multi-row inserts, joins for a batch of updates or deletes, and plain statements for a few.

use async_trait::async_trait;
use mysql_async::Value as Parameter;

use super::Mysql;
use super::fit::Slot;
use super::matching::key;
use super::sql::{self, MOVED, all, list, quote};
use crate::feed::Feed;
use crate::plan::Edit;
use crate::subscriber::flat::flat_name;
use crate::subscriber::{Action, Found, Place, Replay, Rows, Target};
use crate::{Differences, Error};

/// Up to here, a statement for each edit takes fewer round trips than the temporary tables of a batch.
const FEW: usize = 12;

#[async_trait]
impl Rows for Mysql {
    async fn write(&mut self, feed: &Feed, place: Place, action: Action, edits: &[Edit]) -> Result<u64, Error> {
        // Without a key a batch deletes and inserts, which is not what a trigger should see.
        let singly = match key(feed, place) {
            Some(_) => edits.len() <= FEW,
            None => edits.len() == 1 || feed.target.triggered && place == Place::Target,
        };
        match action {
            Action::Insert => self.insert(feed, place, edits).await,
            Action::Update | Action::Delete if singly => self.write_singly(feed, place, action, edits).await,
            Action::Update => {
                let batch = self.send_olds(feed, place, edits).await?;
                self.update_batch(&batch).await
            }
            Action::Delete => {
                let batch = self.send_olds(feed, place, edits).await?;
                self.delete_batch(&batch).await
            }
            Action::Move => {
                let (batch, into) = (self.send_olds(feed, Place::Target, edits).await?, self.table(feed, place));
                self.move_batch(&batch, &into, place == Place::Parked).await
            }
        }
    }

    async fn probe(&mut self, feed: &Feed, place: Place, edits: &[Edit]) -> Result<Vec<Found>, Error> {
        let batch = self.send_olds(feed, place, edits).await?;
        self.probe_batch(&batch).await
    }

    /// The driver cannot pipeline, so each statement is a round trip.
    async fn replay(&mut self, statements: &[Replay<'_>]) -> Result<Vec<u64>, (usize, Error)> {
        let mut counts = Vec::with_capacity(statements.len());
        for (at, replay) in statements.iter().enumerate() {
            let count = match *replay {
                Replay::Edit(feed, edit) => {
                    self.write(feed, Place::Target, Action::of(edit.op), std::slice::from_ref(edit)).await
                }
                Replay::Call(feed, statement, arguments) => self.call(feed, statement, arguments).await,
            };
            counts.push(count.map_err(|error| (at, error))?);
        }
        Ok(counts)
    }

    /// TRUNCATE would commit.
    async fn truncate(&mut self, targets: &[&Target]) -> Result<(), Error> {
        for target in targets {
            let table = self.touch(flat_name(&target.name), target.triggered);
            self.writer.run(&format!("DELETE FROM {table}")).await?;
        }
        Ok(())
    }

    async fn unpark(&mut self, feed: &Feed) -> Result<(), Error> {
        let (target, parked) = (self.table(feed, Place::Target), self.table(feed, Place::Parked));
        let stored = list(feed.target.stored_columns(), |column| quote(&column.name));
        let written = list(&Slot::all(feed, &feed.written), Slot::name);
        for (columns, which) in [(stored, "TRUE"), (written, "NULL")] {
            let sql =
                format!("INSERT INTO {target} ({columns}) SELECT {columns} FROM {parked} WHERE {MOVED} IS {which}");
            self.writer.run(&sql).await?;
        }
        self.writer.run(&format!("DROP TEMPORARY TABLE {parked}")).await.map(drop)
    }

    async fn reconcile(&mut self, feed: &Feed, delete: bool) -> Result<Differences, Error> {
        self.reconcile_with_stage(feed, delete).await
    }

    async fn compare(&mut self, feed: &Feed, samples: usize) -> Result<Differences, Error> {
        self.compare_with_scratch(feed, samples).await
    }
}

impl Mysql {
    async fn insert(&mut self, feed: &Feed, place: Place, edits: &[Edit]) -> Result<u64, Error> {
        let slots = Slot::all(feed, &feed.written);
        let head = format!("INSERT INTO {} ({})", self.table(feed, place), list(&slots, Slot::name));
        let rows = (0..edits.len()).map(|at| slots.iter().map(|slot| slot.stored(&edits[at].new)).collect());
        self.writer.insert(&head, rows).await
    }

    async fn write_singly(&mut self, feed: &Feed, place: Place, action: Action, edits: &[Edit]) -> Result<u64, Error> {
        let (table, written, mut count) = (self.table(feed, place), Slot::all(feed, &feed.written), 0);
        for (edit, (condition, sought)) in edits.iter().zip(self.conditions(feed, place, edits).await?) {
            let (mut values, mut assignments) = (Vec::new(), Vec::new());
            for slot in written.iter().filter(|_| action == Action::Update) {
                // A column that is not assigned might be one that updates itself.
                if edit.new[slot.at].is_known() {
                    values.push(slot.stored(&edit.new)?);
                    assignments.push(format!("{} = ?", slot.name()));
                } else {
                    assignments.push(format!("{0} = {0}", slot.name()));
                }
            }
            values.extend(sought);
            let verb = match action {
                Action::Update => format!("UPDATE {table} SET {}", assignments.join(", ")),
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
    ) -> Result<Vec<(String, Vec<Parameter>)>, Error> {
        let equal = |slot: &Slot<'_>| format!("{} <=> {}", slot.name(), sql::placeholder(slot));
        let sought = |slots: &[&Slot<'_>], edit: &Edit| -> Result<Vec<_>, Error> {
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
