//! Creating tables, with their types and indexes, and the side tables.

use async_trait::async_trait;
use walrace_event::{Column, Index, IndexKind, Operations, Table, TableId, TypeKind, UserType};
use walrace_postgres::{quote_ident, quote_literal, quote_qualified};

use super::describe::lacks_type;
use super::statement::MOVED;
use super::{Postgres, names, qualified, scope};
use crate::Error;
use crate::feed::Feed;
use crate::subscriber::{Books, Place, Tables, Target, TargetName};

#[async_trait]
impl Tables for Postgres {
    async fn describe(&mut self, name: &TargetName) -> Result<Option<Target>, Error> {
        self.read_target(name).await
    }

    async fn obstacles(&mut self, missing: &[&Table]) -> Result<Vec<Error>, Error> {
        self.find_obstacles(missing).await
    }

    async fn exists(&mut self, name: &TargetName) -> Result<bool, Error> {
        const SQL: &str =
            "SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE (nspname, relname) = ($1, $2)";
        let statement = self.prepare(SQL).await?;
        Ok(self.client.query_opt(&statement, &[&name.schema, &name.name]).await?.is_some())
    }

    async fn has_rows(&mut self, target: &Target) -> Result<bool, Error> {
        Ok(!self.client.query_typed(&format!("SELECT FROM {} LIMIT 1", scope(target)), &[]).await?.is_empty())
    }

    async fn create(&mut self, name: &TargetName, table: &Table) -> Result<(), Error> {
        for needed in &table.types {
            self.create_type(table, needed).await?;
        }
        self.create_schema(&name.schema).await?;
        let mut columns = Vec::new();
        for column in &table.columns {
            columns.push(self.column_sql(column).await?);
        }
        self.run(&format!("CREATE TABLE {} ({})", qualified(name), columns.join(", "))).await
    }

    async fn create_indexes(&mut self, name: &TargetName, table: &Table) -> Result<(), Error> {
        for index in table.indexes.iter().filter(|index| is_safe(index, table)) {
            let taken = self.exists(&TargetName { schema: name.schema.clone(), name: index.name.clone() }).await?;
            let (table_name, index_name) =
                (qualified(name), if taken { String::new() } else { quote_ident(&index.name) });
            let sql = match (index.constraint, index.kind) {
                (true, _) if taken => format!("ALTER TABLE {table_name} ADD {}", index.sql),
                (true, _) => format!("ALTER TABLE {table_name} ADD CONSTRAINT {index_name} {}", index.sql),
                (false, IndexKind::Plain) => format!("CREATE INDEX {index_name} ON {table_name} {}", index.sql),
                (false, _) => format!("CREATE UNIQUE INDEX {index_name} ON {table_name} {}", index.sql),
            };
            // One that needs a function or extension which the subscriber lacks is no reason to go without the rows.
            self.savepoint().await?;
            let created = self.run(&sql).await;
            match created {
                Err(error) if error.is_transient() || index.kind == IndexKind::Primary => return Err(error),
                Err(ref error) => tracing::warn!(table = %name, index = index.name, "left out an index: {error}"),
                Ok(()) => {}
            }
            self.end_savepoint(created.is_ok()).await?;
        }
        Ok(())
    }

    async fn rename(&mut self, from: &TargetName, to: &TargetName) -> Result<(), Error> {
        if from.schema != to.schema {
            self.create_schema(&to.schema).await?;
            self.run(&format!("ALTER TABLE {} SET SCHEMA {}", qualified(from), quote_ident(&to.schema))).await?;
        }
        if from.name != to.name {
            self.run(&format!(
                "ALTER TABLE {} RENAME TO {}",
                quote_qualified(&to.schema, &from.name),
                quote_ident(&to.name)
            ))
            .await?;
        }
        Ok(())
    }

    async fn analyze(&mut self, name: &TargetName) -> Result<(), Error> {
        // The planner needs only a rough picture now, and autovacuum draws a better one soon.
        let sql = format!("SET LOCAL default_statistics_target = 10; ANALYZE (SKIP_LOCKED) {}", qualified(name));
        Ok(self.client.batch_execute(&sql).await?)
    }

