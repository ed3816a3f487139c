//! What the log's thread asks the catalog before it logs a change. It has a connection of its own, since the poller's
//! may be busy with a long reading.

use std::collections::{BTreeSet, HashMap, HashSet};

use walrace_event::{Ancestor, TableId, Upstream};
use walrace_postgres::{Connection, Server};

use crate::catalog::{self, TableLookup, Visibility};
use crate::{Capture, Error, Origin, locks};

pub(super) struct Lookups {
    publisher: (Server, Origin),
    publication: String,
    client: Option<Connection>,
    /// The last transaction that a look-up waited for.
    awaited: Option<u32>,
    recent: Option<Recent>,
}

/// Serves every table, and every transaction that it could see. So `ANALYZE` or a backlog costs little.
struct Recent {
    visibility: Visibility,
    ancestors: HashMap<TableId, Vec<Ancestor>>,
    /// Read when first needed.
    replacements: Option<HashSet<TableId>>,
}

impl Lookups {
    pub(super) fn new(capture: &Capture) -> Self {
        let publisher = (capture.publisher.clone(), capture.contents.origin);
        let publication = capture.source.clone();
        Self { publisher, publication, client: None, awaited: None, recent: None }
    }

    /// The table, as it is at some time after the transaction `xid`.
    pub(super) async fn table(&mut self, table: TableId, new_names: &[&str], xid: u32) -> Result<TableLookup, Error> {
        let client = connect(&mut self.client, &self.publisher).await?;
        await_commit_once(client, &mut self.awaited, xid).await?;
        catalog::look_up_table(client, &self.publication, table, new_names, xid).await
    }

    pub(super) async fn first_links(&mut self, leaf: TableId) -> Result<Vec<u32>, Error> {
        catalog::first_links(connect(&mut self.client, &self.publisher).await?, leaf).await
    }

    /// The table's ancestors at some time after the transaction `xid`, or none if it has gained none since `horizon`.
    /// `None` if that transaction may have given it one or replaced a column, and still waits for a synchronous standby.
    pub(super) async fn ancestors(
        &mut self,
        table: TableId,
        xid: u32,
        horizon: Option<u32>,
    ) -> Result<Option<Vec<Ancestor>>, Error> {
        let recent = match self.recent.take().filter(|recent| recent.visibility.sees(xid)) {
            Some(kept) => kept,
            None => {
                let client = connect(&mut self.client, &self.publisher).await?;
                let mut visibility = Visibility::read(client).await?;
                // Waiting for every transaction would hold up commits where capture is the synchronous standby.
                if !visibility.sees(xid) && locks::may_be_reshaping(client, xid, table).await? {
                    await_commit_once(client, &mut self.awaited, xid).await?;
                    visibility = Visibility::read(client).await?;
                    if !visibility.sees(xid) {
                        return Ok(None);
                    }
                }
                Recent { visibility, ancestors: catalog::recent_ancestors(client, horizon).await?, replacements: None }
            }
        };
        Ok(Some(self.recent.insert(recent).ancestors.get(&table).cloned().unwrap_or_default()))
    }

    /// Whether the table may have both lost and gained a column since `horizon`, at some time after the transaction `xid`.
    pub(super) async fn has_replacement(
        &mut self,
        table: TableId,
        xid: u32,
        horizon: Option<u32>,
    ) -> Result<bool, Error> {
        let mut unkept = None;
        let recent = self.recent.as_mut().filter(|recent| recent.visibility.sees(xid));
        let place = recent.map_or(&mut unkept, |recent| &mut recent.replacements);
        let tables = match place.take() {
            Some(kept) => kept,
            None => catalog::recent_replacements(connect(&mut self.client, &self.publisher).await?, horizon).await?,
        };
        Ok(place.insert(tables).contains(&table))
    }

    /// Where the rows of each table come from, at some time after the transaction `xid`.
    pub(super) async fn upstream(&mut self, xid: u32) -> Result<HashMap<TableId, BTreeSet<Upstream>>, Error> {
        let client = connect(&mut self.client, &self.publisher).await?;
        await_commit_once(client, &mut self.awaited, xid).await?;
        catalog::upstream(client).await
    }

    /// Call when a reading has changed definitions, since it may be newer than what is kept here.
    pub(super) fn forget(&mut self) {
        self.recent = None;
    }
}

/// The wait has a time limit, and a transaction that has outlasted it once is not waited for again.
async fn await_commit_once(client: &Connection, awaited: &mut Option<u32>, xid: u32) -> Result<(), Error> {
    if awaited.replace(xid) == Some(xid) { Ok(()) } else { catalog::await_commit(client, xid).await }
}

async fn connect<'a>(
    client: &'a mut Option<Connection>,
    (publisher, origin): &(Server, Origin),
) -> Result<&'a Connection, Error> {
    Ok(match client.take().filter(|open| !open.is_closed()) {
        Some(open) => client.insert(open),
        None => {
            let open = publisher.connect("walrace catalog").await?;
            catalog::assume_origin(&open, *origin).await?;
            client.insert(open)
        }
    })
}
