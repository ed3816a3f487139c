//! The subscription's bookkeeping, in four tables of the subscriber.
//!
//! The engine's lock only keeps instances out of each other's way. What makes a stale one harmless is the epoch, which
//! each new holder of the lease raises and each commit must match. A commit must also find the progress that the last
//! one left, which a restore from a backup takes back.

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;
use walrace_event::{Problem, TableId};
use walrace_plan::ledger::Stored;
use walrace_plan::skipped::Recorded;
use walrace_plan::{Skip, TargetName};
use walrace_subscriber::{State, fenced, never_ran};

use crate::SqlSubscriber;
use crate::dialect::{Dialect, list};
use crate::engine::{Database, TextRow, number};
use crate::skipped::{self, SkippedRow, skipped_rows};

/// For one statement that carries many rows.
const MOST_ROWS: usize = 100;
const MOST_BYTES: usize = 1 << 20;

#[async_trait]
impl State for SqlSubscriber {
    async fn try_lease(&mut self) -> Result<bool, Problem> {
        let db: &mut dyn Database = &mut *self.engine;
        if db.bookkeeping().epoch.is_some() {
            return Ok(true);
        }
        // Bookkeeping that goes while it stands by is not made again, since a restore may be under way.
        let known = db.bookkeeping().id;
        if known == 0 {
            let has_row = id(db).await?.is_some();
            db.register(has_row).await?;
        }
        let id = id(db).await?.filter(|id| known == 0 || *id == known).ok_or_else(fenced)?;
        db.bookkeeping().id = id;
        if !db.try_lock(id).await? {
            return Ok(false);
        }
        let own = db.dialect().own_prefix;
        let found = query(db, &format!("SELECT epoch, progress FROM {own}subscription WHERE name = ?")).await?;
        let row = found.first().ok_or_else(fenced)?;
        let epoch = number(row, 0)?;
        db.bookkeeping().epoch = Some(epoch);
        *db.bookkeeping().progress() = row[1].clone().unwrap_or_default();
        let raised = compare_and_set(db, "epoch", Some(&(epoch + 1).to_string())).await;
        db.bookkeeping().epoch = raised.is_ok().then_some(epoch + 1);
        raised.map(|()| true)
    }

    async fn is_leased(&mut self) -> Result<bool, Problem> {
        let Some(id) = id(&mut *self.engine).await? else { return Ok(false) };
        self.engine.is_locked(id).await
    }

    fn lease_lost(&self) -> Option<CancellationToken> {
        self.engine.lock_lost()
    }

    async fn obstacle(&mut self) -> Result<Option<String>, Problem> {
        let Some(id) = id(&mut *self.engine).await? else { return Ok(None) };
        self.engine.holders_obstacle(id).await
    }

    async fn stored(&mut self) -> Result<Stored, Problem> {
        let db: &mut dyn Database = &mut *self.engine;
        if !db.has_bookkeeping().await? {
            return Ok(Stored::default());
        }
        let (own, key, name) = (db.dialect().own_prefix, db.dialect().key_column, name(db));
        let sql = format!(
            "SELECT NULL, progress FROM {own}subscription WHERE name = ? \
             UNION ALL SELECT {key}, value FROM {own}ledger WHERE subscription = ?"
        );
        let stored = db.query(&sql, &[Some(&name), Some(&name)]).await?.into_iter().map(pair).collect();
        db.note_ledger(&stored);
        Ok(stored)
    }

    async fn begin(&mut self) -> Result<(), Problem> {
        self.engine.begin().await
    }

    async fn commit(&mut self, changes: &Stored, durable: bool) -> Result<(), Problem> {
        let db: &mut dyn Database = &mut *self.engine;
        compare_and_set(db, "progress", changes.progress.as_deref()).await?;
        if !changes.entries.is_empty() {
            put_entries(db, &changes.entries).await?;
        }
        // An engine may go on to work that checks the lease, and that must find the new progress.
        let before = std::mem::replace(&mut *db.bookkeeping().progress(), changes.progress.clone().unwrap_or_default());
        db.commit(durable).await.inspect_err(|_| *db.bookkeeping().progress() = before)
    }

    async fn rollback(&mut self) -> Result<(), Problem> {
        self.engine.rollback().await
    }

