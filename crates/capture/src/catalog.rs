//! Reading a publication's tables from the publisher's catalog.
//!
//! A reading shows the catalog at one moment. Its queries share a snapshot and lock no table, but the server's
//! functions that print names and definitions see the newest catalog. So a reading is kept only if the printed objects
//! have not changed by its end. If the catalog's digest is the same as at the last reading, nothing else is read.

mod assemble;
mod attributes;
mod deparsed;
mod digest;
mod facts;
mod index_entries;
mod label_places;
mod links;
mod members;
mod publication;
mod requirements;
mod schema;
mod stamps;
mod types;
mod visibility;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use walrace_event::{Operations, Table, TableId};
use walrace_postgres::Connection;
use walrace_schema::Scope;

pub(crate) use assemble::generated_key_defect;
pub(crate) use attributes::{Attribute, Slot, recent_replacements};
pub(crate) use facts::{FactSources, assume_origin, recent_ancestors, upstream};
pub(crate) use label_places::{LabelPlaces, PlacesByType};
pub(crate) use links::first_links;
pub(crate) use members::{MemberCatalog, Routes};
pub(crate) use publication::Publication;
pub(crate) use requirements::{check_requirements, operations, unmet_requirements};
pub(crate) use schema::{CatalogSchema, narrow};
pub(crate) use stamps::{Bound, LabelStamp, Leaf, PublicationStamp, Storage, VersionStamps};
pub(crate) use types::Types;
pub(crate) use visibility::{Visibility, await_commit};

use self::assemble::CatalogRows;
use self::deparsed::{Deparsed, Digests};
use self::digest::CatalogDigest;
use crate::error::with_timeout;
use crate::{Error, locks};

