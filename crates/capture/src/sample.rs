//! A few of the publisher's rows, outside any snapshot.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::TryStreamExt;
use walrace_event::Table;

use crate::snapshot::select;
use crate::{Capture, Error, catalog};

impl Capture {
    /// Some rows of each wanted table, in PostgreSQL's COPY text format.
    pub async fn sample(
        &self,
        wanted: impl Fn(&Table) -> bool,
        rows: usize,
    ) -> Result<Vec<(Arc<Table>, Bytes)>, Error> {
        let client = self.publisher.connect("walrace").await?;
        let reading = catalog::read(&client, &self.source).await?;
        let mut samples = Vec::new();
        for published in reading.tables.values().filter(|published| wanted(&published.table)) {
            let query = select(published, &published.table.table_name(), std::iter::empty(), false);
            let copy = format!("COPY ({query} LIMIT {rows}) TO STDOUT");
            let lines: Vec<Bytes> = pin!(client.copy_out(&copy).await?).try_collect().await?;
            samples.push((published.table.clone(), lines.concat().into()));
        }
        Ok(samples)
    }
}
