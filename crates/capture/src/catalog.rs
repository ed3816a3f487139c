//! Reading a publication's tables from the publisher's catalog.
//!
//! A reading is of one catalog. Its queries share a snapshot and lock no table, but the server's functions that print
//! names and definitions see the newest catalog. So it is kept only if what they printed has not changed by its end.

mod assemble;
mod attributes;
mod facts;
mod fitness;
mod marks;
mod members;
mod printed;
mod publication;
mod types;
mod visibility;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use walrace_event::{Operations, Table, TableId};
use walrace_postgres::Connection;

pub(crate) use assemble::generated_key_defect;
pub(crate) use attributes::Attribute;
pub(crate) use facts::{Surroundings, recent_ancestors};
pub(crate) use fitness::{operations, require_fit, server_faults};
pub(crate) use marks::{Leaf, Marks, PublicationMark, Storage};
pub(crate) use members::{MemberCatalog, Routes};
pub(crate) use publication::Publication;
pub(crate) use types::Types;
pub(crate) use visibility::{Visibility, await_commit};

use self::assemble::Parts;
use self::printed::{Printed, Shapes};
use crate::error::in_time;
use crate::{Error, locks};

/// The pause before a reading that was thrown away is tried again.
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// How long a command goes on trying.
const PATIENCE: Duration = Duration::from_secs(10);

