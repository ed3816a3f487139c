//! The manual's table of types.

use super::Site;

/// The publisher's type and a value, then ClickHouse's type and how it prints that value.
#[rustfmt::skip]
const TYPES: &[[&str; 4]] = &[
    ["boolean", "true", "Bool", "true"],
    ["smallint", "-32768", "Int16", "-32768"],
    ["bigint", "9223372036854775807", "Int64", "9223372036854775807"],
    ["real", "1.1", "Float32", "1.1"],
    ["float8", "-Infinity", "Float64", "-inf"],
    ["numeric(9,2)", "-9999999.99", "Decimal(9, 2)", "-9999999.99"],
    ["numeric(38,0)", "99999999999999999999999999999999999999", "Decimal(38, 0)", "99999999999999999999999999999999999999"],
    ["numeric", "-1234567890123456789012345678901234567890.000000000000000000000000000001", "Decimal(76, 30)", "-1234567890123456789012345678901234567890.000000000000000000000000000001"],
    ["numeric", "-0.50", "Decimal(76, 30)", "-0.5"],
    ["money", "-1234.5", "Decimal(19, 2)", "-1234.5"],
    ["date", "1900-01-01", "Date32", "1900-01-01"],
    ["timestamp", "1969-12-31 23:59:59.999999", "DateTime64(6, 'UTC')", "1969-12-31 23:59:59.999999"],
    ["timestamptz(0)", "2026-03-01 12:00:00+05:30", "DateTime64(6, 'UTC')", "2026-03-01 06:30:00.000000"],
    ["uuid", "00112233-4455-6677-8899-aabbccddeeff", "UUID", "00112233-4455-6677-8899-aabbccddeeff"],
    ["mood", "it''s", "Enum16('sad' = -16384, 'it\\'s' = 0)", "it's"],
    ["amount", "7", "Int32", "7"],
    ["char(3)", "é\\", "String", "é\\ "],
    ["bytea", "\\x41ff", "String", "A\u{fffd}"],
    ["jsonb", r#"{"a":null}"#, "String", r#"{"a": null}"#],
    ["interval", "1 day", "String", "1 day"],
    ["int[]", "{1,NULL}", "Array(Nullable(Int32))", "[1,NULL]"],
    ["text[]", r#"{"a,b","NULL",""}"#, "Array(Nullable(String))", "['a,b','NULL','']"],
    ["mood[]", "{sad}", "Array(Nullable(Enum16('sad' = -16384, 'it\\'s' = 0)))", "['sad']"],
    ["timestamptz[]", r#"{"2026-01-01 00:00:00+00"}"#, "Array(Nullable(DateTime64(6, 'UTC')))", "['2026-01-01 00:00:00.000000']"],
];

#[test]
fn each_type_arrives_exactly_by_every_path() {
    let each = |spell: &dyn Fn(usize, &[&str; 4]) -> String| {
        TYPES.iter().enumerate().map(|(at, it)| spell(at, it)).collect::<String>()
    };
    let (columns, values) = (each(&|at, it| format!(", c{at} {}", it[0])), each(&|_, it| format!(", '{}'", it[1])));
    let site = Site::live(
        &format!(
            "CREATE TYPE mood AS ENUM ('sad', 'it''s'); CREATE DOMAIN amount AS int;
             CREATE TABLE t(id int PRIMARY KEY{columns}); INSERT INTO t VALUES (1{values});
             CREATE TABLE bag AS TABLE t; ALTER TABLE bag REPLICA IDENTITY FULL;
             CREATE TABLE added(id int PRIMARY KEY); INSERT INTO added VALUES (1)"
        ),
        "",
    );
    site.rig.publisher.sql(&format!(
        "INSERT INTO t VALUES (2{values}); INSERT INTO t VALUES (3{}); UPDATE bag SET id = 2; ALTER TABLE added ADD last int{}",
        each(&|_, it| if it[0].ends_with("[]") { ", '{}'" } else { ", NULL" }.to_owned()),
        each(&|at, it| format!(", ADD c{at} {} DEFAULT '{}'", it[0], it[1])),
    ));
    site.rig.wait();
    for (at, [_, _, kind, printed]) in TYPES.iter().enumerate() {
        let (kind, null) =
            if kind.starts_with("Array") { ((*kind).to_owned(), "[]") } else { (format!("Nullable({kind})"), "NULL") };
        let query = format!(
            "SELECT toTypeName(any(c{at})) FROM t; SELECT c{at} FROM t ORDER BY id; SELECT c{at} FROM bag; SELECT c{at} FROM added"
        );
        assert_eq!(site.sql(&query), format!("{kind} {printed} {printed} {null} {printed} {printed}"));
    }
    site.verifies();
    site.assert_not_copied_again();
}

#[test]
fn a_value_that_would_change_is_a_stop_that_a_mapping_mends() {
    let mut site = Site::live(
        "CREATE TABLE t(id serial PRIMARY KEY, n numeric, d date, at timestamptz, a int[] DEFAULT '{}')",
        "",
    );
    for (column, value, words) in [
        ("n", "'NaN'", "NaN"),
        ("n", "1e-31", "decimal places"),
        ("n", "1e46", "too large"),
        ("d", "'infinity'", "infinite"),
        ("d", "'0044-03-15 BC'", "outside the years"),
        ("at", "'10000-01-01'", "outside the years"),
        ("a", "'{{1},{2}}'", "several dimensions"),
        ("a", "NULL", "coalesce"),
    ] {
        site.rig.publisher.sql(&format!("INSERT INTO t({column}) VALUES ({value})"));
        let said = site.rig.try_wait(&[]).exits(1).says(&[&format!("column {column}"), words, "in a mapping"]).stderr;
        let lsn = said.split("--skip ").nth(1).and_then(|rest| rest.split_whitespace().next()).expect(&said);
        site.rig.run(&["resume", "s", "--skip", lsn]).exits(0);
    }
    site.rig.wait();
    assert_eq!(site.sql("SELECT count() FROM t"), "0");
    site.rig.kill();
    site.rig.set_mapping(
        "[[table]]\nsource = 't'\ncolumns = { n = 'n::text', d = 'd::text', at = 'at::text', a = 'a::text' }",
    );
    site.rig.config.set("subscriptions.s", "on_mapping_change", "resync");
    site.rig.start();
    site.follows("", "SELECT id, n, d, a FROM t ORDER BY id");
}

#[test]
fn names_stay_names() {
    let site = Site::live(
        r#"CREATE SCHEMA "o'd"; CREATE TABLE "o'd"."a`b\?{x}"("a.b" int PRIMARY KEY, "a.c" int[] NOT NULL, _op text, "x`) y" text, "A.B" int);
           INSERT INTO "o'd"."a`b\?{x}" VALUES (1, '{1}', 'op', '?', 2); CREATE TABLE bare(); INSERT INTO bare DEFAULT VALUES;
           ALTER TABLE bare REPLICA IDENTITY FULL"#,
        "",
    );
    site.follows("INSERT INTO bare DEFAULT VALUES; DELETE FROM bare WHERE ctid = '(0,1)'", "SELECT count(*) FROM bare");
    assert_eq!(site.sql(r"SELECT * FROM `o'd__a\`b\\?{x}`"), "1|[1]|op|?|2");
    site.verifies();
}
