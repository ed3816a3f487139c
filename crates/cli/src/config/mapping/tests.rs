use std::ffi::OsString;
use std::fs;
use std::sync::Arc;

use walrace_event::{Column, Identity, Table};
use walrace_transform::Mapping;

use crate::config::interpolate::Resolver;
use crate::config::{Config, toml_file};

const CONFIG: &str = "[subscriptions.s]\npublication = 'p'\nurl = 'sqlite:s.db'\nmapping = 'm.toml'\n";

fn environment(name: &str) -> Option<OsString> {
    let known = [("MASK_KEY", "hunter2"), ("EMPTY", ""), ("STORED_FILE", "key"), ("LOST_FILE", "lost")];
    known.iter().find(|(known, _)| *known == name).map(|(_, value)| value.into())
}

fn load(file: &str) -> Result<Mapping, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("walrace.toml", CONFIG), ("m.toml", file), ("key", "hunter2\n")] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let config = Config::load_with(&folder.path().join("walrace.toml"), environment, &Default::default()).unwrap();
    config.mapping(&config.subscriptions(&[]).unwrap()[0]).map_err(|error| error.to_string())
}

#[test]
fn every_example_in_the_docs_loads() {
    let page = include_str!("../../../../../docs/mappings.md");
    let blocks: Vec<_> = page.split("```toml").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    assert!(!blocks.is_empty());
    for block in blocks {
        load(block).unwrap_or_else(|error| panic!("{error}"));
    }
}

#[test]
fn names_are_read_as_sql_reads_them() {
    let mapping = load("\u{feff}[[table]]\r\nsource = ' Orders '\r\ntarget = '\"a.b\" . \"C\"\"${x}\"'\r\n").unwrap();
    let table = |name: &str| Table { schema: "public".into(), name: name.into(), ..Default::default() };
    assert_eq!(mapping.targets(&table("orders")), [("a.b".to_owned(), "C\"${x}".to_owned())]);
    assert!(!mapping.covers(&table("other")));
}

#[test]
fn a_secret_comes_from_a_variable_or_a_file_and_is_never_shown() {
    for name in ["MASK_KEY", "STORED"] {
        let mapping = load(&format!("[[table]]\nsource = 't'\ncolumns.a = \"hmac_sha256(a, secret('{name}'))\""));
        assert!(!format!("{:?}", mapping.unwrap()).contains("hunter2"));
    }
}

#[test]
fn mistakes_point_at_their_line() {
    let secret = |name| format!("columns.a = \"hmac_sha256(a, secret('{name}'))\"");
    for (line, expected) in [
        ("wher = 'a'", "did you mean \"where\"?"),
        ("new_columns = 'skp'", "did you mean \"skip\"?"),
        ("target = 'a.b.c'", "expected table or schema.table"),
        ("target = '\"a'", "expected table or schema.table"),
        ("target = true", "a table's name, or false"),
        ("target = false", "nothing says what to do on insert"),
        ("on.delete = []", "this list is empty"),
        ("on.delete = 'commit'", "must not begin or end a transaction"),
        ("where = 'a = '", "3 | where = 'a = '"),
        ("[[table]]", "missing key \"source\""),
        (&secret("UNSET"), "\"UNSET_FILE\" names no file"),
        (&secret("EMPTY"), "secret \"EMPTY\" is empty"),
        (&secret("LOST"), "cannot read secret \"LOST\""),
    ] {
        let error = load(&format!("[[table]]\nsource = 't'\n{line}\n")).unwrap_err();
        assert!(error.contains(expected) && error.contains("--> m.toml:3"), "{line}\n{error}");
    }
    assert!(load("# nothing").unwrap_err().contains("would replicate nothing"));
}

#[test]
fn no_mutated_mapping_causes_a_panic() {
    const PATTERNS: &str = r#"unlisted = "copy"
[[table]]
sources = "pub*.*"
target = 'app."Users"'
partitions = "merge"
key = ["tenant", "id"]
rename = { at = "created" }
columns = { tenant = "source_schema()" }
storage = { order_by = "id", partition_by = { month = "created" }, ttl = { column = "created", after = "90d" } }
[[column]]
match = "*.*.email"
value = "hmac_sha256(value, secret('MASK_KEY'))"
"#;
    const STATEMENTS: &str = r#"[[table]]
source = "users"
where = "id > 1"
keep = ["id", "email"]
on = { update = "UPDATE t SET email = :email WHERE id = :old.id", truncate = "skip" }
"#;
    let columns = [(1, "id", "bigint"), (2, "email", "text"), (3, "at", "date")].map(|(number, name, sql)| Column {
        number,
        name: name.into(),
        type_name: sql.into(),
        base_type: sql.into(),
        ..Column::default()
    });
    let known = columns.each_ref().map(|column| (column.number, column.name.clone()));
    let (schema, name, columns) = ("public".into(), "users".into(), columns.into());
    let table = Arc::new(Table { schema, name, columns, identity: Identity::Full, ..Table::default() });
    let fits = |text: &str| {
        let resolver = Resolver::new("/nonexistent".as_ref(), environment, Default::default());
        toml_file::parse("m.toml".as_ref(), text.as_bytes(), |root| super::read(root, &resolver)).is_ok_and(|mapping| {
            mapping.fingerprint(&table);
            mapping.bind(&table, &known, &[]).is_ok()
        })
    };
    assert!(fits(PATTERNS) && fits(STATEMENTS));
    walrace_fuzz::slips(&[PATTERNS, STATEMENTS], fits);
}
