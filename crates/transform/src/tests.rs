//! Mappings are written here one setting to a line, since the file's syntax is not this crate's concern.

use std::sync::Arc;

use walrace_event::{Column, Encoding, Identity, Index, IndexKind, Row, RowChange, Table, TypeKind, UserType, Value};

use crate::*;

/// `t(id int PRIMARY KEY, n int, city text, card text)`.
fn table() -> Table {
    let columns = [(1, "id", "integer"), (2, "n", "integer"), (3, "city", "text"), (4, "card", "text")];
    Table {
        id: 1,
        schema: "public".into(),
        name: "t".into(),
        identity: Identity::Key,
        columns: columns.map(|(number, name, type_name)| column(number, name, type_name)).into(),
        indexes: vec![index(IndexKind::Primary, "id", "PRIMARY KEY (id)")],
        ..Table::default()
    }
}

pub(crate) fn column(number: i32, name: &str, type_name: &str) -> Column {
    Column {
        number,
        name: name.into(),
        type_name: type_name.into(),
        base_type: type_name.into(),
        encoding: if type_name == "integer" { Encoding::Long } else { Encoding::String },
        key: number == 1,
        not_null: number == 1,
        toastable: type_name == "text",
        ..Column::default()
    }
}

fn index(kind: IndexKind, column: &str, sql: &str) -> Index {
    let constraint = !sql.starts_with("USING");
    Index { name: column.into(), kind, columns: vec![column.into()], constraint, sql: sql.into() }
}

fn full(table: &mut Table) {
    table.identity = Identity::Full;
    table.columns.iter_mut().for_each(|column| column.key = true);
}

fn mapping(text: &str, secret: &str) -> Result<Mapping, MappingError> {
    let mut entry = Entry::new(Written { value: ("public".into(), "t".into()), origin: Origin::default() });
    for (at, line) in text.lines().enumerate() {
        let origin = Origin { file: "m".into(), line: at + 1, text: line.into() };
        let written = |value: &str| Written { value: value.to_owned(), origin: origin.clone() };
        let (key, value) = line.split_once(' ').unwrap();
        let action = || if value == "skip" { Action::Skip } else { Action::Statements(vec![written(value)]) };
        let pair = || value.split_once(' ').map(|(name, value)| (name.to_owned(), written(value))).unwrap();
        let policy = |value| Some(Written { value, origin: origin.clone() });
        match (key, value) {
            ("target", _) => entry.target = Target::Table(("public".into(), value.into())),
            ("where", _) => entry.filter = Some(written(value)),
            ("keep", _) => entry.selection = Selection::Keep(value.split(' ').map(written).collect()),
            ("drop", _) => entry.selection = Selection::Drop(value.split(' ').map(written).collect()),
            ("key", _) => entry.key = value.split(' ').map(written).collect(),
            ("rename", _) => entry.rename.push(pair()),
            ("set", _) => entry.columns.push(pair()),
            ("create", _) => entry.create = Some(written(value)),
            ("new", "copy") => entry.new_columns = policy(NewColumns::Copy),
            ("new", "stop") => entry.new_columns = policy(NewColumns::Stop),
            ("bounded", "update") => entry.pairs = false,
            ("insert", _) => entry.on.insert = action(),
            ("update", _) => entry.on.update = action(),
            ("delete", _) => entry.on.delete = action(),
            ("truncate", _) => entry.on.truncate = action(),
            _ => panic!("unknown setting {line}"),
        }
    }
    Mapping::new(Unlisted::Skip, vec![entry], vec![], |_| Ok(secret.to_owned()))
}

/// Binds a mapping that was first bound to `table()`, after `alter` has changed the table.
pub(crate) fn bind(text: &str, alter: impl Fn(&mut Table)) -> Result<Projection, MappingError> {
    let mut table = table();
    let known: Vec<_> = table.columns.iter().map(|column| (column.number, column.name.clone())).collect();
    alter(&mut table);
    Ok(mapping(text, "hunter2")?.bind(&Arc::new(table), &known, &[])?.remove(0))
}

