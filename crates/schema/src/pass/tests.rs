//! Orders of events that a real server seldom gives.

use serde_json::json;

use super::*;
use crate::{SchemaUpdate, Scope, receive};

#[test]
fn a_table_that_was_made_and_not_yet_seen_follows_a_rename() {
    let mut entries = made(&["a"]);
    learn(&mut entries, &["b"]);
    assert_eq!(run(&mut entries, &table(&["a"])), [r#"ALTER TABLE "public"."t" RENAME COLUMN "a" TO "b""#]);
}

#[test]
fn a_column_that_no_pass_has_seen_is_dropped_from_a_table_that_walrace_made() {
    let mut entries = made(&["a"]);
    assert!(run(&mut entries, &table(&["a"])).is_empty());
    learn(&mut entries, &["a", "b"]);
    learn(&mut entries, &["a"]);
    assert_eq!(run(&mut entries, &table(&["a", "b"])), [r#"ALTER TABLE "public"."t" DROP COLUMN "b""#]);
}

#[test]
fn a_type_that_was_made_and_not_yet_seen_follows_a_rename() {
    let mut entries = Entries::new();
    learn_schema(&mut entries, enumeration("a"));
    assert_eq!(run(&mut entries, &Schema::new()).len(), 1);
    learn_schema(&mut entries, enumeration("b"));
    assert_eq!(run(&mut entries, &enumeration("a")), [r#"ALTER TYPE "public"."a" RENAME TO "b""#]);
}

#[test]
fn a_constraint_that_was_made_and_not_yet_seen_follows_a_rename() {
    let mut entries = made(&["a"]);
    let table_id = Id::of(Kind::Table, 20_000);
    let with_check = |name: &str| {
        let check =
            json!({ "id": Id::of(Kind::Check, 20_001), "parent": table_id, "name": name, "sql": "CHECK (a > 0)" });
        Schema::from_iter(table(&["a"]).into_iter().chain(schema_of([check])))
    };
    assert!(run(&mut entries, &table(&["a"])).is_empty());
    // The parts of a table that a pass has made are all looked for anyway.
    entries.get_mut(&table_id).unwrap().is_made = false;
    learn_schema(&mut entries, with_check("b"));
    assert_eq!(run(&mut entries, &table(&["a"])).len(), 1);
    learn_schema(&mut entries, with_check("c"));
    assert_eq!(run(&mut entries, &with_check("b")), [r#"ALTER TABLE "public"."t" RENAME CONSTRAINT "b" TO "c""#]);
}

/// The entries just after a pass has created the table.
fn made(columns: &[&str]) -> Entries {
    let mut entries = Entries::new();
    learn(&mut entries, columns);
    assert_eq!(run(&mut entries, &Schema::new()).len(), 1);
    entries
}

fn table(columns: &[&str]) -> Schema {
    let id = Id::of(Kind::Table, 20_000);
    let column = |(number, name)| json!({ "id": Id { kind: Kind::Column, number, ..id }, "parent": id, "name": name, "sql": "integer" });
    schema_of((1..).zip(columns).map(column).chain([json!({ "id": id, "schema": "public", "name": "t" })]))
}

fn enumeration(name: &str) -> Schema {
    schema_of([json!({ "id": Id::of(Kind::Enum, 20_000), "schema": "public", "name": name })])
}

fn schema_of(objects: impl IntoIterator<Item = serde_json::Value>) -> Schema {
    objects.into_iter().map(|json| serde_json::from_value::<Object>(json).unwrap()).map(|it| (it.id, it)).collect()
}

fn learn(entries: &mut Entries, columns: &[&str]) {
    learn_schema(entries, table(columns));
}

fn learn_schema(entries: &mut Entries, schema: Schema) {
    let update = SchemaUpdate { objects: schema.into_values().collect(), ..SchemaUpdate::default() };
    let changes = receive(entries, &update, Scope::All);
    store(entries, changes);
}

/// One round of a pass, whose steps all succeed. Returns their statements.
fn run(entries: &mut Entries, present: &Schema) -> Vec<String> {
    let rules = Rules { scope: Scope::All, ..Rules::default() };
    let (mut pass, mut statements) = (Pass::of(entries, &rules, Goal::Everything { thorough: false }, 18), Vec::new());
    for step in pass.plan(present) {
        statements.extend(step.statements.clone());
        pass.report(step, None);
    }
    store(entries, pass.take_changes());
    statements
}

fn store(entries: &mut Entries, changes: Changes) {
    for (id, entry) in changes {
        _ = match entry {
            Some(entry) => entries.insert(id, entry),
            None => entries.remove(&id),
        };
    }
}
