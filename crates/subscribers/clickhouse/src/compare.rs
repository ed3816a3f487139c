//! Comparing a target with a snapshot, for `verify` and for reconciling. Rows are compared on the server, by a hash of their
//! bytes.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use walrace_event::{Problem, Timestamp};
use walrace_plan::{Feed, Place, TargetName};
use walrace_sql::{flat_name, list};
use walrace_subscriber::{Comparison, Difference, Differences, State, never_ran};

use crate::head::Commit;
use crate::layout::{Field, Keeping, Layout, Operation, ROW};
use crate::queries::Reading;
use crate::session::{SCRATCH, Session, hold_sql};
use crate::sql::new_id;

const HOLD_AGAIN: Duration = Duration::from_secs(5);

/// Queries for the rows of the target, and for those that it should have.
struct Sides<'a> {
    layout: &'a Layout,
    /// The stored names of the columns that the feed writes.
    written: Vec<String>,
    target: String,
    snapshot: String,
}

#[async_trait]
impl Comparison for Session {
    async fn open_scratch(&mut self, feed: &Feed) -> Result<(), Problem> {
        let reader = self.hold(u64::MAX).await?;
        let id = format!("{}.scratch.{reader}.{}", self.server.subscription, new_id());
        let layout = self.layout(&flat_name(&feed.target.name)).await?.beside(id, Keeping::Scratch);
        self.server
            .run(&format!("CREATE TABLE {} {}", self.server.table(&layout.recent()), layout.recent_definition()))
            .await?;
        match self.scratch.layouts.insert(feed.suffix(), Arc::new(layout)) {
            Some(old) => self.server.drop_table(&old.recent()).await,
            None => Ok(()),
        }
    }

    async fn adopt_scratch(&mut self, feed: &Feed) -> Result<TargetName, Problem> {
        Ok(TargetName { schema: SCRATCH.to_owned(), name: feed.suffix() })
    }

    /// The last commit is within its grace period, and the hold keeps its state for longer.
    async fn begin_frozen(&mut self) -> Result<(), Problem> {
        self.rollback().await?;
        self.outbox.flush().await?;
        let commit = Commit::read(&self.server).await?.ok_or_else(never_ran)?;
        self.hold(commit.visible.top).await?;
        self.scratch.frozen = Some(commit);
        self.scratch.versions.mark();
        Ok(())
    }

    async fn tables_with_skips(&mut self) -> Result<Vec<TargetName>, Problem> {
        let names = self.query_skips("DISTINCT schema_name, table_name", "").await?;
        Ok(names.into_iter().map(|(schema, name)| TargetName { schema, name }).collect())
    }

    async fn compare(&mut self, feed: &Feed, samples: usize) -> Result<Differences, Problem> {
        let (layout, visible) = (self.layout(&flat_name(&feed.target.name)).await?, self.visible().await?);
        let scratch = self.scratch.layouts.get(&feed.suffix()).expect("its scratch table was opened");
        let snapshot = Reading::new(&self.server, scratch, &self.scratch.versions.visible).present();
        let sides = Sides::new(&layout, feed, Reading::new(&self.server, &layout, &visible).present(), snapshot);
        let found = self.differences(&sides, 0).await?;
        if found.is_empty() { Ok(found) } else { self.differences(&sides, samples).await }
    }

    /// No column of its tables is generated.
    async fn compare_computed(&mut self, _: &Feed, _: &Feed, _: Place, _: usize) -> Result<Difference, Problem> {
        Ok(Difference::default())
    }
}

