//! Rows that are missing or in the way, and narrowing a failed statement down to them.

use std::sync::Arc;

use foldhash::HashSet;
use walrace_event::{Header, Identity, Op, Row, Table, Value};

use super::{Writer, attempt, counted, doing, extract, no_row, probe};
use crate::error::Rejection;
use crate::feed::Feed;
use crate::plan::Edit;
use crate::subscriber::{Action, Found, Place, Skip, Subscriber};
use crate::{Error, OnConflict};

/// A move that is skipped leaves its row in the way of the next one in a shift. This many are followed one by one.
const MOST_ROUNDS: usize = 8;

impl Writer {
    /// Skips happen only under narrowing, which takes one transaction at a time: the one of `header`.
    pub(crate) fn take_skips(&mut self, header: &Header) -> Vec<Skip> {
        self.skipped.drain(..).map(|(feed, edit, reason)| skip(&feed.table, &edit, header, reason)).collect()
    }

    /// Whether a row that holds a wanted key gives way.
    pub(super) fn replaces(&self, feed: &Feed) -> bool {
        feed.key().is_some() && (self.care.overwrite || feed.expects_stale_rows())
    }

    /// Whether such a row may only be one that a later part moves: the publisher lets two rows share this key for a
    /// moment, unless it is the very key that identifies them.
    pub(super) fn cannot_replace_yet(&self, feed: &Feed) -> bool {
        let is_identity = feed.table.identity == Identity::Key
            && feed.key().is_some_and(|key| key.columns.len() == feed.identity.len());
        self.in_parts && self.replaces(feed) && !is_identity
    }

    pub(super) fn miss(&mut self, feed: &Arc<Feed>, missing: Vec<Edit>, inserts: &mut Vec<Edit>) -> Result<(), Error> {
        for edit in missing.into_iter().filter(|_| !feed.expects_missing_rows()) {
            let mut error = no_row(feed, &edit);
            if self.care.overwrite && edit.new.iter().all(Value::is_known) {
                self.conflicts += 1;
                inserts.extend((edit.op == Op::Update).then(|| Edit { op: Op::Insert, old: Row::new(), ..edit }));
                continue;
            } else if self.care.overwrite {
                let problem = format!(
                    "{error}, and it cannot be inserted, because the update leaves out a large value that did not change"
                );
                error = Error::row(feed.id.table, Rejection::Conflict, problem);
            }
            self.settle(feed, &[edit], error)?;
        }
        Ok(())
    }

    /// Deals with rows that hold a key which a move or an insert is about to take. The first gives way, and the second
    /// is updated in place, so that it keeps the columns that only the subscriber has.
    pub(super) async fn make_way(
        &mut self,
        db: &mut dyn Subscriber,
        feed: &Feed,
        moves: &mut Vec<Edit>,
        inserts: &mut Vec<Edit>,
    ) -> Result<(), Error> {
        let key =
            |row: &Row| feed.key().iter().flat_map(|key| &key.columns).map(|c| row[c.0].clone()).collect::<Vec<_>>();
        let vacated: HashSet<_> = moves.iter().map(|edit| key(&edit.old)).collect();
        let lands_on_stayer = |edit: &Edit| !vacated.contains(&key(&edit.new));

        let occupants = moves.iter().filter(|edit| lands_on_stayer(edit));
        let occupants: Vec<_> =
            occupants.map(|edit| Edit { op: Op::Delete, old: edit.new.clone(), new: Row::new(), ..*edit }).collect();
        let mut replaced = match occupants.is_empty() {
            true => 0,
            false => db
                .write(feed, Place::Target, Action::Delete, &occupants)
                .await
                .map_err(|error| error.in_table(feed.id.table, doing(feed, Action::Delete)))?,
        };

        // Only its key is known of the row that may be there.
        let as_update = |edit: Edit| {
            let in_key = |at: usize| feed.key().iter().flat_map(|key| &key.columns).any(|column| column.0 == at);
            let old =
                edit.new.iter().enumerate().map(|(at, value)| if in_key(at) { value.clone() } else { Value::Absent });
            Edit { op: Op::Update, old: old.collect(), ..edit }
        };
        let mut updates: Vec<_> = inserts.extract_if(.., |edit| lands_on_stayer(edit)).map(as_update).collect();
        let mut found = probe(db, feed, Place::Target, &updates).await?;
        let new_rows = extract(&mut updates, &found, |found| found == Found::Missing);
        inserts.extend(new_rows.into_iter().map(|edit| Edit { op: Op::Insert, old: Row::new(), ..edit }));
        found.retain(|found| *found != Found::Missing);
        replaced += updates.len() as u64;
        moves.extend(extract(&mut updates, &found, |found| found == Found::Moving));
        self.conflicts += if feed.expects_stale_rows() { 0 } else { replaced };
        counted(db, feed, Place::Target, Action::Update, &updates).await
    }

