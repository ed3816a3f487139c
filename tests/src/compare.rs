//! Comparing a publisher with a subscriber. Rows are multisets of their text, so a repeat shows as clearly as a loss.

use std::collections::BTreeMap;

use crate::Database;

/// One query for each published table, over the publisher's columns.
const ROW_QUERIES: &str = "
    SELECT format('SELECT ROW(%s)::text FROM %s%I.%I', string_agg(quote_ident(attname), ', ' ORDER BY attnum),
                  CASE relkind WHEN 'r' THEN 'ONLY ' END, schemaname, tablename)
    FROM pg_publication_tables
    JOIN pg_class c ON c.oid = format('%I.%I', schemaname, tablename)::regclass
    JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped";

/// Checks that every table of the publication holds the same rows on both sides.
#[track_caller]
pub fn assert_same_tables(publisher: &Database, publication: &str, subscriber: &Database) {
    let queries = format!(
        "{ROW_QUERIES} WHERE pubname = $${publication}$$ AND schemaname <> 'walrace' GROUP BY schemaname, tablename, relkind"
    );
    let queries = publisher.sql(&queries);
    assert!(!queries.is_empty(), "publication {publication} has no tables");
    for query in queries.lines() {
        assert_same_query(publisher, subscriber, query);
    }
}

/// Checks that `pg_dump` prints the same statements for the two schemas, in any order.
#[track_caller]
pub fn assert_same_schema(publisher: &Database, subscriber: &Database) {
    let versions = publisher.version() + 1..=subscriber.version();
    let comparable = |mut statement: String| {
        if versions.contains(&16) && statement.split(' ').take(3).any(|word| word == "VIEW") {
            statement = without_qualifiers(&statement);
        }
        if versions.contains(&18) { without_not_null_names(&statement) } else { statement }
    };
    let print = |database: &Database| Vec::from_iter(database.schema().into_iter().map(comparable)).join("\n");
    assert_same_lines("pg_dump --schema-only", &print(publisher), &print(subscriber));
}

/// From version 16 on, a view of one table is printed without that table's name before each column.
fn without_qualifiers(view: &str) -> String {
    let Some((head, query)) = view.split_once(" AS ") else { return view.to_owned() };
    let unqualified = |piece: &str| match piece.strip_suffix('.') {
        Some(quoted) if quoted.ends_with('"') => {
            // The quotes within a name are doubled.
            let mut heads = quoted.rmatch_indices('"').skip(1).step_by(2).map(|(at, _)| &quoted[..at]);
            heads.find(|head| !head.ends_with('"')).unwrap_or_default().to_owned()
        }
        Some(plain) => plain.trim_end_matches(|letter: char| letter.is_alphanumeric() || letter == '_').to_owned(),
        None => piece.to_owned(),
    };
    format!("{head} AS {}", query.split_inclusive('.').map(unqualified).collect::<String>())
}

/// Version 18 gives each of these constraints a name, which an earlier publisher does not have.
fn without_not_null_names(statement: &str) -> String {
    let unnamed = |piece: &str| match piece.rsplit_once(" CONSTRAINT ") {
        Some((before, name)) if name.contains("_not_null") && name.ends_with(" NOT NULL") => {
            format!("{before} NOT NULL")
        }
        _ => piece.to_owned(),
    };
    statement.split_inclusive(" NOT NULL").map(unnamed).collect()
}

/// Checks that a query returns the same rows on both sides, in any order.
#[track_caller]
pub fn assert_same_query(publisher: &Database, subscriber: &Database, query: &str) {
    assert_same_lines(query, &publisher.sql(query), &subscriber.sql(query));
}

/// Checks that two texts have the same lines, in any order. `query` says where they came from.
#[track_caller]
pub fn assert_same_lines(query: &str, wanted: &str, found: &str) {
    let mut surplus = BTreeMap::<&str, i64>::new();
    for (lines, weight) in [(wanted, -1), (found, 1)] {
        for line in lines.split_terminator('\n') {
            *surplus.entry(line).or_default() += weight;
        }
    }
    let rows = |sign: i64| surplus.iter().filter(move |(_, count)| count.signum() == sign);
    let describe = |sign: i64| {
        let sample: Vec<_> = rows(sign).take(3).map(|(row, _)| format!("{row:.200}")).collect();
        format!("{} rows {sample:?}", rows(sign).map(|(_, count)| count.abs()).sum::<i64>())
    };
    assert!(
        surplus.values().all(|count| *count == 0),
        "the subscriber differs\n  missing: {}\n  extra:   {}\n  in:      {:.300}",
        describe(-1),
        describe(1),
        query.trim()
    );
}
