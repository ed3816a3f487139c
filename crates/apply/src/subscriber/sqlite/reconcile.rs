//! Comparing a target with a side table that holds a snapshot, and writing only the rows that differ. It is all done
//! in SQL, whose sorts and sets spill to disk.

use super::find::{exactly, same};
use super::syntax::quote;
use super::{ROW, Sqlite, list, names, stored_columns};
use crate::feed::Feed;
use crate::subscriber::Place;
use crate::{Differences, Error};

/// The SQL fragments for one target `t` and its side table `s`.
struct Pair<'a> {
    feed: &'a Feed,
    target: String,
    side: String,
    /// The key's columns and the condition that joins by them, unless the table is a multiset.
    key: Option<(Vec<usize>, String)>,
}

impl Sqlite {
    /// In the order of a net step, and for the same reason. A row that stays keeps the subscriber's own columns.
    pub(super) fn reconcile_with_stage(&mut self, feed: &Feed, delete: bool) -> Result<Differences, Error> {
        if feed.written.is_empty() {
            return self.reconcile_count(feed, delete);
        }
        // A key that is narrower than the publisher's may not be unique in the snapshot, and a join would hide that.
        self.index_side(feed, Place::Stage)?;
        let (pair, access) = (self.pair(feed, Place::Stage), self.access(feed, Place::Target)?);
        let (Pair { target, side, .. }, or_abort) = (&pair, access.or_abort);

        let mut done = Differences::default();
        if delete {
            done.extra.rows =
                self.run(&format!("DELETE FROM {target} AS t WHERE {}", pair.is_extra(&access.address)))?;
        }
        let written = names(feed, &feed.written);
        if let Some(moves) = pair.differs(&feed.guarded) {
            let stored = stored_columns(feed);
            let transit = self.open_transit(stored.len())?;
            let values =
                list(&stored, ", ", |name| format!("{}.{name}", if written.contains(name) { "s" } else { "t" }));
            done.different.rows =
                self.run(&format!("INSERT INTO {transit} SELECT {values} FROM {target} t, {side} s WHERE {moves}"))?;
            if done.different.rows > 0 {
                self.run(&format!("DELETE FROM {target} AS t WHERE EXISTS (SELECT 1 FROM {side} s WHERE {moves})"))?;
                self.land_transit(feed, &transit)?;
            }
        }
        let plain: Vec<_> = feed.written.iter().copied().filter(|at| !feed.guarded.contains(at)).collect();
        if let Some(differs) = pair.differs(&plain) {
            let assignments = list(names(feed, &plain), ", ", |name| format!("{name} = s.{name}"));
            done.different.rows +=
                self.run(&format!("UPDATE{or_abort} {target} AS t SET {assignments} FROM {side} s WHERE {differs}"))?;
        }
        let (columns, missing) = (written.join(", "), pair.is_missing());
        done.missing.rows = self.run(&format!(
            "INSERT{or_abort} INTO {target} ({columns}) SELECT {columns} FROM {side} s WHERE {missing}"
        ))?;
        Ok(done)
    }

    pub(super) fn compare_with_scratch(&self, feed: &Feed, samples: usize) -> Result<Differences, Error> {
        if feed.written.is_empty() {
            return self.compare_counts(feed, Place::Scratch);
        }
        let pair = self.pair(feed, Place::Scratch);
        let Pair { target, side, .. } = &pair;
        // Each row gives the kind of a difference, its key, and how many rows it stands for.
        let sql = match &pair.key {
            Some((key, _)) => {
                let (ours, theirs) = (sample(&pair.of("s", key)), sample(&pair.of("t", key)));
                format!(
                    "SELECT 0, {ours}, 1 FROM {side} s WHERE {} UNION ALL SELECT 1, {theirs}, 1 FROM {target} t WHERE {} \
                     UNION ALL SELECT 2, {theirs}, 1 FROM {target} t, {side} s WHERE {}",
                    pair.is_missing(),
                    pair.is_extra(&[]),
                    pair.differs(&feed.written).unwrap_or_default(),
                )
            }
            None => {
                let (values, columns) = (pair.values(), pair.aliases());
                format!(
                    "SELECT sum(sign) < 0, {}, abs(sum(sign)) FROM (SELECT {values}, 1 AS sign FROM {side} \
                     UNION ALL SELECT {values}, -1 FROM {target}) GROUP BY {} HAVING sum(sign) <> 0",
                    sample(&columns),
                    exactly(&columns),
                )
            }
        };
        let (mut found, mut statement) = (Differences::default(), self.db.prepare(&sql)?);
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let kind = found.of_kind(row.get(0)?);
            kind.rows += row.get::<_, i64>(2)?.cast_unsigned();
            if kind.samples.len() < samples {
                let key = row.get_ref(1)?.as_bytes().unwrap_or_default();
                kind.samples.push(String::from_utf8_lossy(key).into_owned());
            }
        }
        Ok(found)
    }

    /// Rows that have no columns are all alike.
    fn compare_counts(&self, feed: &Feed, side: Place) -> Result<Differences, Error> {
        let (target, side) = (self.table(feed, Place::Target), self.table(feed, side));
        let sql = format!("SELECT (SELECT count(*) FROM {side}) - (SELECT count(*) FROM {target})");
        let lacking: i64 = self.db.query_row(&sql, [], |row| row.get(0))?;
        let mut found = Differences::default();
        found.of_kind((lacking < 0).into()).rows = lacking.unsigned_abs();
        Ok(found)
    }

    fn reconcile_count(&mut self, feed: &Feed, delete: bool) -> Result<Differences, Error> {
        let (mut done, target) = (self.compare_counts(feed, Place::Stage)?, self.table(feed, Place::Target));
        let address = list(&self.access(feed, Place::Target)?.address, ", ", |(name, _)| name.clone());
        let surplus = format!("SELECT {address} FROM {target} LIMIT {}", if delete { done.extra.rows } else { 0 });
        done.extra.rows = self.run(&format!("DELETE FROM {target} WHERE ({address}) IN ({surplus})"))?;
        let mut insert = self.db.prepare(&format!("INSERT INTO {target} DEFAULT VALUES"))?;
        (0..done.missing.rows).try_for_each(|_| insert.execute([]).map(drop))?;
        Ok(done)
    }

    fn pair<'a>(&self, feed: &'a Feed, side: Place) -> Pair<'a> {
        let key =
            feed.key().filter(|key| key.columns.iter().all(|column| feed.written.contains(&column.0))).map(|key| {
                let condition = list(&key.columns, " AND ", |(at, collation)| {
                    let name = quote(&feed.column(*at).name);
                    same(&format!("t.{name}"), &format!("s.{name}"), collation)
                });
                (key.columns.iter().map(|column| column.0).collect(), condition)
            });
        Pair { feed, target: self.table(feed, Place::Target), side: self.table(feed, side), key }
    }
}

