//! Looking at the first rows of a table whose file is new. The catalog shows only that the file is new, and the rows
//! can tell why: `VACUUM FULL` keeps each row's transaction id, while `ALTER TABLE` gives every row its own.

mod labels;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ring::digest::{Context, SHA256};
use tokio_postgres::Row;
use tokio_postgres::types::Type;
use walrace_event::{Cell, Column, Table, TableId};
use walrace_postgres::pgoutput::Relation;
use walrace_postgres::{Connection, quote_ident, quote_qualified};

use crate::catalog::{Leaf, Published, ReadError, Reading, Storage, VersionStamps};
use crate::error::with_timeout;
use crate::{Error, locks};

const ROWS: usize = 200;
/// A file may begin with any number of dead rows.
const SETTINGS: &str = "SET LOCAL statement_timeout = '1s'; SET LOCAL synchronize_seqscans = off; \
                        SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL enable_indexscan = off; \
                        SET LOCAL enable_bitmapscan = off";

/// What a leaf held, some time between a reading and its place in the stream.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum LeafContents {
    Empty,
    Rows(OldestRow),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct OldestRow {
    pub(crate) written_by: u32,
    pub(crate) begins_file: bool,
    /// Which of its transaction's commands wrote it, if that is still known. After a replay it is 0 for all.
    pub(crate) command: Option<u32>,
    /// The same for the table's row in `pg_class`, which a rewrite writes after the rows, and a truncate before.
    pub(crate) class_command: Option<u32>,
    /// Its value in each column that was added since the last probe, by the column's number.
    pub(crate) added: HashMap<i32, Option<String>>,
}

#[derive(Debug, Default)]
pub(crate) struct Probes {
    /// By leaf. A leaf that is missing has not changed, or could not be read.
    pub(crate) contents: HashMap<TableId, LeafContents>,
    /// The first published rows of each partition that is new.
    pub(crate) first_rows: HashMap<TableId, HashSet<RowDigest>>,
    pub(crate) rewritten_labels: labels::Rewritten,
}

/// A hash of a row's replica identity, or of all its values if it has none.
pub(crate) type RowDigest = [u8; 32];

/// Remembers which files it has looked at.
#[derive(Default)]
pub(crate) struct Prober {
    files: HashMap<TableId, Storage>,
    last_columns: HashMap<TableId, i32>,
    probes: Arc<Probes>,
}