/// Looks for `expected` in the error, or else in a sketch of the projection, where `*` marks a key column.
#[track_caller]
fn check(text: &str, alter: impl Fn(&mut Table), expected: &str) {
    let sketch = |Projection { output, withheld, on, .. }| {
        let columns: Vec<_> = output.columns.iter().map(|c| c.name.clone() + if c.key { "*" } else { "" }).collect();
        let indexes: Vec<_> = output.indexes.iter().map(|index| index.sql.as_str()).collect();
        format!("{}({}) withheld {withheld:?} [{}] {on:?}", output.name, columns.join(" "), indexes.join("; "))
    };
    let found = bind(text, alter).map_or_else(|error| error.to_string(), sketch);
    assert!(found.contains(expected), "expected {expected}\nfound {found}");
}

/// Maps `old>new`, in which `?` is absent, `~` unchanged and `-` null.
fn map(projection: &Projection, change: &str) -> String {
    let marks = [("?", Value::Absent), ("~", Value::Unchanged), ("-", Value::Null)];
    let value = |text: &str| match marks.iter().find(|mark| mark.0 == text) {
        Some(mark) => mark.1.clone(),
        None => text.parse().map_or_else(|_| Value::Text(text.into()), Value::Long),
    };
    let row = |text: &str| text.split(' ').map(value).collect::<Row>();
    let text = |value: &Value| value.to_text().or_else(|| Some(marks.iter().find(|mark| mark.1 == *value)?.0.into()));
    let show = |row: Row| row.iter().filter_map(text).collect::<Vec<_>>().join(" ");
    let change = match change.split_once('>').unwrap() {
        ("", new) => RowChange::Insert { new: row(new) },
        (old, "") => RowChange::Delete { old: row(old) },
        (old, new) => RowChange::Update { old: row(old), new: row(new) },
    };
    match projection.map(change) {
        Ok(None) => String::new(),
        Ok(Some(RowChange::Insert { new })) => format!(">{}", show(new)),
        Ok(Some(RowChange::Delete { old })) => format!("{}>", show(old)),
        Ok(Some(RowChange::Update { old, new })) => format!("{}>{}", show(old), show(new)),
        Err(error) => error.to_string(),
    }
}

#[test]
fn rows_enter_and_leave_a_filter() {
    let projection = bind("where n > 0\nkeep id\nset c upper(city) || card", full).unwrap();
    assert_eq!(map(&projection, ">1 1 a b"), ">1 Ab");
    assert_eq!(map(&projection, ">1 - a b"), "");
    assert_eq!(map(&projection, "1 0 a b>1 1 a b"), ">1 Ab");
    assert_eq!(map(&projection, "1 1 a b>2 0 x b"), "1 Ab>");
    assert_eq!(map(&projection, "1 1 a b>2 1 x b"), "1 Ab>2 Xb");
    assert_eq!(map(&projection, "1 1 a b>2 1 a b"), "1 Ab>2 Ab");
    assert_eq!(map(&projection, "1 0 a b>"), "");
}

#[test]
fn what_the_publisher_left_out_stays_left_out() {
    let projection = bind("set city upper(city)\nset k id + 1\nset c 7", |_| {}).unwrap();
    assert_eq!(map(&projection, "1 ? ? ?>1 5 ~ ~"), "1 ? ? ? 2 7>1 5 ~ ~ 2 7");
    assert_eq!(map(&projection, "1 ? ? ?>"), "1 ? ? ? 2 7>");
    let projection = bind("set c city || card\nupdate skip", |_| {}).unwrap();
    assert_eq!(map(&projection, "1 ? ? ?>1 5 a ~"), "");
}

#[test]
fn a_row_error_names_the_column_and_line_but_no_value() {
    let projection = bind("drop card\nset x CAST(card AS integer)", |_| {}).unwrap();
    let error = map(&projection, ">1 1 a private");
    assert!(error.starts_with("cannot compute column \"x\" (m:2): ") && !error.contains("private"), "{error}");
}

