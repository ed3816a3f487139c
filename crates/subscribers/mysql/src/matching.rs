//! Pairing a batch of edits with their rows, by joins with temporary tables.
//!
//! A row has no address here, so one of several equal rows cannot be named. Where there is no key, all the rows that
//! equal an old row are taken out, and those that no edit claims are put back. That costs two passes over the table.

use mysql_async::Value as Parameter;
use walrace_event::Problem;
use walrace_plan::{Edit, Feed, Found, Place};
use walrace_sql::{MOVED, list};

use super::convert::Slot;
use super::sql::{self, ROW_KEY, all};
use super::{MysqlEngine, quote};

/// An edit's place in its batch.
const N: &str = "`walrace n`";
pub(super) const DIGEST: &str = "`walrace digest`";
/// Numbers the rows that are equal to each other, from 1.
pub(super) const NTH: &str = "`walrace nth`";
/// A digit for each column that some edit leaves as it is. A column for each would not fit beside a wide table's own.
const KEPT: &str = "`walrace kept`";

/// Edits whose old rows are on the server.
pub(super) struct Batch<'a> {
    feed: &'a Feed,
    edits: &'a [Edit],
    place: Place,
    table: String,
    /// Joins each row `t` that is sought with an edit `s` that seeks it.
    join: String,
    keyed: bool,
}

/// What a column of `t` becomes, given the new row `v`.
type Assignment<'a> = (Slot<'a>, String);

