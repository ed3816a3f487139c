//! The state topic, which is one row for each key.

use rusqlite::Connection;
use walrace_event::Offset;

use super::file::Fault;
use super::pack::checksum;
use super::topic::TopicRow;
use crate::store::Latest;

/// A value that fails its checksum is given as empty. No key decodes from that, and a reset mends it.
pub(super) fn read(db: &Connection, topic: &TopicRow) -> Result<Latest, Fault> {
    let mut latest = Latest { extent: topic.extent(), ..Latest::default() };
    let mut select = db.prepare("SELECT key, position, checksum, value FROM state WHERE topic = ?")?;
    for row in select.query_map([topic.id], |row| row.try_into())? {
        let (key, offset, stored, mut value): (String, i64, u32, Vec<u8>) = row?;
        if checksum_of(&key, offset, &value) != stored {
            value.clear();
        }
        latest.records.insert(key, (Offset(offset), Some(value)));
    }
    Ok(latest)
}

/// `None` removes a key.
pub(super) fn put<'a>(
    db: &Connection,
    mut topic: TopicRow,
    changes: impl IntoIterator<Item = (&'a str, Option<&'a [u8]>)>,
) -> Result<(), Fault> {
    const PUT: &str = "INSERT INTO state VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET position = ?3, checksum = ?4, value = ?5";
    for (key, value) in changes {
        let offset = topic.end.0;
        match value {
            Some(value) => {
                db.prepare_cached(PUT)?.execute((topic.id, key, offset, checksum_of(key, offset, value), value))?
            }
            None => db.prepare_cached("DELETE FROM state WHERE topic = ? AND key = ?")?.execute((topic.id, key))?,
        };
        topic.end = topic.end.next();
    }
    topic.save(db)
}

fn checksum_of(key: &str, offset: i64, value: &[u8]) -> u32 {
    checksum([crc32fast::hash(key.as_bytes()).into(), offset], value)
}
