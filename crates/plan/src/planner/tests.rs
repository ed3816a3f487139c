//! The planner against plain row-by-row replay.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use walrace_event::{
    Column, Encoding, Identity, Operations, Row, RowChange, Sequence, Table, TableId, Timestamp, Value,
};

use super::*;
use crate::overlap::Division;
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
    let key =
        TargetIndex { columns: vec![("id".into(), "=".into())], primary: true, unique: true, ..TargetIndex::default() };
    let target = Target {
        name: TargetName::of(&source),
        partitioned: false,
        columns: names
            .map(|name| TargetColumn {
                name: name.into(),
                guarded: name == "id" || name == "v" && id != 2,
                exact: id != 3,
                ..Default::default()
            })
            .into(),
        indexes: keyed.then_some(key).into_iter().collect(),
        triggered,
        calls_functions: false,
        takes_publisher_ddl: true,
        created_by_walrace: false,
    };
    let source = Arc::new(source);
    let projection = Arc::new(walrace_transform::Mapping::identity().bind(&source, &[], &[]).unwrap().remove(0));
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

    /// The newest batch's early edits come first of all, and `Database` panics at a row that is missing or in the way.
    #[test]
    fn early_edits_can_come_before_all_of_the_batches_ahead(
        wishes in prop::collection::vec(wish(), 0..120), batch in 1..12_usize, writers in 2..=4_usize,
    ) {
        let identities = [Identity::Key, Identity::Full, Identity::Key, Identity::Key];
        let feeds: Vec<_> = (0..).zip(identities).map(|(id, identity)| feed(id, identity, false, Operations::ALL)).collect();
        let (mut publisher, mut subscriber) = (Database::default(), Database::default());
        for wishes in wishes.chunks(batch * writers) {
            let mut divisions: Vec<Division> = Vec::new();
            for wishes in wishes.chunks(batch) {
                let mut planner = Planner::default();
                for wish in wishes {
                    let Some(change) = grant(wish, &feeds[wish.table], &publisher) else { continue };
                    let edit = Edit::new(change, Sequence(0));
                    publisher.apply(&feeds[wish.table], std::slice::from_ref(&edit));
                    planner.change(&feeds[wish.table], stamp(Lsn(0)), edit)?;
                }
                let net = |step| if let Step::Net(feed, net) = step { (feed, net) } else { unreachable!() };
                let earlier: Vec<_> = divisions.iter().map(|division| &division.footprint).collect();
                divisions.push(Division::of(planner.finish()?.into_iter().map(net).collect(), &earlier));
            }
            let (early, late): (Vec<_>, Vec<_>) = divisions.into_iter().map(|it| (it.early, it.late)).unzip();
            let steps = early.into_iter().rev().chain(late).flatten().map(|(feed, net)| Step::Net(feed, net));
            subscriber.run(&steps.collect::<Vec<_>>(), false);
            prop_assert_eq!(&subscriber, &publisher);
        }
    }
}

fn change(word: &str) -> RowChange {
    let row = |id: &str| vec![Value::Long(id.parse().unwrap()), Value::Long(0), Value::Long(0)];
    match (word.split_at(1), word.split_once('>')) {
        (("+", id), _) => RowChange::Insert { new: row(id) },
        (("-", id), _) => RowChange::Delete { old: row(id) },
        (_, ids) => RowChange::Update { old: row(ids.unwrap().0), new: row(ids.unwrap().1) },
    }
}

fn word(edit: &Edit) -> String {
    let id = |row: &Row| row[0].to_text().unwrap();
    match edit.op {
        Op::Insert => format!("+{}", id(&edit.new)),
        Op::Update => format!("{}>{}", id(&edit.old), id(&edit.new)),
        Op::Delete => format!("-{}", id(&edit.old)),
    }
}

/// `+1` inserts a row, `-1` deletes it and `1>2` updates it, in table 0; `o` first means the ordered table 1, and `;`
/// ends a transaction. Steps come out in the same notation.
fn plan(operations: Operations, changes: &str) -> String {
    let feeds = [feed(0, Identity::Key, false, operations), feed(1, Identity::Key, true, operations)];
    let mut planner = Planner::default();
    for (transaction, changes) in (0..).zip(changes.split(';')) {
        for word in changes.split_whitespace() {
            let (feed, word) = word.strip_prefix('o').map_or((&feeds[0], word), |word| (&feeds[1], word));
            planner.change(feed, stamp(Lsn(transaction)), Edit::new(change(word), Sequence(0))).unwrap();
        }
    }
    let list = |edits: &mut dyn Iterator<Item = &Edit>| edits.map(word).collect::<Vec<_>>().join(" ");
    let step = |step: &Step| match step {
        Step::Net(_, net) => format!("net({})", list(&mut net.deletes.iter().chain(&net.updates).chain(&net.inserts))),
        Step::Run(_, updates) => format!("run({})", list(&mut updates.iter())),
        Step::Ordered { edit: change, .. } => format!("o{}", word(change)),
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

#[test]
fn an_edit_is_early_unless_it_may_meet_an_earlier_batch() {
    let early = |table: TableId, identity, operations, batches: [&str; 2]| {
        let feed = feed(table, identity, false, operations);
        let [first, second] = batches.map(|changes| {
            let mut net = Net::default();
            changes.split_whitespace().for_each(|word| net.push(Edit::new(change(word), Sequence(0))));
            vec![(feed.clone(), net)]
        });
        let steps = Division::of(second, &[&Division::of(first, &[]).footprint]).early;
        steps
            .iter()
            .flat_map(|(_, net)| net.deletes.iter().chain(&net.updates).chain(&net.inserts))
            .map(word)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let (key, all) = (Identity::Key, Operations::ALL);
    assert_eq!(early(2, key, all, ["-1 2>3 +4", "+1 3>3 -4 -5 6>6 7>8 +7 +9"]), "-5 6>6 +9");
    // Its `v` is unique too.
    assert_eq!(early(0, key, all, ["+1", "+2"]), "+2");
    assert_eq!(early(0, key, all, ["1>1", "+2 3>3 -4"]), "3>3");
    assert_eq!(early(0, key, all, ["-1", "+2 -4"]), "-4");
    // Its key has a loose equality.
    assert_eq!(early(3, key, all, ["+1", "+2 -3"]), "");
    assert_eq!(early(1, Identity::Full, all, ["+1", "+2"]), "+2");
    assert_eq!(early(1, Identity::Full, all, ["+1", "+2 -3"]), "");
    assert_eq!(early(2, key, Operations { insert: false, ..all }, ["-1", "-2"]), "");
}
