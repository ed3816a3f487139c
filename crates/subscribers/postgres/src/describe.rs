//! Reading a subscriber table from the catalog, and refusing one that Walrace could not keep exact.

use serde::Deserialize;
use tokio_postgres::types::Json;
use walrace_event::{Problem, Table, TypeKind};
use walrace_plan::{Target, TargetColumn, TargetIndex, TargetName};
use walrace_postgres::{quote_ident, quote_qualified};
use walrace_sql::Database;

use super::client::problem;
use super::{PostgresEngine, qualified};

#[derive(Deserialize)]
struct Description {
    kind: char,
    /// When its triggers, foreign keys and rules fire: O at the origin, R on a replica, A always, D never.
    reactions: Vec<char>,
    calls_functions: bool,
    /// It, or a partition, is unlogged or foreign, and so does not keep its rows with the position.
    volatile: bool,
    row_security: bool,
    schema_usable: bool,
    rights_lacking: Vec<String>,
    columns: Vec<TargetColumn>,
    indexes: Vec<TargetIndex>,
}

impl PostgresEngine {
    pub(super) async fn read_target(&mut self, name: &TargetName) -> Result<Option<Target>, Problem> {
        match self.read_descriptions(std::slice::from_ref(name)).await?.pop().flatten() {
            Some(found) => self.target_of(name, found).await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) async fn read_targets(&mut self, names: &[TargetName]) -> Result<Vec<Target>, Problem> {
        let mut targets = Vec::new();
        for (name, found) in names.iter().zip(self.read_descriptions(names).await?) {
            let Some(found) = found else { continue };
            targets.extend(self.target_of(name, found).await.ok());
        }
        Ok(targets)
    }

    async fn read_descriptions(&mut self, names: &[TargetName]) -> Result<Vec<Option<Description>>, Problem> {
        let statement = self.prepare(include_str!("describe.sql")).await?;
        let (schemas, names): (Vec<_>, Vec<_>) = names.iter().map(|it| (&it.schema, &it.name)).unzip();
        let rows = self.client.query_by_kept_plan(&statement, &[&schemas, &names]).await?;
        rows.iter().map(|row| Ok(row.try_get::<_, Option<Json<_>>>(0).map_err(problem)?.map(|json| json.0))).collect()
    }

    async fn target_of(&self, name: &TargetName, found: Description) -> Result<Target, Problem> {
        if let Some(refusal) = self.refusal(name, &found).await? {
            return Err(refusal);
        }
        Ok(Target {
            name: name.clone(),
            partitioned: found.kind == 'p',
            triggered: found.reactions.iter().any(|when| matches!(when, 'R' | 'A')),
            calls_functions: found.calls_functions,
            columns: found.columns,
            indexes: found.indexes,
            takes_publisher_ddl: true,
            ..Target::default()
        })
    }

    async fn refusal(&self, name: &TargetName, found: &Description) -> Result<Option<Problem>, Problem> {
        if !matches!(found.kind, 'r' | 'p') {
            return Ok(Some(Problem::setup(format!("{name} is not a table on the subscriber"), "drop or rename it")));
        }
        if found.volatile {
            return Ok(Some(Problem::setup(
                format!(
                    "{name} or one of its partitions is unlogged or foreign on the subscriber, so a crash would lose its rows"
                ),
                format!(
                    "on the subscriber, ALTER TABLE {} SET LOGGED; if it was fed before, resync it",
                    qualified(name)
                ),
            )));
        }
        let needs_replica = !self.is_replica && found.reactions.iter().any(|when| matches!(when, 'O' | 'R'));
        if found.schema_usable && found.rights_lacking.is_empty() && !found.row_security && !needs_replica {
            return Ok(None);
        }
        let role = self.role().await?;
        let (problem, remedy) = if !found.schema_usable {
            ("may not use its schema", format!("GRANT USAGE ON SCHEMA {} TO {role}", quote_ident(&name.schema)))
        } else if !found.rights_lacking.is_empty() {
            (
                "lacks rights on it",
                format!("GRANT {} ON {} TO {role}", found.rights_lacking.join(", "), qualified(name)),
            )
        } else if found.row_security {
            ("is subject to its row-level security", format!("ALTER ROLE {role} BYPASSRLS"))
        } else if self.client.version() >= 15 {
            (
                "may not switch off its foreign keys and triggers",
                format!("GRANT SET ON PARAMETER session_replication_role TO {role}"),
            )
        } else {
            ("may not switch off its foreign keys and triggers", format!("ALTER ROLE {role} SUPERUSER"))
        };
        let mut refusal = Problem::setup(
            format!("cannot write to {name}: role {role} {problem}"),
            format!("on the subscriber, {remedy};"),
        );
        if found.schema_usable && !found.rights_lacking.is_empty() {
            refusal.remedy_for_all = self.grant_on_all(name).await?;
        }
        Ok(Some(refusal))
    }

    pub(super) async fn find_obstacles(&mut self, missing: &[&Table]) -> Result<Vec<Problem>, Problem> {
        let mut obstacles = Vec::new();
        if !self.has_bookkeeping().await? && !self.may_create_in("walrace").await? {
            obstacles.push(self.lacks_bookkeeping().await?);
        }
        let role = self.role().await?;
        let mut schemas: Vec<_> = missing.iter().map(|table| table.schema.as_str()).collect();
        schemas.sort_unstable();
        schemas.dedup();
        for schema in schemas {
            if !self.may_create_in(schema).await? {
                let (quoted, exists) = (quote_ident(schema), self.has_schema(schema).await?);
                let remedy = if exists {
                    format!("GRANT USAGE, CREATE ON SCHEMA {quoted} TO")
                } else {
                    format!("CREATE SCHEMA {quoted} AUTHORIZATION")
                };
                let problem = format!("role {role} may not create the missing tables of schema {quoted}");
                obstacles.push(Problem::setup(problem, format!("on the subscriber, {remedy} {role};")));
            }
        }
        for table in missing {
            for needed in table.types.iter().filter(|needed| needed.kind == TypeKind::Other) {
                let is_row_type = missing.iter().any(|it| (&it.schema, &it.name) == (&needed.schema, &needed.name));
                if !is_row_type && !self.has_type(needed).await? && !self.may_install(needed).await? {
                    obstacles.push(lacks_type(table, needed));
                }
            }
        }
        Ok(obstacles)
    }

    async fn may_install(&self, needed: &walrace_event::UserType) -> Result<bool, Problem> {
        const SQL: &str = "SELECT FROM pg_available_extension_versions \
                           WHERE name = $1 AND trusted AND has_database_privilege(current_database(), 'CREATE') LIMIT 1";
        Ok(self.client.query_opt(SQL, &[&needed.extension]).await?.is_some())
    }

    async fn may_create_in(&self, schema: &str) -> Result<bool, Problem> {
        const SQL: &str = "SELECT coalesce(
            (SELECT has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE') FROM pg_namespace WHERE nspname = $1),
            has_database_privilege(current_database(), 'CREATE'))";
        Ok(self.client.query_one(SQL, &[&schema]).await?.get(0))
    }

    pub(super) async fn has_type(&self, needed: &walrace_event::UserType) -> Result<bool, Problem> {
        const SQL: &str =
            "SELECT FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace WHERE (nspname, typname) = ($1, $2)";
        Ok(self.client.query_opt(SQL, &[&needed.schema, &needed.name]).await?.is_some())
    }
}

pub(super) fn lacks_type(table: &Table, needed: &walrace_event::UserType) -> Problem {
    let name = quote_qualified(&needed.schema, &needed.name);
    let remedy = match &needed.extension {
        Some(extension) => format!(
            "on the subscriber, CREATE EXTENSION {} SCHEMA {};",
            quote_ident(extension),
            quote_ident(&needed.schema)
        ),
        None => "create the type on the subscriber, or create the table there with another type".to_owned(),
    };
    Problem::setup(format!("{table} needs the type {name}, which Walrace cannot create"), remedy)
}
