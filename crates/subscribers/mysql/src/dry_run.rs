//! Asking the server whether it can hold a table. Its limits depend on its version, its page size and the user's rights.

use walrace_event::{Problem, Remedy, Table};
use walrace_sql::list;

use super::kind::Kind;
use super::{MysqlEngine, layout};

impl MysqlEngine {
    /// Makes the table as a temporary one, and gives it the smallest row that has no NULL.
    pub(super) async fn dry_run(&mut self, table: &Table) -> Result<(), Problem> {
        let definition = self.table_definition(table).await?;
        let values = list(table.carried(), |column| {
            match Kind::of(&layout::column_type(table, column)) {
                Kind::Date | Kind::DateTime(_) => "'2000-01-01'",
                _ => "'0'",
            }
            .to_owned()
        });
        let tried = async {
            self.catalog.run(&format!("CREATE TEMPORARY TABLE walrace_trial {definition}")).await?;
            let columns = list(table.carried(), |column| super::quote(&column.name));
            self.catalog.run(&format!("INSERT INTO walrace_trial ({columns}) VALUES ({values})")).await
        };
        let tried = tried.await;
        self.catalog.run("DROP TEMPORARY TABLE IF EXISTS walrace_trial").await?;
        match tried {
            Err(error) if !error.is_transient() => Err(self.cannot_hold(table, &error).await?),
            tried => tried.map(drop),
        }
    }

    /// All that follows the name in CREATE TABLE.
    pub(super) async fn table_definition(&mut self, table: &Table) -> Result<String, Problem> {
        layout::definition(table, self.collation().await?, self.catalog.requires_primary_keys().await?)
    }

    async fn cannot_hold(&mut self, table: &Table, refusal: &Problem) -> Result<Problem, Problem> {
        let (columns, cause) = (table.carried().count(), &refusal.cause);
        let problem = Problem::setup(
            format!("the subscriber cannot hold {table}, which is {columns} columns wide: {cause}"),
            "in a mapping, rename or drop columns, or share them out between two targets",
        );
        if self.catalog.first("SELECT @@innodb_strict_mode <> 0", vec![]).await? != Some(true) {
            return Ok(problem);
        }
        let grant = format!(
            "if it is too wide, let Walrace turn innodb_strict_mode off: on the subscriber, \
             GRANT SESSION_VARIABLES_ADMIN ON *.* TO {};",
            self.catalog.account().await?
        );
        Ok(problem.with_remedy(Remedy::new("or", grant)))
    }
}