impl Pair<'_> {
    fn of(&self, table: &str, columns: &[usize]) -> Vec<String> {
        names(self.feed, columns).into_iter().map(|name| format!("{table}.{name}")).collect()
    }

    /// The written columns, under `aliases`.
    fn values(&self) -> String {
        list(names(self.feed, &self.feed.written).iter().zip(self.aliases()), ", ", |(name, alias)| {
            format!("{name} AS {alias}")
        })
    }

    fn aliases(&self) -> Vec<String> {
        (0..self.feed.written.len()).map(|n| format!("v{n}")).collect()
    }

    /// `t` and `s` have the same key, and differ in these columns.
    fn differs(&self, columns: &[usize]) -> Option<String> {
        let (_, same_key) = self.key.as_ref().filter(|_| !columns.is_empty())?;
        Some(format!(
            "{same_key} AND ({}) IS NOT ({})",
            exactly(&self.of("t", columns)),
            self.of("s", columns).join(", ")
        ))
    }

    /// Only a multiset needs the target's `address`.
    fn is_extra(&self, address: &[(String, String)]) -> String {
        match &self.key {
            Some((_, same_key)) => format!("NOT EXISTS (SELECT 1 FROM {} s WHERE {same_key})", self.side),
            None => {
                let columns: Vec<_> = address.iter().map(|(name, _)| name.clone()).collect();
                format!("({}) IN ({})", exactly(&columns), self.surplus(&self.target, &columns, &self.side))
            }
        }
    }

    fn is_missing(&self) -> String {
        match &self.key {
            Some((_, same_key)) => format!("NOT EXISTS (SELECT 1 FROM {} t WHERE {same_key})", self.target),
            None => format!("{ROW} IN ({})", self.surplus(&self.side, &[ROW.to_owned()], &self.target)),
        }
    }

    /// The addresses of one table's rows that are more of their kind than the other has. Within a kind the other's rows
    /// come first and count down, so the balance is positive only at those.
    fn surplus(&self, of: &str, address: &[String], over: &str) -> String {
        let (values, kind) = (self.values(), exactly(&self.aliases()));
        let places = list(0..address.len(), ", ", |n| format!("a{n}"));
        let ours = list(address.iter().enumerate(), ", ", |(n, name)| format!("{name} AS a{n}"));
        let none = vec!["NULL"; address.len()].join(", ");
        format!(
            "SELECT {places} FROM (SELECT {places}, sum(sign) OVER (PARTITION BY {kind} ORDER BY sign ROWS UNBOUNDED PRECEDING) AS balance \
             FROM (SELECT {ours}, {values}, 1 AS sign FROM {of} UNION ALL SELECT {none}, {values}, -1 FROM {over})) WHERE balance > 0"
        )
    }
}

/// The start of a row, as text.
fn sample(columns: &[String]) -> String {
    let shown = |name: &String| {
        format!("iif(typeof({name}) = 'blob', hex(substr({name}, 1, 100)), ifnull(substr({name}, 1, 200), ''))")
    };
    format!("substr('(' || {} || ')', 1, 200)", list(columns.iter().take(100), " || ',' || ", shown))
}
