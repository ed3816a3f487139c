//! Running a plan's steps inside one subscriber transaction, with the subscriber's constraints on.
//!
//! A net step goes deletes, updates, moves, inserts. Deletes only free unique values and plain updates keep theirs. The
//! moves, which are the updates that change a guarded column, give up all their old values before they take any new one.
//! So every value that is taken is one of the final state, and that state was valid on the publisher.
//!
//! A transaction that is written in parts has no final state until its end. Its moves, and its inserts that collide, are
//! parked in a side table until then, and later changes look there first.

mod ordered;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use walrace_event::{Header, Op, Row, Table, TableId, Value};

use crate::error::Rejection;
use crate::feed::Feed;
use crate::plan::{Edit, Net};
use crate::subscriber::{Action, Found, Place, Skip, Subscriber};
use crate::{Error, OnConflict};

/// How to go about a transaction. After a failure it is tried again with more care.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Care {
    /// Fold ordered tables too: a deferred constraint allowed the publisher an order that the subscriber refuses.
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
    parked: BTreeMap<TableId, Arc<Feed>>,
    /// Conflicts that were passed over, until `take_skips`.
    skipped: Vec<(Arc<Feed>, Edit, String)>,
    pub(crate) moves: u64,
    pub(crate) conflicts: u64,
}

impl Writer {
    pub(crate) fn new(care: Care, in_parts: bool) -> Self {
        Self { care, in_parts, ..Self::default() }
    }

    /// Puts the parked rows back. The publisher's constraints held at this point: a commit, or DDL on a table.
    pub(crate) async fn unpark(&mut self, db: &mut dyn Subscriber, only: Option<TableId>) -> Result<(), Error> {
        let feeds: Vec<_> = self.parked.extract_if(.., |id, _| only.is_none_or(|only| only == *id)).collect();
        for (id, feed) in feeds {
            db.unpark(&feed).await.map_err(|error| error.in_table(id, doing(&feed, Action::Insert)))?;
        }
        Ok(())
    }

    /// Skips happen only under narrowing, which takes one transaction at a time: the one of `header`.
    pub(crate) fn take_skips(&mut self, header: &Header) -> Vec<Skip> {
        self.skipped.drain(..).map(|(feed, edit, reason)| skip(&feed.source, &edit, header, reason)).collect()
    }

    async fn truncate(&mut self, db: &mut dyn Subscriber, feeds: &[Arc<Feed>]) -> Result<(), Error> {
        for feed in feeds.iter().filter(|feed| self.parked.contains_key(&feed.id())) {
            db.open_side(feed, Place::Parked).await?;
        }
        let truncated = db.truncate(&feeds.iter().map(|feed| &feed.target).collect::<Vec<_>>()).await;
        truncated.map_err(|error| error.in_table(feeds[0].id(), format!("cannot truncate {}", feeds[0].target.name)))
    }

