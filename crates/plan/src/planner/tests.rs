//! The planner against plain row-by-row replay.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use walrace_event::{
    Column, Encoding, Identity, Operations, Row, RowChange, Sequence, Table, TableId, Timestamp, Value,
};

use super::*;
use crate::target::{Target, TargetColumn, TargetIndex, TargetName};

/// Every table is `(id, v, large)`, and `large` is the one that an update can leave unchanged.
fn feed(id: TableId, identity: Identity, triggered: bool, operations: Operations) -> Arc<Feed> {
    let names = ["id", "v", "large"];
    let column = |name: &str| Column {
        number: 0,
        name: name.into(),
        type_name: "bigint".into(),
        base_type: "bigint".into(),
        encoding: Encoding::Long,
        key: identity == Identity::Full || name == "id",
        not_null: true,
        toastable: name == "large",
        ..Column::default()
    };
    let source = Table {
        id,
        schema: "s".into(),
        name: id.to_string(),
        identity,
        operations,
        columns: names.map(column).into(),
        ..Table::default()
    };
    let keyed = identity == Identity::Key;
    let key = TargetIndex { columns: vec![("id".into(), "=".into())], primary: true, unique: true, deferrable: false };
    let target = Target {
        name: TargetName::of(&source),
        partitioned: false,
        columns: names
            .map(|name| TargetColumn { name: name.into(), guarded: name != "large", ..Default::default() })
            .into(),
        indexes: keyed.then_some(key).into_iter().collect(),
        triggered,
        takes_publisher_ddl: true,
        created_by_walrace: false,
    };
    let source = Arc::new(source);
    let projection = Arc::new(walrace_transform::Mapping::identity().bind(&source, &[]).unwrap().remove(0));
    let mapped = crate::mapped::MappedTable {
        id: crate::mapped::FeedId { table: id, entry: 0 },
        source,
        projection,
        operations,
        shared: false,
        others: crate::mapped::Others::None,
        outlives_truncates: false,
        relayed: false,
        is_merged: false,
        is_outbox: false,
        departed: Vec::new(),
    };
    Arc::new(Feed::bind(&mapped, Some(target)).unwrap())
}

fn stamp(lsn: Lsn) -> Stamp {
    Stamp::of_snapshot(lsn, Timestamp(0))
}

/// Each table's rows, as a multiset.
#[derive(Clone, Debug, Default, PartialEq)]
struct Database([Vec<[i64; 3]>; 4]);

impl Database {
    /// Takes out the one row that an edit means. Only the identity's values are looked at.
    fn take(&mut self, feed: &Feed, old: &Row) -> [i64; 3] {
        let rows = &mut self.0[feed.id.table as usize];
        let at = rows.iter().position(|row| feed.identity.iter().all(|&at| Value::Long(row[at]) == old[at]));
        rows.remove(at.expect("the old row is there"))
    }

    fn put(&mut self, feed: &Feed, new: &Row, before: Option<[i64; 3]>) {
        let value = |at: usize| match new[at] {
            Value::Long(value) => value,
            Value::Unchanged => before.expect("only an update leaves a value unchanged")[at],
            ref other => panic!("{other:?} in a new row"),
        };
        let row = [0, 1, 2].map(value);
        let rows = &mut self.0[feed.id.table as usize];
        assert!(feed.key().is_none() || rows.iter().all(|other| other[0] != row[0]), "a key is taken twice");
        rows.push(row);
        rows.sort_unstable();
    }

    /// All the old rows are found before any new one is there, as in one statement.
    fn apply(&mut self, feed: &Feed, edits: &[Edit]) {
        let before: Vec<_> =
            edits.iter().map(|edit| (edit.op != Op::Insert).then(|| self.take(feed, &edit.old))).collect();
        edits
            .iter()
            .zip(before)
            .filter(|(edit, _)| edit.op != Op::Delete)
            .for_each(|(edit, before)| self.put(feed, &edit.new, before));
    }

