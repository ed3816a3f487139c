//! The records of the snapshots topic, as `schemas/snapshot.v2.avsc` defines them.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::avro::{
    Decoder, SNAPSHOT_MARKER, SNAPSHOT_V2_MARKER, put_array, put_bytes, put_long, put_table_in_oldest_version,
};
use crate::{DecodeError, Fragment, Generation, Lsn, Offset, Position, Sequence, Table, TableId};

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub snapshot: i64,
    pub sequence: Sequence,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Begin(Begin),
    /// Whole rows in PostgreSQL's COPY text format.
    Rows {
        table: TableId,
        data: Bytes,
    },
    TableEnd {
        table: TableId,
        rows: u64,
    },
    TableFailed {
        table: TableId,
        reason: String,
        retry: bool,
    },
    /// No snapshot that began before this record will go on.
    Interrupted {
        reason: String,
    },
    Fragment(Fragment),
    /// Readers pass over the names that they do not know.
    Fact {
        name: String,
        json: Bytes,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Begin {
    pub requests: Vec<i64>,
    /// The snapshot holds exactly the transactions that committed below this.
    pub lsn: Lsn,
    /// Every later transaction is in the log at or after this position.
    pub log: Position,
    pub tables: Vec<SnapshotTable>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SnapshotTable {
    pub definition: Arc<Table>,
    pub estimated_rows: u64,
}

/// Where a subscriber stands among the snapshots, on its way through the answer to one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SnapshotCursor {
    pub request: i64,
    pub offset: Offset,
    /// The snapshot that serves the request, once it has begun, and the number of its next record.
    pub reading: Option<(i64, Sequence)>,
}

impl SnapshotCursor {
    pub fn has_begun(&self) -> bool {
        self.reading.is_some()
    }
}

const BEGIN: i64 = 0;
const ROWS: i64 = 1;
const TABLE_END: i64 = 2;
const TABLE_FAILED: i64 = 3;
const INTERRUPTED: i64 = 4;
const FRAGMENT: i64 = 5;
const FACT: i64 = 6;

impl Record {
    pub fn encode(&self, out: &mut Vec<u8>) {
        let marker = if matches!(self.body, Body::Fact { .. }) { &SNAPSHOT_V2_MARKER } else { &SNAPSHOT_MARKER };
        out.extend_from_slice(&**marker);
        put_longs(out, [self.snapshot, self.sequence.0]);
        match &self.body {
            Body::Begin(Begin { requests, lsn, log, tables }) => {
                put_long(out, BEGIN);
                put_array(out, requests, |out, request| put_long(out, *request));
                put_longs(out, [lsn.0.cast_signed(), log.generation.0, log.offset.0, log.sequence.0]);
                put_array(out, tables, |out, table| {
                    let mut definition = Vec::new();
                    put_table_in_oldest_version(&mut definition, &table.definition);
                    put_bytes(out, definition);
                    put_long(out, table.estimated_rows.cast_signed());
                });
            }
            Body::Rows { table, data } => {
                put_longs(out, [ROWS, (*table).into()]);
                put_bytes(out, data);
            }
            Body::TableEnd { table, rows } => put_longs(out, [TABLE_END, (*table).into(), rows.cast_signed()]),
            Body::TableFailed { table, reason, retry } => {
                put_longs(out, [TABLE_FAILED, (*table).into()]);
                put_bytes(out, reason);
                out.push((*retry).into());
            }
            Body::Interrupted { reason } => {
                put_long(out, INTERRUPTED);
                put_bytes(out, reason);
            }
            Body::Fragment(fragment) => {
                put_long(out, FRAGMENT);
                fragment.encode(out);
            }
            Body::Fact { name, json } => {
                put_long(out, FACT);
                put_bytes(out, name);
                put_bytes(out, json);
            }
        }
    }

    pub fn decode(bytes: &Bytes) -> Result<Self, DecodeError> {
        let mut input = Decoder::after_marker(bytes, &SNAPSHOT_MARKER)
            .or_else(|_| Decoder::after_marker(bytes, &SNAPSHOT_V2_MARKER))?;
        let (snapshot, sequence) = (input.long()?, Sequence(input.long()?));
        let body = match input.long()? {
            BEGIN => Body::Begin(read_begin(&mut input)?),
            ROWS => Body::Rows { table: input.number()?, data: input.bytes()? },
            TABLE_END => Body::TableEnd { table: input.number()?, rows: input.number()? },
            TABLE_FAILED => {
                Body::TableFailed { table: input.number()?, reason: input.string()?, retry: input.boolean()? }
            }
            INTERRUPTED => Body::Interrupted { reason: input.string()? },
            FRAGMENT => Body::Fragment(Fragment::decode(&mut input)?),
            FACT => Body::Fact { name: input.string()?, json: input.bytes()? },
            _ => return Err(DecodeError::Damaged("its body is of no known kind")),
        };
        input.finish()?;
        Ok(Self { snapshot, sequence, body })
    }
}

fn read_begin(input: &mut Decoder<'_>) -> Result<Begin, DecodeError> {
    Ok(Begin {
        requests: input.array(Decoder::long)?,
        lsn: Lsn(input.long()?.cast_unsigned()),
        log: Position {
            generation: Generation(input.long()?),
            offset: Offset(input.long()?),
            sequence: Sequence(input.long()?),
        },
        tables: input.array(|input| {
            Ok(SnapshotTable {
                definition: Arc::new(Decoder::new(&input.bytes()?).table_of_either_version()?),
                estimated_rows: input.number()?,
            })
        })?,
    })
}

fn put_longs<const N: usize>(out: &mut Vec<u8>, values: [i64; N]) {
    values.into_iter().for_each(|value| put_long(out, value));
}
