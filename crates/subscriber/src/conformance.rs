//! The contract of this crate's traits, as checks that any subscriber can be put through. They panic on a breach.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use walrace_event::{
    Code, Column, Encoding, Identity, Index, IndexKind, Lsn, Op, Operations, Problem, Row, Sequence, Table, Timestamp,
    Value,
};
use walrace_plan::ledger::{Stamped, Stored};
use walrace_plan::{Edit, Feed, FeedId, MappedTable, Others, Place, Planner, Skip, Stamp, TargetName};
use walrace_transform::Mapping;

use crate::{Connector, Opening, Part, Settle, Subscriber, Tables};

type Outcome<T = ()> = Result<T, Problem>;

const PATIENCE: Duration = Duration::from_secs(90);
const STAMP: Stamp = Stamp { lsn: Lsn(16), change_lsn: Lsn(8), commit_time: Timestamp(0), xid: 7, record: Sequence(1) };

/// The subscriber must have no bookkeeping of this subscription, and no table `conformance`. It is left with that table
/// and one skipped change.
pub async fn run(connector: &dyn Connector, subscription: &str) -> Outcome {
    let (mut holder, mut other) = (connector.connect(subscription).await?, connector.connect(subscription).await?);
    let (db, onlooker) = (&mut *holder, &mut *other);
    assert_eq!(db.tables().is_some(), connector.capabilities().has_tables, "it hands out what it declares");

    nothing_is_written_without_the_lease(db).await?;
    take_lease(db).await?;
    assert!(onlooker.state().is_leased().await?);
    only_what_is_committed_is_stored(db, onlooker).await?;
    orders_go_with_the_commit_that_takes_them(db, onlooker).await?;
    let feed = a_table_is_loaded(db).await?;
    rows_go_with_their_transaction(db, onlooker, &feed).await?;
    if db.tables().is_some() {
        unique_values_can_trade_places(db, &feed).await?;
        a_savepoint_undoes_rows(db, &feed).await?;
        if connector.capabilities().has_constraints {
            a_savepoint_undoes_a_conflict(db, &feed).await?;
        }
        reconciling_writes_only_what_differs(db, &feed).await?;
        comparing_names_each_difference(onlooker, &feed).await?;
    }

    let stored = db.state().stored().await?;
    assert!(!onlooker.state().try_lease().await?, "the lease has one holder");
    drop(holder);
    take_lease(onlooker).await?;
    assert_eq!(onlooker.state().stored().await?, stored, "the next holder finds what the last one committed");
    drop(other);

    connector.connect(subscription).await?.state().forget().await?;
    let is_gone = async || Ok(connector.connect(subscription).await?.state().stored().await? == Stored::default());
    eventually("the bookkeeping is gone", is_gone).await
}

async fn nothing_is_written_without_the_lease(db: &mut dyn Subscriber) -> Outcome {
    assert!(db.obstacles(&[&table()]).await?.is_empty());
    let state = db.state();
    assert_eq!(state.stored().await?, Stored::default());
    assert!(!state.is_leased().await?);
    assert_eq!(state.place_order("early").await.map_err(|it| it.code), Err(Code::Setup));
    state.begin().await?;
    assert!(state.commit(&changes("none", &[]), true).await.is_err_and(|it| it.is_transient()));
    state.rollback().await
}

async fn only_what_is_committed_is_stored(db: &mut dyn Subscriber, onlooker: &mut dyn Subscriber) -> Outcome {
    db.state().begin().await?;
    db.state().record_skips(&[Skip::new(&table(), Some(&edit(None, Some((9, "?")))), STAMP, "why".into())]).await?;
    db.state().commit(&changes("one", &[("\"a\"", Some("1")), ("\"b\"", Some("2"))]), true).await?;
    db.state().begin().await?;
    db.state().commit(&changes("two", &[("\"a\"", None), ("\"b\"", Some("'é?'"))]), true).await?;
    let expected = changes("two", &[("\"b\"", Some("'é?'"))]);
    assert_eq!(db.state().stored().await?, expected);
    eventually("others see the commit", async || Ok(onlooker.state().stored().await? == expected)).await
}

async fn orders_go_with_the_commit_that_takes_them(db: &mut dyn Subscriber, onlooker: &mut dyn Subscriber) -> Outcome {
    assert!(!db.state().has_orders().await?);
    onlooker.state().place_order("first").await?;
    onlooker.state().place_order("second").await?;
    for keep in [false, true] {
        assert!(db.state().has_orders().await?);
        db.state().begin().await?;
        assert_eq!(db.state().take_orders().await?, ["first", "second"]);
        end(db, keep).await?;
    }
    assert!(!db.state().has_orders().await?);
    Ok(())
}