    /// With `hoist`, every run is taken for bounded updates, and applied in place of its last change.
    fn run(&mut self, steps: &[Step], hoist: bool) {
        let mut runs: HashMap<TableId, &[Edit]> = HashMap::default();
        for step in steps {
            match step {
                Step::Net(feed, net) => {
                    [&net.deletes, &net.updates, &net.inserts].iter().for_each(|edits| self.apply(feed, edits))
                }
                Step::Truncate(feeds, ..) => feeds.iter().for_each(|feed| self.0[feed.id.table as usize].clear()),
                Step::Message { .. } => {}
                Step::Run(feed, updates) => _ = runs.insert(feed.id.table, updates),
                Step::Ordered { feed, edit, row: Some(row), .. } if hoist => {
                    let run = runs[&feed.id.table];
                    assert!(run[*row].record >= edit.record);
                    if run.iter().all(|update| update.record <= edit.record) {
                        self.apply(feed, run);
                    }
                }
                Step::Ordered { feed, edit, .. } => self.apply(feed, std::slice::from_ref(edit)),
            }
        }
    }
}

#[derive(Clone, Debug)]
struct Wish {
    table: usize,
    kind: u8,
    victim: usize,
    row: [i64; 3],
    leaves_large: bool,
    commits: bool,
}

fn wish() -> impl Strategy<Value = Wish> {
    (0..4_usize, 0..20_u8, 0..8_usize, [0..5_i64, 0..2, 0..3], any::<bool>(), prop::bool::weighted(0.2)).prop_map(
        |(table, kind, victim, row, leaves_large, commits)| Wish { table, kind, victim, row, leaves_large, commits },
    )
}

/// The change that a publisher would send for a wish, if it is valid there.
fn grant(wish: &Wish, feed: &Feed, publisher: &Database) -> Option<RowChange> {
    let rows = &publisher.0[wish.table];
    let victim = (!rows.is_empty()).then(|| rows[wish.victim % rows.len()]);
    let is_free = |id: i64| feed.key().is_none() || rows.iter().all(|row| row[0] != id);
    let old = |row: [i64; 3]| {
        (0..3).map(|at| if feed.identity.contains(&at) { Value::Long(row[at]) } else { Value::Absent }).collect::<Row>()
    };
    let mut new: Row = wish.row.map(Value::Long).into();
    match wish.kind {
        0..7 => is_free(wish.row[0]).then_some(RowChange::Insert { new }),
        7..16 => {
            let old = old(victim?);
            if !is_free(wish.row[0]) {
                new[0] = old[0].clone();
            }
            if wish.leaves_large {
                new[2] = if old[2].is_known() { old[2].clone() } else { Value::Unchanged };
            }
            Some(RowChange::Update { old, new })
        }
        _ => Some(RowChange::Delete { old: old(victim?) }),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 1000, ..Default::default() })]

    #[test]
    fn steps_leave_what_replaying_each_change_leaves(
        wishes in prop::collection::vec(wish(), 0..120), batch in 1..60_usize, tables in 1..=4_usize, hoist in any::<bool>(), fold_all in any::<bool>(),
    ) {
        let kinds = [(Identity::Key, false), (Identity::Full, false), (Identity::Key, true), (Identity::Full, true)];
        let feeds: Vec<_> = (0..).zip(kinds).map(|(id, (identity, triggered))| feed(id, identity, triggered, Operations::ALL)).collect();
        let (mut publisher, mut subscriber) = (Database::default(), Database::default());
        let (mut planner, mut transaction) = (Planner::new(fold_all), Lsn(0));
        for (number, wishes) in wishes.chunks(batch).enumerate() {
            for (at, wish) in wishes.iter().enumerate() {
                let wish = &Wish { table: wish.table % tables, ..wish.clone() };
                let feed = &feeds[wish.table];
                if wish.kind == 19 && wish.leaves_large {
                    publisher.0[wish.table].clear();
                    planner.truncate(vec![feed.clone()], stamp(transaction), false)?;
                } else if let Some(change) = grant(wish, feed, &publisher) {
                    let edit = Edit::new(change, Sequence((number * batch + at) as i64));
                    publisher.apply(feed, std::slice::from_ref(&edit));
                    planner.change(feed, stamp(transaction), edit)?;
                }
                transaction.0 += u64::from(wish.commits);
            }
            subscriber.run(&planner.finish()?, hoist);
            prop_assert_eq!(&subscriber, &publisher);
        }
    }
}