impl Session {
    /// Writes a tombstone for each row that has to go or to move, and then each row that the target lacks.
    pub(crate) async fn reconcile_with_stage(&mut self, feed: &Feed, delete: bool) -> Result<Differences, Problem> {
        let (holder, name) = (self.holder()?, flat_name(&feed.target.name));
        let (layout, stage) = (self.adopt(&name).await?, self.layout(&self.stage_name(feed)).await?);
        let (server, visible) = (self.server.clone(), self.visible().await?);
        let rows = |layout| Reading::new(&server, layout, &visible).present();
        let sides = Sides::new(&layout, feed, rows(&layout), rows(&stage));
        let mut found = self.differences(&sides, 0).await?;
        found.extra.rows *= u64::from(delete);
        self.unfit.remove(&name);
        let moves = !layout.storage.history && layout.sorting_key() != layout.key;
        let tombstones = found.extra.rows + if moves { found.different.rows } else { 0 };
        for (count, operation) in
            [(tombstones, Operation::Delete), (found.missing.rows + found.different.rows, Operation::Copy)]
        {
            if count > 0 {
                self.transaction.touched.insert(name.clone());
                let (first, rows) = (
                    self.versions.take(count)?,
                    if operation == Operation::Delete { sides.surplus(delete, moves) } else { sides.lacking() },
                );
                let into = format!("{} ({})", server.table(&layout.recent()), layout.column_list());
                holder.lease.insert("reconcile", &into, &sides.versioned(&rows, (first, count), operation)).await?;
            }
        }
        Ok(found)
    }

    async fn differences(&self, sides: &Sides<'_>, samples: usize) -> Result<Differences, Problem> {
        let mut found = Differences::default();
        for (kind, rows, shown) in self.server.rows::<(i32, u64, Vec<String>)>(&sides.differences(samples)).await? {
            *found.of_kind(kind) = Difference { rows, samples: shown.into_iter().take(samples).collect() };
        }
        Ok(found)
    }

    /// Returns the name that it goes by, which also keeps its scratch tables from being taken for abandoned.
    async fn hold(&mut self, version: u64) -> Result<String, Problem> {
        let (reader, held) = self.scratch.hold.clone().unwrap_or_else(|| (new_id(), Arc::default()));
        *held.lock() = version;
        self.server.run(&hold_sql(&self.server, &reader, version)).await?;
        if self.scratch.hold.replace((reader.clone(), held.clone())).is_none() {
            let (server, reader) = (self.server.clone(), reader.clone());
            self.tasks.spawn(async move {
                loop {
                    tokio::time::sleep(HOLD_AGAIN).await;
                    let sql = hold_sql(&server, &reader, *held.lock());
                    // If the hold lapses, the comparison fails.
                    _ = server.run(&sql).await;
                }
            });
        }
        Ok(reader)
    }
}

impl<'a> Sides<'a> {
    fn new(layout: &'a Layout, feed: &Feed, target: String, snapshot: String) -> Self {
        let written = feed.table.carried().filter_map(|column| layout.place(&column.name));
        Self { layout, written: written.map(|at| layout.fields[at].stored.clone()).collect(), target, snapshot }
    }

    fn digest(&self) -> String {
        format!(
            "sipHash128(formatRow('RowBinary', 0{}))",
            self.written.iter().map(|it| format!(", {it}")).collect::<String>()
        )
    }

    /// For each kind as `Differences` numbers them, the rows and some of their keys.
    fn differences(&self, samples: usize) -> String {
        let (digest, is_keyless) = (self.digest(), self.layout.is_keyless());
        let key = if is_keyless { digest.clone() } else { format!("tuple({})", self.layout.key.join(", ")) };
        let shown = if is_keyless { &self.written } else { &self.layout.key };
        let shown = list(shown, |column| format!("ifNull(leftUTF8(toString({column}), 200), '')"));
        let shown = if samples == 0 {
            "''".to_owned()
        } else {
            format!("toValidUTF8(concat('(', arrayStringConcat([{shown}], ','), ')'))")
        };
        let side = |rows: &str, side| {
            format!("SELECT {key} AS key, {digest} AS digest, {shown} AS shown, {side} AS side FROM ({rows})")
        };
        let (kind, copies) = match is_keyless {
            true => ("multiIf(sum(side) > 0, 0, sum(side) < 0, 1, 3)", "abs(sum(side))"),
            false => (
                "multiIf(min(side) > 0, 0, max(side) < 0, 1, count() > 2 OR min(digest) != max(digest), 2, 3)",
                "greatest(countIf(side < 0), 1)",
            ),
        };
        format!(
            "SELECT kind, sum(copies), groupArraySorted({})(sample) FROM (SELECT {kind} AS kind, {copies} AS copies, \
             any(shown) AS sample FROM ({} UNION ALL {}) GROUP BY key) WHERE kind < 3 GROUP BY kind",
            samples.max(1),
            side(&self.snapshot, 1),
            side(&self.target, -1),
        )
    }