async fn a_table_is_loaded(db: &mut dyn Subscriber) -> Outcome<Arc<Feed>> {
    let (source, mut target) = (Arc::new(table()), None);
    let name = TargetName::of(&source);
    db.state().begin().await?;
    if let Some(tables) = db.tables() {
        assert!(!tables.exists(&name).await?);
        tables.create(&source).await?;
        tables.create_indexes(&source).await?;
        target = tables.describe(&name).await?;
        assert!(!tables.has_rows(target.as_ref().expect("it was created")).await?);
    }
    let mut projection = Mapping::identity().bind(&source, &[], &[]).expect("it maps any table").remove(0);
    projection.has_target = target.is_some();
    let mapped = MappedTable {
        id: FeedId { table: source.id, entry: 0 },
        source,
        projection: Arc::new(projection),
        operations: Operations::ALL,
        shared: false,
        others: Others::None,
        outlives_truncates: false,
        relayed: target.is_none(),
        is_merged: false,
        is_outbox: false,
        departed: Vec::new(),
    };
    let feed = Arc::new(Feed::bind(&mapped, target)?);
    db.load(&feed, Place::Target, &[Bytes::from("1\ta\n2\tb\n")], STAMP).await?;
    if let Some(tables) = db.tables() {
        let table = Stamped::Target(name);
        let first = tables.stamps(&[(table.clone(), None)]).await?.remove(0).expect("the table exists");
        assert!(tables.stamps(&[(table, Some(first.value))]).await?.remove(0).is_some_and(|stamp| !stamp.replaced));
    }
    end(db, true).await.map(|()| feed)
}

async fn rows_go_with_their_transaction(
    db: &mut dyn Subscriber,
    onlooker: &mut dyn Subscriber,
    feed: &Arc<Feed>,
) -> Outcome {
    for (keep, rows) in [(false, "1\ta\n2\tb\n"), (true, "1\ta\n2\tb\n3\tc\n")] {
        db.state().begin().await?;
        db.write(part(feed, &[edit(None, Some((3, "c")))], true, Settle::All)?).await?;
        end(db, keep).await?;
        assert_holds(onlooker, feed, rows).await?;
    }
    Ok(())
}

/// Between the two parts, two rows have the same value.
async fn unique_values_can_trade_places(db: &mut dyn Subscriber, feed: &Arc<Feed>) -> Outcome {
    db.state().begin().await?;
    db.write(part(feed, &[edit(Some(1), Some((1, "b")))], true, Settle::Nothing)?).await?;
    db.write(part(feed, &[edit(Some(2), Some((2, "a")))], false, Settle::All)?).await?;
    end(db, true).await?;
    assert_holds(db, feed, "1\tb\n2\ta\n3\tc\n").await
}

async fn a_savepoint_undoes_rows(db: &mut dyn Subscriber, feed: &Arc<Feed>) -> Outcome {
    db.state().begin().await?;
    if let Some(savepoints) = db.savepoints() {
        savepoints.savepoint().await?;
        db.write(part(feed, &[edit(Some(3), None), edit(None, Some((8, "h")))], true, Settle::All)?).await?;
        db.savepoints().expect("it had them").end_savepoint(false).await?;
    }
    end(db, true).await?;
    assert_holds(db, feed, "1\tb\n2\ta\n3\tc\n").await
}

async fn a_savepoint_undoes_a_conflict(db: &mut dyn Subscriber, feed: &Arc<Feed>) -> Outcome {
    db.state().begin().await?;
    for (edit, code) in [(edit(None, Some((4, "a"))), Code::Collision), (edit(Some(4), None), Code::Conflict)] {
        let Some(savepoints) = db.savepoints() else { break };
        savepoints.savepoint().await?;
        let problem = db.write(part(feed, &[edit], true, Settle::All)?).await.expect_err("it conflicts");
        assert_eq!((problem.code, problem.table_id), (code, Some(feed.id.table)), "{problem}");
        db.savepoints().expect("it had them").end_savepoint(false).await?;
    }
    end(db, true).await
}

async fn reconciling_writes_only_what_differs(db: &mut dyn Subscriber, feed: &Arc<Feed>) -> Outcome {
    let snapshot = "1\ta\n2\tb\n4\td\n";
    for (delete, expected) in [(false, [1, 0, 2]), (true, [0, 1, 0])] {
        db.state().begin().await?;
        tables(db).open_stage(feed).await?;
        db.load(feed, Place::Stage, &[Bytes::from(snapshot)], STAMP).await?;
        let done = tables(db).reconcile(feed, delete).await?;
        assert_eq!([done.missing.rows, done.extra.rows, done.different.rows], expected);
        tables(db).drop_stages(feed.id.table).await?;
        end(db, true).await?;
    }
    assert_holds(db, feed, snapshot).await
}

