//! Asking the server whether it can hold a table. Its limits depend on its version, its page size and the user's rights.

use walrace_event::Table;

use super::kind::Kind;
use super::sql::list;
use super::{Mysql, layout};
use crate::Error;

impl Mysql {
    /// Makes the table as a temporary one, and gives it the smallest row that has no NULL.
    pub(super) async fn try_out(&mut self, table: &Table) -> Result<(), Error> {
        let definition = self.table_definition(table).await?;
        let values = list(table.carried(), |column| {
            match Kind::of(&layout::column_type(table, column)) {
                Kind::Date | Kind::DateTime(_) => "'2000-01-01'",
                _ => "'0'",
            }
            .to_owned()
        });
        let tried = async {
            self.aside.run(&format!("CREATE TEMPORARY TABLE walrace_trial {definition}")).await?;
            let columns = list(table.carried(), |column| super::quote(&column.name));
            self.aside.run(&format!("INSERT INTO walrace_trial ({columns}) VALUES ({values})")).await
        };
        let tried = tried.await;
        self.aside.run("DROP TEMPORARY TABLE IF EXISTS walrace_trial").await?;
        match tried {
            Err(error) if !error.is_transient() => Err(self.cannot_hold(table, &error).await?),
            tried => tried.map(drop),
        }
    }

    /// All that follows the name in CREATE TABLE.
    pub(super) async fn table_definition(&mut self, table: &Table) -> Result<String, Error> {
        layout::definition(table, self.collation().await?, self.aside.requires_primary_keys().await?)
    }

    async fn cannot_hold(&mut self, table: &Table, refusal: &Error) -> Result<Error, Error> {
        let mut remedy = "in a mapping, rename or drop columns, or share them out between two targets".to_owned();
        if self.aside.first("SELECT @@innodb_strict_mode <> 0", vec![]).await? == Some(true) {
            remedy += &format!(
                "\n       or:  if it is too wide, let Walrace turn innodb_strict_mode off: on the subscriber, \
                 GRANT SESSION_VARIABLES_ADMIN ON *.* TO {};",
                self.aside.account().await?
            );
        }
        let columns = table.carried().count();
        Ok(Error::unfit(
            format!("the subscriber cannot hold {table}, which is {columns} columns wide: {refusal}"),
            remedy,
        ))
    }
}
