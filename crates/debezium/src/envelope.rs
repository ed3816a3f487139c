//! What surrounds the rows in a record's value.

use bytestring::ByteString;
use walrace_event::{Lsn, Sequence, Timestamp};

use crate::connect::{Datum, Kind, Schema, long, text};

const SNAPSHOT_MARKS: &str = "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental";

/// Where a change comes from.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    /// Of the commit, or of the snapshot.
    pub lsn: Lsn,
    /// The change's own, which does not fall for one row.
    pub change_lsn: Lsn,
    pub time: Timestamp,
    /// The transaction, or zero outside one, and the change's number in the log. `None` for a row of a snapshot.
    pub change: Option<(u32, Sequence)>,
    /// When it is being passed on.
    pub now: Timestamp,
}

/// One table's envelope.
pub(crate) struct Envelope {
    pub(crate) server: ByteString,
    database: ByteString,
    schema: ByteString,
    table: ByteString,
}

impl Envelope {
    pub(crate) fn new(server: &str, database: &str, schema: &str, table: &str) -> Self {
        let [server, database, schema, table] = [server, database, schema, table].map(ByteString::from);
        Self { server, database, schema, table }
    }

    pub(crate) fn source_schema() -> Schema {
        let snapshot = Schema::semantic(Kind::String, "io.debezium.data.Enum").parameter("allowed", SNAPSHOT_MARKS);
        let source = [
            ("version", text()),
            ("connector", text()),
            ("name", text()),
            ("ts_ms", long()),
            ("snapshot", Schema { default: Some("false".into()), ..snapshot.optional() }),
            ("db", text()),
            ("sequence", text().optional()),
            ("ts_us", long().optional()),
            ("ts_ns", long().optional()),
            ("schema", text()),
            ("table", text()),
            ("txId", long().optional()),
            ("lsn", long().optional()),
            ("xmin", long().optional()),
            ("origin", text().optional()),
            ("origin_lsn", long().optional()),
        ];
        Schema::record("io.debezium.connector.postgresql.Source", source).version(1)
    }

    pub(crate) fn transaction_schema() -> Schema {
        let fields = [("id", text()), ("total_order", long()), ("data_collection_order", long())];
        Schema::record("event.block", fields).version(1).optional()
    }

    pub(crate) fn schema(namespace: &str, row: Schema) -> Schema {
        let fields = [
            ("before", row.clone().optional()),
            ("after", row.optional()),
            ("source", Self::source_schema()),
            ("transaction", Self::transaction_schema()),
            ("op", text()),
            ("ts_ms", long().optional()),
            ("ts_us", long().optional()),
            ("ts_ns", long().optional()),
        ];
        Schema::record(&format!("{namespace}.Envelope"), fields).version(2)
    }

    pub(crate) fn wrap(
        &self,
        op: &'static str,
        [before, after]: [Datum; 2],
        origin: &Origin,
        transaction: Datum,
    ) -> Datum {
        let [ms, us, ns] = clocks(origin.now);
        Datum::List(vec![before, after, self.source(origin), transaction, op.into(), ms, us, ns])
    }

    pub(crate) fn source(&self, origin: &Origin) -> Datum {
        let [ms, us, ns] = clocks(origin.time);
        let (lsn, record) = (origin.lsn.0, origin.change.map_or(0, |(_, record)| record.0));
        Datum::List(vec![
            concat!("walrace-", env!("CARGO_PKG_VERSION")).into(),
            "postgresql".into(),
            Datum::Text(self.server.clone()),
            ms,
            if origin.change.is_some() { "false" } else { "true" }.into(),
            Datum::Text(self.database.clone()),
            format!("[\"{lsn}\",\"{record}\"]").into(),
            us,
            ns,
            Datum::Text(self.schema.clone()),
            Datum::Text(self.table.clone()),
            origin.change.filter(|(xid, _)| *xid != 0).map_or(Datum::Null, |(xid, _)| Datum::Integer(xid.into())),
            Datum::Integer(origin.change_lsn.0.cast_signed()),
            Datum::Null,
            Datum::Null,
            Datum::Null,
        ])
    }
}

fn clocks(Timestamp(time): Timestamp) -> [Datum; 3] {
    [time.div_euclid(1000), time, time.saturating_mul(1000)].map(Datum::Integer)
}
