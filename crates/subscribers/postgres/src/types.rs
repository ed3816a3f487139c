//! Creating user-defined types, and keeping enums' labels in step.

use walrace_event::{Problem, Table, TypeKind, UserType};
use walrace_plan::diff::renamed_labels;
use walrace_postgres::{quote_literal, quote_qualified};
use walrace_schema::labels;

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
                let name = quote_qualified(&needed.schema, &needed.name);
                let changes = labels::changes(&needed.labels, &stored, renamed.collect()).into_iter();
                ddl.extend(changes.map(|change| match change.adds {
                    true => Ddl::NewLabel { of: name.clone(), change },
                    false => Ddl::Plain(change.sql(&name)),
                }));
            }
        }
        // The other connection would wait behind this transaction's lock on a type.
        ddl.sort_by_key(|ddl| !matches!(ddl, Ddl::NewLabel { .. }));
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