    async fn place_order(&mut self, order: &str) -> Result<(), Problem> {
        let db: &mut dyn Database = &mut *self.engine;
        id(db).await?.ok_or_else(never_ran)?;
        db.begin().await?;
        insert(db, "orders (subscription, body)", [vec![Some(order.to_owned())]]).await?;
        db.commit(true).await
    }

    async fn has_orders(&mut self) -> Result<bool, Problem> {
        let own = self.engine.dialect().own_prefix;
        let count = format!("(SELECT count(*) FROM {own}orders WHERE subscription = name)");
        Ok(number::<u64>(&select_as_holder(&mut *self.engine, &count).await?, 0)? > 0)
    }

    async fn pending_orders(&mut self) -> Result<Vec<String>, Problem> {
        let db: &mut dyn Database = &mut *self.engine;
        if !db.has_bookkeeping().await? {
            return Ok(Vec::new());
        }
        let sql = format!("SELECT body FROM {}orders WHERE subscription = ? ORDER BY id", db.dialect().own_prefix);
        Ok(query(db, &sql).await?.into_iter().flatten().flatten().collect())
    }

    async fn take_orders(&mut self) -> Result<Vec<String>, Problem> {
        let db: &mut dyn Database = &mut *self.engine;
        let (own, mut orders) = (db.dialect().own_prefix, Vec::new());
        for row in query(db, &format!("SELECT id, body FROM {own}orders WHERE subscription = ? ORDER BY id")).await? {
            let (id, order) = pair(row);
            db.execute(&format!("DELETE FROM {own}orders WHERE id = ?"), &[id.as_deref()]).await?;
            orders.extend(order);
        }
        Ok(orders)
    }

    async fn record_skips(&mut self, skips: &[Skip]) -> Result<(), Problem> {
        let (dialect, most_bytes) = (self.engine.dialect(), self.engine.most_bytes());
        let [before, after] = ["before", "after"].map(dialect.quote);
        let into =
            format!("skipped (subscription, lsn, commit_time, schema_name, table_name, op, reason, {before}, {after})");
        let values = |SkippedRow { skip, op, before, after, reason }: SkippedRow<'_>| -> TextRow {
            let (lsn, time) = (skip.lsn.to_string(), dialect.time_text(skip.commit_time));
            let texts = [&lsn, &time, &skip.table.schema, &skip.table.name, op, reason];
            texts.map(|text| Some(text.to_owned())).into_iter().chain([before, after]).collect()
        };
        for some in skips.chunks(MOST_ROWS) {
            let rows: Vec<_> = some.iter().flat_map(|skip| skipped_rows(skip, most_bytes)).map(values).collect();
            insert(&mut *self.engine, &into, rows).await?;
        }
        Ok(())
    }

    async fn read_skips(&mut self, mut after: i64, most: usize) -> Result<Vec<Recorded>, Problem> {
        let db: &mut dyn Database = &mut *self.engine;
        if !has_skipped_table(db).await? {
            return Ok(Vec::new());
        }
        let Dialect { own_prefix: own, quote, text_type, .. } = db.dialect();
        let texts = list(["lsn", "commit_time", "before", "after"], |it| format!("CAST({} AS {text_type})", quote(it)));
        let mut reading = skipped::Reading::default();
        // The last change is whole only once the row after it has been seen.
        while reading.len() <= most {
            let sql = format!(
                "SELECT id, schema_name, table_name, op, reason, {texts} FROM {own}skipped \
                 WHERE subscription = ? AND id > {after} ORDER BY id LIMIT {}",
                most + 1
            );
            let rows = query(db, &sql).await?;
            let Some(last) = rows.last() else { break };
            after = number(last, 0)?;
            rows.into_iter().try_for_each(|row| reading.add(row))?;
        }
        Ok(reading.finish().take(most).collect())
    }

    async fn count_skips(&mut self, most: usize) -> Result<Option<usize>, Problem> {
        let db: &mut dyn Database = &mut *self.engine;
        if !has_skipped_table(db).await? {
            return Ok(Some(0));
        }
        let (own, continued) = (db.dialect().own_prefix, skipped::CONTINUED);
        let some = format!("SELECT id FROM {own}skipped WHERE subscription = ? AND op <> '{continued}' LIMIT {most}");
        query(db, &format!("SELECT count(*) FROM ({some}) AS found"))
            .await?
            .first()
            .map(|row| number(row, 0))
            .transpose()
    }

    async fn settle_skip(&mut self, skip: &Recorded, reason: Option<&str>) -> Result<(), Problem> {
        let (own, id) = (self.engine.dialect().own_prefix, skip.id.to_string());
        if let Some(reason) = reason.map(skipped::shortened) {
            let sql = format!("UPDATE {own}skipped SET reason = ? WHERE id = ?");
            return self.engine.execute(&sql, &[Some(reason), Some(&id)]).await.map(drop);
        }
        for id in skip.continued_in.iter().map(i64::to_string).chain([id]) {
            self.engine.execute(&format!("DELETE FROM {own}skipped WHERE id = ?"), &[Some(&id)]).await?;
        }
        Ok(())
    }

    async fn forget(&mut self) -> Result<(), Problem> {
        let db: &mut dyn Database = &mut *self.engine;
        let Some(id) = id(db).await? else { return Ok(()) };
        let (own, name) = (db.dialect().own_prefix, name(db));
        db.begin_removal().await?;
        for rows in ["subscription WHERE name", "ledger WHERE subscription", "orders WHERE subscription"] {
            db.execute(&format!("DELETE FROM {own}{rows} = ?"), &[Some(&name)]).await?;
        }
        let mut unused = db.own_tables(&format!("stage_{id}_")).await?;
        if db.query(&format!("SELECT 1 FROM {own}subscription"), &[]).await?.is_empty() {
            unused.extend(["subscription", "ledger", "orders"].map(|table| format!("{own}{table}")));
            // Skipped changes are the user's data, and may be the only copy.
            if db.query(&format!("SELECT 1 FROM {own}skipped LIMIT 1"), &[]).await?.is_empty() {
                unused.push(format!("{own}skipped"));
            }
        }
        drop_tables(db, unused).await?;
        db.end_removal(id).await
    }
}

