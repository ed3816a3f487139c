//! What would stop capture, or harm the publisher, found beforehand. Nothing here changes anything.

mod continuity;
mod server;
mod tables;

use std::sync::Arc;

use walrace_event::Table;
use walrace_postgres::{Connection, Server, schema};
use walrace_schema::Schema;

use crate::{Capture, Error, catalog};

const APPLICATION_NAME: &str = "walrace check";

/// Each says what is wrong, and how to mend it.
#[derive(Debug, Default)]
pub struct Findings {
    pub errors: Vec<Error>,
    pub warnings: Vec<Error>,
}

impl Capture {
    /// The settings and rights that `captures` need together of their publisher. Fails if it cannot be reached.
    pub async fn check_publisher(publisher: &Server, captures: &[Self]) -> Result<Findings, Error> {
        let (client, mut findings) = (connect(publisher).await?, Findings::default());
        findings.errors = catalog::unmet_requirements(&client).await?;
        let parts = [
            server::capacity(&client, captures, &mut findings).await,
            server::rights(&client, publisher, &mut findings).await,
            server::wal_limit(&client, &mut findings).await,
            server::synchronous_standbys(&client, &mut findings).await,
        ];
        findings.errors.extend(parts.into_iter().filter_map(Result::err));
        Ok(findings)
    }

    /// This publication's tables and slot.
    pub async fn check(&self) -> Result<Findings, Error> {
        let (client, mut findings) = (connect(&self.publisher).await?, Findings::default());
        let parts = [
            tables::check(&client, &self.source, &mut findings).await,
            continuity::check(self, &client, &mut findings).await,
        ];
        findings.errors.extend(parts.into_iter().filter_map(Result::err));
        Ok(findings)
    }

    /// The whole schema of the publisher's database, for a command. None of it enters the log.
    pub async fn whole_schema(&self) -> Result<Schema, Error> {
        let client = connect(&self.publisher).await?;
        Ok(schema::read(&client, &schema::Request::default()).await?)
    }

    /// The published tables as they are now, by name.
    pub async fn tables(&self) -> Result<Vec<Arc<Table>>, Error> {
        let client = connect(&self.publisher).await?;
        catalog::assume_origin(&client, self.contents.origin).await?;
        read_tables(&client, &self.source).await
    }
}

async fn read_tables(client: &Connection, publication: &str) -> Result<Vec<Arc<Table>>, Error> {
    let reading = catalog::read(client, publication).await?;
    let mut tables: Vec<_> = reading.tables.values().map(|published| published.table.clone()).collect();
    tables.sort_by(|a, b| (&a.schema, &a.name).cmp(&(&b.schema, &b.name)));
    Ok(tables)
}

async fn connect(publisher: &Server) -> Result<Connection, Error> {
    let client = publisher.connect(APPLICATION_NAME).await?;
    client.batch_execute("SET lock_timeout = '5s'").await?;
    Ok(client)
}