    /// The target's rows that the snapshot lacks, if told to `delete`, and those that it has otherwise, if they may move.
    fn surplus(&self, delete: bool, moves: bool) -> String {
        let (key, unmatched) = (self.layout.key.join(", "), self.unmatched(&self.target, &self.snapshot));
        match (self.layout.is_keyless(), delete, moves) {
            (true, ..) | (_, true, true) => unmatched,
            (_, false, _) => {
                format!("SELECT * FROM ({unmatched}) WHERE ({key}) IN (SELECT {key} FROM ({}))", self.snapshot)
            }
            (_, true, false) => {
                format!("SELECT * FROM ({}) WHERE ({key}) NOT IN (SELECT {key} FROM ({}))", self.target, self.snapshot)
            }
        }
    }

    /// The snapshot's rows that the target lacks. A row that stays keeps the columns that the feed does not write.
    fn lacking(&self) -> String {
        let (layout, unmatched) = (self.layout, self.unmatched(&self.snapshot, &self.target));
        let is_kept =
            |stored: &String| !layout.is_keyless() && !layout.storage.history && !self.written.contains(stored);
        if layout.fields.iter().all(|field| !is_kept(&field.stored)) {
            return unmatched;
        }
        let columns = list(&layout.fields, |it| {
            format!("{}.{1} AS {1}", if is_kept(&it.stored) { "old" } else { "new" }, it.stored)
        });
        let same_key = walrace_sql::join(&layout.key, " AND ", |column| format!("new.{column} = old.{column}"));
        format!("SELECT {columns} FROM ({unmatched}) AS new LEFT ANY JOIN ({}) AS old ON {same_key}", self.target)
    }

    /// Without a key, the second of two equal rows is matched only by a second.
    fn unmatched(&self, rows: &str, others: &str) -> String {
        let digest = self.digest();
        let copy = if self.layout.is_keyless() {
            format!("row_number() OVER (PARTITION BY {digest} ORDER BY {ROW})")
        } else {
            "1".to_owned()
        };
        let numbered = |rows| format!("SELECT *, {digest} AS digest, {copy} AS copy FROM ({rows})");
        format!(
            "SELECT * FROM ({}) WHERE (digest, copy) NOT IN (SELECT digest, copy FROM ({}))",
            numbered(rows),
            numbered(others)
        )
    }

    /// The stored form of these rows, with so many versions from the first on.
    fn versioned(&self, rows: &str, (first, count): (u64, u64), operation: Operation) -> String {
        let (layout, address) = (self.layout, self.layout.sorting_key());
        let value = |field: &Field| match operation {
            Operation::Delete if !layout.storage.history && !address.contains(&field.stored) => field.blank_sql(),
            Operation::Copy if field.stored == ROW => "fresh".to_owned(),
            _ => field.stored.clone(),
        };
        let mut values: Vec<_> =
            layout.fields.iter().map(value).chain(["fresh".to_owned(), (operation as u8).to_string()]).collect();
        if layout.storage.history {
            values.extend(["0".to_owned(), format!("fromUnixTimestamp64Micro({}, 'UTC')", Timestamp::now().0)]);
        }
        let values = list(values.iter().enumerate(), |(at, value)| format!("{value} AS new{at}"));
        let numbered = format!("SELECT *, {first} + row_number() OVER () - 1 AS fresh FROM ({rows})");
        format!("SELECT {values} FROM ({numbered}) WHERE throwIf(fresh >= {}) = 0", first + count)
    }
}
