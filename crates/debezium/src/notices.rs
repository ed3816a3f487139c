//! The records that are no rows: logical messages, the bounds of transactions, and heartbeats.

use bytes::Bytes;
use bytestring::ByteString;
use walrace_event::{Lsn, Timestamp};

use crate::connect::{Datum, Kind, Schema, long, text};
use crate::envelope::{Envelope, Origin};
use crate::{BinaryMode, Frames, Record, Settings};

/// What Debezium counts logical messages under.
const MESSAGES: &str = "LOGICAL_DECODING_MESSAGE";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NoticeKind {
    Message,
    Transaction,
    Heartbeat,
}

pub enum Notice<'a> {
    Message { prefix: &'a str, content: &'a Bytes, origin: Origin, tally: Option<&'a mut Tally> },
    Begin(&'a Tally),
    End(&'a Tally),
    Heartbeat(Timestamp),
}

/// Writes the notices of one kind.
pub struct Notices {
    pub frames: Frames,
    envelope: Envelope,
    binary_mode: BinaryMode,
}

/// The events of one source transaction so far.
pub struct Tally {
    pub commit: Lsn,
    id: ByteString,
    time: Timestamp,
    total: i64,
    /// By table, in the order of their first events.
    counts: Vec<(ByteString, i64)>,
}

impl Tally {
    pub fn new(xid: u32, commit: Lsn, time: Timestamp) -> Self {
        Self { commit, id: format!("{xid}:{}", commit.0).into(), time, total: 0, counts: Vec::new() }
    }

    /// Returns the event's transaction block.
    pub(crate) fn count(&mut self, table: &ByteString) -> Datum {
        let at = self.counts.iter().rposition(|(name, _)| name == table).unwrap_or_else(|| {
            self.counts.push((table.clone(), 0));
            self.counts.len() - 1
        });
        self.total += 1;
        self.counts[at].1 += 1;
        Datum::List(vec![Datum::Text(self.id.clone()), Datum::Integer(self.total), Datum::Integer(self.counts[at].1)])
    }
}

impl Notices {
    pub fn new(kind: NoticeKind, settings: &Settings, database: &str) -> Self {
        let named = |name: &str, fields: Vec<(&str, Schema)>| {
            Schema::record(&format!("io.debezium.connector.{name}"), fields).version(1)
        };
        let (key, value) = match kind {
            NoticeKind::Message => {
                let (prefix, content) = (("prefix", text().optional()), settings.binary_mode.schema().optional());
                let fields = vec![
                    ("op", text()),
                    ("ts_ms", long().optional()),
                    ("source", Envelope::source_schema()),
                    ("transaction", Envelope::transaction_schema()),
                    ("message", named("postgresql.Message", vec![prefix.clone(), ("content", content)])),
                ];
                (named("postgresql.MessageKey", vec![prefix]), named("postgresql.MessageValue", fields))
            }
            NoticeKind::Transaction => {
                let table = Schema::record("event.collection", [("data_collection", text()), ("event_count", long())]);
                let fields = vec![
                    ("status", text()),
                    ("id", text()),
                    ("event_count", long().optional()),
                    ("data_collections", Schema::of(Kind::Array(table.version(1).optional().into())).optional()),
                    ("ts_ms", long()),
                ];
                (
                    named("common.TransactionMetadataKey", vec![("id", text())]),
                    named("common.TransactionMetadataValue", fields),
                )
            }
            NoticeKind::Heartbeat => (
                named("common.ServerNameKey", vec![("serverName", text())]),
                named("common.Heartbeat", vec![("ts_ms", long())]),
            ),
        };
        let envelope = Envelope::new(&settings.server_name, database, "", "");
        Self { frames: Frames::new(Some(key), value, settings.format), envelope, binary_mode: settings.binary_mode }
    }

    /// The notice must be of its kind.
    pub fn record(&self, notice: Notice<'_>) -> Record {
        let millis = |time: Timestamp| Datum::Integer(time.0.div_euclid(1000));
        let bound = |tally: &Tally, status: &'static str, total, tables| {
            let id = Datum::Text(tally.id.clone());
            (id.clone(), vec![status.into(), id, total, tables, millis(tally.time)])
        };
        let (key, value) = match notice {
            Notice::Message { prefix, content, origin, tally } => {
                let (prefix, block) =
                    (Datum::Text(prefix.into()), tally.map_or(Datum::Null, |it| it.count(&MESSAGES.into())));
                let message = Datum::List(vec![prefix.clone(), self.binary_mode.datum(content.clone())]);
                (prefix, vec!["m".into(), millis(origin.now), self.envelope.source(&origin), block, message])
            }
            Notice::Begin(tally) => bound(tally, "BEGIN", Datum::Null, Datum::Null),
            Notice::End(tally) => {
                let table = |(name, count): &(ByteString, i64)| {
                    Datum::List(vec![Datum::Text(name.clone()), Datum::Integer(*count)])
                };
                bound(tally, "END", Datum::Integer(tally.total), Datum::List(tally.counts.iter().map(table).collect()))
            }
            Notice::Heartbeat(now) => (Datum::Text(self.envelope.server.clone()), vec![millis(now)]),
        };
        self.frames.record(&Datum::List(vec![key]), &Datum::List(value))
    }
}

impl Notice<'_> {
    pub fn kind(&self) -> NoticeKind {
        match self {
            Self::Message { .. } => NoticeKind::Message,
            Self::Begin(_) | Self::End(_) => NoticeKind::Transaction,
            Self::Heartbeat(_) => NoticeKind::Heartbeat,
        }
    }
}
