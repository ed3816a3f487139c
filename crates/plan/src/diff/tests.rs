use super::*;
use crate::target::TargetColumn;

/// Columns are written `number:name`.
fn table(columns: &str) -> Table {
    let column = |text: &str| Column {
        number: text[..1].parse().unwrap(),
        name: text[2..].into(),
        type_name: "text".into(),
        base_type: "text".into(),
        toastable: true,
        ..Column::default()
    };
    Table {
        id: 1,
        schema: "s".into(),
        name: "t".into(),
        columns: columns.split(' ').map(column).collect(),
        ..Table::default()
    }
}

fn alterations(old: &str, new: &str, subscriber: &str, mirror: bool) -> String {
    let columns = subscriber.split(' ').map(|name| TargetColumn { name: name.into(), ..Default::default() }).collect();
    let target = Target {
        name: TargetName::of(&table(old)),
        partitioned: false,
        columns,
        indexes: Vec::new(),
        triggered: false,
        calls_functions: false,
        takes_publisher_ddl: true,
        created_by_walrace: false,
    };
    let Diff { alterations, doubt } = diff(
        &table(old),
        &table(new),
        &target,
        Permissions { created: true, mirror, reloading: false, moves_keys: true, empties_keys: false },
    );
    let word = |alteration: &Alteration| match alteration {
        Alteration::DropColumn(name) => format!("-{name}"),
        Alteration::AddColumn(column) => format!("+{}", column.name),
        Alteration::RenameColumn { from, to } => format!("{from}>{to}"),
        other => panic!("{other:?}"),
    };
    alterations.iter().map(word).chain(doubt.map(|_| "doubt".to_owned())).collect::<Vec<_>>().join(" ")
}

#[test]
fn columns_are_followed_by_number() {
    assert_eq!(alterations("1:a 2:b", "1:b 3:a", "a b", true), "-b a>b +a");
    assert_eq!(alterations("1:a 2:b", "1:b 2:c", "a b", true), "b>c a>b");
    assert_eq!(alterations("1:a 2:b", "1:b 2:a", "a b", true), "a>walrace_renaming b>a walrace_renaming>b");
}

#[test]
fn what_the_subscriber_has_done_already_is_left_out() {
    assert_eq!(alterations("1:a 2:b", "1:c 3:d", "c d", true), "");
    assert_eq!(alterations("1:a 2:b", "1:b", "b", true), "");
    assert_eq!(alterations("1:a", "1:b", "a b", true), "doubt");
}

#[test]
fn an_archive_loses_no_column() {
    assert_eq!(alterations("1:a 2:b", "1:a", "a b", false), "");
    assert_eq!(alterations("1:a 2:b", "1:a 3:b", "a b", false), "b>dropped_2_b +b");
}

#[test]
fn an_index_on_a_renamed_column_stays_only_if_the_rest_of_its_text_does() {
    let with = |column: &str, printed: &str, operator: &str| {
        let (name, sql) = (format!("{column}_excl"), format!("EXCLUDE USING gist ({printed} WITH {operator})"));
        let index = Index { name, kind: IndexKind::Exclusion, columns: vec![column.into()], constraint: true, sql };
        let mut table = table("1:a");
        (table.columns[0].name, table.indexes) = (column.into(), vec![index]);
        table
    };
    let is_lost = |new: Table| lost_indexes(&with("s", "s", "&&"), &new).next().is_some();
    let later = [with("g", "g", "&&"), with("A b", "\"A b\"", "&&"), with("g", "g", "-|-")];
    assert_eq!(later.map(is_lost), [false, false, true]);
}
