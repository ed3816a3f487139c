//! Running a plan's steps inside one subscriber transaction, with the subscriber's constraints on.
//!
//! A net step goes deletes, updates, moves, inserts. Deletes only free unique values and plain updates keep theirs. The
//! moves, which the manual calls bounded updates, change a guarded column. They give up all their old values before they
//! take any new one. So every value that is taken is one of the final state, and that state was valid on the publisher.
//!
//! A transaction that is written in parts has no final state until its end. Its moves, and its inserts that collide, are
//! parked in a side table until then, and later changes look there first.

mod calls;
mod held;
mod ordered;
mod policy;

use std::collections::BTreeMap;
use std::sync::Arc;

use walrace_event::TableId;
use walrace_transform::Handler;

pub(crate) use self::policy::skip;
use crate::error::Rejection;
use crate::feed::{Feed, FeedId};
use crate::plan::{Edit, Net, Stamp};
use crate::subscriber::{Action, Found, Place, Subscriber};
use crate::{Error, OnConflict};

/// How to go about a transaction. After a failure it is tried again with more care.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Care {
    /// Fold ordered tables too, and park what collides across a barrier: a deferred constraint may have allowed the
    /// publisher an order that the subscriber refuses.
    pub(crate) fold_all: bool,
    /// Insert a row that is missing, and replace one that is in the way.
    pub(crate) overwrite: bool,
    /// Narrow a failed statement down to its rows, and follow this policy for each.
    pub(crate) narrow: Option<OnConflict>,
}

/// The state of one subscriber transaction.
#[derive(Default)]
pub(crate) struct Writer {
    care: Care,
    in_parts: bool,
    parked: BTreeMap<FeedId, Arc<Feed>>,
    held: BTreeMap<FeedId, held::Held>,
    /// Conflicts that were passed over, until `take_skips`.
    skipped: Vec<(Arc<Feed>, Edit, String)>,
    pub(crate) moves: u64,
    pub(crate) conflicts: u64,
}

impl Writer {
    pub(crate) fn new(care: Care, in_parts: bool) -> Self {
        Self { care, in_parts: in_parts || care.fold_all, ..Self::default() }
    }

    /// Puts the parked rows back. The publisher's constraints held at this point: a commit, or DDL on a table.
    pub(crate) async fn unpark(&mut self, db: &mut dyn Subscriber, only: Option<TableId>) -> Result<(), Error> {
        let wanted = |id: &FeedId| only.is_none_or(|only| only == id.table);
        for (_, feed) in self.parked.extract_if(.., |id, _| wanted(id)).collect::<Vec<_>>() {
            db.unpark(&feed).await.map_err(|error| error.in_table(feed.id.table, doing(&feed, Action::Insert)))?;
        }
        for (_, held) in self.held.extract_if(.., |id, _| wanted(id)).collect::<Vec<_>>() {
            self.release(db, held).await?;
        }
        Ok(())
    }

    async fn truncate(&mut self, db: &mut dyn Subscriber, feeds: &[Arc<Feed>], stamp: Stamp) -> Result<(), Error> {
        let (mut pipeline, mut emptied) = (calls::Pipeline::default(), Vec::new());
        for feed in feeds {
            self.unpark(db, Some(feed.id.table)).await?;
            match feed.truncation() {
                Handler::Default => match feed.keeps_from_truncate() {
                    Some(reason) => {
                        let problem = format!(
                            "{} was truncated, and {} {reason}; in a mapping, set `truncate` under [table.on] to a statement or \"skip\"",
                            feed.source, feed.target.name
                        );
                        return Err(Error::row(feed.id.table, Rejection::Other, problem));
                    }
                    None => emptied.push(feed),
                },
                Handler::Skip | Handler::Statements(_) => pipeline.push_calls(feed, None, stamp)?,
            }
        }
        if let Some(first) = emptied.first() {
            let truncated = db.truncate(&emptied.iter().map(|feed| &feed.target).collect::<Vec<_>>()).await;
            truncated
                .map_err(|error| error.in_table(first.id.table, format!("cannot truncate {}", first.target.name)))?;
        }
        pipeline.flush(db).await
    }

