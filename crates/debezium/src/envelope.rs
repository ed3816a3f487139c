//! What surrounds the rows in a record's value.

use bytestring::ByteString;
use walrace_event::{Lsn, Sequence, Table, Timestamp};

use crate::connect::{Datum, Kind, Schema};

const SNAPSHOT_MARKS: &str = "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental";

/// Where a change comes from.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    /// Of the commit, or of the snapshot.
    pub lsn: Lsn,
    pub time: Timestamp,
    /// The transaction and the change's number in the log. `None` for a row of a snapshot.
    pub change: Option<(u32, Sequence)>,
    /// When it is being passed on.
    pub now: Timestamp,
}

/// One table's envelope.
pub(crate) struct Envelope {
    server: ByteString,
    database: ByteString,
    schema: ByteString,
    table: ByteString,
}

impl Envelope {
    pub(crate) fn new(server: &str, database: &str, table: &Table) -> Self {
        let [server, database, schema, table] = [server, database, &table.schema, &table.name].map(ByteString::from);
        Self { server, database, schema, table }
    }

    pub(crate) fn schema(namespace: &str, row: Schema) -> Schema {
        let (text, long) = (|| Schema::of(Kind::String), || Schema::of(Kind::Int64));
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
        let transaction = [("id", text()), ("total_order", long()), ("data_collection_order", long())];
        let fields = [
            ("before", row.clone().optional()),
            ("after", row.optional()),
            ("source", Schema::record("io.debezium.connector.postgresql.Source", source).version(1)),
            ("transaction", Schema::record("event.block", transaction).version(1).optional()),
            ("op", text()),
            ("ts_ms", long().optional()),
            ("ts_us", long().optional()),
            ("ts_ns", long().optional()),
        ];
        Schema::record(&format!("{namespace}.Envelope"), fields).version(2)
    }

    pub(crate) fn wrap(&self, op: &'static str, before: Datum, after: Datum, origin: &Origin) -> Datum {
        let clocks = |Timestamp(time)| [time.div_euclid(1000), time, time.saturating_mul(1000)].map(Datum::Integer);
        let ([ms, us, ns], [now_ms, now_us, now_ns]) = (clocks(origin.time), clocks(origin.now));
        let (lsn, record) = (origin.lsn.0, origin.change.map_or(0, |(_, record)| record.0));
        let source = vec![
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
            origin.change.map_or(Datum::Null, |(xid, _)| Datum::Integer(xid.into())),
            Datum::Integer(lsn.cast_signed()),
            Datum::Null,
            Datum::Null,
            Datum::Null,
        ];
        Datum::List(vec![before, after, Datum::List(source), Datum::Null, op.into(), now_ms, now_us, now_ns])
    }
}
