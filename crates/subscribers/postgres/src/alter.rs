//! Following schema changes.

use tokio_postgres::error::SqlState;
use walrace_event::{Code, Column, Index, IndexKind, Problem, Table, TypeKind, UserType};
use walrace_plan::diff::{Alteration, renamed_labels};
use walrace_plan::{Target, TargetName};
use walrace_postgres::{quote_ident, quote_literal, quote_qualified};

use super::client::sql_state;
use super::{PostgresEngine, qualified};

/// One statement, and how to run it.
pub(super) enum Ddl {
    Plain(String),
    /// A new enum label cannot be used by the transaction that adds it.
    Apart(String),
    /// It has to convert or check the rows that are there. If it cannot, the second is run, if there is one.
    OverRows(String, Option<String>),
}

impl PostgresEngine {
    pub(super) async fn alteration_sql(
        &self,
        target: &Target,
        table: &Table,
        alteration: &Alteration,
    ) -> Result<Vec<Ddl>, Problem> {
        let alter = format!("ALTER TABLE {}", qualified(&target.name));
        let plain = |action: String| vec![Ddl::Plain(format!("{alter} {action}"))];
        Ok(match alteration {
            Alteration::RenameTable(to) => self.rename_sql(&target.name, to).await?,
            Alteration::Types { before } => self.types_sql(table, before).await?,
            Alteration::DropIndex(index) => match self.find_index(&target.name, index).await? {
                Some((name, true)) => plain(format!("DROP CONSTRAINT {}", quote_ident(&name))),
                Some((name, false)) => {
                    vec![Ddl::Plain(format!("DROP INDEX {}", quote_qualified(&target.name.schema, &name)))]
                }
                None => Vec::new(),
            },
            Alteration::DropColumn(name) => plain(format!("DROP COLUMN {}", quote_ident(name))),
            Alteration::RenameColumn { from, to } => {
                plain(format!("RENAME COLUMN {} TO {}", quote_ident(from), quote_ident(to)))
            }
            Alteration::Retype { from, to, discard } => {
                // A column to which the user gave a type of their own keeps it. One that is not there yet is about to
                // get this name by a rename.
                let has_old_type = target.columns.iter().any(|theirs| theirs.type_name == from.type_name);
                let is_as_published =
                    target.column(&to.name).map_or(has_old_type, |theirs| theirs.type_name == from.type_name);
                if !is_as_published || from.type_name == to.type_name {
                    return Ok(Vec::new());
                }
                let (column, kind) = (quote_ident(&to.name), &to.type_name);
                let retype = format!("ALTER COLUMN {column} TYPE {kind}");
                // Without USING, a wider type of the same kind needs no rewrite.
                let same_kind = from.base_type.split('(').next() == to.base_type.split('(').next();
                let using = if same_kind || to.generated.is_some() {
                    String::new()
                } else {
                    format!(" USING {column}::text::{kind}")
                };
                let emptied = discard.then(|| format!("{alter} ALTER COLUMN {column} DROP NOT NULL, ALTER COLUMN {column} DROP DEFAULT, {retype} USING NULL"));
                vec![Ddl::OverRows(format!("{alter} {retype}{using}"), emptied)]
            }
            Alteration::SetExpression { from, to } => {
                // A renamed column changes the text too, and has by now done so here.
                const SQL: &str = "SELECT FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) \
                                   WHERE adrelid = to_regclass($1) AND attname = $2 AND pg_get_expr(adbin, adrelid) = $3";
                let (column, expression) = (quote_ident(&to.name), to.generated.as_deref().unwrap_or_default());
                match self.client.query_opt(SQL, &[&qualified(&target.name), &to.name, from]).await? {
                    None => Vec::new(),
                    Some(_) if self.client.version() >= 17 => {
                        plain(format!("ALTER COLUMN {column} SET EXPRESSION AS ({expression})"))
                    }
                    Some(_) => plain(format!("DROP COLUMN {column}, ADD COLUMN {}", self.column_sql(to).await?)),
                }
            }
            Alteration::AllowNull(name) => plain(format!("ALTER COLUMN {} DROP NOT NULL", quote_ident(name))),
            Alteration::AddColumn(column) => self.add_column_sql(&alter, column).await?,
            Alteration::AddIndex(index) => {
                self.index_sql(&target.name, index).await?.into_iter().map(|sql| Ddl::OverRows(sql, None)).collect()
            }
        })
    }

