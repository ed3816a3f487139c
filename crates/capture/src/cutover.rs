//! What `cutover` reads from the publisher.

use std::collections::HashMap;

use walrace_event::{ColumnName, Counter, TableId};

use crate::{Capture, Error, catalog};

impl Capture {
    /// Words for a table to which some open or prepared transaction may yet bring rows.
    pub async fn table_being_written(&self) -> Result<Option<String>, Error> {
        let client = self.publisher.connect("walrace").await?;
        let reading = catalog::read(&client, &self.source).await?;
        let mut tables = HashMap::new();
        for (id, published) in &reading.tables {
            let parts = published.stamps.storage.iter().map(|leaf| leaf.table).chain([*id]);
            tables.extend(parts.map(|part| (part, &published.table)));
        }
        let ids: Vec<_> = tables.keys().chain(&reading.parents).copied().collect();
        let Some(row) = client.query_opt(include_str!("writers.sql"), &[&ids]).await? else { return Ok(None) };
        let table = match row.get::<_, Option<TableId>>("id") {
            Some(id) => tables.get(&id).map_or("a partitioned table".to_owned(), |table| table.to_string()),
            None => "a new table or index".to_owned(),
        };
        Ok(Some(format!("{table}, which {} has locked,", row.get::<_, &str>("holder"))))
    }

    /// The sequences that have been used or restarted. Fails if the role may not read one that a published table uses.
    pub async fn sequences(&self) -> Result<Vec<Counter>, Error> {
        let client = self.publisher.connect("walrace").await?;
        let mut sequences = Vec::new();
        for row in client.query(include_str!("sequences.sql"), &[&self.source]).await? {
            let (schema, name): (String, String) = (row.get("schema"), row.get("name"));
            let users: Vec<String> = row.get("users");
            let columns: Vec<_> = users
                .chunks_exact(3)
                .map(|it| ColumnName { schema: it[0].clone(), table: it[1].clone(), column: it[2].clone() })
                .collect();
            let quoted = walrace_postgres::quote_qualified(&schema, &name);
            if !row.get::<_, bool>("readable") {
                let remedy =
                    format!("on the publisher, GRANT SELECT ON SEQUENCE {quoted} TO {};", row.get::<_, &str>("role"));
                if !columns.is_empty() {
                    return Err(Error::setup(format!("the sequence {quoted} cannot be read"), remedy));
                }
                tracing::warn!("leaving out the sequence {quoted}, which cannot be read; {remedy}");
                continue;
            }
            // After RESTART WITH or setval(.., false), the stored value is the next one rather than the last.
            let state = client.query_one(&format!("SELECT last_value, is_called FROM {quoted}"), &[]).await?;
            let (stored, called, step): (i64, bool, i64) = (state.get(0), state.get(1), row.get("step"));
            if called || stored != row.get::<_, i64>("first") {
                let value = if called { stored } else { stored.saturating_sub(step) };
                sequences.push(Counter { schema, name, value, ascending: step > 0, columns });
            }
        }
        Ok(sequences)
    }
}
