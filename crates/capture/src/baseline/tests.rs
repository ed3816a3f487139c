use walrace_event::{Column, Encoding, OPERATIONS_IN_DOUBT, TableName, TypeKind, UserType};
use walrace_postgres::pgoutput::RelationColumn;

use super::*;
use crate::catalog::{Attribute, LabelStamp, Leaf, Publication, PublicationStamp, Routes, Server, Visibility};
use crate::probe::{LeafContents, OldestRow};

/// Columns are written `number:name:xid`, where `xid` last wrote the column's catalog row.
fn attributes(columns: &str) -> Vec<Attribute> {
    let attribute = |text: &str| {
        let parts: Vec<_> = text.split(':').collect();
        let column = Column {
            number: parts[0].parse().unwrap(),
            name: parts[1].into(),
            type_name: "integer".into(),
            base_type: "integer".into(),
            encoding: Encoding::Long,
            ..Column::default()
        };
        Attribute {
            column,
            type_id: 23,
            type_modifier: -1,
            generated: false,
            stored: false,
            written_by: parts[2].parse().unwrap(),
        }
    };
    columns.split(' ').map(attribute).collect()
}

fn leaf(written_by: u32) -> Leaf {
    let name = TableName { id: 0, schema: "s".into(), name: "leaf".into() };
    let (attachments, adoptions) = Default::default();
    Leaf { name, written_by, truncated: false, attachments, adoptions }
}

fn published(columns: &str) -> Published {
    let attributes = attributes(columns);
    let table = Table {
        id: 1,
        schema: "s".into(),
        name: "t".into(),
        columns: attributes.iter().map(|attribute| attribute.column.clone()).collect(),
        ..Table::default()
    };
    let stamps = VersionStamps {
        routes: vec!["table 7".into()],
        storage: vec![Storage { table: 1, filenode: 100, ..Storage::default() }],
        publication: Some(PublicationStamp::default()),
        composites: Vec::new(),
        labels: Default::default(),
        numbers_used: None,
        recovery: None,
        columns: attributes.iter().map(|attribute| (attribute.column.number, attribute.written_by)).collect(),
    };
    let leaves = vec![Leaf { name: table.table_name(), ..leaf(10) }];
    Published {
        table: Arc::new(table),
        column_types: vec![(23, -1); attributes.len()],
        label_places: Default::default(),
        partitioned: false,
        is_detaching: false,
        overridable_by: Routes::default(),
        stamps,
        leaves,
    }
}

/// A reading that sees the transactions below 50.
fn reading(table: Option<Published>) -> Reading {
    let tables = table.into_iter().map(|table| (1, Arc::new(table))).collect();
    Reading { visibility: Visibility { xmax: 50, running: Vec::new() }, tables, ..Reading::default() }
}

fn compare(baseline: &mut Baseline, reading: &Reading, probes: &Probes) -> Update {
    baseline.compare(reading, probes, reading.visibility.xmax)
}

fn baseline(table: Published) -> Baseline {
    Interval::new(table, Probes::default()).baseline
}

fn words(records: &[Body]) -> String {
    let word = |record: &Body| match record {
        Body::Definition(table) => {
            table.columns.iter().map(|c| format!("{}:{}", c.number, c.name)).collect::<Vec<_>>().join(" ")
        }
        Body::Doubt { reason, .. } => format!("doubt: {reason}"),
        Body::Removed(_) => "removed".to_owned(),
        Body::Fact { name, json } => format!("{name} {}", String::from_utf8_lossy(json)),
        other => panic!("{other:?}"),
    };
    records.iter().map(word).collect::<Vec<_>>().join("; ")
}

fn observe(baseline: &mut Baseline, names: &str, xid: u32, present: &str) -> String {
    let column = |name: &str| RelationColumn { name: name.into(), type_id: 23, type_modifier: -1, key: false };
    let relation = Relation {
        id: 1,
        schema: "s".into(),
        name: "t".into(),
        identity: b'n',
        columns: names.split(' ').map(column).collect(),
    };
    let present = TableLookup { attributes: attributes(present), ..TableLookup::default() };
    words(&baseline.observe(&relation, &present, xid))
}

