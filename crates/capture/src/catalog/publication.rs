//! The publication's own row in the catalog.

use walrace_event::Operations;
use walrace_postgres::{Connection, quote_ident};

use super::PublicationStamp;
use crate::Error;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Publication {
    pub(crate) operations: Operations,
    pub(crate) publishes_generated: bool,
    pub(crate) via_root: bool,
    pub(crate) stamp: PublicationStamp,
    /// Where its row lies in `pg_publication`, and where all the rows do.
    pub(crate) place: u32,
    pub(crate) places: Vec<u32>,
}

impl Publication {
    pub(crate) async fn read(client: &Connection, name: &str) -> Result<Self, Error> {
        const SQL: &str = "
            SELECT p.oid AS id, p.xmin::text::oid AS written_by, pubname = $1 AS wanted, to_jsonb(p)::text AS values,
                   pubinsert, pubupdate, pubdelete, pubtruncate, to_jsonb(p) ->> 'pubgencols' = 's' IS TRUE AS generated,
                   pubviaroot, (tid[0] * 1000 + tid[1])::int8::oid AS place
            FROM pg_publication p, LATERAL (SELECT p.ctid::text::point) location(tid)";
        let rows = client.query(SQL, &[&name]).await?;
        let row = rows.iter().find(|row| row.get("wanted")).ok_or_else(|| {
            let problem = format!("the publication {} does not exist in the publisher's database", quote_ident(name));
            Error::setup(problem, format!("CREATE PUBLICATION {} FOR TABLE ...", quote_ident(name)))
        })?;
        let places: Vec<u32> = rows.iter().map(|row| row.get("place")).collect();
        Ok(Self {
            operations: Operations {
                insert: row.get("pubinsert"),
                update: row.get("pubupdate"),
                delete: row.get("pubdelete"),
                truncate: row.get("pubtruncate"),
            },
            via_root: row.get("pubviaroot"),
            publishes_generated: row.get("generated"),
            stamp: PublicationStamp {
                id: row.get("id"),
                written_by: row.get("written_by"),
                values: row.get("values"),
                last_place: places.iter().copied().max().unwrap_or(0),
            },
            place: row.get("place"),
            places,
        })
    }

    /// Whether the publication may have had settings, since `earlier`, that neither reading saw.
    ///
    /// A changed value explains one new version of its row, and no more. Each version takes the next free `ctid`, so
    /// one that was replaced in turn leaves a gap.
    pub(crate) fn changed_unseen(&self, earlier: &PublicationStamp) -> bool {
        if earlier.id != self.stamp.id || earlier.written_by == self.stamp.written_by {
            return false;
        }
        earlier.values == self.stamp.values
            || (earlier.last_place + 1..self.place).any(|place| !self.places.contains(&place))
    }
}