impl MysqlEngine {
    pub(super) async fn send_old_rows<'a>(
        &mut self,
        feed: &'a Feed,
        place: Place,
        edits: &'a [Edit],
    ) -> Result<Batch<'a>, Problem> {
        let (table, key) = (self.table(feed, place), key(feed, place));
        let identity = Slot::all(feed, &feed.identity);
        self.send_old_rows_as(key.as_ref().unwrap_or(&identity), edits).await?;
        if let Some(key) = key {
            let join = format!("walrace_old s STRAIGHT_JOIN {table} t ON {}", sql::same_key(&key));
            return Ok(Batch { feed, edits, place, table, join, keyed: true });
        }
        let (ours, theirs) = (sql::digest(&identity, "t"), sql::digest(&identity, "s"));
        let numbered = format!(
            "SELECT s.*, {theirs} AS {DIGEST}, ROW_NUMBER() OVER (PARTITION BY {theirs} ORDER BY {N}) AS {NTH} FROM walrace_old s"
        );
        self.writer
            .temporary("walrace_sought", &[ROW_KEY.to_owned(), format!("KEY ({DIGEST}, {NTH})")], &numbered)
            .await?;
        let equal = format!("s.{DIGEST} = {ours} AND s.{NTH} = 1");
        let join = match sql::indexed(feed, feed.index.as_ref()) {
            None => format!("{table} t STRAIGHT_JOIN walrace_sought s ON {equal}"),
            Some(index) => {
                let near = all(index.iter().map(|slot| format!("t.{0} <=> s.{0}", slot.name())));
                format!("walrace_sought s JOIN {table} t ON {near} AND {equal}")
            }
        };
        Ok(Batch { feed, edits, place, table, join, keyed: false })
    }

    /// Each old row's digest, in hex.
    pub(super) async fn digests(&mut self, identity: &[Slot<'_>], edits: &[Edit]) -> Result<Vec<String>, Problem> {
        self.send_old_rows_as(identity, edits).await?;
        let sql = format!("SELECT HEX({}) FROM walrace_old s ORDER BY {N}", sql::digest(identity, "s"));
        self.writer.all(&sql, vec![]).await
    }

    pub(super) async fn delete_batch(&mut self, batch: &Batch<'_>) -> Result<u64, Problem> {
        match batch.keyed {
            true => self.writer.run(&format!("DELETE t FROM {}", batch.join)).await,
            false => self.take_out(batch).await,
        }
    }

    pub(super) async fn update_batch(&mut self, batch: &Batch<'_>) -> Result<u64, Problem> {
        if !batch.keyed {
            return self.move_batch(batch, &batch.table, false).await;
        }
        let Batch { feed, edits, join, .. } = batch;
        // Assigning to the key that it joins by would make the server buffer the whole update.
        let stays = |at: &usize| edits.iter().all(|edit| !edit.new[*at].is_known() || edit.new[*at] == edit.old[*at]);
        let changed: Vec<_> =
            feed.written.iter().copied().filter(|at| !feed.identity.contains(at) || !stays(at)).collect();
        let values = self.send_new_rows(batch, if changed.is_empty() { &feed.written } else { &changed }).await?;
        let assignments = list(&values, |(slot, value)| format!("t.{} = {value}", slot.name()));
        self.writer.run(&format!("UPDATE {join} STRAIGHT_JOIN walrace_new v ON v.{N} = s.{N} SET {assignments}")).await
    }

    /// Each new row is built on the deleted one, which has the unchanged values and the subscriber's own columns.
    pub(super) async fn move_batch(&mut self, batch: &Batch<'_>, into: &str, parks: bool) -> Result<u64, Problem> {
        let values = self.send_new_rows(batch, &batch.feed.written).await?;
        self.take_out(batch).await?;
        let mut columns: Vec<_> = batch.feed.target.stored_columns().map(|column| quote(&column.name)).collect();
        let value = |name: &String| match values.iter().find(|(slot, _)| slot.name() == *name) {
            Some((_, value)) => value.clone(),
            None => format!("t.{name}"),
        };
        let mut selected = list(&columns, value);
        if parks || batch.is_parked() {
            columns.push(quote(MOVED));
            selected += &if parks { ", TRUE".to_owned() } else { format!(", t.{}", quote(MOVED)) };
        }
        let sql = format!(
            "INSERT INTO {into} ({}) SELECT {selected} FROM {} STRAIGHT_JOIN walrace_new v ON v.{N} = {}",
            columns.join(", "),
            batch.taken(),
            batch.edit_of_taken(),
        );
        self.writer.run(&sql).await
    }

    pub(super) async fn probe_batch(&mut self, batch: &Batch<'_>) -> Result<Vec<Found>, Problem> {
        let (mut from, edit) = match batch.keyed {
            true => (batch.join.clone(), format!("s.{N}")),
            false => {
                self.copy_out(batch).await?;
                (batch.taken(), batch.edit_of_taken())
            }
        };
        let mut stays = "TRUE".to_owned();
        if !batch.feed.guarded.is_empty() && batch.edits.iter().all(|edit| !edit.new.is_empty()) {
            let values = self.send_new_rows(batch, &batch.feed.guarded).await?;
            stays = all(values.iter().map(|(slot, value)| sql::same(slot, &format!("t.{}", slot.name()), value)));
            from += &format!(" STRAIGHT_JOIN walrace_new v ON v.{N} = {edit}");
        }
        let mut found = vec![Found::Missing; batch.edits.len()];
        for (at, stays) in
            self.writer.all::<(usize, bool)>(&format!("SELECT {edit}, {stays} FROM {from}"), vec![]).await?
        {
            if let Some(found) = found.get_mut(at) {
                *found = if stays { Found::Still } else { Found::Moving };
            }
        }
        Ok(found)
    }

    /// Moves the edits' rows into `walrace_taken`, and returns how many they are.
    async fn take_out(&mut self, batch: &Batch<'_>) -> Result<u64, Problem> {
        self.copy_out(batch).await?;
        let deleted = self.writer.run(&format!("DELETE t FROM {}", batch.join)).await?;
        if batch.keyed {
            return Ok(deleted);
        }
        let columns = batch.columns();
        let unclaimed = format!(
            "INSERT INTO {} ({}) SELECT {} FROM walrace_taken t LEFT JOIN walrace_sought s USING ({DIGEST}, {NTH}) WHERE s.{N} IS NULL",
            batch.table,
            columns.join(", "),
            list(&columns, |name| format!("t.{name}")),
        );
        Ok(deleted.saturating_sub(self.writer.run(&unclaimed).await?))
    }

    async fn copy_out(&mut self, batch: &Batch<'_>) -> Result<u64, Problem> {
        let place = match batch.keyed {
            true => format!("s.{N}"),
            false => format!("s.{DIGEST}, ROW_NUMBER() OVER (PARTITION BY s.{N}) AS {NTH}"),
        };
        let query =
            format!("SELECT {}, {place} FROM {}", list(batch.columns(), |name| format!("t.{name}")), batch.join);
        self.writer.temporary("walrace_taken", &[ROW_KEY.to_owned()], &query).await
    }

    async fn send_old_rows_as(&mut self, slots: &[Slot<'_>], edits: &[Edit]) -> Result<(), Problem> {
        let row = |edit: &Edit, row: &mut Vec<Parameter>| {
            slots.iter().try_for_each(|slot| slot.sought(&edit.old).map(|value| row.push(value)))
        };
        self.send("walrace_old", slots.iter().map(definition).collect(), edits, row).await
    }

    async fn send_new_rows<'a>(
        &mut self,
        batch: &Batch<'a>,
        columns: &[usize],
    ) -> Result<Vec<Assignment<'a>>, Problem> {
        let slots = Slot::all(batch.feed, columns);
        let is_kept = |at: &usize| batch.edits.iter().any(|edit| !edit.new[*at].is_known());
        let kept: Vec<_> = slots.iter().map(|slot| slot.at).filter(is_kept).collect();
        let flags = (!kept.is_empty()).then(|| format!("{KEPT} VARBINARY({})", kept.len()));
        let definitions = slots.iter().map(definition).chain(flags);
        let row = |edit: &Edit, row: &mut Vec<Parameter>| {
            slots.iter().try_for_each(|slot| slot.stored(&edit.new).map(|value| row.push(value)))?;
            let flags = kept.iter().map(|at| if edit.new[*at].is_known() { b'0' } else { b'1' });
            row.extend((!kept.is_empty()).then(|| Parameter::Bytes(flags.collect())));
            Ok(())
        };
        self.send("walrace_new", definitions.collect(), batch.edits, row).await?;
        let assignment = |slot: Slot<'a>| {
            let value = match kept.iter().position(|at| *at == slot.at) {
                Some(n) => format!("IF(SUBSTRING(v.{KEPT}, {}, 1) = '1', t.{1}, v.{1})", n + 1, slot.name()),
                None => format!("v.{}", slot.name()),
            };
            (slot, value)
        };
        Ok(slots.into_iter().map(assignment).collect())
    }

    /// The table is made anew each time, since InnoDB does not purge the deleted rows of a temporary one.
    async fn send(
        &mut self,
        table: &str,
        mut columns: Vec<String>,
        edits: &[Edit],
        fill: impl Fn(&Edit, &mut Vec<Parameter>) -> Result<(), Problem> + Sync,
    ) -> Result<(), Problem> {
        columns.insert(0, format!("{N} INT NOT NULL PRIMARY KEY"));
        self.writer.temporary(table, &columns, "").await?;
        let rows = (0..edits.len()).map(|at| {
            let mut row = Vec::with_capacity(columns.len());
            row.push(at.into());
            fill(&edits[at], &mut row).map(|()| row)
        });
        self.writer.insert(&format!("INSERT INTO {table}"), rows).await.map(drop)
    }
}

impl Batch<'_> {
    fn is_parked(&self) -> bool {
        self.place == Place::Parked
    }

    fn columns(&self) -> Vec<String> {
        let moved = self.is_parked().then(|| quote(MOVED));
        self.feed.target.stored_columns().map(|column| quote(&column.name)).chain(moved).collect()
    }

    /// The copied rows `t` that an edit claims.
    fn taken(&self) -> String {
        match self.keyed {
            true => "walrace_taken t".to_owned(),
            false => format!(
                "walrace_taken t STRAIGHT_JOIN walrace_sought s ON s.{DIGEST} = t.{DIGEST} AND s.{NTH} = t.{NTH}"
            ),
        }
    }

    fn edit_of_taken(&self) -> String {
        format!("{}.{N}", if self.keyed { "t" } else { "s" })
    }
}

/// What finds one row. Parked rows may share a key, with each other and with the target's.
pub(super) fn key(feed: &Feed, place: Place) -> Option<Vec<Slot<'_>>> {
    sql::indexed(feed, feed.key()).filter(|_| place != Place::Parked)
}

fn definition(slot: &Slot<'_>) -> String {
    format!("{} {} NULL", slot.name(), slot.column.bare_type)
}