impl Prober {
    pub(crate) fn new<'a>(tables: impl Iterator<Item = (TableId, &'a VersionStamps)>) -> Self {
        let mut prober = Self::default();
        for (table, stamps) in tables {
            prober.files.extend(stamps.storage.iter().map(|storage| (storage.table, storage.clone())));
            prober.last_columns.insert(table, stamps.last_column());
        }
        prober
    }

    /// Probes each leaf with a new file. A finding is repeated for as long as the file lasts, since the log may pass
    /// over a reading.
    pub(crate) async fn probe(&mut self, client: &Connection, reading: &Reading) -> Result<Arc<Probes>, ReadError> {
        let (mut probes, mut changed) = (Probes::default(), Vec::new());
        for published in reading.tables.values() {
            for (storage, leaf) in published.storage() {
                match self.files.get(&storage.table) {
                    Some(known) if (known.filenode, &known.links) == (storage.filenode, &storage.links) => {
                        let id = storage.table;
                        probes.contents.extend(self.probes.contents.get(&id).map(|found| (id, found.clone())));
                        probes.first_rows.extend(self.probes.first_rows.get(&id).map(|found| (id, found.clone())));
                    }
                    // An attached table's changes may be withheld, however empty it is now.
                    _ if reading.server.overlooks_attach && self.is_attached(storage, leaf) => {}
                    _ => changed.push((published, storage, leaf)),
                }
            }
        }
        let locks = if changed.is_empty() { HashMap::new() } else { locks::exclusive(client).await? };
        let free: Vec<_> =
            changed.iter().map(|(_, storage, _)| storage.table).filter(|id| !locks.contains_key(id)).collect();
        let files = if free.is_empty() { HashMap::new() } else { files(client, &free).await? };
        for (published, storage, leaf) in changed {
            let last_column = self.last_columns.get(&published.table.id).copied();
            let has_new_file = self.files.get(&storage.table).is_some_and(|known| known.filenode != storage.filenode);
            let is_new = self.files.get(&storage.table).is_none_or(|known| known.filenode == Storage::UNKNOWN_FILE);
            let is_new_partition = is_new && published.partitioned && last_column.is_some();
            let file = files.get(&storage.table).filter(|file| file.filenode == Some(storage.filenode));
            let found = match (locks.get(&storage.table), file) {
                (Some(lock), _) => Err(ReadError::Locked(storage.table, lock.clone())),
                (_, None) => Err(changed_meanwhile(leaf)),
                (_, Some(file)) if file.is_empty => Ok(Some(LeafContents::Empty)),
                // The stream will not bring what an open transaction wrote before the table joined.
                (_, Some(file)) if file.has_writer && last_column.is_none() => Ok(None),
                // Only a partition, or a table without a TOAST table, gains from being known as empty.
                (_, Some(file))
                    if file.is_readable && (has_new_file || published.partitioned || storage.toast.is_none()) =>
                {
                    // `VACUUM` may have made room for new rows ahead of those that a partition came with.
                    read_contents(client, published, storage, leaf, last_column, is_new_partition).await
                }
                _ => Ok(None),
            };
            match found {
                Ok(found) => probes.contents.extend(found.map(|found| (storage.table, found))),
                // A new table or a truncated leaf needs no evidence. Retrying would let a table that is reloaded
                // nonstop block all readings.
                Err(ReadError::Locked(..) | ReadError::Changed(_)) if last_column.is_none() || leaf.truncated => {}
                Err(error) => return Err(error),
            }
            if is_new_partition && file.is_some_and(|file| !file.is_empty) {
                let found = if_allowed(client, row_digests(client, &published.table, storage.table)).await?;
                probes.first_rows.extend(found.map(|found| (storage.table, found)));
            }
        }
        probes.rewritten_labels = labels::probe(client, reading, &self.probes.rewritten_labels).await?;
        let stamps = reading.tables.iter().map(|(id, published)| (*id, &published.stamps));
        *self = Self { probes: Arc::new(probes), ..Self::new(stamps) };
        Ok(self.probes.clone())
    }

    fn is_attached(&self, storage: &Storage, leaf: &Leaf) -> bool {
        !leaf.attachments.is_empty() && self.files.get(&storage.table).is_none_or(|known| known.links != storage.links)
    }
}

struct File {
    filenode: Option<u32>,
    is_empty: bool,
    /// A role with rights on some columns only may not read xmin.
    is_readable: bool,
    has_writer: bool,
}

async fn files(client: &Connection, ids: &[TableId]) -> Result<HashMap<TableId, File>, Error> {
    const SQL: &str = "
        SELECT oid, (pg_relation_size(oid) = 0) IS TRUE, pg_relation_filenode(oid),
               (has_table_privilege(oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE')
                AND NOT row_security_active(oid)) IS TRUE,
               (oid IN (SELECT relation FROM pg_locks WHERE mode = 'RowExclusiveLock'
                        AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))) IS TRUE
        FROM pg_class WHERE oid = ANY ($1)";
    let rows = locks::with_lock_timeout(client, with_timeout(client.query(SQL, &[&ids]))).await?;
    let file = |row: &Row| File {
        is_empty: row.get(1),
        filenode: row.get(2),
        is_readable: row.get(3),
        has_writer: row.get(4),
    };
    Ok(rows.iter().map(|row| (row.get(0), file(row))).collect())
}

async fn read_contents(
    client: &Connection,
    published: &Published,
    storage: &Storage,
    leaf: &Leaf,
    last_column: Option<i32>,
    whole: bool,
) -> Result<Option<LeafContents>, ReadError> {
    let is_added = |column: &&Column| last_column.is_some_and(|last| column.number > last);
    let added: Vec<_> = published.table.carried().filter(is_added).collect();
    let found = if_allowed(client, first_rows(client, storage, leaf, &added, whole)).await?;
    found.map(|found| found.ok_or_else(|| changed_meanwhile(leaf))).transpose()
}

/// `None` if the server refuses the query or times it out. That only means less evidence.
async fn if_allowed<T>(
    client: &Connection,
    query: impl Future<Output = Result<T, Error>>,
) -> Result<Option<T>, ReadError> {
    let bounded = async {
        client.batch_execute(SETTINGS).await?;
        query.await
    };
    match locks::with_lock_timeout(client, with_timeout(bounded)).await.map_err(ReadError::from) {
        Err(ReadError::Failed(error)) if error.sql_state().is_some() => Ok(None),
        found => found.map(Some),
    }
}