/// The pause before a reading that was thrown away is tried again.
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// How long a command goes on trying.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The publication at one moment.
#[derive(Debug, Default)]
pub(crate) struct Reading {
    pub(crate) visibility: Visibility,
    pub(crate) publication: Publication,
    pub(crate) tables: BTreeMap<TableId, Arc<Published>>,
    /// The partitioned tables whose partitions are published one by one.
    pub(crate) parents: Vec<TableId>,
    pub(crate) members: [MemberCatalog; 2],
    /// The next reading reuses this for a table that is locked by then.
    pub(crate) deparsed: HashMap<TableId, Arc<Deparsed>>,
    pub(crate) digest: CatalogDigest,
    /// `None` in a reading for a command.
    pub(crate) schema: Option<Arc<CatalogSchema>>,
    /// DDL committed while the schema was read, so that some of its text may be newer than the rest.
    pub(crate) overlaps_ddl: bool,
    /// How long it took to learn whether the catalog had changed.
    pub(crate) digest_took: Duration,
    pub(crate) server: Server,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Server {
    /// A transaction can be prepared, and so outlive a crash.
    pub(crate) allows_prepared: bool,
    /// The stream may go on withholding an attached table's changes, until it is opened again.
    pub(crate) overlooks_attach: bool,
    /// There is somewhere to move a table to.
    pub(crate) has_tablespaces: bool,
}

impl Reading {
    /// Each enum label that was added or renamed at some time, as its id and the transaction that last wrote it.
    pub(crate) fn changed_labels(&self) -> impl Iterator<Item = (u32, u32)> {
        let labels = self.tables.values().flat_map(|table| &table.stamps.labels);
        labels.filter(|(_, label)| !label.is_original).map(|(id, label)| (*id, label.written_by))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Published {
    pub(crate) table: Arc<Table>,
    /// The type OID and modifier of each column that rows carry, as pgoutput gives them.
    pub(crate) column_types: Vec<(u32, i32)>,
    pub(crate) label_places: PlacesByType,
    pub(crate) partitioned: bool,
    /// `DETACH PARTITION ... CONCURRENTLY` has begun somewhere below it.
    pub(crate) is_detaching: bool,
    /// The further routes into the publication that would replace or lift its row filter.
    pub(crate) overridable_by: Routes,
    pub(crate) stamps: VersionStamps,
    /// One for each of `stamps.storage`.
    pub(crate) leaves: Vec<Leaf>,
}

/// Why a reading was thrown away.
#[derive(Debug)]
pub(crate) enum ReadError {
    /// The lock on this table, in words.
    Locked(TableId, String),
    /// DDL got in the way.
    Changed(String),
    Failed(Error),
}

/// What can be read of one table without waiting for a lock on it.
#[derive(Debug, Default)]
pub(crate) struct TableLookup {
    pub(crate) operations: Operations,
    pub(crate) attributes: Vec<Attribute>,
    pub(crate) slots: Vec<Slot>,
    /// A dropped column may have had a name that is new in the stream.
    pub(crate) may_reuse_name: bool,
    /// The columns of its replica identity's index, where some of them may go unsent.
    pub(crate) key: Vec<String>,
    pub(crate) types: Types,
    pub(crate) fact_sources: FactSources,
    /// The transaction that the look-up was made for did not show in the catalog yet.
    pub(crate) is_before_commit: bool,
}

impl Published {
    pub(crate) fn storage(&self) -> impl Iterator<Item = (&Storage, &Leaf)> {
        self.stamps.storage.iter().zip(&self.leaves)
    }
}

impl From<Error> for ReadError {
    fn from(error: Error) -> Self {
        const VANISHED: [SqlState; 5] = [
            SqlState::INTERNAL_ERROR,
            SqlState::UNDEFINED_TABLE,
            SqlState::UNDEFINED_COLUMN,
            SqlState::UNDEFINED_OBJECT,
            SqlState::INVALID_SCHEMA_NAME,
        ];
        match locks::is_lock_failure(&error) || error.sql_state().is_some_and(|code| VANISHED.contains(code)) {
            true => Self::Changed(format!("DDL on the publisher to end ({error})")),
            false => Self::Failed(error),
        }
    }
}

/// Apply keeps its positions in this schema. A database that is also a subscriber must not pass them on.
pub(crate) fn is_bookkeeping(schema: &str) -> bool {
    schema == "walrace"
}

/// Reads every table, for a command.
pub(crate) async fn read(client: &Connection, publication: &str) -> Result<Reading, Error> {
    let began = Instant::now();
    loop {
        match try_read(client, publication, None, None).await {
            Ok(reading) => return Ok(reading),
            Err(ReadError::Failed(error)) => return Err(error),
            Err(ReadError::Locked(_, obstacle) | ReadError::Changed(obstacle)) if began.elapsed() >= TIMEOUT => {
                let problem = format!("the publication's tables cannot be read without waiting for {obstacle}");
                return Err(Error::setup(problem, "try again when that has ended"));
            }
            Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
        }
    }
}

/// Reads every table, and the schema if there is a `scope`. What has not changed since `last` is shared with it.
pub(crate) async fn try_read(
    client: &Connection,
    name: &str,
    scope: Option<Scope>,
    last: Option<&Reading>,
) -> Result<Reading, ReadError> {
    let began = Instant::now();
    let [of_tables, of_schemas] = with_timeout(members::statistics(client)).await?;
    let with_statistics = |[tables, schemas]: [Vec<u32>; 2]| {
        [MemberCatalog::new(tables, of_tables), MemberCatalog::new(schemas, of_schemas)]
    };
    let (mut reading, last_schema) = (Reading::default(), last.and_then(|last| last.schema.as_ref()));
    let in_snapshot = async {
        reading.visibility = with_timeout(Visibility::read(client)).await?;
        reading.digest = match last {
            Some(last) if last.visibility == reading.visibility => last.digest.clone(),
            _ => with_timeout(CatalogDigest::read(client)).await?,
        };
        reading.digest_took = began.elapsed();
        let same = last.filter(|last| last.digest == reading.digest);
        let parts = if same.is_some() { None } else { Some(read_parts(client, name).await?) };
        let Some(scope) = scope else { return Ok((parts, false)) };
        if let Some(schema) = last_schema.filter(|_| same.is_some())
            && schema.is_current(client, scope).await?
        {
            reading.schema = Some(schema.clone());
            return Ok((parts, false));
        }
        let mut ids: Vec<_> = same.iter().flat_map(|same| same.tables.keys().chain(&same.parents)).copied().collect();
        ids.extend(parts.iter().flat_map(|(parts, _)| parts.ids.iter().chain(&parts.parents)));
        reading.schema = Some(Arc::new(CatalogSchema::read(client, scope, &ids, last_schema.map(Arc::as_ref)).await?));
        Ok((parts, true))
    };
    let (parts, has_read_schema) = locks::at_leisure(client, in_snapshot).await?;
    if has_read_schema && with_timeout(Visibility::read(client)).await? != reading.visibility {
        let digest = locks::with_lock_timeout(client, with_timeout(CatalogDigest::read(client))).await?;
        reading.overlaps_ddl = digest != reading.digest;
    }
    let Some((parts, digests)) = parts else {
        let Reading { publication, tables, parents, members, deparsed, server, .. } =
            last.expect("only a reading can be repeated");
        let (publication, tables, deparsed) = (publication.clone(), tables.clone(), deparsed.clone());
        let members = with_statistics(members.clone().map(|catalog| catalog.ids));
        let (parents, server) = (parents.clone(), *server);
        return Ok(Reading { publication, tables, parents, members, deparsed, server, ..reading });
    };
    let deparsed = deparse(client, &parts, &digests, last).await?;
    if with_timeout(Visibility::read(client)).await? != reading.visibility {
        require_unchanged(client, &parts, &digests).await?;
    }
    let assemble = |member: &Row| {
        let id = member.get("id");
        let published = parts.assemble(member, &deparsed[&id]);
        let same = last.and_then(|last| last.tables.get(&id)).filter(|same| ***same == published);
        (id, same.cloned().unwrap_or_else(|| Arc::new(published)))
    };
    let tables = parts.members.iter().map(assemble).collect();
    Ok(Reading {
        publication: parts.publication,
        tables,
        parents: parts.parents,
        members: with_statistics(parts.member_ids),
        deparsed,
        server: parts.server,
        ..reading
    })
}

pub(crate) async fn look_up_table(
    client: &Connection,
    publication: &str,
    table: TableId,
    new_names: &[&str],
    xid: u32,
) -> Result<TableLookup, Error> {
    let is_before_commit = !Visibility::read(client).await?.sees(xid);
    let attributes = attributes::read(client, &[table]).await?.remove(&table).unwrap_or_default();
    let slots = attributes::slots(client, table).await?;
    let has_dropped = slots.iter().any(|slot| slot.is_dropped);
    Ok(TableLookup {
        operations: operations(client, publication).await?,
        slots,
        may_reuse_name: has_dropped && attributes::may_be_reused(client, table, new_names).await?,
        // From version 18 the server refuses to send part of a key.
        key: if client.version() < 18 { attributes::key(client, table).await? } else { Vec::new() },
        types: Types::read(client, attributes.iter().map(|attribute| attribute.type_id).collect()).await?,
        fact_sources: FactSources::read(client, &[table]).await?,
        attributes,
        is_before_commit,
    })
}

async fn read_parts(client: &Connection, name: &str) -> Result<(CatalogRows, Digests), Error> {
    let publication = Publication::read(client, name).await?;
    let mut sql = include_str!("catalog/tables.sql").to_owned();
    if client.version() < 15 {
        sql = sql
            .replace("pg_publication_namespace", "(SELECT 0::oid AS oid, 0::oid AS pnpubid, 0::oid AS pnnspid)")
            .replace("r.prqual", "NULL")
            .replace("r.prattrs", "NULL");
    }
    let mut members = client.query(&sql, &[&publication.stamp.id]).await?;
    members.retain(|row| !is_bookkeeping(row.get("schema")));
    let parents = members.extract_if(.., |row| row.get("is_parent")).map(|row| row.get("id")).collect();
    let ids: Vec<TableId> = members.iter().map(|row| row.get("id")).collect();
    let digests = deparsed::digests(client, &ids, publication.stamp.id).await?;
    let attributes = attributes::read(client, &ids).await?;
    let recovery = client.query_typed_one(include_str!("catalog/recovery.sql"), &[]).await?;
    let parts = CatalogRows {
        publication,
        members,
        parents,
        member_ids: members::ids(client).await?,
        streams_generated: client.version() >= 18,
        types: Types::read(client, type_ids(&attributes)).await?,
        attributes,
        fact_sources: FactSources::read(client, &ids).await?,
        storage: by_table(client, include_str!("catalog/storage.sql"), &ids).await?,
        recovery: recovery.get("mark"),
        server: Server {
            allows_prepared: recovery.get("allows_prepared"),
            overlooks_attach: client.version() < 15,
            has_tablespaces: recovery.get("has_tablespaces"),
        },
        ids,
    };
    Ok((parts, digests))
}

/// A table that is locked keeps the text that it had, if its digest is the same.
async fn deparse(
    client: &Connection,
    parts: &CatalogRows,
    digests: &Digests,
    last: Option<&Reading>,
) -> Result<HashMap<TableId, Arc<Deparsed>>, ReadError> {
    let locks = locks::exclusive(client).await?;
    let (locked, free): (Vec<_>, Vec<_>) = parts.ids.iter().partition(|id| locks.contains_key(id));
    let mut deparsed = HashMap::new();
    for id in locked {
        let kept = last.and_then(|last| last.deparsed.get(&id)).filter(|kept| digests.get(&id) == Some(&kept.digest));
        deparsed.insert(id, kept.cloned().ok_or_else(|| ReadError::Locked(id, locks[&id].clone()))?);
    }
    deparsed.extend(deparsed::deparse(client, &free, digests, parts.publication.stamp.id).await?);
    Ok(deparsed)
}

async fn require_unchanged(client: &Connection, parts: &CatalogRows, digests: &Digests) -> Result<(), ReadError> {
    let now = with_timeout(deparsed::digests(client, &parts.ids, parts.publication.stamp.id)).await?;
    if let Some(member) = parts.members.iter().find(|row| now.get(&row.get("id")) != digests.get(&row.get("id"))) {
        return Err(ReadError::Changed(format!("DDL on {} to pause", assemble::name(member, "id"))));
    }
    if with_timeout(Types::read(client, type_ids(&parts.attributes))).await? != parts.types {
        return Err(ReadError::Changed("DDL on the publisher's types to pause".to_owned()));
    }
    Ok(())
}

fn type_ids(attributes: &HashMap<TableId, Vec<Attribute>>) -> Vec<u32> {
    attributes.values().flatten().map(|attribute| attribute.type_id).collect()
}

async fn by_table(client: &Connection, sql: &str, ids: &[TableId]) -> Result<HashMap<TableId, Vec<Row>>, Error> {
    let mut grouped: HashMap<_, Vec<_>> = HashMap::new();
    for row in client.query(sql, &[&ids]).await? {
        grouped.entry(row.get("id")).or_default().push(row);
    }
    Ok(grouped)
}
