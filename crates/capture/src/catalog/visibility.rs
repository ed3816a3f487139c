use walrace_postgres::Connection;

use crate::Error;

/// Which transactions a reading of the catalog could see. If two readings agree in this, nothing committed between.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Visibility {
    pub(crate) first_unborn: u32,
    pub(crate) running: Vec<u32>,
}

impl Visibility {
    pub(super) async fn read(client: &Connection) -> Result<Self, Error> {
        const SQL: &str = "SELECT pg_snapshot_xmax(s)::xid::text::oid, ARRAY(SELECT pg_snapshot_xip(s)::xid::text::oid) \
                           FROM pg_current_snapshot() s";
        let row = client.query_typed_one(SQL, &[]).await?;
        Ok(Self { first_unborn: row.get(0), running: row.get(1) })
    }

    pub(crate) fn sees(&self, xid: u32) -> bool {
        Self::precedes(xid, self.first_unborn) && !self.running.contains(&xid)
    }

    /// Transaction ids wrap around.
    pub(crate) fn precedes(earlier: u32, later: u32) -> bool {
        earlier.wrapping_sub(later).cast_signed() < 0
    }
}
