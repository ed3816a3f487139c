//! Creating user-defined types, and keeping enums' labels in step.

use walrace_event::{Problem, Table, TypeKind, UserType};
use walrace_plan::diff::renamed_labels;
use walrace_postgres::{quote_literal, quote_qualified};

use super::PostgresEngine;
use super::ddl::Ddl;

impl PostgresEngine {
    /// Creates the types that are missing, and brings enums' labels up to date.
    pub(super) async fn types_sql(&self, table: &Table, before: &[UserType]) -> Result<Vec<Ddl>, Problem> {
        let (mut ddl, renamed) = (Vec::new(), renamed_labels(before, &table.types));
        let mut schemas = Vec::new();
        for needed in &table.types {
            if !self.has_type(needed).await? {
                if !schemas.contains(&&needed.schema) {
                    ddl.extend(self.schema_sql(&needed.schema).await?);
                    schemas.push(&needed.schema);
                }
                ddl.push(Ddl::Plain(create_type(table, needed)?));
            } else if let Some(stored) = self.read_labels(needed).await? {
                let renamed = renamed.iter().filter(|(of, ..)| of.id == needed.id).map(|(_, from, to)| (*from, *to));
                ddl.extend(labels_sql(needed, &stored, renamed.collect()));
            }
        }
        // The other connection would wait behind this transaction's lock on a type.
        ddl.sort_by_key(|ddl| !matches!(ddl, Ddl::Apart(_)));
        Ok(ddl)
    }

    pub(super) async fn read_labels(&self, of: &UserType) -> Result<Option<Vec<String>>, Problem> {
        const SQL: &str = "
            SELECT ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)
            FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace
            WHERE (nspname, typname) = ($1, $2) AND typtype = 'e'";
        Ok(self.client.query_opt(SQL, &[&of.schema, &of.name]).await?.map(|row| row.get(0)))
    }
}

/// Each table of the type asks for the same renames, which come in the labels' order. Only the first finds any to make.
fn labels_sql(needed: &UserType, stored: &[String], mut pending: Vec<(&str, &str)>) -> Vec<Ddl> {
    let alter = format!("ALTER TYPE {}", quote_qualified(&needed.schema, &needed.name));
    let rename = |from: &str, to: &str| {
        Ddl::Plain(format!("{alter} RENAME VALUE {} TO {}", quote_literal(from), quote_literal(to)))
    };
    let place = |labels: &[String], label: &str| labels.iter().position(|known| known == label);
    let (mut labels, mut ddl) = (stored.to_vec(), Vec::new());
    while let Some((next, at)) = pending.iter().enumerate().find_map(|(next, (from, to))| {
        place(&labels, from).filter(|_| place(&labels, to).is_none()).map(|at| (next, at))
    }) {
        let (from, to) = pending.remove(next);
        to.clone_into(&mut labels[at]);
        ddl.push(rename(from, to));
    }
    // Where labels have traded names, only their order shows whether that has been followed.
    let successor = |label: &str| pending.iter().find(|(from, _)| *from == label).map(|(_, to)| *to);
    let comes_round = |(from, to): &&(&str, &str)| {
        std::iter::successors(Some(*to), |label| successor(label)).take(pending.len()).any(|label| label == *from)
    };
    let traded = pending.iter().filter(comes_round).map(|(from, to)| Some((place(&labels, from)?, *to)));
    if let Some(traded) = traded.collect::<Option<Vec<_>>>().filter(|it| it.is_sorted_by_key(|(at, _)| *at)) {
        ddl.extend(traded.iter().map(|(at, _)| rename(&labels[*at], &format!("walrace_old_{at}"))));
        ddl.extend(traded.iter().map(|(at, to)| rename(&format!("walrace_old_{at}"), to)));
        traded.iter().for_each(|(at, to)| (*to).clone_into(&mut labels[*at]));
    }
    // These commit before the renames do. So a neighbour goes by its stored name, and a name may not be free yet.
    for (at, label) in needed.labels.iter().enumerate().filter(|(_, label)| !labels.contains(label)) {
        let next = needed.labels[at..].iter().find_map(|next| place(&labels, next));
        let before = next.map(|next| format!(" BEFORE {}", quote_literal(&stored[next]))).unwrap_or_default();
        let added = if stored.contains(label) { format!("walrace_new_{at}") } else { label.clone() };
        ddl.push(Ddl::Apart(format!("{alter} ADD VALUE IF NOT EXISTS {}{before}", quote_literal(&added))));
        ddl.extend((added != *label).then(|| rename(&added, label)));
    }
    ddl
}

fn create_type(table: &Table, needed: &UserType) -> Result<String, Problem> {
    let name = quote_qualified(&needed.schema, &needed.name);
    Ok(match needed.kind {
        TypeKind::Enum => {
            let labels: Vec<_> = needed.labels.iter().map(|label| quote_literal(label)).collect();
            format!("CREATE TYPE {name} AS ENUM ({})", labels.join(", "))
        }
        TypeKind::Domain => format!("CREATE DOMAIN {name} AS {}", needed.sql),
        TypeKind::Composite | TypeKind::Range => format!("CREATE TYPE {name} AS {}", needed.sql),
        TypeKind::Other => return Err(super::describe::lacks_type(table, needed)),
    })
}