/// `+1` inserts a row, `-1` deletes it and `1>2` updates it, in table 0; `o` first means the ordered table 1, and `;`
/// ends a transaction. Steps come out in the same notation.
fn plan(operations: Operations, changes: &str) -> String {
    let feeds = [feed(0, Identity::Key, false, operations), feed(1, Identity::Key, true, operations)];
    let row = |id: &str| vec![Value::Long(id.parse().unwrap()), Value::Long(0), Value::Long(0)];
    let mut planner = Planner::default();
    for (transaction, changes) in (0..).zip(changes.split(';')) {
        for word in changes.split_whitespace() {
            let (feed, word) = word.strip_prefix('o').map_or((&feeds[0], word), |word| (&feeds[1], word));
            let change = match (word.split_at(1), word.split_once('>')) {
                (("+", id), _) => RowChange::Insert { new: row(id) },
                (("-", id), _) => RowChange::Delete { old: row(id) },
                (_, ids) => RowChange::Update { old: row(ids.unwrap().0), new: row(ids.unwrap().1) },
            };
            planner.change(feed, stamp(Lsn(transaction)), Edit::new(change, Sequence(0))).unwrap();
        }
    }
    let id = |row: &Row| row[0].to_text().unwrap();
    let edit = |edit: &Edit| match edit.op {
        Op::Insert => format!("+{}", id(&edit.new)),
        Op::Update => format!("{}>{}", id(&edit.old), id(&edit.new)),
        Op::Delete => format!("-{}", id(&edit.old)),
    };
    let list = |edits: &mut dyn Iterator<Item = &Edit>| edits.map(edit).collect::<Vec<_>>().join(" ");
    let step = |step: &Step| match step {
        Step::Net(_, net) => format!("net({})", list(&mut net.deletes.iter().chain(&net.updates).chain(&net.inserts))),
        Step::Run(_, updates) => format!("run({})", list(&mut updates.iter())),
        Step::Ordered { edit: change, .. } => format!("o{}", edit(change)),
        Step::Truncate(..) => "truncate".to_owned(),
        Step::Message { prefix, .. } => prefix.clone(),
    };
    planner.finish().unwrap().iter().map(step).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_batch_folds_to_one_edit_for_each_row() {
    assert_eq!(plan(Operations::ALL, "+1 1>2; 3>4; 4>5 +6; -6 -7 +7"), "net(-7 3>5 +2 +7)");
}

#[test]
fn an_ordered_change_is_a_barrier() {
    assert_eq!(plan(Operations::ALL, "+1 o+1 1>2"), "net(+1) o+1 net(1>2)");
}

#[test]
fn a_run_outlasts_other_tables_but_not_its_transaction() {
    assert_eq!(plan(Operations::ALL, "o1>9 +5 o2>1 o9>2; o1>3"), "run(1>2 2>1) o1>9 net(+5) o2>1 o9>2 run(1>3) o1>3");
}

#[test]
fn an_operation_that_is_not_published_may_have_happened() {
    let without_deletes = Operations { delete: false, ..Operations::ALL };
    assert_eq!(plan(without_deletes, "+1 +2 +1"), "net(+1 +2) net(+1)");
    assert_eq!(plan(without_deletes, "+1 +2 2>1"), "net(+1 +2) net(2>1)");
    assert_eq!(plan(Operations { insert: false, ..Operations::ALL }, "1>2 1>3"), "net(1>2) net(1>3)");
    assert_eq!(plan(Operations { update: false, ..Operations::ALL }, "-1 -1"), "net(-1) net(-1)");
}
