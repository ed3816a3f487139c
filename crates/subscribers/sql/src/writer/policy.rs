//! Rows that are missing or in the way, and narrowing a failed statement down to them.

use std::sync::Arc;

use foldhash::HashSet;
use walrace_event::{Code, Identity, Op, Problem, Row, Value};
use walrace_plan::{Edit, Feed, Found, OnConflict, Place};

use super::{Writer, doing, extract, missing_row, probe, try_write, write_counted};
use crate::engine::{Engine, Operation};

/// A move that is skipped leaves its row in the way of the next one in a shift. This many are followed one by one.
const MOST_ROUNDS: usize = 8;

impl Writer {
    /// Whether a row that is there is replaced by a new one with its key.
    pub(super) fn replaces(&self, feed: &Feed) -> bool {
        feed.key().is_some() && (self.mode.overwrite || feed.expects_stale_rows())
    }

    /// Whether such a row may only be one that a later part moves: the publisher lets two rows share this key for a
    /// moment, unless it is the very key that identifies them.
    pub(super) fn cannot_replace_yet(&self, feed: &Feed) -> bool {
        let is_identity = feed.table.identity == Identity::Key
            && feed.key().is_some_and(|key| key.columns.len() == feed.identity.len());
        self.in_parts && self.replaces(feed) && !is_identity
    }

    pub(super) fn handle_missing(
        &mut self,
        feed: &Arc<Feed>,
        missing: Vec<Edit>,
        inserts: &mut Vec<Edit>,
    ) -> Result<(), Problem> {
        for edit in missing.into_iter().filter(|_| !feed.expects_missing_rows()) {
            let mut error = missing_row(feed, &edit);
            if self.mode.overwrite && edit.new.iter().all(Value::is_known) {
                self.conflicts += 1;
                inserts.extend((edit.op == Op::Update).then(|| Edit { op: Op::Insert, old: Row::new(), ..edit }));
                continue;
            } else if self.mode.overwrite {
                let problem = format!(
                    "{error}, and it cannot be inserted, because the update leaves out a large value that did not change"
                );
                error = Problem::of_table(feed.id.table, Code::Conflict, problem);
            }
            self.skip_or_stop(feed, &[edit], error)?;
        }
        Ok(())
    }

    /// A row that holds the key which a move is about to take is deleted. One that holds an insert's key is updated in
    /// place, so that it keeps the columns that only the subscriber has.
    pub(super) async fn replace_occupants(
        &mut self,
        db: &mut dyn Engine,
        feed: &Feed,
        moves: &mut Vec<Edit>,
        inserts: &mut Vec<Edit>,
    ) -> Result<(), Problem> {
        let key =
            |row: &Row| feed.key().iter().flat_map(|key| &key.columns).map(|c| row[c.0].clone()).collect::<Vec<_>>();
        let vacated: HashSet<_> = moves.iter().map(|edit| key(&edit.old)).collect();
        let key_is_not_vacated = |edit: &Edit| !vacated.contains(&key(&edit.new));

        let occupants = moves.iter().filter(|edit| key_is_not_vacated(edit));
        let occupants: Vec<_> =
            occupants.map(|edit| Edit { op: Op::Delete, old: edit.new.clone(), new: Row::new(), ..*edit }).collect();
        let mut replaced = match occupants.is_empty() {
            true => 0,
            false => db
                .write_edits(feed, Place::Target, Operation::Delete, &occupants)
                .await
                .map_err(|error| error.in_table(feed.id.table, doing(feed, Operation::Delete)))?,
        };

        // Only its key is known of the row that may be there.
        let as_update = |edit: Edit| {
            let in_key = |at: usize| feed.key().iter().flat_map(|key| &key.columns).any(|column| column.0 == at);
            let old =
                edit.new.iter().enumerate().map(|(at, value)| if in_key(at) { value.clone() } else { Value::Absent });
            Edit { op: Op::Update, old: old.collect(), ..edit }
        };
        let mut updates: Vec<_> = inserts.extract_if(.., |edit| key_is_not_vacated(edit)).map(as_update).collect();
        let mut found = probe(db, feed, Place::Target, &updates).await?;
        let new_rows = extract(&mut updates, &found, |found| found == Found::Missing);
        inserts.extend(new_rows.into_iter().map(|edit| Edit { op: Op::Insert, old: Row::new(), ..edit }));
        found.retain(|found| *found != Found::Missing);
        replaced += updates.len() as u64;
        moves.extend(extract(&mut updates, &found, |found| found == Found::Moving));
        self.conflicts += if feed.expects_stale_rows() { 0 } else { replaced };
        write_counted(db, feed, Place::Target, Operation::Update, &updates).await
    }

    /// Halves a statement until the edits that fail stand alone.
    pub(super) async fn narrow(
        &mut self,
        db: &mut dyn Engine,
        feed: &Arc<Feed>,
        place: Place,
        operation: Operation,
        edits: &[Edit],
    ) -> Result<(), Problem> {
        let mut halves = vec![edits];
        while let Some(edits) = halves.pop().filter(|edits| !edits.is_empty()) {
            match try_write(db, feed, place, operation, edits).await? {
                None => {}
                Some(error) if edits.len() == 1 => self.skip_or_stop(feed, edits, error)?,
                Some(_) => halves.extend([&edits[edits.len() / 2..], &edits[..edits.len() / 2]]),
            }
        }
        Ok(())
    }

    /// Moves are valid only together, so half of them is tried with the other half's rows taken out of its way.
    pub(super) async fn narrow_moves(
        &mut self,
        db: &mut dyn Engine,
        feed: &Arc<Feed>,
        place: Place,
        moves: &[Edit],
    ) -> Result<(), Problem> {
        let mut moves = moves.to_vec();
        for round in 0.. {
            let Some(error) = try_write(db, feed, place, Operation::Move, &moves).await? else { break };
            let (mut halves, mut failing) = (Vec::new(), Vec::new());
            halves.extend((round < MOST_ROUNDS).then_some(0..moves.len()));
            while let Some(half) = halves.pop() {
                let others = moves[..half.start].iter().chain(&moves[half.end..]);
                let others: Vec<_> = others
                    .map(|edit| Edit { op: Op::Delete, old: edit.old.clone(), new: Row::new(), ..*edit })
                    .collect();
                db.savepoint().await?;
                write_counted(db, feed, Place::Target, Operation::Delete, &others).await?;
                let failure = try_write(db, feed, place, Operation::Move, &moves[half.clone()]).await?;
                db.end_savepoint(false).await?;
                match failure {
                    None => {}
                    Some(error) if half.len() == 1 => {
                        self.skip_or_stop(feed, &moves[half.clone()], error)?;
                        failing.push(half.start);
                    }
                    Some(_) => halves
                        .extend([half.start.midpoint(half.end)..half.end, half.start..half.start.midpoint(half.end)]),
                }
            }
            if failing.is_empty() {
                return self.skip_or_stop(feed, &moves, error);
            }
            failing.into_iter().rev().for_each(|at| _ = moves.remove(at));
        }
        Ok(())
    }

    /// Passes over edits that failed, if the policy says so.
    pub(super) fn skip_or_stop(&mut self, feed: &Arc<Feed>, edits: &[Edit], error: Problem) -> Result<(), Problem> {
        if self.mode.narrow != Some(OnConflict::Skip) || !error.code.is_conflict() {
            return Err(error.at_record(edits[0].record));
        }
        self.conflicts += edits.len() as u64;
        self.skipped.extend(edits.iter().map(|edit| (feed.clone(), edit.clone(), error.to_string())));
        Ok(())
    }
}
