//! A publication of the same tables on another database, for the way back after a cutover.

use walrace_event::Operations;
use walrace_postgres::quote_ident;

use super::{PublicationChange, Publications, Selection};
use crate::{Error, catalog};

impl Publications {
    /// Creates the publication `name` as `original` has it, unless it exists. Filters and column lists are not copied.
    pub async fn create_twin(&self, original: &Self, name: &str) -> Result<(), Error> {
        const OWN: &str = "
            SELECT puballtables, pubviaroot, ARRAY(
                SELECT prrelid::regclass::text FROM pg_publication_rel JOIN pg_class c ON c.oid = prrelid
                WHERE prpubid = p.oid AND relnamespace::regnamespace::text <> 'walrace' ORDER BY 1
            ) FROM pg_publication p WHERE pubname = $1";
        const SCHEMAS: &str = "
            SELECT pnnspid::regnamespace::text FROM pg_publication_namespace JOIN pg_publication p ON p.oid = pnpubid
            WHERE pubname = $1 ORDER BY 1";
        if self.0.query_opt(OWN, &[&name]).await?.is_some() {
            return Ok(());
        }
        let row = original.0.query_one(OWN, &[&name]).await?;
        let (all_tables, via_root, mut tables): (bool, bool, Vec<String>) = (row.get(0), row.get(1), row.get(2));
        let schemas = if original.0.version() < 15 { Vec::new() } else { original.0.query(SCHEMAS, &[&name]).await? };
        let create = |tables| {
            let selection = (!all_tables).then(|| Selection { tables, ..Selection::default() });
            PublicationChange::Create { selection, operations: Operations::ALL, via_root }
        };
        if schemas.is_empty() {
            return self.execute(&self.plan(name, &create(tables)).await?).await;
        }
        // Planning it table by table finds any whose writes would fail.
        let published = catalog::read(&original.0, name).await?.tables.into_values();
        let named = published.map(|it| walrace_postgres::quote_qualified(&it.table.schema, &it.table.name));
        self.plan(name, &create(named.collect())).await?;
        tables.iter_mut().for_each(|table| table.insert_str(0, "TABLE "));
        tables.extend(schemas.iter().map(|row| format!("TABLES IN SCHEMA {}", row.get::<_, &str>(0))));
        let options = super::options(Operations::ALL, via_root);
        self.execute(&format!("CREATE PUBLICATION {} FOR {}{options};", quote_ident(name), tables.join(", "))).await
    }
}
