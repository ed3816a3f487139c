//! Comparing a target `t` with a side table `s` that holds a snapshot, and writing only the rows that differ.

use mysql_async::prelude::Queryable;

use super::Mysql;
use super::connection::read;
use super::fit::Slot;
use super::matching::{DIGEST, NTH, key};
use super::sql::{self, ROW_KEY, all, list, quote};
use crate::feed::Feed;
use crate::subscriber::Place;
use crate::{Differences, Error};

impl Mysql {
    /// In the order of a net step, and for the same reason. A row that stays keeps the subscriber's own columns.
    pub(super) async fn reconcile_with_stage(&mut self, feed: &Feed, delete: bool) -> Result<Differences, Error> {
        if feed.written.is_empty() {
            return self.reconcile_count(feed, delete).await;
        }
        let Some(key) = key(feed, Place::Target) else { return self.reconcile_multiset(feed, delete).await };
        let (target, stage) = (self.table(feed, Place::Target), self.table(feed, Place::Stage));
        let (same_key, part, written) = (sql::same_key(&key), first_name(&key), Slot::all(feed, &feed.written));
        let mut done = Differences::default();
        if delete {
            let sql = format!("DELETE t FROM {target} t LEFT JOIN {stage} s ON {same_key} WHERE s.{part} IS NULL");
            done.extra.rows = self.writer.run(&sql).await?;
        }

        let pairs = format!("{stage} s STRAIGHT_JOIN {target} t ON {same_key}");
        let (guarded, plain): (Vec<_>, Vec<_>) = written.iter().partition(|slot| feed.guarded.contains(&slot.at));
        let moving = format!("FROM {pairs} WHERE {}", differs(guarded));
        let rebuilt = list(feed.target.stored_columns(), |column| {
            let is_written = written.iter().any(|slot| slot.column.name == column.name);
            format!("{}.{}", if is_written { "s" } else { "t" }, quote(&column.name))
        });
        if self.writer.temporary("walrace_taken", &[ROW_KEY.to_owned()], &format!("SELECT {rebuilt} {moving}")).await?
            > 0
        {
            self.writer.run(&format!("DELETE t {moving}")).await?;
            done.different.rows = self.put_back(feed, &target).await?;
        }
        if !plain.is_empty() {
            let assignments = list(&plain, |slot| format!("t.{0} = s.{0}", slot.name()));
            done.different.rows +=
                self.writer.run(&format!("UPDATE {pairs} SET {assignments} WHERE {}", differs(plain))).await?;
        }

        let missing = format!(
            "INSERT INTO {target} ({}) SELECT {} FROM {stage} s LEFT JOIN {target} t ON {same_key} WHERE t.{part} IS NULL",
            list(&written, Slot::name),
            list(&written, |slot| format!("s.{}", slot.name())),
        );
        done.missing.rows = self.writer.run(&missing).await?;
        Ok(done)
    }

    /// Only plain queries read the target: one that fills a table would lock rows, and see past the frozen view.
    pub(super) async fn compare_with_scratch(&mut self, feed: &Feed, samples: usize) -> Result<Differences, Error> {
        if feed.written.is_empty() {
            return self.compare_counts(feed, Place::Scratch).await;
        }
        let (target, scratch) = (self.table(feed, Place::Target), self.table(feed, Place::Scratch));
        let written = Slot::all(feed, &feed.written);
        // Each gives the kind of a difference, its key, and how many rows it stands for.
        let queries = match key(feed, Place::Target) {
            Some(key) => {
                let (same_key, part) = (sql::same_key(&key), first_name(&key));
                let (ours, theirs, differs) = (sql::sample(&key, "s"), sql::sample(&key, "t"), differs(&written));
                vec![
                    format!(
                        "SELECT IF(t.{part} IS NULL, 0, 2), {ours}, 1 FROM {scratch} s LEFT JOIN {target} t ON {same_key} \
                         WHERE t.{part} IS NULL OR {differs}"
                    ),
                    format!(
                        "SELECT 1, {theirs}, 1 FROM {target} t LEFT JOIN {scratch} s ON {same_key} WHERE s.{part} IS NULL"
                    ),
                ]
            }
            None => {
                let (digest, sample) = (sql::digest(&written, "t"), sql::sample(&written, "t"));
                vec![format!(
                    "SELECT SUM(side) < 0, MIN(sample), ABS(SUM(side)) FROM (\
                     SELECT {digest} AS digest, {sample} AS sample, 1 AS side FROM {scratch} t \
                     UNION ALL SELECT {digest}, {sample}, -1 FROM {target} t) every GROUP BY digest HAVING SUM(side) <> 0"
                )]
            }
        };
        let mut found = Differences::default();
        for query in queries {
            let mut differences = self.writer.driver.query_iter(query).await?;
            while let Some(row) = differences.next().await? {
                let (kind, sample, rows): (i32, String, u64) = read(row)?;
                let kind = found.of_kind(kind);
                kind.rows += rows;
                kind.samples.extend((kind.samples.len() < samples).then_some(sample));
            }
        }
        Ok(found)
    }