    pub(super) async fn run_ddl(&mut self, ddl: &Ddl) -> Result<(), Problem> {
        let (sql, otherwise) = match ddl {
            Ddl::Plain(sql) => return self.run_briefly(sql, false).await,
            Ddl::Apart(sql) => return self.run_apart(sql).await,
            Ddl::OverRows(sql, otherwise) => (sql, otherwise),
        };
        let is_about_rows = |code: &SqlState| {
            matches!(&code.code()[..2], "22" | "23")
                || [SqlState::CANNOT_COERCE, SqlState::DATATYPE_MISMATCH].contains(code)
        };
        // Checks and indexes may call functions of the user's.
        match self.run_briefly(sql, true).await {
            Err(error) if sql_state(&error).is_some_and(is_about_rows) => match otherwise {
                Some(sql) => self.run_briefly(sql, true).await,
                None => Err(Problem::new(Code::InUse, error.to_string())),
            },
            ran => ran,
        }
    }

    /// The lock that it waits for may be the open transaction's own, in a deadlock that the server cannot see.
    async fn run_apart(&self, sql: &str) -> Result<(), Problem> {
        let apart = super::open(&self.server).await?;
        apart.batch_execute("SET lock_timeout = '2s'; SET synchronous_commit TO DEFAULT").await?;
        match apart.execute_typed(sql, &[]).await {
            Err(error) if sql_state(&error) == Some(&SqlState::LOCK_NOT_AVAILABLE) => {
                Err(Problem::new(Code::InUse, "an open transaction has altered one of its types"))
            }
            ran => ran.map(drop),
        }
    }

    /// Creates the types that are missing, and brings enums' labels up to date.
    pub(super) async fn types_sql(&self, table: &Table, before: &[UserType]) -> Result<Vec<Ddl>, Problem> {
        const LABELS: &str = "SELECT ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid) FROM pg_type t \
                              JOIN pg_namespace n ON n.oid = t.typnamespace WHERE (nspname, typname) = ($1, $2) AND typtype = 'e'";
        let (mut ddl, renamed) = (Vec::new(), renamed_labels(before, &table.types));
        let mut schemas = Vec::new();
        for needed in &table.types {
            let name = quote_qualified(&needed.schema, &needed.name);
            if !self.has_type(needed).await? {
                if !schemas.contains(&&needed.schema) {
                    ddl.extend(self.schema_sql(&needed.schema).await?);
                    schemas.push(&needed.schema);
                }
                ddl.push(Ddl::Plain(create_type(table, needed)?));
                continue;
            }
            let Some(row) = self.client.query_opt(LABELS, &[&needed.schema, &needed.name]).await? else { continue };
            let stored: Vec<String> = row.get(0);
            let mut labels = stored.clone();
            for (_, from, to) in renamed.iter().filter(|(of, ..)| of.id == needed.id) {
                if !labels.iter().any(|label| label == to)
                    && let Some(label) = labels.iter_mut().find(|label| label == from)
                {
                    *label = (*to).to_owned();
                    ddl.push(Ddl::Plain(format!(
                        "ALTER TYPE {name} RENAME VALUE {} TO {}",
                        quote_literal(from),
                        quote_literal(to)
                    )));
                }
            }
            // These commit before the renames do, so a neighbour goes by its stored name.
            for (at, label) in needed.labels.iter().enumerate().filter(|(_, label)| !labels.contains(label)) {
                let next = needed.labels[at..].iter().find_map(|next| labels.iter().position(|label| label == next));
                let place = next.map(|next| format!(" BEFORE {}", quote_literal(&stored[next]))).unwrap_or_default();
                ddl.push(Ddl::Apart(format!(
                    "ALTER TYPE {name} ADD VALUE IF NOT EXISTS {}{place}",
                    quote_literal(label)
                )));
            }
        }
        // The other connection would wait behind this transaction's lock on a type.
        ddl.sort_by_key(|ddl| !matches!(ddl, Ddl::Apart(_)));
        Ok(ddl)
    }

