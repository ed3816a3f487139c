//! Comparing a target with a side table that holds a snapshot, and writing only the rows that differ.

use super::statement::{Move, as_text, delete_and_insert, of_target, same_key};
use super::{Postgres, column_list, names, scope};
use crate::feed::Feed;
use crate::subscriber::Place;
use crate::{Difference, Differences, Error};

/// The SQL fragments for one target `t` and its side table `s`.
struct Pair<'a> {
    feed: &'a Feed,
    scope: String,
    side: String,
    /// The key's columns, unless the table is a multiset.
    key: Option<(Vec<usize>, String)>,
}

impl Postgres {
    /// In the order of a net step, and for the same reason. A row that stays keeps the subscriber's own columns.
    pub(super) async fn reconcile_with_stage(&self, feed: &Feed, delete: bool) -> Result<Differences, Error> {
        // A key that is narrower than the publisher's may not be unique in the snapshot, and a join would hide that.
        self.index_side(feed, Place::Stage).await?;
        let (pair, target) = (self.pair(feed, Place::Stage), self.table(feed, Place::Target));
        let Pair { scope, side, .. } = &pair;
        self.run(&format!("ANALYZE {side}")).await?;

        let mut done = Differences::default();
        if delete {
            done.extra.rows = self.count(&format!("DELETE FROM {scope} t WHERE {}", pair.is_extra())).await?;
        }
        if let Some(moves) = pair.differs(&feed.guarded) {
            let values: Vec<_> = feed.written.iter().copied().zip(pair.of_side(&feed.written)).collect();
            let moving = Move {
                scope,
                into: &target,
                parks: false,
                using: &format!("{side} s"),
                condition: &moves,
                order: "s.ctid",
            };
            done.different.rows = self.count(&delete_and_insert(feed, &moving, &values)).await?;
        }
        let plain: Vec<_> = feed.written.iter().copied().filter(|at| !feed.guarded.contains(at)).collect();
        if let Some(differs) = pair.differs(&plain).filter(|_| !plain.is_empty()) {
            let assignments: Vec<_> = names(feed, &plain).iter().map(|name| format!("{name} = s.{name}")).collect();
            done.different.rows += self
                .count(&format!("UPDATE {scope} t SET {} FROM {side} s WHERE {differs}", assignments.join(", ")))
                .await?;
        }
        let (columns, values) = (column_list(&names(feed, &feed.written)), pair.of_side(&feed.written).join(", "));
        let insert = format!(
            "INSERT INTO {target}{columns} OVERRIDING SYSTEM VALUE SELECT {values} FROM {side} s WHERE {}",
            pair.is_missing()
        );
        done.missing.rows = self.count(&insert).await?;
        Ok(done)
    }

    pub(super) async fn compare_with_scratch(&self, feed: &Feed, samples: usize) -> Result<Differences, Error> {
        let pair = self.pair(feed, Place::Scratch);
        let Pair { scope, side, .. } = &pair;
        let (ours, theirs) = (as_text(&pair.of_side(&feed.written)), as_text(&of_target(feed, &feed.written)));
        // One pass over each table, giving the kind of each difference, its key, and how many rows it stands for.
        let differences = match &pair.key {
            Some((key, same_key)) => format!(
                "SELECT CASE WHEN t.ctid IS NULL THEN 0 WHEN s.ctid IS NULL THEN 1 ELSE 2 END, CASE WHEN t.ctid IS NULL THEN {} ELSE {} END, 1 \
                 FROM {scope} t FULL JOIN {side} s ON {same_key} WHERE t.ctid IS NULL OR s.ctid IS NULL OR {ours} <> {theirs}",
                as_text(&pair.of_side(key)),
                as_text(&of_target(feed, key)),
            ),
            None => format!(
                "SELECT (sum(sign) < 0)::int, whole, abs(sum(sign)) FROM (SELECT {ours}, 1 FROM {side} s UNION ALL SELECT {theirs}, -1 FROM {scope} t) \
                 AS each(whole, sign) GROUP BY whole HAVING sum(sign) <> 0"
            ),
        };
        let sql = format!(
            "WITH found(kind, key, rows) AS MATERIALIZED ({differences}) \
             SELECT kind, sum(rows)::int8, ARRAY(SELECT left(key, 200) FROM found f WHERE f.kind = found.kind LIMIT {samples}) FROM found GROUP BY kind"
        );
        let mut found = Differences::default();
        for row in self.client.query_typed(&sql, &[]).await? {
            *found.of_kind(row.get(0)) = Difference { rows: row.get::<_, i64>(1).cast_unsigned(), samples: row.get(2) };
        }
        Ok(found)
    }

    fn pair<'a>(&self, feed: &'a Feed, side: Place) -> Pair<'a> {
        let key =
            feed.key().filter(|key| key.columns.iter().all(|column| feed.written.contains(&column.0))).map(|key| {
                let columns: Vec<_> = key.columns.iter().map(|column| column.0).collect();
                let pairs = names(feed, &columns)
                    .into_iter()
                    .zip(&key.columns)
                    .map(|(name, (at, how))| same_key(feed.column(*at), how, &format!("s.{name}")));
                (columns, pairs.collect::<Vec<_>>().join(" AND "))
            });
        Pair { feed, scope: scope(&feed.target), side: self.table(feed, side), key }
    }

    async fn count(&self, sql: &str) -> Result<u64, Error> {
        Ok(self.client.execute_typed(sql, &[]).await?)
    }
}

impl Pair<'_> {
    fn of_side(&self, columns: &[usize]) -> Vec<String> {
        names(self.feed, columns).into_iter().map(|name| format!("s.{name}")).collect()
    }

    /// `t` and `s` have the same key, and differ in these columns.
    fn differs(&self, columns: &[usize]) -> Option<String> {
        let (_, same_key) = self.key.as_ref()?;
        Some(format!(
            "{same_key} AND {} <> {}",
            as_text(&of_target(self.feed, columns)),
            as_text(&self.of_side(columns))
        ))
    }

    fn is_extra(&self) -> String {
        match &self.key {
            Some((_, same_key)) => format!("NOT EXISTS (SELECT FROM {} s WHERE {same_key})", self.side),
            None => format!("(t.tableoid, t.ctid) IN ({})", self.surplus(&self.scope, &self.side)),
        }
    }

    fn is_missing(&self) -> String {
        match &self.key {
            Some((_, same_key)) => format!("NOT EXISTS (SELECT FROM {} t WHERE {same_key})", self.scope),
            None => format!("(s.tableoid, s.ctid) IN ({})", self.surplus(&self.side, &self.scope)),
        }
    }

    /// The rows of one table that are more of their kind than the other has.
    fn surplus(&self, of: &str, over: &str) -> String {
        let whole = as_text(&of_target(self.feed, &self.feed.written));
        format!(
            "SELECT a.part, a.place FROM (\
             SELECT t.tableoid AS part, t.ctid AS place, {whole} AS whole, pg_catalog.row_number() OVER (PARTITION BY {whole}) AS nth FROM {of} t\
             ) a WHERE NOT EXISTS (SELECT FROM (SELECT {whole} AS whole, pg_catalog.count(*) FROM {over} t GROUP BY 1) b \
             WHERE b.whole = a.whole AND b.count >= a.nth)"
        )
    }
}