/// As in `Tables`, for an engine that has taken whatever lock it needs.
pub async fn entries_of_others(db: &mut dyn Database, key: &str) -> Result<Vec<(String, String)>, Problem> {
    if !db.has_bookkeeping().await? {
        return Ok(Vec::new());
    }
    let (own, column, name) = (db.dialect().own_prefix, db.dialect().key_column, name(db));
    let sql = format!(
        "SELECT name, (SELECT value FROM {own}ledger WHERE subscription = name AND {column} = ?) \
         FROM {own}subscription WHERE name <> ? ORDER BY name"
    );
    let rows = db.query(&sql, &[Some(key), Some(&name)]).await?;
    Ok(rows.into_iter().map(pair).filter_map(|(name, value)| name.zip(value)).collect())
}

/// As in `Tables`, for an engine whose DDL is part of the transaction.
pub async fn drop_stages(db: &mut dyn Database, table: TableId) -> Result<(), Problem> {
    let start = db.bookkeeping().stages_of(table);
    let stages = db.own_tables(&start).await?;
    drop_tables(db, stages).await
}

/// The table is the user's to drop.
async fn has_skipped_table(db: &mut dyn Database) -> Result<bool, Problem> {
    Ok(db.has_bookkeeping().await? && !db.own_tables("skipped").await?.is_empty())
}

pub(crate) async fn tables_with_skips(db: &mut dyn Database) -> Result<Vec<TargetName>, Problem> {
    if !has_skipped_table(db).await? {
        return Ok(Vec::new());
    }
    let own = db.dialect().own_prefix;
    let sql = format!("SELECT DISTINCT schema_name, table_name FROM {own}skipped WHERE subscription = ?");
    let rows = query(db, &sql).await?.into_iter().map(pair);
    Ok(rows.filter_map(|(schema, name)| Some(TargetName { schema: schema?, name: name? })).collect())
}

/// For work that no commit will check.
pub async fn require_lease(db: &mut dyn Database) -> Result<(), Problem> {
    select_as_holder(db, "1").await.map(drop)
}

async fn select_as_holder(db: &mut dyn Database, columns: &str) -> Result<TextRow, Problem> {
    let (condition, values) = as_last_seen(db)?;
    let sql = format!("SELECT {columns} FROM {}subscription WHERE {condition}", db.dialect().own_prefix);
    db.query(&sql, &values.each_ref().map(|value| Some(&**value))).await?.pop().ok_or_else(fenced)
}