    async fn net(&mut self, db: &mut dyn Subscriber, feed: &Arc<Feed>, mut net: Net) -> Result<(), Error> {
        if self.held.contains_key(&feed.id) {
            // Every old row is one from before this step, so all are told apart before any is taken in.
            let mut follow: Vec<_> = net.deletes.extract_if(.., |edit| self.holds(feed, edit)).collect();
            follow.extend(net.updates.extract_if(.., |edit| self.holds(feed, edit)));
            self.hold(feed, follow, None)?;
        }
        if self.parked.contains_key(&feed.id) {
            for (action, edits) in [(Action::Delete, &mut net.deletes), (Action::Update, &mut net.updates)] {
                let found = probe(db, feed, Place::Parked, edits).await?;
                let parked = extract(edits, &found, |found| found != Found::Missing);
                self.write(db, feed, Place::Parked, action, &parked).await?;
            }
        }

        let looks_first = self.looks_first(feed);
        if looks_first {
            let found = probe(db, feed, Place::Target, &net.deletes).await?;
            let missing = extract(&mut net.deletes, &found, |found| found == Found::Missing);
            self.miss(feed, missing, &mut net.inserts)?;
        }
        self.write(db, feed, Place::Target, Action::Delete, &net.deletes).await?;

        // One update cannot collide with itself, so it needs no probe.
        let alone = matches!(&net.updates[..], [only] if !self.in_parts && !feed.may_change_fixed(only));
        let mut found = match looks_first {
            true => probe(db, feed, Place::Target, &net.updates).await?,
            false if alone => vec![Found::Still],
            false => classify(db, feed, &net.updates).await?,
        };
        let missing = extract(&mut net.updates, &found, |found| found == Found::Missing);
        self.miss(feed, missing, &mut net.inserts)?;
        found.retain(|found| *found != Found::Missing);
        let mut moves = extract(&mut net.updates, &found, |found| found == Found::Moving);
        self.write(db, feed, Place::Target, Action::Update, &net.updates).await?;

        let waits = self.cannot_replace_yet(feed);
        if self.replaces(feed) && !waits {
            self.make_way(db, feed, &mut moves, &mut net.inserts).await?;
        }
        if waits || self.in_parts && self.care.narrow == Some(OnConflict::Skip) {
            self.hold(feed, std::mem::take(&mut moves), None)?;
        }
        self.move_rows(db, feed, &moves).await?;
        self.insert(db, feed, &net.inserts).await
    }

    /// Whether a row count is not enough: a missing row may be in order, or a trigger may have swallowed the change.
    fn looks_first(&self, feed: &Feed) -> bool {
        self.care.overwrite
            || self.care.narrow.is_some()
            || feed.expects_missing_rows()
            || feed.target.triggered
            || self.replaces(feed)
    }

    async fn move_rows(&mut self, db: &mut dyn Subscriber, feed: &Arc<Feed>, moves: &[Edit]) -> Result<(), Error> {
        let alone = matches!(moves, [only] if !feed.may_change_fixed(only));
        if alone && !self.in_parts {
            return self.write(db, feed, Place::Target, Action::Update, moves).await;
        }
        let nothing_parked = !self.parked.contains_key(&feed.id);
        if moves.is_empty() || alone && nothing_parked && !collides(db, feed, Action::Update, moves).await? {
            return Ok(());
        }
        let place = if self.in_parts { self.park(db, feed).await? } else { Place::Target };
        self.moves += moves.len() as u64;
        self.write(db, feed, place, Action::Move, moves).await
    }

    async fn insert(&mut self, db: &mut dyn Subscriber, feed: &Arc<Feed>, inserts: &[Edit]) -> Result<(), Error> {
        if !self.in_parts || feed.guarded.is_empty() || inserts.is_empty() {
            return self.write(db, feed, Place::Target, Action::Insert, inserts).await;
        }
        if self.care.narrow.is_some() || self.cannot_replace_yet(feed) {
            return self.insert_or_hold(db, feed, inserts).await;
        }
        if collides(db, feed, Action::Insert, inserts).await? {
            let place = self.park(db, feed).await?;
            self.write(db, feed, place, Action::Insert, inserts).await?;
        }
        Ok(())
    }

