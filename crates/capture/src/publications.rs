//! Listing and changing the publisher's publications, without ever making the application's writes fail.

mod twin;

use std::time::Duration;

use tokio_postgres::error::SqlState;
use walrace_event::{Code, Operations, Problem, Remedy, TableId};
use walrace_postgres::{Connection, Server, quote_ident};

use crate::hazards::{self, Member};
use crate::{Error, catalog, locks};

/// DDL that waits for a lock makes others wait behind it. Autovacuum gives up its own only after a second.
const LOCK_TIMEOUT: &str = "SET lock_timeout = '1300ms'";
const ATTEMPTS: u32 = 4;
const PAUSE_BETWEEN_ATTEMPTS: Duration = Duration::from_secs(1);

/// The publications of one database.
pub struct Publications(Connection);

#[derive(Debug)]
pub enum PublicationChange {
    /// With no selection, of all tables. `via_root` publishes partitions under their root's name.
    Create {
        selection: Option<Selection>,
        operations: Operations,
        via_root: bool,
    },
    Add(Selection),
    Remove(Vec<String>),
    Drop,
}

/// Tables, named as in SQL. The filter and the columns hold for each of them.
#[derive(Debug, Default)]
pub struct Selection {
    pub tables: Vec<String>,
    pub row_filter: Option<String>,
    pub columns: Vec<String>,
}

#[derive(Debug)]
pub struct Listing {
    pub name: String,
    pub all_tables: bool,
    pub operations: Operations,
    /// Each table as DDL would name it, with its column list and row filter.
    pub tables: Vec<String>,
}

impl Publications {
    pub async fn connect(publisher: &Server) -> Result<Self, Error> {
        let client = publisher.connect("walrace").await?;
        client.batch_execute(LOCK_TIMEOUT).await?;
        Ok(Self(client))
    }

    pub async fn list(&self) -> Result<Vec<Listing>, Error> {
        let mut listings = Vec::new();
        for row in self.0.query("SELECT pubname, puballtables FROM pg_publication ORDER BY 1", &[]).await? {
            let name: String = row.get(0);
            let describe = |table: &walrace_event::Table| {
                let columns: Vec<_> = table.carried().map(|column| column.name.as_str()).collect();
                let columns = if table.column_list { format!(" ({})", columns.join(", ")) } else { String::new() };
                let filter = table.row_filter.as_ref().map(|filter| format!(" WHERE {filter}")).unwrap_or_default();
                format!("{table}{columns}{filter}")
            };
            let reading = catalog::read(&self.0, &name).await?;
            let mut tables: Vec<_> = reading.tables.values().map(|published| describe(&published.table)).collect();
            tables.sort();
            listings.push(Listing { name, all_tables: row.get(1), operations: reading.publication.operations, tables });
        }
        Ok(listings)
    }

    /// The statement that makes the change. It changes nothing, and refuses one that would make writes fail.
    pub async fn plan(&self, publication: &str, change: &PublicationChange) -> Result<String, Error> {
        let name = quote_ident(publication);
        match change {
            PublicationChange::Create { selection, operations, via_root } => {
                let scope = match selection {
                    Some(selection) => {
                        format!("TABLE {}", self.checked_tables(publication, selection, *operations).await?)
                    }
                    None => self.check_all_tables(publication, *operations).await.map(|()| "ALL TABLES".to_owned())?,
                };
                Ok(format!("CREATE PUBLICATION {name} FOR {scope}{};", options(*operations, *via_root)))
            }
            PublicationChange::Add(selection) => {
                let operations = catalog::operations(&self.0, publication).await?;
                Ok(format!(
                    "ALTER PUBLICATION {name} ADD TABLE {};",
                    self.checked_tables(publication, selection, operations).await?
                ))
            }
            PublicationChange::Remove(tables) => {
                catalog::operations(&self.0, publication).await?;
                let tables: Vec<_> = self.resolve(tables).await?.into_iter().map(|(_, sql)| sql).collect();
                Ok(format!("ALTER PUBLICATION {name} DROP TABLE {};", tables.join(", ")))
            }
            PublicationChange::Drop => {
                catalog::operations(&self.0, publication).await.map(|_| format!("DROP PUBLICATION {name};"))
            }
        }
    }

    /// Runs what [`Publications::plan`] gave.
    pub async fn execute(&self, statement: &str) -> Result<(), Error> {
        let mut attempt = 1;
        loop {
            let Err(error) = self.0.execute(statement, &[]).await.map_err(Error::from) else { return Ok(()) };
            if error.sql_state() == Some(&SqlState::INSUFFICIENT_PRIVILEGE) {
                let remedy = Remedy::mend(format!("as a role that may, run: {statement}"));
                return Err(Problem::from(error).with_remedy(remedy).into());
            }
            if !locks::is_lock_failure(&error) {
                return Err(error);
            }
            if attempt == ATTEMPTS {
                let obstacle = locks::against_ddl(&self.0).await?.unwrap_or_else(|| "a lock".to_owned());
                let problem = format!("nothing was changed, since that would mean waiting for {obstacle}");
                return Err(Error::setup(problem, "try again when that has ended"));
            }
            attempt += 1;
            tokio::time::sleep(PAUSE_BETWEEN_ATTEMPTS).await;
        }
    }

