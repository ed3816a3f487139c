//! Making a target equal to its stage, by writing only the rows that differ.

use super::statement::{Move, as_text, delete_and_insert, of_target};
use super::{Postgres, column_list, names, scope};
use crate::Error;
use crate::feed::{Feed, Lookup};
use crate::subscriber::{Place, Reconciled};

impl Postgres {
    pub(super) async fn reconcile_with_stage(&self, feed: &Feed, delete: bool) -> Result<Reconciled, Error> {
        self.run(&format!("ANALYZE {}", self.table(feed, Place::Stage))).await?;
        match feed.key().filter(|key| key.columns.iter().all(|column| feed.written.contains(&column.0))) {
            Some(key) => self.reconcile_by_key(feed, key, delete).await,
            None => self.reconcile_as_multiset(feed, delete).await,
        }
    }

    /// In the order of a net step, and for the same reason. A row that stays keeps the subscriber's own columns.
    async fn reconcile_by_key(&self, feed: &Feed, key: &Lookup, delete: bool) -> Result<Reconciled, Error> {
        let (target, scope, stage) =
            (self.table(feed, Place::Target), scope(&feed.target), self.table(feed, Place::Stage));
        let key_names = names(feed, &key.columns.iter().map(|column| column.0).collect::<Vec<_>>());
        // A key that is narrower than the publisher's may not be unique in the snapshot, and a join would hide that.
        self.run(&format!("CREATE UNIQUE INDEX ON {stage} ({})", key_names.join(", "))).await?;
        let pairs = key_names.iter().zip(&key.columns).map(|(name, (_, equals))| format!("t.{name} {equals} s.{name}"));
        let same_key = pairs.collect::<Vec<_>>().join(" AND ");
        let of_stage =
            |columns: &[usize]| names(feed, columns).into_iter().map(|name| format!("s.{name}")).collect::<Vec<_>>();
        let differs = |columns: &[usize]| {
            format!("{same_key} AND {} <> {}", as_text(&of_target(feed, columns)), as_text(&of_stage(columns)))
        };

        let mut done = Reconciled::default();
        if delete {
            done.deleted = self
                .count(&format!("DELETE FROM {scope} t WHERE NOT EXISTS (SELECT FROM {stage} s WHERE {same_key})"))
                .await?;
        }
        let values: Vec<_> = feed.written.iter().copied().zip(of_stage(&feed.written)).collect();
        let moving = Move {
            scope: &scope,
            into: &target,
            parks: false,
            using: &format!("{stage} s"),
            condition: &differs(&feed.guarded),
            order: "s.ctid",
        };
        done.updated = self.count(&delete_and_insert(feed, &moving, &values)).await?;
        let plain: Vec<_> = feed.written.iter().copied().filter(|at| !feed.guarded.contains(at)).collect();
        if !plain.is_empty() {
            let assignments: Vec<_> = names(feed, &plain).iter().map(|name| format!("{name} = s.{name}")).collect();
            let update =
                format!("UPDATE {scope} t SET {} FROM {stage} s WHERE {}", assignments.join(", "), differs(&plain));
            done.updated += self.count(&update).await?;
        }
        let (columns, values) = (column_list(&names(feed, &feed.written)), of_stage(&feed.written).join(", "));
        let missing =
            format!("SELECT {values} FROM {stage} s WHERE NOT EXISTS (SELECT FROM {scope} t WHERE {same_key})");
        done.inserted = self.count(&format!("INSERT INTO {target}{columns} OVERRIDING SYSTEM VALUE {missing}")).await?;
        Ok(done)
    }

    async fn reconcile_as_multiset(&self, feed: &Feed, delete: bool) -> Result<Reconciled, Error> {
        let (target, scope, stage) =
            (self.table(feed, Place::Target), scope(&feed.target), self.table(feed, Place::Stage));
        let whole = as_text(&of_target(feed, &feed.written));
        // The rows of one table that are more of their kind than the other has.
        let surplus = |of: &str, over: &str| {
            format!(
                "(t.tableoid, t.ctid) IN (SELECT a.part, a.place FROM (\
                 SELECT t.tableoid AS part, t.ctid AS place, {whole} AS whole, pg_catalog.row_number() OVER (PARTITION BY {whole}) AS nth FROM {of} t\
                 ) a WHERE NOT EXISTS (SELECT FROM (SELECT {whole} AS whole, pg_catalog.count(*) FROM {over} t GROUP BY 1) b \
                 WHERE b.whole = a.whole AND b.count >= a.nth))"
            )
        };
        let mut done = Reconciled::default();
        if delete {
            done.deleted = self.count(&format!("DELETE FROM {scope} t WHERE {}", surplus(&scope, &stage))).await?;
        }
        let (columns, values) = (column_list(&names(feed, &feed.written)), of_target(feed, &feed.written).join(", "));
        let missing = format!("SELECT {values} FROM {stage} t WHERE {}", surplus(&stage, &scope));
        done.inserted = self.count(&format!("INSERT INTO {target}{columns} OVERRIDING SYSTEM VALUE {missing}")).await?;
        Ok(done)
    }

    async fn count(&self, sql: &str) -> Result<u64, Error> {
        Ok(self.client.execute_typed(sql, &[]).await?)
    }
}
