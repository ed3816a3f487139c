//! What the file keeps.
//!
//! Changes that every subscription has passed go after a day, in which `tail`, `verify` and a table that is catching up
//! may still want them. At the size limit the oldest go whoever needs them, so that capture never waits for a
//! subscriber. Snapshots use the room that the changes leave, and their writer waits for their readers.

use std::time::Duration;

use rusqlite::Connection;
use walrace_event::{Offset, Timestamp};

use super::file::{Fault, PAGE_BYTES};
use super::topic::TopicRow;
use crate::names::Topic;
use crate::store::Hold;

const KEPT_UNNEEDED: Duration = Duration::from_hours(24);
/// Changes leave snapshots at least one part in this many of the limit.
const SNAPSHOT_SHARE: i64 = 8;
/// A transaction is large from one part in this many.
const LARGE_SHARE: i64 = 16;
/// A snapshot stops waiting for a reader that has not asked for a record for this long.
const HOLD_LASTS: Duration = Duration::from_mins(1);
/// Free pages beyond these go back to the file system.
const SPARE_PAGES: i64 = (16 << 20) / PAGE_BYTES;

/// The size limit, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Limit(i64);

/// What one step of deleting has achieved.
pub(super) struct Trimmed {
    pub(super) has_more: bool,
    /// By how much the snapshots exceed their room.
    pub(super) snapshot_excess: i64,
}

/// The reader of a snapshot that is furthest behind.
pub(super) struct Slowest {
    pub(super) needed: Offset,
    pub(super) rereads: bool,
}

impl Limit {
    pub(super) fn new(bytes: u64) -> Self {
        Self(i64::try_from(bytes).unwrap_or(i64::MAX))
    }

    pub(super) fn is_large(self, bytes: i64) -> bool {
        bytes > self.0 / LARGE_SHARE
    }

    /// How much may be written between two trimmings.
    pub(super) fn slack(self) -> i64 {
        (self.0 / 32).min(1 << 20)
    }

    /// About how much more the logs can take before the record at `needed` may go.
    pub(super) fn room_left(self, db: &Connection, log: &TopicRow, needed: Offset) -> Result<u64, Fault> {
        let logs = TopicRow::all(db)?.into_iter().filter(|row| row.is(Topic::Log));
        let others = logs.filter(|other| other.id != log.id).map(|other| other.bytes).fold(0, i64::saturating_add);
        // Summing the packs would read through all that a subscription lags by, so its records count as average ones.
        let share = (log.end.0 - needed.0).max(0) as f64 / (log.end.0 - log.start.0).max(1) as f64;
        let unread = (log.bytes as f64 * share) as i64;
        Ok(self.room_for_logs().saturating_sub(others).saturating_sub(unread).max(0).cast_unsigned())
    }

    fn room_for_logs(self) -> i64 {
        self.0 - self.0 / SNAPSHOT_SHARE
    }

    /// Deletes some of what is due, in all the file's topics.
    pub(super) fn trim(self, db: &Connection) -> Result<Trimmed, Fault> {
        let (mut logs, others): (Vec<_>, Vec<_>) = TopicRow::all(db)?.into_iter().partition(|row| row.is(Topic::Log));
        let mut snapshots: Vec<_> = others.into_iter().filter(|row| row.is(Topic::Snapshots)).collect();
        let total = |topics: &[TopicRow]| topics.iter().map(|topic| topic.bytes).fold(0, i64::saturating_add);
        let (now, mut has_more) = (Timestamp::now(), false);

        // The largest log pays, so that a busy publication does not expire a quiet one's changes.
        logs.sort_by_key(|log| std::cmp::Reverse(log.bytes));
        let mut excess = total(&logs).saturating_sub(self.room_for_logs().saturating_add(allowance(db)?));
        for log in &mut logs {
            let (needed, excess) = (needed_from(db, log)?, std::mem::take(&mut excess));
            has_more |= log.delete_oldest(db, |pack| {
                pack.freed < excess || pack.end <= needed && now.since(pack.written) > KEPT_UNNEEDED
            })?;
        }

        let room = self.0.saturating_sub(total(&logs)).max(self.0 / SNAPSHOT_SHARE);
        for index in 0..snapshots.len() {
            let (excess, topic) = (total(&snapshots).saturating_sub(room), &mut snapshots[index]);
            let needed = slowest_reader(db, topic)?.map_or(topic.end, |slowest| slowest.needed);
            has_more |= topic.delete_oldest(db, |pack| {
                pack.end <= needed && (pack.freed < excess || now.since(pack.written) > KEPT_UNNEEDED)
            })?;
        }
        Ok(Trimmed { has_more: shrink(db)? || has_more, snapshot_excess: total(&snapshots).saturating_sub(room) })
    }
}