    /// The selection as DDL lists it.
    async fn checked_tables(
        &self,
        publication: &str,
        selection: &Selection,
        operations: Operations,
    ) -> Result<String, Error> {
        let row_filter = selection.row_filter.as_deref();
        let columns: Vec<_> = selection.columns.iter().map(String::as_str).collect();
        if self.0.version() < 15 && (row_filter.is_some() || !columns.is_empty()) {
            let problem = "row filters and column lists need PostgreSQL 15 or later";
            return Err(Error::setup(problem, "publish the whole table"));
        }
        let quoted = columns.iter().map(|column| quote_ident(column)).collect::<Vec<_>>().join(", ");
        let list = if columns.is_empty() { String::new() } else { format!(" ({quoted})") };
        let filter = row_filter.map(|filter| format!(" WHERE ({filter})")).unwrap_or_default();

        let (mut members, mut items) = (Vec::new(), Vec::new());
        for (id, table) in self.resolve(&selection.tables).await? {
            // A misspelt column would otherwise pass for one outside the identity.
            self.0.prepare(&format!("SELECT {quoted} FROM {table}{filter}")).await?;
            members.push(Member { id, row_filter, column_list: Some(columns.clone()).filter(|list| !list.is_empty()) });
            items.push(format!("{table}{list}{filter}"));
        }
        self.refuse_hazards(publication, &members, operations, true).await?;
        Ok(items.join(", "))
    }

    async fn check_all_tables(&self, publication: &str, operations: Operations) -> Result<(), Error> {
        const SQL: &str = "SELECT oid FROM pg_class WHERE relkind = 'r' AND relpersistence = 'p' AND oid >= 16384 \
                           ORDER BY oid::regclass::text";
        let whole = |row: &tokio_postgres::Row| Member { id: row.get(0), row_filter: None, column_list: None };
        let members: Vec<_> = self.0.query(SQL, &[]).await?.iter().map(whole).collect();
        self.refuse_hazards(publication, &members, operations, false).await
    }

    async fn refuse_hazards(
        &self,
        publication: &str,
        members: &[Member<'_>],
        operations: Operations,
        with_children: bool,
    ) -> Result<(), Error> {
        if !operations.update && !operations.delete {
            return Ok(());
        }
        let leaves = hazards::leaves(&self.0, members, with_children).await?;
        let generated = hazards::publishes_generated(&self.0, publication).await?;
        let mut refusal =
            Problem::new(Code::Setup, "refused, to keep the application's writes working; nothing was changed");
        for member in members {
            for leaf in leaves.get(&member.id).into_iter().flatten() {
                if let Some(hazard) = leaf.hazard(&self.0, member, generated).await? {
                    refusal.cause += &format!("\n  {}", hazard.cause);
                    refusal.remedies.extend_from_slice(&hazard.remedies);
                }
            }
        }
        if refusal.remedies.is_empty() {
            return Ok(());
        }
        Err(refusal.with_remedy(Remedy::new("or", "use a publication that has neither updates nor deletes")).into())
    }

    /// Each table's id and qualified name, found as the role's own SQL would find it.
    async fn resolve(&self, tables: &[String]) -> Result<Vec<(TableId, String)>, Error> {
        const SQL: &str = "
            SELECT wanted, c.oid, pg_catalog.quote_ident(n.nspname) || '.' || pg_catalog.quote_ident(c.relname)
            FROM pg_catalog.unnest($1::text[]) WITH ORDINALITY w(wanted, place)
            LEFT JOIN pg_catalog.pg_class c ON c.oid = pg_catalog.to_regclass(wanted) AND c.relkind IN ('r', 'p')
            LEFT JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
            ORDER BY place";
        self.0.batch_execute("BEGIN READ ONLY; SET LOCAL search_path TO DEFAULT").await?;
        let rows = self.0.query(SQL, &[&tables]).await;
        self.0.batch_execute("ROLLBACK").await?;
        let found = |row: &tokio_postgres::Row| match row.get(1) {
            Some(id) => Ok((id, row.get(2))),
            None => Err(Error::setup(
                format!("the publisher has no table {}", row.get::<_, &str>(0)),
                "name it as in SQL, with its schema, and double quotes round capitals: 'sales.\"Orders\"'",
            )),
        };
        rows?.iter().map(found).collect()
    }
}

fn options(operations: Operations, via_root: bool) -> String {
    let mut options = Vec::new();
    options.extend((operations != Operations::ALL).then(|| format!("publish = '{}'", operations.names().join(", "))));
    options.extend(via_root.then(|| "publish_via_partition_root = true".to_owned()));
    if options.is_empty() { String::new() } else { format!(" WITH ({})", options.join(", ")) }
}