async fn comparing_names_each_difference(db: &mut dyn Subscriber, feed: &Arc<Feed>) -> Outcome {
    if let Some(found) = compare(db, feed, "1\ta\n2\tB\n5\te\n").await? {
        assert_eq!(found, [["(5)"], ["(4)"], ["(2)"]]);
    }
    Ok(())
}

async fn assert_holds(db: &mut dyn Subscriber, feed: &Arc<Feed>, rows: &'static str) -> Outcome {
    let found = compare(db, feed, rows).await?;
    assert!(found.iter().flatten().all(Vec::is_empty), "it should hold {rows:?}, and these keys differ: {found:?}");
    Ok(())
}

/// The keys that are missing, extra and different, if the subscriber can tell.
async fn compare(db: &mut dyn Subscriber, feed: &Arc<Feed>, rows: &'static str) -> Outcome<Option<[Vec<String>; 3]>> {
    let Some(comparison) = db.comparison() else { return Ok(None) };
    comparison.open_scratch(feed).await?;
    db.load(feed, Place::Scratch, &[Bytes::from(rows)], STAMP).await?;
    let comparison = db.comparison().expect("it had one");
    comparison.adopt_scratch(feed).await?;
    comparison.begin_frozen().await?;
    let found = comparison.compare(feed, 10).await?;
    db.state().rollback().await?;
    Ok(Some([found.missing.samples, found.extra.samples, found.different.samples]))
}

async fn take_lease(db: &mut dyn Subscriber) -> Outcome {
    eventually("the lease is granted", async || db.state().try_lease().await).await
}

async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> Outcome<bool>) -> Outcome {
    let began = Instant::now();
    while !condition().await? {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

async fn end(db: &mut dyn Subscriber, keep: bool) -> Outcome {
    if keep { db.state().commit(&changes("later", &[]), true).await } else { db.state().rollback().await }
}

fn tables(db: &mut dyn Subscriber) -> &mut dyn Tables {
    db.tables().expect("it has tables")
}

fn changes(progress: &str, entries: &[(&str, Option<&str>)]) -> Stored {
    let entries = entries.iter().map(|(key, value)| ((*key).to_owned(), value.map(str::to_owned)));
    Stored { progress: Some(progress.to_owned()), entries: entries.collect() }
}

fn part(feed: &Arc<Feed>, edits: &[Edit], opens: bool, settle: Settle) -> Outcome<Part> {
    let mut planner = Planner::default();
    edits.iter().try_for_each(|edit| planner.change(feed, STAMP, edit.clone()))?;
    let opening = opens.then(|| Opening { in_parts: settle != Settle::All, ..Opening::default() });
    Ok(Part { steps: planner.finish()?, opening, settle, stamp: STAMP })
}

/// From the row with this key to this row.
fn edit(old: Option<i64>, new: Option<(i64, &'static str)>) -> Edit {
    let op = match (old, new) {
        (None, _) => Op::Insert,
        (_, None) => Op::Delete,
        _ => Op::Update,
    };
    let old = old.map_or(Row::new(), |id| vec![Value::Long(id), Value::Absent]);
    let new = new.map_or(Row::new(), |(id, code)| vec![Value::Long(id), Value::Text(code.into())]);
    Edit { op, old, new, record: STAMP.record }
}

/// `(id bigint PRIMARY KEY, code varchar(10) UNIQUE)`
fn table() -> Table {
    let column = |number, name: &str, kind: &str, encoding| Column {
        number,
        name: name.into(),
        type_name: kind.into(),
        base_type: kind.into(),
        encoding,
        key: number == 1,
        not_null: true,
        ..Column::default()
    };
    let index = |column: &str, kind, sql: &str| Index {
        name: format!("conformance_{column}"),
        kind,
        columns: vec![column.into()],
        constraint: true,
        sql: format!("{sql} ({column})"),
    };
    Table {
        id: 1,
        schema: "public".into(),
        name: "conformance".into(),
        identity: Identity::Key,
        operations: Operations::ALL,
        columns: vec![
            column(1, "id", "bigint", Encoding::Long),
            column(2, "code", "character varying(10)", Encoding::String),
        ],
        indexes: vec![index("id", IndexKind::Primary, "PRIMARY KEY"), index("code", IndexKind::Unique, "UNIQUE")],
        ..Table::default()
    }
}
