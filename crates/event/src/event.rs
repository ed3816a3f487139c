//! The records of the log, as `schemas/event.v2.avsc` defines them. Version 1, `event.avsc`, is only read.

use std::sync::Arc;

use bytes::Bytes;

use crate::avro::{Decoder, EVENT_MARKER, EVENT_V1_MARKER, put_array, put_bytes, put_long, put_name, put_table};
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
    /// This record begins its transaction. Version 1 does not say, so there it is false.
    pub first: bool,
    /// The own LSN of a change, truncate or message. For other records, and in version 1, it is `lsn`.
    pub change_lsn: Lsn,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Change(Change),
    Truncate {
        tables: Vec<TableName>,
        restart_identity: bool,
    },
    Definition(Arc<Table>),
    /// A table's last definition again, for readers that began after it. It is a `Table` whose `xid` is 0.
    RepeatedDefinition(Arc<Table>),
    Removed(Box<TableName>),
    Doubt {
        table: Box<TableName>,
        reason: String,
    },
    Heartbeat,
    Tracer {
        id: i64,
        captured: Timestamp,
    },
    Abandon,
    Fragment(Fragment),
    /// The first record of a transaction that a replicator wrote. `lsn` is that of its commit where it came from, or 0.
    Origin {
        name: String,
        lsn: Lsn,
    },
    Message {
        prefix: String,
        content: Bytes,
        transactional: bool,
    },
    /// Readers pass over the names that they do not know.
    Fact {
        name: String,
        json: Bytes,
    },
}

/// A subscriber must ask before it reconciles for a doubt with this reason. The operations may have been left out on
/// purpose, so that it keeps rows which the publisher deleted.
pub const OPERATIONS_IN_DOUBT: &str = "the publication was altered, and may have left out some operations for a while";

/// The reason of the doubt that follows a table's first definition.
pub const JOINED: &str = "it joined the publication, with any rows that it had";

const TRUNCATE: i64 = 1;
const DEFINITION: i64 = 2;
const REMOVED: i64 = 3;
const DOUBT: i64 = 4;
const HEARTBEAT: i64 = 5;
const TRACER: i64 = 6;
const ABANDON: i64 = 7;
const FRAGMENT: i64 = 8;
const ORIGIN: i64 = 9;
const MESSAGE: i64 = 10;
const FACT: i64 = 11;

impl Event {
    /// Reads a record. A change's rows are left for `Change` to read.
    pub fn decode(bytes: &Bytes) -> Result<Self, DecodeError> {
        let (mut input, is_v2) = match Decoder::after_marker(bytes, &EVENT_MARKER) {
            Ok(input) => (input, true),
            Err(_) => (Decoder::after_marker(bytes, &EVENT_V1_MARKER)?, false),
        };
        let (last, generation, sequence) = (input.boolean()?, Generation(input.long()?), Sequence(input.long()?));
        let (lsn, xid, commit_time) = (read_lsn(&mut input)?, input.number()?, Timestamp(input.long()?));
        let (first, change_lsn) = if is_v2 { (input.boolean()?, read_lsn(&mut input)?) } else { (false, lsn) };
        let header = Header { last, generation, sequence, lsn, xid, commit_time, first, change_lsn };
        let body = match input.long()? {
            CHANGE => Body::Change(Change::decode(&mut input)?),
            TRUNCATE => Body::Truncate { tables: input.array(read_name)?, restart_identity: is_v2 && input.boolean()? },
            DEFINITION if !is_v2 => Body::Definition(Arc::new(input.table_of_either_version()?)),
            DEFINITION if xid == 0 => Body::RepeatedDefinition(Arc::new(input.table()?)),
            DEFINITION => Body::Definition(Arc::new(input.table()?)),
            REMOVED => Body::Removed(Box::new(read_name(&mut input)?)),
            DOUBT => Body::Doubt { table: Box::new(read_name(&mut input)?), reason: input.string()? },
            HEARTBEAT => Body::Heartbeat,
            TRACER => Body::Tracer { id: input.long()?, captured: Timestamp(input.long()?) },
            ABANDON => Body::Abandon,
            FRAGMENT => Body::Fragment(Fragment::decode(&mut input)?),
            ORIGIN => Body::Origin { name: input.string()?, lsn: read_lsn(&mut input)? },
            MESSAGE => {
                Body::Message { prefix: input.string()?, content: input.bytes()?, transactional: input.boolean()? }
            }
            FACT => Body::Fact { name: input.string()?, json: input.bytes()? },
            _ => return Err(DecodeError::Damaged("its body is of no known kind")),
        };
        input.finish()?;
        Ok(Self { header, body })
    }
}

impl Header {
    /// For a record of this source transaction, which has yet to get its place in the log.
    pub fn of_commit(lsn: Lsn, xid: u32, commit_time: Timestamp) -> Self {
        let (generation, sequence) = (Generation(0), Sequence(0));
        Self { last: false, generation, sequence, lsn, xid, commit_time, first: false, change_lsn: lsn }
    }

    /// Starts a record. A body must follow.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&*EVENT_MARKER);
        out.push(self.last.into());
        put_long(out, self.generation.0);
        put_long(out, self.sequence.0);
        put_long(out, self.lsn.0.cast_signed());
        put_long(out, self.xid.into());
        put_long(out, self.commit_time.0);
        out.push(self.first.into());
        put_long(out, self.change_lsn.0.cast_signed());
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
            Self::Truncate { tables, restart_identity } => {
                put_long(out, TRUNCATE);
                put_array(out, tables, put_name);
                out.push((*restart_identity).into());
            }
            Self::Definition(table) | Self::RepeatedDefinition(table) => {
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
            Self::Origin { name, lsn } => {
                put_long(out, ORIGIN);
                put_bytes(out, name);
                put_long(out, lsn.0.cast_signed());
            }
            Self::Message { prefix, content, transactional } => {
                put_long(out, MESSAGE);
                put_bytes(out, prefix);
                put_bytes(out, content);
                out.push((*transactional).into());
            }
            Self::Fact { name, json } => {
                put_long(out, FACT);
                put_bytes(out, name);
                put_bytes(out, json);
            }
        }
    }
}

fn read_lsn(input: &mut Decoder<'_>) -> Result<Lsn, DecodeError> {
    Ok(Lsn(input.long()?.cast_unsigned()))
}

fn read_name(input: &mut Decoder<'_>) -> Result<TableName, DecodeError> {
    Ok(TableName { id: input.number()?, schema: input.string()?, name: input.string()? })
}
