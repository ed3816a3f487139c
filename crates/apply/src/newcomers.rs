//! Finding out whether an archive's new partition lost rows before its first copy.

use walrace_event::{Lsn, Problem, TableId};

use crate::read_ahead::ReadAhead;
use crate::replica::Replica;

/// Counts the rows that the commits below `until` give to those of the tables that are newcomers.
pub(crate) async fn count(replica: &mut Replica<'_>, tables: &[TableId], until: Lsn) -> Result<(), Problem> {
    let mut census = replica.ledger.census(tables);
    let Some(start) = census.start() else { return Ok(()) };
    let mut ahead = ReadAhead::open(replica.cx, start);
    loop {
        match ahead.next().await {
            Some(entry) if entry.event.header.lsn < until => census.note(&entry.event),
            None if ahead.is_broken => break census.give_up(until),
            None if !ahead.is_complete => {
                return Err(Problem::unavailable(format!("the log has not reached {until}; is capture running?")));
            }
            _ => break,
        }
    }
    replica.ledger.take_census(census);
    Ok(())
}

/// For a table that has been counted, and leaves without a copy.
pub(crate) fn require_no_rows(replica: &Replica<'_>, id: TableId) -> Result<(), Problem> {
    if let Some(reason) = replica.ledger.require_early_rows(replica.settings, id, 0)? {
        tracing::warn!(table = %replica.ledger.definition(id), "going on, though {reason}");
    }
    Ok(())
}