    /// Halves a statement until the edits that fail stand alone.
    pub(super) async fn narrow(
        &mut self,
        db: &mut dyn Subscriber,
        feed: &Arc<Feed>,
        place: Place,
        action: Action,
        edits: &[Edit],
    ) -> Result<(), Error> {
        let mut halves = vec![edits];
        while let Some(edits) = halves.pop().filter(|edits| !edits.is_empty()) {
            match attempt(db, feed, place, action, edits).await? {
                None => {}
                Some(error) if edits.len() == 1 => self.settle(feed, edits, error)?,
                Some(_) => halves.extend([&edits[edits.len() / 2..], &edits[..edits.len() / 2]]),
            }
        }
        Ok(())
    }

    /// Moves are valid only together, so half of them is tried with the other half's rows taken out of its way.
    pub(super) async fn narrow_moves(
        &mut self,
        db: &mut dyn Subscriber,
        feed: &Arc<Feed>,
        place: Place,
        moves: &[Edit],
    ) -> Result<(), Error> {
        let mut moves = moves.to_vec();
        for round in 0.. {
            let Some(error) = attempt(db, feed, place, Action::Move, &moves).await? else { break };
            let (mut halves, mut guilty) = (Vec::new(), Vec::new());
            halves.extend((round < MOST_ROUNDS).then_some(0..moves.len()));
            while let Some(half) = halves.pop() {
                let others = moves[..half.start].iter().chain(&moves[half.end..]);
                let others: Vec<_> = others
                    .map(|edit| Edit { op: Op::Delete, old: edit.old.clone(), new: Row::new(), ..*edit })
                    .collect();
                db.savepoint().await?;
                counted(db, feed, Place::Target, Action::Delete, &others).await?;
                let failure = attempt(db, feed, place, Action::Move, &moves[half.clone()]).await?;
                db.end_savepoint(false).await?;
                match failure {
                    None => {}
                    Some(error) if half.len() == 1 => {
                        self.settle(feed, &moves[half.clone()], error)?;
                        guilty.push(half.start);
                    }
                    Some(_) => halves
                        .extend([half.start.midpoint(half.end)..half.end, half.start..half.start.midpoint(half.end)]),
                }
            }
            if guilty.is_empty() {
                return self.settle(feed, &moves, error);
            }
            guilty.into_iter().rev().for_each(|at| _ = moves.remove(at));
        }
        Ok(())
    }

    /// Passes over edits that failed, if the policy says so.
    pub(super) fn settle(&mut self, feed: &Arc<Feed>, edits: &[Edit], error: Error) -> Result<(), Error> {
        if self.care.narrow != Some(OnConflict::Skip) || !error.rejection().is_conflict() {
            return Err(error.at_record(edits[0].record));
        }
        self.conflicts += edits.len() as u64;
        self.skipped.extend(edits.iter().map(|edit| (feed.clone(), edit.clone(), error.to_string())));
        Ok(())
    }
}

/// The whole of a change, for the table of skips. Values are PostgreSQL's text, and a column that the change does not
/// carry has no key.
pub(crate) fn skip(table: &Table, edit: &Edit, header: &Header, reason: String) -> Skip {
    let object = |row: &Row| {
        let known = table.carried().zip(row).filter(|(_, value)| value.is_known());
        known.map(|(column, value)| (column.name.clone(), serde_json::Value::from(value.to_text()))).collect()
    };
    Skip {
        lsn: header.lsn,
        commit_time: header.commit_time,
        table: table.table_name(),
        op: edit.op.name(),
        before: (edit.op != Op::Insert).then(|| object(&edit.old)),
        after: (edit.op != Op::Delete).then(|| object(&edit.new)),
        reason,
    }
}