    async fn reconcile_multiset(&mut self, feed: &Feed, delete: bool) -> Result<Differences, Error> {
        let (target, stage) = (self.table(feed, Place::Target), self.table(feed, Place::Stage));
        let written = Slot::all(feed, &feed.written);
        let digest = sql::digest(&written, "t");
        let tally = format!(
            "SELECT {DIGEST}, SUM(staged) AS wanted, SUM(1 - staged) AS held FROM (\
             SELECT {digest} AS {DIGEST}, 1 AS staged FROM {stage} t UNION ALL SELECT {digest}, 0 FROM {target} t) every \
             GROUP BY {DIGEST} HAVING wanted <> held"
        );
        let mut done = Differences::default();
        if self.writer.temporary("walrace_tally", &[ROW_KEY.to_owned(), format!("KEY ({DIGEST})")], &tally).await? == 0
        {
            return Ok(done);
        }
        let tallied = |table: &str, which: &str| {
            format!("{table} t STRAIGHT_JOIN walrace_tally s ON s.{DIGEST} = {digest} AND {which}")
        };
        // Of each set of equal rows, the first `most`.
        let some = |columns: &[String], from: &str, most: &str| {
            let (theirs, columns) = (list(columns, |name| format!("t.{name}")), columns.join(", "));
            format!(
                "SELECT {columns} FROM (SELECT {theirs}, {most} AS `walrace most`, ROW_NUMBER() OVER (PARTITION BY s.{DIGEST}) AS {NTH} \
                 FROM {from}) numbered WHERE {NTH} <= `walrace most`"
            )
        };
        if delete {
            let stored: Vec<_> = feed.target.stored_columns().map(|column| quote(&column.name)).collect();
            let staying = some(&stored, &tallied(&target, "s.held > s.wanted AND s.wanted > 0"), "s.wanted");
            self.writer.temporary("walrace_taken", &[ROW_KEY.to_owned()], &staying).await?;
            let deleted = self.writer.run(&format!("DELETE t FROM {}", tallied(&target, "s.held > s.wanted"))).await?;
            done.extra.rows = deleted.saturating_sub(self.put_back(feed, &target).await?);
        }
        let columns: Vec<_> = written.iter().map(Slot::name).collect();
        let missing = some(&columns, &tallied(&stage, "s.wanted > s.held"), "s.wanted - s.held");
        done.missing.rows =
            self.writer.run(&format!("INSERT INTO {target} ({}) {missing}", columns.join(", "))).await?;
        Ok(done)
    }

    /// Rows that have no columns are all alike.
    async fn compare_counts(&mut self, feed: &Feed, side: Place) -> Result<Differences, Error> {
        let (target, side) = (self.table(feed, Place::Target), self.table(feed, side));
        let sql = format!("SELECT (SELECT COUNT(*) FROM {target}), (SELECT COUNT(*) FROM {side})");
        let (held, wanted): (u64, u64) = self.writer.first(&sql, vec![]).await?.unwrap_or_default();
        let mut found = Differences::default();
        (found.missing.rows, found.extra.rows) = (wanted.saturating_sub(held), held.saturating_sub(wanted));
        Ok(found)
    }

    async fn reconcile_count(&mut self, feed: &Feed, delete: bool) -> Result<Differences, Error> {
        let (mut done, target) = (self.compare_counts(feed, Place::Stage).await?, self.table(feed, Place::Target));
        let surplus = if delete { done.extra.rows } else { 0 };
        done.extra.rows = self.writer.run(&format!("DELETE FROM {target} LIMIT {surplus}")).await?;
        let rows = (0..done.missing.rows).map(|_| Ok(Vec::new()));
        self.writer.insert(&format!("INSERT INTO {target} ()"), rows).await.map(|_| done)
    }

    async fn put_back(&mut self, feed: &Feed, target: &str) -> Result<u64, Error> {
        let columns = list(feed.target.stored_columns(), |column| quote(&column.name));
        let count =
            self.writer.run(&format!("INSERT INTO {target} ({columns}) SELECT {columns} FROM walrace_taken")).await?;
        self.writer.run("DROP TEMPORARY TABLE walrace_taken").await.map(|_| count)
    }
}

/// A column of the key, which after an outer join is NULL only where there is no row.
fn first_name(key: &[Slot<'_>]) -> String {
    key.first().map(Slot::name).unwrap_or_default()
}

fn differs<'a>(slots: impl IntoIterator<Item = &'a Slot<'a>>) -> String {
    let same = |slot: &Slot<'_>| sql::same(slot, &format!("t.{}", slot.name()), &format!("s.{}", slot.name()));
    format!("NOT ({})", all(slots.into_iter().map(same)))
}