    pub(super) async fn schema_sql(&self, schema: &str) -> Result<Option<Ddl>, Problem> {
        Ok((!self.has_schema(schema).await?).then(|| Ddl::Plain(format!("CREATE SCHEMA {}", quote_ident(schema)))))
    }

    /// `None` if the table has the index already.
    pub(super) async fn index_sql(&self, table: &TargetName, index: &Index) -> Result<Option<String>, Problem> {
        if self.find_index(table, index).await?.is_some() {
            return Ok(None);
        }
        let taken = self.has_relation(&table.schema, &index.name).await?;
        let (table, name) = (qualified(table), if taken { String::new() } else { quote_ident(&index.name) });
        Ok(Some(match (index.constraint, index.kind) {
            (true, _) if taken => format!("ALTER TABLE {table} ADD {}", index.sql),
            (true, _) => format!("ALTER TABLE {table} ADD CONSTRAINT {name} {}", index.sql),
            (false, IndexKind::Plain) => format!("CREATE INDEX {name} ON {table} {}", index.sql),
            (false, _) => format!("CREATE UNIQUE INDEX {name} ON {table} {}", index.sql),
        }))
    }

    /// The table's copy of an index, by name or else by columns, and whether a constraint owns it.
    async fn find_index(&self, table: &TargetName, index: &Index) -> Result<Option<(String, bool)>, Problem> {
        const SQL: &str = "
            SELECT x.relname::text, EXISTS (SELECT FROM pg_constraint WHERE (conrelid, conindid) = (i.indrelid, x.oid) AND contype <> 'f')
            FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid
            WHERE i.indrelid = to_regclass($1) AND i.indisprimary = $4 AND (x.relname = $2 OR $5 AND i.indisunique AND i.indpred IS NULL AND $3 = ARRAY(
                SELECT attname::text FROM unnest(i.indkey[0:i.indnkeyatts - 1]) WITH ORDINALITY part(number, place)
                LEFT JOIN pg_attribute ON (attrelid, attnum) = (i.indrelid, number) ORDER BY place))
            ORDER BY x.relname <> $2 LIMIT 1";
        let (primary, unique) =
            (index.kind == IndexKind::Primary, matches!(index.kind, IndexKind::Primary | IndexKind::Unique));
        let row =
            self.client.query_opt(SQL, &[&qualified(table), &index.name, &index.columns, &primary, &unique]).await?;
        Ok(row.map(|row| (row.get(0), row.get(1))))
    }

    async fn rename_sql(&self, from: &TargetName, to: &TargetName) -> Result<Vec<Ddl>, Problem> {
        let mut ddl = Vec::new();
        if from.schema != to.schema {
            ddl.extend(self.schema_sql(&to.schema).await?);
            ddl.push(Ddl::Plain(format!("ALTER TABLE {} SET SCHEMA {}", qualified(from), quote_ident(&to.schema))));
        }
        if from.name != to.name {
            ddl.push(Ddl::Plain(format!(
                "ALTER TABLE {} RENAME TO {}",
                quote_qualified(&to.schema, &from.name),
                quote_ident(&to.name)
            )));
        }
        Ok(ddl)
    }

    /// A constant default fills the old rows without a rewrite, and they keep the value when the default is dropped.
    async fn add_column_sql(&self, alter: &str, column: &Column) -> Result<Vec<Ddl>, Problem> {
        let add = format!("{alter} ADD COLUMN {}", self.column_sql(column).await?);
        Ok(match column.missing_value.as_ref().filter(|_| column.generated.is_none()) {
            None => vec![Ddl::OverRows(add, None)],
            Some(value) => vec![
                Ddl::Plain(format!("{add} DEFAULT {}", quote_literal(value))),
                Ddl::Plain(format!("{alter} ALTER COLUMN {} DROP DEFAULT", quote_ident(&column.name))),
            ],
        })
    }
}

impl Ddl {
    pub(super) fn into_sql(self) -> String {
        let (Self::Plain(sql) | Self::Apart(sql) | Self::OverRows(sql, _)) = self;
        sql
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
