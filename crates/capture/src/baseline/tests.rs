use walrace_event::{Column, Encoding, Operations};
use walrace_postgres::pgoutput::RelationColumn;

use super::*;
use crate::catalog::{Attribute, Surroundings, Types, Visibility};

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
        Attribute { column, type_id: 23, type_modifier: -1, generated: false, written_by: parts[2].parse().unwrap() }
    };
    columns.split(' ').map(attribute).collect()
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
    let marks = Marks {
        routes: vec!["table 7".into()],
        storage: vec![Storage { table: 1, filenode: 100, attached_by: None }],
        columns: attributes.iter().map(|attribute| (attribute.column.number, attribute.written_by)).collect(),
    };
    Published { table: Arc::new(table), column_types: vec![(23, -1); attributes.len()], partitioned: false, marks }
}

/// A reading that sees the transactions below 50.
fn reading(table: Option<Published>) -> Reading {
    let tables = table.into_iter().map(|table| (1, Arc::new(table))).collect();
    Reading { visibility: Visibility { first_unborn: 50, running: Vec::new() }, tables }
}

fn baseline(table: Published) -> Baseline {
    let mut baseline = Baseline::new(BTreeMap::new());
    baseline.compare(&reading(Some(table)));
    baseline
}

fn words(records: &[Body]) -> String {
    let word = |record: &Body| match record {
        Body::Definition(table) => {
            table.columns.iter().map(|c| format!("{}:{}", c.number, c.name)).collect::<Vec<_>>().join(" ")
        }
        Body::Doubt { reason, .. } => format!("doubt: {reason}"),
        Body::Removed(_) => "removed".to_owned(),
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
    let present = Glimpse {
        operations: Operations::ALL,
        attributes: attributes(present),
        types: Types::default(),
        surroundings: Surroundings::default(),
    };
    words(&baseline.observe(&relation, &present, xid))
}

fn after(partitioned: bool, columns: &str, change: impl FnOnce(&mut Marks)) -> String {
    let mut now = Published { partitioned, ..published(columns) };
    change(&mut now.marks);
    words(&baseline(published("1:a:10")).compare(&reading(Some(now))).records)
}

#[test]
fn a_new_file_is_a_doubt_only_with_a_changed_column() {
    assert_eq!(after(false, "1:a:10", |_| {}), "");
    assert_eq!(after(false, "1:a:10", |marks| marks.storage[0].filenode = 101), "");
    assert_eq!(after(false, "1:a:11", |_| {}), "");
    assert_eq!(after(false, "1:a:11", |marks| marks.storage[0].filenode = 101), "doubt: ALTER TABLE rewrote its rows");
}

#[test]
fn leaving_and_joining_unseen_is_a_doubt_but_a_second_route_is_not() {
    assert!(after(false, "1:a:10", |marks| marks.routes = vec!["table 8".into()]).contains("joined again"));
    assert_eq!(after(false, "1:a:10", |marks| marks.routes.push("schema 9".into())), "");
}

#[test]
fn a_partition_that_began_empty_is_no_doubt() {
    let add =
        |attached_by| move |marks: &mut Marks| marks.storage.push(Storage { table: 2, filenode: 200, attached_by });
    assert_eq!(after(true, "1:a:10", add(None)), "");
    assert_eq!(after(true, "1:a:10", add(Some(20))), "doubt: a partition was attached");
    assert!(after(true, "1:a:10", |marks| marks.storage.clear()).contains("detached"));
    assert!(after(true, "1:a:10", |marks| marks.storage[0].filenode = 101).contains("truncated"));
}

#[test]
fn a_reading_from_before_a_relation_message_does_not_undo_it() {
    let mut baseline = baseline(published("1:a:10"));
    assert_eq!(observe(&mut baseline, "a b", 60, "1:a:10 2:b:60"), "1:a 2:b");
    for old in [None, Some(published("1:a:10"))] {
        let update = baseline.compare(&reading(old));
        assert!(update.stale && update.records.is_empty());
    }
}

#[test]
fn the_catalog_tells_a_rename_from_a_drop_and_an_add() {
    let observe = |names, present| observe(&mut baseline(published("1:a:10 2:b:10")), names, 20, present);
    assert_eq!(observe("a c", "1:a:10 2:c:20"), "1:a 2:c");
    assert_eq!(observe("a c", "1:a:10 3:c:20"), "1:a 3:c");
    assert_eq!(observe("a c b", "1:a:10 2:c:20 3:b:20"), "1:a 2:c 3:b");
    assert!(observe("a c", "1:a:10 2:d:30").starts_with("1:a 0:c; doubt"));
}
