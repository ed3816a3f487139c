//! Side tables, and MySQL's pieces of the statements that use them.

use async_trait::async_trait;
use walrace_event::Problem;
use walrace_plan::{Feed, Lookup, Place, TargetColumn};
use walrace_sql::{MOVED, SideTables, TextRow, list};
use walrace_subscriber::Differences;

use super::connection::text_row;
use super::convert::Slot;
use super::matching::{DIGEST, NTH};
use super::sql::{self, ROW_KEY, STORAGE, all};
use super::{DIALECT, MysqlEngine, quote};

#[async_trait]
impl SideTables for MysqlEngine {
    async fn open_side(&mut self, feed: &Feed, side: Place) -> Result<(), Problem> {
        let (name, index) = (self.name(feed, side), feed.side_index(side));
        let definition = |column: &TargetColumn| {
            let in_key = index.as_ref().is_some_and(|index| index.has_unique(&column.name));
            format!("{} {} {}NULL", quote(&column.name), column.bare_type, if in_key { "NOT " } else { "" })
        };
        let mut parts: Vec<_> = match side {
            Place::Parked => feed.target.stored_columns().map(definition).chain([quote(MOVED) + " BOOL"]).collect(),
            _ => feed.written.iter().map(|&at| definition(feed.column(at))).collect(),
        };
        if !index.as_ref().is_some_and(|index| index.unique) {
            parts.push(ROW_KEY.to_owned());
        }
        parts.extend(index.map(|index| {
            let columns = list(&index.columns, |(name, prefix)| quote(name) + prefix);
            format!("{}KEY ({columns})", if index.unique { "PRIMARY " } else { "" })
        }));
        if let Some(transaction) = &mut self.transaction {
            transaction.afterwards.retain(|(table, _)| *table != name);
            transaction.parked.extend((side == Place::Parked).then(|| name.clone()));
        }
        let table = quote(&name);
        if side != Place::Stage {
            return self.writer.temporary(&table, &parts, "").await.map(drop);
        }
        self.run_ddl(&name, &format!("DROP TABLE IF EXISTS {table}")).await?;
        self.run_ddl(&name, &format!("CREATE TABLE {table} ({}) {STORAGE}", parts.join(", "))).await
    }

    async fn run_for(&mut self, _feed: &Feed, sql: &str) -> Result<u64, Problem> {
        self.writer.run(sql).await
    }

    async fn select_text(&mut self, sql: &str) -> Result<Vec<TextRow>, Problem> {
        Ok(self.writer.query(sql).await?.into_iter().map(text_row).collect())
    }

    /// Rows have no address here, so all of a kind are deleted, and as many as are wanted are put back.
    async fn reconcile_keyless(&mut self, feed: &Feed, delete: bool) -> Result<Differences, Problem> {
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
            let stored = DIALECT.stored_columns(feed);
            let staying = some(&stored, &tallied(&target, "s.held > s.wanted AND s.wanted > 0"), "s.wanted");
            self.writer.temporary("walrace_taken", &[ROW_KEY.to_owned()], &staying).await?;
            let deleted = self.writer.run(&format!("DELETE t FROM {}", tallied(&target, "s.held > s.wanted"))).await?;
            let put_back = format!("INSERT INTO {target} ({0}) SELECT {0} FROM walrace_taken", stored.join(", "));
            done.extra.rows = deleted.saturating_sub(self.writer.run(&put_back).await?);
            self.writer.run("DROP TEMPORARY TABLE walrace_taken").await?;
        }
        let columns: Vec<_> = written.iter().map(Slot::name).collect();
        let missing = some(&columns, &tallied(&stage, "s.wanted > s.held"), "s.wanted - s.held");
        done.missing.rows =
            self.writer.run(&format!("INSERT INTO {target} ({}) {missing}", columns.join(", "))).await?;
        Ok(done)
    }

    fn table_sql(&mut self, feed: &Feed, place: Place) -> String {
        self.table(feed, place)
    }

    fn insert_sql(&mut self, feed: &Feed, place: Place, columns: &[String]) -> Result<String, Problem> {
        Ok(format!("INSERT INTO {} ({})", self.table(feed, place), columns.join(", ")))
    }

    fn update_sql(&mut self, feed: &Feed, columns: &[String], condition: &str) -> Result<String, Problem> {
        let (stage, target) = (self.table(feed, Place::Stage), self.table(feed, Place::Target));
        let assignments = list(columns, |name| format!("t.{name} = s.{name}"));
        Ok(format!("UPDATE {stage} s STRAIGHT_JOIN {target} t SET {assignments} WHERE {condition}"))
    }

    fn same_key_sql(&self, feed: &Feed, key: &Lookup) -> String {
        sql::same_key(&sql::indexed(feed, Some(key)).unwrap_or_default())
    }

    fn differs_sql(&self, feed: &Feed, columns: &[usize]) -> String {
        let same = |slot: &Slot<'_>| sql::same(slot, &format!("t.{}", slot.name()), &format!("s.{}", slot.name()));
        format!("NOT ({})", all(Slot::all(feed, columns).iter().map(same)))
    }

    fn image_sql(&self, feed: &Feed) -> Vec<String> {
        vec![sql::digest(&Slot::all(feed, &feed.written), "t")]
    }

    fn sample_sql(&self, table: &str, feed: &Feed, columns: &[usize]) -> String {
        sql::sample(&Slot::all(feed, columns), table)
    }
}
