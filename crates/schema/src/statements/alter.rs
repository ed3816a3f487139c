//! Statements that change an object in place.

use walrace_event::quote_ident;

use super::Writer;
use super::create::policy_clauses;
use crate::{Kind, Object, split_unquoted};

impl Writer<'_> {
    /// `schema` is empty for a part. An inherited part needs no statement. `None` if the object cannot be renamed.
    pub fn rename(&self, object: &Object, schema: &str, name: &str) -> Option<Vec<String>> {
        let (old, new, tree) = (quote_ident(&object.name), quote_ident(name), self.alter_tree(object));
        let moves = !schema.is_empty() && !object.schema.is_empty() && schema != object.schema;
        let moves = moves && !self.is_owned_sequence(object);
        let set_schema = |object: &Object| format!("ALTER {} SET SCHEMA {}", self.target(object), quote_ident(schema));
        let is_in_the_way = |other: &Object| other.schema == object.schema && other.name == name;
        if moves && name != object.name && self.schema.values().any(is_in_the_way) {
            let moved = Object { schema: schema.to_owned(), ..object.clone() };
            return Some([vec![set_schema(object)], self.rename(&moved, schema, name)?].concat());
        }
        let mut statements = Vec::new();
        if name != object.name && !object.is_inherited() {
            statements.extend(match object.id.kind {
                Kind::Column if object.parent?.kind == Kind::Composite => {
                    Some(format!("{tree} RENAME ATTRIBUTE {old} TO {new} CASCADE"))
                }
                Kind::Column => Some(format!("{tree} RENAME COLUMN {old} TO {new}")),
                Kind::NotNull if name.is_empty() || !self.is_named(object) => None,
                // PostgreSQL 17 renames only a domain's checks.
                Kind::NotNull if self.version < 18 => return None,
                // This renames the constraint too, takes a weaker lock, and is allowed on a typed table.
                Kind::Key => Some(format!("ALTER INDEX {} RENAME TO {new}", self.qualified(object))),
                Kind::NotNull | Kind::Check | Kind::ForeignKey => {
                    Some(format!("{tree} RENAME CONSTRAINT {old} TO {new}"))
                }
                Kind::Extension | Kind::Operator | Kind::Cast | Kind::Setting | Kind::Other => return None,
                _ if object.name.is_empty() => return None,
                _ => Some(format!("ALTER {} RENAME TO {new}", self.target(object))),
            });
        }
        statements.extend(moves.then(|| set_schema(&Object { name: name.to_owned(), ..object.clone() })));
        Some(statements)
    }

    /// `present` already has the name of `wanted`. `None` if it must be dropped and made again.
    pub fn alter(&self, present: &Object, wanted: &Object) -> Option<Vec<String>> {
        if present.is_defined_as(wanted) {
            return Some(Vec::new());
        }
        let same = |detail| present.detail(detail) == wanted.detail(detail);
        let replace = || vec![format!("CREATE OR REPLACE {}", self.replaceable(wanted))];
        match wanted.id.kind {
            Kind::Extension => {
                let moved = wanted.detail("in_schema").filter(|_| !same("in_schema"));
                Some(Vec::from_iter(moved.map(|schema| format!("ALTER {} SET SCHEMA {schema}", self.target(wanted)))))
            }
            Kind::Default | Kind::SequenceOwner | Kind::ReplicaIdentity | Kind::Setting => Some(self.create(wanted)),
            Kind::Sequence => {
                let mut statements = vec![format!("ALTER {} {}", self.target(wanted), wanted.sql)];
                statements.extend((!same("persistence") && self.version >= 15).then(|| self.persistence(wanted)));
                Some(statements)
            }
            Kind::Identity => Some(vec![
                format!(
                    "{}{} SET GENERATED {}",
                    self.alter_tree(wanted),
                    self.in_column(wanted),
                    wanted.detail("generated")?
                ),
                format!("ALTER {} {}", self.target(wanted), wanted.sql),
            ]),
            Kind::Function | Kind::Aggregate => {
                let defaults =
                    |function: &Object| function.detail("defaults").and_then(|count| count.parse::<u32>().ok());
                let fits = same("arguments") && same("result") && same("procedure");
                (fits && defaults(present) <= defaults(wanted)).then(replace)
            }
            Kind::View => {
                let columns = |view: &Object| view.detail("columns").unwrap_or_default().to_owned();
                columns(wanted).starts_with(&columns(present)).then(replace)
            }
            Kind::Table => same("partition_by").then(|| self.alter_table(present, wanted)),
            Kind::Column => self.alter_column(present, wanted),
            Kind::NotNull | Kind::Check | Kind::ForeignKey => self.alter_constraint(present, wanted),
            Kind::Attachment => (present.sql == wanted.sql).then(Vec::new),
            Kind::Trigger | Kind::Rule => {
                (present.sql == wanted.sql && same("event") && same("constraint")).then(|| vec![self.firing(wanted)])
            }
            Kind::Policy => {
                let keeps = |detail| present.detail(detail).is_none() || wanted.detail(detail).is_some();
                (present.sql == wanted.sql && keeps("using") && keeps("check"))
                    .then(|| vec![format!("ALTER {}{}", self.target(wanted), policy_clauses(wanted))])
            }
            Kind::Statistics => (present.sql == wanted.sql).then(|| vec![self.sample_size(wanted)]),
            _ => None,
        }
    }

    /// Makes these the last columns of their table, with their values and nothing else of theirs.
    pub(crate) fn move_to_end(&self, columns: &[&Object]) -> Vec<String> {
        let is_generated = |column: &Object| column.details.contains_key("generated");
        let mut statements: Vec<_> =
            columns.iter().filter(|it| is_generated(it)).flat_map(|it| self.drop(it)).collect();
        for column in columns {
            let (tree, name) = (self.alter_tree(column), quote_ident(&column.name));
            if is_generated(column) {
                statements.extend(self.create(column));
                continue;
            }
            statements.push(format!("{tree} RENAME COLUMN {name} TO walrace_moving"));
            statements.extend(self.create(column));
            statements.push(format!("{tree} ALTER COLUMN {name} TYPE {} USING walrace_moving", column.sql));
            statements.push(format!("{tree} DROP COLUMN walrace_moving"));
        }
        statements
    }

    /// Fails if the column has a value in any row. The server's error gives the check's name as the reason.
    pub(crate) fn require_empty(&self, column: &Object) -> Vec<String> {
        let (tree, check) = (self.alter_tree(column), quote_ident("a column that cannot be converted must be empty"));
        vec![
            // `IS NULL` would also hold of a composite value whose fields are all null.
            format!("{tree} ADD CONSTRAINT {check} CHECK (num_nonnulls({}) = 0)", quote_ident(&column.name)),
            format!("{tree} DROP CONSTRAINT {check}"),
        ]
    }

    /// Fails if a value of the column in this one table would not be the same again after a change to the `wanted` type and
    /// back.
    pub(crate) fn require_convertible(&self, table: &Object, column: &Object, wanted: &Object) -> Vec<String> {
        let (from, to) = (before(&column.sql, " COLLATE "), before(&wanted.sql, " COLLATE "));
        if from == to || wanted.details.contains_key("generated") {
            return Vec::new();
        }
        let (alter, name) = (format!("ALTER TABLE ONLY {}", self.qualified(table)), quote_ident(&column.name));
        let check = quote_ident("a change of type must keep the values that only this table has");
        let is_kept = format!("{name}::{to}::{from}::text COLLATE \"C\" IS NOT DISTINCT FROM {name}::text");
        vec![
            format!("{alter} ADD CONSTRAINT {check} CHECK ({is_kept}) NO INHERIT"),
            format!("{alter} DROP CONSTRAINT {check}"),
        ]
    }

    fn persistence(&self, object: &Object) -> String {
        let logged = if object.details.contains_key("persistence") { "UNLOGGED" } else { "LOGGED" };
        format!("ALTER {} SET {logged}", self.target(object))
    }

    fn alter_table(&self, present: &Object, wanted: &Object) -> Vec<String> {
        let (differs, table) = (|detail| present.detail(detail) != wanted.detail(detail), self.target(wanted));
        let method = wanted.detail("access_method").unwrap_or("heap");
        let of = wanted.detail("of").map_or("NOT OF".to_owned(), |composite| format!("OF {composite}"));
        let changes = [
            differs("persistence").then(|| self.persistence(wanted)),
            differs("access_method").then(|| format!("ALTER {table} SET ACCESS METHOD {method}")),
            differs("of").then(|| format!("ALTER {table} {of}")),
        ];
        changes.into_iter().flatten().collect()
    }

    fn alter_column(&self, present: &Object, wanted: &Object) -> Option<Vec<String>> {
        let (tree, name, sql) = (self.alter_tree(wanted), quote_ident(&wanted.name), &wanted.sql);
        let mut statements = Vec::new();
        match wanted.parent?.kind {
            Kind::Composite => return Some(vec![format!("{tree} ALTER ATTRIBUTE {name} TYPE {sql} CASCADE")]),
            Kind::Table if !(present.is_inherited() && wanted.is_inherited()) => {}
            _ => return Some(statements),
        }
        let (old, new) = (present.detail("generated"), wanted.detail("generated"));
        let is_virtual = |column: &Object| column.details.contains_key("virtual") && self.version >= 18;
        if is_virtual(present) != is_virtual(wanted) {
            return None;
        }
        if old.is_some() && new.is_none() {
            statements.push(format!("{tree} ALTER COLUMN {name} DROP EXPRESSION"));
        }
        if present.sql != *sql {
            // A cast would cut a value that is too long, where an assignment refuses it.
            let (from, to) = (before(&present.sql, " COLLATE "), before(sql, " COLLATE "));
            let is_assigned = new.is_some() || before(from, "(") == before(to, "(");
            let using = if is_assigned { String::new() } else { format!(" USING {name}::{to}") };
            statements.push(format!("{tree} ALTER COLUMN {name} TYPE {sql}{using}"));
        }
        if let Some(expression) = new.filter(|_| old != new) {
            if old.is_none() || self.version < 17 {
                return None;
            }
            statements.push(format!("{tree} ALTER COLUMN {name} SET EXPRESSION AS ({expression})"));
        }
        Some(statements)
    }

    fn alter_constraint(&self, present: &Object, wanted: &Object) -> Option<Vec<String>> {
        if present.sql == wanted.sql || wanted.id.kind == Kind::NotNull && !self.is_named(wanted) {
            return Some(Vec::new());
        }
        (present.sql.strip_suffix("NOT VALID")?.trim_end() == wanted.sql)
            .then(|| vec![format!("{} VALIDATE CONSTRAINT {}", self.alter_tree(wanted), quote_ident(&wanted.name))])
    }
}

fn before<'a>(sql: &'a str, word: &str) -> &'a str {
    split_unquoted(sql, word).map_or(sql, |(start, _)| start)
}
