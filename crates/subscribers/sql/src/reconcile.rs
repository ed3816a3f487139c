//! Comparing a target `t` with a side table `s` that holds a snapshot, and writing only the rows that differ. It is all
//! done in SQL, whose sorts spill to disk.

use walrace_event::{Op, Problem, Sequence, Value};
use walrace_plan::{Edit, Feed, Lookup, Place};
use walrace_subscriber::Differences;

use crate::dialect::{MOVED, list};
use crate::engine::{Engine, Operation, number};
use crate::side::{has_own_columns, unpark};

/// Rows that have no columns are written this many at a time.
const BLANKS: u64 = 10_000;

/// Writes to the target only what differs from the stage. It goes in the order of a net step, and for the same reason.
/// A row that stays keeps the subscriber's own columns.
pub async fn with_stage(db: &mut dyn Engine, feed: &Feed, delete: bool) -> Result<Differences, Problem> {
    if feed.written.is_empty() {
        return by_count(db, feed, delete).await;
    }
    // A key that is narrower than the publisher's may not be unique in the snapshot, and a join would hide that.
    db.index_side(feed, Place::Stage).await?;
    let Some(key) = written_key(feed) else { return db.reconcile_keyless(feed, delete).await };
    let (dialect, same_key) = (db.dialect(), db.same_key_sql(feed, key));
    let (target, stage) = (db.table_sql(feed, Place::Target), db.table_sql(feed, Place::Stage));
    let delete_where = format!("{} {target} AS t WHERE", dialect.delete_from);
    let mut done = Differences::default();
    if delete {
        let sql = format!("{delete_where} NOT EXISTS (SELECT 1 FROM {stage} s WHERE {same_key})");
        done.extra.rows = db.run_for(feed, &sql).await?;
    }

    let written = dialect.names(feed, &feed.written);
    let (guarded, plain): (Vec<_>, Vec<_>) = feed.written.iter().partition(|at| feed.guarded.contains(at));
    if !guarded.is_empty() {
        let moves = format!("{same_key} AND {}", db.differs_sql(feed, &guarded));
        let moving = format!("FROM {target} t, {stage} s WHERE {moves}");
        if !db.select_text(&format!("SELECT count(*) {moving} HAVING count(*) > 0")).await?.is_empty() {
            let mut columns = dialect.stored_columns(feed);
            let mut values =
                list(&columns, |name| format!("{}.{name}", if written.contains(name) { "s" } else { "t" }));
            if has_own_columns(feed) {
                columns.push((dialect.quote)(MOVED));
                values += ", TRUE";
            }
            db.open_side(feed, Place::Parked).await?;
            let park = db.insert_sql(feed, Place::Parked, &columns)?;
            done.different.rows = db.run_for(feed, &format!("{park} SELECT {values} {moving}")).await?;
            db.run_for(feed, &format!("{delete_where} EXISTS (SELECT 1 FROM {stage} s WHERE {moves})")).await?;
            unpark(db, feed).await?;
        }
    }
    if !plain.is_empty() {
        let differs = format!("{same_key} AND {}", db.differs_sql(feed, &plain));
        let update = db.update_sql(feed, &dialect.names(feed, &plain), &differs)?;
        done.different.rows += db.run_for(feed, &update).await?;
    }

    let (insert, values) = (db.insert_sql(feed, Place::Target, &written)?, written.join(", "));
    let sql =
        format!("{insert} SELECT {values} FROM {stage} s WHERE NOT EXISTS (SELECT 1 FROM {target} t WHERE {same_key})");
    done.missing.rows = db.run_for(feed, &sql).await?;
    Ok(done)
}

/// For a table with no key, in an engine whose rows have addresses. These are made of columns of `t`.
pub async fn by_address(
    db: &mut dyn Engine,
    feed: &Feed,
    in_target: &[String],
    in_stage: &[String],
    delete: bool,
) -> Result<Differences, Problem> {
    let (dialect, image) = (db.dialect(), db.image_sql(feed));
    let (target, stage) = (db.table_sql(feed, Place::Target), db.table_sql(feed, Place::Stage));
    let mut done = Differences::default();
    if delete {
        let extra = is_surplus(&image, &target, in_target, &stage);
        done.extra.rows = db.run_for(feed, &format!("{} {target} AS t WHERE {extra}", dialect.delete_from)).await?;
    }
    let (written, missing) = (dialect.names(feed, &feed.written), is_surplus(&image, &stage, in_stage, &target));
    let insert = db.insert_sql(feed, Place::Target, &written)?;
    done.missing.rows =
        db.run_for(feed, &format!("{insert} SELECT {} FROM {stage} t WHERE {missing}", written.join(", "))).await?;
    Ok(done)
}

/// How the target differs from the scratch table. Only plain queries read the target, since one that fills a table may
/// lock rows, and see past a frozen view.
pub(crate) async fn compare(db: &mut dyn Engine, feed: &Feed, samples: usize) -> Result<Differences, Problem> {
    let mut found = count_differences(db, feed, Place::Scratch).await?;
    for (kinds, query) in difference_queries(db, feed, Place::Scratch, true) {
        for &kind in kinds {
            let difference = found.of_kind(kind);
            if difference.rows > 0 {
                let sql = format!("SELECT shown FROM ({query}) found WHERE kind = {kind} LIMIT {samples}");
                difference.samples = db.select_text(&sql).await?.into_iter().flatten().flatten().collect();
            }
        }
    }
    Ok(found)
}

