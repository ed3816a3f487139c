//! Following schema changes.
//!
//! DDL commits by itself, so after a crash or a rollback the same change is met again. All of it is therefore one
//! ALTER TABLE, which leaves the table wholly before the change or wholly after. A second only drops the defaults that
//! filled old rows.

mod clauses;
mod labels;

use walrace_event::{Code, Problem, Table};
use walrace_plan::Target;
use walrace_plan::diff::Alteration;
use walrace_sql::flat_name;

use self::clauses::Clauses;
use self::labels::Relabelling;
use super::ddl::Patience;
use super::quote;
use super::{MysqlEngine, layout};

/// Columns that exchanged their names look as if they had not, so the table's comment says that they have.
const MARK: &str = "[walrace layout ";

impl MysqlEngine {
    pub(super) async fn alter_table(
        &mut self,
        target: &Target,
        table: &Table,
        alterations: &[Alteration],
        run: bool,
    ) -> Result<Vec<String>, Problem> {
        let name = flat_name(&target.name);
        let mut statements = self.alteration_sql(target, table, alterations, false).await?;
        if run && let Err(error) = self.run_all(&name, &statements).await {
            let may_discard =
                alterations.iter().any(|change| matches!(change, Alteration::Retype { discard: true, .. }));
            if !may_discard || error.code != Code::InUse {
                return Err(error);
            }
            statements = self.alteration_sql(target, table, alterations, true).await?;
            self.run_all(&name, &statements).await?;
        }
        for alteration in alterations {
            let Alteration::Types { before } = alteration else { continue };
            // This is no DDL, and commits with the position.
            let Some(Relabelling { update, any_stale }) = labels::rename(&name, table, before) else { continue };
            self.touch(name.clone(), target.triggered);
            if run {
                self.writer.run(&update).await?;
            } else if statements.is_empty() && self.writer.query::<u8>(&any_stale).await?.is_empty() {
                continue;
            }
            statements.push(update);
        }
        Ok(statements)
    }

    /// With `discarding`, a column whose values need not survive a change of type is made anew.
    pub(super) async fn alteration_sql(
        &mut self,
        target: &Target,
        table: &Table,
        alterations: &[Alteration],
        discarding: bool,
    ) -> Result<Vec<String>, Problem> {
        let name = flat_name(&target.name);
        let comment = self.storage(&name).await?.map(|storage| storage.comment).unwrap_or_default();
        let mark = if exchanges_names(alterations) { mark(table) } else { String::new() };
        if !mark.is_empty() && comment.ends_with(&mark) {
            return Ok(Vec::new());
        }
        let shown = self.catalog.query(&format!("SHOW CREATE TABLE {}", quote(&name))).await?.pop();
        let (_, shown): (String, String) = shown.unwrap_or_default();
        let keys = self.keys(&name).await?;
        let may_add_key = comment.starts_with(layout::CREATED) || keys.iter().any(|key| key.is_primary());
        let mut clauses = Clauses::new(target, table, &shown, keys, self.collation().await?);
        alterations.iter().try_for_each(|alteration| clauses.apply(alteration, discarding))?;
        let (mut first, second) = clauses.finish(may_add_key && self.catalog.requires_primary_keys().await?);
        let marked = format!("{}{mark}", comment.split(MARK).next().unwrap_or_default());
        if !first.is_empty() && marked != comment {
            first.push(format!("COMMENT = {}", mysql_async::Value::from(marked).as_sql(false)));
        }
        let statement = |clauses: Vec<String>| format!("ALTER TABLE {} {}", quote(&name), clauses.join(", "));
        Ok([first, second].into_iter().filter(|clauses| !clauses.is_empty()).map(statement).collect())
    }

    async fn run_all(&mut self, table: &str, statements: &[String]) -> Result<(), Problem> {
        for (at, sql) in statements.iter().enumerate() {
            self.alter_noting(table, sql, if at == 0 { Patience::Once } else { Patience::Long }).await?;
        }
        Ok(())
    }
}

/// A circle of renames is broken by a name that is given and then taken away.
fn exchanges_names(alterations: &[Alteration]) -> bool {
    alterations.iter().enumerate().any(|(at, change)| {
        let Alteration::RenameColumn { to, .. } = change else { return false };
        alterations[at + 1..].iter().any(|later| matches!(later, Alteration::RenameColumn { from, .. } if from == to))
    })
}

/// It is stored, so it must come out the same in every release.
fn mark(table: &Table) -> String {
    let columns: String = table.columns.iter().map(|column| format!("{} {}\0", column.number, column.name)).collect();
    format!("{MARK}{:08x}]", crc32fast::hash(columns.as_bytes()))
}