async fn compare_and_set(db: &mut dyn Database, column: &str, value: Option<&str>) -> Result<(), Problem> {
    let (condition, seen) = as_last_seen(db)?;
    let sql = format!("UPDATE {}subscription SET {column} = ? WHERE {condition}", db.dialect().own_prefix);
    let values: Vec<_> = [value].into_iter().chain(seen.iter().map(|value| Some(&**value))).collect();
    if db.execute(&sql, &values).await? == 1 { Ok(()) } else { Err(fenced()) }
}

/// Finds the subscription's row only if it is as this holder of the lease last saw it.
fn as_last_seen(db: &mut dyn Database) -> Result<(String, [String; 4]), Problem> {
    db.require_lock()?;
    let condition = format!("name = ? AND id = ? AND epoch = ? AND coalesce({}, '') = ?", db.dialect().exact_progress);
    let seen = db.bookkeeping();
    let epoch = seen.epoch.ok_or_else(fenced)?;
    Ok((condition, [seen.subscription.clone(), seen.id.to_string(), epoch.to_string(), seen.progress().clone()]))
}

async fn put_entries(db: &mut dyn Database, entries: &[(String, Option<String>)]) -> Result<(), Problem> {
    let (own, column, name) = (db.dialect().own_prefix, db.dialect().key_column, name(db));
    for some in entries.chunks(MOST_ROWS) {
        let sql = format!("DELETE FROM {own}ledger WHERE subscription = ? AND {column} IN ({})", marks(some.len()));
        let values: Vec<_> = [&name].into_iter().chain(some.iter().map(|it| &it.0)).map(|it| Some(&**it)).collect();
        db.execute(&sql, &values).await?;
    }
    let kept = entries.iter().filter(|(_, value)| value.is_some());
    let rows: Vec<_> = kept.map(|(key, value)| vec![Some(key.clone()), value.clone()]).collect();
    insert(db, "ledger", rows).await
}

/// Inserts into one of Walrace's tables, with the subscription's name before each row's values.
async fn insert(db: &mut dyn Database, into: &str, rows: impl AsRef<[TextRow]> + Send) -> Result<(), Problem> {
    let (name, room, mut rows) = (name(db), MOST_BYTES.min(db.most_bytes() / 2), rows.as_ref());
    while !rows.is_empty() {
        let (mut bytes, some) = (0, rows.iter().take(MOST_ROWS));
        let fitting = some.take_while(|row| {
            bytes += name.len() + row.iter().flatten().map(|text| text.len() + 16).sum::<usize>();
            bytes <= room
        });
        let (some, rest) = rows.split_at(fitting.count().max(1));
        let tuples = list(some, |row| format!("({})", marks(row.len() + 1)));
        let mut values = Vec::new();
        for row in some {
            values.extend([Some(&*name)].into_iter().chain(row.iter().map(Option::as_deref)));
        }
        db.execute(&format!("INSERT INTO {}{into} VALUES {tuples}", db.dialect().own_prefix), &values).await?;
        rows = rest;
    }
    Ok(())
}

async fn drop_tables(db: &mut dyn Database, tables: Vec<String>) -> Result<(), Problem> {
    for table in tables {
        db.execute(&format!("DROP TABLE {table}"), &[]).await?;
    }
    Ok(())
}

async fn id(db: &mut dyn Database) -> Result<Option<i32>, Problem> {
    if !db.has_bookkeeping().await? {
        return Ok(None);
    }
    let sql = format!("SELECT id FROM {}subscription WHERE name = ?", db.dialect().own_prefix);
    query(db, &sql).await?.first().map(|row| number(row, 0)).transpose()
}

/// For a query whose one parameter is the subscription's name.
async fn query(db: &mut dyn Database, sql: &str) -> Result<Vec<TextRow>, Problem> {
    let name = name(db);
    db.query(sql, &[Some(&name)]).await
}

fn name(db: &mut dyn Database) -> String {
    db.bookkeeping().subscription.clone()
}

fn marks(count: usize) -> String {
    vec!["?"; count].join(", ")
}

fn pair(row: TextRow) -> (Option<String>, Option<String>) {
    let mut values = row.into_iter();
    (values.next().flatten(), values.next().flatten())
}