fn changed_meanwhile(leaf: &Leaf) -> ReadError {
    ReadError::Changed(format!("DDL on {} to pause", leaf.name))
}

/// `None` if the name no longer leads to that file.
async fn first_rows(
    client: &Connection,
    storage: &Storage,
    leaf: &Leaf,
    added: &[&Column],
    whole: bool,
) -> Result<Option<LeafContents>, Error> {
    let limit = if whole { "ALL".to_owned() } else { ROWS.to_string() };
    let table = quote_qualified(&leaf.name.schema, &leaf.name.name);
    let names: Vec<_> = added.iter().map(|column| quote_ident(&column.name)).collect();
    let value = |name: &String| format!("CASE num_nulls({name}) WHEN 0 THEN format('%s', {name}) END");
    let (values, columns) = (names.iter().map(value).collect::<Vec<_>>().join(", "), names.join(", "));
    // A frozen row keeps its id, whose age turns negative in time. A change overwrites cmin, even if it is rolled back.
    let sql = format!(
        "SELECT pg_relation_filenode($1::regclass), oldest.* FROM (SELECT) one LEFT JOIN (
             SELECT xmin::text::oid, ctid = '(0,1)', ARRAY[{values}]::text[],
                    CASE WHEN xmax = '0' THEN cmin::text::oid END,
                    (SELECT c.cmin::text::oid FROM pg_class c WHERE c.oid = $1::regclass AND c.xmax = '0')
             FROM (SELECT xmin, xmax, cmin, ctid{}{columns} FROM ONLY {table} LIMIT {limit}) first
             ORDER BY abs(age(first.xmin)::int8) DESC, first.ctid LIMIT 1
         ) oldest ON true",
        if added.is_empty() { "" } else { ", " },
    );
    let row = client.query_typed_one(&sql, &[(&table, Type::TEXT)]).await?;
    let oldest = |written_by| {
        let values: Vec<Option<String>> = row.get(3);
        let added = added.iter().map(|column| column.number).zip(values).collect();
        let (begins_file, command, class_command) = (row.get(2), row.get(4), row.get(5));
        LeafContents::Rows(OldestRow { written_by, begins_file, command, class_command, added })
    };
    let is_same_file = row.get::<_, Option<u32>>(0) == Some(storage.filenode);
    Ok(is_same_file.then(|| row.get::<_, Option<u32>>(1).map_or(LeafContents::Empty, oldest)))
}

/// Reads through the root, since a role often has no rights on the partitions.
async fn row_digests(client: &Connection, root: &Table, leaf: TableId) -> Result<HashSet<RowDigest>, Error> {
    let bounds = client.query_one("SELECT pg_get_partition_constraintdef($1)", &[&leaf]).await?;
    let has_key = root.carried().any(|column| column.key);
    let identifying = root.carried().filter(|column| column.key || !has_key);
    let values: Vec<_> = identifying.map(|it| format!("format('%s', {}) || chr(31)", quote_ident(&it.name))).collect();
    let sql = format!(
        "SELECT sha256(convert_to(array_to_string(ARRAY[{}]::text[], ''), 'UTF8')) FROM {} WHERE ({}) AND ({}) LIMIT {ROWS}",
        values.join(", "),
        quote_qualified(&root.schema, &root.name),
        bounds.get::<_, Option<&str>>(0).unwrap_or("true"),
        root.row_filter.as_deref().unwrap_or("true"),
    );
    let rows = client.query_typed(&sql, &[]).await?;
    Ok(rows.iter().filter_map(|row| row.get::<_, &[u8]>(0).try_into().ok()).collect())
}

/// What `row_digests` would give for a row of the stream.
pub(crate) fn row_digest<'a>(relation: &Relation, cells: impl Iterator<Item = Cell<'a>>) -> RowDigest {
    let has_key = relation.columns.iter().any(|column| column.key);
    let mut digest = Context::new(&SHA256);
    for (cell, _) in cells.zip(&relation.columns).filter(|(_, column)| column.key || !has_key) {
        if let Cell::Text(text) = cell {
            digest.update(text);
        }
        digest.update(&[31]);
    }
    digest.finish().as_ref().try_into().expect("SHA-256 has 32 bytes")
}
