//! Each key's last record in some topics, and what it should be. They are kept in a temporary file, so that a topic of any
//! size takes little memory.

use std::sync::{Mutex, PoisonError};

use rusqlite::{Connection, params};
use walrace_event::{Problem, TableId};

use super::provenance::Writer;

/// A key may be in several partitions, if their number has changed. `expected` has a null digest for a version of a row in
/// which it does not exist.
const SCHEMA: &str = "
    PRAGMA journal_mode = OFF; PRAGMA cache_size = -16384; PRAGMA temp_store = FILE;
    CREATE TABLE held (topic, key, part, writer, digest, PRIMARY KEY (topic, key, part)) WITHOUT ROWID;
    CREATE TABLE expected (topic, key, writer, digest);
    CREATE INDEX by_key ON expected (topic, key);
    BEGIN";
const UNMARKED: i64 = 0;
const OTHER: i64 = -1;

/// The mutex is only to make it `Sync`.
pub(super) struct Keys(Mutex<Connection>);

/// A topic, by a number of the caller's choosing, and a key in it.
pub(super) type Key<'a> = (u32, &'a [u8]);

#[derive(Clone, Copy)]
pub(super) enum Finding {
    Missing,
    Extra,
    Different,
    /// A key that is not the table's.
    Foreign,
}

impl Keys {
    pub(super) fn new() -> Result<Self, Problem> {
        let open = || Connection::open("").and_then(|db| db.execute_batch(SCHEMA).map(|()| Self(db.into())));
        open().map_err(failed)
    }

    /// With no digest, a tombstone.
    pub(super) fn hold(
        &mut self,
        (topic, key): Key<'_>,
        partition: i32,
        writer: Writer,
        digest: Option<i64>,
    ) -> Result<(), Problem> {
        let writer = match writer {
            Writer::Table(id) => id.into(),
            Writer::Unmarked => UNMARKED,
            Writer::Other => OTHER,
        };
        match digest {
            Some(digest) => {
                self.run("REPLACE INTO held VALUES (?, ?, ?, ?, ?)", params![topic, key, partition, writer, digest])
            }
            None => {
                self.run("DELETE FROM held WHERE topic = ? AND key = ? AND part = ?", params![topic, key, partition])
            }
        }
    }

    pub(super) fn assign_unmarked(&mut self, topic: u32, table: Option<TableId>) -> Result<(), Problem> {
        self.run(
            "UPDATE held SET writer = ? WHERE topic = ? AND writer = ?",
            params![table.map_or(OTHER, i64::from), topic, UNMARKED],
        )
    }

    /// Visits each key and partition of a table's record, unless the key has one whose digest is not zero, or another's.
    pub(super) fn each_stale(
        &mut self,
        mut visit: impl FnMut(&[u8], i32) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        const SQL: &str = "SELECT key, part FROM held h
            WHERE NOT EXISTS (SELECT 1 FROM held WHERE (topic, key) = (h.topic, h.key) AND (digest <> 0 OR writer <= 0))";
        let mut statement = self.db().prepare(SQL).map_err(failed)?;
        let mut rows = statement.query_map([], |row| Ok((row.get::<_, Vec<u8>>(0)?, row.get(1)?))).map_err(failed)?;
        rows.try_for_each(|row| row.map_err(failed).and_then(|(key, partition)| visit(&key, partition)))
    }

    /// Notes a version of a row. One that `is_settled` replaces the earlier ones, and any other is one more.
    pub(super) fn expect(
        &mut self,
        (topic, key): Key<'_>,
        table: TableId,
        digest: Option<i64>,
        is_settled: bool,
    ) -> Result<(), Problem> {
        const ABSENT: &str = "INSERT INTO expected SELECT ?1, ?2, ?3, NULL
            WHERE NOT EXISTS (SELECT 1 FROM expected WHERE topic = ?1 AND key = ?2 AND writer = ?3)";
        let earlier =
            if is_settled { "DELETE FROM expected WHERE topic = ?1 AND key = ?2 AND writer = ?3" } else { ABSENT };
        self.run(earlier, params![topic, key, table])?;
        self.run("INSERT INTO expected VALUES (?, ?, ?, ?)", params![topic, key, table, digest])
    }

    /// The same for a truncate.
    pub(super) fn expect_none(&mut self, topic: u32, table: TableId, is_settled: bool) -> Result<(), Problem> {
        let sql = match is_settled {
            true => "DELETE FROM expected WHERE topic = ? AND writer = ?",
            false => {
                "INSERT INTO expected SELECT DISTINCT topic, key, writer, NULL FROM expected WHERE topic = ? AND writer = ?"
            }
        };
        self.run(sql, params![topic, table])
    }

    pub(super) fn is_expected(&mut self, (topic, key): Key<'_>) -> Result<bool, Problem> {
        let statement = self.db().prepare_cached("SELECT 1 FROM expected WHERE topic = ? AND key = ?");
        statement.and_then(|mut it| it.exists(params![topic, key])).map_err(failed)
    }

    /// How many keys there are of that kind, and the first few.
    pub(super) fn find(
        &mut self,
        topic: u32,
        table: TableId,
        finding: Finding,
        samples: usize,
    ) -> Result<(u64, Vec<Vec<u8>>), Problem> {
        const HELD: &str = "SELECT 1 FROM held h WHERE (h.topic, h.key) = (e.topic, e.key)";
        const VERSIONS: &str =
            "SELECT 1 FROM expected e WHERE (e.topic, e.key) = (h.topic, h.key) AND e.digest IS NOT NULL";
        let of_expected = |test: String| {
            format!("SELECT key FROM expected e WHERE topic = ?1 AND writer = ?2 GROUP BY key HAVING {test}")
        };
        let of_held = |test: &str| {
            format!("SELECT DISTINCT key FROM held h WHERE topic = ?1 AND {test} AND NOT EXISTS ({VERSIONS})")
        };
        let sql = match finding {
            Finding::Missing => of_expected(format!("count(digest) = count(*) AND NOT EXISTS ({HELD})")),
            Finding::Different => of_expected(format!(
                "count(digest) > 0 AND EXISTS ({HELD}) AND NOT EXISTS ({HELD} AND EXISTS ({}))",
                "SELECT 1 FROM expected v WHERE (v.topic, v.key, v.digest) = (h.topic, h.key, h.digest)"
            )),
            Finding::Extra => of_held("writer = ?2"),
            Finding::Foreign => of_held("writer <= 0 AND ?2 > 0"),
        };
        let (mut statement, mut found) = (self.db().prepare(&sql).map_err(failed)?, (0, Vec::new()));
        for key in statement.query_map(params![topic, table], |row| row.get(0)).map_err(failed)? {
            found.0 += 1;
            found.1.extend(Some(key.map_err(failed)?).filter(|_| found.0 <= samples as u64));
        }
        Ok(found)
    }

    fn run(&mut self, sql: &str, parameters: &[&dyn rusqlite::ToSql]) -> Result<(), Problem> {
        self.db().prepare_cached(sql).and_then(|mut statement| statement.execute(parameters)).map(drop).map_err(failed)
    }

    fn db(&mut self) -> &mut Connection {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

fn failed(error: rusqlite::Error) -> Problem {
    Problem::unavailable(format!(
        "cannot keep a topic's keys in a temporary file: {error}; make room in TMPDIR or /tmp"
    ))
}
