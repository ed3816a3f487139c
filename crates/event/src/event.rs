//! The records of the log, as `schemas/event.avsc` defines them.

use std::sync::Arc;

use bytes::Bytes;

use crate::avro::{Decoder, EVENT_MARKER, EVENT_V2_MARKER, put_array, put_bytes, put_long, put_name, put_table};
use crate::change::CHANGE;
use crate::{Change, DecodeError, Fragment, Generation, Lsn, Sequence, Table, TableName, Timestamp};

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub header: Header,
    pub body: Body,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// This record ends its transaction.
    pub last: bool,
    pub generation: Generation,
    pub sequence: Sequence,
    pub lsn: Lsn,
    pub xid: u32,
    pub commit_time: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Change(Change),
    Truncate(Vec<TableName>),
    Definition(Arc<Table>),
    Removed(Box<TableName>),
    Doubt { table: Box<TableName>, reason: String },
    Heartbeat,
    Tracer { id: i64, captured: Timestamp },
    Abandon,
    Fragment(Fragment),
}

/// A subscriber must ask before it reconciles for a doubt with this reason. The operations may have been left out on
/// purpose, so that it keeps rows which the publisher deleted.
pub const OPERATIONS_IN_DOUBT: &str = "the publication was altered, and may have left out some operations for a while";

const TRUNCATE: i64 = 1;
const DEFINITION: i64 = 2;
const REMOVED: i64 = 3;
const DOUBT: i64 = 4;
const HEARTBEAT: i64 = 5;
const TRACER: i64 = 6;
const ABANDON: i64 = 7;
const FRAGMENT: i64 = 8;

impl Event {
    /// Reads a record. A change's rows are left for `Change` to read.
    pub fn decode(bytes: &Bytes) -> Result<Self, DecodeError> {
        let mut input =
            Decoder::after_marker(bytes, &EVENT_MARKER).or_else(|_| Decoder::after_marker(bytes, &EVENT_V2_MARKER))?;
        let header = Header {
            last: input.boolean()?,
            generation: Generation(input.long()?),
            sequence: Sequence(input.long()?),
            lsn: Lsn(input.long()?.cast_unsigned()),
            xid: input.number()?,
            commit_time: Timestamp(input.long()?),
        };
        let body = match input.long()? {
            CHANGE => Body::Change(Change::decode(&mut input)?),
            TRUNCATE => Body::Truncate(input.array(read_name)?),
            DEFINITION => Body::Definition(Arc::new(input.table()?)),
            REMOVED => Body::Removed(Box::new(read_name(&mut input)?)),
            DOUBT => Body::Doubt { table: Box::new(read_name(&mut input)?), reason: input.string()? },
            HEARTBEAT => Body::Heartbeat,
            TRACER => Body::Tracer { id: input.long()?, captured: Timestamp(input.long()?) },
            ABANDON => Body::Abandon,
            FRAGMENT => Body::Fragment(Fragment::decode(&mut input)?),
            _ => return Err(DecodeError::Damaged("its body is of no known kind")),
        };
        input.finish()?;
        Ok(Self { header, body })
    }
}

impl Header {
    /// Starts a record. A body must follow.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&*EVENT_MARKER);
        out.push(self.last.into());
        put_long(out, self.generation.0);
        put_long(out, self.sequence.0);
        put_long(out, self.lsn.0.cast_signed());
        put_long(out, self.xid.into());
        put_long(out, self.commit_time.0);
    }

    /// Sets `last` in a record that is already encoded: the publisher ends a transaction only after its last row.
    pub fn mark_last(record: &mut [u8]) {
        record[EVENT_MARKER.len()] = 1;
    }
}

impl Body {
    /// Ends the record that `out` holds.
    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Change(change) => change.encode(out),
            Self::Truncate(tables) => {
                put_long(out, TRUNCATE);
                put_array(out, tables, put_name);
            }
            Self::Definition(table) => {
                if !table.facts.is_empty() {
                    out[..EVENT_V2_MARKER.len()].copy_from_slice(&*EVENT_V2_MARKER);
                }
                put_long(out, DEFINITION);
                put_table(out, table);
            }
            Self::Removed(table) => {
                put_long(out, REMOVED);
                put_name(out, table);
            }
            Self::Doubt { table, reason } => {
                put_long(out, DOUBT);
                put_name(out, table);
                put_bytes(out, reason);
            }
            Self::Heartbeat => put_long(out, HEARTBEAT),
            Self::Tracer { id, captured } => [TRACER, *id, captured.0].into_iter().for_each(|n| put_long(out, n)),
            Self::Abandon => put_long(out, ABANDON),
            Self::Fragment(fragment) => {
                put_long(out, FRAGMENT);
                fragment.encode(out);
            }
        }
    }
}

fn read_name(input: &mut Decoder<'_>) -> Result<TableName, DecodeError> {
    Ok(TableName { id: input.number()?, schema: input.string()?, name: input.string()? })
}
