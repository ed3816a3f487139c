//! A topic's row, and deleting its oldest packs.

use rusqlite::{Connection, OptionalExtension, Row};
use walrace_event::{Offset, Timestamp};

use super::file::{Fault, PAGE_BYTES};
use crate::names::Topic;
use crate::store::Extent;

/// One transaction deletes no more than this, since deleting a pack reads all its pages.
const STEP_PACKS: i64 = 512;
const STEP_BYTES: i64 = 4 << 20;

pub(super) struct TopicRow {
    pub(super) id: i64,
    pub(super) name: String,
    kind: i64,
    pub(super) start: Offset,
    pub(super) end: Offset,
    pub(super) bytes: i64,
    pub(super) epoch: i64,
}

/// The oldest pack of a topic, as a candidate for deletion.
pub(super) struct Oldest {
    pub(super) end: Offset,
    pub(super) written: Timestamp,
    /// The room that the packs before it have freed.
    pub(super) freed: i64,
}

impl TopicRow {
    pub(super) fn find(db: &Connection, name: &str) -> Result<Option<Self>, Fault> {
        Ok(db.prepare_cached("SELECT * FROM topics WHERE name = ?")?.query_row([name], Self::decode).optional()?)
    }

    pub(super) fn all(db: &Connection) -> Result<Vec<Self>, Fault> {
        Ok(db.prepare_cached("SELECT * FROM topics")?.query_map([], Self::decode)?.collect::<Result<_, _>>()?)
    }

    pub(super) fn is(&self, kind: Topic) -> bool {
        self.kind == kind as i64
    }

    pub(super) fn extent(&self) -> Extent {
        Extent { start: self.start, end: self.end }
    }

    pub(super) fn save(&self, db: &Connection) -> Result<(), Fault> {
        let mut update =
            db.prepare_cached("UPDATE topics SET start = ?, end = ?, bytes = ?, epoch = ? WHERE id = ?")?;
        Ok(update.execute((self.start.0, self.end.0, self.bytes, self.epoch, self.id)).map(drop)?)
    }

    /// Deletes packs from the start while they are `due`. Returns whether it left some for another step.
    pub(super) fn delete_oldest(&mut self, db: &Connection, due: impl Fn(Oldest) -> bool) -> Result<bool, Fault> {
        const OLDEST: &str =
            "SELECT end, written, length(records) FROM packs WHERE topic = ? AND end <= ? ORDER BY end";
        let (mut count, mut freed, mut has_more) = (0, 0, false);
        for pack in db.prepare_cached(OLDEST)?.query_map((self.id, self.end.0), |row| row.try_into())? {
            let (end, written, length) = pack?;
            has_more = count == STEP_PACKS || freed >= STEP_BYTES;
            if has_more || !due(Oldest { end: Offset(end), written: Timestamp(written), freed }) {
                break;
            }
            (self.start, count, freed) = (Offset(end), count + 1, freed + room_for(length));
        }
        if count > 0 {
            db.prepare_cached("DELETE FROM packs WHERE topic = ? AND end <= ?")?.execute((self.id, self.start.0))?;
            self.bytes = self.bytes.saturating_sub(freed);
            self.save(db)?;
        }
        Ok(has_more)
    }

    /// Deletes what a writer left uncommitted. The caller saves the row.
    pub(super) fn delete_beyond_end(&mut self, db: &Connection) -> Result<(), Fault> {
        let mut delete = db.prepare("DELETE FROM packs WHERE topic = ? AND end > ? RETURNING length(records)")?;
        for length in delete.query_map((self.id, self.end.0), |row| row.get(0))? {
            self.bytes = self.bytes.saturating_sub(room_for(length?));
        }
        Ok(())
    }

    fn decode(row: &Row<'_>) -> rusqlite::Result<Self> {
        let (id, name, kind, start, end, bytes, epoch) = row.try_into()?;
        Ok(Self { id, name, kind, start: Offset(start), end: Offset(end), bytes, epoch })
    }
}

/// The room that a pack of this length takes in the file, at most. SQLite does not split a small row between pages.
pub(super) fn room_for(length: i64) -> i64 {
    let with_overhead = length + 80;
    match PAGE_BYTES / with_overhead {
        0 => (with_overhead / PAGE_BYTES + 1) * PAGE_BYTES,
        rows_in_a_page => PAGE_BYTES / rows_in_a_page,
    }
}

pub(super) fn create(db: &Connection, name: &str, kind: Topic) -> Result<(), Fault> {
    if TopicRow::find(db, name)?.is_none() {
        db.execute("INSERT INTO topics(name, kind) VALUES (?, ?)", (name, kind as i64))?;
    }
    Ok(())
}

/// Returns whether the topic has gone.
pub(super) fn delete_some(db: &Connection, name: &str) -> Result<bool, Fault> {
    let Some(mut topic) = TopicRow::find(db, name)? else { return Ok(true) };
    if topic.delete_oldest(db, |_| true)? {
        return Ok(false);
    }
    topic.delete_beyond_end(db)?;
    db.execute("DELETE FROM topics WHERE id = ?", [topic.id])?;
    Ok(true)
}
