//! Following schema changes.

use walrace_event::{Column, Index, IndexKind, Problem, Table};
use walrace_plan::diff::Alteration;
use walrace_plan::{Target, TargetName};
use walrace_postgres::{quote_ident, quote_literal, quote_qualified};

use super::ddl::Ddl;
use super::{PostgresEngine, qualified};

struct FoundIndex {
    name: String,
    is_constraint: bool,
    /// It is a part of its parent's index, and goes only with that.
    is_inherited: bool,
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
                None | Some(FoundIndex { is_inherited: true, .. }) => Vec::new(),
                Some(it) if it.is_constraint => plain(format!("DROP CONSTRAINT {}", quote_ident(&it.name))),
                Some(it) => vec![Ddl::Plain(format!("DROP INDEX {}", quote_qualified(&target.name.schema, &it.name)))],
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
                    format!(" USING {column}::text::{}", unbounded(&to.base_type).as_deref().unwrap_or(kind))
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

    /// The table's copy of an index, by name or else by columns.
    async fn find_index(&self, table: &TargetName, index: &Index) -> Result<Option<FoundIndex>, Problem> {
        const SQL: &str = "
            SELECT x.relname::text, EXISTS (SELECT FROM pg_constraint WHERE (conrelid, conindid) = (i.indrelid, x.oid) AND contype <> 'f'),
                x.relispartition
            FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid
            WHERE i.indrelid = to_regclass($1) AND i.indisprimary = $4 AND (x.relname = $2 OR $5 AND i.indisunique AND i.indpred IS NULL AND $3 = ARRAY(
                SELECT attname::text FROM unnest(i.indkey[0:i.indnkeyatts - 1]) WITH ORDINALITY part(number, place)
                LEFT JOIN pg_attribute ON (attrelid, attnum) = (i.indrelid, number) ORDER BY place))
            ORDER BY x.relname <> $2 LIMIT 1";
        let (primary, unique) =
            (index.kind == IndexKind::Primary, matches!(index.kind, IndexKind::Primary | IndexKind::Unique));
        let row =
            self.client.query_opt(SQL, &[&qualified(table), &index.name, &index.columns, &primary, &unique]).await?;
        Ok(row.map(|row| FoundIndex { name: row.get(0), is_constraint: row.get(1), is_inherited: row.get(2) }))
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

/// A type with a length, without it. A cast to the former would cut a value that is too long, where an assignment refuses it.
fn unbounded(type_name: &str) -> Option<String> {
    let (kind, rest) = type_name.split_once('(')?;
    let kind = match kind {
        "character" | "character varying" => "text",
        "bit" | "bit varying" => "bit varying",
        _ => return None,
    };
    Some(format!("{kind}{}", rest.split_once(')')?.1))
}
