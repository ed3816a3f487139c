//! Reading tables' columns, which takes no lock on the tables.

use std::collections::{HashMap, HashSet};

use tokio_postgres::Row;
use tokio_postgres::types::Type;
use walrace_event::{Column, Encoding, TableId, quote_literal};
use walrace_postgres::Connection;

use super::index_entries;
use crate::Error;

/// A column as the catalog has it, whether or not it is published.
#[derive(Clone, Debug)]
pub(crate) struct Attribute {
    pub(crate) column: Column,
    pub(crate) type_id: u32,
    pub(crate) type_modifier: i32,
    pub(crate) generated: bool,
    /// Generated when a row is written, rather than when it is read.
    pub(crate) stored: bool,
    /// The transaction that last wrote the column's catalog row.
    pub(crate) written_by: u32,
}

/// The place in a table's rows that a plain column has, or once had.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    pub(crate) number: i32,
    /// Of its type. Only a rewrite of the table changes this.
    pub(crate) length: i16,
    pub(crate) is_dropped: bool,
    pub(crate) written_by: u32,
}

pub(super) async fn read(client: &Connection, ids: &[TableId]) -> Result<HashMap<TableId, Vec<Attribute>>, Error> {
    let rows = super::by_table(client, include_str!("attributes.sql"), ids).await?;
    Ok(rows.into_iter().map(|(id, rows)| (id, rows.iter().map(attribute).collect())).collect())
}

/// In the order of their numbers.
pub(super) async fn slots(client: &Connection, table: TableId) -> Result<Vec<Slot>, Error> {
    const SQL: &str = "
        SELECT attnum::int4, attlen, attisdropped, xmin::text::oid FROM pg_attribute
        WHERE attrelid = $1 AND attnum > 0 AND attgenerated = '' ORDER BY 1";
    let slot =
        |row: &Row| Slot { number: row.get(0), length: row.get(1), is_dropped: row.get(2), written_by: row.get(3) };
    Ok(client.query_typed(SQL, &[(&table, Type::OID)]).await?.iter().map(slot).collect())
}

/// Whether two of the table's columns may have had one of the names, since a change that the slot has not been told of.
pub(super) async fn may_be_reused(client: &Connection, table: TableId, names: &[&str]) -> Result<bool, Error> {
    for name in names.iter().map(|name| quote_literal(name)) {
        let versions = format!("SELECT attnum FROM pg_attribute WHERE attrelid = '{table}' AND attname = {name}");
        if index_entries::count(client, &versions).await? != [1] {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The tables that have dropped a column since the transaction `horizon`, or ever, and may have added one too.
pub(crate) async fn recent_replacements(client: &Connection, horizon: Option<u32>) -> Result<HashSet<TableId>, Error> {
    // Adding a column writes the table's row. OFFSET keeps the planner from reading all of pg_attribute.
    const SQL: &str = "
        SELECT c.oid FROM pg_class c
        WHERE c.relkind IN ('r', 'p') AND age(c.xmin) <= age($1::text::xid) IS NOT FALSE AND EXISTS (
            SELECT FROM pg_attribute a
            WHERE a.attrelid = c.oid AND a.attisdropped AND age(a.xmin) <= age($1::text::xid) IS NOT FALSE OFFSET 0)";
    Ok(client.query_typed(SQL, &[(&horizon, Type::OID)]).await?.iter().map(|row| row.get(0)).collect())
}

/// The columns of the index that is the table's replica identity.
pub(super) async fn key(client: &Connection, table: TableId) -> Result<Vec<String>, Error> {
    const SQL: &str = "
        SELECT a.attname::text
        FROM pg_class c
        JOIN pg_index i ON i.indrelid = c.oid
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = ANY (i.indkey[0:i.indnkeyatts - 1])
        WHERE c.oid = $1 AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END";
    Ok(client.query(SQL, &[&table]).await?.iter().map(|row| row.get(0)).collect())
}

fn attribute(row: &Row) -> Attribute {
    let (type_id, type_name): (u32, String) = (row.get("type_id"), row.get("type_name"));
    let column = Column {
        number: row.get("number"),
        name: row.get("name"),
        base_type: row.get::<_, Option<String>>("base_type").unwrap_or_else(|| type_name.clone()),
        type_name,
        encoding: Encoding::of_type(type_id),
        key: false,
        not_null: row.get("not_null"),
        toastable: row.get("toastable"),
        collation: row.get("collation"),
        generated: None,
        missing_value: row.get("missing_value"),
        default: row.get("default"),
    };
    let (type_modifier, generated, written_by) =
        (row.get("type_modifier"), row.get("generated"), row.get("written_by"));
    Attribute { column, type_id, type_modifier, generated, stored: row.get("stored"), written_by }
}