#[test]
fn a_table_that_only_the_stream_has_shown_keeps_its_key_and_its_older_columns_not_null() {
    let column = |name: &str| RelationColumn { name: name.into(), type_id: 23, type_modifier: -1, key: name == "id" };
    let columns = ["id", "older", "newer"].map(column).into();
    let relation = Relation { id: 1, schema: "s".into(), name: "t".into(), identity: b'd', columns };
    let mut present = TableLookup { attributes: attributes("1:id:70 2:older:10 3:newer:70"), ..TableLookup::default() };
    present.attributes.iter_mut().for_each(|attribute| attribute.column.not_null = true);
    let mut baseline = Baseline::new(BTreeMap::new(), None, None);
    baseline.observe(&relation, &present, 60);
    assert_eq!(Vec::from_iter(baseline.table(1).columns.iter().map(|column| column.not_null)), [true, true, false]);
}

/// What happens to a table between two readings, of which the first saw the transactions below 50.
struct Interval {
    baseline: Baseline,
    now: Published,
    publication: Publication,
    server: Server,
    probes: Probes,
}

impl Interval {
    fn new(before: Published, probes: Probes) -> Self {
        let mut baseline = Baseline::new(BTreeMap::new(), None, None);
        compare(&mut baseline, &reading(Some(before.clone())), &probes);
        Self {
            baseline,
            now: before,
            publication: Publication::default(),
            server: Server::default(),
            probes: Probes::default(),
        }
    }

    fn of_table(route: &str) -> Self {
        let mut table = published("1:a:10");
        table.stamps.routes = vec![route.into()];
        Self::new(table, Probes::default())
    }

    /// Its leaf 2 has rows, and its leaf 3 is empty.
    fn of_root() -> Self {
        let mut root = Published { partitioned: true, leaves: Vec::new(), ..published("1:a:10") };
        root.stamps.storage.clear();
        for leaf in [2, 3] {
            add_leaf(&mut root, leaf, 10, false);
        }
        Self::new(root, Probes { contents: [(3, LeafContents::Empty)].into(), ..Probes::default() })
    }

    /// Transaction 60 gives a leaf a new file, whose oldest row is from `oldest`.
    fn new_file(mut self, at: usize, oldest: Option<u32>) -> Self {
        self.now.stamps.storage[at].filenode += 100;
        self.now.leaves[at].written_by = 60;
        self.holding(at, oldest)
    }

