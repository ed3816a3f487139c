//! Following schema changes.
//!
//! DDL commits by itself, so after a crash or a rollback the same change is met again. All of it is therefore one
//! ALTER TABLE, which leaves the table wholly before the change or wholly after.

mod draft;
mod labels;

use std::hash::{DefaultHasher, Hash, Hasher};

use mysql_async::prelude::Queryable;
use walrace_event::Table;

use self::draft::Draft;
use super::Mysql;
use super::connection::read;
use super::sql::{quote, table_name};
use crate::Error;
use crate::error::Rejection;
use crate::evolve::Alteration;
use crate::subscriber::Target;

/// Columns that exchanged their names look as if they had not, so the table's comment says that they have.
const MARK: &str = "[walrace layout ";

impl Mysql {
    pub(super) async fn follow(
        &mut self,
        target: &Target,
        table: &Table,
        alterations: &[Alteration],
        run: bool,
    ) -> Result<Vec<String>, Error> {
        let name = table_name(&target.name);
        let mut statements = self.spell(target, table, alterations, false).await?;
        if run && let Err(error) = self.run_all(&name, &statements).await {
            let may_discard =
                alterations.iter().any(|change| matches!(change, Alteration::Retype { discard: true, .. }));
            if !may_discard || error.rejection() != Rejection::InUse {
                return Err(error);
            }
            statements = self.spell(target, table, alterations, true).await?;
            self.run_all(&name, &statements).await?;
        }
        for alteration in alterations {
            let Alteration::Types { before } = alteration else { continue };
            // This is no DDL, and commits with the position.
            if let Some(update) = labels::rename(&name, table, before) {
                if run {
                    self.touch(name.clone(), target.triggered);
                    self.writer.run(&update).await?;
                }
                statements.push(update);
            }
        }
        Ok(statements)
    }

    /// With `discarding`, a column whose values need not survive a change of type is made anew.
    pub(super) async fn spell(
        &mut self,
        target: &Target,
        table: &Table,
        alterations: &[Alteration],
        discarding: bool,
    ) -> Result<Vec<String>, Error> {
        let name = table_name(&target.name);
        let comment = self.storage(&name).await?.map(|storage| storage.comment).unwrap_or_default();
        let mark = if exchanges_names(alterations) { mark(table) } else { String::new() };
        if !mark.is_empty() && comment.ends_with(&mark) {
            return Ok(Vec::new());
        }
        let shown = self.aside.driver.query_first(format!("SHOW CREATE TABLE {}", quote(&name))).await?;
        let (_, shown): (String, String) = shown.map(read).transpose()?.unwrap_or_default();
        let mut draft = Draft::new(target, table, &shown, self.keys(&name).await?, self.collation().await?);
        alterations.iter().try_for_each(|alteration| draft.apply(alteration, discarding))?;
        let (mut first, second) = draft.finish();
        let marked = format!("{}{mark}", comment.split(MARK).next().unwrap_or_default());
        if !first.is_empty() && marked != comment {
            first.push(format!("COMMENT = {}", mysql_async::Value::from(marked).as_sql(false)));
        }
        let statement = |clauses: Vec<String>| format!("ALTER TABLE {} {}", quote(&name), clauses.join(", "));
        Ok([first, second].into_iter().filter(|clauses| !clauses.is_empty()).map(statement).collect())
    }

    async fn run_all(&mut self, table: &str, statements: &[String]) -> Result<(), Error> {
        for sql in statements {
            self.run_ddl(table, sql).await?;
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

fn mark(table: &Table) -> String {
    let mut hasher = DefaultHasher::new();
    table.columns.iter().for_each(|column| (column.number, &column.name).hash(&mut hasher));
    format!("{MARK}{:x}]", hasher.finish())
}