    async fn park(&mut self, db: &mut dyn Subscriber, feed: &Arc<Feed>) -> Result<Place, Error> {
        if self.parked.insert(feed.id, feed.clone()).is_none() {
            let opened = db.open_side(feed, Place::Parked).await;
            opened
                .map_err(|error| error.in_table(feed.id.table, format!("cannot park rows of {}", feed.target.name)))?;
        }
        Ok(Place::Parked)
    }

    async fn write(
        &mut self,
        db: &mut dyn Subscriber,
        feed: &Arc<Feed>,
        place: Place,
        action: Action,
        edits: &[Edit],
    ) -> Result<(), Error> {
        if self.care.narrow.is_none() {
            return counted(db, feed, place, action, edits).await;
        }
        match action {
            Action::Move => self.narrow_moves(db, feed, place, edits).await,
            _ => self.narrow(db, feed, place, action, edits).await,
        }
    }
}

/// Writes, and checks that each edit changed one row.
async fn counted(
    db: &mut dyn Subscriber,
    feed: &Feed,
    place: Place,
    action: Action,
    edits: &[Edit],
) -> Result<(), Error> {
    let Some(first) = edits.first() else { return Ok(()) };
    let count = db
        .write(feed, place, action, edits)
        .await
        .map_err(|error| error.in_table(feed.id.table, doing(feed, action)))?;
    if count == edits.len() as u64 || feed.target.triggered {
        return Ok(());
    }
    Err(no_row(feed, first))
}

fn no_row(feed: &Feed, edit: &Edit) -> Error {
    Error::row(feed.id.table, Rejection::Conflict, format!("no row to {} in {}", edit.op.name(), feed.target.name))
}

/// Writes under a savepoint. Returns the lasting error that undid it, if any.
async fn attempt(
    db: &mut dyn Subscriber,
    feed: &Feed,
    place: Place,
    action: Action,
    edits: &[Edit],
) -> Result<Option<Error>, Error> {
    db.savepoint().await?;
    let failure = match counted(db, feed, place, action, edits).await {
        Err(error) if error.is_transient() => return Err(error),
        written => written.err(),
    };
    db.end_savepoint(failure.is_none()).await?;
    Ok(failure)
}

/// Writes to the target, unless that collides.
async fn collides(db: &mut dyn Subscriber, feed: &Feed, action: Action, edits: &[Edit]) -> Result<bool, Error> {
    match attempt(db, feed, Place::Target, action, edits).await? {
        None => Ok(false),
        Some(error) if error.rejection() == Rejection::Collision => Ok(true),
        Some(error) => Err(error),
    }
}

/// Tells which updates are moves: from their old rows where those hold the guarded columns, else from the subscriber's.
async fn classify(db: &mut dyn Subscriber, feed: &Feed, updates: &[Edit]) -> Result<Vec<Found>, Error> {
    match updates.iter().map(|update| feed.judge(update)).collect() {
        Some(found) => Ok(found),
        None => probe(db, feed, Place::Target, updates).await,
    }
}

async fn probe(db: &mut dyn Subscriber, feed: &Feed, place: Place, edits: &[Edit]) -> Result<Vec<Found>, Error> {
    if edits.is_empty() {
        return Ok(Vec::new());
    }
    let found = db.probe(feed, place, edits).await;
    found.map_err(|error| error.in_table(feed.id.table, format!("cannot look for rows in {}", feed.target.name)))
}

fn extract(edits: &mut Vec<Edit>, found: &[Found], wanted: impl Fn(Found) -> bool) -> Vec<Edit> {
    let mut found = found.iter();
    edits.extract_if(.., |_| found.next().is_some_and(|found| wanted(*found))).collect()
}

fn doing(feed: &Feed, action: Action) -> String {
    let verb = match action {
        Action::Insert => "insert into",
        Action::Update | Action::Move => "update",
        Action::Delete => "delete from",
    };
    format!("cannot {verb} {}", feed.target.name)
}