#[test]
fn masking_fails_closed() {
    let add = |table: &mut Table| table.columns.push(column(5, "passport", "text"));
    check("target u", add, "u(id* n city card passport) withheld []");
    check("drop card", add, "t(id* n city) withheld [\"passport\"]");
    check("keep id", add, "t(id*) withheld [\"passport\"]");
    check("set card 'x'", add, "withheld [\"passport\"]");
    check("set passport 'x'", add, "t(id* n city card passport*) withheld [\"passport\"]");
    check("drop card\nnew copy", add, "t(id* n city passport)");
    check("new stop", add, "public.t has a new column, \"passport\"\n --> m:1");
    let swap = |table: &mut Table| (table.columns[2].name, table.columns[3].name) = ("card".into(), "city".into());
    for text in ["drop card", "keep id city", "set card 'x'", "keep id\nset c upper(city)"] {
        check(text, swap, "has been renamed");
    }
    let take_over = |table: &mut Table| {
        table.columns.remove(2);
        table.columns[2].name = "city".into();
    };
    check("keep id city", take_over, "is not the one that had this name");
    check("drop card", |table| table.columns.truncate(3), "no longer has a column \"card\"");
    check("drop card", |table| table.columns[3].number = 5, "t(id* n city) withheld []");
    check("drop crad", |_| {}, "m:1\n  |\n1 | drop crad\n  help: did you mean \"card\"?");
}

#[test]
fn values_that_the_stream_may_lack_are_refused_with_a_cure() {
    for (text, expected) in [
        ("where n > 0", "the filter needs the old value of \"n\""),
        ("where id > 10", "brings into the filter needs \"city\", \"card\""),
        ("set c city || n", "column \"c\" needs \"city\""),
        ("update CALL f(:old.n)", ":old.n needs the old value"),
        ("update CALL f(:city)", ":city needs \"city\""),
        ("update CALL f(:meta.changed)", ":meta.changed needs the old value"),
        ("delete CALL f(:n)", ":old.n needs the old value"),
        ("insert CALL f(:city)\ndelete CALL g(:id)", "bounded_updates"),
        ("drop id", "by \"id\", which is lost"),
        ("set id id + n", "by \"id\", which is lost"),
    ] {
        check(text, |_| {}, expected);
        check(text, |_| {}, "ALTER TABLE \"public\".\"t\" REPLICA IDENTITY FULL;");
        bind(text, full).unwrap();
        bind(text, |table| (table.operations.update, table.operations.delete) = (false, false)).unwrap();
        assert!(!bind(text, |table| table.column_list = true).unwrap_err().to_string().contains("FULL"));
    }
    bind("where id > 10\nkeep id n", |_| {}).unwrap();
    bind("insert CALL f(:city)\ndelete CALL g(:id)\nbounded update", |_| {}).unwrap();
}

#[test]
fn the_output_claims_only_what_still_holds() {
    let indexed = |table: &mut Table| {
        table.indexes.extend([
            index(IndexKind::Unique, "n", "UNIQUE NULLS NOT DISTINCT (n) INCLUDE (card) DEFERRABLE"),
            index(IndexKind::Unique, "city", "USING btree (city)"),
            index(IndexKind::Plain, "city", "USING hash (city)"),
            index(IndexKind::Plain, "city", "USING gin (city gin_trgm_ops)"),
            index(IndexKind::Plain, "card", "USING btree (card)"),
        ]);
    };
    check(
        "drop card\nrename id k\nset id id + 1\nset city upper(city)",
        indexed,
        r#"t(k* n city) withheld [] [PRIMARY KEY ("k"); UNIQUE NULLS NOT DISTINCT ("n") DEFERRABLE; USING hash ("city")]"#,
    );
    check("rename n city", |_| {}, "two columns would be named \"city\"");
    check("where n", full, "a filter must be a boolean");

    let generated = |table: &mut Table| table.columns[1].generated = Some("id * 2".into());
    check("target u", generated, "u(id* n city card)");
    check("drop card", generated, "t(id* city)");
    check("keep id n", generated, "is generated");

    let typed = |table: &mut Table| {
        table.columns[3].type_name = "public.\"Suit\"[]".into();
        let (schema, name, sql) = ("public".into(), "Suit".into(), "ENUM ()".into());
        table.types.push(UserType {
            id: 9,
            schema,
            name,
            kind: TypeKind::Enum,
            labels: vec![],
            label_ids: vec![],
            sql,
            extension: None,
        });
    };
    assert_eq!(["drop n", "drop card"].map(|text| bind(text, typed).unwrap().output.types.len()), [1, 0]);
    let number = |text| bind(text, |_| {}).unwrap().output.columns.last().unwrap().number;
    assert!(number("set b 1") < 0 && number("set b 1") == number("set a 1\nset b 1"));
}

