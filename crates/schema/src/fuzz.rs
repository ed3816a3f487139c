//! Mutated text from a server's catalog, through all that reads it. Any outcome will do but a panic.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::json;
use walrace_fuzz::{SQL_PIECES, config, mutated};

use crate::printed::is_same_query;
use crate::{Id, Kind, Narrowing, Object, Schema, SchemaUpdate, Writer, labels, split_unquoted};

const SQL: &[&str] = &[
    r#"SELECT "a"" b"."é", 'it''s t.a' FROM s.t "a"" b" WHERE (EXISTS (SELECT t.a));"#,
    "SELECT t.a, lower(t.b$1) FROM public.t;",
    "SELECT a, lower(b$1) FROM public.t;",
    r#"character varying(20)[] COLLATE public."é COLLATE ""#,
    "CHECK ((v > 0)) NOT VALID",
    "FOR VALUES FROM (MINVALUE, 'é') TO (10, 'it''s')",
    r"FOR VALUES IN (NULL, E'\\', '$$')",
    r#"["ALTER MAPPING FOR word WITH simple"]"#,
    "4294967295",
];

const FACTS: &[&str] = &[
    r#"{"table": 1, "condition": "(\"id\" < 50)", "columns": ["id"], "partitions": [2]}"#,
    r#"{"read_at": 1, "scope": "all", "objects": [{"id": {"kind": "table", "oid": 1, "number": 0}}], "removed": [], "unpublished": [], "unread": []}"#,
];

/// The kinds whose statements look into their text.
const KINDS: &[Kind] =
    &[Kind::Column, Kind::Check, Kind::Index, Kind::Attachment, Kind::Setting, Kind::View, Kind::Function];

const DETAILS: &[&str] = &["generated", "changes", "columns", "defaults", "position"];

/// A part of table 2 that needs table 1, as an attachment does.
fn part(kind: Kind, sql: &str, details: &[&str], text: &str) -> Object {
    let [parent, needed] = [2, 1].map(|oid| Id::of(Kind::Table, oid));
    let details: serde_json::Map<_, _> = details.iter().map(|name| ((*name).to_owned(), text.into())).collect();
    let id = Id::of(kind, 2);
    serde_json::from_value(
        json!({"id": id, "parent": parent, "needs": [needed], "name": text, "sql": sql, "details": details}),
    )
    .unwrap()
}

fn table(oid: u32, key: &str) -> Object {
    let json = json!({"id": Id::of(Kind::Table, oid), "schema": "s", "name": "t", "details": {"partition_by": key}});
    serde_json::from_value(json).unwrap()
}

proptest! {
    #![proptest_config(config(1000))]

    #[test]
    fn a_query_equals_itself_and_a_split_loses_nothing(
        (one, other) in (mutated(SQL), mutated(SQL)),
        word in select(SQL_PIECES),
    ) {
        prop_assert!(is_same_query(&one, &one));
        prop_assert_eq!(is_same_query(&one, &other), is_same_query(&other, &one));
        if let Some((before, after)) = split_unquoted(&one, word) {
            prop_assert_eq!([before, word, after].concat(), &*one);
        }
    }

    #[test]
    fn no_definition_or_bound_causes_a_panic(
        kind in select(KINDS),
        (old, new, text) in (mutated(SQL), mutated(SQL), mutated(SQL)),
        details in subsequence(DETAILS, 0..3),
        version in 14..19u32,
    ) {
        let (present, wanted) = (part(kind, &old, &details, &text), part(kind, &new, &details, &old));
        let schema: Schema = [table(1, &text), table(2, &old), wanted.clone()].map(|it| (it.id, it)).into();
        let writer = Writer { schema: &schema, version };
        _ = (writer.create(&wanted), writer.alter(&present, &wanted), writer.drop(&present));
        _ = (writer.sort_rows(&wanted, Some(&text)), wanted.is_like(&present), wanted.may_call(schema.values()));
    }

    #[test]
    fn no_fact_causes_a_panic(json in mutated(FACTS), name in select(&["lost_rows", "gained_rows"][..])) {
        _ = (Narrowing::from_fact(name, json.as_bytes()), SchemaUpdate::from_json(json.as_bytes()));
    }

    #[test]
    fn no_labels_or_renames_cause_a_panic(
        (wanted, stored) in (subsequence(&SQL_PIECES[..5], 0..5).prop_shuffle(), subsequence(&SQL_PIECES[..5], 0..5)),
        renames in prop::collection::vec((select(&SQL_PIECES[..5]), select(&SQL_PIECES[..5])), 0..5),
    ) {
        let [wanted, stored] = [wanted, stored].map(|labels| Vec::from_iter(labels.into_iter().map(str::to_owned)));
        labels::changes(&wanted, &stored, renames);
    }
}
