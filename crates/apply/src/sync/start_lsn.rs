//! Starting at an LSN that another replicator reached, in place of a first copy.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use walrace_event::snapshot::Begin;
use walrace_event::{Body, Header, Lsn, Position, Problem, Table, TableId};
use walrace_plan::ledger::Ledger;

use crate::context::Context;

/// Moves a snapshot back to `start_lsn` for the tables that are to begin there, and returns them. That is all the tables
/// of the first snapshot, including any that then need another.
pub(super) async fn backdate(
    cx: &Context<'_>,
    ledger: &Ledger,
    begin: &mut Begin,
) -> Result<HashSet<TableId>, Problem> {
    let Some(start) = cx.subscription.settings.start_lsn else { return Ok(HashSet::default()) };
    let is_due =
        |id: &TableId| !ledger.progress.started || ledger.table(*id).is_some_and(|it| it.initial && !it.resync);
    let due: HashSet<_> = begin.tables.iter().map(|table| table.definition.id).filter(is_due).collect();
    if !due.is_empty() || !ledger.progress.started {
        let mut definitions = find(cx, begin, start).await?;
        for table in begin.tables.iter_mut().filter(|table| due.contains(&table.definition.id)) {
            table.definition = definitions.remove(&table.definition.id).unwrap_or_else(|| table.definition.clone());
        }
    }
    Ok(due)
}

/// Gives the snapshot the place of `start` in the log, and returns the definitions that held there.
async fn find(cx: &Context<'_>, begin: &mut Begin, start: Lsn) -> Result<HashMap<TableId, Arc<Table>>, Problem> {
    if start > begin.lsn {
        let cause = format!("start_lsn is {start}, and the publisher has reached only {}", begin.lsn);
        return Err(Problem::setup(cause, "take it from the confirmed_flush_lsn of Debezium's slot"));
    }
    let mut reader = cx.subscription.log.browse(None).await?;
    let mut definitions: HashMap<TableId, Arc<Table>> = HashMap::default();
    let mut position: Option<Position> = None;
    let first_wanted = 'reading: loop {
        let Some(delivery) = cx.shutdown.run_until_cancelled(reader.next()).await else {
            return Err(Problem::unavailable("it is shutting down"));
        };
        for entry in delivery?.items.into_iter().filter(|it| it.next.generation == begin.log.generation) {
            let Header { lsn, last, sequence, .. } = entry.event.header;
            // A heartbeat stands before the commit that has its LSN.
            let is_earlier = lsn < start
                || lsn == start && matches!(entry.event.body, Body::Heartbeat | Body::RepeatedDefinition(_));
            if !is_earlier {
                break 'reading lsn;
            }
            position = if last { Some(entry.next) } else { position };
            if let Body::Definition(table) = entry.event.body {
                definitions.insert(table.id, table);
            }
            if last && sequence.next() >= begin.log.sequence {
                break 'reading start;
            }
        }
    };
    begin.log = position.ok_or_else(|| {
        Problem::setup(
            format!("start_lsn is {start}, and the log begins later, at {first_wanted}"),
            "let Debezium run until its slot has passed that, and use the new LSN; or remove start_lsn to copy the tables",
        )
    })?;
    Ok(definitions)
}