#[test]
fn parameters_are_found_only_in_code() {
    let inert = r#"SELECT ':n''', E'\':n', ":n", `:n`, $a$:n$$ $a$, /* /* :n */ :n */ x::n, y := z[a:n], "#;
    let expected = format!("[Sql({inert:?}), New(0), Sql(\"::text, \"), Old(1), Sql(\", \"), Lsn]");
    check(&format!("rename n a b\nupdate {inert}:ID::text, :old.\"a b\", :meta.lsn ; -- :n"), full, &expected);
    for (text, expected) in [
        ("delete CALL f(:id)", "Old(0)"),
        ("insert CALL f(:old.id)", "an insert has no old row"),
        ("truncate CALL f(:id)", "a truncate has no row"),
        ("insert CALL f(:citty)", "did you mean \"city\"?"),
        ("insert CALL f(:meta.lsm)", "did you mean \"lsn\"?"),
        ("insert CALL f(:new.id)", "write :column"),
        ("insert CALL f($1)", "names, not numbers"),
        ("insert CALL f('é", "not closed"),
        ("insert CALL f(); COMMIT", "more than one statement"),
        ("insert /* x */ Start Transaction", "must not begin or end"),
        ("insert end;", "must not begin or end"),
        ("insert skp", "not a statement"),
    ] {
        check(text, |_| {}, expected);
    }
}

#[test]
fn a_fingerprint_follows_meaning_and_not_layout() {
    let print = |text, secret| mapping(text, secret).unwrap().fingerprint(&table());
    assert_eq!(Mapping::identity().fingerprint(&table()), "");
    assert_eq!(print("target t\nnew copy\ncreate CREATE TABLE t ()", ""), "");
    assert_eq!(
        print("drop n card\nset a upper(city)\nset b 1", "x"),
        print("set b 1\nset a UPPER( city ) -- why\ndrop card n", "y")
    );
    let others = ["drop n", "keep n", "target u", "set a 'x'", "set a 'X'", "where n > 0", "delete skip", "new stop"];
    let prints: std::collections::BTreeSet<_> = others.map(|text| print(text, "")).into();
    assert!(prints.len() == others.len() && !prints.contains(""));

    let masked = "set card hmac_sha256(card, secret('K'))";
    assert_ne!(print(masked, "a"), print(masked, "b"));
    assert!(!format!("{:?}", bind(masked, |_| {}).unwrap()).contains("hunter2"));
}

#[test]
fn a_key_replaces_the_sources_and_needs_its_old_values() {
    let tenant = "set tenant source_schema() || '.' || source_table()\nkey tenant id";
    check(tenant, |_| {}, r#"t(id* n city card tenant*) withheld [] [PRIMARY KEY ("tenant", "id")]"#);
    assert_eq!(map(&bind(tenant, |_| {}).unwrap(), "1 ? ? ?>"), "1 ? ? ? public.t>");
    check("key city", |_| {}, "the key needs the old value of \"city\"");
    check("key citty", full, "did you mean");
    assert!(!bind("key city", full).unwrap().has_unique_key);
    let unique = |table: &mut Table| {
        full(table);
        table.indexes.push(index(IndexKind::Unique, "city", "UNIQUE (city)"));
        table.indexes.push(index(IndexKind::Unique, "n", "UNIQUE (n) DEFERRABLE"));
    };
    assert_eq!(["key city", "key n"].map(|key| bind(key, unique).unwrap().has_unique_key), [true, false]);
}