    async fn open_side(&mut self, feed: &Feed, side: Place) -> Result<(), Error> {
        let table = self.table(feed, side);
        let columns = match side {
            Place::Parked => {
                [super::statement::stored_columns(feed), vec![format!("NULL::boolean AS {MOVED}")]].concat()
            }
            Place::Stage | Place::Target => names(feed, &feed.written),
        };
        self.run(&format!("DROP TABLE IF EXISTS {table}")).await?;
        self.run(&format!(
            "CREATE TABLE {table} AS SELECT {} FROM {} WITH NO DATA",
            columns.join(", "),
            scope(&feed.target)
        ))
        .await?;
        if let Some(index) = feed.index.as_ref().filter(|_| side == Place::Parked) {
            let columns: Vec<_> =
                index.columns.iter().map(|column| column.0).filter(|at| feed.written.contains(at)).collect();
            if !columns.is_empty() {
                self.run(&format!("CREATE INDEX ON {table} ({})", names(feed, &columns).join(", "))).await?;
                self.unanalyzed.push(feed.id());
            }
        }
        Ok(())
    }

    async fn drop_stage(&mut self, table: TableId) -> Result<(), Error> {
        self.run(&format!("DROP TABLE IF EXISTS {}", self.stage(table))).await
    }
}

impl Postgres {
    /// Runs one statement. Parts of it come from the log, and the extended protocol lets them add no second one.
    pub(super) async fn run(&self, sql: &str) -> Result<(), Error> {
        Ok(self.client.execute_typed(sql, &[]).await.map(drop)?)
    }

    async fn create_schema(&self, schema: &str) -> Result<(), Error> {
        if self.has_schema(schema).await? {
            Ok(())
        } else {
            self.run(&format!("CREATE SCHEMA {}", quote_ident(schema))).await
        }
    }

    async fn create_type(&self, table: &Table, needed: &UserType) -> Result<(), Error> {
        if self.has_type(needed).await? {
            return Ok(());
        }
        let name = quote_qualified(&needed.schema, &needed.name);
        let sql = match needed.kind {
            TypeKind::Enum => {
                let labels: Vec<_> = needed.labels.iter().map(|label| quote_literal(label)).collect();
                format!("CREATE TYPE {name} AS ENUM ({})", labels.join(", "))
            }
            TypeKind::Domain => format!("CREATE DOMAIN {name} AS {}", needed.sql),
            TypeKind::Composite | TypeKind::Range => format!("CREATE TYPE {name} AS {}", needed.sql),
            TypeKind::Other => return Err(lacks_type(table, needed)),
        };
        self.create_schema(&needed.schema).await?;
        self.run(&sql).await
    }

    /// Defaults are left out: every row arrives whole, and they would need the publisher's sequences and functions.
    async fn column_sql(&self, column: &Column) -> Result<String, Error> {
        let mut sql = format!("{} {}", quote_ident(&column.name), column.type_name);
        if let Some(collation) = &column.collation
            && self.client.query_one("SELECT to_regcollation($1) IS NOT NULL", &[collation]).await?.get(0)
        {
            sql += &format!(" COLLATE {collation}");
        }
        if let Some(expression) = &column.generated {
            sql += &format!(" GENERATED ALWAYS AS ({expression}) STORED");
        }
        Ok(sql + if column.not_null { " NOT NULL" } else { "" })
    }
}

/// Where an operation is not published, rows linger whose unique values the publisher is free to use again. Only the
/// key that finds rows is kept there.
fn is_safe(index: &Index, table: &Table) -> bool {
    let is_identity = || {
        !index.columns.is_empty() && table.carried().all(|column| column.key == index.columns.contains(&column.name))
    };
    let enforces = index.kind != IndexKind::Plain;
    let finds_rows =
        if table.identity == walrace_event::Identity::Key { is_identity() } else { index.kind == IndexKind::Primary };
    table.operations == Operations::ALL || !enforces || finds_rows
}