/// The publication at one moment.
#[derive(Debug, Default)]
pub(crate) struct Reading {
    pub(crate) visibility: Visibility,
    pub(crate) publication: Publication,
    pub(crate) tables: BTreeMap<TableId, Arc<Published>>,
    pub(crate) members: [MemberCatalog; 2],
    /// Serves the next reading for a table that is locked by then.
    pub(crate) printed: HashMap<TableId, Arc<Printed>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Published {
    pub(crate) table: Arc<Table>,
    /// The type OID and modifier of each column that rows carry, as pgoutput gives them.
    pub(crate) column_types: Vec<(u32, i32)>,
    pub(crate) partitioned: bool,
    /// The further routes into the publication that would replace or lift its row filter.
    pub(crate) overridable_by: Routes,
    pub(crate) marks: Marks,
    /// One for each of the marks' `storage`.
    pub(crate) leaves: Vec<Leaf>,
}

/// Why a reading was thrown away.
#[derive(Debug)]
pub(crate) enum Spoilt {
    /// The lock on this table, in words.
    Locked(TableId, String),
    /// DDL got in the way.
    Changed(String),
    Failed(Error),
}

/// What can be read of one table without waiting for a lock on it.
#[derive(Debug, Default)]
pub(crate) struct Glimpse {
    pub(crate) operations: Operations,
    pub(crate) attributes: Vec<Attribute>,
    /// The columns of its replica identity's index, where some of them may go unsent.
    pub(crate) key: Vec<String>,
    pub(crate) types: Types,
    pub(crate) surroundings: Surroundings,
    /// The transaction that it was taken for did not show in the catalog yet.
    pub(crate) too_early: bool,
}

impl Published {
    pub(crate) fn storage(&self) -> impl Iterator<Item = (&Storage, &Leaf)> {
        self.marks.storage.iter().zip(&self.leaves)
    }
}

impl From<Error> for Spoilt {
    fn from(error: Error) -> Self {
        const VANISHED: [SqlState; 5] = [
            SqlState::INTERNAL_ERROR,
            SqlState::UNDEFINED_TABLE,
            SqlState::UNDEFINED_COLUMN,
            SqlState::UNDEFINED_OBJECT,
            SqlState::INVALID_SCHEMA_NAME,
        ];
        match locks::met_lock(&error) || locks::code(&error).is_some_and(|code| VANISHED.contains(code)) {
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
        match try_read(client, publication, None).await {
            Ok(reading) => return Ok(reading),
            Err(Spoilt::Failed(error)) => return Err(error),
            Err(Spoilt::Locked(_, obstacle) | Spoilt::Changed(obstacle)) if began.elapsed() >= PATIENCE => {
                let problem = format!("the publication's tables cannot be read without waiting for {obstacle}");
                return Err(Error::unfit(problem, "try again when that has ended"));
            }
            Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
        }
    }
}

/// Reads every table. What has not changed since `last` is shared with it.
pub(crate) async fn try_read(client: &Connection, name: &str, last: Option<&Reading>) -> Result<Reading, Spoilt> {
    let [of_tables, of_schemas] = in_time(members::statistics(client)).await?;
    let with_statistics = |[tables, schemas]: [Vec<u32>; 2]| {
        [MemberCatalog::new(tables, of_tables), MemberCatalog::new(schemas, of_schemas)]
    };
    let in_snapshot = async {
        let visibility = in_time(Visibility::read(client)).await?;
        match last {
            Some(last) if last.visibility == visibility => Ok((visibility, None)),
            _ => Ok((visibility, Some(read_parts(client, name).await?))),
        }
    };
    let (visibility, parts, shapes) = match (locks::briefly(client, in_snapshot).await?, last) {
        ((visibility, Some((parts, shapes))), _) => (visibility, parts, shapes),
        ((visibility, None), last) => {
            let Reading { publication, tables, members, printed, .. } = last.expect("only a reading can be repeated");
            let (publication, tables, printed) = (publication.clone(), tables.clone(), printed.clone());
            let members = with_statistics(members.clone().map(|catalog| catalog.ids));
            return Ok(Reading { visibility, publication, tables, members, printed });
        }
    };
    let printed = print(client, &parts, &shapes, last).await?;
    if in_time(Visibility::read(client)).await? != visibility {
        require_unchanged(client, &parts, &shapes).await?;
    }
    let assemble = |member: &Row| {
        let id = member.get("id");
        let published = parts.assemble(member, &printed[&id]);
        let same = last.and_then(|last| last.tables.get(&id)).filter(|same| ***same == published);
        (id, same.cloned().unwrap_or_else(|| Arc::new(published)))
    };
    let tables = parts.members.iter().map(assemble).collect();
    Ok(Reading {
        visibility,
        publication: parts.publication,
        tables,
        members: with_statistics(parts.member_ids),
        printed,
    })
}

pub(crate) async fn glimpse(
    client: &Connection,
    publication: &str,
    table: TableId,
    xid: u32,
) -> Result<Glimpse, Error> {
    let too_early = !Visibility::read(client).await?.sees(xid);
    let attributes = attributes::read(client, &[table]).await?.remove(&table).unwrap_or_default();
    Ok(Glimpse {
        operations: operations(client, publication).await?,
        // From version 18 the server refuses to send part of a key.
        key: if client.version() < 18 { attributes::key(client, table).await? } else { Vec::new() },
        types: Types::read(client, attributes.iter().map(|attribute| attribute.type_id).collect()).await?,
        surroundings: Surroundings::read(client, &[table]).await?,
        attributes,
        too_early,
    })
}

async fn read_parts(client: &Connection, name: &str) -> Result<(Parts, Shapes), Error> {
    let publication = Publication::read(client, name).await?;
    let mut sql = include_str!("catalog/tables.sql").to_owned();
    if client.version() < 15 {
        sql = sql
            .replace("pg_publication_namespace", "(SELECT 0::oid AS oid, 0::oid AS pnpubid, 0::oid AS pnnspid)")
            .replace("r.prqual", "NULL")
            .replace("r.prattrs", "NULL");
    }
    let mut members = client.query(&sql, &[&publication.mark.id]).await?;
    members.retain(|row| !is_bookkeeping(row.get("schema")));
    let ids: Vec<TableId> = members.iter().map(|row| row.get("id")).collect();
    let shapes = printed::shapes(client, &ids, publication.mark.id).await?;
    let attributes = attributes::read(client, &ids).await?;
    let parts = Parts {
        publication,
        members,
        member_ids: members::ids(client).await?,
        streams_generated: client.version() >= 18,
        types: Types::read(client, type_ids(&attributes)).await?,
        attributes,
        surroundings: Surroundings::read(client, &ids).await?,
        storage: by_table(client, include_str!("catalog/storage.sql"), &ids).await?,
        ids,
    };
    Ok((parts, shapes))
}

/// A table that is locked keeps the text that it had, if its shape is the same.
async fn print(
    client: &Connection,
    parts: &Parts,
    shapes: &Shapes,
    last: Option<&Reading>,
) -> Result<HashMap<TableId, Arc<Printed>>, Spoilt> {
    let locks = locks::exclusive(client).await?;
    let (locked, free): (Vec<_>, Vec<_>) = parts.ids.iter().partition(|id| locks.contains_key(id));
    let mut printed = HashMap::new();
    for id in locked {
        let kept = last.and_then(|last| last.printed.get(&id)).filter(|kept| shapes.get(&id) == Some(&kept.shape));
        printed.insert(id, kept.cloned().ok_or_else(|| Spoilt::Locked(id, locks[&id].clone()))?);
    }
    printed.extend(printed::print(client, &free, shapes, parts.publication.mark.id).await?);
    Ok(printed)
}

async fn require_unchanged(client: &Connection, parts: &Parts, shapes: &Shapes) -> Result<(), Spoilt> {
    let now = in_time(printed::shapes(client, &parts.ids, parts.publication.mark.id)).await?;
    if let Some(member) = parts.members.iter().find(|row| now.get(&row.get("id")) != shapes.get(&row.get("id"))) {
        return Err(Spoilt::Changed(format!("DDL on {} to pause", assemble::name(member, "id"))));
    }
    if in_time(Types::read(client, type_ids(&parts.attributes))).await? != parts.types {
        return Err(Spoilt::Changed("DDL on the publisher's types to pause".to_owned()));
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