    async fn net(&mut self, db: &mut dyn Subscriber, feed: &Arc<Feed>, mut net: Net) -> Result<(), Error> {
        if self.parked.contains_key(&feed.id()) {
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

        if self.replaces(feed) {
            self.make_way(db, feed, &mut moves, &mut net.inserts).await?;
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

    fn replaces(&self, feed: &Feed) -> bool {
        feed.key().is_some() && (self.care.overwrite || feed.expects_stale_rows())
    }

    fn miss(&mut self, feed: &Arc<Feed>, missing: Vec<Edit>, inserts: &mut Vec<Edit>) -> Result<(), Error> {
        for edit in missing.into_iter().filter(|_| !feed.expects_missing_rows()) {
            let mut problem = format!("no row to {} in {}", edit.op.name(), feed.target.name);
            if self.care.overwrite && edit.new.iter().all(Value::is_known) {
                self.conflicts += 1;
                inserts.extend((edit.op == Op::Update).then(|| Edit { op: Op::Insert, old: Row::new(), ..edit }));
                continue;
            } else if self.care.overwrite {
                problem +=
                    ", and it cannot be inserted, because the update leaves out a large value that did not change";
            }
            self.settle(feed, &[edit], Error::row(feed.id(), Rejection::Conflict, problem))?;
        }
        Ok(())
    }

    /// Deals with rows that hold a key which a move or an insert is about to take. The first gives way, and the second
    /// is updated in place, so that it keeps the columns that only the subscriber has.
    async fn make_way(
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
            false => db.write(feed, Place::Target, Action::Delete, &occupants).await?,
        };

        let candidates = inserts.extract_if(.., |edit| lands_on_stayer(edit));
        let mut updates: Vec<_> =
            candidates.map(|edit| Edit { op: Op::Update, old: edit.new.clone(), ..edit }).collect();
        let mut found = probe(db, feed, Place::Target, &updates).await?;
        let new_rows = extract(&mut updates, &found, |found| found == Found::Missing);
        inserts.extend(new_rows.into_iter().map(|edit| Edit { op: Op::Insert, old: Row::new(), ..edit }));
        found.retain(|found| *found != Found::Missing);
        replaced += updates.len() as u64;
        for mut edit in extract(&mut updates, &found, |found| found == Found::Moving) {
            // Only its key is known of the row that is there.
            feed.guarded
                .iter()
                .filter(|&&at| feed.column(at).fixed && !feed.identity.contains(&at))
                .for_each(|&at| edit.old[at] = Value::Absent);
            moves.push(edit);
        }
        if !updates.is_empty() {
            let written = db.write(feed, Place::Target, Action::Update, &updates).await;
            written.map_err(|error| error.in_table(feed.id(), doing(feed, Action::Update)))?;
        }
        self.conflicts += if feed.expects_stale_rows() { 0 } else { replaced };
        Ok(())
    }

    async fn move_rows(&mut self, db: &mut dyn Subscriber, feed: &Arc<Feed>, moves: &[Edit]) -> Result<(), Error> {
        let alone = matches!(moves, [only] if !feed.may_change_fixed(only));
        if alone && !self.in_parts {
            return self.write(db, feed, Place::Target, Action::Update, moves).await;
        }
        let nothing_parked = !self.parked.contains_key(&feed.id());
        if moves.is_empty() || alone && nothing_parked && !collides(db, feed, Action::Update, moves).await? {
            return Ok(());
        }
        let place = if self.in_parts { self.park(db, feed).await? } else { Place::Target };
        self.moves += moves.len() as u64;
        self.write(db, feed, place, Action::Move, moves).await
    }

    async fn insert(&mut self, db: &mut dyn Subscriber, feed: &Arc<Feed>, inserts: &[Edit]) -> Result<(), Error> {
        // Narrowing wants a collision where it happens, and a parked row shows one only at the end.
        if !self.in_parts || feed.guarded.is_empty() || self.care.narrow.is_some() || inserts.is_empty() {
            return self.write(db, feed, Place::Target, Action::Insert, inserts).await;
        }
        if collides(db, feed, Action::Insert, inserts).await? {
            let place = self.park(db, feed).await?;
            self.write(db, feed, place, Action::Insert, inserts).await?;
        }
        Ok(())
    }

    async fn park(&mut self, db: &mut dyn Subscriber, feed: &Arc<Feed>) -> Result<Place, Error> {
        if self.parked.insert(feed.id(), feed.clone()).is_none() {
            let opened = db.open_side(feed, Place::Parked).await;
            opened.map_err(|error| error.in_table(feed.id(), format!("cannot park rows of {}", feed.target.name)))?;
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
        let mut halves = vec![edits];
        while let Some(edits) = halves.pop().filter(|edits| !edits.is_empty()) {
            match attempt(db, feed, place, action, edits).await? {
                None => {}
                // Moves are valid only together.
                Some(error) if edits.len() == 1 || action == Action::Move => self.settle(feed, edits, error)?,
                Some(_) => halves.extend([&edits[edits.len() / 2..], &edits[..edits.len() / 2]]),
            }
        }
        Ok(())
    }

    /// Passes over edits that failed, if the policy says so.
    fn settle(&mut self, feed: &Arc<Feed>, edits: &[Edit], error: Error) -> Result<(), Error> {
        if self.care.narrow != Some(OnConflict::Skip) || !error.rejection().is_conflict() {
            return Err(error.at_record(edits[0].record));
        }
        self.conflicts += edits.len() as u64;
        self.skipped.extend(edits.iter().map(|edit| (feed.clone(), edit.clone(), error.to_string())));
        Ok(())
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
    let count =
        db.write(feed, place, action, edits).await.map_err(|error| error.in_table(feed.id(), doing(feed, action)))?;
    if count == edits.len() as u64 || feed.target.triggered {
        return Ok(());
    }
    Err(Error::row(feed.id(), Rejection::Conflict, format!("no row to {} in {}", first.op.name(), feed.target.name)))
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
    found.map_err(|error| error.in_table(feed.id(), format!("cannot look for rows in {}", feed.target.name)))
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

/// The whole of a change, for the table of skips. Values are PostgreSQL's text, and a column that the change does not
/// carry has no key.
pub(crate) fn skip(source: &Table, edit: &Edit, header: &Header, reason: String) -> Skip {
    let object = |row: &Row| {
        let known = source.carried().zip(row).filter(|(_, value)| value.is_known());
        known.map(|(column, value)| (column.name.clone(), serde_json::Value::from(value.to_text()))).collect()
    };
    Skip {
        lsn: header.lsn,
        commit_time: header.commit_time,
        table: source.table_name(),
        op: edit.op.name(),
        before: (edit.op != Op::Insert).then(|| object(&edit.old)),
        after: (edit.op != Op::Delete).then(|| object(&edit.new)),
        reason,
    }
}