    fn holding(mut self, at: usize, oldest: Option<u32>) -> Self {
        let row = |written_by| LeafContents::Rows(OldestRow { written_by, begins_file: true, ..OldestRow::default() });
        self.probes.contents.insert(self.now.stamps.storage[at].table, oldest.map_or(LeafContents::Empty, row));
        self
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn records(mut self) -> String {
        let visibility = Visibility { xmax: 90, running: Vec::new() };
        let reading =
            Reading { visibility, publication: self.publication, server: self.server, ..reading(Some(self.now)) };
        words(&compare(&mut self.baseline, &reading, &self.probes).records)
    }
}

/// Gives the table the enum 9, with two labels that one transaction wrote.
fn set_labels(table: &mut Published, names: [&str; 2], written_by: u32) {
    let (labels, label_ids, text) = (names.map(str::to_owned).to_vec(), vec![1, 2], String::new);
    let stamp = |name: &String| LabelStamp { name: name.clone(), rank: 1.0, written_by, is_original: false };
    table.stamps.labels = label_ids.iter().copied().zip(labels.iter().map(stamp)).collect();
    let kind = TypeKind::Enum;
    Arc::make_mut(&mut table.table).types =
        vec![UserType { id: 9, schema: text(), name: text(), kind, labels, label_ids, sql: text(), extension: None }];
}

#[test]
fn a_new_name_is_a_doubt_if_its_label_may_have_been_written_after_the_row() {
    let has_doubt = |is_enum_known: bool, written_by| {
        let mut table = published("1:a:10");
        if is_enum_known {
            set_labels(&mut table, ["a", "b"], 10);
        }
        let interval = Interval::new(table, Probes::default()).with(|it| {
            it.baseline.observe_label(1, 9, "c".into(), 60);
            set_labels(&mut it.now, ["c", "d"], written_by);
        });
        interval.records().contains("doubt")
    };
    let writers = [55, 70, 1 << 30]; // The last is frozen.
    assert_eq!(writers.map(|it| has_doubt(true, it)), [false, true, false]);
    assert_eq!(writers.map(|it| has_doubt(false, it)), [true, true, false]);
}

#[test]
fn renumbered_labels_are_watched_while_a_writer_is_open() {
    let watched = |running| {
        let mut table = published("1:a:10");
        set_labels(&mut table, ["a", "b"], 10);
        let mut baseline = baseline(table.clone());
        set_labels(&mut table, ["a", "b"], 60);
        table.stamps.labels.values_mut().for_each(|label| label.rank += 1.0);
        let reading = Reading { visibility: Visibility { xmax: 90, running }, ..reading(Some(table)) };
        assert!(!words(&compare(&mut baseline, &reading, &Probes::default()).records).contains("doubt"));
        baseline.tables[&1].former_labels.len()
    };
    assert_eq!([vec![], vec![55]].map(watched), [0, 2]);
}

#[test]
fn more_new_names_than_are_kept_are_a_doubt() {
    let has_doubt = |count| {
        let interval = Interval::of_table("table 7").with(|it| {
            // The reading does not see their writer, so it leaves the names for the next.
            (0..count).for_each(|n| it.baseline.observe_label(1, 9, format!("n{n}"), 95));
            set_labels(&mut it.now, ["a", "b"], 10);
        });
        interval.records().contains("doubt")
    };
    assert_eq!([10_000, 10_001, 20_000].map(has_doubt), [false, true, true]);
}

#[test]
fn two_renames_are_a_doubt_if_a_restart_may_have_hidden_a_write() {
    let has_doubt = |restarts| {
        let mut table = published("1:a:10");
        set_labels(&mut table, ["a", "b"], 10);
        let mut interval = Interval::new(table, Probes::default());
        if restarts {
            interval.baseline = Baseline::new(interval.baseline.tables, interval.baseline.horizon, None);
        }
        interval.with(|it| set_labels(&mut it.now, ["c", "d"], 60)).records().contains("doubt")
    };
    assert_eq!([false, true].map(has_doubt), [false, true]);
}

fn add_leaf(table: &mut Published, id: TableId, link: u32, attached: bool) {
    table.stamps.storage.push(Storage { table: id, filenode: id, links: Some(vec![link]), ..Storage::default() });
    let name = TableName { id, schema: "s".into(), name: "leaf".into() };
    let attachments = if attached { vec![link] } else { Vec::new() };
    table.leaves.push(Leaf { name, attachments, ..leaf(link) });
}

#[test]
fn a_new_file_with_a_changed_column_is_a_doubt_unless_an_old_row_survives() {
    let altered = || Interval::of_table("table 7").with(|it| it.now.stamps.columns[0].1 = 60);
    assert_eq!(Interval::of_table("table 7").new_file(0, Some(60)).records(), "");
    assert_eq!(altered().records(), "");
    assert_eq!(altered().new_file(0, Some(20)).records(), "");
    assert_eq!(altered().new_file(0, Some(60)).records(), "doubt: ALTER TABLE rewrote its rows");
    // The transaction that rewrote them also wrote rows, and VACUUM FULL came after it.
    let migrated = Interval::of_table("table 7").with(|it| {
        it.now.stamps.columns[0].1 = 55;
        it.baseline.observe_write(1, 55);
    });
    assert_eq!(migrated.new_file(0, Some(55)).records(), "doubt: ALTER TABLE rewrote its rows");
}

#[test]
fn a_table_that_could_be_made_unlogged_must_account_for_its_new_file() {
    let table = || Interval::of_table("all 7");
    for oldest in [None, Some(55), Some(60)] {
        assert!(table().new_file(0, oldest).records().contains("unlogged"));
    }
    assert_eq!(table().new_file(0, Some(20)).records(), "");
    let written = |table: Interval| table.with(|it| it.baseline.observe_write(1, 55)).new_file(0, Some(55)).records();
    assert!(written(table()).contains("unlogged"));
    let truncated = table().with(|it| it.baseline.observe_truncate(1, 60));
    assert_eq!(truncated.with(|it| it.baseline.observe_write(1, 70)).new_file(0, Some(70)).records(), "");
    assert_eq!(table().with(|it| it.baseline.observe_truncate(1, 60)).new_file(0, None).records(), "");
    assert!(
        table().with(|it| it.baseline.observe_truncate(1, 60)).new_file(0, Some(60)).records().contains("unlogged")
    );
}

#[test]
fn leaving_and_joining_unseen_is_a_doubt_but_a_second_route_is_not() {
    let table = || Interval::of_table("table 7");
    assert!(table().with(|it| it.now.stamps.routes = vec!["table 8".into()]).records().contains("joined again"));
    assert_eq!(table().with(|it| it.now.stamps.routes.push("schema 9".into())).records(), "");
}

#[test]
fn a_changed_value_explains_one_version_of_the_publication() {
    let altered = |values: &str, place| {
        let stamp = PublicationStamp { written_by: 60, values: values.into(), ..PublicationStamp::default() };
        let interval = Interval::of_table("table 7").with(|it| {
            it.now.stamps.publication = Some(stamp.clone());
            it.publication = Publication { stamp, place, ..Publication::default() };
        });
        interval.records()
    };
    assert_eq!(altered("another owner", 1), "");
    assert!(altered("another owner", 3).ends_with(OPERATIONS_IN_DOUBT));
    assert!(altered("", 1).ends_with(OPERATIONS_IN_DOUBT));
}

#[test]
fn a_truncate_of_the_root_is_known_by_the_rows_that_the_stream_brought_since() {
    let truncated = || Interval::of_root().with(|it| it.baseline.observe_truncate(1, 60));
    assert_eq!(truncated().with(|it| it.baseline.observe_write(1, 70)).new_file(0, Some(70)).records(), "");
    assert!(
        truncated().with(|it| it.baseline.observe_write(1, 60)).new_file(0, Some(60)).records().contains("truncated")
    );
    assert!(truncated().new_file(0, Some(60)).records().contains("truncated"));
}

#[test]
fn a_change_to_a_partition_is_a_doubt_only_if_it_may_move_rows() {
    let add = |attached| Interval::of_root().with(|it| add_leaf(&mut it.now, 4, 60, attached));
    assert_eq!(add(false).records(), "");
    assert_eq!(add(true).holding(2, None).records(), "");
    let gained = r#"gained_rows {"table":1,"partitions":[4]}; doubt: a partition was attached"#;
    assert_eq!(add(true).holding(2, Some(60)).records(), gained);
    let filled_later = add(true).with(|it| _ = it.baseline.observe_leaf(1, 4, 70, Some([0; 32])));
    assert_eq!(filled_later.holding(2, Some(70)).records(), "");

    let remove = |at| move |it: &mut Interval| _ = (it.now.stamps.storage.remove(at), it.now.leaves.remove(at));
    assert!(Interval::of_root().with(remove(0)).records().contains("detached"));
    assert_eq!(Interval::of_root().with(remove(1)).records(), "");
    let filled = Interval::of_root().with(|it| _ = it.baseline.observe_leaf(1, 3, 55, Some([0; 32])));
    assert!(filled.with(remove(1)).records().contains("detached"));

    assert_eq!(Interval::of_root().new_file(0, Some(20)).records(), "");
    assert_eq!(Interval::of_root().new_file(1, None).records(), "");
    assert!(Interval::of_root().new_file(0, None).records().contains("truncated"));
}

#[test]
fn an_empty_partition_that_came_in_a_replay_is_a_doubt_if_the_stream_may_withhold_its_rows() {
    let has_doubt = |overlooks_attach| {
        let interval = Interval::of_root().with(|it| {
            add_leaf(&mut it.now, 4, 60, false);
            it.now.stamps.recovery = Some("another".into());
            it.server.overlooks_attach = overlooks_attach;
        });
        interval.holding(2, None).records().contains("doubt")
    };
    assert_eq!([false, true].map(has_doubt), [false, true]);
}

#[test]
fn a_transaction_that_was_open_after_a_replay_is_distrusted_until_it_ends() {
    let has_doubt = |allows_prepared, link| {
        let mut root = Interval::of_root();
        root.now.stamps.recovery = Some("another".into());
        root.server.allows_prepared = allows_prepared;
        for xmax in [60, 80] {
            let visibility = Visibility { xmax, running: vec![55] };
            let reading = Reading { visibility, server: root.server, ..reading(Some(root.now.clone())) };
            assert_eq!(words(&compare(&mut root.baseline, &reading, &root.probes).records), "");
        }
        root.with(|it| add_leaf(&mut it.now, 4, link, false)).holding(2, Some(link)).records().contains("doubt")
    };
    assert_eq!([has_doubt(true, 55), has_doubt(true, 85), has_doubt(false, 55)], [true, false, false]);
}

#[test]
fn stored_stamps_without_the_newer_fields_are_no_doubt() {
    let mut root = Interval::of_root();
    let stored = r#"{"routes": ["table 7"], "columns": [[1, 10]], "storage": [
        {"table": 2, "filenode": 2, "attached_by": null}, {"table": 3, "filenode": 3, "attached_by": 10}]}"#;
    root.baseline.horizon = None;
    root.baseline.tables.get_mut(&1).unwrap().stamps = serde_json::from_str(stored).unwrap();
    root.now.stamps.storage[1].attached_by = Some(10);
    root.now.leaves[0].attachments.push(10);
    assert_eq!(root.records(), "");
}