async fn count_differences(db: &mut dyn Engine, feed: &Feed, side: Place) -> Result<Differences, Problem> {
    let mut found = Differences::default();
    for (_, query) in difference_queries(db, feed, side, false) {
        for row in db.select_text(&format!("SELECT kind, sum(copies) FROM ({query}) found GROUP BY kind")).await? {
            found.of_kind(number(&row, 0)?).rows = number(&row, 1)?;
        }
    }
    Ok(found)
}

/// Queries whose rows give the `kind` of a difference, how it is `shown`, and how many `copies` of a row it stands for.
/// Each comes with the kinds that it finds, and names the side table once, as MySQL demands of a temporary one.
fn difference_queries(db: &mut dyn Engine, feed: &Feed, side: Place, shown: bool) -> Vec<(&'static [i32], String)> {
    let (target, side) = (db.table_sql(feed, Place::Target), db.table_sql(feed, side));
    let sample = |table: &str, columns: &[usize]| match shown && !columns.is_empty() {
        true => db.sample_sql(table, feed, columns),
        false => "'()'".to_owned(),
    };
    let Some(key) = written_key(feed) else {
        let image = if feed.written.is_empty() { vec!["0".to_owned()] } else { db.image_sql(feed) };
        let ((values, names), sample) = (aliased(&image, "v"), sample("t", &feed.written));
        let query = format!(
            "SELECT CASE WHEN sum(side) > 0 THEN 0 ELSE 1 END AS kind, min(shown) AS shown, abs(sum(side)) AS copies FROM (\
             SELECT {values}, {sample} AS shown, 1 AS side FROM {side} t UNION ALL SELECT {values}, {sample}, -1 FROM {target} t\
             ) both_sides GROUP BY {names} HAVING sum(side) <> 0"
        );
        return vec![(&[0, 1], query)];
    };
    let columns: Vec<_> = key.columns.iter().map(|column| column.0).collect();
    let (same_key, differs) = (db.same_key_sql(feed, key), db.differs_sql(feed, &feed.written));
    // After the outer join, the key is the same exactly where the target has the row.
    let missing_or_different = format!(
        "SELECT CASE WHEN {same_key} THEN 2 ELSE 0 END AS kind, {} AS shown, 1 AS copies \
         FROM {side} s LEFT JOIN {target} t ON {same_key} WHERE {differs}",
        sample("s", &columns)
    );
    let extra = format!(
        "SELECT 1 AS kind, {} AS shown, 1 AS copies FROM {target} t WHERE NOT EXISTS (SELECT 1 FROM {side} s WHERE {same_key})",
        sample("t", &columns)
    );
    vec![(&[0, 2], missing_or_different), (&[1], extra)]
}

/// Rows that have no columns are all alike.
async fn by_count(db: &mut dyn Engine, feed: &Feed, delete: bool) -> Result<Differences, Problem> {
    let mut done = count_differences(db, feed, Place::Stage).await?;
    done.extra.rows *= u64::from(delete);
    let blank = vec![Value::Null; feed.table.carried().count()];
    for (op, mut left) in [(Op::Delete, done.extra.rows), (Op::Insert, done.missing.rows)] {
        while left > 0 {
            let edit = Edit { op, old: blank.clone(), new: blank.clone(), record: Sequence::default() };
            let edits = vec![edit; left.min(BLANKS) as usize];
            db.write_edits(feed, Place::Target, Operation::of(op), &edits).await?;
            left -= edits.len() as u64;
        }
    }
    Ok(done)
}

/// True for the rows `t` of one table that are more of their kind than the other has. Within a kind the other's rows
/// come first and count down, so the balance is positive only at those.
fn is_surplus(image: &[String], table: &str, address: &[String], other: &str) -> String {
    let ((values, kind), (ours, places)) = (aliased(image, "v"), aliased(address, "a"));
    format!(
        "({}) IN (SELECT {places} FROM (\
         SELECT {places}, sum(side) OVER (PARTITION BY {kind} ORDER BY side ROWS UNBOUNDED PRECEDING) AS balance FROM (\
         SELECT {ours}, {values}, 1 AS side FROM {table} t UNION ALL SELECT {}, {values}, -1 FROM {other} t\
         ) both_sides) counted WHERE balance > 0)",
        address.join(", "),
        list(address, |_| "NULL".to_owned()),
    )
}

/// The values with an alias each, and those aliases.
pub(crate) fn aliased(values: &[String], letter: &str) -> (String, String) {
    let named = list(values.iter().enumerate(), |(n, value)| format!("{value} AS {letter}{n}"));
    (named, list(0..values.len(), |n| format!("{letter}{n}")))
}

/// A side table lacks the columns that the target computes.
fn written_key(feed: &Feed) -> Option<&Lookup> {
    feed.key().filter(|key| key.columns.iter().all(|column| feed.written.contains(&column.0)))
}