/// The room that the logs may take beyond the limit: that of their largest transaction, while they have its start. One
/// that a crash cut short is sent again, and a subscriber has to read both.
fn allowance(db: &Connection) -> Result<i64, Fault> {
    const FORGET: &str =
        "DELETE FROM large_transactions AS large WHERE start < (SELECT start FROM topics WHERE id = large.topic)";
    const SUM: &str = "SELECT coalesce(sum(largest), 0) \
                       FROM (SELECT max(bytes) AS largest FROM large_transactions GROUP BY status = 'abandoned')";
    db.prepare_cached(FORGET)?.execute([])?;
    Ok(db.prepare_cached(SUM)?.query_row([], |row| row.get(0))?)
}

/// Returns whether there is more to give back.
fn shrink(db: &Connection) -> Result<bool, Fault> {
    let is_due = db.prepare_cached("PRAGMA freelist_count")?.query_row([], |row| row.get::<_, i64>(0))? > SPARE_PAGES;
    if is_due {
        // It frees one page for each row that is taken.
        db.prepare("PRAGMA incremental_vacuum(512)")?.query_map([], |_| Ok(()))?.collect::<Result<(), _>>()?;
    }
    Ok(is_due)
}

pub(super) fn note_large(
    db: &Connection,
    log: &TopicRow,
    start: Offset,
    bytes: i64,
    is_whole: bool,
) -> Result<(), Fault> {
    let row = (log.id, start.0, bytes, if is_whole { "whole" } else { "open" });
    Ok(db.prepare_cached("REPLACE INTO large_transactions VALUES (?, ?, ?, ?)")?.execute(row).map(drop)?)
}

pub(super) fn abandon_large(db: &Connection, log: &TopicRow) -> Result<(), Fault> {
    db.execute("DELETE FROM large_transactions WHERE topic = ? AND start >= ?", (log.id, log.end.0))?;
    db.execute("UPDATE large_transactions SET status = 'abandoned' WHERE topic = ? AND status = 'open'", [log.id])?;
    Ok(())
}

/// The first offset that any subscription needs. Until one has a bookmark, that is all of the log.
pub(super) fn needed_from(db: &Connection, log: &TopicRow) -> Result<Offset, Fault> {
    let mut select = db.prepare_cached("SELECT min(needed) FROM bookmarks WHERE topic = ?")?;
    Ok(select.query_row([log.id], |row| row.get::<_, Option<i64>>(0))?.map_or(log.start, Offset))
}

pub(super) fn set_bookmark(
    db: &Connection,
    log: &TopicRow,
    subscription: &str,
    needed: Option<Offset>,
) -> Result<(), Fault> {
    match needed {
        Some(needed) => db.execute("REPLACE INTO bookmarks VALUES (?, ?, ?)", (log.id, subscription, needed.0))?,
        None => db.execute("DELETE FROM bookmarks WHERE topic = ? AND subscription = ?", (log.id, subscription))?,
    };
    Ok(())
}

pub(super) fn slowest_reader(db: &Connection, snapshots: &TopicRow) -> Result<Option<Slowest>, Fault> {
    // A clock that was set back must not make a dead reader's hold last.
    let lapsed = (Timestamp::now().0, HOLD_LASTS.as_micros() as i64);
    db.prepare_cached("DELETE FROM holds WHERE seen NOT BETWEEN ?1 - ?2 AND ?1 + ?2")?.execute(lapsed)?;
    let mut select =
        db.prepare_cached("SELECT min(needed), max(rereads) FROM holds WHERE topic = ? AND needed >= ?")?;
    let (needed, rereads): (Option<i64>, Option<bool>) =
        select.query_row((snapshots.id, snapshots.start.0), |row| row.try_into())?;
    Ok(needed.zip(rereads).map(|(needed, rereads)| Slowest { needed: Offset(needed), rereads }))
}

/// A request's next reader takes its hold over, so that a crashed one's does not keep the writer waiting.
pub(super) fn set_hold(
    db: &Connection,
    snapshots: &TopicRow,
    hold: Hold,
    reader: i64,
    needed: Offset,
) -> Result<(), Fault> {
    let row = (snapshots.id, hold.request, reader, needed.0, hold.rereads, Timestamp::now().0);
    Ok(db.prepare_cached("REPLACE INTO holds VALUES (?, ?, ?, ?, ?, ?)")?.execute(row).map(drop)?)
}

pub(super) fn release_hold(db: &Connection, reader: i64) -> Result<(), Fault> {
    Ok(db.execute("DELETE FROM holds WHERE reader = ? AND NOT rereads", [reader]).map(drop)?)
}