#[test]
fn a_reading_from_before_a_relation_message_does_not_undo_it() {
    let mut baseline = baseline(published("1:a:10"));
    assert_eq!(observe(&mut baseline, "a b", 60, "1:a:10 2:b:60"), "1:a 2:b");
    for old in [None, Some(published("1:a:10"))] {
        let update = compare(&mut baseline, &reading(old), &Probes::default());
        assert!(update.stale && update.records.is_empty());
    }
}

#[test]
fn the_catalog_tells_a_rename_from_a_drop_and_an_add() {
    let observe = |names, present| observe(&mut baseline(published("1:a:10 2:b:10")), names, 20, present);
    assert_eq!(observe("a c", "1:a:10 2:c:20"), "1:a 2:c");
    assert_eq!(observe("a c", "1:a:10 3:c:20"), "1:a 3:c");
    assert_eq!(observe("a c b", "1:a:10 2:c:20 3:b:20"), "1:a 2:c 3:b");
}

#[test]
fn columns_whose_names_changed_again_are_a_doubt_and_are_numbered_by_place() {
    let assert_numbers = |names, present, numbered: &str| {
        let records = observe(&mut baseline(published("1:a:10 2:b:10 3:c:10")), names, 20, present);
        assert!(records.starts_with(&format!("{numbered}; doubt")), "{records}");
    };
    assert_numbers("a x c", "1:a:10 2:y:30 3:c:10", "1:a 2:x 3:c");
    // The new column takes the name of the old one, which is renamed or dropped.
    assert_numbers("a b c new", "1:a:10 2:old:20 3:c:10 4:b:20", "1:a 2:b 3:c 4:new");
    assert_numbers("a b c new", "1:a:10 3:c:10 4:b:30", "1:a 2:b 3:c 4:new");
    // A column that has been dropped since may have had any name.
    assert_numbers("a x c", "1:a:10 3:y:30", "1:a 0:x 3:c");
    assert_numbers("a b c x", "1:a:10 2:b:10 3:c:10", "1:a 2:b 3:c 0:x");
    // A new column list has left one out.
    assert_numbers("a c x", "1:a:10 2:b:10 3:c:10 4:y:30", "1:a 3:c 4:x");
}
